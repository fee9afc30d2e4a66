/* The blocks in which two read-only volumes differ. Only the layers that they do not share are searched. */
#include <errno.h>

#include "bdev/volume/change.h"

enum {
	EFFORT_PER_TURN = 8192, /* in layers that are looked at */
};

struct comparison {
	struct weft_home_call call;
	struct weft_task task;
	const struct weft_volume *newer;
	struct weft_volume_changes *changes;
	uint64_t block, end;
	/* For this turn, as the sweep may change them in between: */
	const struct weft_layer *sides[2], *shared;
	uint64_t unshared_span; /* from here on, one side sees less of the shared layers than the other */
	unsigned depth;
};

static unsigned depth_of(const struct weft_layer *layer)
{
	unsigned depth = 0;

	for (; layer; layer = layer->parent)
		depth++;
	return depth;
}

static void find_shared(struct comparison *comparison)
{
	const struct weft_volume *older = comparison->changes->older;
	const struct weft_layer *at[2] = { comparison->newer->layer, older ? older->layer : NULL };
	unsigned depths[2] = { depth_of(at[0]), depth_of(at[1]) };
	uint32_t seen_chunks = at[1] ? at[1]->record.size_chunks : 0;

	memcpy(comparison->sides, at, sizeof(at));
	comparison->depth = depths[0] + depths[1];
	while (at[0] != at[1]) {
		unsigned side = depths[1] > depths[0];

		seen_chunks = WEFT_MIN(seen_chunks, at[side]->inherited_chunks);
		at[side] = at[side]->parent;
		depths[side]--;
	}
	comparison->shared = at[0];
	comparison->unshared_span = seen_chunks >> WEFT_SPAN_SHIFT;
}

/* The first span from this one on in which the layer, or what lies outside it, may have anything. */
static uint32_t next_in_layer(const struct comparison *comparison, const struct weft_layer *layer,
			      uint32_t span)
{
	uint32_t next = weft_map_next(&layer->map, span);

	for (unsigned i = 0; i < layer->damage_count; i++) {
		if (span < layer->damage[i].end)
			next = WEFT_MIN(next, WEFT_MAX(span, layer->damage[i].first));
	}
	if (layer->outside && !comparison->changes->skips_outside_parent &&
	    (uint64_t)span << WEFT_SPAN_SHIFT < layer->inherited_chunks)
		return span;
	return next;
}

static uint32_t next_candidate(const struct comparison *comparison, uint32_t span)
{
	uint32_t next = WEFT_SPANS_MAX, unshared = (uint32_t)WEFT_MAX(span, comparison->unshared_span);

	for (unsigned side = 0; side < 2; side++) {
		for (const struct weft_layer *layer = comparison->sides[side];
		     layer != comparison->shared && next > span; layer = layer->parent)
			next = WEFT_MIN(next, next_in_layer(comparison, layer, span));
	}
	for (const struct weft_layer *layer = comparison->shared; layer && next > unshared;
	     layer = layer->parent)
		next = WEFT_MIN(next, next_in_layer(comparison, layer, unshared));
	return next;
}

static struct weft_place look_at(const struct comparison *comparison, unsigned side, uint64_t count)
{
	const struct weft_geometry *geometry = &comparison->call.store->geometry;
	const struct weft_layer *layer = comparison->sides[side];
	uint64_t end = layer ? (uint64_t)layer->record.size_chunks << geometry->chunk_shift : 0;

	if (comparison->block >= end)
		return weft_lookup_above(geometry, NULL, NULL, comparison->block, count);
	return weft_lookup_above(geometry, layer, NULL, comparison->block,
				 WEFT_MIN(count, end - comparison->block));
}

static bool differ(const struct comparison *comparison, struct weft_place newer, struct weft_place older)
{
	if (newer.kind == WEFT_PLACE_OUTSIDE)
		return !comparison->changes->skips_outside_parent &&
		       (older.kind != WEFT_PLACE_OUTSIDE || older.outside != newer.outside);
	/* To one who takes the outside parent for granted, a block that has been zeroed is a change. */
	if (newer.kind == WEFT_PLACE_ZERO && older.kind == WEFT_PLACE_HOLE)
		return comparison->changes->skips_outside_parent;
	if (weft_place_is_zero(newer))
		return !weft_place_is_zero(older);
	return older.kind != WEFT_PLACE_BASE || older.block != newer.block;
}

