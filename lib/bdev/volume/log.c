#include "bdev/volume/engine.h"

enum { /* A seal is begun after so much, which bounds what the next open must read and sum. */
	SEAL_RECORDS = WEFT_UNSEALED_MAX / 4,
	SEAL_BYTES = 64 << 20,
};

static uint32_t records_per_page(const struct weft_store *store)
{
	return store->geometry.block_bytes / sizeof(struct weft_log_record);
}

static uint32_t records_per_chunk(const struct weft_store *store)
{
	return store->geometry.chunk_bytes / sizeof(struct weft_log_record);
}

uint64_t weft_log_capacity(const struct weft_store *store)
{
	return (uint64_t)store->log.chunks.count * records_per_chunk(store);
}

/* A page is written whole, so the newest must never be the one that holds the start. */
static bool fits_ring(const struct weft_store *store, unsigned records)
{
	const struct weft_store_log *log = &store->log;

	return log->next + records + WEFT_SEALS_SPARE + records_per_page(store) <=
	       log->start + weft_log_capacity(store);
}

bool weft_log_has_room(const struct weft_store *store, unsigned records)
{
	const struct weft_store_log *log = &store->log;

	return !log->is_closed && log->next + records <= log->sealed + WEFT_UNSEALED_MAX &&
	       fits_ring(store, records);
}

static void append(struct weft_store *store, struct weft_log_record record)
{
	struct weft_store_log *log = &store->log;

	record.check = weft_record_check(&record, log->stamp, log->next);
	log->records[log->next++ % WEFT_LOG_KEPT] = record;
	if (weft_unlikely(store->journal) && record.type < WEFT_RECORD_SEAL)
		weft_journal_add(store->journal, (struct weft_journal_entry){
							 record.type == WEFT_RECORD_SPAN ? WEFT_JOURNAL_SPAN
											 : WEFT_JOURNAL_CHUNK,
							 record.flags & WEFT_RECORD_FROM_PARENT,
							 (uint16_t)record.layer, record.item });
	if (record.type != WEFT_RECORD_SEAL) {
		log->last_change = log->next;
		weft_store_tick_later(store);
	}
	weft_store_wake(store);
}

void weft_log_chunk(struct weft_store *store, const struct weft_layer *layer, uint32_t chunk,
		    struct weft_entry entry, uint16_t fresh, uint32_t sum, unsigned flags)
{
	if (fresh && store->has_cache) {
		flags |= WEFT_RECORD_HAS_SUM;
		store->log.unsealed_blocks += (unsigned)__builtin_popcount(fresh);
	}
	append(store, (struct weft_log_record){ .type = WEFT_RECORD_CHUNK,
						.flags = (uint8_t)flags,
						.fresh = fresh,
						.layer = layer->record.id,
						.item = weft_item_of(chunk, entry),
						.sum = sum });
}

void weft_log_span(struct weft_store *store, const struct weft_layer *layer, uint32_t span, uintptr_t slot,
		   unsigned flags)
{
	uint16_t masks = slot ? UINT16_MAX : 0;

	append(store, (struct weft_log_record){
			      .type = WEFT_RECORD_SPAN,
			      .flags = (uint8_t)flags,
			      .layer = layer->record.id,
			      .item = { span << WEFT_SPAN_SHIFT, weft_run_place(slot), masks, masks } });
}

unsigned weft_log_records_for(unsigned layer_records)
{
	return layer_records * sizeof(struct weft_layer_record) /
		       sizeof(((struct weft_log_record *)0)->catalog.bytes) +
	       1;
}

void weft_log_catalog(struct weft_store *store, const struct weft_layer_record *records, unsigned count)
{
	size_t size = count * sizeof(*records), at = 0;

	do {
		struct weft_log_record record = { .catalog.type = WEFT_RECORD_CATALOG_PART };

		record.catalog.length = (uint8_t)WEFT_MIN(size - at, sizeof(record.catalog.bytes));
		if (size)
			memcpy(record.catalog.bytes, (const char *)records + at, record.catalog.length);
		at += record.catalog.length;
		if (at == size)
			record.type = WEFT_RECORD_CATALOG_END;
		append(store, record);
	} while (at < size);
}

/* Somebody is waiting, so whatever has failed is worth another try. */
static void enlist(struct weft_store *store, struct weft_list *waiters, struct weft_waiter *waiter,
		   weft_wake *wake)
{
	struct weft_store_log *log = &store->log;

	waiter->sequence = log->last_change;
	weft_waiter_add(waiters, waiter, wake);
	log->has_failed = false;
	if (log->is_closed || waiters == &log->awaiting_room)
		store->checkpoint.has_failed = false;
	weft_store_wake(store);
}

