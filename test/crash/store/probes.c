/*
 * The only file that looks inside the engine. It counts what cannot be seen from outside, and makes a small
 * store's checkpoints as frequent and as drawn out as a large one's. It checks nothing.
 */
#include "bdev/volume/engine.h"
#include "story.h"

static uint64_t first_sequence; /* of the log that is open */

/* Only the choice of when to write a checkpoint comes here, as the log's own calls stay within its file. */
SIM_WRAP(uint64_t, weft_log_capacity, const struct weft_store *store)
{
	if (store->is_running && story.checkpoint_records)
		return 2 * (uint64_t)story.checkpoint_records;
	return __real_weft_log_capacity(store);
}

SIM_WRAP(bool, weft_checkpoint_fill_pages, struct weft_store *store, unsigned most_effort)
{
	static uint64_t last_change;
	bool has_begun = store->checkpoint.has_open_page;

	if (!store->checkpoint.begins_log && has_begun && store->log.last_change != last_change)
		SIM_EVENT("maps changed under a checkpoint", "%u", store->checkpoint.cursor.layer);
	last_change = store->log.last_change;
	if (!store->checkpoint.begins_log && story.checkpoint_records)
		most_effort = sim_one_in(story.checkpoint_slowness);
	return __real_weft_checkpoint_fill_pages(store, most_effort);
}

SIM_WRAP(void, weft_log_reopen, struct weft_store *store, uint64_t stamp, uint64_t start)
{
	first_sequence = start;
	__real_weft_log_reopen(store, stamp, start);
}

SIM_WRAP(void, weft_log_chunk, struct weft_store *store, const struct weft_layer *layer, uint32_t chunk,
	 struct weft_entry entry, uint16_t fresh, uint32_t sum, unsigned flags)
{
	if (flags & WEFT_RECORD_FROM_PARENT && fresh)
		SIM_EVENT("chunk folded by copying", "%u of layer %u", chunk, layer->record.id);
	else if (flags & WEFT_RECORD_FROM_PARENT)
		SIM_EVENT("chunk folded", "%u of layer %u", chunk, layer->record.id);
	SIM_TRACE("record %llu: layer %u has chunk %u at %u, valid %x, zero %x, fresh %x",
		  (unsigned long long)store->log.next, layer->record.id, chunk, entry.place, entry.valid,
		  entry.zero, fresh);
	__real_weft_log_chunk(store, layer, chunk, entry, fresh, sum, flags);
}

SIM_WRAP(void, weft_log_span, struct weft_store *store, const struct weft_layer *layer, uint32_t span,
	 uintptr_t slot, unsigned flags)
{
	if (flags & WEFT_RECORD_FROM_PARENT && weft_run_place(slot))
		SIM_EVENT("run folded", "%u of layer %u", span, layer->record.id);
	SIM_TRACE("record %llu: layer %u has span %u as %llx", (unsigned long long)store->log.next,
		  layer->record.id, span, (unsigned long long)slot);
	__real_weft_log_span(store, layer, span, slot, flags);
}

static bool has_run(const struct weft_layer *layer)
{
	for (uint32_t span = 0; (span = weft_map_next(&layer->map, span)) < WEFT_SPANS_MAX; span++) {
		uintptr_t slot = weft_map_get(&layer->map, span);

		if (weft_slot_is_run(slot) && weft_run_place(slot))
			return true;
	}
	return false;
}

void crash_count_circumstances(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;

	if (store->checkpoint.step != WEFT_CHECKPOINT_NONE && store->checkpoint.begins_log)
		SIM_EVENT("crash in the checkpoint that begins a log", "%u", store->checkpoint.step);
	else if (store->checkpoint.step != WEFT_CHECKPOINT_NONE)
		SIM_EVENT("crash in a checkpoint under load", "%u", store->checkpoint.step);
	if (!log->is_closed && log->next - first_sequence > __real_weft_log_capacity(store))
		SIM_EVENT("crash after the log has gone round", "%llu", (unsigned long long)log->next);
	if (store->sweep.pieces)
		SIM_EVENT("crash in a sweep", "%u pieces", store->sweep.pieces);
	for (uint32_t id = 1;
	     id < store->catalog.id_end && store->geometry.chunk_bytes == WEFT_CHUNK_BYTES_MAX; id++) {
		if (store->catalog.layers[id] && has_run(store->catalog.layers[id]))
			SIM_EVENT("crash with a run of 4 MiB", "layer %u", id);
	}
}

void crash_count_upgrade(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;

	if (store->checkpoint.step >= WEFT_CHECKPOINT_FIRST_SUPER)
		SIM_EVENT("upgrade at a checkpoint's super blocks", "%u", store->checkpoint.step);
	else if (store->checkpoint.step != WEFT_CHECKPOINT_NONE)
		SIM_EVENT("upgrade that gives a checkpoint up", "%u", store->checkpoint.step);
	if (log->durable < log->last_change)
		SIM_EVENT("upgrade with changes that are not durable", "%llu",
			  (unsigned long long)log->durable);
	if (log->is_closed)
		SIM_EVENT("upgrade before a new log has begun", "%llu", (unsigned long long)log->next);
	if (!weft_sweep_is_done(&store->sweep))
		SIM_EVENT("upgrade in a sweep", "it is not done");
	if (store->reclaim.filling->extent_count || store->reclaim.passing->extent_count)
		SIM_EVENT("upgrade with space on its way back", "%u", store->reclaim.step);
}
