#include "bdev/volume/import.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/load.h"

enum {
	FOREIGN_PAGE_BYTES = 4096,
};

struct import {
	struct weft_home_call call;
	struct weft_loader loader;
	const struct weft_foreign_store *foreign;
};

static uint64_t chunks_in(const struct weft_store *store, uint64_t clusters)
{
	return clusters * store->geometry.cluster_chunks;
}

static int check_size(const struct weft_store *store, const struct weft_foreign_store *foreign,
		      struct weft_error *error)
{
	uint64_t most = WEFT_CHUNKS_MAX / store->geometry.cluster_chunks, largest = foreign->cluster_count;

	for (unsigned i = 0; i < foreign->volume_count; i++)
		largest = WEFT_MAX(largest, foreign->volumes[i].cluster_count);
	if (largest > most || foreign->volume_count > WEFT_STORE_VOLUMES_MAX)
		return weft_fail(error, -EINVAL,
				 "store %s is beyond weft's limits, which are %d volumes, and %" PRIu64
				 " clusters of that size for the store and for each volume",
				 foreign->name, WEFT_STORE_VOLUMES_MAX, most);
	if (foreign->metadata_clusters >= foreign->cluster_count ||
	    weft_store_offset(store, chunks_in(store, foreign->metadata_clusters)) < WEFT_SUPERS_BYTES)
		return weft_fail(error, -ENOSPC,
				 "store %s has no data clusters, or less than the %d bytes before them that "
				 "weft needs",
				 foreign->name, WEFT_SUPERS_BYTES);
	return 0;
}

static struct weft_layer_record describe(const struct weft_store *store,
					 const struct weft_foreign_store *foreign, unsigned index)
{
	const struct weft_foreign_volume *volume = &foreign->volumes[index];
	const struct weft_foreign_volume *parent =
		volume->parent < 0 ? volume : &foreign->volumes[volume->parent];
	struct weft_layer_record record = {
		.id = index + 1,
		.parent = (uint32_t)(volume->parent + 1),
		.origin = (uint32_t)(volume->parent + 1),
		.size_chunks = (uint32_t)chunks_in(store, volume->cluster_count),
		.inherited_chunks =
			(uint32_t)chunks_in(store, WEFT_MIN(volume->cluster_count, parent->cluster_count)),
		.flags = (volume->is_thin ? WEFT_LAYER_THIN : 0) |
			 (volume->is_read_only ? WEFT_LAYER_READ_ONLY : 0) |
			 (volume->is_snapshot ? WEFT_LAYER_SNAPSHOT | WEFT_LAYER_READ_ONLY : 0),
		.clear_method = volume->clear_method,
		.order = index + 1,
		.uuid = volume->uuid,
		.outside_parent = volume->outside_parent,
	};

	memcpy(record.name, volume->name, strnlen(volume->name, WEFT_STORE_NAME_MAX));
	return record;
}

static int map_cluster(struct weft_loader *loader, struct weft_layer *layer, uint32_t first, uint32_t place)
{
	const struct weft_geometry *geometry = &loader->store->geometry;

	for (uint32_t i = 0; i < geometry->cluster_chunks;) {
		bool is_span = (first + i) % WEFT_SPAN_CHUNKS == 0 &&
			       geometry->cluster_chunks - i >= WEFT_SPAN_CHUNKS;

		if (weft_load_item(loader, layer,
				   (struct weft_map_item){ first + i, place + i, geometry->all_blocks },
				   is_span))
			return loader->error->code;
		i += is_span ? WEFT_SPAN_CHUNKS : 1;
	}
	return 0;
}

static int make_layers(struct import *import)
{
	struct weft_loader *loader = &import->loader;
	struct weft_store *store = loader->store;

	for (unsigned i = 0; i < import->foreign->volume_count; i++) {
		const struct weft_foreign_volume *volume = &import->foreign->volumes[i];
		struct weft_layer_record record = describe(store, import->foreign, i);

		if (weft_load_layer_record(loader, &record))
			return loader->error->code;
		for (uint64_t j = 0; j < volume->cluster_count; j++) {
			if (volume->clusters[j] &&
			    map_cluster(loader, store->catalog.layers[record.id],
					(uint32_t)chunks_in(store, j),
					(uint32_t)chunks_in(store, volume->clusters[j])))
				return loader->error->code;
		}
	}
	if (weft_load_finish(loader))
		return loader->error->code;
	return loader->has_loss ? weft_load_refuse(loader, "its volumes contradict each other") : 0;
}

