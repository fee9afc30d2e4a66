#include "target/dispatch.h"

#include "target/admin/admin.h"
#include "target/io/fused.h"
#include "target/io/held.h"
#include "target/io/io.h"
#include "util/undumped.h"

static uint16_t parse_capsule_data(struct weft_request *request, uint32_t capsule_length)
{
	const struct weft_nvme_sgl *sgl = &request->cmd.sgl;

	if (request->direction != WEFT_NVME_HOST_TO_CTRLR)
		return WEFT_REFUSE(WEFT_NVME_SGL_TYPE_INVALID);
	if (sgl->address > capsule_length)
		return WEFT_REFUSE(WEFT_NVME_SGL_OFFSET_INVALID);
	if (sgl->length > capsule_length - sgl->address ||
	    (request->is_io && capsule_length > request->queue->transport->opts.in_capsule_data_size))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	request->in_capsule = true;
	request->length = sgl->length;
	return WEFT_NVME_SUCCESS;
}

/* Few controllers allow more than their transport does, so the usual command does not ask. */
static bool is_too_large(const struct weft_request *request)
{
	const struct weft_queue *queue = request->queue;

	return weft_unlikely(request->length > queue->transport->opts.max_io_size) &&
	       (!queue->binding.view || request->length > queue->binding.view->transfer_max_bytes);
}

static uint16_t parse_data(struct weft_request *request, const struct weft_capsule *capsule)
{
	const struct weft_transport *transport = request->queue->transport;
	const struct weft_nvme_cmd *cmd = &request->cmd;
	uint16_t status;

	request->direction = weft_cmd_direction(cmd);
	/* Hosts differ in how they spell "no data", but all of them leave these bytes zero. */
	if (cmd->sgl.length == 0)
		return WEFT_NVME_SUCCESS;
	if (cmd->sgl.id == WEFT_NVME_SGL_DATA_OFFSET)
		return parse_capsule_data(request, capsule->length);
	status = transport->ops.parse_sgl(request, capsule);
	if (status == WEFT_NVME_SUCCESS && is_too_large(request))
		status = WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	return status;
}

static const void *data_in(const struct weft_capsule *capsule, const struct weft_request *request)
{
	return request->in_capsule ? (const char *)capsule->data + request->cmd.sgl.address : NULL;
}

/* Such a command must fail now, before its host has identified the new disk. */
static bool may_be_for_another_disk(const struct weft_request *request)
{
	return weft_ctrlr_find_ns(request->queue->binding.ctrlr, request->cmd.nsid) &&
	       weft_access_of(request) & WEFT_ACCESS_UNRECOGNISED;
}

/* Only the admin reactor knows whether a namespace is gone, or late. */
static WEFT_COLD void refuse(struct weft_request *request, const void *data, uint16_t status)
{
	if (status == WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE) && weft_context.opts.latecomers &&
	    !may_be_for_another_disk(request))
		weft_held_submit(request, data);
	else
		weft_request_complete(request, status);
}

void weft_request_start(struct weft_request *request, const struct weft_capsule *capsule)
{
	struct weft_ns *ns = NULL;

	request->is_io = weft_queue_takes_as_io(request->queue, &request->cmd);

	uint16_t status = parse_data(request, capsule);

	if (weft_likely(status == WEFT_NVME_SUCCESS))
		status = request->is_io ? weft_io_parse(request, &ns) : weft_admin_parse(request);
	if (weft_unlikely((request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK) || request->queue->open_pair))
		status = weft_fused_arrive(request, status);
	if (weft_unlikely(status != WEFT_NVME_SUCCESS))
		refuse(request, data_in(capsule, request), status);
	else
		weft_request_find_memory(request, ns, capsule, data_in(capsule, request));
}

/* A command must not reach another namespace than the one that it found when it arrived. */
static uint16_t parse_again(struct weft_request *request, struct weft_ns **ns)
{
	uint32_t serial = request->io.ns_serial;

	request->is_set_aside = false;
	request->waiting_for = WEFT_WAIT_CHECKS;
	request->steps = WEFT_STEPS_ONE;
	request->is_limited = false;
	if (!request->is_io)
		return weft_admin_parse(request);

	uint16_t status = weft_io_parse_again(request, ns);

	if (serial && (!*ns || (*ns)->serial != serial)) {
		request->io.ns_serial = serial;
		*ns = NULL;
		status = weft_io_status_without_ns(request);
	}
	if (request->cancel_status)
		return request->cancel_status;
	if (request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK)
		status = weft_fused_arrive(request, status);
	return status;
}

/* Its R2T may have gone, so it takes its data whatever becomes of it. On the heap, that needs the reserve. */
static void go_on_fetching(struct weft_request *request, struct weft_ns *ns, uint16_t status)
{
	struct weft_queue *queue = request->queue;

	request->waiting_for = WEFT_WAIT_HOST_DATA;
	request->is_limited = false;
	if (status && request->is_io) {
		weft_request_cancel(request, status);
	} else if (status) {
		weft_queue_close(queue, "it is sending the data of a command that is no longer valid");
	} else if (!request->account) {
		weft_account_enter(request, weft_account_for(queue, ns));
		request->on_reserve = true;
	}
}

WEFT_COLD void weft_request_start_again(struct weft_request *request)
{
	bool is_fetching = request->waiting_for == WEFT_WAIT_HOST_DATA;
	bool was_held = request->is_io && !request->io.ns_serial;
	struct weft_ns *ns = NULL;
	uint16_t status = parse_again(request, &ns);

	if (is_fetching) {
		go_on_fetching(request, ns, status);
		return;
	}

	void *data = request->memory == WEFT_MEMORY_HEAP ? request->one_piece.iov_base : NULL;

	request->memory = WEFT_MEMORY_NONE;
	request->in_capsule = data;
	request->on_reserve = false;
	if (status == WEFT_NVME_SUCCESS)
		weft_request_find_memory(request, ns, &(struct weft_capsule){ 0 }, data);
	else if (was_held && !request->cancel_status)
		refuse(request, data, status);
	else
		weft_request_complete(request, status);
	weft_undumped_free(data);
}
