/* Which chunks of the base are taken. A zone that is wholly free or wholly taken needs no bits. One thread.
 */
#pragma once

#include "bdev/volume/format.h"

/* Starts out zeroed. Chunk 0 is taken from the start, so 0 can mean none. */
struct weft_bitmap {
	struct weft_bitmap_zone *zones;
	uint32_t zone_count;
	uint32_t total, free; /* chunks */
	uint32_t free_spans;  /* that are wholly so */
};

/* The new chunks are free. False if there is no memory. */
bool weft_bitmap_grow(struct weft_bitmap *bitmap, uint32_t total);
void weft_bitmap_free(struct weft_bitmap *bitmap);

/* -EEXIST unless all are there and free, and then it takes none; -ENOMEM. */
int weft_bitmap_take(struct weft_bitmap *bitmap, uint32_t first, uint32_t count);

/* With no memory they stay taken, until the store is opened again. */
void weft_bitmap_give(struct weft_bitmap *bitmap, uint32_t first, uint32_t count);

/* These only find. The first two go on from `from`, and wrap round. */
uint32_t weft_bitmap_find_chunk(const struct weft_bitmap *bitmap, uint32_t from);
uint32_t weft_bitmap_find_span(const struct weft_bitmap *bitmap, uint32_t from);
uint32_t weft_bitmap_find_in_span(const struct weft_bitmap *bitmap, uint32_t chunk);
uint32_t weft_bitmap_find_last_before(const struct weft_bitmap *bitmap, uint32_t end);
