/* What every fuzzer has: its entry points, its input, and a way to say that an invariant is broken. */
#pragma once

#include "util/common.h"
#include "weft/error.h"

/* Reads as zeroes past its end, so zero should always stand for the ordinary choice. */
struct input {
	const uint8_t *at;
	size_t left;
};

/* Each fuzzer defines the second, and the first if it keeps anything from one input to the next. */
void fuzz_start(void);
void fuzz_one(struct input *input);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : fuzz_fail(__VA_ARGS__))
_Noreturn void fuzz_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The error has a code and a sentence. */
void require_cause(const struct weft_error *error);

uint8_t take_u8(struct input *input);
uint16_t take_u16(struct input *input);
void take_bytes(struct input *input, void *bytes, size_t size);

#define TAKE_ONE_OF(input, array) ((array)[take_u8(input) % WEFT_COUNT_OF(array)])

/* True for one value in sixteen. */
bool take_rarely(struct input *input);

/* Overwrites a few places in something well-formed, or more often none. Says whether it did. */
bool spoil(struct input *input, void *bytes, size_t size);

/* Up to the next NUL, in memory of exactly that size, which the caller frees. */
char *take_text(struct input *input);
