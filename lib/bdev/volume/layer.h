/*
 * A layer holds the blocks that were written to one volume between two snapshots. It stands on its parent,
 * from which the other blocks are read. Each chunk of the base belongs to one layer, at one position.
 *
 * Only the store's home reactor changes a layer. Other reactors read what is atomic: see
 * bdev/volume/lookup.h.
 */
#pragma once

#include "bdev/volume/map.h"

/*
 * What a layer has in one chunk. A block in `valid` is at its own offset in the chunk `place` of the base,
 * and one in `zero` reads as zeroes. One in both is valid, and *guarded*: a write to it must go by way of
 * home.
 */
struct weft_entry {
	uint32_t place;
	uint16_t valid, zero;
};

struct weft_table {
	_Atomic uint64_t entries[WEFT_SPAN_CHUNKS];
	struct weft_table *next_retired;
};

struct weft_layer {
	_Atomic(struct weft_layer *) parent;
	_Atomic(struct weft_outside *) outside; /* only without a parent */
	_Atomic(struct weft_view *) view;
	_Atomic uint32_t inherited_chunks;
	uint32_t damage_count; /* fixed once the store is open, as the ranges are */
	/* A span's word is 0, a table, or a *run*: all its chunks whole and in a row, or all zeroes. */
	struct weft_map map;
	struct weft_span_range damage[WEFT_DAMAGE_RANGES];

	struct weft_layer_record record;
	struct weft_volume *volume; /* NULL if it is hidden */
	struct weft_list children, sibling_link;
	uint64_t items;                            /* that a checkpoint would write */
	uint32_t chunks;                           /* with those that are being written for the first time */
	uint32_t counted_chunks, counted_reserved; /* its share of the store's sums */
	unsigned trips;                            /* of hosts' I/O */
	unsigned pins;                             /* pieces of background work */
	bool is_still;                             /* no host's write can reach it any more */
	bool is_under_fold;                        /* it, or an ancestor, is being folded */
	bool is_inflating;                         /* it has a thick volume's reservation for now */
	bool is_in_checkpoint;
	bool has_unknown_parent, is_unrecorded, has_damaged_chain; /* while loading */

	struct weft_list sweep_link;       /* then among the retired */
	uint32_t freed_spans;              /* the sweep has freed all before this that it must */
	uint64_t covered, covered_at_tick; /* changes in its children since it was last swept */
};

static inline bool weft_slot_is_run(uintptr_t slot)
{
	return slot & 1;
}

/* Place 0 holds a super block, so it can stand for zeroes. */
static inline uintptr_t weft_run_at(uint32_t place)
{
	return (uintptr_t)place << 1 | 1;
}

static inline uint32_t weft_run_place(uintptr_t slot)
{
	return (uint32_t)(slot >> 1);
}

static inline struct weft_entry weft_entry_unpack(uint64_t word)
{
	return (struct weft_entry){ (uint32_t)word, (uint16_t)(word >> 32), (uint16_t)(word >> 48) };
}

static inline struct weft_entry weft_table_get(uintptr_t slot, uint32_t chunk)
{
	const struct weft_table *table = weft_map_pointer(slot);

	return weft_entry_unpack(
		atomic_load_explicit(&table->entries[chunk % WEFT_SPAN_CHUNKS], memory_order_acquire));
}

static inline uint16_t weft_entry_cover(struct weft_entry entry)
{
	return entry.valid | entry.zero;
}

static inline uint16_t weft_entry_guarded(struct weft_entry entry)
{
	return entry.valid & entry.zero;
}

static inline struct weft_map_item weft_item_of(uint32_t chunk, struct weft_entry entry)
{
	return (struct weft_map_item){ chunk, entry.place, entry.valid,
				       (uint16_t)(entry.zero & ~entry.valid) };
}

static inline bool weft_layer_has(const struct weft_layer *layer, enum weft_layer_flags flag)
{
	return layer->record.flags & flag;
}

/* Nothing can read it any more. */
static inline bool weft_layer_is_doomed(const struct weft_layer *layer)
{
	return weft_layer_has(layer, WEFT_LAYER_HIDDEN) && weft_list_empty(&layer->children);
}

/* Any thread. What the layer does not have there is unknown, and not inherited. */
bool weft_layer_is_damaged(const struct weft_layer *layer, uint32_t span);

/* NULL if there is no memory. */
struct weft_layer *weft_layer_create(void);
void weft_layer_free(struct weft_layer *layer);

struct weft_entry weft_layer_get(const struct weft_store *store, const struct weft_layer *layer,
				 uint32_t chunk);

/* Call this first, in the same turn, so that setting the chunk cannot fail. False if there is no memory. */
bool weft_layer_prepare(struct weft_store *store, struct weft_layer *layer, uint32_t chunk);

/* These two keep the counts. They neither log the change nor give space back. */
void weft_layer_set(struct weft_store *store, struct weft_layer *layer, uint32_t chunk,
		    struct weft_entry entry);

/* `slot` is 0 or a run, and the span has been reached. */
void weft_layer_set_span(struct weft_store *store, struct weft_layer *layer, uint32_t span, uintptr_t slot);

/* Of a span whose word is not 0. Returns their number, which is at most WEFT_SPAN_CHUNKS. */
unsigned weft_layer_list_items(const struct weft_layer *layer, uint32_t span, struct weft_map_item *items);

bool weft_layer_span_is_guarded(const struct weft_layer *layer, uint32_t span);

/* All that stand on `top`, and itself first. NULL at the end. */
struct weft_layer *weft_layer_next_under(const struct weft_layer *top, const struct weft_layer *previous);
