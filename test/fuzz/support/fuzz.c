#include "fuzz.h"

#include <stdarg.h>
#include <stdio.h>

#include "confine.h"
#include "util/log.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((weak)) void fuzz_start(void)
{
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	confine();
	weft_log_set_level(WEFT_LOG_STDERR, getenv("WEFT_FUZZ_LOG") ? WEFT_LOG_DEBUG : WEFT_LOG_DISABLED);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	fuzz_start();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one(&(struct input){ data, size });
	return 0;
}

void fuzz_fail(const char *format, ...)
{
	va_list args;

	fputs("broken invariant: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

void require_cause(const struct weft_error *error)
{
	const size_t shortest = sizeof("x is empty") - 1;

	REQUIRE(error->code < 0, "an error has the code %d", error->code);
	REQUIRE(strlen(error->text) >= shortest, "error %d names no cause: '%s'", error->code, error->text);
}

void take_bytes(struct input *input, void *bytes, size_t size)
{
	size_t taken = WEFT_MIN(size, input->left);

	memset(bytes, 0, size);
	if (!taken)
		return;
	memcpy(bytes, input->at, taken);
	input->at += taken;
	input->left -= taken;
}

uint8_t take_u8(struct input *input)
{
	if (!input->left)
		return 0;
	input->left--;
	return *input->at++;
}

uint16_t take_u16(struct input *input)
{
	uint16_t low = take_u8(input);

	return low | take_u8(input) << 8;
}

bool take_rarely(struct input *input)
{
	return take_u8(input) >> 4 == 0xe;
}

bool spoil(struct input *input, void *bytes, size_t size)
{
	enum {
		FIRST_THAT_SPOILS = 0xc0,
		WIDTH_MAX = 8
	};
	uint8_t choice = take_u8(input);

	if (choice < FIRST_THAT_SPOILS || !size)
		return false;
	for (unsigned places = choice % 4 + 1; places; places--) {
		size_t offset = (size > UINT8_MAX ? take_u16(input) : take_u8(input)) % size;
		size_t width = take_u8(input) % WIDTH_MAX + 1U;

		take_bytes(input, (uint8_t *)bytes + offset, WEFT_MIN(width, size - offset));
	}
	return true;
}

char *take_text(struct input *input)
{
	char *text = strndup((const char *)input->at, input->left);

	REQUIRE(text, "out of memory");
	input->left -= strlen(text);
	input->at += strlen(text);
	take_u8(input);
	return text;
}
