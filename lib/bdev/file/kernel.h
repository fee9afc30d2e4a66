/* The faults of the running kernel that decide how I/O may be submitted. The calls may block. */
#pragma once

#include "bdev/file/backing.h"

/* Whether io_uring heeds RWF_NOWAIT when it writes to a frozen file system. */
bool weft_file_uring_minds_a_freeze(void);

/* Whether a submission to libaio that may block still returns before the data has moved. */
bool weft_file_blocking_aio_is_async(const struct weft_backing *file);

/* Whether RWF_NOWAIT could damage an md mirror that holds this file or device. `root` is "" but in tests. */
bool weft_file_nowait_endangers_mirror(const char *root, const struct weft_backing *file);
