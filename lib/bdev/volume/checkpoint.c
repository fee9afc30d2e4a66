#include "bdev/volume/engine.h"

enum {
	RECORDS_BETWEEN_MIN = 65536, /* if the log has room for that; more if the maps have more items */
	ENTRIES_PER_TURN = 16384,
	LOG_START_STEP = WEFT_CHUNK_BYTES_MAX / sizeof(struct weft_log_record),
};

static bool take_pair(struct weft_store *store, struct weft_pair_list *list)
{
	struct weft_chunk_pair pair;

	if (!weft_space_take_pair(&store->space, &pair)) {
		store->checkpoint.status = WEFT_NVME_CAPACITY_EXCEEDED;
		return false;
	}
	if (weft_pair_list_add(list, pair))
		return true;
	weft_space_give_pair(&store->space, pair);
	store->checkpoint.status = WEFT_NVME_INTERNAL_ERROR;
	return false;
}

static void give_pairs(struct weft_store *store, struct weft_pair_list *list)
{
	while (list->count)
		weft_space_give_pair(&store->space, list->pairs[--list->count]);
}

/* ---- I/O ---- */

static void note_end(struct weft_store *store, uint16_t status)
{
	store->checkpoint.awaited--;
	store->checkpoint.status = store->checkpoint.status ?: status;
	weft_store_wake(store);
}

static void io_done(struct weft_bdev_io *io)
{
	note_end(weft_container_of(io, struct weft_checkpoint_io, io)->store, io->status);
}

static void sealed(struct weft_waiter *waiter, uint16_t status)
{
	note_end(weft_container_of(waiter, struct weft_store, checkpoint.waiter), status);
}

/* Each step starts all its I/O at once. */
static struct weft_checkpoint_io *next_io(struct weft_store *store)
{
	struct weft_checkpoint_io *io = &store->checkpoint.ios[store->checkpoint.awaited++];

	io->store = store;
	return io;
}

static void write_bytes(struct weft_store *store, struct iovec buffer, uint64_t offset, uint8_t flags)
{
	struct weft_checkpoint_io *io = next_io(store);

	io->buffer = buffer;
	io->io.flags = flags;
	weft_store_write(store, &io->io, &io->buffer, offset, io_done);
}

static char *buffered_chunk(const struct weft_store *store, uint32_t index)
{
	return weft_store_buffer(store, WEFT_CHECKPOINT_BUFFERS) + weft_store_offset(store, index);
}

static void write_both(struct weft_store *store, struct iovec buffer, struct weft_chunk_pair pair)
{
	for (unsigned copy = 0; copy < WEFT_COPIES; copy++)
		write_bytes(store, buffer, weft_store_offset(store, pair.chunk[copy]), 0);
}

/* ---- The steps ---- */

static bool is_due(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;
	uint64_t between = WEFT_MAX(store->space.items, (uint64_t)RECORDS_BETWEEN_MIN);

	if (log->is_closed)
		return weft_log_is_sealed(log);
	return log->next - log->start >= WEFT_MIN(between, weft_log_capacity(store) / 2);
}

/* Nothing will be written to the old log again, so the new one can have its chunks, and more. */
static void plan_new_log(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_store_log *log = &store->log;

	log->is_abandoned = true;
	while (log->chunks.count < weft_log_chunks_for(&store->geometry, store->space.bitmap.total) &&
	       take_pair(store, &log->chunks))
		;
	checkpoint->super.log_stamp = weft_new_stamp();
	checkpoint->super.log_start = weft_round_up(log->next + 1, LOG_START_STEP);
}

static void copy_catalog(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;

	checkpoint->record_count = checkpoint->records_written = 0;
	checkpoint->records = reallocarray(NULL, store->catalog.count + 1, sizeof(*checkpoint->records));
	if (!checkpoint->records) {
		checkpoint->status = WEFT_NVME_INTERNAL_ERROR;
		return;
	}
	for (uint32_t id = 1; id < store->catalog.id_end; id++) {
		struct weft_layer *layer = store->catalog.layers[id];

		if (!layer)
			continue;
		layer->is_in_checkpoint = layer->items;
		checkpoint->records[checkpoint->record_count] = layer->record;
		checkpoint->records[checkpoint->record_count++].flags |=
			layer->items ? 0 : WEFT_LAYER_WAS_EMPTY;
	}
}

