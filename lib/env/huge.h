/* Hugepages. The build takes huge_dpdk.c or huge_none.c. */
#pragma once

#include <stddef.h>

#include "env/env.h"
#include "env/memfile.h"

/* At most once. */
int weft_huge_start(const struct weft_env_opts *opts, struct weft_error *error);
void weft_huge_stop(void);

/* Zeroed, present and aligned to 4 KiB. NULL if hugepages were not started or have run out. Any thread. */
void *weft_huge_alloc(size_t size_bytes, int numa_node);
void weft_huge_free(void *base);

/* Likewise, in a file of whole pages; fails with a negative errno. The second also takes an inherited one. */
int weft_huge_create_file(struct weft_memfile *file, size_t size_bytes, int numa_node);
void weft_huge_close_file(const struct weft_memfile *file);
