/* Which commands there are, and their way to the admin reactor. */
#include "target/admin/admin.h"

#include "spec/auth.h"
#include "target/admin/auth.h"
#include "util/iov.h"

typedef uint16_t admin_handler(struct weft_ctrlr *ctrlr, struct weft_request *request);

static admin_handler *const admin_handlers[] = {
	[WEFT_NVME_GET_LOG_PAGE] = weft_cmd_get_log_page,
	[WEFT_NVME_IDENTIFY] = weft_cmd_identify,
	[WEFT_NVME_ABORT] = weft_cmd_abort,
	[WEFT_NVME_SET_FEATURES] = weft_cmd_set_features,
	[WEFT_NVME_GET_FEATURES] = weft_cmd_get_features,
	[WEFT_NVME_ASYNC_EVENT_REQUEST] = weft_cmd_async_event_request,
};

static bool is_known(unsigned opcode)
{
	return opcode == WEFT_NVME_KEEP_ALIVE ||
	       (opcode < WEFT_COUNT_OF(admin_handlers) && admin_handlers[opcode]);
}

void weft_admin_list_effects(uint32_t effects[256])
{
	for (unsigned opcode = 0; opcode < 256; opcode++)
		effects[opcode] = is_known(opcode) ? WEFT_NVME_EFFECT_SUPPORTED : 0;
}

static bool is_connect(const struct weft_nvme_cmd *cmd)
{
	return cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == WEFT_NVMF_CONNECT;
}

static bool is_authentication(const struct weft_nvme_cmd *cmd)
{
	return cmd->opcode == WEFT_NVME_FABRICS &&
	       (cmd->fctype == WEFT_NVMF_AUTH_SEND || cmd->fctype == WEFT_NVMF_AUTH_RECEIVE);
}

static uint16_t parse_connect(const struct weft_request *request)
{
	if (request->queue->state != WEFT_QUEUE_UNCONNECTED)
		return WEFT_REFUSE(WEFT_NVME_COMMAND_SEQUENCE_ERROR);
	if (request->length != sizeof(struct weft_nvmf_connect_data))
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	/* One at a time, as a Connect that succeeds changes the queue under any other. */
	weft_queue_for_each_request(other, request->queue) {
		if (weft_request_is_pending(other))
			return WEFT_REFUSE(WEFT_NVME_COMMAND_SEQUENCE_ERROR);
	}
	return WEFT_NVME_SUCCESS;
}

uint16_t weft_admin_parse(struct weft_request *request)
{
	const struct weft_nvme_cmd *cmd = &request->cmd;
	bool is_property = cmd->fctype == WEFT_NVMF_PROPERTY_GET || cmd->fctype == WEFT_NVMF_PROPERTY_SET;

	memset(&request->admin, 0, sizeof(request->admin));
	if (is_connect(cmd))
		return parse_connect(request);
	if (request->queue->state == WEFT_QUEUE_UNCONNECTED)
		return WEFT_REFUSE(WEFT_NVME_COMMAND_SEQUENCE_ERROR);
	if (is_authentication(cmd))
		return cmd->fctype == WEFT_NVMF_AUTH_SEND && request->length > WEFT_AUTH_MESSAGE_MAX
			       ? WEFT_REFUSE(WEFT_NVME_INVALID_FIELD)
			       : WEFT_NVME_SUCCESS;
	if (request->queue->state == WEFT_QUEUE_AUTHENTICATING)
		return WEFT_REFUSE(WEFT_NVME_AUTHENTICATION_REQUIRED);
	if (request->queue->state == WEFT_QUEUE_IO ||
	    !(cmd->opcode == WEFT_NVME_FABRICS ? is_property : is_known(cmd->opcode)))
		return WEFT_REFUSE(WEFT_NVME_INVALID_OPCODE);
	if (request->direction == WEFT_NVME_NO_DATA && request->length)
		return WEFT_REFUSE(WEFT_NVME_SGL_LENGTH_INVALID);
	return WEFT_NVME_SUCCESS;
}

static uint16_t dispatch(struct weft_request *request)
{
	struct weft_ctrlr *ctrlr = request->queue->admin.binding.ctrlr;
	const struct weft_nvme_cmd *cmd = &request->cmd;

	if (is_connect(cmd))
		return weft_cmd_connect(request);
	if (is_authentication(cmd))
		return weft_cmd_authenticate(request);
	if (cmd->opcode == WEFT_NVME_FABRICS)
		return (cmd->fctype == WEFT_NVMF_PROPERTY_GET ? weft_cmd_property_get
							      : weft_cmd_property_set)(ctrlr, request);
	if (!weft_ctrlr_is_enabled(ctrlr))
		return WEFT_REFUSE(WEFT_NVME_COMMAND_SEQUENCE_ERROR);
	if (request->direction == WEFT_NVME_CTRLR_TO_HOST)
		weft_iov_zero(request->iov, 0, request->length);
	return (request->queue->admin.binding.qid ? weft_cmd_reservation
						  : admin_handlers[cmd->opcode])(ctrlr, request);
}

static void run_on_admin(struct weft_msg *msg)
{
	struct weft_request *request = weft_container_of(msg, struct weft_request, admin.msg);

	if (request->queue->admin.closing) {
		weft_admin_end_cancelled(request, WEFT_NVME_ABORTED_QUEUE_DELETED);
		return;
	}

	uint16_t status = dispatch(request);

	if (status != WEFT_REQUEST_KEPT)
		weft_admin_finish(request, status);
}

void weft_admin_execute(struct weft_request *request)
{
	request->waiting_for = WEFT_WAIT_ADMIN;
	/* It may wait long for a worker, and a stranger can send it. */
	if (request->cmd.opcode == WEFT_NVME_FABRICS && request->cmd.fctype == WEFT_NVMF_AUTH_SEND)
		weft_request_move_to_heap(request, true);
	/* Its arrival is all that matters, and a busy admin reactor must not make a host give up. */
	if (request->cmd.opcode == WEFT_NVME_KEEP_ALIVE)
		weft_request_complete(request, WEFT_NVME_SUCCESS);
	else
		weft_reactor_post(weft_admin_reactor(), &request->admin.msg, run_on_admin);
}
