/* Turns the catalog and the maps into a checkpoint's pages. */
#include "bdev/volume/engine.h"

enum {
	LAYER_EFFORT = 256, /* in entries */
};

static struct weft_page_header *current_page(const struct weft_store *store)
{
	return (void *)(weft_store_buffer(store, WEFT_CHECKPOINT_BUFFERS) +
			((size_t)store->checkpoint.buffered_pages << store->geometry.block_shift));
}

static struct weft_page_header *open_page(struct weft_store *store)
{
	const struct weft_super_block *super = &store->checkpoint.super;
	struct weft_page_header *page = memset(current_page(store), 0, store->geometry.block_bytes);

	page->number = super->catalog_pages + super->map_pages;
	page->stamp = super->checkpoint_stamp;
	return page;
}

static void close_page(struct weft_store *store, uint32_t *count)
{
	struct weft_page_header *page = current_page(store);

	page->crc = weft_page_crc(page, store->geometry.block_bytes);
	store->checkpoint.buffered_pages++;
	++*count;
}

static void fill_catalog_page(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_page_header *page = open_page(store);

	page->count = WEFT_MIN(checkpoint->record_count - checkpoint->records_written,
			       weft_records_per_catalog_page(&store->geometry));
	memcpy(page + 1, checkpoint->records + checkpoint->records_written,
	       page->count * sizeof(*checkpoint->records));
	checkpoint->records_written += page->count;
	close_page(store, &checkpoint->super.catalog_pages);
}

static void close_map_page(struct weft_store *store)
{
	current_page(store)->end = store->checkpoint.cursor;
	store->checkpoint.has_open_page = false;
	close_page(store, &store->checkpoint.super.map_pages);
}

/* Adds the span at the cursor, or closes the page if that does not fit. Returns the effort. */
static unsigned add_span(struct weft_store *store, const struct weft_layer *layer)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_page_header *page = current_page(store);
	struct weft_map_item items[1 + WEFT_SPAN_CHUNKS];
	unsigned count = 0;

	if (checkpoint->page_layer != layer->record.id)
		items[count++] = (struct weft_map_item){ .chunk = layer->record.id };
	count += weft_layer_list_items(layer, checkpoint->cursor.span, items + count);
	if (page->count + count > weft_items_per_map_page(&store->geometry)) {
		close_map_page(store);
		return 1;
	}
	memcpy((struct weft_map_item *)(page + 1) + page->count, items, count * sizeof(items[0]));
	page->count += count;
	checkpoint->page_layer = layer->record.id;
	return weft_slot_is_run(weft_map_get(&layer->map, checkpoint->cursor.span++)) ? 1 : WEFT_SPAN_CHUNKS;
}

bool weft_checkpoint_fill_pages(struct weft_store *store, unsigned most_effort)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_map_key *cursor = &checkpoint->cursor;
	uint32_t capacity = WEFT_CHECKPOINT_CHUNKS_AT_ONCE << store->geometry.chunk_shift;

	for (unsigned effort = 0; checkpoint->buffered_pages < capacity && effort < most_effort;) {
		if (checkpoint->records_written < checkpoint->record_count) {
			fill_catalog_page(store);
			continue;
		}
		if (!checkpoint->has_open_page) {
			open_page(store)->first = *cursor;
			checkpoint->has_open_page = true;
			checkpoint->page_layer = 0;
		}
		if (cursor->layer >= store->catalog.id_end) {
			*cursor = (struct weft_map_key){ WEFT_LAYERS_MAX + 1, 0 };
			close_map_page(store);
			return true;
		}

		const struct weft_layer *layer = store->catalog.layers[cursor->layer];
		bool is_wanted = layer && layer->is_in_checkpoint;

		cursor->span = is_wanted ? weft_map_next(&layer->map, cursor->span) : WEFT_SPANS_MAX;
		if (cursor->span < WEFT_SPANS_MAX) {
			effort += add_span(store, layer);
		} else {
			*cursor = (struct weft_map_key){ cursor->layer + 1, 0 };
			effort += is_wanted ? LAYER_EFFORT : 1;
		}
	}
	return false;
}
