/* Finds the known name that a misspelt one was meant to be. Letter case and punctuation do not count. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	WEFT_NEAREST_LETTERS_MAX = 64 /* a longer name is near to none */
};

struct weft_nearest {
	char letters[WEFT_NEAREST_LETTERS_MAX];
	size_t length;
	size_t edits; /* to reach the nearest so far; at first, one more than is still near */
};

struct weft_nearest weft_nearest_to(const char *misspelt);

/* Whether the first `length` bytes of `known` are near, and nearer than every name that was offered before.
 */
bool weft_nearest_offer(struct weft_nearest *nearest, const char *known, size_t length);

/* Offers each of `words`, which stand between spaces. Returns the best, which a space ends, or NULL. */
const char *weft_nearest_offer_words(struct weft_nearest *nearest, const char *words);
