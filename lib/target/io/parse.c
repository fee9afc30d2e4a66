/* The NVM command set: which commands there are, and their checks. */
#include "target/io/io.h"

/* What bars each kind of command. */
enum {
	ANY = WEFT_ACCESS_HIDDEN | WEFT_ACCESS_PATH_DOWN | WEFT_ACCESS_UNRECOGNISED,
	READING = ANY | WEFT_ACCESS_PREEMPTED | WEFT_ACCESS_NO_READS,
	FLUSHING = ANY | WEFT_ACCESS_PREEMPTED | WEFT_ACCESS_NO_WRITES,
	CHANGING = FLUSHING | WEFT_ACCESS_READ_ONLY,
};

/* For a command that sets `steps`, and has no one operation. */
#define SEVERAL_OPS WEFT_BDEV_OP_COUNT

struct io_command {
	uint16_t (*parse)(struct weft_request *request, const struct weft_ns *ns);
	uint8_t op;
	uint8_t barred_by;
	uint16_t optional; /* its bit in ONCS */
};

static uint16_t expect_length(const struct weft_request *request, uint64_t length)
{
	return request->length == length ? WEFT_NVME_SUCCESS : WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
}

static uint16_t parse_flush(struct weft_request *request, const struct weft_ns *ns)
{
	request->io.bdev.lba = request->io.bdev.blocks = 0;
	request->is_limited = false;
	return expect_length(request, 0);
}

static uint16_t parse_blocks(struct weft_request *request, const struct weft_ns *ns)
{
	const struct weft_nvme_cmd *cmd = &request->cmd;
	struct weft_bdev_io *io = &request->io.bdev;

	io->lba = weft_cmd_lba(cmd);
	io->blocks = weft_cmd_blocks(cmd);
	if (cmd->cdw12 & WEFT_NVME_RW_FUA)
		io->flags |= WEFT_BDEV_FUA;
	if (!weft_ns_contains(ns, io->lba, io->blocks))
		return WEFT_REFUSE(WEFT_NVME_LBA_OUT_OF_RANGE);
	return expect_length(request,
			     request->direction == WEFT_NVME_NO_DATA ? 0 : io->blocks << ns->block_shift);
}

static uint16_t parse_write_zeroes(struct weft_request *request, const struct weft_ns *ns)
{
	if (request->cmd.cdw12 & WEFT_NVME_RW_DEALLOCATE)
		request->io.bdev.flags |= WEFT_BDEV_MAY_UNMAP;
	return parse_blocks(request, ns);
}

static uint16_t parse_compare(struct weft_request *request, const struct weft_ns *ns)
{
	request->steps = WEFT_STEPS_COMPARE;
	return parse_blocks(request, ns);
}

static uint16_t parse_verify(struct weft_request *request, const struct weft_ns *ns)
{
	uint16_t status = parse_blocks(request, ns);

	if (status == WEFT_NVME_SUCCESS)
		weft_verify_prepare(request, ns);
	return status;
}

static uint16_t parse_reservation(struct weft_request *request, const struct weft_ns *ns)
{
	uint64_t least = sizeof(struct weft_reservation_keys);

	if (!weft_ns_has_reservations(ns))
		return WEFT_REFUSE(WEFT_NVME_INVALID_OPCODE);
	if (request->cmd.opcode == WEFT_NVME_RESERVATION_REPORT) {
		/* Every host ID on a fabric has 128 bits, which the short form has no room for. */
		if (!(request->cmd.cdw11 & WEFT_RESERVATION_REPORT_EXTENDED))
			return WEFT_REFUSE(WEFT_NVME_HOST_ID_INCONSISTENT);
		least = (request->cmd.cdw10 + UINT64_C(1)) * sizeof(uint32_t);
	} else if (request->cmd.opcode == WEFT_NVME_RESERVATION_RELEASE) {
		least = sizeof(uint64_t);
	}
	request->steps = WEFT_STEPS_RESERVATION;
	request->is_limited = false;
	return request->length >= least ? WEFT_NVME_SUCCESS : WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
}

