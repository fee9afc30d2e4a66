/* librbd must keep no data that another gateway could need or change, and must not block a reactor. */
#pragma once

#include "bdev/rbd/library.h"

/* Overrides the files and the monitors. Before connecting. */
void weft_rbd_turn_off_caches(rados_t rados);

/* Fails if the pool, the image or a later option has overridden that in turn. Blocks. */
int weft_rbd_check_caches(rbd_image_t image, struct weft_error *error);
