/*
 * Has a worker start I/O that the kernel will not start without blocking, such as a write to a hole. The
 * worker submits a batch to an AIO ring of the reactor's and is then free, so it waits for locks and for the
 * allocation of blocks, but not for the disk. A pwrite() would hold the file's lock until its data was
 * written, and so allow one such write at a time.
 */
#pragma once

#include "bdev/file/ring.h"

enum {
	WEFT_FILE_SUBMITTER_BATCH_MAX = 64
};

struct weft_file_disk;
struct weft_file_submitter;

/* For workers. The first call for a disk that `may_use_submitters` gets the AIO rings for it. */
void weft_file_submitters_enable(struct weft_file_disk *disk);

/* Blocks. When no channel is left. */
void weft_file_submitters_disable(struct weft_file_disk *disk);

/*
 * The rest are for the reactor. A submitter takes either reads or writes, so that no read waits behind a
 * write to a frozen file system. `done` is as a queue's. NULL if they are not enabled, or if memory has run
 * out.
 */
struct weft_file_submitter *weft_file_submitter_create(struct weft_file_disk *disk,
						       struct weft_reactor *reactor, enum weft_bdev_op op,
						       void (*done)(struct weft_bdev_io *io, long result));
void weft_file_submitter_submit(struct weft_file_submitter *submitter, struct weft_bdev_io *io);
bool weft_file_submitter_is_busy(const struct weft_file_submitter *submitter);

/* When all of its I/O is done. Takes NULL too. */
void weft_file_submitter_destroy(struct weft_file_submitter *submitter);
