#include "target/io/io.h"

#include "target/io/fused.h"
#include "target/io/ordering.h"

/* From here on it is like an admin command. */
static void execute_reservation(struct weft_request *request, struct weft_ns *ns)
{
	request->is_io = false;
	memset(&request->admin, 0, sizeof(request->admin));
	weft_context.upcalls->execute_admin(request);
}

static void (*const first_steps[])(struct weft_request *request, struct weft_ns *ns) = {
	[WEFT_STEPS_DATASET] = weft_dataset_execute,    [WEFT_STEPS_COPY_RANGE] = weft_copy_take_range,
	[WEFT_STEPS_PIECES] = weft_copy_read_pieces,    [WEFT_STEPS_FUSED] = weft_fused_execute,
	[WEFT_STEPS_RESERVATION] = execute_reservation, [WEFT_STEPS_COMPARE] = weft_compare_execute,
};

static void bdev_done(struct weft_bdev_io *io)
{
	weft_io_finish(weft_io_request_of(io), io->status);
}

static void write_done(struct weft_bdev_io *io)
{
	weft_ordering_end_write(weft_io_request_of(io));
	bdev_done(io);
}

static void submit(struct weft_request *request, struct weft_ns *ns)
{
	struct weft_bdev_io *io = &request->io.bdev;

	weft_io_begin(request, ns);
	if (io->op == WEFT_BDEV_WRITE || io->op == WEFT_BDEV_WRITE_ZEROES) {
		io->done = write_done;
		weft_ordering_submit_write(request);
	} else {
		io->done = bdev_done;
		weft_bdev_submit(request->io.channel->bdev, io);
	}
}

/* The barrier of its removal knows whether it may come back. Until that is here, the host is to ask again. */
WEFT_COLD uint16_t weft_io_status_without_ns(const struct weft_request *request)
{
	bool has_successor = weft_ns_find(request->queue->binding.subsystem, request->cmd.nsid);
	bool may_return = request->cancel_status ? request->cancel_status == WEFT_NVME_INTERNAL_PATH_ERROR
						 : !has_successor && weft_context.opts.latecomers;

	return may_return ? WEFT_NVME_INTERNAL_PATH_ERROR : WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
}

void weft_io_execute(struct weft_request *request)
{
	struct weft_ns *ns = weft_ns_find(request->queue->binding.subsystem, request->cmd.nsid);

	/* The request may have waited, and a late write must not land in another namespace with its NSID. */
	if (weft_unlikely(!ns || ns->serial != request->io.ns_serial)) {
		weft_request_complete(request, weft_io_status_without_ns(request));
		return;
	}

	uint16_t refusal = weft_io_refusal(request);

	if (weft_unlikely(refusal))
		weft_request_complete(request, refusal);
	else if (weft_unlikely(request->steps))
		first_steps[request->steps](request, ns);
	else
		submit(request, ns);
}