static void begin(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_super_block *super = &checkpoint->super;

	checkpoint->step = WEFT_CHECKPOINT_PAGES;
	checkpoint->begins_log = store->log.is_closed;
	checkpoint->cursor = (struct weft_map_key){ 0 };
	checkpoint->buffered_pages = checkpoint->index_written = 0;
	checkpoint->has_open_page = false;
	super->generation++;
	super->checkpoint_stamp = weft_new_stamp();
	super->catalog_pages = super->map_pages = 0;
	super->log_start = store->log.next;
	memcpy(super->name, store->catalog.store_name, sizeof(super->name));
	if (checkpoint->begins_log)
		plan_new_log(store);
	copy_catalog(store);
	weft_store_wake(store);
}

static void write_pages(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	const struct weft_geometry *geometry = &store->geometry;
	bool is_last = weft_checkpoint_fill_pages(store, ENTRIES_PER_TURN);
	size_t bytes = (size_t)checkpoint->buffered_pages << geometry->block_shift;

	if (!is_last && bytes < weft_store_offset(store, WEFT_CHECKPOINT_CHUNKS_AT_ONCE)) {
		weft_store_wake(store);
		return;
	}
	for (uint32_t i = 0; bytes && take_pair(store, &checkpoint->taken); i++) {
		struct iovec buffer = { buffered_chunk(store, i), WEFT_MIN(bytes, geometry->chunk_bytes) };

		write_both(store, buffer, checkpoint->taken.pairs[checkpoint->taken.count - 1]);
		bytes -= buffer.iov_len;
	}
	checkpoint->buffered_pages = 0;
	if (!is_last)
		return;

	uint64_t listed = store->log.chunks.count + checkpoint->taken.count;

	checkpoint->step = WEFT_CHECKPOINT_INDEX;
	checkpoint->page_chunks = checkpoint->taken.count;
	for (uint64_t i = 0; i < listed && take_pair(store, &checkpoint->taken);)
		i += weft_pairs_per_index_page(geometry);
}

/* The index lists the log's chunks, and then the pages'. */
static void fill_index_page(struct weft_store *store, struct weft_page_header *page, uint32_t number)
{
	const struct weft_checkpoint *checkpoint = &store->checkpoint;
	const struct weft_pair_list *log = &store->log.chunks;
	uint32_t per_page = weft_pairs_per_index_page(&store->geometry), first = number * per_page;
	struct weft_chunk_pair *pairs = (void *)(page + 1);

	memset(page, 0, store->geometry.chunk_bytes);
	page->number = WEFT_INDEX_PAGE | number;
	page->stamp = checkpoint->super.checkpoint_stamp;
	page->count = WEFT_MIN(per_page, log->count + checkpoint->page_chunks - first);
	for (uint32_t i = first; i < first + page->count; i++)
		*pairs++ = i < log->count ? log->pairs[i] : checkpoint->taken.pairs[i - log->count];
	if (checkpoint->page_chunks + number + 1 < checkpoint->taken.count)
		page->next_index = checkpoint->taken.pairs[checkpoint->page_chunks + number + 1];
	page->crc = weft_page_crc(page, store->geometry.chunk_bytes);
}

static void write_index(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	uint32_t number = checkpoint->index_written++;

	fill_index_page(store, (void *)buffered_chunk(store, 0), number);
	write_both(store, (struct iovec){ buffered_chunk(store, 0), store->geometry.chunk_bytes },
		   checkpoint->taken.pairs[checkpoint->page_chunks + number]);
	if (checkpoint->page_chunks + checkpoint->index_written == checkpoint->taken.count)
		checkpoint->step = WEFT_CHECKPOINT_SEAL;
}

/* The pages show changes up to this moment, which a power cut must therefore not undo. */
static void await_seal(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;

	checkpoint->step = WEFT_CHECKPOINT_FLUSH;
	if (!checkpoint->begins_log && weft_log_await_durable(store, &checkpoint->waiter, sealed))
		checkpoint->awaited++;
	else
		weft_store_wake(store);
}

