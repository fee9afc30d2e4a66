/* What users ask of arrays. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "util/common.h"

enum {
	FREEING_TIMEOUT_MS = 5000, /* for a base of an array that has been deleted */
};

/* Runs a step that has the array's turn. */
static int work_on(struct weft_assembly *assembly,
		   int (*step)(struct weft_assembly *assembly, const void *arg, struct weft_error *error),
		   const void *arg, struct weft_error *error)
{
	assembly->holds++;

	int rc = weft_assembly_take_turn(assembly, error);

	if (rc == 0) {
		rc = step(assembly, arg, error);
		weft_assembly_end_turn(assembly);
	}
	weft_assembly_release(assembly);
	return rc;
}

/* ---- Creating ---- */

bool weft_array_is_empty_slot(const char *name)
{
	size_t length = strlen(WEFT_ARRAY_EMPTY_SLOT);

	return strncmp(name, WEFT_ARRAY_EMPTY_SLOT, length) == 0 && name[length] &&
	       !name[length + strspn(name + length, "0123456789")];
}

static int check_base_name(const char *name, const char *array_name, struct weft_error *error)
{
	if (!name[0] || strlen(name) > WEFT_BDEV_NAME_MAX)
		return weft_fail(error, -EINVAL, "a base's name must have from 1 to %d bytes",
				 WEFT_BDEV_NAME_MAX);
	if (strcmp(name, array_name) == 0)
		return weft_fail(error, -EINVAL,
				 "bdev '%s' cannot stand on itself: give the new one a name of its own",
				 name);
	return 0;
}

static int check_base_names(const struct weft_array_opts *opts, struct weft_error *error)
{
	for (unsigned i = 0; i < opts->base_count; i++) {
		const char *name = opts->bases[i];
		const struct weft_bdev *bdev = weft_bdev_find(name);

		if (check_base_name(name, opts->name, error))
			return error->code;
		for (unsigned j = 0; j < i && !weft_array_is_empty_slot(name); j++) {
			if (bdev ? weft_bdev_find(opts->bases[j]) == bdev : strcmp(opts->bases[j], name) == 0)
				return weft_fail(error, -EINVAL, "bdev %s is among the bases twice", name);
		}
	}
	return 0;
}

static int check_opts(const struct weft_array_opts *opts, struct weft_error *error)
{
	bool is_mirror = opts->level == WEFT_RAID_1;
	int name_max = is_mirror || opts->has_superblock ? WEFT_RAID_NAME_MAX : WEFT_BDEV_NAME_MAX;

	if (opts->level == WEFT_RAID_5F)
		return weft_fail(
			error, -ENOTSUP,
			"raid_level cannot be raid5f, because weft has only raid0, raid1 and concat: for "
			"parity, put an aio bdev on a Linux md array");
	if (!opts->name[0] || strlen(opts->name) > (size_t)name_max)
		return weft_fail(error, -EINVAL, "the name of this array must have from 1 to %d bytes",
				 name_max);
	if (is_mirror && opts->strip_size_kb)
		return weft_fail(error, -EINVAL, "raid1 has no strips: leave out strip_size_kb");
	if (!is_mirror && !weft_is_power_of_two(opts->strip_size_kb))
		return weft_fail(error, -EINVAL,
				 "strip_size_kb is %" PRIu32 ", but must be a power of two, such as 64",
				 opts->strip_size_kb);
	if (is_mirror && opts->base_count < 2)
		return weft_fail(error, -EINVAL,
				 "raid1 needs at least two slots: give " WEFT_ARRAY_EMPTY_SLOT
				 "1 for one that is empty");
	if (opts->is_established && !opts->has_superblock)
		return weft_fail(error, -EINVAL, "assemble is only for an array with a superblock");
	return check_base_names(opts, error);
}

static int enlist_named(struct weft_assembly *assembly, const struct weft_array_opts *opts, bool is_strict,
			struct weft_error *error)
{
	enum weft_intent intent =
		opts->is_restored || opts->is_established ? WEFT_INTENT_SAVED : WEFT_INTENT_GIVEN;

	for (unsigned i = 0; i < opts->base_count; i++) {
		struct weft_assembly_slot *slot = &assembly->slots[i];

		slot->data_size = opts->data_sizes[i];
		if (weft_array_is_empty_slot(opts->bases[i]))
			continue;
		snprintf(slot->name, sizeof(slot->name), "%s", opts->bases[i]);
		slot->intent = intent;
	}
	for (unsigned i = 0; i < opts->base_count; i++) {
		struct weft_bdev *bdev = weft_bdev_find(assembly->slots[i].name);

		if (!bdev || weft_candidate_enlist(assembly, bdev, intent, error))
			continue;
		if (is_strict)
			return error->code;
		weft_assembly_retry_later(assembly);
	}
	return 0;
}

static int assemble_at_once(struct weft_assembly *assembly, const struct weft_demand *demand,
			    struct weft_error *error)
{
	weft_assembly_await_surveys(assembly);
	if (!weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING))
		return weft_fail(error, -ENODEV, "array %s has gone meanwhile", assembly->array.name);

	int rc = weft_assemble(assembly, demand, error);

	/* A base that was given in place of a member is added before the answer. */
	if (rc == 0 && weft_assembly_mirror(assembly))
		weft_assembly_tend_mirror(assembly);
	return rc;
}

