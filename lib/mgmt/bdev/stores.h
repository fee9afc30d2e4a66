/* What the methods for stores and for volumes share. Admin context. */
#pragma once

#include "bdev/volume/volume.h"

/* By exactly one of the two: -EINVAL otherwise, and -ENODEV if there is none. */
struct weft_store *weft_store_lookup(const char *uuid, const char *name, struct weft_error *error);

/* NULL, with -ENODEV, if there is none. */
struct weft_volume *weft_volume_lookup(const char *name, struct weft_error *error);
