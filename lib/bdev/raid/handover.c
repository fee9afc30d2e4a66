/*
 * No array is tended from `hold` on, so the description has all of each, and the state only its mirror's
 * changes. The successor reads no base before the commit.
 */
#include "bdev/raid/handover.h"

#include <errno.h>

#include "bdev/raid/assembly.h"
#include "bdev/raid/format.h"
#include "handover/inheritance.h"
#include "util/common.h"

enum {
	HOLD_TIMEOUT_MS = 20000
};

#define OF_ARRAY(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_array, member)
#define OF_ASSEMBLY(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_assembly, member)
#define OF_SLOT(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_assembly_slot, member)
#define OF_SURVEY(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_survey, member)
#define OF_RECORD(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_raid_record, member)
#define OF_MEMBER(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_raid_member, member)

static const struct weft_note_member array_fields[] = {
	OF_ARRAY(TEXT, "name", name),
	OF_ARRAY(BYTES, "uuid", uuid),
	OF_ARRAY(NUMBER, "level", level),
	OF_ARRAY(NUMBER, "strip_size_kb", strip_size_kb),
	OF_ARRAY(FLAG, "has_superblock", has_superblock),
	OF_ARRAY(FLAG, "is_established", is_established),
	OF_ARRAY(NUMBER, "state", state),
	OF_ARRAY(NUMBER, "slot_count", slot_count),
	{ 0 },
};

static const struct weft_note_member assembly_fields[] = {
	OF_ASSEMBLY(NUMBER, "reason_code", array.reason.code),
	OF_ASSEMBLY(TEXT, "reason", array.reason.text),
	OF_ASSEMBLY(FLAG, "is_found", is_found),
	OF_ASSEMBLY(FLAG, "checks_bases", checks_bases),
	OF_ASSEMBLY(FLAG, "has_record", has_record),
	OF_ASSEMBLY(NUMBER, "ledger_trouble_code", ledger_trouble.code),
	OF_ASSEMBLY(TEXT, "ledger_trouble", ledger_trouble.text),
	OF_ASSEMBLY(FLAG, "was_deleted", was_deleted),
	OF_ASSEMBLY(FLAG, "starts_clean", starts_clean),
	OF_ASSEMBLY(NUMBER, "ledger_fate", ledger_fate),
	OF_ASSEMBLY(NUMBER, "start_ns", start_ns),
	OF_ASSEMBLY(NUMBER, "retry_ns", retry_ns),
	{ 0 },
};

static const struct weft_note_member slot_fields[] = {
	OF_SLOT(TEXT, "name", name),
	OF_SLOT(NUMBER, "intent", intent),
	OF_SLOT(BYTES, "uuid", uuid),
	OF_SLOT(NUMBER, "imprint_storage", imprint.storage),
	OF_SLOT(NUMBER, "imprint_detail", imprint.detail),
	OF_SLOT(NUMBER, "data_size", data_size),
	OF_SLOT(FLAG, "is_spoilt", is_spoilt),
	OF_SLOT(TEXT, "refusal", refusal),
	{ 0 },
};

static const struct weft_note_member survey_fields[] = {
	OF_SURVEY(NUMBER, "failure_code", failure.code),
	OF_SURVEY(TEXT, "failure", failure.text),
	OF_SURVEY(NUMBER, "bad_superblock_code", bad_superblock.code),
	OF_SURVEY(TEXT, "bad_superblock", bad_superblock.text),
	OF_SURVEY(NUMBER, "store", store),
	OF_SURVEY(FLAG, "store_belongs_above", store_belongs_above),
	OF_SURVEY(FLAG, "is_blank", is_blank),
	OF_SURVEY(FLAG, "has_later_data", has_later_data),
	OF_SURVEY(NUMBER, "first_block_crc", first_block_crc),
	OF_SURVEY(NUMBER, "sample_crc", sample_crc),
	{ 0 },
};

static const struct weft_note_member record_fields[] = {
	OF_RECORD(BYTES, "uuid", uuid),
	OF_RECORD(TEXT, "name", name),
	OF_RECORD(NUMBER, "level", level),
	OF_RECORD(NUMBER, "block_size", block_size),
	OF_RECORD(NUMBER, "strip_blocks", strip_blocks),
	OF_RECORD(NUMBER, "blocks", num_blocks),
	OF_RECORD(NUMBER, "sequence", sequence),
	OF_RECORD(FLAG, "has_bitmap", has_bitmap),
	OF_RECORD(NUMBER, "region_shift", region_shift),
	{ 0 },
};

