/* The bases that join and leave a mirror which is online. */
#include <errno.h>
#include <stdio.h>

#include "bdev/mirror/judge.h"
#include "bdev/raid/assembly.h"
#include "util/common.h"
#include "util/log.h"

#define CURE "bdev_raid_add_base_bdev overwrites it with the mirror's data"

static void follow_base(struct weft_assembly *assembly, struct weft_assembly_slot *slot,
			struct weft_bdev *base)
{
	for (struct weft_assembly_slot *other; (other = weft_assembly_slot_naming(assembly, base));) {
		other->name[0] = other->refusal[0] = '\0';
		other->intent = WEFT_INTENT_NONE;
	}
	*slot = (struct weft_assembly_slot){ .intent = WEFT_INTENT_SAVED,
					     .uuid = *weft_uuid_of(base),
					     .imprint = weft_imprint_of(base) };
	snprintf(slot->name, sizeof(slot->name), "%s", weft_name_of(base));
}

void weft_assembly_follow_mirror(struct weft_assembly *assembly)
{
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);

	if (!mirror)
		return;
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		const struct weft_mirror_slot slot = weft_mirror_get_slot(mirror, i);

		if (slot.base && weft_bdev_find(weft_name_of(slot.base)) == slot.base)
			follow_base(assembly, &assembly->slots[i], slot.base);
		else
			assembly->slots[i].uuid =
				slot.role == WEFT_MIRROR_EMPTY ? (struct weft_uuid){ 0 } : slot.uuid;
	}
	weft_assembly_report_change(assembly);
}

static int fail_as_gone(const struct weft_assembly *assembly, struct weft_error *error)
{
	return weft_fail(error, -ENODEV, "array %s or its new base has gone meanwhile", assembly->array.name);
}

int weft_assembly_empty_slot(struct weft_assembly *assembly, unsigned index, struct weft_error *error)
{
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);

	if (!mirror)
		return fail_as_gone(assembly, error);
	if (weft_mirror_get_slot(mirror, index).role != WEFT_MIRROR_EMPTY &&
	    weft_mirror_remove(mirror, index, error))
		return error->code;
	assembly->slots[index] = (struct weft_assembly_slot){ 0 };
	weft_assembly_follow_mirror(assembly);
	return 0;
}

/* ---- Taking a candidate ---- */

/* It may as well have been blank when it left, so this only decides how much is copied. */
static bool seems_erased(struct weft_assembly *assembly, const struct weft_candidate *candidate)
{
	struct weft_bdev *bdev = assembly->array.bdev;
	struct weft_survey survey = { 0 };

	if (!assembly->ledger || !bdev || !candidate->survey.is_blank)
		return false;
	weft_bdev_hold(bdev);
	weft_survey_data(&survey, bdev, 0);
	weft_bdev_release(bdev);
	return !survey.is_blank;
}

/*
 * Only a superblock shows that a base was written while it was away. Without one, a sample of a region that
 * the mirror has not written since may show it. If there is no such region, a new name is the only sign.
 */
static bool seems_reused(struct weft_assembly *assembly, const struct weft_candidate *candidate)
{
	const struct weft_raid_record *record = &assembly->record;
	const struct weft_assembly_slot *slot = weft_assembly_slot_of(assembly, candidate->bdev);
	struct weft_bdev *bdev = assembly->array.bdev;
	struct weft_survey theirs = { 0 }, ours = { 0 };

	if (!assembly->ledger || !slot || !bdev)
		return false;

	bool is_renamed =
		!slot->intent && slot->name[0] && strcmp(slot->name, weft_name_of(candidate->bdev)) != 0;
	uint32_t whole =
		(uint32_t)((record->num_blocks * record->block_size - 1) >> record->region_shift) + 1;
	uint32_t end = WEFT_MIN(whole, record->members[slot - assembly->slots].copied_regions);

	weft_bdev_hold(bdev);

	uint32_t region = weft_ledger_find_clean(assembly->ledger, 0, end);
	uint64_t lba = ((uint64_t)region << record->region_shift) / record->block_size;
	bool has_sample =
		region < end && (record->num_blocks - lba) * record->block_size >= WEFT_SAMPLE_BYTES;

	if (has_sample) {
		weft_survey_data(&theirs, candidate->bdev, lba);
		weft_survey_data(&ours, bdev, lba);
		has_sample = !theirs.failure.code && !ours.failure.code &&
			     weft_ledger_find_clean(assembly->ledger, region, end) == region;
	}
	weft_bdev_release(bdev);
	return has_sample ? theirs.sample_crc != ours.sample_crc : is_renamed;
}

/* A script may go on naming a base that calls have taken out, and that has other data by now. */
static bool is_retired(const struct weft_assembly *assembly, const struct weft_candidate *stranger)
{
	bool was_member = assembly->ledger
				  ? weft_ledger_entry_of(assembly->ledger, weft_uuid_of(stranger->bdev)) &&
					    !stranger->survey.is_blank && !assembly->was_deleted
				  : weft_candidate_record(stranger) != NULL;

	return was_member && stranger->intent != WEFT_INTENT_ADDED;
}

static int judge(struct weft_assembly *assembly, const struct weft_candidate *candidate, bool *is_intact,
		 struct weft_error *error)
{
	weft_mirror_get_record(weft_assembly_mirror(assembly), &assembly->record);
	if (weft_candidate_weigh(candidate, error))
		return error->code;

