/* An image as a bdev. Admin context. */
#pragma once

#include "bdev/rbd/gateway.h"

struct weft_rbd_disk {
	struct weft_rbd_object object;
	struct weft_gateway gateway;
	struct weft_rbd_opts opts;
	struct weft_bdev *bdev; /* while it is listed */
	struct weft_list link;  /* among those in use */
	char names[];           /* the pool's and the image's */
};

/* Those in use, which a disk may be for a while after its removal. */
extern struct weft_list weft_rbd_disks;

#define weft_rbd_for_each_disk(disk) weft_list_for_each(disk, &weft_rbd_disks, struct weft_rbd_disk, link)

/* NULL if there is no such bdev, or it is of another kind. */
struct weft_rbd_disk *weft_rbd_find_disk(const char *name);

/* What a successor needs in order to open the same image. */
void weft_rbd_describe_disk(const struct weft_rbd_disk *disk, struct weft_parcel *out);
