/* A disk in memory that outlives its bdevs, and quickly goes back to what it held. Admin context. */
#pragma once

#include "bdev/bdev.h"

enum {
	DISK_BYTES = 12 << 20,
	DISK_PAGE_BYTES = 4096,
	DISK_BLOCK_SIZE = 512,
};

struct disk {
	_Alignas(uint64_t) uint8_t bytes[DISK_BYTES], kept[DISK_BYTES];
	bool is_changed[DISK_BYTES / DISK_PAGE_BYTES];
	unsigned writes; /* through a bdev, since it was restored */
};

/* Starts one stepped reactor, and takes the admin lock for good. */
void disks_start(void);

/* Makes each 8 bytes hold their own offset, and keeps that. */
void disk_fill(struct disk *disk);

void disk_keep(struct disk *disk);
void disk_restore(struct disk *disk);

/* The caller may change these bytes. */
void *disk_change(struct disk *disk, uint64_t offset, size_t size);

struct weft_bdev *disk_attach(struct disk *disk);
void disk_detach(struct weft_bdev *bdev);

/* One I/O on any bdev, of up to 64 KiB if it has data. Returns the status. */
uint16_t disk_io(struct weft_bdev *bdev, enum weft_bdev_op op, uint64_t offset, size_t size, void *data);
