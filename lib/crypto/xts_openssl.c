#include <openssl/evp.h>

#include "crypto/vault.h"
#include "crypto/xts.h"
#include "util/common.h"
#include "weft/list.h"

struct cipher {
	struct weft_xts xts;
	EVP_CIPHER_CTX *encryption, *decryption;
};

static struct cipher *cipher_of(struct weft_xts *xts)
{
	return weft_container_of(xts, struct cipher, xts);
}

static bool run(EVP_CIPHER_CTX *context, const void *tweak, void *to, const void *from, size_t size)
{
	int written;

	return EVP_CipherInit_ex2(context, NULL, NULL, tweak, -1, NULL) &&
	       EVP_CipherUpdate(context, to, &written, from, (int)size);
}

static bool encrypt_unit(struct weft_xts *xts, const void *tweak, void *to, const void *from, size_t size)
{
	return run(cipher_of(xts)->encryption, tweak, to, from, size);
}

static bool decrypt_unit(struct weft_xts *xts, const void *tweak, void *to, const void *from, size_t size)
{
	return run(cipher_of(xts)->decryption, tweak, to, from, size);
}

static void destroy(struct weft_xts *xts)
{
	EVP_CIPHER_CTX_free(cipher_of(xts)->encryption);
	EVP_CIPHER_CTX_free(cipher_of(xts)->decryption);
	free(cipher_of(xts));
}

struct weft_xts *weft_xts_create_openssl(const uint8_t *key, size_t size)
{
	const EVP_CIPHER *type = size == WEFT_XTS_256_KEY_SIZE ? EVP_aes_256_xts() : EVP_aes_128_xts();
	struct cipher *cipher = malloc(sizeof(*cipher));

	if (!cipher)
		return NULL;
	*cipher = (struct cipher){ { encrypt_unit, decrypt_unit, destroy },
				   EVP_CIPHER_CTX_new(),
				   EVP_CIPHER_CTX_new() };

	bool is_ready = cipher->encryption && cipher->decryption &&
			EVP_EncryptInit_ex2(cipher->encryption, type, key, NULL, NULL) &&
			EVP_DecryptInit_ex2(cipher->decryption, type, key, NULL, NULL);

	weft_vault_sweep();
	if (is_ready)
		return &cipher->xts;
	destroy(&cipher->xts);
	return NULL;
}
