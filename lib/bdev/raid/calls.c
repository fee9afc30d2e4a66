/* The calls that change which bases an array has. */
#include <errno.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "util/common.h"

/* ---- Adding a base ---- */

/* The one that it had, or else one that never had a base, or else any that waits for none by name. */
static struct weft_assembly_slot *choose_slot(const struct weft_assembly *assembly,
					      const struct weft_bdev *bdev)
{
	struct weft_assembly_slot *chosen =
		bdev ? weft_assembly_slot_of(assembly, bdev) ?: weft_assembly_slot_naming(assembly, bdev)
		     : NULL;

	for (int pass = 0; pass < 2; pass++) {
		for (unsigned i = 0; i < assembly->array.slot_count && !chosen; i++) {
			struct weft_assembly_slot *slot = &assembly->slots[i];

			chosen = !slot->intent && (pass || weft_uuid_is_zero(&slot->uuid)) ? slot : NULL;
		}
	}
	return chosen;
}

static int fail_as_full(const struct weft_array *array, struct weft_error *error)
{
	return weft_fail(error, -EINVAL,
			 "array %s has no free slot: make one with bdev_raid_remove_base_bdev", array->name);
}

/* The candidate is held, and ready. NULL on failure. */
static struct weft_candidate *enlist_added(struct weft_assembly *assembly, struct weft_bdev *bdev,
					   struct weft_error *error)
{
	struct weft_candidate *candidate = weft_candidate_enlist(assembly, bdev, WEFT_INTENT_ADDED, error);

	if (!candidate)
		return NULL;
	candidate->holds++;
	if (!candidate->is_being_surveyed && candidate->survey.failure.code)
		weft_candidate_survey(candidate);
	weft_assembly_await_surveys(assembly);
	if (!candidate->is_claimed)
		weft_fail(error, -ENODEV, "bdev %s or the array has gone meanwhile", weft_name_of(bdev));
	else if (candidate->is_being_surveyed)
		weft_fail(error, -ETIMEDOUT, "bdev %s does not answer: check its device", weft_name_of(bdev));
	else if (candidate->survey.failure.code)
		*error = candidate->survey.failure;
	else
		return candidate;
	weft_candidate_drop(candidate);
	weft_candidate_release(candidate);
	return NULL;
}

static int add_while_configuring(struct weft_assembly *assembly, const char *name, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_find(name);
	struct weft_assembly_slot *slot = choose_slot(assembly, bdev);

	if (!slot || (bdev && weft_candidate_find(assembly, weft_uuid_of(bdev))))
		return fail_as_full(&assembly->array, error);

	const struct weft_assembly_slot before = *slot;

	snprintf(slot->name, sizeof(slot->name), "%s", name);
	slot->intent = WEFT_INTENT_ADDED;
	slot->refusal[0] = '\0';

	struct weft_candidate *candidate = bdev ? enlist_added(assembly, bdev, error) : NULL;
	int rc = candidate ? weft_candidate_weigh(candidate, error) : bdev ? error->code : 0;

	if (rc)
		*slot = before;
	if (rc && candidate)
		weft_candidate_drop(candidate);
	if (candidate)
		weft_candidate_release(candidate);
	weft_assembly_report_change(assembly);
	weft_assembly_wake(assembly);
	return rc;
}

static bool has_room(const struct weft_array *array)
{
	return weft_array_count_operational(array) < array->slot_count;
}

static int add_to_mirror(struct weft_assembly *assembly, struct weft_bdev *bdev, struct weft_error *error)
{
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);
	struct weft_assembly_slot *own = weft_assembly_slot_of(assembly, bdev);
	struct weft_assembly_slot *namesake = own ? NULL : weft_assembly_slot_naming(assembly, bdev);

	if (own && weft_mirror_get_slot(mirror, (unsigned)(own - assembly->slots)).role == WEFT_MIRROR_FAILED)
		return weft_mirror_add(mirror, bdev, true, error);
	if (weft_mirror_get_report(mirror).job == WEFT_MIRROR_REBUILD)
		return weft_fail(
			error, -EPERM,
			"array %s is being rebuilt: wait for that to end, or remove the base that it is for",
			assembly->array.name);
	if (!has_room(&assembly->array))
		return fail_as_full(&assembly->array, error);
	/* A new drive may have the name of the one that it replaces, whose storage is then no longer
	 * expected. */
	if (namesake) {
		namesake->intent = WEFT_INTENT_NONE;
		weft_assembly_report_change(assembly);
	}

	struct weft_candidate *candidate = enlist_added(assembly, bdev, error);

	if (!candidate)
		return error->code;

	int rc = weft_assembly_take(assembly, candidate, error);

	weft_candidate_release(candidate);
	return rc == -ENOSPC ? fail_as_full(&assembly->array, error) : rc;
}

