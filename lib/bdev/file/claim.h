/* Keeps a disk's blocks from being served twice, and says who has them. Every call may block. */
#pragma once

#include "bdev/file/file.h"
#include "bdev/file/layers.h"

struct weft_file_claim {
	struct weft_list link;
	struct weft_file_layer layers[WEFT_FILE_LAYERS_MAX];
	unsigned layer_count;
	bool writes;
	char name[WEFT_BDEV_NAME_MAX + 1];
};

/*
 * The caller has set the first layer's descriptor and numbers, and closes that descriptor after dropping the
 * claim, even a claim that failed. `uuid` is the one that the bdev will have. Fails with -EBUSY.
 */
int weft_file_claim_take(struct weft_file_claim *claim, const struct weft_file_opts *opts,
			 const struct weft_uuid *uuid, struct weft_error *error);
void weft_file_claim_drop(struct weft_file_claim *claim);

/* For layers that come locked from a predecessor. The second puts this process's ID in place of that one's.
 */
void weft_file_claim_inherit(struct weft_file_claim *claim, const struct weft_file_opts *opts);
void weft_file_claim_sign(const struct weft_file_claim *claim);
