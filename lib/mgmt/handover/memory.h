/* Memory's part in a live upgrade: the files of RAM disks, and the hugepages. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_memory_handover;
