/* Reads the log, finds where it ends, and applies it. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/load.h"

enum {
	UNSEALED_READ_MAX = WEFT_UNSEALED_MAX + WEFT_SEALS_SPARE,
	TRANSACTION_LAYERS_MAX = 2 * WEFT_VOLUME_GROUP_MAX,
};

struct replay {
	struct weft_loader *loader;
	struct weft_log_record *records; /* from the log's start */
	uint64_t start;
	uint64_t end;      /* of the records that follow each other with none missing */
	uint64_t sealed;   /* the furthest that any seal reaches, even one beyond a gap */
	uint64_t mirrored; /* and any seal in the second copy */
	uint64_t first_missing[WEFT_COPIES];
	bool ends_unreadable;
	struct weft_layer_record layers[TRANSACTION_LAYERS_MAX];
	size_t layer_bytes;
};

/* ---- Reading ---- */

static bool is_sound(const struct replay *replay, const struct weft_log_record *record, uint64_t sequence)
{
	return record->type >= WEFT_RECORD_CHUNK && record->type <= WEFT_RECORD_CATALOG_END &&
	       record->check ==
		       weft_record_check(record, replay->loader->store->checkpoint.super.log_stamp, sequence);
}

static void take_record(struct replay *replay, const struct weft_loaded_chunks *copies, size_t index,
			uint64_t sequence)
{
	const struct weft_geometry *geometry = &replay->loader->store->geometry;
	size_t block = index * sizeof(struct weft_log_record) >> geometry->block_shift;
	const struct weft_log_record *found = NULL;

	for (unsigned copy = 0; copy < WEFT_COPIES; copy++) {
		const struct weft_log_record *record =
			(const struct weft_log_record *)copies[copy].bytes + index;

		if (!is_sound(replay, record, sequence)) {
			replay->first_missing[copy] = WEFT_MIN(replay->first_missing[copy], sequence);
			continue;
		}
		found = record;
		if (record->type == WEFT_RECORD_SEAL && record->seal.end <= sequence) {
			replay->sealed = WEFT_MAX(replay->sealed, record->seal.end);
			if (copy)
				replay->mirrored = WEFT_MAX(replay->mirrored, record->seal.end);
		}
	}
	if (sequence != replay->end)
		return;
	if (found)
		replay->records[replay->end++ - replay->start] = *found;
	else
		replay->ends_unreadable = copies[0].unreadable[block >> geometry->chunk_shift] >>
						  block % (1U << geometry->chunk_shift) &
					  1;
}

/* Goes on beyond the first gap, as a seal may have outlived the unflushed records before it. */
static int read_records(struct replay *replay)
{
	const struct weft_store *store = replay->loader->store;
	const struct weft_pair_list *chunks = &store->log.chunks;
	uint32_t per_chunk = store->geometry.chunk_bytes / sizeof(struct weft_log_record);
	uint64_t limit = replay->start + weft_log_capacity(store);

	for (uint64_t sequence = replay->start;
	     sequence < WEFT_MIN(limit, replay->end + UNSEALED_READ_MAX);) {
		uint32_t first = (uint32_t)(sequence / per_chunk % chunks->count);
		uint32_t count = WEFT_MIN(chunks->count - first, (uint32_t)WEFT_LOAD_CHUNKS);
		struct weft_loaded_chunks copies[WEFT_COPIES];

		for (unsigned copy = 0; copy < WEFT_COPIES; copy++) {
			if (weft_load_chunks(replay->loader, chunks->pairs + first, NULL, count, copy,
					     &copies[copy]))
				return replay->loader->error->code;
		}
		for (size_t i = sequence % per_chunk; i < (size_t)count * per_chunk && sequence < limit; i++)
			take_record(replay, copies, i, sequence++);
	}
	return 0;
}

static int check_extent(struct replay *replay)
{
	struct weft_loader *loader = replay->loader;

	/* Without those records, any map could point to a chunk that has since gone to another volume. */
	if (replay->end < replay->sealed || replay->end - replay->sealed > UNSEALED_READ_MAX)
		return weft_load_refuse(loader, "both copies of its log are lost at record %" PRIu64,
					WEFT_MIN(replay->end, replay->sealed));
	if (replay->ends_unreadable)
		weft_load_report(loader, true,
				 "the end of the log cannot be read, so the last writes may be lost");
	if (replay->first_missing[0] < replay->sealed)
		weft_load_report(loader, false, "the first copy of the log is damaged at record %" PRIu64,
				 replay->first_missing[0]);
	if (replay->first_missing[1] < replay->mirrored)
		weft_load_report(loader, false, "the second copy of the log is damaged at record %" PRIu64,
				 replay->first_missing[1]);
	return 0;
}

/* ---- Checking the data of what is not sealed ---- */

static const struct weft_log_record *record_at(const struct replay *replay, uint64_t sequence)
{
	return &replay->records[sequence - replay->start];
}

static bool has_sum(const struct weft_log_record *record)
{
	return record->type == WEFT_RECORD_CHUNK && record->flags & WEFT_RECORD_HAS_SUM;
}

