#include "mgmt/bdev/crypto_keys.h"

#include <errno.h>
#include <stdio.h>

#include "crypto/keyring.h"
#include "crypto/vault.h"
#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "util/common.h"

#define TWEAK_MODE "SIMPLE_LBA"

/* In the vault. */
struct key {
	struct weft_list link;
	struct weft_secret secret; /* none if it is withheld, or in the keyring */
	struct weft_keys keyring;  /* at most one, in the first slot */
	enum weft_tweak_layout layout;
	bool is_implied;
	bool is_listed; /* otherwise it only keeps a secret for a call that is to come */
	char name[];
};

static struct {
	struct weft_list all;
	struct weft_index by_name;
	unsigned count;
	bool is_dry_run, is_in_plan;
} keys = { .all = WEFT_LIST_INIT(keys.all) };

static struct key *find(const char *name)
{
	char *found = weft_index_find(&keys.by_name, name);

	return found ? weft_container_of(found, struct key, name) : NULL;
}

/* The name is not quoted: it may be a secret that was given in its place. */
static struct key *look_up(const char *name, struct weft_error *error)
{
	struct key *key = find(name);

	if (key && key->is_listed)
		return key;
	weft_fail(error, -ENOKEY,
		  "key_name is not the name of a key; accel_crypto_keys_get lists them, and "
		  "accel_crypto_key_create makes one");
	return NULL;
}

static struct key *find_or_add(const char *name, struct weft_error *error)
{
	struct key *key = find(name);
	size_t size = strlen(name) + 1;

	if (key)
		return key;
	if (keys.count == WEFT_KEYS_MAX) {
		weft_fail(error, -ENOSPC, "there can be at most %d crypto keys", WEFT_KEYS_MAX);
		return NULL;
	}
	key = weft_vault_alloc(sizeof(*key) + size);
	if (!key || weft_index_add(&keys.by_name, memcpy(key->name, name, size))) {
		weft_vault_free(key);
		weft_fail(error, -ENOMEM, "no memory for a key");
		return NULL;
	}
	weft_list_append(&keys.all, &key->link);
	keys.count++;
	return key;
}

static void destroy(struct key *key)
{
	weft_keys_assign(&key->keyring, NULL);
	weft_index_remove(&keys.by_name, key->name);
	weft_list_remove(&key->link);
	keys.count--;
	weft_vault_free(key);
}

/* A plan may make it again, or be undone, from a record that has no secret. */
static void retire(struct key *key)
{
	weft_keys_assign(&key->keyring, NULL);
	key->is_listed = false;
	if (!keys.is_in_plan)
		destroy(key);
}

void weft_crypto_keys_begin_plan(void)
{
	keys.is_in_plan = true;
}

void weft_crypto_keys_end_plan(void)
{
	keys.is_in_plan = false;
	weft_list_for_each_safe(key, &keys.all, struct key, link) {
		if (!key->is_listed)
			destroy(key);
		else if (key->keyring.in_slot[0])
			explicit_bzero(&key->secret, sizeof(key->secret));
	}
}

void weft_crypto_keys_clear(void)
{
	weft_list_for_each_safe(key, &keys.all, struct key, link)
		destroy(key);
	keys.is_dry_run = false;
}

void weft_crypto_keys_begin_dry_run(void)
{
	keys.is_dry_run = true;
}

/* NULL if it is missing. */
static const struct weft_secret *secret_of(const struct key *key)
{
	const struct weft_secret *secret =
		key->keyring.in_slot[0] ? &key->keyring.in_slot[0]->secret : &key->secret;

	return secret->kind == WEFT_SECRET_DISK ? secret : NULL;
}

static const struct weft_object *object_of(const char *name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_crypto_key, name);

	return weft_object_find(&key);
}

static void refresh(const struct weft_kind *kind, const char *name)
{
	const struct weft_object_key key = weft_object_key(kind, name);

	weft_model_refresh(&key);
}

/* A bdev that has it or waits with it, or NULL. */
static const char *user_of(const char *name)
{
	const struct weft_object *object = object_of(name);

	if (!object || weft_list_empty(&object->dependants))
		return NULL;
	return weft_object_key_name(weft_list_first(&object->dependants, struct weft_link, in_to)->from->key);
}

/* ---- Checking ---- */

/* Only names that SPDK knows are quoted, as another may be a secret. */
static int check_choice(const char *field, const char *value, const char *supported, const char *const *known,
			struct weft_error *error)
{
	if (strcmp(value, supported) == 0)
		return 0;
	if (weft_rpc_is_named(value, known[0], known))
		return weft_fail(error, -EINVAL, "weft does not support the %s %s, only %s", field, value,
				 supported);
	return weft_fail(error, -EINVAL, "%s must be %s", field, supported);
}

