/* Reads the super block and the checkpoint. */
#include "bdev/volume/load.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/blocking.h"

static const char *const copy_names[WEFT_COPIES] = { "first", "second" };

/* ---- The super block ---- */

enum super_state {
	SUPER_UNREADABLE,
	SUPER_UNSIGNED,
	SUPER_DAMAGED,
	SUPER_SOUND,
};

static enum super_state read_super(struct weft_loader *loader, unsigned copy, struct weft_super_block *super)
{
	struct weft_bdev_io io = { .op = WEFT_BDEV_READ,
				   .lba = copy * WEFT_SUPER_STRIDE_BYTES /
					  weft_bdev_get_info(loader->store->base)->block_size,
				   .blocks = 1 };

	if (weft_load_submit(loader, &io)) {
		loader->has_read_error = true;
		return SUPER_UNREADABLE;
	}
	memcpy(super, loader->region->base, sizeof(*super));
	if (memcmp(super->signature, WEFT_STORE_SIGNATURE, WEFT_SIGNATURE_BYTES) != 0)
		return SUPER_UNSIGNED;
	return super->crc == weft_super_crc(super) ? SUPER_SOUND : SUPER_DAMAGED;
}

static int choose_super(struct weft_loader *loader, struct weft_super_block *chosen)
{
	struct weft_super_block supers[WEFT_COPIES];
	enum super_state states[WEFT_COPIES];

	for (unsigned copy = 0; copy < WEFT_COPIES; copy++)
		states[copy] = read_super(loader, copy, &supers[copy]);
	if (states[0] != SUPER_SOUND && states[1] != SUPER_SOUND)
		return weft_load_refuse(loader, "neither of its super blocks %s",
					loader->has_read_error ? "can be read and is sound" : "is sound");
	/* Something else may have taken the disk over, which a repair would destroy. */
	if (states[0] == SUPER_UNSIGNED && !loader->opts->thorough)
		return weft_load_refuse(loader,
					"its first super block has been overwritten; if the disk is still "
					"this store's, lvol_check --repair restores it");
	for (unsigned copy = 0; copy < WEFT_COPIES; copy++) {
		if (states[copy] != SUPER_SOUND)
			weft_load_report(loader, false, "the %s copy of the super block is damaged",
					 copy_names[copy]);
	}
	/* The first is written first, so it is never the older. */
	*chosen = supers[states[0] != SUPER_SOUND];
	return 0;
}

static bool is_sensible(const struct weft_super_block *super, const struct weft_geometry *geometry)
{
	uint64_t log_bytes = (uint64_t)super->log_chunks * geometry->chunk_bytes;
	uint64_t pages = (uint64_t)super->catalog_pages + super->map_pages;

	return super->name[0] && !super->name[WEFT_STORE_NAME_MAX] && !weft_uuid_is_zero(&super->uuid) &&
	       super->clear_method <= WEFT_CLEAR_WRITE_ZEROES && log_bytes >= WEFT_LOG_BYTES_MIN &&
	       log_bytes <= WEFT_LOG_BYTES_MAX && super->metadata_chunks < super->total_chunks &&
	       super->log_chunks < super->total_chunks / WEFT_COPIES && super->map_pages &&
	       pages < WEFT_INDEX_PAGE &&
	       pages >> geometry->chunk_shift < super->total_chunks / WEFT_COPIES &&
	       super->log_start <= super->log_sealed && super->log_sealed < INT64_MAX;
}

static int adopt_super(struct weft_loader *loader)
{
	struct weft_store *store = loader->store;
	const struct weft_super_block *super = &store->checkpoint.super;
	const struct weft_bdev_info *base = weft_bdev_get_info(store->base);
	uint64_t base_bytes = weft_bdev_size_bytes(store->base);

	if (super->version != WEFT_STORE_VERSION)
		return weft_fail(loader->error, -ENOTSUP,
				 "the volume store on bdev %s has format %" PRIu32
				 ", but this release knows only format %d: use a later one",
				 base->name, super->version, WEFT_STORE_VERSION);
	if (weft_geometry_init(&store->geometry, super->sector_bytes, super->cluster_bytes, base,
			       loader->error))
		return loader->error->code;
	if (!is_sensible(super, &store->geometry))
		return weft_load_refuse(loader, "its super block contradicts itself");
	if (weft_store_offset(store, super->total_chunks) > base_bytes)
		return weft_load_refuse(loader, "it has %" PRIu64 " bytes, but the bdev has only %" PRIu64,
					weft_store_offset(store, super->total_chunks), base_bytes);
	store->clear_method = super->clear_method;
	memcpy(store->catalog.store_name, super->name, sizeof(super->name));
	if (!weft_space_resize(store, super->total_chunks, super->metadata_chunks))
		return weft_fail(loader->error, -ENOMEM, "no memory for the volume store on bdev %s",
				 base->name);
	return 0;
}

