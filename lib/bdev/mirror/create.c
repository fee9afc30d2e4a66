/* Making a mirror, from its record or for a move. */
#include <errno.h>
#include <stdio.h>

#include "bdev/blocking.h"
#include "bdev/cache_loss.h"
#include "bdev/layer.h"
#include "bdev/mirror/life.h"
#include "bdev/stacked/bases.h"
#include "handover/inheritance.h"

enum {
	REGION_SHIFT = 25, /* unless there would be too many */
	SPARE_DEPTH = 8,   /* for a later base that stands on more than the first ones */
	FIRST_GENERATION = 1,
};

#define ADVISED_UNMAP_BYTES (UINT64_C(16) << 30) /* as its pieces go one after the other */

static void set_geometry(struct weft_mirror *mirror, uint32_t block_size, uint64_t num_blocks,
			 unsigned region_shift)
{
	if (!region_shift) {
		region_shift = REGION_SHIFT;
		while ((num_blocks * block_size - 1) >> region_shift >= WEFT_RAID_REGIONS_MAX)
			region_shift++;
	}
	mirror->block_shift = (unsigned)__builtin_ctz(block_size);
	mirror->regions.shift = region_shift - mirror->block_shift;
	mirror->num_blocks = num_blocks;
}

static int describe(struct weft_bdev_info *info, const struct weft_mirror_opts *opts,
		    struct weft_error *error)
{
	const struct weft_raid_record *record = opts->record;

	if (weft_stacked_describe(info, opts->bases, record->slot_count, error))
		return error->code;
	if (record->block_size && record->block_size != info->block_size)
		return weft_fail(error, -EINVAL,
				 "mirror %s has blocks of %u bytes, but those of bdev %s have %u",
				 record->name, record->block_size, info->name, info->block_size);
	info->product_name = "Raid Volume";
	info->uuid = record->uuid;
	info->depth = WEFT_MIN(info->depth + SPARE_DEPTH, WEFT_STACKED_DEPTH_MAX);
	info->volatile_cache = true; /* a later base may have one */
	info->unmap_reads_zeroes &= (info->ops & 1U << WEFT_BDEV_UNMAP) != 0;
	info->advised_unmap_blocks = weft_tighter_limit(info->advised_unmap_blocks,
							(uint32_t)(ADVISED_UNMAP_BYTES / info->block_size));
	if (weft_is_taking_over())
		weft_mirror_inherit_promises(info, opts->description);
	info->ops =
		info->unmap_reads_zeroes ? WEFT_BDEV_ALL_OPS : WEFT_BDEV_ALL_OPS & ~(1U << WEFT_BDEV_UNMAP);
	return weft_bdev_set_name(info, record->name, error);
}

/* 0 on failure. */
static uint64_t measure(const struct weft_mirror_opts *opts, struct weft_error *error)
{
	const struct weft_raid_record *record = opts->record;
	uint64_t smallest = UINT64_MAX;

	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		const struct weft_bdev *base = opts->bases[slot];
		uint64_t offset = record->members[slot].data_offset;

		if (!base)
			continue;
		if (weft_mirror_check_base(base, record->name, offset, record->num_blocks ?: 1, error))
			return 0;
		smallest = WEFT_MIN(smallest, weft_bdev_num_blocks(base) - offset);
	}
	return record->num_blocks ?: smallest;
}

static void seat_members(struct weft_mirror *mirror, const struct weft_mirror_opts *opts)
{
	static const enum weft_phase phases[] = { [WEFT_MEMBER_NONE] = WEFT_PHASE_EMPTY,
						  [WEFT_MEMBER_IN_SYNC] = WEFT_PHASE_IN_SYNC,
						  [WEFT_MEMBER_BEHIND] = WEFT_PHASE_OUT };

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_raid_member *stored = &opts->record->members[slot];
		struct weft_member *member = &mirror->members[slot];

		weft_member_begin_tenure(member, phases[stored->state]);
		member->uuid = stored->uuid;
		member->data_offset = stored->data_offset;
		member->known_sequence = stored->known_sequence;
		member->left_at = stored->left_at;
		member->copied_regions = opts->record->has_bitmap ? stored->copied_regions : 0;
		member->has_left = stored->state == WEFT_MEMBER_BEHIND;
		if (opts->bases[slot]) {
			weft_mirror_note_base(mirror, slot, opts->bases[slot]);
			member->has_cache = opts->bases[slot]->info.volatile_cache;
			member->last_cache_loss = weft_bdev_last_cache_loss(opts->bases[slot]);
		} else if (member->has_left) {
			weft_uuid_format(&member->uuid, member->name);
			member->missed = weft_missed_create(mirror->num_blocks, 1U << mirror->block_shift);
			member->fault = "it was missing at the start";
		}
	}
}

/* `stored` is the start of a base or of the ledger; NULL if that cannot be read, or has no bitmap. */
static void take_bitmap(struct weft_mirror *mirror, const uint8_t *stored)
{
	for (uint32_t index = 0; index < weft_mirror_region_count(mirror); index++) {
		if (!stored || stored[WEFT_RAID_BITMAP_OFFSET_BYTES + index / 8] & 1U << index % 8)
			weft_scribe_mark_unknown(
				mirror, weft_region_range(&mirror->regions, index, mirror->num_blocks));
	}
}

