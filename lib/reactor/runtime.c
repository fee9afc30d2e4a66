/* The threads that turn the reactors, and the ways in which control threads meet them. */
#include "reactor/runtime.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "env/cpu.h"
#include "reactor/loop.h"
#include "reactor/workers.h"
#include "util/thread.h"
#include "weft/memory.h"

struct reactor_thread {
	struct weft_reactor reactor;
	pthread_t id;
	bool started, stopping;
	struct weft_msg stop;
	struct takeover *takeover; /* with `stopping`: only until it is given back */
	sem_t given_back;
	struct weft_error error;
};

static struct {
	struct weft_runtime_opts opts;
	struct reactor_thread *threads; /* the I/O reactors, then the admin reactor */
	bool workers_started;
	sem_t thread_ready;
} runtime;

static pthread_mutex_t admin_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t admin_changed = PTHREAD_COND_INITIALIZER;

uint64_t weft_clock_ns(void)
{
	return runtime.opts.clock_ns ? runtime.opts.clock_ns() : weft_system_clock_ns();
}

unsigned weft_reactor_count(void)
{
	return runtime.opts.count;
}

struct weft_reactor *weft_reactor_at(unsigned index)
{
	return &runtime.threads[index].reactor;
}

struct weft_reactor *weft_admin_reactor(void)
{
	return weft_reactor_at(runtime.opts.count);
}

void weft_admin_lock(void)
{
	pthread_mutex_lock(&admin_mutex);
	weft_admin_reactor()->now_ns = weft_clock_ns();
}

/* The holder may have given the admin reactor work or a timer, or done what another thread waits for. */
static void announce_changes(void)
{
	weft_reactor_wake(weft_admin_reactor());
	pthread_cond_broadcast(&admin_changed);
}

static void (*before_unlock)(void);

void weft_admin_before_unlock(void (*run)(void))
{
	before_unlock = run;
}

void weft_admin_unlock(void)
{
	if (before_unlock)
		before_unlock();
	announce_changes();
	pthread_mutex_unlock(&admin_mutex);
}

static bool step_until(bool (*done)(void *arg), void *arg, uint64_t deadline_ns)
{
	while (!done(arg)) {
		if (weft_system_clock_ns() >= deadline_ns)
			return false;
		pthread_mutex_unlock(&admin_mutex);
		weft_runtime_step();
		pthread_mutex_lock(&admin_mutex);
	}
	return true;
}

bool weft_admin_wait(bool (*done)(void *arg), void *arg, uint64_t timeout_ms)
{
	uint64_t deadline_ns = weft_system_clock_ns() + WEFT_MIN(timeout_ms, UINT32_MAX) * WEFT_NS_PER_MS;
	struct timespec deadline = weft_timespec_of(deadline_ns);
	int status = 0;

	if (before_unlock)
		before_unlock();
	if (runtime.opts.stepped)
		return step_until(done, arg, deadline_ns);
	announce_changes();
	while (!done(arg)) {
		if (status == ETIMEDOUT)
			return false;
		status = pthread_cond_clockwait(&admin_changed, &admin_mutex, CLOCK_MONOTONIC, &deadline);
		weft_admin_reactor()->now_ns = weft_clock_ns();
	}
	return true;
}

void weft_admin_wait_until(bool (*done)(void *arg), void *arg)
{
	while (!weft_admin_wait(done, arg, UINT64_MAX))
		;
}

void weft_admin_sleep(sem_t *wakeup, uint64_t deadline_ns)
{
	weft_admin_unlock();
	weft_sem_wait_until(wakeup, deadline_ns);
	while (sem_trywait(wakeup) == 0)
		;
	weft_admin_lock();
}

void weft_admin_nap(unsigned microseconds)
{
	weft_admin_unlock();
	usleep(microseconds);
	weft_admin_lock();
}

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) && errno == EINTR)
		;
}

struct call {
	struct weft_msg msg;
	struct weft_reactor *reactor;
	void (*run)(struct weft_reactor *reactor, void *arg);
	void *arg;
	sem_t done;
};

