#include "weft/memory.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "env/anon.h"
#include "env/dma.h"
#include "env/huge.h"

static atomic_bool any_is_ordinary;

bool weft_any_region_is_ordinary(void)
{
	return any_is_ordinary;
}

struct weft_region *weft_region_create(size_t size_bytes, int numa_node, unsigned flags,
				       struct weft_error *error)
{
	if (!size_bytes) {
		weft_fail(error, -EINVAL, "a memory region cannot be empty");
		return NULL;
	}

	struct weft_region *region = calloc(1, sizeof(*region));

	if (!region) {
		weft_fail(error, -ENOMEM, "no memory to describe a region");
		return NULL;
	}
	region->size_bytes = size_bytes;
	region->flags = flags;
	region->base = weft_huge_alloc(size_bytes, numa_node);
	region->hugepages = region->base != NULL;
	if (!region->hugepages && weft_anon_map(region, numa_node, flags, error)) {
		free(region);
		return NULL;
	}
	if (flags & WEFT_REGION_UNSHARED)
		return region;
	if (!region->hugepages)
		any_is_ordinary = true;
	weft_dma_region_add(region);
	return region;
}

void weft_region_destroy(struct weft_region *region)
{
	if (!region)
		return;
	if (!(region->flags & WEFT_REGION_UNSHARED))
		weft_dma_region_remove(region);
	if (region->hugepages)
		weft_huge_free(region->base);
	else
		weft_anon_unmap(region);
	free(region);
}
