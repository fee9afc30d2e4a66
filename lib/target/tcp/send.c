/* What we send: the handshake, R2Ts, data and responses, and termination requests. */
#include <errno.h>

#include "target/tcp/connection.h"
#include "util/crc32c.h"

static_assert((int)WEFT_TCP_TX_SCRATCH_ENTRY_LIMIT <= (int)WEFT_SOCK_ZEROCOPY_MIN,
	      "the scratch is used again at once, so it must never be sent without a copy");
static_assert((int)WEFT_TCP_TX_COPY_MAX <= (int)WEFT_BUF_SMALL, "data that is copied is in one piece");

static bool is_copied(const struct weft_request *request)
{
	return request->length <= WEFT_TCP_TX_COPY_MAX;
}

static bool has_data_digest(const struct weft_tcp_connection *connection)
{
	return connection->tx_format.digests & WEFT_TCP_DATA_DIGEST;
}

void weft_tcp_enqueue(struct weft_tcp_connection *connection, struct weft_request *request)
{
	weft_list_append(&connection->sends, &request->link);
	if (connection->send_count++ == 0)
		weft_reactor_flush_later(connection->queue.reactor, &connection->flush);
}

void weft_tcp_take_data_digest(struct weft_tcp_connection *connection, struct weft_request *response)
{
	if (has_data_digest(connection) && weft_request_returns_data(response) && !is_copied(response))
		weft_tcp_request_of(response)->data_digest =
			weft_crc32c_iov(response->iov, 0, response->length);
}

void weft_tcp_respond(struct weft_request *request)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(request->queue);
	struct weft_tcp_request *response = weft_tcp_request_of(request);

	if (weft_unlikely(!connection->sock)) {
		weft_request_release(request);
		return;
	}
	response->sqhd = weft_queue_sqhd(request->queue);
	weft_tcp_take_data_digest(connection, request);
	weft_tcp_enqueue(connection, request);
}

static void begin_transfer(struct weft_tcp_tx *tx, const struct weft_request *request,
			   enum weft_tcp_pdu_type type, uint8_t flags)
{
	struct weft_tcp_transfer *pdu = weft_tcp_tx_header(tx, type, flags, sizeof(*pdu));

	pdu->cid = request->cmd.cid;
	pdu->tag = type == WEFT_TCP_R2T ? request->index : 0;
	pdu->offset = pdu->reserved = 0;
	pdu->length = request->length;
}

/* What is likely to be copied after its data. */
static const void *data_after(const struct weft_request *request)
{
	const struct weft_list *end = &weft_tcp_connection_of(request->queue)->sends;

	for (const struct weft_list *link = request->link.next; link != end; link = link->next) {
		const struct weft_request *next = weft_container_of(link, struct weft_request, link);

		if (weft_request_returns_data(next))
			return next->iov->iov_base;
	}
	return request->iov->iov_base;
}

static void add_data(struct weft_tcp_tx *tx, struct weft_tcp_request *tcp)
{
	const struct weft_request *request = &tcp->request;

	if (is_copied(request)) {
		const uint8_t *copy = weft_tcp_tx_finish_copying(tx, request->iov->iov_base, request->length,
								 data_after(request));

		tcp->copied_to = (uint32_t)(copy - tx->scratch);
	} else {
		weft_tcp_tx_finish(
			tx, &(struct weft_tcp_tx_data){ request->iov, 0, request->length, tcp->data_digest });
	}
}

/* It may be called again for the same request, and must then add the same bytes. */
static inline __attribute__((always_inline)) void add_request(struct weft_tcp_tx *tx,
							      struct weft_tcp_request *tcp)
{
	const struct weft_request *request = &tcp->request;

	if (request->waiting_for == WEFT_WAIT_HOST_DATA) {
		begin_transfer(tx, request, WEFT_TCP_R2T, 0);
		weft_tcp_tx_finish(tx, NULL);
		return;
	}
	if (weft_request_returns_data(request)) {
		bool completes = request->queue->transport->opts.tcp.c2h_success && request->result == 0;

		begin_transfer(tx, request, WEFT_TCP_C2H_DATA,
			       WEFT_TCP_LAST | (completes ? WEFT_TCP_SUCCESS : 0));
		add_data(tx, tcp);
		if (completes)
			return;
	}

	struct weft_tcp_response *pdu = weft_tcp_tx_header(tx, WEFT_TCP_RESPONSE, 0, sizeof(*pdu));

	pdu->cpl = weft_request_completion(request, tcp->sqhd);
	weft_tcp_tx_finish(tx, NULL);
}

WEFT_COLD uint32_t weft_tcp_first_send_bytes(struct weft_tcp_connection *connection)
{
	struct weft_tcp_tx *tx = &connection->scratch->tx;

	weft_tcp_tx_begin(tx, connection->tx_format);
	if (connection->send_count)
		add_request(tx, weft_list_first(&connection->sends, struct weft_tcp_request, request.link));
	return (uint32_t)tx->bytes;
}

