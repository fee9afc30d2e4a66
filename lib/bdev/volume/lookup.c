#include "bdev/volume/engine.h"

enum {
	BLOCKS_MAX = WEFT_CHUNK_BYTES_MAX / WEFT_BLOCK_BYTES_MIN,
};

/*
 * A view's word for a span in which the chain has tables. For each chunk it lists what shows of them. Any
 * other block is looked up from `floor` on. Without tables the word is just that layer, with its lowest bit
 * set.
 */
struct digest {
	const struct weft_layer *floor;
	uintptr_t floor_slot;
	uint16_t covered[WEFT_SPAN_CHUNKS];
	uint16_t first[WEFT_SPAN_CHUNKS + 1];
	struct weft_entry entries[];
};

/* Stands in for the view of a layer whose chain may still change. */
static struct weft_view no_view;

static inline bool must_be_walked(const struct weft_layer *layer, uintptr_t slot, uint32_t span)
{
	return weft_slot_is_run(slot) || !layer->parent || weft_layer_is_damaged(layer, span) ||
	       layer->inherited_chunks >> WEFT_SPAN_SHIFT <= span;
}

/* 0 if there is no memory. */
static uintptr_t digest_span(const struct weft_layer *layer, uint32_t span)
{
	struct weft_entry found[WEFT_SPAN_CHUNKS][BLOCKS_MAX];
	uint16_t covered[WEFT_SPAN_CHUNKS] = { 0 };
	uint8_t counts[WEFT_SPAN_CHUNKS] = { 0 };
	unsigned total = 0;

	for (;;) {
		const struct weft_layer *parent = layer->parent;
		uintptr_t slot = weft_map_get(&layer->map, span);

		if (!parent || must_be_walked(layer, slot, span))
			break;
		for (unsigned i = 0; slot && i < WEFT_SPAN_CHUNKS; i++) {
			struct weft_entry entry = weft_table_get(slot, i);

			entry.zero &= ~(entry.valid | covered[i]);
			entry.valid &= ~covered[i];
			if (weft_entry_cover(entry)) {
				covered[i] |= weft_entry_cover(entry);
				found[i][counts[i]++] = entry;
				total++;
			}
		}
		layer = parent;
	}
	if (!total)
		return (uintptr_t)layer | 1;

	struct digest *digest = malloc(sizeof(*digest) + total * sizeof(digest->entries[0]));

	if (!digest)
		return 0;
	digest->floor = layer;
	digest->floor_slot = weft_map_get(&layer->map, span);
	memcpy(digest->covered, covered, sizeof(covered));
	digest->first[0] = 0;
	for (unsigned i = 0; i < WEFT_SPAN_CHUNKS; i++) {
		memcpy(&digest->entries[digest->first[i]], found[i], counts[i] * sizeof(found[i][0]));
		digest->first[i + 1] = digest->first[i] + counts[i];
	}
	return (uintptr_t)digest;
}

/* 0 if the chain must be walked instead. */
static WEFT_COLD uintptr_t fill_view(struct weft_layer *layer, struct weft_view *view, uint32_t span)
{
	if (!view) {
		struct weft_view *made = calloc(1, sizeof(*made));

		if (!made)
			return 0;
		if (atomic_compare_exchange_strong(&layer->view, &view, made))
			view = made;
		else
			free(made);
	}

	_Atomic uintptr_t *slot = view == &no_view ? NULL : weft_map_reach(&view->map, span);
	uintptr_t word = slot ? digest_span(layer, span) : 0, other = 0;

	if (!word || atomic_compare_exchange_strong(slot, &other, word))
		return word;
	if (!(word & 1))
		free(weft_map_pointer(word));
	return other;
}

/* One lookup on its way down. The count shrinks to the blocks that all the layers so far treat alike. */
struct search {
	const struct weft_geometry *geometry;
	uint64_t block;
	uint32_t chunk, span;
	unsigned bit;
	struct weft_place place;
};

static inline void narrow(struct search *search, uint64_t count)
{
	search->place.count = (uint32_t)WEFT_MIN(search->place.count, count);
}

static inline struct search begin_search(const struct weft_geometry *geometry, uint64_t block, uint64_t count)
{
	uint64_t span_blocks = (uint64_t)WEFT_SPAN_CHUNKS << geometry->chunk_shift;
	uint32_t chunk = (uint32_t)(block >> geometry->chunk_shift);

	return (struct search){
		.geometry = geometry,
		.block = block,
		.chunk = chunk,
		.span = chunk >> WEFT_SPAN_SHIFT,
		.bit = (unsigned)block & ((1U << geometry->chunk_shift) - 1),
		.place.count = (uint32_t)WEFT_MIN(count, span_blocks - (block & (span_blocks - 1))),
	};
}