static const struct weft_note_member member_fields[] = {
	OF_MEMBER(NUMBER, "state", state),
	OF_MEMBER(BYTES, "uuid", uuid),
	OF_MEMBER(NUMBER, "data_offset", data_offset),
	OF_MEMBER(NUMBER, "data_size", data_size),
	OF_MEMBER(NUMBER, "known_sequence", known_sequence),
	OF_MEMBER(NUMBER, "left_at", left_at),
	OF_MEMBER(NUMBER, "copied_regions", copied_regions),
	{ 0 },
};

/* ---- In the predecessor ---- */

static bool is_tended(void *arg)
{
	return weft_assemblies_check_rest(&(struct weft_error){ 0 }) == 0;
}

static int hold(struct weft_error *error)
{
	weft_assemblies_hold(true);
	weft_admin_wait(is_tended, NULL, HOLD_TIMEOUT_MS);
	return weft_assemblies_check_rest(error);
}

static void put_record(struct weft_parcel *out, const struct weft_raid_record *record)
{
	weft_note_begin(out, "record");
	weft_note_put_members(out, record_fields, record);
	for (unsigned i = 0; i < record->slot_count; i++) {
		weft_note_begin(out, "member");
		weft_note_put_members(out, member_fields, &record->members[i]);
		weft_note_end(out);
	}
	weft_note_end(out);
}

/* That of one which is online says where its blocks are now, whatever has become of its bases' sizes. */
static void put_own_record(struct weft_parcel *out, const struct weft_assembly *assembly)
{
	const struct weft_array *array = &assembly->array;
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);
	struct weft_raid_record record = assembly->record;

	if (mirror) {
		weft_mirror_get_record(mirror, &record);
		record.num_blocks = weft_bdev_num_blocks(array->bdev);
	} else if (array->bdev) {
		record.uuid = array->uuid;
		for (unsigned i = 0; i < record.slot_count; i++)
			record.members[i].data_size = weft_array_get_slot(array, i).data_size;
	}
	put_record(out, &record);
}

static void put_candidate(struct weft_parcel *out, const struct weft_candidate *candidate)
{
	weft_note_begin(out, "candidate");
	weft_note_put_text(out, "bdev", weft_name_of(candidate->bdev));
	weft_note_put_number(out, "intent", candidate->intent);
	weft_note_put_number(out, "was_behind", candidate->was_behind);
	weft_note_put_members(out, survey_fields, &candidate->survey);
	if (candidate->survey.record)
		put_record(out, candidate->survey.record);
	weft_note_end(out);
}

static void describe_array(struct weft_parcel *out, const struct weft_assembly *assembly)
{
	weft_note_put_members(out, array_fields, &assembly->array);
	weft_note_put_members(out, assembly_fields, assembly);
	put_own_record(out, assembly);
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		const struct weft_bdev *base = assembly->array.bdev ? weft_assembly_base(assembly, i) : NULL;

		weft_note_begin(out, "slot");
		weft_note_put_members(out, slot_fields, &assembly->slots[i]);
		weft_note_put_text(out, "base", base ? weft_name_of(base) : NULL);
		weft_note_end(out);
	}
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link)
		put_candidate(out, candidate);
	if (assembly->ledger) {
		weft_note_begin(out, "ledger");
		weft_ledger_describe(out, assembly->ledger);
		weft_note_end(out);
	}
	if (weft_assembly_mirror(assembly)) {
		weft_note_begin(out, "mirror");
		weft_mirror_put_description(out, weft_assembly_mirror(assembly));
		weft_note_end(out);
	}
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	/* A bdev may have come since, and still be being read. */
	if (weft_assemblies_check_rest(error))
		return error->code;
	for (struct weft_assembly *assembly = NULL; (assembly = weft_assembly_next(assembly));) {
		weft_note_begin(out, "array");
		describe_array(out, assembly);
		weft_note_end(out);
	}
	return 0;
}

/* Copying ends while hosts are still served, so that they do not wait for its last round or flush. */
static int check_ready(struct weft_error *error)
{
	weft_mirrors_pause();
	return weft_mirrors_check_ready(error) ?: weft_assemblies_check_rest(error);
}

