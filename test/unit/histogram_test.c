#include "util/histogram.h"

#include "unit.h"

static struct weft_histogram histogram, other;

static void empty_both(void)
{
	memset(&histogram, 0, sizeof(histogram));
	memset(&other, 0, sizeof(other));
}

static void narrow_buckets_cover_every_value_once(void)
{
	uint64_t next = 0;

	for (unsigned i = 0; i < WEFT_HISTOGRAM_BUCKETS; i++) {
		uint64_t first = weft_histogram_bucket_first(i), last = weft_histogram_bucket_last(i);

		CU_ASSERT_EQUAL(first, next);
		CU_ASSERT_EQUAL(weft_histogram_bucket_of(first), i);
		CU_ASSERT_EQUAL(weft_histogram_bucket_of(last), i);
		CU_ASSERT(last - first <= first / 128);
		next = last + 1;
	}
	CU_ASSERT_EQUAL(weft_histogram_bucket_last(WEFT_HISTOGRAM_BUCKETS - 1), UINT64_MAX);
}

static void percentiles_err_upwards_by_less_than_a_bucket(void)
{
	CU_ASSERT_EQUAL(weft_histogram_percentile(&histogram, 50), 0);
	for (uint64_t value = 100000; value > 0; value--)
		weft_histogram_add(&histogram, value);
	for (int percent = 1; percent < 100; percent++) {
		uint64_t exact = percent * 1000, found = weft_histogram_percentile(&histogram, percent);

		CU_ASSERT(found >= exact && found <= exact + exact / 128);
	}
	CU_ASSERT_EQUAL(weft_histogram_percentile(&histogram, 0), 1);
	CU_ASSERT_EQUAL(weft_histogram_percentile(&histogram, 100), 100000);
}

static void one_outlier_shows_only_past_its_rank(void)
{
	for (int i = 0; i < 99999; i++)
		weft_histogram_add(&histogram, 10);
	weft_histogram_add(&histogram, 123456789);
	CU_ASSERT_EQUAL(weft_histogram_percentile(&histogram, 99.999), 10);
	CU_ASSERT_EQUAL(weft_histogram_percentile(&histogram, 99.9991), 123456789);
}

static void merging_equals_adding(void)
{
	static struct weft_histogram merged, empty;

	weft_histogram_add(&histogram, 7);
	weft_histogram_add(&other, 900);
	weft_histogram_add(&other, 5000);
	weft_histogram_merge(&merged, &other);
	weft_histogram_merge(&merged, &empty);
	CU_ASSERT_EQUAL(merged.min, 900);
	weft_histogram_merge(&merged, &histogram);
	weft_histogram_add(&other, 7);
	CU_ASSERT_EQUAL(memcmp(&merged, &other, sizeof(merged)), 0);
	CU_ASSERT(merged.count == 3 && merged.sum == 5907 && merged.min == 7 && merged.max == 5000);
}

UNIT_MAIN_WITH(empty_both, NULL, UNIT_TEST(narrow_buckets_cover_every_value_once),
	       UNIT_TEST(percentiles_err_upwards_by_less_than_a_bucket),
	       UNIT_TEST(one_outlier_shows_only_past_its_rank), UNIT_TEST(merging_equals_adding))
