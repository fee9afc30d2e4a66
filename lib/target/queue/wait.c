/* Cancelling a request wherever it waits, and saying what requests wait for. */
#include <errno.h>
#include <stdio.h>

#include "target/queue/context.h"
#include "target/queue/ns_channel.h"

bool weft_request_cancel(struct weft_request *request, uint16_t status)
{
	const struct weft_upcalls *upcalls = weft_context.upcalls;

	request->cancel_status = request->cancel_status ?: status;
	upcalls->note_failure_in_pair(request, request->cancel_status);
	if (upcalls->waits[request->waiting_for].cancel)
		upcalls->waits[request->waiting_for].cancel(request, request->cancel_status);
	return request->waiting_for == WEFT_WAIT_BDEV || request->memory == WEFT_MEMORY_DIRECT;
}

void weft_request_end_cancelled(struct weft_request *request, uint16_t status)
{
	request->is_set_aside = status == WEFT_REQUEST_SET_ASIDE;
	if (request->is_set_aside)
		request->waiting_for = WEFT_WAIT_RESUME;
	else if (status == WEFT_NVME_ABORTED_QUEUE_DELETED)
		weft_request_release(request);
	else
		weft_request_complete(request, status);
}

void weft_request_set_aside(struct weft_request *request)
{
	if (request->is_io && !request->is_set_aside)
		request->io.partner = WEFT_PARTNER_GONE;
	request->is_set_aside = true;
	if (request->waiting_for == WEFT_WAIT_HOST_DATA)
		return;
	weft_context.upcalls->waits[request->waiting_for].cancel(request, WEFT_REQUEST_SET_ASIDE);
	if (request->account)
		weft_account_leave(request);
}

bool weft_request_can_go_on_from_copy(const struct weft_request *request)
{
	return request->memory == WEFT_MEMORY_DIRECT && request->waiting_for == WEFT_WAIT_SEND &&
	       !request->exposed && !request->queue->dma && request->io.bdev.op == WEFT_BDEV_READ;
}

WEFT_COLD bool weft_request_try_copy(struct weft_request *request, const void *data)
{
	if (!weft_request_use_heap(request, data))
		return false;
	weft_bdev_direct_release(&request->io.bdev);
	weft_request_unpin(request);
	return true;
}

WEFT_COLD void weft_request_go_on_from_copy(struct weft_request *request, const void *data)
{
	if (!weft_request_try_copy(request, data))
		weft_queue_break(request->queue,
				 "there is no memory for its data, which must leave its namespace");
}

void weft_request_return_loan(struct weft_request *request)
{
	if (weft_request_can_go_on_from_copy(request) && weft_bdev_direct_is_awaited(&request->io.bdev))
		weft_request_go_on_from_copy(request, request->one_piece.iov_base);
}

/* A read of a bdev's own memory fails, or goes on from a copy, so that its namespace need not wait for the
 * host. */
void weft_request_recall_direct(struct weft_request *request, uint16_t status)
{
	/* A device or a kernel that has been given an address cannot be given another: see
	 * target/queue/stall.h. */
	if (request->memory != WEFT_MEMORY_DIRECT || request->queue->dma || request->exposed)
		return;
	if (!request->partly_sent) {
		request->status = status;
		weft_request_release_memory(request);
	} else {
		weft_request_go_on_from_copy(request, request->one_piece.iov_base);
	}
}

struct weft_waits_text weft_waits_format(unsigned waits)
{
	struct weft_waits_text list = { "" };

	for (unsigned wait = 0; wait < WEFT_WAITS; wait++) {
		size_t length = strlen(list.text);

		if (waits & 1U << wait)
			snprintf(list.text + length, sizeof(list.text) - length, "%s%s", length ? ", " : "",
				 weft_context.upcalls->waits[wait].name);
	}
	return list;
}

int weft_fail_waiting(struct weft_error *error, const char *outcome, unsigned waits)
{
	/* With no request in the way, it is the flush of a shutdown. */
	if (!waits || waits & 1U << WEFT_WAIT_BDEV)
		return weft_fail(
			error, -ETIMEDOUT,
			"%s, but a bdev has not finished I/O that began earlier; check the storage under it",
			outcome);
	return weft_fail(error, -ETIMEDOUT, "%s, but commands that began earlier still wait for %s", outcome,
			 weft_waits_format(waits).text);
}
