#include "target/rdma/staging.h"

#include <errno.h>

#include "util/common.h"
#include "util/iov.h"

/* So that the wire stays busy while a chunk is copied. */
enum {
	CHUNKS_MIN = 4
};

struct weft_rdma_staging *weft_rdma_staging_create(struct ibv_context *context, uint32_t size_bytes,
						   int numa_node, struct weft_error *error)
{
	struct weft_rdma_staging *staging = weft_calloc_lines(sizeof(*staging));

	if (!staging) {
		weft_fail(error, -ENOMEM, "there is no memory for it");
		return NULL;
	}
	staging->size_bytes = size_bytes;
	if (weft_rdma_device_open(&staging->device, context, WEFT_RDMA_ISOLATED, error) ||
	    weft_rdma_memory_create(&staging->memory, &staging->device, size_bytes, numa_node,
				    IBV_ACCESS_REMOTE_WRITE, error)) {
		weft_rdma_staging_destroy(staging);
		return NULL;
	}
	return staging;
}

void weft_rdma_staging_destroy(struct weft_rdma_staging *staging)
{
	if (!staging)
		return;
	weft_rdma_memory_destroy(&staging->memory);
	weft_rdma_device_close(&staging->device);
	free(staging);
}

static char *bytes_at(const struct weft_rdma_staging *staging, uint32_t position)
{
	return (char *)staging->memory.region->base + position % staging->size_bytes;
}

uint32_t weft_rdma_staging_room(const struct weft_rdma_staging *staging, uint32_t wanted)
{
	uint32_t size = staging->size_bytes, used = staging->taken_bytes - staging->freed_bytes;
	uint32_t length = WEFT_MIN(WEFT_MIN(wanted, size / CHUNKS_MIN), size - staging->taken_bytes % size);

	if (length > size - used || staging->taken_chunks - staging->freed_chunks == WEFT_RDMA_STAGING_CHUNKS)
		return 0;
	return length;
}

void *weft_rdma_staging_take(struct weft_rdma_staging *staging, struct weft_rdma_chunk chunk)
{
	void *bytes = bytes_at(staging, staging->taken_bytes);

	staging->chunks[staging->taken_chunks++ % WEFT_RDMA_STAGING_CHUNKS] = chunk;
	staging->taken_bytes += chunk.length;
	return bytes;
}

void weft_rdma_staging_retire(struct weft_rdma_staging *staging, uint32_t completed)
{
	for (; staging->freed_chunks != staging->taken_chunks; staging->freed_chunks++) {
		const struct weft_rdma_chunk *chunk =
			&staging->chunks[staging->freed_chunks % WEFT_RDMA_STAGING_CHUNKS];

		if ((int32_t)(chunk->number - completed) > 0)
			return;
		if (chunk->reader)
			weft_iov_write(chunk->reader->iov, chunk->offset,
				       bytes_at(staging, staging->freed_bytes), chunk->length);
		staging->freed_bytes += chunk->length;
	}
	/* A shallow queue then keeps to the start of the ring, which stays in the cache, and is never cut at
	 * the end. */
	staging->taken_bytes = staging->freed_bytes = 0;
}