static int check_still(struct weft_error *error)
{
	return weft_mirrors_check_still(error) ?: weft_assemblies_check_rest(error);
}

static void pack(struct weft_parcel *out)
{
	for (struct weft_assembly *assembly = NULL; (assembly = weft_assembly_next(assembly));) {
		weft_note_begin(out, "array");
		weft_note_put_text(out, "name", assembly->array.name);
		weft_note_put_number(out, "state", assembly->array.state);
		weft_note_put_number(out, "is_due", assembly->is_due);
		if (weft_assembly_mirror(assembly)) {
			weft_note_begin(out, "mirror");
			weft_mirror_pack(out, weft_assembly_mirror(assembly));
			weft_note_end(out);
		}
		weft_note_end(out);
	}
}

static void resume(void)
{
	weft_mirrors_go_on();
	weft_assemblies_hold(false);
}

/* ---- In the successor ---- */

static int fail_as_damaged(struct weft_note note, struct weft_error *error)
{
	return weft_fail(error, -EPROTO, "the description of array %s is damaged",
			 weft_note_text(note, "name"));
}

static bool get_record(struct weft_raid_record *record, struct weft_note note)
{
	weft_note_get_members(note, record_fields, record);
	weft_note_for_each(each, note, "member") {
		if (record->slot_count == WEFT_RAID_SLOTS_MAX)
			return false;

		struct weft_raid_member *member = &record->members[record->slot_count++];

		weft_note_get_members(each, member_fields, member);
		if (member->state > WEFT_MEMBER_BEHIND || member->data_offset > INT64_MAX)
			return false;
	}
	return record->level <= WEFT_RAID_5F && record->num_blocks <= INT64_MAX &&
	       (!record->region_shift || (record->region_shift >= WEFT_RAID_REGION_SHIFT_MIN &&
					  record->region_shift <= WEFT_RAID_REGION_SHIFT_MAX));
}

static bool get_assembly(struct weft_assembly *assembly, struct weft_note note)
{
	unsigned count = 0;

	weft_note_get_members(note, assembly_fields, assembly);
	weft_note_for_each(each, note, "slot") {
		if (count == assembly->array.slot_count)
			return false;
		weft_note_get_members(each, slot_fields, &assembly->slots[count++]);
	}
	return count == assembly->array.slot_count &&
	       get_record(&assembly->record, weft_note_child(note, "record")) &&
	       (!assembly->has_record || assembly->record.slot_count == count);
}

static int find_bases(struct weft_bdev **bases, struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(slot, note, "slot") {
		const char *name = weft_note_text(slot, "base");

		*bases = name[0] ? weft_bdev_find(name) : NULL;
		if (!*bases++ && name[0])
			return weft_fail(error, -ENODEV, "there is no bdev %s, which is a base of it", name);
	}
	return 0;
}

static bool are_members(const struct weft_assembly *assembly, struct weft_bdev *const *bases)
{
	unsigned count = 0;

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (bases[i] && !weft_uuid_equal(weft_uuid_of(bases[i]), &assembly->record.members[i].uuid))
			return false;
		count += bases[i] != NULL;
	}
	return assembly->has_record &&
	       count >= (assembly->array.level == WEFT_RAID_1 ? 1 : assembly->array.slot_count);
}

/* The ledger comes last of what may fail for now, as its descriptor can be taken only once. */
static int fill(struct weft_assembly *assembly, struct weft_note note, bool is_online,
		struct weft_error *error)
{
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX] = { 0 };
	struct weft_note ledger = weft_note_child(note, "ledger");

	if (!get_assembly(assembly, note))
		return fail_as_damaged(note, error);
	if (find_bases(bases, note, error))
		return error->code;
	if (is_online && !are_members(assembly, bases))
		return weft_fail(error, -EINVAL, "the bases of array %s are not those that its record names",
				 assembly->array.name);
	if (weft_note_exists(ledger) && !(assembly->ledger = weft_ledger_inherit(ledger, error)))
		return error->code;
	if (is_online && assembly->array.level == WEFT_RAID_1 &&
	    !assembly->ledger != assembly->array.has_superblock)
		return fail_as_damaged(note, error);
	return is_online ? weft_assembly_go_on(assembly, bases, weft_note_child(note, "mirror"), error) : 0;
}

