#include "target/handover/park.h"

#include "target/dispatch.h"
#include "target/io/fused.h"
#include "target/io/io.h"
#include "target/queue/stall.h"

enum {
	INPUT_WAITS = 1U << WEFT_WAIT_COMMAND | 1U << WEFT_WAIT_HOST_DATA,
	/* For these, a request has taken nothing that it could not take again. */
	IDLE_WAITS = 1U << WEFT_WAIT_RATE_LIMIT | 1U << WEFT_WAIT_BUFFER | 1U << WEFT_WAIT_RESERVE,
	BUSY_WAITS = 1U << WEFT_WAIT_RANGE_LOCK | 1U << WEFT_WAIT_BDEV | 1U << WEFT_WAIT_ADMIN,
};

static bool is_closing(const struct weft_queue *queue)
{
	return queue->state == WEFT_QUEUE_CLOSING;
}

bool weft_queue_can_travel(const struct weft_queue *queue)
{
	return queue->transport->ops.pack;
}

unsigned weft_queue_warn(struct weft_queue *queue)
{
	queue->parking = WEFT_MAX(queue->parking, WEFT_WARNED);
	return !is_closing(queue) && weft_queue_can_travel(queue)
		       ? queue->transport->ops.unparked_waits(queue)
		       : 0;
}

void weft_queue_park(struct weft_queue *queue)
{
	if (is_closing(queue) || queue->parking >= WEFT_PARKED)
		return;
	queue->parking = WEFT_PARKED;
	queue->transport->ops.park(queue);
}

static void set_waiting_aside(struct weft_request *request)
{
	weft_request_set_aside(request);
	if (request->steps == WEFT_STEPS_PIECES)
		weft_copy_rewind(request);
}

/* Returns what its requests wait for that cannot be set aside. */
static unsigned set_aside(struct weft_queue *queue)
{
	unsigned waits = 0;

	weft_queue_for_each_request(request, queue) {
		unsigned wait = 1U << request->waiting_for;

		if (weft_fused_is_waiting_half(request))
			continue;
		if (wait & IDLE_WAITS)
			set_waiting_aside(request);
		else
			weft_request_return_loan(request);
		waits |= wait & BUSY_WAITS;
	}
	return waits;
}

static void freeze(struct weft_queue *queue)
{
	queue->parking = WEFT_FROZEN;
	weft_timer_stop(queue->reactor, &queue->timer);
	weft_stall_watch_stop(queue);
	weft_task_cancel(&queue->backlog.retry);
	if (queue->transport->ops.freeze)
		queue->transport->ops.freeze(queue);
}

unsigned weft_queue_settle_parked(struct weft_queue *queue)
{
	unsigned waits = is_closing(queue) ? 0 : queue->transport->ops.unparked_waits(queue);

	if (!is_closing(queue) && queue->in_use)
		waits |= set_aside(queue);
	if (is_closing(queue))
		return 1U << WEFT_WAIT_SEND;
	if (!(waits & INPUT_WAITS) && queue->holds && !weft_fused_set_aside(queue))
		waits |= 1U << WEFT_WAIT_PARTNER;
	/* A shutdown is flushing, or a pair has just ended. */
	if (!waits && queue->holds && weft_queue_can_travel(queue))
		waits = 1U << WEFT_WAIT_BDEV;
	if (!(waits & ~(1U << WEFT_WAIT_ADMIN)))
		freeze(queue);
	return waits;
}

static bool has_memory_of_reactor(const struct weft_request *request)
{
	return request->memory == WEFT_MEMORY_POOL || request->memory == WEFT_MEMORY_DIRECT;
}

static bool has_no_data_yet(const struct weft_request *request)
{
	return request->waiting_for == WEFT_WAIT_HOST_DATA &&
	       !request->queue->transport->ops.is_filling(request);
}

uint64_t weft_queue_luggage_bytes(const struct weft_queue *queue)
{
	uint64_t bytes = 0;

	weft_queue_for_each_request(request, queue)
		bytes += has_memory_of_reactor(request) && !has_no_data_yet(request) ? request->length : 0;
	return bytes;
}

