#include "rpc/buffer.h"

#include "util/common.h"

enum {
	FIRST_CAPACITY = 256
};

/* A request or a file may have had a key in it. */
static void release(struct weft_buffer *buffer)
{
	if (buffer->data)
		explicit_bzero(buffer->data, buffer->size);
	free(buffer->data);
}

static bool grow(struct weft_buffer *buffer, size_t extra)
{
	if (extra > WEFT_BUFFER_MAX - buffer->size)
		return false;

	size_t capacity = buffer->capacity ? buffer->capacity : FIRST_CAPACITY;

	while (capacity < buffer->size + extra)
		capacity *= 2;

	char *data = malloc(capacity);

	if (!data)
		return false;
	if (buffer->data)
		memcpy(data, buffer->data, buffer->size);
	release(buffer);
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

char *weft_buffer_reserve(struct weft_buffer *buffer, size_t size)
{
	if (!buffer->failed && (!buffer->data || size > buffer->capacity - buffer->size))
		buffer->failed = !grow(buffer, size);
	return buffer->failed ? NULL : buffer->data + buffer->size;
}

void weft_buffer_append(struct weft_buffer *buffer, const void *bytes, size_t size)
{
	char *room = size ? weft_buffer_reserve(buffer, size) : NULL;

	if (room) {
		memcpy(room, bytes, size);
		buffer->size += size;
	}
}

void weft_buffer_append_text(struct weft_buffer *buffer, const char *text)
{
	weft_buffer_append(buffer, text, strlen(text));
}

void weft_buffer_move(struct weft_buffer *to, struct weft_buffer *from)
{
	if (!to->data && !to->failed) {
		*to = *from;
		*from = (struct weft_buffer){ 0 };
		return;
	}
	to->failed |= from->failed;
	weft_buffer_append(to, from->data, from->size);
	weft_buffer_clear(from);
}

void weft_buffer_drop_front(struct weft_buffer *buffer, size_t size)
{
	if (size == 0)
		return;
	buffer->size -= size;
	memmove(buffer->data, buffer->data + size, buffer->size);
	explicit_bzero(buffer->data + buffer->size, size);
}

void weft_buffer_clear(struct weft_buffer *buffer)
{
	release(buffer);
	*buffer = (struct weft_buffer){ 0 };
}
