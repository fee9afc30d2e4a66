/* Creating an array by a call. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "handover/inheritance.h"
#include "util/common.h"

bool weft_array_is_empty_slot(const char *name)
{
	size_t length = strlen(WEFT_ARRAY_EMPTY_SLOT);

	return strncmp(name, WEFT_ARRAY_EMPTY_SLOT, length) == 0 && name[length] &&
	       !name[length + strspn(name + length, "0123456789")];
}

int weft_assembly_check_base_name(const char *name, const char *array_name, struct weft_error *error)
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

		if (weft_assembly_check_base_name(name, opts->name, error))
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
	if (is_mirror && opts->base_count < 2 && !opts->is_established)
		return weft_fail(error, -EINVAL,
				 "raid1 needs at least two slots: give " WEFT_ARRAY_EMPTY_SLOT
				 "1 for one that is empty");
	if (opts->is_established && !opts->has_superblock && !is_mirror)
		return weft_fail(error, -EINVAL,
				 "assemble is only for a mirror, or an array with a superblock");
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

int weft_assemble_at_once(struct weft_assembly *assembly, const struct weft_demand *demand,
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
	const struct weft_demand demand = { .is_strict = !opts->was_configuring &&
							 (!is_saved || opts->level != WEFT_RAID_1) };

	/* Such an array writes nothing of its own, and a saved one has a host's data where a superblock would
	 * be. */
	assembly->checks_bases =
		opts->has_superblock || opts->level == WEFT_RAID_1 ||
		((!opts->is_restored || opts->was_configuring) && weft_uuid_is_zero(&opts->uuid));

	int rc = enlist_named(assembly, opts, demand.is_strict, error)
			 ?: weft_assemble_at_once(assembly, &demand, error);

	if (rc && opts->was_configuring && weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING))
		rc = weft_assembly_keep_waiting(assembly, error);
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

	if (weft_is_taking_over())
		return weft_assembly_inherit(opts->name, error);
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

	int rc = weft_assembly_work(assembly, fill, opts, error);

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
