#include "crypto/traffic_key.h"

#include <endian.h>

#include "crypto/vault.h"
#include "util/common.h"

/* HKDF-Expand-Label without a context. For one block, that is an HMAC of the label and a counter of 1. */
static bool expand(const struct weft_traffic_key *key, const char *name, uint8_t *out, size_t size)
{
	const uint8_t lengths[] = { 0, (uint8_t)size, (uint8_t)strlen(name) }, end[] = { 0, 1 };
	const struct weft_bytes parts[] = { { lengths, sizeof(lengths) },
					    weft_bytes_of(name),
					    { end, sizeof(end) } };
	uint8_t block[WEFT_HASH_MAX];
	bool done = weft_hmac(key->hash, (struct weft_bytes){ key->secret, weft_hash_size(key->hash) }, parts,
			      WEFT_COUNT_OF(parts), block);

	if (done)
		memcpy(out, block, size);
	explicit_bzero(block, sizeof(block));
	weft_vault_sweep();
	return done;
}

bool weft_traffic_key_derive(struct weft_traffic_key *key)
{
	key->sequence = 0;
	return expand(key, "tls13 key", key->key, weft_traffic_key_size(key)) &&
	       expand(key, "tls13 iv", key->iv, sizeof(key->iv));
}

bool weft_traffic_key_update(struct weft_traffic_key *key)
{
	return expand(key, "tls13 traffic upd", key->secret, weft_hash_size(key->hash)) &&
	       weft_traffic_key_derive(key);
}

void weft_traffic_key_nonce(const struct weft_traffic_key *key, uint8_t nonce[WEFT_GCM_NONCE_SIZE])
{
	const size_t fixed = WEFT_GCM_NONCE_SIZE - sizeof(key->sequence);
	uint64_t rest;

	memcpy(&rest, key->iv + fixed, sizeof(rest));
	rest ^= htobe64(key->sequence);
	memcpy(mempcpy(nonce, key->iv, fixed), &rest, sizeof(rest));
}
