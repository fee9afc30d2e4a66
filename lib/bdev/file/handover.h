/* Files and block devices cross a live upgrade as open descriptors, and so with their locks. */
#pragma once

#include "handover/part.h"

struct weft_file_disk;

extern const struct weft_handover_part weft_file_handover;

/* In place of opening it, and so of finding its block size and its file system. May block. */
int weft_file_inherit(struct weft_file_disk *disk, uint64_t *num_blocks, struct weft_error *error);
