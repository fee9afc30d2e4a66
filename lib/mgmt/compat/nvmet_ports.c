/* What nvmetcli saves: its ports, as transports, listeners, ANA states and referrals. */
#include <strings.h>

#include "mgmt/compat/nvmet.h"
#include "rpc/write.h"
#include "target/target.h"
#include "util/common.h"

#define PORT_KEYS " portid addr param subsystems ana_groups referrals "
#define ADDRESS_KEYS " adrfam traddr trsvcid trtype treq tsas portid "

/* What nvmet offers. A host that reconnects sends again what it had prepared for those limits. */
static const struct limits {
	uint32_t queue_depth, in_capsule, io_size;
} usual_limits[WEFT_TRTYPE_COUNT] = {
	[WEFT_TRTYPE_TCP] = { 1024, 16384, WEFT_IO_SIZE_MAX },
	[WEFT_TRTYPE_RDMA] = { 128, 4096, 1 << 20 },
};

enum {
	USUAL_IO_QUEUES = 128
};

struct address {
	enum weft_trtype trtype;
	const char *traddr, *trsvcid;
	bool is_secure;
};

struct port {
	struct weft_nvmet_node node;
	struct address address;
	const char *states[WEFT_NVMET_ANA_GROUPS + 1];
};

/* The first of each asks for TLS. */
static const char *const tsas_values[] = { "tls1.3", "none", "connected", "datagram", "reserved", NULL };
static const char *const treq_values[] = { "required", "not required", "not specified", NULL };

/* A word that nvmet does not know may be a misspelling of the one that does. */
static bool asks_for_tls(const struct weft_nvmet_node *addr, const char *key, const char *const *values)
{
	const char *text = weft_nvmet_text(addr, key, values[1]);

	for (const char *const *value = values; *value; value++) {
		if (strcasecmp(text, *value) == 0)
			return value == values;
	}
	weft_config_problem(addr->config, &addr->place,
			    "%s cannot be \"%.60s\": did you mean \"%s\" or \"%s\"?", key, text, values[0],
			    values[1]);
	return false;
}

static bool read_address(const struct weft_nvmet_node *owner, struct address *address)
{
	const struct weft_nvmet_node addr = weft_nvmet_child(owner, "addr", ADDRESS_KEYS);
	const char *trtype = weft_nvmet_text(&addr, "trtype", ""),
		   *trsvcid = weft_nvmet_text(&addr, "trsvcid", "none");

	address->traddr = weft_nvmet_text(&addr, "traddr", "");
	address->trsvcid = strcasecmp(trsvcid, "none") == 0 ? "4420" : trsvcid;
	address->is_secure = asks_for_tls(&addr, "tsas", tsas_values);
	address->is_secure |= asks_for_tls(&addr, "treq", treq_values);
	if (weft_trtype_parse(&address->trtype, trtype))
		return true;
	weft_config_problem(addr.config, &addr.place,
			    "trtype cannot be \"%.60s\", because weft has only tcp and rdma", trtype);
	return false;
}

static void put_address(struct weft_buffer *out, const char *key, const struct address *address)
{
	weft_json_begin_object(out, key);
	weft_json_put_string(out, "trtype", weft_trtype_name(address->trtype));
	weft_json_put_string(out, "traddr", address->traddr);
	weft_json_put_string(out, "trsvcid", address->trsvcid);
	weft_json_end_object(out);
}

/* A port has group 1 from the start, and any other is inaccessible until it is made. */
static void read_states(struct port *port)
{
	for (uint32_t group = 1; group <= WEFT_NVMET_ANA_GROUPS; group++)
		port->states[group] = group == 1 ? "optimized" : NULL;
	for (const cJSON *each = weft_nvmet_first(&port->node, "ana_groups"); each; each = each->next) {
		const struct weft_nvmet_node group =
			weft_nvmet_open(&port->node, each, "an ANA group", " grpid ana ");
		const struct weft_nvmet_node ana = weft_nvmet_child(&group, "ana", " state ");
		const char *state = weft_nvmet_text(&ana, "state", "optimized");

		port->states[weft_nvmet_group(&group, "grpid", 1)] =
			strcasecmp(state, "non-optimized") == 0 ? "non_optimized" : state;
	}
}

static void add_listener_call(const struct port *port, const char *nqn, uint32_t group, const char *state)
{
	struct weft_buffer *out = weft_config_begin(port->node.config);

	weft_json_put_string(out, "nqn", nqn);
	put_address(out, "listen_address", &port->address);
	weft_json_put_string(out, "ana_state", state);
	if (group)
		weft_json_put_uint(out, "anagrpid", group);
	weft_config_end(port->node.config, &port->node.place,
			group ? &weft_method_nvmf_subsystem_listener_set_ana_state
			      : &weft_method_nvmf_subsystem_add_listener);
}

