/*
 * Rate limits along a stack of bdevs. The user at the top keeps to all of them before it submits, as it knows
 * whose I/O is whose and can give up one that waits. So nothing waits inside a bdev, or holds a buffer there.
 */
#pragma once

#include "bdev/bdev.h"

struct weft_rate_limiter;

/* Admin context. Whether it has a limit, or stands on a bdev that has one. */
bool weft_bdev_is_limited(const struct weft_bdev *bdev);

/* Admin context. Its own; NULL if it has never had a limit. */
const struct weft_rate_limiter *weft_bdev_limiter(const struct weft_bdev *bdev);

/* Admin context. For a backend, when what the bdev stands on may have gained or lost a limit. */
void weft_bdev_review_limits(struct weft_bdev *bdev);

/* The limiter is good for this turn, and longer if it is held. */
typedef void weft_limiter_visitor(struct weft_rate_limiter *limiter, uint64_t blocks, void *arg);

/* On the channel's reactor. From the top down, each limiter that the range reaches, and with how much. */
void weft_bdev_visit_limiters(struct weft_bdev_channel *channel, uint64_t lba, uint64_t blocks,
			      weft_limiter_visitor *visit, void *arg);