static int add(struct weft_assembly *assembly, const void *name, struct weft_error *error)
{
	const struct weft_array *array = &assembly->array;
	struct weft_bdev *bdev = weft_bdev_find(name);

	if (weft_assembly_check_base_name(name, array->name, error))
		return error->code;
	if (array->state == WEFT_ARRAY_CONFIGURING)
		return add_while_configuring(assembly, name, error);
	if (array->state == WEFT_ARRAY_OFFLINE)
		return weft_fail(error, -EINVAL, "array %s is offline: create it again", array->name);
	if (array->level != WEFT_RAID_1)
		return weft_fail(error, -EINVAL, "array %s has all of its bases, and cannot take more",
				 array->name);
	if (!bdev)
		return weft_fail(error, -ENODEV, "there is no bdev '%s'; bdev_get_bdevs lists them",
				 (const char *)name);
	return add_to_mirror(assembly, bdev, error);
}

int weft_array_add(struct weft_array *array, const char *base_name, struct weft_error *error)
{
	struct weft_assembly *assembly = weft_assembly_of(array);

	assembly->holds++;

	int rc = weft_assembly_work(assembly, add, base_name, error);

	if (rc == 0)
		weft_assembly_await_rest(assembly);
	weft_assembly_release(assembly);
	return rc;
}

/* ---- Removing one ---- */

static int find_slot(const struct weft_assembly *assembly, const char *name)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);
	const struct weft_assembly_slot *own = bdev ? weft_assembly_slot_of(assembly, bdev) : NULL;
	struct weft_uuid uuid;
	bool is_uuid = weft_uuid_parse(&uuid, name) && !weft_uuid_is_zero(&uuid);

	for (unsigned i = 0; i < assembly->array.slot_count && assembly->array.state != WEFT_ARRAY_OFFLINE;
	     i++) {
		const struct weft_assembly_slot *slot = &assembly->slots[i];
		bool is_left =
			assembly->array.bdev ? !weft_uuid_is_zero(&slot->uuid) || slot->intent : slot->intent;

		if (is_left &&
		    (own ? slot == own
			 : strcmp(slot->name, name) == 0 || (is_uuid && weft_uuid_equal(&slot->uuid, &uuid))))
			return (int)i;
	}
	return -1;
}

static int fail_as_no_base(const char *name, struct weft_error *error)
{
	return weft_fail(error, -ENODEV, "no array has '%.300s' as a base; bdev_raid_get_bdevs lists them",
			 name);
}

static int remove_base(struct weft_assembly *assembly, const void *name, struct weft_error *error)
{
	int index = find_slot(assembly, name);

	if (index < 0)
		return fail_as_no_base(name, error);
	if (weft_assembly_mirror(assembly))
		return weft_assembly_empty_slot(assembly, (unsigned)index, error);

	struct weft_assembly_slot *slot = &assembly->slots[index];
	const struct weft_bdev *named = weft_bdev_find(slot->name);
	struct weft_candidate *candidate =
		weft_candidate_find(assembly, named ? weft_uuid_of(named) : &slot->uuid);

	slot->intent = WEFT_INTENT_NONE;
	if (assembly->array.bdev)
		return weft_bdev_delete(assembly->array.bdev, WEFT_FREEING_TIMEOUT_MS, error);
	if (candidate)
		weft_candidate_drop(candidate);
	snprintf(slot->refusal, sizeof(slot->refusal),
		 "it has been removed; bdev_raid_add_base_bdev gives another");
	weft_assembly_report_change(assembly);
	weft_assembly_wake(assembly);
	return 0;
}

int weft_array_remove_base(const char *base_name, struct weft_error *error)
{
	const struct weft_bdev *bdev = weft_bdev_find(base_name);
	struct weft_array *array = bdev ? weft_array_on(bdev) : NULL;

	for (struct weft_array *each = NULL; !array && base_name[0] && (each = weft_array_next(each));)
		array = find_slot(weft_assembly_of(each), base_name) >= 0 ? each : NULL;
	return array ? weft_assembly_work(weft_assembly_of(array), remove_base, base_name, error)
		     : fail_as_no_base(base_name, error);
}

/* ---- Starting a mirror by force ---- */

static int force(struct weft_assembly *assembly, const void *trusted, struct weft_error *error)
{
	const struct weft_array *array = &assembly->array;

	if (array->state != WEFT_ARRAY_CONFIGURING)
		return weft_fail(error, -EINVAL, "array %s is %s", array->name,
				 array->bdev ? "online already" : "offline: create it again");
	if (array->level != WEFT_RAID_1)
		return weft_fail(error, -EINVAL, "only a mirror can start without all of its bases");
	return weft_assemble_at_once(
		assembly, &(struct weft_demand){ .is_forced = true, .trusted = (void *)trusted }, error);
}

int weft_array_start(struct weft_array *array, struct weft_bdev *trusted, struct weft_error *error)
{
	if (trusted)
		weft_bdev_hold(trusted);

	int rc = weft_assembly_work(weft_assembly_of(array), force, trusted, error);

	if (trusted)
		weft_bdev_release(trusted);
	return rc;
}
