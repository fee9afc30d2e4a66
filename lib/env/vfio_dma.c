#include "env/vfio_dma.h"

#include <assert.h>
#include <errno.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "env/iova.h"
#include "util/common.h"
#include "util/log.h"

/* For a kernel that does not say: above the interrupt window, and within the narrowest IOMMU's 39 bits. */
static const struct weft_iova_range assumed_range = { UINT64_C(1) << 32, (UINT64_C(1) << 39) - 1 };

enum {
	RANGES_MAX = 128,
	QUEUE_BYTES = 4 << 20, /* an estimate, for those of drives that have yet to be opened */
};

static unsigned copy_ranges(struct weft_iova_range *ranges, const char *capability)
{
	struct vfio_iommu_type1_info_cap_iova_range header;

	static_assert(sizeof(*ranges) == sizeof(struct vfio_iova_range), "laid out alike");
	memcpy(&header, capability, sizeof(header));

	unsigned count = WEFT_MIN(header.nr_iovas, RANGES_MAX);

	memcpy(ranges, capability + sizeof(header), count * sizeof(*ranges));
	return count;
}

/* Asked each time, because a group that joins may narrow them. */
static unsigned get_ranges(const struct weft_vfio_dma *dma, struct weft_iova_range ranges[RANGES_MAX])
{
	union {
		struct vfio_iommu_type1_info info;
		char bytes[4096];
	} reply = { .info.argsz = sizeof(reply) };
	struct vfio_info_cap_header header;

	if (ioctl(dma->fd, VFIO_IOMMU_GET_INFO, &reply) == 0 && reply.info.flags & VFIO_IOMMU_INFO_CAPS) {
		for (uint32_t at = reply.info.cap_offset; at; at = header.next) {
			memcpy(&header, reply.bytes + at, sizeof(header));
			if (header.id == VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE)
				return copy_ranges(ranges, reply.bytes + at);
		}
	}
	ranges[0] = assumed_range;
	return 1;
}

static int place(struct weft_vfio_dma *dma, struct weft_iova *iova, uintptr_t address)
{
	struct weft_iova_range ranges[RANGES_MAX];
	unsigned range_count = get_ranges(dma, ranges);

	if (!weft_iova_take(&dma->iovas, iova, address, ranges, range_count))
		return -ENOSPC;

	struct vfio_iommu_type1_dma_map request = { .argsz = sizeof(request),
						    .flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
						    .vaddr = address,
						    .iova = iova->start,
						    .size = iova->size_bytes };

	if (ioctl(dma->fd, VFIO_IOMMU_MAP_DMA, &request) == 0)
		return 0;
	weft_list_remove(&iova->link);
	return -errno;
}

static int explain(int status, struct weft_error *error)
{
	struct rlimit limit;

	if (status == -ENOMEM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
		return weft_fail(
			error, status,
			"cannot lock memory for the drives, and the locked-memory limit is %ju KiB: run "
			"`ulimit -l unlimited` first, or give the service LimitMEMLOCK=infinity",
			(uintmax_t)limit.rlim_cur / 1024);
	return weft_fail(error, status, "cannot map memory into the IOMMU: %s; see `dmesg`",
			 strerror(-status));
}

static int map(struct weft_dma_domain *domain, const struct weft_region *region,
	       struct weft_dma_mapping *mapping)
{
	struct weft_vfio_dma *dma = weft_container_of(domain, struct weft_vfio_dma, domain);
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	size_t lead_bytes = (uintptr_t)region->base % page_bytes;
	uintptr_t address = (uintptr_t)region->base - lead_bytes;
	struct weft_iova *iova = calloc(1, sizeof(*iova));
	int status = -ENOMEM;

	if (iova) {
		iova->size_bytes = weft_round_up(lead_bytes + region->size_bytes, page_bytes);
		status = place(dma, iova, address);
	}
	if (status) {
		struct weft_error error;

		free(iova);
		dma->failure = explain(status, &error);
		weft_log_limited(WEFT_LOG_WARNING, "PCIe drives cannot reach a region of %zu KiB: %s",
				 region->size_bytes / 1024, error.text);
		return status;
	}
	mapping->handle = iova;
	mapping->bus.offset = iova->start - address;
	return 0;
}

static void unmap(struct weft_dma_domain *domain, const struct weft_region *region,
		  struct weft_dma_mapping *mapping)
{
	struct weft_vfio_dma *dma = weft_container_of(domain, struct weft_vfio_dma, domain);
	struct weft_iova *iova = mapping->handle;
	struct vfio_iommu_type1_dma_unmap request = { .argsz = sizeof(request),
						      .iova = iova->start,
						      .size = iova->size_bytes };

	if (ioctl(dma->fd, VFIO_IOMMU_UNMAP_DMA, &request))
		weft_log_limited(WEFT_LOG_ERROR, "cannot take a region out of the IOMMU: %s",
				 strerror(errno));
	weft_list_remove(&iova->link);
	free(iova);
}

int weft_vfio_dma_start(struct weft_vfio_dma *dma, struct weft_error *error)
{
	dma->domain = (struct weft_dma_domain){ .map = map, .unmap = unmap, .explain = explain };
	dma->failure = 0;
	weft_list_init(&dma->iovas);
	if (weft_dma_domain_add(&dma->domain))
		return weft_fail(error, -ENOSPC,
				 "memory is already shared with %d devices, which is the most",
				 WEFT_DMA_DOMAINS_MAX);
	if (!dma->failure)
		return 0;
	weft_vfio_dma_stop(dma);
	return explain(dma->failure, error);
}

void weft_vfio_dma_stop(struct weft_vfio_dma *dma)
{
	weft_dma_domain_remove(&dma->domain);
}

struct census {
	struct weft_dma_domain domain;
	size_t bytes;
};

static int count(struct weft_dma_domain *domain, const struct weft_region *region,
		 struct weft_dma_mapping *mapping)
{
	weft_container_of(domain, struct census, domain)->bytes += region->size_bytes;
	return -ENODEV; /* so there is nothing to unmap */
}

/* The kernel decides, since a capability may lift the limit. */
int weft_vfio_dma_check_limit(struct weft_error *error)
{
	struct census census = { .domain = { .map = count, .explain = explain }, .bytes = QUEUE_BYTES };

	if (weft_dma_domain_add(&census.domain) == 0)
		weft_dma_domain_remove(&census.domain);

	void *room = mmap(NULL, census.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	if (room == MAP_FAILED)
		return explain(-ENOMEM, error);
	munmap(room, census.bytes);
	return 0;
}
