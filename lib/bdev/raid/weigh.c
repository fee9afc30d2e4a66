/* Whether a candidate has kept the array's data, and if not, whether what it holds may be overwritten. */
#include <errno.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "util/common.h"

static bool is_member(const struct weft_candidate *candidate)
{
	const struct weft_assembly *assembly = candidate->assembly;

	return assembly->has_record &&
	       weft_raid_record_find(&assembly->record, weft_uuid_of(candidate->bdev)) >= 0;
}

/* ---- What it has kept ---- */

/* A script that creates its array at each start seldom gives a UUID, so the name will do. */
bool weft_candidate_bears_own(const struct weft_candidate *candidate)
{
	const struct weft_array *array = &candidate->assembly->array;
	const struct weft_raid_record *record = candidate->survey.record;

	if (!record || !array->has_superblock || record->level != array->level ||
	    (uint64_t)record->strip_blocks * record->block_size / 1024 != array->strip_size_kb)
		return false;
	return weft_uuid_is_zero(&array->uuid) ? strcmp(record->name, array->name) == 0
					       : weft_uuid_equal(&record->uuid, &array->uuid);
}

static const struct weft_ledger_entry *entry_of(const struct weft_candidate *candidate)
{
	const struct weft_ledger *ledger = candidate->assembly->ledger;

	return ledger ? weft_ledger_entry_of(ledger, weft_uuid_of(candidate->bdev)) : NULL;
}

static bool has_known_storage(const struct weft_candidate *candidate)
{
	return entry_of(candidate) &&
	       weft_imprints_match(entry_of(candidate)->imprint, weft_imprint_of(candidate->bdev));
}

static bool is_spoilt(const struct weft_candidate *candidate)
{
	const struct weft_assembly_slot *slot = weft_assembly_slot_of(candidate->assembly, candidate->bdev);

	return slot && slot->is_spoilt;
}

static bool is_as_ledger_left_it(const struct weft_candidate *candidate)
{
	return weft_candidate_is_ready(candidate) && is_member(candidate) && has_known_storage(candidate) &&
	       !weft_base_is_volatile(candidate->bdev) && !is_spoilt(candidate);
}

/* A ledger cannot see that a base was erased in place, but another base that is in sync shows it. */
static bool seems_erased(const struct weft_candidate *candidate)
{
	const struct weft_raid_record *record = &candidate->assembly->record;

	for (unsigned i = 0; i < record->slot_count && candidate->survey.is_blank; i++) {
		const struct weft_candidate *other =
			weft_candidate_find(candidate->assembly, &record->members[i].uuid);

		if (record->members[i].state == WEFT_MEMBER_IN_SYNC && other && is_as_ledger_left_it(other) &&
		    !other->survey.is_blank)
			return true;
	}
	return false;
}

const struct weft_raid_record *weft_candidate_record(const struct weft_candidate *candidate)
{
	const struct weft_raid_record *own = candidate->survey.record;

	if (!candidate->assembly->array.has_superblock)
		return is_as_ledger_left_it(candidate) && !seems_erased(candidate)
			       ? &candidate->assembly->record
			       : NULL;
	return weft_candidate_is_ready(candidate) && weft_candidate_bears_own(candidate) &&
			       weft_raid_record_find(own, weft_uuid_of(candidate->bdev)) >= 0
		       ? own
		       : NULL;
}

/* ---- What would be lost ---- */

/* Whether it is a copy of another candidate, or the only one with data. A mirror then loses nothing. */
static bool agrees_with_others(const struct weft_candidate *candidate)
{
	bool is_alone = !candidate->assembly->has_record;

	weft_list_for_each(other, &candidate->assembly->candidates, struct weft_candidate, link) {
		if (other == candidate || !weft_candidate_is_ready(other) || other->survey.is_blank)
			continue;
		if (other->survey.first_block_crc == candidate->survey.first_block_crc)
			return true;
		is_alone = false;
	}
	return is_alone && candidate->survey.store_belongs_above;
}

/* Without a superblock, a base begins with the array's own data, which may well be a store. */
static bool may_bear_own_store(const struct weft_candidate *candidate)
{
	const struct weft_array *array = &candidate->assembly->array;

	if (array->has_superblock)
		return false;
	if (array->level != WEFT_RAID_1)
		return candidate->survey.store_belongs_above;
	return (entry_of(candidate) && candidate->survey.store_belongs_above) ||
	       agrees_with_others(candidate);
}

