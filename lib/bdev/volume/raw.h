/* What is done to a base as a whole, while no store runs on it. For a control thread. */
#pragma once

#include "bdev/volume/engine.h"

/* The caller has the bdev open. */
int weft_erase_signatures(struct weft_bdev *base, struct weft_error *error);

/* By the store's method. */
int weft_store_clear_base(struct weft_store *store, struct weft_error *error);

/* For a call that keeps other users from a bdev while it lasts, and closes it before it returns. */
struct weft_bdev_user weft_passing_user(const char *description);
