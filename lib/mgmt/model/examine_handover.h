/* What the predecessor has found on its bdevs, so that a successor reads none of them again. Admin context.
 */
#pragma once

#include "bdev/bdev.h"
#include "handover/part.h"

extern const struct weft_handover_part weft_examination_handover;

/* While weft_is_taking_over(): whether the predecessor had that bdev, and has examined it if it might. */
bool weft_was_examined(const struct weft_bdev *bdev);

/* Likewise, for a control thread, in place of examining one that bears a store or has a guard. */
int weft_inherit_finding(struct weft_bdev *bdev, struct weft_error *error);
