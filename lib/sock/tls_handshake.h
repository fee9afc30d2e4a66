/* What a TLS stream has only until its handshake is done. */
#pragma once

#include <openssl/ssl.h>

#include "sock/tls_stream.h"

/* In the vault. */
struct weft_tls_handshake {
	SSL *ssl;
	unsigned reads_left; /* of the stream below, in this step */
	unsigned secrets;    /* for traffic, that OpenSSL has handed over */
	struct weft_psk psk;

	/* A server's: */
	weft_tls_key_finder *find_keys;
	struct weft_psk_proof *proof;
	struct weft_bytes hello;    /* the last handshake message, in OpenSSL's buffer */
	struct weft_error *refusal; /* during a step */
};

/* NULL for lack of memory. */
BIO *weft_tls_bio_create(struct weft_tls *tls);
