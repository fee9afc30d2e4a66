#include "bdev/volume/engine.h"

enum {
	BATCH_ENOUGH = 4096, /* extents or objects, for which a barrier is begun before the next tick */
	BATCH_TOO_MUCH = 1 << 18,
	FREED_PER_TURN = 256,
	CLEARED_BYTES_MAX = 64 << 20, /* by one I/O */
};

static void note_growth(struct weft_store *store)
{
	weft_store_tick_later(store);
	weft_store_wake(store);
}

static void forget_extents(struct weft_reclaim_batch *batch)
{
	if (batch->extents != batch->few)
		free(batch->extents);
	batch->extents = batch->few;
	batch->extent_count = 0;
	batch->extent_capacity = WEFT_FEW_EXTENTS;
}

static bool make_room(struct weft_reclaim_batch *batch)
{
	if (batch->extent_count < batch->extent_capacity)
		return true;

	size_t capacity = 2 * batch->extent_capacity;
	bool were_few = batch->extents == batch->few;
	struct weft_freed_extent *extents =
		reallocarray(were_few ? NULL : batch->extents, capacity, sizeof(*extents));

	if (!extents)
		return false;
	if (were_few)
		memcpy(extents, batch->few, sizeof(batch->few));
	batch->extents = extents;
	batch->extent_capacity = capacity;
	return true;
}

static bool extends_last(struct weft_reclaim_batch *batch, uint32_t first, uint32_t count,
			 enum weft_clear_method method)
{
	if (!batch->extent_count)
		return false;

	struct weft_freed_extent *last = &batch->extents[batch->extent_count - 1];

	if (last->first + last->count != first || last->method != method)
		return false;
	last->count += count;
	return true;
}

/* With no memory for a large batch the chunks stay taken, until the store is opened again. */
void weft_reclaim_extent(struct weft_store *store, struct weft_freed_extent extent)
{
	struct weft_reclaim_batch *batch = store->reclaim.filling;

	if (!extends_last(batch, extent.first, extent.count, extent.method) && make_room(batch))
		batch->extents[batch->extent_count++] = extent;
	note_growth(store);
}

void weft_reclaim_chunks(struct weft_store *store, const struct weft_layer *layer, uint32_t first,
			 uint32_t count)
{
	weft_reclaim_extent(store, (struct weft_freed_extent){
					   first, count, layer->record.clear_method ?: store->clear_method });
}

void weft_reclaim_span(struct weft_store *store, const struct weft_layer *layer, uint32_t span)
{
	uintptr_t slot = weft_map_get(&layer->map, span);

	if (weft_slot_is_run(slot)) {
		if (weft_run_place(slot))
			weft_reclaim_chunks(store, layer, weft_run_place(slot), WEFT_SPAN_CHUNKS);
		return;
	}
	for (unsigned i = 0; slot && i < WEFT_SPAN_CHUNKS; i++) {
		if (weft_table_get(slot, i).place)
			weft_reclaim_chunks(store, layer, weft_table_get(slot, i).place, 1);
	}
}

void weft_reclaim_table(struct weft_store *store, struct weft_table *table)
{
	struct weft_reclaim_batch *batch = store->reclaim.filling;

	if (!store->is_running) {
		free(table);
		return;
	}
	table->next_retired = batch->tables;
	batch->tables = table;
	batch->object_count++;
	note_growth(store);
}

void weft_reclaim_view(struct weft_store *store, struct weft_view *view)
{
	struct weft_reclaim_batch *batch = store->reclaim.filling;

	view->next_retired = batch->views;
	batch->views = view;
	batch->object_count++;
	note_growth(store);
}

void weft_reclaim_layer(struct weft_store *store, struct weft_layer *layer)
{
	weft_list_append(&store->reclaim.filling->layers, &layer->sweep_link);
	store->reclaim.filling->object_count++;
	note_growth(store);
}

static void enlist(struct weft_store *store, struct weft_list *waiters, struct weft_waiter *waiter,
		   weft_wake *wake)
{
	weft_waiter_add(waiters, waiter, wake);
	store->reclaim.has_failed = false;
	weft_store_wake(store);
}

void weft_reclaim_await_barrier(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake)
{
	enlist(store, &store->reclaim.filling->waiters, waiter, wake);
}

bool weft_reclaim_has_space_coming(const struct weft_store *store)
{
	return store->reclaim.filling->extent_count || store->reclaim.passing->extent_count ||
	       weft_sweep_has_space_coming(store) || weft_checkpoint_is_running(&store->checkpoint);
}

