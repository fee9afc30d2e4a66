/* Responses whose data the socket sends without a copy. They keep their memory until it has done with it. */
#include "target/tcp/connection.h"

enum {
	BATCH_SENDS_MAX = WEFT_TCP_SEND_BYTES_MAX / WEFT_SOCK_ZEROCOPY_MIN + 1
};

bool weft_tcp_may_zerocopy(const struct weft_tcp_connection *connection)
{
	return connection->queue.answered + BATCH_SENDS_MAX <= connection->queue.answered_max &&
	       connection->queue.parking == WEFT_RUNNING;
}

void weft_tcp_note_zerocopy(struct weft_tcp_connection *connection, size_t bytes)
{
	connection->queue.has_exposed = true;
	weft_list_for_each(request, &connection->sends, struct weft_request, link) {
		struct weft_tcp_request *tcp = weft_tcp_request_of(request);

		if (tcp->wire_bytes >= WEFT_SOCK_ZEROCOPY_MIN) {
			request->exposed = true;
			tcp->zerocopy_sequence = connection->sock->zerocopy_sent;
		}
		if (bytes <= tcp->wire_bytes)
			return;
		bytes -= tcp->wire_bytes;
	}
}

void weft_tcp_keep_until_sent(struct weft_tcp_connection *connection, struct weft_request *request)
{
	if (weft_sock_zerocopy_is_done(connection->sock, weft_tcp_request_of(request)->zerocopy_sequence)) {
		weft_request_release(request);
		return;
	}
	weft_list_append(&connection->zerocopy_sends, &request->link);
	connection->queue.answered++;
	weft_stall_watch(request->queue);
}

void weft_tcp_release_sent(struct weft_tcp_connection *connection)
{
	connection->queue.stall.moved[WEFT_TO_HOST] = true;
	weft_list_for_each_safe(request, &connection->zerocopy_sends, struct weft_request, link) {
		if (!weft_sock_zerocopy_is_done(connection->sock,
						weft_tcp_request_of(request)->zerocopy_sequence))
			return;
		weft_list_remove(&request->link);
		connection->queue.answered--;
		weft_request_release(request);
	}
}
