/* Arrays and their mirrors in a live upgrade. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_arrays_handover;