struct weft_error weft_array_describe_superblock(const struct weft_raid_record *record,
						 const struct weft_bdev *bdev)
{
	char members[4 * (WEFT_UUID_TEXT_SIZE + 2)] = "", uuid[WEFT_UUID_TEXT_SIZE];
	struct weft_error description;

	for (unsigned i = 0, shown = 0; i < record->slot_count && shown < 4; i++) {
		weft_uuid_format(&record->members[i].uuid, uuid);
		if (record->members[i].state != WEFT_MEMBER_NONE)
			snprintf(strchr(members, '\0'), sizeof(members) - strlen(members), "%s%s",
				 shown++ ? ", " : "", uuid);
	}
	if (weft_raid_record_find(record, weft_uuid_of(bdev)) >= 0)
		weft_fail(&description, 0, "the superblock of array %s, which bdev_examine assembles",
			  record->name);
	else
		weft_fail(&description, 0,
			  "the superblock of array %s, whose bases have other UUIDs (%s%s): if it is one of "
			  "them, create "
			  "its bdev again with the uuid that it had",
			  record->name, members, record->slot_count > 4 ? ", ..." : "");
	return description;
}

static int check_signatures(const struct weft_candidate *candidate, struct weft_error *error)
{
	const struct weft_survey *survey = &candidate->survey;
	const char *name = weft_name_of(candidate->bdev);
	bool is_added = candidate->intent == WEFT_INTENT_ADDED;

	if (survey->bad_superblock.code && !(is_added && is_member(candidate)))
		return weft_fail(error, -EEXIST, "%.400s; bdev_raid_wipe_superblock erases that",
				 survey->bad_superblock.text);
	if (survey->record && !(is_added && weft_candidate_bears_own(candidate)))
		return weft_fail(error, -EEXIST,
				 "bdev %.100s bears %.450s; or bdev_raid_wipe_superblock erases that", name,
				 weft_array_describe_superblock(survey->record, candidate->bdev).text);
	if (survey->store != WEFT_SIGNATURE_NONE && !may_bear_own_store(candidate))
		return weft_fail(error, -EEXIST,
				 "bdev %.100s holds a volume store that %s wrote, which cannot be put on an "
				 "array where "
				 "it is: move or copy its volumes to a store on the array; or "
				 "bdev_lvol_wipe_lvstore erases it",
				 name, survey->store == WEFT_SIGNATURE_SPDK ? "SPDK" : "weft");
	return 0;
}

static bool is_asked_for(const struct weft_candidate *candidate)
{
	if (candidate->intent == WEFT_INTENT_NONE)
		return false;
	if (!candidate->assembly->has_record || is_member(candidate) ||
	    candidate->intent == WEFT_INTENT_ADDED)
		return true;
	return candidate->intent == WEFT_INTENT_GIVEN && (candidate->survey.is_blank || entry_of(candidate));
}

int weft_candidate_weigh(const struct weft_candidate *candidate, struct weft_error *error)
{
	const struct weft_assembly *assembly = candidate->assembly;
	const char *name = weft_name_of(candidate->bdev);

	if (weft_candidate_record(candidate) || is_as_ledger_left_it(candidate))
		return 0;
	/* What a host wrote to the mirror may look like anything. */
	if (!(is_member(candidate) && has_known_storage(candidate)) && check_signatures(candidate, error))
		return error->code;
	if (assembly->has_record && assembly->array.level != WEFT_RAID_1)
		return weft_fail(
			error, -EEXIST,
			"bdev %.100s lacks the superblock that the others bear: bring back the base that "
			"has it, or erase theirs with bdev_raid_wipe_superblock",
			name);
	if (is_asked_for(candidate) || weft_base_is_untouched(candidate->bdev) ||
	    (!assembly->has_record && weft_assembly_slot_of(assembly, candidate->bdev)))
		return 0;
	return weft_fail(error, -EEXIST,
			 "bdev %.100s %s; %sbdev_raid_add_base_bdev overwrites it with the mirror's data",
			 name,
			 is_member(candidate) ? "no longer holds what the mirror left on it"
					      : "is not a base of the mirror that was made before",
			 candidate->intent == WEFT_INTENT_GIVEN ? "if " WEFT_ARRAY_EMPTY_SLOT
								  "0 is given in its place, "
								: "");
}
