#include "util/crc32c.h"

#include <isa-l/crc.h>

#include "util/iov.h"

/* ISA-L inverts neither the seed nor the result. */
uint32_t weft_crc32c(const void *data, size_t length)
{
	return ~crc32_iscsi((unsigned char *)data, (int)length, UINT32_MAX);
}

uint32_t weft_crc32c_iov(const struct iovec *iov, size_t offset, size_t length)
{
	struct weft_iov_cursor cursor = { iov, offset, length };
	uint32_t crc = UINT32_MAX;
	struct iovec piece;

	while (weft_iov_next(&cursor, &piece))
		crc = crc32_iscsi(piece.iov_base, (int)piece.iov_len, crc);
	return ~crc;
}
