#include "bdev/rbd/answerer.h"

#include <errno.h>
#include <unistd.h>

#include "reactor/runtime.h"
#include "reactor/transit.h"
#include "util/common.h"
#include "util/thread.h"

#define TICK_NS (250 * WEFT_NS_PER_MS)
#define STALL_NS (600 * WEFT_NS_PER_MS)
/* A call with no writes asks only whether the reactors are alive, and many images share the answer. */
#define ALIVE_NS (1 * WEFT_NS_PER_SEC)

enum {
	CATCH_UP_TURNS = 4,
	AFTER_STALL_US = 100000, /* for the reactors to empty their sockets */
	QUEUED_MAX = 65536,
};

struct question {
	struct weft_list link;
	struct weft_gateway *gateway;
	uint64_t notify_id, watch;
	struct weft_roll_call call; /* only as long as it came */
};

static struct {
	pthread_mutex_t starting; /* for the next two */
	unsigned watches;
	pthread_t thread;

	pthread_mutex_t mutex; /* for the next six */
	pthread_cond_t changed;
	struct weft_list questions;
	unsigned queued;
	uint64_t batches_begun, batches_ended;
	bool is_stopping;

	atomic_int gateways_with_peers;
	atomic_bool is_paused; /* changes under the mutex */
	_Atomic uint64_t tick_ns;
	uint64_t caught_up_ns;
} answerer = {
	.starting = PTHREAD_MUTEX_INITIALIZER,
	.mutex = PTHREAD_MUTEX_INITIALIZER,
	.changed = PTHREAD_COND_INITIALIZER,
	.questions = WEFT_LIST_INIT(answerer.questions),
};

/* ---- Stalls ---- */

static bool is_stalled(uint64_t now_ns)
{
	return answerer.gateways_with_peers && now_ns > answerer.tick_ns + STALL_NS;
}

struct weft_gate_time weft_answerer_time(void)
{
	uint64_t tick_ns = answerer.tick_ns, now_ns = weft_system_clock_ns();

	return (struct weft_gate_time){ now_ns, is_stalled(now_ns) ? tick_ns : now_ns };
}

void weft_answerer_count_gateway_with_peers(int change)
{
	pthread_mutex_lock(&answerer.mutex);
	if (!answerer.gateways_with_peers)
		answerer.tick_ns = weft_system_clock_ns();
	answerer.gateways_with_peers += change;
	pthread_cond_broadcast(&answerer.changed);
	pthread_mutex_unlock(&answerer.mutex);
}

void weft_answerer_pause(void)
{
	uint64_t now_ns = weft_system_clock_ns();

	pthread_mutex_lock(&answerer.mutex);
	if (!is_stalled(now_ns))
		answerer.tick_ns = now_ns;
	answerer.is_paused = true;
	pthread_mutex_unlock(&answerer.mutex);
}

void weft_answerer_resume(void)
{
	pthread_mutex_lock(&answerer.mutex);
	answerer.is_paused = false;
	pthread_cond_broadcast(&answerer.changed);
	pthread_mutex_unlock(&answerer.mutex);
}

uint64_t weft_answerer_last_tick_ns(void)
{
	return answerer.tick_ns;
}

void weft_answerer_set_last_tick(uint64_t tick_ns)
{
	answerer.tick_ns = tick_ns;
}

/* ---- Catching up ---- */

struct visit {
	struct weft_msg msg;
	struct weft_reactor *reactor;
	unsigned turns_left;
	sem_t *done;
};

static void take_turn(struct weft_msg *msg)
{
	struct visit *visit = weft_container_of(msg, struct visit, msg);

	if (visit->turns_left--)
		weft_reactor_post(visit->reactor, msg, take_turn);
	else
		sem_post(visit->done);
}

/* Afterwards, the writes that had reached this machine are at their gates. A hung reactor hangs this too. */
static void catch_up(void)
{
	unsigned count = weft_reactor_count();
	static struct visit visits[WEFT_REACTORS_MAX];
	sem_t done;

	answerer.caught_up_ns = weft_system_clock_ns();
	weft_transits_bar();
	sem_init(&done, 0, 0);
	for (unsigned i = 0; i < count; i++) {
		visits[i] = (struct visit){ .reactor = weft_reactor_at(i), CATCH_UP_TURNS, &done };
		weft_reactor_post(visits[i].reactor, &visits[i].msg, take_turn);
	}
	/* ThreadSanitizer does not know the wait that has a deadline. */
	while (count)
		count -= sem_wait(&done) == 0;
	sem_destroy(&done);
	weft_transits_allow();
}

