/* The keyring's methods. Only names and paths ever leave it. */
#include "mgmt/system/keyring.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "crypto/hash.h"
#include "crypto/vault.h"
#include "handover/inheritance.h"
#include "mgmt/generated/methods.h"
#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "reactor/reactor.h"
#include "rpc/write.h"
#include "target/target.h"
#include "util/common.h"

static int read_unlocked(struct weft_secret *secret, const char *path, struct weft_error *error)
{
	weft_admin_unlock();

	int status = weft_secret_read(secret, path, error);

	weft_admin_lock();
	return status ?: weft_model_check_wanted(error);
}

int weft_handle_keyring_file_add_key(struct weft_rpc_call *call,
				     const struct weft_params_keyring_file_add_key *params)
{
	struct weft_secret secret;

	/* It has come with its secret, which the file may no longer hold. */
	if (weft_is_taking_over() && weft_keyring_find(params->name))
		return 0;
	if (params->removed)
		return weft_keyring_add(params->name, NULL, NULL, &call->error);
	if (params->path[0] != '/')
		return weft_fail(&call->error, -EPERM,
				 "path must be the absolute path of a file that holds the key");
	/* As a removed key until the file has been read, so that its hosts are listed, and so refused. */
	if (call->restores)
		weft_keyring_add(params->name, NULL, NULL, &(struct weft_error){ 0 });

	int status = read_unlocked(&secret, params->path, &call->error)
			     ?: weft_keyring_add(params->name, params->path, &secret, &call->error);

	if (status == 0)
		weft_keyring_find(params->name)->is_implied = params->implied;
	explicit_bzero(&secret, sizeof(secret));
	return status;
}

/* A key of that name counts first, unless that path implied it: the file may hold another secret by now. */
static bool is_path(const struct weft_rpc_call *call, const char *name)
{
	if (!name || name[0] != '/')
		return false;

	const struct weft_key *key = weft_keyring_find(name);

	return !key || (!call->restores && key->is_implied && strcmp(key->path, name) == 0);
}

/* The key is named after the file. Users of an earlier secret from it keep theirs: the next is PATH#2. */
static int imply_key(const char **path, const struct weft_secret *secret, struct weft_error *error)
{
	char name[WEFT_KEY_NAME_MAX + 2];
	struct weft_key *key;

	snprintf(name, sizeof(name), "%s", *path);
	for (unsigned number = 2; strlen(name) <= WEFT_KEY_NAME_MAX && (key = weft_keyring_find(name));
	     number++) {
		if (weft_same_secret(&key->secret, secret, sizeof(*secret))) {
			*path = key->name;
			return 0;
		}
		snprintf(name, sizeof(name), "%s#%u", *path, number);
	}
	if (weft_keyring_add(name, *path, secret, error))
		return error->code;
	key = weft_keyring_find(name);
	key->is_implied = true;
	*path = key->name;

	const struct weft_object_key object_key = weft_object_key(&weft_kind_key, name);

	weft_model_refresh(&object_key);

	struct weft_object *object = weft_object_find(&object_key);

	if (object) /* for if the call fails */
		weft_object_note_unused(object);
	return 0;
}

int weft_read_psk_files(struct weft_rpc_call *call, const char *names[WEFT_KEY_SLOTS])
{
	const char **const paths[] = { &names[WEFT_PSK], &names[WEFT_PREVIOUS + WEFT_PSK] };
	struct weft_secret secrets[WEFT_COUNT_OF(paths)] = { 0 };
	int status = 0;

	for (size_t i = 0; i < WEFT_COUNT_OF(paths) && status == 0; i++) {
		if (is_path(call, *paths[i]))
			status = read_unlocked(&secrets[i], *paths[i], &call->error);
	}
	for (size_t i = 0; i < WEFT_COUNT_OF(paths) && status == 0; i++) {
		if (secrets[i].kind)
			status = imply_key(paths[i], &secrets[i], &call->error);
	}
	explicit_bzero(secrets, sizeof(secrets));
	weft_vault_sweep();
	return status;
}

int weft_handle_keyring_file_remove_key(struct weft_rpc_call *call,
					const struct weft_params_keyring_file_remove_key *params)
{
	if (weft_keyring_remove(params->name, &call->error))
		return call->error.code;
	weft_generated_psks_prune_all();
	return 0;
}

int weft_handle_keyring_get_keys(struct weft_rpc_call *call)
{
	struct weft_buffer *out = &call->result;

	weft_json_begin_array(out, NULL);
	for (const struct weft_key *key = NULL; (key = weft_keyring_next(key));) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "name", key->name);
		if (key->path)
			weft_json_put_string(out, "path", key->path);
		weft_json_put_string(out, "module", "keyring_file");
		weft_json_put_bool(out, "removed", !key->path);
		weft_json_put_bool(out, "probed", false);
		weft_json_put_uint(out, "refcnt", key->users + (key->path != NULL));
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	return 0;
}

void weft_put_key_names(struct weft_buffer *out, const struct weft_keys *keys)
{
	for (unsigned slot = 0; slot < WEFT_KEY_SLOTS; slot++) {
		if (weft_keys_name(keys, slot))
			weft_json_put_string(out, weft_key_slot_name(slot), weft_keys_name(keys, slot));
	}
}

void weft_save_key(struct weft_buffer *out, const char *const *key)
{
	const struct weft_key *found = weft_keyring_find(key[0]);

	if (found)
		weft_save_call(out, &weft_method_keyring_file_add_key,
			       &(struct weft_params_keyring_file_add_key){ .name = found->name,
									   .path = found->path ?: "",
									   .removed = !found->path,
									   .implied = found->is_implied },
			       NULL);
}
