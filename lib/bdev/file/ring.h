/* Reads and writes that the kernel runs by itself. A reactor has one ring of each engine, for all disks. */
#pragma once

#include "bdev/file/file.h"

enum {
	WEFT_FILE_RING_SLOTS_MAX = 1024,
	/* With no more I/Os than this in a queue, the time that a reactor takes to wake up costs IOPS. */
	WEFT_FILE_SHALLOW_IOS = 64,
};

struct weft_file_ring;

/* One disk's traffic on one reactor. */
struct weft_file_queue {
	int fd;
	uint32_t block_size;
	bool native_fua; /* the kernel honours FUA without blocking */
	/* `result` is bytes or -errno. -EAGAIN: it would have had to wait. May run inside submit. */
	void (*done)(struct weft_bdev_io *io, long result);
	/* Optional: takes each I/O that has got a slot, to submit it without RWF_NOWAIT from a worker. */
	void (*hand_over)(struct weft_file_queue *queue, struct weft_bdev_io *io);
	/* The ring's own: */
	struct weft_file_ring *ring;
	unsigned in_flight;
	struct weft_list waiting;
};

/* An engine's rings exist for as long as somebody has a reference. Both calls may block. */
int weft_file_rings_get(enum weft_file_engine engine, struct weft_error *error);
void weft_file_rings_put(enum weft_file_engine engine);

/* With a reference, and the fields that are not the ring's own set. */
void weft_file_queue_init(struct weft_file_queue *queue, enum weft_file_engine engine,
			  const struct weft_reactor *reactor);

/* The rest are for the queue's reactor. The ring uses the I/O's `link` and `scratch`. */
void weft_file_queue_submit(struct weft_file_queue *queue, struct weft_bdev_io *io);
void weft_file_queue_close(struct weft_file_queue *queue);

/* For a queue with `hand_over`: the engine's context, and the end of an I/O that the kernel did not take. */
const void *weft_file_queue_context(const struct weft_file_queue *queue);
void weft_file_queue_take_back(struct weft_bdev_io *io, int failure);
