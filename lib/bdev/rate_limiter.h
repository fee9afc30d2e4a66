/* The limits of one bdev or tenant. It is for the user of a bdev to wait at them: see bdev/limits.h. */
#pragma once

#include <stdatomic.h>

#include "bdev/throttle.h"
#include "handover/note.h"
#include "util/common.h"
#include "util/counter.h"

struct weft_rate_limiter {
	struct weft_throttle throttle;
	atomic_uint holds; /* its owner has one, and so has each command that is yet to pass it */
	/* By reactor. Each that has requests waiting keeps the time, and lets through those of any. */
	struct weft_rate_timer {
		_Alignas(WEFT_CACHE_LINE) struct weft_timer timer;
		struct weft_reactor *reactor;
		struct weft_throttle *throttle;
		struct weft_counter waiting, held, held_ns;
	} timers[];
};

struct weft_rate_stats {
	struct weft_rate_limits limits;
	uint64_t waiting;       /* commands, now */
	uint64_t held, held_ns; /* of the waits that have ended */
};

/* In admin context. */
struct weft_rate_stats weft_rate_limiter_get_stats(const struct weft_rate_limiter *limiter);

/* In admin context. Makes the limiter when it is first needed. It then stays, while it is held. */
int weft_rate_limiter_set(_Atomic(struct weft_rate_limiter *) *limiter, const struct weft_rate_limits *limits,
			  struct weft_error *error);

/*
 * For a live upgrade, in admin context: its counters and its debts, as a child of its owner's note. The first
 * takes NULL too. The second comes after the limits have been set, and makes a limiter that has none.
 */
void weft_rate_limiter_pack(struct weft_rate_limiter *limiter, struct weft_parcel *out);
int weft_rate_limiter_unpack(_Atomic(struct weft_rate_limiter *) *limiter, struct weft_note owner,
			     struct weft_error *error);

/* Any thread. Takes NULL too. */
void weft_rate_limiter_release(struct weft_rate_limiter *limiter);

/* In admin context, which alone writes the limits. */
static inline bool weft_rate_limiter_is_set(const struct weft_rate_limiter *limiter)
{
	return limiter && !weft_is_zero(&limiter->throttle.limits, sizeof(limiter->throttle.limits));
}
