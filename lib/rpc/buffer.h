/* Bytes that grow. A failure sticks, so a caller appends freely and checks once at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	WEFT_BUFFER_MAX = 256 << 20
};

/* Starts out zeroed. */
struct weft_buffer {
	char *data;
	size_t size, capacity;
	bool failed; /* out of memory, or past WEFT_BUFFER_MAX */
};

/* Room for `size` more bytes, or NULL. The caller adds what it has used to `buffer->size`. */
char *weft_buffer_reserve(struct weft_buffer *buffer, size_t size);

void weft_buffer_append(struct weft_buffer *buffer, const void *bytes, size_t size);
void weft_buffer_append_text(struct weft_buffer *buffer, const char *text);

/* Moves all of `from`, and its failure, to the end of `to`. */
void weft_buffer_move(struct weft_buffer *to, struct weft_buffer *from);

void weft_buffer_drop_front(struct weft_buffer *buffer, size_t size);

/* Frees the memory and leaves the buffer as new. */
void weft_buffer_clear(struct weft_buffer *buffer);
