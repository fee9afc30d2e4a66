/* The lines of Prometheus's text format, version 0.0.4. */
#pragma once

#include <stdint.h>

#include "rpc/buffer.h"

enum {
	WEFT_LABEL_VALUE_MAX = 255,
	WEFT_DECIMAL_SIZE = 32,
};

/* Writes the samples of one metric. Labels are pushed, and apply until they are popped. */
struct weft_samples {
	struct weft_buffer text;
	struct weft_buffer labels; /* each with a comma after it */
	const char *name;
};

void weft_samples_begin(struct weft_samples *samples, const char *name, const char *type, const char *help);
void weft_samples_clear(struct weft_samples *samples);

/*
 * The value may be any bytes. Backslashes, control characters and what is not UTF-8 show as \xNN, so
 * different values stay different. Returns what to pop to, to be rid of this label and any later ones.
 */
size_t weft_samples_push(struct weft_samples *samples, const char *label, const char *value);
size_t weft_samples_push_uint(struct weft_samples *samples, const char *label, uint64_t value);
void weft_samples_pop(struct weft_samples *samples, size_t mark);

struct weft_decimal {
	char text[WEFT_DECIMAL_SIZE];
};

struct weft_decimal weft_decimal(uint64_t value);
struct weft_decimal weft_decimal_seconds(uint64_t ns);
struct weft_decimal weft_decimal_ratio(uint64_t part, uint64_t whole); /* 0 if `whole` is */

/* `suffix` follows the metric's name. */
void weft_samples_put(struct weft_samples *samples, const char *suffix, struct weft_decimal value);

/* With one more label, for this sample alone. */
void weft_samples_put_with(struct weft_samples *samples, const char *suffix, const char *label,
			   const char *label_value, struct weft_decimal value);
