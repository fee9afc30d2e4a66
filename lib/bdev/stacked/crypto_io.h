/* A crypto bdev on one reactor. */
#pragma once

#include "bdev/stacked/channel.h"
#include "crypto/disk_key.h"

struct weft_crypto_channel {
	struct weft_stacked_channel stacked;
	struct weft_xts *xts;
	enum weft_tweak_layout layout;
	struct weft_list reads; /* from memory, which are decrypted together at the end of the turn */
	struct weft_task read_task;
};

/* Admin context. For a channel that has its cipher. */
void weft_crypto_init_io(struct weft_crypto_channel *channel);

/* As in struct weft_stacked_kind. */
void weft_crypto_submit(struct weft_stacked_channel *channel, struct weft_bdev_io *io);
void weft_crypto_returned(struct weft_stacked_channel *channel, struct weft_bdev_io *io, unsigned index,
			  uint16_t status);
