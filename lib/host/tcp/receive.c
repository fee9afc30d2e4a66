/* What the target sends, none of which is trusted: the handshake, R2Ts, data and responses. */
#include <errno.h>

#include "host/tcp/connection.h"

enum {
	/* While a bulk read is due, receives take in little, so that most of it lands in its place. */
	BULK_STAGING_SIZE = 4 << 10,
	RECEIVES_PER_POLL = 8,
	BYTES_PER_POLL = 256 << 10,
	MAXH2CDATA_MIN = 4096,
};

#define HEADER_FIELD(field) offsetof(struct weft_tcp_header, field)
#define HANDSHAKE_FIELD(field) offsetof(struct weft_tcp_handshake, field)
#define TRANSFER_FIELD(field) offsetof(struct weft_tcp_transfer, field)

static WEFT_COLD void reject(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu,
			     enum weft_tcp_fatal_status status, uint32_t information, const char *reason)
{
	weft_host_tcp_terminate(tcp, (struct weft_tcp_fault){ status, information, reason }, pdu->header,
				pdu->header->hlen);
}

static WEFT_COLD void on_handshake(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_handshake *handshake = (const void *)pdu->header;
	uint8_t digests = handshake->digests & (WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST);

	if (handshake->pfv) {
		reject(tcp, pdu, WEFT_TCP_UNSUPPORTED_PARAMETER, HANDSHAKE_FIELD(pfv),
		       "it chose an unknown PDU format version");
	} else if (handshake->pda > WEFT_TCP_PDA_MAX) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, HANDSHAKE_FIELD(pda),
		       "it asked for a data alignment above 128 bytes");
	} else if (digests != tcp->tx_format.digests) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, HANDSHAKE_FIELD(digests),
		       "it chose other digests than we asked for");
	} else if (handshake->maxh2cdata < MAXH2CDATA_MIN) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, HANDSHAKE_FIELD(maxh2cdata),
		       "its MAXH2CDATA is below 4096");
	} else {
		tcp->greeted = true;
		tcp->rx.terms.digests = digests;
		tcp->tx_format.data_alignment = (uint8_t)(4 * (handshake->pda + 1));
		tcp->data_pdu_max = handshake->maxh2cdata & ~UINT32_C(3);
	}
}

/* The tracker that a PDU names, if the target can have had all that we owe for it. Otherwise rejects the PDU.
 */
static struct weft_host_tracker *find_awaited(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu,
					      uint16_t cid, uint32_t cid_offset)
{
	struct weft_host_tracker *tracker = weft_host_find_tracker(&tcp->qpair, cid);

	if (weft_unlikely(!tracker)) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, cid_offset,
		       "it named a command that is not in flight");
		return NULL;
	}

	const struct weft_host_tcp_command *command = weft_host_tcp_command_of(tcp, tracker);

	if (weft_unlikely(command->due || command->gone_at > tcp->sent_bytes)) {
		reject(tcp, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "it answered a command that we are still sending");
		return NULL;
	}
	return tracker;
}

static void complete(struct weft_host_tcp *tcp, struct weft_host_tracker *tracker, uint16_t status,
		     uint64_t result)
{
	const struct weft_host_tcp_command *command = weft_host_tcp_command_of(tcp, tracker);

	if (weft_unlikely(command->corrupt) && status == WEFT_NVME_SUCCESS)
		status = WEFT_NVME_TRANSIENT_TRANSPORT_ERROR;
	tcp->bulk_reads -= weft_host_tcp_is_bulk_read(command);
	weft_host_complete(&tcp->qpair, tracker, status, result);
}

/* Some targets send an authentication message without the padding that would fill its buffer. */
static bool may_end_short(const struct weft_host_tracker *tracker)
{
	return tracker->io->cmd.opcode == WEFT_NVME_FABRICS &&
	       tracker->io->cmd.fctype == WEFT_NVMF_AUTH_RECEIVE;
}

