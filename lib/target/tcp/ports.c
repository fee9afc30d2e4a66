#include "target/tcp/ports.h"

#include <errno.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "target/stats/refusals.h"
#include "target/subsystem/generated_psk.h"
#include "target/tcp/connection.h"
#include "target/tcp/handshake.h"
#include "target/tcp/tcp.h"
#include "util/log.h"

#define ACCEPT_PAUSE_NS (100 * WEFT_NS_PER_MS)
#define HANDSHAKE_GRACE_NS WEFT_NS_PER_SEC

enum {
	ACCEPTS_PER_TURN = 64
};

struct tcp_port {
	struct weft_port port;
	struct weft_sock_opts sock_opts;
	struct weft_watch watch;
	struct weft_timer pause;
	struct weft_list link;
};

static struct weft_list ports = WEFT_LIST_INIT(ports);
static bool is_holding_back; /* for a handover */

static struct weft_waitset *admin_waitset(void)
{
	return weft_reactor_waitset(weft_admin_reactor());
}

static void resume_accepting(struct weft_timer *timer)
{
	weft_waitset_change(admin_waitset(), &weft_container_of(timer, struct tcp_port, pause)->watch,
			    WEFT_WATCH_READ);
}

static void accept_connections(struct weft_watch *watch, unsigned events)
{
	struct tcp_port *port = weft_container_of(watch, struct tcp_port, watch);
	struct weft_sock *sock = NULL;
	int status = 0;

	if (is_holding_back)
		return;
	port->sock_opts.for_tls = port->port.secure || weft_generated_psks_exist();
	for (int i = 0; i < ACCEPTS_PER_TURN && status == 0; i++) {
		status = weft_sock_accept(watch->fd, &port->sock_opts, &sock);
		if (status == 0)
			status = port->sock_opts.for_tls ? weft_tcp_begin_handshake(&port->port, sock)
							 : weft_tcp_admit(&port->port, sock, NULL);
	}
	if (status == 0 || status == -EAGAIN || status == -ECONNABORTED)
		return;
	weft_log_limited(WEFT_LOG_ERROR, "cannot take a connection on %s: %s%s",
			 weft_address_format(&port->port.address).full, strerror(-status),
			 status == -EMFILE ? "; raise the limit with `ulimit -n` or LimitNOFILE" : "");
	weft_refusal_note(&(struct weft_attempt){ &port->port.address }, WEFT_REFUSED_RESOURCES,
			  strerror(-status));
	/* The listener stays ready, so without a pause we would spin. */
	weft_waitset_change(admin_waitset(), watch, 0);
	weft_timer_start(weft_admin_reactor(), &port->pause, ACCEPT_PAUSE_NS, resume_accepting);
}

void weft_tcp_stop_listening(struct weft_port *base)
{
	struct tcp_port *port = weft_container_of(base, struct tcp_port, port);

	weft_timer_stop(weft_admin_reactor(), &port->pause);
	weft_waitset_remove(admin_waitset(), &port->watch);
	close(port->watch.fd);
	weft_tcp_drop_handshakes(base);
	weft_list_remove(&port->link);
	free(port);
}

static int open_socket(const struct weft_address *address, const struct weft_sock_opts *opts,
		       struct weft_error *error)
{
	struct weft_note note =
		weft_inherited(weft_tcp_ports_handover.name, weft_address_format(address).full);

	if (!weft_note_exists(note))
		return weft_sock_listen(address, opts, error);

	int fd = weft_note_take_descriptor(note, "socket");

	return fd >= 0 ? fd
		       : weft_fail(error, -EPROTO, "the handover lacks the socket of %s",
				   weft_address_format(address).full);
}

struct weft_port *weft_tcp_listen(const struct weft_transport *transport, const struct weft_address *address,
				  struct weft_error *error)
{
	struct tcp_port *port = calloc(1, sizeof(*port));

	if (!port) {
		weft_fail(error, -ENOMEM, "no memory for a port");
		return NULL;
	}
	port->sock_opts =
		(struct weft_sock_opts){ transport->opts.tcp.sock_priority, transport->opts.ack_timeout_ms };
	port->watch =
		(struct weft_watch){ open_socket(address, &port->sock_opts, error), accept_connections };
	if (port->watch.fd < 0) {
		free(port);
		return NULL;
	}
	weft_list_append(&ports, &port->link);

	int status = weft_waitset_add(admin_waitset(), &port->watch, is_holding_back ? 0 : WEFT_WATCH_READ);

	if (status) {
		weft_tcp_stop_listening(&port->port);
		weft_fail(error, status, "cannot watch a listening socket: %s", strerror(-status));
		return NULL;
	}
	return &port->port;
}

/* ---- In a handover. While neither process accepts, connections wait in the backlog. ---- */

static void set_accepting(bool accepts)
{
	if (is_holding_back != accepts)
		return;
	is_holding_back = !accepts;
	weft_list_for_each(port, &ports, struct tcp_port, link) {
		weft_timer_stop(weft_admin_reactor(), &port->pause);
		weft_waitset_change(admin_waitset(), &port->watch, accepts ? WEFT_WATCH_READ : 0);
	}
}

static struct weft_timer holding_back;

static int expect(struct weft_note description, struct weft_error *error)
{
	set_accepting(false);
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_list_for_each(port, &ports, struct tcp_port, link) {
		weft_note_begin(out, "port");
		weft_note_put_text(out, "name", weft_address_format(&port->port.address).full);
		weft_note_put_descriptor(out, "socket", port->watch.fd);
		weft_note_end(out);
	}
	return 0;
}

static void end_holding_back(struct weft_timer *timer)
{
	set_accepting(true);
}

/* Another part may yet take long to be ready, and this one is not asked meanwhile. */
static int check_ready(struct weft_error *error)
{
	bool is_ready = !weft_tcp_has_handshake_younger_than(HANDSHAKE_GRACE_NS);

	set_accepting(is_ready);
	if (!is_ready)
		weft_timer_start(weft_admin_reactor(), &holding_back, HANDSHAKE_GRACE_NS, end_holding_back);
	return is_ready ? 0 : weft_fail(error, -EAGAIN, "a TLS handshake is under way");
}

static void pause_ports(void)
{
	weft_timer_stop(weft_admin_reactor(), &holding_back);
	set_accepting(false);
	weft_tcp_drop_handshakes(NULL);
}

static int check_still(struct weft_error *error)
{
	return weft_tcp_handshakes_all_gone(NULL)
		       ? 0
		       : weft_fail(error, -EAGAIN, "a TLS handshake has yet to end");
}

static void accept_again(void)
{
	weft_timer_stop(weft_admin_reactor(), &holding_back);
	set_accepting(true);
}

const struct weft_handover_part weft_tcp_ports_handover = {
	.name = "tcp_ports",
	.describe = describe,
	.check_ready = check_ready,
	.pause = pause_ports,
	.check_still = check_still,
	.resume = accept_again,
	.expect = expect,
	.wake = accept_again,
};
