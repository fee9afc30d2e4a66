/* Hands an array's candidates to a bdev of its level. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "bdev/stacked/raid.h"
#include "util/common.h"
#include "util/log.h"

/* ---- raid0 and concat ---- */

static int write_superblocks(struct weft_assembly *assembly, struct weft_error *error)
{
	struct weft_raid_record *record = &assembly->record;
	const struct weft_array *array = &assembly->array;

	record->num_blocks = weft_bdev_num_blocks(array->bdev);
	record->sequence++;
	for (unsigned i = 0; i < array->slot_count; i++)
		record->members[i].data_size = weft_array_get_slot(array, i).data_size;
	for (unsigned i = 0; i < array->slot_count; i++) {
		if (!array->bdev)
			return weft_fail(error, -ENODEV, "array %s has lost a base meanwhile", array->name);

		struct weft_bdev *bdev = array->bdev, *base = weft_stacked_base(weft_raid_of(bdev), i);

		weft_bdev_hold(bdev); /* which keeps its bases claimed */

		int rc = weft_raid_superblock_write(record, base, error);

		weft_bdev_release(bdev);
		if (rc)
			return rc;
	}
	return 0;
}

/* SPDK takes the size from there, and would not see what lies beyond. */
void weft_assembly_update_superblocks(struct weft_assembly *assembly)
{
	const struct weft_bdev *bdev = assembly->array.bdev;
	struct weft_error error;

	if (assembly->array.has_superblock && !weft_bdev_get_info(bdev)->read_only &&
	    weft_bdev_num_blocks(bdev) != assembly->record.num_blocks && write_superblocks(assembly, &error))
		weft_log(WEFT_LOG_WARNING, "array %s cannot record that it has grown: %s",
			 assembly->array.name, error.text);
}

static int check_base(const struct weft_raid_record *record, unsigned index, const struct weft_bdev *base,
		      bool is_new, struct weft_error *error)
{
	const struct weft_raid_member *member = &record->members[index];
	uint64_t blocks = weft_bdev_num_blocks(base);

	if (is_new && member->data_offset && weft_bdev_get_info(base)->read_only)
		return weft_fail(error, -EINVAL, "bdev %s is read-only, so it cannot be given a superblock",
				 weft_name_of(base));
	if (is_new && member->data_offset && weft_bdev_get_info(base)->shared)
		return weft_fail(error, -EINVAL,
				 "bdev %s is shared with other machines, so it cannot be given a superblock",
				 weft_name_of(base));
	if (!is_new && (member->data_offset > blocks || member->data_size > blocks - member->data_offset))
		return weft_fail(error, -EINVAL,
				 "bdev %s is shorter than its superblock says: bring back what it was",
				 weft_name_of(base));
	return 0;
}

static struct weft_bdev *create_raid(const struct weft_array *array, const struct weft_raid_record *record,
				     struct weft_bdev *const *bases, bool is_new, struct weft_error *error)
{
	struct weft_raid_opts opts = { array->name, record->uuid, array->level == WEFT_RAID_0,
				       array->strip_size_kb, record->slot_count };

	for (unsigned i = 0; i < record->slot_count; i++) {
		if (check_base(record, i, bases[i], is_new, error))
			return NULL;
		opts.bases[i] = bases[i];
		opts.data_offsets[i] = record->members[i].data_offset;
		opts.data_sizes[i] = opts.striped ? 0 : record->members[i].data_size;
	}
	return weft_raid_create(&opts, error);
}

/* A failure leaves no base with a superblock, as far as that is possible. */
static int sign_bases(struct weft_assembly *assembly, struct weft_bdev *const *bases,
		      struct weft_error *error)
{
	struct weft_bdev *bdev = assembly->array.bdev;

	assembly->record.block_size = weft_bdev_get_info(bdev)->block_size;
	assembly->record.strip_blocks = 1U << weft_raid_layout(weft_raid_of(bdev)).strip_shift;
	weft_bdev_hold(bdev);

	int rc = write_superblocks(assembly, error);

	if (rc)
		weft_bdev_remove(bdev, WEFT_REMOVAL_DELETED);
	for (unsigned i = 0; rc && i < assembly->record.slot_count; i++)
		weft_raid_superblock_erase(bases[i], &(struct weft_error){ 0 });
	weft_bdev_release(bdev);
	return rc;
}

/* ---- Mirrors ---- */

