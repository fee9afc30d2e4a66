/*
 * All that a paused store knows beyond its maps. Lists are bytes, in the form of doc/volume-format.md where
 * that has one, and otherwise little-endian numbers of 32 bits.
 */
#include <errno.h>

#include "bdev/volume/crossing.h"

#define STORE(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_store, member)

static const struct weft_note_member members[] = {
	STORE(NUMBER, "log_stamp", log.stamp),
	STORE(NUMBER, "log_start", log.start),
	STORE(NUMBER, "log_next", log.next),
	STORE(NUMBER, "log_last_change", log.last_change),
	STORE(NUMBER, "log_sealed", log.sealed),
	STORE(NUMBER, "log_durable", log.durable),
	STORE(NUMBER, "log_first_written", log.writers[0].written),
	STORE(NUMBER, "log_second_written", log.writers[1].written),
	STORE(FLAG, "log_closed", log.is_closed),
	STORE(FLAG, "log_abandoned", log.is_abandoned),
	STORE(NUMBER, "unsealed_blocks", log.unsealed_blocks),
	STORE(NUMBER, "seal_covers", log.seal_covers),
	STORE(NUMBER, "seal_record_end", log.seal_record_end),
	STORE(BYTES, "super", checkpoint.super),
	STORE(FLAG, "begins_log", checkpoint.begins_log),
	STORE(NUMBER, "last_order", catalog.last_order),
	STORE(NUMBER, "metadata_end", space.metadata_end),
	STORE(NUMBER, "span_cursor", space.span_cursor),
	STORE(NUMBER, "packing_cursor", space.packing_cursor),
	{ 0 },
};

enum {
	EXTENT_WORDS = 3, /* its first chunk, its length and its clear method */
};

/* The first record that a writer may need again. */
static uint64_t first_kept(const struct weft_store *store)
{
	return store->log.sealed -
	       store->log.sealed % (store->geometry.block_bytes / sizeof(struct weft_log_record));
}

/* One that has come this far may be on the disk. Any other is given up, and its chunks are free. */
static bool is_committing(const struct weft_checkpoint *checkpoint)
{
	return checkpoint->step >= WEFT_CHECKPOINT_FIRST_SUPER;
}

/* ---- Packing ---- */

static void put_pairs(struct weft_parcel *out, const char *name, const struct weft_pair_list *list)
{
	weft_note_put_bytes(out, name, list->pairs, list->count * sizeof(*list->pairs));
}

static void pack_log(const struct weft_store *store, struct weft_parcel *out)
{
	const struct weft_store_log *log = &store->log;
	uint64_t first = first_kept(store);
	size_t size = sizeof(*log->records);
	char *room = weft_note_put_room(out, "records", (log->next - first) * size);

	for (uint64_t at = first; room && at < log->next; at++)
		memcpy(room + (at - first) * size, &log->records[at % WEFT_LOG_KEPT], size);
	put_pairs(out, "log_chunks", &log->chunks);
	weft_note_put_number(out, "writes_seal", log->seal_step == WEFT_SEAL_WRITING);
}

static void pack_checkpoint(const struct weft_checkpoint *checkpoint, struct weft_parcel *out)
{
	put_pairs(out, "checkpoint_chunks", &checkpoint->held);
	if (!is_committing(checkpoint))
		return;
	put_pairs(out, "next_checkpoint_chunks", &checkpoint->taken);
	weft_note_put_number(out, "supers_written", checkpoint->step - WEFT_CHECKPOINT_FIRST_SUPER);
}

static void pack_batch(const struct weft_reclaim_batch *batch, size_t first, struct weft_parcel *out)
{
	uint32_t words[EXTENT_WORDS];
	size_t count = 0;

	weft_note_begin(out, "freed");

	char *room = weft_note_put_room(out, "extents", (batch->extent_count - first) * sizeof(words));

	for (size_t i = first; room && i < batch->extent_count; i++, room += sizeof(words)) {
		words[0] = batch->extents[i].first;
		words[1] = batch->extents[i].count;
		words[2] = batch->extents[i].method;
		memcpy(room, words, sizeof(words));
	}
	weft_list_for_each(layer, &batch->layers, struct weft_layer, sweep_link)
		count++;
	room = weft_note_put_room(out, "layers", count * sizeof(uint32_t));
	weft_list_for_each(layer, &batch->layers, struct weft_layer, sweep_link) {
		if (room)
			room = mempcpy(room, &layer->record.id, sizeof(uint32_t));
	}
	weft_note_end(out);
}

