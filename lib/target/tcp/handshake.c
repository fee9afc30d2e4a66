/* The admin reactor waits for each connection's bytes, and a worker does the cryptography. */
#include "target/tcp/handshake.h"

#include <errno.h>
#include <stdatomic.h>

#include "reactor/worker.h"
#include "sock/tls.h"
#include "spec/tcp.h"
#include "target/admin/auth.h"
#include "target/stats/refusals.h"
#include "target/tcp/connection.h"
#include "util/log.h"

#define DEADLINE_NS (10 * WEFT_NS_PER_SEC)

enum {
	FIRST_BYTE_OF_TLS = 22 /* a handshake record */
};

struct handshake {
	struct weft_list link;
	const struct weft_port *port;
	struct weft_address address,
		peer; /* the first is the port's, which may go before the handshake does */
	struct weft_timer deadline;
	struct weft_job job;
	bool with_worker; /* who then has the rest */
	atomic_bool dropped;
	bool has_tls; /* false until its first byte has shown that */
	struct weft_sock *sock;
	int outcome;
	struct weft_psk_proof proof;
	struct weft_error error;
};

static struct weft_list handshakes = WEFT_LIST_INIT(handshakes);
/* Narrow, so that strangers cannot take many CPUs. */
static struct weft_work_queue work_queue = { .width = 2, .link = WEFT_LIST_INIT(work_queue.link) };

static void forget(struct handshake *handshake)
{
	weft_timer_stop(weft_admin_reactor(), &handshake->deadline);
	weft_list_remove(&handshake->link);
	free(handshake);
}

static void drop(struct handshake *handshake)
{
	handshake->dropped = true;
	if (handshake->with_worker)
		return;
	handshake->sock->ops->close(handshake->sock);
	forget(handshake);
}

static void refuse(struct handshake *handshake, const char *reason)
{
	weft_log_limited(WEFT_LOG_WARNING, "the TLS handshake with %s failed: %s",
			 weft_address_format(&handshake->peer).full, reason);
	weft_refusal_note(&(struct weft_attempt){ &handshake->address, &handshake->peer }, WEFT_REFUSED_TLS,
			  reason);
	drop(handshake);
}

static void note_no_memory(const struct handshake *handshake)
{
	weft_log_limited(WEFT_LOG_ERROR, "no memory for the connection from %s",
			 weft_address_format(&handshake->peer).full);
}

static void admit(struct handshake *handshake)
{
	const struct weft_psk_proof *proof = handshake->has_tls ? &handshake->proof : NULL;
	struct weft_sock *sock = proof ? handshake->sock : weft_sock_without_tls(handshake->sock);

	if (!sock || weft_tcp_admit(handshake->port, sock, proof))
		note_no_memory(handshake);
	forget(handshake);
}

static void overdue(struct weft_timer *timer)
{
	struct handshake *handshake = weft_container_of(timer, struct handshake, deadline);

	if (handshake->has_tls || handshake->port->secure) {
		refuse(handshake, "it has not finished within 10 seconds");
	} else { /* silence on a plain port is no fault of TLS */
		handshake->sock->ops->stop(handshake->sock);
		admit(handshake);
	}
}

static int find_locked(weft_tls_key_finder *find, const struct weft_psk_parties *parties,
		       struct weft_tls_choices *choices, struct weft_error *error)
{
	weft_admin_lock();

	int status = find(parties, choices, error);

	weft_admin_unlock();
	return status;
}

static int find_for_secure_port(const struct weft_psk_parties *parties, struct weft_tls_choices *choices,
				struct weft_error *error)
{
	return find_locked(weft_secure_channel_find_keys, parties, choices, error);
}

static int find_for_plain_port(const struct weft_psk_parties *parties, struct weft_tls_choices *choices,
			       struct weft_error *error)
{
	return find_locked(weft_secure_channel_find_generated_key, parties, choices, error);
}

static void step_on_worker(struct weft_job *job)
{
	struct handshake *handshake = weft_container_of(job, struct handshake, job);

	if (handshake->dropped)
		return;
	handshake->outcome = weft_tls_handshake(handshake->sock, &handshake->error);
	if (handshake->outcome == 0)
		weft_tls_offload(handshake->sock);
}

