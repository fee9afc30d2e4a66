#include "target/subsystem/discovery.h"

#include "spec/rdma.h"
#include "target/queue/admin_request.h"
#include "target/subsystem/credentials.h"
#include "target/subsystem/ctrlr.h"
#include "target/subsystem/discovery_scope.h"
#include "util/iov.h"
#include "util/log.h"

static uint64_t generation;

static bool has_referral(const struct weft_discovery_scope *scope, const struct weft_referral *referral)
{
	return !referral->scope.name || strcmp(referral->scope.name, scope->name ?: "") == 0;
}

/* Of a referral, or else of a subsystem: for the hosts that it allows, or only for `hostnqn`. */
struct change {
	const struct weft_subsystem *subsystem;
	const char *hostnqn;
	const struct weft_referral *referral;
};

static bool concerns(const struct change *change, const struct weft_ctrlr *ctrlr)
{
	const struct weft_discovery_scope *scope = weft_discovery_scope_at(&ctrlr->listen_address);

	if (change->referral)
		return has_referral(scope, change->referral);
	if (scope->name && !weft_subsystem_listens_on(change->subsystem, &ctrlr->listen_address))
		return false;
	return change->hostnqn ? strcmp(ctrlr->hostnqn, change->hostnqn) == 0
			       : weft_subsystem_allows_host(change->subsystem, ctrlr->hostnqn);
}

static void announce(const struct change *change)
{
	const struct weft_subsystem *discovery = weft_subsystem_find(WEFT_DISCOVERY_NQN);

	if (change->subsystem && weft_list_empty(&change->subsystem->listeners))
		return;
	generation++;
	if (!discovery)
		return;
	weft_list_for_each(ctrlr, &discovery->ctrlrs, struct weft_ctrlr, link) {
		if (concerns(change, ctrlr))
			weft_events_raise(&ctrlr->events, WEFT_NVME_NOTICE_DISCOVERY_BIT);
	}
}

void weft_discovery_subsystem_changed(const struct weft_subsystem *subsystem)
{
	announce(&(struct change){ subsystem });
}

void weft_discovery_host_changed(const struct weft_subsystem *subsystem, const char *hostnqn)
{
	if (!subsystem->opts.allow_any_host)
		announce(&(struct change){ subsystem, hostnqn });
}

void weft_discovery_host_keys_changed(const struct weft_subsystem *subsystem, const char *hostnqn)
{
	announce(&(struct change){ subsystem, hostnqn });
}

void weft_discovery_referral_changed(const struct weft_referral *referral)
{
	announce(&(struct change){ .referral = referral });
}

uint64_t weft_discovery_generation(void)
{
	return generation;
}

void weft_discovery_go_on_from(uint64_t earlier_generation, bool has_changed)
{
	generation = earlier_generation;
	if (has_changed)
		weft_discovery_referral_changed(&(struct weft_referral){ 0 }); /* which is in every scope */
}

/* The address by which the host on `queue` can reach the port; false if there is none, or it is filtered. */
static bool reachable_at(const struct weft_port *port, const struct weft_queue *queue,
			 struct weft_address *address)
{
	const struct weft_address *local = &queue->local_address;
	unsigned filter = weft_context.opts.discovery_filter;

	*address = port->address;
	if (weft_address_is_wildcard(address)) {
		if (local->ip.any.sa_family != address->ip.any.sa_family)
			return false;
		address->ip = local->ip;
		weft_address_set_port(address, weft_address_port(&port->address));
	}
	return !((filter & WEFT_DISCOVERY_MATCH_TRANSPORT && address->trtype != local->trtype) ||
		 (filter & WEFT_DISCOVERY_MATCH_ADDRESS && !weft_address_same_ip(address, local)) ||
		 (filter & WEFT_DISCOVERY_MATCH_PORT &&
		  weft_address_port(address) != weft_address_port(local)));
}