void weft_log_await_room(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake)
{
	enlist(store, &store->log.awaiting_room, waiter, wake);
}

bool weft_log_await_write(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake)
{
	if (store->log.writers[0].written >= store->log.last_change)
		return false;
	enlist(store, &store->log.awaiting_write, waiter, wake);
	return true;
}

bool weft_log_await_durable(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake)
{
	if (store->log.durable >= store->log.last_change)
		return false;
	enlist(store, &store->log.awaiting_durable, waiter, wake);
	return true;
}

static void wake_up_to(struct weft_list *waiters, uint64_t sequence)
{
	while (!weft_list_empty(waiters) &&
	       weft_list_first(waiters, struct weft_waiter, link)->sequence <= sequence)
		weft_waiters_wake_first(waiters, WEFT_NVME_SUCCESS);
}

bool weft_log_restore_guard(struct weft_store *store, const struct weft_log_record *record)
{
	struct weft_layer *layer = store->catalog.layers[record->layer];

	if (!layer)
		return true;
	if (!weft_layer_prepare(store, layer, record->item.chunk))
		return false;

	struct weft_entry entry = weft_layer_get(store, layer, record->item.chunk);

	entry.zero |= entry.valid & record->fresh;
	weft_layer_set(store, layer, record->item.chunk, entry);
	return true;
}

static void lift_guard(struct weft_store *store, const struct weft_log_record *record)
{
	struct weft_layer *layer = store->catalog.layers[record->layer];
	struct weft_entry entry =
		layer ? weft_layer_get(store, layer, record->item.chunk) : (struct weft_entry){ 0 };
	uint16_t lifted = weft_entry_guarded(entry) & record->fresh;

	entry.zero &= ~lifted;
	if (lifted)
		weft_layer_set(store, layer, record->item.chunk, entry);
}

static void make_durable(struct weft_store *store, uint64_t end)
{
	struct weft_store_log *log = &store->log;

	for (; log->durable < end; log->durable++) {
		const struct weft_log_record *record = &log->records[log->durable % WEFT_LOG_KEPT];

		if (record->type == WEFT_RECORD_CHUNK && record->fresh)
			lift_guard(store, record);
	}
}

void weft_log_fail_blocked(struct weft_store *store, uint16_t status)
{
	weft_waiters_wake(&store->log.awaiting_room, status);
	if (store->log.is_closed)
		weft_waiters_wake(&store->log.awaiting_durable, status);
}

/* The records stay in memory and are written later, as a failed write may take effect. */
static void fail(struct weft_store *store, const char *step, uint16_t status)
{
	struct weft_store_log *log = &store->log;

	log->has_failed = true;
	weft_store_report_failure(store, step, status);
	weft_waiters_wake(&log->awaiting_write, status);
	weft_waiters_wake(&log->awaiting_durable, status);
	weft_waiters_wake(&log->awaiting_room, status);
}

static void pages_written(struct weft_bdev_io *io)
{
	struct weft_log_writer *writer = weft_container_of(io, struct weft_log_writer, io);
	struct weft_store *store = writer->store;

	writer->is_busy = false;
	weft_store_wake(store);
	if (io->status) {
		fail(store, "write its log", io->status);
		return;
	}
	writer->written = writer->writing;
	if (writer != &store->log.writers[0])
		return;
	if (!store->has_cache)
		make_durable(store, writer->written);
	wake_up_to(&store->log.awaiting_write, writer->written);
}

/* The last page is written again and again. Each record stays as it was, so a torn write harms none. */
static void write_pages(struct weft_store *store, unsigned copy)
{
	struct weft_store_log *log = &store->log;
	struct weft_log_writer *writer = &log->writers[copy];
	uint64_t first = writer->written - writer->written % records_per_page(store);
	uint64_t position = first % weft_log_capacity(store), in_chunk = position % records_per_chunk(store);
	size_t record_size = sizeof(struct weft_log_record);

	writer->writing = WEFT_MIN(log->next, first - in_chunk + records_per_chunk(store));
	writer->is_busy = true;

	size_t size = (writer->writing - first) * record_size;

	writer->buffer.iov_len = weft_round_up(size, store->geometry.block_bytes);
	memcpy(writer->buffer.iov_base, &log->records[first % WEFT_LOG_KEPT], size);
	memset((char *)writer->buffer.iov_base + size, 0, writer->buffer.iov_len - size);
	/* The second copy makes a seal durable, so that hosts' writes never queue behind a FUA write. */
	writer->io.flags = copy ? store->durable_flag : 0;
	weft_store_write(
		store, &writer->io, &writer->buffer,
		weft_store_offset(store, log->chunks.pairs[position / records_per_chunk(store)].chunk[copy]) +
			in_chunk * record_size,
		pages_written);
}

