/*
 * Bdevs that bear a store. Each has an object of the kind `examined`, whose record finds the store again, and
 * which the names of its volumes need. If the store cannot be opened, a guard claims the bdev instead, so
 * that nothing writes to it. Admin context.
 */
#pragma once

#include "bdev/bdev.h"
#include "mgmt/model/object.h"

/* Brings the object into step, after a store or a guard has come or gone. */
void weft_base_refresh(const char *name);

/* `trouble` completes "it bears ...". */
int weft_base_guard(struct weft_bdev *bdev, const char *trouble, struct weft_error *error);

/* The same for a RAID superblock from which no array can be made, and whether that is why it has a guard. */
int weft_base_guard_array(struct weft_bdev *bdev, const char *trouble, struct weft_error *error);
bool weft_base_bears_array(const struct weft_bdev *bdev);

/* Both return the `trouble`, which is empty if it had no guard. */
struct weft_label weft_base_bare_trouble(const struct weft_bdev *bdev);
struct weft_label weft_base_unguard(const struct weft_bdev *bdev);

/* No two guards have the same; 0 if it has none. */
uint64_t weft_base_guard_number(const struct weft_bdev *bdev);

/* The `trouble` and its cures; NULL if it has no guard. */
const char *weft_base_trouble(const struct weft_bdev *bdev);

/* By its form alone. */
bool weft_may_name_volume(const char *bdev_name);

/* For the end of a message about a store or a volume that is missing: begins with "; ", or is empty. */
struct weft_label weft_bases_hint(void);

/* Likewise, for a bdev that is missing and may be an array, or a volume of a store that is not open. */
struct weft_label weft_missing_volume_hint(const char *name);

/* -ENODEV, and why the volume whose name this object is has no bdev. 0 if the name is no volume's. */
int weft_base_explain_missing(const struct weft_object *name, struct weft_error *error);