void weft_store_pack_progress(const struct weft_store *store, struct weft_parcel *out)
{
	const struct weft_checkpoint *checkpoint = &store->checkpoint;
	const struct weft_reclaim *reclaim = &store->reclaim;
	const struct weft_space *space = &store->space;
	uint64_t given_up = is_committing(checkpoint) ? 0 : WEFT_COPIES * (uint64_t)checkpoint->taken.count;

	weft_note_put_members(out, members, store);
	pack_log(store, out);
	pack_checkpoint(checkpoint, out);
	pack_batch(reclaim->passing, reclaim->step == WEFT_RECLAIM_FREEING ? reclaim->next_extent : 0, out);
	pack_batch(reclaim->filling, 0, out);
	weft_note_put_number(out, "refused_writes", weft_counter_get(&space->refused_writes));
	weft_note_put_number(out, "layer_count", store->catalog.count);
	weft_note_put_number(out, "written_chunks", space->written);
	weft_note_put_number(out, "reserved_chunks", space->reserved);
	weft_note_put_number(out, "free_chunks", space->bitmap.free + given_up);
}

/* ---- Unpacking ---- */

int weft_store_refuse_note(const struct weft_store *store, const char *part, struct weft_error *error)
{
	return weft_fail(error, -EPROTO, "the handover of volume store %s has an impossible %s", store->name,
			 part);
}

static int lack_memory(const struct weft_store *store, struct weft_error *error)
{
	return weft_fail(error, -ENOMEM, "no memory for volume store %s", store->name);
}

static int take_chunks(struct weft_store *store, uint32_t first, uint32_t count, struct weft_error *error)
{
	int status = count ? weft_bitmap_take(&store->space.bitmap, first, count) : -EEXIST;

	if (status == -EEXIST)
		return weft_store_refuse_note(store, "list of chunks", error);
	return status ? lack_memory(store, error) : 0;
}

static int take_pairs(struct weft_store *store, struct weft_note note, const char *name,
		      struct weft_pair_list *list, struct weft_error *error)
{
	struct weft_chunk_pair pair;
	size_t size;
	const char *bytes = weft_note_bytes(note, name, &size);

	for (size_t at = 0; at + sizeof(pair) <= size; at += sizeof(pair)) {
		memcpy(&pair, bytes + at, sizeof(pair));
		if (take_chunks(store, pair.chunk[0], 1, error) ||
		    take_chunks(store, pair.chunk[1], 1, error))
			return error->code;
		if (!weft_pair_list_add(list, pair))
			return lack_memory(store, error);
		store->space.metadata_held += WEFT_COPIES;
	}
	return 0;
}

static bool is_between(uint64_t low, uint64_t value, uint64_t high)
{
	return low <= value && value <= high;
}

static bool is_log_possible(const struct weft_store *store, size_t record_bytes)
{
	const struct weft_store_log *log = &store->log;

	return is_between(WEFT_LOG_BYTES_MIN, weft_store_offset(store, log->chunks.count),
			  WEFT_LOG_BYTES_MAX) &&
	       is_between(log->start, log->next, INT64_MAX) && log->last_change <= log->next &&
	       is_between(log->sealed, log->durable, log->next) &&
	       is_between(log->sealed, log->writers[0].written, log->next) &&
	       is_between(log->sealed, log->writers[1].written, log->next) &&
	       log->next - first_kept(store) <= WEFT_LOG_KEPT &&
	       record_bytes == (log->next - first_kept(store)) * sizeof(*log->records) &&
	       (log->seal_step != WEFT_SEAL_WRITING ||
		(log->seal_record_end <= log->next &&
		 is_between(log->sealed, log->seal_covers, log->seal_record_end)));
}

static int unpack_log(struct weft_store *store, struct weft_note note, struct weft_error *error)
{
	struct weft_store_log *log = &store->log;
	size_t size;
	const char *bytes = weft_note_bytes(note, "records", &size);

	log->seal_step = weft_note_number(note, "writes_seal", 1) ? WEFT_SEAL_WRITING : WEFT_SEAL_NONE;
	if (take_pairs(store, note, "log_chunks", &log->chunks, error))
		return error->code;
	if (!is_log_possible(store, size))
		return weft_store_refuse_note(store, "log", error);
	for (uint64_t at = first_kept(store); at < log->next; at++, bytes += sizeof(*log->records)) {
		struct weft_log_record *record =
			memcpy(&log->records[at % WEFT_LOG_KEPT], bytes, sizeof(*record));

		if (at < log->durable || record->type != WEFT_RECORD_CHUNK || !record->fresh)
			continue;
		if (record->layer > WEFT_LAYERS_MAX)
			return weft_store_refuse_note(store, "log", error);
		if (!weft_log_restore_guard(store, record))
			return lack_memory(store, error);
	}
	return 0;
}

