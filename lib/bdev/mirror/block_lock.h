/*
 * Keeps writes to the same blocks apart, on whichever reactors they are, so that all bases get them in one
 * order. A table has a word for each 128 KiB of a GiB, with a bit for each 4 KiB, and all the GiBs of a disk
 * share it. So a hold usually costs two atomic operations, and now and then waits for one that only looks
 * like an overlap. Those that wait for a word are served in order.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "reactor/reactor.h"

enum {
	WEFT_BLOCK_LOCK_WORDS = 8192,
	WEFT_BLOCK_HOLD_BYTES_MAX = 256 << 20, /* and no hold crosses a multiple of this */
};

struct weft_block_lock {
	_Atomic uint64_t words[WEFT_BLOCK_LOCK_WORDS]; /* the upper half counts those that wait */
	pthread_mutex_t mutex;
	struct weft_list waiting;
};

struct weft_block_hold {
	struct weft_block_lock *lock;
	uint64_t first, last; /* in units of 4 KiB */
	uint32_t first_word, words, taken;
	/* While it waits: */
	struct weft_list link;
	struct weft_reactor *reactor;
	struct weft_msg msg;
	void (*granted)(struct weft_block_hold *hold);
};

/* For zeroed memory. The other calls are for any I/O reactor. */
void weft_block_lock_init(struct weft_block_lock *lock);

void weft_block_hold_init(struct weft_block_hold *hold, struct weft_block_lock *lock, uint64_t offset_bytes,
			  uint64_t length_bytes);

/* False if it would have to wait, and then nothing is held. */
bool weft_block_hold_try(struct weft_block_hold *hold);

/* False if it must wait, and then `granted` runs later, on this reactor. */
bool weft_block_hold_take(struct weft_block_hold *hold, struct weft_reactor *reactor,
			  void (*granted)(struct weft_block_hold *hold));

/* Harmless if nothing is held. */
void weft_block_hold_release(struct weft_block_hold *hold);