static int load_ledger(struct weft_mirror *mirror, const struct weft_raid_record *record,
		       const struct weft_region *buffer, struct weft_error *error)
{
	weft_admin_unlock();

	int status = mirror->ledger->read(mirror->ledger, 0, buffer->base, WEFT_MIRROR_LEDGER_BYTES);

	weft_admin_lock();
	if (status)
		return weft_fail(error, -EIO, "cannot read the ledger of mirror %s: %s", record->name,
				 strerror(-status));
	mirror->scribe.ledger_copy = weft_raid_older_copy(buffer->base);
	take_bitmap(mirror, record->has_bitmap ? buffer->base : NULL);
	return 0;
}

static void load_bases(struct weft_mirror *mirror, const struct weft_mirror_opts *opts,
		       struct weft_region *buffer)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		if (opts->record->members[slot].state != WEFT_MEMBER_IN_SYNC)
			continue;

		bool is_read =
			!weft_bdev_read_and_wait(opts->bases[slot], buffer, 0, WEFT_MIRROR_LEDGER_BYTES);

		mirror->members[slot].next_copy = is_read ? weft_raid_older_copy(buffer->base) : 0;
		take_bitmap(mirror, is_read && opts->record->has_bitmap ? buffer->base : NULL);
	}
}

static int load(struct weft_mirror *mirror, const struct weft_mirror_opts *opts, struct weft_error *error)
{
	struct weft_region *buffer = weft_bdev_buffer_create(WEFT_MIRROR_LEDGER_BYTES, error);
	int status = 0;

	if (!buffer)
		return error->code;
	if (mirror->ledger)
		status = load_ledger(mirror, opts->record, buffer, error);
	else
		load_bases(mirror, opts, buffer);
	weft_bdev_buffer_destroy(buffer);
	for (unsigned slot = 0; slot < mirror->slot_count && !status; slot++)
		status = opts->bases[slot] ? weft_bdev_check_listed(opts->bases[slot], error) : 0;
	return status;
}

static struct weft_bdev *start(const struct weft_mirror_opts *opts, struct weft_claim *const *claims,
			       struct weft_error *error)
{
	const struct weft_raid_record *record = opts->record;
	struct weft_bdev_info info;
	uint64_t num_blocks = describe(&info, opts, error) ? 0 : measure(opts, error);
	struct weft_mirror *mirror = num_blocks ? weft_mirror_allocate(record->slot_count, error) : NULL;

	if (!mirror)
		return NULL;
	mirror->ledger = opts->ledger;
	mirror->uuid = record->uuid;
	mirror->sequence = record->sequence;
	set_geometry(mirror, info.block_size, num_blocks, record->region_shift);
	seat_members(mirror, opts);
	if (weft_is_taking_over() ? weft_mirror_inherit_maps(mirror, opts->description, error)
				  : load(mirror, opts, error)) {
		weft_mirror_free(mirror);
		return NULL;
	}
	/* What a killed process wrote, even with FUA, may be only in the bases' caches. */
	if (weft_counter_get(&mirror->dirty_regions))
		mirror->flush_generation = FIRST_GENERATION;
	return weft_mirror_register(mirror, &info, claims, error);
}

static bool has_closed(void *mirror)
{
	return ((struct weft_mirror *)mirror)->has_closed;
}

static struct weft_bdev *await_first_record(struct weft_bdev *bdev, struct weft_mirror_owner *owner,
					    struct weft_error *error)
{
	struct weft_mirror *mirror = weft_mirror_of(bdev);

	weft_bdev_hold(bdev);

	int status = weft_is_taking_over() ? 0 : weft_mirror_await_record(mirror, FIRST_GENERATION, error);

	if (status) {
		weft_bdev_remove(bdev, WEFT_REMOVAL_LOST);
		weft_admin_wait_until(has_closed, mirror);
	} else {
		mirror->owner = owner;
	}
	weft_bdev_release(bdev);
	return status ? NULL : bdev;
}

struct weft_bdev *weft_mirror_create(const struct weft_mirror_opts *opts, struct weft_error *error)
{
	const struct weft_raid_record *record = opts->record;
	struct weft_claim *claims[WEFT_RAID_SLOTS_MAX] = { 0 };

	if (weft_claims_create(claims, opts->bases, record->slot_count, record->name, error))
		return NULL;

	struct weft_bdev *bdev = start(opts, claims, error);

	weft_claims_release(claims, record->slot_count);
	return bdev ? await_first_record(bdev, opts->owner, error) : NULL;
}

/* ---- Moves ---- */

struct weft_bdev *weft_mirror_create_for_move(const struct weft_bdev_info *info, uint64_t num_blocks,
					      struct weft_claim *const claims[2],
					      struct weft_mirror_owner *owner, struct weft_error *error)
{
	struct weft_mirror *mirror = weft_mirror_allocate(2, error);

	if (!mirror)
		return NULL;
	mirror->is_move = true;
	mirror->owner = owner;
	set_geometry(mirror, info->block_size, num_blocks, 0);
	for (unsigned slot = 0; slot < 2; slot++) {
		weft_member_begin_tenure(&mirror->members[slot], slot ? WEFT_PHASE_OUT : WEFT_PHASE_IN_SYNC);
		mirror->members[slot].uuid = claims[slot]->bdev->info.uuid;
		mirror->members[slot].is_expected = true;
	}
	return weft_mirror_register(mirror, info, claims, error);
}

void weft_mirror_begin_move(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);
	mirror->members[1].is_seated = mirror->members[1].is_expected;
	weft_mirror_nudge(mirror);
	weft_mirror_unlock(mirror);
}

bool weft_mirror_bind(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);

	mirror->is_bound = weft_member_phase(&mirror->members[1]) == WEFT_PHASE_IN_SYNC;
	weft_mirror_unlock(mirror);
	return mirror->is_bound;
}
