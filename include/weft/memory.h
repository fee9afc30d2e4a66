/* Memory for I/O data comes in a few large regions: DPDK hugepages if there are any, else ordinary pages. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "weft/error.h"
#include "weft/list.h"

enum {
	WEFT_NUMA_ANY = -1,
	WEFT_DMA_DOMAINS_MAX = 32,
};

enum weft_region_flags {
	/* Take the pages now, and refuse if the machine lacks them, so that using them later cannot fail. */
	WEFT_REGION_POPULATE = 1 << 0,
	/* Only messages arrive in it, so no RDMA peer may reach it by key. */
	WEFT_REGION_MESSAGES = 1 << 1,
	/* It is mapped into no device, so no I/O may use it. Its owner registers it where it is needed. */
	WEFT_REGION_UNSHARED = 1 << 2,
};

/* How one device reaches a region. */
struct weft_dma_mapping {
	struct {
		uint32_t lkey, rkey;
	} rdma;
	struct {
		uint64_t offset;   /* added to an address in the region, it gives the device's */
		uint64_t *offsets; /* instead, if the region is scattered: one for each extent that it touches
				    */
	} bus;
	void *handle;
	int status; /* a negative errno if it cannot */
};

struct weft_region {
	void *base; /* aligned to at least 4 KiB */
	size_t size_bytes;
	unsigned flags;
	bool hugepages;
	/* weft's own: */
	struct weft_list link;
	struct weft_dma_mapping mappings[WEFT_DMA_DOMAINS_MAX];
};

/* Returns zeroed memory, near `numa_node` if possible. Any thread but a reactor: both calls may block. */
struct weft_region *weft_region_create(size_t size_bytes, int numa_node, unsigned flags,
				       struct weft_error *error);
void weft_region_destroy(struct weft_region *region);