/* Ends the log at the first of these records whose data has not reached the disk. */
static int check_sums(struct replay *replay, const uint64_t *sequences, unsigned count)
{
	const struct weft_store *store = replay->loader->store;
	struct weft_chunk_pair places[WEFT_LOAD_CHUNKS];
	struct weft_loaded_chunks data;
	uint16_t wanted[WEFT_LOAD_CHUNKS];

	for (unsigned i = 0; i < count; i++) {
		const struct weft_log_record *record = record_at(replay, sequences[i]);

		if (record->item.place >= store->space.bitmap.total || !record->fresh ||
		    record->fresh & ~store->geometry.all_blocks)
			return weft_load_refuse(replay->loader, "record %" PRIu64 " of its log is impossible",
						sequences[i]);
		places[i].chunk[0] = record->item.place;
		wanted[i] = record->fresh;
	}
	if (weft_load_chunks(replay->loader, places, wanted, count, 0, &data))
		return replay->loader->error->code;
	for (unsigned i = 0; i < count && sequences[i] < replay->end; i++) {
		struct iovec chunk = { data.bytes + weft_store_offset(store, i),
				       store->geometry.chunk_bytes };

		if (data.unreadable[i] & wanted[i])
			weft_load_report(replay->loader, true,
					 "the data of record %" PRIu64
					 " cannot be read, so the last writes are lost",
					 sequences[i]);
		if (weft_sum_blocks(&store->geometry, 0, wanted[i], 0, &chunk, 0) !=
		    record_at(replay, sequences[i])->sum)
			replay->end = sequences[i];
	}
	return 0;
}

static int check_unsealed(struct replay *replay)
{
	for (uint64_t sequence = replay->sealed; sequence < replay->end;) {
		uint64_t sequences[WEFT_LOAD_CHUNKS];
		unsigned count = 0;

		for (; sequence < replay->end && count < WEFT_LOAD_CHUNKS; sequence++) {
			if (has_sum(record_at(replay, sequence)))
				sequences[count++] = sequence;
		}
		if (check_sums(replay, sequences, count))
			return replay->loader->error->code;
	}
	return 0;
}

/* ---- Applying ---- */

static int apply_to_catalog(struct replay *replay, const struct weft_log_record *record)
{
	size_t length = record->catalog.length, size = replay->layer_bytes + length;

	if (length > sizeof(record->catalog.bytes) || size > sizeof(replay->layers) ||
	    (record->type == WEFT_RECORD_CATALOG_END && size % sizeof(replay->layers[0])))
		return weft_load_refuse(replay->loader, "its log has a transaction of an impossible length");
	memcpy((char *)replay->layers + replay->layer_bytes, record->catalog.bytes, length);
	replay->layer_bytes = size;
	if (record->type == WEFT_RECORD_CATALOG_PART)
		return 0;
	replay->layer_bytes = 0;
	for (size_t i = 0; i < size / sizeof(replay->layers[0]); i++) {
		if (weft_load_layer_record(replay->loader, &replay->layers[i]))
			return replay->loader->error->code;
	}
	return 0;
}

static int apply_to_map(struct weft_loader *loader, const struct weft_log_record *record)
{
	struct weft_layer *layer = weft_load_find_layer(loader, record->layer);
	bool is_span = record->type == WEFT_RECORD_SPAN;

	if (!layer || weft_load_item(loader, layer, record->item, is_span))
		return loader->error->code;

	struct weft_layer *parent = loader->store->catalog.layers[layer->record.parent];

	if (record->flags & WEFT_RECORD_FROM_PARENT && parent)
		return weft_load_item(loader, parent, (struct weft_map_item){ .chunk = record->item.chunk },
				      is_span);
	return 0;
}

static int apply(struct replay *replay)
{
	for (uint64_t sequence = replay->start; sequence < replay->end; sequence++) {
		const struct weft_log_record *record = record_at(replay, sequence);

		if (record->type < WEFT_RECORD_SEAL
			    ? apply_to_map(replay->loader, record)
			    : record->type > WEFT_RECORD_SEAL && apply_to_catalog(replay, record))
			return replay->loader->error->code;
	}
	return 0;
}

/* Another crash would check the same sums, so their blocks stay guarded until a checkpoint replaces this log.
 */
static int keep_unsealed(const struct replay *replay)
{
	struct weft_store *store = replay->loader->store;
	struct weft_store_log *log = &store->log;

	log->start = replay->start;
	log->sealed = log->durable = replay->sealed;
	log->next = log->last_change = log->writers[0].written = log->writers[1].written = replay->end;
	for (uint64_t sequence = replay->sealed; sequence < replay->end; sequence++) {
		const struct weft_log_record *record = record_at(replay, sequence);

		log->records[sequence % WEFT_LOG_KEPT] = *record;
		if (has_sum(record) && !weft_log_restore_guard(store, record))
			return weft_fail(replay->loader->error, -ENOMEM,
					 "no memory for the maps of a volume store");
	}
	return 0;
}

int weft_load_log(struct weft_loader *loader)
{
	const struct weft_super_block *super = &loader->store->checkpoint.super;
	struct replay replay = {
		.loader = loader,
		.records = calloc(weft_log_capacity(loader->store), sizeof(*replay.records)),
		.start = super->log_start,
		.end = super->log_start,
		.sealed = super->log_sealed,
		.first_missing = { UINT64_MAX, UINT64_MAX },
	};

	if (!replay.records)
		return weft_fail(loader->error, -ENOMEM, "no memory for the log of a volume store");

	int status = read_records(&replay) ?: check_extent(&replay) ?: check_unsealed(&replay) ?: apply(&replay) ?: keep_unsealed(&replay);

	free(replay.records);
	return status;
}
