#include "crypto/dh.h"

#include <openssl/core_names.h>
#include <openssl/dh.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>

struct weft_dh {
	EVP_PKEY *key;
};

static const struct {
	const char *name;
	size_t size;
} groups[] = {
	[WEFT_DH_NULL] = { "null", 0 },          [WEFT_FFDHE2048] = { "ffdhe2048", 256 },
	[WEFT_FFDHE3072] = { "ffdhe3072", 384 }, [WEFT_FFDHE4096] = { "ffdhe4096", 512 },
	[WEFT_FFDHE6144] = { "ffdhe6144", 768 }, [WEFT_FFDHE8192] = { "ffdhe8192", 1024 },
};

const char *weft_dh_group_name(enum weft_dh_group group)
{
	return groups[group].name;
}

size_t weft_dh_size(enum weft_dh_group group)
{
	return groups[group].size;
}

struct weft_dh *weft_dh_create(enum weft_dh_group group, uint8_t *public_value)
{
	struct weft_dh *dh = calloc(1, sizeof(*dh));
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL);
	size_t written = 0;
	bool done = dh && context && EVP_PKEY_keygen_init(context) > 0 &&
		    EVP_PKEY_CTX_set_group_name(context, groups[group].name) > 0 &&
		    EVP_PKEY_generate(context, &dh->key) > 0 &&
		    EVP_PKEY_get_octet_string_param(dh->key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, public_value,
						    groups[group].size, &written);

	EVP_PKEY_CTX_free(context);
	if (done && written == groups[group].size)
		return dh;
	weft_dh_destroy(dh);
	return NULL;
}

void weft_dh_destroy(struct weft_dh *dh)
{
	if (dh)
		EVP_PKEY_free(dh->key);
	free(dh);
}

/* The primes are safe ones and each private value serves once, so a check of the range is enough. */
static EVP_PKEY *import_peer(const struct weft_dh *dh, struct weft_bytes value)
{
	EVP_PKEY *peer = EVP_PKEY_new();
	EVP_PKEY_CTX *context = NULL;

	if (peer && EVP_PKEY_copy_parameters(peer, dh->key) > 0 &&
	    EVP_PKEY_set1_encoded_public_key(peer, value.data, value.length) > 0)
		context = EVP_PKEY_CTX_new_from_pkey(NULL, peer, NULL);
	if (!context || EVP_PKEY_public_check_quick(context) <= 0) {
		EVP_PKEY_free(peer);
		peer = NULL;
	}
	EVP_PKEY_CTX_free(context);
	return peer;
}

bool weft_dh_agree(const struct weft_dh *dh, struct weft_bytes peer_value, enum weft_hash hash, uint8_t *out)
{
	uint8_t shared[WEFT_DH_VALUE_MAX];
	size_t length = sizeof(shared);
	EVP_PKEY *peer = import_peer(dh, peer_value);
	EVP_PKEY_CTX *context = peer ? EVP_PKEY_CTX_new_from_pkey(NULL, dh->key, NULL) : NULL;
	bool done = context && EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_CTX_set_dh_pad(context, 1) > 0 &&
		    EVP_PKEY_derive_set_peer_ex(context, peer, 0) > 0 &&
		    EVP_PKEY_derive(context, shared, &length) > 0 &&
		    weft_digest(hash, (struct weft_bytes){ shared, length }, out);

	explicit_bzero(shared, sizeof(shared));
	EVP_PKEY_CTX_free(context);
	EVP_PKEY_free(peer);
	ERR_clear_error();
	return done;
}
