/*
 * All the memory that a target can reach through one queue pair. Data is copied between it and the I/Os, so
 * it never holds anything that was not meant for that target, or sent by it.
 */
#pragma once

#include "host/transport.h"
#include "rdma/memory.h"

enum {
	WEFT_HOST_STAGING_PAGES = 512,
	WEFT_HOST_STAGING_BYTES = WEFT_HOST_STAGING_PAGES * WEFT_NVME_PAGE_SIZE,
	WEFT_HOST_STAGED_BYTES_MAX = WEFT_HOST_STAGING_BYTES / 2, /* in one command */
};

struct weft_host_staging {
	struct weft_rdma_device device;
	struct weft_rdma_memory memory;
	bool taken[WEFT_HOST_STAGING_PAGES];
	uint16_t first_pages[]; /* by tracker */
};

/* Both may block. By the time of the second, nothing else is left in the protection domain. It takes NULL. */
struct weft_host_staging *weft_host_staging_create(struct ibv_context *context, uint32_t size_bytes,
						   uint32_t depth, struct weft_error *error);
void weft_host_staging_destroy(struct weft_host_staging *staging);

/* Finds room for a command's data, and copies in what it sends. NULL if it must wait for another to end. */
void *weft_host_staging_enter(struct weft_host_staging *staging, const struct weft_host_tracker *tracker);

/* Copies out what it has received, if it succeeded. */
void weft_host_staging_leave(struct weft_host_staging *staging, const struct weft_host_tracker *tracker,
			     bool succeeded);
