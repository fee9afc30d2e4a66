/* The addresses at which subsystems can be reached, and the ports that they share. */
#include <errno.h>
#include <search.h>

#include "target/queue/placement.h"
#include "target/subsystem/ana.h"
#include "target/subsystem/discovery.h"
#include "target/subsystem/discovery_scope.h"
#include "target/subsystem/queues.h"
#include "util/log.h"

enum {
	PORTS_MAX = UINT16_MAX + 1
}; /* discovery tells them apart by a 16-bit ID */

static void *port_addresses;               /* a search tree */
static struct weft_port *ports[PORTS_MAX]; /* by ID */
static uint32_t lowest_free_port_id;       /* or lower */

static int compare_addresses(const void *a, const void *b)
{
	return weft_address_compare(a, b);
}

static struct weft_port *find_port(const struct weft_address *address)
{
	struct weft_address **node = tfind(address, &port_addresses, compare_addresses);

	return node ? weft_container_of(*node, struct weft_port, address) : NULL;
}

/* It gets the lowest free ID, so that the same configuration gives the same IDs after a restart. */
static int enter_port(struct weft_port *port, struct weft_error *error)
{
	while (lowest_free_port_id < PORTS_MAX && ports[lowest_free_port_id])
		lowest_free_port_id++;
	if (lowest_free_port_id == PORTS_MAX)
		return weft_fail(error, -ENOSPC, "the target can listen on at most %d addresses", PORTS_MAX);
	if (!tsearch(&port->address, &port_addresses, compare_addresses))
		return weft_fail(error, -ENOMEM, "no memory for a port");
	port->id = (uint16_t)lowest_free_port_id;
	ports[port->id] = port;
	return 0;
}

void weft_ports_visit(void (*visit)(const struct weft_port *port, void *arg), void *arg)
{
	for (uint32_t id = 0; id < PORTS_MAX; id++) {
		if (ports[id])
			visit(ports[id], arg);
	}
}

bool weft_port_renumber(const struct weft_address *address, uint16_t id)
{
	struct weft_port *port = find_port(address), *other = ports[id];

	if (!port)
		return false;
	lowest_free_port_id = WEFT_MIN(lowest_free_port_id, port->id);
	ports[port->id] = other;
	if (other)
		other->id = port->id;
	ports[id] = port;
	port->id = id;
	return true;
}

static void close_port(struct weft_port *port)
{
	tdelete(&port->address, &port_addresses, compare_addresses);
	ports[port->id] = NULL;
	lowest_free_port_id = WEFT_MIN(lowest_free_port_id, port->id);
	port->transport->ops.stop_listening(port);
}

static struct weft_port *open_port(const struct weft_address *address, const struct weft_listener_opts *opts,
				   struct weft_error *error)
{
	int numa_node = opts->numa_node;
	const struct weft_transport *transport = weft_transport_get(address->trtype);
	const char *name = weft_trtype_name(address->trtype);

	if (!transport) {
		weft_fail(error, -ENODEV, "there is no %s transport: run `nvmf_create_transport -t %s` first",
			  name, name);
		return NULL;
	}

	struct weft_port *port = transport->ops.listen(transport, address, error);

	if (!port)
		return NULL;
	port->address = *address;
	port->transport = transport;
	port->numa_node = numa_node;
	port->secure = opts->secure;
	if (enter_port(port, error)) {
		transport->ops.stop_listening(port);
		return NULL;
	}
	weft_log(WEFT_LOG_NOTICE, "listening on %s", weft_address_format(address).full);
	if (numa_node == WEFT_NUMA_ANY)
		weft_placement_scan();
	else if (!weft_placement_has_reactor_on(numa_node))
		weft_log(WEFT_LOG_WARNING, "no reactor is on NUMA node %d, so queues on %s go to any: see -m",
			 numa_node, weft_address_format(address).full);
	return port;
}

