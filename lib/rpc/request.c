#include "rpc/request.h"

#include <errno.h>

#include "rpc/write.h"
#include "util/common.h"
#include "util/log.h"

struct envelope {
	const char *jsonrpc;
	const char *method;
	const cJSON *params;
	const cJSON *id;
};

static const struct weft_rpc_field envelope_fields[] = {
	{ WEFT_RPC_FIELD(struct envelope, jsonrpc, WEFT_RPC_STRING), .max = SIZE_MAX, .default_text = "2.0" },
	{ WEFT_RPC_FIELD(struct envelope, method, WEFT_RPC_STRING), .max = SIZE_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct envelope, params, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct envelope, id, WEFT_RPC_ANY) },
};

static const struct weft_rpc_shape envelope_shape = { WEFT_RPC_SHAPE(struct envelope, envelope_fields) };

struct weft_rpc_message *weft_rpc_message_create(const char *text, size_t size)
{
	struct weft_rpc_message *message = calloc(1, sizeof(*message));
	cJSON *json = message ? weft_json_parse(text, size) : NULL;

	if (!json) {
		free(message);
		return NULL;
	}
	message->json = json;
	/* An empty array is not a batch but one invalid request. */
	message->batch = cJSON_IsArray(json) && json->child;
	message->next = message->batch ? json->child : json;
	return message;
}

bool weft_rpc_message_alters(const struct weft_rpc_message *message, const struct weft_rpc_service *service)
{
	const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(message->json, "method"));
	const cJSON *params = cJSON_GetObjectItemCaseSensitive(message->json, "params");
	const struct weft_rpc_method *method = service->find(name ?: "", &(struct weft_error){ 0 });

	/* No successor could finish a batch. */
	return message->batch || (method && service->crossing_of(method, params) == WEFT_RPC_ALTERS);
}

static void end_message_if_answered(struct weft_rpc_message *message, struct weft_buffer *out)
{
	if (message->next || message->unanswered)
		return;
	if (message->replies.size || message->replies.failed) {
		weft_buffer_append_text(&message->replies, message->batch ? "]\n" : "\n");
		weft_buffer_move(out, &message->replies);
	}
	cJSON_Delete(message->json);
	free(message);
}

void weft_rpc_message_cut_short(struct weft_rpc_message *message, struct weft_buffer *out)
{
	message->next = NULL;
	end_message_if_answered(message, out);
}

static bool is_id(const cJSON *id)
{
	return cJSON_IsString(id) || weft_json_number(id);
}

static int open_envelope(struct envelope *envelope, const cJSON *json, struct weft_error *error)
{
	struct weft_rpc_remarks remarks = { 0 };
	int rc = weft_rpc_decode(&envelope_shape, json, envelope, &remarks, error);

	if (rc < 0)
		return rc;
	if (strcmp(envelope->jsonrpc, "2.0") != 0)
		return weft_fail(error, -EINVAL, "jsonrpc must be \"2.0\"");
	if (envelope->id && !is_id(envelope->id))
		return weft_fail(error, -EINVAL, "id must be a string or a number");
	if (envelope->params && !cJSON_IsObject(envelope->params) && !cJSON_IsArray(envelope->params))
		return weft_fail(error, -EINVAL, "params must be an object");
	return 0;
}

static void prepare(struct weft_rpc_request *request, const cJSON *json)
{
	const cJSON *id = cJSON_IsObject(json) ? cJSON_GetObjectItemCaseSensitive(json, "id") : NULL;
	struct weft_rpc_call *call = &request->call;
	struct envelope envelope;

	request->id = is_id(id) ? id : NULL;
	if (open_envelope(&envelope, json, &call->error) < 0) {
		weft_rpc_call_refuse(call, WEFT_RPC_INVALID_REQUEST, "Invalid request");
		return;
	}
	call->json_params = envelope.params;
	call->method = request->service->find(envelope.method, &call->error);
	if (!call->method) {
		weft_rpc_call_refuse(call, WEFT_RPC_METHOD_NOT_FOUND, "Method not found");
	} else if (request->message->is_overdue) {
		weft_fail(&call->error, -EBUSY,
			  "not run, as a new process has been preparing to take over for %d s: try again",
			  WEFT_RPC_PUT_OFF_MS / 1000);
		weft_rpc_call_refuse(call, -EBUSY, strerror(EBUSY));
	} else if (request->message->replies.size > WEFT_RPC_BATCH_REPLY_MAX) {
		weft_fail(&call->error, -EMSGSIZE, "not run, as this batch's replies passed %d MiB: split it",
			  WEFT_RPC_BATCH_REPLY_MAX >> 20);
		weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
	}
}

static void run(struct weft_rpc_job *job)
{
	struct weft_rpc_request *request = weft_container_of(job, struct weft_rpc_request, job);

	request->service->execute(&request->call);
}

struct weft_rpc_request *weft_rpc_request_take(struct weft_rpc_message *message,
					       const struct weft_rpc_service *service)
{
	struct weft_rpc_request *request = calloc(1, sizeof(*request));

	if (!request)
		return NULL;
	request->job.run = run;
	request->message = message;
	request->service = service;
	prepare(request, message->next);
	message->next = message->next->next;
	message->unanswered++;
	message->has_begun = true;
	return request;
}

void weft_rpc_request_finish(struct weft_rpc_request *request, struct weft_buffer *out)
{
	struct weft_rpc_message *message = request->message;
	struct weft_rpc_call *call = &request->call;

	if (weft_log_flag_is_set(WEFT_LOG_FLAG_RPC)) /* a trace, of which no line may be missing */
		weft_log(WEFT_LOG_DEBUG, "RPC %s: %s", call->method ? call->method->name : "request",
			 call->code ? call->error.text : "done");
	if (request->id || call->code) {
		if (message->batch && message->replies.size == 0)
			weft_json_begin_array(&message->replies, NULL);
		weft_rpc_call_write_reply(call, request->id, &message->replies);
	}
	weft_rpc_call_release(call);
	free(request);
	message->unanswered--;
	end_message_if_answered(message, out);
}

void weft_rpc_write_refusal(struct weft_buffer *out, int code, const char *message,
			    const struct weft_error *error)
{
	struct weft_rpc_call call = { .error = *error };
	struct weft_buffer reply = { 0 };

	weft_rpc_call_refuse(&call, code, message);
	weft_rpc_call_write_reply(&call, NULL, &reply);
	weft_buffer_append_text(&reply, "\n");
	weft_buffer_move(out, &reply);
}
