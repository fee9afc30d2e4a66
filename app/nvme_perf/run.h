/* A whole measurement: which core drives which device, and the wait for the end. */
#pragma once

#include "devices.h"
#include "worker.h"

enum {
	STREAMS_MAX = 16384
};

struct run {
	struct signals signals;
	struct worker workers[CPU_SETSIZE];
	unsigned worker_count;
	struct stream *streams[STREAMS_MAX]; /* by worker */
	unsigned stream_count;
};

/* Call run_release() even after a failure. */
int run_prepare(struct run *run, const struct devices *devices, struct weft_error *error);

/* Shows progress on a terminal. Failures of I/O are left in the streams. */
int run_execute(struct run *run, struct weft_error *error);

/* On failure a device may still write to our memory, so nothing more may be freed. */
int run_release(struct run *run, struct weft_error *error);
