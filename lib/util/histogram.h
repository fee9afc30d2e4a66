/* Counts 64-bit values in buckets that are at most 1/128 as wide as the values in them. */
#pragma once

#include <stdint.h>

#include "util/common.h"

enum {
	WEFT_HISTOGRAM_PRECISION_BITS = 7,
	WEFT_HISTOGRAM_BUCKETS = (64 - WEFT_HISTOGRAM_PRECISION_BITS + 1) << WEFT_HISTOGRAM_PRECISION_BITS,
};

/* Starts out zeroed. */
struct weft_histogram {
	uint64_t count, sum;
	uint64_t min, max; /* exact; 0 while it is empty */
	uint64_t buckets[WEFT_HISTOGRAM_BUCKETS];
};

static inline unsigned weft_histogram_bucket_of(uint64_t value)
{
	const unsigned bits = WEFT_HISTOGRAM_PRECISION_BITS;
	unsigned shift = 63 - bits - (unsigned)__builtin_clzll(value | 1U << bits);

	return (shift << bits) + (unsigned)(value >> shift);
}

static inline void weft_histogram_add(struct weft_histogram *histogram, uint64_t value)
{
	histogram->min = histogram->count++ ? WEFT_MIN(histogram->min, value) : value;
	histogram->max = WEFT_MAX(histogram->max, value);
	histogram->sum += value;
	histogram->buckets[weft_histogram_bucket_of(value)]++;
}

void weft_histogram_merge(struct weft_histogram *into, const struct weft_histogram *from);

/* The least and the greatest value that a bucket takes. */
uint64_t weft_histogram_bucket_first(unsigned bucket);
uint64_t weft_histogram_bucket_last(unsigned bucket);

/* A value that this share of the values do not exceed: the end of a bucket, or the maximum. */
uint64_t weft_histogram_percentile(const struct weft_histogram *histogram, double percent);
