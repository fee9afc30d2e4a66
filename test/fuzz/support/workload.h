/* Reads and writes through the host library, each of which must end exactly once or be given back. */
#pragma once

#include "fuzz.h"
#include "weft/host.h"

struct workload_target {
	/* Lets the input make one move for the target. */
	void (*act)(struct input *input);
	/* Optional: has a look at each I/O that ends. Its memory began as zeroes. */
	void (*check)(const struct weft_host_io *io);
	struct weft_region *region; /* for the data; with none, each piece is apart on the heap */
};

enum {
	WORKLOAD_REGION_BYTES = 1 << 20
};

/* On a queue pair of its own, until the input ends. */
void workload_run(struct weft_host_ctrlr *ctrlr, const struct workload_target *target, struct input *input);
