/*
 * Storage that was out of reach for a while may have lost its power, and with it writes that it had not
 * flushed. Its next flush succeeds all the same, so whoever has another copy of those writes must be told.
 */
#pragma once

#include "bdev/bdev.h"

/* Admin context. For each bdev that `is_affected` and has a cache, and all that stand on one. */
void weft_bdevs_note_cache_loss(bool (*is_affected)(const struct weft_bdev *bdev, void *arg), void *arg);

/* Any thread. Changes at each such event, before the storage answers again. */
uint64_t weft_bdev_last_cache_loss(const struct weft_bdev *bdev);
