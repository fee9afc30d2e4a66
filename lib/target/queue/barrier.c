#include "target/queue/barrier.h"

#include "target/queue/context.h"
#include "target/queue/ns_channel.h"

/* A barrier on one reactor. */
struct weft_barrier_part {
	struct weft_msg msg;
	struct weft_barrier *barrier;
	struct weft_poll_group *group;
	struct weft_ns_channel *channel;
	struct weft_list link;
	struct weft_task recheck;
	atomic_uint waits;
};

static bool may_use_namespace(const struct weft_request *request)
{
	return request->is_io && (weft_request_is_pending(request) || request->memory == WEFT_MEMORY_DIRECT);
}

static void cancel_affected(struct weft_barrier_part *part)
{
	struct weft_barrier *barrier = part->barrier;
	unsigned waits = 0;

	weft_list_for_each(queue, &part->group->queues, struct weft_queue, group_link) {
		if (queue->binding.subsystem != barrier->subsystem || !queue->in_use)
			continue;
		weft_queue_for_each_request(request, queue) {
			uint16_t status =
				may_use_namespace(request) ? barrier->status_for(barrier, request) : 0;

			if (status && weft_request_cancel(request, status))
				waits |= 1U << request->waiting_for;
		}
	}
	part->waits = waits;
}

static void report(struct weft_msg *msg)
{
	struct weft_barrier *barrier = weft_container_of(msg, struct weft_barrier_part, msg)->barrier;

	if (--barrier->parts_left == 0)
		barrier->done(barrier);
}

static void leave_if_clear(struct weft_barrier_part *part)
{
	if (part->channel ? weft_counter_get(&part->channel->pins) : part->waits)
		return;
	part->waits = 0;
	weft_list_remove(&part->link);
	weft_task_cancel(&part->recheck);
	weft_reactor_post(weft_admin_reactor(), &part->msg, report);
}

static void recheck(struct weft_task *task)
{
	struct weft_barrier_part *part = weft_container_of(task, struct weft_barrier_part, recheck);

	if (!part->channel)
		cancel_affected(part);
	leave_if_clear(part);
}

WEFT_COLD void weft_barriers_recheck(struct weft_poll_group *group)
{
	weft_list_for_each(part, &group->barriers, struct weft_barrier_part, link)
		weft_reactor_defer(group->reactor, &part->recheck);
}

static void arrive(struct weft_msg *msg)
{
	struct weft_barrier_part *part = weft_container_of(msg, struct weft_barrier_part, msg);
	struct weft_ns_channel *channel = part->channel;

	weft_list_append(&part->group->barriers, &part->link);
	/* Many idle namespaces may go at once. */
	if (!channel || weft_counter_get(&channel->pins) || channel->account.requests)
		cancel_affected(part);
	if (channel)
		weft_account_retire(&channel->account, part->group);
	leave_if_clear(part);
}

bool weft_barrier_prepare(struct weft_barrier *barrier)
{
	barrier->parts = calloc(weft_reactor_count(), sizeof(*barrier->parts));
	return barrier->parts;
}

void weft_barrier_start(struct weft_barrier *barrier)
{
	weft_context.upcalls->pin_queues();
	barrier->parts_left = weft_reactor_count();
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		struct weft_barrier_part *part = &barrier->parts[i];

		part->barrier = barrier;
		part->group = weft_poll_group_at(i);
		part->channel = barrier->channels ? &barrier->channels[i] : NULL;
		weft_task_init(&part->recheck, recheck);
		weft_reactor_post(part->group->reactor, &part->msg, arrive);
	}
}

unsigned weft_barrier_waits(const struct weft_barrier *barrier)
{
	unsigned waits = 0;

	for (unsigned i = 0; i < weft_reactor_count(); i++)
		waits |= barrier->parts[i].waits;
	return waits;
}
