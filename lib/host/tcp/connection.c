/* The life of a connection. */
#include "host/tcp/connection.h"

#include <errno.h>

#include "util/undumped.h"

void weft_host_tcp_lost(struct weft_host_tcp *tcp, int status)
{
	if (status == -ECONNREFUSED)
		weft_host_qpair_fail(&tcp->qpair, status, WEFT_HOST_NOBODY_LISTENS);
	else if (status == 0 || status == -ECONNRESET || status == -EPIPE)
		weft_host_qpair_fail(&tcp->qpair, -ECONNRESET, "the target closed the connection");
	else
		weft_host_qpair_fail(&tcp->qpair, status, "the connection failed: %s",
				     tcp->sock->fault ?: strerror(-status));
}

static void update_events(struct weft_host_tcp *tcp)
{
	tcp->sock->ops->want(tcp->sock, WEFT_WATCH_READ | (tcp->blocked ? WEFT_WATCH_WRITE : 0));
}

void weft_host_tcp_set_blocked(struct weft_host_tcp *tcp, bool blocked)
{
	if (tcp->blocked == blocked)
		return;
	tcp->blocked = blocked;
	if (tcp->qpair.watched)
		update_events(tcp);
}

static void sock_ready(void *owner, unsigned events)
{
	struct weft_host_tcp *tcp = owner;

	tcp->readable |= (events & (WEFT_WATCH_READ | WEFT_WATCH_HANGUP)) != 0;
	tcp->qpair.ready(tcp->qpair.ready_arg);
}

static int tcp_watch(struct weft_host_qpair *qpair, struct weft_waitset *waitset)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);
	int status = tcp->sock->ops->start(tcp->sock, waitset);

	if (status == 0 && tcp->blocked)
		update_events(tcp);
	return status;
}

static void tcp_unwatch(struct weft_host_qpair *qpair)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);

	tcp->sock->ops->stop(tcp->sock);
}

/* The socket's readiness needs no asking for. */
static bool tcp_arm(struct weft_host_qpair *qpair)
{
	return true;
}

/* Only our own system calls touch a command's memory. Closing keeps a stale write from following its retry.
 */
static int tcp_quiesce(struct weft_host_qpair *qpair, struct weft_error *error)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);

	if (tcp->sock)
		tcp->sock->ops->close(tcp->sock);
	tcp->sock = NULL;
	return 0;
}

static void tcp_free(struct weft_host_qpair *qpair)
{
	struct weft_host_tcp *tcp = weft_host_tcp_of(qpair);

	tcp_quiesce(qpair, NULL);
	weft_tcp_rx_fini(&tcp->rx);
	weft_undumped_free(tcp->staging);
	free(tcp->commands);
	free(tcp);
}

static struct weft_host_tcp *allocate(uint32_t depth)
{
	struct weft_host_tcp *tcp = weft_calloc_lines(sizeof(*tcp));

	if (!tcp)
		return NULL;
	tcp->qpair.transport = &weft_host_tcp_transport;
	weft_list_init(&tcp->sends);
	tcp->tx.scratch = tcp->headers;
	tcp->tx.scratch_size = sizeof(tcp->headers);
	tcp->commands = weft_calloc_lines(depth * sizeof(*tcp->commands));
	tcp->staging = weft_undumped_alloc(WEFT_HOST_TCP_STAGING_SIZE);
	if (tcp->commands && tcp->staging && weft_tcp_rx_init(&tcp->rx, WEFT_TCP_HOST, 0) == 0)
		return tcp;
	tcp_free(&tcp->qpair);
	return NULL;
}

static int exchange_greetings(struct weft_host_tcp *tcp, const struct weft_host_ctrlr *ctrlr,
			      const struct weft_waitset *waitset, struct weft_error *error)
{
	uint64_t deadline_ns = weft_host_deadline_ns(ctrlr->opts.connect_timeout_ms);

	weft_host_tcp_greet(tcp, (ctrlr->opts.header_digest ? WEFT_TCP_HEADER_DIGEST : 0) |
					 (ctrlr->opts.data_digest ? WEFT_TCP_DATA_DIGEST : 0));
	for (;;) {
		weft_host_tcp_flush(&tcp->qpair);
		if (!tcp->qpair.failed)
			weft_host_tcp_poll(&tcp->qpair);
		if (tcp->qpair.failed) {
			*error = tcp->qpair.failure;
			return error->code;
		}
		if (tcp->greeted)
			return 0;
		if (weft_host_keep_waiting(ctrlr, deadline_ns,
					   tcp->sent_bytes ? "the NVMe/TCP handshake" : "a TCP connection",
					   error))
			return error->code;
		weft_waitset_sleep(waitset, WEFT_HOST_CONNECT_NAP_MS * UINT64_C(1000000));
	}
}

/* The waitset is only slept on, never polled, so nobody need be told what is ready. */
static int handshake(struct weft_host_tcp *tcp, const struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_waitset *waitset = weft_waitset_create();
	int status = waitset ? weft_host_qpair_watch(&tcp->qpair, waitset, NULL, NULL) : -errno;

	if (status)
		weft_fail(error, status, "cannot wait for a socket: %s", strerror(-status));
	else
		status = exchange_greetings(tcp, ctrlr, waitset, error);
	weft_host_qpair_unwatch(&tcp->qpair);
	if (waitset)
		weft_waitset_destroy(waitset);
	return status;
}

static struct weft_host_qpair *tcp_connect(struct weft_host_ctrlr *ctrlr, uint16_t qid,
					   const struct weft_host_qpair_opts *opts, struct weft_error *error)
{
	const struct weft_address source = weft_host_source(ctrlr, qid);
	struct weft_host_tcp *tcp = allocate(opts->depth);

	if (!tcp) {
		weft_fail(error, -ENOMEM, "no memory for a queue pair");
		return NULL;
	}
	tcp->capsule_room = qid ? weft_host_capsule_room(&ctrlr->info.id) : WEFT_TCP_ADMIN_CAPSULE_DATA;
	tcp->sock = ctrlr->secrets[WEFT_PSK].kind
			    ? weft_host_tcp_connect_securely(ctrlr, qid, error)
			    : weft_sock_connect(&ctrlr->info.trid.address, &source, error);
	if (tcp->sock) {
		tcp->sock->ready = sock_ready;
		tcp->sock->owner = tcp;
		if (handshake(tcp, ctrlr, error) == 0)
			return &tcp->qpair;
	}
	tcp_free(&tcp->qpair);
	return NULL;
}

const struct weft_host_transport weft_host_tcp_transport = {
	.connect = tcp_connect,
	.quiesce = tcp_quiesce,
	.free = tcp_free,
	.submit = weft_host_tcp_submit,
	.flush = weft_host_tcp_flush,
	.poll = weft_host_tcp_poll,
	.arm = tcp_arm,
	.watch = tcp_watch,
	.unwatch = tcp_unwatch,
};
