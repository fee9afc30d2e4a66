#include "bdev/stacked/layout.h"

#include "util/common.h"

/* How many of the bdev's blocks below `lba` the base has. */
static uint64_t blocks_below(const struct weft_layout *layout, unsigned base, uint64_t lba)
{
	if (layout->bases == 1)
		return lba;
	if (!layout->striped) {
		uint64_t end = base + 1 < layout->bases ? WEFT_MIN(lba, layout->starts[base + 1]) : lba;

		return end - WEFT_MIN(end, layout->starts[base]);
	}

	uint64_t strip = UINT64_C(1) << layout->strip_shift, row = strip * layout->bases;
	uint64_t in_last_row = lba % row - WEFT_MIN(lba % row, base * strip);

	return lba / row * strip + WEFT_MIN(in_last_row, strip);
}

struct weft_extent weft_layout_share(const struct weft_layout *layout, unsigned base, uint64_t lba,
				     uint64_t blocks)
{
	uint64_t first = blocks_below(layout, base, lba);

	return (struct weft_extent){ base, layout->offset + weft_layout_offset(layout, base) + first,
				     blocks_below(layout, base, lba + blocks) - first };
}
