#include "env/physical.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "util/common.h"

#define PAGEMAP "/proc/self/pagemap"
#define PAGEMAP_FRAME_MASK ((UINT64_C(1) << 55) - 1)
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint users;
static int pagemap_fd;

/* What to add to the addresses from `start` to `end`, within one extent, to make them physical. */
static int find_offset(uintptr_t start, uintptr_t end, uint64_t *offset)
{
	uint64_t entries[WEFT_DMA_EXTENT_BYTES / 4096];
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	size_t first = start / page_bytes, count = (end - 1) / page_bytes - first + 1;
	ssize_t size = (ssize_t)(count * sizeof(entries[0]));

	if (pread(pagemap_fd, entries, size, (off_t)(first * sizeof(entries[0]))) != size)
		return -EIO;

	uint64_t frame = entries[0] & PAGEMAP_FRAME_MASK;

	if (entries[0] & PAGEMAP_PRESENT && !frame)
		return -EPERM;
	for (size_t i = 0; i < count; i++) {
		if (!(entries[i] & PAGEMAP_PRESENT) || (entries[i] & PAGEMAP_FRAME_MASK) != frame + i)
			return -EFAULT;
	}
	*offset = (frame - first) * page_bytes;
	return 0;
}

static int map(struct weft_dma_domain *domain, const struct weft_region *region,
	       struct weft_dma_mapping *mapping)
{
	if (!region->hugepages)
		return -EFAULT;

	uint64_t *offsets = calloc(region->size_bytes / WEFT_DMA_EXTENT_BYTES + 2, sizeof(*offsets));
	uintptr_t start = (uintptr_t)region->base, end = start + region->size_bytes;
	int status = offsets ? 0 : -ENOMEM;

	for (size_t extent = 0; status == 0 && start < end; extent++) {
		uintptr_t next = weft_round_up(start + 1, WEFT_DMA_EXTENT_BYTES);

		status = find_offset(start, WEFT_MIN(next, end), &offsets[extent]);
		start = next;
	}
	if (status)
		free(offsets);
	else
		mapping->bus.offsets = offsets;
	return status;
}

static void unmap(struct weft_dma_domain *domain, const struct weft_region *region,
		  struct weft_dma_mapping *mapping)
{
	free(mapping->bus.offsets);
}

static int explain(int status, struct weft_error *error)
{
	if (status == -EFAULT)
		return weft_fail(
			error, status,
			"without an IOMMU a drive can use only hugepages, and there are none or too few: run "
			"`sudo HUGEMEM=2048 weft-setup`, then start again without --no-huge");
	if (status == -EPERM || status == -EACCES)
		return weft_fail(
			error, status,
			"without an IOMMU a drive needs physical addresses, which only root may see: "
			"start with `sudo`");
	return weft_fail(error, status, "cannot find physical addresses in " PAGEMAP ": %s",
			 strerror(-status));
}

static struct weft_dma_domain physical = { .map = map, .unmap = unmap, .explain = explain };

static int start(struct weft_error *error)
{
	pagemap_fd = open(PAGEMAP, O_RDONLY | O_CLOEXEC);
	if (pagemap_fd < 0)
		return explain(-errno, error);
	if (weft_dma_domain_add(&physical) == 0)
		return 0;
	close(pagemap_fd);
	return weft_fail(error, -ENOSPC, "memory is already shared with %d devices, which is the most",
			 WEFT_DMA_DOMAINS_MAX);
}

const struct weft_dma_domain *weft_physical_get(struct weft_error *error)
{
	pthread_mutex_lock(&mutex);

	bool started = users || start(error) == 0;

	users += started;
	pthread_mutex_unlock(&mutex);
	return started ? &physical : NULL;
}

void weft_physical_put(void)
{
	pthread_mutex_lock(&mutex);
	if (--users == 0) {
		weft_dma_domain_remove(&physical);
		close(pagemap_fd);
	}
	pthread_mutex_unlock(&mutex);
}

bool weft_physical_is_in_use(void)
{
	return users;
}
