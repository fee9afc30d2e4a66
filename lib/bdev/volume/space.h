/*
 * A store's space: what is written, promised and kept for metadata, and which chunk a new write gets. Space
 * that is given back counts as free at once, but can be taken only after bdev/volume/reclaim.h is done with
 * it.
 */
#pragma once

#include "bdev/volume/bitmap.h"
#include "bdev/volume/layer.h"
#include "util/counter.h"

struct weft_pair_list {
	struct weft_chunk_pair *pairs;
	uint32_t count, capacity;
};

/* False if there is no memory. */
bool weft_pair_list_add(struct weft_pair_list *list, struct weft_chunk_pair pair);

struct weft_space {
	struct weft_bitmap bitmap;
	uint32_t metadata_chunks; /* kept from data, however little there is */
	uint64_t metadata_lack;   /* by so much that is less than a wholly fragmented store would need */
	uint32_t metadata_held;
	uint32_t metadata_end; /* second copies are put before this */
	uint64_t items, marks; /* of the maps; marks are those that hold no data */
	uint64_t written, reserved;
	uint32_t span_cursor, packing_cursor;
	/* For any thread, in chunks: */
	struct weft_counter shown_total, shown_free, shown_written, shown_reserved, refused_writes;
};

/* What a store of that size keeps for metadata, in whole clusters. */
uint32_t weft_space_metadata_for(const struct weft_geometry *geometry, uint32_t total_chunks);

/* At first, and when the store grows. False if there is no memory. */
bool weft_space_resize(struct weft_store *store, uint32_t total_chunks, uint32_t metadata_chunks);

/* What the layer would reserve with that record. */
uint32_t weft_space_reservation(const struct weft_layer *layer, const struct weft_layer_record *record);

/* After its chunks, its record or its children have changed. */
void weft_space_recount(struct weft_store *store, struct weft_layer *layer);
void weft_space_publish(struct weft_store *store);

/* In chunks, if there were so many more layers and marks. It may be negative. */
int64_t weft_space_free(const struct weft_store *store, unsigned more_layers, unsigned more_marks);

/* How many more chunks would have to be free for a log and one checkpoint. It may be negative. */
int64_t weft_space_lack_for_checkpoint(const struct weft_store *store);

/* Whether there is room for so many more. -ENOSPC; -EAGAIN if there will be when space has come back. */
int weft_space_check_metadata(const struct weft_store *store, unsigned more_layers, unsigned more_marks);

/*
 * Takes a chunk for a layer, and counts it there. `span_start` is where the span's other chunks suggest that
 * it begins, or 0. A *packed* chunk will never be part of a run. -ENOSPC; -EAGAIN if space may yet come back.
 */
int weft_space_take(struct weft_store *store, struct weft_layer *layer, uint32_t chunk, uint32_t span_start,
		    bool is_packed, uint32_t *place);

/* The two copies come from opposite ends of the base. */
bool weft_space_take_pair(struct weft_space *space, struct weft_chunk_pair *pair);
void weft_space_give_pair(struct weft_space *space, struct weft_chunk_pair pair);
