/* A mirror as a kind of stacked bdev, from its registration until it is freed. */
#include "bdev/mirror/life.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/layer.h"
#include "bdev/mirror/op.h"
#include "handover/inheritance.h"
#include "util/log.h"

struct stacked_mirror {
	struct weft_stacked stacked;
	struct weft_mirror *mirror;
};

static struct weft_list mirrors = WEFT_LIST_INIT(mirrors);

struct weft_mirror *weft_mirror_next(const struct weft_mirror *previous)
{
	return weft_list_item_after(previous ? &previous->link : &mirrors, &mirrors,
				    offsetof(struct weft_mirror, link));
}

static struct weft_mirror *mirror_of(const struct weft_stacked *stacked)
{
	return ((const struct stacked_mirror *)stacked)->mirror;
}

struct weft_mirror *weft_mirror_allocate(unsigned slot_count, struct weft_error *error)
{
	struct weft_mirror *mirror =
		weft_calloc_lines(sizeof(*mirror) + slot_count * sizeof(mirror->members[0]));
	_Atomic uint8_t *states = calloc(WEFT_RAID_REGIONS_MAX, sizeof(*states));

	if (!mirror || !states) {
		free(mirror);
		free(states);
		weft_fail(error, -ENOMEM, "no memory for a mirror");
		return NULL;
	}
	mirror->slot_count = slot_count;
	mirror->regions.states = states;
	pthread_mutex_init(&mirror->mutex, NULL);
	weft_block_lock_init(&mirror->lock);
	weft_mirror_home_init(mirror);
	return mirror;
}

void weft_mirror_free(struct weft_mirror *mirror)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		weft_missed_free(mirror->members[slot].missed);
		free(mirror->members[slot].needs);
	}
	free(mirror->regions.states);
	free(mirror);
}

void weft_mirror_note_base(struct weft_mirror *mirror, unsigned slot, const struct weft_bdev *base)
{
	struct weft_member *member = &mirror->members[slot];

	memcpy(member->name, base->info.name, sizeof(member->name));
	member->is_seated = member->is_expected = true;
	if (!member->missed)
		member->missed = weft_missed_create(mirror->num_blocks, base->info.block_size);
}

int weft_mirror_check_base(const struct weft_bdev *base, const char *name, uint64_t data_offset,
			   uint64_t num_blocks, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(base);

	if (info->read_only || info->shared)
		return weft_fail(error, -EINVAL, "bdev %s cannot be a base of mirror %s, because %s",
				 info->name, name,
				 info->read_only ? "it is read-only" : "other machines may change it");
	if (weft_bdev_num_blocks(base) < data_offset + num_blocks)
		return weft_fail(error, -EINVAL,
				 "bdev %s is too small to be a base of mirror %s: it has %" PRIu64
				 " blocks, and needs %" PRIu64,
				 info->name, name, weft_bdev_num_blocks(base), data_offset + num_blocks);
	return 0;
}

/* Only while it is whole, or a base that is out might no longer fit. */
static void consider_growing(struct weft_stacked *stacked)
{
	struct weft_mirror *mirror = mirror_of(stacked);
	uint64_t blocks = UINT64_MAX;

	weft_mirror_lock(mirror);
	if (!mirror->is_move && weft_members_count(mirror, WEFT_PHASE_IN_SYNC) == mirror->slot_count) {
		for (unsigned slot = 0; slot < mirror->slot_count; slot++)
			blocks = WEFT_MIN(blocks, weft_bdev_num_blocks(weft_stacked_base(stacked, slot)) -
							  mirror->members[slot].data_offset);
		mirror->wanted_blocks = blocks;
		if (blocks > mirror->num_blocks)
			weft_mirror_nudge(mirror);
	}
	weft_mirror_unlock(mirror);
}

void weft_mirror_changed(struct weft_mirror *mirror)
{
	struct weft_bdev *bdev = mirror->stacked->bdev;
	struct weft_error error;

	if (mirror->is_removed)
		return;
	weft_mirror_lock(mirror);

	uint64_t blocks = mirror->recorded_blocks;

	weft_mirror_unlock(mirror);
	if (blocks > weft_bdev_num_blocks(bdev) && weft_bdev_resize(bdev, blocks, &error))
		weft_log(WEFT_LOG_WARNING, "bdev %s cannot grow with its bases: %s", mirror->name,
			 error.text);
	consider_growing(mirror->stacked);
	if (mirror->owner && mirror->owner->changed)
		mirror->owner->changed(mirror->owner);
}

void weft_mirror_closed(struct weft_mirror *mirror)
{
	struct weft_bdev *bdev = mirror->stacked->bdev;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		weft_stacked_empty_slot(mirror->stacked, slot);
	mirror->has_closed = true;
	weft_list_remove(&mirror->link);
	if (mirror->owner)
		mirror->owner->closed(mirror->owner);
	weft_bdev_release(bdev);
}

bool weft_mirror_unseat(struct weft_mirror *mirror, unsigned slot, const char *fault)
{
	struct weft_member *member = &mirror->members[slot];

	weft_mirror_lock(mirror);

	bool is_out = weft_member_put_out_locked(mirror, slot, member->term, fault);

	if (is_out) {
		member->is_seated = false;
		weft_mirror_report(mirror);
	}
	weft_mirror_unlock(mirror);
	return is_out;
}

static bool base_lost(struct weft_stacked *stacked, unsigned index, enum weft_removal reason)
{
	return weft_mirror_unseat(mirror_of(stacked), index,
				  reason == WEFT_REMOVAL_DELETED ? "its bdev was deleted"
								 : "its device has gone");
}