static inline void narrow_to_chunk(struct search *search)
{
	narrow(search, (1U << search->geometry->chunk_shift) - search->bit);
}

static inline bool try_entry(struct search *search, struct weft_entry entry)
{
	unsigned valid = entry.valid >> search->bit, zero = (entry.zero >> search->bit) & ~valid;

	if (valid & 1) {
		search->place.kind = WEFT_PLACE_BASE;
		search->place.block = ((uint64_t)entry.place << search->geometry->chunk_shift) + search->bit;
		narrow(search, (unsigned)__builtin_ctz(~valid));
	} else if (zero & 1) {
		search->place.kind = WEFT_PLACE_ZERO;
		narrow(search, (unsigned)__builtin_ctz(~zero));
	} else if (valid | zero) {
		narrow(search, (unsigned)__builtin_ctz(valid | zero));
	}
	return (valid | zero) & 1;
}

static inline void take_run(struct search *search, uintptr_t slot)
{
	uint64_t place = weft_run_place(slot);

	search->place.kind = place ? WEFT_PLACE_BASE : WEFT_PLACE_ZERO;
	search->place.block =
		((place + search->chunk % WEFT_SPAN_CHUNKS) << search->geometry->chunk_shift) + search->bit;
}

/* Returns the layer to try next, or NULL if the search is over. */
static inline struct weft_layer *try_layer(struct search *search, const struct weft_layer *layer)
{
	uintptr_t slot = weft_map_get(&layer->map, search->span);

	if (weft_slot_is_run(slot)) {
		take_run(search, slot);
		return NULL;
	}
	if (slot) {
		narrow_to_chunk(search);
		if (try_entry(search, weft_table_get(slot, search->chunk)))
			return NULL;
	}
	if (weft_unlikely(layer->damage_count) && weft_layer_is_damaged(layer, search->span)) {
		search->place.kind = WEFT_PLACE_DAMAGED;
		return NULL;
	}

	uint64_t inherited = (uint64_t)layer->inherited_chunks << search->geometry->chunk_shift;
	struct weft_layer *parent = layer->parent;

	if (search->block >= inherited)
		return NULL;
	narrow(search, inherited - search->block);
	if (!parent && (search->place.outside = layer->outside))
		search->place.kind = WEFT_PLACE_OUTSIDE;
	return parent;
}

static inline const struct weft_layer *try_view(struct search *search, struct weft_layer *layer)
{
	struct weft_view *view = atomic_load_explicit(&layer->view, memory_order_acquire);
	uintptr_t word = view ? weft_map_get(&view->map, search->span) : 0;

	if (weft_unlikely(!word) && !(word = fill_view(layer, view, search->span)))
		return layer;
	if (word & 1)
		return weft_map_pointer(word);

	const struct digest *digest = weft_map_pointer(word);
	const uint16_t *first = &digest->first[search->chunk % WEFT_SPAN_CHUNKS];

	narrow_to_chunk(search);
	if (!(digest->covered[search->chunk % WEFT_SPAN_CHUNKS] >> search->bit &
	      ((1U << search->place.count) - 1)))
		return digest->floor;
	for (unsigned i = first[0]; i < first[1]; i++) {
		if (try_entry(search, digest->entries[i]))
			return NULL;
	}
	return digest->floor;
}

struct weft_place weft_lookup(const struct weft_store *store, const _Atomic(struct weft_layer *) *top,
			      uint64_t block, uint64_t count)
{
	for (;;) {
		uint64_t version = weft_store_version(store);
		struct search search = begin_search(&store->geometry, block, count);
		struct weft_layer *parent = try_layer(&search, *top);
		const struct weft_layer *layer =
			parent && parent->parent ? try_view(&search, parent) : parent;

		while (layer)
			layer = try_layer(&search, layer);
		if (weft_likely(!(version & 1) && weft_store_version(store) == version))
			return search.place;
	}
}

struct weft_place weft_lookup_own(const struct weft_geometry *geometry, const struct weft_layer *layer,
				  uint64_t block, uint64_t count)
{
	struct search search = begin_search(geometry, block, count);
	uintptr_t slot = weft_map_get(&layer->map, search.span);

	if (weft_slot_is_run(slot)) {
		take_run(&search, slot);
	} else if (slot) {
		struct weft_entry entry = weft_table_get(slot, search.chunk);

		try_entry(&search,
			  (struct weft_entry){ entry.place, (uint16_t)(entry.valid & ~entry.zero), 0 });
	}
	return search.place;
}

