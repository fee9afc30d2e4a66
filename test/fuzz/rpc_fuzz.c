/*
 * A client's stream, through the real connection: the scanner, the parser, the envelope and each method's
 * decoder. No method is carried out: its result is its parameters, encoded again. The first byte says how the
 * stream is cut.
 */
#include <errno.h>
#include <sys/socket.h>

#include "mgmt/model/dispatch.h"
#include "rpc/connection.h"
#include "rpc/encode.h"
#include "support/fuzz.h"

static struct {
	struct input unsent;
	size_t piece; /* the most that a call moves */
	struct weft_buffer replies;
	struct weft_list jobs;
} client;

__typeof__(recvmsg) __wrap_recvmsg;
ssize_t __wrap_recvmsg(int fd, struct msghdr *message, int flags)
{
	size_t size = WEFT_MIN(message->msg_iov->iov_len, WEFT_MIN(client.piece, client.unsent.left));

	take_bytes(&client.unsent, message->msg_iov->iov_base, size);
	return (ssize_t)size;
}

__typeof__(send) __wrap_send;
ssize_t __wrap_send(int fd, const void *bytes, size_t size, int flags)
{
	static bool is_full;

	is_full = client.piece < size && !is_full;
	if (is_full) {
		errno = EAGAIN;
		return -1;
	}
	size = WEFT_MIN(size, WEFT_MAX(client.piece, size / 2));
	weft_buffer_append(&client.replies, bytes, size);
	return (ssize_t)size;
}

__typeof__(weft_rpc_pool_submit) __wrap_weft_rpc_pool_submit;
int __wrap_weft_rpc_pool_submit(struct weft_rpc_pool *pool, struct weft_rpc_job *job)
{
	weft_list_append(&client.jobs, &job->link);
	return 0;
}

static bool are_equal(const struct weft_buffer *a, const struct weft_buffer *b)
{
	return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

static cJSON *parse_own(const char *text, size_t size)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	struct weft_error error;

	REQUIRE(weft_json_scan(&scanner, text, size, &error) == 0 && scanner.offset == size,
		"this is not JSON: %.*s", (int)size, text);
	for (size_t i = 0; i < size; i++)
		REQUIRE(text[i] >= ' ', "this is not one line of ASCII: %.*s", (int)size, text);
	return weft_json_parse(text, size);
}

/* A saved configuration depends on this. */
static void require_round_trip(const struct weft_rpc_method *method, const struct weft_buffer *encoded)
{
	cJSON *json = parse_own(encoded->data, encoded->size);
	struct weft_rpc_call again = { .method = method, .json_params = json };

	REQUIRE(weft_rpc_call_decode(&again), "%s does not take its own %.*s: %s", method->name,
		(int)encoded->size, encoded->data, again.error.text);
	weft_rpc_encode(&again.result, NULL, method->params, again.params, "TCP");
	REQUIRE(are_equal(&again.result, encoded), "%.*s came back as %.*s", (int)encoded->size,
		encoded->data, (int)again.result.size, again.result.data);
	weft_rpc_call_release(&again);
	cJSON_Delete(json);
}

static int fail_as_told(struct weft_rpc_call *call, const void *params)
{
	return weft_fail(&call->error, call->method->refusals->cause ?: -EIO, "the handler has failed");
}

/* Messages quote the parameters. */
static void try_refusals(const struct weft_rpc_call *call)
{
	struct weft_rpc_method method = *call->method;

	method.handle = fail_as_told;
	for (bool more = method.refusals; more; more = method.refusals++->cause) {
		struct weft_rpc_call refused = { .method = &method, .params = call->params };

		REQUIRE(!weft_rpc_call_handle(&refused) && refused.code && refused.message[0],
			"%s refuses without a code or a message", method.name);
	}
}

static void execute(struct weft_rpc_call *call)
{
	if (!weft_rpc_call_decode(call)) {
		require_cause(&call->error);
		return;
	}
	try_refusals(call);
	weft_rpc_encode(&call->result, NULL, call->method->params, call->params, "TCP");
	require_round_trip(call->method, &call->result);
}

static struct weft_buffer converse(struct input stream, size_t piece)
{
	static const struct weft_rpc_service service = { weft_dispatch_find, execute };
	struct weft_rpc_connection *connection = weft_rpc_connection_create(-1, &service, NULL);

	client = (__typeof__(client)){ stream, piece, .jobs = WEFT_LIST_INIT(client.jobs) };
	while (weft_rpc_connection_advance(connection, POLLIN)) {
		weft_list_for_each_safe(job, &client.jobs, struct weft_rpc_job, link) {
			weft_list_remove(&job->link);
			job->run(job);
			weft_rpc_connection_complete(job);
		}
	}
	weft_rpc_connection_destroy(connection);
	return client.replies;
}

static bool has_text(const cJSON *object, const char *key)
{
	const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(object, key));

	return text && *text;
}

static void check_reply(const cJSON *reply)
{
	const cJSON *error = cJSON_GetObjectItem(reply, "error");

	REQUIRE(has_text(reply, "jsonrpc") && cJSON_HasObjectItem(reply, "id") &&
			(error != NULL) != cJSON_HasObjectItem(reply, "result"),
		"a reply is not JSON-RPC");
	REQUIRE(!error || (weft_json_number(cJSON_GetObjectItem(error, "code")) &&
			   has_text(error, "message") && has_text(error, "data")),
		"a refusal names no cause");
}

static void check_replies(const struct weft_buffer *replies)
{
	for (size_t at = 0; at < replies->size;) {
		const char *line = replies->data + at, *end = memchr(line, '\n', replies->size - at);

		REQUIRE(end, "the last reply is unfinished");

		cJSON *json = parse_own(line, end - line);

		for (const cJSON *reply = cJSON_IsArray(json) ? json->child : json; reply;
		     reply = reply->next)
			check_reply(reply);
		cJSON_Delete(json);
		at += end - line + 1;
	}
}

void fuzz_one(struct input *input)
{
	size_t piece = take_u8(input) + 1U;
	struct weft_buffer whole = converse(*input, SIZE_MAX), cut = converse(*input, piece);

	check_replies(&whole);
	REQUIRE(are_equal(&whole, &cut), "the replies depend on how the stream is cut:\n%.*s\n%.*s",
		(int)whole.size, whole.data, (int)cut.size, cut.data);
	weft_buffer_clear(&whole);
	weft_buffer_clear(&cut);
}
