/* A namespace as a device, through the host library. */
#pragma once

#include "../common/attachment.h"
#include "device.h"

/* -EINVAL if it exists but cannot be measured. */
struct device *namespace_open(struct attachment *attachment, uint32_t nsid, struct weft_error *error);
