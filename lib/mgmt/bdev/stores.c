/* The methods for volume stores. */
#include "mgmt/bdev/stores.h"

#include <errno.h>

#include "bdev/backend.h"
#include "bdev/raid/record.h"
#include "bdev/volume/spdk_store.h"
#include "mgmt/bdev/bdevs.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/trust.h"
#include "rpc/write.h"
#include "util/log.h"

struct weft_store *weft_store_lookup(const char *uuid, const char *name, struct weft_error *error)
{
	struct weft_store *store = NULL;
	struct weft_uuid parsed;

	if (!uuid == !name) {
		weft_fail(error, -EINVAL, "give the store's UUID or its name%s", uuid ? ", not both" : "");
		return NULL;
	}
	if (name)
		store = weft_store_find(name);
	else if (weft_uuid_parse(&parsed, uuid))
		store = weft_store_find_by_uuid(&parsed);
	if (!store)
		weft_fail(error, -ENODEV,
			  "no store '%.64s' is open; bdev_lvol_get_lvstores lists them, and bdev_examine "
			  "opens one%s",
			  name ?: uuid, weft_bases_hint().text);
	return store;
}

/*
 * Runs a step on a bdev, which is held meanwhile, and then brings up to date what is saved of it and whether
 * it is trusted.
 */
static int work_on_base(struct weft_rpc_call *call, const char *name,
			int (*step)(struct weft_rpc_call *call, struct weft_bdev *base))
{
	struct weft_bdev *base = weft_bdev_lookup(name, &call->error);
	struct weft_error failure;

	if (!base)
		return call->error.code;
	weft_bdev_hold(base);

	int rc = step(call, base);

	name = weft_bdev_get_info(base)->name;
	weft_base_refresh(name);
	/* The step stands all the same. A disk that has borne a store is left with hosts' data all over it.
	 */
	if (rc == 0 && (weft_store_on(base) ? weft_trust_grant : weft_trust_withdraw)(name, &failure))
		weft_log(WEFT_LOG_WARNING, "could not record whether bdev %s is to be examined: %s", name,
			 failure.text);
	weft_bdev_release(base);
	return rc;
}

static int check_no_superblock(struct weft_bdev *base, struct weft_error *error)
{
	const char *name = weft_bdev_get_info(base)->name;
	struct weft_raid_record record;
	struct weft_error cause;
	int rc = weft_bdev_is_open(base) ? -ENOENT : weft_raid_record_read(&record, base, &cause);

	if (rc == 0)
		weft_fail(&cause, 0, "bdev %s bears the superblock of array %s", name, record.name);
	if (rc == 0 || rc == -EILSEQ || rc == -ENOTSUP)
		return weft_fail(error, -EEXIST, "%.600s; bdev_raid_wipe_superblock erases that", cause.text);
	return rc == -ENOENT ? 0 : (*error = cause).code;
}

static int create(struct weft_rpc_call *call, struct weft_bdev *base)
{
	const struct weft_params_bdev_lvol_create_lvstore *params = call->params;
	const struct weft_store_opts opts = { params->lvs_name, params->cluster_sz, params->clear_method };

	if (weft_base_trouble(base))
		return weft_fail(&call->error, -EEXIST, "bdev %.64s bears %s", params->bdev_name,
				 weft_base_trouble(base));
	if (check_no_superblock(base, &call->error))
		return call->error.code;

	const struct weft_store *store = weft_store_create(base, &opts, &call->error);

	if (!store && call->error.code == -EEXIST && !weft_store_find(params->lvs_name)) {
		const struct weft_error cause = call->error;

		return weft_fail(&call->error, -EEXIST,
				 "%.500s; bdev_examine opens it, and bdev_lvol_wipe_lvstore erases it",
				 cause.text);
	}
	if (!store)
		return call->error.code;

	const struct weft_store_info info = weft_store_get_info(store);

	weft_json_put_uuid(&call->result, NULL, &info.uuid);
	return 0;
}

int weft_handle_bdev_lvol_create_lvstore(struct weft_rpc_call *call,
					 const struct weft_params_bdev_lvol_create_lvstore *params)
{
	return work_on_base(call, params->bdev_name, create);
}

/* Gives up the guard's claim for a step that makes its own, and puts it back unless the step succeeds. */
static int unguarded(struct weft_rpc_call *call, struct weft_bdev *base,
		     const struct weft_foreign_store *foreign, bool is_dry_run)
{
	if (weft_base_bears_array(base))
		return weft_fail(&call->error, -EBUSY, "bdev %.64s bears %s", weft_bdev_get_info(base)->name,
				 weft_base_trouble(base));

	struct weft_label trouble = weft_base_unguard(base);
	int rc = foreign ? weft_store_import(base, foreign, is_dry_run, &call->error)
			 : weft_store_wipe(base, &call->error);

	if (trouble.text[0] && (rc || is_dry_run))
		weft_base_guard(base, trouble.text, &(struct weft_error){ 0 });
	return rc;
}