static bool needs_catch_up(const struct weft_list *batch, uint64_t now_ns)
{
	weft_list_for_each(question, batch, struct question, link) {
		if (question->gateway->is_attached &&
		    (question->call.wants_lease || now_ns > answerer.caught_up_ns + ALIVE_NS))
			return true;
	}
	return false;
}

/* ---- Answering ---- */

static void acknowledge(const struct weft_gateway *gateway, uint64_t notify_id, uint64_t watch,
			const void *bytes, size_t size)
{
	weft_ceph.rados_notify_ack(gateway->roster.pool, gateway->roster.object, notify_id, watch, bytes,
				   (int)size);
}

static void answer(const struct question *question, bool is_paused)
{
	struct weft_gateway *gateway = question->gateway;
	const struct weft_roll_call *call = &question->call;
	struct weft_roll_answer answer = {
		.gateway = gateway->id,
		.revision = gateway->revision,
		.settled_revision = gateway->settled_revision,
		.is_changing = gateway->is_changing,
	};
	bool is_senior = answer.gateway < call->gateway;
	uint64_t now_ns = weft_system_clock_ns();

	if (is_paused)
		weft_gate_answer_paused(&gateway->gate, call, is_senior, !is_stalled(now_ns), &answer,
					now_ns);
	else
		weft_gate_answer(&gateway->gate, call, is_senior, &answer, now_ns);
	acknowledge(gateway, question->notify_id, question->watch, &answer, sizeof(answer));
}

/* False if a pause has begun meanwhile, so that the reactors may not have read their sockets after all. */
static bool tick(const struct weft_list *batch)
{
	if (needs_catch_up(batch, weft_system_clock_ns()))
		catch_up();

	uint64_t now_ns = weft_system_clock_ns();

	if (is_stalled(now_ns)) {
		usleep(AFTER_STALL_US);
		now_ns = weft_system_clock_ns();
		if (needs_catch_up(batch, now_ns))
			catch_up();
	}
	if (answerer.is_paused)
		return false;
	answerer.tick_ns = now_ns;
	return true;
}

static void answer_batch(struct weft_list *batch)
{
	bool is_paused = answerer.is_paused || !tick(batch);

	weft_list_for_each_safe(question, batch, struct question, link) {
		answer(question, is_paused);
		free(question);
	}
}

static void run(void *unused)
{
	pthread_mutex_lock(&answerer.mutex);
	while (!answerer.is_stopping) {
		bool is_ticking = answerer.gateways_with_peers && !answerer.is_paused;
		uint64_t due_ns = is_ticking ? answerer.tick_ns + TICK_NS : UINT64_MAX;
		struct weft_list batch = WEFT_LIST_INIT(batch);

		if (!answerer.queued && weft_cond_wait_until(&answerer.changed, &answerer.mutex, due_ns))
			continue;
		weft_list_splice(&batch, &answerer.questions);
		answerer.queued = 0;
		answerer.batches_begun++;
		pthread_mutex_unlock(&answerer.mutex);
		answer_batch(&batch);
		pthread_mutex_lock(&answerer.mutex);
		answerer.batches_ended++;
		pthread_cond_broadcast(&answerer.changed);
	}
	pthread_mutex_unlock(&answerer.mutex);
}

void weft_answerer_wait(void)
{
	pthread_mutex_lock(&answerer.mutex);
	for (uint64_t batch = answerer.batches_begun; answerer.batches_ended < batch;)
		pthread_cond_wait(&answerer.changed, &answerer.mutex);
	pthread_mutex_unlock(&answerer.mutex);
}

/* ---- Watching ---- */

static void enqueue(struct question *question)
{
	pthread_mutex_lock(&answerer.mutex);
	if (answerer.queued < QUEUED_MAX) {
		weft_list_append(&answerer.questions, &question->link);
		answerer.queued++;
		pthread_cond_broadcast(&answerer.changed);
	} else {
		free(question);
	}
	pthread_mutex_unlock(&answerer.mutex);
}

