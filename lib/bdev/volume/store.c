/* The calls that concern a whole store. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/load.h"
#include "bdev/volume/raw.h"
#include "bdev/volume/transaction.h"

/* The whole clusters of the base, up to the limit. */
static uint32_t usable_chunks(const struct weft_store *store)
{
	uint32_t step = store->geometry.cluster_chunks;

	return (uint32_t)(WEFT_MIN(weft_bdev_size_bytes(store->base) / store->geometry.chunk_bytes,
				   WEFT_CHUNKS_MAX) /
			  step * step);
}

struct weft_store_info weft_store_get_info(const struct weft_store *store)
{
	const struct weft_geometry *geometry = &store->geometry;
	const struct weft_space *space = &store->space;
	struct weft_store_info info = {
		.uuid = store->uuid,
		.base = store->base,
		.block_size = 1U << geometry->sector_shift,
		.cluster_bytes = geometry->cluster_chunks * geometry->chunk_bytes,
		.clear_method = store->clear_method,
		.read_only = store->is_read_only,
		.volumes = store->volume_count,
		.total_clusters = weft_counter_get(&space->shown_total) / geometry->cluster_chunks,
		.free_clusters = weft_counter_get(&space->shown_free) / geometry->cluster_chunks,
		.max_bytes = weft_store_offset(store, geometry->most_chunks),
		.written_bytes = weft_store_offset(store, weft_counter_get(&space->shown_written)),
		.reserved_bytes = weft_store_offset(store, weft_counter_get(&space->shown_reserved)),
		.refused_writes = weft_counter_get(&space->refused_writes),
	};

	memcpy(info.name, store->name, sizeof(info.name));
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		info.damaged_volumes += volume->is_damaged;
		if (!(volume->record.flags & WEFT_LAYER_READ_ONLY))
			info.provisioned_bytes += weft_store_offset(store, volume->record.size_chunks);
	}
	return info;
}

/* ---- Creating and opening ---- */

static bool has_open_log(struct weft_store *store, void *arg)
{
	return !store->log.is_closed;
}

int weft_store_write_first_checkpoint(struct weft_store *store, struct weft_error *error)
{
	struct weft_super_block *super = &store->checkpoint.super;

	memcpy(super->signature, WEFT_STORE_SIGNATURE, WEFT_SIGNATURE_BYTES);
	memcpy(store->catalog.store_name, store->name, sizeof(store->name));
	super->version = WEFT_STORE_VERSION;
	super->uuid = store->uuid;
	super->sector_bytes = 1U << store->geometry.sector_shift;
	super->cluster_bytes = store->geometry.cluster_chunks * store->geometry.chunk_bytes;
	super->clear_method = store->clear_method;
	weft_home_start(store);
	return weft_store_fail(store, weft_home_await(store, has_open_log, NULL, 0), error);
}

static int check_unsigned(struct weft_bdev *base, struct weft_error *error)
{
	enum weft_store_signature signature;

	if (weft_store_probe(base, &signature, error))
		return error->code;
	if (signature == WEFT_SIGNATURE_NONE)
		return 0;
	return weft_fail(error, -EEXIST,
			 "bdev %s already holds a volume store that %s wrote, which would be destroyed",
			 weft_bdev_get_info(base)->name, signature == WEFT_SIGNATURE_SPDK ? "SPDK" : "weft");
}

static int format(struct weft_store *store, const struct weft_store_opts *opts, struct weft_error *error)
{
	const struct weft_bdev_info *base = weft_bdev_get_info(store->base);
	struct weft_uuid uuid;

	weft_uuid_generate(&uuid);
	if (store->is_read_only)
		return weft_fail(error, -EROFS, "bdev %s is read-only", base->name);
	if (weft_geometry_init(&store->geometry, base->block_size,
			       opts->cluster_bytes ?: WEFT_STORE_CLUSTER_BYTES, base, error) ||
	    weft_store_identify(store, opts->name, &uuid, error) || check_unsigned(store->base, error))
		return error->code;

	uint32_t total = usable_chunks(store), metadata = weft_space_metadata_for(&store->geometry, total);

	if (total <= metadata)
		return weft_fail(
			error, -ENOSPC,
			"bdev %s has %" PRIu64 " bytes, but a store with that cluster size needs %" PRIu64,
			base->name, weft_bdev_size_bytes(store->base),
			weft_store_offset(store, (uint64_t)metadata + store->geometry.cluster_chunks));
	if (!weft_space_resize(store, total, metadata))
		return weft_fail(error, -ENOMEM, "no memory for a volume store");
	store->clear_method = opts->clear_method ?: WEFT_CLEAR_UNMAP;
	return weft_store_clear_base(store, error) ?: weft_store_write_first_checkpoint(store, error);
}

