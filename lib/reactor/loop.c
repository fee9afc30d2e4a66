/* A reactor's turn, and its way into and out of sleep. */
#include "reactor/loop.h"

#include <assert.h>
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void clear_wakeup(struct weft_watch *watch, unsigned events)
{
	eventfd_t count;

	eventfd_read(watch->fd, &count);
}

int weft_reactor_init(struct weft_reactor *reactor, unsigned index)
{
	reactor->index = index;
	reactor->now_ns = weft_clock_ns();
	weft_counter_set(&reactor->turn_began_ns, reactor->now_ns);
	weft_list_init(&reactor->pollers);
	weft_list_init(&reactor->deferred);
	weft_list_init(&reactor->flushes);
	reactor->waitset = weft_waitset_create();
	if (!reactor->waitset)
		return -errno;
	reactor->wakeup = (struct weft_watch){ eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), clear_wakeup };
	if (reactor->wakeup.fd < 0)
		return -errno;
	return weft_waitset_add(reactor->waitset, &reactor->wakeup, WEFT_WATCH_READ);
}

void weft_reactor_fini(struct weft_reactor *reactor)
{
	if (!reactor->waitset)
		return;
	if (reactor->wakeup.fd >= 0)
		close(reactor->wakeup.fd);
	weft_waitset_destroy(reactor->waitset);
}

unsigned weft_reactor_index(const struct weft_reactor *reactor)
{
	return reactor->index;
}

uint64_t weft_reactor_now_ns(const struct weft_reactor *reactor)
{
	return reactor->now_ns;
}

struct weft_waitset *weft_reactor_waitset(struct weft_reactor *reactor)
{
	return reactor->waitset;
}

int weft_reactor_wakeup_fd(const struct weft_reactor *reactor)
{
	return reactor->wakeup.fd;
}

struct weft_reactor_info weft_reactor_get_info(const struct weft_reactor *reactor)
{
	struct weft_reactor_info info = {
		.cpu = reactor->cpu,
		.numa_node = reactor->numa_node,
		.tid = reactor->tid,
		.sleeping = atomic_load(&reactor->sleeping),
		.busy_ns = weft_counter_get(&reactor->busy_ns),
		.idle_ns = weft_counter_get(&reactor->idle_ns),
		.pollers = weft_counter_get(&reactor->poller_count),
		.timers = weft_counter_get(&reactor->timer_count),
	};

	/* A sleep is booked only when it ends. */
	if (info.sleeping) {
		uint64_t began_ns = weft_counter_get(&reactor->turn_began_ns);

		info.idle_ns += weft_clock_ns() - began_ns;
	}
	return info;
}

void weft_reactor_wake(struct weft_reactor *reactor)
{
	if (atomic_load(&reactor->sleeping) && atomic_exchange(&reactor->sleeping, false))
		eventfd_write(reactor->wakeup.fd, 1);
}

void weft_reactor_post(struct weft_reactor *reactor, struct weft_msg *msg, void (*run)(struct weft_msg *))
{
	assert(!msg->run);
	msg->run = run;
	msg->next = atomic_load_explicit(&reactor->inbox, memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&reactor->inbox, &msg->next, msg))
		;
	weft_reactor_wake(reactor);
}

static bool run_messages(struct weft_reactor *reactor)
{
	struct weft_msg *oldest = NULL, *next;

	if (!atomic_load_explicit(&reactor->inbox, memory_order_relaxed))
		return false;
	for (struct weft_msg *msg = atomic_exchange(&reactor->inbox, NULL); msg; msg = next) {
		next = msg->next;
		msg->next = oldest;
		oldest = msg;
	}
	for (struct weft_msg *msg = oldest; msg; msg = next) {
		void (*run)(struct weft_msg *) = msg->run;

		next = msg->next;
		msg->run = NULL;
		run(msg);
	}
	return true;
}

void weft_reactor_delegate(struct weft_reactor *reactor)
{
	reactor->delegated++;
}

