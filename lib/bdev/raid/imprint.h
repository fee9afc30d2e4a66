/* What an array can tell about a base from the disks at the bottom of its stack. Admin context. */
#pragma once

#include "bdev/bdev.h"

/* Tells a file that was made again, under the same UUID, from the one that was there. Ledgers store these. */
struct weft_imprint {
	uint32_t storage; /* 0 if only the UUID says which storage it is */
	uint32_t detail;  /* 0 if the kernel does not tell */
};

struct weft_imprint weft_imprint_of(struct weft_bdev *base);
bool weft_imprints_match(struct weft_imprint a, struct weft_imprint b);

/* Whether it stands only on RAM and null disks; and whether, besides, nothing has been written to those. */
bool weft_base_is_volatile(struct weft_bdev *base);
bool weft_base_is_untouched(struct weft_bdev *base);
