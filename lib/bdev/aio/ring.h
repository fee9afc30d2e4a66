/* Reads and writes through the kernel's AIO contexts. Each reactor has one, which all disks share. */
#pragma once

#include "weft/bdev.h"

struct weft_aio_ring;

/* One disk's traffic on one reactor. */
struct weft_aio_queue {
	int fd;
	uint32_t block_size;
	bool native_fua; /* the kernel honours FUA without blocking */
	/* `result` is bytes or -errno. -EAGAIN: it would have had to wait. May run inside submit. */
	void (*done)(struct weft_bdev_io *io, long result);
	/* The ring's own: */
	struct weft_aio_ring *ring;
	unsigned in_flight;
	struct weft_list waiting;
};

/* The rings exist for as long as somebody has a reference. Both calls may block. */
int weft_aio_rings_get(struct weft_error *error);
void weft_aio_rings_put(void);

/* With a reference, and the first four fields set. */
void weft_aio_queue_init(struct weft_aio_queue *queue, const struct weft_reactor *reactor);

/* These two are for the queue's reactor. The ring uses the I/O's `link` and `scratch`. */
void weft_aio_queue_submit(struct weft_aio_queue *queue, struct weft_bdev_io *io);
void weft_aio_queue_close(struct weft_aio_queue *queue);
