/*
 * From a host's offer to a live queue pair. The work queue makes the queue pair, the reactor takes it on and
 * posts its receives, and only then does the work queue accept, so the first command never finds us unready.
 */
#include <errno.h>

#include "target/queue/stall.h"
#include "target/rdma/connection.h"
#include "target/stats/refusals.h"
#include "util/log.h"

enum {
	RETRY_FOR_EVER = 7,
	RNR_TIMER_640_US = 12,
	ACK_TIMEOUT_UNIT_NS = 4096, /* the timeout is this, doubled as many times as its code says */
	ACK_TIMEOUT_CODE_MAX = 31,
};

static struct weft_rdma_connection *connection_of(struct weft_job *job)
{
	return weft_container_of(job, struct weft_rdma_connection, job);
}

void weft_rdma_reject(struct rdma_cm_id *id, enum weft_rdma_reject_status status, const char *reason)
{
	const struct weft_rdma_connect_reject reject = { .status = status };
	struct weft_address peer;

	weft_address_set(&peer, WEFT_TRTYPE_RDMA, rdma_get_peer_addr(id));
	weft_log_limited(WEFT_LOG_WARNING, "refused the connection from %s: %s",
			 weft_address_format(&peer).full, reason);
	rdma_reject(id, &reject, sizeof(reject));
}

static void on_cm_event(struct weft_rdma_cm_handler *handler, const struct rdma_cm_event *event)
{
	struct weft_rdma_connection *connection = weft_container_of(handler, struct weft_rdma_connection, cm);

	weft_log_debug(WEFT_LOG_FLAG_RDMA, "%s: %s",
		       weft_address_format(&connection->queue.peer_address).full,
		       rdma_event_str(event->event));
	if (event->event != RDMA_CM_EVENT_ESTABLISHED)
		weft_rdma_report_loss(connection);
}

int weft_rdma_admit(const struct weft_port *port, struct weft_rdma_adapter *adapter,
		    struct weft_rdma_offer offer)
{
	struct weft_rdma_connection *connection = weft_calloc_lines(sizeof(*connection));

	if (!connection)
		return -ENOMEM;

	struct weft_queue *queue = &connection->queue;

	connection->offer = offer;
	connection->offer.read_depth =
		(uint8_t)WEFT_MIN(offer.read_depth, adapter->device.attr.max_qp_init_rd_atom);
	connection->adapter = adapter;
	connection->cm.handle = on_cm_event;
	queue->listen_address = port->address;
	weft_address_set(&queue->local_address, WEFT_TRTYPE_RDMA, rdma_get_local_addr(offer.id));
	weft_address_set(&queue->peer_address, WEFT_TRTYPE_RDMA, rdma_get_peer_addr(offer.id));
	/*
	 * On iWARP the reactor copies the data, so to the rest of the target the queue is like one of TCP's.
	 */
	queue->direct_bytes[WEFT_BDEV_READ] = UINT32_MAX;
	queue->direct_bytes[WEFT_BDEV_WRITE] = adapter->is_iwarp ? 0 : UINT32_MAX;
	queue->dma = adapter->is_iwarp ? NULL : &adapter->device.domain;
	queue->entries_max = offer.entries;
	/* A host reuses an entry as soon as it sees the response, which may be before we see it sent. */
	queue->answered_max = offer.entries;
	if (weft_queue_admit(queue, port->transport)) {
		free(connection);
		return -ENOMEM;
	}
	offer.id->context = &connection->cm;
	adapter->holds++;
	return 0;
}