static void describe(const struct weft_referral *way, struct weft_nvmf_discovery_entry *entry)
{
	const struct weft_address *address = &way->address;
	struct weft_address_text text = weft_address_format(address);
	bool is_tcp = address->trtype == WEFT_TRTYPE_TCP;

	*entry = (struct weft_nvmf_discovery_entry){
		.trtype = is_tcp ? WEFT_NVMF_TRTYPE_TCP : WEFT_NVMF_TRTYPE_RDMA,
		.adrfam =
			address->ip.any.sa_family == AF_INET ? WEFT_NVMF_ADRFAM_IPV4 : WEFT_NVMF_ADRFAM_IPV6,
		.subtype = strcmp(way->subnqn, WEFT_DISCOVERY_NQN) == 0 ? WEFT_NVMF_SUBTYPE_REFERRAL
									: WEFT_NVMF_SUBTYPE_NVM,
		.treq = way->secure ? WEFT_NVMF_TREQ_SECURITY_REQUIRED : WEFT_NVMF_TREQ_SECURITY_NOT_REQUIRED,
		.portid = UINT16_MAX,
		.cntlid = WEFT_NVMF_CNTLID_DYNAMIC,
		.asqsz = WEFT_NVMF_ADMIN_QUEUE_MIN,
	};
	if (is_tcp) {
		entry->tsas[0] = way->secure ? WEFT_NVMF_SECTYPE_TLS13 : 0;
		/* nvme-cli 2.3 takes "not required" for an offer of TLS, and then insists on that. */
		if (!way->secure)
			entry->treq = WEFT_NVMF_TREQ_SECURITY_NOT_SPECIFIED;
	} else {
		entry->tsas[0] = WEFT_RDMA_QPTYPE_RELIABLE_CONNECTED;
		entry->tsas[1] = WEFT_RDMA_PRTYPE_UNSPECIFIED;
		entry->tsas[2] = WEFT_RDMA_CMS_IP;
	}
	text.traddr[strcspn(text.traddr, "%")] = '\0'; /* our interface's name means nothing to the host */
	weft_pad_text(entry->traddr, sizeof(entry->traddr), text.traddr);
	weft_pad_text(entry->trsvcid, sizeof(entry->trsvcid), text.trsvcid);
	memcpy(entry->subnqn, way->subnqn, strlen(way->subnqn));
}

static void describe_own(const struct weft_subsystem *subsystem, const struct weft_port *port,
			 const struct weft_address *address, struct weft_nvmf_discovery_entry *entry)
{
	describe(&(struct weft_referral){ *address, subsystem->nqn, port->secure }, entry);
	entry->portid = port->id;
	entry->asqsz = (uint16_t)port->transport->opts.max_aq_depth;
	if (weft_subsystem_is_discovery(subsystem)) {
		entry->subtype = WEFT_NVMF_SUBTYPE_CURRENT_DISCOVERY;
		entry->eflags = WEFT_NVMF_EFLAGS_PERSISTENT_CONNECTIONS;
	}
}

/* The log is a header and entries of one size. Only the records that the read overlaps are built. */
struct window {
	struct weft_request *request;
	uint64_t offset;
};

enum {
	RECORD_SIZE = sizeof(struct weft_nvmf_discovery_entry)
};

static void copy_record(const struct window *window, uint64_t record, const void *bytes)
{
	uint64_t begin = record * RECORD_SIZE;
	uint64_t from = WEFT_MAX(begin, window->offset);
	uint64_t to = WEFT_MIN(begin + RECORD_SIZE, window->offset + window->request->length);

	weft_iov_write(window->request->iov, from - window->offset, (const char *)bytes + (from - begin),
		       to - from);
}

static struct weft_discovery_place top(const struct weft_queue *queue)
{
	return (struct weft_discovery_place){ .scope = weft_discovery_scope_at(&queue->listen_address),
					      .subsystem = weft_subsystem_next(NULL) };
}

static const struct weft_listener *next_listener(const struct weft_discovery_place *place)
{
	const struct weft_list *all = &place->subsystem->listeners;

	return weft_list_item_after(place->listener ? &place->listener->link : all, all,
				    offsetof(struct weft_listener, link));
}

static bool is_by_concatenation(const struct weft_discovery_place *place, const char *hostnqn)
{
	return place->listener->port->secure &&
	       weft_credentials_only_concatenate(weft_subsystem_host_keys(place->subsystem, hostnqn));
}

/* A host hears of no listener that would refuse it, and of one that takes its psk only once it has proved a
 * key. */
static bool is_for_host(const struct weft_discovery_place *place, const char *hostnqn,
			const struct weft_queue *queue)
{
	if (!place->listener->port->secure)
		return !weft_credentials_need_tls(place->subsystem, hostnqn);
	if (is_by_concatenation(place, hostnqn))
		return true;
	return (weft_credentials_proved_by(queue) || weft_subsystem_is_discovery(place->subsystem)) &&
	       weft_credentials_of(place->subsystem, hostnqn, WEFT_PSK).count;
}

static bool is_in_scope(const struct weft_discovery_place *place, const struct weft_queue *queue)
{
	return !place->scope->name || weft_address_equal(&place->listener->address, &queue->listen_address);
}

