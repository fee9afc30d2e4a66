#include "target/queue/stall.h"

#include "target/queue/ns_channel.h"
#include "target/queue/transport.h"

/* Patience is counted in ticks, not in time, so that a pause of ours is held against nobody. */
#define TICK_NS (100 * WEFT_NS_PER_MS)

enum {
	TICKS_IF_BUFFERS_WANTED = 5,
	TICKS_IF_CHANGE_WAITS = 30,
	TICKS_MAX = 150,
	RESENDS = 2,
	/* Unless `ack_timeout` is set, the host picks the period. This covers Linux's longest, of 2.15 s. */
	HOST_RESEND_TICKS_MAX = 45,
};

void weft_stall_allow_resends(struct weft_queue *queue, uint64_t period_ns)
{
	uint64_t limit = queue->transport->opts.ack_timeout_ms ? TICKS_MAX : HOST_RESEND_TICKS_MAX;

	queue->stall.resend_ticks = (uint8_t)WEFT_MIN((RESENDS * period_ns + TICK_NS - 1) / TICK_NS, limit);
}

static bool holds_up_change(const struct weft_request *request)
{
	return request->memory == WEFT_MEMORY_DIRECT &&
	       (request->cancel_status || weft_bdev_direct_is_awaited(&request->io.bdev) ||
		(request->waiting_for == WEFT_WAIT_HOST_DATA &&
		 weft_range_write_is_awaited(request->io.channel->ranges, &request->io.write)));
}

/* Why a queue that has stood still for that long must go, or NULL. */
static const char *judge(const struct weft_queue *queue, enum weft_flow flow, unsigned ticks)
{
	if (ticks > TICKS_MAX)
		return flow == WEFT_FROM_HOST ? "it has stopped sending the data of its writes"
					      : "it has stopped taking data and responses";
	if (ticks <= queue->stall.resend_ticks + (unsigned)TICKS_IF_BUFFERS_WANTED ||
	    !(queue->dma || queue->has_exposed))
		return NULL;
	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for != WEFT_WAIT_HOST_DATA && request->waiting_for != WEFT_WAIT_SEND)
			continue;
		if (request->memory == WEFT_MEMORY_POOL && queue->dma &&
		    weft_buffers_are_wanted(&request->account->buffers, request->buffers))
			return "its transfers have stopped, and other commands wait for their buffers";
		if (ticks > TICKS_IF_CHANGE_WAITS && flow == WEFT_TO_HOST && holds_up_change(request))
			return "its transfers have stopped, and a change to their namespace waits for them";
	}
	return NULL;
}

/* A host that reads slowly, but never stops, must not keep a volume's space from coming back. */
static void return_loans(struct weft_queue *queue)
{
	weft_queue_for_each_request(request, queue)
		weft_request_return_loan(request);
}

static void check(struct weft_queue *queue)
{
	unsigned owed = queue->disconnected ? 0 : queue->transport->ops.owed(queue);
	const char *reason = NULL;

	for (enum weft_flow flow = 0; flow < WEFT_FLOWS; flow++) {
		uint8_t *ticks = &queue->stall.ticks[flow];

		*ticks = owed & 1U << flow && !queue->stall.moved[flow] ? *ticks + 1 : 0;
		queue->stall.moved[flow] = false;
		reason = reason ?: judge(queue, flow, *ticks);
	}
	if (reason)
		weft_queue_break(queue, reason);
	else if (!owed)
		weft_stall_watch_stop(queue);
	else if (owed & 1U << WEFT_TO_HOST && !queue->dma)
		return_loans(queue);
}

static void tick(struct weft_timer *timer)
{
	struct weft_poll_group *group = weft_container_of(timer, struct weft_poll_group, stall_timer);

	weft_timer_start(group->reactor, timer, TICK_NS, tick);
	weft_list_for_each_safe(queue, &group->watched_queues, struct weft_queue, stall.link)
		check(queue);
}

WEFT_COLD void weft_stall_watch_start(struct weft_queue *queue)
{
	struct weft_poll_group *group = queue->group;

	if (weft_list_empty(&group->watched_queues))
		weft_timer_start(group->reactor, &group->stall_timer, TICK_NS, tick);
	weft_list_append(&group->watched_queues, &queue->stall.link);
}

void weft_stall_watch_stop(struct weft_queue *queue)
{
	weft_list_remove(&queue->stall.link);
	if (weft_list_empty(&queue->group->watched_queues))
		weft_timer_stop(queue->reactor, &queue->group->stall_timer);
}
