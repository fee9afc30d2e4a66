#include "util/nearest.h"

#include <ctype.h>

#include "util/common.h"

/* Returns how many there are, which may be more than were kept. */
static size_t keep_letters(char letters[WEFT_NEAREST_LETTERS_MAX], const char *text, size_t length)
{
	size_t count = 0;

	for (const char *at = text; at < text + length; at++) {
		if (isalnum((unsigned char)*at) && count++ < WEFT_NEAREST_LETTERS_MAX)
			letters[count - 1] = (char)tolower((unsigned char)*at);
	}
	return count;
}

struct weft_nearest weft_nearest_to(const char *misspelt)
{
	struct weft_nearest nearest = { 0 };

	nearest.length = keep_letters(nearest.letters, misspelt, strlen(misspelt));
	if (nearest.length && nearest.length <= WEFT_NEAREST_LETTERS_MAX)
		nearest.edits = WEFT_MAX(nearest.length / 3, 1) + 1;
	return nearest;
}

/* An edit adds, drops or changes a letter, or swaps two neighbours. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][WEFT_NEAREST_LETTERS_MAX + 1] = { 0 };

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			size_t with_gap = WEFT_MIN(above[j], row[j - 1]) + 1;

			row[j] = WEFT_MIN(with_gap, above[j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = WEFT_MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

bool weft_nearest_offer(struct weft_nearest *nearest, const char *known, size_t length)
{
	char letters[WEFT_NEAREST_LETTERS_MAX];
	size_t count = keep_letters(letters, known, length);

	if (count > WEFT_NEAREST_LETTERS_MAX ||
	    WEFT_MAX(count, nearest->length) - WEFT_MIN(count, nearest->length) >= nearest->edits)
		return false;

	size_t edits = count_edits(nearest->letters, nearest->length, letters, count);

	if (edits >= nearest->edits)
		return false;
	nearest->edits = edits;
	return true;
}

const char *weft_nearest_offer_words(struct weft_nearest *nearest, const char *words)
{
	const char *best = NULL;

	for (size_t length; *(words += strspn(words, " ")); words += length) {
		length = strcspn(words, " ");
		if (weft_nearest_offer(nearest, words, length))
			best = words;
	}
	return best;
}
