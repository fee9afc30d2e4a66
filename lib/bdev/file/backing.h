/* An open file or block device. Every call may block. Those without a weft_error return 0 or -errno. */
#pragma once

#include "bdev/file/claim.h"

struct weft_backing {
	int fd;
	struct weft_file_claim claim;
	bool is_device;
	uint64_t device, inode; /* for a block device, its own number and 0 */
	bool direct;            /* O_DIRECT is in effect */
	bool had_name; /* a regular file, and not one that was opened through /proc after its deletion */
	bool can_unmap;
	bool shows_holes; /* what SEEK_DATA passes over can be trusted to be a hole */
	bool keeps_space; /* a writable file, in which no hole is ever punched */
	uint32_t least_block_size;
	uint32_t physical_block_size;
	struct weft_uuid uuid;
	bool uuid_is_steady;
	char storage[WEFT_BDEV_STORAGE_MAX + 1];
};

/* `file` must not move while it is open. */
int weft_backing_open(struct weft_backing *file, const struct weft_file_opts *opts, struct weft_error *error);
int weft_backing_close(struct weft_backing *file);
int weft_backing_get_size(const struct weft_backing *file, uint64_t *size_bytes);

/* Whether direct I/O works in blocks that are smaller than `least_block_size`, as it may in a file. */
bool weft_backing_tolerates(const struct weft_backing *file, uint32_t block_size);

/* For one that shows holes. False if in doubt. What lies beyond the file's end counts as a hole. */
bool weft_backing_is_hole(const struct weft_backing *file, uint64_t offset, uint64_t length);

enum {
	WEFT_BACKING_DIFFERS = 1
};

/*
 * Carries out all of any I/O but a flush, ignoring FUA. -ERANGE if the file ends too soon, and
 * WEFT_BACKING_DIFFERS for a compare that finds a difference.
 */
int weft_backing_execute(const struct weft_backing *file, const struct weft_bdev_io *io, uint32_t block_size);
