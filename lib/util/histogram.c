#include "util/histogram.h"

void weft_histogram_merge(struct weft_histogram *into, const struct weft_histogram *from)
{
	if (!from->count)
		return;
	into->min = into->count ? WEFT_MIN(into->min, from->min) : from->min;
	into->max = WEFT_MAX(into->max, from->max);
	into->count += from->count;
	into->sum += from->sum;
	for (unsigned i = 0; i < WEFT_HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

/* The first two rows of buckets take one value each, and each further row is twice as coarse. */
static unsigned width_shift(unsigned bucket)
{
	unsigned row = bucket >> WEFT_HISTOGRAM_PRECISION_BITS;

	return row ? row - 1 : 0;
}

uint64_t weft_histogram_bucket_first(unsigned bucket)
{
	unsigned shift = width_shift(bucket);

	return (uint64_t)(bucket - (shift << WEFT_HISTOGRAM_PRECISION_BITS)) << shift;
}

uint64_t weft_histogram_bucket_last(unsigned bucket)
{
	return weft_histogram_bucket_first(bucket) + ((UINT64_C(1) << width_shift(bucket)) - 1);
}

uint64_t weft_histogram_percentile(const struct weft_histogram *histogram, double percent)
{
	/* In whole billionths, since 99.9 has no exact binary form and a rank must not be off by one. */
	const uint64_t whole = 1000000000, share = ((uint64_t)(percent * 2e7) + 1) / 2;
	uint64_t rank = (uint64_t)(((unsigned __int128)histogram->count * share + whole - 1) / whole);
	uint64_t seen = 0;

	for (unsigned i = 0; i < WEFT_HISTOGRAM_BUCKETS; i++) {
		seen += histogram->buckets[i];
		if (seen && seen >= rank)
			return WEFT_MIN(weft_histogram_bucket_last(i), histogram->max);
	}
	return histogram->max;
}
