/* What the calls that make and change mirrors share. Admin context. */
#pragma once

#include "bdev/mirror/engine.h"

/* Zeroed, but for what it needs to be freed. */
struct weft_mirror *weft_mirror_allocate(unsigned slot_count, struct weft_error *error);
void weft_mirror_free(struct weft_mirror *mirror);

/*
 * Starts one whose geometry, members and regions are set, and frees it on failure. Its first record follows,
 * except in a successor.
 */
struct weft_bdev *weft_mirror_register(struct weft_mirror *mirror, const struct weft_bdev_info *info,
				       struct weft_claim *const *claims, struct weft_error *error);

/* -EINVAL unless it can hold that many blocks at `data_offset`, and be written. */
int weft_mirror_check_base(const struct weft_bdev *base, const char *name, uint64_t data_offset,
			   uint64_t num_blocks, struct weft_error *error);

/* The slot has this base. With the mutex, once the mirror runs. */
void weft_mirror_note_base(struct weft_mirror *mirror, unsigned slot, const struct weft_bdev *base);

/* Before a slot is emptied. False if the mirror cannot do without its base. */
bool weft_mirror_unseat(struct weft_mirror *mirror, unsigned slot, const char *fault);

/* For a control thread that holds the bdev. -EIO if that record cannot be written, and -ENODEV. */
int weft_mirror_await_record(struct weft_mirror *mirror, uint64_t generation, struct weft_error *error);

/* handover.c's, with the description. */
void weft_mirror_inherit_promises(struct weft_bdev_info *info, struct weft_note description);
int weft_mirror_inherit_maps(struct weft_mirror *mirror, struct weft_note description,
			     struct weft_error *error);
