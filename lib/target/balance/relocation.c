#include "target/balance/relocation.h"

#include <pthread.h>

#include "reactor/transit.h"
#include "target/handover/park.h"

/* With the copy of the luggage, this keeps a move within a millisecond. */
#define PATIENCE_NS (700 * WEFT_NS_PER_US)
/* A queue that always has I/O in a slow disk can leave a busy reactor only by waiting for that disk once. */
#define DISK_PATIENCE_NS (20 * WEFT_NS_PER_MS)
/* A host may delay its acknowledgement of a zero-copy send by 40 ms. */
#define WARNING_NS (50 * WEFT_NS_PER_MS)
#define WARNING_STEP_NS (250 * WEFT_NS_PER_US)

enum {
	LUGGAGE_MAX_BYTES = 256 << 10,
	QUICK_TRIES = 2,
	/* A move takes a few of a busy reactor's long turns. Many more at once would hold each other up. */
	UNDER_WAY_MAX = 16,
};

enum outcome {
	CALLED_OFF,
	NOT_READY,
	MOVED,
};

struct weft_relocation {
	/* The admin reactor's. */
	bool in_use;
	struct weft_queue *owner; /* NULL once that has drained */

	/* Whoever has `msg` has these. */
	struct weft_msg msg;
	struct weft_queue *queue;
	struct weft_poll_group *source, *destination;
	bool has_failed_before, waits_for_disk;
	struct weft_timer timer;
	uint64_t warned_ns, parked_ns, held_ns;
	enum outcome outcome;

	struct weft_task look;  /* the source's */
	struct weft_task vigil; /* the destination's */

	/* Set under the mutex, and at most one of them. */
	atomic_bool is_called_off, is_sent;
};

struct weft_relocation_stats weft_relocation_stats;

static struct weft_relocation relocations[UNDER_WAY_MAX];
static unsigned under_way;
/* Queues. Those that are busy go first. */
static struct weft_list urgent = WEFT_LIST_INIT(urgent), leisurely = WEFT_LIST_INIT(leisurely);
/* Makes one step of deciding to send a queue and posting it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void ended(struct weft_msg *msg);

static struct weft_relocation *relocation_of(struct weft_msg *msg)
{
	return weft_container_of(msg, struct weft_relocation, msg);
}

/* ---- On the destination ---- */

static void park(struct weft_msg *msg);

static void keep_awake(struct weft_task *task)
{
	weft_reactor_defer(weft_container_of(task, struct weft_relocation, vigil)->destination->reactor,
			   task);
}

/* Waking can take longer than the whole move may, so the queue serves on until this reactor polls for it. */
static void stand_by(struct weft_msg *msg)
{
	struct weft_relocation *relocation = relocation_of(msg);

	keep_awake(&relocation->vigil);
	weft_reactor_post(relocation->source->reactor, msg, park);
}

static void stand_down(struct weft_msg *msg)
{
	weft_task_cancel(&relocation_of(msg)->vigil);
	weft_reactor_post(weft_admin_reactor(), msg, ended);
}

static void resume(struct weft_relocation *relocation)
{
	weft_queue_resume(relocation->queue);
	relocation->held_ns = weft_clock_ns() - relocation->parked_ns;
	weft_transit_end();
}

static void arrive(struct weft_msg *msg)
{
	struct weft_relocation *relocation = relocation_of(msg);

	weft_queue_join(relocation->queue, relocation->destination);
	resume(relocation);
	relocation->outcome = MOVED;
	stand_down(msg);
}

/* ---- On the source ---- */

static void stay(struct weft_relocation *relocation, enum outcome outcome)
{
	resume(relocation);
	relocation->outcome = outcome;
	weft_reactor_post(relocation->destination->reactor, &relocation->msg, stand_down);
}

static void depart(struct weft_relocation *relocation)
{
	if (!weft_queue_leave(relocation->queue)) {
		stay(relocation, NOT_READY);
		return;
	}
	pthread_mutex_lock(&mutex);

	bool goes = !relocation->is_called_off;

	relocation->is_sent = goes;
	if (goes)
		weft_reactor_post(relocation->destination->reactor, &relocation->msg, arrive);
	pthread_mutex_unlock(&mutex);
	if (goes)
		return;
	weft_queue_join(relocation->queue, relocation->source);
	stay(relocation, CALLED_OFF);
}