static void write_foreign(struct weft_buffer *out, const struct weft_foreign_store *foreign, bool is_imported)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_uuid(out, "uuid", &foreign->uuid);
	weft_json_put_string(out, "name", foreign->name);
	weft_json_put_uint(out, "cluster_size", foreign->cluster_bytes);
	weft_json_put_bool(out, "imported", is_imported);
	weft_json_begin_array(out, "lvols");
	for (unsigned i = 0; i < foreign->volume_count; i++) {
		const struct weft_foreign_volume *volume = &foreign->volumes[i];
		uint64_t allocated = 0;

		for (uint64_t cluster = 0; cluster < volume->cluster_count; cluster++)
			allocated += volume->clusters[cluster] != 0;
		weft_json_begin_object(out, NULL);
		weft_json_put_uuid(out, "uuid", &volume->uuid);
		weft_json_put_string(out, "name", volume->name);
		weft_json_put_uint(out, "size", volume->cluster_count * foreign->cluster_bytes);
		weft_json_put_bool(out, "is_thin_provisioned", volume->is_thin);
		weft_json_put_bool(out, "is_snapshot", volume->is_snapshot);
		weft_json_put_uint(out, "num_allocated_clusters", allocated);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	weft_json_end_object(out);
}

/* No host may write the base between the reading and the import, so a guard has it meanwhile. */
static int import(struct weft_rpc_call *call, struct weft_bdev *base)
{
	const struct weft_params_bdev_lvol_import_lvstore *params = call->params;
	bool was_guarded = weft_base_trouble(base);

	if (!was_guarded && weft_base_guard(base, "a store that is being imported", &call->error))
		return call->error.code;

	uint64_t turn = weft_base_guard_number(base);
	struct weft_foreign_store *foreign = weft_spdk_store_read(base, &call->error);
	int rc = foreign ? 0 : call->error.code;

	if (weft_base_guard_number(base) != turn)
		rc = weft_fail(&call->error, -EBUSY, "another call has changed bdev %s meanwhile: try again",
			       params->bdev_name);
	else if (!was_guarded)
		weft_base_unguard(base);
	if (foreign && rc == 0 && (rc = unguarded(call, base, foreign, params->dry_run)) == 0)
		write_foreign(&call->result, foreign, !params->dry_run);
	weft_spdk_store_free(foreign);
	return rc;
}

int weft_handle_bdev_lvol_import_lvstore(struct weft_rpc_call *call,
					 const struct weft_params_bdev_lvol_import_lvstore *params)
{
	return work_on_base(call, params->bdev_name, import);
}

static int wipe(struct weft_rpc_call *call, struct weft_bdev *base)
{
	return unguarded(call, base, NULL, false);
}

int weft_handle_bdev_lvol_wipe_lvstore(struct weft_rpc_call *call,
				       const struct weft_params_bdev_lvol_wipe_lvstore *params)
{
	return work_on_base(call, params->bdev_name, wipe);
}

static int delete_store(struct weft_rpc_call *call, struct weft_bdev *base)
{
	return weft_store_delete(weft_store_on(base), &call->error);
}

int weft_handle_bdev_lvol_delete_lvstore(struct weft_rpc_call *call,
					 const struct weft_params_bdev_lvol_delete_lvstore *params)
{
	const struct weft_store *store = weft_store_lookup(params->uuid, params->lvs_name, &call->error);

	return store ? work_on_base(call, weft_bdev_get_info(weft_store_get_info(store).base)->name,
				    delete_store)
		     : call->error.code;
}

int weft_handle_bdev_lvol_rename_lvstore(struct weft_rpc_call *call,
					 const struct weft_params_bdev_lvol_rename_lvstore *params)
{
	struct weft_store *store = weft_store_lookup(NULL, params->old_name, &call->error);

	return store ? weft_store_rename(store, params->new_name, &call->error)
		     : (call->error.code = -ENOENT);
}

int weft_handle_bdev_lvol_grow_lvstore(struct weft_rpc_call *call,
				       const struct weft_params_bdev_lvol_grow_lvstore *params)
{
	struct weft_store *store = weft_store_lookup(params->uuid, params->lvs_name, &call->error);

	return store ? weft_store_grow(store, &call->error) : call->error.code;
}

static void write_store(struct weft_buffer *out, const struct weft_store *store)
{
	const struct weft_store_info info = weft_store_get_info(store);

	weft_json_begin_object(out, NULL);
	weft_json_put_uuid(out, "uuid", &info.uuid);
	weft_json_put_string(out, "name", info.name);
	weft_json_put_string(out, "base_bdev", weft_bdev_get_info(info.base)->name);
	weft_json_put_uint(out, "total_data_clusters", info.total_clusters);
	weft_json_put_uint(out, "free_clusters", info.free_clusters);
	weft_json_put_uint(out, "block_size", info.block_size);
	weft_json_put_uint(out, "cluster_size", info.cluster_bytes);
	weft_json_put_uint(out, "max_growable_size", info.max_bytes);
	weft_json_put_bool(out, "read_only", info.read_only);
	weft_json_put_uint(out, "num_lvols", info.volumes);
	weft_json_put_uint(out, "written_bytes", info.written_bytes);
	weft_json_put_uint(out, "reserved_bytes", info.reserved_bytes);
	weft_json_put_uint(out, "provisioned_bytes", info.provisioned_bytes);
	weft_json_put_uint(out, "refused_writes", info.refused_writes);
	weft_json_put_uint(out, "damaged_lvols", info.damaged_volumes);
	weft_json_end_object(out);
}

int weft_handle_bdev_lvol_get_lvstores(struct weft_rpc_call *call,
				       const struct weft_params_bdev_lvol_get_lvstores *params)
{
	const struct weft_store *only = NULL;

	if ((params->uuid || params->lvs_name) &&
	    !(only = weft_store_lookup(params->uuid, params->lvs_name, &call->error)))
		return call->error.code;
	weft_json_begin_array(&call->result, NULL);
	for (const struct weft_store *store = NULL; (store = weft_store_next(store));) {
		if (!only || store == only)
			write_store(&call->result, store);
	}
	weft_json_end_array(&call->result);
	return 0;
}
