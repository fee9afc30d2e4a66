#include "mgmt/model/trail.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "mgmt/model/key.h"
#include "rpc/write.h"
#include "util/log.h"

enum {
	STRING_BYTES_MAX = 256, /* so that one long value does not push out the others */
	RESULT_BYTES_MAX = 128,
};

static void put_string(struct weft_buffer *out, const char *key, const char *text)
{
	char cut[STRING_BYTES_MAX + sizeof("...")];

	snprintf(cut, sizeof(cut), "%.*s%s", STRING_BYTES_MAX, text,
		 strlen(text) > STRING_BYTES_MAX ? "..." : "");
	weft_json_put_string(out, key, cut);
}

/* Only what the schema describes. It cannot vouch for the inside of a map, such as Ceph's options. */
/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the shapes nest. */
static void put_params(struct weft_buffer *out, const char *key, const struct weft_rpc_shape *shape,
		       const cJSON *given)
{
	weft_json_begin_object(out, key);
	for (const cJSON *value = given ? given->child : NULL; value; value = value->next) {
		const struct weft_rpc_field *field =
			value->string ? weft_rpc_find_field(shape, value->string) : NULL;

		if (!field || field->unsupported || field->ignored || cJSON_IsNull(value))
			continue;
		if (field->type == WEFT_RPC_ANY || field->secret)
			weft_json_put_string(out, field->name, "(not logged)");
		else if (field->type == WEFT_RPC_OBJECT)
			put_params(out, field->name, field->shape, value);
		else if (cJSON_IsString(value))
			put_string(out, field->name, value->valuestring);
		else
			weft_put_json(out, field->name, value);
	}
	weft_json_end_object(out);
}

/* It ran out of time, or its removal went through but could not flush. A creation is all or nothing. */
static bool is_unfinished(const struct weft_rpc_call *call)
{
	enum weft_action action = call->method->effect->action;

	if (call->holds)
		return true;
	return call->began_ms && action != WEFT_CREATES &&
	       (call->error.code == -ETIMEDOUT || (call->error.code == -EIO && action == WEFT_REMOVES));
}

/* Without its parameters, which may be wrong in any way: a secret in place of a key's name, for one. */
static void log_refusal(const struct weft_rpc_call *call)
{
	struct weft_label object = { "" };

	if (call->is_decoded) {
		const struct weft_object_key key = weft_key_of_call(call, false);

		if (key.kind && !key.lacks_part)
			object = weft_key_label(key.kind, key.text);
	}
	weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_NOTICE, "refused change by %s: %s%s%s: %s", call->origin,
			  call->method->name, object.text[0] ? " of " : "", object.text, call->error.text);
}

static void log_change(const struct weft_rpc_call *call)
{
	struct weft_buffer params = { 0 };
	/* It is the name or the NSID that the target chose. */
	int result_size = call->result.size <= RESULT_BYTES_MAX ? (int)call->result.size : 0;

	put_params(&params, NULL, call->method->params, call->json_params);
	weft_buffer_append(&params, "", 1);

	const char *text = params.failed ? "(no memory for its parameters)" : params.data;

	if (call->code)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_WARNING,
				  "unfinished change by %s: %s %.600s: %s", call->origin, call->method->name,
				  text, call->error.text);
	else
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_NOTICE, "change by %s: %s %s%s%.*s",
				  call->origin, call->method->name, text, result_size ? " -> " : "",
				  result_size, result_size ? call->result.data : "");
	weft_buffer_clear(&params);
}

void weft_trail_log_call(const struct weft_rpc_call *call)
{
	if (!call->origin || !call->method->handle || call->method->effect->action == WEFT_QUERIES)
		return;
	if (call->code && !is_unfinished(call))
		log_refusal(call);
	else
		log_change(call);
}
