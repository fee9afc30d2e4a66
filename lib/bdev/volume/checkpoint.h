/*
 * A checkpoint writes out the catalog and all the maps, to new chunks, so that the log can be reused. I/O
 * goes on meanwhile, and the pages show no single instant. That does no harm: every record says what an entry
 * is, not how it changes, and replay begins where the log stood when the checkpoint began.
 *
 * While the log is closed, a checkpoint also begins a new one. That is how a store is created, opened and
 * grown. Home only.
 */
#pragma once

#include "bdev/volume/log.h"

enum {
	WEFT_CHECKPOINT_CHUNKS_AT_ONCE = 8,
};

struct weft_checkpoint_io {
	struct weft_bdev_io io;
	struct iovec buffer;
	struct weft_store *store;
};

struct weft_checkpoint {
	struct weft_super_block super; /* the last that was written or read, and then the next */
	struct weft_pair_list held;    /* the pages and index of the one on the disk */
	struct weft_pair_list taken;   /* of this one: its pages, and then its index */
	enum {
		WEFT_CHECKPOINT_NONE,
		WEFT_CHECKPOINT_PAGES,
		WEFT_CHECKPOINT_INDEX,
		WEFT_CHECKPOINT_SEAL,
		WEFT_CHECKPOINT_FLUSH,
		WEFT_CHECKPOINT_FIRST_SUPER,
		WEFT_CHECKPOINT_SECOND_SUPER,
		WEFT_CHECKPOINT_COMMIT,
	} step;
	bool begins_log;
	struct weft_layer_record *records; /* the catalog as it was at the beginning */
	uint32_t record_count, records_written;
	struct weft_map_key cursor;
	uint32_t buffered_pages;
	uint32_t page_layer; /* whose items come last in the open page */
	bool has_open_page;
	uint32_t page_chunks, index_written;
	struct weft_checkpoint_io ios[WEFT_CHECKPOINT_CHUNKS_AT_ONCE * WEFT_COPIES];
	struct weft_waiter waiter;
	unsigned awaited;
	uint16_t status;
	bool has_failed; /* nothing is tried until the next tick or waiter */
};

void weft_checkpoint_advance(struct weft_store *store);

/* Fills pages of the buffer, for about so many entries. True once the last has been filled. */
bool weft_checkpoint_fill_pages(struct weft_store *store, unsigned most_effort);

static inline bool weft_checkpoint_is_running(const struct weft_checkpoint *checkpoint)
{
	return checkpoint->step != WEFT_CHECKPOINT_NONE && !checkpoint->has_failed;
}

static inline bool weft_checkpoint_is_idle(const struct weft_checkpoint *checkpoint)
{
	return !checkpoint->awaited;
}