struct weft_store *weft_store_create(struct weft_bdev *base, const struct weft_store_opts *opts,
				     struct weft_error *error)
{
	struct weft_store *store = weft_store_begin(base, false, error);

	if (!store)
		return NULL;
	return format(store, opts, error) ? weft_store_discard(store) : weft_store_publish(store, error);
}

struct weft_store *weft_store_open(struct weft_bdev *base, const struct weft_store_open_opts *opts,
				   struct weft_error *error)
{
	struct weft_store *store = weft_store_begin(base, opts->read_only, error);

	if (!store)
		return NULL;
	if (weft_store_load(store, opts, error) ||
	    weft_store_identify(store, store->catalog.store_name, &store->checkpoint.super.uuid, error) ||
	    weft_store_make_volumes(store, error))
		return weft_store_discard(store);
	weft_home_start(store);
	return weft_store_publish(store, error);
}

/* ---- Changing ---- */

int weft_store_delete(struct weft_store *store, struct weft_error *error)
{
	if (weft_store_begin_turn(store, error))
		return error->code;
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (weft_volume_check_deletable(volume, error)) {
			weft_store_end_turn(store);
			return error->code;
		}
	}
	weft_store_close(store, WEFT_REMOVAL_DELETED);

	int status = weft_erase_signatures(store->base, error) ?: weft_store_clear_base(store, error);

	weft_store_destroy(store);
	return status;
}

static int plan_nothing(struct weft_transaction *transaction, struct weft_error *error)
{
	return 0;
}

static int rename_store(struct weft_store *store, const char *name, struct weft_error *error)
{
	struct weft_transaction transaction = { .plan = plan_nothing, .new_store_name = name };

	if (strcmp(store->name, name) == 0)
		return 0;
	if (weft_store_check_name(store, name, error))
		return error->code;
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (weft_bdev_check_name(weft_alias_of(name, volume->record.name).text, error))
			return error->code;
	}
	store->next_name = name;

	int status = weft_transaction_commit(store, &transaction, error);

	store->next_name = NULL;
	if (!transaction.has_taken_effect)
		return status;
	weft_store_set_name(store, name);
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link)
		weft_volume_update_bdev(volume);
	return status;
}

int weft_store_rename(struct weft_store *store, const char *name, struct weft_error *error)
{
	if (weft_store_begin_turn(store, error))
		return error->code;

	int status = rename_store(store, name, error);

	weft_store_end_turn(store);
	return status;
}

/* No record may name the new chunks before a super block does, so the log is closed until then. */
static void take_in_growth(struct weft_home_call *call)
{
	struct weft_store *store = call->store;
	uint32_t total = usable_chunks(store), gained = total - store->space.bitmap.total;
	uint32_t metadata =
		WEFT_MAX(weft_space_metadata_for(&store->geometry, total), store->space.metadata_chunks);

	if (total <= store->space.bitmap.total) {
		weft_home_return(call, WEFT_NVME_SUCCESS);
		return;
	}
	store->log.is_closed = true;
	weft_store_wake(store);
	weft_home_return(call, weft_space_resize(store, total,
						 WEFT_MIN(metadata, store->space.metadata_chunks + gained))
				       ? WEFT_NVME_SUCCESS
				       : WEFT_NVME_INTERNAL_ERROR);
}

int weft_store_grow(struct weft_store *store, struct weft_error *error)
{
	struct weft_home_call call;

	if (weft_store_begin_turn(store, error))
		return error->code;

	uint16_t status = weft_home_await(store, has_open_log, NULL, 0)
		?: weft_home_call(store, &call, take_in_growth) ?: weft_home_await(store, has_open_log, NULL, 0);
	int code = weft_store_fail(store, status, error);

	weft_store_end_turn(store);
	return code;
}

static bool has_settled(struct weft_store *store, void *arg)
{
	weft_sweep_all_covered(store);
	if (!weft_sweep_is_done(&store->sweep) || store->log.is_closed)
		return false;
	if (weft_reclaim_is_done(&store->reclaim) && weft_log_is_sealed(&store->log))
		return store->checkpoint.step == WEFT_CHECKPOINT_NONE;
	weft_store_hurry(store);
	return false;
}

int weft_store_settle(struct weft_store *store, struct weft_error *error)
{
	if (store->is_read_only)
		return 0;
	store->holds++;

	int status = weft_store_fail(store, weft_home_await(store, has_settled, NULL, 0), error);

	weft_store_release(store);
	return status;
}
