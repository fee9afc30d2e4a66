/* The I/O path of the kinds that have a `map`. These are as a backend's functions of the same names. */
#pragma once

#include "bdev/stacked/channel.h"

struct weft_mapped_channel {
	struct weft_stacked_channel stacked;
	struct weft_layout layout;
};

void weft_mapped_init_channel(struct weft_mapped_channel *channel, struct weft_bdev_direct direct[2]);
void weft_mapped_submit(void *channel, struct weft_bdev_io *io);
bool weft_mapped_find_hole(void *state, struct weft_hole_query *query);
