/* Bdevs outside a store that are parents of its volumes. All the stores that need one share its claim. Admin
 * context. */
#pragma once

#include "bdev/volume/engine.h"

/* The store's entry for that UUID, which is made if need be. NULL if there is no memory.
 */
struct weft_outside *weft_outside_get(struct weft_store *store, const struct weft_uuid *uuid,
				      struct weft_error *error);

/* Claims the bdev for the store, unless it has already. -ENODEV if it is missing; -EINVAL; -EBUSY. */
int weft_outside_attach(struct weft_outside *outside, struct weft_error *error);

/* Gives back each parent that no volume of the store needs, or all if it is closing. Its reads end first. */
void weft_store_detach_unneeded(struct weft_store *store);

/* For a control thread: waits until they have. */
void weft_store_await_detachments(struct weft_store *store);

bool weft_bdev_is_outside_parent(const struct weft_bdev *bdev);
