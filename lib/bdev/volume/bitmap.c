#include "bdev/volume/bitmap.h"

#include <errno.h>

#include "util/common.h"

enum {
	ZONE_SPANS = 512,
	ZONE_CHUNKS = ZONE_SPANS * WEFT_SPAN_CHUNKS,
};

/* What lies beyond the total is taken. */
struct weft_bitmap_zone {
	uint64_t *words; /* one for each span, with a bit set for each free chunk */
	uint32_t free, free_spans;
};

static uint64_t free_in(const struct weft_bitmap *bitmap, uint32_t span)
{
	const struct weft_bitmap_zone *zone = &bitmap->zones[span / ZONE_SPANS];

	return zone->words ? zone->words[span % ZONE_SPANS] : zone->free ? UINT64_MAX : 0;
}

static bool spell_out(struct weft_bitmap_zone *zone)
{
	if (zone->words)
		return true;
	zone->words = malloc(ZONE_SPANS * sizeof(uint64_t));
	if (zone->words)
		memset(zone->words, zone->free ? 0xff : 0, ZONE_SPANS * sizeof(uint64_t));
	return zone->words;
}

static bool set_word(struct weft_bitmap *bitmap, uint32_t span, uint64_t word)
{
	struct weft_bitmap_zone *zone = &bitmap->zones[span / ZONE_SPANS];

	if (!spell_out(zone))
		return false;

	uint64_t old = zone->words[span % ZONE_SPANS];
	uint32_t chunks = (uint32_t)(__builtin_popcountll(word) - __builtin_popcountll(old));
	uint32_t spans = (uint32_t)((word == UINT64_MAX) - (old == UINT64_MAX));

	zone->words[span % ZONE_SPANS] = word;
	zone->free += chunks;
	zone->free_spans += spans;
	bitmap->free += chunks;
	bitmap->free_spans += spans;
	if (zone->free == 0 || zone->free == ZONE_CHUNKS) {
		free(zone->words);
		zone->words = NULL;
	}
	return true;
}

/* The bits of a range in the span where it begins. Moves the range past them. */
static uint64_t next_bits(uint32_t *first, uint32_t *count)
{
	uint32_t index = *first % WEFT_SPAN_CHUNKS, length = WEFT_MIN(*count, WEFT_SPAN_CHUNKS - index);

	*first += length;
	*count -= length;
	return UINT64_MAX >> (WEFT_SPAN_CHUNKS - length) << index;
}

int weft_bitmap_take(struct weft_bitmap *bitmap, uint32_t first, uint32_t count)
{
	if (first >= bitmap->total || count > bitmap->total - first)
		return -EEXIST;
	for (uint32_t at = first, left = count; left;) {
		uint64_t word = free_in(bitmap, at / WEFT_SPAN_CHUNKS), bits = next_bits(&at, &left);

		if ((word & bits) != bits)
			return -EEXIST;
	}
	while (count) {
		uint32_t span = first / WEFT_SPAN_CHUNKS;

		if (!set_word(bitmap, span, free_in(bitmap, span) & ~next_bits(&first, &count)))
			return -ENOMEM;
	}
	return 0;
}

void weft_bitmap_give(struct weft_bitmap *bitmap, uint32_t first, uint32_t count)
{
	while (count) {
		uint32_t span = first / WEFT_SPAN_CHUNKS;
		struct weft_bitmap_zone *zone = &bitmap->zones[span / ZONE_SPANS];

		if (first % ZONE_CHUNKS == 0 && count >= ZONE_CHUNKS && !zone->free) {
			*zone = (struct weft_bitmap_zone){ .free = ZONE_CHUNKS, .free_spans = ZONE_SPANS };
			bitmap->free += ZONE_CHUNKS;
			bitmap->free_spans += ZONE_SPANS;
			first += ZONE_CHUNKS;
			count -= ZONE_CHUNKS;
		} else {
			set_word(bitmap, span, free_in(bitmap, span) | next_bits(&first, &count));
		}
	}
}

bool weft_bitmap_grow(struct weft_bitmap *bitmap, uint32_t total)
{
	uint32_t zone_count = (uint32_t)weft_divide_up(total, ZONE_CHUNKS),
		 first = WEFT_MAX(bitmap->total, 1U);
	struct weft_bitmap_zone *zones = realloc(bitmap->zones, zone_count * sizeof(*zones));

	if (!zones)
		return false;
	memset(zones + bitmap->zone_count, 0, (zone_count - bitmap->zone_count) * sizeof(*zones));
	bitmap->zones = zones;
	bitmap->zone_count = zone_count;
	bitmap->total = total;
	weft_bitmap_give(bitmap, first, total - first);
	return true;
}

void weft_bitmap_free(struct weft_bitmap *bitmap)
{
	for (uint32_t i = 0; i < bitmap->zone_count; i++)
		free(bitmap->zones[i].words);
	free(bitmap->zones);
}

uint32_t weft_bitmap_find_in_span(const struct weft_bitmap *bitmap, uint32_t chunk)
{
	uint32_t span = chunk / WEFT_SPAN_CHUNKS;
	uint64_t word = free_in(bitmap, span);

	return word ? span * WEFT_SPAN_CHUNKS + (uint32_t)__builtin_ctzll(word) : 0;
}

/* There is one. */
static uint32_t find(const struct weft_bitmap *bitmap, uint32_t from, bool wants_span)
{
	for (uint32_t span = from / WEFT_SPAN_CHUNKS;; span++) {
		span %= bitmap->zone_count * ZONE_SPANS;

		const struct weft_bitmap_zone *zone = &bitmap->zones[span / ZONE_SPANS];

		if (!(wants_span ? zone->free_spans : zone->free))
			span |= ZONE_SPANS - 1;
		else if (wants_span ? free_in(bitmap, span) == UINT64_MAX : free_in(bitmap, span) != 0)
			return weft_bitmap_find_in_span(bitmap, span * WEFT_SPAN_CHUNKS);
	}
}

uint32_t weft_bitmap_find_chunk(const struct weft_bitmap *bitmap, uint32_t from)
{
	return bitmap->free ? find(bitmap, from, false) : 0;
}

uint32_t weft_bitmap_find_span(const struct weft_bitmap *bitmap, uint32_t from)
{
	return bitmap->free_spans ? find(bitmap, from, true) : 0;
}

uint32_t weft_bitmap_find_last_before(const struct weft_bitmap *bitmap, uint32_t end)
{
	while (end) {
		uint32_t span = (end - 1) / WEFT_SPAN_CHUNKS;
		uint64_t word = free_in(bitmap, span)
				<< (WEFT_SPAN_CHUNKS - 1 - (end - 1) % WEFT_SPAN_CHUNKS);

		if (word)
			return end - 1 - (uint32_t)__builtin_clzll(word);
		if (!bitmap->zones[span / ZONE_SPANS].free)
			span -= span % ZONE_SPANS;
		end = span * WEFT_SPAN_CHUNKS;
	}
	return 0;
}