static int fill(struct weft_assembly *assembly, const void *arg, struct weft_error *error)
{
	const struct weft_array_opts *opts = arg;
	bool is_saved = opts->is_restored || opts->is_established;
	const struct weft_demand demand = { .is_strict = !is_saved || (opts->level != WEFT_RAID_1 &&
								       !opts->was_configuring) };

	/* Such an array writes nothing of its own, and a saved one has a host's data where a superblock would
	 * be. */
	assembly->checks_bases =
		opts->has_superblock || opts->level == WEFT_RAID_1 ||
		((!opts->is_restored || opts->was_configuring) && weft_uuid_is_zero(&opts->uuid));

	int rc = enlist_named(assembly, opts, demand.is_strict, error)
			 ?: assemble_at_once(assembly, &demand, error);

	if (rc == 0 || rc == -EAGAIN)
		return error->code = 0;
	weft_assembly_discard(assembly);
	return rc;
}

static bool has_stopped_counting(void *arg)
{
	const struct weft_assembly *assembly = arg;

	return !weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING) ||
	       (!assembly->start_ns && !assembly->is_busy);
}

/* A saved configuration may bring a disk that is examined, such as a hot-plugged one, before its array. */
static bool has_been_found(const struct weft_array_opts *opts)
{
	struct weft_assembly *assembly = weft_assembly_of(weft_array_find(opts->name));

	return assembly && assembly->is_found && opts->is_established &&
	       assembly->array.state != WEFT_ARRAY_OFFLINE &&
	       weft_uuid_equal(&assembly->array.uuid, &opts->uuid);
}

int weft_array_create(const struct weft_array_opts *opts, struct weft_error *error)
{
	struct weft_array plan = { .uuid = opts->uuid,
				   .level = opts->level,
				   .strip_size_kb = opts->strip_size_kb,
				   .has_superblock = opts->has_superblock,
				   .is_established = opts->is_established,
				   .slot_count = opts->base_count };

	if (check_opts(opts, error))
		return error->code;
	if (has_been_found(opts)) {
		struct weft_assembly *found = weft_assembly_of(weft_array_find(opts->name));

		found->is_found = false;
		found->holds++;
		if (found->array.state == WEFT_ARRAY_CONFIGURING)
			weft_assembly_gather(found);
		weft_assembly_await_rest(found);
		weft_assembly_release(found);
		return 0;
	}
	snprintf(plan.name, sizeof(plan.name), "%s", opts->name);

	struct weft_assembly *assembly = weft_assembly_create(&plan, error);

	if (!assembly)
		return error->code;

	int rc = work_on(assembly, fill, opts, error);

	/* A script goes on to use the bdev, and the next call may want the ledger of one that has failed. */
	if (!opts->is_restored) {
		weft_assembly_await_rest(assembly);
		if (!has_stopped_counting(assembly))
			weft_admin_wait(has_stopped_counting, assembly,
					3 * (uint64_t)WEFT_ARRAY_START_DELAY_MS);
	}
	weft_assembly_release(assembly);
	return rc;
}

/* ---- Deleting ---- */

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

	weft_admin_wait(is_free, base, FREEING_TIMEOUT_MS);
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

static int delete (struct weft_assembly *assembly, bool erases, uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX], *bdev = assembly->array.bdev;
	unsigned count = erases && assembly->array.has_superblock ? hold_bases(assembly, bases) : 0;

	assembly->ledger_fate = erases ? WEFT_LEDGER_ERASED : WEFT_LEDGER_RELEASED;
	assembly->array.state = WEFT_ARRAY_OFFLINE;
	weft_assembly_discard(assembly);

	int rc = bdev ? weft_bdev_delete(bdev, timeout_ms, error) : 0;

	if (rc != -ETIMEDOUT && !has_closed(assembly) && !weft_admin_wait(has_closed, assembly, timeout_ms))
		rc = weft_fail(error, -ETIMEDOUT, "array %s is deleted, but its ledger does not answer",
			       assembly->array.name);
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
		rc = delete (assembly, erases, timeout_ms, error);
	weft_assembly_release(assembly);
	return rc;
}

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

	if (check_base_name(name, array->name, error))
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

	int rc = work_on(assembly, add, base_name, error);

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
		return weft_bdev_delete(assembly->array.bdev, FREEING_TIMEOUT_MS, error);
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
	return array ? work_on(weft_assembly_of(array), remove_base, base_name, error)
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
	return assemble_at_once(
		assembly, &(struct weft_demand){ .is_forced = true, .trusted = (void *)trusted }, error);
}

int weft_array_start(struct weft_array *array, struct weft_bdev *trusted, struct weft_error *error)
{
	if (trusted)
		weft_bdev_hold(trusted);

	int rc = work_on(weft_assembly_of(array), force, trusted, error);

	if (trusted)
		weft_bdev_release(trusted);
	return rc;
}
