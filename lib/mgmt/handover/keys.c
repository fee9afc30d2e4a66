#include "mgmt/handover/keys.h"

#include "crypto/keyring.h"
#include "crypto/secret_note.h"
#include "crypto/vault.h"
#include "mgmt/bdev/crypto_keys.h"
#include "util/common.h"

static void describe_key(struct weft_parcel *out, const struct weft_key *key)
{
	weft_note_begin(out, "key");
	weft_note_put_text(out, "key_name", key->name);
	weft_note_put_text(out, "path", key->path);
	weft_note_put_number(out, "is_implied", key->is_implied);
	weft_note_put_secret(out, "secret", &key->secret);
	weft_note_end(out);
}

static void describe_crypto_key(const char *name, const struct weft_secret *secret, void *out)
{
	weft_note_begin(out, "crypto_key");
	weft_note_put_text(out, "key_name", name);
	weft_note_put_secret(out, "secret", secret);
	weft_note_end(out);
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	for (const struct weft_key *key = NULL; (key = weft_keyring_next(key));)
		describe_key(out, key);
	weft_crypto_keys_visit_secrets(describe_crypto_key, out);
	for (const struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		if (!weft_crypto_secret(bdev))
			continue;
		weft_note_begin(out, "bdev");
		weft_note_put_text(out, "name", weft_bdev_get_info(bdev)->name);
		weft_note_put_secret(out, "secret", weft_crypto_secret(bdev));
		weft_note_end(out);
	}
	weft_vault_sweep();
	return 0;
}

static int inherit_key(struct weft_note note, struct weft_secret *secret, struct weft_error *error)
{
	const char *name = weft_note_text(note, "key_name"), *path = weft_note_text(note, "path");

	weft_note_get_secret(note, "secret", secret);
	if (weft_keyring_add(name, *path ? path : NULL, secret, error))
		return error->code;
	weft_keyring_find(name)->is_implied = *path && weft_note_number(note, "is_implied", 1);
	return 0;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	struct weft_secret secret;
	int rc = 0;

	weft_note_for_each(note, description, "key")
		rc = rc ?: inherit_key(note, &secret, error);
	weft_note_for_each(note, description, "crypto_key") {
		weft_note_get_secret(note, "secret", &secret);
		rc = rc ?: weft_crypto_key_inherit(weft_note_text(note, "key_name"), &secret, error);
	}
	explicit_bzero(&secret, sizeof(secret));
	weft_vault_sweep();
	return rc;
}

const struct weft_handover_part weft_keys_handover = {
	.name = WEFT_KEYS_PART,
	.describe = describe,
	.expect = expect,
};
