/* The host's side of NVMe/TCP: the handshake, responses, data and R2Ts. */
#include "support/model.h"
#include "support/stream.h"
#include "support/workload.h"

enum {
	COMMANDS_MAX = 8,
	MAXH2CDATA = 4096,
};

/* An I/O command that we have yet to answer. */
struct command {
	uint16_t cid;
	bool reads;
	uint32_t length, moved;
};

static struct {
	struct stream streams[2]; /* admin, then I/O */
	unsigned stream_count;
	struct command commands[COMMANDS_MAX];
	unsigned command_count;
	struct weft_tcp_handshake terms;
} target;

static struct stream *const io_stream = &target.streams[1];

static void greet(struct stream *stream)
{
	union pdu pdu = {
		.handshake = { { WEFT_TCP_IC_RESP }, .digests = stream->digests, .maxh2cdata = MAXH2CDATA }
	};

	spoil(model_input(), &pdu.header + 1,
	      offsetof(struct weft_tcp_handshake, reserved) - sizeof(pdu.header));
	target.terms = pdu.handshake;
	stream_put_pdu(stream, pdu, NULL, 0, model_input());
}

static void answer_at_once(struct stream *stream, struct weft_nvme_cmd cmd)
{
	static _Alignas(uint64_t) uint8_t data[MODEL_DATA_MAX];
	uint32_t length = cmd.sgl.id == WEFT_NVME_SGL_TRANSPORT ? cmd.sgl.length : 0;
	struct weft_nvme_cpl completion;

	if (!model_answer(&cmd, data, length, &completion))
		return;
	if (length)
		stream_put_pdu(stream,
			       (union pdu){ .transfer = { { WEFT_TCP_C2H_DATA, WEFT_TCP_LAST },
							  cmd.cid,
							  .length = length } },
			       data, length, model_input());
	stream_put_pdu(stream, (union pdu){ .response = { { WEFT_TCP_RESPONSE }, completion } }, NULL, 0,
		       model_input());
}

static void on_pdu(struct stream *stream, const union pdu *pdu, const uint8_t *data, uint32_t length)
{
	uint8_t type = pdu->header.type;

	if (type == WEFT_TCP_IC_REQ) {
		greet(stream);
		return;
	}
	REQUIRE(stream != io_stream || stream->garbled || pdu->header.pdo % (4 * (target.terms.pda + 1)) == 0,
		"data is not aligned as the target asked");
	if (type == WEFT_TCP_H2C_DATA) {
		REQUIRE(length == pdu->transfer.length, "a PDU's two lengths disagree");
		REQUIRE(stream->garbled || length <= target.terms.maxh2cdata,
			"a PDU is longer than MAXH2CDATA");
		return;
	}
	REQUIRE(type == WEFT_TCP_COMMAND, "the host sent a PDU of type %u", type);

	const struct weft_nvme_cmd cmd = pdu->command.cmd;

	if (stream != io_stream || cmd.opcode == WEFT_NVME_FABRICS)
		answer_at_once(stream, cmd);
	else if (target.command_count < COMMANDS_MAX)
		target.commands[target.command_count++] =
			(struct command){ cmd.cid, cmd.opcode == WEFT_NVME_READ, cmd.sgl.length, length };
}

__typeof__(weft_sock_connect) __wrap_weft_sock_connect;
struct weft_sock *__wrap_weft_sock_connect(const struct weft_address *address,
					   const struct weft_address *source, struct weft_error *error)
{
	struct stream *stream = &target.streams[target.stream_count++];

	stream_open(stream, on_pdu);
	if (take_rarely(model_input()))
		stream_meddle(stream, model_input());
	return &stream->sock;
}

/* The PDU that is due next: data, an R2T, or the response. */
static void advance(struct command *command, struct input *input)
{
	uint32_t left = command->length - command->moved, part = take_u8(input) * 100U;
	uint32_t length = take_rarely(input) ? 0 : part && part < left ? part : left;
	union pdu pdu = {
		.transfer = { { WEFT_TCP_R2T }, command->cid, .offset = command->moved, .length = length }
	};
	uint32_t carried = command->reads ? length : 0;

	if (!length)
		pdu = (union pdu){ .response = { { WEFT_TCP_RESPONSE }, { .cid = command->cid } } };
	if (carried)
		pdu.header = (struct weft_tcp_header){ WEFT_TCP_C2H_DATA,
						       take_u8(input) & (WEFT_TCP_LAST | WEFT_TCP_SUCCESS) };
	command->moved += length;
	if (!length || pdu.header.flags & WEFT_TCP_SUCCESS)
		*command = target.commands[--target.command_count];
	if (take_rarely(input)) {
		pdu.header.type = take_u8(input) % (WEFT_TCP_R2T + 1);
		carried = take_u8(input);
	}
	spoil(input, &pdu.header + 1, sizeof(pdu.transfer) - sizeof(pdu.header));
	stream_put_pdu(io_stream, pdu, NULL, carried, input);
}

static void act(struct input *input)
{
	uint8_t choice = take_u8(input);

	if (choice == UINT8_MAX)
		io_stream->ended = true;
	else if (choice % 4 == 3 || !target.command_count)
		stream_meddle(io_stream, input);
	else
		advance(&target.commands[choice / 4 % target.command_count], input);
}

static void check_read(const struct weft_host_io *io)
{
	if (io->status || io->cmd.opcode != WEFT_NVME_READ || io_stream->garbled)
		return;
	for (size_t i = 0; i < io->length / io->iov->iov_len; i++) {
		const uint8_t *bytes = io->iov[i].iov_base;

		REQUIRE(bytes[0] == STREAM_FILLER && memcmp(bytes, bytes + 1, io->iov[i].iov_len - 1) == 0,
			"a read succeeded without the data that the target sent");
	}
}

void fuzz_one(struct input *input)
{
	struct weft_host_opts opts = model_begin(input);
	uint8_t digests = take_u8(input);

	target.stream_count = target.command_count = 0;
	opts.header_digest = digests & WEFT_TCP_HEADER_DIGEST;
	opts.data_digest = digests & WEFT_TCP_DATA_DIGEST;

	struct weft_host_ctrlr *ctrlr =
		model_attach("trtype:TCP traddr:192.0.2.1 trsvcid:4420 subnqn:nqn.a", &opts);

	if (ctrlr) {
		workload_run(ctrlr, &(struct workload_target){ act, check_read }, input);
		weft_host_detach(ctrlr);
	}
	for (unsigned i = 0; i < target.stream_count; i++)
		stream_free(&target.streams[i]);
}
