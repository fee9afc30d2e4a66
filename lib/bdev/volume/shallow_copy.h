/* Copies the clusters that a read-only volume does not inherit to another bdev. Admin context. */
#pragma once

#include "bdev/volume/volume.h"
#include "handover/part.h"

enum {
	WEFT_SHALLOW_COPIES_MAX = 1024, /* that run, or whose end has not been asked for */
};

struct weft_shallow_copy_status {
	uint64_t copied_clusters, total_clusters;
	bool has_ended;
	struct weft_error failure; /* code 0 for none */
};

/* They go on in a successor, with their IDs. */
extern const struct weft_handover_part weft_shallow_copies_handover;

/* For a control thread, and may let go of the lock. The copy goes on in a thread of its own. */
int weft_shallow_copy_start(struct weft_volume *source, struct weft_bdev *destination, uint32_t *id,
			    struct weft_error *error);

/* False if there is no such copy. One that has ended is forgotten. */
bool weft_shallow_copy_check(uint32_t id, struct weft_shallow_copy_status *status);

/* Once the bdevs have been removed, which ends every copy: waits for the threads, and forgets all. */
void weft_shallow_copies_stop(uint64_t timeout_ms);
