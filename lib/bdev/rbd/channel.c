#include "bdev/rbd/channel.h"

#include <errno.h>

#include "bdev/backend.h"
#include "util/common.h"
#include "util/log.h"
#include "util/undumped.h"
#include "weft/spec/nvme.h"

/* librbd starts on all the objects of a range at once, and a deallocation can span millions. */
#define ZEROING_STEP_BYTES (UINT64_C(256) << 20)

/* An I/O's scratch. */
struct __attribute__((may_alias)) progress {
	struct weft_msg returned;
	uint64_t offset, length; /* of the step that librbd has */
	ssize_t result;
	char *stored; /* what a compare has read */
	uint64_t mismatch_offset;
};

WEFT_BDEV_ASSERT_FITS_SCRATCH(struct progress);

static struct progress *progress_of(struct weft_bdev_io *io)
{
	return (struct progress *)io->scratch;
}

static uint64_t end_of(const struct weft_rbd_channel *channel, const struct weft_bdev_io *io)
{
	return (io->lba + io->blocks) * channel->opts->block_size;
}

static WEFT_COLD uint16_t report(const struct weft_rbd_channel *channel, const struct weft_bdev_io *io,
				 int cause)
{
	weft_log_limited(WEFT_LOG_ERROR, "I/O on Ceph image %s/%s failed: %s", channel->opts->pool_name,
			 channel->opts->image_name,
			 cause == ESHUTDOWN
				 ? "the cluster has put this client on its blocklist, so restart the target"
				 : strerror(cause));
	if (cause == ESHUTDOWN || cause == ETIMEDOUT)
		return WEFT_NVME_INTERNAL_PATH_ERROR;
	return weft_bdev_status_of(io, -cause, WEFT_BDEV_BLAME_MEDIUM);
}

/* librbd cuts a range short at the image's end, and calls that success. */
static bool has_shrunk(const struct weft_rbd_channel *channel, struct weft_bdev_io *io)
{
	const struct progress *progress = progress_of(io);

	return end_of(channel, io) > channel->image->size_bytes ||
	       (weft_bdev_io_reads(io) && progress->result >= 0 &&
		(uint64_t)progress->result != progress->length);
}

static uint16_t outcome_of(const struct weft_rbd_channel *channel, struct weft_bdev_io *io)
{
	const struct progress *progress = progress_of(io);

	if (progress->result == -EILSEQ && (io->flags & WEFT_BDEV_IF_EXPECTED))
		return WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	if (weft_unlikely(progress->result < 0))
		return report(channel, io, (int)-progress->result);
	if (progress->stored && !weft_bdev_io_matches(io, 0, progress->stored, progress->length))
		return WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	return WEFT_NVME_SUCCESS;
}

static void take_step(const struct weft_rbd_channel *channel, struct weft_bdev_io *io);

static void step_returned(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_container_of((void *)msg, struct weft_bdev_io, scratch);
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(io);
	struct progress *progress = progress_of(io);

	if (weft_unlikely(has_shrunk(channel, io))) {
		channel->image->has_lost_data = true;
		weft_undumped_free(progress->stored);
		weft_bdev_complete_lost(io, WEFT_NVME_INTERNAL_PATH_ERROR);
		return;
	}

	uint16_t status = outcome_of(channel, io);

	progress->offset += progress->length;
	if (status == WEFT_NVME_SUCCESS && progress->offset < end_of(channel, io)) {
		take_step(channel, io);
		return;
	}
	weft_undumped_free(progress->stored);
	weft_bdev_complete(io, status);
}

static void hand_back(struct weft_bdev_io *io, ssize_t result)
{
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(io);

	progress_of(io)->result = result;
	weft_reactor_post(channel->reactor, &progress_of(io)->returned, step_returned);
}

/* On a thread of Ceph's. */
static void completed(rbd_completion_t completion, void *io)
{
	ssize_t result = weft_ceph.rbd_aio_get_return_value(completion);

	weft_ceph.rbd_aio_release(completion);
	hand_back(io, result);
}

/* Not by rbd_aio_discard(), which passes over small pieces and so leaves their data to be read. */
static int start_zeroing(rbd_image_t image, struct weft_bdev_io *io, rbd_completion_t completion)
{
	struct progress *progress = progress_of(io);
	bool may_unmap = io->op == WEFT_BDEV_UNMAP || (io->flags & WEFT_BDEV_MAY_UNMAP);

	progress->length =
		WEFT_MIN(progress->length, ZEROING_STEP_BYTES - progress->offset % ZEROING_STEP_BYTES);
	return weft_ceph.rbd_aio_write_zeroes(image, progress->offset, progress->length, completion,
					      may_unmap ? 0 : RBD_WRITE_ZEROES_FLAG_THICK_PROVISION, 0);
}

/* With no cache, what the cluster has acknowledged is durable, so FUA asks for nothing more. */
static int start(rbd_image_t image, struct weft_bdev_io *io, rbd_completion_t completion)
{
	struct progress *progress = progress_of(io);

	switch (io->op) {
	case WEFT_BDEV_READ:
		return weft_ceph.rbd_aio_readv(image, io->iov, io->iov_count, progress->offset, completion);
	case WEFT_BDEV_WRITE:
		if (io->flags & WEFT_BDEV_IF_EXPECTED)
			return (int)weft_ceph.rbd_aio_compare_and_write(
				image, progress->offset, progress->length, io->expected, io->iov->iov_base,
				completion, &progress->mismatch_offset, 0);
		return weft_ceph.rbd_aio_writev(image, io->iov, io->iov_count, progress->offset, completion);
	case WEFT_BDEV_COMPARE:
		progress->stored = weft_undumped_alloc(progress->length);
		if (!progress->stored)
			return -ENOMEM;
		return weft_ceph.rbd_aio_read(image, progress->offset, progress->length, progress->stored,
					      completion);
	case WEFT_BDEV_FLUSH:
		return weft_ceph.rbd_aio_flush(image, completion);
	default:
		return start_zeroing(image, io, completion);
	}
}

static void take_step(const struct weft_rbd_channel *channel, struct weft_bdev_io *io)
{
	rbd_completion_t completion;
	int status = weft_ceph.rbd_aio_create_completion(io, completed, &completion);

	progress_of(io)->length = end_of(channel, io) - progress_of(io)->offset;
	if (status == 0) {
		status = start(channel->image->handle, io, completion);
		if (status < 0)
			weft_ceph.rbd_aio_release(completion);
	}
	if (status < 0)
		hand_back(io, status);
}

void weft_rbd_submit(void *state, struct weft_bdev_io *io)
{
	const struct weft_rbd_channel *channel = state;

	*progress_of(io) = (struct progress){ .offset = io->lba * channel->opts->block_size };
	take_step(channel, io);
}
