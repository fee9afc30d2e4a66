/* OpenSSL's hashes and randomness. Any thread. False means that OpenSSL failed, as it does without memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "weft/secret.h"

#define WEFT_BASE64_LENGTH(bytes) (((bytes) + 2) / 3 * 4)

enum {
	WEFT_HASH_MAX = 64
};

struct weft_bytes {
	const void *data;
	size_t length;
};

static inline struct weft_bytes weft_bytes_of(const char *text)
{
	return (struct weft_bytes){ text, strlen(text) };
}

/* Tells secrets apart without holding one. */
struct weft_fingerprint {
	uint8_t bytes[32];
};

/* 0 if there is no such hash. */
size_t weft_hash_size(unsigned hash);

/* Each of these three writes weft_hash_size() bytes. */
bool weft_digest(enum weft_hash hash, struct weft_bytes data, uint8_t *out);
bool weft_hmac(enum weft_hash hash, struct weft_bytes key, const struct weft_bytes *parts, size_t count,
	       uint8_t *out);
bool weft_hkdf(enum weft_hash hash, struct weft_bytes key, struct weft_bytes info,
	       uint8_t *out); /* no salt */

bool weft_fingerprint_take(struct weft_fingerprint *fingerprint, const struct weft_secret *secret);
bool weft_random_bytes(void *out, size_t length);

/* Its time does not depend on the bytes. */
bool weft_same_secret(const void *a, const void *b, size_t length);
