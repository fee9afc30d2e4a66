/*
 * Reactors: event loops that poll while there is work and sleep when there is none.
 *
 * A turn runs messages, ready descriptors, pollers, timers, deferred tasks and flushes, in that order.
 * Messages, tasks, timers and pollers are embedded in their objects, so queueing one cannot fail. Nothing
 * that runs on a reactor may block. Unless a call says otherwise, only the reactor itself may make it.
 */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/clock.h"
#include "weft/list.h"
#include "weft/waitset.h"

struct weft_reactor;

/* Starts out zeroed. It may be posted again, or freed, once `run` has begun. */
struct weft_msg {
	struct weft_msg *next;
	void (*run)(struct weft_msg *msg);
};

struct weft_task {
	struct weft_list link;
	void (*run)(struct weft_task *task);
};

/* Starts out zeroed. */
struct weft_timer {
	struct weft_timer *child, *sibling, **slot; /* a pairing heap; `slot` is what points here */
	uint64_t due_ns;
	void (*run)(struct weft_timer *timer);
};

struct weft_poller {
	struct weft_list link;
	/* Does a bounded amount of work and says whether it found any. It may remove its own poller. */
	bool (*poll)(struct weft_poller *poller);
	/* Arranges for new work to wake a watch, and says whether the reactor may sleep. NULL: it may not. */
	bool (*arm)(struct weft_poller *poller);
};

struct weft_reactor_info {
	int cpu;
	int numa_node;
	int tid;
	bool sleeping;
	uint64_t busy_ns; /* in turns that found work */
	uint64_t idle_ns; /* in the others, and asleep */
	uint64_t pollers;
	uint64_t timers;
};

/* The I/O reactors, numbered from 0. These four calls are for any thread. */
unsigned weft_reactor_count(void);
struct weft_reactor *weft_reactor_at(unsigned index);
unsigned weft_reactor_index(const struct weft_reactor *reactor);
struct weft_reactor_info weft_reactor_get_info(const struct weft_reactor *reactor);

/* Monotonic time, read afresh. Any thread. */
uint64_t weft_clock_ns(void);

/* When this turn began: the only clock that the I/O path reads. */
uint64_t weft_reactor_now_ns(const struct weft_reactor *reactor);

/* Any thread. Messages run in the order in which they were posted. */
void weft_reactor_post(struct weft_reactor *reactor, struct weft_msg *msg, void (*run)(struct weft_msg *));

/*
 * These two surround a job that other threads do, such as Ceph's, and whose end comes as a message. Those
 * threads may need this CPU, so the reactor does not hold on to it while it has nothing to do.
 */
void weft_reactor_delegate(struct weft_reactor *reactor);
void weft_reactor_delegate_done(struct weft_reactor *reactor);

/*
 * This turn leaves a disk with so much to do that it will not run out while the reactor wakes up. Unless a
 * later turn finds other work, the reactor polls only briefly before it sleeps.
 */
void weft_reactor_expect_disk_wait(struct weft_reactor *reactor);

void weft_task_init(struct weft_task *task, void (*run)(struct weft_task *));
void weft_task_cancel(struct weft_task *task);

/* Runs `task` once, later in this turn; in the next one if another deferred task asks. No-op if queued. */
void weft_reactor_defer(struct weft_reactor *reactor, struct weft_task *task);

/* Likewise, but after the deferred tasks: the place for one system call that serves the whole turn. */
void weft_reactor_flush_later(struct weft_reactor *reactor, struct weft_task *task);

/* Starting a running timer moves it. Stopping a stopped one does nothing. */
void weft_timer_start(struct weft_reactor *reactor, struct weft_timer *timer, uint64_t delay_ns,
		      void (*run)(struct weft_timer *));
void weft_timer_stop(struct weft_reactor *reactor, struct weft_timer *timer);
bool weft_timer_running(const struct weft_timer *timer);

void weft_poller_add(struct weft_reactor *reactor, struct weft_poller *poller);
void weft_poller_remove(struct weft_reactor *reactor, struct weft_poller *poller);

struct weft_waitset *weft_reactor_waitset(struct weft_reactor *reactor);

/* Any thread. An eventfd that wakes the reactor, for the kernel to signal. The reactor resets it. */
int weft_reactor_wakeup_fd(const struct weft_reactor *reactor);

/*
 * The admin reactor owns all configuration. It runs each turn under the admin lock, and a control thread
 * that takes the lock stands in for it: "admin context" means either. I/O reactors never take the lock.
 * Hosts cannot connect while it is held, so a holder lets go of it around anything that may block.
 */
struct weft_reactor *weft_admin_reactor(void); /* any thread */
void weft_admin_lock(void);
void weft_admin_unlock(void);

/* Admin context. `run` is then called by each thread that is about to let go of the lock, by that call or the
 * next. */
void weft_admin_before_unlock(void (*run)(void));

/*
 * For a control thread that holds the admin lock: lets go of it until `done(arg)`, which always runs under
 * the lock. False on timeout. Anything may have changed meanwhile, so look objects up again afterwards.
 */
bool weft_admin_wait(bool (*done)(void *arg), void *arg, uint64_t timeout_ms);

/* The same with no timeout, for work that points into the caller's stack. */
void weft_admin_wait_until(bool (*done)(void *arg), void *arg);

/*
 * Likewise, until the semaphore is posted or the system clock reaches the deadline. Takes every post so far.
 */
void weft_admin_sleep(sem_t *wakeup, uint64_t deadline_ns);

/* Likewise, for a fixed time: between two looks at something that does not announce its changes. */
void weft_admin_nap(unsigned microseconds);

/* For a control thread, with or without the admin lock: runs `run` on each I/O reactor in turn, and waits. */
void weft_reactors_call(void (*run)(struct weft_reactor *reactor, void *arg), void *arg);

/* Likewise: waits until each I/O reactor has finished the turn that ran the messages posted so far. */
void weft_reactors_sync(void);
