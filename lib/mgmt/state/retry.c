#include "mgmt/state/retry.h"

#include <errno.h>

#include "mgmt/model/dispatch.h"
#include "mgmt/model/restore.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/thread.h"

#define RETRY_PERIOD_NS WEFT_NS_PER_SEC

/* A round waits this long for an attempt, and half as long after each that it has left behind. */
#define MOST_PATIENCE_NS (100 * WEFT_NS_PER_MS)
#define LEAST_PATIENCE_NS WEFT_NS_PER_MS

/* After the first an attempt is reported. After the others, neither the start nor the stop waits for it. */
#define SILENCE_NS WEFT_NS_PER_SEC
#define GRACE_NS (5 * WEFT_NS_PER_SEC)
#define LONG_GRACE_NS (60 * WEFT_NS_PER_SEC)

enum {
	RUNNERS_MAX = 4096,
	LOOK_PERIOD_MS = 50,
	ALL_SETS = WEFT_RESTORE_LOCAL | WEFT_RESTORE_REMOTE,
};

struct runner {
	struct weft_restore_run run;
	struct weft_list link;
};

static struct {
	struct weft_list runners;
	unsigned runner_count;
	struct runner *leader; /* the one that is not left behind */
	sem_t leader_ended, wakeup;
	uint64_t rounds, next_round_ns;
	unsigned due_sets; /* that somebody has asked for */
	bool is_in_round, has_started, is_running, is_stopping;
	pthread_t thread;
} retry = { .runners = WEFT_LIST_INIT(retry.runners) };

void weft_retry_wake(bool remote)
{
	retry.due_sets |= remote ? ALL_SETS : WEFT_RESTORE_LOCAL;
	if (retry.has_started)
		sem_post(&retry.wakeup);
}

/* How long its attempt has taken so far, if that is one which can block. */
static uint64_t blocked_ns(const struct runner *runner)
{
	return runner->run.blocking ? weft_system_clock_ns() - runner->run.began_ns : 0;
}

static void run(void *arg)
{
	struct runner *runner = arg;

	weft_admin_lock();
	weft_restore_try(&runner->run);
	if (runner == retry.leader) {
		retry.leader = NULL;
		sem_post(&retry.leader_ended);
	} else if (runner->run.has_worked || runner->run.is_first_attempt) {
		weft_retry_wake(true);
	}
	weft_list_remove(&runner->link);
	retry.runner_count--;
	free(runner);
	weft_admin_unlock();
}

static bool start_leader(const struct weft_restore_run *plan)
{
	struct runner *runner = calloc(1, sizeof(*runner));

	if (!runner || weft_thread_start(NULL, "weft_attempt", run, runner)) {
		free(runner);
		return false;
	}
	runner->run = *plan;
	weft_list_append(&retry.runners, &runner->link);
	retry.runner_count++;
	retry.leader = runner;
	return true;
}

/* A remote one that has failed before keeps that reason, since its attempts end by themselves. */
static void report_silence(void)
{
	weft_list_for_each(runner, &retry.runners, struct runner, link) {
		struct weft_object *object = runner->run.blocking;

		if (blocked_ns(runner) < SILENCE_NS || !object->is_waiting || object->attempt.is_void)
			continue;
		if (!object->method->effect->is_remote)
			weft_restore_note_reason(object,
						 "the attempt to open it has not returned: check whether "
						 "its file system or device is frozen or hung");
		else if (!object->attempt.reason)
			weft_restore_note_reason(object, "it has not answered yet");
	}
}

/* Whether it has come to the end of the round, and was not left behind. */
static bool follow_leader(uint64_t patience_ns)
{
	while (retry.leader) {
		if (blocked_ns(retry.leader) >= patience_ns &&
		    (retry.runner_count < RUNNERS_MAX || weft_dispatch_is_stopping())) {
			retry.leader->run.is_left_behind = true;
			retry.leader = NULL;
			return false;
		}
		weft_admin_sleep(&retry.leader_ended, weft_system_clock_ns() + patience_ns);
	}
	return true;
}

static void make_round(void)
{
	struct weft_restore_run plan = { .sets = retry.due_sets, .round = ++retry.rounds };

	if (plan.sets & WEFT_RESTORE_REMOTE)
		retry.next_round_ns = weft_system_clock_ns() + RETRY_PERIOD_NS;
	retry.due_sets = 0;
	retry.is_in_round = true;
	report_silence();
	for (uint64_t patience_ns = MOST_PATIENCE_NS;
	     weft_objects_waiting() && !weft_objects_are_held() && !weft_dispatch_is_stopping();
	     patience_ns = WEFT_MAX(patience_ns / 2, LEAST_PATIENCE_NS)) {
		/* With no thread to be had, this one takes the risk. */
		if (!start_leader(&plan))
			weft_restore_try(&plan);
		if (follow_leader(patience_ns))
			break;
	}
	retry.is_in_round = false;
}