static bool is_off(const struct weft_relocation *relocation)
{
	return relocation->is_called_off || relocation->queue->state != WEFT_QUEUE_IO;
}

/* When the oldest of the commands that a bdev has arrived, or UINT64_MAX. */
static uint64_t in_bdev_since_ns(const struct weft_queue *queue)
{
	uint64_t since_ns = UINT64_MAX;

	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for == WEFT_WAIT_BDEV)
			since_ns = WEFT_MIN(since_ns, request->arrived_ns);
	}
	return since_ns;
}

static uint64_t deadline_ns(const struct weft_relocation *relocation)
{
	uint64_t usual_ns = relocation->parked_ns + PATIENCE_NS;
	uint64_t since_ns = relocation->waits_for_disk ? in_bdev_since_ns(relocation->queue) : UINT64_MAX;

	if (since_ns == UINT64_MAX)
		return usual_ns;
	return WEFT_MAX(usual_ns, WEFT_MIN(since_ns, relocation->parked_ns) + DISK_PATIENCE_NS);
}

/* In every turn, so it sees a queue close before that can be freed. */
static void look(struct weft_task *task)
{
	struct weft_relocation *relocation = weft_container_of(task, struct weft_relocation, look);
	struct weft_queue *queue = relocation->queue;

	if (is_off(relocation))
		stay(relocation, CALLED_OFF);
	else if (!weft_queue_settle_parked(queue) && weft_queue_luggage_bytes(queue) <= LUGGAGE_MAX_BYTES)
		depart(relocation);
	else if (weft_clock_ns() >= deadline_ns(relocation))
		stay(relocation, NOT_READY);
	else
		weft_reactor_defer(relocation->source->reactor, task);
}

static void park(struct weft_msg *msg)
{
	struct weft_relocation *relocation = relocation_of(msg);

	weft_queue_unhold(relocation->queue);
	if (is_off(relocation) || !weft_transit_begin()) {
		weft_queue_resume(relocation->queue);
		weft_reactor_post(relocation->destination->reactor, msg, stand_down);
		return;
	}
	relocation->parked_ns = weft_clock_ns();
	weft_queue_park(relocation->queue);
	look(&relocation->look);
}

/* The queue serves on for a while, in the hope of a moment at which it has little to wait for or to carry. */
static void await_moment(struct weft_timer *timer)
{
	struct weft_relocation *relocation = weft_container_of(timer, struct weft_relocation, timer);
	struct weft_queue *queue = relocation->queue;
	bool is_ready = !weft_queue_warn(queue) && weft_queue_luggage_bytes(queue) <= LUGGAGE_MAX_BYTES &&
			!(relocation->has_failed_before && in_bdev_since_ns(queue) != UINT64_MAX);

	if (is_ready || is_off(relocation) ||
	    weft_reactor_now_ns(queue->reactor) - relocation->warned_ns >= WARNING_NS)
		weft_reactor_post(relocation->destination->reactor, &relocation->msg, stand_by);
	else
		weft_timer_start(queue->reactor, timer, WARNING_STEP_NS, await_moment);
}

static void begin(struct weft_msg *msg)
{
	struct weft_relocation *relocation = relocation_of(msg);

	/* It may have drained, and then nothing can keep it. */
	if (is_off(relocation)) {
		weft_reactor_post(weft_admin_reactor(), msg, ended);
		return;
	}
	weft_task_init(&relocation->look, look);
	weft_task_init(&relocation->vigil, keep_awake);
	relocation->warned_ns = weft_reactor_now_ns(relocation->source->reactor);
	weft_queue_hold(relocation->queue);
	await_moment(&relocation->timer);
}

/* ---- In admin context ---- */

bool weft_relocation_is_possible(const struct weft_queue *queue)
{
	return queue->admin.binding.ctrlr && queue->admin.binding.qid && !queue->admin.closing &&
	       !queue->admin.auth_info.awaited && !queue->admin.move.destination &&
	       weft_queue_can_travel(queue);
}

void weft_relocation_ask(struct weft_queue *queue, struct weft_poll_group *destination,
			 enum weft_balance_reason reason)
{
	queue->admin.move.destination = destination;
	queue->admin.move.reason = reason;
	weft_list_append(reason == WEFT_BALANCE_SPREAD ? &urgent : &leisurely, &queue->admin.move.link);
}

