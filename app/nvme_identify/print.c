#include "print.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/common.h"
#include "util/escape.h"

enum {
	LABEL_WIDTH = 34,
	TEXT_MAX = 320,
};

void print_heading(const char *format, ...)
{
	static bool is_first = true;
	va_list args;

	if (!is_first)
		putchar('\n');
	is_first = false;
	va_start(args, format);
	for (int length = vprintf(format, args), i = 0; i <= length; i++)
		putchar(i ? '=' : '\n');
	va_end(args);
	putchar('\n');
}

static void print_label(const char *label)
{
	printf("%s:%*s", label, LABEL_WIDTH - (int)strlen(label), "");
}

void print_field(const char *label, const char *format, ...)
{
	va_list args;

	print_label(label);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void print_yes_no(const char *label, bool value)
{
	print_field(label, "%s", value ? "Yes" : "No");
}

void print_text(const char *label, const char *text, size_t size)
{
	char plain[TEXT_MAX + 1], escaped[WEFT_ESCAPED_SIZE(sizeof(plain))];
	size_t length = strnlen(text, WEFT_MIN(size, TEXT_MAX));

	while (length && text[length - 1] == ' ')
		length--;
	memcpy(plain, text, length);
	plain[length] = '\0';
	weft_escape(escaped, plain);
	print_field(label, "%s", escaped);
}

void print_identifier(const char *label, const uint8_t *bytes, size_t size)
{
	if (weft_is_zero(bytes, size))
		return;
	print_label(label);
	for (size_t i = 0; i < size; i++)
		printf("%02X", bytes[i]);
	putchar('\n');
}

void print_bits(const char *label, uint32_t bits, const char *const *names, size_t count)
{
	const char *separator = "";

	print_label(label);
	for (size_t bit = 0; bit < 32; bit++) {
		if (!(bits >> bit & 1))
			continue;
		if (bit < count && names[bit])
			printf("%s%s", separator, names[bit]);
		else
			printf("%sbit %zu", separator, bit);
		separator = ", ";
	}
	puts(bits ? "" : "None");
}

void print_choice(const char *label, unsigned value, const char *const *names, size_t count)
{
	print_field(label, "%u (%s)", value, value < count && names[value] ? names[value] : "unknown");
}