static void run_call(struct weft_msg *msg)
{
	struct call *call = weft_container_of(msg, struct call, msg);

	call->run(call->reactor, call->arg);
	sem_post(&call->done);
}

void weft_reactors_call(void (*run)(struct weft_reactor *reactor, void *arg), void *arg)
{
	struct call call = { .run = run, .arg = arg };

	sem_init(&call.done, 0, 0);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		call.reactor = weft_reactor_at(i);
		weft_reactor_post(call.reactor, &call.msg, run_call);
		if (runtime.opts.stepped)
			weft_reactor_turn(call.reactor);
		wait_for(&call.done);
	}
	sem_destroy(&call.done);
}

static void do_nothing(struct weft_reactor *reactor, void *arg)
{
}

void weft_reactors_sync(void)
{
	/* The second call runs in a later turn, so the first one's deferred work is done too. */
	weft_reactors_call(do_nothing, NULL);
	weft_reactors_call(do_nothing, NULL);
}

bool weft_runtime_step(void)
{
	bool worked = false;

	for (unsigned i = 0; i < weft_reactor_count(); i++)
		worked |= weft_reactor_turn(weft_reactor_at(i));
	pthread_mutex_lock(&admin_mutex);
	worked |= weft_reactor_turn(weft_admin_reactor());
	pthread_mutex_unlock(&admin_mutex);
	return worked;
}

static void pass_time(struct weft_reactor *reactor)
{
	switch (weft_idle_next(&reactor->idle, reactor->now_ns, reactor->delegated)) {
	case WEFT_IDLE_POLL:
		break;
	case WEFT_IDLE_YIELD:
		sched_yield();
		weft_idle_yielded(&reactor->idle, reactor->now_ns, weft_clock_ns());
		break;
	case WEFT_IDLE_SLEEP:
		weft_reactor_sleep(reactor, weft_reactor_prepare_sleep(reactor));
		weft_idle_slept(&reactor->idle, reactor->now_ns, weft_clock_ns());
		break;
	}
}

static void run_io_reactor(struct reactor_thread *thread)
{
	struct weft_reactor *reactor = &thread->reactor;

	while (!thread->stopping) {
		if (weft_reactor_turn(reactor) || runtime.opts.never_sleep)
			weft_idle_worked(&reactor->idle, reactor->now_ns);
		else
			pass_time(reactor);
	}
}

struct takeover {
	struct weft_msg msg;
	struct reactor_thread *thread;
	sem_t granted;
};

static void run_or_hand_over_io_reactor(struct reactor_thread *thread)
{
	for (;;) {
		run_io_reactor(thread);

		struct takeover *takeover = thread->takeover;

		if (!takeover)
			return;
		thread->takeover = NULL;
		thread->stopping = false;
		sem_post(&takeover->granted);
		wait_for(&thread->given_back);
	}
}

static void stop_for_takeover(struct weft_msg *msg)
{
	struct takeover *takeover = weft_container_of(msg, struct takeover, msg);

	takeover->thread->takeover = takeover;
	takeover->thread->stopping = true;
}

void weft_runtime_take_over(struct weft_reactor *reactor)
{
	struct takeover takeover = { .thread = weft_container_of(reactor, struct reactor_thread, reactor) };

	sem_init(&takeover.granted, 0, 0);
	weft_reactor_post(reactor, &takeover.msg, stop_for_takeover);
	wait_for(&takeover.granted);
	sem_destroy(&takeover.granted);
}

bool weft_runtime_turn(struct weft_reactor *reactor)
{
	return weft_reactor_turn(reactor);
}

void weft_runtime_doze(struct weft_reactor *reactor, uint64_t most_ns)
{
	uint64_t timeout_ns = weft_reactor_prepare_sleep(reactor);

	weft_reactor_sleep(reactor, WEFT_MIN(timeout_ns, most_ns));
}

void weft_runtime_give_back(struct weft_reactor *reactor)
{
	sem_post(&weft_container_of(reactor, struct reactor_thread, reactor)->given_back);
}