static bool holds_old_metadata(const struct import *import, uint32_t chunk)
{
	uint64_t pages = import->loader.store->geometry.chunk_bytes / FOREIGN_PAGE_BYTES;

	for (uint64_t page = chunk * pages; page < (chunk + 1) * pages; page++) {
		if (import->foreign->metadata_in_use[page / 8] >> page % 8 & 1)
			return true;
	}
	return false;
}

/* Keeps the first checkpoint out of what SPDK would need, if the import were cut short. */
static int keep_old_metadata(const struct import *import, bool keeps)
{
	struct weft_store *store = import->loader.store;
	struct weft_space *space = &store->space;

	for (uint32_t chunk = WEFT_SUPERS_BYTES / store->geometry.chunk_bytes; chunk < space->metadata_chunks;
	     chunk++) {
		if (!holds_old_metadata(import, chunk))
			continue;
		if (!keeps)
			weft_bitmap_give(&space->bitmap, chunk, 1);
		else if (weft_bitmap_take(&space->bitmap, chunk, 1))
			return weft_fail(import->loader.error, -ENOMEM, "no memory for a volume store");
	}
	/* Free clusters are the last resort: SPDK would show what they hold to a thin volume. */
	space->metadata_end = keeps ? space->metadata_chunks : space->bitmap.total;
	return 0;
}

static void release_old_metadata(struct weft_home_call *call)
{
	keep_old_metadata(weft_container_of(call, struct import, call), false);
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

static int prepare(struct import *import, struct weft_error *error)
{
	const struct weft_foreign_store *foreign = import->foreign;
	struct weft_store *store = import->loader.store;

	if (weft_geometry_init(&store->geometry, foreign->block_size, foreign->cluster_bytes,
			       weft_bdev_get_info(store->base), error) ||
	    check_size(store, foreign, error) ||
	    weft_store_identify(store, foreign->name, &foreign->uuid, error))
		return error->code;
	if (!weft_space_resize(store, (uint32_t)chunks_in(store, foreign->cluster_count),
			       (uint32_t)chunks_in(store, foreign->metadata_clusters)))
		return weft_fail(error, -ENOMEM, "no memory for a volume store");
	store->clear_method = WEFT_CLEAR_UNMAP;
	weft_admin_unlock();

	int status = make_layers(import) ?: keep_old_metadata(import, true);

	weft_admin_lock();
	if (status)
		return status;

	int64_t lack = WEFT_MAX(-weft_space_free(store, 0, 0), weft_space_lack_for_checkpoint(store));

	if (lack > 0)
		return weft_fail(error, -ENOSPC,
				 "store %s lacks %" PRIu64
				 " KiB for weft's metadata: free that much with SPDK first",
				 foreign->name, weft_store_offset(store, (uint64_t)lack) >> 10);
	return weft_store_make_volumes(store, error);
}

int weft_store_import(struct weft_bdev *base, const struct weft_foreign_store *foreign, bool is_dry_run,
		      struct weft_error *error)
{
	static const struct weft_store_open_opts opts = { 0 };
	struct weft_store *store = weft_store_begin(base, is_dry_run, error);
	struct import import = { .loader = { .store = store, .opts = &opts, .error = error },
				 .foreign = foreign };

	if (!store)
		return error->code;

	int status = prepare(&import, error);

	if (status == 0 && !is_dry_run && store->is_read_only)
		status = weft_fail(error, -EROFS, "bdev %s is read-only", weft_bdev_get_info(base)->name);
	if (status == 0 && !is_dry_run)
		status = weft_store_write_first_checkpoint(store, error);
	if (status || is_dry_run) {
		weft_store_discard(store);
		return status;
	}
	weft_home_call(store, &import.call, release_old_metadata);
	return weft_store_publish(store, error) ? 0 : error->code;
}
