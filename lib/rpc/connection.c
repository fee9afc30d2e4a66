#include "rpc/connection.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/common.h"
#include "util/log.h"

enum {
	RECEIVE_BYTES = 16 << 10
};

static const struct weft_json_scanner fresh_scanner = {
	.limits = { .bytes = WEFT_RPC_REQUEST_BYTES_MAX, .values = WEFT_RPC_REQUEST_VALUES_MAX },
};

/* By number, as looking up a user's name may block on the network. */
static void identify_client(struct weft_rpc_connection *connection)
{
	struct ucred client;
	socklen_t size = sizeof(client);

	if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &client, &size) == 0)
		snprintf(connection->origin, sizeof(connection->origin), "uid %u, pid %u", client.uid,
			 (unsigned)client.pid);
	else
		snprintf(connection->origin, sizeof(connection->origin), "an unknown client");
}

struct weft_rpc_connection *weft_rpc_connection_create(int fd, const struct weft_rpc_service *service,
						       struct weft_rpc_pool *pool)
{
	struct weft_rpc_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->fd = fd;
	connection->service = service;
	connection->pool = pool;
	connection->scanner = fresh_scanner;
	connection->needs_input = true;
	connection->descriptor = -1;
	weft_list_init(&connection->requests);
	identify_client(connection);
	return connection;
}

static size_t unsent_bytes(const struct weft_rpc_connection *connection)
{
	return connection->output.size - connection->sent;
}

static bool send_what_fits(struct weft_rpc_connection *connection)
{
	while (unsent_bytes(connection)) {
		ssize_t count = send(connection->fd, connection->output.data + connection->sent,
				     unsent_bytes(connection), MSG_NOSIGNAL);

		if (count < 0)
			return errno == EAGAIN;
		connection->sent += count;
	}
	return true;
}

static void flush(struct weft_rpc_connection *connection)
{
	struct weft_buffer *output = &connection->output;

	if (output->failed) {
		weft_log_limited(WEFT_LOG_ERROR, "closing an RPC connection: no memory for its replies");
		shutdown(connection->fd, SHUT_RDWR);
	}
	if (output->failed || !send_what_fits(connection)) {
		connection->gone = true;
		connection->sent = output->size;
	}
	if (unsent_bytes(connection) == 0) {
		weft_buffer_clear(output);
		connection->sent = 0;
	} else if (connection->sent > unsent_bytes(connection)) {
		weft_buffer_drop_front(output, connection->sent);
		connection->sent = 0;
	}
}

/* After input that cannot be framed there is no telling where the next request begins. */
static void end_input(struct weft_rpc_connection *connection, int code, const char *message,
		      const struct weft_error *error)
{
	weft_log_limited(WEFT_LOG_WARNING, "closing an RPC connection: %s", error->text);
	weft_rpc_write_refusal(&connection->output, code, message, error);
	connection->input_ended = true;
}

static void end_for_lack_of_memory(struct weft_rpc_connection *connection)
{
	struct weft_error error;

	weft_fail(&error, -ENOMEM, "there is no memory for the request");
	end_input(connection, WEFT_RPC_INTERNAL_ERROR, "Internal error", &error);
}

static void meet_end_of_stream(struct weft_rpc_connection *connection)
{
	const struct weft_buffer *input = &connection->input;
	struct weft_error error;

	connection->input_ended = true;
	if (weft_json_space(input->data, input->size) < input->size) {
		weft_fail(&error, -EBADMSG, "the stream ends in the middle of a request");
		end_input(connection, WEFT_RPC_PARSE_ERROR, "Parse error", &error);
	}
}

static void keep_descriptor(struct weft_rpc_connection *connection, int fd)
{
	int untaken = atomic_exchange(&connection->descriptor, fd);

	if (untaken >= 0)
		close(untaken);
}

/* There is room for exactly one descriptor, so the kernel closes any more. */
static ssize_t receive_with_descriptor(struct weft_rpc_connection *connection, struct iovec room)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	struct msghdr message = { .msg_iov = &room,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t count = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);

	if (count > 0 && control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int))) {
		int fd;

		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
		keep_descriptor(connection, fd);
	}
	return count;
}

/* Once a poll, so that a client that never stops sending cannot keep the thread to itself. */
static void receive(struct weft_rpc_connection *connection)
{
	weft_buffer_drop_front(&connection->input, connection->consumed);
	connection->consumed = 0;

	char *room = weft_buffer_reserve(&connection->input, RECEIVE_BYTES);

	if (!room) {
		end_for_lack_of_memory(connection);
		return;
	}

	ssize_t count = receive_with_descriptor(connection, (struct iovec){ room, RECEIVE_BYTES });

	if (count > 0) {
		connection->input.size += count;
		connection->needs_input = false;
	} else if (count == 0 || errno != EAGAIN) {
		meet_end_of_stream(connection);
	}
}

static void frame_message(struct weft_rpc_connection *connection)
{
	const char *text = connection->input.data + connection->consumed;
	struct weft_error error;
	int rc = weft_json_scan(&connection->scanner, text, connection->input.size - connection->consumed,
				&error);

	if (rc == -EAGAIN) {
		connection->needs_input = true;
		connection->input_ended = connection->has_all_input;
		return;
	}
	if (rc < 0) {
		end_input(connection, WEFT_RPC_PARSE_ERROR, "Parse error", &error);
		return;
	}
	connection->message = weft_rpc_message_create(text, connection->scanner.offset);
	connection->message_size = connection->scanner.offset;
	connection->framed_ns = weft_system_clock_ns();
	connection->consumed += connection->scanner.offset;
	connection->scanner = fresh_scanner;
	if (!connection->message)
		end_for_lack_of_memory(connection);
}

