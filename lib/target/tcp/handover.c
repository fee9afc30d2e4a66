/* A frozen connection in a handover: its socket, its terms, and how far it has come in either direction. */
#include "sock/handover.h"

#include <errno.h>

#include "handover/address.h"
#include "target/handover/commands.h"
#include "target/tcp/connection.h"
#include "util/iov.h"

static const struct weft_note_member format_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "digests", struct weft_tcp_tx_format, digests),
	WEFT_NOTE_MEMBER(NUMBER, "data_alignment", struct weft_tcp_tx_format, data_alignment),
	{ NULL },
};

static void pack_fetch(const struct weft_tcp_connection *connection, const struct weft_tcp_request *fetch,
		       struct weft_parcel *out)
{
	const struct weft_tcp_rx *rx = &connection->rx;
	bool is_arriving = rx->in_payload && connection->receiving == fetch;
	uint32_t arrived = is_arriving ? rx->place_at : fetch->received;

	weft_note_begin(out, "fetch");
	weft_note_put_number(out, "index", fetch->request.index);
	weft_note_put_number(out, "is_solicited", fetch->solicited);
	weft_note_put_number(out, "is_corrupt", fetch->corrupt);
	weft_note_put_number(out, "pdu_begin", is_arriving ? rx->place_begin : 0);
	weft_note_put_number(out, "pdu_end", is_arriving ? rx->place_end : 0);

	void *room = weft_note_put_room(out, "data", arrived);

	if (room)
		weft_iov_read(fetch->request.iov, 0, room, arrived);
	weft_note_end(out);
}

void weft_tcp_pack(struct weft_queue *queue, struct weft_parcel *out)
{
	const struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	weft_sock_pack(connection->sock, out);
	weft_note_put_address(out, "listener", &queue->listen_address);
	weft_note_put_members(out, format_members, &connection->tx_format);
	weft_note_put_bytes(out, "unparsed", connection->rx.carry, connection->rx.carried);
	weft_note_put_number(out, "sent_bytes", connection->sent_bytes);
	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for == WEFT_WAIT_HOST_DATA)
			pack_fetch(connection, weft_tcp_request_of(request), out);
	}
	weft_list_for_each(send, &connection->sends, struct weft_tcp_request, request.link) {
		if (weft_command_is_repeated(&send->request))
			continue;
		weft_note_begin(out, "send");
		weft_note_put_number(out, "index", send->request.index);
		weft_note_put_number(out, "sqhd", send->sqhd);
		weft_note_end(out);
	}
}

static int fail_damaged(const struct weft_queue *queue, struct weft_error *error)
{
	return weft_fail(error, -EPROTO, "the handover of the connection from %s is damaged",
			 weft_address_format(&queue->peer_address).full);
}

static bool unpack_terms(struct weft_tcp_connection *connection, struct weft_note note)
{
	struct weft_tcp_tx_format format;

	weft_note_get_members(note, format_members, &format);
	if (format.data_alignment)
		weft_tcp_agree(connection, format);
	return format.data_alignment % 4 == 0 && format.data_alignment / 4 <= WEFT_TCP_PDA_MAX + 1 &&
	       !(format.digests & ~(WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST));
}

struct weft_queue *weft_tcp_unpack(const struct weft_transport *transport, struct weft_note note,
				   const struct weft_psk_proof *psk, struct weft_error *error)
{
	struct weft_sock *sock = weft_sock_unpack(note, error);
	struct weft_tcp_connection *connection =
		sock ? weft_tcp_connection_create(transport, sock, psk) : NULL;

	if (sock && !connection)
		weft_fail(error, -ENOMEM, "there is no memory for the hosts' connections");
	if (!connection)
		return NULL;
	connection->queue.listen_address = weft_note_address(note, "listener");
	if (!connection->queue.listen_address.ip.any.sa_family || !unpack_terms(connection, note)) {
		fail_damaged(&connection->queue, error);
		return NULL;
	}
	return &connection->queue;
}

static struct weft_request *request_in(struct weft_tcp_connection *connection, struct weft_note note)
{
	return weft_queue_request_at(&connection->queue,
				     (uint32_t)weft_note_number(note, "index", UINT16_MAX));
}

static bool unpack_fetch(struct weft_tcp_connection *connection, struct weft_note note)
{
	struct weft_request *request = request_in(connection, note);
	size_t arrived;
	const void *data = weft_note_bytes(note, "data", &arrived);

	if (!request || request->waiting_for != WEFT_WAIT_HOST_DATA || arrived > request->length)
		return false;

	struct weft_tcp_request *fetch = weft_tcp_request_of(request);
	uint32_t begin = (uint32_t)weft_note_number(note, "pdu_begin", arrived);
	uint32_t end = (uint32_t)weft_note_number(note, "pdu_end", request->length);

	if (data)
		weft_iov_write(request->iov, 0, data, arrived);
	fetch->solicited = weft_note_number(note, "is_solicited", 1);
	fetch->corrupt = weft_note_number(note, "is_corrupt", 1);
	fetch->received = end ?: (uint32_t)arrived;
	weft_tcp_count_fetch(connection, request);
	if (!end)
		return arrived < request->length;
	if (connection->rx.in_payload || !fetch->solicited || end < arrived)
		return false;
	connection->receiving = fetch;
	weft_tcp_rx_place(&connection->rx, request->iov, begin, end - begin);
	connection->rx.place_at = (uint32_t)arrived;
	return true;
}

static bool has_to_send(struct weft_request *request)
{
	return request->waiting_for == WEFT_WAIT_SEND ||
	       (request->waiting_for == WEFT_WAIT_HOST_DATA && !weft_tcp_request_of(request)->solicited);
}

static bool unpack_send(struct weft_tcp_connection *connection, struct weft_note note)
{
	struct weft_request *request = request_in(connection, note);

	if (!request || !has_to_send(request) || weft_list_linked(&request->link))
		return false;
	weft_tcp_request_of(request)->sqhd = (uint16_t)weft_note_number(note, "sqhd", UINT16_MAX);
	weft_tcp_take_data_digest(connection, request);
	weft_list_append(&connection->sends, &request->link);
	connection->send_count++;
	return true;
}

static bool unpack_sends(struct weft_tcp_connection *connection, struct weft_note note)
{
	weft_note_for_each(send, note, "send") {
		if (!unpack_send(connection, send))
			return false;
	}
	weft_queue_for_each_request(request, &connection->queue) {
		if (has_to_send(request) && !weft_list_linked(&request->link))
			return false;
	}
	connection->sent_bytes = (uint32_t)weft_note_number(note, "sent_bytes", UINT32_MAX);
	if (!connection->sent_bytes)
		return true;
	/* No reactor uses its scratch before the commit. */
	weft_tcp_use_scratch(connection);
	if (connection->sent_bytes >= weft_tcp_first_send_bytes(connection))
		return false;
	weft_list_first(&connection->sends, struct weft_request, link)->partly_sent = true;
	return true;
}

int weft_tcp_unpack_progress(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);
	size_t unparsed_bytes;
	const void *unparsed = weft_note_bytes(note, "unparsed", &unparsed_bytes);

	if (queue->in_use && !connection->greeted)
		return fail_damaged(queue, error);
	weft_note_for_each(fetch, note, "fetch") {
		if (!unpack_fetch(connection, fetch))
			return fail_damaged(queue, error);
	}
	if (!unpack_sends(connection, note) ||
	    (unparsed && !weft_tcp_rx_restore(&connection->rx, unparsed, unparsed_bytes)))
		return fail_damaged(queue, error);
	return 0;
}