static void sock_ready(void *owner, unsigned events)
{
	struct handshake *handshake = owner;

	handshake->sock->ops->stop(handshake->sock);
	handshake->with_worker = true;
	weft_job_submit(&handshake->job);
}

static void wait_for(struct handshake *handshake, unsigned events)
{
	struct weft_sock *sock = handshake->sock;
	int status = sock->ops->start(sock, weft_reactor_waitset(weft_admin_reactor()));

	if (status)
		refuse(handshake, strerror(-status));
	else
		sock->ops->want(sock, events);
}

static void stepped(struct weft_job *job)
{
	struct handshake *handshake = weft_container_of(job, struct handshake, job);

	handshake->with_worker = false;
	if (handshake->dropped)
		drop(handshake);
	else if (handshake->outcome < 0)
		refuse(handshake, handshake->error.text);
	else if (handshake->outcome > 0)
		wait_for(handshake, (unsigned)handshake->outcome);
	else
		admit(handshake);
}

static void begin_tls(struct handshake *handshake)
{
	handshake->sock = weft_tls_server(
		handshake->sock, handshake->port->secure ? find_for_secure_port : find_for_plain_port,
		&handshake->proof);
	if (!handshake->sock) {
		note_no_memory(handshake);
		forget(handshake);
		return;
	}
	handshake->has_tls = true;
	handshake->sock->ready = sock_ready;
	handshake->sock->owner = handshake;
	wait_for(handshake, WEFT_WATCH_READ);
}

/* What is neither TLS nor NVMe/TCP, or has ended already, is refused as the port's usual kind would be. */
static bool is_for_tls(const struct weft_port *port, int first_byte)
{
	if (!port->secure)
		return first_byte == FIRST_BYTE_OF_TLS;
	return first_byte != WEFT_TCP_IC_REQ || !weft_secure_channel_expects_concatenation(port);
}

static void first_byte_ready(void *owner, unsigned events)
{
	struct handshake *handshake = owner;
	uint8_t byte;
	ssize_t count = weft_sock_peek(handshake->sock, &byte);

	if (count == -EAGAIN)
		return;
	handshake->sock->ops->stop(handshake->sock);
	if (is_for_tls(handshake->port, count > 0 ? byte : -1))
		begin_tls(handshake);
	else
		admit(handshake);
}

int weft_tcp_begin_handshake(const struct weft_port *port, struct weft_sock *sock)
{
	struct handshake *handshake = calloc(1, sizeof(*handshake));

	if (!handshake) {
		sock->ops->close(sock);
		return -ENOMEM;
	}
	handshake->port = port;
	handshake->address = port->address;
	handshake->peer = sock->peer;
	handshake->sock = sock;
	handshake->job = (struct weft_job){ .work_queue = &work_queue,
					    .reactor = weft_admin_reactor(),
					    .work = step_on_worker,
					    .done = stepped };
	sock->ready = first_byte_ready;
	sock->owner = handshake;
	weft_list_append(&handshakes, &handshake->link);
	weft_timer_start(weft_admin_reactor(), &handshake->deadline, DEADLINE_NS, overdue);
	wait_for(handshake, WEFT_WATCH_READ);
	return 0;
}

void weft_tcp_drop_handshakes(const struct weft_port *port)
{
	weft_list_for_each_safe(handshake, &handshakes, struct handshake, link) {
		if (!handshake->dropped && (!port || handshake->port == port))
			drop(handshake);
	}
}

bool weft_tcp_handshakes_all_gone(void *unused)
{
	return weft_list_empty(&handshakes);
}

bool weft_tcp_has_handshake_younger_than(uint64_t age_ns)
{
	uint64_t now_ns = weft_reactor_now_ns(weft_admin_reactor());

	weft_list_for_each(handshake, &handshakes, struct handshake, link) {
		if (!handshake->dropped && handshake->deadline.due_ns + age_ns > now_ns + DEADLINE_NS)
			return true;
	}
	return false;
}
