/* Disks whose data a loaded module moves. This stands between the block layer and weft/bdev_module.h. */
#pragma once

#include <stdatomic.h>

#include "bdev/bdev.h"
#include "bdev/module/values.h"
#include "reactor/worker.h"

struct weft_module_channel;

struct weft_module_bdev {
	const struct weft_module *module;
	void *state;
	uint32_t block_size;
	struct weft_work_queue work_queue;
	atomic_bool has_lost_writes; /* so flushes fail */
	/* Admin context: */
	struct weft_bdev *bdev;
	union weft_module_value
		settings[WEFT_MODULE_PARAMS_MAX]; /* would open it again; the strings are its own */
	bool in_method;                           /* or anything else that no method may run beside */
	bool is_open;                             /* `state` is the module's */
	int receipt; /* in a live upgrade, as is the next: see bdev/reopening.h */
	struct weft_list link;
	struct weft_module_channel *channels[]; /* by reactor */
};

/* Before the module opens the disk. It copies `settings`, and returns NULL if there is no memory. */
struct weft_module_bdev *weft_module_bdev_allocate(const struct weft_module *module,
						   const union weft_module_value *settings);
void weft_module_bdev_free(struct weft_module_bdev *disk);

/*
 * As weft_bdev_register(). `info` has only the name and UUID. Unless `is_open` is set, the bdev only stands
 * in for the disk, and holds its I/O until weft_module_bdev_end_wait().
 */
struct weft_bdev *weft_module_bdev_register(struct weft_module_bdev *disk,
					    const struct weft_module_disk *opened,
					    struct weft_bdev_info *info, struct weft_error *error);

/* For a control thread. Unless it `serves`, the bdev has been removed, and all of its I/O fails. */
void weft_module_bdev_end_wait(struct weft_module_bdev *disk, bool serves);

/* Blocks. Has the module close the disk, if it is open, and frees nothing of ours. */
int weft_module_bdev_close(const struct weft_module_bdev *disk, struct weft_error *error);

/* NULL if the bdev is of another kind. */
struct weft_module_bdev *weft_module_bdev_of(const struct weft_bdev *bdev);

/* The service of that name. */
void weft_module_complete(struct weft_module_io *handle, int result);
