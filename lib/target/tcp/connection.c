/* The life of a connection. */
#include "target/tcp/connection.h"

#include <errno.h>

#include "target/subsystem/queues.h"

#define ZEROCOPY_POLL_NS WEFT_NS_PER_MS

void weft_tcp_fail(struct weft_tcp_connection *connection, int status)
{
	/* Linux ends its connections with a reset as a matter of course. */
	bool ordinary = status == 0 || status == -ECONNRESET || status == -EPIPE;
	const char *fault = connection->sock ? connection->sock->fault : NULL;

	weft_queue_break(&connection->queue, ordinary ? NULL : fault ?: strerrordesc_np(-status));
}

/* A parked queue takes only what weft_tcp_unparked_waits() fetches, as its commands may have been set aside.
 */
static bool takes_input(const struct weft_queue *queue)
{
	return queue->state != WEFT_QUEUE_CLOSING && queue->parking < WEFT_PARKED;
}

static void sock_ready(void *owner, unsigned events)
{
	struct weft_tcp_connection *connection = owner;

	if (weft_unlikely(events & WEFT_SOCK_ZEROCOPY_DONE))
		weft_tcp_release_sent(connection);
	if (events & WEFT_WATCH_WRITE) {
		/* The host has made room, which the sends behind a zero-copy one do not report. */
		connection->queue.stall.moved[WEFT_TO_HOST] |= connection->queue.answered > 0;
		weft_tcp_set_blocked(connection, false);
		weft_tcp_flush(connection);
	}
	if (weft_unlikely(!takes_input(&connection->queue))) {
		if (events & WEFT_WATCH_HANGUP)
			weft_queue_break(&connection->queue, NULL);
	} else if (events & (WEFT_WATCH_READ | WEFT_WATCH_HANGUP)) {
		weft_tcp_receive(connection);
	}
}

static void update_events(struct weft_tcp_connection *connection)
{
	unsigned read = takes_input(&connection->queue) ? WEFT_WATCH_READ : 0;

	connection->sock->ops->want(connection->sock, read | (connection->blocked ? WEFT_WATCH_WRITE : 0));
}

void weft_tcp_set_blocked(struct weft_tcp_connection *connection, bool blocked)
{
	connection->blocked = blocked;
	update_events(connection);
	if (blocked)
		weft_stall_watch(&connection->queue);
}

unsigned weft_tcp_owed(const struct weft_queue *queue)
{
	const struct weft_tcp_connection *connection =
		weft_container_of(queue, struct weft_tcp_connection, queue);

	/* While the socket is full, the host may not have seen our R2Ts. */
	if (connection->blocked)
		return 1U << WEFT_TO_HOST;
	return (queue->answered ? 1U << WEFT_TO_HOST : 0) | (connection->fetches ? 1U << WEFT_FROM_HOST : 0);
}

static void flush_task(struct weft_task *task)
{
	weft_tcp_flush(weft_container_of(task, struct weft_tcp_connection, flush));
}

struct weft_tcp_connection *weft_tcp_connection_create(const struct weft_transport *transport,
						       struct weft_sock *sock,
						       const struct weft_psk_proof *psk)
{
	const struct weft_transport_opts *opts = &transport->opts;
	uint32_t capsule_data_max = WEFT_MAX(opts->in_capsule_data_size, WEFT_TCP_ADMIN_CAPSULE_DATA);
	struct weft_tcp_connection *connection =
		weft_calloc_lines(sizeof(*connection) + (psk ? sizeof(*psk) : 0));

	if (!connection || weft_tcp_rx_init(&connection->rx, WEFT_TCP_CTRLR, capsule_data_max)) {
		free(connection);
		return NULL;
	}
	connection->sock = sock;
	connection->queue.entries_max = WEFT_MAX(opts->max_queue_depth, opts->max_aq_depth);
	connection->queue.answered_max = sock->ops->send_zerocopy ? WEFT_TCP_ZEROCOPY_MAX : 0;
	connection->queue.local_address = sock->local;
	connection->queue.peer_address = sock->peer;
	connection->queue.psk = psk ? memcpy(connection->psk, psk, sizeof(*psk)) : NULL;
	weft_list_init(&connection->sends);
	weft_list_init(&connection->zerocopy_sends);
	weft_task_init(&connection->flush, flush_task);
	sock->ready = sock_ready;
	sock->owner = connection;
	return connection;
}

