#include "bdev/mirror/watch.h"

#include <errno.h>

#include "bdev/layer.h"
#include "bdev/reopening.h"
#include "handover/part.h"

enum {
	TICK_MS_MAX = 100
};

static struct weft_list all_strays = WEFT_LIST_INIT(all_strays);
static pthread_mutex_t strays_mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t age_ms(const struct weft_mirror_channel *channel, const struct weft_transfer *transfer)
{
	return channel->clock_ms - transfer->sent_at_ms;
}

WEFT_COLD void weft_strays_add(struct weft_transfer *transfer)
{
	transfer->sent_at_ns = weft_clock_ns() - age_ms(transfer->op->channel, transfer) * WEFT_NS_PER_MS;
	pthread_mutex_lock(&strays_mutex);
	weft_list_append(&all_strays, &transfer->link);
	pthread_mutex_unlock(&strays_mutex);
}

WEFT_COLD void weft_strays_remove(struct weft_transfer *transfer)
{
	pthread_mutex_lock(&strays_mutex);
	weft_list_remove(&transfer->link);
	pthread_mutex_unlock(&strays_mutex);
}

int weft_transfer_blame(const struct weft_transfer *transfer, struct weft_error *error)
{
	uint64_t ms = transfer->is_stray ? (weft_clock_ns() - transfer->sent_at_ns) / WEFT_NS_PER_MS
					 : age_ms(transfer->op->channel, transfer);
	bool is_stuck = ms >= WEFT_STUCK_IO_NS / WEFT_NS_PER_MS;

	return weft_fail(error, is_stuck ? -EBUSY : -EAGAIN,
			 "bdev %s has yet to answer I/O that mirror \"%s\" sent it%s",
			 transfer->base->channel->bdev->info.name, transfer->op->mirror->name,
			 is_stuck ? ", and seems stuck; check the storage under it" : "");
}

int weft_strays_check(struct weft_error *error)
{
	int rc = 0;

	pthread_mutex_lock(&strays_mutex);
	if (!weft_list_empty(&all_strays))
		rc = weft_transfer_blame(weft_list_first(&all_strays, struct weft_transfer, link), error);
	pthread_mutex_unlock(&strays_mutex);
	return rc;
}

static uint64_t tick_ms(void)
{
	return WEFT_MIN(weft_mirror_get_settings().base_timeout_ms / 8 + 1, TICK_MS_MAX);
}

static unsigned slot_of(const struct weft_transfer *transfer)
{
	return (unsigned)(transfer - transfer->op->transfers);
}

/* If all are slow, the cause is likely to be the work or the machine, and losing a base would not help. */
static bool any_keeps_up(const struct weft_mirror_channel *channel, uint64_t timeout_ms)
{
	const struct weft_mirror *mirror = channel->mirror;
	bool is_slow[WEFT_RAID_SLOTS_MAX] = { false };

	weft_list_for_each(transfer, &channel->transfers, struct weft_transfer, link) {
		if (age_ms(channel, transfer) > timeout_ms / 2)
			is_slow[slot_of(transfer)] = true;
	}
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		if (!is_slow[slot] && weft_member_phase(&mirror->members[slot]) == WEFT_PHASE_IN_SYNC)
			return true;
	}
	return false;
}

static void put_out_overdue(struct weft_mirror_channel *channel)
{
	uint64_t timeout_ms = weft_mirror_get_settings().base_timeout_ms + tick_ms();
	struct weft_mirror *mirror = channel->mirror;

	if (age_ms(channel, weft_list_first(&channel->transfers, struct weft_transfer, link)) < timeout_ms)
		return;

	bool has_better = any_keeps_up(channel, timeout_ms);

	weft_list_for_each(transfer, &channel->transfers, struct weft_transfer, link) {
		unsigned slot = slot_of(transfer);

		if (age_ms(channel, transfer) < timeout_ms)
			break;
		if (has_better || weft_member_phase(&mirror->members[slot]) != WEFT_PHASE_IN_SYNC)
			weft_member_put_out(mirror, slot, transfer->term, "it did not answer in time");
	}
}

static void abandon_those_out(struct weft_mirror_channel *channel)
{
	struct weft_list strays = WEFT_LIST_INIT(strays);

	weft_list_for_each_safe(transfer, &channel->transfers, struct weft_transfer, link) {
		if (!weft_member_holds(&channel->mirror->members[slot_of(transfer)], transfer->term)) {
			weft_list_remove(&transfer->link);
			weft_list_append(&strays, &transfer->link);
		}
	}
	while (!weft_list_empty(&strays))
		weft_transfer_abandon(weft_list_first(&strays, struct weft_transfer, link));
}

static void tick(struct weft_timer *timer)
{
	struct weft_mirror_channel *channel = weft_container_of(timer, struct weft_mirror_channel, tick);

	if (!weft_disks_are_reopening())
		channel->clock_ms += tick_ms();
	channel->is_ticking = false;
	if (weft_list_empty(&channel->transfers))
		return;
	weft_mirror_start_ticking(channel);
	put_out_overdue(channel);
	abandon_those_out(channel);
}

WEFT_COLD void weft_mirror_start_ticking(struct weft_mirror_channel *channel)
{
	channel->is_ticking = true;
	weft_timer_start(channel->stacked.reactor, &channel->tick, tick_ms() * WEFT_NS_PER_MS, tick);
}
