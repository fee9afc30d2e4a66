/* AES-GCM through OpenSSL, which every machine has. */
#include <openssl/evp.h>

#include "crypto/gcm.h"
#include "crypto/vault.h"
#include "weft/list.h"

struct cipher {
	struct weft_gcm gcm;
	EVP_CIPHER_CTX *aes128, *aes256;
	EVP_CIPHER_CTX *keyed; /* one of those */
};

static struct cipher *cipher_of(struct weft_gcm *gcm)
{
	return weft_container_of(gcm, struct cipher, gcm);
}

static bool set_key(struct weft_gcm *gcm, const uint8_t *key, size_t size)
{
	struct cipher *cipher = cipher_of(gcm);

	cipher->keyed = size == WEFT_GCM_KEY_MAX ? cipher->aes256 : cipher->aes128;
	return EVP_CipherInit_ex(cipher->keyed, NULL, NULL, key, NULL, 1);
}

/* OpenSSL wipes a key only with its context, which is slow to make again. */
static void wipe_key(struct weft_gcm *gcm)
{
	static const uint8_t zeros[WEFT_GCM_KEY_MAX];

	EVP_CipherInit_ex(cipher_of(gcm)->keyed, NULL, NULL, zeros, NULL, 1);
	weft_vault_sweep_registers();
}

static bool run(EVP_CIPHER_CTX *context, const struct weft_gcm_message *message, bool seals)
{
	int written;
	bool done =
		EVP_CipherInit_ex(context, NULL, NULL, NULL, message->nonce, seals) &&
		EVP_CipherUpdate(context, NULL, &written, message->header.data, (int)message->header.length);

	for (const struct weft_gcm_piece *piece = message->pieces;
	     done && piece < message->pieces + message->count; piece++)
		done = EVP_CipherUpdate(context, piece->to, &written, piece->from, (int)piece->length);
	return done;
}

static bool finish(EVP_CIPHER_CTX *context)
{
	uint8_t nothing[EVP_MAX_BLOCK_LENGTH];
	int written;

	return EVP_CipherFinal_ex(context, nothing, &written) > 0;
}

static bool seal_message(struct weft_gcm *gcm, const struct weft_gcm_message *message, uint8_t *tag)
{
	EVP_CIPHER_CTX *context = cipher_of(gcm)->keyed;

	return run(context, message, true) && finish(context) &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, WEFT_GCM_TAG_SIZE, tag) > 0;
}

static bool open_message(struct weft_gcm *gcm, const struct weft_gcm_message *message, const uint8_t *tag)
{
	EVP_CIPHER_CTX *context = cipher_of(gcm)->keyed;

	return run(context, message, false) &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, WEFT_GCM_TAG_SIZE, (void *)tag) > 0 &&
	       finish(context);
}

static void destroy(struct weft_gcm *gcm)
{
	EVP_CIPHER_CTX_free(cipher_of(gcm)->aes128);
	EVP_CIPHER_CTX_free(cipher_of(gcm)->aes256);
	weft_vault_free(cipher_of(gcm));
}

static bool make_context(EVP_CIPHER_CTX **context, const EVP_CIPHER *kind)
{
	*context = EVP_CIPHER_CTX_new();
	return *context && EVP_CipherInit_ex(*context, kind, NULL, NULL, NULL, 1);
}

struct weft_gcm *weft_gcm_create_openssl(void)
{
	struct cipher *cipher = weft_vault_alloc(sizeof(*cipher));

	if (!cipher)
		return NULL;
	cipher->gcm = (struct weft_gcm){ set_key, wipe_key, seal_message, open_message, destroy };
	if (make_context(&cipher->aes128, EVP_aes_128_gcm()) &&
	    make_context(&cipher->aes256, EVP_aes_256_gcm()))
		return &cipher->gcm;
	destroy(&cipher->gcm);
	return NULL;
}
