/*
 * Commands, and how their data is described. Data in one piece and two pages fits in the command's own PRP
 * entries. More takes an SGL where the drive has them, since one descriptor covers a whole piece, or else a
 * PRP list.
 */
#include "host/pcie/queue.h"
#include "util/common.h"
#include "util/iov.h"

enum {
	PAGE_BYTES = WEFT_NVME_PAGE_SIZE,
	ALIGNMENT_BYTES = 4,
};

/* Some drives take SGLs for reads and writes only. */
static bool uses_sgl(const struct weft_pcie_queue *queue, const struct weft_host_io *io)
{
	return queue->use_sgls && io->ns;
}

static bool is_reachable(const struct weft_region *region, uintptr_t start, size_t length)
{
	size_t offset = start - (uintptr_t)region->base;

	return offset < region->size_bytes && length <= region->size_bytes - offset &&
	       (start | length) % ALIGNMENT_BYTES == 0;
}

/* PRP entries allow a gap only from the end of one page to the start of another. */
static __attribute__((noinline)) uint32_t span_pieces(const struct weft_pcie_queue *queue,
						      const struct weft_host_io *io, uint32_t offset,
						      uint32_t length)
{
	struct weft_iov_cursor cursor = { io->iov, offset, length };
	struct iovec piece;
	uintptr_t end = 0;
	uint32_t total = 0;

	for (unsigned count = 0; count < WEFT_HOST_IOV_MAX && weft_iov_next(&cursor, &piece); count++) {
		uintptr_t start = (uintptr_t)piece.iov_base;

		if (!is_reachable(io->region, start, piece.iov_len))
			return 0;
		if (count && !uses_sgl(queue, io) && start != end && (start | end) % PAGE_BYTES)
			break;
		end = start + piece.iov_len;
		total += (uint32_t)piece.iov_len;
	}
	return total;
}

static bool is_in_first_piece(const struct weft_host_io *io, uint32_t offset, uint32_t length)
{
	return offset + length <= io->iov->iov_len;
}

uint32_t weft_pcie_span(const struct weft_host_qpair *qpair, const struct weft_host_io *io, uint32_t offset,
			uint32_t length)
{
	const struct weft_pcie_queue *queue = weft_pcie_queue_of(qpair);

	if (weft_unlikely(!io->region || io->region->mappings[queue->domain_slot].status))
		return 0;
	if (weft_unlikely(!is_in_first_piece(io, offset, length)))
		return span_pieces(queue, io, offset, length);
	return is_reachable(io->region, (uintptr_t)io->iov->iov_base + offset, length) ? length : 0;
}

static uint64_t bus_address(const struct weft_pcie_queue *queue, const struct weft_host_io *io,
			    uintptr_t address)
{
	return weft_dma_bus_address(&io->region->mappings[queue->domain_slot], io->region, address);
}

static uintptr_t next_multiple(uintptr_t address, uintptr_t step)
{
	return (address | (step - 1)) + 1;
}

static void *list_of(const struct weft_pcie_queue *queue, const struct weft_host_tracker *tracker)
{
	return queue->lists + (size_t)weft_host_tracker_index(tracker->cid) * queue->list_bytes;
}

static void describe_with_prps(const struct weft_pcie_queue *queue, const struct weft_host_tracker *tracker,
			       struct weft_nvme_cmd *cmd)
{
	const struct weft_host_io *io = tracker->io;
	struct weft_iov_cursor cursor = { io->iov, tracker->offset, tracker->length };
	uint64_t *list = list_of(queue, tracker), first = 0, second = 0;
	struct iovec piece;
	unsigned count = 0;

	for (bool is_first = true; weft_iov_next(&cursor, &piece); is_first = false) {
		uintptr_t start = (uintptr_t)piece.iov_base, end = start + piece.iov_len;

		if (is_first)
			first = bus_address(queue, io, start);
		/* A later piece that starts inside a page goes on where the one before it stopped. */
		for (uintptr_t page = next_multiple(start - !is_first, PAGE_BYTES); page < end;
		     page += PAGE_BYTES)
			list[count++] = bus_address(queue, io, page);
	}
	if (count)
		second = count == 1 ? list[0] : weft_pcie_queue_address(queue, list);
	cmd->sgl = weft_nvme_prps(first, second);
}

