/* A queue on its reactor: requests, deadlines, and the way out. */
#include "target/queue/queue.h"

#include <stdio.h>

#include "target/queue/context.h"
#include "target/queue/group.h"
#include "target/queue/stall.h"
#include "target/queue/transport.h"
#include "util/log.h"

/* Linux opens all of its connections before it sends Connect on any. */
#define CONNECT_DEADLINE_NS (30 * WEFT_NS_PER_SEC)
/* For a closing queue to answer what it was executing. */
#define LINGER_NS (1 * WEFT_NS_PER_SEC)
/* How stale a controller's record of its last command may be. Its queues share that cache line. */
#define HEARD_STEP_NS (20 * WEFT_NS_PER_MS)
#define SECOND_LOOK_NS (100 * WEFT_NS_PER_MS)

struct weft_request *weft_queue_request_at(const struct weft_queue *queue, uint32_t index)
{
	if (index >= queue->requests_made)
		return NULL;
	return (void *)(queue->requests + index * queue->transport->ops.request_size);
}

static WEFT_COLD void make_request(struct weft_queue *queue)
{
	uint32_t index = queue->requests_made++;
	struct weft_request *request = weft_queue_request_at(queue, index);

	memset(request, 0, queue->transport->ops.request_size);
	request->queue = queue;
	request->index = (uint16_t)index;
	weft_list_append(&queue->free_requests, &request->link);
}

/* The request still has the length of the last command that used it. */
static WEFT_COLD void note_heard(struct weft_queue *queue, const struct weft_request *request)
{
	if (!queue->binding.view)
		return;
	queue->heard_ns = request->arrived_ns;
	atomic_store_explicit(&queue->binding.view->heard_ns, queue->heard_ns, memory_order_relaxed);
	if (queue->state == WEFT_QUEUE_IO)
		weft_load_count(queue, request->length);
}

static void note_command(struct weft_queue *queue, const struct weft_request *request)
{
	if (weft_unlikely(++queue->sqhd == queue->binding.entries)) {
		queue->load.lapped += queue->sqhd;
		queue->sqhd = 0;
	}
	if (weft_unlikely(request->arrived_ns - queue->heard_ns >= HEARD_STEP_NS))
		note_heard(queue, request);
}

struct weft_request *weft_queue_take_request(struct weft_queue *queue)
{
	if (weft_unlikely(queue->in_use - queue->answered >= queue->binding.entries))
		return NULL;
	if (weft_unlikely(weft_list_empty(&queue->free_requests)))
		make_request(queue);

	struct weft_request *request =
		weft_container_of(queue->free_requests.prev, struct weft_request, link);

	weft_list_remove(&request->link);
	request->waiting_for = WEFT_WAIT_CHECKS;
	request->direction = WEFT_NVME_NO_DATA;
	request->iov_count = 0;
	request->in_capsule = request->is_io = request->on_reserve = request->exposed = false;
	request->steps = WEFT_STEPS_ONE;
	request->is_limited = request->was_barred = 0;
	request->cancel_status = WEFT_NVME_SUCCESS;
	request->result = 0;
	request->arrived_ns = weft_reactor_now_ns(queue->reactor);
	queue->in_use++;
	weft_counter_add(&queue->group->requests_in_use, 1);
	note_command(queue, request);
	request->length = 0;
	return request;
}

struct weft_request *weft_queue_take_request_at(struct weft_queue *queue, uint32_t index)
{
	if (index >= weft_queue_request_capacity(queue))
		return NULL;
	while (queue->requests_made <= index)
		make_request(queue);

	struct weft_request *request = weft_queue_request_at(queue, index);

	if (request->waiting_for != WEFT_WAIT_COMMAND)
		return NULL;
	weft_list_remove(&request->link);
	request->waiting_for = WEFT_WAIT_CHECKS;
	queue->in_use++;
	return request;
}

static void settle_later(struct weft_queue *queue)
{
	if (weft_unlikely(queue->state == WEFT_QUEUE_CLOSING))
		weft_reactor_defer(queue->reactor, &queue->settle);
}

void weft_queue_put_request(struct weft_queue *queue, struct weft_request *request)
{
	request->waiting_for = WEFT_WAIT_COMMAND;
	weft_list_append(&queue->free_requests, &request->link);
	queue->in_use--;
	weft_counter_sub(&queue->group->requests_in_use, 1);
	settle_later(queue);
}

void weft_queue_hold(struct weft_queue *queue)
{
	queue->holds++;
}

void weft_queue_unhold(struct weft_queue *queue)
{
	queue->holds--;
	settle_later(queue);
}

static void disconnect(struct weft_queue *queue)
{
	if (queue->disconnected)
		return;
	queue->disconnected = true;
	weft_timer_stop(queue->reactor, &queue->timer);
	queue->transport->ops.disconnect(queue);
}

static unsigned waits_of(const struct weft_queue *queue)
{
	unsigned waits = 0;

	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for > WEFT_WAIT_CHECKS)
			waits |= 1U << request->waiting_for;
	}
	return waits;
}

static void settle(struct weft_task *task)
{
	struct weft_queue *queue = weft_container_of(task, struct weft_queue, settle);

	queue->closing_waits = waits_of(queue);
	if (queue->in_use)
		return;
	disconnect(queue);
	if (queue->holds || !weft_list_linked(&queue->group_link))
		return;
	weft_list_remove(&queue->group_link);
	weft_stall_watch_stop(queue);
	if (weft_list_empty(&queue->group->queues))
		weft_range_locks_rest(queue->reactor);
	weft_reactor_post(weft_admin_reactor(), &queue->drained_msg, weft_context.upcalls->on_drained);
}