/* In a loop of their own, the misses in the TLB overlap. Among other work they would come one by one. It must
 * be inlined: gcc drops a call that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_pages(const struct weft_tcp_connection *connection)
{
	unsigned left = WEFT_TCP_BATCH_SCRATCH_SIZE / WEFT_TCP_TX_COPY_MAX;

	weft_list_for_each(request, &connection->sends, struct weft_request, link) {
		if (left-- == 0)
			return;
		if (weft_request_returns_data(request))
			__builtin_prefetch(request->iov->iov_base);
	}
}

/* Returns whether any of it may be worth a zero-copy send. */
static bool gather(struct weft_tcp_connection *connection, struct weft_tcp_tx *tx)
{
	bool has_bulk = false;

	prefetch_pages(connection);
	weft_tcp_tx_begin(tx, connection->tx_format);
	weft_list_for_each(request, &connection->sends, struct weft_request, link) {
		size_t before = tx->bytes;

		if (before >= WEFT_TCP_SEND_BYTES_MAX || !weft_tcp_tx_has_room(tx, request->iov_count))
			break;
		add_request(tx, weft_tcp_request_of(request));
		weft_tcp_request_of(request)->wire_bytes = (uint32_t)(tx->bytes - before);
		has_bulk |= tx->bytes - before >= WEFT_SOCK_ZEROCOPY_MIN;
	}
	return has_bulk;
}

/* `bytes` counts from the start of the first request, and ends within the batch. */
static void retire_sent(struct weft_tcp_connection *connection, size_t bytes)
{
	while (bytes) {
		struct weft_request *request = weft_list_first(&connection->sends, struct weft_request, link);
		struct weft_tcp_request *tcp = weft_tcp_request_of(request);

		if (bytes < tcp->wire_bytes) {
			request->partly_sent = true;
			break;
		}
		bytes -= tcp->wire_bytes;
		weft_list_remove(&request->link);
		connection->send_count--;
		if (request->waiting_for == WEFT_WAIT_HOST_DATA &&
		    connection->queue.state != WEFT_QUEUE_CLOSING)
			tcp->solicited = true;
		else if (weft_unlikely(request->exposed))
			weft_tcp_keep_until_sent(connection, request);
		else
			weft_request_release(request);
	}
	connection->sent_bytes = (uint32_t)bytes;
}

/* The rest of a response must agree with its digest, whatever is written to a RAM disk meanwhile. */
static void keep_partly_sent(struct weft_tcp_connection *connection)
{
	struct weft_request *request = weft_list_first(&connection->sends, struct weft_request, link);

	if (request->memory == WEFT_MEMORY_DIRECT)
		weft_request_go_on_from_copy(request, connection->scratch->batch +
							      weft_tcp_request_of(request)->copied_to);
}

void weft_tcp_flush(struct weft_tcp_connection *connection)
{
	struct weft_tcp_tx *tx = &connection->scratch->tx;

	weft_task_cancel(&connection->flush);
	while (connection->send_count && !connection->blocked) {
		bool has_bulk = gather(connection, tx);
		unsigned count;
		struct weft_sock *sock = connection->sock;
		uint32_t sequence = sock->zerocopy_sent;
		const struct iovec *iov = weft_tcp_tx_vector(tx, connection->sent_bytes, &count);
		ssize_t sent = has_bulk && weft_tcp_may_zerocopy(connection)
				       ? sock->ops->send_zerocopy(sock, iov, count)
				       : sock->ops->send(sock, iov, count);

		if (sent < 0) {
			weft_tcp_fail(connection, (int)sent);
			return;
		}

		size_t total = connection->sent_bytes + (size_t)sent;

		/* A socket with room takes responses even from behind data that the host never reads. */
		connection->queue.stall.moved[WEFT_TO_HOST] |= sent > 0 && !connection->queue.answered;
		if (sock->zerocopy_sent != sequence)
			weft_tcp_note_zerocopy(connection, total);
		retire_sent(connection, total);
		if (total == tx->bytes)
			continue;
		weft_tcp_set_blocked(connection, true);
		/* TLS may have sealed its first byte, and not said so. */
		if (connection->queue.psk)
			weft_list_first(&connection->sends, struct weft_request, link)->partly_sent = true;
		if (connection->sent_bytes && has_data_digest(connection))
			keep_partly_sent(connection);
	}
}

/* Nothing has been sent before it, so the socket has room. */
void weft_tcp_send_handshake(struct weft_tcp_connection *connection)
{
	struct weft_tcp_handshake pdu = {
		.header = { .type = WEFT_TCP_IC_RESP, .hlen = sizeof(pdu), .plen = sizeof(pdu) },
		.digests = connection->tx_format.digests,
		.maxh2cdata = connection->queue.transport->opts.max_io_size,
	};
	ssize_t sent = connection->sock->ops->send(connection->sock, &(struct iovec){ &pdu, sizeof(pdu) }, 1);

	if (sent != sizeof(pdu))
		weft_tcp_fail(connection, sent < 0 ? (int)sent : -ENOBUFS);
}

void weft_tcp_terminate(struct weft_tcp_connection *connection, struct weft_tcp_fault fault,
			const void *header, uint32_t header_bytes)
{
	uint32_t attached = WEFT_MIN(header_bytes, WEFT_TCP_TERM_DATA_MAX);
	struct weft_tcp_term pdu = {
		.header = { .type = WEFT_TCP_C2H_TERM, .hlen = sizeof(pdu), .plen = sizeof(pdu) + attached },
		.status = fault.status,
		.information = fault.information,
	};
	const struct iovec iov[] = { { &pdu, sizeof(pdu) }, { (void *)header, attached } };

	weft_queue_close(&connection->queue, fault.reason);
	weft_tcp_flush(connection);
	/* A host that is not reading is not waited for. */
	if (connection->sock && !connection->blocked)
		connection->sock->ops->send(connection->sock, iov, WEFT_COUNT_OF(iov));
	weft_queue_break(&connection->queue, NULL);
}
