/*
 * The space that served files use, and what their file systems have left. Workers measure it whenever they
 * look at a file, so whoever asks gets the last figures and never waits for a file system.
 */
#pragma once

#include "bdev/bdev.h"
#include "bdev/file/file_system.h"

struct weft_file_disk;

struct weft_file_usage {
	char bdev[WEFT_BDEV_NAME_MAX + 1];
	char mountpoint[WEFT_MOUNTPOINT_MAX + 1];
	uint64_t size_bytes, allocated_bytes;
	uint64_t needed_bytes; /* to fill its holes; 0 if it is read-only */
};

struct weft_file_system_usage {
	char mountpoint[WEFT_MOUNTPOINT_MAX + 1];
	char device[sizeof("4294967295:4294967295")];
	uint64_t size_bytes; /* 0 if it does not tell, and the next then means nothing */
	uint64_t available_bytes;
	uint64_t needed_bytes; /* by all of its files */
	uint64_t age_ns;
};

struct weft_file_usage_visitor {
	void (*file)(const struct weft_file_usage *file, void *arg);
	void (*system)(const struct weft_file_system_usage *system, void *arg);
};

/* Admin context. */
void weft_file_usage_visit(const struct weft_file_usage_visitor *visitor, void *arg);

/* The rest are for a disk on a regular file. This one may block. */
void weft_file_usage_measure(struct weft_file_disk *disk);

/* Admin context, while its watch is started. */
void weft_file_usage_start(struct weft_file_disk *disk);
void weft_file_usage_stop(struct weft_file_disk *disk);
