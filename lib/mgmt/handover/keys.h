/* How secrets cross: no record holds one, and a key's file may have changed or gone. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_keys_handover;
