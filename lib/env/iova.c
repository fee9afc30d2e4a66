#include "env/iova.h"

#include "env/dma.h"
#include "util/common.h"

/* Bridges keep their windows below this, and a stray small address then hits nothing. */
#define PREFERRED_FLOOR (UINT64_C(1) << 32)

/* `taken` is in order of address. */
static bool take_within(struct weft_list *taken, struct weft_iova *iova, uintptr_t address, uint64_t first,
			uint64_t last)
{
	struct weft_list *successor = taken;
	uint64_t start = first + (address - first) % WEFT_DMA_EXTENT_BYTES;

	weft_list_for_each(other, taken, struct weft_iova, link) {
		uint64_t end = other->start + other->size_bytes;

		if (other->start >= start + iova->size_bytes) {
			successor = &other->link;
			break;
		}
		if (end > start)
			start = end + (address - end) % WEFT_DMA_EXTENT_BYTES;
	}
	if (start > last || iova->size_bytes - 1 > last - start)
		return false;
	iova->start = start;
	weft_list_append(successor, &iova->link);
	return true;
}

bool weft_iova_take(struct weft_list *taken, struct weft_iova *iova, uintptr_t address,
		    const struct weft_iova_range *ranges, unsigned range_count)
{
	const uint64_t floors[] = { PREFERRED_FLOOR, WEFT_DMA_EXTENT_BYTES };

	for (size_t pass = 0; pass < WEFT_COUNT_OF(floors); pass++) {
		for (unsigned i = 0; i < range_count; i++) {
			if (take_within(taken, iova, address, WEFT_MAX(ranges[i].first, floors[pass]),
					ranges[i].last))
				return true;
		}
	}
	return false;
}
