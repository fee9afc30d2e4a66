#include "mgmt/metrics/samples.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/clock.h"
#include "util/common.h"
#include "util/escape.h"

void weft_samples_begin(struct weft_samples *samples, const char *name, const char *type, const char *help)
{
	const char *const words[] = { "# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n" };

	samples->name = name;
	for (size_t i = 0; i < WEFT_COUNT_OF(words); i++)
		weft_buffer_append_text(&samples->text, words[i]);
}

void weft_samples_clear(struct weft_samples *samples)
{
	weft_buffer_clear(&samples->text);
	weft_buffer_clear(&samples->labels);
}

/* The format's own escapes, on top of ours. */
static void append_quoted(struct weft_buffer *out, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "\\\"");

		weft_buffer_append(out, text, plain);
		text += plain;
		if (*text)
			weft_buffer_append(out, (const char[]){ '\\', *text++ }, 2);
	}
}

static void append_value(struct weft_buffer *out, const char *value)
{
	char copy[WEFT_LABEL_VALUE_MAX + 1], escaped[WEFT_ESCAPED_SIZE(sizeof(copy))];

	*(char *)mempcpy(copy, value, strnlen(value, WEFT_LABEL_VALUE_MAX)) = '\0';
	for (char *rest = copy; rest;) {
		weft_escape(escaped, strsep(&rest, "\\"));
		append_quoted(out, escaped);
		if (rest)
			append_quoted(out, "\\x5c");
	}
}

size_t weft_samples_push(struct weft_samples *samples, const char *label, const char *value)
{
	size_t mark = samples->labels.size;

	weft_buffer_append_text(&samples->labels, label);
	weft_buffer_append_text(&samples->labels, "=\"");
	append_value(&samples->labels, value);
	weft_buffer_append_text(&samples->labels, "\",");
	samples->text.failed |= samples->labels.failed;
	return mark;
}

size_t weft_samples_push_uint(struct weft_samples *samples, const char *label, uint64_t value)
{
	return weft_samples_push(samples, label, weft_decimal(value).text);
}

void weft_samples_pop(struct weft_samples *samples, size_t mark)
{
	samples->labels.size = mark;
}

struct weft_decimal weft_decimal(uint64_t value)
{
	struct weft_decimal decimal;

	snprintf(decimal.text, sizeof(decimal.text), "%" PRIu64, value);
	return decimal;
}

struct weft_decimal weft_decimal_seconds(uint64_t ns)
{
	struct weft_decimal decimal;
	int length = snprintf(decimal.text, sizeof(decimal.text), "%" PRIu64 ".%09" PRIu64,
			      ns / WEFT_NS_PER_SEC, ns % WEFT_NS_PER_SEC);

	while (decimal.text[length - 1] == '0')
		length--;
	decimal.text[length - (decimal.text[length - 1] == '.')] = '\0';
	return decimal;
}

struct weft_decimal weft_decimal_ratio(uint64_t part, uint64_t whole)
{
	struct weft_decimal decimal;

	snprintf(decimal.text, sizeof(decimal.text), "%.6g", whole ? (double)part / (double)whole : 0);
	return decimal;
}

void weft_samples_put(struct weft_samples *samples, const char *suffix, struct weft_decimal value)
{
	struct weft_buffer *out = &samples->text;

	weft_buffer_append_text(out, samples->name);
	weft_buffer_append_text(out, suffix);
	if (samples->labels.size) {
		weft_buffer_append_text(out, "{");
		weft_buffer_append(out, samples->labels.data, samples->labels.size - 1);
		weft_buffer_append_text(out, "}");
	}
	weft_buffer_append_text(out, " ");
	weft_buffer_append_text(out, value.text);
	weft_buffer_append_text(out, "\n");
}

void weft_samples_put_with(struct weft_samples *samples, const char *suffix, const char *label,
			   const char *label_value, struct weft_decimal value)
{
	size_t mark = weft_samples_push(samples, label, label_value);

	weft_samples_put(samples, suffix, value);
	weft_samples_pop(samples, mark);
}
