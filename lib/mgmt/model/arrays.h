/* Keeps the table of objects and the trust in disks in step with the arrays. Admin context. */
#pragma once

#include "bdev/bdev.h"
#include "mgmt/model/object.h"

void weft_model_follow_arrays(bool on);

/* Whether the call creates a mirror, or an array that waits: neither needs any base in particular. It has
 * been decoded. */
bool weft_call_is_redundant(const struct weft_rpc_call *call);

/*
 * For a control thread that holds the bdev, and lets go of the lock. Gives the bdev to the array whose
 * superblock it bears, or else guards it; `is_free` says whether that may still be done once it has been
 * read. -ENOENT if it bears no superblock that concerns it.
 */
int weft_examine_for_array(struct weft_bdev *bdev, bool (*is_free)(struct weft_bdev *bdev),
			   struct weft_error *error);

/* For the end of a message about a bdev that is missing: begins with "; ", or is empty. */
struct weft_label weft_missing_array_hint(const char *name);
