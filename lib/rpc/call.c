#include "rpc/call.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "rpc/write.h"
#include "util/clock.h"
#include "util/common.h"
#include "util/crc32c.h"
#include "util/log.h"

enum {
	TOLD_SLOTS = 1021
};

static uint64_t clock_ms(void)
{
	return weft_system_clock_ns() / WEFT_NS_PER_MS;
}

void weft_rpc_session_clear(struct weft_rpc_session *session)
{
	if (session->data)
		session->release(session->data);
	session->data = NULL;
}

void weft_rpc_call_refuse(struct weft_rpc_call *call, int code, const char *message)
{
	call->code = code;
	snprintf(call->message, sizeof(call->message), "%s", message);
}

/* The schema's generator has checked that `name` is a string or an unsigned number. */
static void append_parameter(struct weft_rpc_call *call, const char *name)
{
	const struct weft_rpc_field *field = weft_rpc_find_field(call->method->params, name);
	const void *slot = (const char *)call->params + field->offset;
	size_t used = strlen(call->message);
	size_t room = sizeof(call->message) - used;

	if (field->type != WEFT_RPC_STRING)
		snprintf(call->message + used, room, "%" PRIu64, weft_rpc_load_number(field, slot));
	else if (*(const char *const *)slot)
		snprintf(call->message + used, room, "%s", *(const char *const *)slot);
}

static void expand_message(struct weft_rpc_call *call, const char *pattern)
{
	call->message[0] = '\0';
	while (*pattern) {
		size_t used = strlen(call->message);
		int length = (int)strcspn(pattern, "{");
		char name[64];

		snprintf(call->message + used, sizeof(call->message) - used, "%.*s", length, pattern);
		pattern += length;
		if (!*pattern)
			return;
		length = (int)strcspn(pattern, "}");
		snprintf(name, sizeof(name), "%.*s", length - 1, pattern + 1);
		append_parameter(call, name);
		pattern += length + 1;
	}
}

static void refuse_as(struct weft_rpc_call *call, const struct weft_rpc_refusal *refusal, int cause)
{
	if (refusal->code == 0 || !refusal->message[0]) {
		weft_rpc_call_refuse(call, refusal->code ?: cause, strerror(-cause));
		return;
	}
	call->code = refusal->code;
	expand_message(call, refusal->message);
}

bool weft_rpc_call_decode(struct weft_rpc_call *call)
{
	static const struct weft_rpc_refusal invalid = { .code = WEFT_RPC_INVALID_PARAMS,
							 .message = "Invalid parameters" };
	const struct weft_rpc_shape *shape = call->method->params;

	call->params = malloc(WEFT_MAX(shape->size, 1));
	if (!call->params) {
		weft_fail(&call->error, -ENOMEM, "there is no memory for the parameters");
		weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
		return false;
	}

	int rc = (call->restores ? weft_rpc_decode_stored : weft_rpc_decode)(
		shape, call->json_params, call->params, &call->remarks, &call->error);
	const struct weft_rpc_field *refused = call->remarks.refused;

	if (refused)
		refuse_as(call, refused->refusal ? refused->refusal : &invalid, rc);
	else if (rc < 0)
		refuse_as(call, &call->method->bad_params, rc);
	call->is_decoded = rc == 0;
	return call->is_decoded;
}

/* A script or a saved configuration repeats the same tuning for every disk. */
static bool is_news(const char *method, const char *ignored)
{
	static _Atomic uint64_t told[TOLD_SLOTS];
	uint64_t mark =
		(uint64_t)weft_crc32c(method, strlen(method)) << 32 | weft_crc32c(ignored, strlen(ignored));

	return atomic_exchange(&told[mark % TOLD_SLOTS], mark) != mark;
}

static void log_what_was_ignored(const struct weft_rpc_call *call)
{
	const char *name = call->method->name, *ignored = call->remarks.ignored;

	if (!call->method->handle && call->json_params) {
		if (is_news(name, ""))
			weft_log(WEFT_LOG_NOTICE, "%s: accepted, but without effect", name);
	} else if (ignored[0] && is_news(name, ignored)) {
		weft_log(WEFT_LOG_NOTICE, "%s: accepted, but without effect: %s", name, ignored);
	}
}

bool weft_rpc_call_handle(struct weft_rpc_call *call)
{
	const struct weft_rpc_method *method = call->method;
	const struct weft_rpc_refusal *refusal = method->refusals;

	call->began_ms = clock_ms();

	int rc = method->handle ? method->handle(call, call->params) : 0;

	if (rc >= 0) {
		if (!call->restores)
			log_what_was_ignored(call);
		return true;
	}
	while (refusal->cause && refusal->cause != rc)
		refusal++;
	refuse_as(call, refusal, rc);
	return false;
}

bool weft_rpc_call_gives(const struct weft_rpc_call *call, const char *name)
{
	const cJSON *value = cJSON_GetObjectItemCaseSensitive(call->json_params, name);

	return value && !cJSON_IsNull(value);
}

void weft_rpc_call_overlay_given(const struct weft_rpc_call *call, void *merged)
{
	for (const cJSON *value = call->json_params ? call->json_params->child : NULL; value;
	     value = value->next) {
		const struct weft_rpc_field *field = weft_rpc_find_field(call->method->params, value->string);

		if (field && !cJSON_IsNull(value))
			memcpy((char *)merged + field->offset, (const char *)call->params + field->offset,
			       field->size);
	}
}

bool weft_rpc_call_is_abandoned(const struct weft_rpc_call *call)
{
	return call->caller_gone && *call->caller_gone;
}

int weft_rpc_call_take_descriptor(struct weft_rpc_call *call)
{
	return call->descriptor ? atomic_exchange(call->descriptor, -1) : -1;
}

uint64_t weft_rpc_call_age_ms(const struct weft_rpc_call *call)
{
	uint64_t began_ms = call->began_ms;

	return began_ms ? clock_ms() - began_ms : 0;
}

static void write_error(const struct weft_rpc_call *call, struct weft_buffer *out)
{
	weft_json_begin_object(out, "error");
	weft_json_put_int(out, "code", call->code);
	weft_json_put_string(out, "message", call->message);
	weft_json_put_string(out, "data", call->error.text);
	weft_json_end_object(out);
}

void weft_rpc_call_write_reply(struct weft_rpc_call *call, const cJSON *id, struct weft_buffer *out)
{
	if (call->code == 0 && call->result.failed) {
		weft_fail(&call->error, -ENOMEM,
			  "the result does not fit in memory, or in %d MiB: ask for less",
			  WEFT_BUFFER_MAX >> 20);
		weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
	}
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "jsonrpc", "2.0");
	if (cJSON_IsString(id))
		weft_json_put_string(out, "id", id->valuestring);
	else
		weft_json_put_literal(out, "id", id ? weft_json_number(id) : "null");
	if (call->code)
		write_error(call, out);
	else if (call->result.size)
		weft_json_put_buffer(out, "result", &call->result);
	else
		weft_json_put_bool(out, "result", true);
	weft_json_end_object(out);
}

void weft_rpc_call_release(struct weft_rpc_call *call)
{
	free(call->params);
	call->params = NULL;
	weft_buffer_clear(&call->result);
}