void weft_reactor_delegate_done(struct weft_reactor *reactor)
{
	assert(reactor->delegated);
	reactor->delegated--;
}

void weft_reactor_expect_disk_wait(struct weft_reactor *reactor)
{
	weft_idle_expect_disk_wait(&reactor->idle, reactor->now_ns);
}

void weft_task_init(struct weft_task *task, void (*run)(struct weft_task *))
{
	weft_list_init(&task->link);
	task->run = run;
}

void weft_task_cancel(struct weft_task *task)
{
	weft_list_remove(&task->link);
}

void weft_reactor_defer(struct weft_reactor *reactor, struct weft_task *task)
{
	if (!weft_list_linked(&task->link))
		weft_list_append(&reactor->deferred, &task->link);
}

void weft_reactor_flush_later(struct weft_reactor *reactor, struct weft_task *task)
{
	if (!weft_list_linked(&task->link))
		weft_list_append(&reactor->flushes, &task->link);
}

/* Only those queued so far, so that a task that queues itself cannot keep the turn from ending. */
static bool run_tasks(struct weft_list *queued)
{
	struct weft_list batch = WEFT_LIST_INIT(batch);

	if (weft_list_empty(queued))
		return false;
	weft_list_splice(&batch, queued);
	while (!weft_list_empty(&batch)) {
		struct weft_task *task = weft_list_first(&batch, struct weft_task, link);

		weft_list_remove(&task->link);
		task->run(task);
	}
	return true;
}

void weft_poller_add(struct weft_reactor *reactor, struct weft_poller *poller)
{
	weft_list_append(&reactor->pollers, &poller->link);
	weft_counter_add(&reactor->poller_count, 1);
}

void weft_poller_remove(struct weft_reactor *reactor, struct weft_poller *poller)
{
	weft_list_remove(&poller->link);
	weft_counter_sub(&reactor->poller_count, 1);
}

static bool run_pollers(struct weft_reactor *reactor)
{
	bool worked = false;

	weft_list_for_each_safe(poller, &reactor->pollers, struct weft_poller, link)
		worked |= poller->poll(poller);
	return worked;
}

bool weft_reactor_turn(struct weft_reactor *reactor)
{
	uint64_t now_ns = weft_clock_ns();

	weft_counter_add(reactor->worked ? &reactor->busy_ns : &reactor->idle_ns, now_ns - reactor->now_ns);
	weft_counter_set(&reactor->turn_began_ns, now_ns);
	reactor->now_ns = now_ns;

	bool worked = run_messages(reactor);

	worked |= weft_waitset_poll(reactor->waitset);
	worked |= run_pollers(reactor);
	worked |= weft_timers_run(reactor);
	worked |= run_tasks(&reactor->deferred);
	worked |= run_tasks(&reactor->flushes);
	reactor->worked = worked;
	return worked;
}

uint64_t weft_reactor_prepare_sleep(struct weft_reactor *reactor)
{
	weft_list_for_each(poller, &reactor->pollers, struct weft_poller, link) {
		if (!poller->arm || !poller->arm(poller))
			return 0;
	}
	/* What arrived just before a poller was armed raises no event. */
	if (run_pollers(reactor) || !weft_list_empty(&reactor->deferred) ||
	    !weft_list_empty(&reactor->flushes))
		return 0;

	/* A sender queues, then looks at the flag; we set the flag, then look at the queue. */
	atomic_store(&reactor->sleeping, true);
	if (atomic_load(&reactor->inbox))
		return 0;
	if (!reactor->timers)
		return UINT64_MAX;
	return reactor->timers->due_ns > reactor->now_ns ? reactor->timers->due_ns - reactor->now_ns : 0;
}

void weft_reactor_sleep(struct weft_reactor *reactor, uint64_t timeout_ns)
{
	if (timeout_ns)
		weft_waitset_sleep(reactor->waitset, timeout_ns);
	atomic_store(&reactor->sleeping, false);
}
