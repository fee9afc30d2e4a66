/* Mirrors for tests, whose ledger is memory. For a control thread that has the admin lock. */
#pragma once

#include "bdev/mirror/mirror.h"

extern struct mirror_rig {
	struct weft_bdev *bdev;
	struct weft_mirror *mirror;
	struct weft_mirror_owner owner;
	struct weft_mirror_ledger ledger;
	uint8_t ledger_bytes[WEFT_MIRROR_LEDGER_BYTES];
} rig;

struct weft_bdev *mirror_rig_ram(uint64_t blocks, uint32_t block_size);

/* A new one named "mirror", whose bases are in sync, and have yet to be compared. The second may be NULL. */
void mirror_rig_create(struct weft_bdev *first, struct weft_bdev *second, unsigned region_shift);

/* From what the ledger says. */
void mirror_rig_assemble(struct weft_bdev *first, struct weft_bdev *second);