static void drop_message(struct weft_rpc_connection *connection)
{
	weft_rpc_message_cut_short(connection->message, &connection->output);
	connection->message = NULL;
}

static void submit(struct weft_rpc_connection *connection, struct weft_rpc_request *request)
{
	request->connection = connection;
	request->call.caller_gone = &connection->gone;
	request->call.origin = connection->origin;
	request->call.session = &connection->session;
	request->call.descriptor = &connection->descriptor;

	int rc = weft_rpc_pool_submit(connection->pool, &request->job);

	if (rc < 0) {
		weft_fail(&request->call.error, rc, "cannot start a thread for the call: %s", strerror(-rc));
		weft_rpc_call_refuse(&request->call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
		weft_rpc_request_finish(request, &connection->output);
		return;
	}
	connection->leader = request;
	connection->running++;
	weft_list_append(&connection->requests, &request->in_connection);
}

/* One that has sent part of a file goes on, as that cannot cross. */
static bool is_put_off(const struct weft_rpc_connection *connection)
{
	return connection->is_held && connection->message && !connection->message->has_begun &&
	       (connection->running || !connection->session.data) &&
	       weft_rpc_message_alters(connection->message, connection->service);
}

static void start_request(struct weft_rpc_connection *connection)
{
	connection->message->is_overdue |= is_put_off(connection);

	struct weft_rpc_request *request = weft_rpc_request_take(connection->message, connection->service);

	if (!request) {
		drop_message(connection);
		end_for_lack_of_memory(connection);
		return;
	}
	if (!connection->message->next)
		connection->message = NULL;
	if (request->call.code == WEFT_RPC_METHOD_NOT_FOUND && request->call.error.code == -EPERM)
		weft_log_limited(WEFT_LOG_NOTICE, "refused call by %s: %s", connection->origin,
				 request->call.error.text);
	if (request->call.code)
		weft_rpc_request_finish(request, &connection->output);
	else
		submit(connection, request);
}

void weft_rpc_connection_complete(struct weft_rpc_job *job)
{
	struct weft_rpc_request *request = weft_container_of(job, struct weft_rpc_request, job);
	struct weft_rpc_connection *connection = request->connection;

	if (connection->leader == request)
		connection->leader = NULL;
	connection->running--;
	weft_list_remove(&request->in_connection);
	weft_rpc_request_finish(request, &connection->output);
}

/* In ms; -1 for as long as the leader runs. */
static int time_behind_leader(const struct weft_rpc_connection *connection)
{
	if (!connection->leader)
		return 0;
	if (!connection->leader->call.method->waits)
		return -1;

	uint64_t age_ms = weft_rpc_call_age_ms(&connection->leader->call);

	return age_ms < WEFT_RPC_OVERTAKE_MS ? (int)(WEFT_RPC_OVERTAKE_MS - age_ms) : 0;
}

static bool is_reading(const struct weft_rpc_connection *connection)
{
	return connection->needs_input && !connection->input_ended;
}

/* How long until there is a message to frame or a request to start, in ms; -1 until something happens. */
static int time_until_work(const struct weft_rpc_connection *connection)
{
	if (!connection->message && (connection->needs_input || connection->input_ended))
		return -1;
	if (connection->running == WEFT_RPC_RUNNING_MAX ||
	    unsent_bytes(connection) > WEFT_RPC_UNSENT_BYTES_MAX)
		return -1;
	if (is_put_off(connection)) {
		uint64_t age_ms = (weft_system_clock_ns() - connection->framed_ns) / WEFT_NS_PER_MS;

		if (age_ms < WEFT_RPC_PUT_OFF_MS)
			return (int)(WEFT_RPC_PUT_OFF_MS - age_ms);
	}
	return time_behind_leader(connection);
}

int weft_rpc_connection_arm(const struct weft_rpc_connection *connection, struct pollfd *watch)
{
	watch->events =
		(short)((is_reading(connection) ? POLLIN : 0) | (unsent_bytes(connection) ? POLLOUT : 0));
	/* A hang-up is reported at every poll, asked for or not. */
	watch->fd = connection->gone && !watch->events ? -1 : connection->fd;
	return time_until_work(connection);
}

bool weft_rpc_connection_advance(struct weft_rpc_connection *connection, short revents)
{
	/* A client that has only shut down its sending side causes neither, and still gets its replies. */
	if (revents & (POLLHUP | POLLERR))
		connection->gone = true;
	if (revents && is_reading(connection))
		receive(connection);
	while (time_until_work(connection) == 0) {
		if (connection->message)
			start_request(connection);
		else
			frame_message(connection);
	}
	flush(connection);
	return !connection->input_ended || connection->message || connection->running ||
	       unsent_bytes(connection);
}

void weft_rpc_connection_destroy(struct weft_rpc_connection *connection)
{
	if (connection->message)
		drop_message(connection);
	flush(connection);
	close(connection->fd);
	keep_descriptor(connection, -1);
	weft_rpc_session_clear(&connection->session);
	weft_buffer_clear(&connection->input);
	weft_buffer_clear(&connection->output);
	free(connection);
}
