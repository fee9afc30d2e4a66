/*
 * A strict, resumable check of JSON text. It finds where a value ends in a stream, bounds what parsing it
 * will cost, and refuses what cJSON would silently cut short or let through.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "weft/error.h"

enum {
	WEFT_JSON_DEPTH_MAX = 32,
	WEFT_JSON_NUMBER_MAX = 48, /* characters */
};

struct weft_json_limits {
	size_t bytes;
	size_t values;
};

enum weft_json_expect {
	WEFT_JSON_VALUE,
	WEFT_JSON_VALUE_OR_CLOSE,
	WEFT_JSON_KEY,
	WEFT_JSON_KEY_OR_CLOSE,
	WEFT_JSON_COLON,
	WEFT_JSON_COMMA_OR_CLOSE,
	WEFT_JSON_NOTHING,
};

/* Starts out zeroed but for `limits`, and serves for one value. */
struct weft_json_scanner {
	struct weft_json_limits limits;
	size_t offset;      /* of the next token; in the end, just past the value, or at the fault */
	size_t string_seen; /* how far into an unfinished string the search for its end has come */
	size_t values;
	enum weft_json_expect expect;
	unsigned depth;
	char closers[WEFT_JSON_DEPTH_MAX];
};

/*
 * `text` is all that has arrived so far; it may move and grow between calls. Returns 0 once it holds a whole
 * value, -EAGAIN until then, -EBADMSG if it is not JSON and -EMSGSIZE if it passes a limit.
 */
int weft_json_scan(struct weft_json_scanner *scanner, const char *text, size_t size,
		   struct weft_error *error);

/* How much white space `text` begins with. */
size_t weft_json_space(const char *text, size_t size);