static void linger_expired(struct weft_timer *timer)
{
	disconnect(weft_container_of(timer, struct weft_queue, timer));
}

static void log_closing(const struct weft_queue *queue, const char *reason)
{
	const struct weft_ctrlr_view *ctrlr = queue->binding.view;
	struct weft_address_text peer = weft_address_format(&queue->peer_address);
	struct weft_waits_text waits = weft_waits_format(reason ? waits_of(queue) : 0);
	const char *lead = waits.text[0] ? "; its commands wait for " : "";

	if (!reason)
		weft_log_debug(WEFT_LOG_FLAG_NVMF, "closing the connection from %s", peer.full);
	else if (!ctrlr)
		weft_log_limited(WEFT_LOG_WARNING, "closing the connection from %s: %s%s%s", peer.full,
				 reason, lead, waits.text);
	else
		weft_log_limited(WEFT_LOG_WARNING, "closing queue %u of host %s at %s on %s: %s%s%s",
				 queue->binding.qid, ctrlr->hostnqn, peer.full, ctrlr->subnqn, reason, lead,
				 waits.text);
}

void weft_queue_close(struct weft_queue *queue, const char *reason)
{
	if (queue->state == WEFT_QUEUE_CLOSING)
		return;
	queue->state = WEFT_QUEUE_CLOSING;
	log_closing(queue, reason);
	snprintf(queue->close_reason, sizeof(queue->close_reason), "%s", reason ?: "");
	if (reason && !queue->binding.ctrlr)
		weft_refusal_post(queue, WEFT_REFUSED_PROTOCOL, reason);
	weft_timer_start(queue->reactor, &queue->timer, LINGER_NS, linger_expired);
	weft_queue_for_each_request(request, queue) {
		if (weft_request_is_pending(request))
			weft_request_cancel(request, WEFT_NVME_ABORTED_QUEUE_DELETED);
	}
	if (queue->open_pair)
		weft_context.upcalls->abandon_open_pair(queue);
	weft_reactor_post(weft_admin_reactor(), &queue->closing_msg, weft_context.upcalls->on_closing);
	queue->transport->ops.stop_input(queue);
	settle_later(queue);
}

void weft_queue_break(struct weft_queue *queue, const char *reason)
{
	weft_queue_close(queue, reason);
	disconnect(queue);
}

static void connect_overdue(struct weft_timer *timer)
{
	weft_queue_close(weft_container_of(timer, struct weft_queue, timer),
			 "no Connect succeeded within 30 seconds");
}

void weft_queue_init(struct weft_queue *queue)
{
	queue->binding = (struct weft_queue_binding){
		.entries = WEFT_MIN(queue->entries_max, WEFT_NVMF_ADMIN_QUEUE_MIN), .flow_control = true
	};
	weft_list_init(&queue->free_requests);
	weft_list_init(&queue->stall.link);
	weft_task_init(&queue->settle, settle);
	weft_backlog_adopt(queue);
}

void weft_queue_restart_timer(struct weft_queue *queue)
{
	if (queue->state == WEFT_QUEUE_UNCONNECTED)
		weft_timer_start(queue->reactor, &queue->timer, CONNECT_DEADLINE_NS, connect_overdue);
	else if (queue->state == WEFT_QUEUE_ADMIN)
		weft_queue_watch_keep_alive(queue, queue->kato_ms);
}

void weft_queue_adopt(struct weft_queue *queue)
{
	if (queue->parking == WEFT_FROZEN) {
		weft_context.upcalls->adopt_inherited(queue);
		return;
	}
	weft_queue_init(queue);
	weft_list_append(&queue->group->queues, &queue->group_link);
	weft_queue_restart_timer(queue);
	queue->transport->ops.adopt(queue);
}

void weft_queue_bind(struct weft_queue *queue, const struct weft_queue_binding *binding)
{
	queue->binding = *binding;
	queue->sqhd %= binding->entries;
	if (binding->ctrlr)
		queue->state = binding->qid ? WEFT_QUEUE_IO : WEFT_QUEUE_ADMIN;
	else
		queue->state = WEFT_QUEUE_AUTHENTICATING;
	weft_timer_stop(queue->reactor, &queue->timer);
	if (queue->state == WEFT_QUEUE_IO)
		weft_load_announce();
}

static void check_keep_alive(struct weft_timer *timer)
{
	struct weft_queue *queue = weft_container_of(timer, struct weft_queue, timer);
	uint64_t heard_ns = atomic_load_explicit(&queue->binding.view->heard_ns, memory_order_relaxed);
	uint64_t due_ns = heard_ns + queue->kato_ms * WEFT_NS_PER_MS;
	uint64_t now_ns = weft_reactor_now_ns(queue->reactor);

	if (due_ns <= now_ns && queue->overdue) {
		weft_queue_close(queue, "its keep-alive timeout has passed");
		return;
	}
	/* The delay may have been ours, so read what has arrived before believing it. */
	queue->overdue = due_ns <= now_ns;
	weft_timer_start(queue->reactor, timer, queue->overdue ? SECOND_LOOK_NS : due_ns - now_ns,
			 check_keep_alive);
}

void weft_queue_watch_keep_alive(struct weft_queue *queue, uint32_t kato_ms)
{
	queue->kato_ms = kato_ms;
	queue->overdue = false;
	if (kato_ms)
		weft_timer_start(queue->reactor, &queue->timer, kato_ms * WEFT_NS_PER_MS, check_keep_alive);
	else
		weft_timer_stop(queue->reactor, &queue->timer);
}

void weft_queue_free(struct weft_queue *queue)
{
	weft_task_cancel(&queue->settle);
	weft_task_cancel(&queue->backlog.retry);
	free(queue->requests);
	queue->transport->ops.free(queue);
}
