#include <errno.h>

#include "bdev/volume/engine.h"

enum { /* what the fixed part of the metadata has room for, beside an item for every chunk */
	SPARE_LAYERS = 1024,
	CHUNKS_PER_SPARE_MARK = 16,
};

bool weft_pair_list_add(struct weft_pair_list *list, struct weft_chunk_pair pair)
{
	if (list->count == list->capacity) {
		uint32_t capacity = WEFT_MAX(2 * list->capacity, 16U);
		struct weft_chunk_pair *pairs = reallocarray(list->pairs, capacity, sizeof(*pairs));

		if (!pairs)
			return false;
		list->pairs = pairs;
		list->capacity = capacity;
	}
	list->pairs[list->count++] = pair;
	return true;
}

/* One copy, with its index. */
static uint64_t checkpoint_chunks(const struct weft_geometry *geometry, uint32_t log_chunks, uint64_t items,
				  uint64_t layers)
{
	/* A span is never split between pages. */
	uint64_t pages = (items + layers) / (weft_items_per_map_page(geometry) - WEFT_SPAN_CHUNKS) +
			 layers / weft_records_per_catalog_page(geometry) + 2;
	uint64_t chunks = (pages >> geometry->chunk_shift) + 1;

	return chunks + weft_divide_up(chunks + log_chunks, weft_pairs_per_index_page(geometry));
}

/* The super blocks, and both copies of the log, of a checkpoint and of the one that replaces it. */
static uint64_t metadata_need(const struct weft_geometry *geometry, uint32_t log_chunks, uint64_t items,
			      uint64_t layers)
{
	return WEFT_SUPERS_BYTES / geometry->chunk_bytes +
	       WEFT_COPIES * (log_chunks + 2 * checkpoint_chunks(geometry, log_chunks, items, layers));
}

static uint64_t fragmented_need(const struct weft_geometry *geometry, uint32_t total_chunks)
{
	return metadata_need(geometry, weft_log_chunks_for(geometry, total_chunks),
			     (uint64_t)total_chunks + total_chunks / CHUNKS_PER_SPARE_MARK, SPARE_LAYERS);
}

uint32_t weft_space_metadata_for(const struct weft_geometry *geometry, uint32_t total_chunks)
{
	return (uint32_t)weft_round_up(fragmented_need(geometry, total_chunks), geometry->cluster_chunks);
}

bool weft_space_resize(struct weft_store *store, uint32_t total_chunks, uint32_t metadata_chunks)
{
	struct weft_space *space = &store->space;
	uint64_t need = fragmented_need(&store->geometry, total_chunks);

	if (!weft_bitmap_grow(&space->bitmap, total_chunks))
		return false;
	if (!space->metadata_held) {
		space->metadata_held = WEFT_SUPERS_BYTES / store->geometry.chunk_bytes;
		if (weft_bitmap_take(&space->bitmap, 1, space->metadata_held - 1))
			return false;
	}
	space->metadata_chunks = metadata_chunks;
	space->metadata_lack = need - WEFT_MIN(need, metadata_chunks);
	space->metadata_end = total_chunks;
	return true;
}

uint32_t weft_space_reservation(const struct weft_layer *layer, const struct weft_layer_record *record)
{
	bool is_thick = !(record->flags & WEFT_LAYER_THIN) || layer->is_inflating;

	/* A snapshot is never written, except to part it from an outside parent. */
	if (!is_thick || (record->flags & (WEFT_LAYER_SNAPSHOT | WEFT_LAYER_HIDDEN) && !layer->is_inflating))
		return 0;
	return record->size_chunks - WEFT_MIN(layer->chunks, record->size_chunks);
}

void weft_space_recount(struct weft_store *store, struct weft_layer *layer)
{
	uint32_t chunks = weft_layer_is_doomed(layer) ? 0 : layer->chunks;
	uint32_t reserved = weft_space_reservation(layer, &layer->record);

	store->space.written += (uint64_t)chunks - layer->counted_chunks;
	store->space.reserved += (uint64_t)reserved - layer->counted_reserved;
	layer->counted_chunks = chunks;
	layer->counted_reserved = reserved;
	if (layer->volume)
		weft_counter_set(&layer->volume->chunks, chunks);
}

static uint64_t need_with(const struct weft_store *store, uint64_t items, unsigned more_layers)
{
	return metadata_need(&store->geometry,
			     weft_log_chunks_for(&store->geometry, store->space.bitmap.total), items,
			     store->catalog.count + more_layers);
}

static uint64_t kept_for_metadata(const struct weft_store *store, unsigned more_layers, unsigned more_marks)
{
	const struct weft_space *space = &store->space;
	/* Every chunk may come to need an item, and a thick volume must not fail for lack of one. */
	uint64_t at_worst = need_with(store, space->bitmap.total + space->marks + more_marks, more_layers);
	uint64_t kept = WEFT_MAX(at_worst - WEFT_MIN(at_worst, space->metadata_lack), space->metadata_chunks);

	if (space->metadata_lack)
		return WEFT_MAX(kept, need_with(store, space->items + more_marks, more_layers));
	return kept;
}

