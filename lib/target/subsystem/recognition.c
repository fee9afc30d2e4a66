#include "target/subsystem/recognition.h"

#include <stdio.h>

#include "target/subsystem/access.h"

/* A controller's `recognition`. From DUE on, its I/O fails. These numbers cross in a handover. */
enum {
	SETTLED,
	SEEN_ABSENT, /* in the list of active NSIDs, so the host drops whatever it knew there */
	DUE,
	HAS_DESCRIPTORS,
	TOLD, /* by the time that the host asks again, it has dropped the old disk */
};

/* Saved states hold the result, so the rule never changes. */
void weft_recognition_start(struct weft_ctrlr *ctrlr)
{
	const struct weft_address_text address = weft_address_format(&ctrlr->listen_address);
	char name[WEFT_NQN_MAX + sizeof(address) + 16];
	int length =
		snprintf(name, sizeof(name), "%s %s %s %s", weft_trtype_name(ctrlr->listen_address.trtype),
			 address.traddr, address.trsvcid, ctrlr->hostnqn);

	weft_uuid_derive_in(&ctrlr->path, &ctrlr->info.hostid, name, (size_t)length);
	for (const struct weft_ns *ns = NULL; (ns = weft_ns_after(ctrlr->subsystem, ns ? ns->opts.nsid : 0));)
		weft_recognition_review(ctrlr, ns);
}

void weft_recognition_review(struct weft_ctrlr *ctrlr, const struct weft_ns *ns)
{
	uint8_t *state = &ctrlr->recognition[ns->opts.nsid - 1];

	if (!weft_masking_shows(ns, ctrlr->hostnqn))
		return;
	weft_nsid_show(ns->history, &ns->disk);
	if (!weft_nsid_may_mislead(ns->history, &ctrlr->path, &ns->disk))
		*state = SETTLED;
	else
		*state = *state == SEEN_ABSENT ? TOLD : DUE;
}

bool weft_recognition_is_due(const struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	return ctrlr->recognition[nsid - 1] >= DUE;
}

static void settle(struct weft_ctrlr *ctrlr, const struct weft_ns *ns)
{
	ctrlr->recognition[ns->opts.nsid - 1] = SETTLED;
	weft_nsid_identified(ns->history, &ctrlr->path, &ns->disk);
	weft_access_refresh(ctrlr, ns);
}

/* Linux takes the new disk on no path until the last has dropped the old one, and does not try again unasked.
 */
static void tell_other_paths(const struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	weft_list_for_each(other, &ctrlr->tenant->ctrlrs, struct weft_ctrlr, tenant_link) {
		if (other != ctrlr && !weft_recognition_is_due(other, nsid))
			weft_events_note_ns(&other->events, nsid);
	}
}

void weft_recognition_described(struct weft_ctrlr *ctrlr, const struct weft_ns *ns, bool by_descriptors)
{
	uint8_t *state = &ctrlr->recognition[ns->opts.nsid - 1];

	if (!ctrlr->has_identified)
		ctrlr->reads_descriptors_first = by_descriptors;
	ctrlr->has_identified = true;
	if (*state < DUE)
		return;
	if (!ctrlr->reads_descriptors_first) {
		if (!by_descriptors)
			settle(ctrlr, ns);
	} else if (*state == TOLD) {
		settle(ctrlr, ns);
		tell_other_paths(ctrlr, ns->opts.nsid);
	} else if (by_descriptors) {
		*state = HAS_DESCRIPTORS;
	} else if (*state == HAS_DESCRIPTORS) {
		*state = TOLD;
		weft_events_note_ns(&ctrlr->events, ns->opts.nsid);
	}
}

void weft_recognition_listed(struct weft_ctrlr *ctrlr, uint32_t above, const uint32_t *page, size_t size)
{
	uint32_t last = page[size - 1] ?: ctrlr->subsystem->highest_nsid;

	for (uint32_t nsid = above + 1; nsid <= last; nsid++) {
		if (*page == nsid)
			page++;
		else
			ctrlr->recognition[nsid - 1] = SEEN_ABSENT;
	}
}
