#include "bdev/volume/work.h"

#include "bdev/volume/engine.h"

/* All of a span's chunks share a bucket. */
static size_t bucket_of(const struct weft_layer *layer, uint32_t span)
{
	return (span + layer->record.id * 61) % WEFT_WORK_BUCKETS;
}

static bool is_in_span(const struct weft_chunk_work *work, const struct weft_layer *layer, uint32_t span)
{
	return work->layer == layer && work->chunk >> WEFT_SPAN_SHIFT == span;
}

bool weft_pieces_touch_span(const struct weft_pieces *pieces, const struct weft_layer *layer, uint32_t span)
{
	const struct weft_chunk_work *work = pieces->buckets[bucket_of(layer, span)];

	while (work && !is_in_span(work, layer, span))
		work = work->next;
	return work;
}

static struct weft_chunk_work **link_to(struct weft_pieces *pieces, const struct weft_layer *layer,
					uint32_t chunk)
{
	struct weft_chunk_work **link = &pieces->buckets[bucket_of(layer, chunk >> WEFT_SPAN_SHIFT)];

	while (*link && ((*link)->layer != layer || (*link)->chunk != chunk))
		link = &(*link)->next;
	return link;
}

struct weft_chunk_work *weft_work_join(struct weft_pieces *pieces, struct weft_layer *layer, uint32_t chunk)
{
	struct weft_chunk_work **link = link_to(pieces, layer, chunk), *work = *link;

	if (!work) {
		work = *link = malloc(sizeof(*work));
		if (!work)
			return NULL;
		*work = (struct weft_chunk_work){ .layer = layer, .chunk = chunk };
		weft_list_init(&work->waiters);
	}
	work->users++;
	return work;
}

void weft_work_leave(struct weft_store *store, struct weft_chunk_work *work)
{
	if (--work->users)
		return;
	if (work->place) {
		weft_reclaim_chunks(store, work->layer, work->place, 1);
		work->layer->chunks--;
		weft_space_recount(store, work->layer);
	}
	*link_to(&store->pieces, work->layer, work->chunk) = work->next;
	free(work);
}

/* Where the span begins in the base, if this chunk lies at its own offset in one. */
static uint32_t start_by(uint32_t place, uint32_t chunk)
{
	return place % WEFT_SPAN_CHUNKS == chunk % WEFT_SPAN_CHUNKS ? place - place % WEFT_SPAN_CHUNKS : 0;
}

/* False if the span has no chunk yet. */
static bool find_span_start(const struct weft_store *store, const struct weft_chunk_work *own,
			    uint32_t *start)
{
	uint32_t span = own->chunk >> WEFT_SPAN_SHIFT;
	uintptr_t slot = weft_map_get(&own->layer->map, span);

	for (unsigned i = 0; slot && !weft_slot_is_run(slot) && i < WEFT_SPAN_CHUNKS; i++) {
		uint32_t place = weft_table_get(slot, i).place;

		if (place) {
			*start = start_by(place, i);
			return true;
		}
	}
	for (const struct weft_chunk_work *work = store->pieces.buckets[bucket_of(own->layer, span)]; work;
	     work = work->next) {
		if (work->place && is_in_span(work, own->layer, span)) {
			*start = start_by(work->place, work->chunk);
			return true;
		}
	}
	return false;
}

int weft_work_place(struct weft_store *store, struct weft_chunk_work *work, bool is_whole, uint32_t *place)
{
	struct weft_layer *layer = work->layer;
	uint32_t start = 0;

	*place = weft_layer_get(store, layer, work->chunk).place ?: work->place;
	if (*place)
		return 0;

	/* Scattered changes to a clone would each open a span of their own, and leave none for runs. */
	bool is_packed = find_span_start(store, work, &start) ||
			 (!is_whole && (layer->parent || layer->outside) && work->chunk % WEFT_SPAN_CHUNKS);
	int status = weft_space_take(store, layer, work->chunk, start, is_packed, place);

	if (status == 0)
		work->place = *place;
	return status;
}

void weft_work_hand_over(struct weft_chunk_work *work, uint32_t place)
{
	if (place && work->place == place) {
		work->place = 0;
		work->layer->chunks--;
	}
}