int64_t weft_space_free(const struct weft_store *store, unsigned more_layers, unsigned more_marks)
{
	const struct weft_space *space = &store->space;

	return (int64_t)(space->bitmap.total - kept_for_metadata(store, more_layers, more_marks) -
			 space->written - space->reserved);
}

/* Chunks that have yet to come back cannot hold a checkpoint, without which the sweep could not free them. */
static uint64_t at_hand_for_metadata(const struct weft_space *space)
{
	return (uint64_t)space->bitmap.free + space->metadata_held;
}

int weft_space_check_metadata(const struct weft_store *store, unsigned more_layers, unsigned more_marks)
{
	if (weft_space_free(store, more_layers, more_marks) < 0)
		return -ENOSPC;
	return at_hand_for_metadata(&store->space) < kept_for_metadata(store, more_layers, more_marks)
		       ? -EAGAIN
		       : 0;
}

int64_t weft_space_lack_for_checkpoint(const struct weft_store *store)
{
	const struct weft_space *space = &store->space;
	uint32_t log_chunks = weft_log_chunks_for(&store->geometry, space->bitmap.total);
	uint64_t chunks = log_chunks +
			  checkpoint_chunks(&store->geometry, log_chunks, space->items, store->catalog.count);

	return (int64_t)(WEFT_COPIES * chunks) - space->bitmap.free;
}

void weft_space_publish(struct weft_store *store)
{
	struct weft_space *space = &store->space;
	int64_t free_chunks = weft_space_free(store, 0, 0);

	weft_counter_set(&space->shown_total, space->bitmap.total - space->metadata_chunks);
	weft_counter_set(&space->shown_free, (uint64_t)WEFT_MAX(free_chunks, 0));
	weft_counter_set(&space->shown_written, space->written);
	weft_counter_set(&space->shown_reserved, space->reserved);
}

static uint32_t open_span(struct weft_space *space)
{
	uint32_t start = weft_bitmap_find_span(&space->bitmap, space->span_cursor);

	if (start)
		space->span_cursor = start;
	return start;
}

static uint32_t find_packed(struct weft_space *space)
{
	uint32_t place = weft_bitmap_find_in_span(&space->bitmap, space->packing_cursor)
		?: open_span(space) ?: weft_bitmap_find_chunk(&space->bitmap, space->packing_cursor);

	space->packing_cursor = place;
	return place;
}

/* While whole spans are free, each chunk goes to its own offset in one, so that a full table becomes a run.
 */
static int take_chunk(struct weft_space *space, uint32_t index, uint32_t span_start, bool is_packed,
		      uint32_t *place)
{
	if (!span_start && !is_packed)
		span_start = open_span(space);
	*place = span_start + index;
	if (span_start && weft_bitmap_take(&space->bitmap, *place, 1) == 0)
		return 0;
	*place = find_packed(space);
	return weft_bitmap_take(&space->bitmap, *place, 1) ? -ENOSPC : 0;
}

int weft_space_take(struct weft_store *store, struct weft_layer *layer, uint32_t chunk, uint32_t span_start,
		    bool is_packed, uint32_t *place)
{
	struct weft_space *space = &store->space;
	uint64_t kept = kept_for_metadata(store, 0, 0);
	int64_t free_chunks = (int64_t)(space->bitmap.total - kept - space->written - space->reserved);

	if (!layer->counted_reserved && free_chunks <= 0)
		return -ENOSPC;
	/* A thick volume's promise counts for more than room for metadata that may never be needed. */
	if (free_chunks < 0)
		kept = WEFT_MAX(kept - WEFT_MIN(kept, (uint64_t)-free_chunks),
				need_with(store, space->items, 0));
	if (at_hand_for_metadata(space) <= kept || !space->bitmap.free)
		return -EAGAIN;

	int status = take_chunk(space, chunk % WEFT_SPAN_CHUNKS, span_start, is_packed, place);

	if (status == 0) {
		layer->chunks++;
		weft_space_recount(store, layer);
	}
	return status;
}

bool weft_space_take_pair(struct weft_space *space, struct weft_chunk_pair *pair)
{
	struct weft_bitmap *bitmap = &space->bitmap;

	pair->chunk[0] = weft_bitmap_find_chunk(bitmap, 0);
	if (weft_bitmap_take(bitmap, pair->chunk[0], 1))
		return false;
	pair->chunk[1] = weft_bitmap_find_last_before(bitmap, space->metadata_end)
				 ?: weft_bitmap_find_chunk(bitmap, 0);
	if (weft_bitmap_take(bitmap, pair->chunk[1], 1)) {
		weft_bitmap_give(bitmap, pair->chunk[0], 1);
		return false;
	}
	space->metadata_held += WEFT_COPIES;
	return true;
}

void weft_space_give_pair(struct weft_space *space, struct weft_chunk_pair pair)
{
	for (unsigned copy = 0; copy < WEFT_COPIES; copy++)
		weft_bitmap_give(&space->bitmap, pair.chunk[copy], 1);
	space->metadata_held -= WEFT_COPIES;
}
