/* The last step of loading: makes the layers agree with each other and with the base. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/volume/load.h"
#include "bdev/volume/outside.h"

static uint32_t end_of_map(const struct weft_store *store, const struct weft_layer *layer)
{
	uint64_t end = 0, step = store->geometry.cluster_chunks;

	for (uint32_t span = 0; (span = weft_map_next(&layer->map, span)) < WEFT_SPANS_MAX; span++)
		end = (uint64_t)(span + 1) << WEFT_SPAN_SHIFT;
	return (uint32_t)WEFT_MIN(weft_round_up(end, step), store->geometry.most_chunks);
}

/* It keeps its data, as a read-only volume with a name that says what has happened. */
static void make_up_identity(struct weft_loader *loader, struct weft_layer *layer)
{
	struct weft_layer_record *record = &layer->record;

	weft_uuid_generate(&record->uuid);
	memset(record->name, 0, sizeof(record->name));
	snprintf(record->name, sizeof(record->name), "lost-%" PRIu32 "-%02x%02x", record->id,
		 record->uuid.bytes[0], record->uuid.bytes[1]);
	record->flags |= WEFT_LAYER_READ_ONLY | WEFT_LAYER_THIN;
	weft_load_report(loader, true, "layer %" PRIu32 " has lost its name, and is now volume %s",
			 record->id, record->name);
}

static void mend_record(struct weft_loader *loader, struct weft_layer *layer)
{
	struct weft_layer_record *record = &layer->record;

	record->flags &= ~WEFT_LAYER_WAS_EMPTY;
	if (layer->is_unrecorded)
		record->size_chunks = end_of_map(loader->store, layer);
	if (!weft_layer_has(layer, WEFT_LAYER_HIDDEN) &&
	    (!record->name[0] || record->name[WEFT_STORE_NAME_MAX] || weft_uuid_is_zero(&record->uuid)))
		make_up_identity(loader, layer);
	record->name[WEFT_STORE_NAME_MAX] = 0;
	record->inherited_chunks = WEFT_MIN(record->inherited_chunks, record->size_chunks);
	loader->store->catalog.last_order = WEFT_MAX(loader->store->catalog.last_order, record->order);
}

/* Cuts the chain where a parent is missing or is the layer's own descendant. `seen` is by layer. */
static void mend_chain(const struct weft_catalog *catalog, uint32_t id, uint32_t *seen)
{
	for (struct weft_layer *layer = catalog->layers[id]; layer && !seen[layer->record.id];) {
		uint32_t parent = layer->record.parent;

		seen[layer->record.id] = id;
		if (layer->has_unknown_parent ||
		    (parent && (!catalog->layers[parent] || seen[parent] == id))) {
			layer->record.parent = layer->record.origin = 0;
			layer->record.outside_parent = (struct weft_uuid){ 0 };
			layer->has_unknown_parent = false;
			weft_layer_add_damage(layer, (struct weft_span_range){ 0, WEFT_SPANS_MAX });
		}
		layer = catalog->layers[layer->record.parent];
	}
}

static int link_layer(struct weft_loader *loader, struct weft_layer *layer)
{
	struct weft_store *store = loader->store;
	struct weft_layer *parent = store->catalog.layers[layer->record.parent];
	struct weft_outside *outside = NULL;

	if (parent) {
		parent->record.flags |= WEFT_LAYER_READ_ONLY;
		layer->record.outside_parent = (struct weft_uuid){ 0 };
	} else if (!weft_uuid_is_zero(&layer->record.outside_parent)) {
		weft_admin_lock();
		outside = weft_outside_get(store, &layer->record.outside_parent, loader->error);
		weft_admin_unlock();
		if (!outside)
			return loader->error->code;
	}
	weft_catalog_link(store, layer, outside);
	return 0;
}

static int take_table(struct weft_store *store, uintptr_t slot)
{
	for (unsigned i = 0; i < WEFT_SPAN_CHUNKS; i++) {
		uint32_t place = weft_table_get(slot, i).place;
		int status = place ? weft_bitmap_take(&store->space.bitmap, place, 1) : 0;

		if (status == 0)
			continue;
		while (i--) {
			if (weft_table_get(slot, i).place)
				weft_bitmap_give(&store->space.bitmap, weft_table_get(slot, i).place, 1);
		}
		return status;
	}
	return 0;
}