int weft_tcp_admit(const struct weft_port *port, struct weft_sock *sock, const struct weft_psk_proof *psk)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_create(port->transport, sock, psk);

	if (connection) {
		connection->queue.listen_address = port->address;
		if (weft_queue_admit(&connection->queue, port->transport) == 0)
			return 0;
		weft_tcp_free(&connection->queue);
	}
	sock->ops->close(sock);
	return -ENOMEM;
}

void weft_tcp_use_scratch(struct weft_tcp_connection *connection)
{
	struct weft_tcp_scratch *scratches = connection->queue.transport->state;

	connection->scratch = &scratches[weft_reactor_index(connection->queue.reactor)];
	connection->scratch->tx.scratch = connection->scratch->batch;
	connection->scratch->tx.scratch_size = sizeof(connection->scratch->batch);
}

void weft_tcp_adopt(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);
	int status = connection->sock->ops->start(connection->sock, weft_reactor_waitset(queue->reactor));

	weft_tcp_use_scratch(connection);
	connection->is_started = true;
	if (status)
		weft_tcp_fail(connection, status);
}

void weft_tcp_park(struct weft_queue *queue)
{
	update_events(weft_tcp_connection_of(queue));
}

unsigned weft_tcp_unparked_waits(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);
	struct weft_sock *sock = connection->sock;

	if (queue->parking >= WEFT_PARKED && sock->ops->holds_input && sock->ops->holds_input(sock)) {
		weft_tcp_receive(connection);
		return 1U << WEFT_WAIT_COMMAND;
	}
	weft_tcp_flush(connection);
	if (!connection->sock || sock->zerocopy_done != sock->zerocopy_sent)
		return 1U << WEFT_WAIT_SEND;
	/* The kernel has let go of what has been sent of it. */
	if (connection->send_count)
		weft_list_first(&connection->sends, struct weft_request, link)->exposed = false;
	return 0;
}

void weft_tcp_freeze(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	if (connection->is_started)
		connection->sock->ops->stop(connection->sock);
	connection->is_started = false;
}

void weft_tcp_resume(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	if (!connection->is_started)
		weft_tcp_adopt(queue);
	if (!connection->sock)
		return;
	/* Its data may have moved to the heap. */
	if (connection->rx.in_payload)
		connection->rx.place = connection->receiving->request.iov;
	weft_tcp_set_blocked(connection, false);
	if (connection->send_count)
		weft_reactor_flush_later(queue->reactor, &connection->flush);
	if (weft_tcp_owed(queue))
		weft_stall_watch(queue);
}

/* A request whose R2T has yet to go keeps its place in the stream, and is released when it has gone. */
void weft_tcp_stop_input(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	/* It may have been frozen on another reactor. */
	weft_tcp_use_scratch(connection);
	update_events(connection);
	connection->fetches = connection->bulk_fetches = 0;
	weft_queue_for_each_request(request, queue) {
		if (request->waiting_for == WEFT_WAIT_HOST_DATA && weft_tcp_request_of(request)->solicited)
			weft_request_release(request);
	}
}

/* The kernel may be sending from the requests' memory, and a NIC takes a moment to let go of it. */
static void close_when_sent(struct weft_timer *timer)
{
	struct weft_tcp_connection *connection =
		weft_container_of(timer, struct weft_tcp_connection, close_timer);
	struct weft_sock *sock = connection->abandoned;

	if (sock->zerocopy_done != sock->zerocopy_sent && !sock->ops->abandon(sock)) {
		weft_timer_start(connection->queue.reactor, timer, ZEROCOPY_POLL_NS, close_when_sent);
		return;
	}
	sock->ops->close(sock);
	connection->abandoned = NULL;
	connection->queue.answered = 0;
	weft_list_splice(&connection->sends, &connection->zerocopy_sends);
	weft_list_for_each_safe(request, &connection->sends, struct weft_request, link) {
		weft_list_remove(&request->link);
		weft_request_release(request);
	}
	weft_queue_unhold(&connection->queue);
}

void weft_tcp_disconnect(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	connection->abandoned = connection->sock;
	connection->sock = NULL;
	connection->send_count = 0;
	weft_task_cancel(&connection->flush);
	weft_queue_hold(queue);
	close_when_sent(&connection->close_timer);
}

void weft_tcp_free(struct weft_queue *queue)
{
	struct weft_tcp_connection *connection = weft_tcp_connection_of(queue);

	weft_tcp_rx_fini(&connection->rx);
	free(connection);
}
