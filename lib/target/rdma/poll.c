/* Polling for completions, and the commands that arrive as receives. */
#include "target/dispatch.h"
#include "target/rdma/connection.h"

enum {
	COMPLETIONS_PER_POLL = 64
};

static struct weft_rdma_connection **bucket_of(struct weft_rdma_channel *channel, uint32_t qp_number)
{
	return &channel->by_qp_number[qp_number % WEFT_RDMA_QP_BUCKETS];
}

static uint16_t keep_descriptors(struct weft_rdma_request *rdma, const struct weft_capsule *capsule)
{
	struct weft_request *request = &rdma->request;
	const struct weft_nvme_sgl *segment = &request->cmd.sgl;
	struct weft_nvme_sgl *list = weft_rdma_connection_of(request->queue)->descriptors[request->index];
	uint32_t count = segment->length / sizeof(*list);

	if (segment->length % sizeof(*list))
		return WEFT_REFUSE(WEFT_NVME_SGL_SEGMENT_INVALID);
	if (count > WEFT_RDMA_DESCRIPTORS_MAX)
		return WEFT_REFUSE(WEFT_NVME_SGL_COUNT_INVALID);
	if (segment->address > capsule->length || segment->length > capsule->length - segment->address)
		return WEFT_REFUSE(WEFT_NVME_SGL_OFFSET_INVALID);
	memcpy(list, (const char *)capsule->data + segment->address, segment->length);
	rdma->descriptor = list;
	for (uint32_t i = 0; i < count; i++) {
		if (list[i].id != WEFT_NVME_SGL_KEYED)
			return WEFT_REFUSE(WEFT_NVME_SGL_TYPE_INVALID);
		request->length += weft_keyed_sgl_length(&list[i]);
	}
	return WEFT_NVME_SUCCESS;
}

uint16_t weft_rdma_parse_sgl(struct weft_request *request, const struct weft_capsule *capsule)
{
	struct weft_rdma_request *rdma = weft_rdma_request_of(request);
	const struct weft_nvme_sgl *sgl = &request->cmd.sgl;

	if (sgl->id == WEFT_NVME_SGL_LAST_SEGMENT_OFFSET)
		return keep_descriptors(rdma, capsule);
	if (sgl->id != WEFT_NVME_SGL_KEYED && sgl->id != WEFT_NVME_SGL_KEYED_INVALIDATE)
		return WEFT_REFUSE(WEFT_NVME_SGL_TYPE_INVALID);
	rdma->descriptor = sgl;
	request->length = weft_keyed_sgl_length(sgl);
	return WEFT_NVME_SUCCESS;
}

static void start_with_data(struct weft_rdma_request *rdma, struct weft_rdma_receive *receive,
			    uint32_t length)
{
	struct weft_request *request = &rdma->request;
	struct weft_rdma_connection *connection = weft_rdma_connection_of(request->queue);

	rdma->capsule = receive;
	weft_request_start(request, &(struct weft_capsule){ weft_rdma_sge_bytes(&receive->data), length,
							    connection->receives->memory.region });
	if (request->memory != WEFT_MEMORY_CAPSULE)
		weft_rdma_release_capsule(request);
}

static inline __attribute__((always_inline)) bool
start_command(struct weft_rdma_connection *connection, struct weft_rdma_receive *receive, uint32_t bytes)
{
	static const struct weft_capsule no_data;
	struct weft_queue *queue = &connection->queue;
	struct weft_request *request = bytes >= sizeof(request->cmd) ? weft_queue_take_request(queue) : NULL;

	if (weft_unlikely(!request)) {
		weft_queue_break(queue, bytes < sizeof(request->cmd)
						? "it sent a capsule that is shorter than a command"
						: "it sent more commands than its queue has entries");
		return false;
	}

	struct weft_rdma_request *rdma = weft_rdma_request_of(request);

	memcpy(&request->cmd, weft_rdma_sge_bytes(&receive->head), sizeof(request->cmd));
	if (bytes > sizeof(request->cmd)) {
		start_with_data(rdma, receive, bytes - sizeof(request->cmd));
	} else {
		weft_rdma_repost(connection, receive);
		weft_request_start(request, &no_data);
	}
	return true;
}

WEFT_COLD bool weft_rdma_start_command(struct weft_rdma_connection *connection,
				       struct weft_rdma_receive *receive, uint32_t bytes)
{
	return start_command(connection, receive, bytes);
}

static WEFT_COLD void handle_failure(struct weft_rdma_connection *connection, const struct ibv_wc *wc)
{
	if (weft_rdma_is_send(wc))
		weft_rdma_sends_note_failure(&connection->sends, wc);
	/* A flush only echoes an end that was reported some other way. */
	weft_queue_break(&connection->queue,
			 wc->status == IBV_WC_WR_FLUSH_ERR ? NULL : ibv_wc_status_str(wc->status));
}

