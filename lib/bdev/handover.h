/* What all bdevs have in common in a live upgrade. Each kind that has more is a part of its own. */
#pragma once

#include "bdev/bdev.h"
#include "handover/part.h"

/* What a note about an op is called. */
extern const char *const weft_bdev_op_notes[WEFT_BDEV_OP_COUNT];

/* Above all kinds of bdev: their sizes and counters, and the proof that no I/O is in flight. */
extern const struct weft_handover_part weft_bdev_handover;

/* Above everything: fails the upgrade if the successor has tried to write. */
extern const struct weft_handover_part weft_early_write_handover;