static bool detach_from_reactor(struct weft_request *request)
{
	if (request->memory == WEFT_MEMORY_DIRECT)
		weft_request_try_copy(request, request->one_piece.iov_base);
	weft_request_move_to_heap(request, !has_no_data_yet(request));
	if (has_memory_of_reactor(request))
		return false;
	if (request->account)
		weft_account_leave(request);
	if (request->waiting_for == WEFT_WAIT_HOST_DATA)
		weft_request_set_aside(request);
	return true;
}

bool weft_queue_leave(struct weft_queue *queue)
{
	struct weft_poll_group *group = queue->group;

	weft_queue_for_each_request(request, queue) {
		if (!detach_from_reactor(request))
			return false;
	}
	weft_counter_sub(&group->requests_in_use, queue->in_use);
	weft_list_remove(&queue->group_link);
	if (weft_list_empty(&group->queues))
		weft_range_locks_rest(queue->reactor);
	return true;
}

void weft_queue_join(struct weft_queue *queue, struct weft_poll_group *group)
{
	queue->group = group;
	queue->reactor = group->reactor;
	weft_counter_add(&group->requests_in_use, queue->in_use);
	weft_list_append(&group->queues, &queue->group_link);
}

static void start_with_partner(struct weft_request *request)
{
	struct weft_request *partner = weft_fused_partner_of(request);
	bool is_first = !partner || request->cmd.flags & WEFT_NVME_CMD_FUSE_FIRST;
	struct weft_request *const halves[] = { is_first ? request : partner, is_first ? partner : request };

	for (size_t i = 0; i < WEFT_COUNT_OF(halves); i++) {
		if (halves[i] && halves[i]->is_set_aside && !is_closing(request->queue))
			weft_request_start_again(halves[i]);
	}
}

static int compare_arrivals(const void *left, const void *right, void *queue)
{
	const struct weft_request *a = weft_queue_request_at(queue, *(const uint32_t *)left);
	const struct weft_request *b = weft_queue_request_at(queue, *(const uint32_t *)right);

	if (a->arrived_ns != b->arrived_ns)
		return a->arrived_ns < b->arrived_ns ? -1 : 1;
	return (int16_t)(a->turn - b->turn);
}

static void start_in_order(struct weft_queue *queue)
{
	uint32_t *indexes = calloc(queue->in_use, sizeof(*indexes)), count = 0;

	weft_queue_for_each_request(request, queue) {
		if (!request->is_set_aside || weft_fused_awaits_second_half(request))
			continue;
		if (indexes)
			indexes[count++] = request->index;
		else
			start_with_partner(request);
	}
	if (count)
		qsort_r(indexes, count, sizeof(*indexes), compare_arrivals, queue);
	for (uint32_t i = 0; i < count; i++)
		start_with_partner(weft_queue_request_at(queue, indexes[i]));
	free(indexes);
	/* Last, as the next command to arrive is its partner. */
	weft_queue_for_each_request(request, queue) {
		if (weft_fused_awaits_second_half(request))
			start_with_partner(request);
	}
}

void weft_queue_resume(struct weft_queue *queue)
{
	enum weft_parking parking = queue->parking;

	queue->parking = WEFT_RUNNING;
	if (parking < WEFT_PARKED || is_closing(queue))
		return;
	if (parking == WEFT_FROZEN)
		weft_queue_restart_timer(queue);
	queue->transport->ops.resume(queue);
	if (queue->in_use)
		start_in_order(queue);
	if (!is_closing(queue))
		weft_fused_resume(queue);
}

void weft_queue_adopt_inherited(struct weft_queue *queue)
{
	if (queue->state == WEFT_QUEUE_ADMIN)
		queue->binding.view->heard_ns = weft_reactor_now_ns(queue->reactor);
	weft_queue_join(queue, queue->group);
	weft_queue_resume(queue);
}
