#include "mgmt/config/print.h"

#include <errno.h>

#include "mgmt/config/calls.h"
#include "mgmt/model/save.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/secret_option.h"

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the shapes nest. */
static void put_members(struct weft_buffer *out, const struct weft_rpc_shape *shape, const cJSON *object)
{
	for (const cJSON *member = object ? object->child : NULL; member; member = member->next) {
		const struct weft_rpc_field *field = weft_rpc_find_field(shape, member->string);

		if (!field || field->ignored || field->unsupported || cJSON_IsNull(member))
			continue;
		if (field->type == WEFT_RPC_OBJECT) {
			weft_json_begin_object(out, field->name);
			put_members(out, field->shape, member);
			weft_json_end_object(out);
		} else if (strcmp(field->name, "max_qpairs_per_ctrlr") != 0) {
			weft_put_json(out, field->name, member);
		} else if (!weft_member_text(object, "max_io_qpairs_per_ctrlr")) {
			weft_json_put_uint(out, "max_io_qpairs_per_ctrlr",
					   (uint64_t)strtod(member->valuestring, NULL) - 1);
		}
	}
}

void weft_config_put_call(struct weft_buffer *out, const struct weft_rpc_method *method, const cJSON *params)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", method->name);
	weft_json_begin_object(out, "params");
	put_members(out, method->params, params);
	weft_json_end_object(out);
	weft_json_end_object(out);
}

/* The order of the calls matters, so a section may come more than once. */
static void put_sections(struct weft_buffer *out, const struct weft_config *config)
{
	const char *open = NULL;

	weft_list_for_each(call, &config->calls, struct weft_config_call, link) {
		const char *section = weft_save_section_of(call->method);

		if (!call->method->handle || call->method == &weft_method_bdev_wait_for_examine)
			continue;
		if (!open || strcmp(open, section) != 0) {
			if (open)
				weft_save_end_section(out);
			weft_save_begin_section(out, section);
		}
		open = section;
		weft_config_put_call(out, call->method, call->params);
	}
	if (open)
		weft_save_end_section(out);
}

bool weft_config_holds_secret(const cJSON *params)
{
	const cJSON *options = cJSON_GetObjectItemCaseSensitive(params, "config")
				       ?: cJSON_GetObjectItemCaseSensitive(params, "config_param");

	for (const cJSON *each = cJSON_IsObject(options) ? options->child : NULL; each; each = each->next) {
		if (weft_option_holds_secret(each->string))
			return true;
	}
	return false;
}

static bool holds_crypto_key(const struct weft_config_call *call)
{
	for (const cJSON *member = call->params ? call->params->child : NULL; member; member = member->next) {
		const struct weft_rpc_field *field =
			weft_rpc_find_field(call->method->params, member->string);

		if (field && field->secret && !cJSON_IsNull(member))
			return true;
	}
	return false;
}

int weft_config_print(const struct weft_config *config, FILE *out, struct weft_error *error)
{
	struct weft_buffer compact = { 0 };

	weft_list_for_each(call, &config->calls, struct weft_config_call, link) {
		if (weft_config_holds_secret(call->params) || holds_crypto_key(call))
			return weft_fail(error, -EINVAL,
					 "%s:%d: this holds a %s key, and keys are never printed: give the "
					 "path of a file",
					 config->path, call->place.line,
					 holds_crypto_key(call) ? "crypto" : "Ceph");
	}
	if (config->flags_place.line)
		weft_config_remark(config, &config->flags_place, "JSON has no place for this: %s",
				   WEFT_CONFIG_FLAGS_ADVICE);
	weft_json_begin_object(&compact, NULL);
	weft_json_begin_array(&compact, "subsystems");
	put_sections(&compact, config);
	weft_json_end_array(&compact);
	weft_json_end_object(&compact);

	cJSON *tree = compact.failed ? NULL : weft_json_parse(compact.data, compact.size);
	char *text = tree ? cJSON_Print(tree) : NULL;
	int rc = text ? 0 : weft_fail(error, -ENOMEM, "there is no memory to print %s", config->path);

	if (text && (fprintf(out, "%s\n", text) < 0 || fflush(out)))
		rc = weft_fail(error, -EIO, "cannot print the configuration: %s", strerror(errno));
	free(text);
	cJSON_Delete(tree);
	weft_buffer_clear(&compact);
	return rc;
}
