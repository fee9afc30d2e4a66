/* The methods that make and change volumes. */
#include <errno.h>

#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/stores.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "rpc/write.h"

struct weft_volume *weft_volume_lookup(const char *name, struct weft_error *error)
{
	struct weft_volume *volume = weft_volume_find(name);

	if (!volume)
		weft_fail(error, -ENODEV,
			  "there is no volume '%.128s'; give a UUID or STORE/NAME from bdev_lvol_get_lvols%s",
			  name, weft_missing_volume_hint(name).text);
	return volume;
}

static int read_size(struct weft_rpc_call *call, uint64_t mebibytes, uint64_t *bytes)
{
	bool gives_mebibytes = weft_rpc_call_gives(call, "size_in_mib");

	if (gives_mebibytes == weft_rpc_call_gives(call, "size"))
		return weft_fail(&call->error, gives_mebibytes ? -ENOTUNIQ : -EINVAL,
				 "give size_in_mib, or size in bytes%s", gives_mebibytes ? ", not both" : "");
	if (gives_mebibytes)
		*bytes = mebibytes << 20;
	return 0;
}

static int answer_uuid(struct weft_rpc_call *call, int rc, const struct weft_uuid *uuid)
{
	if (rc == 0)
		weft_json_put_uuid(&call->result, NULL, uuid);
	return rc;
}

int weft_handle_bdev_lvol_create(struct weft_rpc_call *call,
				 const struct weft_params_bdev_lvol_create *params)
{
	struct weft_volume_opts opts = { params->lvol_name, params->size, params->thin_provision,
					 params->clear_method };
	struct weft_store *store = weft_store_lookup(params->uuid, params->lvs_name, &call->error);
	struct weft_uuid uuid;

	if (!store || read_size(call, params->size_in_mib, &opts.size_bytes))
		return call->error.code;
	return answer_uuid(call, weft_volume_create(store, &opts, &uuid, &call->error), &uuid);
}

int weft_handle_bdev_lvol_snapshot(struct weft_rpc_call *call,
				   const struct weft_params_bdev_lvol_snapshot *params)
{
	struct weft_volume_snapshot snapshot = { weft_volume_lookup(params->lvol_name, &call->error),
						 params->snapshot_name };

	if (!snapshot.origin)
		return call->error.code;
	return answer_uuid(call, weft_volumes_snapshot(&snapshot, 1, &call->error), &snapshot.uuid);
}

int weft_handle_bdev_lvol_snapshot_group(struct weft_rpc_call *call,
					 const struct weft_params_bdev_lvol_snapshot_group *params)
{
	struct weft_volume_snapshot snapshots[WEFT_VOLUME_GROUP_MAX];
	const cJSON *origin = params->lvol_names.first, *name = params->snapshot_names.first;
	size_t count = params->lvol_names.count;

	if (count < 1 || count > WEFT_VOLUME_GROUP_MAX || params->snapshot_names.count != count)
		return weft_fail(&call->error, -EINVAL,
				 "give from 1 to %d lvol_names, and as many snapshot_names",
				 WEFT_VOLUME_GROUP_MAX);
	for (size_t i = 0; i < count; i++, origin = origin->next, name = name->next) {
		snapshots[i] =
			(struct weft_volume_snapshot){ weft_volume_lookup(origin->valuestring, &call->error),
						       name->valuestring };
		if (!snapshots[i].origin)
			return call->error.code;
	}
	if (weft_volumes_snapshot(snapshots, (unsigned)count, &call->error))
		return call->error.code;
	weft_json_begin_array(&call->result, NULL);
	for (size_t i = 0; i < count; i++)
		weft_json_put_uuid(&call->result, NULL, &snapshots[i].uuid);
	weft_json_end_array(&call->result);
	return 0;
}

int weft_handle_bdev_lvol_clone(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_clone *params)
{
	struct weft_volume *parent = weft_volume_lookup(params->snapshot_name, &call->error);
	struct weft_uuid uuid;

	if (!parent)
		return call->error.code;
	return answer_uuid(call, weft_volume_clone(parent, params->clone_name, &uuid, &call->error), &uuid);
}

