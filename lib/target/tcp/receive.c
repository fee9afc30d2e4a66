/* What the host sends: the handshake, commands, and the data of writes. */
#include <errno.h>
#include <stdio.h>

#include "target/dispatch.h"
#include "target/tcp/connection.h"
#include "util/iov.h"
#include "util/log.h"

enum {
	/* While a transfer this large is due, reads take in little, so that most of it lands in its place. */
	BULK_TRANSFER = 32 << 10,
	BULK_STAGING_SIZE = 4 << 10,
	IN_PLACE_MIN = 16 << 10, /* below this, asking what has arrived costs more than a copy */
	/* For one connection in one turn, so that the others get theirs. */
	READS_PER_TURN = 8,
	BYTES_PER_TURN = 256 << 10,
};

#define TRANSFER_FIELD(field) offsetof(struct weft_tcp_transfer, field)
#define HANDSHAKE_FIELD(field) offsetof(struct weft_tcp_handshake, field)

static WEFT_COLD void reject(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu,
			     enum weft_tcp_fatal_status status, uint32_t information, const char *reason)
{
	weft_tcp_terminate(connection, (struct weft_tcp_fault){ status, information, reason }, pdu->header,
			   pdu->header->hlen);
}

void weft_tcp_agree(struct weft_tcp_connection *connection, struct weft_tcp_tx_format format)
{
	connection->greeted = true;
	connection->rx.terms.digests = format.digests;
	connection->tx_format = format;
	/*
	 * A bdev's memory could change between its digest and its sending, unless the batch copies it. Writes
	 * begin in a buffer: one that was cut off would leave a block half written.
	 */
	connection->queue.direct_bytes[WEFT_BDEV_READ] =
		format.digests & WEFT_TCP_DATA_DIGEST ? WEFT_TCP_TX_COPY_MAX : UINT32_MAX;
}

static WEFT_COLD void on_handshake(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_handshake *handshake = (const void *)pdu->header;
	uint8_t digests = handshake->digests & (WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST);

	if (handshake->pfv) {
		reject(connection, pdu, WEFT_TCP_UNSUPPORTED_PARAMETER, HANDSHAKE_FIELD(pfv),
		       "it asked for an unknown PDU format version");
	} else if (handshake->pda > WEFT_TCP_PDA_MAX) {
		reject(connection, pdu, WEFT_TCP_INVALID_FIELD, HANDSHAKE_FIELD(pda),
		       "it asked for a data alignment above 128 bytes");
	} else {
		weft_tcp_agree(connection,
			       (struct weft_tcp_tx_format){ digests, (uint8_t)(4 * (handshake->pda + 1)) });
		weft_log_debug(WEFT_LOG_FLAG_NVMF_TCP, "%s agreed on digests %#x and data alignment %u",
			       weft_address_format(&connection->queue.peer_address).full, digests,
			       connection->tx_format.data_alignment);
		weft_tcp_send_handshake(connection);
	}
}

static WEFT_COLD void fail_corrupt(struct weft_request *request)
{
	weft_log_limited(WEFT_LOG_WARNING, "failing a command from %s: its data digest is wrong",
			 weft_address_format(&request->queue->peer_address).full);
	weft_request_complete(request, WEFT_NVME_TRANSIENT_TRANSPORT_ERROR);
}

static void on_command(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_command *command = (const void *)pdu->header;
	struct weft_request *request = weft_queue_take_request(&connection->queue);

	if (weft_unlikely(!request)) {
		reject(connection, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "it sent more commands than its queue has entries");
		return;
	}
	request->cmd = command->cmd;
	if (weft_unlikely(pdu->data_corrupt))
		fail_corrupt(request);
	else
		weft_request_start(request, &(struct weft_capsule){ pdu->data, pdu->data_length, NULL });
}

