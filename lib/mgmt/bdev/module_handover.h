/*
 * Modules' disks in a live upgrade. Opening one may write, or need it to be closed, so the predecessor closes
 * it after the commit and the successor opens it after that. Until then its bdev stands in for it.
 */
#pragma once

#include "bdev/module/module.h"
#include "handover/part.h"

extern const struct weft_handover_part weft_module_handover;

/* While weft_is_taking_over(), in place of the module's `open` and weft_module_bdev_register(). */
struct weft_bdev *weft_module_inherit(struct weft_module_bdev *disk, struct weft_bdev_info *info,
				      struct weft_error *error);