/* To the next entry that the host may see. False if there is none. */
static bool advance(struct weft_discovery_place *place, const struct weft_ctrlr *ctrlr,
		    const struct weft_queue *queue)
{
	struct weft_address address;

	place->record++;
	while (place->subsystem) {
		if (place->listener || weft_subsystem_allows_host(place->subsystem, ctrlr->hostnqn))
			place->listener = next_listener(place);
		if (!place->listener)
			place->subsystem = weft_subsystem_next(place->subsystem);
		else if (is_in_scope(place, queue) && reachable_at(place->listener->port, queue, &address) &&
			 is_for_host(place, ctrlr->hostnqn, queue))
			return true;
	}
	do
		place->referral = weft_referral_next(place->referral);
	while (place->referral && !has_referral(place->scope, place->referral));
	return place->referral;
}

/* The host itself sees only a shorter log. */
static void explain_what_is_hidden(const struct weft_ctrlr *ctrlr, const struct weft_queue *queue)
{
	if (!weft_credentials_proved_by(queue) &&
	    weft_credentials_of(ctrlr->subsystem, ctrlr->hostnqn, WEFT_PSK).count)
		weft_log_limited(WEFT_LOG_NOTICE,
				 "discovery shows no secure listener to host %s at %s, which has not proved "
				 "its psk: let it discover over TLS, on any listener with secure_channel",
				 ctrlr->hostnqn, weft_address_format(&queue->peer_address).full);
}

static void count_entries(struct weft_ctrlr *ctrlr, const struct weft_queue *queue)
{
	struct weft_discovery_cursor *cursor = &ctrlr->discovery_cursor;

	*cursor = (struct weft_discovery_cursor){ .is_set = true,
						  .generation = generation,
						  .place = top(queue) };
	for (struct weft_discovery_place place = top(queue); advance(&place, ctrlr, queue);)
		cursor->entry_count++;
	explain_what_is_hidden(ctrlr, queue);
}

static void apply_scope(const struct weft_discovery_scope *scope, struct weft_nvmf_discovery_entry *entry)
{
	bool has_tls = entry->trtype == WEFT_NVMF_TRTYPE_TCP && entry->tsas[0];

	if (!scope->name)
		return;
	entry->portid = scope->port_id;
	entry->treq = has_tls ? entry->treq | (scope->treq & WEFT_NVMF_TREQ_NO_FLOW_CONTROL) : scope->treq;
	if (scope->unique_nqn && entry->subtype == WEFT_NVMF_SUBTYPE_CURRENT_DISCOVERY)
		strncpy(entry->subnqn, scope->unique_nqn, sizeof(entry->subnqn) - 1);
}

static void copy_entry(const struct window *window, const struct weft_discovery_place *place)
{
	struct weft_nvmf_discovery_entry entry;
	struct weft_address address;

	if (place->referral) {
		describe(place->referral, &entry);
	} else {
		reachable_at(place->listener->port, window->request->queue, &address);
		describe_own(place->subsystem, place->listener->port, &address, &entry);
		/* It is to begin in the clear. nvme-cli reads this as --concat, and "required" as --tls. */
		if (is_by_concatenation(place, window->request->queue->admin.binding.ctrlr->hostnqn))
			entry.treq = WEFT_NVMF_TREQ_SECURITY_NOT_REQUIRED;
	}
	apply_scope(place->referral ? &place->referral->scope : place->scope, &entry);
	copy_record(window, place->record, &entry);
}

/* False if the log has no such entry. */
static bool seek(struct weft_ctrlr *ctrlr, const struct weft_queue *queue, uint64_t record)
{
	struct weft_discovery_place *place = &ctrlr->discovery_cursor.place;
	bool exists = record <= ctrlr->discovery_cursor.entry_count;

	if (place->record > record)
		*place = top(queue);
	while (exists && place->record < record)
		exists = advance(place, ctrlr, queue);
	return exists;
}

void weft_discovery_read(struct weft_ctrlr *ctrlr, struct weft_request *request, uint64_t offset)
{
	const struct window window = { request, offset };
	struct weft_discovery_cursor *cursor = &ctrlr->discovery_cursor;

	if (!cursor->is_set || cursor->generation != generation)
		count_entries(ctrlr, request->queue);
	if (offset < RECORD_SIZE)
		copy_record(&window, 0,
			    &(struct weft_nvmf_discovery_header){ .genctr = generation,
								  .numrec = cursor->entry_count });
	for (uint64_t record = offset / RECORD_SIZE ?: 1;
	     record * RECORD_SIZE < offset + request->length && seek(ctrlr, request->queue, record); record++)
		copy_entry(&window, &cursor->place);
}