static int take_chunks(struct weft_loader *loader, struct weft_layer *layer)
{
	struct weft_store *store = loader->store;

	for (uint32_t span = 0; (span = weft_map_next(&layer->map, span)) < WEFT_SPANS_MAX; span++) {
		uintptr_t slot = weft_map_get(&layer->map, span);
		int status = 0;

		if (!weft_slot_is_run(slot))
			status = take_table(store, slot);
		else if (weft_run_place(slot))
			status = weft_bitmap_take(&store->space.bitmap, weft_run_place(slot),
						  WEFT_SPAN_CHUNKS);
		if (status == -ENOMEM)
			return weft_fail(loader->error, status,
					 "no memory for the free space of a volume store");
		if (status) {
			weft_load_report(loader, true, "layer %" PRIu32 " claims a chunk that is not its own",
					 layer->record.id);
			weft_layer_set_span(store, layer, span, 0);
			weft_layer_add_damage(layer, (struct weft_span_range){ span, span + 1 });
		}
	}
	return 0;
}

static void report_damage(struct weft_loader *loader, struct weft_layer *layer)
{
	const struct weft_store *store = loader->store;
	bool had_loss = loader->has_loss;

	for (unsigned i = 0; i < layer->damage_count; i++) {
		uint64_t first = (uint64_t)layer->damage[i].first << WEFT_SPAN_SHIFT;
		uint64_t end = WEFT_MIN((uint64_t)layer->damage[i].end << WEFT_SPAN_SHIFT,
					layer->record.size_chunks);

		if (first < end)
			weft_load_report(loader, true,
					 "%s %s has lost the map of bytes %" PRIu64 " to %" PRIu64
					 ": reads there fail, also in its clones, where they have not been "
					 "written since",
					 weft_layer_has(layer, WEFT_LAYER_HIDDEN) ? "the deleted snapshot"
										  : "volume",
					 layer->record.name, weft_store_offset(store, first),
					 weft_store_offset(store, end) - 1);
	}
	loader->has_loss = had_loss; /* this may be old news */
}

static void settle_layer(struct weft_loader *loader, struct weft_layer *layer)
{
	uint32_t spans = (uint32_t)weft_divide_up(layer->record.size_chunks, WEFT_SPAN_CHUNKS), count = 0;

	/* What the volume gains when it grows has lost nothing. */
	for (unsigned i = 0; i < layer->damage_count; i++) {
		struct weft_span_range range = { layer->damage[i].first,
						 WEFT_MIN(layer->damage[i].end, spans) };

		if (range.first < range.end)
			layer->damage[count++] = range;
	}
	layer->damage_count = count;
	memset(layer->record.damage, 0, sizeof(layer->record.damage));
	memcpy(layer->record.damage, layer->damage, count * sizeof(layer->damage[0]));
	report_damage(loader, layer);
	layer->is_still = weft_layer_has(layer, WEFT_LAYER_READ_ONLY | WEFT_LAYER_HIDDEN);
	weft_view_drop(loader->store, layer);
	weft_space_recount(loader->store, layer);
}

int weft_load_finish(struct weft_loader *loader)
{
	const struct weft_catalog *catalog = &loader->store->catalog;
	uint32_t *seen = calloc(catalog->id_end + 1, sizeof(*seen));

	if (!seen)
		return weft_fail(loader->error, -ENOMEM, "no memory for the catalog of a volume store");
	for (uint32_t id = 1; id < catalog->id_end; id++)
		mend_chain(catalog, id, seen);
	free(seen);
	for (uint32_t id = 1; id < catalog->id_end; id++) {
		if (!catalog->layers[id])
			continue;
		mend_record(loader, catalog->layers[id]);
		if (link_layer(loader, catalog->layers[id]) || take_chunks(loader, catalog->layers[id]))
			return loader->error->code;
	}
	for (uint32_t id = 1; id < catalog->id_end; id++) {
		if (catalog->layers[id])
			settle_layer(loader, catalog->layers[id]);
	}
	return 0;
}
