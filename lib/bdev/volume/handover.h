/*
 * Volume stores in a live upgrade. The successor reads nothing from the base: it gets the catalog in the
 * description, the maps through bdev/volume/journal.h, and the rest in the state. It then goes on with the
 * same log, at the same record, so the base sees no more than one store that has paused.
 */
#pragma once

#include "bdev/volume/store.h"
#include "handover/part.h"

extern const struct weft_handover_part weft_stores_handover;

/*
 * For a control thread of a successor, in place of weft_store_open(). Its volumes can be read after `unpack`,
 * and written after `wake`. A failure is final, and every later call repeats it.
 */
int weft_store_inherit(struct weft_bdev *base, struct weft_error *error);
