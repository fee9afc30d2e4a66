/* Listening, and the first look at a host's request. A port whose device leaves waits for its return. */
#include <errno.h>

#include "handover/inheritance.h"
#include "target/rdma/connection.h"
#include "target/stats/refusals.h"
#include "util/log.h"

enum {
	EARLY_OFFERS_MAX = 1024 /* on each port, as a stuck device would collect them without end */
};

struct rdma_port {
	struct weft_port port;
	struct weft_rdma_target *target;
	struct weft_list link;
	struct weft_rdma_cm_handler cm;
	struct rdma_cm_id *id; /* NULL while its address is on no device, or is a predecessor's */
	struct weft_list early_offers;
	unsigned early_count;
};

/* From a host that came by a device that is being opened, or that no scan has found yet. */
struct early_offer {
	struct weft_list link;
	struct weft_rdma_offer offer;
};

static void turn_away(const struct rdma_port *port, struct rdma_cm_id *id,
		      enum weft_rdma_reject_status status, const char *reason)
{
	struct weft_address peer;

	weft_address_set(&peer, WEFT_TRTYPE_RDMA, rdma_get_peer_addr(id));
	weft_refusal_note(&(struct weft_attempt){ &port->port.address, &peer },
			  status == WEFT_RDMA_NO_RESOURCES ? WEFT_REFUSED_RESOURCES : WEFT_REFUSED_PROTOCOL,
			  reason);
	weft_rdma_reject(id, status, reason);
	rdma_destroy_id(id);
}

static void take_offer(struct rdma_port *port, struct weft_rdma_offer offer)
{
	struct weft_rdma_adapter *adapter = weft_rdma_adapter_find(port->target, offer.id->verbs);

	if (!adapter || adapter->state != WEFT_RDMA_READY)
		turn_away(port, offer.id, WEFT_RDMA_NO_RESOURCES,
			  adapter && adapter->state == WEFT_RDMA_UNUSABLE ? adapter->error.text
									  : "its device is not open");
	else if (weft_rdma_admit(&port->port, adapter, offer))
		turn_away(port, offer.id, WEFT_RDMA_NO_RESOURCES, "there is no memory for it");
}

/* Has its device opened, if need be. */
static bool must_wait(const struct rdma_port *port, const struct weft_rdma_offer *offer)
{
	const struct weft_rdma_adapter *adapter = weft_rdma_adapter_demand(port->target, offer->id->verbs);

	return port->target->is_paused ||
	       (adapter ? adapter->state == WEFT_RDMA_OPENING : port->target->scanning);
}

static void take_or_keep_offer(struct rdma_port *port, struct weft_rdma_offer offer)
{
	if (!weft_rdma_adapter_find(port->target, offer.id->verbs))
		weft_rdma_scan(port->target);

	struct early_offer *early = must_wait(port, &offer) && port->early_count < EARLY_OFFERS_MAX
					    ? malloc(sizeof(*early))
					    : NULL;

	if (!early) {
		take_offer(port, offer);
		return;
	}
	early->offer = offer;
	weft_list_append(&port->early_offers, &early->link);
	port->early_count++;
}

static void on_connect_request(struct rdma_port *port, const struct rdma_cm_event *event)
{
	const struct weft_transport_opts *opts = &port->port.transport->opts;
	const struct rdma_conn_param *param = &event->param.conn;
	const struct weft_rdma_connect_request *request = param->private_data;
	uint32_t entries = request->hsqsize + 1U;
	struct rdma_cm_id *id = event->id;

	id->context = NULL; /* it began as the listener's */
	if (param->private_data_len < sizeof(*request))
		turn_away(port, id, WEFT_RDMA_BAD_LENGTH, "its private data is shorter than 32 bytes");
	else if (request->recfmt)
		turn_away(port, id, WEFT_RDMA_BAD_RECFMT, "its private data has an unknown format");
	else if (request->qid > opts->max_io_qpairs_per_ctrlr)
		turn_away(port, id, WEFT_RDMA_BAD_QID, "its queue ID is above max_io_qpairs_per_ctrlr");
	else if (entries < 2 || entries > (request->qid ? opts->max_queue_depth : opts->max_aq_depth))
		turn_away(port, id, WEFT_RDMA_BAD_HSQSIZE,
			  "its queue size is below 2, or above max_queue_depth or max_aq_depth");
	else if (request->hrqsize < request->hsqsize)
		turn_away(port, id, WEFT_RDMA_BAD_HRQSIZE, "it has room for fewer responses than commands");
	else if (param->initiator_depth == 0)
		turn_away(port, id, WEFT_RDMA_BAD_IRD, "it allows no RDMA READ");
	else
		take_or_keep_offer(port, (struct weft_rdma_offer){ id, (uint16_t)entries,
								   param->initiator_depth, !request->qid });
}

static void go_down(struct rdma_port *port)
{
	weft_log(WEFT_LOG_WARNING, "%s has lost its device, and will listen again when the address is back",
		 weft_address_format(&port->port.address).full);
	rdma_destroy_id(port->id);
	port->id = NULL;
}

