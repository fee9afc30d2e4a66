#include "bdev/rate_limiter.h"

#include <errno.h>

static struct weft_rate_limiter *make_limiter(void)
{
	struct weft_rate_limiter *limiter =
		weft_calloc_lines(sizeof(*limiter) + weft_reactor_count() * sizeof(limiter->timers[0]));

	if (!limiter)
		return NULL;
	limiter->holds = 1;
	weft_throttle_init(&limiter->throttle);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		limiter->timers[i].reactor = weft_reactor_at(i);
		limiter->timers[i].throttle = &limiter->throttle;
	}
	return limiter;
}

int weft_rate_limiter_set(_Atomic(struct weft_rate_limiter *) *limiter, const struct weft_rate_limits *limits,
			  struct weft_error *error)
{
	if (!*limiter && weft_is_zero(limits, sizeof(*limits)))
		return 0;
	if (!*limiter)
		*limiter = make_limiter();
	if (!*limiter)
		return weft_fail(error, -ENOMEM, "no memory for a limit");
	weft_throttle_set(&(*limiter)->throttle, limits);
	return 0;
}

struct weft_rate_stats weft_rate_limiter_get_stats(const struct weft_rate_limiter *limiter)
{
	struct weft_rate_stats stats = { .limits = limiter->throttle.limits };

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		stats.waiting += weft_counter_get(&limiter->timers[i].waiting);
		stats.held += weft_counter_get(&limiter->timers[i].held);
		stats.held_ns += weft_counter_get(&limiter->timers[i].held_ns);
	}
	return stats;
}

void weft_rate_limiter_release(struct weft_rate_limiter *limiter)
{
	if (limiter && --limiter->holds == 0)
		free(limiter);
}
