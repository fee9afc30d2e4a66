/* Keeps a controller's bdevs in step with what its paths see. Admin context, on a control thread. */
#pragma once

#include "bdev/nvme/ctrlr.h"
#include "bdev/nvme/scan.h"

/* For a new path, whose `info.host` is set: whether it leads to the same storage as the others. */
int weft_nvme_disks_check(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan,
			  struct weft_error *error);

/* Makes, resizes and removes bdevs. What cannot be used is logged and left out. */
void weft_nvme_disks_update(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan);

/* In its place before a successor's commit: makes and removes none, and fails if one is missing. */
int weft_nvme_disks_recognize(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan,
			      struct weft_error *error);

/* Has the path lead to a disk that the predecessor has described. `info` needs no name. */
int weft_nvme_disk_inherit(const struct weft_nvme_path *path, const struct weft_nvme_scan_result *result,
			   struct weft_bdev_info *info, struct weft_error *error);

/* The path serves no disk from now on. */
void weft_nvme_disks_forget(const struct weft_nvme_path *path, enum weft_removal reason);

/* 1 << slot for each path that leads to it, whether or not that works now. */
unsigned weft_nvme_disk_slots(const struct weft_nvme_disk *disk);

/* NULL if there is none. */
struct weft_nvme_disk *weft_nvme_find_disk(const struct weft_nvme_ctrlr *ctrlr, uint32_t nsid);

/* NULL if the bdev is of another kind. */
struct weft_nvme_disk *weft_nvme_disk_of(const struct weft_bdev *bdev);
