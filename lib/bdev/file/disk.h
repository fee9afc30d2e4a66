/* What a file bdev's control side and its channels share. */
#pragma once

#include <stdatomic.h>

#include "bdev/backend.h"
#include "bdev/file/backing.h"
#include "bdev/file/bounces.h"
#include "bdev/file/file.h"
#include "bdev/file/file_system.h"
#include "bdev/file/health.h"
#include "bdev/file/ring.h"
#include "bdev/file/submitter.h"
#include "reactor/worker.h"

enum {
	WEFT_FILE_WORKERS_PER_DISK = 16 /* and one more for flushes */
};

struct weft_file_disk {
	struct weft_file_opts opts;
	struct weft_bdev *bdev;
	struct weft_backing file;
	enum weft_file_engine engine; /* the one in use */
	bool uses_ring, ring_takes_writes;
	atomic_bool may_use_submitters, has_submitters; /* before and after the first need for them */
	uint32_t block_size;
	/* By WEFT_BDEV_READ and WEFT_BDEV_WRITE: an I/O that goes beyond this many blocks is for a worker. */
	_Atomic uint64_t ring_end[2];
	struct weft_file_health health;
	struct weft_file_system *system; /* NULL for a device */
	struct weft_list in_system;
	_Atomic uint64_t allocated_bytes;
	struct weft_work_queue io_work;

	/* One at a time: of two calls to fdatasync() that overlap, only one would hear of an error. */
	struct weft_work_queue sync_work;
	_Atomic uint64_t syncs_begun;
	int sync_failure; /* the first; belongs to the work queue */

	struct weft_job signing; /* of inherited locks */

	char filename[]; /* as it was opened */
};

struct weft_file_channel {
	struct weft_file_disk *disk;
	struct weft_reactor *reactor;
	bool use_ring;
	struct weft_file_queue queue;
	/* By WEFT_BDEV_READ and WEFT_BDEV_WRITE: */
	struct weft_file_bounces bounces[2];
	struct weft_file_submitter *submitters[2]; /* made when they are first needed */
	/* Until a worker has done this one, other bounces do not count: they may share a passing cause. */
	const struct weft_bdev_io *counted_bounce;

	/* A sync that has begun does not cover later writes, so I/O that comes meanwhile shares the next. */
	struct weft_list syncing, awaiting_sync;
	struct weft_job sync_job;
	uint64_t syncs_begun_before;
	int sync_result;
};

/* NULL if the bdev is of another kind. */
struct weft_file_disk *weft_file_disk_of(const struct weft_bdev *bdev);

void weft_file_channel_init(void *state, void *context, struct weft_reactor *reactor,
			    struct weft_bdev_direct direct[2]);
void weft_file_channel_submit(void *state, struct weft_bdev_io *io);
bool weft_file_channel_find_hole(void *state, struct weft_hole_query *query);
void weft_file_channel_close(void *state);

/* For workers, before a read or a change: 0, or the failure that a loss of the file calls for. */
int weft_file_disk_check(struct weft_file_disk *disk, bool changes);

/* Blocks. In the sync work queue, or when no channel is left. Once it has failed, it always fails. */
int weft_file_disk_sync(struct weft_file_disk *disk);
