/* What an aio bdev's control side and its channels share. */
#pragma once

#include <stdatomic.h>

#include "bdev/aio/aio.h"
#include "bdev/aio/file.h"
#include "bdev/aio/ring.h"
#include "weft/bdev_backend.h"
#include "weft/worker.h"

enum {
	WEFT_AIO_WORKERS_PER_DISK = 16 /* and one more for flushes */
};

struct weft_aio_disk {
	struct weft_aio_opts opts;
	struct weft_aio_file file;
	uint32_t block_size;
	struct weft_lane io_lane;

	/* One at a time: of two calls to fdatasync() that overlap, only one would hear of an error. */
	struct weft_lane sync_lane;
	_Atomic uint64_t syncs_begun;
	int sync_failure; /* the first; belongs to the lane */

	char filename[];
};

struct weft_aio_channel {
	struct weft_aio_disk *disk;
	struct weft_reactor *reactor;
	bool use_ring;
	struct weft_aio_queue queue;

	/* A sync that has begun does not cover later writes, so I/O that comes meanwhile shares the next. */
	struct weft_list syncing, awaiting_sync;
	struct weft_job sync_job;
	uint64_t syncs_begun_before;
	int sync_result;
};

void weft_aio_channel_init(void *state, void *context, struct weft_reactor *reactor,
			   struct weft_bdev_loan loans[2]);
void weft_aio_channel_submit(void *state, struct weft_bdev_io *io);
void weft_aio_channel_close(void *state);

/* Blocks. In the sync lane, or when no channel is left. Once it has failed, it always fails. */
int weft_aio_disk_sync(struct weft_aio_disk *disk);
