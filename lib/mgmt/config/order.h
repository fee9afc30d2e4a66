#pragma once

#include "mgmt/config/calls.h"

/* SPDK saves a stacked bdev before its base, and makes it when that appears. Moves each such call after its
 * bases. */
void weft_config_put_bases_first(struct weft_config *config);
