/* Whether a range of a volume has no data. */
#pragma once

#include "bdev/hole.h"

/* A backend's call, for a struct weft_volume_channel. */
bool weft_volume_find_hole(void *state, struct weft_hole_query *query);
