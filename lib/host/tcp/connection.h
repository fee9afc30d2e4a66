/* One NVMe/TCP queue pair, for the files of this transport. */
#pragma once

#include "host/fabrics.h"
#include "sock/sock.h"
#include "wire/tcp_rx.h"
#include "wire/tcp_tx.h"

enum {
	WEFT_HOST_TCP_STAGING_SIZE = 256 << 10,
	WEFT_HOST_TCP_BULK_READ = 32 << 10,
};

enum weft_host_tcp_due {
	WEFT_HOST_TCP_NOTHING_DUE,
	WEFT_HOST_TCP_CAPSULE_DUE,
	WEFT_HOST_TCP_DATA_DUE,
};

/* How far a tracker's command has got on the wire. */
struct weft_host_tcp_command {
	struct weft_list link; /* among the sends, while something is due */
	const struct weft_host_tracker *tracker;
	uint64_t gone_at;   /* where in the stream its latest PDU ends */
	uint32_t moved;     /* its data that has arrived, or has been put in PDUs */
	uint32_t solicited; /* where the latest R2T ends */
	uint16_t tag;       /* of that R2T */
	uint8_t due;
	uint8_t direction;
	bool corrupt;
};

struct weft_host_tcp {
	struct weft_host_qpair qpair;
	struct weft_sock *sock;
	struct weft_host_tcp_command *commands; /* one for each tracker */
	bool greeted;
	uint32_t capsule_room;
	uint32_t data_pdu_max;

	struct weft_tcp_rx rx;
	void *staging;
	struct weft_host_tracker *receiving; /* whose C2HData payload is arriving */
	bool payload_completes;
	bool readable; /* the watch has said so since the last poll */
	uint32_t bulk_reads;

	struct weft_list sends;
	uint64_t sent_bytes;  /* since the connection began */
	struct iovec *unsent; /* what is left of the batch */
	unsigned unsent_count;
	bool blocked; /* the socket is full */
	struct weft_tcp_tx_format tx_format;
	struct weft_tcp_tx tx;
	uint8_t headers[WEFT_TCP_TX_HEADER_BYTES];
};

static inline struct weft_host_tcp *weft_host_tcp_of(struct weft_host_qpair *qpair)
{
	return weft_container_of(qpair, struct weft_host_tcp, qpair);
}

static inline struct weft_host_tcp_command *weft_host_tcp_command_of(const struct weft_host_tcp *tcp,
								     const struct weft_host_tracker *tracker)
{
	return &tcp->commands[weft_host_tracker_index(tracker->cid)];
}

static inline bool weft_host_tcp_is_bulk_read(const struct weft_host_tcp_command *command)
{
	return command->tracker->length >= WEFT_HOST_TCP_BULK_READ &&
	       command->direction == WEFT_NVME_CTRLR_TO_HOST;
}

/* connection.c */
void weft_host_tcp_set_blocked(struct weft_host_tcp *tcp, bool blocked);
void weft_host_tcp_lost(struct weft_host_tcp *tcp, int status); /* 0 for the end of the stream */

/* secure.c: a stream whose TLS handshake is done. May block. */
struct weft_sock *weft_host_tcp_connect_securely(struct weft_host_ctrlr *ctrlr, uint16_t qid,
						 struct weft_error *error);

/* receive.c */
bool weft_host_tcp_poll(struct weft_host_qpair *qpair);

/* send.c */
void weft_host_tcp_greet(struct weft_host_tcp *tcp, uint8_t digests);
void weft_host_tcp_submit(struct weft_host_qpair *qpair, const struct weft_host_tracker *tracker);
void weft_host_tcp_flush(struct weft_host_qpair *qpair);

/* Tells the target what it did wrong, and fails the queue pair. */
void weft_host_tcp_terminate(struct weft_host_tcp *tcp, struct weft_tcp_fault fault, const void *header,
			     uint32_t header_bytes);
