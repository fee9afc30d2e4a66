/* Process-wide set-up of the memory that weft/memory.h hands out. Without it, regions are ordinary pages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weft/error.h"

struct weft_env_opts {
	bool no_huge;
	uint64_t mem_size_mib; /* hugepages to take at the start; 0 takes them as they are needed */
	const char *huge_dir;  /* NULL: anonymous hugepages */
};

/* Main thread, once, before any region exists. A lack of hugepages is logged, and is no error. */
int weft_env_start(const struct weft_env_opts *opts, struct weft_error *error);

/* Every region has been destroyed. */
void weft_env_stop(void);
