#include "bdev/mirror/judge.h"

#include <errno.h>

#include "util/common.h"

/* Attempts that failed may have used up numbers which this base never saw, and it must end up above them. */
#define FORCED_LEAP (UINT64_C(1) << 32)

static const struct weft_bdev_info *info_of(const struct weft_mirror_candidate *candidate)
{
	return weft_bdev_get_info(candidate->base);
}

static bool is_in_sync(const struct weft_raid_record *record, const struct weft_uuid *uuid)
{
	int slot = weft_raid_record_find(record, uuid);

	return slot >= 0 && record->members[slot].state == WEFT_MEMBER_IN_SYNC;
}

/* Whether `own` does without a member on which the array counts. */
static bool does_without_any(const struct weft_raid_record *own, const struct weft_raid_record *array)
{
	for (unsigned slot = 0; slot < array->slot_count; slot++) {
		const struct weft_raid_member *member = &array->members[slot];

		if (member->state == WEFT_MEMBER_IN_SYNC && !is_in_sync(own, &member->uuid))
			return true;
	}
	return false;
}

static bool has_diverged(const struct weft_raid_record *array, const struct weft_raid_member *member,
			 const struct weft_raid_record *own)
{
	if (!is_in_sync(own, &member->uuid))
		return false;
	/* A crash can leave it one record ahead, which says nothing against the others. */
	if (member->state == WEFT_MEMBER_BEHIND)
		return own->sequence > member->left_at &&
		       (own->sequence > member->left_at + 1 || does_without_any(own, array));
	return (array->has_bitmap ? own->sequence > member->known_sequence
				  : own->sequence >= array->sequence) &&
	       does_without_any(own, array);
}

/* Whether bases that a forced start did without may have been rebuilding it. The bitmap cannot know where. */
static bool was_written_by_others(const struct weft_raid_record *array, const struct weft_raid_member *member,
				  const struct weft_raid_record *own)
{
	return !is_in_sync(own, &member->uuid) &&
	       own->sequence > WEFT_MAX(member->known_sequence, member->left_at) &&
	       (does_without_any(own, array) || array->sequence - own->sequence > FORCED_LEAP / 2);
}

enum weft_standing weft_mirror_standing(const struct weft_raid_record *array,
					const struct weft_mirror_candidate *candidate)
{
	const struct weft_raid_record *own = candidate->record;
	int slot = weft_raid_record_find(array, &info_of(candidate)->uuid);

	if (slot < 0)
		return WEFT_STANDING_STRANGER;

	const struct weft_raid_member *member = &array->members[slot];

	if (!own || !weft_uuid_equal(&own->uuid, &array->uuid) || own->sequence < member->known_sequence ||
	    was_written_by_others(array, member, own))
		return WEFT_STANDING_OUTDATED;
	/* A ledger's record is the array's own, whatever it says of the base. */
	return own != array && has_diverged(array, member, own) ? WEFT_STANDING_DIVERGED
								: WEFT_STANDING_INTACT;
}

static const struct weft_mirror_candidate *newest_of(const struct weft_mirror_candidate *candidates,
						     unsigned count)
{
	const struct weft_mirror_candidate *newest = candidates;

	for (unsigned i = 1; i < count; i++) {
		if (!newest->record ||
		    (candidates[i].record && candidates[i].record->sequence > newest->record->sequence))
			newest = &candidates[i];
	}
	return newest;
}

static void put_behind(struct weft_raid_record *record, unsigned slot, bool lacks_everything)
{
	struct weft_raid_member *member = &record->members[slot];

	if (member->state == WEFT_MEMBER_IN_SYNC) {
		member->state = WEFT_MEMBER_BEHIND;
		member->left_at = record->sequence;
		member->copied_regions = UINT32_MAX;
	}
	if (lacks_everything || !record->has_bitmap)
		member->copied_regions = 0;
}

static int refuse_for_missing(const struct weft_raid_record *record, unsigned slot,
			      const struct weft_bdev *stand_in, struct weft_error *error)
{
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&record->members[slot].uuid, uuid);
	if (stand_in)
		return weft_fail(
			error, -EAGAIN,
			"its base %s is blank or an older copy, and may have held newer data than the "
			"others",
			weft_bdev_get_info(stand_in)->name);
	return weft_fail(error, -EAGAIN,
			 "its base with the UUID %s is missing, and may hold newer data than the others",
			 uuid);
}

/*
 * Whether bases that the array does not know could start by themselves from this record. One that was retired
 * cannot, as its record has its successor in sync. So these were started on request.
 */