/* ---- Pages ---- */

/* Some chunks of pages. The second copy is read only when it is wanted. */
struct batch {
	const struct weft_chunk_pair *pairs;
	unsigned count;
	struct weft_loaded_chunks copies[WEFT_COPIES];
};

/* `*page` is NULL if neither copy is sound. */
static int find_page(struct weft_loader *loader, struct batch *batch, size_t offset, size_t size,
		     uint32_t number, const struct weft_page_header **page)
{
	int bad_copy = -1;

	*page = NULL;
	for (unsigned copy = 0; copy < WEFT_COPIES && (!*page || loader->opts->thorough); copy++) {
		if (!batch->copies[copy].bytes &&
		    weft_load_chunks(loader, batch->pairs, NULL, batch->count, copy, &batch->copies[copy]))
			return loader->error->code;

		const struct weft_page_header *header = (void *)(batch->copies[copy].bytes + offset);

		if (header->stamp != loader->store->checkpoint.super.checkpoint_stamp ||
		    header->number != number || header->crc != weft_page_crc(header, size))
			bad_copy = (int)copy;
		else if (!*page)
			*page = header;
	}
	if (*page && bad_copy >= 0)
		weft_load_report(loader, false, "the %s copy of %s page %" PRIu32 " is damaged",
				 copy_names[bad_copy], number & WEFT_INDEX_PAGE ? "index" : "checkpoint",
				 number & ~WEFT_INDEX_PAGE);
	return 0;
}

static int hold_pair(struct weft_loader *loader, struct weft_pair_list *list, struct weft_chunk_pair pair)
{
	struct weft_space *space = &loader->store->space;
	int status = weft_bitmap_take(&space->bitmap, pair.chunk[0], 1)
			     ?: weft_bitmap_take(&space->bitmap, pair.chunk[1], 1);

	if (status == -EEXIST)
		return weft_load_refuse(loader,
					"its index names a chunk twice, or one that it does not have");
	if (status || !weft_pair_list_add(list, pair))
		return weft_fail(loader->error, -ENOMEM, "no memory for the index of a volume store");
	space->metadata_held += WEFT_COPIES;
	return 0;
}

static int read_index_page(struct weft_loader *loader, struct weft_chunk_pair *pair, uint32_t number,
			   struct weft_pair_list *pages, uint64_t *left)
{
	struct weft_store *store = loader->store;
	struct batch batch = { .pairs = pair, .count = 1 };
	const struct weft_page_header *page;

	if (hold_pair(loader, &store->checkpoint.held, *pair) ||
	    find_page(loader, &batch, 0, store->geometry.chunk_bytes, WEFT_INDEX_PAGE | number, &page))
		return loader->error->code;
	if (!page || page->count != WEFT_MIN(*left, weft_pairs_per_index_page(&store->geometry)))
		return weft_load_refuse(loader, "both copies of index page %" PRIu32 " are lost", number);
	for (uint32_t i = 0; i < page->count; i++) {
		bool is_log = store->log.chunks.count < store->checkpoint.super.log_chunks;

		if (hold_pair(loader, is_log ? &store->log.chunks : pages,
			      ((const struct weft_chunk_pair *)(page + 1))[i]))
			return loader->error->code;
	}
	*left -= page->count;
	*pair = page->next_index;
	return 0;
}

static int read_index(struct weft_loader *loader, struct weft_pair_list *pages)
{
	const struct weft_store *store = loader->store;
	const struct weft_super_block *super = &store->checkpoint.super;
	uint64_t left = super->log_chunks + weft_divide_up(super->catalog_pages + super->map_pages,
							   1U << store->geometry.chunk_shift);
	struct weft_chunk_pair pair = super->index;

	for (uint32_t number = 0; left; number++) {
		if (read_index_page(loader, &pair, number, pages, &left))
			return loader->error->code;
	}
	return 0;
}

static int read_catalog_page(struct weft_loader *loader, const struct weft_page_header *page, uint32_t number)
{
	if (!page || page->count > weft_records_per_catalog_page(&loader->store->geometry)) {
		weft_load_report(loader, true,
				 "both copies of page %" PRIu32 " are lost, with the names of some volumes",
				 number);
		return 0;
	}
	for (uint32_t i = 0; i < page->count; i++) {
		if (weft_load_layer_record(loader, (const struct weft_layer_record *)(page + 1) + i))
			return loader->error->code;
	}
	return 0;
}

/* The pages on either side of a gap say what it covered. */
static void mark_gap(struct weft_loader *loader, struct weft_map_key first, struct weft_map_key end)
{
	const struct weft_catalog *catalog = &loader->store->catalog;

	for (uint32_t id = first.layer; id <= end.layer && id < catalog->id_end; id++) {
		struct weft_layer *layer = catalog->layers[id];

		if (layer && !weft_layer_has(layer, WEFT_LAYER_WAS_EMPTY))
			weft_layer_add_damage(layer, (struct weft_span_range){
							     id == first.layer ? first.span : 0,
							     id == end.layer ? end.span : WEFT_SPANS_MAX });
	}
}