static int create_queue_pair(struct weft_rdma_connection *connection, uint32_t send_depth,
			     struct weft_error *error)
{
	struct weft_rdma_adapter *adapter = connection->adapter;
	const struct weft_rdma_device *device = weft_rdma_device_of(connection);
	const struct weft_rdma_receives *receives = connection->receives;
	const struct weft_queue *queue = &connection->queue;
	struct rdma_cm_id *id = connection->offer.id;
	const struct ibv_qp_init_attr_ex wanted = {
		.qp_context = connection,
		.send_cq = connection->completions->cq.cq,
		.recv_cq = connection->completions->cq.cq,
		.srq = receives->srq,
		.cap = { .max_send_wr = send_depth,
			 .max_send_sge = 1,
			 .max_recv_wr = receives->srq ? 0 : receives->count,
			 .max_recv_sge = receives->srq ? 0 : receives->sges,
			 .max_inline_data = sizeof(struct weft_nvme_cpl) },
		.pd = device->pd,
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE |
			(weft_rdma_can_invalidate(&adapter->device) ? IBV_QP_EX_WITH_SEND_WITH_INV : 0),
	};

	if (weft_rdma_sends_open(&connection->sends, &adapter->device, id, &wanted,
				 connection->offer.read_depth, error))
		return error->code;
	connection->qp = id->qp;
	/* Soft-iWARP, for one, ends the connection if a send is both inline and invalidating. */
	if (adapter->is_iwarp || connection->sends.inline_max < sizeof(struct weft_nvme_cpl)) {
		connection->requests_mr = weft_rdma_register(
			device, queue->requests,
			weft_queue_request_capacity(queue) * sizeof(struct weft_rdma_request), 0);
		if (!connection->requests_mr)
			return weft_rdma_fail(device, error, -errno, "register a queue's responses");
		connection->awaits_responses = true;
	}
	connection->qp_number = id->qp->qp_num;
	connection->own_receives.qp = id->qp;
	connection->descriptors =
		weft_alloc_lines(weft_queue_request_capacity(queue) * sizeof(*connection->descriptors));
	return connection->descriptors ? 0 : weft_fail(error, -ENOMEM, "there is no memory for it");
}

static int create_resources(struct weft_rdma_connection *connection, struct weft_error *error)
{
	const struct weft_rdma_adapter *adapter = connection->adapter;
	const struct ibv_device_attr *limits = &adapter->device.attr;
	struct weft_rdma_channel *channel = connection->channel;
	int entries = connection->offer.entries;
	/* Most commands take two work requests. Those that find the queue full wait. */
	int send_depth = WEFT_MIN(WEFT_MIN(2 * entries + 2 * WEFT_RDMA_DESCRIPTORS_MAX, limits->max_qp_wr),
				  limits->max_cqe / 4);
	int numa_node = weft_reactor_get_info(channel->reactor).numa_node;

	if (adapter->is_iwarp) {
		uint32_t bytes = connection->offer.is_admin ? WEFT_RDMA_STAGING_ADMIN_BYTES
							    : WEFT_RDMA_STAGING_IO_BYTES;

		connection->staging = weft_rdma_staging_create(adapter->context, bytes, numa_node, error);
		if (!connection->staging)
			return error->code;
	}
	if (weft_rdma_take_receives(connection, error))
		return error->code;
	/* A queue pair that fails completes all of its work requests, signalled or not. */
	connection->reserved_completions = send_depth + (int)connection->own_receives.count;
	connection->completions = weft_rdma_channel_reserve(channel, connection->reserved_completions, error);
	return connection->completions ? create_queue_pair(connection, send_depth, error) : error->code;
}

static void reject_on_worker(struct weft_rdma_connection *connection, const char *reason)
{
	weft_refusal_post(&connection->queue, WEFT_REFUSED_RESOURCES, reason);
	weft_rdma_reject(connection->offer.id, WEFT_RDMA_NO_RESOURCES, reason);
}

static void create_on_worker(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);
	struct weft_error error;

	connection->job_status = create_resources(connection, &error);
	if (connection->job_status)
		reject_on_worker(connection, error.text);
}

static void set_ack_timeout(struct rdma_cm_id *id, uint32_t timeout_ms)
{
	uint8_t code = 1;

	while (code < ACK_TIMEOUT_CODE_MAX &&
	       (uint64_t)ACK_TIMEOUT_UNIT_NS << code < timeout_ms * WEFT_NS_PER_MS)
		code++;
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &code, sizeof(code)))
		weft_log_limited(WEFT_LOG_WARNING, "cannot set ack_timeout on an RDMA connection: %s",
				 strerror(errno));
}

