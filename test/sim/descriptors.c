/* Descriptors, event counters and waitsets, with no kernel behind them. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/eventfd.h>

#include "system.h"

enum {
	FIRST_FD = 1 << 30, /* so that a real system call refuses them */
	DESCRIPTORS_MAX = 1024,
};

struct weft_waitset {
	struct weft_list members;
	struct sim_actor *sleeper;
};

static struct sim_descriptor *table[DESCRIPTORS_MAX];
static unsigned open_count;

/* The lowest number that is free, as the kernel gives, so that a stale one soon names something else. */
void sim_descriptor_open(struct sim_descriptor *descriptor)
{
	int index = 0;

	SIM_REQUIRE(++open_count <= DESCRIPTORS_MAX, "descriptors are piling up");
	while (table[index])
		index++;
	table[index] = descriptor;
	*descriptor = (struct sim_descriptor){ .fd = FIRST_FD + index };
	weft_list_init(&descriptor->due_link);
}

struct sim_descriptor *sim_descriptor_of(int fd)
{
	SIM_REQUIRE(fd >= FIRST_FD && fd < FIRST_FD + DESCRIPTORS_MAX && table[fd - FIRST_FD],
		    "descriptor %d was used, but is not open", fd);
	return table[fd - FIRST_FD];
}

static void leave_waitset(struct sim_descriptor *descriptor)
{
	if (!descriptor->waitset)
		return;
	descriptor->waitset = NULL;
	weft_list_remove(&descriptor->link);
	weft_list_remove(&descriptor->due_link);
}

void sim_descriptor_close(struct sim_descriptor *descriptor)
{
	SIM_REQUIRE(!descriptor->waitset, "a descriptor was closed while it was watched");
	table[descriptor->fd - FIRST_FD] = NULL;
	open_count--;
	if (descriptor->closed)
		descriptor->closed(descriptor);
}

void sim_descriptors_finish(void)
{
	SIM_REQUIRE(!open_count, "%u descriptors were left open", open_count);
}

static unsigned due_events(const struct sim_descriptor *descriptor)
{
	return descriptor->events & (descriptor->wanted | ~(WEFT_WATCH_READ | WEFT_WATCH_WRITE));
}

void sim_descriptor_set(struct sim_descriptor *descriptor, unsigned events)
{
	struct weft_waitset *set = descriptor->waitset;

	descriptor->events = events;
	if (descriptor->poller && events)
		sim_wake(descriptor->poller);
	if (set && set->sleeper && due_events(descriptor)) {
		sim_wake(set->sleeper);
		set->sleeper = NULL;
	}
}

SIM_WRAP(int, close, int fd)
{
	if (fd >= 0 && fd < FIRST_FD)
		return __real_close(fd);
	sim_descriptor_close(sim_descriptor_of(fd));
	return 0;
}

SIM_WRAP(int, fcntl, int fd, int command, ...)
{
	va_list args;

	va_start(args, command);

	long argument = command == F_GETFL ? 0 : va_arg(args, long);

	va_end(args);
	if (fd >= 0 && fd < FIRST_FD) /* gcov locks its files */
		return __real_fcntl(fd, command, argument);

	struct sim_descriptor *descriptor = sim_descriptor_of(fd);

	SIM_REQUIRE(command == F_GETFL || command == F_SETFL, "fcntl %d is not simulated", command);
	if (command == F_GETFL)
		return descriptor->nonblocking ? O_NONBLOCK : 0;
	descriptor->nonblocking = argument & O_NONBLOCK;
	return 0;
}

SIM_WRAP(int, poll, struct pollfd *fds, nfds_t count, int timeout_ms)
{
	struct sim_descriptor *descriptor = sim_descriptor_of(fds->fd);

	SIM_REQUIRE(count == 1 && fds->events == POLLIN && timeout_ms >= 0, "that poll is not simulated");
	if (!descriptor->events && timeout_ms) {
		descriptor->poller = &sim_self->actor;
		sim_park(sim.now_ns + timeout_ms * MS);
		descriptor->poller = NULL;
	}
	fds->revents = descriptor->events ? POLLIN : 0;
	return descriptor->events != 0;
}