/* `known` is how far the maps have been read with no page missing. */
static int read_map_page(struct weft_loader *loader, const struct weft_page_header *page, uint32_t number,
			 struct weft_map_key *known)
{
	struct weft_layer *layer = NULL;

	if (!page || page->count > weft_items_per_map_page(&loader->store->geometry)) {
		weft_load_report(loader, true, "both copies of page %" PRIu32 " are lost, with part of a map",
				 number);
		return 0;
	}
	mark_gap(loader, *known, page->first);
	*known = page->end;
	for (uint32_t i = 0; i < page->count; i++) {
		struct weft_map_item item = ((const struct weft_map_item *)(page + 1))[i];

		if (!item.valid && !item.zero) {
			if (!(layer = weft_load_find_layer(loader, item.chunk)))
				return loader->error->code;
		} else if (!layer) {
			return weft_load_refuse(loader, "page %" PRIu32 " does not say whose map it holds",
						number);
		} else if (weft_load_item(loader, layer, item, (item.valid & item.zero) == UINT16_MAX)) {
			return loader->error->code;
		}
	}
	return 0;
}

static int read_pages(struct weft_loader *loader, const struct weft_pair_list *pages)
{
	const struct weft_geometry *geometry = &loader->store->geometry;
	const struct weft_super_block *super = &loader->store->checkpoint.super;
	uint32_t per_batch = WEFT_LOAD_CHUNKS << geometry->chunk_shift;
	struct weft_map_key known = { 0 };
	struct batch batch = { 0 };

	for (uint32_t number = 0; number < super->catalog_pages + super->map_pages; number++) {
		uint32_t chunk = number >> geometry->chunk_shift;
		const struct weft_page_header *page;

		if (number % per_batch == 0)
			batch = (struct batch){ pages->pairs + chunk,
						WEFT_MIN(pages->count - chunk, WEFT_LOAD_CHUNKS) };
		if (find_page(loader, &batch, (size_t)(number % per_batch) << geometry->block_shift,
			      geometry->block_bytes, number, &page) ||
		    (number < super->catalog_pages ? read_catalog_page(loader, page, number)
						   : read_map_page(loader, page, number, &known)))
			return loader->error->code;
	}
	mark_gap(loader, known, (struct weft_map_key){ WEFT_LAYERS_MAX + 1, 0 });
	return 0;
}

static int read_checkpoint(struct weft_loader *loader)
{
	struct weft_pair_list pages = { 0 };
	int status = read_index(loader, &pages) ?: read_pages(loader, &pages);

	for (uint32_t i = 0; i < pages.count && status == 0; i++) {
		if (!weft_pair_list_add(&loader->store->checkpoint.held, pages.pairs[i]))
			status = weft_fail(loader->error, -ENOMEM,
					   "no memory for the index of a volume store");
	}
	free(pages.pairs);
	return status;
}

/* After a kill, the base's cache may hold what is about to be read, and served as if it were safe. */
static int flush_base(struct weft_loader *loader)
{
	const struct weft_store *store = loader->store;
	uint16_t status = store->has_cache && !store->is_read_only
				  ? weft_load_submit(loader, &(struct weft_bdev_io){ .op = WEFT_BDEV_FLUSH })
				  : WEFT_NVME_SUCCESS;

	return weft_bdev_check_status(store->base, "flush", status, loader->error);
}

static int load(struct weft_loader *loader)
{
	if (flush_base(loader) || choose_super(loader, &loader->store->checkpoint.super) ||
	    adopt_super(loader) || read_checkpoint(loader) || weft_load_log(loader) ||
	    weft_load_finish(loader))
		return loader->error->code;
	/* The next checkpoint would make the loss final, and a read may succeed another time. */
	if (loader->has_loss && loader->has_read_error && !loader->opts->thorough)
		return weft_load_refuse(loader,
					"some of its metadata cannot be read; check the device, or give "
					"that part up with lvol_check --repair");
	return 0;
}

int weft_store_load(struct weft_store *store, const struct weft_store_open_opts *opts,
		    struct weft_error *error)
{
	struct weft_loader loader = { .store = store, .opts = opts, .error = error };

	weft_admin_unlock();
	loader.region = weft_region_create((size_t)WEFT_COPIES * WEFT_LOAD_CHUNKS * WEFT_CHUNK_BYTES_MAX,
					   WEFT_NUMA_ANY, 0, error);

	int status = loader.region ? load(&loader) : error->code;

	weft_region_destroy(loader.region);
	weft_admin_lock();
	return status;
}
