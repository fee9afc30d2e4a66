/* The parts of the daemon that take part in a handover, from the bottom up. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part *const weft_handover_parts[];
extern const size_t weft_handover_part_count;
