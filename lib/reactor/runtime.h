/* Starting and stopping the process's reactors and workers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weft/error.h"

enum {
	WEFT_REACTORS_MAX = 1024
};

struct weft_runtime_opts {
	const int *cpus; /* one I/O reactor is pinned to each */
	unsigned count;
	bool never_sleep;
	/*
	 * For tests: reactors get no threads and `cpus` is ignored. The caller turns them with
	 * weft_runtime_step(), as do the calls that wait. Workers are still threads.
	 */
	bool stepped;
	uint64_t (*clock_ns)(void); /* NULL: the system's */
};

int weft_runtime_start(const struct weft_runtime_opts *opts, struct weft_error *error);

/* Without the admin lock, once the target and the bdevs have stopped. It may be started again. */
void weft_runtime_stop(void);

/* One turn of every reactor; says whether any found work. Without the admin lock. */
bool weft_runtime_step(void);
