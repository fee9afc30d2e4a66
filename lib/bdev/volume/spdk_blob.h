/* One blob of SPDK's store: a volume, or the store's own name. */
#pragma once

#include "bdev/volume/spdk_pages.h"

/* So many clusters from `first` on, or with an extent table so many pages. A `first` of 0 is a hole. */
struct weft_spdk_run {
	uint32_t first, count;
};

struct weft_spdk_blob {
	uint64_t id;
	struct weft_foreign_volume volume; /* but for its parent */
	uint64_t parent_id;                /* 0 for none, as for the next */
	uint64_t clone_id;                 /* if it is a snapshot that was half made or half removed */
	bool has_outside_parent, has_table, has_other_attributes;
	struct weft_spdk_run *runs;
	size_t run_count;
};

/* Reads the chain that starts at a page into a zeroed blob. The caller frees `runs`, even on failure. */
int weft_spdk_blob_read(struct weft_spdk_reader *reader, uint32_t first_page, struct weft_spdk_blob *blob);

/* Fills in `volume.clusters`, which the caller frees likewise. They are data clusters, but may be another's.
 */
int weft_spdk_blob_map(struct weft_spdk_reader *reader, struct weft_spdk_blob *blob);
