#include "mgmt/model/claims.h"

#include <errno.h>

#include "bdev/observer.h"
#include "bdev/raid/array.h"
#include "mgmt/model/change.h"
#include "mgmt/model/examine.h"
#include "mgmt/model/storage.h"
#include "util/common.h"

static struct weft_object *find_bdev(const char *name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, name);

	return weft_object_find(&key);
}

/* An edited state, or one of version 1, may hold two claims on one thing. The older object then gets it. */
static int check_claims(const struct weft_object *claimed, int code, struct weft_error *error)
{
	const struct weft_object *claimant = weft_object_waiting_dependant(claimed, WEFT_CLAIMS);
	const struct weft_object *restored = weft_model_restoring();

	if (claimant && (!restored || claimant->serial < restored->serial))
		return weft_object_refuse_for(claimant, code, error);
	return 0;
}

int weft_check_unclaimed(const struct weft_object_key *key, int code, struct weft_error *error)
{
	const struct weft_object *object = weft_object_find(key);

	if (object && object->is_waiting && object != weft_model_restoring())
		return weft_object_refuse_for(object, code, error);
	return check_claims(object, code, error);
}

bool weft_bdev_is_awaited(const char *name)
{
	return weft_objects_waiting() && weft_object_waiting_dependant(find_bdev(name), WEFT_CLAIMS);
}

struct weft_object *weft_split_with_part(const char *bdev_name)
{
	struct weft_object_key key;
	uint64_t number;
	struct weft_object *maker = weft_maker_key(&key, bdev_name, &number) ? weft_object_find(&key) : NULL;

	return maker && maker->record && number < maker->bdev_count ? maker : NULL;
}

/* One that waits and would make a bdev of this name, or else one that would stand on it; or NULL. */
static const struct weft_object *find_rightful_user(const char *name)
{
	const struct weft_object *split = weft_split_with_part(name), *named = find_bdev(name);
	struct weft_object_key maker;
	uint64_t number;

	if (split)
		return split->is_waiting ? split : NULL;

	const struct weft_object *path =
		weft_maker_key(&maker, name, &number)
			? weft_object_waiting_dependant(weft_object_find(&maker), WEFT_JOINS)
			: NULL;
	const struct weft_object *claimant = weft_object_waiting_dependant(named, WEFT_CLAIMS);

	/* A crypto bdev that has never had its base waits for whatever takes that name. */
	if (claimant && claimant->method == &weft_method_bdev_crypto_create && !claimant->storage)
		claimant = NULL;
	return path ?: claimant ?: weft_object_waiting_dependant(named, WEFT_NEEDS);
}

/* And so the bdevs that it brings about are volumes. */
static bool is_about_volumes(const struct weft_rpc_call *call)
{
	const struct weft_kind *kind = call->method->effect->object.kind;

	return kind == &weft_kind_volumes || kind == &weft_kind_examined;
}

static bool is_configuring(const char *name)
{
	return weft_array_find(name) && weft_array_find(name)->state == WEFT_ARRAY_CONFIGURING;
}

static int may_register(const char *name, const struct weft_uuid *uuid, struct weft_error *error)
{
	if (weft_model_check_wanted(error))
		return error->code;
	if (weft_array_reserves(name))
		return weft_fail(
			error, -EEXIST,
			"array %s, which waits for its bases, has that name: choose another, or delete it",
			name);
	if (!weft_objects_waiting())
		return 0;

	const struct weft_object *named = find_bdev(name), *restored = weft_model_restoring();
	const struct weft_object *holder = named && named->is_waiting ? named : NULL;
	struct weft_object_key key = weft_object_key(&weft_kind_bdev_uuid, NULL);

	/* What storage makes by itself is let in, since its dependants go by its UUID. */
	if (!holder && weft_model_is_handling() && !is_about_volumes(weft_model_current_call()) &&
	    !is_configuring(name))
		holder = restored ? weft_split_with_part(name) : find_rightful_user(name);
	if (holder && holder != restored)
		return weft_object_refuse_for(holder, -EEXIST, error);
	weft_object_key_add_bytes(&key, uuid, sizeof(*uuid));
	return weft_check_unclaimed(&key, -EEXIST, error);
}

static int may_open(const struct weft_bdev *bdev, struct weft_error *error)
{
	const char *name = weft_bdev_get_info(bdev)->name;
	const struct weft_object *named = find_bdev(name), *restored = weft_model_restoring();
	const struct weft_object *split = restored ? weft_split_with_part(name) : NULL;

	if (weft_model_check_wanted(error))
		return error->code;
	/*
	 * Version 1 let another bdev take the name of a part, which those saved after the split do not mean.
	 */
	if (split && split->is_waiting && split->serial < restored->serial)
		return weft_fail(error, -EBUSY, "bdev %s is not the part of %s that it was: delete that bdev",
				 name, weft_object_label(split).text);
	return named ? weft_check_same_disk(named, error) ?: check_claims(named, -EBUSY, error) : 0;
}

static void registered(struct weft_bdev *bdev)
{
	const struct weft_object *restored = weft_model_restoring();
	const struct weft_object *named =
		weft_objects_waiting() ? find_bdev(weft_bdev_get_info(bdev)->name) : NULL;

	weft_examine_note_registered(bdev);
	/* A local attempt goes on to the dependants by itself. */
	if (weft_keeper && named && !weft_list_empty(&named->dependants) &&
	    (!restored || restored->method->effect->is_remote))
		weft_keeper->wake(false);
}

static void removed(struct weft_bdev *bdev, enum weft_removal reason)
{
	const char *name = weft_bdev_get_info(bdev)->name;
	const struct weft_object *named = find_bdev(name);

	weft_examine_note_removed(bdev);
	/* It has failed to start, and goes on waiting. */
	if (is_configuring(name))
		return;
	if (reason == WEFT_REMOVAL_LOST)
		weft_storage_lost(bdev);
	/* The parts of a split only ever go together. */
	if (!named || !named->record)
		weft_model_remove(weft_split_with_part(name), reason);
	weft_model_remove(find_bdev(name), reason);
	weft_arrays_note_removed(bdev, reason);
}

static void storage_changed(struct weft_bdev *bdev)
{
	weft_storage_changed(bdev);
	weft_arrays_note_resized(bdev);
}

void weft_claims_observe(bool on)
{
	static const struct weft_bdev_observer observer = {
		.may_register = may_register,
		.may_open = may_open,
		.admit = weft_storage_admit,
		.saved_storage = weft_storage_saved,
		.registered = registered,
		.storage_changed = storage_changed,
		.removed = removed,
	};

	weft_bdev_observe(on ? &observer : NULL);
}