static void flush(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_super_block *super = &checkpoint->super;

	super->log_chunks = store->log.chunks.count;
	super->log_sealed =
		checkpoint->begins_log ? super->log_start : WEFT_MAX(store->log.durable, super->log_start);
	super->index = checkpoint->taken.pairs[checkpoint->page_chunks];
	super->base_depth = weft_bdev_get_info(store->base)->depth;
	super->total_chunks = store->space.bitmap.total;
	super->metadata_chunks = store->space.metadata_chunks;
	super->crc = weft_super_crc(super);
	checkpoint->step = WEFT_CHECKPOINT_FIRST_SUPER;
	if (store->has_cache)
		weft_store_flush(store, &next_io(store)->io, io_done);
	else
		weft_store_wake(store);
}

/* One sector, which is never torn. The first write is the commit, also of an import. */
static void write_super(struct weft_store *store, unsigned copy)
{
	struct iovec sector = { buffered_chunk(store, 0), (size_t)1 << store->geometry.base_shift };

	memset(sector.iov_base, 0, sector.iov_len);
	memcpy(sector.iov_base, &store->checkpoint.super, sizeof(store->checkpoint.super));
	write_bytes(store, sector, (uint64_t)copy * WEFT_SUPER_STRIDE_BYTES, store->durable_flag);
	store->checkpoint.step++;
}

static void forget_catalog(struct weft_checkpoint *checkpoint)
{
	free(checkpoint->records);
	checkpoint->records = NULL;
	checkpoint->step = WEFT_CHECKPOINT_NONE;
}

static void commit(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	struct weft_pair_list old = checkpoint->held;

	give_pairs(store, &old);
	checkpoint->held = checkpoint->taken;
	checkpoint->taken = old;
	forget_catalog(checkpoint);
	store->log.start = checkpoint->super.log_start;
	if (checkpoint->begins_log)
		weft_log_reopen(store, checkpoint->super.log_stamp, checkpoint->super.log_start);
	weft_waiters_wake(&store->log.awaiting_room, WEFT_NVME_SUCCESS);
	weft_waiters_wake(&store->reclaim.awaiting_space, WEFT_NVME_SUCCESS);
	weft_store_wake(store);
}

/* Once a super block may be on the disk, both checkpoints must stay, and the only way is forward. */
static void fail(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;
	uint16_t status = checkpoint->status;

	checkpoint->status = WEFT_NVME_SUCCESS;
	checkpoint->has_failed = true;
	if (checkpoint->step > WEFT_CHECKPOINT_FIRST_SUPER) {
		checkpoint->step--;
	} else {
		give_pairs(store, &checkpoint->taken);
		forget_catalog(checkpoint);
	}
	weft_store_report_failure(store, "write a checkpoint", status);
	weft_log_fail_blocked(store, status);
}

static void take_step(struct weft_store *store)
{
	switch (store->checkpoint.step) {
	case WEFT_CHECKPOINT_NONE:
		if (is_due(store))
			begin(store);
		break;
	case WEFT_CHECKPOINT_PAGES:
		write_pages(store);
		break;
	case WEFT_CHECKPOINT_INDEX:
		write_index(store);
		break;
	case WEFT_CHECKPOINT_SEAL:
		await_seal(store);
		break;
	case WEFT_CHECKPOINT_FLUSH:
		flush(store);
		break;
	case WEFT_CHECKPOINT_FIRST_SUPER:
	case WEFT_CHECKPOINT_SECOND_SUPER:
		write_super(store, store->checkpoint.step - WEFT_CHECKPOINT_FIRST_SUPER);
		break;
	case WEFT_CHECKPOINT_COMMIT:
		commit(store);
		break;
	}
}

void weft_checkpoint_advance(struct weft_store *store)
{
	struct weft_checkpoint *checkpoint = &store->checkpoint;

	if (!checkpoint->awaited && !checkpoint->status && !checkpoint->has_failed && !store->is_finishing)
		take_step(store);
	if (!checkpoint->awaited && checkpoint->status)
		fail(store);
}
