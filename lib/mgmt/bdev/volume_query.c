/* Describing volumes, and the differences between them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/stores.h"
#include "rpc/write.h"

static bool owns(const struct weft_bdev *bdev)
{
	return weft_volume_of(bdev);
}

static void write_clones(struct weft_buffer *out, const struct weft_volume *volume)
{
	const struct weft_volume *clone = weft_volume_next_clone(volume, NULL);

	if (!clone)
		return;
	weft_json_begin_array(out, "clones");
	for (; clone; clone = weft_volume_next_clone(volume, clone))
		weft_json_put_string(out, NULL, weft_volume_get_info(clone).name);
	weft_json_end_array(out);
}

static void describe(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_volume *volume = weft_volume_of(bdev);
	const struct weft_volume_info info = weft_volume_get_info(volume);
	const struct weft_store_info store = weft_store_get_info(info.store);

	weft_json_begin_object(out, "lvol");
	weft_json_put_uuid(out, "lvol_store_uuid", &store.uuid);
	weft_json_put_string(out, "base_bdev", weft_bdev_get_info(store.base)->name);
	weft_json_put_bool(out, "thin_provision", info.is_thin);
	weft_json_put_uint(out, "num_allocated_clusters", info.allocated_clusters);
	weft_json_put_bool(out, "snapshot", info.is_snapshot);
	weft_json_put_bool(out, "clone", info.parent);
	if (info.parent)
		weft_json_put_string(out, "base_snapshot", weft_volume_get_info(info.parent).name);
	write_clones(out, volume);
	weft_json_put_bool(out, "esnap_clone", !weft_uuid_is_zero(&info.outside_parent));
	if (!weft_uuid_is_zero(&info.outside_parent))
		weft_json_put_uuid(out, "external_snapshot_name", &info.outside_parent);
	weft_json_end_object(out);
}

const struct weft_bdev_kind weft_volume_kind = {
	.owns = owns,
	.delete_method = &weft_method_bdev_lvol_delete,
	.describe = describe,
};

static void write_volume(struct weft_buffer *out, const struct weft_store_info *store,
			 const struct weft_volume *volume)
{
	const struct weft_volume_info info = weft_volume_get_info(volume);
	const struct weft_uuid parent =
		info.parent ? weft_volume_get_info(info.parent).uuid : info.outside_parent;
	char alias[sizeof(store->name) + sizeof(info.name)];

	snprintf(alias, sizeof(alias), "%s/%s", store->name, info.name);
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "alias", alias);
	weft_json_put_uuid(out, "uuid", &info.uuid);
	weft_json_put_string(out, "name", info.name);
	weft_json_put_bool(out, "is_thin_provisioned", info.is_thin);
	weft_json_put_bool(out, "is_snapshot", info.is_snapshot);
	weft_json_put_bool(out, "is_clone", info.parent);
	weft_json_put_bool(out, "is_esnap_clone", !weft_uuid_is_zero(&info.outside_parent));
	weft_json_put_bool(out, "is_degraded", !info.bdev);
	weft_json_put_uint(out, "num_allocated_clusters", info.allocated_clusters);
	weft_json_begin_object(out, "lvs");
	weft_json_put_string(out, "name", store->name);
	weft_json_put_uuid(out, "uuid", &store->uuid);
	weft_json_end_object(out);
	weft_json_put_uint(out, "size", info.size_bytes);
	weft_json_put_uint(out, "written_bytes", info.written_bytes);
	weft_json_put_bool(out, "is_read_only", info.is_read_only);
	weft_json_put_bool(out, "is_damaged", info.is_damaged);
	if (!weft_uuid_is_zero(&parent))
		weft_json_put_uuid(out, "parent", &parent);
	weft_json_end_object(out);
}

int weft_handle_bdev_lvol_get_lvols(struct weft_rpc_call *call,
				    const struct weft_params_bdev_lvol_get_lvols *params)
{
	const struct weft_store *only = NULL;

	if ((params->lvs_uuid || params->lvs_name) &&
	    !(only = weft_store_lookup(params->lvs_uuid, params->lvs_name, &call->error)))
		return call->error.code;
	weft_json_begin_array(&call->result, NULL);
	for (const struct weft_store *store = NULL; (store = weft_store_next(store));) {
		if (only && store != only)
			continue;

		const struct weft_store_info info = weft_store_get_info(store);

		for (const struct weft_volume *volume = NULL; (volume = weft_volume_next(store, volume));)
			write_volume(&call->result, &info, volume);
	}
	weft_json_end_array(&call->result);
	return 0;
}

static void write_ranges(struct weft_buffer *out, const struct weft_volume_changes *changes)
{
	weft_json_begin_array(out, "ranges");
	for (size_t i = 0; i < changes->count; i++) {
		weft_json_begin_object(out, NULL);
		weft_json_put_uint(out, "offset", changes->ranges[i].offset_bytes);
		weft_json_put_uint(out, "length", changes->ranges[i].length_bytes);
		weft_json_put_bool(out, "zero", changes->ranges[i].is_zero);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

int weft_handle_bdev_lvol_get_changes(struct weft_rpc_call *call,
				      const struct weft_params_bdev_lvol_get_changes *params)
{
	struct weft_volume *newer = weft_volume_lookup(params->name, &call->error);
	struct weft_volume_changes changes = { .offset_bytes = params->offset, .capacity = params->limit };
	struct weft_buffer *out = &call->result;

	if (!newer || (params->since && !(changes.older = weft_volume_lookup(params->since, &call->error))))
		return call->error.code;
	if (!(changes.ranges = calloc(changes.capacity, sizeof(*changes.ranges))))
		return weft_fail(&call->error, -ENOMEM, "there is no memory for the list: lower the limit");

	const struct weft_volume_info info = weft_volume_get_info(newer);
	const struct weft_uuid since = weft_volume_get_info(changes.older ?: newer).uuid;
	int rc = weft_volume_list_changes(newer, &changes, &call->error);

	if (rc == 0) {
		weft_json_begin_object(out, NULL);
		weft_json_put_uuid(out, "uuid", &info.uuid);
		if (params->since)
			weft_json_put_uuid(out, "since", &since);
		weft_json_put_uint(out, "size", info.size_bytes);
		write_ranges(out, &changes);
		if (changes.offset_bytes < info.size_bytes)
			weft_json_put_uint(out, "next_offset", changes.offset_bytes);
		weft_json_end_object(out);
	}
	free(changes.ranges);
	return rc;
}
