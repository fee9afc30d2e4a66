/* The parts of a handover that come before the queues. */
#pragma once

#include "handover/part.h"

/* All that subsystems know beyond their configuration: controllers, reservations, discovery and keys. */
extern const struct weft_handover_part weft_subsystems_handover;

/* What has been counted of hosts, refusals and poll groups (statistics.c). */
extern const struct weft_handover_part weft_statistics_handover;
