/* Adding and removing the bases of a mirror that is running. */
#include <errno.h>

#include "bdev/layer.h"
#include "bdev/mirror/life.h"
#include "util/log.h"

enum {
	RELEASE_WAIT_MS = 3000
};

/* -1 if there is none. */
static int choose_slot(struct weft_mirror *mirror, const struct weft_uuid *uuid)
{
	enum weft_mirror_role least = WEFT_MIRROR_REBUILDING;
	int chosen = -1;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_mirror_slot seen = weft_mirror_get_slot(mirror, slot);

		if (seen.role != WEFT_MIRROR_EMPTY && weft_uuid_equal(&seen.uuid, uuid))
			return (int)slot;
		if (seen.role < least) {
			least = seen.role;
			chosen = (int)slot;
		}
	}
	return chosen;
}

/* With a superblock, a base that is just as large as the others must fit, whatever its I/O boundary. */
static uint64_t choose_offset(const struct weft_mirror *mirror, const struct weft_bdev *base)
{
	uint64_t aligned = weft_raid_data_offset(&base->info);

	if (mirror->ledger)
		return 0;
	return aligned + mirror->num_blocks <= weft_bdev_num_blocks(base)
		       ? aligned
		       : (uint64_t)WEFT_RAID_DATA_OFFSET_BYTES >> mirror->block_shift;
}

/* Returns the generation of the record that says so. */
static uint64_t vacate(struct weft_mirror *mirror, unsigned slot)
{
	struct weft_member *member = &mirror->members[slot];

	weft_mirror_lock(mirror);

	uint64_t generation = weft_mirror_want_record(mirror, true);

	weft_member_begin_tenure(member, WEFT_PHASE_EMPTY);
	member->fault = NULL;
	weft_mirror_report(mirror);
	weft_mirror_unlock(mirror);
	weft_stacked_empty_slot(mirror->stacked, slot);
	return generation;
}

static int fill(struct weft_mirror *mirror, unsigned slot, struct weft_bdev *base, struct weft_error *error)
{
	if (weft_stacked_check_base(mirror->stacked, base, error))
		return error->code;
	if (weft_stacked_base(mirror->stacked, slot)) {
		weft_mirror_unseat(mirror, slot, "another base takes its place");
		weft_stacked_empty_slot(mirror->stacked, slot);
	}
	return weft_stacked_fill_slot(mirror->stacked, slot, base, error);
}

struct entry_wait {
	struct weft_mirror *mirror;
	unsigned slot;
	weft_term term;
};

static bool has_entered(const struct entry_wait *wait)
{
	weft_term term = wait->mirror->members[wait->slot].term;

	return weft_terms_share_tenure(term, wait->term) && weft_term_phase(term) >= WEFT_PHASE_REBUILDING;
}

static bool is_decided(void *arg)
{
	const struct entry_wait *wait = arg;

	return has_entered(wait) || wait->mirror->is_removed ||
	       !weft_member_holds(&wait->mirror->members[wait->slot], wait->term);
}

static weft_term seat(struct weft_mirror *mirror, unsigned slot, const struct weft_bdev *base,
		      uint64_t data_offset, bool is_intact)
{
	struct weft_member *member = &mirror->members[slot];

	weft_mirror_lock(mirror);
	if (!is_intact) {
		member->uuid = base->info.uuid;
		weft_member_lose_all(mirror, member);
		member->known_sequence = 0;
		member->left_at = mirror->sequence;
		member->fault = NULL;
	}
	weft_mirror_note_base(mirror, slot, base);
	member->data_offset = data_offset;
	weft_member_begin_tenure(member, WEFT_PHASE_OUT);
	weft_mirror_nudge(mirror);
	weft_mirror_report(mirror);

	weft_term term = member->term;

	weft_mirror_unlock(mirror);
	return term;
}

static int await_entry(struct entry_wait *wait, const struct weft_bdev *base, bool is_new,
		       struct weft_error *error)
{
	struct weft_mirror *mirror = wait->mirror;

	weft_admin_wait_until(is_decided, wait);
	if (weft_bdev_check_listed(mirror->stacked->bdev, error))
		return error->code;
	if (has_entered(wait))
		return 0;

	const struct weft_mirror_slot seen = weft_mirror_get_slot(mirror, wait->slot);

	if (is_new && seen.base == base && weft_mirror_unseat(mirror, wait->slot, seen.fault))
		vacate(mirror, wait->slot);
	return weft_fail(error, -EIO, "mirror %s cannot take bdev %s, because %s", mirror->name,
			 base->info.name, seen.fault ?: "it was removed meanwhile");
}

static int add(struct weft_mirror *mirror, struct weft_bdev *base, bool is_intact, struct weft_error *error)
{
	int slot = choose_slot(mirror, &base->info.uuid);

	if (slot < 0)
		return weft_fail(error, -ENOSPC, "mirror %s has no slot for another base: remove one first",
				 mirror->name);

	const struct weft_mirror_slot seen = weft_mirror_get_slot(mirror, (unsigned)slot);
	bool is_new = seen.role == WEFT_MIRROR_EMPTY || !weft_uuid_equal(&seen.uuid, &base->info.uuid);
	bool keeps_data = !is_new && (is_intact || seen.base == base);
	uint64_t data_offset = keeps_data ? seen.data_offset : choose_offset(mirror, base);

	if (seen.role >= WEFT_MIRROR_REBUILDING)
		return weft_fail(error, -EEXIST, "bdev %s is a base of mirror %s already", base->info.name,
				 mirror->name);
	if (weft_mirror_check_base(base, mirror->name, data_offset, mirror->num_blocks, error))
		return error->code;
	if (seen.base == base)
		weft_mirror_unseat(mirror, (unsigned)slot, seen.fault);
	else if (fill(mirror, (unsigned)slot, base, error))
		return error->code;

	struct entry_wait wait = { mirror, (unsigned)slot,
				   seat(mirror, (unsigned)slot, base, data_offset, keeps_data) };

	return await_entry(&wait, base, is_new, error);
}

int weft_mirror_add(struct weft_mirror *mirror, struct weft_bdev *base, bool is_intact,
		    struct weft_error *error)
{
	struct weft_bdev *bdev = mirror->stacked->bdev;

	if (weft_bdev_check_listed(bdev, error))
		return error->code;
	weft_bdev_hold(bdev);
	weft_bdev_hold(base);

	int status = add(mirror, base, is_intact, error);

	weft_bdev_release(base);
	weft_bdev_release(bdev);
	return status;
}

static bool is_free(void *base)
{
	return !weft_bdev_is_open(base);
}

int weft_mirror_remove(struct weft_mirror *mirror, unsigned slot, struct weft_error *error)
{
	struct weft_bdev *bdev = mirror->stacked->bdev, *base = weft_stacked_base(mirror->stacked, slot);

	if (weft_bdev_check_listed(bdev, error))
		return error->code;
	if (!weft_mirror_unseat(mirror, slot, "it was removed on request"))
		return weft_fail(
			error, -EBUSY,
			"bdev %s is the last base of mirror %s that is in sync: add another and wait for its "
			"rebuild, or delete the mirror",
			mirror->members[slot].name, mirror->name);
	weft_bdev_hold(bdev);
	if (base)
		weft_bdev_hold(base);

	int status = weft_mirror_await_record(mirror, vacate(mirror, slot), error);

	if (base) {
		weft_admin_wait(is_free, base, RELEASE_WAIT_MS);
		weft_bdev_release(base);
	}
	weft_bdev_release(bdev);
	return status;
}