static void run_admin_reactor(struct reactor_thread *thread)
{
	struct weft_reactor *reactor = &thread->reactor;

	for (;;) {
		pthread_mutex_lock(&admin_mutex);
		if (weft_reactor_turn(reactor))
			pthread_cond_broadcast(&admin_changed);

		uint64_t timeout_ns = weft_reactor_prepare_sleep(reactor);

		pthread_mutex_unlock(&admin_mutex);
		if (thread->stopping)
			return;
		weft_reactor_sleep(reactor, timeout_ns);
	}
}

static void *thread_main(void *arg)
{
	struct reactor_thread *thread = arg;
	struct weft_reactor *reactor = &thread->reactor;
	bool is_admin = reactor == weft_admin_reactor(), pinned = reactor->cpu >= 0;
	char name[16] = "admin";

	if (!is_admin)
		snprintf(name, sizeof(name), "reactor_%u",
			 (uint16_t)(pinned ? reactor->cpu : (int)reactor->index));
	if (pinned)
		weft_cpu_pin(reactor->cpu, &thread->error);
	pthread_setname_np(pthread_self(), name);
	reactor->tid = gettid();
	sem_post(&runtime.thread_ready);
	if (is_admin)
		run_admin_reactor(thread);
	else
		run_or_hand_over_io_reactor(thread);
	return NULL;
}

static int start_reactor(unsigned index, struct weft_error *error)
{
	struct reactor_thread *thread = &runtime.threads[index];
	struct weft_reactor *reactor = &thread->reactor;
	bool pinned = index < runtime.opts.count && !runtime.opts.stepped && runtime.opts.cpus;
	int status = weft_reactor_init(reactor, index);

	sem_init(&thread->given_back, 0, 0);
	reactor->cpu = pinned ? runtime.opts.cpus[index] : -1;
	reactor->numa_node = pinned ? weft_cpu_numa_node(reactor->cpu) : WEFT_NUMA_ANY;
	if (status == 0 && !runtime.opts.stepped) {
		status = -pthread_create(&thread->id, NULL, thread_main, thread);
		thread->started = status == 0;
	}
	if (status)
		return weft_fail(error, status, "cannot start a reactor: %s", strerror(-status));
	if (thread->started)
		wait_for(&runtime.thread_ready);
	if (thread->error.code)
		*error = thread->error;
	return thread->error.code;
}

int weft_runtime_start(const struct weft_runtime_opts *opts, struct weft_error *error)
{
	if (opts->count < 1 || opts->count > WEFT_REACTORS_MAX)
		return weft_fail(error, -EINVAL, "there must be from 1 to %d reactors", WEFT_REACTORS_MAX);
	runtime.opts = *opts;
	runtime.threads = weft_calloc_lines((opts->count + 1) * sizeof(*runtime.threads));
	if (!runtime.threads)
		return weft_fail(error, -ENOMEM, "no memory for the reactors");
	sem_init(&runtime.thread_ready, 0, 0);

	int status = weft_workers_start();

	runtime.workers_started = status == 0;
	if (status)
		weft_fail(error, status, "cannot start a worker thread: %s", strerror(-status));
	for (unsigned i = 0; i <= opts->count && status == 0; i++)
		status = start_reactor(i, error);
	if (status)
		weft_runtime_stop();
	return status;
}

static void stop_thread(struct weft_msg *msg)
{
	weft_container_of(msg, struct reactor_thread, stop)->stopping = true;
}

void weft_runtime_stop(void)
{
	if (runtime.workers_started)
		weft_workers_stop();
	for (unsigned i = 0; i <= runtime.opts.count; i++) {
		struct reactor_thread *thread = &runtime.threads[i];

		if (thread->started) {
			weft_reactor_post(&thread->reactor, &thread->stop, stop_thread);
			pthread_join(thread->id, NULL);
		}
	}
	for (unsigned i = 0; i <= runtime.opts.count; i++)
		weft_reactor_fini(weft_reactor_at(i));
	sem_destroy(&runtime.thread_ready);
	free(runtime.threads);
	memset(&runtime, 0, sizeof(runtime));
}
