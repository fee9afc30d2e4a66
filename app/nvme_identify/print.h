/* Lines of the form "Label: value", under headings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void print_heading(const char *format, ...) __attribute__((format(printf, 1, 2)));
void print_field(const char *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
void print_yes_no(const char *label, bool value);

/* A device's text of up to 320 bytes, which need not end in a NUL: unpadded and escaped. */
void print_text(const char *label, const char *text, size_t size);

/* Prints nothing for one that is all zeroes. */
void print_identifier(const char *label, const uint8_t *bytes, size_t size);

/* `names` has one for each bit from the lowest, or NULL. */
void print_bits(const char *label, uint32_t bits, const char *const *names, size_t count);

/* `names` is indexed by value, and may have gaps. */
void print_choice(const char *label, unsigned value, const char *const *names, size_t count);