uint16_t weft_tcp_parse_sgl(struct weft_request *request, const struct weft_capsule *capsule)
{
	if (request->cmd.sgl.id != WEFT_NVME_SGL_TRANSPORT)
		return WEFT_REFUSE(WEFT_NVME_SGL_TYPE_INVALID);
	request->length = request->cmd.sgl.length;
	return capsule->length ? WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID) : WEFT_NVME_SUCCESS;
}

void weft_tcp_count_fetch(struct weft_tcp_connection *connection, const struct weft_request *request)
{
	connection->fetches++;
	connection->bulk_fetches += request->length >= BULK_TRANSFER;
}

void weft_tcp_fetch_data(struct weft_request *request)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(request->queue);
	struct weft_tcp_request *fetch = weft_tcp_request_of(request);

	fetch->received = 0;
	fetch->solicited = fetch->corrupt = false;
	weft_tcp_count_fetch(connection, request);
	weft_stall_watch(request->queue);
	weft_tcp_enqueue(connection, request);
}

bool weft_tcp_is_filling(const struct weft_request *request)
{
	return weft_container_of(request, struct weft_tcp_request, request)->received > 0;
}

static void on_data_header(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_transfer *data = (const void *)pdu->header;
	struct weft_request *request = weft_queue_request_at(&connection->queue, data->tag);
	struct weft_tcp_request *fetch = request ? weft_tcp_request_of(request) : NULL;

	if (!fetch || request->waiting_for != WEFT_WAIT_HOST_DATA || !fetch->solicited) {
		reject(connection, pdu, WEFT_TCP_INVALID_FIELD, TRANSFER_FIELD(tag),
		       "it sent data that no R2T asked for");
	} else if (data->cid != request->cmd.cid) {
		reject(connection, pdu, WEFT_TCP_INVALID_FIELD, TRANSFER_FIELD(cid),
		       "its data names another command than the R2T did");
	} else if (data->length != pdu->data_length) {
		reject(connection, pdu, WEFT_TCP_INVALID_FIELD, TRANSFER_FIELD(length),
		       "a data PDU's two lengths disagree");
	} else if (data->offset != fetch->received || data->length > request->length - fetch->received) {
		reject(connection, pdu, WEFT_TCP_DATA_OUT_OF_RANGE, 0,
		       "its data is out of order, or more than was asked for");
	} else {
		weft_tcp_rx_place(&connection->rx, request->iov, data->offset, data->length);
		fetch->received += data->length;
		connection->receiving = fetch;
	}
}

static void on_payload(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	struct weft_tcp_request *fetch = connection->receiving;
	struct weft_request *request = &fetch->request;

	connection->queue.stall.moved[WEFT_FROM_HOST] = true;
	fetch->corrupt |= pdu->data_corrupt;
	if (fetch->received < request->length)
		return;
	connection->fetches--;
	connection->bulk_fetches -= request->length >= BULK_TRANSFER;
	if (weft_unlikely(fetch->corrupt))
		fail_corrupt(request);
	else
		weft_request_data_arrived(request);
}

static WEFT_COLD void on_termination(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_term *term = (const void *)pdu->header;
	char reason[96];

	snprintf(reason, sizeof(reason), "it sent a termination request, with status %#x and information %#x",
		 term->status, term->information);
	weft_queue_break(&connection->queue, reason);
}

static void on_pdu(struct weft_tcp_connection *connection, const struct weft_tcp_pdu *pdu)
{
	uint8_t type = pdu->header->type;

	if (weft_likely(type == WEFT_TCP_COMMAND && connection->greeted))
		on_command(connection, pdu);
	else if (type == WEFT_TCP_H2C_DATA && connection->greeted)
		on_data_header(connection, pdu);
	else if (type == WEFT_TCP_IC_REQ && !connection->greeted)
		on_handshake(connection, pdu);
	else if (type == WEFT_TCP_H2C_TERM)
		on_termination(connection, pdu);
	else
		reject(connection, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "ICReq must be its first PDU, and come only once");
}

