#include "env/anon.h"

#include <errno.h>
#include <sys/mman.h>

#include "env/numa.h"
#include "env/pages.h"
#include "util/common.h"

static int populate(const struct weft_region *region, struct weft_error *error)
{
	volatile char *bytes = region->base;
	size_t page = weft_page_bytes();

	for (size_t at = 0; at < region->size_bytes; at += page) {
		if (at && at % WEFT_POPULATE_STEP_BYTES == 0 &&
		    weft_pages_check_headroom(region->size_bytes, at, error))
			return error->code;
		bytes[at] = 0;
	}
	return 0;
}

int weft_anon_map(struct weft_region *region, int numa_node, unsigned flags, struct weft_error *error)
{
	bool populated = flags & WEFT_REGION_POPULATE;

	if (populated && weft_pages_check_headroom(region->size_bytes, 0, error))
		return error->code;
	region->base = weft_pages_map(region->size_bytes, -1);
	if (region->base == MAP_FAILED)
		return weft_fail(error, -errno, "cannot map %zu MiB of memory: %s",
				 weft_whole_mib(region->size_bytes), strerror(errno));
	madvise(region->base, region->size_bytes, MADV_DONTDUMP); /* hosts' data stays out of core files */
	weft_numa_place(region->base, region->size_bytes, MPOL_PREFERRED, numa_node);
	if (populated && populate(region, error)) {
		weft_anon_unmap(region);
		return error->code;
	}
	return 0;
}

void weft_anon_unmap(const struct weft_region *region)
{
	munmap(region->base, region->size_bytes);
}
