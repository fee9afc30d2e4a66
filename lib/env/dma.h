/*
 * Devices that reach regions by DMA. A domain is one device's view of memory: an RDMA protection domain or an
 * IOMMU container. Every region is mapped into every domain when the later of the two comes to be, so the
 * I/O path only looks up a key. The calls that are not inline may block, and are for any thread but a
 * reactor.
 */
#pragma once

#include "weft/memory.h"

struct weft_dma_domain {
	/* Sets `mapping->handle` and its keys, or returns a negative errno. The region stays usable without.
	 */
	int (*map)(struct weft_dma_domain *domain, const struct weft_region *region,
		   struct weft_dma_mapping *mapping);
	void (*unmap)(struct weft_dma_domain *domain, const struct weft_region *region,
		      struct weft_dma_mapping *mapping);
	unsigned slot; /* set by weft_dma_domain_add() */
};

/* -ENOSPC if there are WEFT_DMA_DOMAINS_MAX already. */
int weft_dma_domain_add(struct weft_dma_domain *domain);
void weft_dma_domain_remove(struct weft_dma_domain *domain);

static inline const struct weft_dma_mapping *weft_dma_mapping(const struct weft_dma_domain *domain,
							      const struct weft_region *region)
{
	return &region->mappings[domain->slot];
}

/* For region.c. */
void weft_dma_region_add(struct weft_region *region);
void weft_dma_region_remove(struct weft_region *region);
