#include "crypto/hash.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include "crypto/vault.h"

static const struct {
	const char *name;
	size_t size;
} hashes[] = {
	[WEFT_HASH_NONE] = { "none", 0 },
	[WEFT_SHA256] = { "sha256", 32 },
	[WEFT_SHA384] = { "sha384", 48 },
	[WEFT_SHA512] = { "sha512", 64 },
};

const char *weft_hash_name(enum weft_hash hash)
{
	return hashes[hash].name;
}

size_t weft_hash_size(unsigned hash)
{
	return hash <= WEFT_SHA512 ? hashes[hash].size : 0;
}

bool weft_digest(enum weft_hash hash, struct weft_bytes data, uint8_t *out)
{
	return EVP_Q_digest(NULL, hashes[hash].name, NULL, data.data, data.length, out, NULL);
}

bool weft_hmac(enum weft_hash hash, struct weft_bytes key, const struct weft_bytes *parts, size_t count,
	       uint8_t *out)
{
	const OSSL_PARAM params[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)hashes[hash].name, 0),
		OSSL_PARAM_END,
	};
	EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
	EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
	bool done = context && EVP_MAC_init(context, key.data, key.length, params);
	size_t written;

	for (size_t i = 0; i < count && done; i++)
		done = EVP_MAC_update(context, parts[i].data, parts[i].length);
	done = done && EVP_MAC_final(context, out, &written, hashes[hash].size);
	EVP_MAC_CTX_free(context);
	EVP_MAC_free(mac);
	return done;
}

bool weft_hkdf(enum weft_hash hash, struct weft_bytes key, struct weft_bytes info, uint8_t *out)
{
	const OSSL_PARAM params[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)hashes[hash].name, 0),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)key.data, key.length),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)info.data, info.length),
		OSSL_PARAM_END,
	};
	EVP_KDF *kdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
	EVP_KDF_CTX *context = kdf ? EVP_KDF_CTX_new(kdf) : NULL;
	bool done = context && EVP_KDF_derive(context, out, hashes[hash].size, params) > 0;

	EVP_KDF_CTX_free(context);
	EVP_KDF_free(kdf);
	return done;
}

bool weft_fingerprint_take(struct weft_fingerprint *fingerprint, const struct weft_secret *secret)
{
	bool done =
		weft_digest(WEFT_SHA256, (struct weft_bytes){ secret, sizeof(*secret) }, fingerprint->bytes);

	weft_vault_sweep();
	return done;
}

bool weft_random_bytes(void *out, size_t length)
{
	return RAND_bytes(out, (int)length) == 1;
}

bool weft_same_secret(const void *a, const void *b, size_t length)
{
	return CRYPTO_memcmp(a, b, length) == 0;
}