/* On a thread of Ceph's, as is the next. A caller's own empty answer shows it that the call was delivered. */
static void called(void *arg, uint64_t notify_id, uint64_t watch, uint64_t notifier, void *bytes, size_t size)
{
	struct weft_gateway *gateway = arg;
	struct {
		uint64_t gateway, revision, clock;
		uint32_t write_count;
	} head = { 0 };

	if (size >= weft_roll_call_size(0))
		memcpy(&head, bytes, sizeof(head));
	if (head.gateway == gateway->id || head.write_count > WEFT_ROLL_WRITES_MAX ||
	    size != weft_roll_call_size(head.write_count)) {
		acknowledge(gateway, notify_id, watch, NULL, 0);
		return;
	}
	if (head.revision > gateway->revision) {
		gateway->heard_revision = head.revision;
		sem_post(&gateway->wakeup);
	}

	struct question *question = malloc(offsetof(struct question, call) + size);

	if (!question)
		return;
	question->gateway = gateway;
	question->notify_id = notify_id;
	question->watch = watch;
	memcpy(&question->call, bytes, size);
	enqueue(question);
}

static void watch_broke(void *arg, uint64_t watch, int cause)
{
	struct weft_gateway *gateway = arg;

	gateway->has_broken_watch = true;
	sem_post(&gateway->wakeup);
}

static int hold_thread(void)
{
	pthread_mutex_lock(&answerer.starting);

	int status = answerer.watches ? 0 : weft_thread_start(&answerer.thread, "ceph-answer", run, NULL);

	answerer.watches += status == 0;
	pthread_mutex_unlock(&answerer.starting);
	return status;
}

static void release_thread(void)
{
	pthread_mutex_lock(&answerer.starting);
	if (--answerer.watches == 0) {
		pthread_mutex_lock(&answerer.mutex);
		answerer.is_stopping = true;
		pthread_cond_broadcast(&answerer.changed);
		pthread_mutex_unlock(&answerer.mutex);
		pthread_join(answerer.thread, NULL);
		answerer.is_stopping = false;
	}
	pthread_mutex_unlock(&answerer.starting);
}

static void drop_questions(const struct weft_gateway *gateway)
{
	weft_ceph.rados_watch_flush(gateway->connection->rados);
	pthread_mutex_lock(&answerer.mutex);
	weft_list_for_each_safe(question, &answerer.questions, struct question, link) {
		if (question->gateway == gateway) {
			weft_list_remove(&question->link);
			answerer.queued--;
			free(question);
		}
	}
	pthread_mutex_unlock(&answerer.mutex);
	weft_answerer_wait();
	release_thread();
}

/* Returns the one that it had. */
static uint64_t set_watch(struct weft_gateway *gateway, uint64_t watch)
{
	pthread_mutex_lock(&gateway->mutex);

	uint64_t old = atomic_exchange(&gateway->watch, watch);

	pthread_mutex_unlock(&gateway->mutex);
	return old;
}

void weft_answerer_unwatch(struct weft_gateway *gateway)
{
	uint64_t watch = set_watch(gateway, 0);

	if (!watch)
		return;
	weft_ceph.rados_unwatch2(gateway->roster.pool, watch);
	drop_questions(gateway);
}

int weft_answerer_watch(struct weft_gateway *gateway, struct weft_error *error)
{
	uint64_t watch;

	if (gateway->has_broken_watch)
		weft_answerer_unwatch(gateway);
	if (gateway->watch)
		return 0;
	if (gateway->is_leaving)
		return weft_fail(error, -ECANCELED, "the bdev has been deleted");
	gateway->has_broken_watch = false;
	if (hold_thread())
		return weft_fail(error, -EAGAIN, "cannot start a thread: raise the limit on processes");

	int status = weft_ceph.rados_watch3(gateway->roster.pool, gateway->roster.object, &watch, called,
					    watch_broke, 0, gateway);

	if (status == 0) {
		set_watch(gateway, watch);
		return 0;
	}
	drop_questions(gateway);
	return weft_fail(error, status, "cannot watch the Ceph object %s: %s", gateway->roster.object,
			 weft_ceph_strerror(status));
}