static int unpack_checkpoint(struct weft_store *store, struct weft_note note, struct weft_error *error)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	const struct weft_super_block *super = &checkpoint->super;

	if (take_pairs(store, note, "checkpoint_chunks", &checkpoint->held, error) ||
	    take_pairs(store, note, "next_checkpoint_chunks", &checkpoint->taken, error))
		return error->code;
	if (checkpoint->taken.count)
		checkpoint->step =
			WEFT_CHECKPOINT_FIRST_SUPER + weft_note_number(note, "supers_written", WEFT_COPIES);
	if (memcmp(super->signature, WEFT_STORE_SIGNATURE, WEFT_SIGNATURE_BYTES) != 0 ||
	    super->version != WEFT_STORE_VERSION || !weft_uuid_equal(&super->uuid, &store->uuid) ||
	    (is_committing(checkpoint) && super->crc != weft_super_crc(super)))
		return weft_store_refuse_note(store, "super block", error);
	return 0;
}

static int unpack_extents(struct weft_store *store, struct weft_note freed, struct weft_error *error)
{
	uint32_t words[EXTENT_WORDS];
	size_t size;
	const char *bytes = weft_note_bytes(freed, "extents", &size);

	for (size_t at = 0; at + sizeof(words) <= size; at += sizeof(words)) {
		memcpy(words, bytes + at, sizeof(words));
		if (words[2] > WEFT_CLEAR_WRITE_ZEROES)
			return weft_store_refuse_note(store, "clear method", error);
		if (take_chunks(store, words[0], words[1], error))
			return error->code;
		weft_reclaim_extent(store, (struct weft_freed_extent){ words[0], words[1], words[2] });
	}
	return 0;
}

/* An empty layer keeps each number from being given out too soon. */
static int unpack_layers(struct weft_store *store, struct weft_note freed, struct weft_error *error)
{
	uint32_t id;
	size_t size;
	const char *bytes = weft_note_bytes(freed, "layers", &size);

	for (size_t at = 0; at + sizeof(id) <= size; at += sizeof(id)) {
		memcpy(&id, bytes + at, sizeof(id));
		if (!is_between(1, id, WEFT_LAYERS_MAX) || !weft_catalog_take_id(&store->catalog, id))
			return weft_store_refuse_note(store, "list of layers", error);

		struct weft_layer *layer = weft_layer_create();

		if (!layer)
			return lack_memory(store, error);
		layer->record.id = id;
		weft_reclaim_layer(store, layer);
	}
	return 0;
}

static bool adds_up(const struct weft_store *store, struct weft_note note)
{
	const struct weft_space *space = &store->space;

	return store->catalog.count == weft_note_number(note, "layer_count", UINT64_MAX) &&
	       space->written == weft_note_number(note, "written_chunks", UINT64_MAX) &&
	       space->reserved == weft_note_number(note, "reserved_chunks", UINT64_MAX) &&
	       space->bitmap.free == weft_note_number(note, "free_chunks", UINT64_MAX) &&
	       space->metadata_end <= space->bitmap.total && space->span_cursor < space->bitmap.total &&
	       space->packing_cursor < space->bitmap.total;
}

int weft_store_unpack_progress(struct weft_store *store, struct weft_note note, struct weft_error *error)
{
	weft_note_get_members(note, members, store);
	if (unpack_log(store, note, error) || unpack_checkpoint(store, note, error))
		return error->code;
	weft_note_for_each(freed, note, "freed") {
		if (unpack_extents(store, freed, error) || unpack_layers(store, freed, error))
			return error->code;
	}
	if (!adds_up(store, note))
		return weft_store_refuse_note(store, "count of its space", error);
	/* The change that has hidden a layer may not be durable yet. */
	store->sweep.needs_barrier = true;
	weft_counter_set(&store->space.refused_writes, weft_note_number(note, "refused_writes", UINT64_MAX));
	weft_space_publish(store);
	return 0;
}
