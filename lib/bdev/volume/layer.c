#include "bdev/volume/engine.h"

bool weft_layer_is_damaged(const struct weft_layer *layer, uint32_t span)
{
	for (unsigned i = 0; i < layer->damage_count; i++) {
		if (span >= layer->damage[i].first && span < layer->damage[i].end)
			return true;
	}
	return false;
}

struct weft_layer *weft_layer_create(void)
{
	struct weft_layer *layer = calloc(1, sizeof(*layer));

	if (!layer)
		return NULL;
	weft_list_init(&layer->children);
	weft_list_init(&layer->sibling_link);
	weft_list_init(&layer->sweep_link);
	return layer;
}

void weft_layer_free(struct weft_layer *layer)
{
	weft_view_free(layer->view);
	weft_map_free(&layer->map);
	free(layer);
}

static uint64_t pack(struct weft_entry entry)
{
	return entry.place | (uint64_t)entry.valid << 32 | (uint64_t)entry.zero << 48;
}

static struct weft_entry entry_in(const struct weft_store *store, uintptr_t slot, uint32_t chunk)
{
	uint16_t all = store->geometry.all_blocks;

	if (!slot)
		return (struct weft_entry){ 0 };
	if (!weft_slot_is_run(slot))
		return weft_table_get(slot, chunk);
	if (!weft_run_place(slot))
		return (struct weft_entry){ .zero = all };
	return (struct weft_entry){ weft_run_place(slot) + chunk % WEFT_SPAN_CHUNKS, all, 0 };
}

struct weft_entry weft_layer_get(const struct weft_store *store, const struct weft_layer *layer,
				 uint32_t chunk)
{
	return entry_in(store, weft_map_get(&layer->map, chunk >> WEFT_SPAN_SHIFT), chunk);
}

/* `sign` is 1 for an item that comes and -1 for one that goes. */
static void count_item(struct weft_store *store, struct weft_layer *layer, int sign, unsigned chunks)
{
	layer->items += (uint64_t)sign;
	layer->chunks += (uint32_t)sign * chunks;
	store->space.items += (uint64_t)sign;
	if (!chunks)
		store->space.marks += (uint64_t)sign;
}

static void count_entry(struct weft_store *store, struct weft_layer *layer, int sign, struct weft_entry entry)
{
	if (weft_entry_cover(entry))
		count_item(store, layer, sign, entry.place != 0);
}

static void count_slot(struct weft_store *store, struct weft_layer *layer, int sign, uintptr_t slot)
{
	if (weft_slot_is_run(slot)) {
		count_item(store, layer, sign, weft_run_place(slot) ? WEFT_SPAN_CHUNKS : 0);
	} else if (slot) {
		for (unsigned i = 0; i < WEFT_SPAN_CHUNKS; i++)
			count_entry(store, layer, sign, weft_table_get(slot, i));
	}
}

void weft_layer_set_span(struct weft_store *store, struct weft_layer *layer, uint32_t span, uintptr_t slot)
{
	uintptr_t old = weft_map_get(&layer->map, span);

	if (old == slot)
		return;
	count_slot(store, layer, -1, old);
	count_slot(store, layer, 1, slot);
	weft_map_put(&layer->map, span, slot);
	if (old && !weft_slot_is_run(old))
		weft_reclaim_table(store, weft_map_pointer(old));
	weft_space_recount(store, layer);
}

bool weft_layer_prepare(struct weft_store *store, struct weft_layer *layer, uint32_t chunk)
{
	uint32_t span = chunk >> WEFT_SPAN_SHIFT;
	uintptr_t slot = weft_map_get(&layer->map, span);

	if (slot && !weft_slot_is_run(slot))
		return true;

	struct weft_table *table = weft_map_reach(&layer->map, span) ? malloc(sizeof(*table)) : NULL;

	if (!table)
		return false;
	for (unsigned i = 0; i < WEFT_SPAN_CHUNKS; i++)
		atomic_init(&table->entries[i], pack(entry_in(store, slot, i)));
	weft_layer_set_span(store, layer, span, (uintptr_t)table);
	return true;
}

/* Replaces a table that says no more than one word can. `entry` has just been put in it. */
static void simplify(struct weft_store *store, struct weft_layer *layer, uint32_t chunk,
		     struct weft_entry entry)
{
	uint32_t span = chunk >> WEFT_SPAN_SHIFT, index = chunk % WEFT_SPAN_CHUNKS;
	uintptr_t table = weft_map_get(&layer->map, span), word = 0;

	if (entry.place && entry.place <= index)
		return;
	if (weft_entry_cover(entry))
		word = weft_run_at(entry.place ? entry.place - index : 0);
	/* From the far end, where a span that is being filled in order still differs. */
	for (unsigned i = WEFT_SPAN_CHUNKS; i--;) {
		if (pack(weft_table_get(table, i)) != pack(entry_in(store, word, i)))
			return;
	}
	weft_layer_set_span(store, layer, span, word);
}

void weft_layer_set(struct weft_store *store, struct weft_layer *layer, uint32_t chunk,
		    struct weft_entry entry)
{
	uintptr_t slot = weft_map_get(&layer->map, chunk >> WEFT_SPAN_SHIFT);
	struct weft_table *table = weft_map_pointer(slot);

	count_entry(store, layer, -1, weft_table_get(slot, chunk));
	count_entry(store, layer, 1, entry);
	atomic_store_explicit(&table->entries[chunk % WEFT_SPAN_CHUNKS], pack(entry), memory_order_release);
	weft_space_recount(store, layer);
	simplify(store, layer, chunk, entry);
}

unsigned weft_layer_list_items(const struct weft_layer *layer, uint32_t span, struct weft_map_item *items)
{
	uintptr_t slot = weft_map_get(&layer->map, span);
	unsigned count = 0;

	if (weft_slot_is_run(slot)) {
		items[0] = (struct weft_map_item){ span << WEFT_SPAN_SHIFT, weft_run_place(slot), UINT16_MAX,
						   UINT16_MAX };
		return 1;
	}
	for (unsigned i = 0; i < WEFT_SPAN_CHUNKS; i++) {
		struct weft_entry entry = weft_table_get(slot, i);

		if (weft_entry_cover(entry))
			items[count++] = weft_item_of(span << WEFT_SPAN_SHIFT | i, entry);
	}
	return count;
}

bool weft_layer_span_is_guarded(const struct weft_layer *layer, uint32_t span)
{
	uintptr_t slot = weft_map_get(&layer->map, span);

	for (unsigned i = 0; slot && !weft_slot_is_run(slot) && i < WEFT_SPAN_CHUNKS; i++) {
		if (weft_entry_guarded(weft_table_get(slot, i)))
			return true;
	}
	return false;
}

struct weft_layer *weft_layer_next_under(const struct weft_layer *top, const struct weft_layer *previous)
{
	if (!weft_list_empty(&previous->children))
		return weft_list_first(&previous->children, struct weft_layer, sibling_link);
	for (; previous != top; previous = previous->parent) {
		struct weft_layer *sibling =
			weft_list_item_after(&previous->sibling_link, &previous->parent->children,
					     offsetof(struct weft_layer, sibling_link));

		if (sibling)
			return sibling;
	}
	return NULL;
}