SIM_WRAP(int, eventfd, unsigned initial, int flags)
{
	struct sim_descriptor *descriptor = sim_allocate(sizeof(*descriptor));

	sim_descriptor_open(descriptor);
	descriptor->counter = initial;
	descriptor->semaphore = flags & EFD_SEMAPHORE;
	descriptor->nonblocking = flags & EFD_NONBLOCK;
	descriptor->events = initial ? WEFT_WATCH_READ : 0;
	return descriptor->fd;
}

SIM_WRAP(int, eventfd_write, int fd, eventfd_t value)
{
	struct sim_descriptor *descriptor = sim_descriptor_of(fd);

	descriptor->counter += value;
	sim_descriptor_set(descriptor, WEFT_WATCH_READ);
	return 0;
}

SIM_WRAP(int, eventfd_read, int fd, eventfd_t *value)
{
	struct sim_descriptor *descriptor = sim_descriptor_of(fd);

	if (!descriptor->counter) {
		errno = EAGAIN;
		return -1;
	}
	*value = descriptor->semaphore ? 1 : descriptor->counter;
	descriptor->counter -= *value;
	descriptor->events = descriptor->counter ? WEFT_WATCH_READ : 0;
	return 0;
}

struct weft_waitset *weft_waitset_create(void)
{
	struct weft_waitset *set = calloc(1, sizeof(*set));

	if (set)
		weft_list_init(&set->members);
	return set;
}

void weft_waitset_destroy(struct weft_waitset *set)
{
	SIM_REQUIRE(weft_list_empty(&set->members), "a waitset was destroyed with a watch in it");
	free(set);
}

int weft_waitset_add(struct weft_waitset *set, struct weft_watch *watch, unsigned events)
{
	struct sim_descriptor *descriptor = sim_descriptor_of(watch->fd);

	SIM_REQUIRE(!descriptor->waitset, "a descriptor was watched twice");
	if (sim_refuses("a watch"))
		return -ENOSPC;
	descriptor->waitset = set;
	descriptor->watch = watch;
	weft_list_append(&set->members, &descriptor->link);
	weft_waitset_change(set, watch, events);
	return 0;
}

void weft_waitset_change(struct weft_waitset *set, struct weft_watch *watch, unsigned events)
{
	struct sim_descriptor *descriptor = sim_descriptor_of(watch->fd);

	descriptor->wanted = events;
	sim_descriptor_set(descriptor, descriptor->events);
}

void weft_waitset_remove(struct weft_waitset *set, struct weft_watch *watch)
{
	leave_waitset(sim_descriptor_of(watch->fd));
}

/* As with epoll, a watch hears of what held when the poll began. */
bool weft_waitset_poll(struct weft_waitset *set)
{
	struct weft_list due = WEFT_LIST_INIT(due);

	set->sleeper = NULL;
	weft_list_for_each(descriptor, &set->members, struct sim_descriptor, link) {
		descriptor->polled = due_events(descriptor);
		if (descriptor->polled)
			weft_list_append(sim_one_in(2) ? &due : due.next, &descriptor->due_link);
	}

	bool any = !weft_list_empty(&due);

	while (!weft_list_empty(&due)) {
		struct sim_descriptor *descriptor = weft_list_first(&due, struct sim_descriptor, due_link);

		weft_list_remove(&descriptor->due_link);
		descriptor->watch->ready(descriptor->watch, descriptor->polled);
	}
	return any;
}

void sim_waitset_notify(struct weft_waitset *set, struct sim_actor *actor)
{
	weft_list_for_each(descriptor, &set->members, struct sim_descriptor, link) {
		if (due_events(descriptor)) {
			sim_wake(actor);
			return;
		}
	}
	set->sleeper = actor;
}

void weft_waitset_sleep(const struct weft_waitset *set, uint64_t timeout_ns)
{
	SIM_REQUIRE(sim_self, "it has slept outside a fiber");
	sim_waitset_notify((struct weft_waitset *)set, &sim_self->actor);
	sim_park(timeout_ns == UINT64_MAX ? SIM_NEVER : sim.now_ns + timeout_ns);
	((struct weft_waitset *)set)->sleeper = NULL;
}
