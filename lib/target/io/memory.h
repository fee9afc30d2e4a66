/* Finding memory for a command's data, and taking the command on to execution. On its queue's reactor. */
#pragma once

#include "target/queue/queue.h"

struct weft_ns;

/* It has passed its checks. `ns` is NULL for an admin command, and `data` unless it came in the capsule. */
void weft_request_find_memory(struct weft_request *request, struct weft_ns *ns,
			      const struct weft_capsule *capsule, const void *data);

/* The same again, for an I/O command that has no memory, or only its capsule's data on the heap. */
void weft_request_go_on(struct weft_request *request, struct weft_ns *ns);

/* For a request that has waited for them. */
void weft_request_take_buffers(struct weft_request *request, struct weft_buffers *buffers);

/*
 * For a transport that is fetching a write's data: where that data belongs in a bdev that is memory, if the
 * write may execute in this turn, or else NULL. The second call makes that place the request's vector, and
 * copies the first `fetched` bytes there. The transport must then fill in all the rest at once.
 */
void *weft_request_find_final_place(struct weft_request *request);
void weft_request_move_to_final_place(struct weft_request *request, void *place, uint32_t fetched);

/* For a transport, once its `fetch_data` has filled the request's vector. */
void weft_request_data_arrived(struct weft_request *request);