bool weft_reclaim_await_space(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake)
{
	if (!weft_reclaim_has_space_coming(store))
		return false;
	store->sweep.has_failed = false;
	enlist(store, &store->reclaim.awaiting_space, waiter, wake);
	return true;
}

/* ---- The barrier ---- */

static void fenced(struct weft_fence *fence)
{
	fence->store->reclaim.is_fencing = false;
	weft_store_wake(fence->store);
}

static void sealed(struct weft_waiter *waiter, uint16_t status)
{
	struct weft_store *store = weft_container_of(waiter, struct weft_store, reclaim.seal);
	struct weft_reclaim *reclaim = &store->reclaim;

	reclaim->is_sealing = false;
	reclaim->is_sealed = status == WEFT_NVME_SUCCESS;
	weft_store_wake(store);
	if (reclaim->is_sealed)
		return;
	reclaim->has_failed = true;
	weft_waiters_wake(&reclaim->passing->waiters, status);
	weft_waiters_wake(&reclaim->filling->waiters, status);
	weft_waiters_wake(&reclaim->awaiting_space, status);
}

static bool is_empty(const struct weft_reclaim_batch *batch)
{
	return !batch->extent_count && !batch->object_count && weft_list_empty(&batch->waiters);
}

static bool wants_barrier(const struct weft_reclaim *reclaim)
{
	const struct weft_reclaim_batch *batch = reclaim->filling;

	return !is_empty(batch) && (reclaim->is_due || !weft_list_empty(&batch->waiters) ||
				    (batch->extent_count && !weft_list_empty(&reclaim->awaiting_space)) ||
				    batch->extent_count + batch->object_count >= BATCH_ENOUGH);
}

static void begin_barrier(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;
	struct weft_reclaim_batch *batch = reclaim->filling;

	reclaim->filling = reclaim->passing;
	reclaim->passing = batch;
	reclaim->step = WEFT_RECLAIM_BARRIER;
	reclaim->is_due = false;
	reclaim->is_fencing = true;
	reclaim->is_sealed = store->is_read_only;
	weft_fence_base(&reclaim->fence, store, fenced);
}

static void advance_barrier(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;

	if (!reclaim->is_sealed && !reclaim->is_sealing && !reclaim->has_failed && !store->is_finishing) {
		reclaim->is_sealing = weft_log_await_durable(store, &reclaim->seal, sealed);
		reclaim->is_sealed = !reclaim->is_sealing;
	}
	if (!reclaim->is_sealed || reclaim->is_fencing)
		return;
	reclaim->step = WEFT_RECLAIM_FREEING;
	reclaim->next_extent = 0;
	weft_waiters_wake(&reclaim->passing->waiters, WEFT_NVME_SUCCESS);
}

/* ---- Freeing ---- */

/* A bounded part. False once nothing is left. */
static bool free_objects(struct weft_store *store, struct weft_reclaim_batch *batch)
{
	for (unsigned i = 0; batch->tables && i < FREED_PER_TURN; i++) {
		struct weft_table *table = batch->tables;

		batch->tables = table->next_retired;
		batch->object_count--;
		free(table);
	}
	if (batch->views && !weft_map_free_some(&batch->views->map)) {
		struct weft_view *view = batch->views;

		batch->views = view->next_retired;
		batch->object_count--;
		free(view);
	}
	if (!weft_list_empty(&batch->layers)) {
		struct weft_layer *layer = weft_list_first(&batch->layers, struct weft_layer, sweep_link);

		if (!weft_map_free_some(&layer->map)) {
			weft_list_remove(&layer->sweep_link);
			batch->object_count--;
			weft_catalog_release_id(&store->catalog, layer->record.id);
			weft_layer_free(layer);
		}
	}
	return batch->object_count;
}

static void give_back(struct weft_store *store, uint32_t first, uint32_t count)
{
	weft_bitmap_give(&store->space.bitmap, first, count);
	weft_waiters_wake(&store->reclaim.awaiting_space, WEFT_NVME_SUCCESS);
}

/* No volume can read what was there, so the space is as good if this failed. */
static void cleared(struct weft_bdev_io *io)
{
	struct weft_clear *clear = weft_container_of(io, struct weft_clear, io);
	uint32_t count = clear->count;

	if (io->status)
		weft_store_log_failure(clear->store, "clear space that was given back", io->status);
	clear->count = 0;
	clear->store->reclaim.clearing--;
	give_back(clear->store, clear->first, count);
	weft_store_wake(clear->store);
}

