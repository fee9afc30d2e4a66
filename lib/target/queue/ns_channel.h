/* What a namespace has on one reactor. While a channel is pinned, the namespace and its bdev stay. */
#pragma once

#include "target/queue/barrier.h"
#include "target/queue/group.h"

struct weft_ns_channel {
	_Alignas(WEFT_CACHE_LINE) struct weft_bdev_channel *bdev;
	struct weft_range_channel *ranges;
	struct weft_counter pins;
	struct weft_counter in_bdev; /* of those; the others have direct access, or wait at a rate limit */
	struct weft_account account;
	struct weft_ns *ns;
	unsigned shutdown_flushes; /* of the pins, those that no request has */
};

static inline void weft_request_pin(struct weft_request *request, struct weft_ns_channel *channel)
{
	request->io.channel = channel;
	weft_counter_add(&channel->pins, 1);
}

static inline void weft_request_unpin(struct weft_request *request)
{
	weft_counter_sub(&request->io.channel->pins, 1);
	if (weft_unlikely(request->cancel_status))
		weft_barriers_recheck(request->queue->group);
}
