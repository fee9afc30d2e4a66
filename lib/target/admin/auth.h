/* Whether the host on a queue is who it says: its TLS key, and DH-HMAC-CHAP. In admin context. */
#pragma once

#include "crypto/keyring.h"
#include "sock/tls.h"
#include "target/queue/queue.h"

/* ---- auth.c ---- */

/* The queue has just joined a controller. Says whether it must authenticate first, which it then has 10 s
 * for. */
bool weft_auth_demand(struct weft_queue *queue);

/* Authentication Send and Receive. */
uint16_t weft_cmd_authenticate(struct weft_request *request);

/* Remembers that the queue used this key, which may be NULL. False for lack of memory. */
bool weft_auth_note_key(struct weft_queue *queue, enum weft_secret_role role, const struct weft_key *key);

/* The queue is closing. */
void weft_auth_end(struct weft_queue *queue);

/* ---- secure_channel.c ---- */

weft_tls_key_finder weft_secure_channel_find_keys;

/* The key of the queue's handshake, if that is, still, one of this host's on this subsystem. */
const struct weft_key *weft_secure_channel_key(const struct weft_queue *queue,
					       const struct weft_subsystem *subsystem, const char *hostnqn);