static void on_response(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_response *response = (const void *)pdu->header;
	struct weft_host_tracker *tracker =
		find_awaited(tcp, pdu, response->cpl.cid, offsetof(struct weft_tcp_response, cpl.cid));
	uint16_t status = weft_host_status_of(response->cpl.status);

	if (!tracker)
		return;
	if (!(status & WEFT_NVME_STATUS_MASK) &&
	    weft_host_tcp_command_of(tcp, tracker)->moved < tracker->length && !may_end_short(tracker))
		reject(tcp, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "it reported success before all the data had moved");
	else
		complete(tcp, tracker, status, response->cpl.result);
}

static bool is_next_range(const struct weft_host_tcp_command *command,
			  const struct weft_tcp_transfer *transfer)
{
	return transfer->offset == command->moved &&
	       transfer->length <= command->tracker->length - command->moved;
}

static void on_data_header(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_transfer *data = (const void *)pdu->header;
	struct weft_host_tracker *tracker = find_awaited(tcp, pdu, data->cid, TRANSFER_FIELD(cid));

	if (!tracker)
		return;

	struct weft_host_tcp_command *command = weft_host_tcp_command_of(tcp, tracker);
	bool completes = data->header.flags & WEFT_TCP_SUCCESS;

	if (command->direction != WEFT_NVME_CTRLR_TO_HOST) {
		reject(tcp, pdu, WEFT_TCP_SEQUENCE_ERROR, 0, "it sent data for a command that reads none");
	} else if (data->length != pdu->data_length) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, TRANSFER_FIELD(length),
		       "a data PDU's two lengths disagree");
	} else if (!is_next_range(command, data)) {
		reject(tcp, pdu, WEFT_TCP_DATA_OUT_OF_RANGE, 0,
		       "its data is out of order, or more than was asked for");
	} else if (completes &&
		   (!(data->header.flags & WEFT_TCP_LAST) ||
		    (command->moved + data->length < tracker->length && !may_end_short(tracker)))) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, HEADER_FIELD(flags),
		       "it reported success on data that is not the last");
	} else {
		weft_tcp_rx_place(&tcp->rx, tracker->io->iov, tracker->offset + data->offset, data->length);
		command->moved += data->length;
		tcp->receiving = tracker;
		tcp->payload_completes = completes;
	}
}

static void on_payload(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	weft_host_tcp_command_of(tcp, tcp->receiving)->corrupt |= pdu->data_corrupt;
	if (tcp->payload_completes)
		complete(tcp, tcp->receiving, WEFT_NVME_SUCCESS, 0);
}

static void on_r2t(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	const struct weft_tcp_transfer *r2t = (const void *)pdu->header;
	const struct weft_host_tracker *tracker = find_awaited(tcp, pdu, r2t->cid, TRANSFER_FIELD(cid));

	if (!tracker)
		return;

	struct weft_host_tcp_command *command = weft_host_tcp_command_of(tcp, tracker);

	if (command->direction != WEFT_NVME_HOST_TO_CTRLR) {
		reject(tcp, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "it asked for the data of a command that writes none");
	} else if (!r2t->length) {
		reject(tcp, pdu, WEFT_TCP_INVALID_FIELD, TRANSFER_FIELD(length), "its R2T asks for no data");
	} else if (!is_next_range(command, r2t)) {
		reject(tcp, pdu, WEFT_TCP_DATA_OUT_OF_RANGE, 0,
		       "its R2T is out of order, or asks for more than there is");
	} else {
		command->tag = r2t->tag;
		command->solicited = r2t->offset + r2t->length;
		command->due = WEFT_HOST_TCP_DATA_DUE;
		weft_list_append(&tcp->sends, &command->link);
	}
}

