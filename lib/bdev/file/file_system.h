/*
 * What the files on one file system share: its space, and the workers that it may occupy, so that it cannot
 * take them all when it freezes or hangs.
 */
#pragma once

#include <stdatomic.h>

#include "reactor/worker.h"
#include "weft/error.h"

enum {
	WEFT_FILE_WORKERS_PER_SYSTEM = WEFT_WORKERS_MAX / 4,
	WEFT_FILE_LOOKS_PER_SYSTEM = 4, /* apart from those, so that stuck I/O delays no look */
	WEFT_MOUNTPOINT_MAX = 255,      /* a longer one is cut short */
};

struct weft_file_system {
	struct weft_work_group io;
	struct weft_work_queue looks;
	struct weft_list link;
	uint64_t device;
	unsigned references;
	char mountpoint[WEFT_MOUNTPOINT_MAX + 1];
	/* For usage.c. Workers write the figures, and the rest needs admin context. */
	_Atomic uint64_t size_bytes, available_bytes, measured_ns;
	struct weft_list disks, in_use;
	struct weft_timer refresh_timer;
};

/* The highest directory above `path` that is still on the device. May block. */
void weft_file_find_mountpoint(char mountpoint[WEFT_MOUNTPOINT_MAX + 1], uint64_t device, const char *path);

/* For control threads and workers. NULL if memory ran out. */
struct weft_file_system *weft_file_system_get(uint64_t device, const char *mountpoint,
					      struct weft_error *error);
void weft_file_system_put(struct weft_file_system *system);