static void record_seal(struct weft_store *store)
{
	struct weft_store_log *log = &store->log;

	append(store, (struct weft_log_record){ .seal = { WEFT_RECORD_SEAL, log->seal_covers } });
	log->seal_record_end = log->next;
	log->seal_step = WEFT_SEAL_WRITING;
}

static void flushed(struct weft_bdev_io *io)
{
	struct weft_store *store = weft_container_of(io, struct weft_store, log.flush);

	if (io->status == WEFT_NVME_SUCCESS) {
		record_seal(store);
		return;
	}
	store->log.seal_step = WEFT_SEAL_NONE;
	weft_store_wake(store);
	fail(store, "flush its base", io->status);
}

static bool wants_seal(const struct weft_store *store)
{
	const struct weft_store_log *log = &store->log;

	if (log->last_change <= log->sealed || log->is_abandoned)
		return false;
	return log->is_seal_due || store->is_finishing || log->is_closed ||
	       !weft_list_empty(&log->awaiting_room) ||
	       (store->has_cache && !weft_list_empty(&log->awaiting_durable)) ||
	       log->next - log->sealed >= SEAL_RECORDS ||
	       log->unsealed_blocks << store->geometry.block_shift >= SEAL_BYTES;
}

static void advance_seal(struct weft_store *store)
{
	struct weft_store_log *log = &store->log;

	if (log->seal_step == WEFT_SEAL_WRITING &&
	    WEFT_MIN(log->writers[0].written, log->writers[1].written) >= log->seal_record_end) {
		log->seal_step = WEFT_SEAL_NONE;
		log->sealed = log->seal_covers;
		log->is_seal_due &= log->last_change > log->sealed;
		make_durable(store, log->sealed);
		weft_waiters_wake(&log->awaiting_room, WEFT_NVME_SUCCESS);
		weft_store_wake(store);
	}
	wake_up_to(&log->awaiting_durable, log->durable);
	if (log->has_failed)
		return;
	if (log->seal_step == WEFT_SEAL_NONE && wants_seal(store)) {
		log->seal_step = WEFT_SEAL_GATHERING;
		log->seal_covers = log->last_change;
		log->is_seal_due = false;
		log->unsealed_blocks = 0;
	}
	if (log->seal_step != WEFT_SEAL_GATHERING || log->writers[0].written < log->seal_covers)
		return;
	log->seal_covers = log->writers[0].written;
	log->seal_step = WEFT_SEAL_FLUSHING;
	if (store->has_cache)
		weft_store_flush(store, &log->flush, flushed);
	else
		record_seal(store);
}

void weft_log_advance(struct weft_store *store)
{
	struct weft_store_log *log = &store->log;

	advance_seal(store);
	if (log->has_failed)
		return;
	if (!log->writers[0].is_busy && log->writers[0].written < log->next)
		write_pages(store, 0);
	if (!log->writers[1].is_busy && log->seal_step == WEFT_SEAL_WRITING &&
	    log->writers[1].written < log->seal_record_end)
		write_pages(store, 1);
}

bool weft_log_is_idle(const struct weft_store_log *log)
{
	return !log->writers[0].is_busy && !log->writers[1].is_busy && log->seal_step != WEFT_SEAL_FLUSHING;
}

bool weft_log_is_sealed(const struct weft_store_log *log)
{
	return weft_log_is_idle(log) && log->seal_step == WEFT_SEAL_NONE &&
	       (log->last_change <= log->sealed || log->is_abandoned);
}

void weft_log_reopen(struct weft_store *store, uint64_t stamp, uint64_t start)
{
	struct weft_store_log *log = &store->log;

	make_durable(store, log->next);
	log->stamp = stamp;
	log->next = log->last_change = log->sealed = log->durable = start;
	for (unsigned copy = 0; copy < WEFT_COPIES; copy++)
		log->writers[copy].written = start;
	log->is_closed = log->is_abandoned = false;
}

void weft_log_init(struct weft_store *store)
{
	struct weft_store_log *log = &store->log;

	log->is_closed = log->is_abandoned = true;
	weft_list_init(&log->awaiting_room);
	weft_list_init(&log->awaiting_write);
	weft_list_init(&log->awaiting_durable);
	for (unsigned copy = 0; copy < WEFT_COPIES; copy++) {
		log->writers[copy].store = store;
		log->writers[copy].buffer.iov_base = weft_store_buffer(store, WEFT_LOG_BUFFERS + copy);
	}
}
