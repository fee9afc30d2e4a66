#include "rpc/scan.h"

#include <ctype.h>
#include <errno.h>

#include "util/common.h"
#include "util/unicode.h"

enum {
	UNICODE_ESCAPE_SIZE = 6
};

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

size_t weft_json_space(const char *text, size_t size)
{
	size_t length = 0;

	while (length < size && is_one_of(text[length], " \t\r\n"))
		length++;
	return length;
}

/* The code unit that \uXXXX at `text` stands for, or -1. */
static int32_t escaped_unit(const char *text)
{
	char digits[5] = "";

	if (text[0] != '\\' || text[1] != 'u')
		return -1;
	for (int i = 0; i < 4; i++) {
		if (!isxdigit((unsigned char)text[2 + i]))
			return -1;
		digits[i] = text[2 + i];
	}
	return (int32_t)strtol(digits, NULL, 16);
}

/* The length of the escape at `text`, or 0 if it is malformed, NUL or half a surrogate pair. */
static size_t escape_length(const char *text)
{
	if (is_one_of(text[1], "\"\\/bfnrt"))
		return 2;

	int32_t unit = escaped_unit(text);

	if (unit <= 0)
		return 0;
	if (unit < WEFT_HIGH_SURROGATE || unit >= WEFT_SURROGATES_END)
		return UNICODE_ESCAPE_SIZE;

	int32_t low = escaped_unit(text + UNICODE_ESCAPE_SIZE);
	bool paired = unit < WEFT_LOW_SURROGATE && low >= WEFT_LOW_SURROGATE && low < WEFT_SURROGATES_END;

	return paired ? 2 * UNICODE_ESCAPE_SIZE : 0;
}

/* The closing quote has arrived, and stops every look ahead. */
static int check_string(struct weft_json_scanner *scanner, const char *text, struct weft_error *error)
{
	for (scanner->offset++; text[scanner->offset] != '"';) {
		const char *at = text + scanner->offset;
		uint32_t code_point;
		size_t length = *at == '\\' ? escape_length(at) : weft_utf8_decode(at, &code_point);

		if (length == 0)
			return weft_fail(error, -EBADMSG, "a string holds %s",
					 *at == '\\' ? "a malformed escape or \\u0000" : "invalid UTF-8");
		scanner->offset += length;
	}
	scanner->offset++;
	return 0;
}

static int scan_string(struct weft_json_scanner *scanner, const char *text, size_t size,
		       struct weft_error *error)
{
	size_t at = scanner->offset + WEFT_MAX(scanner->string_seen, 1);

	for (; at < size && text[at] != '"'; at += text[at] == '\\' ? 2 : 1) {
		if ((unsigned char)text[at] < ' ') {
			scanner->offset = at;
			return weft_fail(error, -EBADMSG,
					 "a string holds a control character, or lacks its closing quote");
		}
	}
	if (at >= size) {
		scanner->string_seen = at - scanner->offset;
		return -EAGAIN;
	}
	scanner->string_seen = 0;
	return check_string(scanner, text, error);
}

static bool skip_digits(const char **text)
{
	size_t count = strspn(*text, "0123456789");

	*text += count;
	return count > 0;
}

static bool is_number(const char *text)
{
	text += *text == '-';
	if (*text == '0')
		text++;
	else if (!skip_digits(&text))
		return false;
	if (*text == '.') {
		text++;
		if (!skip_digits(&text))
			return false;
	}
	if (is_one_of(*text, "eE")) {
		text += is_one_of(text[1], "+-") ? 2 : 1;
		if (!skip_digits(&text))
			return false;
	}
	return *text == '\0';
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || is_one_of(c, "+-.");
}

/* A number, true, false or null. */
static int scan_word(struct weft_json_scanner *scanner, const char *text, size_t size,
		     struct weft_error *error)
{
	char word[WEFT_JSON_NUMBER_MAX + 1] = "";
	size_t at = scanner->offset;

	for (size_t length = 0; at < size && is_word_character(text[at]); length++) {
		if (length == WEFT_JSON_NUMBER_MAX)
			return weft_fail(error, -EMSGSIZE,
					 "a number or bare word is longer than %d characters",
					 WEFT_JSON_NUMBER_MAX);
		word[length] = text[at++];
	}
	if (at == size)
		return -EAGAIN;
	if (!is_number(word) && strcmp(word, "true") != 0 && strcmp(word, "false") != 0 &&
	    strcmp(word, "null") != 0)
		return weft_fail(error, -EBADMSG, "'%s' is not a JSON value", word);
	scanner->offset = at;
	return 0;
}

