/* Dataset Management. Its ranges are deallocated one after the other. */
#include "target/io/io.h"
#include "target/io/ordering.h"
#include "util/iov.h"

static uint32_t range_count(const struct weft_request *request)
{
	return (uint8_t)request->cmd.cdw10 + 1U;
}

static struct weft_nvme_dsm_range range_at(const struct weft_request *request, uint32_t index)
{
	struct weft_nvme_dsm_range range;

	weft_iov_read(request->iov, index * sizeof(range), &range, sizeof(range));
	return range;
}

bool weft_dataset_choose_op(struct weft_request *request)
{
	const struct weft_ns_channel *channel = request->io.channel;
	const struct weft_bdev_info *info = weft_bdev_channel_info(channel->bdev);
	struct weft_bdev_io *io = &request->io.bdev;

	if (!channel->ns->unmap_reads_zeroes || info->unmap_reads_zeroes)
		return info->read_only || info->ops & 1U << WEFT_BDEV_UNMAP;
	io->op = WEFT_BDEV_WRITE_ZEROES;
	io->flags |= WEFT_BDEV_MAY_UNMAP;
	return true;
}

static void deallocate_next(struct weft_bdev_io *io)
{
	struct weft_request *request = weft_io_request_of(io);

	while (io->status == WEFT_NVME_SUCCESS && request->io.next_range < range_count(request)) {
		struct weft_nvme_dsm_range range = range_at(request, request->io.next_range++);

		io->status = weft_io_refusal(request);
		if (io->status == WEFT_NVME_SUCCESS && range.blocks && weft_dataset_choose_op(request)) {
			io->lba = range.lba;
			io->blocks = range.blocks;
			weft_ordering_submit_write(request);
			return;
		}
	}
	weft_io_finish(request, io->status);
}

static void deallocated(struct weft_bdev_io *io)
{
	weft_ordering_end_write(weft_io_request_of(io));
	deallocate_next(io);
}

void weft_dataset_execute(struct weft_request *request, struct weft_ns *ns)
{
	struct weft_bdev_io *io = &request->io.bdev;

	weft_io_begin(request, ns);
	io->iov_count = 0;
	io->done = deallocated;
	io->status = WEFT_NVME_SUCCESS;
	for (uint32_t i = 0; i < range_count(request); i++) {
		struct weft_nvme_dsm_range range = range_at(request, i);

		if (!weft_ns_contains(ns, range.lba, range.blocks))
			io->status = WEFT_REFUSE(WEFT_NVME_LBA_OUT_OF_RANGE);
	}
	if (!(request->cmd.cdw11 & WEFT_NVME_DSM_DEALLOCATE))
		request->io.next_range = range_count(request);
	deallocate_next(io);
}

/* Linux may send room for 256 ranges, whatever their number. */
uint16_t weft_dataset_parse(struct weft_request *request, const struct weft_ns *ns)
{
	request->io.next_range = 0;
	request->steps = WEFT_STEPS_DATASET;
	if (request->length < range_count(request) * sizeof(struct weft_nvme_dsm_range))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	return WEFT_NVME_SUCCESS;
}