static int check_params(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error)
{
	static const char *const ciphers[] = { "AES_CBC", NULL };
	static const char *const modes[] = { "JOIN_NEG_LBA_WITH_LBA", "INCR_512_FULL_LBA",
					     "INCR_512_UPPER_LBA", NULL };

	if (!params->name[0] || strlen(params->name) > WEFT_CRYPTO_KEY_NAME_MAX)
		return weft_fail(error, -EINVAL, "a key's name must have from 1 to %d bytes",
				 WEFT_CRYPTO_KEY_NAME_MAX);
	if (check_choice("cipher", params->cipher, WEFT_CRYPTO_CIPHER, ciphers, error) ||
	    check_choice("tweak_mode", params->tweak_mode ?: TWEAK_MODE, TWEAK_MODE, modes, error))
		return error->code;
	if ((params->key || params->key2) + !!params->keyring_key + params->withheld != 1)
		return weft_fail(error, -EINVAL, "give either key and key2, or keyring_key");
	return 0;
}

static int check_against_users(const char *name, const struct weft_secret *secret,
			       enum weft_tweak_layout layout, struct weft_error *error)
{
	const struct weft_object *object = object_of(name);

	if (!object)
		return 0;
	weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
		const struct weft_crypto_opts bdev = { weft_object_key_name(link->from->key), name, secret,
						       layout };

		if (weft_crypto_check_key(&bdev, error))
			return error->code;
	}
	return 0;
}

/* Checks the call's own secret, and with `keeps` makes it the key's. */
static int take_secret(const struct weft_params_accel_crypto_key_create *params, bool keeps,
		       struct weft_error *error)
{
	struct weft_secret secret;
	int rc = weft_disk_key_join(&secret, params->key, params->key2, error)
			 ?: check_against_users(params->name, &secret, params->tweak_layout, error);

	if (rc == 0 && keeps) {
		struct key *key = find_or_add(params->name, error);

		if (key)
			key->secret = secret;
		else
			rc = error->code;
	}
	explicit_bzero(&secret, sizeof(secret));
	weft_vault_sweep();
	return rc;
}

int weft_crypto_key_check(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error)
{
	return check_params(params, error) ?: take_secret(params, false, error);
}

void weft_crypto_key_offer(const struct weft_params_accel_crypto_key_create *params)
{
	struct weft_error ignored;

	if (check_params(params, &ignored) == 0)
		take_secret(params, true, &ignored);
}

/* ---- Handing over ---- */

void weft_crypto_keys_visit_secrets(void (*visit)(const char *name, const struct weft_secret *secret,
						  void *arg),
				    void *arg)
{
	weft_list_for_each(key, &keys.all, struct key, link)
		visit(key->name, &key->secret, arg);
}

int weft_crypto_key_inherit(const char *name, const struct weft_secret *secret, struct weft_error *error)
{
	struct key *key = find_or_add(name, error);

	if (!key)
		return error->code;
	key->secret = *secret;
	return 0;
}

/* ---- Creating ---- */

/* A saved call may come before the file of its keyring key has been read. */
static int find_in_keyring(struct weft_keys *found, const struct weft_params_accel_crypto_key_create *params,
			   struct weft_error *error)
{
	if (weft_model_restoring() && !weft_keyring_find(params->keyring_key) &&
	    weft_keyring_add(params->keyring_key, NULL, NULL, error) == 0)
		refresh(&weft_kind_key, params->keyring_key);

	struct weft_key *source = found->in_slot[0] = weft_keyring_find(params->keyring_key);

	if (!source)
		return weft_fail(error, -EINVAL,
				 "keyring_key is not the name of a key; keyring_get_keys lists them, and "
				 "keyring_file_add_key adds one");
	if (!source->path || weft_model_restoring())
		return 0;
	if (source->secret.kind != WEFT_SECRET_DISK)
		return weft_fail(error, -EINVAL,
				 "key '%s' is for hosts: a disk needs one from `openssl rand -hex 64`",
				 source->name);
	return check_against_users(params->name, &source->secret, params->tweak_layout, error);
}

static int put(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error)
{
	struct weft_keys keyring = { 0 };

	if (params->keyring_key ? find_in_keyring(&keyring, params, error)
				: !params->withheld && take_secret(params, true, error))
		return error->code;

	struct key *key = find_or_add(params->name, error);

	if (!key)
		return error->code;
	weft_keys_assign(&key->keyring, &keyring);
	key->layout = params->tweak_layout;
	key->is_implied = params->implied;
	key->is_listed = true;
	return 0;
}

int weft_handle_accel_crypto_key_create(struct weft_rpc_call *call,
					const struct weft_params_accel_crypto_key_create *params)
{
	struct weft_params_accel_crypto_key_create wanted = *params;
	const struct key *key = find(params->name);

	if (check_params(params, &call->error))
		return call->error.code;
	if (!key || !key->is_listed)
		return put(params, &call->error);
	/* A saved configuration may be loaded after its keys have been given. */
	if (params->withheld && key->layout == params->tweak_layout)
		return 0;
	if (params->withheld || secret_of(key))
		return weft_fail(&call->error, -EEXIST, "there is already a key '%s'%s", key->name,
				 params->withheld ? ", with the other tweak_layout" : "");
	if (!weft_rpc_call_gives(call, "tweak_layout"))
		wanted.tweak_layout = key->layout;
	wanted.implied = key->is_implied;
	return put(&wanted, &call->error);
}

