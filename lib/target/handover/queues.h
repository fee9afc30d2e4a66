/* The queues' part in a handover: all are parked, and those that can travel are packed. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_queues_handover;
