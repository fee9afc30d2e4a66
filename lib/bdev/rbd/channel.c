#include "bdev/rbd/channel.h"

#include <errno.h>

#include "bdev/backend.h"
#include "bdev/rbd/answerer.h"
#include "bdev/stacked/children.h"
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
	union {
		char *stored;             /* what a compare has read */
		uint64_t mismatch_offset; /* of a conditional write */
	};
};

static_assert(sizeof(struct progress) <= WEFT_GATE_SCRATCH_WORD * sizeof(uint64_t),
	      "leaves the gate its words");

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
			 channel->opts->image_name, strerror(cause));
	if (cause == ETIMEDOUT)
		return WEFT_NVME_INTERNAL_PATH_ERROR;
	return weft_bdev_status_of(io, -cause, WEFT_BDEV_BLAME_MEDIUM);
}

/* librbd cuts a range short at the image's end, and calls that success. */
static bool has_shrunk(const struct weft_rbd_channel *channel, struct weft_bdev_io *io)
{
	const struct progress *progress = progress_of(io);

	return end_of(channel, io) > channel->gateway->image.size_bytes ||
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
	if (io->op == WEFT_BDEV_COMPARE && !weft_bdev_io_matches(io, 0, progress->stored, progress->length))
		return WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
	return WEFT_NVME_SUCCESS;
}

static void take_step(const struct weft_rbd_channel *channel, struct weft_bdev_io *io);

static void let_go(struct weft_bdev_io *io)
{
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(io);

	if (io->op == WEFT_BDEV_COMPARE)
		weft_undumped_free(progress_of(io)->stored);
	weft_gate_leave(&channel->gateway->gate, io);
}

static void finish(struct weft_bdev_io *io, uint16_t status)
{
	let_go(io);
	weft_bdev_complete(io, status);
}

/* Its host may try again, here or on another path. */
static void refuse(struct weft_msg *msg)
{
	finish(weft_bdev_io_of_scratch(msg), WEFT_NVME_INTERNAL_PATH_ERROR);
}

/* On the admin reactor. The hosts are dropped first, or they would use up their tries on this path. */
static void report_blocklisting(struct weft_msg *msg)
{
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(weft_bdev_io_of_scratch(msg));

	weft_gateway_shut_out(channel->gateway);
	weft_reactor_post(channel->reactor, msg, refuse);
}

/* A write that has been given up would keep other gateways waiting, or land on newer data. */
static void go_on(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(msg);
	uint16_t cancel_status = weft_bdev_io_cancel_status(io);

	if (cancel_status)
		finish(io, cancel_status);
	else
		take_step(weft_bdev_io_channel(io), io);
}

static void step_returned(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(msg);
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(io);
	struct progress *progress = progress_of(io);

	weft_reactor_delegate_done(channel->reactor);
	if (weft_unlikely(progress->result == -ESHUTDOWN)) {
		weft_reactor_post(weft_admin_reactor(), msg, report_blocklisting);
		return;
	}
	if (weft_unlikely(has_shrunk(channel, io))) {
		channel->gateway->image.has_lost_data = true;
		let_go(io);
		weft_bdev_complete_lost(io, WEFT_NVME_INTERNAL_PATH_ERROR);
		return;
	}

	uint16_t status = outcome_of(channel, io);

	progress->offset += progress->length;
	if (status == WEFT_NVME_SUCCESS && progress->offset < end_of(channel, io)) {
		weft_gate_note_progress(&channel->gateway->gate, io, weft_system_clock_ns());
		go_on(msg);
		return;
	}
	finish(io, status);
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

	weft_reactor_delegate(channel->reactor);
	progress_of(io)->length = end_of(channel, io) - progress_of(io)->offset;
	if (status == 0) {
		status = start(channel->gateway->image.handle, io, completion);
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

	enum weft_gate_verdict verdict = weft_gate_enter(&channel->gateway->gate, io, weft_answerer_time());

	if (verdict == WEFT_GATE_PASS)
		go_on(&progress_of(io)->returned);
	else if (verdict == WEFT_GATE_SHUT)
		weft_bdev_complete(io, WEFT_NVME_INTERNAL_PATH_ERROR);
}

void weft_rbd_release_io(struct weft_bdev_io *io, bool may_begin)
{
	const struct weft_rbd_channel *channel = weft_bdev_io_channel(io);

	weft_reactor_post(channel->reactor, &progress_of(io)->returned, may_begin ? go_on : refuse);
}