/* Returns the new count. */
static unsigned add_block(struct weft_nvme_sgl *list, unsigned count, uint64_t address, uint32_t length)
{
	if (count && list[count - 1].address + list[count - 1].length == address) {
		list[count - 1].length += length;
		return count;
	}
	list[count] = (struct weft_nvme_sgl){ .address = address,
					      .length = length,
					      .id = WEFT_NVME_SGL_DATA_BLOCK };
	return count + 1;
}

static void describe_with_sgl(const struct weft_pcie_queue *queue, const struct weft_host_tracker *tracker,
			      struct weft_nvme_cmd *cmd)
{
	const struct weft_host_io *io = tracker->io;
	struct weft_iov_cursor cursor = { io->iov, tracker->offset, tracker->length };
	struct weft_nvme_sgl *list = list_of(queue, tracker);
	struct iovec piece;
	unsigned count = 0;

	while (weft_iov_next(&cursor, &piece)) {
		uintptr_t start = (uintptr_t)piece.iov_base, end = start + piece.iov_len;

		for (uintptr_t next; start < end; start = next) {
			next = WEFT_MIN(next_multiple(start, WEFT_DMA_EXTENT_BYTES), end);
			count = add_block(list, count, bus_address(queue, io, start),
					  (uint32_t)(next - start));
		}
	}
	cmd->flags |= WEFT_NVME_CMD_PSDT_SGL;
	cmd->sgl = count == 1 ? list[0]
			      : (struct weft_nvme_sgl){ .address = weft_pcie_queue_address(queue, list),
							.length = count * (uint32_t)sizeof(*list),
							.id = WEFT_NVME_SGL_LAST_SEGMENT };
}

static __attribute__((noinline)) void describe_with_list(const struct weft_pcie_queue *queue,
							 const struct weft_host_tracker *tracker,
							 struct weft_nvme_cmd *cmd)
{
	if (uses_sgl(queue, tracker->io))
		describe_with_sgl(queue, tracker, cmd);
	else
		describe_with_prps(queue, tracker, cmd);
}

static void describe(const struct weft_pcie_queue *queue, const struct weft_host_tracker *tracker,
		     struct weft_nvme_cmd *cmd)
{
	const struct weft_host_io *io = tracker->io;
	uintptr_t start = (uintptr_t)io->iov->iov_base + tracker->offset, end = start + tracker->length;
	uintptr_t second_page = next_multiple(start, PAGE_BYTES);

	if (end > second_page + PAGE_BYTES || !is_in_first_piece(io, tracker->offset, tracker->length))
		describe_with_list(queue, tracker, cmd);
	else
		cmd->sgl = weft_nvme_prps(bus_address(queue, io, start),
					  end > second_page ? bus_address(queue, io, second_page) : 0);
}

static bool creates_queue(const struct weft_host_qpair *qpair, const struct weft_nvme_cmd *cmd)
{
	return qpair->qid == 0 && (cmd->opcode == WEFT_NVME_CREATE_SQ || cmd->opcode == WEFT_NVME_CREATE_CQ);
}

/* There is always room, as the queue has more entries than there are trackers. */
void weft_pcie_submit(struct weft_host_qpair *qpair, const struct weft_host_tracker *tracker)
{
	struct weft_pcie_queue *queue = weft_pcie_queue_of(qpair);
	struct weft_nvme_cmd *cmd = &queue->sq[queue->sq_tail];

	if (++queue->sq_tail == queue->entries)
		queue->sq_tail = 0;
	weft_host_tracker_command(tracker, cmd);
	cmd->flags &= ~WEFT_NVME_CMD_PSDT_MASK;
	cmd->metadata = 0; /* an address too, and so not the caller's to choose */
	if (weft_likely(tracker->length))
		describe(queue, tracker, cmd);
	else if (creates_queue(qpair, cmd))
		cmd->sgl = tracker->io->cmd.sgl;
}