static void on_cm_event(struct weft_rdma_cm_handler *handler, const struct rdma_cm_event *event)
{
	struct rdma_port *port = weft_container_of(handler, struct rdma_port, cm);

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		on_connect_request(port, event);
	} else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		   event->event == RDMA_CM_EVENT_ADDR_CHANGE) {
		go_down(port);
		weft_rdma_scan(port->target);
	}
}

static const char *listen_advice(int status)
{
	if (status == -ENODEV || status == -EADDRNOTAVAIL)
		return "; no RDMA device has that address (see `rdma link` and `ip address`)";
	if (status == -EADDRINUSE)
		return "; another listener has that port, which on iWARP may be a TCP one";
	return "";
}

static int start_listening(struct rdma_port *port, struct weft_error *error)
{
	struct weft_address address = port->port.address;
	int backlog = (int)port->target->transport->opts.rdma.acceptor_backlog, one_family = 1;
	struct rdma_cm_id *id = NULL;

	if (rdma_create_id(port->target->cm_channel, &id, &port->cm, RDMA_PS_TCP) == 0 &&
	    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family, sizeof(one_family)) ==
		    0 &&
	    rdma_bind_addr(id, &address.ip.any) == 0 && rdma_listen(id, backlog) == 0) {
		port->id = id;
		return 0;
	}

	int status = -(errno ?: EIO);

	if (id)
		rdma_destroy_id(id);

	const char *lost = status == -ENODEV ? port->target->lost.text : "";

	return weft_fail(error, status, "cannot listen on %s: %s%s%s%s", weft_address_format(&address).full,
			 strerror(-status), listen_advice(status), *lost ? ", or else: " : "", lost);
}

static int check_device(const struct rdma_port *port, struct weft_error *error)
{
	const struct weft_rdma_adapter *adapter = weft_rdma_adapter_demand(port->target, port->id->verbs);

	if (!adapter || adapter->state != WEFT_RDMA_UNUSABLE)
		return 0;
	*error = adapter->error;
	return error->code;
}

struct weft_port *weft_rdma_listen(const struct weft_transport *transport, const struct weft_address *address,
				   struct weft_error *error)
{
	struct rdma_port *port = calloc(1, sizeof(*port));

	if (!port) {
		weft_fail(error, -ENOMEM, "no memory for a port");
		return NULL;
	}
	port->port.address = *address;
	port->target = transport->state;
	port->cm.handle = on_cm_event;
	weft_list_init(&port->early_offers);
	weft_list_append(&port->target->ports, &port->link);
	if (!weft_is_taking_over() && (start_listening(port, error) || check_device(port, error))) {
		weft_rdma_stop_listening(&port->port);
		return NULL;
	}
	return &port->port;
}

void weft_rdma_stop_listening(struct weft_port *base)
{
	struct rdma_port *port = weft_container_of(base, struct rdma_port, port);

	weft_list_for_each_safe(early, &port->early_offers, struct early_offer, link) {
		turn_away(port, early->offer.id, WEFT_RDMA_NO_RESOURCES, "its listener has been removed");
		free(early);
	}
	if (port->id)
		rdma_destroy_id(port->id);
	weft_list_remove(&port->link);
	free(port);
}

void weft_rdma_ports_leave(struct weft_rdma_target *target, const struct ibv_context *context)
{
	weft_list_for_each(port, &target->ports, struct rdma_port, link) {
		if (port->id && port->id->verbs == context)
			go_down(port);
	}
}

static void listen_again(struct rdma_port *port)
{
	struct weft_error error;

	if (start_listening(port, &error))
		return;

	/* An address can still be bound for a while after its device has begun to leave. */
	const struct weft_rdma_adapter *adapter = weft_rdma_adapter_demand(port->target, port->id->verbs);

	if (!port->id->verbs || (adapter && adapter->state == WEFT_RDMA_READY)) {
		weft_log(WEFT_LOG_NOTICE, "listening on %s again",
			 weft_address_format(&port->port.address).full);
	} else {
		rdma_destroy_id(port->id);
		port->id = NULL;
	}
}

void weft_rdma_ports_give_up(struct weft_rdma_target *target)
{
	weft_list_for_each(port, &target->ports, struct rdma_port, link) {
		if (port->id)
			rdma_destroy_id(port->id);
		port->id = NULL;
	}
}

bool weft_rdma_ports_take_over(struct weft_rdma_target *target)
{
	bool has_all = true;

	weft_list_for_each(port, &target->ports, struct rdma_port, link) {
		if (!port->id && start_listening(port, &(struct weft_error){ 0 }) == -EADDRINUSE)
			has_all = false;
	}
	return has_all;
}

void weft_rdma_ports_retry(struct weft_rdma_target *target)
{
	weft_list_for_each(port, &target->ports, struct rdma_port, link) {
		if (port->id)
			weft_rdma_adapter_demand(target, port->id->verbs);
		else if (!weft_is_taking_over())
			listen_again(port);
		weft_list_for_each_safe(early, &port->early_offers, struct early_offer, link) {
			if (must_wait(port, &early->offer))
				continue;
			take_offer(port, early->offer);
			weft_list_remove(&early->link);
			port->early_count--;
			free(early);
		}
	}
}
