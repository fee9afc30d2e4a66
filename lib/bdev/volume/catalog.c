#include "bdev/volume/engine.h"

void weft_catalog_add(struct weft_catalog *catalog, struct weft_layer *layer)
{
	uint32_t id = layer->record.id;

	catalog->layers[id] = layer;
	weft_catalog_take_id(catalog, id);
	catalog->id_end = WEFT_MAX(catalog->id_end, id + 1);
	catalog->count++;
}

bool weft_catalog_take_id(struct weft_catalog *catalog, uint32_t id)
{
	bool was_free = !(catalog->ids_taken[id / 64] >> id % 64 & 1);

	catalog->ids_taken[id / 64] |= UINT64_C(1) << id % 64;
	return was_free;
}

void weft_catalog_release_id(struct weft_catalog *catalog, uint32_t id)
{
	catalog->ids_taken[id / 64] &= ~(UINT64_C(1) << id % 64);
}

void weft_catalog_link(struct weft_store *store, struct weft_layer *layer, struct weft_outside *outside)
{
	struct weft_layer *old = layer->parent, *parent = store->catalog.layers[layer->record.parent];

	layer->inherited_chunks = layer->record.inherited_chunks;
	layer->outside = outside;
	if (parent == old)
		return;
	layer->parent = parent;
	weft_list_remove(&layer->sibling_link);
	if (parent) {
		weft_list_append(&parent->children, &layer->sibling_link);
		weft_space_recount(store, parent);
	}
	if (old)
		weft_space_recount(store, old);
}

static void pass_to_grandparent(struct weft_store *store, struct weft_layer *child,
				const struct weft_layer *gone)
{
	child->record.parent = gone->record.parent;
	child->record.outside_parent = gone->record.outside_parent;
	child->record.inherited_chunks =
		WEFT_MIN(child->record.inherited_chunks, gone->record.inherited_chunks);
	child->has_unknown_parent |= gone->has_unknown_parent;
	if (!child->parent) /* the loader has yet to link it */
		return;
	weft_store_begin_change(store);
	weft_catalog_link(store, child, gone->outside);
	weft_store_end_change(store);
	weft_views_reset(store, child);
}

void weft_catalog_drop(struct weft_store *store, struct weft_layer *gone)
{
	struct weft_catalog *catalog = &store->catalog;

	catalog->layers[gone->record.id] = NULL;
	catalog->count--;
	for (uint32_t id = 1; id < catalog->id_end; id++) {
		struct weft_layer *layer = catalog->layers[id];

		if (layer && layer->record.origin == gone->record.id)
			layer->record.origin = gone->record.origin;
		if (layer && layer->record.parent == gone->record.id)
			pass_to_grandparent(store, layer, gone);
	}
	/* Its own pointer stays, for a lookup that is passing through. */
	weft_list_remove(&gone->sibling_link);
	if (gone->parent)
		weft_space_recount(store, gone->parent);
}

struct weft_layer *weft_layer_origin(const struct weft_layer *layer)
{
	uint32_t origin = layer->record.origin;

	/* Only an ancestor can be the origin, so a damaged record cannot lead this in a circle. */
	for (struct weft_layer *above = layer->parent; above && origin; above = above->parent) {
		if (above->record.id != origin)
			continue;
		if (!weft_layer_has(above, WEFT_LAYER_HIDDEN))
			return above;
		origin = above->record.origin;
	}
	return NULL;
}

bool weft_layer_chain_is_damaged(const struct weft_layer *layer)
{
	while (layer && !layer->damage_count)
		layer = layer->parent;
	return layer;
}
