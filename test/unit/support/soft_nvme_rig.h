/* A software drive with the real driver on it: one namespace, one queue pair, and a region for data. */
#pragma once

#include "soft_nvme.h"

enum {
	RIG_NS_BYTES = 8 << 20,
	RIG_REGION_BYTES = 8 << 20,
};

struct rig {
	struct soft_nvme *drive;
	uint8_t *media;
	struct weft_host_ctrlr *ctrlr;
	struct weft_host_ns ns;
	struct weft_host_qpair *qpair;
	struct weft_region *region;
	uint8_t *memory; /* the region's, which starts on a 2 MiB boundary */
};

struct rig_opts {
	struct soft_nvme_opts drive;
	struct weft_host_opts host;
	uint32_t block_size; /* 0: 512 */
	uint16_t stripe_blocks;
	uint32_t depth;
};

struct rig_io {
	struct weft_host_io io;
	struct iovec iov[WEFT_HOST_IOV_MAX];
	unsigned pieces;
	unsigned completions;
};

/* These abort if they fail. The media starts full of noise. */
void rig_start(struct rig *rig, const struct rig_opts *opts);
void rig_attach(struct rig *rig, const struct rig_opts *opts);
void rig_stop(struct rig *rig);

/* Destroys the queue pair, and returns how many I/Os came back unfinished. */
unsigned rig_destroy_qpair(struct rig *rig);

/* Adds a piece of the region to an I/O that began zeroed. */
void rig_add_piece(struct rig *rig, struct rig_io *io, size_t offset, size_t length);
void rig_submit(struct rig *rig, struct rig_io *io, uint8_t opcode, uint64_t lba);

/* Flushes, and polls until nothing more happens. */
void rig_settle(struct rig *rig);

void rig_fill_with_noise(void *memory, size_t length);
