/* AES-GCM, from a library. A cipher belongs to one thread at a time, and lives in the vault. */
#pragma once

#include "crypto/hash.h"

enum {
	WEFT_GCM_KEY_MAX = 32,
	WEFT_GCM_NONCE_SIZE = 12,
	WEFT_GCM_TAG_SIZE = 16,
};

/* `to` is `from`, or does not overlap it. Another thread may change `from` while it is being sealed. */
struct weft_gcm_piece {
	uint8_t *to;
	const uint8_t *from;
	size_t length;
};

struct weft_gcm_message {
	uint8_t nonce[WEFT_GCM_NONCE_SIZE];
	struct weft_bytes header; /* authenticated, but not encrypted */
	const struct weft_gcm_piece *pieces;
	unsigned count;
};

/* False means that the library failed, or from `open`, that the tag is wrong. */
struct weft_gcm {
	/* Of 16 or 32 bytes. This is quick enough to do for each batch of messages. */
	bool (*set_key)(struct weft_gcm *gcm, const uint8_t *key, size_t size);
	void (*wipe_key)(struct weft_gcm *gcm);
	bool (*seal)(struct weft_gcm *gcm, const struct weft_gcm_message *message, uint8_t *tag);
	/* It writes the pieces before it knows whether the tag is right. */
	bool (*open)(struct weft_gcm *gcm, const struct weft_gcm_message *message, const uint8_t *tag);
	void (*destroy)(struct weft_gcm *gcm);
};

/* Each is NULL for lack of memory. The second is also NULL on a CPU without AES instructions. */
struct weft_gcm *weft_gcm_create_openssl(void);
struct weft_gcm *weft_gcm_create_ipsec_mb(void);

/* The fastest that there is. A process's first may take milliseconds. */
static inline struct weft_gcm *weft_gcm_create(void)
{
#ifdef WEFT_WITH_IPSEC_MB
	return weft_gcm_create_ipsec_mb() ?: weft_gcm_create_openssl();
#else
	return weft_gcm_create_openssl();
#endif
}
