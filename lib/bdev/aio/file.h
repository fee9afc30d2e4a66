/* An open file or block device. Every call may block. Those without a weft_error return 0 or -errno. */
#pragma once

#include "weft/bdev.h"

struct weft_aio_file {
	int fd;
	bool is_device;
	bool direct; /* O_DIRECT is in effect */
	bool can_unmap;
	uint32_t least_block_size;
	uint32_t physical_block_size;
	struct weft_uuid uuid;
	bool uuid_is_steady;
};

int weft_aio_file_open(struct weft_aio_file *file, const char *path, bool read_only,
		       struct weft_error *error);
int weft_aio_file_get_size(const struct weft_aio_file *file, uint64_t *size_bytes);

/* Whether an I/O that failed with `status` did so because the device, or all of the file, has gone. */
bool weft_aio_file_is_gone(const struct weft_aio_file *file, int status);

enum {
	WEFT_AIO_DIFFERS = 1
};

/*
 * Carries out all of any I/O but a flush, ignoring FUA. -ERANGE if the file ends too soon, and
 * WEFT_AIO_DIFFERS for a compare that finds a difference.
 */
int weft_aio_file_execute(const struct weft_aio_file *file, const struct weft_bdev_io *io,
			  uint32_t block_size);
