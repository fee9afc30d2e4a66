/*
 * In place of lib/reactor's threads: reactors and workers are actors, and control threads are fibers. The
 * loop is the real one, and a reactor that has gone to sleep runs only when it is really woken.
 */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "reactor/loop.h"
#include "reactor/worker.h"
#include "system.h"

enum {
	REACTORS_MAX = 4, /* with the admin reactor */
	NAP_STRETCH = 25, /* spares the steps of naps in which nothing happens */
};

struct reactor_actor {
	struct weft_reactor reactor;
	struct sim_actor actor;
};

struct waiter {
	struct weft_list link;
	struct sim_actor *actor;
};

static struct {
	struct reactor_actor reactors[REACTORS_MAX];
	unsigned count, jobs, worker_slowness;
	bool locked, admin_is_waiting;
	struct weft_list awaiting_lock, awaiting_change;
} threads;

void (*sim_on_reactor)(bool on);
struct weft_reactor *sim_running_reactor;

uint64_t weft_clock_ns(void)
{
	return sim.now_ns;
}

SIM_WRAP(int, clock_gettime, clockid_t clock, struct timespec *now)
{
	*now = (struct timespec){ (time_t)(sim.now_ns / SECONDS), (long)(sim.now_ns % SECONDS) };
	return 0;
}

SIM_WRAP(int, usleep, useconds_t duration_us)
{
	struct sim_fiber *self = sim_self;

	SIM_REQUIRE(self, "it has slept outside a fiber");
	self->polling = true;
	sim_park(sim.now_ns + duration_us * US * NAP_STRETCH);
	self->polling = false;
	return 0;
}

/* No two fibers share what a mutex guards across a wait. */
SIM_WRAP(int, pthread_mutex_lock, pthread_mutex_t *mutex)
{
	return 0;
}

SIM_WRAP(int, pthread_mutex_unlock, pthread_mutex_t *mutex)
{
	return 0;
}

unsigned weft_reactor_count(void)
{
	return threads.count;
}

struct weft_reactor *weft_reactor_at(unsigned index)
{
	return &threads.reactors[index].reactor;
}

struct weft_reactor *weft_admin_reactor(void)
{
	return weft_reactor_at(threads.count);
}

static void wait_in(struct weft_list *line, uint64_t until_ns)
{
	struct waiter waiter = { .actor = &sim_self->actor };

	weft_list_append(line, &waiter.link);
	sim_park(until_ns);
	weft_list_remove(&waiter.link);
}

static void wake_all(struct weft_list *line)
{
	weft_list_for_each(waiter, line, struct waiter, link)
		sim_wake(waiter->actor);
}

void weft_admin_lock(void)
{
	while (threads.locked)
		wait_in(&threads.awaiting_lock, SIM_NEVER);
	threads.locked = true;
	weft_admin_reactor()->now_ns = sim.now_ns;
}

static void release_lock(void)
{
	SIM_REQUIRE(threads.locked, "the admin lock was not held");
	threads.locked = false;
	wake_all(&threads.awaiting_lock);
	if (threads.admin_is_waiting)
		sim_wake(&threads.reactors[threads.count].actor);
	threads.admin_is_waiting = false;
}

static void announce_changes(void)
{
	weft_reactor_wake(weft_admin_reactor());
	wake_all(&threads.awaiting_change);
}

void weft_admin_unlock(void)
{
	announce_changes();
	release_lock();
}

bool weft_admin_wait(bool (*done)(void *arg), void *arg, uint64_t timeout_ms)
{
	uint64_t deadline_ns = sim.now_ns + WEFT_MIN(timeout_ms, UINT32_MAX) * MS;

	announce_changes();
	while (!done(arg)) {
		if (sim.now_ns >= deadline_ns)
			return false;
		release_lock();
		wait_in(&threads.awaiting_change, deadline_ns);
		weft_admin_lock();
	}
	return true;
}

void weft_admin_wait_until(bool (*done)(void *arg), void *arg)
{
	while (!weft_admin_wait(done, arg, UINT64_MAX))
		;
}

struct call {
	struct weft_msg msg;
	struct weft_reactor *reactor; /* NULL once it has run */
	void (*run)(struct weft_reactor *reactor, void *arg);
	void *arg;
	struct sim_actor *caller;
};

static void run_call(struct weft_msg *msg)
{
	struct call *call = weft_container_of(msg, struct call, msg);

	call->run(call->reactor, call->arg);
	call->reactor = NULL;
	sim_wake(call->caller);
}

void weft_reactors_call(void (*run)(struct weft_reactor *reactor, void *arg), void *arg)
{
	struct call call = { .run = run, .arg = arg, .caller = &sim_self->actor };

	for (unsigned i = 0; i < threads.count; i++) {
		call.reactor = weft_reactor_at(i);
		weft_reactor_post(call.reactor, &call.msg, run_call);
		while (call.reactor)
			sim_park(SIM_NEVER);
	}
}

static void do_nothing(struct weft_reactor *reactor, void *arg)
{
}

void weft_reactors_sync(void)
{
	weft_reactors_call(do_nothing, NULL);
	weft_reactors_call(do_nothing, NULL);
}

