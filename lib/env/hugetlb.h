/* Hugepages straight from the kernel, for a memory file or a region that DPDK cannot hold in one piece. Any
 * thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "env/memfile.h"

/* Zeroed and present, or NULL. `directory` is on a hugetlbfs, or NULL for anonymous pages. */
void *weft_hugetlb_map(size_t size_bytes, int numa_node, const char *directory);

/* Likewise, for weft_memfile_close(). */
bool weft_hugetlb_create_file(struct weft_memfile *file, size_t size_bytes, int numa_node,
			      const char *directory);

/* False if the memory did not come from here. */
bool weft_hugetlb_unmap(void *base);
