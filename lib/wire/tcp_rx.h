/*
 * Turns a stream of bytes into checked NVMe/TCP PDUs, for either end. It does no I/O: the caller reads into
 * the vector from prepare(), reports that with filled(), and calls next() until it says WEFT_TCP_RX_MORE.
 *
 * Many small PDUs are parsed where they lie in the caller's staging buffer, which is free again after MORE,
 * so one buffer serves any number of streams. A capsule is delivered only once it is whole, and so ties up
 * nothing shared while a slow peer sends it. The payload of a data PDU is read straight into its place.
 */
#pragma once

#include <sys/uio.h>

#include "wire/tcp_check.h"

enum weft_tcp_rx_event {
	WEFT_TCP_RX_MORE,
	WEFT_TCP_RX_PDU,     /* for a data PDU, only its header: call weft_tcp_rx_place() or give up */
	WEFT_TCP_RX_PAYLOAD, /* the payload has arrived in its place */
	WEFT_TCP_RX_FAULT,   /* the stream is of no further use */
};

/* Valid until the next call. */
struct weft_tcp_pdu {
	const struct weft_tcp_header *header; /* PDU and FAULT */
	uint32_t header_bytes;                /* FAULT: how much of the header has arrived */
	const void *data;                     /* PDU, unless it is a data PDU */
	uint32_t data_length;                 /* PDU */
	bool data_corrupt;                    /* PDU and PAYLOAD: its digest was wrong */
	struct weft_tcp_fault fault;
};

struct weft_tcp_rx {
	struct weft_tcp_terms terms; /* the caller sets `digests` when the handshake is done */
	const uint8_t *at, *end;     /* staged and not yet parsed */

	/* The start of a PDU whose rest has not arrived. */
	uint8_t *carry;
	uint32_t carried;
	uint32_t carry_goal; /* its whole size; 0 until enough has arrived to tell */

	bool in_payload;
	const struct iovec *place;
	uint32_t place_begin, place_at, place_end;
};

int weft_tcp_rx_init(struct weft_tcp_rx *rx, enum weft_tcp_role role, uint32_t capsule_data_max);
void weft_tcp_rx_fini(struct weft_tcp_rx *rx);

/* `iov` has room for one entry more than any place has. `staging` is at least 16 bytes. Returns the count. */
unsigned weft_tcp_rx_prepare(struct weft_tcp_rx *rx, void *staging, size_t staging_size, struct iovec *iov);
void weft_tcp_rx_filled(struct weft_tcp_rx *rx, size_t bytes);
enum weft_tcp_rx_event weft_tcp_rx_next(struct weft_tcp_rx *rx, struct weft_tcp_pdu *pdu);

/* For a stream that another process has begun: what that had `carried`. False if no stream could have. */
bool weft_tcp_rx_restore(struct weft_tcp_rx *rx, const void *bytes, size_t size);

/* Of the payload that is arriving, if one is. */
static inline uint32_t weft_tcp_rx_payload_left(const struct weft_tcp_rx *rx)
{
	return rx->in_payload ? rx->place_end - rx->place_at : 0;
}

/* The vector is consulted afresh at each read, so its owner may move the memory in between. */
void weft_tcp_rx_place(struct weft_tcp_rx *rx, const struct iovec *iov, uint32_t offset, uint32_t length);