int weft_handle_bdev_lvol_clone_bdev(struct weft_rpc_call *call,
				     const struct weft_params_bdev_lvol_clone_bdev *params)
{
	struct weft_store *store = weft_store_lookup(NULL, params->lvs_name, &call->error);
	struct weft_bdev *parent = store ? weft_bdev_lookup(params->bdev, &call->error) : NULL;
	struct weft_uuid uuid;

	if (!store)
		call->error.code = -ENOENT;
	if (!parent)
		return call->error.code;
	return answer_uuid(
		call, weft_volume_clone_bdev(store, parent, params->clone_name, &uuid, &call->error), &uuid);
}

static int change(struct weft_rpc_call *call, const char *name,
		  int (*operation)(struct weft_volume *volume, struct weft_error *error))
{
	struct weft_volume *volume = weft_volume_lookup(name, &call->error);

	return volume ? operation(volume, &call->error) : call->error.code;
}

static int change_by(struct weft_rpc_call *call, const char *name, const char *snapshot_name,
		     int (*operation)(struct weft_volume *volume, struct weft_volume *snapshot,
				      struct weft_error *error))
{
	struct weft_volume *volume = weft_volume_lookup(name, &call->error);
	struct weft_volume *snapshot = volume ? weft_volume_lookup(snapshot_name, &call->error) : NULL;

	return snapshot ? operation(volume, snapshot, &call->error) : call->error.code;
}

int weft_handle_bdev_lvol_set_read_only(struct weft_rpc_call *call,
					const struct weft_params_bdev_lvol_set_read_only *params)
{
	return change(call, params->name, weft_volume_set_read_only);
}

int weft_handle_bdev_lvol_inflate(struct weft_rpc_call *call,
				  const struct weft_params_bdev_lvol_inflate *params)
{
	return change(call, params->name, weft_volume_inflate);
}

int weft_handle_bdev_lvol_decouple_parent(struct weft_rpc_call *call,
					  const struct weft_params_bdev_lvol_decouple_parent *params)
{
	return change(call, params->name, weft_volume_decouple);
}

int weft_handle_bdev_lvol_rollback(struct weft_rpc_call *call,
				   const struct weft_params_bdev_lvol_rollback *params)
{
	return change_by(call, params->lvol_name, params->snapshot_name, weft_volume_roll_back);
}

int weft_handle_bdev_lvol_set_parent(struct weft_rpc_call *call,
				     const struct weft_params_bdev_lvol_set_parent *params)
{
	return change_by(call, params->lvol_name, params->parent_name, weft_volume_set_parent);
}

int weft_handle_bdev_lvol_set_parent_bdev(struct weft_rpc_call *call,
					  const struct weft_params_bdev_lvol_set_parent_bdev *params)
{
	struct weft_volume *volume = weft_volume_lookup(params->lvol_name, &call->error);
	struct weft_bdev *parent = volume ? weft_bdev_lookup(params->parent_name, &call->error) : NULL;

	return parent ? weft_volume_set_parent_bdev(volume, parent, &call->error) : call->error.code;
}

int weft_handle_bdev_lvol_resize(struct weft_rpc_call *call,
				 const struct weft_params_bdev_lvol_resize *params)
{
	struct weft_volume *volume = weft_volume_lookup(params->name, &call->error);
	uint64_t size_bytes = params->size;

	if (!volume || read_size(call, params->size_in_mib, &size_bytes))
		return call->error.code;
	return weft_volume_resize(volume, size_bytes, &call->error);
}

int weft_handle_bdev_lvol_rename(struct weft_rpc_call *call,
				 const struct weft_params_bdev_lvol_rename *params)
{
	struct weft_volume *volume = weft_volume_lookup(params->old_name, &call->error);

	return volume ? weft_volume_rename(volume, params->new_name, &call->error) : call->error.code;
}

/* A degraded volume has no bdev whose removal would end the wait of what stood on it. */
static int delete_volume(struct weft_volume *volume, struct weft_error *error)
{
	const struct weft_volume_info info = weft_volume_get_info(volume);
	char name[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&info.uuid, name);
	if (weft_volume_delete(volume, error))
		return error->code;

	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, name);

	if (!weft_bdev_find(name) && !weft_object_has_record(&key))
		weft_model_remove(weft_object_find(&key), WEFT_REMOVAL_DELETED);
	return 0;
}

int weft_handle_bdev_lvol_delete(struct weft_rpc_call *call,
				 const struct weft_params_bdev_lvol_delete *params)
{
	return change(call, params->name, delete_volume);
}
