#include "crypto/dh.h"

#include <openssl/core_names.h>
#include <openssl/dh.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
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

bool weft_dh_export(const struct weft_dh *dh, uint8_t *private_value, size_t size)
{
	BIGNUM *number = NULL;
	bool done = EVP_PKEY_get_bn_param(dh->key, OSSL_PKEY_PARAM_PRIV_KEY, &number) > 0 &&
		    BN_bn2binpad(number, private_value, (int)size) > 0;

	BN_clear_free(number);
	return done;
}

struct weft_dh *weft_dh_import(enum weft_dh_group group, struct weft_bytes private_value)
{
	if (private_value.length != groups[group].size)
		return NULL;

	struct weft_dh *dh = calloc(1, sizeof(*dh));
	BIGNUM *number = BN_secure_new();
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	OSSL_PARAM *params = NULL;
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL);
	bool done =
		dh && number && builder && context &&
		BN_bin2bn(private_value.data, (int)private_value.length, number) && !BN_is_zero(number) &&
		OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, groups[group].name, 0) &&
		OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, number) &&
		(params = OSSL_PARAM_BLD_to_param(builder)) && EVP_PKEY_fromdata_init(context) > 0 &&
		EVP_PKEY_fromdata(context, &dh->key, EVP_PKEY_KEYPAIR, params) > 0;

	EVP_PKEY_CTX_free(context);
	OSSL_PARAM_free(params);
	OSSL_PARAM_BLD_free(builder);
	BN_clear_free(number);
	if (done)
		return dh;
	weft_dh_destroy(dh);
	return NULL;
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
