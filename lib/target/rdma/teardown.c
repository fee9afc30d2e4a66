/*
 * The end of a queue pair. Devices differ in what they flush and report, so nothing here waits for a
 * completion: the queue pair is stopped and then destroyed, after which the device touches none of its
 * memory, and only then are its requests released.
 */
#include "target/rdma/connection.h"

/*
 * A stopped queue pair may still hold a shared receive, which some devices lose if it is destroyed too soon.
 * An event says when it holds no more. Devices that never send the event let go at once.
 */
#define LAST_RECEIVE_WAIT_NS (100 * WEFT_NS_PER_MS)

static struct weft_rdma_connection *connection_of(struct weft_job *job)
{
	return weft_container_of(job, struct weft_rdma_connection, job);
}

/* A fetch with a READ under way is released when that ends. */
void weft_rdma_stop_input(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);

	connection->awaits_responses = true;
	weft_rdma_release_held(connection);
	weft_list_for_each_safe(request, &connection->fetches, struct weft_request, link) {
		if (weft_rdma_request_of(request)->posted_bytes == 0) {
			weft_list_remove(&request->link);
			weft_rdma_release(connection, weft_rdma_request_of(request));
		}
	}
}

static void destroy_on_worker(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	if (connection->qp)
		ibv_destroy_qp(connection->qp);
	if (connection->requests_mr)
		ibv_dereg_mr(connection->requests_mr);
}

static void destroyed(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	/* What it left behind must go before a new queue pair is given its number. */
	if (connection->attached) {
		weft_rdma_drain_completions(connection);
		weft_rdma_detach(connection);
	}
	weft_queue_for_each_request(request, &connection->queue) {
		if (request->waiting_for == WEFT_WAIT_HOST_DATA || request->waiting_for == WEFT_WAIT_SEND) {
			weft_list_remove(&request->link);
			weft_rdma_release(connection, weft_rdma_request_of(request));
		}
	}
	weft_queue_unhold(&connection->queue);
}

/* In admin context, as librdmacm takes no lock when an event makes it use an ID's queue pair. */
static void take_from_id(struct weft_msg *msg)
{
	struct weft_rdma_connection *connection =
		weft_container_of(msg, struct weft_rdma_connection, admin_msg);

	connection->offer.id->qp = NULL;
	weft_rdma_submit(connection->adapter, &connection->job, connection->queue.reactor, destroy_on_worker,
			 destroyed);
}

static void destroy(struct weft_timer *timer)
{
	struct weft_rdma_connection *connection =
		weft_container_of(timer, struct weft_rdma_connection, timer);

	weft_timer_stop(connection->queue.reactor, timer);
	connection->receive_in_doubt = connection->attached && !connection->last_receive_seen;
	if (connection->attached)
		weft_rdma_drain_completions(connection);
	weft_reactor_post(weft_admin_reactor(), &connection->admin_msg, take_from_id);
}

static void on_loss(struct weft_msg *msg)
{
	weft_queue_break(&weft_container_of(msg, struct weft_rdma_connection, loss_msg)->queue, NULL);
}

void weft_rdma_report_loss(struct weft_rdma_connection *connection)
{
	bool drained = !weft_list_linked(&connection->queue.admin.link);

	if (connection->loss_reported || drained)
		return;
	connection->loss_reported = true;
	weft_queue_evict(&connection->queue, NULL);
	weft_reactor_post(connection->queue.reactor, &connection->loss_msg, on_loss);
}

static void on_last_receive(struct weft_msg *msg)
{
	struct weft_rdma_connection *connection =
		weft_container_of(msg, struct weft_rdma_connection, last_receive_msg);

	connection->last_receive_seen = true;
	if (!connection->queue.disconnected)
		weft_queue_break(&connection->queue, NULL);
	else if (weft_timer_running(&connection->timer))
		destroy(&connection->timer);
}

void weft_rdma_report_last_receive(struct weft_rdma_connection *connection)
{
	if (connection->last_receive_reported)
		return;
	connection->last_receive_reported = true;
	weft_reactor_post(connection->queue.reactor, &connection->last_receive_msg, on_last_receive);
}

static void stop_on_worker(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	rdma_disconnect(connection->offer.id);
	ibv_modify_qp(connection->qp, &attr, IBV_QP_STATE);
}

static void stopped(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	if (weft_rdma_shares_receives(connection) && !connection->last_receive_seen)
		weft_timer_start(connection->queue.reactor, &connection->timer, LAST_RECEIVE_WAIT_NS,
				 destroy);
	else
		destroy(&connection->timer);
}

void weft_rdma_begin_teardown(struct weft_rdma_connection *connection)
{
	connection->own_receives.qp = NULL;
	if (connection->attached)
		weft_rdma_submit(connection->adapter, &connection->job, connection->queue.reactor,
				 stop_on_worker, stopped);
	else
		destroy(&connection->timer);
}

void weft_rdma_disconnect(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);

	if (!connection->busy)
		weft_rdma_begin_teardown(connection);
}

static void free_on_worker(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	rdma_destroy_id(connection->offer.id);
	if (connection->completions)
		connection->completions->reserved -= connection->reserved_completions;
	weft_rdma_return_receives(connection);
	weft_rdma_staging_destroy(connection->staging);
	weft_rdma_sends_fini(&connection->sends);
	free((void *)connection->descriptors);
}

static void freed(struct weft_job *job)
{
	struct weft_rdma_connection *connection = connection_of(job);

	weft_rdma_adapter_unhold(connection->adapter);
	free(connection);
}

static void forget(struct weft_msg *msg)
{
	struct weft_rdma_connection *connection =
		weft_container_of(msg, struct weft_rdma_connection, admin_msg);

	connection->offer.id->context = NULL;
	weft_rdma_submit(connection->adapter, &connection->job, weft_admin_reactor(), free_on_worker, freed);
}

void weft_rdma_free(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);
	struct weft_rdma_channel *channel = connection->channel;

	weft_task_cancel(&connection->flush);
	weft_rdma_receives_flush(&channel->shared, &channel->counters.receives);
	weft_reactor_post(weft_admin_reactor(), &connection->admin_msg, forget);
}
