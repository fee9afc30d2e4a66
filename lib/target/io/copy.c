/*
 * Copy and Verify. Both read their blocks piece by piece through one buffer, which the host never sees. Once
 * a Copy's range has arrived, its dword 12 is made into that of the write which it amounts to.
 */
#include "target/io/io.h"
#include "target/io/memory.h"
#include "target/io/ordering.h"
#include "util/iov.h"

static bool is_copy(const struct weft_request *request)
{
	return request->cmd.opcode == WEFT_NVME_COPY;
}

static uint32_t piece_blocks(const struct weft_request *request)
{
	return WEFT_MIN(request->io.blocks_left, request->length >> request->io.channel->ns->block_shift);
}

/* Where the next piece begins. Going backwards keeps a copy from overwriting what it has yet to read. */
static uint32_t piece_offset(const struct weft_request *request)
{
	if (weft_cmd_lba(&request->cmd) > request->io.source_lba)
		return request->io.blocks_left - piece_blocks(request);
	return weft_cmd_blocks(&request->cmd) - request->io.blocks_left;
}

static void submit_piece(struct weft_request *request, enum weft_bdev_op op)
{
	struct weft_bdev_io *io = &request->io.bdev;
	bool writes = op == WEFT_BDEV_WRITE;

	io->op = op;
	io->flags = writes == is_copy(request) && (request->cmd.cdw12 & WEFT_NVME_RW_FUA) ? WEFT_BDEV_FUA : 0;
	io->lba = (writes ? weft_cmd_lba(&request->cmd) : request->io.source_lba) + piece_offset(request);
	io->blocks = piece_blocks(request);
	request->one_piece =
		(struct iovec){ request->iov->iov_base, io->blocks << request->io.channel->ns->block_shift };
	io->iov = &request->one_piece;
	weft_bdev_submit(request->io.channel->bdev, io);
}

static void go_on(struct weft_request *request, uint16_t status, enum weft_bdev_op next)
{
	if (!status && request->io.blocks_left)
		status = weft_io_refusal(request);
	if (!status && request->io.blocks_left) {
		submit_piece(request, next);
		return;
	}
	weft_ordering_unlock(request);
	weft_io_finish(request, status);
}

static void piece_done(struct weft_bdev_io *io)
{
	struct weft_request *request = weft_io_request_of(io);
	bool must_write = is_copy(request) && io->op == WEFT_BDEV_READ;

	if (!must_write)
		request->io.blocks_left -= piece_blocks(request);
	go_on(request, io->status, must_write ? WEFT_BDEV_WRITE : WEFT_BDEV_READ);
}

static void begin(struct weft_bdev_io *io)
{
	io->done = piece_done;
	go_on(weft_io_request_of(io), io->status, WEFT_BDEV_READ);
}

/* A Copy locks its destination, since its host may give up on it and write there while it is still reading.
 */
void weft_copy_read_pieces(struct weft_request *request, struct weft_ns *ns)
{
	weft_io_begin(request, ns);
	request->io.bdev.done = begin;
	request->io.bdev.status = WEFT_NVME_SUCCESS;
	if (is_copy(request))
		weft_ordering_lock(
			request, (struct weft_range){ weft_cmd_lba(&request->cmd), request->io.blocks_left });
	else
		begin(&request->io.bdev);
}

/* From here on its length is that of the buffer. */
static void plan(struct weft_request *request, const struct weft_ns *ns, uint64_t source_lba)
{
	request->io.hold = NULL;
	request->io.source_lba = source_lba;
	request->io.blocks_left = (uint32_t)request->io.bdev.blocks;
	request->steps = WEFT_STEPS_PIECES;
	request->direction = WEFT_NVME_NO_DATA;
	request->length = (uint32_t)WEFT_MIN(request->io.bdev.blocks << ns->block_shift, WEFT_BUF_LARGE);
}

void weft_verify_prepare(struct weft_request *request, const struct weft_ns *ns)
{
	plan(request, ns, request->io.bdev.lba);
}

void weft_copy_take_range(struct weft_request *request, struct weft_ns *ns)
{
	struct weft_nvme_copy_range range;

	weft_iov_read(request->iov, 0, &range, sizeof(range));

	uint64_t blocks = request->io.bdev.blocks = range.last_block + 1U;

	if (blocks > WEFT_COPY_BLOCKS_MAX) {
		weft_request_complete(request, WEFT_REFUSE(WEFT_NVME_SIZE_LIMIT_EXCEEDED));
	} else if (!weft_ns_contains(ns, range.lba, blocks) ||
		   !weft_ns_contains(ns, weft_cmd_lba(&request->cmd), blocks)) {
		weft_request_complete(request, WEFT_REFUSE(WEFT_NVME_LBA_OUT_OF_RANGE));
	} else {
		weft_request_release_memory(request);
		request->cmd.cdw12 =
			range.last_block | (request->io.bdev.flags & WEFT_BDEV_FUA ? WEFT_NVME_RW_FUA : 0);
		plan(request, ns, range.lba);
		/* Only now is it known what it weighs. */
		request->is_limited = weft_access_of(request) & WEFT_ACCESS_LIMITED;
		request->in_capsule = request->on_reserve = false;
		weft_request_go_on(request, ns);
	}
}

void weft_copy_rewind(struct weft_request *request)
{
	const struct weft_nvme_copy_range range = { .lba = request->io.source_lba,
						    .last_block = (uint16_t)request->cmd.cdw12 };

	request->length = 0;
	if (!is_copy(request))
		return;
	request->cmd.cdw12 &= WEFT_NVME_RW_FUA;
	request->direction = WEFT_NVME_HOST_TO_CTRLR;
	request->length = sizeof(range);
	if (!weft_request_use_heap(request, &range))
		weft_request_cancel(request, WEFT_NVME_INTERNAL_ERROR);
}

uint16_t weft_copy_parse(struct weft_request *request, const struct weft_ns *ns)
{
	request->steps = WEFT_STEPS_COPY_RANGE;
	request->is_limited = false;
	if (request->cmd.cdw12 & WEFT_NVME_RW_FUA)
		request->io.bdev.flags |= WEFT_BDEV_FUA;
	if (request->cmd.cdw12 & WEFT_NVME_COPY_FORMAT_MASK)
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	if (request->cmd.cdw12 & WEFT_NVME_COPY_RANGES_MASK)
		return WEFT_REFUSE(WEFT_NVME_SIZE_LIMIT_EXCEEDED);
	if (request->length < sizeof(struct weft_nvme_copy_range))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	return WEFT_NVME_SUCCESS;
}