static void note_on_reactor(bool on)
{
	if (sim_on_reactor)
		sim_on_reactor(on);
}

static void go_to_sleep(struct reactor_actor *self)
{
	uint64_t timeout_ns = weft_reactor_prepare_sleep(&self->reactor);

	sim_waitset_notify(self->reactor.waitset, &self->actor);
	if (timeout_ns != UINT64_MAX)
		sim_wake_at(&self->actor, sim.now_ns + timeout_ns);
}

static void run_io_reactor(struct sim_actor *actor)
{
	struct reactor_actor *self = weft_container_of(actor, struct reactor_actor, actor);
	bool worked;

	weft_reactor_sleep(&self->reactor, 0);
	sim_running_reactor = &self->reactor;
	note_on_reactor(true);
	do
		worked = weft_reactor_turn(&self->reactor);
	while (worked && !sim_one_in(4));
	if (worked)
		sim_wake(actor);
	else
		go_to_sleep(self);
	note_on_reactor(false);
	sim_running_reactor = NULL;
}

static void run_admin_reactor(struct sim_actor *actor)
{
	struct reactor_actor *self = weft_container_of(actor, struct reactor_actor, actor);

	weft_reactor_sleep(&self->reactor, 0);
	threads.admin_is_waiting = threads.locked;
	if (threads.locked)
		return;
	note_on_reactor(true);
	if (weft_reactor_turn(&self->reactor))
		wake_all(&threads.awaiting_change);
	go_to_sleep(self);
	note_on_reactor(false);
}

void sim_reactors_start(unsigned count)
{
	static const char *const names[] = { "reactor 0", "reactor 1", "reactor 2" };

	memset(&threads, 0, sizeof(threads));
	threads.count = count;
	threads.worker_slowness = sim_below(6);
	weft_list_init(&threads.awaiting_lock);
	weft_list_init(&threads.awaiting_change);
	for (unsigned i = 0; i <= count; i++) {
		struct reactor_actor *each = &threads.reactors[i];

		SIM_REQUIRE(weft_reactor_init(&each->reactor, i) == 0, "a reactor did not start");
		each->reactor.cpu = each->reactor.numa_node = -1;
		sim_actor_init(&each->actor, i < count ? names[i] : "admin",
			       i < count ? run_io_reactor : run_admin_reactor);
		each->actor.slowness = SIM_PICK(0, 0, 2, 4);
		sim_wake(&each->actor);
	}
}

void sim_reactors_stop(void)
{
	SIM_REQUIRE(!threads.jobs, "%u jobs were left with the workers", threads.jobs);
	for (unsigned i = 0; i <= threads.count; i++) {
		struct weft_reactor *reactor = weft_reactor_at(i);
		const char *name = threads.reactors[i].actor.name;

		SIM_REQUIRE(!reactor->timers, "a timer was left on %s", name);
		SIM_REQUIRE(weft_list_empty(&reactor->pollers), "a poller was left on %s", name);
		SIM_REQUIRE(!reactor->inbox && weft_list_empty(&reactor->deferred) &&
				    weft_list_empty(&reactor->flushes),
			    "a message or a task was left on %s", name);
		sim_cancel(&threads.reactors[i].actor);
		weft_waitset_remove(reactor->waitset, &reactor->wakeup);
		weft_reactor_fini(reactor);
	}
}

struct worker {
	struct sim_actor actor;
	struct weft_job *job;
};

static struct weft_job *job_of(struct weft_msg *msg)
{
	return weft_container_of(msg, struct weft_job, msg);
}

static void report_job(struct weft_msg *msg)
{
	threads.jobs--;
	job_of(msg)->done(job_of(msg));
}

static void start_next_job(struct weft_work_queue *work_queue);

static void run_worker(struct sim_actor *actor)
{
	struct weft_job *job = weft_container_of(actor, struct worker, actor)->job;

	job->work(job);
	job->work_queue->running--;
	start_next_job(job->work_queue);
	weft_reactor_post(job->reactor, &job->msg, report_job);
}

static void start_next_job(struct weft_work_queue *work_queue)
{
	if (!work_queue->first || work_queue->running == work_queue->width)
		return;

	struct worker *worker = sim_allocate(sizeof(*worker));

	worker->job = work_queue->first;
	work_queue->first =
		work_queue->first == work_queue->last ? NULL : job_of(work_queue->first->msg.next);
	work_queue->running++;
	sim_actor_init(&worker->actor, "worker", run_worker);
	worker->actor.slowness = threads.worker_slowness;
	sim_wake(&worker->actor);
}

void weft_work_queue_init(struct weft_work_queue *work_queue, unsigned width)
{
	*work_queue = (struct weft_work_queue){ .width = width };
}

void weft_job_submit(struct weft_job *job)
{
	struct weft_work_queue *work_queue = job->work_queue;

	job->msg = (struct weft_msg){ 0 };
	if (work_queue->first)
		work_queue->last->msg.next = &job->msg;
	else
		work_queue->first = job;
	work_queue->last = job;
	threads.jobs++;
	start_next_job(work_queue);
}
