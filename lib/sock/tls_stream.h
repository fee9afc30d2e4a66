/* What the files of the TLS stream share. */
#pragma once

#include "sock/tls.h"
#include "sock/tls_scratch.h"
#include "sock/tls_state.h"
#include "util/common.h"
#include "weft/list.h"

/* Bytes that wait for a later call. Between calls, there is a block only while there are some. */
struct weft_tls_held {
	uint8_t *block;
	uint32_t begin, end;
	enum weft_tls_block kind;
};

struct weft_tls {
	struct weft_sock sock;
	struct weft_sock *plain;
	struct weft_tls_session *session;         /* in the vault */
	struct weft_tls_handshake *handshake;     /* until it is done */
	struct weft_tls_held data, input, output; /* as in struct weft_tls_state */

	unsigned wanted, watched; /* by the owner, and of the stream below */
	bool has_input;           /* that we have taken in, so the stream below says nothing of it */
	bool peer_pads;           /* a guess, from its last record */
	char fault[80];
};

static inline struct weft_tls *weft_tls_of(struct weft_sock *sock)
{
	return weft_container_of(sock, struct weft_tls, sock);
}

static inline uint32_t weft_tls_held_bytes(const struct weft_tls_held *held)
{
	return held->end - held->begin;
}

/* False for lack of memory. */
static inline bool weft_tls_held_reserve(struct weft_tls_held *held)
{
	held->block = held->block ?: weft_tls_block_take(held->kind);
	return held->block;
}

static inline void weft_tls_held_release(struct weft_tls_held *held)
{
	if (held->block)
		weft_tls_block_give(held->kind, held->block);
	*held = (struct weft_tls_held){ .kind = held->kind };
}

/* tls_stream.c */
bool weft_sock_is_tls(const struct weft_sock *sock);
/* Takes over `plain`, even if it fails. */
struct weft_tls *weft_tls_create(struct weft_sock *plain);
/* Each ends the stream for good, unless it has failed already, and returns false. */
bool weft_tls_fail(struct weft_tls *tls, int status, enum weft_tls_alert alert, const char *fault);
bool weft_tls_refuse(struct weft_tls *tls, enum weft_tls_alert alert,
		     const char *fault); /* the peer's doing */
bool weft_tls_fail_for_memory(struct weft_tls *tls);
bool weft_tls_fail_below(struct weft_tls *tls, int status);

/* tls_handshake.c */
void weft_tls_handshake_free(struct weft_tls *tls);

/* tls_receive.c */
ssize_t weft_tls_receive(struct weft_tls *tls, const struct iovec *iov, unsigned count);
bool weft_tls_has_input(const struct weft_tls *tls);

/* tls_control.c: takes a record that is not plain data, or says whether one of data may come now. */
bool weft_tls_take_control(struct weft_tls *tls, uint8_t type, const uint8_t *content, size_t length);
bool weft_tls_admit_data(struct weft_tls *tls, size_t length);

/* tls_send.c */
ssize_t weft_tls_send(struct weft_sock *sock, const struct iovec *iov, unsigned count);
/* Says whether all records have gone. */
bool weft_tls_drain(struct weft_tls *tls);
/* The session's alert, if the stream below has room for it. */
void weft_tls_send_alert(struct weft_tls *tls);

/* tls_kernel.c */
int weft_tls_kernel_set_key(struct weft_tls *tls);
/* False if the stream has failed, or has no room yet. */
bool weft_tls_kernel_send_control(struct weft_tls *tls, enum weft_tls_content type,
				  const struct iovec *content);
