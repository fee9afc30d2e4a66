/* What the two files of the TLS stream share. */
#pragma once

#include <openssl/ssl.h>

#include "sock/tls.h"
#include "weft/list.h"

enum {
	WEFT_TLS_RECORD_MAX = 16 << 10,
	WEFT_TLS_RECORDS_PER_CALL = 4, /* to the stream below */
	WEFT_TLS_READS_MAX = 16,       /* or a peer could keep OpenSSL busy with records that hold no data */
	WEFT_TLS_BUFFER_SIZE = WEFT_TLS_RECORDS_PER_CALL * (WEFT_TLS_RECORD_MAX + 256),
};

struct weft_tls {
	struct weft_sock sock;
	struct weft_sock *plain;
	SSL *ssl;
	int failure; /* a negative errno, for good */
	bool ended;  /* by the peer */
	bool established;

	unsigned wanted, watched; /* by the owner, and of the stream below */
	bool has_input;           /* that OpenSSL has taken in, so the stream below says nothing of it */
	unsigned reads_left;      /* of the stream below, in this call */
	bool withheld;            /* the next byte that the owner offers is already in a record */

	uint8_t *record; /* in the vault: the data of the next one */
	uint8_t *output; /* records on their way out */
	uint32_t output_begin, output_end;

	struct weft_psk *psk; /* in the vault */
	struct weft_psk_proof proof;
	weft_tls_key_finder *find_keys;
	struct weft_bytes hello;    /* the last handshake message, in OpenSSL's buffer */
	struct weft_error *refusal; /* during a step of the handshake */
};

static inline struct weft_tls *weft_tls_of(struct weft_sock *sock)
{
	return weft_container_of(sock, struct weft_tls, sock);
}

/* Takes over `plain`, even if it fails, as it does if `context` is NULL. */
struct weft_tls *weft_tls_create(struct weft_sock *plain, SSL_CTX *context);

/* Says whether all records have gone. */
bool weft_tls_drain(struct weft_tls *tls);
