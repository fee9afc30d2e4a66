/* One NVMe/TCP connection, for the files of this transport. Everything here runs on its reactor. */
#pragma once

#include "crypto/psk.h"
#include "sock/sock.h"
#include "target/queue/stall.h"
#include "target/queue/transport.h"
#include "wire/tcp_rx.h"
#include "wire/tcp_tx.h"

enum {
	WEFT_TCP_STAGING_SIZE = 256 << 10,
	WEFT_TCP_BATCH_SCRATCH_SIZE = 260 << 10, /* headers, and the data of small reads */
	/*
	 * Responses in one send. Fewer cost more system calls; more leave the host idle while we gather them.
	 * This many reads of 4 KiB just fill three of the kernel's largest packets.
	 */
	WEFT_TCP_SEND_BATCH = 46,
	WEFT_TCP_SEND_BYTES_MAX = 1 << 20, /* a batch ends with the request that passes this */
	WEFT_TCP_ZEROCOPY_MAX = 256,       /* responses that are sent, but still in the socket's hands */
};

/* What a reactor's connections share. No part holds anything from one call to the next. */
struct weft_tcp_scratch {
	_Alignas(WEFT_CACHE_LINE) uint8_t staging[WEFT_TCP_STAGING_SIZE];
	uint8_t batch[WEFT_TCP_BATCH_SCRATCH_SIZE];
	struct weft_tcp_tx tx;
};

struct weft_tcp_request {
	struct weft_request request;
	uint32_t wire_bytes; /* of the PDUs that it is waiting to send */
	union {
		uint32_t data_digest;
		uint32_t copied_to; /* instead, if the batch copies its data: where in the scratch */
	};
	uint32_t received;
	uint32_t zerocopy_sequence; /* if `exposed`: of the last send that held any of its data */
	uint16_t sqhd;
	bool solicited; /* its R2T has gone */
	bool corrupt;
};

struct weft_tcp_connection {
	struct weft_queue queue;
	struct weft_sock *sock; /* NULL once disconnected */
	struct weft_tcp_scratch *scratch;
	bool greeted;
	bool is_started; /* its socket */

	struct weft_tcp_rx rx;
	struct weft_tcp_request *receiving; /* whose H2CData payload is arriving */
	uint32_t fetches, bulk_fetches;     /* requests that need data, and those of them that need much */

	struct weft_tcp_tx_format tx_format;
	struct weft_list sends; /* requests with an R2T or a response to go */
	uint32_t send_count;
	uint32_t sent_bytes; /* of the first of them */
	bool blocked;        /* the socket is full */
	struct weft_task flush;
	struct weft_list
		zerocopy_sends; /* those that are sent, in order, until the socket lets go of their data */
	struct weft_sock *abandoned; /* `sock` after the disconnection, until it has */
	struct weft_timer close_timer;

	struct weft_psk_proof psk[]; /* one, with TLS */
};

static inline struct weft_tcp_connection *weft_tcp_connection_of(struct weft_queue *queue)
{
	return weft_container_of(queue, struct weft_tcp_connection, queue);
}

static inline struct weft_tcp_request *weft_tcp_request_of(struct weft_request *request)
{
	return weft_container_of(request, struct weft_tcp_request, request);
}

/* connection.c */
/* In admin context. Takes `sock`, and a copy of what its TLS handshake proved, if it had one. */
int weft_tcp_admit(const struct weft_port *port, struct weft_sock *sock, const struct weft_psk_proof *psk);
/* For that, or a predecessor's. NULL if there is no memory, and `sock` is then still the caller's. */
struct weft_tcp_connection *weft_tcp_connection_create(const struct weft_transport *transport,
						       struct weft_sock *sock,
						       const struct weft_psk_proof *psk);
void weft_tcp_adopt(struct weft_queue *queue);
void weft_tcp_stop_input(struct weft_queue *queue);
void weft_tcp_disconnect(struct weft_queue *queue);
void weft_tcp_free(struct weft_queue *queue);
void weft_tcp_set_blocked(struct weft_tcp_connection *connection, bool blocked);
unsigned weft_tcp_owed(const struct weft_queue *queue);
void weft_tcp_fail(struct weft_tcp_connection *connection, int status);

void weft_tcp_use_scratch(struct weft_tcp_connection *connection);
void weft_tcp_park(struct weft_queue *queue);
unsigned weft_tcp_unparked_waits(struct weft_queue *queue);
void weft_tcp_freeze(struct weft_queue *queue);
void weft_tcp_resume(struct weft_queue *queue);

/* handover.c */
void weft_tcp_pack(struct weft_queue *queue, struct weft_parcel *out);
struct weft_queue *weft_tcp_unpack(const struct weft_transport *transport, struct weft_note note,
				   const struct weft_psk_proof *psk, struct weft_error *error);
int weft_tcp_unpack_progress(struct weft_queue *queue, struct weft_note note, struct weft_error *error);

/* receive.c */
void weft_tcp_agree(struct weft_tcp_connection *connection, struct weft_tcp_tx_format format);
void weft_tcp_count_fetch(struct weft_tcp_connection *connection, const struct weft_request *request);
void weft_tcp_receive(struct weft_tcp_connection *connection);
uint16_t weft_tcp_parse_sgl(struct weft_request *request, const struct weft_capsule *capsule);
void weft_tcp_fetch_data(struct weft_request *request);
bool weft_tcp_is_filling(const struct weft_request *request);

/* zerocopy.c */
bool weft_tcp_may_zerocopy(const struct weft_tcp_connection *connection);
void weft_tcp_note_zerocopy(struct weft_tcp_connection *connection,
			    size_t bytes); /* from the first request */
void weft_tcp_keep_until_sent(struct weft_tcp_connection *connection, struct weft_request *request);
void weft_tcp_release_sent(struct weft_tcp_connection *connection);

/* send.c */
void weft_tcp_respond(struct weft_request *request);
void weft_tcp_enqueue(struct weft_tcp_connection *connection, struct weft_request *request);
void weft_tcp_flush(struct weft_tcp_connection *connection);
void weft_tcp_take_data_digest(struct weft_tcp_connection *connection, struct weft_request *response);
uint32_t weft_tcp_first_send_bytes(struct weft_tcp_connection *connection);
void weft_tcp_send_handshake(struct weft_tcp_connection *connection);

/* Tells the host what it did wrong, and breaks the connection. */
void weft_tcp_terminate(struct weft_tcp_connection *connection, struct weft_tcp_fault fault,
			const void *header, uint32_t header_bytes);