static const struct io_command io_commands[] = {
	[WEFT_NVME_FLUSH] = { parse_flush, WEFT_BDEV_FLUSH, FLUSHING, 0 },
	[WEFT_NVME_WRITE] = { parse_blocks, WEFT_BDEV_WRITE, CHANGING, 0 },
	[WEFT_NVME_READ] = { parse_blocks, WEFT_BDEV_READ, READING, 0 },
	[WEFT_NVME_COMPARE] = { parse_compare, WEFT_BDEV_COMPARE, READING, WEFT_ONCS_COMPARE },
	[WEFT_NVME_WRITE_ZEROES] = { parse_write_zeroes, WEFT_BDEV_WRITE_ZEROES, CHANGING,
				     WEFT_ONCS_WRITE_ZEROES },
	[WEFT_NVME_DATASET_MANAGEMENT] = { weft_dataset_parse, WEFT_BDEV_UNMAP, CHANGING,
					   WEFT_ONCS_DATASET_MANAGEMENT },
	[WEFT_NVME_VERIFY] = { parse_verify, SEVERAL_OPS, READING, WEFT_ONCS_VERIFY },
	[WEFT_NVME_RESERVATION_REGISTER] = { parse_reservation, SEVERAL_OPS, ANY, WEFT_ONCS_RESERVATIONS },
	[WEFT_NVME_RESERVATION_REPORT] = { parse_reservation, SEVERAL_OPS, ANY, WEFT_ONCS_RESERVATIONS },
	[WEFT_NVME_RESERVATION_ACQUIRE] = { parse_reservation, SEVERAL_OPS, ANY, WEFT_ONCS_RESERVATIONS },
	[WEFT_NVME_RESERVATION_RELEASE] = { parse_reservation, SEVERAL_OPS, ANY, WEFT_ONCS_RESERVATIONS },
	[WEFT_NVME_COPY] = { weft_copy_parse, SEVERAL_OPS, READING | CHANGING, WEFT_ONCS_COPY },
};

static bool changes_blocks(const struct io_command *command)
{
	return command->barred_by & WEFT_ACCESS_READ_ONLY;
}

static const struct io_command *find_command(const struct weft_transport *transport, unsigned opcode)
{
	if (opcode >= WEFT_COUNT_OF(io_commands) || !io_commands[opcode].parse ||
	    (io_commands[opcode].optional & transport->opts.masked_oncs))
		return NULL;
	return &io_commands[opcode];
}

void weft_io_list_effects(const struct weft_transport *transport, uint32_t effects[256])
{
	for (unsigned opcode = 0; opcode < WEFT_COUNT_OF(io_commands); opcode++) {
		const struct io_command *command = find_command(transport, opcode);

		if (command)
			effects[opcode] = WEFT_NVME_EFFECT_SUPPORTED |
					  (changes_blocks(command) ? WEFT_NVME_EFFECT_CHANGES_BLOCKS : 0);
	}
}

uint16_t weft_io_optional_commands(const struct weft_transport *transport)
{
	uint16_t oncs = 0;

	for (unsigned opcode = 0; opcode < WEFT_COUNT_OF(io_commands); opcode++) {
		if (find_command(transport, opcode))
			oncs |= io_commands[opcode].optional;
	}
	return oncs;
}

static inline __attribute__((always_inline)) uint16_t parse(struct weft_request *request, struct weft_ns **ns)
{
	const struct weft_queue *queue = request->queue;
	const struct io_command *command = find_command(queue->transport, request->cmd.opcode);

	if (weft_unlikely(!command))
		return WEFT_REFUSE(WEFT_NVME_INVALID_OPCODE);
	*ns = weft_ns_find(queue->binding.subsystem, request->cmd.nsid);
	if (weft_unlikely(!*ns))
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);

	unsigned access = weft_access_of(request);

	request->io.ns_serial = (*ns)->serial;
	request->barred_by = command->barred_by;
	if (weft_unlikely(access)) {
		if (access & command->barred_by)
			return weft_access_refusal(request, access & command->barred_by);
		request->is_limited = access & WEFT_ACCESS_LIMITED;
	}
	request->io.bdev.op = command->op;
	request->io.bdev.flags = 0;
	if (changes_blocks(command) &&
	    atomic_load_explicit(&queue->binding.view->write_through, memory_order_relaxed))
		request->io.bdev.flags = WEFT_BDEV_FUA;
	return command->parse(request, *ns);
}

uint16_t weft_io_parse(struct weft_request *request, struct weft_ns **ns)
{
	return parse(request, ns);
}

WEFT_COLD uint16_t weft_io_parse_again(struct weft_request *request, struct weft_ns **ns)
{
	memset(&request->io, 0, sizeof(request->io));
	request->is_io = true;
	return parse(request, ns);
}