static bool is_rival(const struct weft_raid_record *own, const struct weft_raid_record *array,
		     const struct weft_mirror_candidate *candidates, unsigned count)
{
	unsigned lacking = 0;

	for (unsigned slot = 0; slot < own->slot_count; slot++)
		lacking += own->members[slot].state == WEFT_MEMBER_IN_SYNC;
	for (unsigned i = 0; i < count; i++) {
		const struct weft_uuid *uuid = &info_of(&candidates[i])->uuid;

		lacking -= is_in_sync(own, uuid) && weft_raid_record_find(array, uuid) < 0 &&
			   candidates[i].record && candidates[i].record->sequence <= own->sequence;
	}
	return lacking == 0;
}

static int check_divergence(const struct weft_mirror_candidate *newest,
			    const struct weft_mirror_candidate *candidates, unsigned count,
			    struct weft_error *error)
{
	for (unsigned i = 0; i < count; i++) {
		const struct weft_mirror_candidate *other = &candidates[i];
		enum weft_standing standing = weft_mirror_standing(newest->record, other);

		if (standing == WEFT_STANDING_DIVERGED ||
		    (standing == WEFT_STANDING_STRANGER && other->record &&
		     is_in_sync(other->record, &info_of(other)->uuid) &&
		     is_rival(other->record, newest->record, candidates, count)))
			return weft_fail(
				error, -EEXIST,
				"its bases %s and %s have each served without the other, so either may "
				"hold the data that is wanted",
				info_of(newest)->name, info_of(other)->name);
	}
	return 0;
}

/* `bases` and `standings` are by slot. */
static int check_presence(const struct weft_raid_record *record, struct weft_bdev *const *bases,
			  const enum weft_standing *standings, struct weft_error *error)
{
	for (unsigned slot = 0; slot < record->slot_count; slot++) {
		if (record->members[slot].state == WEFT_MEMBER_IN_SYNC &&
		    standings[slot] != WEFT_STANDING_INTACT)
			return refuse_for_missing(record, slot, bases[slot], error);
	}
	return 0;
}

static const struct weft_mirror_candidate *find(const struct weft_mirror_candidate *candidates,
						unsigned count, const struct weft_bdev *base)
{
	for (unsigned i = 0; i < count; i++) {
		if (candidates[i].base == base)
			return &candidates[i];
	}
	return NULL;
}

static bool is_current(const struct weft_raid_record *record, const struct weft_mirror_candidate *candidate)
{
	return is_in_sync(record, &info_of(candidate)->uuid) &&
	       weft_mirror_standing(record, candidate) == WEFT_STANDING_INTACT;
}

int weft_mirror_judge(struct weft_raid_record *record, struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX],
		      const struct weft_mirror_candidate *candidates, unsigned count,
		      const struct weft_bdev *trusted, struct weft_error *error)
{
	const struct weft_mirror_candidate *newest = newest_of(candidates, count);
	const struct weft_mirror_candidate *chosen = find(candidates, count, trusted);
	enum weft_standing standings[WEFT_RAID_SLOTS_MAX] = { WEFT_STANDING_STRANGER };

	*record = *newest->record;
	if (trusted && (!chosen || !chosen->record || !is_in_sync(chosen->record, &info_of(chosen)->uuid)))
		return weft_fail(error, -EINVAL, "bdev %s holds only part of its data, or none",
				 weft_bdev_get_info(trusted)->name);

	/* Going back to a base that the others have left behind makes all that they hold worthless. */
	bool goes_back = trusted && !is_current(newest->record, chosen);
	const struct weft_raid_record *basis = goes_back ? chosen->record : newest->record;

	*record = *basis;
	for (unsigned slot = 0; slot < WEFT_RAID_SLOTS_MAX; slot++)
		bases[slot] = NULL;
	for (unsigned i = 0; i < count; i++) {
		int slot = weft_raid_record_find(basis, &info_of(&candidates[i])->uuid);

		if (slot < 0)
			continue;
		bases[slot] = candidates[i].base;
		standings[slot] = weft_mirror_standing(basis, &candidates[i]);
		if (standings[slot] == WEFT_STANDING_INTACT &&
		    basis->members[slot].state == WEFT_MEMBER_IN_SYNC)
			record->members[slot].known_sequence = candidates[i].record->sequence;
	}
	if (!trusted && (check_divergence(newest, candidates, count, error) ||
			 check_presence(basis, bases, standings, error)))
		return error->code;
	for (unsigned slot = 0; slot < basis->slot_count; slot++) {
		if (goes_back ? bases[slot] != trusted : standings[slot] != WEFT_STANDING_INTACT)
			put_behind(record, slot, goes_back || bases[slot]);
	}
	record->sequence = newest->record->sequence + (trusted ? FORCED_LEAP : 0);
	return 0;
}
