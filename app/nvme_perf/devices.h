/* Finds and opens the devices that the command line names. */
#pragma once

#include "device.h"

enum {
	DEVICES_MAX = 4096
};

struct devices {
	struct weft_list all, attachments;
	unsigned count;
	struct weft_host_qpair **unused_qpairs;
	size_t unused_count;
};

/* Call devices_close() even after a failure. */
int devices_open(struct devices *devices, const atomic_bool *cancel, struct weft_error *error);
void devices_close(struct devices *devices);
