/* Where a stacked bdev's blocks lie in its bases. These are formats on disk, and the same as SPDK's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Striped: strips are dealt out to the bases in turn. Otherwise each base takes over where the last ends. */
struct weft_layout {
	unsigned bases;
	bool striped;
	unsigned strip_shift;    /* each base gives a multiple of 1 << strip_shift blocks */
	uint64_t offset;         /* not striped: blocks that come before the bdev's in each base */
	const uint64_t *starts;  /* not striped: the bdev's first block in each base; NULL if there is one */
	const uint64_t *offsets; /* optional: further blocks that come before the bdev's, for each base */
};

static inline uint64_t weft_layout_offset(const struct weft_layout *layout, unsigned base)
{
	return layout->offsets ? layout->offsets[base] : 0;
}

struct weft_extent {
	unsigned base;
	uint64_t lba, blocks;
};

/* As much of the start of a range as lies in one piece. */
static inline struct weft_extent weft_layout_locate(const struct weft_layout *layout, uint64_t lba,
						    uint64_t blocks)
{
	struct weft_extent extent = { 0, lba + layout->offset, blocks };
	uint64_t room = blocks;

	if (layout->bases == 1) {
		extent.lba += weft_layout_offset(layout, 0);
		return extent;
	}
	if (layout->striped) {
		uint64_t strip = lba >> layout->strip_shift, within = lba - (strip << layout->strip_shift);

		extent.base = (unsigned)(strip % layout->bases);
		extent.lba = (strip / layout->bases << layout->strip_shift) + within;
		room = (UINT64_C(1) << layout->strip_shift) - within;
	} else {
		for (unsigned end = layout->bases; end - extent.base > 1;) {
			unsigned middle = (extent.base + end) / 2;

			if (lba >= layout->starts[middle]) {
				extent.base = middle;
			} else {
				end = middle;
				room = layout->starts[middle] - lba;
			}
		}
		extent.lba -= layout->starts[extent.base];
	}
	extent.lba += weft_layout_offset(layout, extent.base);
	extent.blocks = room < blocks ? room : blocks;
	return extent;
}

/* All that one base has of a range, which is one run there even if it is many strips. It may be empty. */
struct weft_extent weft_layout_share(const struct weft_layout *layout, unsigned base, uint64_t lba,
				     uint64_t blocks);