void weft_retry_first(void)
{
	sem_init(&retry.leader_ended, 0, 0);
	retry.due_sets = ALL_SETS;
	make_round();
}

static void keep_trying(void *arg)
{
	weft_admin_lock();
	while (!retry.is_stopping) {
		if (weft_system_clock_ns() >= retry.next_round_ns)
			retry.due_sets = ALL_SETS;
		if (retry.due_sets)
			make_round();
		weft_admin_sleep(&retry.wakeup, weft_objects_waiting() ? retry.next_round_ns : UINT64_MAX);
	}
	retry.is_running = false;
	weft_admin_unlock();
}

int weft_retry_start(struct weft_error *error)
{
	if (!retry.rounds)
		sem_init(&retry.leader_ended, 0, 0);
	sem_init(&retry.wakeup, 0, 0);

	int rc = weft_thread_start(&retry.thread, "weft_retry", keep_trying, NULL);

	if (rc)
		return weft_fail(error, rc, "cannot start a thread: %s", strerror(-rc));
	retry.has_started = retry.is_running = true;
	return 0;
}

/* Clearing a large RAM disk and resetting a PCIe drive take long even when all is well. */
static uint64_t grace_for(const struct weft_object *object)
{
	bool is_slow = object->method == &weft_method_bdev_malloc_create ||
		       (object->kind == &weft_kind_path &&
			strstr(object->key, WEFT_KEY_SEPARATOR "pcie" WEFT_KEY_SEPARATOR));

	return is_slow ? LONG_GRACE_NS : GRACE_NS;
}

static bool is_past_grace(const struct runner *runner)
{
	return runner->run.blocking && blocked_ns(runner) >= grace_for(runner->run.blocking);
}

static bool has_settled(void *arg)
{
	if (weft_dispatch_is_stopping() || !retry.has_started)
		return true;
	weft_list_for_each(runner, &retry.runners, struct runner, link) {
		if (runner->run.is_first_attempt && !is_past_grace(runner))
			return false;
	}
	return !retry.is_in_round && !retry.due_sets;
}

int weft_retry_settle(struct weft_error *error)
{
	while (!weft_admin_wait(has_settled, NULL, LOOK_PERIOD_MS))
		;
	if (retry.has_started && weft_dispatch_is_stopping())
		return weft_fail(error, -ECANCELED, "the target was stopped while it loaded its state");
	weft_restore_log_summary();
	return 0;
}

static const struct runner *find_local_attempt(void)
{
	weft_list_for_each(runner, &retry.runners, struct runner, link) {
		if (!runner->run.blocking || !runner->run.blocking->method->effect->is_remote)
			return runner;
	}
	return NULL;
}

static bool has_no_local_attempt(void *arg)
{
	return !find_local_attempt();
}

int weft_retry_await_local_attempts(struct weft_error *error)
{
	if (weft_admin_wait(has_no_local_attempt, NULL, GRACE_NS / WEFT_NS_PER_MS))
		return 0;

	const struct weft_object *object = find_local_attempt()->run.blocking;

	return weft_fail(error, -EBUSY, "an attempt to bring back %s has not ended",
			 object ? weft_object_label(object).text : "what waits");
}

/* A stop cancels the remote attempts, however long they have taken. */
static bool has_ended_or_is_stuck(void *arg)
{
	weft_list_for_each(runner, &retry.runners, struct runner, link) {
		if (!is_past_grace(runner) || runner->run.blocking->method->effect->is_remote)
			return false;
	}
	return !retry.is_running;
}

bool weft_retry_stop(uint64_t timeout_ms)
{
	uint64_t deadline_ns = weft_system_clock_ns() + timeout_ms * WEFT_NS_PER_MS;

	retry.is_stopping = true;
	weft_retry_wake(false);
	while (!weft_admin_wait(has_ended_or_is_stuck, NULL, LOOK_PERIOD_MS) &&
	       weft_system_clock_ns() < deadline_ns)
		;
	if (retry.has_started && !retry.is_running)
		pthread_join(retry.thread, NULL);
	return !retry.is_running && !retry.runner_count;
}
