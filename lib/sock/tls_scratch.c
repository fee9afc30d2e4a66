#include "sock/tls_scratch.h"

#include <pthread.h>

#include "util/common.h"
#include "util/undumped.h"

enum {
	SPARES_MAX = 32
};

static const struct {
	size_t size;
	unsigned spares_max;
} kinds[] = {
	[WEFT_TLS_RECORD_BLOCK] = { WEFT_TLS_RECORD_MAX, SPARES_MAX },
	[WEFT_TLS_BATCH_BLOCK] = { WEFT_TLS_BATCH_MAX, 4 },
};

struct shelf {
	unsigned count;
	uint8_t *spares[SPARES_MAX];
};

static _Thread_local struct scratch {
	bool is_registered; /* to be emptied when the thread ends */
	struct weft_gcm *cipher;
	struct shelf shelves[WEFT_TLS_BLOCK_KINDS];
} scratch;

static pthread_key_t thread_end;
static bool has_thread_end;

static void empty_scratch(void *unused)
{
	if (scratch.cipher)
		scratch.cipher->destroy(scratch.cipher);
	for (struct shelf *shelf = scratch.shelves; shelf < scratch.shelves + WEFT_TLS_BLOCK_KINDS; shelf++) {
		while (shelf->count)
			weft_undumped_free(shelf->spares[--shelf->count]);
	}
	scratch = (struct scratch){ 0 };
}

static void create_thread_end(void)
{
	has_thread_end = pthread_key_create(&thread_end, empty_scratch) == 0;
}

static bool may_keep_things(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (weft_unlikely(!scratch.is_registered)) {
		pthread_once(&once, create_thread_end);
		scratch.is_registered = has_thread_end && pthread_setspecific(thread_end, &scratch) == 0;
	}
	return scratch.is_registered;
}

struct weft_gcm *weft_tls_thread_cipher(void)
{
	if (weft_unlikely(!scratch.cipher) && may_keep_things())
		scratch.cipher = weft_gcm_create();
	return scratch.cipher;
}

uint8_t *weft_tls_block_take(enum weft_tls_block kind)
{
	struct shelf *shelf = &scratch.shelves[kind];

	return shelf->count ? shelf->spares[--shelf->count] : weft_undumped_alloc(kinds[kind].size);
}

void weft_tls_block_give(enum weft_tls_block kind, uint8_t *block)
{
	struct shelf *shelf = &scratch.shelves[kind];

	if (shelf->count < kinds[kind].spares_max && may_keep_things())
		shelf->spares[shelf->count++] = block;
	else
		weft_undumped_free(block);
}
