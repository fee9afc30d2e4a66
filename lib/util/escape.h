/* Makes text from a user or a peer safe to show on one line of a terminal. */
#pragma once

#define WEFT_ESCAPED_SIZE(size) (4 * (size))

/* Copies `text`, writing each byte of a control character or of invalid UTF-8 as \xNN. */
void weft_escape(char *escaped, const char *text);
