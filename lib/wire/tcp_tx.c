#include "wire/tcp_tx.h"

#include "util/common.h"
#include "util/crc32c.h"
#include "util/iov.h"

enum {
	PDU_SCRATCH_MAX = UINT8_MAX + WEFT_TCP_DIGEST_SIZE
};

void weft_tcp_tx_begin(struct weft_tcp_tx *tx, struct weft_tcp_tx_format format)
{
	tx->format = format;
	tx->bytes = 0;
	tx->iov_count = 0;
	tx->ends_in_scratch = false;
	tx->scratch_used = 0;
}

bool weft_tcp_tx_has_room(const struct weft_tcp_tx *tx, unsigned iov_count)
{
	return tx->iov_count + iov_count + 2 <= WEFT_TCP_TX_IOVS &&
	       tx->scratch_used + 2 * PDU_SCRATCH_MAX + WEFT_TCP_TX_COPY_MAX <= tx->scratch_size;
}

static uint8_t *scratch_end(struct weft_tcp_tx *tx)
{
	return tx->scratch + tx->scratch_used;
}

static void add_scratch(struct weft_tcp_tx *tx, uint32_t length)
{
	if (tx->ends_in_scratch &&
	    tx->iov[tx->iov_count - 1].iov_len + length < WEFT_TCP_TX_SCRATCH_ENTRY_LIMIT)
		tx->iov[tx->iov_count - 1].iov_len += length;
	else
		tx->iov[tx->iov_count++] = (struct iovec){ scratch_end(tx), length };
	tx->ends_in_scratch = true;
	tx->scratch_used += length;
}

void *weft_tcp_tx_header(struct weft_tcp_tx *tx, enum weft_tcp_pdu_type type, uint8_t flags, uint8_t hlen)
{
	struct weft_tcp_header *header = (void *)scratch_end(tx);

	*header = (struct weft_tcp_header){ .type = type, .flags = flags, .hlen = hlen };
	return header;
}

static bool has_data_digest(const struct weft_tcp_tx *tx)
{
	return tx->format.digests & WEFT_TCP_DATA_DIGEST;
}

static void add_digest(struct weft_tcp_tx *tx, uint32_t digest)
{
	memcpy(scratch_end(tx), &digest, sizeof(digest));
	add_scratch(tx, sizeof(digest));
}

static void finish_header(struct weft_tcp_tx *tx, bool has_data, uint32_t data_length)
{
	uint8_t *bytes = scratch_end(tx);
	struct weft_tcp_header *header = (void *)bytes;
	uint8_t digests = tx->format.digests & (has_data ? UINT8_MAX : WEFT_TCP_HEADER_DIGEST);
	uint32_t size = header->hlen + (digests & WEFT_TCP_HEADER_DIGEST ? WEFT_TCP_DIGEST_SIZE : 0);

	if (weft_unlikely(has_data && tx->format.data_alignment > 4)) {
		uint32_t padded = (uint32_t)weft_round_up(size, tx->format.data_alignment);

		memset(bytes + size, 0, padded - size);
		size = padded;
	}
	header->flags |= digests;
	header->plen = size;
	if (has_data) {
		header->pdo = (uint8_t)size;
		header->plen += data_length + (has_data_digest(tx) ? WEFT_TCP_DIGEST_SIZE : 0);
	}
	if (digests & WEFT_TCP_HEADER_DIGEST) {
		uint32_t digest = weft_crc32c(bytes, header->hlen);

		memcpy(bytes + header->hlen, &digest, sizeof(digest));
	}
	tx->bytes += header->plen;
	add_scratch(tx, size);
}

void weft_tcp_tx_finish(struct weft_tcp_tx *tx, const struct weft_tcp_tx_data *data)
{
	finish_header(tx, data, data ? data->length : 0);
	if (!data)
		return;
	tx->iov_count += weft_iov_slice(tx->iov + tx->iov_count, data->iov, data->offset, data->length);
	tx->ends_in_scratch = false;
	if (has_data_digest(tx))
		add_digest(tx, data->digest);
}

/* A disk's blocks are seldom in the cache, and each is too short for the CPU's own prefetcher. */
static void copy_and_prefetch(uint8_t *to, const uint8_t *from, uint32_t length, const uint8_t *next)
{
	uint32_t at = 0;

	for (; at + WEFT_CACHE_LINE <= length; at += WEFT_CACHE_LINE) {
		__builtin_prefetch(next + at);
		memcpy(to + at, from + at, WEFT_CACHE_LINE);
	}
	if (at < length)
		memcpy(to + at, from + at, length - at);
}

const void *weft_tcp_tx_finish_copying(struct weft_tcp_tx *tx, const void *data, uint32_t length,
				       const void *next)
{
	finish_header(tx, true, length);

	uint8_t *copy = scratch_end(tx);

	copy_and_prefetch(copy, data, length, next);
	add_scratch(tx, length);
	if (has_data_digest(tx))
		add_digest(tx, weft_crc32c(copy, length));
	return copy;
}

const struct iovec *weft_tcp_tx_vector(struct weft_tcp_tx *tx, size_t skip, unsigned *count)
{
	struct iovec *iov = tx->iov;

	while (skip >= iov->iov_len)
		skip -= iov++->iov_len;
	iov->iov_base = (uint8_t *)iov->iov_base + skip;
	iov->iov_len -= skip;
	*count = tx->iov_count - (unsigned)(iov - tx->iov);
	return iov;
}
