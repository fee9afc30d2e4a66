/* An I/O's way to librbd and back. Its completion is a message to the reactor, so nothing is polled. */
#pragma once

#include "bdev/rbd/gateway.h"

struct weft_rbd_channel {
	struct weft_gateway *gateway;
	const struct weft_rbd_opts *opts;
	struct weft_reactor *reactor;
};

void weft_rbd_submit(void *channel, struct weft_bdev_io *io);

/* The gate's `release`. */
void weft_rbd_release_io(struct weft_bdev_io *io, bool may_begin);
