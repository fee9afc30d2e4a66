/*
 * Measures the reactors and the queues in rounds, and moves queues as policy.h says. Rounds stop when no
 * queue does anything, and the next command starts them again. All in admin context.
 */
#pragma once

#include "handover/part.h"

/* Before the start, if reactors do not sleep anyway. */
void weft_balancer_never_gather(void);

void weft_balancer_start(void);

/* Moves that are under way go on: see weft_relocations_are_over(). */
void weft_balancer_stop(void);

/* The upcall `on_load`. */
void weft_balancer_wake(void);

extern const struct weft_handover_part weft_balance_handover;
