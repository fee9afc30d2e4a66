/* Why a control call failed: a code for programs and a sentence for people. */
#pragma once

struct weft_error {
	int code;       /* negative errno */
	char text[768]; /* names the cause and, where there is one, the cure; no final full stop */
};

/* Fills `error` and returns `code`, so that a caller can write `return weft_fail(...)`. */
int weft_fail(struct weft_error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
