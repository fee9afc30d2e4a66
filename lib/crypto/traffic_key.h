/* The key of one direction of a TLS 1.3 connection (RFC 8446, 7.2 and 7.3). Any thread. */
#pragma once

#include "crypto/gcm.h"

enum {
	WEFT_TRAFFIC_SECRET_MAX = 48
};

/* Plain data, to be kept in the vault. */
struct weft_traffic_key {
	uint64_t sequence; /* of the next record */
	uint32_t hash;     /* WEFT_SHA256 goes with AES-128, and WEFT_SHA384 with AES-256 */
	uint8_t iv[WEFT_GCM_NONCE_SIZE];
	uint8_t key[WEFT_GCM_KEY_MAX];
	uint8_t secret[WEFT_TRAFFIC_SECRET_MAX];
};

static inline size_t weft_traffic_key_size(const struct weft_traffic_key *key)
{
	return key->hash == WEFT_SHA384 ? WEFT_GCM_KEY_MAX : WEFT_GCM_KEY_MAX / 2;
}

/* Works out the rest from `hash` and `secret`. This and the next are false if OpenSSL fails. */
bool weft_traffic_key_derive(struct weft_traffic_key *key);

/* Replaces it with the one that follows a KeyUpdate. */
bool weft_traffic_key_update(struct weft_traffic_key *key);

/* Of the record that `sequence` names. */
void weft_traffic_key_nonce(const struct weft_traffic_key *key, uint8_t nonce[WEFT_GCM_NONCE_SIZE]);
