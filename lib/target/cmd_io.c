/* The NVM command set. */
#include "target/commands.h"
#include "target/ctrlr.h"
#include "target/group.h"
#include "target/ns.h"
#include "util/iov.h"

struct io_command {
	uint16_t (*parse)(struct weft_request *request, const struct weft_ns *ns);
	uint8_t op;
	bool changes_blocks;
	uint16_t optional; /* its bit in ONCS */
};

static bool in_range(const struct weft_ns *ns, uint64_t lba, uint64_t blocks)
{
	uint64_t size = atomic_load_explicit(&ns->blocks, memory_order_relaxed);

	return lba <= size && blocks <= size - lba;
}

static uint16_t expect_length(const struct weft_request *request, uint64_t length)
{
	return request->length == length ? WEFT_NVME_SUCCESS : WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
}

static uint16_t parse_flush(struct weft_request *request, const struct weft_ns *ns)
{
	request->io.bdev.lba = request->io.bdev.blocks = 0;
	return expect_length(request, 0);
}

static uint16_t parse_blocks(struct weft_request *request, const struct weft_ns *ns)
{
	const struct weft_nvme_cmd *cmd = &request->cmd;
	struct weft_bdev_io *io = &request->io.bdev;

	io->lba = cmd->cdw10 | (uint64_t)cmd->cdw11 << 32;
	io->blocks = (cmd->cdw12 & WEFT_NVME_RW_NLB_MASK) + 1;
	if (cmd->cdw12 & WEFT_NVME_RW_FUA)
		io->flags |= WEFT_BDEV_FUA;
	if (!in_range(ns, io->lba, io->blocks))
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

static uint32_t range_count(const struct weft_request *request)
{
	return (uint8_t)request->cmd.cdw10 + 1U;
}

/* Linux may send room for 256 ranges, whatever their number. */
static uint16_t parse_dataset_management(struct weft_request *request, const struct weft_ns *ns)
{
	request->io.next_range = 0;
	if (request->length < range_count(request) * sizeof(struct weft_nvme_dsm_range))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	return WEFT_NVME_SUCCESS;
}

static const struct io_command io_commands[] = {
	[WEFT_NVME_FLUSH] = { parse_flush, WEFT_BDEV_FLUSH, false, 0 },
	[WEFT_NVME_WRITE] = { parse_blocks, WEFT_BDEV_WRITE, true, 0 },
	[WEFT_NVME_READ] = { parse_blocks, WEFT_BDEV_READ, false, 0 },
	[WEFT_NVME_COMPARE] = { parse_blocks, WEFT_BDEV_COMPARE, false, WEFT_ONCS_COMPARE },
	[WEFT_NVME_WRITE_ZEROES] = { parse_write_zeroes, WEFT_BDEV_WRITE_ZEROES, true,
				     WEFT_ONCS_WRITE_ZEROES },
	[WEFT_NVME_DATASET_MANAGEMENT] = { parse_dataset_management, WEFT_BDEV_UNMAP, true,
					   WEFT_ONCS_DATASET_MANAGEMENT },
};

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
					  (command->changes_blocks ? WEFT_NVME_EFFECT_CHANGES_BLOCKS : 0);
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

uint16_t weft_io_parse(struct weft_request *request, struct weft_ns **ns)
{
	const struct weft_queue *queue = request->queue;
	const struct io_command *command = find_command(queue->transport, request->cmd.opcode);

	if (weft_unlikely(!command))
		return WEFT_REFUSE(WEFT_NVME_INVALID_OPCODE);
	*ns = weft_ns_find(queue->binding.subsystem, request->cmd.nsid);
	if (weft_unlikely(!*ns))
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	request->io.ns_serial = (*ns)->serial;
	request->io.bdev.op = command->op;
	request->io.bdev.flags = 0;
	if (command->changes_blocks &&
	    atomic_load_explicit(&queue->binding.ctrlr->write_through, memory_order_relaxed))
		request->io.bdev.flags = WEFT_BDEV_FUA;
	return command->parse(request, *ns);
}

static void finish(struct weft_request *request, uint16_t status)
{
	weft_counter_sub(&request->queue->group->pending_bdev_io, 1);
	weft_ns_unpin(request->io.slot);
	weft_request_complete(request, status);
}

static void bdev_done(struct weft_bdev_io *io)
{
	finish(weft_container_of(io, struct weft_request, io.bdev), io->status);
}

static void change_done(struct weft_bdev_io *io)
{
	weft_change_end(weft_container_of(io, struct weft_request, io.bdev));
	bdev_done(io);
}

static struct weft_nvme_dsm_range range_at(const struct weft_request *request, uint32_t index)
{
	struct weft_nvme_dsm_range range;

	weft_iov_read(request->iov, index * sizeof(range), &range, sizeof(range));
	return range;
}

static void deallocate_next(struct weft_bdev_io *io)
{
	struct weft_request *request = weft_container_of(io, struct weft_request, io.bdev);

	weft_change_end(request);
	while (io->status == WEFT_NVME_SUCCESS && request->io.next_range < range_count(request)) {
		struct weft_nvme_dsm_range range = range_at(request, request->io.next_range++);

		/* Nobody waits for the rest, and it could wipe what is written after the queue or namespace
		 * is gone. */
		if (request->io.slot->fenced) {
			io->status = WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
		} else if (request->queue->state == WEFT_QUEUE_CLOSING) {
			io->status = WEFT_NVME_ABORTED_QUEUE_DELETED;
		} else if (range.blocks) {
			io->lba = range.lba;
			io->blocks = range.blocks;
			weft_change_submit(request);
			return;
		}
	}
	finish(request, io->status);
}

static WEFT_COLD void manage_dataset(struct weft_request *request, const struct weft_ns *ns)
{
	struct weft_bdev_io *io = &request->io.bdev;
	const struct weft_bdev_info *info = weft_bdev_get_info(ns->opts.bdev);

	io->done = deallocate_next;
	io->status = WEFT_NVME_SUCCESS;
	for (uint32_t i = 0; i < range_count(request); i++) {
		struct weft_nvme_dsm_range range = range_at(request, i);

		if (!in_range(ns, range.lba, range.blocks))
			io->status = WEFT_REFUSE(WEFT_NVME_LBA_OUT_OF_RANGE);
	}
	/* The command is advice, which a bdev may have no way to follow. */
	if (!(request->cmd.cdw11 & WEFT_NVME_DSM_DEALLOCATE) ||
	    !(info->read_only || info->ops & 1U << WEFT_BDEV_UNMAP))
		request->io.next_range = range_count(request);
	deallocate_next(io);
}

void weft_io_execute(struct weft_request *request)
{
	struct weft_queue *queue = request->queue;
	struct weft_ns *ns = weft_ns_find(queue->binding.subsystem, request->cmd.nsid);
	struct weft_bdev_io *io = &request->io.bdev;

	/* The request may have waited, and a late write must not land in another namespace with its NSID. */
	if (weft_unlikely(!ns || ns->serial != request->io.ns_serial)) {
		weft_request_complete(request, WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE));
		return;
	}
	request->io.slot = weft_ns_pin(weft_ns_slot(ns, queue->reactor));
	weft_counter_add(&queue->group->pending_bdev_io, 1);
	if (io->op == WEFT_BDEV_UNMAP) {
		io->iov_count = 0;
		manage_dataset(request, ns);
		return;
	}
	io->iov = request->iov;
	io->region = request->region;
	io->iov_count = request->iov_count;
	if (io->op == WEFT_BDEV_WRITE || io->op == WEFT_BDEV_WRITE_ZEROES) {
		io->done = change_done;
		weft_change_submit(request);
	} else {
		io->done = bdev_done;
		weft_bdev_submit(request->io.slot->channel, io);
	}
}
