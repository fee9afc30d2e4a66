/* Several bases as one disk, striped or end to end. Admin context. */
#pragma once

#include "bdev/raid/record.h"

struct weft_raid_opts {
	const char *name;
	struct weft_uuid uuid; /* zero: derived from the bases' */
	bool striped;          /* raid0, or else concat */
	uint32_t strip_size_kb;
	unsigned base_count;
	struct weft_bdev *bases[WEFT_STACKED_BASES_MAX];
	/* For concat: the blocks to use of each base but the last; 0 for all of its whole strips. */
	uint64_t data_sizes[WEFT_STACKED_BASES_MAX];
	uint64_t data_offsets[WEFT_STACKED_BASES_MAX]; /* the blocks to leave alone at the start of each */
};

/* As weft_stacked_create(). */
struct weft_bdev *weft_raid_create(const struct weft_raid_opts *opts, struct weft_error *error);

/* NULL if the bdev is of another kind. */
const struct weft_stacked *weft_raid_of(const struct weft_bdev *bdev);

struct weft_layout weft_raid_layout(const struct weft_stacked *stacked);
