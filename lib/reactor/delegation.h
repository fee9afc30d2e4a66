/*
 * weft_reactor_delegate() for a worker's job that may get stuck. A worker that takes long is blocked and has
 * no use for the reactor's CPU, so the delegation lapses, and the reactor polls for its other hosts as usual.
 */
#pragma once

#include "reactor/reactor.h"

#define WEFT_DELEGATION_LAPSE_NS (10 * WEFT_NS_PER_MS)

/* Starts out zeroed. Both calls are for the reactor. */
struct weft_delegation {
	struct weft_timer lapse;
	struct weft_reactor *reactor;
	unsigned jobs;
};

void weft_delegation_begin(struct weft_delegation *delegation, struct weft_reactor *reactor, unsigned jobs);

/* Whether or not it has lapsed. */
void weft_delegation_end(struct weft_delegation *delegation);
