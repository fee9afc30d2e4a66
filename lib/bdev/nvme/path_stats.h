/* What each path has done for each disk, if the options ask for that. */
#pragma once

#include "bdev/nvme/ctrlr.h"
#include "handover/note.h"

/* Admin context. False if there is no memory. The disk's `counters` are to be freed. */
bool weft_nvme_path_stats_init(struct weft_nvme_disk *disk);

/* Admin context, before the path's first I/O: another may have had its slot. */
void weft_nvme_path_stats_clear(const struct weft_nvme_path *path);

/* On the I/O's reactor: the path has finished it, or has failed one try at it. */
void weft_nvme_path_stats_count(const struct weft_bdev_io *io, unsigned slot, bool has_failed);

/* Admin context, for a live upgrade. The second comes before any I/O. */
void weft_nvme_path_stats_pack(struct weft_parcel *out, const struct weft_nvme_disk *disk);
void weft_nvme_path_stats_unpack(struct weft_note note, struct weft_nvme_disk *disk);