static void on_change(struct weft_mirror_owner *owner)
{
	weft_assembly_follow_mirror(weft_container_of(owner, struct weft_assembly, owner));
}

/* weft_arrays_note_removed() has been told. */
static void on_removal(struct weft_mirror_owner *owner, enum weft_removal reason)
{
}

static void on_close(struct weft_mirror_owner *owner)
{
	struct weft_assembly *assembly = weft_container_of(owner, struct weft_assembly, owner);

	assembly->has_mirror = false;
	if (assembly->ledger)
		weft_assembly_wake(assembly);
	weft_assembly_release(assembly);
}

static struct weft_bdev *create_mirror(struct weft_assembly *assembly, const struct weft_raid_record *record,
				       struct weft_bdev *const *bases, struct weft_ledger *ledger,
				       struct weft_note mirror_note, struct weft_error *error)
{
	const struct weft_mirror_opts opts = { record, bases, ledger ? weft_ledger_for_mirror(ledger) : NULL,
					       &assembly->owner, mirror_note };

	assembly->owner = (struct weft_mirror_owner){ on_change, on_removal, on_close };
	assembly->has_mirror = true;
	assembly->holds++;

	struct weft_bdev *bdev = weft_mirror_create(&opts, error);

	if (!bdev)
		on_close(&assembly->owner);
	return bdev;
}

/* ---- Any level ---- */

int weft_assembly_go_on(struct weft_assembly *assembly, struct weft_bdev *const *bases,
			struct weft_note mirror_note, struct weft_error *error)
{
	struct weft_array *array = &assembly->array;

	assembly->is_starting = true;
	array->bdev = array->level == WEFT_RAID_1
			      ? create_mirror(assembly, &assembly->record, bases, assembly->ledger,
					      mirror_note, error)
			      : create_raid(array, &assembly->record, bases, false, error);
	assembly->is_starting = false;
	if (!array->bdev)
		return error->code;
	array->state = WEFT_ARRAY_ONLINE;
	return 0;
}

struct launch {
	struct weft_assembly *assembly;
	struct weft_raid_record *record;
	struct weft_candidate *const *chosen;
	bool is_new;
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX];
	struct weft_ledger_bases for_ledger;
	struct weft_ledger *ledger;
	bool supersedes; /* the one that the array has */
};

static void name_record(struct weft_raid_record *record, const struct weft_array *array)
{
	if (!weft_uuid_is_zero(&array->uuid) && !weft_uuid_equal(&record->uuid, &array->uuid)) {
		record->uuid = array->uuid;
		/* The bitmap is another array's. */
		record->has_bitmap = false;
		for (unsigned i = 0; i < record->slot_count; i++)
			record->members[i].copied_regions = 0;
	}
	if (weft_uuid_is_zero(&record->uuid) && (array->has_superblock || array->level == WEFT_RAID_1))
		weft_uuid_generate(&record->uuid);
	snprintf(record->name, sizeof(record->name), "%.*s", WEFT_RAID_NAME_MAX, array->name);
}

static bool knows_any(const struct weft_raid_record *record, const struct weft_ledger_bases *bases)
{
	for (unsigned i = 0; i < bases->count; i++) {
		if (weft_raid_record_find(record, &bases->entries[i].uuid) >= 0)
			return true;
	}
	return false;
}

static int prepare_ledger(struct launch *launch, struct weft_error *error)
{
	const struct weft_assembly *assembly = launch->assembly;

	if (assembly->array.level != WEFT_RAID_1 || assembly->array.has_superblock)
		return 0;
	launch->supersedes =
		assembly->ledger_trouble.code == -EILSEQ || knows_any(&assembly->record, &launch->for_ledger);
	launch->ledger = launch->is_new ? weft_ledger_create(error) : assembly->ledger;
	if (!launch->ledger || weft_ledger_admit(launch->ledger, &launch->for_ledger, error))
		return error->code;
	for (unsigned i = 0; i < launch->record->slot_count; i++) {
		if (launch->chosen[i] && !launch->chosen[i]->is_claimed)
			return weft_fail(error, -ENODEV, "bdev %s has gone meanwhile",
					 weft_name_of(launch->bases[i]));
	}
	return 0;
}

