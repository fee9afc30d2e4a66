/*
 * The fields in which controllers, paths and disks cross in a live upgrade. Readers check what they read, but
 * leave faults of form to the parcel. Admin context.
 */
#pragma once

#include "bdev/nvme/ctrlr.h"
#include "bdev/nvme/scan.h"
#include "handover/note.h"

#define WEFT_NVME_PART "nvme"

void weft_nvme_put_trid(struct weft_parcel *out, const char *name, const struct weft_host_trid *trid);
int weft_nvme_get_trid(struct weft_note note, const char *name, struct weft_host_trid *trid,
		       struct weft_error *error);

/* Its route, its recovery, and what its controller said of itself. The second leaves the other options. */
void weft_nvme_put_path(struct weft_parcel *out, const struct weft_nvme_path_info *path);
int weft_nvme_get_path_note(struct weft_note note, struct weft_nvme_path_info *path,
			    struct weft_error *error);

/* A disk, as a scan would have found it and as its bdev has been described to hosts. */
struct weft_nvme_disk_note {
	struct weft_nvme_scan_result found; /* without `access` */
	uint8_t access[WEFT_NVME_PATHS_MAX];
	struct weft_bdev_info info; /* without its name */
};

void weft_nvme_put_disk(struct weft_parcel *out, const struct weft_nvme_disk *disk);
void weft_nvme_get_disk_note(struct weft_note note, struct weft_nvme_disk_note *disk);
