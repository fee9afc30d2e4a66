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

/* Strays outlast their slots and even their mirror's removal, so all are on one list. */
void weft_strays_add(struct weft_transfer *transfer);
void weft_strays_remove(struct weft_transfer *transfer);

/*
 * -EAGAIN, or -EBUSY if it seems stuck, with the name of its base. The second is for the first stray, if
 * there is one, and any thread.
 */
int weft_transfer_blame(const struct weft_transfer *transfer, struct weft_error *error);
int weft_strays_check(struct weft_error *error);

/* op.c's: makes it a stray. */
void weft_transfer_abandon(struct weft_transfer *transfer);