static int inherit(struct weft_note note, struct weft_error *error)
{
	struct weft_array plan = { 0 };

	weft_note_get_members(note, array_fields, &plan);
	if (plan.level > WEFT_RAID_1 || plan.state > WEFT_ARRAY_OFFLINE || !plan.slot_count ||
	    plan.slot_count > WEFT_RAID_SLOTS_MAX || !plan.name[0] || weft_array_find(plan.name))
		return fail_as_damaged(note, error);

	bool is_online = plan.state == WEFT_ARRAY_ONLINE;

	if (is_online)
		plan.state = WEFT_ARRAY_CONFIGURING;

	struct weft_assembly *assembly = weft_assembly_list(&plan, error);

	if (!assembly)
		return error->code;

	int rc = fill(assembly, note, is_online, error);

	if (rc)
		weft_assembly_discard(assembly);
	weft_assembly_release(assembly);
	return rc;
}

static bool is_offline(struct weft_note note)
{
	return weft_note_number(note, "state", WEFT_ARRAY_OFFLINE) == WEFT_ARRAY_OFFLINE;
}

int weft_assembly_inherit(const char *name, struct weft_error *error)
{
	struct weft_note note = weft_inherited(weft_arrays_handover.name, name);

	if (!weft_note_exists(note) || is_offline(note))
		return weft_fail(error, -ENODEV,
				 "the running target has no array %s that is online or configuring", name);
	return inherit(note, error);
}

static bool get_survey(struct weft_survey *survey, struct weft_note note)
{
	struct weft_note record = weft_note_child(note, "record");

	weft_note_get_members(note, survey_fields, survey);
	if (!weft_note_exists(record))
		return true;
	free(survey->record);
	survey->record = calloc(1, sizeof(*survey->record));
	return survey->record && get_record(survey->record, record);
}

static int take_candidates(struct weft_assembly *assembly, struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(each, note, "candidate") {
		struct weft_bdev *bdev = weft_bdev_find(weft_note_text(each, "bdev"));

		if (!bdev)
			return weft_fail(error, -ENODEV, "there is no bdev %s, which array %s has claimed",
					 weft_note_text(each, "bdev"), assembly->array.name);

		struct weft_candidate *candidate = weft_candidate_enlist(
			assembly, bdev, (enum weft_intent)weft_note_number(each, "intent", WEFT_INTENT_ADDED),
			error);

		if (!candidate)
			return error->code;
		candidate->was_behind = weft_note_number(each, "was_behind", 1);
		if (!get_survey(&candidate->survey, each))
			return fail_as_damaged(note, error);
	}
	return 0;
}

/* One that is offline is no configured object. */
static int prepare(struct weft_note description, struct weft_error *error)
{
	weft_note_for_each(note, description, "array") {
		const char *name = weft_note_text(note, "name");

		if (is_offline(note) && inherit(note, error))
			return error->code;

		struct weft_assembly *assembly = weft_assembly_of(weft_array_find(name));

		if (!assembly)
			return weft_fail(error, -ENODEV, "array %s has not been made again", name);
		weft_assembly_list_last(assembly);
		if (take_candidates(assembly, note, error))
			return error->code;
	}
	return 0;
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	struct weft_note note = weft_note_child(state, "array");

	for (struct weft_assembly *assembly = NULL; (assembly = weft_assembly_next(assembly));) {
		struct weft_mirror *mirror = weft_assembly_mirror(assembly);

		if (strcmp(weft_note_text(note, "name"), assembly->array.name) != 0 ||
		    weft_note_number(note, "state", WEFT_ARRAY_OFFLINE) != assembly->array.state)
			return weft_fail(error, -ESTALE, "array %s has changed meanwhile: try again",
					 assembly->array.name);
		if (mirror && weft_mirror_unpack(mirror, weft_note_child(note, "mirror"), error))
			return error->code;
		assembly->is_due |=
			weft_note_number(note, "is_due", 1) || assembly->retry_ns || assembly->start_ns;
		note = weft_note_next(state, "array", note);
	}
	return weft_note_exists(note) ? weft_fail(error, -ESTALE, "array %s has changed meanwhile: try again",
						  weft_note_text(note, "name"))
				      : 0;
}

const struct weft_handover_part weft_arrays_handover = {
	.name = "arrays",
	.hold = hold,
	.describe = describe,
	.check_ready = check_ready,
	.check_still = check_still,
	.pack = pack,
	.resume = resume,
	.prepare = prepare,
	.unpack = unpack,
	.wake = resume,
};
