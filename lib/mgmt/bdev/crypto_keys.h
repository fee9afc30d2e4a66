/* The keys of crypto bdevs. No secret leaves them but for a cipher or a successor. Admin context. */
#pragma once

#include "bdev/stacked/crypto.h"
#include "mgmt/generated/methods.h"

#define WEFT_CRYPTO_CIPHER "AES_XTS"
#define WEFT_KEYS_PART "keys" /* of a handover */

/* The key that the old form of bdev_crypto_create makes. */
struct weft_implied_key {
	char name[WEFT_CRYPTO_KEY_NAME_MAX + 1];
};

struct weft_implied_key weft_implied_key_of(const char *bdev_name);

/* The call that would make it. The result points into both arguments. */
struct weft_params_accel_crypto_key_create
weft_implied_key_params(const struct weft_implied_key *key,
			const struct weft_params_bdev_crypto_create *bdev);

/* Makes that key, or gives it this secret. */
int weft_crypto_key_imply(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error);

/* Destroys the bdev's key, if that is such a one and nothing needs it. */
void weft_crypto_key_drop_implied(const char *bdev_name);

/* Fills in `secret` and `layout` for `key_name`. -ENOKEY if there is none; -EAGAIN if its secret is missing.
 */
int weft_crypto_key_look_up(struct weft_crypto_opts *opts, struct weft_error *error);

/*
 * For a file's call that has key and key2, since records do not. The second keeps the secret for the record's
 * call to find, unless the first would fail.
 */
int weft_crypto_key_check(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error);
void weft_crypto_key_offer(const struct weft_params_accel_crypto_key_create *params);

/* Between these, a key that is destroyed leaves its secret behind, in case it is made again. */
void weft_crypto_keys_begin_plan(void);
void weft_crypto_keys_end_plan(void);

/* A key whose secret is withheld then counts as having one, so that what stands on it can be checked. */
void weft_crypto_keys_begin_dry_run(void);

/* For a handover: the secrets that records leave out. The second keeps one as an offer does. */
void weft_crypto_keys_visit_secrets(void (*visit)(const char *name, const struct weft_secret *secret,
						  void *arg),
				    void *arg);
int weft_crypto_key_inherit(const char *name, const struct weft_secret *secret, struct weft_error *error);

void weft_crypto_keys_clear(void);
