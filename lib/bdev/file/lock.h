/* The locks by which targets and QEMU keep each other out of a file or device. Every call may block. */
#pragma once

#include <sys/types.h>

#include "bdev/file/layers.h"
#include "weft/uuid.h"

struct weft_file_holder {
	bool is_target;
	pid_t pid; /* as the holder knows it; 0 if the lock does not say */
};

/*
 * Holds the layer's range until its descriptor is closed. Writers that give the same `disk` may share it.
 * -EBUSY if it has a `holder`; any other failure means that the file system has no locks.
 */
int weft_file_lock(const struct weft_file_layer *layer, bool writes, const struct weft_uuid *disk,
		   struct weft_file_holder *holder);

/* Makes an inherited lock name this process, and no other. */
void weft_file_sign_lock(int fd);

/* The process ID of a target that holds some of this file through another descriptor, or 0. */
pid_t weft_file_find_target(int fd);
