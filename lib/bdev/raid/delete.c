/* Deleting an array, and erasing what it has stored. */
#include <errno.h>

#include "bdev/raid/assembly.h"
#include "util/common.h"
#include "util/log.h"

static bool is_free(void *bdev)
{
	return !weft_bdev_is_open(bdev);
}

static void ignore_limits(struct weft_bdev_user *user)
{
}

int weft_array_wipe(struct weft_bdev *base, struct weft_error *error)
{
	struct weft_bdev_user user = { "a call that wipes it", .limited = ignore_limits };
	struct weft_raid_record record;

	if (weft_bdev_open(base, &user, error))
		return error->code;

	int rc = weft_raid_record_read(&record, base, error);

	if (rc == -ENOENT)
		weft_fail(error, rc, "bdev %s bears no RAID superblock, and is left as it is",
			  weft_name_of(base));
	else if (rc != -EIO)
		rc = weft_raid_superblock_erase(base, error);
	weft_bdev_close(base);
	return rc;
}

static int wipe_former_base(struct weft_bdev *base, const char *name, struct weft_error *error)
{
	struct weft_error cause;

	weft_admin_wait(is_free, base, WEFT_FREEING_TIMEOUT_MS);
	if (weft_array_wipe(base, &cause) == 0 || cause.code == -ENOENT)
		return 0;
	return weft_fail(error, -EIO,
			 "array %.63s is deleted, but bdev %.100s still bears its superblock: %.400s", name,
			 weft_name_of(base), cause.text);
}

/* Holds those that bear its superblock. */
static unsigned hold_bases(const struct weft_assembly *assembly, struct weft_bdev **bases)
{
	unsigned count = 0;

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		struct weft_bdev *base = weft_slot_find_bdev(&assembly->slots[i]);
		const struct weft_candidate *candidate = base ? weft_candidate_on(base) : NULL;

		if (!base && !weft_uuid_is_zero(&assembly->slots[i].uuid) && assembly->array.is_established)
			weft_log(WEFT_LOG_WARNING,
				 "base %u of array %s is missing, and keeps its superblock: if it returns, "
				 "erase that with "
				 "bdev_raid_wipe_superblock",
				 i, assembly->array.name);
		if (!base || (candidate && !weft_candidate_bears_own(candidate)) ||
		    (assembly->array.state == WEFT_ARRAY_OFFLINE ? !assembly->slots[i].intent
								 : weft_array_on(base) != &assembly->array))
			continue;
		weft_bdev_hold(base);
		bases[count++] = base;
	}
	return count;
}

static bool has_closed(void *arg)
{
	const struct weft_assembly *assembly = arg;

	return !assembly->has_mirror && !assembly->ledger;
}

/* An array that is offline has let go of its ledger, which the bases that are left find again. */
static int dispose_of_ledger(const struct weft_assembly *assembly, struct weft_error *error)
{
	struct weft_ledger_bases bases = { 0 };
	struct weft_raid_record record;
	struct weft_ledger *ledger;

	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		const struct weft_assembly_slot *slot = &assembly->slots[i];

		if (!weft_uuid_is_zero(&slot->uuid))
			bases.entries[bases.count++] =
				(struct weft_ledger_entry){ slot->uuid, slot->imprint };
	}

	int rc = weft_ledger_find(&ledger, &record, assembly->array.name, &assembly->array.uuid, &bases,
				  error);

	return ledger ? weft_ledger_close(ledger, assembly->ledger_fate, error) : rc == -ESTALE ? 0 : rc;
}

static int destroy(struct weft_assembly *assembly, bool erases, uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX], *bdev = assembly->array.bdev;
	unsigned count = erases && assembly->array.has_superblock ? hold_bases(assembly, bases) : 0;
	bool has_left_ledger = assembly->array.state == WEFT_ARRAY_OFFLINE &&
			       assembly->array.level == WEFT_RAID_1 && !assembly->array.has_superblock;

	assembly->ledger_fate = erases ? WEFT_LEDGER_ERASED : WEFT_LEDGER_RELEASED;
	assembly->array.state = WEFT_ARRAY_OFFLINE;
	weft_assembly_discard(assembly);

	int rc = bdev ? weft_bdev_delete(bdev, timeout_ms, error) : 0;

	if (rc != -ETIMEDOUT && !has_closed(assembly) && !weft_admin_wait(has_closed, assembly, timeout_ms))
		rc = weft_fail(error, -ETIMEDOUT, "array %s is deleted, but its ledger does not answer",
			       assembly->array.name);
	if (rc == 0 && has_left_ledger)
		rc = dispose_of_ledger(assembly, error);
	for (unsigned i = 0; i < count; i++) {
		if (rc != -ETIMEDOUT && wipe_former_base(bases[i], assembly->array.name, error))
			rc = error->code;
		weft_bdev_release(bases[i]);
	}
	return rc;
}

static bool is_not_starting(void *arg)
{
	const struct weft_assembly *assembly = arg;

	return !assembly->is_busy || assembly->array.state != WEFT_ARRAY_CONFIGURING;
}

/* One that is online needs no turn, which a base that hangs may keep. */
int weft_array_delete(struct weft_array *array, bool erases, uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_assembly *assembly = weft_assembly_of(array);
	int rc;

	assembly->holds++;
	if (!is_not_starting(assembly) && !weft_admin_wait(is_not_starting, assembly, timeout_ms))
		rc = weft_fail(error, -EBUSY, "array %s is still starting: check its devices", array->name);
	else if (!weft_list_linked(&assembly->link))
		rc = weft_fail(error, -ENODEV, "array %s has been deleted", array->name);
	else
		rc = destroy(assembly, erases, timeout_ms, error);
	weft_assembly_release(assembly);
	return rc;
}
