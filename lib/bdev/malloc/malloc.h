/* RAM disks. */
#pragma once

#include "bdev/bdev.h"
#include "handover/part.h"

struct weft_malloc_opts {
	const char *name;      /* NULL: the next free Malloc<n> */
	struct weft_uuid uuid; /* zero: a random one */
	uint64_t num_blocks;
	uint32_t block_size;
	uint32_t physical_block_size; /* 0: the block size */
	uint32_t optimal_io_boundary; /* in blocks; 0 for none */
	int numa_node;                /* or WEFT_NUMA_ANY */
};

/*
 * For a control thread that holds the admin lock, which this lets go of while it takes the memory.
 * NULL on failure: -EINVAL, -EEXIST (the name or the UUID), -ENOSPC (too many bdevs) or -ENOMEM.
 */
struct weft_bdev *weft_malloc_create(const struct weft_malloc_opts *opts, struct weft_error *error);

/*
 * Whether this is a RAM disk with anything but zeroes on it. For a control thread that holds the admin lock,
 * which this lets go of now and then.
 */
bool weft_malloc_holds_data(const char *name);

/* Options that would make the same bdev again, or NULL if it is of another kind. Admin context. */
const struct weft_malloc_opts *weft_malloc_get_opts(const struct weft_bdev *bdev);

extern const struct weft_handover_part weft_malloc_handover;
