#include "bdev/mirror/spot_check.h"

#include "util/log.h"

enum {
	START_BYTES = 1 << 20,
	STEP_BYTES = 64 << 10,
	IOS_PER_NEW_WITNESS = 4093, /* since the data may have been deallocated */
};

void weft_spot_check_note(const struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	uint64_t hash = op->range.lba * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	_Atomic uint64_t *witness = &mirror->witnesses[hash % WEFT_MIRROR_WITNESSES];

	if (weft_likely(*witness && weft_counter_get(&op->channel->ios) % IOS_PER_NEW_WITNESS))
		return;
	if (weft_members_count(mirror, WEFT_PHASE_IN_SYNC) == mirror->slot_count &&
	    !weft_is_zero(op->data->data, op->channel->stacked.block_size))
		*witness = op->range.lba;
}

/* Empty if there is nothing to compare. */
static struct weft_range place_of(const struct weft_mirror *mirror, unsigned number)
{
	if (number >= WEFT_MIRROR_WITNESSES) {
		uint64_t lba = mirror->witnesses[number - WEFT_MIRROR_WITNESSES];

		return (struct weft_range){ lba, lba != 0 };
	}

	struct weft_range place = { mirror->num_blocks / WEFT_MIRROR_WITNESSES * number,
				    (number ? STEP_BYTES : START_BYTES) >> mirror->block_shift };

	place.blocks = weft_mirror_lockable_blocks(
		mirror,
		(struct weft_range){ place.lba, WEFT_MIN(place.blocks, mirror->num_blocks - place.lba) });
	return place;
}

static void start_over(struct weft_mirror *mirror, struct weft_member *member)
{
	weft_log(WEFT_LOG_WARNING,
		 "mirror %s: base %s no longer holds what the mirror left on it, so it is rebuilt in full",
		 mirror->name, member->name);
	weft_member_lose_all(mirror, member);
	memset(member->needs, WEFT_NEED_ALL, weft_mirror_region_count(mirror));
	weft_pass_begin(&member->pass, mirror->num_blocks, weft_reactor_now_ns(mirror->home));
	member->places_left = 0;
}

static void compared(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	struct weft_member *member = &mirror->members[mirror->copier.slot];

	weft_mirror_lock(mirror);
	if (op->reconciliation.differing_blocks && weft_member_holds(member, mirror->copier.term))
		start_over(mirror, member);
	weft_mirror_unlock(mirror);
	weft_op_release(op);
	mirror->copier.is_busy = false;
	weft_mirror_review(mirror);
}

void weft_spot_check_next(struct weft_mirror *mirror)
{
	struct weft_range place = place_of(mirror, --mirror->members[mirror->copier.slot].places_left);
	struct weft_mirror_op *op =
		place.blocks ? weft_op_create(weft_mirror_channel(mirror, mirror->home), place) : NULL;

	mirror->copier.is_busy = op;
	if (op)
		weft_op_reconcile(op, &(struct weft_reconciliation){
					      .done = compared,
					      .target = WEFT_MIRROR_NO_SLOT,
					      .suspect = WEFT_MIRROR_NO_SLOT,
					      .compared = WEFT_PHASE_REBUILDING,
					      .only_compared = &mirror->members[mirror->copier.slot],
					      .keeps_differences = true });
	else
		weft_mirror_review(mirror);
}