static void parse_received(struct weft_tcp_connection *connection)
{
	struct weft_tcp_pdu pdu;

	while (connection->queue.state != WEFT_QUEUE_CLOSING) {
		enum weft_tcp_rx_event event = weft_tcp_rx_next(&connection->rx, &pdu);

		if (event == WEFT_TCP_RX_PDU)
			on_pdu(connection, &pdu);
		else if (event == WEFT_TCP_RX_PAYLOAD)
			on_payload(connection, &pdu);
		else if (event == WEFT_TCP_RX_FAULT)
			weft_tcp_terminate(connection, pdu.fault, pdu.header, pdu.header_bytes);
		else
			break;
		if (connection->send_count >= WEFT_TCP_SEND_BATCH)
			weft_tcp_flush(connection);
	}
	weft_tcp_flush(connection);
}

/* Returns what the socket does, and says how much `room` it was given. */
static ssize_t read_socket(struct weft_tcp_connection *connection, size_t *room)
{
	size_t staging_size = connection->bulk_fetches ? BULK_STAGING_SIZE : WEFT_TCP_STAGING_SIZE;
	struct iovec iov[WEFT_BDEV_IOV_MAX + 1];
	unsigned count =
		weft_tcp_rx_prepare(&connection->rx, connection->scratch->staging, staging_size, iov);

	*room = weft_iov_length(iov, count);
	return connection->sock->ops->receive(connection->sock, iov, count);
}

/*
 * Spares a write to a RAM disk its second copy. All the rest of its data must be in the socket and need no
 * further check, so that one read completes it: a write that is cut off or corrupt must change nothing.
 */
static void *find_final_place(struct weft_tcp_connection *connection)
{
	uint32_t left = weft_tcp_rx_payload_left(&connection->rx);
	struct weft_tcp_request *fetch = connection->receiving;
	struct weft_sock *sock = connection->sock;

	if (left < IN_PLACE_MIN || fetch->received < fetch->request.length || !sock->ops->count_arrived ||
	    connection->rx.terms.digests & WEFT_TCP_DATA_DIGEST)
		return NULL;
	/* Asking again contends with the packets that are arriving, which only delays a lone write. */
	if (fetch->request.length - left > BULK_STAGING_SIZE && connection->bulk_fetches <= 1)
		return NULL;

	void *place = weft_request_find_final_place(&fetch->request);

	return place && sock->ops->count_arrived(sock) >= left ? place : NULL;
}

/* Not inlined, so that test/tsan.supp can name it. */
static __attribute__((noinline)) ssize_t read_into_ram_disk(struct weft_tcp_connection *connection,
							    void *place, size_t *room)
{
	struct weft_request *request = &connection->receiving->request;
	uint32_t left = weft_tcp_rx_payload_left(&connection->rx), fetched = request->length - left;

	weft_request_move_to_final_place(request, place, fetched);
	weft_tcp_rx_place(&connection->rx, request->iov, fetched, left);
	return read_socket(connection, room);
}

/* Returns the bytes read if there may be more to read, and otherwise 0. */
static size_t receive_once(struct weft_tcp_connection *connection)
{
	void *place = find_final_place(connection);
	size_t room;
	ssize_t received =
		place ? read_into_ram_disk(connection, place, &room) : read_socket(connection, &room);

	if (received <= 0) {
		if (received != -EAGAIN)
			weft_tcp_fail(connection, (int)received);
		return 0;
	}
	connection->queue.stall.moved[WEFT_FROM_HOST] |= connection->rx.in_payload;
	weft_tcp_rx_filled(&connection->rx, (size_t)received);
	parse_received(connection);
	return (size_t)received == room && connection->queue.state != WEFT_QUEUE_CLOSING ? room : 0;
}

void weft_tcp_receive(struct weft_tcp_connection *connection)
{
	size_t total = 0;

	for (int reads = 0; reads < READS_PER_TURN && total < BYTES_PER_TURN; reads++) {
		size_t received = receive_once(connection);

		if (!received)
			return;
		total += received;
	}
}