/* False if the page is full. */
static bool add_range(struct weft_volume_changes *changes, struct weft_volume_range range)
{
	if (changes->count) {
		struct weft_volume_range *last = &changes->ranges[changes->count - 1];

		if (last->is_zero == range.is_zero &&
		    last->offset_bytes + last->length_bytes == range.offset_bytes) {
			last->length_bytes += range.length_bytes;
			return true;
		}
	}
	if (changes->count == changes->capacity)
		return false;
	changes->ranges[changes->count++] = range;
	return true;
}

/* False if the call is over. */
static bool compare_next(struct comparison *comparison, uint16_t *status)
{
	const struct weft_geometry *geometry = &comparison->call.store->geometry;
	unsigned span_shift = geometry->chunk_shift + WEFT_SPAN_SHIFT, shift = geometry->block_shift;

	if (comparison->block % (1U << span_shift) == 0 && comparison->block < comparison->end)
		comparison->block =
			(uint64_t)next_candidate(comparison, (uint32_t)(comparison->block >> span_shift))
			<< span_shift;
	if (comparison->block >= comparison->end)
		return false;

	struct weft_place newer = look_at(comparison, 0, comparison->end - comparison->block);
	struct weft_place older = look_at(comparison, 1, newer.count);
	struct weft_volume_range range = { comparison->block << shift, (uint64_t)older.count << shift,
					   weft_place_is_zero(newer) };

	if (newer.kind == WEFT_PLACE_DAMAGED) {
		*status = WEFT_NVME_UNRECOVERED_READ_ERROR;
		return false;
	}
	if (differ(comparison, newer, older) && !add_range(comparison->changes, range))
		return false;
	comparison->block += older.count;
	return true;
}

static void compare_some(struct weft_task *task)
{
	struct comparison *comparison = weft_container_of(task, struct comparison, task);
	uint16_t status = WEFT_NVME_SUCCESS;

	find_shared(comparison);
	for (unsigned effort = 0; effort < EFFORT_PER_TURN; effort += comparison->depth + 8) {
		if (!compare_next(comparison, &status)) {
			weft_home_return(&comparison->call, status);
			return;
		}
	}
	weft_reactor_defer(comparison->call.store->home, task);
}

static void begin(struct weft_home_call *call)
{
	struct comparison *comparison = weft_container_of(call, struct comparison, call);

	weft_task_init(&comparison->task, compare_some);
	compare_some(&comparison->task);
}

static int check(const struct weft_volume *newer, const struct weft_volume_changes *changes,
		 struct weft_error *error)
{
	if (changes->older && changes->older->store != newer->store)
		return weft_fail(error, -EINVAL, "volume %s is not in store %s",
				 weft_volume_alias(changes->older).text, newer->store->name);
	if (changes->capacity == 0)
		return weft_fail(error, -EINVAL, "a page of changes must have room for one range at least");
	if (newer->store->is_read_only)
		return 0;
	return weft_volume_check_read_only(newer, error)
		       ?: changes->older ? weft_volume_check_read_only(changes->older, error)
					 : 0;
}

static int compare(struct weft_volume *newer, struct weft_volume_changes *changes, struct weft_error *error)
{
	struct weft_store *store = newer->store;
	unsigned shift = store->geometry.block_shift;
	struct comparison comparison = { .newer = newer,
					 .changes = changes,
					 .block = changes->offset_bytes >> shift,
					 .end = (uint64_t)newer->record.size_chunks
						<< store->geometry.chunk_shift };
	uint16_t status = weft_home_call(store, &comparison.call, begin);

	changes->offset_bytes = WEFT_MIN(comparison.block, comparison.end) << shift;
	return weft_store_fail(store, status, error);
}

int weft_volume_list_changes(struct weft_volume *newer, struct weft_volume_changes *changes,
			     struct weft_error *error)
{
	struct weft_store *store = newer->store;
	struct weft_uuid uuids[] = { newer->record.uuid, (changes->older ?: newer)->record.uuid };

	changes->count = 0;
	/* The turn keeps both from being deleted. */
	if (check(newer, changes, error) || weft_store_begin_reading_turn(store, error))
		return error->code;

	int status = weft_volume_find_again(store, &uuids[0], &newer, error);

	if (status == 0 && changes->older)
		status = weft_volume_find_again(store, &uuids[1], &changes->older, error);
	status = status ?: compare(newer, changes, error);
	weft_store_end_turn(store);
	return status;
}
