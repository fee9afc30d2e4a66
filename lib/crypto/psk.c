#include "crypto/psk.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "crypto/vault.h"
#include "util/common.h"

enum {
	PREFIX_LENGTH = sizeof("NVMe1R01 ") - 1,
	LABEL_MAX = 32,
};

/* TLS 1.3's HkdfLabel, for a result as long as the hash. */
struct label {
	size_t length;
	uint8_t bytes[2 + 1 + LABEL_MAX + 1 + UINT8_MAX];
};

static struct label make_label(enum weft_hash hash, const char *name, struct weft_bytes context,
			       bool is_standard)
{
	const struct weft_bytes fields[] = { weft_bytes_of(name), context };
	struct label label = { 0 };
	uint8_t *end = label.bytes + 2;

	label.bytes[is_standard ? 1 : 0] = (uint8_t)weft_hash_size(hash);
	for (size_t i = 0; i < WEFT_COUNT_OF(fields); i++) {
		if (is_standard)
			*end++ = (uint8_t)fields[i].length;
		end = mempcpy(end, fields[i].data, fields[i].length);
	}
	label.length = (size_t)(end - label.bytes);
	return label;
}

/* HKDF-Extract, then TLS 1.3's HKDF-Expand-Label. The result is as long as the hash, and so is `key`. */
static bool expand(enum weft_hash hash, const uint8_t *key, const char *name, struct weft_bytes context,
		   enum weft_psk_form form, uint8_t *out)
{
	if (context.length > UINT8_MAX)
		return false;

	const struct label label = make_label(hash, name, context, form != WEFT_PSK_VERSION_1_OLD_LIBNVME);

	return weft_hkdf(hash, (struct weft_bytes){ key, weft_hash_size(hash) },
			 (struct weft_bytes){ label.bytes, label.length }, out);
}

static bool derive_version_0(struct weft_psk *psk, const uint8_t *retained, const char *hostnqn,
			     const char *subnqn)
{
	snprintf(psk->identity, sizeof(psk->identity), "NVMe0R%02u %s %s", psk->hash, hostnqn, subnqn);
	return expand(psk->hash, retained, "tls13 nvme-tls-psk", weft_bytes_of(psk->identity),
		      WEFT_PSK_VERSION_0, psk->key);
}

static bool derive_version_1(struct weft_psk *psk, const uint8_t *retained, const char *hostnqn,
			     const char *subnqn, enum weft_psk_form form)
{
	const struct weft_bytes parts[] = { weft_bytes_of(hostnqn), weft_bytes_of(" "), weft_bytes_of(subnqn),
					    weft_bytes_of(" NVMe-over-Fabrics") };
	size_t size = weft_hash_size(psk->hash);
	char digest[WEFT_BASE64_LENGTH(48) + 1], context[sizeof(digest) + 16];
	uint8_t mac[WEFT_HASH_MAX];

	if (!weft_hmac(psk->hash, (struct weft_bytes){ retained, size }, parts, WEFT_COUNT_OF(parts), mac))
		return false;
	EVP_EncodeBlock((uint8_t *)digest, mac, (int)size);
	snprintf(psk->identity, sizeof(psk->identity), "NVMe1R%02u %s %s %s", psk->hash, hostnqn, subnqn,
		 digest);
	snprintf(context, sizeof(context), "%02u %s", psk->hash, digest);
	return expand(psk->hash, retained, "tls13 nvme-tls-psk", weft_bytes_of(context), form, psk->key);
}

bool weft_psk_derive(struct weft_psk *psk, const struct weft_secret *secret, const char *hostnqn,
		     const char *subnqn, enum weft_psk_form form)
{
	uint8_t retained[WEFT_SECRET_MAX];

	*psk = (struct weft_psk){ .hash = secret->length == weft_hash_size(WEFT_SHA256) ? WEFT_SHA256
											: WEFT_SHA384 };
	memcpy(retained, secret->bytes, sizeof(retained));

	bool done = !secret->hash ||
		    expand(psk->hash, secret->bytes, "tls13 HostNQN", weft_bytes_of(hostnqn), form, retained);

	done = done && (form == WEFT_PSK_VERSION_0 ? derive_version_0(psk, retained, hostnqn, subnqn)
						   : derive_version_1(psk, retained, hostnqn, subnqn, form));
	explicit_bzero(retained, sizeof(retained));
	weft_vault_sweep();
	return done;
}

/* RFC 8446, 4.2.11.2. HKDF-Expand for one block is an HMAC of the label and a counter of 1. */
bool weft_psk_made_binder(const struct weft_psk *psk, struct weft_bytes hello, struct weft_bytes binder)
{
	const struct label finished = make_label(psk->hash, "tls13 finished", weft_bytes_of(""), true);
	const struct weft_bytes block[] = { { finished.bytes, finished.length }, weft_bytes_of("\1") };
	uint8_t digest[WEFT_HASH_MAX], chain[WEFT_HASH_MAX];
	size_t size = weft_hash_size(psk->hash);
	const struct weft_bytes hashed = { digest, size }, key = { chain, size };
	bool made = binder.length == size && weft_digest(psk->hash, weft_bytes_of(""), digest) &&
		    expand(psk->hash, psk->key, "tls13 ext binder", hashed, WEFT_PSK_VERSION_1, chain) &&
		    weft_hmac(psk->hash, key, block, WEFT_COUNT_OF(block), chain) &&
		    weft_digest(psk->hash, hello, digest) && weft_hmac(psk->hash, key, &hashed, 1, chain) &&
		    weft_same_secret(chain, binder.data, size);

	explicit_bzero(chain, sizeof(chain));
	return made;
}

static bool copy_nqn(char nqn[WEFT_NQN_MAX + 1], const char *begin, const char *end)
{
	if (end <= begin || end - begin > WEFT_NQN_MAX)
		return false;
	*(char *)mempcpy(nqn, begin, (size_t)(end - begin)) = '\0';
	return true;
}

bool weft_psk_parse_identity(struct weft_psk_parties *parties, const char *identity)
{
	bool has_digest = strncmp(identity, "NVMe1R", 6) == 0;

	if ((!has_digest && strncmp(identity, "NVMe0R", 6) != 0) || strlen(identity) < PREFIX_LENGTH)
		return false;

	/* An NQN may have spaces in it. */
	const char *host = identity + PREFIX_LENGTH, *gap = strstr(host, " nqn.");

	return gap && copy_nqn(parties->hostnqn, host, gap) &&
	       copy_nqn(parties->subnqn, gap + 1, has_digest ? strrchr(gap, ' ') : strchr(gap, '\0'));
}
