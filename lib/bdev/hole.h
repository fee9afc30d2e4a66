/* Asks a bdev whether a range has no data, so that a copy need not read it. */
#pragma once

#include "bdev/bdev.h"
#include "reactor/worker.h"

struct weft_hole_query {
	void (*done)(struct weft_hole_query *query);
	uint64_t lba, blocks; /* inside the disk, and not empty; the backends may change them */
	/* The answer: all of it certainly reads as zeroes. False is always allowed. */
	bool is_hole;
	/* The backend's: */
	struct weft_job job;
	uint64_t scratch[4];
};

/*
 * On the channel's reactor, and like an I/O: the bdev stays open until `done`, which never runs inside this
 * call. The answer covers the writes that have completed; the caller keeps others away from the range. False
 * if the bdev can never tell, and then `done` does not run.
 */
bool weft_bdev_find_hole(struct weft_bdev_channel *channel, struct weft_hole_query *query);

/* For a backend that has the answer without a job: `done` runs in a later turn. */
void weft_hole_answer(struct weft_hole_query *query, struct weft_reactor *reactor, bool is_hole);
