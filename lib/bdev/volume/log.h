/*
 * The log of changes to a store's maps and catalog. A record is appended once its data is written, and its
 * change is answered once the record is. A power cut may keep a record and lose its data, so the record holds
 * a sum of that data, and replay ends at the first sum that is wrong.
 *
 * A *seal* flushes the base and then says so in the log, after which the sums no longer matter. Until then
 * the blocks that they cover are guarded against change. Home only.
 */
#pragma once

#include "bdev/volume/space.h"
#include "bdev/volume/waiter.h"

enum {
	WEFT_LOG_KEPT = 2 * WEFT_UNSEALED_MAX, /* records in memory: the unsealed ones, in whole pages */
};

struct weft_log_writer {
	struct weft_bdev_io io;
	struct iovec buffer;
	struct weft_store *store;
	uint64_t written, writing; /* sequence numbers, as all positions are; each is an end */
	bool is_busy;
};

struct weft_store_log {
	struct weft_pair_list chunks;
	uint64_t stamp;
	uint64_t start; /* of what the checkpoint on the disk lacks */
	uint64_t next, last_change;
	uint64_t sealed;
	uint64_t durable; /* the same, or what is written if the base has no cache */
	uint64_t unsealed_blocks;
	struct weft_log_record *records;
	struct weft_log_writer writers[WEFT_COPIES]; /* the second catches up at each seal */
	enum {
		WEFT_SEAL_NONE,
		WEFT_SEAL_GATHERING,
		WEFT_SEAL_FLUSHING,
		WEFT_SEAL_WRITING,
	} seal_step;
	uint64_t seal_covers, seal_record_end;
	struct weft_bdev_io flush;
	struct weft_list awaiting_room, awaiting_write, awaiting_durable;
	bool is_closed;    /* to changes, until a checkpoint begins a new log */
	bool is_abandoned; /* and to seals */
	bool is_seal_due;
	bool has_failed; /* nothing is tried until the next tick or waiter */
};

void weft_log_init(struct weft_store *store);
void weft_log_advance(struct weft_store *store);

bool weft_log_has_room(const struct weft_store *store, unsigned records);
uint64_t weft_log_capacity(const struct weft_store *store);

/* There is room, and the change has been made in memory. The blocks in `fresh` must be guarded there. */
void weft_log_chunk(struct weft_store *store, const struct weft_layer *layer, uint32_t chunk,
		    struct weft_entry entry, uint16_t fresh, uint32_t sum, unsigned flags);
void weft_log_span(struct weft_store *store, const struct weft_layer *layer, uint32_t span, uintptr_t slot,
		   unsigned flags);

/* A transaction, which replay applies whole or not at all. It may be empty. */
unsigned weft_log_records_for(unsigned layer_records);
void weft_log_catalog(struct weft_store *store, const struct weft_layer_record *records, unsigned count);

/* For a store that does not run yet: guards the fresh blocks of a chunk's record. False if there is no
 * memory. */
bool weft_log_restore_guard(struct weft_store *store, const struct weft_log_record *record);

/* Wakes when there may be room. */
void weft_log_await_room(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake);

/* For all the changes so far. Both return false, and do not wait, if that has happened already. */
bool weft_log_await_write(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake);
bool weft_log_await_durable(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake);

/* Whether no I/O is under way, and whether all is sealed too. */
bool weft_log_is_idle(const struct weft_store_log *log);
bool weft_log_is_sealed(const struct weft_store_log *log);

/* For checkpoints: one has been committed that began a new log there, or has failed while others need it. */
void weft_log_reopen(struct weft_store *store, uint64_t stamp, uint64_t start);
void weft_log_fail_blocked(struct weft_store *store, uint16_t status);
