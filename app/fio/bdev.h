/* weft_bdev's disks, between bdev_disks.c, which finds them, and bdev_io.c. */
#pragma once

#include "driver.h"

struct bdev_disk {
	struct disk disk;
	struct weft_list link;
	struct weft_bdev *bdev;
	struct weft_bdev_user user;
};
