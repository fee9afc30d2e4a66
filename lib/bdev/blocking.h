/* I/O for control threads, which wait for it. */
#pragma once

#include "bdev/bdev.h"

/*
 * Submits the I/Os together on the first reactor, and lets go of the admin lock until all have ended. The
 * caller keeps the bdev open or held, and sets all that weft_bdev_submit() needs but `done`. Returns the
 * first status that is not a success, or 0.
 */
uint16_t weft_bdev_submit_and_wait(struct weft_bdev *bdev, struct weft_bdev_io *ios, size_t count);
