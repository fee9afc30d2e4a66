/*
 * TLS 1.3 with a pre-shared key, as a stream on top of a posix one. It knows no certificates, so a handshake
 * succeeds only with a peer that has the key. Nothing may be sent or received before then. OpenSSL makes the
 * handshake, and the records after it are weft's own work.
 */
#pragma once

#include "crypto/psk.h"
#include "sock/sock.h"

/* The secrets that a client may have. */
struct weft_tls_choices {
	unsigned count;
	struct weft_secret secrets[WEFT_PSK_CHOICES_MAX];
};

/* Adds to `choices`. If there is none, or one is missing, fails with the reason: -EAGAIN if it may yet come.
 */
typedef int weft_tls_key_finder(const struct weft_psk_parties *parties, struct weft_tls_choices *choices,
				struct weft_error *error);

/* Each takes over a stream that is not started, even if it fails. NULL for lack of memory. */
struct weft_sock *weft_tls_client(struct weft_sock *plain, const struct weft_psk *psk);
/* The handshake fills `proof`, which means nothing until that is done. */
struct weft_sock *weft_tls_server(struct weft_sock *plain, weft_tls_key_finder *find_keys,
				  struct weft_psk_proof *proof);

/*
 * Takes the handshake as far as it goes without waiting, which may be milliseconds of work. While the stream
 * is stopped, any thread may call. Returns 0 when it is done, the event to wait for, or a negative errno:
 * -EKEYREJECTED if the peer is at fault. After 0 or an errno, do not call again.
 */
int weft_tls_handshake(struct weft_sock *sock, struct weft_error *error);

/*
 * Straight after the handshake, on a kernel's socket: has the kernel encrypt what is sent, if the network
 * adapter can do that for it. The stream works either way. May block.
 */
void weft_tls_offload(struct weft_sock *sock);

/* Makes that call use the kernel whatever the adapter can do. Any thread. */
void weft_tls_force_kernel(bool forced);
bool weft_tls_kernel_is_forced(void);
