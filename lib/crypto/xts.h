/* AES-XTS, from a library. A cipher belongs to one thread at a time, and its key lives in the vault. */
#pragma once

#include "crypto/hash.h"

enum {
	WEFT_XTS_TWEAK_SIZE = 16,
	WEFT_XTS_128_KEY_SIZE = 32, /* the data key, and then the tweak key */
	WEFT_XTS_256_KEY_SIZE = 64,
};

struct weft_xts;

/* One data unit. `to` is `from`, or does not overlap it. False means that the library failed. */
typedef bool weft_xts_run(struct weft_xts *xts, const void *tweak, void *to, const void *from, size_t size);

struct weft_xts {
	weft_xts_run *encrypt, *decrypt;
	void (*destroy)(struct weft_xts *xts);
};

/* Each is NULL if the library fails. The second is also NULL if it could not keep the key in the vault. */
struct weft_xts *weft_xts_create_openssl(const uint8_t *key, size_t size);
struct weft_xts *weft_xts_create_gcrypt(const uint8_t *key, size_t size);

/* The fastest that there is. */
static inline struct weft_xts *weft_xts_create(const uint8_t *key, size_t size)
{
#ifdef WEFT_WITH_GCRYPT
	return weft_xts_create_gcrypt(key, size) ?: weft_xts_create_openssl(key, size);
#else
	return weft_xts_create_openssl(key, size);
#endif
}
