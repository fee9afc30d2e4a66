#include "crypto/psk.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "util/common.h"

enum {
	PREFIX_LENGTH = sizeof("NVMe1R01 ") - 1,
	LABEL_MAX = 32,
};

/* HKDF-Extract, then TLS 1.3's HKDF-Expand-Label. The result is as long as the hash, and so is `key`. */
static bool expand(enum weft_hash hash, const uint8_t *key, const char *label, const char *context,
		   enum weft_psk_form form, uint8_t *out)
{
	const char *const fields[] = { label, context };
	bool is_standard = form != WEFT_PSK_VERSION_1_OLD_LIBNVME;
	uint8_t info[2 + 1 + LABEL_MAX + 1 + UINT8_MAX] = { 0 }, *end = info + 2;

	if (strlen(context) > UINT8_MAX)
		return false;
	info[is_standard ? 1 : 0] = (uint8_t)weft_hash_size(hash);
	for (size_t i = 0; i < WEFT_COUNT_OF(fields); i++) {
		if (is_standard)
			*end++ = (uint8_t)strlen(fields[i]);
		end = mempcpy(end, fields[i], strlen(fields[i]));
	}
	return weft_hkdf(hash, (struct weft_bytes){ key, weft_hash_size(hash) },
			 (struct weft_bytes){ info, (size_t)(end - info) }, out);
}

static bool derive_version_0(struct weft_psk *psk, const uint8_t *retained, const char *hostnqn,
			     const char *subnqn)
{
	snprintf(psk->identity, sizeof(psk->identity), "NVMe0R%02u %s %s", psk->hash, hostnqn, subnqn);
	return expand(psk->hash, retained, "tls13 nvme-tls-psk", psk->identity, WEFT_PSK_VERSION_0, psk->key);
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
	return expand(psk->hash, retained, "tls13 nvme-tls-psk", context, form, psk->key);
}

bool weft_psk_derive(struct weft_psk *psk, const struct weft_secret *secret, const char *hostnqn,
		     const char *subnqn, enum weft_psk_form form)
{
	uint8_t retained[WEFT_SECRET_MAX];

	*psk = (struct weft_psk){ .hash = secret->length == weft_hash_size(WEFT_SHA256) ? WEFT_SHA256
											: WEFT_SHA384 };
	memcpy(retained, secret->bytes, sizeof(retained));

	bool done =
		!secret->hash || expand(psk->hash, secret->bytes, "tls13 HostNQN", hostnqn, form, retained);

	done = done && (form == WEFT_PSK_VERSION_0 ? derive_version_0(psk, retained, hostnqn, subnqn)
						   : derive_version_1(psk, retained, hostnqn, subnqn, form));
	explicit_bzero(retained, sizeof(retained));
	return done;
}

bool weft_psk_derive_for(struct weft_psk *psk, const struct weft_secret *secret, const char *hostnqn,
			 const char *subnqn, const char *identity)
{
	size_t length = strlen(identity);

	for (enum weft_psk_form form = 0; form < WEFT_PSK_FORMS; form++) {
		if (weft_psk_derive(psk, secret, hostnqn, subnqn, form) && strlen(psk->identity) == length &&
		    weft_same_secret(psk->identity, identity, length))
			return true;
	}
	explicit_bzero(psk, sizeof(*psk));
	return false;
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