void weft_relocation_withdraw(struct weft_queue *queue)
{
	if (!queue->admin.move.destination || queue->admin.move.under_way)
		return;
	weft_list_remove(&queue->admin.move.link);
	queue->admin.move.destination = NULL;
}

static struct weft_queue *next_in_line(void)
{
	struct weft_list *line = weft_list_empty(&urgent) ? &leisurely : &urgent;

	return weft_list_empty(line) ? NULL : weft_list_first(line, struct weft_queue, admin.move.link);
}

void weft_relocations_withdraw(void)
{
	for (struct weft_queue *queue; (queue = next_in_line());)
		weft_relocation_withdraw(queue);
}

static void start(struct weft_queue *queue)
{
	struct weft_relocation *relocation = relocations;

	while (relocation->in_use)
		relocation++;
	*relocation =
		(struct weft_relocation){ .in_use = true,
					  .owner = queue,
					  .queue = queue,
					  .has_failed_before = queue->admin.history.failures > 0,
					  .waits_for_disk = queue->admin.move.reason == WEFT_BALANCE_SPREAD &&
							    queue->admin.history.failures >= QUICK_TRIES,
					  .source = queue->admin.group,
					  .destination = queue->admin.move.destination };
	under_way++;
	weft_list_remove(&queue->admin.move.link);
	queue->admin.move.under_way = relocation;
	weft_reactor_post(relocation->source->reactor, &relocation->msg, begin);
}

void weft_relocations_start(void)
{
	for (struct weft_queue *queue; under_way < UNDER_WAY_MAX && (queue = next_in_line());) {
		if (queue->admin.closing)
			weft_relocation_withdraw(queue);
		else
			start(queue);
	}
}

bool weft_relocations_are_over(void)
{
	return !under_way && !next_in_line();
}

static void note_arrival(struct weft_queue *queue)
{
	struct weft_poll_group *from = queue->admin.group, *to = queue->admin.move.destination;

	from->admin.current_io_queues--;
	from->admin.queues_away++;
	to->admin.current_io_queues++;
	to->admin.queues_away--;
	queue->admin.group = to;
}

void weft_relocation_pin(struct weft_queue *queue)
{
	struct weft_relocation *relocation = queue->admin.move.under_way;

	if (!relocation)
		return;
	pthread_mutex_lock(&mutex);
	relocation->is_called_off = !relocation->is_sent;
	pthread_mutex_unlock(&mutex);
	if (relocation->is_sent)
		note_arrival(queue);
}

void weft_relocations_pin(void)
{
	for (unsigned i = 0; under_way && i < UNDER_WAY_MAX; i++) {
		if (relocations[i].owner)
			weft_relocation_pin(relocations[i].owner);
	}
}

void weft_relocation_forget(struct weft_queue *queue)
{
	weft_relocation_pin(queue);
	weft_relocation_withdraw(queue);
	if (queue->admin.move.under_way)
		queue->admin.move.under_way->owner = NULL;
}

static void count(const struct weft_relocation *relocation)
{
	struct weft_relocation_stats *stats = &weft_relocation_stats;

	if (relocation->outcome == MOVED)
		stats->moved++;
	else
		stats->abandoned++;
	stats->held_ns += relocation->held_ns;
	stats->longest_held_ns = WEFT_MAX(stats->longest_held_ns, relocation->held_ns);
}

static void ended(struct weft_msg *msg)
{
	struct weft_relocation *relocation = relocation_of(msg);
	struct weft_queue *queue = relocation->owner;
	uint64_t now_ns = weft_reactor_now_ns(weft_admin_reactor());

	count(relocation);
	if (queue) {
		if (relocation->outcome == MOVED) {
			note_arrival(queue);
			weft_balance_note_moved(&queue->admin.history, queue->admin.move.reason, now_ns);
		} else if (relocation->outcome == NOT_READY) {
			weft_balance_note_stayed(&queue->admin.history, queue->admin.move.reason, now_ns);
		}
		queue->admin.move.under_way = NULL;
		queue->admin.move.destination = NULL;
	}
	relocation->in_use = false;
	relocation->owner = NULL;
	under_way--;
	weft_relocations_start();
}

struct weft_relocation_stats weft_relocation_get_stats(void)
{
	return weft_relocation_stats;
}
