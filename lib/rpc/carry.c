#include "rpc/carry.h"

#include <errno.h>

#include "rpc/write.h"
#include "util/common.h"

enum {
	BRIEF_QUERY_MS = 3 /* one that has not ended by then is taken to be waiting for something */
};

static enum weft_rpc_crossing crossing_of(const struct weft_rpc_request *request)
{
	return request->service->crossing_of(request->call.method, request->call.json_params);
}

static bool is_waited_for(const struct weft_rpc_request *request, bool is_paused)
{
	if (crossing_of(request) == WEFT_RPC_HANDS_OVER)
		return false;
	return crossing_of(request) == WEFT_RPC_ALTERS || request->message->batch ||
	       (is_paused && weft_rpc_call_age_ms(&request->call) < BRIEF_QUERY_MS);
}

int weft_rpc_connection_check(const struct weft_rpc_connection *connection, bool is_paused,
			      struct weft_error *error)
{
	weft_list_for_each(request, &connection->requests, struct weft_rpc_request, in_connection) {
		if (is_waited_for(request, is_paused))
			return weft_fail(error, -EAGAIN, "a call to %s by %s has not ended",
					 request->call.method->name, connection->origin);
	}
	if (connection->message && connection->message->has_begun)
		return weft_fail(error, -EAGAIN, "a batch of calls by %s has not ended", connection->origin);
	if (connection->session.data)
		return weft_fail(error, -EAGAIN, "%s has not finished sending a configuration file",
				 connection->origin);
	return 0;
}

bool weft_rpc_connection_hands_over(const struct weft_rpc_connection *connection)
{
	weft_list_for_each(request, &connection->requests, struct weft_rpc_request, in_connection) {
		if (crossing_of(request) == WEFT_RPC_HANDS_OVER)
			return true;
	}
	return false;
}

/* The queries that are running, and then all that has not begun. */
static void gather_input(const struct weft_rpc_connection *connection, struct weft_buffer *input)
{
	size_t from = connection->consumed - (connection->message ? connection->message_size : 0);

	weft_list_for_each(request, &connection->requests, struct weft_rpc_request, in_connection) {
		struct weft_buffer text = { 0 };

		weft_put_json(&text, NULL, request->message->json);
		weft_buffer_move(input, &text);
	}
	if (!connection->input_ended && from < connection->input.size)
		weft_buffer_append(input, connection->input.data + from, connection->input.size - from);
}

void weft_rpc_connection_pack(const struct weft_rpc_connection *connection, struct weft_parcel *out)
{
	const struct weft_buffer *output = &connection->output;
	struct weft_buffer input = { 0 };

	gather_input(connection, &input);
	weft_note_put_descriptor(out, "socket", connection->fd);
	weft_note_put_descriptor(out, "descriptor", connection->descriptor);
	weft_note_put_bytes(out, "input", input.data, input.size);
	weft_note_put_number(out, "has_all_input", connection->input_ended || connection->has_all_input);
	if (connection->sent < output->size)
		weft_note_put_bytes(out, "output", output->data + connection->sent,
				    output->size - connection->sent);
	weft_note_put_number(out, "lacks_memory", input.failed || output->failed);
	weft_buffer_clear(&input);
}

static void unpack_bytes(struct weft_buffer *buffer, struct weft_note note, const char *name)
{
	size_t size;
	const void *bytes = weft_note_bytes(note, name, &size);

	weft_buffer_append(buffer, bytes, size);
}

int weft_rpc_connection_unpack(struct weft_rpc_connection *connection, struct weft_note note,
			       struct weft_error *error)
{
	connection->descriptor = weft_note_take_descriptor(note, "descriptor");
	unpack_bytes(&connection->input, note, "input");
	unpack_bytes(&connection->output, note, "output");
	connection->has_all_input = weft_note_number(note, "has_all_input", 1);
	connection->needs_input = !connection->input.size;
	connection->input_ended = connection->has_all_input && connection->needs_input;
	if (connection->input.failed || connection->output.failed ||
	    weft_note_number(note, "lacks_memory", 1))
		return weft_fail(error, -ENOMEM, "there is no memory for the RPC connection of %s",
				 connection->origin);
	return 0;
}