static void handle_completion(struct weft_rdma_channel *channel, const struct ibv_wc *wc)
{
	struct weft_rdma_connection *connection = *bucket_of(channel, wc->qp_num);

	while (connection && connection->qp_number != wc->qp_num)
		connection = connection->next_in_bucket;
	if (weft_unlikely(wc->status != IBV_WC_SUCCESS) && connection)
		handle_failure(connection, wc);
	if (weft_rdma_is_send(wc)) {
		if (connection && !connection->queue.disconnected)
			weft_rdma_sends_completed(connection, wc);
		return;
	}
	if (connection && connection->queue.state != WEFT_QUEUE_CLOSING &&
	    (weft_unlikely(connection->held.is_on)
		     ? weft_rdma_hold_command(connection, weft_rdma_receive_of(wc), wc->byte_len)
		     : start_command(connection, weft_rdma_receive_of(wc), wc->byte_len)))
		return;
	if (weft_rdma_receives_include(&channel->shared, weft_rdma_receive_of(wc))) {
		weft_rdma_receives_put(&channel->shared, weft_rdma_receive_of(wc));
		weft_rdma_receives_flush(&channel->shared, &channel->counters.receives);
	}
}

static int poll_completions(struct weft_rdma_completions *completions)
{
	struct weft_rdma_channel *channel = completions->channel;
	struct ibv_wc wcs[COMPLETIONS_PER_POLL];
	int count = ibv_poll_cq(completions->cq.cq, COMPLETIONS_PER_POLL, wcs);

	weft_counter_add(&channel->counters.polls, 1);
	if (count <= 0) {
		weft_counter_add(&channel->counters.idle_polls, 1);
		return 0;
	}
	weft_counter_add(&channel->counters.completions, (uint64_t)count);
	for (int i = 0; i < count; i++)
		handle_completion(channel, &wcs[i]);
	return count;
}

/* Bounded, as other hosts may keep filling the queue. It cannot have held more than this. */
void weft_rdma_drain_completions(struct weft_rdma_connection *connection)
{
	struct weft_rdma_completions *completions = connection->completions;
	int left = completions->entries_attached + (int)completions->channel->shared.count;

	while (left > 0 && poll_completions(completions) == COMPLETIONS_PER_POLL)
		left -= COMPLETIONS_PER_POLL;
}

static bool poll(struct weft_poller *poller)
{
	return poll_completions(weft_container_of(poller, struct weft_rdma_completions, poller)) > 0;
}

static bool arm(struct weft_poller *poller)
{
	return weft_rdma_cq_arm(&weft_container_of(poller, struct weft_rdma_completions, poller)->cq);
}

static void woken(struct weft_watch *watch, unsigned events)
{
	struct weft_rdma_completions *completions =
		weft_container_of(watch, struct weft_rdma_completions, watch);

	if (!weft_rdma_cq_woken(&completions->cq))
		weft_waitset_remove(weft_reactor_waitset(completions->channel->reactor), watch);
}

int weft_rdma_attach(struct weft_rdma_connection *connection)
{
	struct weft_rdma_completions *completions = connection->completions;
	struct weft_rdma_connection **bucket = bucket_of(connection->channel, connection->qp_number);
	struct weft_reactor *reactor = connection->queue.reactor;

	if (!completions->entries_attached) {
		completions->watch = (struct weft_watch){ completions->cq.channel->fd, woken };

		int status =
			weft_waitset_add(weft_reactor_waitset(reactor), &completions->watch, WEFT_WATCH_READ);

		if (status)
			return status;
		completions->poller = (struct weft_poller){ .poll = poll, .arm = arm };
		weft_poller_add(reactor, &completions->poller);
	}
	completions->entries_attached += connection->reserved_completions;
	connection->next_in_bucket = *bucket;
	*bucket = connection;
	connection->attached = true;
	return 0;
}

void weft_rdma_detach(struct weft_rdma_connection *connection)
{
	struct weft_rdma_completions *completions = connection->completions;
	struct weft_rdma_connection **link = bucket_of(connection->channel, connection->qp_number);
	struct weft_reactor *reactor = connection->queue.reactor;

	while (*link != connection)
		link = &(*link)->next_in_bucket;
	*link = connection->next_in_bucket;
	completions->entries_attached -= connection->reserved_completions;
	if (!completions->entries_attached) {
		weft_poller_remove(reactor, &completions->poller);
		weft_waitset_remove(weft_reactor_waitset(reactor), &completions->watch);
	}
}
