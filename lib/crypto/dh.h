/* Diffie-Hellman in the groups of RFC 7919. It takes milliseconds, so it is not for a reactor. */
#pragma once

#include "crypto/hash.h"

enum {
	WEFT_DH_VALUE_MAX = 1024
};

struct weft_dh;

/* Of its values, in bytes; 0 for the null group. */
size_t weft_dh_size(enum weft_dh_group group);

/* Draws a private value, and writes the public one. NULL if OpenSSL fails. */
struct weft_dh *weft_dh_create(enum weft_dh_group group, uint8_t *public_value);
void weft_dh_destroy(struct weft_dh *dh); /* or NULL */

/* The private value, big-endian and padded to `size`, for a handover. False or NULL if OpenSSL fails. */
bool weft_dh_export(const struct weft_dh *dh, uint8_t *private_value, size_t size);
struct weft_dh *weft_dh_import(enum weft_dh_group group, struct weft_bytes private_value);

/* Writes the hash of the shared value. False if the peer's value is not a safe one. */
bool weft_dh_agree(const struct weft_dh *dh, struct weft_bytes peer_value, enum weft_hash hash, uint8_t *out);
