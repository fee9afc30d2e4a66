#include "bdev/mirror/regions.h"

struct weft_range weft_region_range(const struct weft_regions *regions, uint32_t index, uint64_t num_blocks)
{
	uint64_t lba = (uint64_t)index << regions->shift, left = num_blocks - lba;

	return (struct weft_range){ lba, index == WEFT_RAID_REGIONS_MAX - 1
						 ? left
						 : WEFT_MIN(left, UINT64_C(1) << regions->shift) };
}

bool weft_region_change(struct weft_regions *regions, uint32_t index, unsigned required, unsigned barred,
			unsigned set, unsigned cleared)
{
	uint8_t state = regions->states[index];

	while ((state & required) == required && !(state & barred)) {
		if (atomic_compare_exchange_weak(&regions->states[index], &state, (state | set) & ~cleared))
			return true;
	}
	return false;
}

WEFT_COLD bool weft_region_touch(struct weft_regions *regions, uint32_t index)
{
	uint8_t state = regions->states[index];

	while (state & WEFT_REGION_WRITABLE) {
		uint8_t touched = (state | WEFT_REGION_MARKED | WEFT_REGION_TOUCHED) & ~WEFT_REGION_CLEARING;

		if (atomic_compare_exchange_weak(&regions->states[index], &state, touched))
			return true;
	}
	return false;
}

void weft_regions_note_zeroes(struct weft_regions *regions, struct weft_range range)
{
	uint64_t first = (range.lba + (UINT64_C(1) << regions->shift) - 1) >> regions->shift;
	uint64_t end = WEFT_MIN((range.lba + range.blocks) >> regions->shift, WEFT_RAID_REGIONS_MAX - 1);

	for (uint64_t index = first; index < end; index++) {
		regions->states[index] |= WEFT_REGION_EMPTY;
		weft_region_settle(regions, (uint32_t)index, 0);
	}
}

bool weft_regions_have_doubt(const struct weft_regions *regions, struct weft_range range)
{
	weft_for_each_region(index, regions, range)
	{
		if (regions->states[index] & WEFT_REGION_DOUBT)
			return true;
	}
	return false;
}

void weft_regions_doubt(struct weft_regions *regions, struct weft_range range)
{
	weft_for_each_region(index, regions, range)
	{
		uint8_t state = regions->states[index];

		if (!(state & WEFT_REGION_WRITABLE))
			continue;
		regions->doubts++;
		while ((state & WEFT_REGION_WRITABLE) &&
		       !atomic_compare_exchange_weak(&regions->states[index], &state,
						     (state | WEFT_REGION_DOUBT) &
							     ~(WEFT_REGION_CHECKING | WEFT_REGION_EMPTY))) {
		}
		if (!(state & WEFT_REGION_WRITABLE) || (state & WEFT_REGION_DOUBT))
			regions->doubts--;
	}
}

void weft_region_settle(struct weft_regions *regions, uint32_t index, unsigned required)
{
	if (weft_region_change(regions, index, WEFT_REGION_DOUBT | required, 0, 0,
			       WEFT_REGION_DOUBT | WEFT_REGION_CHECKING))
		regions->doubts--;
}

void weft_regions_encode(const struct weft_regions *regions, size_t offset, uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		const _Atomic uint8_t *states = &regions->states[(offset + i) * 8];
		unsigned byte = 0;

		for (unsigned bit = 0; bit < 8; bit++)
			byte |= (unsigned)((states[bit] & WEFT_REGION_DIRTY) != 0) << bit;
		bytes[i] = (uint8_t)byte;
	}
}