	const struct weft_assembly_slot *slot = weft_assembly_slot_of(assembly, candidate->bdev);
	const struct weft_mirror_candidate judged = { candidate->bdev, weft_candidate_record(candidate) };
	enum weft_standing standing = weft_mirror_standing(&assembly->record, &judged);
	bool is_spoilt = (slot && slot->is_spoilt) ||
			 (standing == WEFT_STANDING_INTACT && seems_reused(assembly, candidate));

	*is_intact = standing == WEFT_STANDING_INTACT && !is_spoilt && !seems_erased(assembly, candidate);
	if (is_spoilt && !candidate->intent)
		return weft_fail(error, -EEXIST,
				 "bdev %.100s no longer holds what the mirror left on it; " CURE,
				 weft_name_of(candidate->bdev));
	if (standing == WEFT_STANDING_DIVERGED && candidate->intent != WEFT_INTENT_ADDED)
		return weft_fail(error, -EEXIST,
				 "bdev %.100s has served without the other bases, so it may hold writes that "
				 "they lack; " CURE,
				 weft_name_of(candidate->bdev));
	if (standing == WEFT_STANDING_STRANGER && is_retired(assembly, candidate))
		return weft_fail(error, -EEXIST,
				 "bdev %.100s was once a base, and has been removed or replaced; " CURE,
				 weft_name_of(candidate->bdev));
	return 0;
}

/* The mirror would give it the first slot that is absent, which may be that of a base that will return. */
static int clear_namesake(struct weft_assembly *assembly, const struct weft_candidate *candidate,
			  struct weft_error *error)
{
	const struct weft_assembly_slot *slot = weft_assembly_slot_naming(assembly, candidate->bdev);

	if (!slot || weft_uuid_is_zero(&slot->uuid) || weft_assembly_slot_of(assembly, candidate->bdev))
		return 0;
	return weft_assembly_empty_slot(assembly, (unsigned)(slot - assembly->slots), error);
}

static int add(struct weft_assembly *assembly, struct weft_candidate *candidate, struct weft_error *error)
{
	struct weft_ledger_bases bases = { 0 };
	bool is_intact = false;

	weft_candidate_put(&bases, candidate);
	if (judge(assembly, candidate, &is_intact, error) || clear_namesake(assembly, candidate, error) ||
	    (assembly->ledger && weft_ledger_admit(assembly->ledger, &bases, error)))
		return error->code;
	if (!weft_assembly_mirror(assembly) || !candidate->is_claimed)
		return fail_as_gone(assembly, error);
	assembly->array.is_established |= weft_ledger_has_file(assembly->ledger);
	weft_candidate_drop(candidate);

	int rc = weft_mirror_add(weft_assembly_mirror(assembly), candidate->bdev, is_intact, error);

	weft_assembly_follow_mirror(assembly);
	if (rc)
		return rc;
	if (assembly->ledger)
		weft_ledger_confirm(assembly->ledger, &bases);
	if (assembly->array.bdev && (assembly->ledger || candidate->intent >= WEFT_INTENT_GIVEN))
		weft_assembly_watcher()->joined(&assembly->array, candidate->bdev);
	return 0;
}

int weft_assembly_take(struct weft_assembly *assembly, struct weft_candidate *candidate,
		       struct weft_error *error)
{
	int rc = weft_assembly_mirror(assembly) ? add(assembly, candidate, error)
						: fail_as_gone(assembly, error);

	weft_candidate_drop(candidate);
	/* Once it is free, only a superblock could tell whether it has been written. */
	if (rc && assembly->ledger && weft_bdev_find(weft_name_of(candidate->bdev)) == candidate->bdev)
		weft_arrays_note_other_use(candidate->bdev);
	return rc;
}

static struct weft_candidate *find_ready(struct weft_assembly *assembly)
{
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (weft_candidate_is_ready(candidate))
			return candidate;
		if (candidate->survey.failure.code)
			weft_assembly_retry_later(assembly);
	}
	return NULL;
}

/* For good, so that no later start takes the base for intact either. */
static void forget_spoilt(struct weft_assembly *assembly, unsigned index)
{
	struct weft_assembly_slot memory = assembly->slots[index];
	struct weft_error error;

	if (weft_assembly_empty_slot(assembly, index, &error)) {
		weft_log(WEFT_LOG_WARNING, "array %s: %s", assembly->array.name, error.text);
		return;
	}
	if (!memory.refusal[0])
		weft_fail(&error, 0, "it has been put to another use; " CURE);
	snprintf(assembly->slots[index].refusal, sizeof(memory.refusal), "%.300s",
		 memory.refusal[0] ? memory.refusal : error.text);
	memcpy(assembly->slots[index].name, memory.name, sizeof(memory.name));
}

void weft_assembly_tend_mirror(struct weft_assembly *assembly)
{
	struct weft_error error;

	for (struct weft_candidate *candidate; (candidate = find_ready(assembly));) {
		candidate->holds++;
		if (weft_assembly_take(assembly, candidate, &error))
			weft_candidate_refuse(candidate, &error);
		weft_candidate_release(candidate);
	}
	for (unsigned i = 0; i < assembly->array.slot_count && weft_assembly_mirror(assembly); i++) {
		if (assembly->slots[i].is_spoilt)
			forget_spoilt(assembly, i);
	}
}
