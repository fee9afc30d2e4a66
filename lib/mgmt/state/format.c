#include "mgmt/state/format.h"

#include <errno.h>
#include <sys/stat.h>

#include "mgmt/apply/applied.h"
#include "mgmt/compat/read.h"
#include "mgmt/config/saved.h"
#include "mgmt/model/restore.h"
#include "mgmt/model/save.h"
#include "mgmt/state/known_nsids.h"
#include "mgmt/state/log.h"
#include "mgmt/state/older_rules.h"
#include "mgmt/state/storage.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/crc32c.h"

void weft_state_put_all(struct weft_buffer *out, uint64_t generation)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, WEFT_STATE_VERSION_KEY, WEFT_STATE_VERSION);
	weft_json_put_uint(out, WEFT_STATE_GENERATION_KEY, generation);
	weft_json_begin_array(out, "subsystems");
	weft_save_all(out);
	weft_json_end_array(out);
	weft_known_nsids_put_all(out);
	weft_state_put_all_storage(out);
	weft_applied_put(out);
	weft_json_end_object(out);
}

static uint32_t checksum_of(const char *record)
{
	return record ? weft_crc32c(record, strlen(record)) : 0;
}

void weft_state_put_change(struct weft_buffer *out, const struct weft_object *object, const char *old_record)
{
	const char *record = weft_object_kept_record(object);

	weft_json_begin_object(out, NULL);
	if (record == old_record) {
		weft_state_put_storage(out, object);
	} else {
		weft_json_begin_array(out, record ? "put" : "drop");
		weft_json_put_literal(out, NULL, record ?: old_record);
		weft_json_end_array(out);
		weft_json_put_uint(out, "was", checksum_of(old_record));
	}
	weft_json_end_object(out);
}

static bool decode(struct weft_rpc_call *call, const cJSON *json)
{
	*call = (struct weft_rpc_call){ .json_params = cJSON_GetObjectItemCaseSensitive(json, "params"),
					.restores = true };
	call->method = weft_dispatch_find(weft_member_text(json, "method") ?: "", &call->error);
	return call->method && weft_rpc_call_decode(call);
}

/* state.json may have been edited after a crash. That stands, unless the log would undo it. */
static int apply_change_to(const struct weft_rpc_call *first, const cJSON *change, struct weft_error *error)
{
	const cJSON *calls = cJSON_GetObjectItemCaseSensitive(change, "put");
	struct weft_object_key key = weft_unnamed_key(first);
	struct weft_buffer record = { 0 };

	if (calls || !weft_object_has_record(&key)) {
		key = weft_key_of_call(first, false);
		/* An unnamed one may be dropped here after it was taken out of state.json. */
		if (key.lacks_part || !key.kind->save)
			return calls ? weft_fail(error, -EILSEQ, "a call to %s names no object",
						 first->method->name)
				     : 0;
	}

	struct weft_object *object = weft_object_find(&key);
	uint32_t is = checksum_of(object ? object->record : NULL);

	if (is != strtoull(weft_member_text(change, "was") ?: "", NULL, 10) && (is || calls))
		return weft_fail(
			error, -EILSEQ,
			"this changes %s, which has since been edited in state.json: undo that edit, and "
			"make it again after a start and an orderly stop",
			weft_key_label(key.kind, key.text).text);
	if (!calls && is)
		weft_object_forget(object);
	if (!calls)
		return 0;
	for (const cJSON *call = calls->child; call; call = call->next)
		weft_put_json(&record, NULL, call);
	weft_object_put(&key, &record, true);
	return weft_objects_check(error);
}

static int apply_commit(const cJSON *commit, struct weft_error *error)
{
	int rc = 0;

	for (const cJSON *change = commit->child; change && rc == 0; change = change->next) {
		const cJSON *calls = cJSON_GetObjectItemCaseSensitive(change, "put")
					     ?: cJSON_GetObjectItemCaseSensitive(change, "drop");
		struct weft_rpc_call first = { 0 };

		if (weft_known_nsids_are_in(change))
			rc = weft_known_nsids_load(change, error);
		else if (!calls)
			rc = weft_state_load_storage(change, error);
		else if (decode(&first, calls->child))
			rc = apply_change_to(&first, change, error);
		else
			rc = weft_fail(error, -EILSEQ, "%s", first.error.text);
		weft_rpc_call_release(&first);
	}
	return rc;
}

static double version_of(const struct weft_config *config)
{
	return strtod(weft_member_text(config->document, WEFT_STATE_VERSION_KEY), NULL);
}

static int check_version(const struct weft_config *config, struct weft_error *error)
{
	const char *version = weft_member_text(config->document, WEFT_STATE_VERSION_KEY);

	if (!version)
		return weft_fail(error, -EILSEQ,
				 "%s has no " WEFT_STATE_VERSION_KEY ", so weft did not write it",
				 config->path);
	/* Version 1 is the same, but that it has no log. */
	if (version_of(config) != 1 && version_of(config) != WEFT_STATE_VERSION)
		return weft_fail(error, -EILSEQ,
				 "%s has format version %.20s, and this weft knows only 1 and %d",
				 config->path, version, WEFT_STATE_VERSION);
	return 0;
}

static void load_calls(struct weft_config *config)
{
	/* Version 1 has an object twice if it was partly in effect, as a key without its file is. */
	bool may_repeat = version_of(config) == 1;

	weft_list_for_each(each, &config->calls, struct weft_config_call, link) {
		struct weft_rpc_call call = { .method = each->method,
					      .json_params = each->params,
					      .restores = true };

		if (!weft_rpc_call_decode(&call) ||
		    weft_state_vet_call(config, each, version_of(config) == 1, &call.error) ||
		    weft_restore_load(&call, may_repeat, &call.error))
			weft_config_fail_call(config, &each->place, each->method, call.error.text);
		weft_rpc_call_release(&call);
	}
}

static int load_state_file(const char *path, uint64_t *generation, struct weft_error *error)
{
	/* As problems are only listed, a later format gets as far as the check of its version. */
	struct weft_config *config = weft_config_read_state(path, error);

	if (config && check_version(config, error) == 0) {
		load_calls(config);
		*generation = weft_state_generation_in(config->document);
		*error = config->first_problem;
		if (!error->code)
			weft_state_load_storage(config->document, error);
		if (!error->code)
			weft_known_nsids_load(config->document, error);
		if (!error->code)
			weft_applied_load(config->document, error);
	}
	weft_config_free(config);
	return error->code;
}

int weft_state_load(const struct weft_directory *directory, uint64_t *generation, struct weft_error *error)
{
	struct weft_error cause;
	struct stat about;
	bool exists = lstat(directory->state_path, &about) == 0 || errno != ENOENT;

	*generation = 0;
	if ((exists && load_state_file(directory->state_path, generation, &cause)) ||
	    weft_state_log_replay(directory->log_path, *generation, apply_commit, &cause))
		return weft_fail(
			error, cause.code,
			"%s; the state is left as it is: restore or mend it, or move state.json and any "
			"changes.log away to start empty",
			cause.text);
	return exists;
}
