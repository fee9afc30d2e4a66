#include "target/subsystem/gateways.h"

#include <errno.h>

#include "handover/inheritance.h"
#include "target/subsystem/access.h"
#include "target/subsystem/reservation/record.h"
#include "target/subsystem/reservation/reservation.h"

#define SHUT_OUT "this gateway is shut out of the Ceph cluster, and has yet to rejoin"

struct weft_exports *weft_gateways_announce(const struct weft_subsystem *subsystem,
					    const struct weft_ns_opts *opts, uint32_t nsid,
					    struct weft_error *error)
{
	struct weft_export_identity identity = {
		.bdev_uuid = weft_bdev_get_info(opts->bdev)->uuid,
		.uuid = opts->uuid,
		.nsid = nsid,
		.min_cntlid = subsystem->opts.min_cntlid,
		.max_cntlid = subsystem->opts.max_cntlid,
	};

	memcpy(identity.subnqn, subsystem->nqn, strlen(subsystem->nqn));
	memcpy(identity.nguid, opts->nguid, sizeof(identity.nguid));
	memcpy(identity.eui64, opts->eui64, sizeof(identity.eui64));
	return weft_exports_open(opts->bdev, &identity, error);
}

/* ---- Being shut out ---- */

/* Their commands are old, and their view of the reservations is too. */
static void drop_hosts(struct weft_export_user *user)
{
	const struct weft_ns *ns = weft_container_of(user, struct weft_ns, export_user);

	weft_list_for_each(ctrlr, &ns->subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (weft_ctrlr_find_ns(ctrlr, ns->opts.nsid) == ns)
			weft_ctrlr_end(ctrlr, SHUT_OUT);
	}
}

static bool is_shut_out(const struct weft_ns *ns)
{
	for (unsigned i = 0; ns->exports && i < ns->exports->count; i++) {
		if (ns->exports->items[i]->is_shut_out)
			return true;
	}
	return false;
}

const char *weft_gateways_obstacle(const struct weft_subsystem *subsystem, const char *hostnqn)
{
	for (const struct weft_ns *ns = NULL; (ns = weft_ns_after(subsystem, ns ? ns->opts.nsid : 0));) {
		if (is_shut_out(ns) && weft_masking_shows(ns, hostnqn))
			return SHUT_OUT;
	}
	return NULL;
}

/* ---- Adopting reservations ---- */

static void settle(struct weft_ns *ns)
{
	weft_export_settle(ns->exports->items[0]);
	weft_ns_unhold(ns);
}

static void aborted(struct weft_reservations *reservations)
{
	settle(reservations->ns);
}

void weft_gateways_note_drained(struct weft_ns *ns)
{
	if (ns->settles_when_drained)
		settle(ns);
}

static int adopt(struct weft_export_user *user, const void *bytes, size_t size, struct weft_error *error)
{
	static const struct weft_reservation_record none;
	struct weft_ns *ns = weft_container_of(user, struct weft_ns, export_user);
	const struct weft_reservation_record *record = bytes ?: &none;
	const char *fault = bytes ? weft_reservation_record_fault(bytes, size) : NULL;

	if (fault)
		return weft_fail(error, -EILSEQ, "%s", fault);

	/* A predecessor has given the notices and made the abort. */
	const struct weft_reservation_effects effects =
		weft_reservation_record_effects(weft_is_taking_over() ? &none : record);
	bool aborts = effects.aborts && weft_ns_find(ns->subsystem, ns->opts.nsid) == ns;
	struct weft_reservation_state *state =
		bytes ? weft_reservation_state_copy(weft_reservation_record_state(record)) : NULL;
	struct weft_access_barrier *barrier =
		aborts ? weft_access_barrier_create(ns->subsystem, ns, WEFT_ACCESS_PREEMPTED) : NULL;

	if ((bytes && !state) || (aborts && !barrier)) {
		free(state);
		weft_access_barrier_free(barrier);
		return weft_fail(error, -ENOMEM, "there is no memory for it");
	}
	weft_reservations_replace(ns->reservations, state, &effects, &record->sender, barrier, aborted);
	/* Its removal has cancelled every command, but the victim's may not have ended. */
	ns->settles_when_drained = effects.aborts && weft_ns_is_retiring(ns) && ns->removal.parts_left;
	if (!aborts && !ns->settles_when_drained)
		return 0;
	ns->holds++;
	return -EINPROGRESS;
}

int weft_gateways_attach(struct weft_ns *ns, struct weft_error *error)
{
	const struct weft_exports *exports = ns->exports;

	ns->export_user.shut_out = drop_hosts;
	/* On several images, a gateway could be fenced from one and go on writing to another. */
	if (exports->count == 1 && exports->items[0]->has_record) {
		ns->reservations = weft_reservations_create("");
		if (!ns->reservations)
			return weft_fail(error, -ENOMEM, "no memory for a namespace");
		ns->reservations->ns = ns;
		ns->reservations->export = exports->items[0];
		ns->export_user.adopt = adopt;
	}
	for (unsigned i = 0; i < exports->count; i++) {
		if (weft_export_attach(exports->items[i], &ns->export_user, error))
			return error->code;
	}
	return 0;
}
