#include "wire/tcp_rx.h"

#include <errno.h>

#include "util/common.h"
#include "util/crc32c.h"
#include "util/iov.h"
#include "util/undumped.h"

int weft_tcp_rx_init(struct weft_tcp_rx *rx, enum weft_tcp_role role, uint32_t capsule_data_max)
{
	*rx = (struct weft_tcp_rx){ .terms = { .role = role, .capsule_data_max = capsule_data_max } };
	/* A header with its padding is at most UINT8_MAX long, and so is any PDU that is not a capsule. */
	rx->carry = weft_undumped_alloc(UINT8_MAX + capsule_data_max + WEFT_TCP_DIGEST_SIZE);
	return rx->carry ? 0 : -ENOMEM;
}

void weft_tcp_rx_fini(struct weft_tcp_rx *rx)
{
	weft_undumped_free(rx->carry);
}

unsigned weft_tcp_rx_prepare(struct weft_tcp_rx *rx, void *staging, size_t staging_size, struct iovec *iov)
{
	uint32_t staged = 0;
	unsigned count = 0;

	if (rx->carry_goal) {
		iov[count++] = (struct iovec){ rx->carry + rx->carried, rx->carry_goal - rx->carried };
	} else if (rx->carried) {
		staged = rx->carried;
		memcpy(staging, rx->carry, staged);
	} else if (rx->in_payload) {
		count = weft_iov_slice(iov, rx->place, rx->place_at, rx->place_end - rx->place_at);
	}
	iov[count++] = (struct iovec){ (uint8_t *)staging + staged, staging_size - staged };
	rx->at = staging;
	rx->end = rx->at + staged;
	return count;
}

void weft_tcp_rx_filled(struct weft_tcp_rx *rx, size_t bytes)
{
	uint32_t direct = 0;

	if (rx->carry_goal) {
		direct = (uint32_t)WEFT_MIN(bytes, rx->carry_goal - rx->carried);
		rx->carried += direct;
	} else if (rx->carried) {
		rx->carried = 0;
	} else if (rx->in_payload) {
		direct = (uint32_t)WEFT_MIN(bytes, rx->place_end - rx->place_at);
		rx->place_at += direct;
	}
	rx->end += bytes - direct;
}

void weft_tcp_rx_place(struct weft_tcp_rx *rx, const struct iovec *iov, uint32_t offset, uint32_t length)
{
	rx->in_payload = true;
	rx->place = iov;
	rx->place_begin = rx->place_at = offset;
	rx->place_end = offset + length;
}

static uint32_t staged_bytes(const struct weft_tcp_rx *rx)
{
	return (uint32_t)(rx->end - rx->at);
}

static enum weft_tcp_rx_event carry_over(struct weft_tcp_rx *rx, uint32_t goal)
{
	rx->carried = staged_bytes(rx);
	rx->carry_goal = goal;
	memcpy(rx->carry, rx->at, rx->carried);
	return WEFT_TCP_RX_MORE;
}

static uint32_t digest_at(const uint8_t *bytes)
{
	uint32_t digest;

	memcpy(&digest, bytes, sizeof(digest));
	return digest;
}

static enum weft_tcp_rx_event next_payload(struct weft_tcp_rx *rx, struct weft_tcp_pdu *pdu)
{
	uint32_t bytes = WEFT_MIN(staged_bytes(rx), rx->place_end - rx->place_at);

	weft_iov_write(rx->place, rx->place_at, rx->at, bytes);
	rx->place_at += bytes;
	rx->at += bytes;
	if (rx->place_at < rx->place_end)
		return WEFT_TCP_RX_MORE;
	pdu->data_corrupt = false;
	if (rx->terms.digests & WEFT_TCP_DATA_DIGEST) {
		if (staged_bytes(rx) < WEFT_TCP_DIGEST_SIZE)
			return carry_over(rx, 0);
		pdu->data_corrupt = digest_at(rx->at) != weft_crc32c_iov(rx->place, rx->place_begin,
									 rx->place_end - rx->place_begin);
		rx->at += WEFT_TCP_DIGEST_SIZE;
	}
	rx->in_payload = false;
	return WEFT_TCP_RX_PAYLOAD;
}

static enum weft_tcp_rx_event fault(struct weft_tcp_pdu *pdu, uint32_t available)
{
	uint32_t claimed = WEFT_MAX(pdu->header->hlen, sizeof(*pdu->header));

	pdu->header_bytes = WEFT_MIN(available, claimed);
	return WEFT_TCP_RX_FAULT;
}

static enum weft_tcp_rx_event deliver(const uint8_t *bytes, const struct weft_tcp_layout *layout,
				      struct weft_tcp_pdu *pdu)
{
	uint32_t hlen = pdu->header->hlen;

	if (layout->header_digest && digest_at(bytes + hlen) != weft_crc32c(bytes, hlen)) {
		pdu->fault = (struct weft_tcp_fault){ WEFT_TCP_HEADER_DIGEST_ERROR, digest_at(bytes + hlen),
						      "a PDU's header digest is wrong" };
		return fault(pdu, hlen);
	}
	bytes += layout->data_offset;
	pdu->data = bytes;
	pdu->data_length = layout->data_length;
	pdu->data_corrupt = layout->data_digest && !layout->streamed &&
			    digest_at(bytes + layout->data_length) != weft_crc32c(bytes, layout->data_length);
	return WEFT_TCP_RX_PDU;
}

enum weft_tcp_rx_event weft_tcp_rx_next(struct weft_tcp_rx *rx, struct weft_tcp_pdu *pdu)
{
	const uint8_t *bytes = rx->carry_goal ? rx->carry : rx->at;
	struct weft_tcp_layout layout;

	if (rx->in_payload)
		return next_payload(rx, pdu);
	if (rx->carried < rx->carry_goal)
		return WEFT_TCP_RX_MORE;
	if (!rx->carry_goal && staged_bytes(rx) < sizeof(*pdu->header))
		return carry_over(rx, 0);

	pdu->header = (const void *)bytes;
	if (weft_unlikely(!weft_tcp_check(pdu->header, &rx->terms, &layout, &pdu->fault)))
		return fault(pdu, rx->carry_goal ? rx->carried : staged_bytes(rx));

	uint32_t size = layout.streamed ? layout.data_offset : pdu->header->plen;

	if (rx->carry_goal)
		rx->carried = rx->carry_goal = 0;
	else if (staged_bytes(rx) >= size)
		rx->at += size;
	else
		return carry_over(rx, size);
	return deliver(bytes, &layout, pdu);
}

bool weft_tcp_rx_restore(struct weft_tcp_rx *rx, const void *bytes, size_t size)
{
	struct weft_tcp_pdu pdu;

	if (rx->in_payload && rx->place_at < rx->place_end)
		return false;
	rx->at = bytes;
	rx->end = rx->at + size;
	return weft_tcp_rx_next(rx, &pdu) == WEFT_TCP_RX_MORE;
}
