/*
 * Makes a successor's paths and disks from the description, so that they are there whether or not it can
 * connect yet. Admin context, on a control thread, while weft_is_taking_over().
 */
#pragma once

#include "bdev/nvme/ctrlr.h"

/* In place of a new path's first connection. */
int weft_nvme_inherit_path(struct weft_nvme_ctrlr *ctrlr, const struct weft_nvme_path_opts *opts,
			   struct weft_error *error);

/* Every path that a discovery has given this controller. */
int weft_nvme_inherit_discovered(struct weft_nvme_ctrlr *ctrlr, struct weft_error *error);
