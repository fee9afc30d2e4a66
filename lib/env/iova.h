/* Chooses addresses in an IOMMU's space. The caller locks. */
#pragma once

#include <stdint.h>

#include "weft/list.h"

struct weft_iova_range {
	uint64_t first, last;
};

struct weft_iova {
	struct weft_list link;
	uint64_t start, size_bytes;
};

/*
 * Places `iova->size_bytes` in one of the ranges, clear of the others in `taken`, and adds it to them; remove
 * its link to give it back. It lies within a large page as `address` does, so that the IOMMU can use large
 * pages too. False if there is no room.
 */
bool weft_iova_take(struct weft_list *taken, struct weft_iova *iova, uintptr_t address,
		    const struct weft_iova_range *ranges, unsigned range_count);