static int create_bdev(struct launch *launch, struct weft_error *error)
{
	struct weft_assembly *assembly = launch->assembly;
	struct weft_array *array = &assembly->array;

	for (unsigned i = 0; i < launch->record->slot_count; i++) {
		if (launch->chosen[i])
			weft_candidate_unclaim(launch->chosen[i]);
	}
	assembly->is_starting = true;

	struct weft_bdev *bdev =
		array->level == WEFT_RAID_1
			? create_mirror(assembly, launch->record, launch->bases, launch->ledger,
					(struct weft_note){ 0 }, error)
			: create_raid(array, launch->record, launch->bases, launch->is_new, error);

	assembly->is_starting = false;
	if (!bdev)
		return error->code;
	/* The target is stopping, and will remove it. */
	if (!weft_list_linked(&assembly->link))
		return 0;
	array->bdev = bdev;
	array->state = WEFT_ARRAY_ONLINE;
	array->uuid = *weft_uuid_of(bdev);
	array->is_established = array->has_superblock || weft_ledger_has_file(launch->ledger);
	assembly->record = *launch->record;
	assembly->has_record = true;
	return 0;
}

/* A ledger that was of no use goes only once another has taken its place, and has taken a member of it. */
static void settle_ledgers(struct launch *launch, bool has_started)
{
	struct weft_assembly *assembly = launch->assembly;
	struct weft_ledger *spare = NULL;
	struct weft_error error;

	if (launch->ledger != assembly->ledger) {
		spare = has_started ? assembly->ledger : launch->ledger;
		assembly->ledger = has_started ? launch->ledger : assembly->ledger;
	}
	if (has_started && assembly->ledger)
		weft_ledger_confirm(assembly->ledger, &launch->for_ledger);
	if (weft_ledger_close(spare,
			      has_started && !launch->supersedes ? WEFT_LEDGER_KEPT : WEFT_LEDGER_ERASED,
			      &error))
		weft_log(WEFT_LOG_WARNING, "%s", error.text);
}

/* A mirror that has failed to start may not have let go yet, and its base is then gathered again. */
static void settle_candidate(struct weft_candidate *candidate, bool has_started)
{
	if (has_started || (weft_list_linked(&candidate->link) && !candidate->is_claimed &&
			    weft_candidate_claim(candidate, &(struct weft_error){ 0 })))
		weft_candidate_drop(candidate);
}

static int go_online(struct launch *launch, struct weft_error *error)
{
	struct weft_assembly *assembly = launch->assembly;
	const struct weft_array *array = &assembly->array;

	if (launch->is_new && array->bdev && array->has_superblock && array->level != WEFT_RAID_1 &&
	    sign_bases(assembly, launch->bases, error))
		return error->code;
	for (unsigned i = 0; i < launch->record->slot_count && array->bdev; i++) {
		if (launch->chosen[i] && launch->chosen[i]->intent >= WEFT_INTENT_GIVEN &&
		    (launch->is_new || !array->has_superblock))
			weft_assembly_watcher()->joined(&assembly->array, launch->bases[i]);
	}
	if (!array->bdev)
		return weft_fail(error, -ENODEV, "array %s has lost its bases meanwhile", array->name);
	if (array->reason.code || assembly->is_found)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_NOTICE,
				  "array %s is online, with %u of its %u bases", array->name,
				  weft_array_count_operational(array), array->slot_count);
	weft_assembly_wake(assembly);
	return 0;
}

int weft_assembly_start(struct weft_assembly *assembly, struct weft_raid_record *record,
			struct weft_candidate *const *chosen, bool is_new, struct weft_error *error)
{
	struct launch launch = { assembly, record, chosen, is_new };

	name_record(record, &assembly->array);
	record->slot_count = assembly->array.slot_count;
	for (unsigned i = 0; i < record->slot_count; i++) {
		if (!chosen[i])
			continue;
		chosen[i]->holds++;
		launch.bases[i] = chosen[i]->bdev;
		weft_candidate_put(&launch.for_ledger, chosen[i]);
	}

	int rc = prepare_ledger(&launch, error) ?: create_bdev(&launch, error);

	for (unsigned i = 0; i < record->slot_count; i++) {
		if (chosen[i])
			settle_candidate(chosen[i], rc == 0);
	}
	weft_assembly_follow_mirror(assembly);
	weft_assembly_report_change(assembly);
	if (launch.ledger)
		settle_ledgers(&launch, rc == 0);
	rc = rc ?: go_online(&launch, error);
	for (unsigned i = 0; i < record->slot_count; i++) {
		if (chosen[i])
			weft_candidate_release(chosen[i]);
	}
	return rc;
}
