/* Responses whose data the socket sends without a copy. They keep their memory until it has done with it. */
#include "target/tcp/connection.h"

enum {
	BATCH_LOANS_MAX = WEFT_TCP_SEND_BYTES_MAX / WEFT_SOCK_LEND_MIN + 1
};

bool weft_tcp_may_lend(const struct weft_tcp_connection *connection)
{
	return connection->queue.answered + BATCH_LOANS_MAX <= connection->queue.answered_max;
}

void weft_tcp_note_lent(struct weft_tcp_connection *connection, size_t bytes)
{
	connection->queue.has_exposed = true;
	weft_list_for_each(request, &connection->sends, struct weft_request, link) {
		struct weft_tcp_request *tcp = weft_tcp_request_of(request);

		if (tcp->wire_bytes >= WEFT_SOCK_LEND_MIN) {
			request->exposed = true;
			tcp->ticket = connection->sock->lent;
		}
		if (bytes <= tcp->wire_bytes)
			return;
		bytes -= tcp->wire_bytes;
	}
}

void weft_tcp_keep_until_returned(struct weft_tcp_connection *connection, struct weft_request *request)
{
	if (weft_sock_has_returned(connection->sock, weft_tcp_request_of(request)->ticket)) {
		weft_request_release(request);
		return;
	}
	weft_list_append(&connection->lent, &request->link);
	connection->queue.answered++;
	weft_tcp_watch_for_stall(connection);
}

void weft_tcp_release_returned(struct weft_tcp_connection *connection)
{
	connection->took_bytes = true;
	weft_list_for_each_safe(request, &connection->lent, struct weft_request, link) {
		if (!weft_sock_has_returned(connection->sock, weft_tcp_request_of(request)->ticket))
			return;
		weft_list_remove(&request->link);
		connection->queue.answered--;
		weft_request_release(request);
	}
}
