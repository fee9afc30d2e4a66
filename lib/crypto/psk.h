/* How NVMe/TCP makes a TLS identity and key from a configured secret and two NQNs. Any thread. */
#pragma once

#include "crypto/hash.h"
#include "weft/spec/fabrics.h"

enum {
	/* "NVMe1R02", two NQNs and a SHA-384 digest, with spaces between them */
	WEFT_PSK_IDENTITY_MAX = 8 + 2 * (1 + WEFT_NQN_MAX) + 1 + WEFT_BASE64_LENGTH(48),
	WEFT_PSK_CHOICES_MAX = 16, /* the secrets that a server tries for one identity */
};

enum weft_psk_form {
	WEFT_PSK_VERSION_1,
	WEFT_PSK_VERSION_0,
	/* Older releases of libnvme lay HKDF's labels out in a way of their own. The digest gives that away.
	 */
	WEFT_PSK_VERSION_1_OLD_LIBNVME,
	WEFT_PSK_FORMS,
};

struct weft_psk {
	char identity[WEFT_PSK_IDENTITY_MAX + 1];
	enum weft_hash hash; /* of its cipher suite; the key is as long */
	uint8_t key[WEFT_HASH_MAX];
};

struct weft_psk_parties {
	char hostnqn[WEFT_NQN_MAX + 1], subnqn[WEFT_NQN_MAX + 1];
};

/* What a client has proved in its handshake. It holds no secret. */
struct weft_psk_proof {
	struct weft_psk_parties parties;
	struct weft_fingerprint fingerprint; /* of the configured secret */
};

/* False if OpenSSL fails, and in version 0 if the identity would have more than 255 bytes. */
bool weft_psk_derive(struct weft_psk *psk, const struct weft_secret *secret, const char *hostnqn,
		     const char *subnqn, enum weft_psk_form form);

/*
 * Whether a client that sent `hello`, its first ClientHello up to the list of binders, made `binder` with
 * this key. An identity alone does not tell: in version 0 it is the same for every key.
 */
bool weft_psk_made_binder(const struct weft_psk *psk, struct weft_bytes hello, struct weft_bytes binder);

/* Whom an identity names. False if it is not one of NVMe's. */
bool weft_psk_parse_identity(struct weft_psk_parties *parties, const char *identity);
