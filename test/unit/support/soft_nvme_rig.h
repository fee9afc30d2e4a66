/* A software drive with the real driver on it: one namespace, one queue pair, and a region for data. */
#pragma once

#include "soft_nvme.h"

enum {
	SOFT_RIG_NS_BYTES = 8 << 20,
	SOFT_RIG_REGION_BYTES = 8 << 20,
};

struct soft_rig {
	struct soft_nvme *drive;
	uint8_t *media;
	struct weft_host_ctrlr *ctrlr;
	struct weft_host_ns ns;
	struct weft_host_qpair *qpair;
	struct weft_region *region;
	uint8_t *memory; /* the region's, which starts on a 2 MiB boundary */
};

struct soft_rig_opts {
	struct soft_nvme_opts drive;
	struct weft_host_opts host;
	uint32_t block_size; /* 0: 512 */
	uint16_t stripe_blocks;
	uint32_t depth;
};

struct soft_rig_io {
	struct weft_host_io io;
	struct iovec iov[WEFT_HOST_IOV_MAX];
	unsigned pieces;
	uint32_t flags; /* WEFT_NVME_RW_FUA */
	unsigned completions;
};

/* These abort if they fail. The media starts full of noise. */
void soft_rig_start(struct soft_rig *rig, const struct soft_rig_opts *opts);
void soft_rig_attach(struct soft_rig *rig, const struct soft_rig_opts *opts);
void soft_rig_stop(struct soft_rig *rig);

/* Destroys the queue pair, and returns how many I/Os came back unfinished. */
unsigned soft_rig_destroy_qpair(struct soft_rig *rig);

/* Adds a piece of the region to an I/O that began zeroed. */
void soft_rig_add_piece(struct soft_rig *rig, struct soft_rig_io *io, size_t offset, size_t length);
void soft_rig_submit(struct soft_rig *rig, struct soft_rig_io *io, uint8_t opcode, uint64_t lba);

/* Flushes, and polls until nothing more happens. */
void soft_rig_settle(struct soft_rig *rig);

void soft_rig_fill_with_noise(void *memory, size_t length);
