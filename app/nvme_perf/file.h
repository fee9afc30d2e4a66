/* A file or a kernel block device as a device, through libaio. */
#pragma once

#include "device.h"

struct device *file_open(const char *path, struct weft_error *error);
