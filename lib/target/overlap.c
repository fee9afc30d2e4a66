#include "target/overlap.h"

#include "target/commands.h"
#include "target/group.h"
#include "target/ns.h"

/* Less than any host waits, since a path can die without our being told. */
#define STRAGGLER_AGE_NS (1 * WEFT_NS_PER_SEC)
/* Waiting is rare, and looking again spares the reactors messages that could outlive a request. */
#define RETRY_PERIOD_NS (2 * WEFT_NS_PER_MS)

void weft_stragglers_init(struct weft_stragglers *stragglers)
{
	stragglers->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	weft_list_init(&stragglers->requests);
}

static void make_straggler(struct weft_request *request)
{
	struct weft_stragglers *stragglers = &request->io.slot->ns->stragglers;

	request->change = WEFT_CHANGE_STRAGGLING;
	weft_list_remove(&request->link);
	pthread_mutex_lock(&stragglers->mutex);
	weft_list_append(&stragglers->requests, &request->link);
	stragglers->count++;
	pthread_mutex_unlock(&stragglers->mutex);
}

static WEFT_COLD void drop_straggler(struct weft_request *request)
{
	struct weft_stragglers *stragglers = &request->io.slot->ns->stragglers;

	pthread_mutex_lock(&stragglers->mutex);
	weft_list_remove(&request->link);
	stragglers->count--;
	stragglers->departures++;
	pthread_mutex_unlock(&stragglers->mutex);
}

static WEFT_COLD bool meets_straggler(const struct weft_request *request)
{
	struct weft_stragglers *stragglers = &request->io.slot->ns->stragglers;
	const struct weft_bdev_io *io = &request->io.bdev;
	bool meets = false;

	pthread_mutex_lock(&stragglers->mutex);
	weft_list_for_each(straggler, &stragglers->requests, struct weft_request, link) {
		const struct weft_bdev_io *old = &straggler->io.bdev;

		meets = old->lba < io->lba + io->blocks && io->lba < old->lba + old->blocks;
		if (meets)
			break;
	}
	pthread_mutex_unlock(&stragglers->mutex);
	return meets;
}

static void age(struct weft_timer *timer)
{
	struct weft_poll_group *group = weft_container_of(timer, struct weft_poll_group, young.aging);
	struct weft_reactor *reactor = group->reactor;

	weft_list_for_each_safe(request, &group->young.requests, struct weft_request, link) {
		uint64_t age_ns = weft_reactor_now_ns(reactor) - request->io.bdev.start_ns;

		if (age_ns < STRAGGLER_AGE_NS) {
			weft_timer_start(reactor, timer, STRAGGLER_AGE_NS - age_ns, age);
			return;
		}
		make_straggler(request);
	}
}

static inline void submit_now(struct weft_request *request)
{
	struct weft_poll_group *group = request->queue->group;

	request->change = WEFT_CHANGE_YOUNG;
	weft_list_append(&group->young.requests, &request->link);
	if (weft_unlikely(!weft_timer_running(&group->young.aging)))
		weft_timer_start(group->reactor, &group->young.aging, STRAGGLER_AGE_NS, age);
	weft_bdev_submit(request->io.slot->channel, &request->io.bdev);
}

static void retry_one(struct weft_request *request, bool may_be_clear)
{
	struct weft_bdev_io *io = &request->io.bdev;
	bool fenced = request->io.slot->fenced;

	if (fenced || request->queue->state == WEFT_QUEUE_CLOSING) {
		weft_list_remove(&request->link);
		io->status = request->queue->state == WEFT_QUEUE_CLOSING
				     ? WEFT_NVME_ABORTED_QUEUE_DELETED
				     : WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
		io->done(io);
	} else if (may_be_clear && !meets_straggler(request)) {
		weft_list_remove(&request->link);
		submit_now(request);
	}
}

static void retry(struct weft_timer *timer)
{
	struct weft_ns_slot *slot = weft_ns_pin(weft_container_of(timer, struct weft_ns_slot, held.retry));
	uint64_t departures = slot->ns->stragglers.departures;

	weft_list_for_each_safe(request, &slot->held.requests, struct weft_request, link)
		retry_one(request, departures != slot->held.departures_seen);
	slot->held.departures_seen = departures;
	if (!weft_list_empty(&slot->held.requests))
		weft_timer_start(slot->group->reactor, timer, RETRY_PERIOD_NS, retry);
	weft_ns_unpin(slot);
}

void weft_change_submit(struct weft_request *request)
{
	struct weft_ns_slot *slot = request->io.slot;

	if (weft_likely(!weft_stragglers_exist(&slot->ns->stragglers)) || !meets_straggler(request)) {
		submit_now(request);
		return;
	}
	weft_list_append(&slot->held.requests, &request->link);
	if (!weft_timer_running(&slot->held.retry))
		weft_timer_start(slot->group->reactor, &slot->held.retry, RETRY_PERIOD_NS, retry);
}

void weft_change_end(struct weft_request *request)
{
	if (weft_likely(request->change == WEFT_CHANGE_YOUNG))
		weft_list_remove(&request->link);
	else if (request->change == WEFT_CHANGE_STRAGGLING)
		drop_straggler(request);
	request->change = WEFT_CHANGE_NONE;
}

void weft_change_abandon(struct weft_request *request)
{
	if (request->change == WEFT_CHANGE_YOUNG)
		make_straggler(request);
}

void weft_changes_stop_aging(struct weft_poll_group *group)
{
	weft_timer_stop(group->reactor, &group->young.aging);
}
