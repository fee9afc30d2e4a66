/* The heap that core dumps leave out. test/e2e/test_core_dumps.py shows that they do. */
#include "util/undumped.h"

#include <sys/mman.h>

#include "unit.h"
#include "util/common.h"

enum {
	PAGE = 4096,
	BLOCKS = 1500,
};

static void blocks_are_aligned_and_apart(void)
{
	static struct {
		uint8_t *bytes;
		size_t size;
	} blocks[BLOCKS];
	unsigned seed = 1;

	for (size_t step = 0; step < 4 * BLOCKS; step++) {
		size_t i = step % BLOCKS, size = blocks[i].size;
		uint8_t *old = blocks[i].bytes;

		CU_ASSERT(!old || (old[0] == (uint8_t)i && memcmp(old, old + 1, size - 1) == 0));
		weft_undumped_free(old);
		if (step >= 3 * BLOCKS)
			continue;
		/* Just around each power of two up to 4 MiB, and mostly enough small ones to fill a slab. */
		size = ((size_t)2 << rand_r(&seed) % (i % 50 ? 13 : 22)) + rand_r(&seed) % 3 - 1;
		blocks[i].bytes = weft_undumped_alloc(size);
		blocks[i].size = size;
		UNIT_REQUIRE(blocks[i].bytes && (uintptr_t)blocks[i].bytes % PAGE == 0);
		memset(blocks[i].bytes, (uint8_t)i, size);
	}
}

#ifdef WEFT_UNDUMPED_BY_MALLOC
UNIT_MAIN(UNIT_TEST(blocks_are_aligned_and_apart))
#else
static void most_pages_go_back_after_a_burst(void)
{
	static void *blocks[BLOCKS];
	unsigned resident = 0;

	for (size_t i = 0; i < BLOCKS; i++)
		memset(blocks[i] = weft_undumped_alloc(4 * PAGE), 1, 4 * PAGE);
	for (size_t i = 0; i < BLOCKS; i++)
		weft_undumped_free(blocks[i]);
	for (size_t i = 0; i < BLOCKS; i++) {
		unsigned char present = 0;

		mincore(blocks[i], PAGE, &present);
		resident += present & 1;
	}
	CU_ASSERT(resident > 0 && resident * 4 * PAGE <= 2 << 20);
}

UNIT_MAIN(UNIT_TEST(blocks_are_aligned_and_apart), UNIT_TEST(most_pages_go_back_after_a_burst))
#endif
