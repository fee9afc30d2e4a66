/* Process-wide set-up of the memory that weft/memory.h hands out. Without it, regions are ordinary pages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weft/error.h"

struct weft_env_opts {
	bool no_huge;
	uint64_t mem_size_mib; /* hugepages to set aside at the start; more are taken as they are needed */
	const char *huge_dir;  /* NULL: anonymous hugepages */
};

/* Main thread, once, before any region exists. A lack of hugepages is logged, and is no error. */
int weft_env_start(const struct weft_env_opts *opts, struct weft_error *error);

/* For a successor, when its predecessor has exited and left its hugepages free. Any thread but a reactor. */
void weft_env_take_over_hugepages(void);

/* Whether weft_region_create() has given ordinary pages to a region that devices may use. Any thread. */
bool weft_any_region_is_ordinary(void);

/* Every region has been destroyed. */
void weft_env_stop(void);
