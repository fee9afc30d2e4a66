#include "bdev/mirror/missed.h"

enum {
	GRAIN_BYTES_MIN = 4096,
	BITS_MAX = 1 << 29,
	WORD_BITS = 64,
	PAGE_WORDS = 512,
	PAGES_MAX = BITS_MAX / WORD_BITS / PAGE_WORDS + 1,
};

struct weft_missed {
	struct weft_missed *former;
	uint64_t num_blocks;
	unsigned shift;                 /* a bit stands for 1 << this many blocks */
	atomic_bool is_used[PAGES_MAX]; /* so that a handover need not search the rest */
	_Atomic uint64_t words[];
};

static size_t count_words(uint64_t num_blocks, unsigned shift)
{
	return (num_blocks >> shift) / WORD_BITS + 1;
}

static struct weft_missed *allocate(uint64_t num_blocks, unsigned shift)
{
	struct weft_missed *missed =
		calloc(1, sizeof(*missed) + count_words(num_blocks, shift) * sizeof(uint64_t));

	if (missed) {
		missed->num_blocks = num_blocks;
		missed->shift = shift;
	}
	return missed;
}

struct weft_missed *weft_missed_create(uint64_t num_blocks, uint32_t block_size)
{
	unsigned shift = 0;

	while ((uint64_t)block_size << shift < GRAIN_BYTES_MIN || num_blocks >> shift > BITS_MAX)
		shift++;
	return allocate(num_blocks, shift);
}

void weft_missed_free(struct weft_missed *missed)
{
	while (missed) {
		struct weft_missed *former = missed->former;

		free(missed);
		missed = former;
	}
}

struct weft_missed *weft_missed_renew(struct weft_missed *missed, uint64_t num_blocks, uint32_t block_size)
{
	if (!missed || num_blocks <= missed->num_blocks)
		return missed;

	struct weft_missed *larger =
		weft_missed_create(WEFT_MAX(num_blocks, 2 * missed->num_blocks), block_size);

	if (!larger)
		return missed;
	larger->former = missed;
	return larger;
}

bool weft_missed_covers(const struct weft_missed *missed, struct weft_range range)
{
	return range.lba + range.blocks <= missed->num_blocks;
}

static void assign(struct weft_missed *missed, struct weft_range range, bool is_set)
{
	uint64_t end = WEFT_MIN(range.lba + range.blocks, missed->num_blocks);
	uint64_t first = range.lba >> missed->shift, last = (end - 1) >> missed->shift;

	for (uint64_t index = first / WORD_BITS; range.lba < end && index <= last / WORD_BITS; index++) {
		uint64_t bits = UINT64_MAX;

		if (index == first / WORD_BITS)
			bits &= UINT64_MAX << first % WORD_BITS;
		if (index == last / WORD_BITS)
			bits &= UINT64_MAX >> (WORD_BITS - 1 - last % WORD_BITS);
		if (is_set && !missed->is_used[index / PAGE_WORDS])
			missed->is_used[index / PAGE_WORDS] = true;
		if (is_set)
			missed->words[index] |= bits;
		else if (missed->words[index] & bits)
			missed->words[index] &= ~bits;
	}
}

void weft_missed_note(struct weft_missed *missed, struct weft_range range)
{
	assign(missed, range, true);
}

void weft_missed_forget(struct weft_missed *missed, struct weft_range range)
{
	assign(missed, range, false);
}

/* The first block from `lba` on whose bit has that value, or `end`. */
static uint64_t seek(const struct weft_missed *missed, uint64_t lba, uint64_t end, bool is_set)
{
	while (lba < end) {
		uint64_t bit = lba >> missed->shift, word = missed->words[bit / WORD_BITS];
		uint64_t ahead = (is_set ? word : ~word) >> bit % WORD_BITS;

		if (ahead & 1)
			return lba;
		bit += ahead ? (unsigned)__builtin_ctzll(ahead) : WORD_BITS - bit % WORD_BITS;
		lba = bit << missed->shift;
	}
	return end;
}

struct weft_range weft_missed_find(const struct weft_missed *missed, struct weft_range within,
				   uint64_t most_blocks)
{
	uint64_t end = within.lba + within.blocks, lba = seek(missed, within.lba, end, true);

	return (struct weft_range){ lba, seek(missed, lba, WEFT_MIN(end, lba + most_blocks), false) - lba };
}

void weft_missed_pack(struct weft_parcel *out, const struct weft_missed *missed)
{
	size_t count = count_words(missed->num_blocks, missed->shift);

	weft_note_put_number(out, "blocks", missed->num_blocks);
	weft_note_put_number(out, "shift", missed->shift);
	for (size_t first = 0; first < count; first += PAGE_WORDS) {
		const void *bits = (const void *)&missed->words[first];
		size_t size = WEFT_MIN(count - first, PAGE_WORDS) * sizeof(uint64_t);

		if (!missed->is_used[first / PAGE_WORDS] || weft_is_zero(bits, size))
			continue;
		weft_note_begin(out, "page");
		weft_note_put_number(out, "number", first / PAGE_WORDS);
		weft_note_put_bytes(out, "bits", bits, size);
		weft_note_end(out);
	}
}

struct weft_missed *weft_missed_unpack(struct weft_note note)
{
	uint64_t num_blocks = weft_note_number(note, "blocks", INT64_MAX);
	unsigned shift = (unsigned)weft_note_number(note, "shift", 32);
	struct weft_missed *missed = num_blocks >> shift <= BITS_MAX ? allocate(num_blocks, shift) : NULL;
	size_t count = count_words(num_blocks, shift);

	if (!missed)
		return NULL;
	weft_note_for_each(page, note, "page")
	{
		size_t first = weft_note_number(page, "number", (count - 1) / PAGE_WORDS) * PAGE_WORDS;

		missed->is_used[first / PAGE_WORDS] = true;
		weft_note_copy_bytes(page, "bits", (void *)&missed->words[first],
				     WEFT_MIN(count - first, PAGE_WORDS) * sizeof(uint64_t));
	}
	return missed;
}
