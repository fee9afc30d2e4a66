/* A TLS stream as plain data, with which another process can go on: see sock/handover.h. */
#pragma once

#include "crypto/traffic_key.h"
#include "sock/sock.h"
#include "sock/tls_record.h"

/* All that a stream knows after its handshake, but for the bytes that it holds. Flags are 0 or 1. */
struct weft_tls_session {
	struct weft_traffic_key in, out;
	uint64_t sealed_bytes; /* under the key `out`, with each record's overhead */
	int32_t failure;       /* a negative errno, for good */
	uint32_t content_max;  /* of the records that we send */

	/* The peer's unfinished handshake message: as much of its header as has come, and the rest's length.
	 */
	uint32_t message_left;
	uint8_t message_header[WEFT_TLS_MESSAGE_HEADER_SIZE];
	uint8_t message_header_bytes;

	uint8_t is_client;
	uint8_t empty_records; /* in a row */
	uint8_t peer_updates;  /* it has sent a KeyUpdate, so it can take one */
	uint8_t update_asked;  /* of us, before our next data */
	uint8_t withheld;      /* the next byte that the owner offers is already in a record */
	uint8_t ended;         /* by the peer */
	uint8_t alert;         /* to close with; after a failure, close_notify stands for none */
	uint8_t in_kernel;     /* which seals what we send, and counts `out.sequence` itself */
};

struct weft_tls_state {
	uint32_t data_bytes;   /* checked and decrypted, but not yet received by the owner */
	uint32_t input_bytes;  /* of records that have yet to be opened */
	uint32_t output_bytes; /* of records that have yet to be sent */
	struct weft_tls_session session;
	uint8_t bytes[]; /* those three, in that order */
};

static inline size_t weft_tls_state_size(const struct weft_tls_state *state)
{
	return sizeof(*state) + state->data_bytes + state->input_bytes + state->output_bytes;
}

/*
 * Of a stream whose handshake is done. It holds keys, so free it with weft_vault_free(). NULL for lack of
 * memory. Only one stream may ever go on from a state: two would use the same nonces.
 */
struct weft_tls_state *weft_tls_export(struct weft_sock *sock);

/* Frees a stopped stream without a word to the peer, and returns the one below, whose owner is then unset. */
struct weft_sock *weft_tls_unwrap(struct weft_sock *sock);

/* Takes over a stream that is not started, even if it fails, which it does with NULL. */
struct weft_sock *weft_tls_import(struct weft_sock *plain, const struct weft_tls_state *state, size_t size,
				  struct weft_error *error);