int weft_listener_prepare(const struct weft_address *address, struct weft_error *error)
{
	const struct weft_transport *transport = weft_transport_get(address->trtype);

	if (!transport || !transport->ops.prepare || find_port(address))
		return 0;
	return transport->ops.prepare(transport, address, error);
}

int weft_listener_numa_node(const struct weft_address *address)
{
	const struct weft_port *port = find_port(address);

	return port ? port->numa_node : WEFT_NUMA_ANY;
}

/* A queue is placed before it names its subsystem, so those that share a port share its node. */
static int check_numa_node(const struct weft_address *address, int numa_node, struct weft_error *error)
{
	const struct weft_port *port = find_port(address);

	if (numa_node < WEFT_NUMA_ANY)
		return weft_fail(error, -EINVAL, "numa_id is %d: give a NUMA node, or -1 for the NIC's",
				 numa_node);
	if (port && numa_node != WEFT_NUMA_ANY && numa_node != port->numa_node)
		return weft_fail(
			error, -EINVAL,
			"%s is open already with numa_id %d, which all its listeners share: leave numa_id "
			"out, or use another port",
			weft_address_format(address).full, port->numa_node);
	return 0;
}

bool weft_listener_is_secure(const struct weft_address *address)
{
	const struct weft_port *port = find_port(address);

	return port && port->secure;
}

int weft_check_secure_channel(const struct weft_address *address, bool secure, struct weft_error *error)
{
	if (secure && address->trtype != WEFT_TRTYPE_TCP)
		return weft_fail(error, -EINVAL, "secure_channel is TLS, which only TCP has");
	return 0;
}

static int check_security(const struct weft_address *address, bool secure, struct weft_error *error)
{
	if (weft_check_secure_channel(address, secure, error))
		return error->code;
	if (find_port(address) && secure != weft_listener_is_secure(address))
		return weft_fail(error, -EINVAL,
				 "%s is open already %s secure_channel, which all its listeners share: use "
				 "another port",
				 weft_address_format(address).full, secure ? "without" : "with");
	return 0;
}

struct weft_listener *weft_listener_find(const struct weft_subsystem *subsystem,
					 const struct weft_address *address)
{
	weft_list_for_each(listener, &subsystem->listeners, struct weft_listener, link) {
		if (weft_address_equal(&listener->address, address))
			return listener;
	}
	return NULL;
}

struct weft_listener *weft_listener_lookup(const struct weft_subsystem *subsystem,
					   const struct weft_address *address, struct weft_error *error)
{
	struct weft_listener *listener = weft_listener_find(subsystem, address);

	if (!listener)
		weft_fail(error, -ENOENT, "%s does not listen on %s", subsystem->nqn,
			  weft_address_format(address).full);
	return listener;
}

bool weft_subsystem_listens_on(const struct weft_subsystem *subsystem, const struct weft_address *address)
{
	return weft_subsystem_is_discovery(subsystem) || weft_listener_find(subsystem, address);
}

const struct weft_address *weft_subsystem_next_listener(const struct weft_subsystem *subsystem,
							const struct weft_address *previous)
{
	const struct weft_list *link =
		previous ? &weft_container_of(previous, struct weft_listener, address)->link
			 : &subsystem->listeners;

	return link->next == &subsystem->listeners
		       ? NULL
		       : &weft_list_first(link, struct weft_listener, link)->address;
}

static int check_scope(const struct weft_subsystem *subsystem, const struct weft_discovery_scope *scope,
		       struct weft_error *error)
{
	if (scope->name && !weft_subsystem_is_discovery(subsystem))
		return weft_fail(error, -EINVAL,
				 "only a listener of the discovery subsystem has a discovery_scope");
	return weft_discovery_scope_check(scope, error);
}

static void free_listener(struct weft_listener *listener)
{
	weft_discovery_scope_clear(&listener->scope);
	free(listener);
}

