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
	       tx->scratch_used + 2 * PDU_SCRATCH_MAX <= WEFT_TCP_TX_SCRATCH;
}

static uint8_t *scratch_end(struct weft_tcp_tx *tx)
{
	return tx->scratch + tx->scratch_used;
}

static void add_scratch(struct weft_tcp_tx *tx, uint32_t length)
{
	if (tx->ends_in_scratch)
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

static void add_data(struct weft_tcp_tx *tx, const struct weft_tcp_tx_data *data)
{
	tx->iov_count += weft_iov_slice(tx->iov + tx->iov_count, data->iov, data->offset, data->length);
	tx->ends_in_scratch = false;
	if (tx->format.digests & WEFT_TCP_DATA_DIGEST) {
		memcpy(scratch_end(tx), &data->digest, WEFT_TCP_DIGEST_SIZE);
		add_scratch(tx, WEFT_TCP_DIGEST_SIZE);
	}
}

void weft_tcp_tx_finish(struct weft_tcp_tx *tx, const struct weft_tcp_tx_data *data)
{
	uint8_t *bytes = scratch_end(tx);
	struct weft_tcp_header *header = (void *)bytes;
	uint8_t digests = tx->format.digests & (data ? UINT8_MAX : WEFT_TCP_HEADER_DIGEST);
	uint32_t size = header->hlen + (digests & WEFT_TCP_HEADER_DIGEST ? WEFT_TCP_DIGEST_SIZE : 0);

	if (weft_unlikely(data && tx->format.data_alignment > 4)) {
		uint32_t padded = (uint32_t)weft_round_up(size, tx->format.data_alignment);

		memset(bytes + size, 0, padded - size);
		size = padded;
	}
	header->flags |= digests;
	header->plen = size;
	if (data) {
		header->pdo = (uint8_t)size;
		header->plen += data->length + (digests & WEFT_TCP_DATA_DIGEST ? WEFT_TCP_DIGEST_SIZE : 0);
	}
	if (digests & WEFT_TCP_HEADER_DIGEST) {
		uint32_t digest = weft_crc32c(bytes, header->hlen);

		memcpy(bytes + header->hlen, &digest, sizeof(digest));
	}
	tx->bytes += header->plen;
	add_scratch(tx, size);
	if (data)
		add_data(tx, data);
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
