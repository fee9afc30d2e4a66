/* For a process that passes its controllers on to another. Any thread. */
#pragma once

#include "weft/host.h"

/* The ID that a zero `hostid` stands for. Setting it must come before any attach. */
struct weft_uuid weft_host_process_id(void);
void weft_host_set_process_id(const struct weft_uuid *id);

/* How many I/O queues the controller has granted, which may be more than were asked for. */
uint32_t weft_host_granted_queues(const struct weft_host_ctrlr *ctrlr);

/*
 * Blocks. In place of weft_host_detach() before an exit, so another thread may still be tending it. It has no
 * queue pairs left. Ends a drive's DMA, and fails unless the controller has made its cache durable.
 */
int weft_host_give_up(struct weft_host_ctrlr *ctrlr, struct weft_error *error);
