/*
 * Where a volume's blocks are. A lookup takes no lock. It tries the volume's own layer, and then the *view*
 * of that layer's parent: a cache, filled by whoever misses in it, of what the whole chain has in each span.
 * So the length of the chain costs nothing.
 */
#pragma once

#include "bdev/volume/layer.h"

enum weft_place_kind {
	WEFT_PLACE_HOLE, /* no layer has it */
	WEFT_PLACE_ZERO,
	WEFT_PLACE_BASE,
	WEFT_PLACE_OUTSIDE,
	WEFT_PLACE_DAMAGED,
};

/* So many blocks in a row, at least one, which lie in the same way. */
struct weft_place {
	enum weft_place_kind kind;
	uint32_t count;
	union {
		uint64_t block; /* of the base */
		struct weft_outside *outside;
	};
};

static inline bool weft_place_is_zero(struct weft_place place)
{
	return place.kind == WEFT_PLACE_HOLE || place.kind == WEFT_PLACE_ZERO;
}

struct weft_view {
	struct weft_map map;
	struct weft_view *next_retired;
};

/* Any reactor. What it gives stays the volume's for this turn, and after that only under a lane's fence. */
struct weft_place weft_lookup(const struct weft_store *store, const _Atomic(struct weft_layer *) *top,
			      uint64_t block, uint64_t count);

/* Likewise, for a write in place. Anything but the layer's own unguarded blocks is a hole. */
struct weft_place weft_lookup_own(const struct weft_geometry *geometry, const struct weft_layer *layer,
				  uint64_t block, uint64_t count);

/*
 * The usual cases of both, in bytes: where a range lies that is within one run, or 0. The second also looks
 * beneath the layer, if that has nothing in the span. Its answer holds only if the store's version is then
 * even, and still what it was before the layer was read.
 */
uint64_t weft_lookup_own_run(const struct weft_geometry *geometry, const struct weft_layer *layer,
			     uint64_t offset, uint64_t bytes);
uint64_t weft_lookup_inherited_run(const struct weft_geometry *geometry, const struct weft_layer *layer,
				   uint64_t offset, uint64_t bytes);

/* The rest are for home. This one fills no view, and takes `stop` and all beneath it for a hole. */
struct weft_place weft_lookup_above(const struct weft_geometry *geometry, const struct weft_layer *layer,
				    const struct weft_layer *stop, uint64_t block, uint64_t count);

/* The blocks of a chunk that would not be holes if the layer had nothing there. */
uint16_t weft_lookup_beneath(const struct weft_store *store, const struct weft_layer *layer, uint32_t chunk);

/* Whether that may be so for any block of a span, counting only what lies above `stop`. */
bool weft_lookup_span_beneath(const struct weft_layer *layer, const struct weft_layer *stop, uint32_t span);

/* Drops the views of a layer and of all that stand on it, and decides anew which of them may have one. */
void weft_views_reset(struct weft_store *store, struct weft_layer *top);

/* Drops one layer's view, only to save its memory. */
void weft_view_drop(struct weft_store *store, struct weft_layer *layer);

void weft_view_free(struct weft_view *view);
