/* The target's side of NVMe/TCP: PDUs, and the commands and SGLs in them. */
#include <errno.h>
#include <sys/eventfd.h>

#include "support/hosts.h"
#include "support/stream.h"
#include "support/target.h"
#include "weft/list.h"

struct link {
	struct stream stream;
	struct queue *queue;
	uint32_t data_alignment;
	struct weft_tcp_transfer r2ts[COMMANDS_MAX]; /* what is left of each */
	unsigned r2t_count;
};

static struct link links[QUEUES_MAX], *caller;
static unsigned link_count;
static int listener;
static uint8_t data[WEFT_IO_SIZE_MAX];

__typeof__(weft_sock_listen) __wrap_weft_sock_listen;
int __wrap_weft_sock_listen(const struct weft_address *address, const struct weft_sock_opts *opts,
			    struct weft_error *error)
{
	listener = eventfd(0, EFD_NONBLOCK);
	REQUIRE(listener >= 0, "cannot make an eventfd: %s", strerror(errno));
	return listener;
}

__typeof__(weft_sock_accept) __wrap_weft_sock_accept;
int __wrap_weft_sock_accept(int fd, const struct weft_sock_opts *opts, struct weft_sock **sock)
{
	if (!caller)
		return -EAGAIN;
	eventfd_read(fd, &(eventfd_t){ 0 });
	*sock = &caller->stream.sock;
	(*sock)->local = (*sock)->peer = target_address;
	caller = NULL;
	return 0;
}

static void on_transfer(struct link *link, const struct weft_tcp_transfer *transfer, uint32_t length)
{
	const struct command *command = queue_find_command(link->queue, transfer->cid);
	bool is_r2t = transfer->header.type == WEFT_TCP_R2T;

	REQUIRE(command_direction(command) == (is_r2t ? WEFT_NVME_HOST_TO_CTRLR : WEFT_NVME_CTRLR_TO_HOST),
		"data moves against its command's direction");
	REQUIRE(transfer->length && (uint64_t)transfer->offset + transfer->length <= command->cmd.sgl.length,
		"a transfer lies outside its command's SGL");
	REQUIRE(length == (is_r2t ? 0 : transfer->length), "a PDU's two lengths disagree");
	REQUIRE(transfer->header.pdo % link->data_alignment == 0, "data is not aligned as the host asked");
	if (is_r2t) {
		REQUIRE(link->r2t_count < COMMANDS_MAX, "there are more R2Ts than commands");
		link->r2ts[link->r2t_count++] = *transfer;
	} else if (transfer->header.flags & WEFT_TCP_SUCCESS) {
		queue_complete(link->queue, (struct weft_nvme_cpl){ .cid = transfer->cid });
	}
}

static void on_pdu(struct stream *stream, const union pdu *pdu, const uint8_t *bytes, uint32_t length)
{
	struct link *link = weft_container_of(stream, struct link, stream);
	uint8_t type = pdu->header.type;

	REQUIRE(type == WEFT_TCP_IC_RESP || type == WEFT_TCP_RESPONSE || type == WEFT_TCP_R2T ||
			type == WEFT_TCP_C2H_DATA,
		"the target sent a PDU of type %u", type);
	if (type == WEFT_TCP_IC_RESP || stream->garbled)
		return;
	if (type == WEFT_TCP_RESPONSE)
		queue_complete(link->queue, pdu->response.cpl);
	else
		on_transfer(link, &pdu->transfer, length);
}

static void open_link(struct queue *queue, struct input *input)
{
	struct link *link = caller = &links[link_count++];
	union pdu pdu = { .handshake.header.type = WEFT_TCP_IC_REQ };

	stream_open(&link->stream, on_pdu);
	link->queue = queue;
	link->r2t_count = 0;
	pdu.handshake.digests = take_u8(input);
	pdu.handshake.pda = take_u8(input) % (WEFT_TCP_PDA_MAX + 2);
	pdu.handshake.pfv = take_rarely(input);
	link->data_alignment = 4 * (pdu.handshake.pda + 1U);
	if (take_rarely(input))
		stream_meddle(&link->stream, input);
	if (!take_rarely(input))
		stream_put_pdu(&link->stream, pdu, NULL, 0, input);
	eventfd_write(listener, 1);
	target_settle();
}

static void send_command(struct queue *queue, struct command *command, struct input *input)
{
	struct stream *stream = &links[queue->index].stream;
	bool fits = command_direction(command) == WEFT_NVME_HOST_TO_CTRLR &&
		    command->length <= TARGET_CAPSULE_DATA;
	uint32_t carried = fits != take_rarely(input) ? command->length : 0;

	command->cmd.sgl.length = command->length;
	command->cmd.sgl.id = carried ? WEFT_NVME_SGL_DATA_OFFSET : WEFT_NVME_SGL_TRANSPORT;
	command_spoil(command, input);
	command_get_data(command, 0, data, carried);
	stream_put_pdu(stream, (union pdu){ .command = { { WEFT_TCP_COMMAND }, command->cmd } }, data,
		       carried, input);
}

static void answer_r2t(struct link *link, struct input *input)
{
	struct weft_tcp_transfer *r2t = &link->r2ts[take_u8(input) % link->r2t_count];
	uint32_t part = take_u8(input) * 100U, length = part && part < r2t->length ? part : r2t->length;
	union pdu pdu = { .transfer = *r2t };

	pdu.header = (struct weft_tcp_header){ WEFT_TCP_H2C_DATA, length == r2t->length ? WEFT_TCP_LAST : 0 };
	pdu.transfer.length = length;
	link->stream.garbled |= spoil(input, &pdu.header + 1, sizeof(*r2t) - sizeof(pdu.header));
	command_get_data(&link->queue->commands[r2t->cid], r2t->offset, data, length);
	stream_put_pdu(&link->stream, pdu, data, length, input);
	r2t->offset += length;
	r2t->length -= length;
	if (!r2t->length)
		*r2t = link->r2ts[--link->r2t_count];
}

static void meddle(struct queue *queue, struct input *input)
{
	struct link *link = &links[queue->index];
	union pdu pdu = { 0 };

	if (take_rarely(input)) {
		pdu.header.type = take_u8(input) % (WEFT_TCP_R2T + 1);
		spoil(input, &pdu, sizeof(pdu.command));
		link->stream.garbled = true;
		stream_put_pdu(&link->stream, pdu, NULL, take_u8(input), input);
	} else if (take_u8(input) & 1 && link->r2t_count) {
		answer_r2t(link, input);
	} else {
		stream_meddle(&link->stream, input);
	}
}

static bool relent(struct queue *queue)
{
	struct link *link = &links[queue->index];

	stream_relent(&link->stream);
	for (target_settle(); link->r2t_count; target_settle())
		answer_r2t(link, &(struct input){ 0 });
	return !link->stream.garbled && !link->stream.closed;
}

static void hang_up(struct queue *queue)
{
	links[queue->index].stream.ended = true;
}

static void free_link(struct queue *queue)
{
	stream_free(&links[queue->index].stream);
}

static bool move_wire(void)
{
	bool moved = false;

	for (unsigned i = 0; i < link_count; i++)
		moved |= stream_poll(&links[i].stream);
	return moved;
}

void fuzz_start(void)
{
	target_start(WEFT_TRTYPE_TCP, move_wire);
}

void fuzz_one(struct input *input)
{
	static const struct fabric tcp = { open_link, send_command, meddle, relent, hang_up, free_link };

	link_count = 0;
	hosts_run(&tcp, input);
}
