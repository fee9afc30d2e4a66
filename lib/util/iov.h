/* Byte ranges within I/O vectors. A range always lies inside its vector, so no count is passed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* Describes the range in `slice`, which has room for as many entries as `iov`. Returns how many it used. */
unsigned weft_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t length);

/* Copies `length` bytes into, or out of, the vector at `offset`. */
void weft_iov_write(const struct iovec *iov, size_t offset, const void *from, size_t length);
void weft_iov_read(const struct iovec *iov, size_t offset, void *to, size_t length);
void weft_iov_zero(const struct iovec *iov, size_t offset, size_t length);

static inline size_t weft_iov_length(const struct iovec *iov, unsigned count)
{
	size_t length = 0;

	while (count)
		length += iov[--count].iov_len;
	return length;
}

/* Steps through a range piece by piece: `while (weft_iov_next(&cursor, &piece))`. */
struct weft_iov_cursor {
	const struct iovec *iov;
	size_t offset;
	size_t left;
};

static inline bool weft_iov_next(struct weft_iov_cursor *cursor, struct iovec *piece)
{
	if (!cursor->left)
		return false;
	while (cursor->offset >= cursor->iov->iov_len)
		cursor->offset -= cursor->iov++->iov_len;

	size_t available = cursor->iov->iov_len - cursor->offset;

	piece->iov_base = (char *)cursor->iov->iov_base + cursor->offset;
	piece->iov_len = available < cursor->left ? available : cursor->left;
	cursor->offset += piece->iov_len;
	cursor->left -= piece->iov_len;
	return true;
}
