/* A subsystem and its parts. In admin context, but for the namespace table (see target/subsystem/ns.h). */
#pragma once

#include <stdatomic.h>

#include "target/queue/context.h"
#include "target/queue/transport.h"
#include "util/index.h"

struct weft_ns;

struct weft_listener {
	struct weft_list link;
	struct weft_address address;
	struct weft_port *port;
	struct weft_discovery_scope scope;
	uint8_t ana_default;
	uint8_t ana_overrides[]; /* with ANA: by group - 1, and 0 for none */
};

/* What SMART reports. */
struct weft_usage {
	uint64_t reads, writes, bytes_read, bytes_written, media_errors;
};

struct weft_subsystem {
	/* Read by I/O reactors. */
	_Atomic(struct weft_ns *) *namespaces; /* by NSID - 1 */
	_Atomic uint32_t highest_nsid;         /* that has ever been in use */
	struct weft_subsystem_opts opts;

	char nqn[WEFT_NQN_MAX + 1];
	char serial_number[WEFT_SERIAL_NUMBER_MAX + 1];
	char model_number[WEFT_MODEL_NUMBER_MAX + 1];
	char firmware_revision[WEFT_FIRMWARE_REVISION_MAX + 1]; /* weft's own, unless one was given */
	struct weft_list link;
	uint64_t created_ns;
	unsigned holds; /* the registry, each controller and namespace, and any call that waits */

	uint32_t lowest_free_nsid; /* or lower */
	struct weft_index ns_identifiers;
	struct weft_list retiring_namespaces;
	unsigned access_barriers, changing_reservations; /* under way */
	struct weft_usage former_usage; /* of the namespaces that are gone, and were not masked */

	struct weft_list listeners, hosts;
	struct weft_index host_index;
	uint32_t listener_count, host_count;
	uint32_t concatenating_hosts; /* see weft_credentials_only_concatenate() */

	uint32_t largest_block_size; /* that a namespace has ever had */
	uint16_t *ana_members;       /* with ANA: the namespaces in each group, by group - 1 */
	uint32_t ana_group_count;
	uint64_t ana_changes;

	struct weft_index tenant_index;
	struct weft_list limited_tenants;
	uint32_t limited_tenant_count;

	struct weft_list ctrlrs;
	struct weft_index ctrlr_index;
	uint32_t ctrlr_count;
	uint16_t next_cntlid;
};

/* By a name that a host gives, which for discovery may be a unique NQN. */
struct weft_subsystem *weft_subsystem_find_for_host(const char *nqn);

uint32_t weft_subsystem_nvme_version(const struct weft_subsystem *subsystem);

/* That it is printable ASCII, and short enough. */
int weft_check_label(const char *field, const char *text, size_t max, struct weft_error *error);

void weft_subsystem_hold(struct weft_subsystem *subsystem);
void weft_subsystem_unhold(struct weft_subsystem *subsystem);

/* Unlists the subsystem and starts to take it apart, without waiting. `reason` is why its hosts go. */
void weft_subsystem_retire(struct weft_subsystem *subsystem, const char *reason);
bool weft_subsystems_all_gone(void);

int weft_check_host_nqn(const struct weft_subsystem *subsystem, const char *hostnqn,
			struct weft_error *error);
bool weft_subsystem_allows_host(const struct weft_subsystem *subsystem, const char *hostnqn);
void weft_subsystem_drop_hosts(struct weft_subsystem *subsystem);

/* NULL if there is none, which the second says in `error`. */
struct weft_listener *weft_listener_find(const struct weft_subsystem *subsystem,
					 const struct weft_address *address);
struct weft_listener *weft_listener_lookup(const struct weft_subsystem *subsystem,
					   const struct weft_address *address, struct weft_error *error);

void weft_ports_visit(void (*visit)(const struct weft_port *port, void *arg), void *arg);

/* Any port that has the ID gets this one's in exchange. False if there is none at that address. */
bool weft_port_renumber(const struct weft_address *address, uint16_t id);

int weft_check_secure_channel(const struct weft_address *address, bool secure, struct weft_error *error);

/* Discovery answers on every port. */
bool weft_subsystem_listens_on(const struct weft_subsystem *subsystem, const struct weft_address *address);
void weft_subsystem_drop_listeners(struct weft_subsystem *subsystem, const char *reason);
