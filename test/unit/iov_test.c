#include "util/iov.h"

#include "unit.h"

enum {
	PIECES = 5,
	TOTAL = 16,
	GUARD = '#'
};

/* Pieces of 3, 0, 1, 8 and 4 bytes with guard bytes between them. */
static char memory[] = "abc##d#efghijkl#mnop#";
static const char pristine[] = "abc##d#efghijkl#mnop#", flat[] = "abcdefghijklmnop";
static const struct iovec iov[PIECES] = {
	{ memory, 3 }, { memory + 4, 0 }, { memory + 5, 1 }, { memory + 7, 8 }, { memory + 16, 4 },
};

static void for_every_range(void (*check)(size_t offset, size_t length))
{
	for (size_t offset = 0; offset <= TOTAL; offset++) {
		for (size_t length = 0; offset + length <= TOTAL; length++) {
			memcpy(memory, pristine, sizeof(memory));
			check(offset, length);
		}
	}
}

/* The range holds `replacement`, and every other byte is as it was. */
static void expect_replaced(size_t offset, size_t length, const char *replacement)
{
	size_t position = 0;

	for (size_t i = 0; pristine[i]; i++) {
		bool inside = pristine[i] != GUARD && position >= offset && position < offset + length;

		CU_ASSERT_EQUAL(memory[i], inside ? replacement[position - offset] : pristine[i]);
		position += pristine[i] != GUARD;
	}
}

static void check_read(size_t offset, size_t length)
{
	char copy[TOTAL + 1] = { 0 };

	weft_iov_read(iov, offset, copy, length);
	CU_ASSERT_EQUAL(strlen(copy), length);
	CU_ASSERT_EQUAL(memcmp(copy, flat + offset, length), 0);
}

static void check_write(size_t offset, size_t length)
{
	weft_iov_write(iov, offset, "0123456789ABCDEF", length);
	expect_replaced(offset, length, "0123456789ABCDEF");
}

static void check_zero(size_t offset, size_t length)
{
	weft_iov_zero(iov, offset, length);
	expect_replaced(offset, length, (char[TOTAL]){ 0 });
}

static void check_slice(size_t offset, size_t length)
{
	struct iovec slice[PIECES];
	unsigned count = weft_iov_slice(slice, iov, offset, length);
	size_t seen = 0;

	for (unsigned i = 0; i < count; i++) {
		CU_ASSERT(slice[i].iov_len > 0);
		CU_ASSERT_EQUAL(memcmp(slice[i].iov_base, flat + offset + seen, slice[i].iov_len), 0);
		seen += slice[i].iov_len;
	}
	CU_ASSERT_EQUAL(seen, length);
}

static void reads_every_range(void)
{
	for_every_range(check_read);
}

static void writes_every_range(void)
{
	for_every_range(check_write);
}

static void zeroes_every_range(void)
{
	for_every_range(check_zero);
}

static void slices_every_range(void)
{
	for_every_range(check_slice);
}

UNIT_MAIN(UNIT_TEST(reads_every_range), UNIT_TEST(writes_every_range), UNIT_TEST(zeroes_every_range),
	  UNIT_TEST(slices_every_range))
