#include "weft/waitset.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
	EVENTS_PER_POLL = 64
};

struct weft_waitset {
	int fd;
	struct weft_waitset_driver *driver;
	int next, count; /* the events not yet delivered */
	struct epoll_event events[EVENTS_PER_POLL];
};

struct weft_waitset *weft_waitset_create(void)
{
	struct weft_waitset *set = calloc(1, sizeof(*set));

	if (!set)
		return NULL;
	set->fd = epoll_create1(EPOLL_CLOEXEC);
	if (set->fd < 0) {
		free(set);
		return NULL;
	}
	return set;
}

void weft_waitset_destroy(struct weft_waitset *set)
{
	if (set->driver)
		set->driver->destroy(set->driver);
	close(set->fd);
	free(set);
}

static int control(struct weft_waitset *set, int op, struct weft_watch *watch, unsigned events)
{
	struct epoll_event event = {
		.events =
			(events & WEFT_WATCH_READ ? EPOLLIN : 0) | (events & WEFT_WATCH_WRITE ? EPOLLOUT : 0),
		.data.ptr = watch,
	};

	return epoll_ctl(set->fd, op, watch->fd, &event) ? -errno : 0;
}

int weft_waitset_add(struct weft_waitset *set, struct weft_watch *watch, unsigned events)
{
	return control(set, EPOLL_CTL_ADD, watch, events);
}

void weft_waitset_change(struct weft_waitset *set, struct weft_watch *watch, unsigned events)
{
	control(set, EPOLL_CTL_MOD, watch, events);
}

void weft_waitset_remove(struct weft_waitset *set, struct weft_watch *watch)
{
	control(set, EPOLL_CTL_DEL, watch, 0);
	for (int i = set->next; i < set->count; i++) {
		if (set->events[i].data.ptr == watch)
			set->events[i].data.ptr = NULL;
	}
}

bool weft_waitset_poll_watches(struct weft_waitset *set)
{
	set->count = epoll_wait(set->fd, set->events, EVENTS_PER_POLL, 0);
	for (set->next = 0; set->next < set->count;) {
		const struct epoll_event *event = &set->events[set->next++];
		struct weft_watch *watch = event->data.ptr;
		unsigned events = (event->events & EPOLLIN ? WEFT_WATCH_READ : 0) |
				  (event->events & EPOLLOUT ? WEFT_WATCH_WRITE : 0) |
				  (event->events & (EPOLLERR | EPOLLHUP) ? WEFT_WATCH_HANGUP : 0);

		if (watch)
			watch->ready(watch, events);
	}
	return set->count > 0;
}

bool weft_waitset_poll(struct weft_waitset *set)
{
	return set->driver ? set->driver->poll(set->driver) : weft_waitset_poll_watches(set);
}

void weft_waitset_sleep(const struct weft_waitset *set, uint64_t timeout_ns)
{
	const uint64_t ns_per_sec = 1000000000;
	struct timespec timeout = { (time_t)(timeout_ns / ns_per_sec), (long)(timeout_ns % ns_per_sec) };
	struct pollfd ready = { .fd = set->fd, .events = POLLIN };

	if (set->driver)
		set->driver->sleep(set->driver, timeout_ns);
	else
		ppoll(&ready, 1, timeout_ns == UINT64_MAX ? NULL : &timeout, NULL);
}

void weft_waitset_set_driver(struct weft_waitset *set, struct weft_waitset_driver *driver)
{
	set->driver = driver;
}

struct weft_waitset_driver *weft_waitset_get_driver(const struct weft_waitset *set)
{
	return set->driver;
}

int weft_waitset_fd(const struct weft_waitset *set)
{
	return set->fd;
}