static int unexpected(const struct weft_json_scanner *scanner, char found, struct weft_error *error)
{
	const char *wanted = "a value";

	if (scanner->expect == WEFT_JSON_KEY || scanner->expect == WEFT_JSON_KEY_OR_CLOSE)
		wanted = "a name in double quotes";
	else if (scanner->expect == WEFT_JSON_COLON)
		wanted = "':'";
	else if (scanner->expect == WEFT_JSON_COMMA_OR_CLOSE)
		wanted = scanner->closers[scanner->depth - 1] == '}' ? "',' or '}'" : "',' or ']'";
	if (isgraph((unsigned char)found))
		return weft_fail(error, -EBADMSG, "expected %s but found '%c'", wanted, found);
	return weft_fail(error, -EBADMSG, "expected %s but found byte 0x%02x", wanted, (unsigned char)found);
}

static void end_value(struct weft_json_scanner *scanner)
{
	scanner->values++;
	scanner->expect = scanner->depth ? WEFT_JSON_COMMA_OR_CLOSE : WEFT_JSON_NOTHING;
}

static int open_container(struct weft_json_scanner *scanner, char opener, struct weft_error *error)
{
	if (scanner->depth == WEFT_JSON_DEPTH_MAX)
		return weft_fail(error, -EMSGSIZE, "the JSON is nested more than %d deep",
				 WEFT_JSON_DEPTH_MAX);
	scanner->closers[scanner->depth++] = opener == '{' ? '}' : ']';
	scanner->expect = opener == '{' ? WEFT_JSON_KEY_OR_CLOSE : WEFT_JSON_VALUE_OR_CLOSE;
	scanner->offset++;
	return 0;
}

static bool close_container(struct weft_json_scanner *scanner, char next)
{
	bool may_close = scanner->expect == WEFT_JSON_VALUE_OR_CLOSE ||
			 scanner->expect == WEFT_JSON_KEY_OR_CLOSE ||
			 scanner->expect == WEFT_JSON_COMMA_OR_CLOSE;

	if (!may_close || next != scanner->closers[scanner->depth - 1])
		return false;
	scanner->depth--;
	scanner->offset++;
	end_value(scanner);
	return true;
}

static int scan_value(struct weft_json_scanner *scanner, const char *text, size_t size,
		      struct weft_error *error)
{
	char next = text[scanner->offset];

	if (next == '{' || next == '[')
		return open_container(scanner, next, error);
	if (next != '"' && !is_word_character(next))
		return unexpected(scanner, next, error);

	int rc =
		next == '"' ? scan_string(scanner, text, size, error) : scan_word(scanner, text, size, error);

	if (rc == 0)
		end_value(scanner);
	return rc;
}

static int scan_key(struct weft_json_scanner *scanner, const char *text, size_t size,
		    struct weft_error *error)
{
	if (text[scanner->offset] != '"')
		return unexpected(scanner, text[scanner->offset], error);

	int rc = scan_string(scanner, text, size, error);

	if (rc == 0)
		scanner->expect = WEFT_JSON_COLON;
	return rc;
}

static int scan_separator(struct weft_json_scanner *scanner, char next, struct weft_error *error)
{
	if (next != (scanner->expect == WEFT_JSON_COLON ? ':' : ','))
		return unexpected(scanner, next, error);

	bool key_follows = next == ',' && scanner->closers[scanner->depth - 1] == '}';

	scanner->expect = key_follows ? WEFT_JSON_KEY : WEFT_JSON_VALUE;
	scanner->offset++;
	return 0;
}

static int scan_token(struct weft_json_scanner *scanner, const char *text, size_t size,
		      struct weft_error *error)
{
	if (scanner->offset < size)
		scanner->offset += weft_json_space(text + scanner->offset, size - scanner->offset);
	if (scanner->offset == size)
		return -EAGAIN;
	if (close_container(scanner, text[scanner->offset]))
		return 0;
	if (scanner->expect == WEFT_JSON_VALUE || scanner->expect == WEFT_JSON_VALUE_OR_CLOSE)
		return scan_value(scanner, text, size, error);
	if (scanner->expect == WEFT_JSON_KEY || scanner->expect == WEFT_JSON_KEY_OR_CLOSE)
		return scan_key(scanner, text, size, error);
	return scan_separator(scanner, text[scanner->offset], error);
}

int weft_json_scan(struct weft_json_scanner *scanner, const char *text, size_t size, struct weft_error *error)
{
	const struct weft_json_limits *limits = &scanner->limits;

	while (scanner->expect != WEFT_JSON_NOTHING) {
		int rc = scan_token(scanner, text, WEFT_MIN(size, limits->bytes), error);

		if (rc == -EAGAIN && size >= limits->bytes)
			return weft_fail(error, -EMSGSIZE, "the JSON is longer than %zu bytes",
					 limits->bytes);
		if (rc < 0)
			return rc;
		if (scanner->values > limits->values)
			return weft_fail(error, -EMSGSIZE, "the JSON has more than %zu values",
					 limits->values);
	}
	return 0;
}
