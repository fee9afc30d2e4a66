/* A store's free chunks, against a flat copy. */

#include <errno.h>

#include "bdev/volume/bitmap.h"
#include "unit.h"
#include "util/common.h"

enum {
	ZONE = 32768,
	MOST = 4 * ZONE,
};

static struct weft_bitmap bitmap;
static bool is_free[MOST];
static unsigned seed = 1;

static uint32_t below(uint32_t end)
{
	return (uint32_t)rand_r(&seed) % end;
}

static bool all_are(bool state, uint32_t first, uint32_t count)
{
	return first + count <= bitmap.total && !memchr(is_free + first, !state, count);
}

static void check_searches(void)
{
	uint32_t from = below(bitmap.total), free_chunks = 0, free_spans = 0, last = 0;

	for (uint32_t i = 0; i < bitmap.total; i++) {
		free_chunks += is_free[i];
		free_spans += i % WEFT_SPAN_CHUNKS == 0 && all_are(true, i, WEFT_SPAN_CHUNKS);
		last = is_free[i] && i < from ? i : last;
	}

	uint32_t span = weft_bitmap_find_span(&bitmap, from);

	CU_ASSERT_EQUAL(bitmap.free, free_chunks);
	CU_ASSERT_EQUAL(is_free[weft_bitmap_find_chunk(&bitmap, from)], free_chunks > 0);
	CU_ASSERT_EQUAL(span % WEFT_SPAN_CHUNKS == 0 && all_are(true, span, WEFT_SPAN_CHUNKS),
			free_spans > 0);
	CU_ASSERT_EQUAL(weft_bitmap_find_last_before(&bitmap, from), last);
}

static void flip_some(void)
{
	uint32_t first = 1 + below(bitmap.total - 1), count = 1 + below(below(2) ? 100 : 2 * ZONE);

	if (is_free[first] && !all_are(true, first, count))
		CU_ASSERT_EQUAL(weft_bitmap_take(&bitmap, first, count), -EEXIST);
	while (!all_are(is_free[first], first, count))
		count--;
	if (is_free[first]) {
		CU_ASSERT_EQUAL(weft_bitmap_take(&bitmap, first, count), 0);
	} else {
		weft_bitmap_give(&bitmap, first, count);
	}
	memset(is_free + first, !is_free[first], count);
}

static void it_agrees_with_a_flat_copy_while_it_grows(void)
{
	static const uint32_t totals[] = { 70, 1000, ZONE, 3 * ZONE + 5, MOST };

	for (size_t i = 0; i < WEFT_COUNT_OF(totals); i++) {
		uint32_t first = WEFT_MAX(bitmap.total, 1U);

		UNIT_REQUIRE(weft_bitmap_grow(&bitmap, totals[i]));
		memset(is_free + first, true, totals[i] - first);
		for (unsigned round = 0; round < 150; round++) {
			check_searches();
			flip_some();
		}
	}
	weft_bitmap_free(&bitmap);
}

UNIT_MAIN(UNIT_TEST(it_agrees_with_a_flat_copy_while_it_grows))