static void clear_some(struct weft_store *store, struct weft_freed_extent *extent, enum weft_bdev_op op)
{
	struct weft_clear *clear = store->reclaim.clears;
	unsigned shift = store->geometry.base_shift;

	while (clear->count)
		clear++;
	clear->first = extent->first;
	clear->count = WEFT_MIN(extent->count, CLEARED_BYTES_MAX / store->geometry.chunk_bytes);
	extent->first += clear->count;
	extent->count -= clear->count;
	clear->io = (struct weft_bdev_io){ .done = cleared,
					   .op = op,
					   .lba = weft_store_offset(store, clear->first) >> shift,
					   .blocks = weft_store_offset(store, clear->count) >> shift };
	store->reclaim.clearing++;
	weft_bdev_submit(store->channel, &clear->io);
}

static void free_extents(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;

	for (unsigned i = 0; reclaim->next_extent < reclaim->passing->extent_count; i++) {
		struct weft_freed_extent *extent = &reclaim->passing->extents[reclaim->next_extent];
		enum weft_bdev_op op;

		if (reclaim->clearing == WEFT_CLEARS_AT_ONCE)
			return;
		if (i == FREED_PER_TURN) {
			weft_store_wake(store);
			return;
		}
		if (weft_store_clearing_op(store, extent->method, &op)) {
			clear_some(store, extent, op);
			reclaim->next_extent += !extent->count;
		} else {
			reclaim->next_extent++;
			give_back(store, extent->first, extent->count);
		}
	}
}

static void advance_freeing(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;
	struct weft_reclaim_batch *batch = reclaim->passing;

	free_extents(store);
	if (free_objects(store, batch)) {
		weft_store_wake(store);
	} else if (reclaim->next_extent == batch->extent_count && !reclaim->clearing) {
		forget_extents(batch);
		reclaim->step = WEFT_RECLAIM_IDLE;
		reclaim->is_due &= !is_empty(reclaim->filling);
		weft_store_wake(store);
	}
}

void weft_reclaim_advance(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;

	if (store->pace != WEFT_PACE_FULL && !weft_reclaim_is_awaited(reclaim))
		return;
	if (reclaim->step == WEFT_RECLAIM_IDLE && wants_barrier(reclaim) && !store->is_finishing)
		begin_barrier(store);
	if (reclaim->step == WEFT_RECLAIM_BARRIER)
		advance_barrier(store);
	if (reclaim->step == WEFT_RECLAIM_FREEING && !store->is_finishing)
		advance_freeing(store);
	if (!weft_list_empty(&reclaim->awaiting_space) && !weft_reclaim_has_space_coming(store))
		weft_waiters_wake(&reclaim->awaiting_space, WEFT_NVME_SUCCESS);
}

bool weft_reclaim_is_behind(const struct weft_reclaim *reclaim)
{
	return reclaim->filling->extent_count >= BATCH_TOO_MUCH;
}

bool weft_reclaim_is_awaited(const struct weft_reclaim *reclaim)
{
	return !weft_list_empty(&reclaim->awaiting_space) || !weft_list_empty(&reclaim->filling->waiters) ||
	       !weft_list_empty(&reclaim->passing->waiters);
}

bool weft_reclaim_is_done(const struct weft_reclaim *reclaim)
{
	return reclaim->step == WEFT_RECLAIM_IDLE && is_empty(reclaim->filling);
}

bool weft_reclaim_is_idle(const struct weft_reclaim *reclaim)
{
	return !reclaim->is_fencing && !reclaim->is_sealing && !reclaim->clearing;
}

void weft_reclaim_init(struct weft_store *store)
{
	struct weft_reclaim *reclaim = &store->reclaim;

	reclaim->filling = &reclaim->batches[0];
	reclaim->passing = &reclaim->batches[1];
	weft_list_init(&reclaim->awaiting_space);
	for (size_t i = 0; i < WEFT_COUNT_OF(reclaim->batches); i++) {
		forget_extents(&reclaim->batches[i]);
		weft_list_init(&reclaim->batches[i].layers);
		weft_list_init(&reclaim->batches[i].waiters);
	}
	for (size_t i = 0; i < WEFT_CLEARS_AT_ONCE; i++)
		reclaim->clears[i].store = store;
}

void weft_reclaim_finish(struct weft_store *store)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(store->reclaim.batches); i++) {
		while (free_objects(store, &store->reclaim.batches[i]))
			;
		forget_extents(&store->reclaim.batches[i]);
	}
}
