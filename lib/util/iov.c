#include "util/iov.h"

#include <string.h>

unsigned weft_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t length)
{
	struct weft_iov_cursor cursor = { iov, offset, length };
	unsigned count = 0;

	while (weft_iov_next(&cursor, &slice[count]))
		count++;
	return count;
}

void weft_iov_write(const struct iovec *iov, size_t offset, const void *from, size_t length)
{
	struct weft_iov_cursor cursor = { iov, offset, length };
	struct iovec piece;

	for (const char *at = from; weft_iov_next(&cursor, &piece); at += piece.iov_len)
		memcpy(piece.iov_base, at, piece.iov_len);
}

void weft_iov_read(const struct iovec *iov, size_t offset, void *to, size_t length)
{
	struct weft_iov_cursor cursor = { iov, offset, length };
	struct iovec piece;

	for (char *at = to; weft_iov_next(&cursor, &piece); at += piece.iov_len)
		memcpy(at, piece.iov_base, piece.iov_len);
}

void weft_iov_zero(const struct iovec *iov, size_t offset, size_t length)
{
	struct weft_iov_cursor cursor = { iov, offset, length };
	struct iovec piece;

	while (weft_iov_next(&cursor, &piece))
		memset(piece.iov_base, 0, piece.iov_len);
}
