/* Puts the records and items that the loader reads into layers. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/load.h"

static int lack_memory(const struct weft_loader *loader)
{
	return weft_fail(loader->error, -ENOMEM, "no memory for the maps of the volume store on bdev %s",
			 weft_bdev_get_info(loader->store->base)->name);
}

void weft_layer_add_damage(struct weft_layer *layer, struct weft_span_range range)
{
	if (range.first >= range.end)
		return;
	for (unsigned i = 0; i < layer->damage_count; i++) {
		struct weft_span_range *known = &layer->damage[i];

		if ((range.first <= known->end && range.end >= known->first) || i == WEFT_DAMAGE_RANGES - 1) {
			known->first = WEFT_MIN(known->first, range.first);
			known->end = WEFT_MAX(known->end, range.end);
			return;
		}
	}
	layer->damage[layer->damage_count++] = range;
}

struct weft_layer *weft_load_find_layer(struct weft_loader *loader, uint32_t id)
{
	struct weft_catalog *catalog = &loader->store->catalog;

	if (id < 1 || id > WEFT_LAYERS_MAX) {
		weft_load_refuse(loader, "it names a layer %" PRIu32 ", which cannot exist", id);
		return NULL;
	}
	if (catalog->layers[id])
		return catalog->layers[id];

	struct weft_layer *layer = weft_layer_create();

	if (!layer) {
		lack_memory(loader);
		return NULL;
	}
	layer->record.id = id;
	layer->is_unrecorded = layer->has_unknown_parent = true;
	weft_catalog_add(catalog, layer);
	return layer;
}

static void drop_layer(struct weft_store *store, struct weft_layer *layer)
{
	/* The checkpoint may be older than the records that emptied it, or show a later layer of its number.
	 */
	for (uint32_t span = 0; (span = weft_map_next(&layer->map, span)) < WEFT_SPANS_MAX;)
		weft_layer_set_span(store, layer, span, 0);
	layer->record.flags = WEFT_LAYER_HIDDEN;
	weft_space_recount(store, layer);
	weft_catalog_drop(store, layer);
	weft_catalog_release_id(&store->catalog, layer->record.id);
	weft_layer_free(layer);
}

int weft_load_layer_record(struct weft_loader *loader, const struct weft_layer_record *record)
{
	struct weft_store *store = loader->store;

	if (record->flags & WEFT_LAYER_STORE_NAME) {
		if (!record->name[0] || record->name[WEFT_STORE_NAME_MAX])
			return weft_load_refuse(loader, "its log gives it an impossible name");
		memcpy(store->catalog.store_name, record->name, sizeof(record->name));
		return 0;
	}

	struct weft_layer *layer = weft_load_find_layer(loader, record->id);

	if (!layer)
		return loader->error->code;
	if (record->flags & WEFT_LAYER_DROP) {
		drop_layer(store, layer);
		return 0;
	}
	if (record->parent > WEFT_LAYERS_MAX || record->clear_method > WEFT_CLEAR_WRITE_ZEROES)
		return weft_load_refuse(loader, "the record of layer %" PRIu32 " is impossible", record->id);
	layer->record = *record;
	layer->is_unrecorded = layer->has_unknown_parent = false;
	for (unsigned i = 0; i < WEFT_DAMAGE_RANGES; i++)
		weft_layer_add_damage(layer, record->damage[i]);
	return 0;
}

static bool is_possible(const struct weft_store *store, struct weft_map_item item, bool is_span)
{
	uint64_t end = (uint64_t)item.place + (is_span ? WEFT_SPAN_CHUNKS : 1);

	if (item.place && end > store->space.bitmap.total)
		return false;
	if (is_span)
		return item.chunk % WEFT_SPAN_CHUNKS == 0;
	return !item.place == !item.valid && !(item.valid & item.zero) &&
	       !((item.valid | item.zero) & ~store->geometry.all_blocks);
}

int weft_load_item(struct weft_loader *loader, struct weft_layer *layer, struct weft_map_item item,
		   bool is_span)
{
	struct weft_store *store = loader->store;
	uint32_t span = item.chunk >> WEFT_SPAN_SHIFT;

	if (!is_possible(store, item, is_span)) {
		weft_load_report(loader, true, "layer %" PRIu32 " has an impossible entry for chunk %" PRIu32,
				 layer->record.id, item.chunk);
		weft_layer_add_damage(layer, (struct weft_span_range){ span, span + 1 });
		item = (struct weft_map_item){ .chunk = item.chunk };
	}
	if (is_span ? !weft_map_reach(&layer->map, span) : !weft_layer_prepare(store, layer, item.chunk))
		return lack_memory(loader);
	if (is_span)
		weft_layer_set_span(store, layer, span, item.valid ? weft_run_at(item.place) : 0);
	else
		weft_layer_set(store, layer, item.chunk,
			       (struct weft_entry){ item.place, item.valid, item.zero });
	return 0;
}
