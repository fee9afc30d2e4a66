#include "mgmt/apply/applied.h"

#include <errno.h>
#include <stdio.h>

#include "mgmt/model/object.h"
#include "rpc/scan.h"
#include "rpc/write.h"
#include "util/common.h"

struct weft_applied weft_applied;

void weft_applied_clear(void)
{
	weft_buffer_clear(&weft_applied.calls);
	weft_applied = (struct weft_applied){ 0 };
}

bool weft_applied_set(const char *name, const struct weft_declaration *declaration)
{
	struct weft_buffer calls = { 0 };

	weft_json_begin_array(&calls, NULL);
	weft_declaration_put(&calls, declaration);
	weft_json_end_array(&calls);
	if (calls.failed) {
		weft_buffer_clear(&calls);
		return false;
	}
	if (name != weft_applied.name)
		snprintf(weft_applied.name, sizeof(weft_applied.name), "%s", name);
	weft_buffer_clear(&weft_applied.calls);
	weft_applied.calls = calls;
	weft_applied.is_unknown = false;
	if (weft_keeper)
		weft_keeper->rewrite();
	return true;
}

static int declare_all(struct weft_declaration *declaration, const cJSON *calls, struct weft_error *error)
{
	struct weft_config *config = weft_config_create(NULL, WEFT_CONFIG_STOP, error);

	if (!config)
		return error->code;
	config->restores = true;
	for (const cJSON *each = calls ? calls->child : NULL; each && !config->problem_count;
	     each = each->next) {
		struct weft_config_call call = { .params = cJSON_GetObjectItemCaseSensitive(each, "params") };
		struct weft_recipe recipe = { 0 };

		call.method = weft_dispatch_find(weft_member_text(each, "method") ?: "", error);
		if (!call.method) {
			weft_config_fail_call(config, &call.place, NULL, error->text);
		} else if (weft_config_check_call(config, &call)) {
			weft_recipe_add(&recipe, call.method, call.params);
			weft_declare_call(declaration, config, &call.place, &recipe);
		}
		weft_recipe_clear(&recipe);
	}
	*error = config->first_problem;
	weft_config_free(config);
	return error->code;
}

bool weft_applied_get(struct weft_declaration *declaration)
{
	const struct weft_buffer *text = &weft_applied.calls;
	cJSON *calls = text->size ? weft_json_parse(text->data, text->size) : NULL;
	bool has_worked =
		!text->size || (calls && declare_all(declaration, calls, &(struct weft_error){ 0 }) == 0);

	cJSON_Delete(calls);
	return has_worked;
}

void weft_applied_put(struct weft_buffer *out)
{
	struct weft_buffer calls = { 0 };

	weft_json_begin_object(out, WEFT_APPLIED_KEY);
	if (weft_applied.calls.size) {
		weft_json_put_string(out, "file", weft_applied.name);
		if (!weft_uuid_is_zero(&weft_applied.superseded))
			weft_json_put_uuid(out, "superseded", &weft_applied.superseded);
		weft_buffer_append(&calls, weft_applied.calls.data, weft_applied.calls.size);
		weft_json_put_buffer(out, "calls", &calls);
	}
	weft_json_end_object(out);
}

static int check_calls(const cJSON *calls, struct weft_error *error)
{
	struct weft_declaration declaration;
	struct weft_error cause;

	weft_declaration_init(&declaration);

	int rc = cJSON_IsArray(calls) ? declare_all(&declaration, calls, &cause)
				      : weft_fail(&cause, -EILSEQ, "calls is not an array");

	weft_declaration_clear(&declaration);
	return rc ? weft_fail(error, -EILSEQ, "in " WEFT_APPLIED_KEY ": %s", cause.text) : 0;
}

static int take_calls(const char *name, const cJSON *calls, struct weft_error *error)
{
	if (check_calls(calls, error))
		return error->code;
	snprintf(weft_applied.name, sizeof(weft_applied.name), "%s", name);
	weft_put_json(&weft_applied.calls, NULL, calls);
	return weft_applied.calls.failed
		       ? weft_fail(error, -ENOMEM, "there is no memory for " WEFT_APPLIED_KEY)
		       : 0;
}

int weft_applied_load(const cJSON *state, struct weft_error *error)
{
	const cJSON *applied = cJSON_GetObjectItemCaseSensitive(state, WEFT_APPLIED_KEY);
	const cJSON *calls = cJSON_GetObjectItemCaseSensitive(applied, "calls");
	const char *superseded = weft_member_text(applied, "superseded");

	weft_applied.is_unknown = !applied;
	if (applied && (!cJSON_IsObject(applied) ||
			(superseded && !weft_uuid_parse(&weft_applied.superseded, superseded))))
		return weft_fail(error, -EILSEQ, WEFT_APPLIED_KEY " is not as weft wrote it");
	return calls ? take_calls(weft_member_text(applied, "file") ?: "", calls, error) : 0;
}

int weft_applied_inherit(const char *name, const char *text, size_t size, struct weft_error *error)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	cJSON *calls =
		weft_json_scan(&scanner, text, size, error) ? NULL : weft_json_parse(text, scanner.offset);
	int rc = take_calls(name, calls, error);

	cJSON_Delete(calls);
	return rc;
}