static WEFT_COLD void on_termination(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	static const char *const reasons[] = {
		[0] = "an unknown error",
		[WEFT_TCP_INVALID_FIELD] = "an invalid header field",
		[WEFT_TCP_SEQUENCE_ERROR] = "a PDU out of sequence",
		[WEFT_TCP_HEADER_DIGEST_ERROR] = "a wrong header digest",
		[WEFT_TCP_DATA_OUT_OF_RANGE] = "data out of range",
		[WEFT_TCP_DATA_LIMIT_EXCEEDED] = "too much data",
		[WEFT_TCP_UNSUPPORTED_PARAMETER] = "an unsupported parameter",
	};
	const struct weft_tcp_term *term = (const void *)pdu->header;

	weft_host_qpair_fail(&tcp->qpair, -ECONNABORTED,
			     "the target ended the connection over %s (status %#x, information %#x)",
			     reasons[term->status < WEFT_COUNT_OF(reasons) ? term->status : 0], term->status,
			     term->information);
}

static void on_pdu(struct weft_host_tcp *tcp, const struct weft_tcp_pdu *pdu)
{
	uint8_t type = pdu->header->type;

	if (type == WEFT_TCP_C2H_DATA && tcp->greeted)
		on_data_header(tcp, pdu);
	else if (type == WEFT_TCP_RESPONSE && tcp->greeted)
		on_response(tcp, pdu);
	else if (type == WEFT_TCP_R2T && tcp->greeted)
		on_r2t(tcp, pdu);
	else if (type == WEFT_TCP_IC_RESP && !tcp->greeted)
		on_handshake(tcp, pdu);
	else if (type == WEFT_TCP_C2H_TERM)
		on_termination(tcp, pdu);
	else
		reject(tcp, pdu, WEFT_TCP_SEQUENCE_ERROR, 0,
		       "ICResp must be its first PDU, and come only once");
}

static WEFT_COLD void on_fault(struct weft_host_tcp *tcp, struct weft_tcp_pdu *pdu)
{
	if (!tcp->greeted)
		pdu->fault.reason =
			"its answer is not NVMe/TCP; check the port, and that it does not need TLS";
	weft_host_tcp_terminate(tcp, pdu->fault, pdu->header, pdu->header_bytes);
}

static void parse_received(struct weft_host_tcp *tcp)
{
	struct weft_tcp_pdu pdu;

	while (!tcp->qpair.failed) {
		enum weft_tcp_rx_event event = weft_tcp_rx_next(&tcp->rx, &pdu);

		if (event == WEFT_TCP_RX_PDU)
			on_pdu(tcp, &pdu);
		else if (event == WEFT_TCP_RX_PAYLOAD)
			on_payload(tcp, &pdu);
		else if (event == WEFT_TCP_RX_FAULT)
			on_fault(tcp, &pdu);
		else
			break;
	}
}

/* Returns the bytes received, and says in `more` whether they filled all the room that there was. */
static size_t receive_once(struct weft_host_tcp *tcp, bool *more)
{
	size_t staging_size = tcp->bulk_reads ? BULK_STAGING_SIZE : WEFT_HOST_TCP_STAGING_SIZE;
	struct iovec iov[WEFT_HOST_IOV_MAX + 1];
	unsigned count = weft_tcp_rx_prepare(&tcp->rx, tcp->staging, staging_size, iov);
	ssize_t received = tcp->sock->ops->receive(tcp->sock, iov, count);
	size_t room = 0;

	*more = false;
	if (received <= 0) {
		if (received != -EAGAIN)
			weft_host_tcp_lost(tcp, (int)received);
		return 0;
	}
	for (unsigned i = 0; i < count; i++)
		room += iov[i].iov_len;
	weft_tcp_rx_filled(&tcp->rx, (size_t)received);
	parse_received(tcp);
	*more = (size_t)received == room && !tcp->qpair.failed;
	return (size_t)received;
}

bool weft_host_tcp_poll(struct weft_host_qpair *qpair)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);
	bool more = qpair->in_flight || tcp->readable || !tcp->greeted;
	size_t total = 0;

	tcp->readable = false;
	for (int receives = 0; more && receives < RECEIVES_PER_POLL && total < BYTES_PER_POLL; receives++)
		total += receive_once(tcp, &more);
	return total || qpair->failed;
}
