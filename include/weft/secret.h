/* Shared secrets, in the text forms that nvme-cli's gen-dhchap-key and gen-tls-key print. Any thread. */
#pragma once

#include <stdint.h>

#include "weft/error.h"

enum {
	WEFT_SECRET_MAX = 64,
	WEFT_SECRET_FILE_MAX = 1024,
};

/* By their numbers in NVMe. */
enum weft_hash {
	WEFT_HASH_NONE,
	WEFT_SHA256,
	WEFT_SHA384,
	WEFT_SHA512,
};

enum weft_dh_group {
	WEFT_DH_NULL,
	WEFT_FFDHE2048,
	WEFT_FFDHE3072,
	WEFT_FFDHE4096,
	WEFT_FFDHE6144,
	WEFT_FFDHE8192,
};

/* What DH-HMAC-CHAP may use. A mask of 0 allows all. */
struct weft_dhchap_policy {
	unsigned hashes; /* 1 << (hash - WEFT_SHA256) */
	unsigned groups; /* 1 << group */
};

enum weft_secret_kind {
	WEFT_SECRET_NONE,
	WEFT_SECRET_DHCHAP,
	WEFT_SECRET_TLS,
	WEFT_SECRET_DISK, /* for AES-XTS, written as hexadecimal digits */
};

/* Zeroed, it is none. */
struct weft_secret {
	uint8_t kind;
	uint8_t hash; /* that binds it to an NQN before use */
	uint8_t length;
	uint8_t bytes[WEFT_SECRET_MAX];
};

/* What one host shares with one subsystem. */
enum weft_secret_role {
	WEFT_PSK,
	WEFT_DHCHAP_KEY,       /* the host proves that it has this one */
	WEFT_DHCHAP_CTRLR_KEY, /* and the controller this one */
	WEFT_SECRET_ROLES,
};

/* No error quotes the text. */
int weft_secret_parse(struct weft_secret *secret, const char *text, struct weft_error *error);

/* May block. -EPERM if anyone but this user and root has access to the file. */
int weft_secret_read(struct weft_secret *secret, const char *path, struct weft_error *error);

/* -EINVAL unless each that is there is of its role's kind, and a controller's key comes with a host's. */
int weft_secrets_check(const struct weft_secret secrets[WEFT_SECRET_ROLES], struct weft_error *error);

const char *weft_secret_role_name(enum weft_secret_role role); /* "psk", "dhchap_key" ... */
const char *weft_hash_name(enum weft_hash hash);               /* "sha256" ... */
const char *weft_dh_group_name(enum weft_dh_group group);      /* "null", "ffdhe2048" ... */
