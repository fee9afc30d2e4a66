/*
 * What a thread's TLS streams share, so that a quiet one holds no buffer and no expanded key. Core dumps
 * leave all of it out. A block may be given back on another thread than the one that took it.
 */
#pragma once

#include "sock/tls_record.h"

enum weft_tls_block {
	WEFT_TLS_RECORD_BLOCK, /* of WEFT_TLS_RECORD_MAX bytes */
	WEFT_TLS_BATCH_BLOCK,  /* of WEFT_TLS_BATCH_MAX bytes */
	WEFT_TLS_BLOCK_KINDS,
};

enum {
	WEFT_TLS_BATCH_MAX = 256 << 10 /* to or from the stream below, in one call */
};

/* NULL for lack of memory. It has no key between calls of a stream. */
struct weft_gcm *weft_tls_thread_cipher(void);

/* NULL for lack of memory. These take no lock while the thread gives back about as many as it takes. */
uint8_t *weft_tls_block_take(enum weft_tls_block kind);
void weft_tls_block_give(enum weft_tls_block kind, uint8_t *block);
