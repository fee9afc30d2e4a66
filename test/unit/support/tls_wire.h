/* A TLS stream of weft's over a wire in memory, and a peer that can seal any record at all. */
#pragma once

#include "rpc/buffer.h"
#include "sock/tls_state.h"

struct tls_wire {
	struct weft_sock plain;
	struct weft_sock *tls;
	struct weft_buffer to_weft, from_weft;
	size_t may_arrive, may_leave; /* bytes, before the wire says to wait */
	bool ended;                   /* once `to_weft` is empty */
	bool closed;                  /* by weft */
	unsigned wanted;
	struct weft_traffic_key peer_out, peer_in; /* after tls_wire_open() */
};

/* With no limits, and without `tls`. */
void tls_wire_init(struct tls_wire *wire);

/* As after a handshake, with made-up secrets. */
void tls_wire_open(struct tls_wire *wire, enum weft_hash hash, bool weft_is_client);

/* Closes `tls`, if there is one. */
void tls_wire_free(struct tls_wire *wire);

/* Replaces `tls` by a stream that is made from its exported state, which `edit` may change first. */
void tls_wire_move(struct tls_wire *wire, void (*edit)(struct weft_tls_state *state));

/* Adds a record to `to_weft`. */
void tls_wire_seal(struct tls_wire *wire, uint8_t type, const void *content, size_t length, size_t padding);

/* Takes a record from `from_weft`. Returns its type, 0 if there is no whole one, or -1 if it is unsound. */
int tls_wire_unseal(struct tls_wire *wire, struct weft_buffer *content);

/* Receives, `room` bytes at a time, until that gives nothing. Returns what the last call did. */
ssize_t tls_wire_receive_all(struct tls_wire *wire, size_t room, struct weft_buffer *data);

/* 1 MiB of bytes in which a shift shows, and whether `data` is just the first `length` of them. */
const uint8_t *tls_pattern(void);
bool tls_is_pattern(const struct weft_buffer *data, size_t length);
