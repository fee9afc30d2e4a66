/* weft_nvme's disks, between nvme_disks.c, which finds them, and nvme_io.c. */
#pragma once

#include "../common/attachment.h"
#include "driver.h"

struct nvme_disk {
	struct disk disk;
	struct weft_list link;
	struct attachment *attachment;
	struct weft_host_ns ns;
};
