#include "bdev/volume/heirs.h"

#include "bdev/volume/engine.h"

enum {
	HIDDEN_DEPTH_MAX = 32, /* further down, a hidden layer is taken to read everything */
};

/* NOLINTNEXTLINE(misc-no-recursion): its depth is bounded */
static bool reads_any(const struct weft_store *store, const struct weft_layer *layer, uint32_t chunk,
		      uint16_t blocks, unsigned depth)
{
	if (chunk >= layer->inherited_chunks)
		return false;
	blocks &= ~weft_entry_cover(weft_layer_get(store, layer, chunk));
	if (!blocks || !weft_layer_has(layer, WEFT_LAYER_HIDDEN) || depth == HIDDEN_DEPTH_MAX)
		return blocks;
	weft_list_for_each(child, &layer->children, struct weft_layer, sibling_link) {
		if (reads_any(store, child, chunk, blocks, depth + 1))
			return true;
	}
	return false;
}

bool weft_is_heir(const struct weft_store *store, const struct weft_layer *child, uint32_t chunk)
{
	return reads_any(store, child, chunk, weft_entry_cover(weft_layer_get(store, child->parent, chunk)),
			 0);
}

static bool is_thick(const struct weft_layer *layer)
{
	return !weft_layer_has(layer, WEFT_LAYER_THIN | WEFT_LAYER_SNAPSHOT | WEFT_LAYER_HIDDEN);
}

struct weft_heirs weft_find_heirs(const struct weft_store *store, const struct weft_layer *hidden,
				  uint32_t chunk)
{
	struct weft_heirs heirs = { .can_part = true };

	weft_list_for_each(child, &hidden->children, struct weft_layer, sibling_link) {
		heirs.effort++;
		if (!weft_is_heir(store, child, chunk))
			continue;
		/* What a damaged layer seems to lack, it may have had. */
		if (weft_layer_is_damaged(child, chunk >> WEFT_SPAN_SHIFT) ||
		    (heirs.keeper && !is_thick(heirs.keeper) && !is_thick(child)))
			return (struct weft_heirs){ .count = 2, .effort = heirs.effort };
		heirs.count++;
		if (!heirs.keeper || !is_thick(child))
			heirs.keeper = child;
	}
	return heirs;
}

bool weft_span_stays_shared(const struct weft_layer *hidden, uint32_t span)
{
	unsigned readers = 0;

	weft_list_for_each(child, &hidden->children, struct weft_layer, sibling_link) {
		readers += !is_thick(child) && !weft_layer_has(child, WEFT_LAYER_HIDDEN) &&
			   child->inherited_chunks >> WEFT_SPAN_SHIFT > span &&
			   !weft_map_get(&child->map, span);
		if (readers == 2)
			return true;
	}
	return false;
}
