/*
 * All the memory that an iWARP peer can reach by key. iWARP delivers the data of our READs as the peer's
 * writes, so their target must be open to every queue pair of its protection domain. Each connection
 * therefore has a domain of its own with this ring in it, and the reactor copies between the ring and the
 * requests.
 *
 * Each READ or WRITE takes the next chunk, and they complete in order. No chunk waits for anything but the
 * peer, so a transfer of any size gets through.
 */
#pragma once

#include "rdma/memory.h"
#include "target/queue/request.h"

enum {
	WEFT_RDMA_STAGING_ADMIN_BYTES = 32 << 10,
	WEFT_RDMA_STAGING_IO_BYTES = 256 << 10,
	WEFT_RDMA_STAGING_CHUNKS = 128,
};

struct weft_rdma_staging {
	struct weft_rdma_device device;
	struct weft_rdma_memory memory;
	uint32_t size_bytes;
	uint32_t taken_bytes, freed_bytes, taken_chunks, freed_chunks; /* all counted modulo 2^32 */
	struct weft_rdma_chunk {
		struct weft_request *reader; /* if the chunk is a READ's: whose data it brings, */
		uint32_t offset;             /* and which part */
		uint32_t length;
		uint32_t number; /* of its work request, from 1 */
	} chunks[WEFT_RDMA_STAGING_CHUNKS];
};

/* Both may block. By the time of the second, nothing else is left in the protection domain. It takes NULL. */
struct weft_rdma_staging *weft_rdma_staging_create(struct ibv_context *context, uint32_t size_bytes,
						   int numa_node, struct weft_error *error);
void weft_rdma_staging_destroy(struct weft_rdma_staging *staging);

/* How many of `wanted` bytes the next chunk can have; 0 if it must wait for a completion. */
uint32_t weft_rdma_staging_room(const struct weft_rdma_staging *staging, uint32_t wanted);

/* Returns its memory. */
void *weft_rdma_staging_take(struct weft_rdma_staging *staging, struct weft_rdma_chunk chunk);

/* Frees the chunks of the first `completed` work requests, and gives the READs' data to their requests. */
void weft_rdma_staging_retire(struct weft_rdma_staging *staging, uint32_t completed);
