#include "target/io/ordering.h"

#include "target/io/io.h"

static bool locks_blocks(const struct weft_request *request)
{
	return request->steps == WEFT_STEPS_PIECES || request->steps == WEFT_STEPS_FUSED;
}

static void report(struct weft_request *request, uint16_t status)
{
	request->waiting_for = WEFT_WAIT_BDEV;
	request->io.bdev.status = status;
	request->io.bdev.done(&request->io.bdev);
}

void weft_ordering_unlock(struct weft_request *request)
{
	if (request->io.hold)
		weft_range_hold_release(request->io.hold);
	request->io.hold = NULL;
}

void weft_ordering_cancel(struct weft_request *request, uint16_t status)
{
	weft_ordering_unlock(request);
	/* So that there is a write for `done` to end. */
	if (!locks_blocks(request))
		weft_list_init(&request->io.write.link);
	report(request, status);
}

static void submit_now(struct weft_request *request)
{
	weft_range_write_begin(request->io.channel->ranges, &request->io.write, &request->io.bdev);
	weft_bdev_submit(request->io.channel->bdev, &request->io.bdev);
}

static void granted(void *owner)
{
	struct weft_request *request = owner;
	struct weft_range_hold *hold = request->io.hold;
	uint16_t refusal = weft_io_refusal(request);

	/* Its namespace may have moved meanwhile. */
	if (refusal || (request->steps == WEFT_STEPS_DATASET && !weft_dataset_choose_op(request))) {
		weft_ordering_cancel(request, refusal);
	} else if (locks_blocks(request)) {
		report(request, WEFT_NVME_SUCCESS);
	} else {
		request->waiting_for = WEFT_WAIT_BDEV;
		submit_now(request);
		weft_range_hold_hand_over(hold, &request->io.write);
	}
}

/* A plain write comes here too, for a hold that is shared and lasts only until it is submitted. */
WEFT_COLD void weft_ordering_lock(struct weft_request *request, struct weft_range range)
{
	request->waiting_for = WEFT_WAIT_RANGE_LOCK;
	request->io.hold = weft_range_hold_take(request->io.channel->ranges, range, locks_blocks(request),
						granted, request);
	if (!request->io.hold)
		weft_ordering_cancel(request, WEFT_NVME_INTERNAL_ERROR);
}

void weft_ordering_submit_write(struct weft_request *request)
{
	const struct weft_bdev_io *io = &request->io.bdev;

	if (weft_likely(weft_range_write_may_begin(request->io.channel->ranges, io)))
		submit_now(request);
	else
		weft_ordering_lock(request, (struct weft_range){ io->lba, io->blocks });
}

void weft_ordering_end_write(struct weft_request *request)
{
	weft_range_write_end(request->io.channel->ranges, &request->io.write);
}

/* Its host may send it again by another path, and newer data after that. */
void weft_ordering_abandon(struct weft_request *request, uint16_t status)
{
	request->io.bdev.cancel_status = status;
	if (!locks_blocks(request) && request->barred_by & WEFT_ACCESS_READ_ONLY)
		weft_range_write_abandon(request->io.channel->ranges, &request->io.write);
}
