#include "util/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool surrogate = code >= 0xd800 && code <= 0xdfff;

	return !control && !breaks_or_reorders && !surrogate && code <= 0x10ffff;
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const uint8_t *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

	if (text[0] < 0x80)
		return is_printable(text[0]);
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;

	size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
	uint32_t code = text[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	return code >= smallest[length] && is_printable(code) ? length : 0;
}

void weft_escape(char *escaped, const char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		size_t length = printable_length(at);

		if (length) {
			escaped = mempcpy(escaped, at, length);
			at += length;
		} else {
			const char code[] = { '\\', 'x', digits[*at >> 4], digits[*at & 0xf] };

			escaped = mempcpy(escaped, code, sizeof(code));
			at++;
		}
	}
	*escaped = '\0';
}
