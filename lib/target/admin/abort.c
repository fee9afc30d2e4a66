/*
 * Abort. Its result says whether the command has ended, since only then does NVMe let it count as aborted.
 * One that a bdev has takes no further step. One that is moving its data is left alone: it could not end any
 * sooner.
 */
#include "target/admin/admin.h"
#include "target/subsystem/queues.h"

static bool names(const struct weft_request *abort, const struct weft_request *request)
{
	return request->cmd.cid == abort->cmd.cdw10 >> 16;
}

static void abort_on_reactor(struct weft_msg *msg)
{
	struct weft_request *abort = weft_container_of(msg, struct weft_request, admin.msg);

	weft_queue_for_each_request(request, abort->admin.abort_queue) {
		if (weft_request_is_pending(request) && request->waiting_for != WEFT_WAIT_HOST_DATA &&
		    names(abort, request)) {
			weft_request_cancel(request, WEFT_NVME_ABORTED_BY_REQUEST);
			abort->result = weft_request_is_pending(request) ? WEFT_NVME_ABORT_NOT_DONE : 0;
			break;
		}
	}
	weft_admin_finish(abort, WEFT_NVME_SUCCESS);
}

uint16_t weft_cmd_abort(struct weft_ctrlr *ctrlr, struct weft_request *request)
{
	struct weft_queue *queue = weft_ctrlr_find_queue(ctrlr, (uint16_t)request->cmd.cdw10);

	request->result = WEFT_NVME_ABORT_NOT_DONE;
	if (!queue)
		return WEFT_NVME_SUCCESS;
	weft_list_for_each(kept, &queue->admin.kept, struct weft_request, admin.kept_link) {
		if (!names(request, kept))
			continue;
		if (weft_admin_cancel(kept, WEFT_NVME_ABORTED_BY_REQUEST))
			request->result = 0;
		return WEFT_NVME_SUCCESS;
	}
	request->admin.abort_queue = queue;
	weft_queue_post(queue, &request->admin.msg, abort_on_reactor);
	return WEFT_REQUEST_KEPT;
}