static inline unsigned span_shift(const struct weft_geometry *geometry)
{
	return geometry->block_shift + geometry->chunk_shift + WEFT_SPAN_SHIFT;
}

static inline uint64_t place_in_run(const struct weft_geometry *geometry, uintptr_t slot, uint64_t offset,
				    uint64_t bytes)
{
	uint64_t span_bytes = UINT64_C(1) << span_shift(geometry), within = offset & (span_bytes - 1);

	if (!weft_slot_is_run(slot) || !weft_run_place(slot) || within + bytes > span_bytes)
		return 0;
	return (uint64_t)weft_run_place(slot) * geometry->chunk_bytes + within;
}

inline __attribute__((always_inline)) uint64_t weft_lookup_own_run(const struct weft_geometry *geometry,
								   const struct weft_layer *layer,
								   uint64_t offset, uint64_t bytes)
{
	return place_in_run(geometry, weft_map_get(&layer->map, (uint32_t)(offset >> span_shift(geometry))),
			    offset, bytes);
}

inline __attribute__((always_inline)) uint64_t weft_lookup_inherited_run(const struct weft_geometry *geometry,
									 const struct weft_layer *layer,
									 uint64_t offset, uint64_t bytes)
{
	uint64_t first = offset >> geometry->block_shift,
		 last = (offset + bytes - 1) >> geometry->block_shift;
	uint32_t chunk = (uint32_t)(first >> geometry->chunk_shift), span = chunk >> WEFT_SPAN_SHIFT;
	const struct weft_layer *parent = layer->parent;

	if (!parent || last >> geometry->chunk_shift != chunk || chunk >= layer->inherited_chunks ||
	    layer->damage_count || weft_map_get(&layer->map, span))
		return 0;
	if (!parent->parent)
		return weft_lookup_own_run(geometry, parent, offset, bytes);

	const struct weft_view *view = parent->view;
	uintptr_t word = view ? weft_map_get(&view->map, span) : 0;
	const struct digest *digest = weft_map_pointer(word);
	unsigned blocks = ((2U << (last - first)) - 1) << (first & ((1U << geometry->chunk_shift) - 1));

	if (word & 1)
		return weft_lookup_own_run(geometry, weft_map_pointer(word), offset, bytes);
	if (!word || digest->covered[chunk % WEFT_SPAN_CHUNKS] & blocks)
		return 0;
	return place_in_run(geometry, digest->floor_slot, offset, bytes);
}

struct weft_place weft_lookup_above(const struct weft_geometry *geometry, const struct weft_layer *layer,
				    const struct weft_layer *stop, uint64_t block, uint64_t count)
{
	struct search search = begin_search(geometry, block, count);

	while (layer && layer != stop)
		layer = try_layer(&search, layer);
	return search.place;
}

uint16_t weft_lookup_beneath(const struct weft_store *store, const struct weft_layer *layer, uint32_t chunk)
{
	uint16_t all = store->geometry.all_blocks, found = 0;

	while (found != all) {
		if (weft_layer_is_damaged(layer, chunk >> WEFT_SPAN_SHIFT))
			return all;
		if (chunk >= layer->inherited_chunks)
			break;
		if (!layer->parent)
			return layer->outside ? all : found;
		layer = layer->parent;
		found |= weft_entry_cover(weft_layer_get(store, layer, chunk));
	}
	return found;
}

bool weft_lookup_span_beneath(const struct weft_layer *layer, const struct weft_layer *stop, uint32_t span)
{
	for (;;) {
		if (weft_layer_is_damaged(layer, span))
			return true;
		if ((uint64_t)span << WEFT_SPAN_SHIFT >= layer->inherited_chunks)
			return false;
		if (!layer->parent)
			return layer->outside;
		layer = layer->parent;
		if (layer == stop)
			return false;
		if (weft_map_get(&layer->map, span))
			return true;
	}
}

void weft_view_drop(struct weft_store *store, struct weft_layer *layer)
{
	struct weft_view *old =
		atomic_exchange(&layer->view, layer->is_still && !layer->is_under_fold ? NULL : &no_view);

	if (old && old != &no_view)
		weft_reclaim_view(store, old);
}

void weft_views_reset(struct weft_store *store, struct weft_layer *top)
{
	for (struct weft_layer *layer = top; layer; layer = weft_layer_next_under(top, layer)) {
		layer->is_under_fold =
			layer == store->sweep.folding || (layer->parent && layer->parent->is_under_fold);
		weft_view_drop(store, layer);
	}
}

void weft_view_free(struct weft_view *view)
{
	if (!view || view == &no_view)
		return;
	weft_map_free(&view->map);
	free(view);
}
