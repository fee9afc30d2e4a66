#include "mgmt/apply/written_keys.h"

#include <errno.h>

#include "mgmt/bdev/crypto_keys.h"
#include "mgmt/model/record.h"

bool weft_call_has_written_key(const struct weft_rpc_call *call)
{
	return (call->method == &weft_method_accel_crypto_key_create ||
		call->method == &weft_method_bdev_crypto_create) &&
	       (weft_rpc_call_gives(call, "key") || weft_rpc_call_gives(call, "key2"));
}

/* The call's key, with `implied` as room for its name. False if it is one that key_name overrides. */
static bool find_key(const struct weft_rpc_call *call, struct weft_implied_key *implied,
		     struct weft_params_accel_crypto_key_create *key)
{
	const struct weft_params_bdev_crypto_create *bdev = call->params;

	if (call->method == &weft_method_accel_crypto_key_create) {
		*key = *(const struct weft_params_accel_crypto_key_create *)call->params;
		return true;
	}
	*implied = weft_implied_key_of(bdev->name);
	*key = weft_implied_key_params(implied, bdev);
	return !bdev->key_name;
}

/* Saving leaves the secrets out. */
static struct weft_recipe recipe_of(const struct weft_rpc_method *method, const void *params)
{
	struct weft_buffer record = { 0 };

	weft_save_call(&record, method, params, NULL);
	weft_buffer_append(&record, "", 1);

	struct weft_recipe recipe = weft_recipe_of_record(record.failed ? NULL : record.data);

	recipe.failed |= record.failed;
	weft_buffer_clear(&record);
	return recipe;
}

int weft_written_key_withhold(struct weft_rpc_call *call, struct weft_recipe calls[2])
{
	struct weft_params_accel_crypto_key_create key;
	struct weft_implied_key implied;
	size_t count = 0;

	if (find_key(call, &implied, &key)) {
		if (weft_crypto_key_check(&key, &call->error))
			return call->error.code;
		key.withheld = true;
		key.tweak_mode = NULL;
		calls[count++] = recipe_of(&weft_method_accel_crypto_key_create, &key);
	}
	if (call->method == &weft_method_bdev_crypto_create) {
		const struct weft_params_bdev_crypto_create *given = call->params;
		const struct weft_params_bdev_crypto_create bdev = { .base_bdev_name = given->base_bdev_name,
								     .name = given->name,
								     .key_name = given->key_name
											 ?: implied.name };

		calls[count] = recipe_of(call->method, &bdev);
	}
	return calls[0].failed || calls[1].failed ? -ENOMEM : 0;
}

void weft_written_keys_offer(const struct weft_config *config)
{
	weft_list_for_each(written, &config->calls, struct weft_config_call, link) {
		struct weft_rpc_call call = { .method = written->method, .json_params = written->params };
		struct weft_params_accel_crypto_key_create key;
		struct weft_implied_key implied;

		if (weft_member_text(written->params, "key") && weft_rpc_call_decode(&call) &&
		    weft_call_has_written_key(&call) && find_key(&call, &implied, &key))
			weft_crypto_key_offer(&key);
		weft_rpc_call_release(&call);
	}
}
