/*
 * Gathers NVMe/TCP PDUs into one vector for one send, for either end. Neighbouring headers share an entry,
 * and so does data that the caller has it copy. A batch holds nothing between sends, so one serves any number
 * of streams: after a short send, the caller adds the unfinished PDUs again and skips the bytes that have
 * gone.
 */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "spec/tcp.h"

enum {
	WEFT_TCP_TX_IOVS = 256,
	WEFT_TCP_TX_HEADER_BYTES = 16 << 10, /* a scratch that is enough if no data is copied */
	/* The kernel spends more on two small entries than we do on copying them into one. */
	WEFT_TCP_TX_COPY_MAX = 4 << 10,
	/* An entry that points into the scratch is shorter than this. */
	WEFT_TCP_TX_SCRATCH_ENTRY_LIMIT = 32 << 10,
};

struct weft_tcp_tx_format {
	uint8_t digests;
	uint8_t data_alignment; /* a multiple of 4, up to 128 */
};

struct weft_tcp_tx_data {
	const struct iovec *iov;
	uint32_t offset, length;
	uint32_t digest; /* the caller's to keep, so that it is computed only once */
};

struct weft_tcp_tx {
	struct weft_tcp_tx_format format;
	size_t bytes;
	unsigned iov_count;
	bool ends_in_scratch;
	uint8_t *scratch; /* these two are the owner's to set, once */
	uint32_t scratch_size, scratch_used;
	struct iovec iov[WEFT_TCP_TX_IOVS];
};

void weft_tcp_tx_begin(struct weft_tcp_tx *tx, struct weft_tcp_tx_format format);

/* Whether two more PDUs fit, one of them with data in `iov_count` pieces, or copied. */
bool weft_tcp_tx_has_room(const struct weft_tcp_tx *tx, unsigned iov_count);

/* Room for a header of `hlen` bytes, whose common part is set. Fill in all the rest, then call finish. */
void *weft_tcp_tx_header(struct weft_tcp_tx *tx, enum weft_tcp_pdu_type type, uint8_t flags, uint8_t hlen);

/* Sets the lengths and adds digests, padding and `data`, which may be NULL. */
void weft_tcp_tx_finish(struct weft_tcp_tx *tx, const struct weft_tcp_tx_data *data);

/*
 * The same, for up to WEFT_TCP_TX_COPY_MAX bytes that it copies. The digest is that of the copy, which it
 * returns, so the data may be changing. Meanwhile it prefetches as much from `next`, which may be any
 * address.
 */
const void *weft_tcp_tx_finish_copying(struct weft_tcp_tx *tx, const void *data, uint32_t length,
				       const void *next);

/* The batch without its first `skip` bytes, which are fewer than it holds. Call it once. */
const struct iovec *weft_tcp_tx_vector(struct weft_tcp_tx *tx, size_t skip, unsigned *count);