/* A host that overruns its queue can empty the shared one. By default, the others would then wait 655 ms. */
static void shorten_retry_delay(const struct weft_rdma_connection *connection)
{
	const struct weft_rdma_adapter *adapter = connection->adapter;
	struct ibv_qp_attr attr = { .min_rnr_timer = RNR_TIMER_640_US };

	if (weft_rdma_shares_receives(connection) &&
	    ibv_modify_qp(connection->qp, &attr, IBV_QP_MIN_RNR_TIMER))
		weft_log_debug(WEFT_LOG_FLAG_RDMA, "%s cannot shorten its RNR timer", adapter->device.name);
}

static int accept_offer(const struct weft_rdma_connection *connection)
{
	uint32_t ack_timeout_ms = connection->queue.transport->opts.ack_timeout_ms;
	const struct weft_rdma_connect_accept accept = { .crqsize = connection->offer.entries };
	struct rdma_conn_param param = {
		.private_data = &accept,
		.private_data_len = sizeof(accept),
		.initiator_depth = connection->offer.read_depth,
		.rnr_retry_count = RETRY_FOR_EVER,
	};

	if (ack_timeout_ms)
		set_ack_timeout(connection->offer.id, ack_timeout_ms);
	return rdma_accept(connection->offer.id, &param) ? -(errno ?: EIO) : 0;
}

/* The accept has set the timer. One that cannot be read may be any, and code 0 turns it off. */
static uint64_t read_resend_period_ns(const struct weft_rdma_connection *connection)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr = { 0 };

	if (connection->adapter->is_iwarp)
		return 0;
	if (ibv_query_qp(connection->qp, &attr, IBV_QP_TIMEOUT, &unused))
		attr.timeout = ACK_TIMEOUT_CODE_MAX;
	return attr.timeout ? (uint64_t)ACK_TIMEOUT_UNIT_NS << WEFT_MIN(attr.timeout, ACK_TIMEOUT_CODE_MAX)
			    : 0;
}

static void answer_on_worker(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	connection->job_status = connection->job_status ?: accept_offer(connection);
	if (connection->job_status) {
		reject_on_worker(connection, strerror(-connection->job_status));
		return;
	}
	shorten_retry_delay(connection);
	connection->resend_period_ns = read_resend_period_ns(connection);
}

/* False if the connection is on its way out, whether through this failure or from before. */
static bool back_from_worker(struct weft_rdma_connection *connection)
{
	connection->busy = false;
	if (connection->queue.disconnected)
		weft_rdma_begin_teardown(connection);
	else if (connection->job_status)
		weft_queue_break(&connection->queue, NULL);
	return !connection->queue.disconnected;
}

static void answered(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	weft_stall_allow_resends(&connection->queue, connection->resend_period_ns);
	back_from_worker(connection);
}

static void run_on_worker(struct weft_rdma_connection *connection, void (*work)(struct weft_job *),
			  void (*done)(struct weft_job *))
{
	connection->busy = true;
	weft_rdma_submit(connection->adapter, &connection->job, connection->queue.reactor, work, done);
}

static void created(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);
	struct weft_rdma_post_counts not_io = { 0 };

	if (!back_from_worker(connection))
		return;
	connection->job_status =
		weft_rdma_attach(connection) ?: weft_rdma_receives_flush(&connection->own_receives, &not_io);
	run_on_worker(connection, answer_on_worker, answered);
}

void weft_rdma_adopt(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);

	connection->channel = &connection->adapter->channels[weft_reactor_index(queue->reactor)];
	weft_list_init(&connection->fetches);
	weft_list_init(&connection->responses);
	weft_task_init(&connection->flush,
		       connection->adapter->is_iwarp ? weft_rdma_flush_staged : weft_rdma_flush);
	weft_task_init(&connection->unpark, weft_rdma_unpark);
	weft_queue_hold(queue); /* until the queue pair is destroyed */
	run_on_worker(connection, create_on_worker, created);
}
