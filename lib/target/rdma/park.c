/*
 * A queue pair that is parked for a handover. Its device goes on receiving, so the commands are held as they
 * came. They start if the upgrade fails, and otherwise the host sends them again on a new connection.
 */
#include "target/rdma/connection.h"

void weft_rdma_park(struct weft_queue *queue)
{
	weft_rdma_connection_of(queue)->held.is_on = true;
}

/* Data on its way in would start a write, and data on its way out of a RAM disk must be that of now. */
unsigned weft_rdma_unparked_waits(struct weft_queue *queue)
{
	unsigned waits = 0;

	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for == WEFT_WAIT_HOST_DATA ||
		    (request->waiting_for == WEFT_WAIT_SEND && request->memory == WEFT_MEMORY_DIRECT))
			waits |= 1U << request->waiting_for;
	}
	return waits;
}

static bool is_property(const struct weft_nvme_cmd *cmd, uint8_t fctype, uint32_t offset)
{
	return cmd->opcode == WEFT_NVME_FABRICS && cmd->fctype == fctype && cmd->cdw11 == offset;
}

/*
 * Linux disables the controller before it leaves, and would wait a minute for an answer. The admin reactor
 * runs no more, but nothing is under way, so the reset is done as soon as it is asked for.
 */
static bool answer_reset(struct weft_rdma_connection *connection, struct weft_rdma_receive *receive,
			 uint32_t bytes)
{
	struct weft_nvme_cmd cmd;

	if (bytes != sizeof(cmd))
		return false;
	memcpy(&cmd, weft_rdma_sge_bytes(&receive->head), sizeof(cmd));

	bool disables = is_property(&cmd, WEFT_NVMF_PROPERTY_SET, WEFT_NVME_REG_CC) &&
			!(cmd.cdw12 & (WEFT_NVME_CC_EN | WEFT_NVME_CC_SHN_MASK));
	bool looks =
		connection->held.is_disabled && is_property(&cmd, WEFT_NVMF_PROPERTY_GET, WEFT_NVME_REG_CSTS);
	struct weft_request *request = disables || looks ? weft_queue_take_request(&connection->queue) : NULL;

	if (!request)
		return false;
	connection->held.is_disabled = true;
	request->cmd = cmd;
	request->result = 0;
	weft_rdma_repost(connection, receive);
	weft_request_complete(request, WEFT_NVME_SUCCESS);
	return true;
}

bool weft_rdma_hold_command(struct weft_rdma_connection *connection, struct weft_rdma_receive *receive,
			    uint32_t bytes)
{
	struct weft_rdma_held *held = &connection->held;
	uint32_t room = connection->queue.entries_max;

	if (held->awaits_reset && answer_reset(connection, receive, bytes))
		return true;
	held->commands = held->commands ?: calloc(room, sizeof(*held->commands));
	if (!held->commands || held->count == room) {
		weft_queue_break(&connection->queue,
				 held->commands ? "it sent more commands than its queue has entries"
						: "there is no memory for its commands");
		return false;
	}
	held->commands[held->count].receive = receive;
	held->commands[held->count++].bytes = bytes;
	return true;
}

void weft_rdma_release_held(struct weft_rdma_connection *connection)
{
	struct weft_rdma_held held = connection->held;

	weft_task_cancel(&connection->unpark);
	connection->held = (struct weft_rdma_held){ 0 };
	for (uint32_t i = 0; i < held.count; i++) {
		if (connection->queue.state == WEFT_QUEUE_CLOSING ||
		    !weft_rdma_start_command(connection, held.commands[i].receive, held.commands[i].bytes))
			weft_rdma_repost(connection, held.commands[i].receive);
	}
	free(held.commands);
}

void weft_rdma_unpark(struct weft_task *task)
{
	struct weft_rdma_connection *connection =
		weft_container_of(task, struct weft_rdma_connection, unpark);

	if (connection->queue.parking < WEFT_PARKED)
		weft_rdma_release_held(connection);
}

/* Later in the turn, as the commands that were set aside came first. */
void weft_rdma_resume(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);

	weft_reactor_defer(queue->reactor, &connection->unpark);
	/* That watches for a stall again. One with no request may not have been set up yet. */
	if (queue->in_use)
		weft_reactor_flush_later(queue->reactor, &connection->flush);
}

void weft_rdma_await_reset(struct weft_msg *msg)
{
	weft_container_of(msg, struct weft_rdma_connection, reset_msg)->held.awaits_reset = true;
}