static uint64_t capacity(const struct weft_stacked *stacked)
{
	return stacked->bdev ? weft_bdev_num_blocks(stacked->bdev) : mirror_of(stacked)->num_blocks;
}

static void init_channel(struct weft_stacked_channel *stacked)
{
	struct weft_mirror_channel *channel = (struct weft_mirror_channel *)stacked;

	channel->mirror = mirror_of(stacked->stacked);
	channel->mirror->stacked = stacked->stacked;
	weft_list_init(&channel->transfers);
}

static void offer_direct(struct weft_stacked_channel *channel, struct weft_bdev_direct direct[2])
{
	uint64_t most_blocks = 0;

	for (unsigned slot = 0; slot < channel->stacked->base_count; slot++) {
		if (channel->bases[slot])
			most_blocks = WEFT_MAX(
				most_blocks,
				weft_bdev_borrowable_blocks(channel->bases[slot]->channel, WEFT_BDEV_READ));
	}
	if (most_blocks)
		weft_bdev_offer_loans(&direct[WEFT_BDEV_READ], &weft_mirror_lender, most_blocks);
}

static void removed(struct weft_stacked *stacked, enum weft_removal reason)
{
	struct weft_mirror *mirror = mirror_of(stacked);

	mirror->is_removed = true;
	if (mirror->owner)
		mirror->owner->removed(mirror->owner, reason);
}

static void deserted(struct weft_stacked *stacked)
{
	struct weft_mirror *mirror = mirror_of(stacked);

	weft_mirror_lock(mirror);
	mirror->is_stopping = true;
	weft_mirror_nudge(mirror);
	weft_mirror_unlock(mirror);
}

static void close_channel(struct weft_stacked_channel *stacked)
{
	struct weft_mirror_channel *channel = (struct weft_mirror_channel *)stacked;

	weft_timer_stop(stacked->reactor, &channel->tick);
	weft_ops_free(channel);
	weft_trail_free(&channel->trail);
	if (stacked->reactor == channel->mirror->home)
		weft_task_cancel(&channel->mirror->review);
}

/* One that was never registered is its maker's to free. */
static void close_mirror(struct weft_stacked *stacked)
{
	if (!stacked->bdev)
		return;
	weft_mirror_free(mirror_of(stacked));
	weft_bounces_close();
}

static const struct weft_stacked_kind kind = {
	.size = sizeof(struct stacked_mirror),
	.makes_up_for_commands = true,
	.capacity = capacity,
	.base_grew = consider_growing,
	.base_lost = base_lost,
	.removed = removed,
	.deserted = deserted,
	.close = close_mirror,
	.channel_size = sizeof(struct weft_mirror_channel),
	.init_channel = init_channel,
	.offer_direct = offer_direct,
	.submit = weft_mirror_submit,
	.close_channel = close_channel,
};

struct weft_mirror *weft_mirror_of(const struct weft_bdev *bdev)
{
	const struct weft_stacked *stacked = weft_stacked_of(bdev, &kind);

	return stacked ? mirror_of(stacked) : NULL;
}

struct weft_bdev *weft_mirror_register(struct weft_mirror *mirror, const struct weft_bdev_info *info,
				       struct weft_claim *const *claims, struct weft_error *error)
{
	const struct stacked_mirror plan = { { &kind, mirror->slot_count }, mirror };

	memcpy(mirror->name, info->name, sizeof(mirror->name));
	mirror->unmap_reads_zeroes = info->unmap_reads_zeroes;

	struct weft_bdev *bdev = weft_stacked_create_on_claims(&plan.stacked, info, claims, error);

	if (!bdev) {
		weft_mirror_free(mirror);
		return NULL;
	}
	weft_bounces_open();
	weft_bdev_hold(bdev); /* until it has closed */
	weft_list_append(&mirrors, &mirror->link);
	mirror->is_paused = weft_is_taking_over();
	if (mirror->is_paused)
		return bdev;
	weft_mirror_lock(mirror);
	/* Two, so that the record itself shows that every base has had one since this start. */
	mirror->wants_repeat = true;
	weft_mirror_want_record(mirror, true);
	weft_mirror_unlock(mirror);
	return bdev;
}

struct record_wait {
	struct weft_mirror *mirror;
	uint64_t generation;
	bool is_recorded, owes_flush;
};

static bool is_settled(void *arg)
{
	struct record_wait *wait = arg;
	struct weft_mirror *mirror = wait->mirror;

	weft_mirror_lock(mirror);

	bool has_failed = mirror->failed_generation >= wait->generation;

	wait->is_recorded = mirror->recorded_generation >= wait->generation;
	wait->owes_flush = mirror->recorded_generation < mirror->flush_generation;
	weft_mirror_unlock(mirror);
	return wait->is_recorded || has_failed || mirror->is_removed;
}

int weft_mirror_await_record(struct weft_mirror *mirror, uint64_t generation, struct weft_error *error)
{
	struct record_wait wait = { mirror, generation };

	weft_admin_wait_until(is_settled, &wait);
	if (mirror->is_removed)
		return weft_fail(error, -ENODEV, "mirror %s has been removed", mirror->name);
	if (!wait.is_recorded)
		return weft_fail(error, -EIO, "cannot write the %s of mirror %s%s: the log has the cause",
				 mirror->ledger ? "ledger" : "superblock", mirror->name,
				 wait.owes_flush ? ", or flush its bases" : "");
	return 0;
}