struct weft_implied_key weft_implied_key_of(const char *bdev_name)
{
	struct weft_implied_key key;

	snprintf(key.name, sizeof(key.name), "%.*s_" WEFT_CRYPTO_CIPHER, WEFT_BDEV_NAME_MAX, bdev_name);
	return key;
}

struct weft_params_accel_crypto_key_create
weft_implied_key_params(const struct weft_implied_key *key, const struct weft_params_bdev_crypto_create *bdev)
{
	return (struct weft_params_accel_crypto_key_create){ .name = key->name,
							     .cipher = bdev->cipher ?: "AES_CBC",
							     .key = bdev->key ?: "",
							     .key2 = bdev->key2,
							     .implied = true };
}

int weft_crypto_key_imply(const struct weft_params_accel_crypto_key_create *params, struct weft_error *error)
{
	const struct key *key = find(params->name);

	if (check_params(params, error))
		return error->code;
	if (key && key->is_listed && !key->is_implied)
		return weft_fail(error, -EEXIST, "there is already a key '%s': give that as key_name",
				 key->name);
	if (put(params, error))
		return error->code;
	refresh(&weft_kind_crypto_key, params->name);
	return 0;
}

/* ---- Using and destroying ---- */

int weft_crypto_key_look_up(struct weft_crypto_opts *opts, struct weft_error *error)
{
	static const struct weft_secret stand_in = { WEFT_SECRET_DISK, .length = WEFT_XTS_128_KEY_SIZE,
						     .bytes = { 1 } };
	const struct key *key = look_up(opts->key_name, error);

	if (!key)
		return error->code;
	opts->layout = key->layout;
	opts->secret = secret_of(key) ?: keys.is_dry_run ? &stand_in : NULL;
	if (opts->secret)
		return 0;
	if (key->keyring.in_slot[0])
		return weft_fail(error, -EAGAIN,
				 "its key '%.200s' is missing, as the keyring has no disk's key '%.200s'",
				 key->name, weft_keys_name(&key->keyring, 0));
	return weft_fail(error, -EAGAIN,
			 "its key '%.200s' is missing, as secrets are never saved: give it with "
			 "accel_crypto_key_create",
			 key->name);
}

void weft_crypto_key_drop_implied(const char *bdev_name)
{
	const struct weft_implied_key implied = weft_implied_key_of(bdev_name);
	struct key *key = find(implied.name);

	/* A plan has a step of its own for that. */
	if (key && key->is_implied && !user_of(implied.name) && !keys.is_in_plan) {
		destroy(key);
		refresh(&weft_kind_crypto_key, implied.name);
	}
}

int weft_handle_accel_crypto_key_destroy(struct weft_rpc_call *call,
					 const struct weft_params_accel_crypto_key_destroy *params)
{
	struct key *key = look_up(params->key_name, &call->error);

	if (!key)
		return call->error.code;
	if (user_of(key->name) && !weft_model_restoring())
		return weft_fail(&call->error, -EBUSY, "bdev %s needs this key: delete that first",
				 user_of(key->name));
	retire(key);
	return 0;
}

static void describe(struct weft_buffer *out, const struct key *key)
{
	const struct weft_secret *secret = secret_of(key);

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", key->name);
	weft_json_put_string(out, "cipher", WEFT_CRYPTO_CIPHER);
	weft_json_put_string(out, "tweak_mode", TWEAK_MODE);
	weft_json_put_string(out, "tweak_layout", key->layout == WEFT_TWEAK_DPDK ? "dpdk" : "software");
	if (key->keyring.in_slot[0])
		weft_json_put_string(out, "keyring_key", weft_keys_name(&key->keyring, 0));
	weft_json_put_bool(out, "missing", !secret);
	if (secret)
		weft_json_put_uint(out, "key_bits", (uint64_t)secret->length / 2 * 8);
	weft_json_end_object(out);
}

int weft_handle_accel_crypto_keys_get(struct weft_rpc_call *call,
				      const struct weft_params_accel_crypto_keys_get *params)
{
	const struct key *only = params->key_name ? look_up(params->key_name, &call->error) : NULL;

	if (params->key_name && !only)
		return call->error.code;
	weft_json_begin_array(&call->result, NULL);
	weft_list_for_each(key, &keys.all, struct key, link) {
		if (only ? key == only : key->is_listed)
			describe(&call->result, key);
	}
	weft_json_end_array(&call->result);
	return 0;
}

void weft_save_crypto_key(struct weft_buffer *out, const char *const *name)
{
	const struct key *key = find(name[0]);

	if (!key || !key->is_listed)
		return;

	const struct weft_params_accel_crypto_key_create params = {
		.name = key->name,
		.cipher = WEFT_CRYPTO_CIPHER,
		.keyring_key = weft_keys_name(&key->keyring, 0),
		.tweak_layout = key->layout,
		.withheld = !key->keyring.in_slot[0],
		.implied = key->is_implied,
	};

	weft_save_call(out, &weft_method_accel_crypto_key_create, &params, NULL);
}
