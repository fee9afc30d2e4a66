/*
 * What a mirror knows of each region of its blocks. The last of WEFT_RAID_REGIONS_MAX covers all that is
 * left, however far the mirror grows. Only home makes a region dirty or clean; the rest is for any reactor.
 */
#pragma once

#include <stdatomic.h>

#include "bdev/raid/format.h"
#include "bdev/range_lock.h"

/* These numbers cross in a handover. */
enum weft_region_state {
	WEFT_REGION_MARKING = 1 << 0,  /* its bit is on its way to the bitmap */
	WEFT_REGION_MARKED = 1 << 1,   /* its bit is durable, so it may be written */
	WEFT_REGION_CLEARING = 1 << 2, /* likewise, but the bit will go unless a write comes first */
	WEFT_REGION_TOUCHED = 1 << 3,  /* written since the cleaner last came by */
	WEFT_REGION_DOUBT = 1 << 4,    /* bases that are in sync may differ in it; it is then dirty too */
	WEFT_REGION_CHECKING = 1 << 5, /* and no new doubt has come since a resync began on it */
	WEFT_REGION_EMPTY = 1 << 6,    /* all zeroes. It changes only under the block lock. */

	WEFT_REGION_WRITABLE = WEFT_REGION_MARKED | WEFT_REGION_CLEARING,
	WEFT_REGION_DIRTY = WEFT_REGION_MARKING | WEFT_REGION_WRITABLE,
};

struct weft_regions {
	_Atomic uint8_t *states;
	unsigned shift;     /* a region has 1 << this many blocks */
	atomic_uint doubts; /* never less than the regions that are in doubt */
};

static inline uint32_t weft_region_at(const struct weft_regions *regions, uint64_t lba)
{
	return (uint32_t)WEFT_MIN(lba >> regions->shift, WEFT_RAID_REGIONS_MAX - 1);
}

/* Declares `index`, and steps it through the regions that a range reaches. */
#define weft_for_each_region(index, regions, range)                                                          \
	for (uint32_t index = weft_region_at(regions, (range).lba),                                          \
		      index##_last = weft_region_at(regions, (range).lba + (range).blocks - 1);              \
	     (index) <= index##_last; (index)++)

struct weft_range weft_region_range(const struct weft_regions *regions, uint32_t index, uint64_t num_blocks);

/* Sets and clears flags, if all of `required` are set and none of `barred`. False otherwise. */
bool weft_region_change(struct weft_regions *regions, uint32_t index, unsigned required, unsigned barred,
			unsigned set, unsigned cleared);

/* False unless its bit is durable. */
bool weft_region_touch(struct weft_regions *regions, uint32_t index);

/* Before a write, which must then be counted for fences in the same turn. False if a bit must be set first.
 */
static inline bool weft_regions_touch(struct weft_regions *regions, struct weft_range range)
{
	const unsigned in_use = WEFT_REGION_MARKED | WEFT_REGION_TOUCHED;

	weft_for_each_region(index, regions, range)
	{
		if (weft_unlikely((regions->states[index] & in_use) != in_use) &&
		    !weft_region_touch(regions, index))
			return false;
	}
	return true;
}

/* Under the block lock: before any change, and after one that has left zeroes on all bases. */
static inline void weft_regions_note_change(struct weft_regions *regions, struct weft_range range)
{
	weft_for_each_region(index, regions, range)
	{
		if (weft_unlikely(regions->states[index] & WEFT_REGION_EMPTY))
			regions->states[index] &= (uint8_t)~WEFT_REGION_EMPTY;
	}
}

void weft_regions_note_zeroes(struct weft_regions *regions, struct weft_range range);

bool weft_regions_have_doubt(const struct weft_regions *regions, struct weft_range range);

static inline bool weft_regions_in_doubt(const struct weft_regions *regions, struct weft_range range)
{
	return weft_unlikely(regions->doubts) && weft_regions_have_doubt(regions, range);
}

/* For those of the range's regions that may have been written. */
void weft_regions_doubt(struct weft_regions *regions, struct weft_range range);

/* Ends its doubt, if it has all of `required`. */
void weft_region_settle(struct weft_regions *regions, uint32_t index, unsigned required);

/* Fills whole bytes of the bitmap, from that byte on. */
void weft_regions_encode(const struct weft_regions *regions, size_t offset, uint8_t *bytes, size_t length);
