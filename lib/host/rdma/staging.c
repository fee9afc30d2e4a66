#include "host/rdma/staging.h"

#include <errno.h>

#include "host/fabrics.h"
#include "util/common.h"
#include "util/iov.h"

struct weft_host_staging *weft_host_staging_create(struct ibv_context *context, uint32_t size_bytes,
						   uint32_t depth, struct weft_error *error)
{
	struct weft_host_staging *staging =
		weft_calloc_lines(sizeof(*staging) + depth * sizeof(staging->first_pages[0]));

	if (!staging) {
		weft_fail(error, -ENOMEM, "no memory for a queue pair");
		return NULL;
	}
	if (weft_rdma_device_open(&staging->device, context, WEFT_RDMA_ISOLATED, error) ||
	    weft_rdma_memory_create(&staging->memory, &staging->device, size_bytes, WEFT_NUMA_ANY,
				    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, error)) {
		weft_host_staging_destroy(staging);
		return NULL;
	}
	return staging;
}

void weft_host_staging_destroy(struct weft_host_staging *staging)
{
	if (!staging)
		return;
	weft_rdma_memory_destroy(&staging->memory);
	weft_rdma_device_close(&staging->device);
	free(staging);
}

static size_t pages_of(const struct weft_host_tracker *tracker)
{
	return weft_round_up(tracker->length, WEFT_NVME_PAGE_SIZE) / WEFT_NVME_PAGE_SIZE;
}

static char *bytes_at(const struct weft_host_staging *staging, size_t page)
{
	return (char *)staging->memory.region->base + page * WEFT_NVME_PAGE_SIZE;
}

/* The first of `count` free pages in a row, or NULL. */
static bool *find_room(struct weft_host_staging *staging, size_t count)
{
	bool *at = staging->taken, *end = at + staging->memory.region->size_bytes / WEFT_NVME_PAGE_SIZE;

	while ((at = memchr(at, false, (size_t)(end - at))) && count <= (size_t)(end - at)) {
		bool *obstacle = memrchr(at, true, count);

		if (!obstacle)
			return at;
		at = obstacle;
	}
	return NULL;
}

void *weft_host_staging_enter(struct weft_host_staging *staging, const struct weft_host_tracker *tracker)
{
	const struct weft_host_io *io = tracker->io;
	bool *room = find_room(staging, pages_of(tracker));

	if (!room)
		return NULL;

	uint16_t page = (uint16_t)(room - staging->taken);
	char *bytes = bytes_at(staging, page);

	memset(room, true, pages_of(tracker));
	staging->first_pages[weft_host_tracker_index(tracker->cid)] = page;
	if (weft_host_direction(&io->cmd) & WEFT_NVME_HOST_TO_CTRLR)
		weft_iov_read(io->iov, tracker->offset, bytes, tracker->length);
	else if (!io->ns) /* unlike a read, it may succeed with less data than there is room for */
		memset(bytes, 0, tracker->length);
	return bytes;
}

void weft_host_staging_leave(struct weft_host_staging *staging, const struct weft_host_tracker *tracker,
			     bool succeeded)
{
	const struct weft_host_io *io = tracker->io;
	uint16_t page = staging->first_pages[weft_host_tracker_index(tracker->cid)];

	if (succeeded && weft_host_direction(&io->cmd) & WEFT_NVME_CTRLR_TO_HOST)
		weft_iov_write(io->iov, tracker->offset, bytes_at(staging, page), tracker->length);
	memset(&staging->taken[page], false, pages_of(tracker));
}
