#include <errno.h>

#include "bdev/backend.h"
#include "crypto/secret_note.h"
#include "crypto/vault.h"
#include "handover/inheritance.h"
#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/crypto_keys.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/deferred.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"

/* `call->error` says what it lacks. */
static int defer(struct weft_rpc_call *call, const struct weft_params_bdev_crypto_create *params)
{
	const struct weft_error lack = call->error;
	const struct weft_bdev *base = weft_bdev_find(params->base_bdev_name);
	const struct weft_object_key claimed = weft_object_key(
		&weft_kind_bdev, base ? weft_bdev_get_info(base)->name : params->base_bdev_name);
	struct weft_params_bdev_crypto_create saved = *params;

	if (call->restores)
		return lack.code;
	saved.base_bdev_name = weft_object_key_name(claimed.text);
	if (!saved.base_bdev_name[0] || strlen(params->base_bdev_name) > WEFT_BDEV_NAME_MAX)
		return weft_fail(&call->error, -EINVAL, "base_bdev_name must have from 1 to %d bytes",
				 WEFT_BDEV_NAME_MAX);
	if (base && weft_bdev_is_open(base))
		return weft_fail(&call->error, -EBUSY, "bdev %s is in use", saved.base_bdev_name);
	if (weft_check_unclaimed(&claimed, -EBUSY, &call->error) || weft_defer(call, &saved, lack.text))
		return call->error.code;
	weft_json_put_string(&call->result, NULL, params->name);
	return 0;
}

/* With the secret that it has there, whatever has become of its key since. */
static struct weft_bdev *create_inherited(struct weft_crypto_opts opts, const char *base_name,
					  struct weft_error *error)
{
	struct weft_bdev *base = weft_bdev_lookup_base(base_name, opts.name, error), *bdev = NULL;
	struct weft_secret secret;

	weft_note_get_secret(weft_inherited(WEFT_KEYS_PART, opts.name), "secret", &secret);
	opts.secret = &secret;
	if (secret.length != WEFT_XTS_128_KEY_SIZE && secret.length != WEFT_XTS_256_KEY_SIZE)
		weft_fail(error, -EPROTO, "the handover lacks its key");
	else if (base)
		bdev = weft_crypto_create(&opts, base, error);
	explicit_bzero(&secret, sizeof(secret));
	weft_vault_sweep();
	return bdev;
}

static int create(struct weft_rpc_call *call, const char *base_name, const char *name, const char *key_name)
{
	const struct weft_params_bdev_crypto_create params = { .base_bdev_name = base_name,
							       .name = name,
							       .key_name = key_name };
	struct weft_crypto_opts opts = { .name = name, .key_name = key_name };
	int rc = weft_crypto_key_look_up(&opts, &call->error);

	if (rc && rc != -EAGAIN)
		return rc;
	if (weft_is_taking_over())
		return weft_bdev_answer_created(call, create_inherited(opts, base_name, &call->error));

	struct weft_bdev *base = weft_bdev_lookup_base(base_name, name, &call->error);

	if (!base && call->error.code != -ENODEV)
		return call->error.code;
	if (rc || !base)
		return defer(call, &params);
	return weft_bdev_answer_created(call, weft_crypto_create(&opts, base, &call->error));
}

int weft_handle_bdev_crypto_create(struct weft_rpc_call *call,
				   const struct weft_params_bdev_crypto_create *params)
{
	if (weft_bdev_check_name(params->name, &call->error))
		return call->error.code;
	if (params->key_name)
		return create(call, params->base_bdev_name, params->name, params->key_name);

	const struct weft_implied_key key = weft_implied_key_of(params->name);
	const struct weft_params_accel_crypto_key_create key_params = weft_implied_key_params(&key, params);

	if (!params->key)
		return weft_fail(&call->error, -EPROTO, "give key_name, from accel_crypto_key_create");
	if (weft_crypto_key_imply(&key_params, &call->error))
		return call->error.code = -EPROTO;

	int rc = create(call, params->base_bdev_name, params->name, key.name);

	if (rc)
		weft_crypto_key_drop_implied(params->name);
	return rc;
}

int weft_handle_bdev_crypto_delete(struct weft_rpc_call *call,
				   const struct weft_params_bdev_crypto_delete *params)
{
	const struct weft_bdev *bdev = weft_bdev_find(params->name);
	struct weft_bdev_info info;

	if (bdev)
		info = *weft_bdev_get_info(bdev);

	int rc = weft_bdev_answer_delete(call, params->name);

	weft_crypto_key_drop_implied(bdev ? info.name : params->name);
	return rc;
}

static bool owns(const struct weft_bdev *bdev)
{
	return weft_crypto_key_name(bdev);
}

static struct weft_params_bdev_crypto_create params_of(const struct weft_bdev *bdev)
{
	return (struct weft_params_bdev_crypto_create){
		.base_bdev_name = weft_bdev_get_info(weft_crypto_base(bdev))->name,
		.name = weft_bdev_get_info(bdev)->name,
		.key_name = weft_crypto_key_name(bdev),
	};
}

static void save(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_params_bdev_crypto_create params = params_of(bdev);

	weft_save_call(out, &weft_method_bdev_crypto_create, &params, NULL);
}

static void describe(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_params_bdev_crypto_create params = params_of(bdev);

	weft_json_begin_object(out, "crypto");
	weft_json_put_string(out, "base_bdev_name", params.base_bdev_name);
	weft_json_put_string(out, "name", params.name);
	weft_json_put_string(out, "key_name", params.key_name);
	weft_json_end_object(out);
}

const struct weft_bdev_kind weft_crypto_kind = {
	.owns = owns,
	.delete_method = &weft_method_bdev_crypto_delete,
	.save = save,
	.describe = describe,
};
