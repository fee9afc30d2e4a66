#include "util/nqn.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "util/common.h"
#include "util/unicode.h"
#include "weft/spec/fabrics.h"
#include "weft/uuid.h"

#define DIGITS "0123456789"
#define UUID_PREFIX WEFT_NVMF_UUID_NQN_PREFIX

static bool has_date(const char *text)
{
	return strspn(text, DIGITS) == 4 && text[4] == '-' && strspn(text + 5, DIGITS) == 2 && text[7] == '.';
}

static bool begins_as_nqn(const char *text)
{
	return strncmp(text, "nqn.", 4) == 0 && has_date(text + 4);
}

const char *weft_free_form_nqn_fault(const char *nqn)
{
	if (!nqn[0])
		return "is empty";
	if (strlen(nqn) > WEFT_NQN_MAX)
		return "is longer than 223 bytes";
	for (const char *at = nqn; *at; at++) {
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			return "contains a control character";
	}
	return NULL;
}

/* Looser than the standard, which wants a domain and a colon next: nvmet and Linux hosts use names without.
 */
const char *weft_nqn_fault(const char *nqn)
{
	const char *fault = weft_free_form_nqn_fault(nqn);
	struct weft_uuid uuid;

	if (fault && nqn[0])
		return fault;
	if (!begins_as_nqn(nqn) || !nqn[12] || nqn[12] == ':')
		return "must look like nqn.2016-06.com.example:name";
	if (strncmp(nqn, UUID_PREFIX, strlen(UUID_PREFIX)) == 0 &&
	    !weft_uuid_parse(&uuid, nqn + strlen(UUID_PREFIX)))
		return "must have a UUID after 'uuid:'";
	return NULL;
}

/* Controls, spaces other than ASCII's, characters without a glyph, and the mark of a failed conversion. */
static bool is_invisible(uint32_t code)
{
	static const uint32_t ranges[][2] = {
		{ 0, 0x1f },          { 0x7f, 0xa0 },     { 0xad, 0xad },     { 0x34f, 0x34f },
		{ 0x61c, 0x61c },     { 0x115f, 0x1160 }, { 0x1680, 0x1680 }, { 0x180e, 0x180e },
		{ 0x2000, 0x200f },   { 0x2028, 0x202f }, { 0x205f, 0x206f }, { 0x3000, 0x3000 },
		{ 0x3164, 0x3164 },   { 0xfeff, 0xfeff }, { 0xffa0, 0xffa0 }, { 0xfff9, 0xfffd },
		{ 0xe0000, 0xe007f },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(ranges); i++) {
		if (code >= ranges[i][0] && code <= ranges[i][1])
			return true;
	}
	return false;
}

static bool has_invisible(const char *text)
{
	uint32_t code, previous = 0;

	for (size_t length; *text; text += length, previous = code) {
		length = weft_utf8_decode(text, &code);
		if (!length)
			return true;

		/* Persian and Indic words hold joiners, and Japanese has a space of its own. */
		bool is_spelling = (code == 0x200c || code == 0x200d || code == 0x3000) && previous > 0x7f &&
				   (unsigned char)text[length] > 0x7f;

		if (is_invisible(code) && !is_spelling)
			return true;
	}
	return false;
}

/* The standard allows any UTF-8 after the colon, so there a separator alone proves nothing. */
static bool is_list(const char *text)
{
	for (const char *at = text; (at = strpbrk(at, ",; \t\n")); at++) {
		if (begins_as_nqn(at + 1))
			return true;
	}
	return strchr(text, ',') && !begins_as_nqn(text);
}

const char *weft_nqn_slip(const char *nqn)
{
	if (!nqn[0])
		return NULL;

	char last = nqn[strlen(nqn) - 1];

	if (last == '\n' || last == '\r')
		return "ends with a line break: take that off";
	if (isspace((unsigned char)nqn[0]) || isspace((unsigned char)last))
		return "begins or ends with white space: take that off";
	if (last == ',' || last == ';' || is_list(nqn))
		return "looks like a list: give one NQN at a time, without a separator";
	if (has_invisible(nqn))
		return "contains a control character or an invisible one: type it again";
	return NULL;
}
