#include "mgmt/model/bases.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/backend.h"
#include "bdev/volume/volume.h"
#include "mgmt/model/arrays.h"
#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "mgmt/model/storage.h"
#include "util/common.h"

#define OTHER_CURES "; bdev_skip_examine frees the bdev as it is, and "

static const char store_cures[] = OTHER_CURES "bdev_lvol_wipe_lvstore erases the store";
static const char array_cures[] = OTHER_CURES "bdev_raid_wipe_superblock erases the superblock";

struct guard {
	struct weft_bdev_user user;
	struct weft_bdev *bdev;
	struct weft_list link;
	uint64_t number;
	const char *cures;
	char description[560];
};

static struct weft_list guards = WEFT_LIST_INIT(guards);
static uint64_t last_number;

static struct guard *guard_of(const struct weft_bdev *bdev)
{
	weft_list_for_each(guard, &guards, struct guard, link) {
		if (guard->bdev == bdev)
			return guard;
	}
	return NULL;
}

void weft_base_refresh(const char *name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_examined, name);

	weft_model_refresh(&key);
}

void weft_save_examined(struct weft_buffer *out, const char *const *key)
{
	const struct weft_bdev *bdev = weft_bdev_find(key[0]);

	if (bdev && strcmp(weft_bdev_get_info(bdev)->name, key[0]) == 0 &&
	    (weft_store_on(bdev) || guard_of(bdev)))
		weft_save_call(out, &weft_method_bdev_examine, &(struct weft_params_bdev_examine){ key[0] },
			       NULL);
}

static void drop(struct guard *guard)
{
	weft_list_remove(&guard->link);
	weft_bdev_close(guard->bdev);
	free(guard);
}

static void on_removal(struct weft_bdev_user *user, enum weft_removal reason)
{
	drop(weft_container_of(user, struct guard, user));
}

static void ignore(struct weft_bdev_user *user)
{
}

static int add_guard(struct weft_bdev *bdev, const char *trouble, const char *cures, struct weft_error *error)
{
	struct guard *guard = weft_bdev_allocate(sizeof(*guard), error);

	if (!guard)
		return error->code;
	snprintf(guard->description, sizeof(guard->description), "%.400s%s", trouble, cures);
	guard->cures = cures;
	guard->user = (struct weft_bdev_user){ guard->description, ignore, on_removal, ignore };
	guard->bdev = bdev;
	guard->number = ++last_number;
	if (weft_bdev_open(bdev, &guard->user, error)) {
		free(guard);
		return error->code;
	}
	weft_list_append(&guards, &guard->link);
	return 0;
}

int weft_base_guard(struct weft_bdev *bdev, const char *trouble, struct weft_error *error)
{
	return add_guard(bdev, trouble, store_cures, error);
}

int weft_base_guard_array(struct weft_bdev *bdev, const char *trouble, struct weft_error *error)
{
	return add_guard(bdev, trouble, array_cures, error);
}

bool weft_base_bears_array(const struct weft_bdev *bdev)
{
	return guard_of(bdev) && guard_of(bdev)->cures == array_cures;
}

struct weft_label weft_base_bare_trouble(const struct weft_bdev *bdev)
{
	const struct guard *guard = guard_of(bdev);
	struct weft_label trouble = { "" };

	if (guard)
		memcpy(trouble.text, guard->description, strlen(guard->description) - strlen(guard->cures));
	return trouble;
}

struct weft_label weft_base_unguard(const struct weft_bdev *bdev)
{
	const struct weft_label trouble = weft_base_bare_trouble(bdev);

	if (guard_of(bdev))
		drop(guard_of(bdev));
	return trouble;
}

uint64_t weft_base_guard_number(const struct weft_bdev *bdev)
{
	const struct guard *guard = guard_of(bdev);

	return guard ? guard->number : 0;
}

const char *weft_base_trouble(const struct weft_bdev *bdev)
{
	const struct guard *guard = guard_of(bdev);

	return guard ? guard->description : NULL;
}

bool weft_may_name_volume(const char *bdev_name)
{
	return strchr(bdev_name, '/') || weft_uuid_parse(&(struct weft_uuid){ 0 }, bdev_name);
}

struct weft_label weft_bases_hint(void)
{
	struct weft_label hint = { "" };

	if (!weft_list_empty(&guards)) {
		const struct guard *guard = weft_list_first(&guards, struct guard, link);

		snprintf(hint.text, sizeof(hint.text), "; bdev %.60s bears %s",
			 weft_bdev_get_info(guard->bdev)->name, guard->description);
	}
	return hint;
}

struct weft_label weft_missing_volume_hint(const char *name)
{
	struct weft_label store;

	snprintf(store.text, sizeof(store.text), "%.*s", (int)strcspn(name, "/"), name);
	if (!weft_may_name_volume(name))
		return weft_missing_array_hint(name);
	if (!weft_list_empty(&guards) || weft_store_find(store.text))
		return weft_bases_hint();
	return (struct weft_label){ "; bdev_examine opens a store that was not found by itself" };
}

int weft_base_explain_missing(const struct weft_object *name, struct weft_error *error)
{
	const char *base_name = weft_storage_base_of_volume(name->storage);

	if (!base_name)
		return 0;

	const struct weft_object_key key = weft_object_key(&weft_kind_examined, base_name);
	const struct weft_object *examined = weft_object_find(&key);
	const struct weft_bdev *base = weft_bdev_find(base_name);
	const char *uuid = weft_object_key_name(name->key);

	if (examined && examined->is_waiting)
		return weft_fail(error, -ENODEV, "it needs volume %s of %s, which waits", uuid,
				 weft_object_label(examined).text);
	if (weft_volume_find(uuid))
		return weft_fail(
			error, -ENODEV,
			"volume %s is degraded: create the bdev that bdev_lvol_get_lvols gives as its "
			"parent",
			uuid);
	if (base && guard_of(base))
		return weft_fail(error, -ENODEV, "it needs volume %s, but bdev %.64s bears %s", uuid,
				 base_name, weft_base_trouble(base));
	return weft_fail(error, -ENODEV,
			 "volume %s is no longer on bdev %s: bring it back, or use framework_delete_waiting",
			 uuid, base_name);
}