static void add_listener(const struct port *port, const struct weft_nvmet_subsystem *subsystem)
{
	add_listener_call(port, subsystem->nqn, 0, port->states[1]);
	for (uint32_t group = 2; group <= WEFT_NVMET_ANA_GROUPS; group++) {
		const char *state = port->states[group] ?: "inaccessible";

		if ((port->states[group] || subsystem->uses_group[group]) &&
		    strcasecmp(state, port->states[1]) != 0)
			add_listener_call(port, subsystem->nqn, group, state);
	}
}

static void add_referrals(const struct weft_nvmet_node *port)
{
	for (const cJSON *each = weft_nvmet_first(port, "referrals"); each; each = each->next) {
		const struct weft_nvmet_node referral =
			weft_nvmet_open(port, each, "a referral", " name enable addr ");
		struct address address;

		if (!weft_nvmet_switch(&referral, "enable") || !read_address(&referral, &address))
			continue;

		struct weft_buffer *out = weft_config_begin(port->config);

		put_address(out, "address", &address);
		weft_json_put_bool(out, "secure_channel", address.is_secure);
		weft_config_end(port->config, &referral.place, &weft_method_nvmf_discovery_add_referral);
	}
}

/* weft has one set of limits for a transport, so each is the largest of any port's. */
static void widen(struct limits *limits, const struct port *port)
{
	const struct weft_nvmet_node param =
		weft_nvmet_child(&port->node, "param", " inline_data_size max_queue_size pi_enable mdts ");
	const struct limits *usual = &usual_limits[port->address.trtype];
	uint32_t depth = weft_nvmet_number(&param, "max_queue_size", usual->queue_depth);
	uint32_t in_capsule = weft_nvmet_number(&param, "inline_data_size", usual->in_capsule);

	if (weft_nvmet_switch(&param, "pi_enable"))
		weft_config_problem(
			param.config, &param.place,
			"pi_enable cannot be 1, because weft does not support protection information");
	limits->queue_depth = WEFT_MAX(limits->queue_depth, depth);
	limits->in_capsule = WEFT_MAX(limits->in_capsule, in_capsule);
	limits->io_size = usual->io_size;
}

static void add_port(struct port *port, const cJSON *names, const struct weft_index *subsystems)
{
	struct weft_config *config = port->node.config;

	if (port->address.is_secure)
		weft_config_problem(config, &port->node.place,
				    "it uses TLS, whose keys are in the kernel: see doc/migrating.md");
	read_states(port);
	for (const cJSON *name = names; name; name = name->next) {
		char *nqn = cJSON_IsString(name) ? weft_index_find(subsystems, name->valuestring) : NULL;

		if (nqn)
			add_listener(port, weft_container_of(nqn, struct weft_nvmet_subsystem, nqn));
		else
			weft_config_problem(config, &port->node.place, "the file has no subsystem \"%.256s\"",
					    cJSON_GetStringValue(name) ?: "");
	}
	add_referrals(&port->node);
}

static void add_transport(struct weft_config *config, const struct weft_place *place, enum weft_trtype trtype,
			  const struct limits *limits)
{
	struct weft_buffer *out = weft_config_begin(config);

	weft_json_put_string(out, "trtype", weft_trtype_name(trtype));
	weft_json_put_uint(out, "max_queue_depth", limits->queue_depth);
	weft_json_put_uint(out, "max_io_qpairs_per_ctrlr", USUAL_IO_QUEUES);
	weft_json_put_uint(out, "in_capsule_data_size", limits->in_capsule);
	weft_json_put_uint(out, "max_io_size", limits->io_size);
	weft_config_end(config, place, &weft_method_nvmf_create_transport);
}

void weft_nvmet_add_ports(const struct weft_nvmet_node *root, const struct weft_index *subsystems)
{
	struct weft_list *calls = &root->config->calls;
	struct weft_list earlier = WEFT_LIST_INIT(earlier), listeners = WEFT_LIST_INIT(listeners);
	struct limits limits[WEFT_TRTYPE_COUNT] = { 0 };
	struct weft_place places[WEFT_TRTYPE_COUNT];

	/* The transports come before the listeners, but are known only after them. */
	weft_list_splice(&earlier, calls);
	for (const cJSON *each = weft_nvmet_first(root, "ports"); each; each = each->next) {
		struct port port = { .node = weft_nvmet_open(root, each, "a port", PORT_KEYS) };
		const cJSON *names = weft_nvmet_first(&port.node, "subsystems");

		/* nvmet opens a port only for a subsystem. */
		if (!names || !read_address(&port.node, &port.address))
			continue;
		places[port.address.trtype] = port.node.place;
		widen(&limits[port.address.trtype], &port);
		add_port(&port, names, subsystems);
	}
	weft_list_splice(&listeners, calls);
	weft_list_splice(calls, &earlier);
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		if (limits[trtype].io_size)
			add_transport(root->config, &places[trtype], trtype, &limits[trtype]);
	}
	weft_list_splice(calls, &listeners);
}
