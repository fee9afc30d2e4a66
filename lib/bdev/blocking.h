/* I/O for control threads, which wait for it. */
#pragma once

#include "bdev/bdev.h"

/*
 * Submits the I/Os together on the first reactor, and lets go of the admin lock until all have ended. The
 * caller keeps the bdev open or held, and sets all that weft_bdev_submit() needs but `done`. Returns the
 * first status that is not a success, or 0.
 */
uint16_t weft_bdev_submit_and_wait(struct weft_bdev *bdev, struct weft_bdev_io *ios, size_t count);

/* Likewise, for one read, or one durable write, of whole blocks at the start of `region`. */
uint16_t weft_bdev_read_and_wait(struct weft_bdev *bdev, struct weft_region *region, uint64_t offset_bytes,
				 size_t length_bytes);
uint16_t weft_bdev_write_and_wait(struct weft_bdev *bdev, struct weft_region *region, uint64_t offset_bytes,
				  size_t length_bytes);

/* -EIO unless the status is a success. `step` completes "cannot ... bdev NAME". */
int weft_bdev_check_status(const struct weft_bdev *bdev, const char *step, uint16_t status,
			   struct weft_error *error);

/* Zeroed memory for such I/O. Both calls let go of the admin lock. */
struct weft_region *weft_bdev_buffer_create(size_t size_bytes, struct weft_error *error);
void weft_bdev_buffer_destroy(struct weft_region *region);
