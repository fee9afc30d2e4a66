/* Whether a disk's file is still whole, and still where a restart would look for it. */
#pragma once

#include <stdatomic.h>

#include "bdev/file/watch.h"

struct weft_file_disk;

/* Either is for good, as nothing brings the data or the name back. */
enum weft_file_loss {
	WEFT_FILE_SHRUNK = 1 << 0,
	WEFT_FILE_NAMELESS = 1 << 1,
};

/* What one look found. */
struct weft_file_sight {
	uint64_t expected_bytes, size_bytes;
	int failure;
	bool is_nameless, is_misplaced;
	char *new_path; /* of one that is misplaced, if it is known */
};

struct weft_file_health {
	_Atomic uint64_t size_bytes; /* that the bdev serves */
	atomic_uint losses;
	/* Admin context: */
	struct weft_file_watch watch; /* not for a device */
	struct weft_file_sight pending, seen;
	char *adopted_path;
};

/* These two may block. */
void weft_file_health_open(struct weft_file_disk *disk, uint64_t size_bytes);
void weft_file_health_close(struct weft_file_disk *disk);

/* Admin context. */
void weft_file_health_start(struct weft_file_disk *disk, struct weft_bdev *bdev);
void weft_file_health_stop(struct weft_file_disk *disk);

/* Admin context. Adds the losses that a predecessor has seen, of which there may be no sign any more. */
void weft_file_health_inherit(struct weft_file_disk *disk, unsigned losses);

/* Control thread; see weft_file_rescan(). */
int weft_file_health_rescan(struct weft_file_disk *disk, struct weft_bdev *bdev, struct weft_error *error);

/* Admin context; see weft_file_get_trouble(). */
bool weft_file_health_describe(const struct weft_file_disk *disk, char *text, size_t size);

/* For workers. Looks at the open file, but not at its path, and returns the losses so far. */
unsigned weft_file_health_check(struct weft_file_disk *disk);
