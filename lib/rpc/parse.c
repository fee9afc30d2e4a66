#include "rpc/parse.h"

#include <ctype.h>
#include <malloc.h>
#include <pthread.h>

#include "rpc/scan.h"
#include "util/common.h"

/* cJSON writes a global at every parse. */
static pthread_mutex_t parsing = PTHREAD_MUTEX_INITIALIZER;

/* Walks the text in step with the tree, whose order is the same. */
struct cursor {
	const char *at, *end;
	int line;
};

static void seek_object_or_number(struct cursor *cursor)
{
	for (; *cursor->at != '{' && *cursor->at != '-' && !isdigit((unsigned char)*cursor->at);
	     cursor->at++) {
		cursor->line += *cursor->at == '\n';
		if (*cursor->at != '"')
			continue;
		for (cursor->at++; *cursor->at != '"';)
			cursor->at += *cursor->at == '\\' ? 2 : 1;
	}
}

/* cJSON's doubles hold only 53 bits, so a number becomes a raw node with its own text. */
static bool keep_digits(cJSON *number, struct cursor *cursor)
{
	const char *start = cursor->at;

	while (cursor->at < cursor->end &&
	       (isdigit((unsigned char)*cursor->at) || strchr("+-.eE", *cursor->at)))
		cursor->at++;
	number->type = cJSON_Raw;
	number->valuestring = strndup(start, cursor->at - start);
	return number->valuestring;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner has bounded the depth. */
static bool annotate(cJSON *value, struct cursor *cursor)
{
	if (cJSON_IsNumber(value)) {
		seek_object_or_number(cursor);
		return keep_digits(value, cursor);
	}
	if (cJSON_IsObject(value)) {
		seek_object_or_number(cursor);
		cursor->at++;
		value->valueint = cursor->line;
	}
	for (cJSON *child = value->child; child; child = child->next) {
		if (!annotate(child, cursor))
			return false;
	}
	return true;
}

static void wipe_and_free(void *memory)
{
	if (memory)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

void weft_json_wipe_when_freed(void)
{
	cJSON_InitHooks(&(cJSON_Hooks){ malloc, wipe_and_free });
}

cJSON *weft_json_parse(const char *text, size_t size)
{
	struct cursor cursor = { .at = text, .end = text + size, .line = 1 };

	pthread_mutex_lock(&parsing);

	cJSON *root = cJSON_ParseWithLength(text, size);

	pthread_mutex_unlock(&parsing);
	if (root && !annotate(root, &cursor)) {
		cJSON_Delete(root);
		return NULL;
	}
	return root;
}

const char *weft_json_number(const cJSON *value)
{
	return cJSON_IsRaw(value) ? value->valuestring : NULL;
}

int weft_json_object_line(const cJSON *object)
{
	return object->valueint;
}

static bool append_digit(uint64_t *value, unsigned digit)
{
	return !__builtin_mul_overflow(*value, 10, value) && !__builtin_add_overflow(*value, digit, value);
}

bool weft_json_whole_number(const char *number, uint64_t *magnitude, bool *negative)
{
	/* Any larger exponent overflows, or leaves a fraction, just as this one does. */
	const long exponent_max = 2L * WEFT_JSON_NUMBER_MAX;
	const char *digit = number + (*number == '-');
	const char *end = digit + strcspn(digit, "eE");
	long exponent = *end ? strtol(end + 1, NULL, 10) : 0;
	long whole_digits =
		(long)strcspn(digit, ".eE") + WEFT_MAX(-exponent_max, WEFT_MIN(exponent, exponent_max));

	*magnitude = 0;
	for (; digit < end; digit++) {
		if (*digit == '.')
			continue;
		if (whole_digits-- > 0 ? !append_digit(magnitude, *digit - '0') : *digit != '0')
			return false;
	}
	for (; whole_digits > 0; whole_digits--) {
		if (!append_digit(magnitude, 0))
			return false;
	}
	*negative = *number == '-' && *magnitude;
	return true;
}

const char *weft_member_text(const cJSON *object, const char *name)
{
	const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, name);

	return cJSON_IsString(member) || cJSON_IsRaw(member) ? member->valuestring : NULL;
}
