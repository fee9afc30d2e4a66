/* Where a transport hands commands to the core. On the queue's reactor. */
#pragma once

#include "target/io/memory.h"

/* `request->cmd` is filled in. */
void weft_request_start(struct weft_request *request, const struct weft_capsule *capsule);

/*
 * For one that was set aside, or the two halves of a pair in their order. An `io.ns_serial` of 0 takes
 * whichever namespace has the NSID.
 */
void weft_request_start_again(struct weft_request *request);
