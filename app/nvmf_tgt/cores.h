/* Which CPUs get reactors, from -m or --lcores. */
#pragma once

#include <sched.h>

#include "weft/error.h"

struct cores {
	cpu_set_t lcores;      /* the reactors' numbers, as --main-core names them */
	int cpus[CPU_SETSIZE]; /* one for each of those, in order */
	unsigned count;
};

/* At most one of `mask` and `map` is given. With neither, takes the first CPU that is available. */
int cores_choose(struct cores *cores, const char *mask, const char *map, struct weft_error *error);
