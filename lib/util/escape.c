#include "util/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/unicode.h"

static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

	return !control && !breaks_or_reorders;
}

void weft_escape(char *escaped, const char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		uint32_t code_point;
		size_t length = weft_utf8_decode((const char *)at, &code_point);

		if (length && is_printable(code_point)) {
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
