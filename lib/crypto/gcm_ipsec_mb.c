/* AES-GCM through Intel's multi-buffer library, which uses the wide AES instructions that OpenSSL 3.0 does
 * not. */
#include <intel-ipsec-mb.h>
#include <pthread.h>

#include "crypto/gcm.h"
#include "crypto/vault.h"
#include "util/common.h"
#include "weft/list.h"

enum {
	KEY_ALIGNMENT = 64
};

struct direction {
	aes_gcm_enc_dec_t whole;
	aes_gcm_enc_dec_update_t update;
	aes_gcm_enc_dec_finalize_t finalize;
};

struct functions {
	aes_gcm_pre_t expand;
	aes_gcm_init_t init;
	struct direction seal, open;
};

struct cipher {
	struct weft_gcm gcm;
	const struct functions *functions;
	struct gcm_key_data *key; /* in `key_room`, since the vault aligns too little */
	struct gcm_context_data context;
	uint8_t key_room[sizeof(struct gcm_key_data) + KEY_ALIGNMENT];
};

static struct functions aes128, aes256;

#define FUNCTIONS_OF(manager, name)                                                                          \
	(struct functions)                                                                                   \
	{                                                                                                    \
		(manager)->name##_pre, (manager)->name##_init,                                               \
			{ (manager)->name##_enc, (manager)->name##_enc_update,                               \
			  (manager)->name##_enc_finalize },                                                  \
			{ (manager)->name##_dec, (manager)->name##_dec_update,                               \
			  (manager)->name##_dec_finalize },                                                  \
	}

/* The manager only picks the functions for this CPU. They need nothing of it. */
static void find_functions(void)
{
	IMB_MGR *manager = alloc_mb_mgr(0);

	if (!manager)
		return;
	if ((manager->features & IMB_CPUFLAGS_SSE) == IMB_CPUFLAGS_SSE) {
		init_mb_mgr_auto(manager, NULL);
		if (imb_get_errno(manager) == 0) {
			aes128 = FUNCTIONS_OF(manager, gcm128);
			aes256 = FUNCTIONS_OF(manager, gcm256);
		}
	}
	free_mb_mgr(manager);
}

static struct cipher *cipher_of(struct weft_gcm *gcm)
{
	return weft_container_of(gcm, struct cipher, gcm);
}

static bool set_key(struct weft_gcm *gcm, const uint8_t *key, size_t size)
{
	struct cipher *cipher = cipher_of(gcm);

	cipher->functions = size == WEFT_GCM_KEY_MAX ? &aes256 : &aes128;
	cipher->functions->expand(key, cipher->key);
	return true;
}

static void wipe_key(struct weft_gcm *gcm)
{
	struct cipher *cipher = cipher_of(gcm);

	explicit_bzero(cipher->key, sizeof(*cipher->key));
	explicit_bzero(&cipher->context, sizeof(cipher->context));
	weft_vault_sweep_registers();
}

static void run(struct cipher *cipher, const struct direction *direction,
		const struct weft_gcm_message *message, uint8_t *tag)
{
	const struct weft_gcm_piece *piece = message->pieces;
	const struct weft_bytes header = message->header;

	if (message->count == 1) {
		direction->whole(cipher->key, &cipher->context, piece->to, piece->from, piece->length,
				 message->nonce, header.data, header.length, tag, WEFT_GCM_TAG_SIZE);
		return;
	}
	cipher->functions->init(cipher->key, &cipher->context, message->nonce, header.data, header.length);
	for (; piece < message->pieces + message->count; piece++)
		direction->update(cipher->key, &cipher->context, piece->to, piece->from, piece->length);
	direction->finalize(cipher->key, &cipher->context, tag, WEFT_GCM_TAG_SIZE);
}

static bool seal_message(struct weft_gcm *gcm, const struct weft_gcm_message *message, uint8_t *tag)
{
	run(cipher_of(gcm), &cipher_of(gcm)->functions->seal, message, tag);
	return true;
}

static bool open_message(struct weft_gcm *gcm, const struct weft_gcm_message *message, const uint8_t *tag)
{
	uint8_t expected[WEFT_GCM_TAG_SIZE];

	run(cipher_of(gcm), &cipher_of(gcm)->functions->open, message, expected);
	return weft_same_secret(expected, tag, sizeof(expected));
}

static void destroy(struct weft_gcm *gcm)
{
	weft_vault_free(cipher_of(gcm));
}

struct weft_gcm *weft_gcm_create_ipsec_mb(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_functions);

	struct cipher *cipher = aes128.expand ? weft_vault_alloc(sizeof(*cipher)) : NULL;

	if (!cipher)
		return NULL;
	cipher->gcm = (struct weft_gcm){ set_key, wipe_key, seal_message, open_message, destroy };
	cipher->key = (void *)(cipher->key_room + -(uintptr_t)cipher->key_room % KEY_ALIGNMENT);
	return &cipher->gcm;
}
