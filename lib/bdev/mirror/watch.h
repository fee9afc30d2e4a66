/* Puts out a base that takes too long, and stops waiting for one that is out. On the channel's reactor. */
#pragma once

#include "bdev/mirror/op.h"

void weft_mirror_start_ticking(struct weft_mirror_channel *channel);

static inline void weft_mirror_watch(struct weft_mirror_channel *channel, struct weft_transfer *transfer)
{
	transfer->sent_at_ms = channel->clock_ms;
	weft_list_append(&channel->transfers, &transfer->link);
	if (weft_unlikely(!channel->is_ticking))
		weft_mirror_start_ticking(channel);
}

/* op.c's: makes it a stray. */
void weft_transfer_abandon(struct weft_transfer *transfer);
