/* What we send: the handshake, commands, the data of writes, and termination requests. */
#include <errno.h>

#include "host/tcp/connection.h"
#include "util/crc32c.h"

enum {
	BATCH_BYTES_MAX = 512 << 10, /* a batch ends with the PDU that passes this */
};

static void seal_batch(struct weft_host_tcp *tcp)
{
	tcp->unsent = tcp->tx.iov;
	tcp->unsent_count = tcp->tx.iov_count;
}

/* MAXR2T stays 0, which allows the target one R2T at a time for each command. */
void weft_host_tcp_greet(struct weft_host_tcp *tcp, uint8_t digests)
{
	weft_tcp_tx_begin(&tcp->tx, (struct weft_tcp_tx_format){ 0 });

	struct weft_tcp_handshake *pdu = weft_tcp_tx_header(&tcp->tx, WEFT_TCP_IC_REQ, 0, sizeof(*pdu));

	*pdu = (struct weft_tcp_handshake){ .header = pdu->header, .digests = digests };
	weft_tcp_tx_finish(&tcp->tx, NULL);
	seal_batch(tcp);
	tcp->tx_format.digests = digests;
}

void weft_host_tcp_submit(struct weft_host_qpair *qpair, const struct weft_host_tracker *tracker)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);
	struct weft_host_tcp_command *command = weft_host_tcp_command_of(tcp, tracker);

	command->tracker = tracker;
	command->moved = 0;
	command->due = WEFT_HOST_TCP_CAPSULE_DUE;
	command->direction = weft_host_direction(&tracker->io->cmd);
	command->corrupt = false;
	tcp->bulk_reads += weft_host_tcp_is_bulk_read(command);
	weft_list_append(&tcp->sends, &command->link);
}

static void finish_with_data(struct weft_host_tcp *tcp, struct weft_host_tcp_command *command,
			     uint32_t length)
{
	const struct weft_host_tracker *tracker = command->tracker;
	struct weft_tcp_tx_data data = { tracker->io->iov, tracker->offset + command->moved, length };

	if (tcp->tx_format.digests & WEFT_TCP_DATA_DIGEST)
		data.digest = weft_crc32c_iov(data.iov, data.offset, length);
	weft_tcp_tx_finish(&tcp->tx, &data);
	command->moved += length;
}

static bool goes_in_capsule(const struct weft_host_tcp *tcp, const struct weft_host_tcp_command *command)
{
	const struct weft_host_tracker *tracker = command->tracker;

	if (command->direction != WEFT_NVME_HOST_TO_CTRLR || !tracker->length)
		return false;
	return tracker->length <= (tracker->io->cmd.opcode == WEFT_NVME_FABRICS ? WEFT_TCP_ADMIN_CAPSULE_DATA
										: tcp->capsule_room);
}

static void add_capsule(struct weft_host_tcp *tcp, struct weft_host_tcp_command *command)
{
	struct weft_tcp_command *pdu = weft_tcp_tx_header(&tcp->tx, WEFT_TCP_COMMAND, 0, sizeof(*pdu));
	bool with_data = goes_in_capsule(tcp, command);
	struct weft_nvme_cmd cmd;

	weft_host_tracker_command(command->tracker, &cmd);
	cmd.flags |= WEFT_NVME_CMD_PSDT_SGL;
	cmd.sgl.length = command->tracker->length;
	cmd.sgl.id = with_data ? WEFT_NVME_SGL_DATA_OFFSET : WEFT_NVME_SGL_TRANSPORT;
	pdu->cmd = cmd;
	if (with_data)
		finish_with_data(tcp, command, command->tracker->length);
	else
		weft_tcp_tx_finish(&tcp->tx, NULL);
	command->due = WEFT_HOST_TCP_NOTHING_DUE;
}

static void add_data(struct weft_host_tcp *tcp, struct weft_host_tcp_command *command)
{
	uint32_t length = WEFT_MIN(command->solicited - command->moved, tcp->data_pdu_max);
	bool last = command->moved + length == command->solicited;
	struct weft_tcp_transfer *pdu =
		weft_tcp_tx_header(&tcp->tx, WEFT_TCP_H2C_DATA, last ? WEFT_TCP_LAST : 0, sizeof(*pdu));

	pdu->cid = command->tracker->cid;
	pdu->tag = command->tag;
	pdu->offset = command->moved;
	pdu->length = length;
	pdu->reserved = 0;
	finish_with_data(tcp, command, length);
	if (last)
		command->due = WEFT_HOST_TCP_NOTHING_DUE;
}

static void gather(struct weft_host_tcp *tcp)
{
	struct weft_tcp_tx *tx = &tcp->tx;

	weft_tcp_tx_begin(tx, tcp->tx_format);
	while (!weft_list_empty(&tcp->sends) && tx->bytes < BATCH_BYTES_MAX &&
	       weft_tcp_tx_has_room(tx, WEFT_HOST_IOV_MAX)) {
		struct weft_host_tcp_command *command =
			weft_list_first(&tcp->sends, struct weft_host_tcp_command, link);

		if (command->due == WEFT_HOST_TCP_CAPSULE_DUE)
			add_capsule(tcp, command);
		else
			add_data(tcp, command);
		command->gone_at = tcp->sent_bytes + tx->bytes;
		if (command->due == WEFT_HOST_TCP_NOTHING_DUE)
			weft_list_remove(&command->link);
	}
	seal_batch(tcp);
}

static void skip_sent(struct weft_host_tcp *tcp, size_t bytes)
{
	tcp->sent_bytes += bytes;
	for (; tcp->unsent_count && bytes >= tcp->unsent->iov_len; tcp->unsent_count--)
		bytes -= tcp->unsent++->iov_len;
	if (tcp->unsent_count) {
		tcp->unsent->iov_base = (uint8_t *)tcp->unsent->iov_base + bytes;
		tcp->unsent->iov_len -= bytes;
	}
}

void weft_host_tcp_flush(struct weft_host_qpair *qpair)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);

	while (tcp->unsent_count || !weft_list_empty(&tcp->sends)) {
		if (!tcp->unsent_count)
			gather(tcp);

		ssize_t sent = tcp->sock->ops->send(tcp->sock, tcp->unsent, tcp->unsent_count);

		if (weft_unlikely(sent < 0)) {
			weft_host_tcp_lost(tcp, (int)sent);
			return;
		}
		skip_sent(tcp, (size_t)sent);
		if (tcp->unsent_count)
			break;
	}
	weft_host_tcp_set_blocked(tcp, tcp->unsent_count != 0);
}

void weft_host_tcp_terminate(struct weft_host_tcp *tcp, struct weft_tcp_fault fault, const void *header,
			     uint32_t header_bytes)
{
	uint32_t attached = WEFT_MIN(header_bytes, WEFT_TCP_TERM_DATA_MAX);
	struct weft_tcp_term pdu = {
		.header = { .type = WEFT_TCP_H2C_TERM, .hlen = sizeof(pdu), .plen = sizeof(pdu) + attached },
		.status = fault.status,
		.information = fault.information,
	};
	const struct iovec iov[] = { { &pdu, sizeof(pdu) }, { (void *)header, attached } };

	/* It cannot go in the middle of another PDU, and a target that is not reading is not waited for. */
	if (!tcp->unsent_count)
		tcp->sock->ops->send(tcp->sock, iov, WEFT_COUNT_OF(iov));
	weft_host_qpair_fail(&tcp->qpair, -EPROTO, "%s: %s",
			     tcp->greeted ? "the target broke the NVMe/TCP protocol"
					  : "the NVMe/TCP handshake failed",
			     fault.reason);
}
