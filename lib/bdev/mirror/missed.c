#include "bdev/mirror/missed.h"

enum {
	GRAIN_BYTES_MIN = 4096,
	BITS_MAX = 1 << 29,
	WORD_BITS = 64,
	LINE_WORDS = 8,
	PAGE_LINES = 64,
	PAGE_WORDS = PAGE_LINES * LINE_WORDS,
};

/* So that a handover need neither search the whole map, nor copy it while hosts wait. */
struct page {
	_Atomic uint64_t changed_lines; /* since it was last described */
	bool was_used;                  /* before that */
};

struct weft_missed {
	struct weft_missed *former;
	uint64_t num_blocks;
	unsigned shift;     /* a bit stands for 1 << this many blocks */
	struct page *pages; /* after the words */
	_Atomic uint64_t words[];
};

static size_t count_words(uint64_t num_blocks, unsigned shift)
{
	return (num_blocks >> shift) / WORD_BITS + 1;
}

static size_t count_pages(size_t words)
{
	return (words - 1) / PAGE_WORDS + 1;
}

static struct weft_missed *allocate(uint64_t num_blocks, unsigned shift)
{
	size_t words = count_words(num_blocks, shift);
	struct weft_missed *missed = calloc(1, sizeof(*missed) + words * sizeof(uint64_t) +
						       count_pages(words) * sizeof(struct page));

	if (missed) {
		missed->num_blocks = num_blocks;
		missed->shift = shift;
		missed->pages = (void *)&missed->words[words];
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
		if ((missed->words[index] & bits) == (is_set ? bits : 0))
			continue;
		if (is_set)
			missed->words[index] |= bits;
		else
			missed->words[index] &= ~bits;
		missed->pages[index / PAGE_WORDS].changed_lines |= UINT64_C(1)
								   << index / LINE_WORDS % PAGE_LINES;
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

/* ---- A handover ---- */

static void put_piece(struct weft_parcel *out, const struct weft_missed *missed, size_t first, size_t most)
{
	size_t count = WEFT_MIN(most, count_words(missed->num_blocks, missed->shift) - first);

	weft_note_begin(out, "piece");
	weft_note_put_number(out, "first_word", first);

	char *room = weft_note_put_room(out, "words", count * sizeof(uint64_t));

	for (size_t i = 0; room && i < count; i++) {
		uint64_t word = missed->words[first + i];

		memcpy(room + i * sizeof(word), &word, sizeof(word));
	}
	weft_note_end(out);
}

static size_t put_geometry(struct weft_parcel *out, const struct weft_missed *missed)
{
	weft_note_put_number(out, "blocks", missed->num_blocks);
	weft_note_put_number(out, "shift", missed->shift);
	return count_pages(count_words(missed->num_blocks, missed->shift));
}

/* A line is marked after its change, and unmarked before it is copied, so no change is lost. */
void weft_missed_describe(struct weft_parcel *out, struct weft_missed *missed)
{
	for (size_t index = 0, count = put_geometry(out, missed); index < count; index++) {
		struct page *page = &missed->pages[index];

		page->was_used |= atomic_exchange(&page->changed_lines, 0) != 0;
		if (page->was_used)
			put_piece(out, missed, index * PAGE_WORDS, PAGE_WORDS);
	}
}

void weft_missed_pack(struct weft_parcel *out, const struct weft_missed *missed)
{
	for (size_t index = 0, count = put_geometry(out, missed); index < count; index++) {
		for (uint64_t lines = missed->pages[index].changed_lines; lines; lines &= lines - 1)
			put_piece(out, missed,
				  index * PAGE_WORDS + (size_t)__builtin_ctzll(lines) * LINE_WORDS,
				  LINE_WORDS);
	}
}

static bool take_piece(struct weft_missed *missed, struct weft_note piece)
{
	size_t count = count_words(missed->num_blocks, missed->shift), size;
	size_t first = weft_note_number(piece, "first_word", count - 1);
	const void *words = weft_note_bytes(piece, "words", &size);

	if (!words || size > WEFT_MIN(count - first, PAGE_WORDS - first % PAGE_WORDS) * sizeof(uint64_t))
		return false;
	memcpy((void *)&missed->words[first], words, size);
	missed->pages[first / PAGE_WORDS].was_used = true;
	return true;
}

bool weft_missed_unpack(_Atomic(struct weft_missed *) *place, struct weft_note note)
{
	uint64_t num_blocks = weft_note_number(note, "blocks", INT64_MAX);
	unsigned shift = (unsigned)weft_note_number(note, "shift", 32);
	struct weft_missed *missed = *place;

	if (!missed || missed->num_blocks != num_blocks || missed->shift != shift) {
		weft_missed_free(missed);
		*place = missed =
			num_blocks && num_blocks >> shift <= BITS_MAX ? allocate(num_blocks, shift) : NULL;
	}
	if (!missed)
		return !weft_note_exists(note);
	weft_note_for_each(piece, note, "piece") {
		if (!take_piece(missed, piece))
			return false;
	}
	return true;
}