int weft_subsystem_add_listener(struct weft_subsystem *subsystem, const struct weft_address *address,
				struct weft_error *error)
{
	return weft_subsystem_add_listener_with(
		subsystem, address, &(struct weft_listener_opts){ .numa_node = WEFT_NUMA_ANY }, error);
}

int weft_subsystem_add_listener_with(struct weft_subsystem *subsystem, const struct weft_address *address,
				     const struct weft_listener_opts *opts, struct weft_error *error)
{
	if (weft_listener_find(subsystem, address))
		return weft_fail(error, -EEXIST, "%s already listens on %s", subsystem->nqn,
				 weft_address_format(address).full);
	if (subsystem->listener_count == WEFT_LISTENERS_MAX)
		return weft_fail(error, -ENOSPC, "a subsystem can have at most %d listeners",
				 WEFT_LISTENERS_MAX);
	if (check_numa_node(address, opts->numa_node, error) ||
	    check_security(address, opts->secure, error) || check_scope(subsystem, &opts->scope, error) ||
	    (opts->ana_state > WEFT_NVME_ANA_OPTIMIZED && weft_ana_check_reporting(subsystem, error)))
		return error->code;

	struct weft_listener *listener = calloc(
		1, sizeof(*listener) + (subsystem->opts.ana_reporting ? subsystem->opts.max_namespaces : 0));

	if (!listener || !weft_discovery_scope_copy(&listener->scope, &opts->scope)) {
		free(listener);
		return weft_fail(error, -ENOMEM, "no memory for a listener");
	}
	listener->address = *address;
	listener->ana_default = opts->ana_state ?: WEFT_NVME_ANA_OPTIMIZED;
	listener->port = find_port(address);
	if (!listener->port)
		listener->port = open_port(address, opts, error);
	if (!listener->port) {
		free_listener(listener);
		return error->code;
	}
	listener->port->users++;
	listener->port->concatenating_users += subsystem->concatenating_hosts != 0;
	weft_list_append(&subsystem->listeners, &listener->link);
	subsystem->listener_count++;
	weft_discovery_subsystem_changed(subsystem);
	return 0;
}

struct removal {
	const struct weft_subsystem *subsystem;
	struct weft_address address;
	bool port_closed;
};

static bool came_through_listener(const struct weft_queue *queue, const void *arg)
{
	const struct weft_queue_binding *binding = &queue->admin.binding;
	const struct removal *removal = arg;

	if (weft_address_equal(&queue->listen_address, &removal->address))
		return removal->port_closed || binding->subsystem == removal->subsystem;
	return binding->subsystem == removal->subsystem &&
	       weft_address_equal(&binding->ctrlr->listen_address, &removal->address);
}

static struct removal drop_listener(struct weft_subsystem *subsystem, struct weft_listener *listener,
				    const char *reason)
{
	struct weft_port *port = listener->port;
	struct removal removal = { subsystem, listener->address, --port->users == 0 };

	port->concatenating_users -= subsystem->concatenating_hosts != 0;
	weft_discovery_subsystem_changed(subsystem);
	weft_list_remove(&listener->link);
	subsystem->listener_count--;
	free_listener(listener);
	if (removal.port_closed)
		close_port(port);
	weft_queues_evict(came_through_listener, &removal, reason);
	return removal;
}

void weft_subsystem_drop_listeners(struct weft_subsystem *subsystem, const char *reason)
{
	weft_list_for_each_safe(listener, &subsystem->listeners, struct weft_listener, link)
		drop_listener(subsystem, listener, reason);
}

int weft_subsystem_remove_listener(struct weft_subsystem *subsystem, const struct weft_address *address,
				   uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_listener *listener = weft_listener_lookup(subsystem, address, error);

	if (!listener)
		return error->code;

	struct removal removal = drop_listener(subsystem, listener, "its listener was removed");

	if (weft_queues_wait(came_through_listener, &removal, timeout_ms))
		return 0;
	return weft_fail_waiting(error, "the listener is removed",
				 weft_queues_waits(came_through_listener, &removal));
}
