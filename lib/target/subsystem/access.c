#include "target/subsystem/access.h"

#include <errno.h>

#include "bdev/limits.h"
#include "bdev/rate_limiter.h"
#include "target/subsystem/ana.h"
#include "target/subsystem/recognition.h"
#include "target/subsystem/reservation/reservation.h"

/* A fenced gateway may take the new holder for a stranger, and hosts try no other path after a conflict. */
static uint16_t conflict_status(const struct weft_request *request)
{
	const struct weft_ns *ns = weft_ns_find(request->queue->binding.subsystem, request->cmd.nsid);

	if (ns && ns->exports && ns->reservations && !weft_export_is_current(ns->reservations->export))
		return WEFT_NVME_INTERNAL_PATH_ERROR;
	return WEFT_REFUSE(WEFT_NVME_RESERVATION_CONFLICT);
}

WEFT_COLD uint16_t weft_access_refusal(const struct weft_request *request, unsigned bars)
{
	if (bars & WEFT_ACCESS_HIDDEN)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	if (bars & WEFT_ACCESS_PATH_DOWN)
		return WEFT_NVME_ANA_UNREACHABLE;
	/* For good, or the host would send it again once it had identified the new disk. */
	if (bars & WEFT_ACCESS_UNRECOGNISED)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	if (bars & (WEFT_ACCESS_NO_READS | WEFT_ACCESS_NO_WRITES))
		return conflict_status(request);
	/* For good, or the host would send a write again that it was preempted to prevent. */
	if (bars & WEFT_ACCESS_PREEMPTED)
		return WEFT_REFUSE(WEFT_NVME_ABORTED_BY_PREEMPTION);
	return WEFT_REFUSE(WEFT_NVME_WRITE_PROTECTED);
}

bool weft_ctrlr_is_blind_to(const struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	return ctrlr->access[nsid - 1] & WEFT_ACCESS_HIDDEN;
}

struct weft_ns *weft_ctrlr_find_ns(const struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	struct weft_ns *ns = weft_ns_find(ctrlr->subsystem, nsid);

	return ns && !weft_ctrlr_is_blind_to(ctrlr, nsid) ? ns : NULL;
}

struct weft_ns *weft_ctrlr_ns_after(const struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	struct weft_ns *ns = weft_ns_after(ctrlr->subsystem, nsid);

	while (ns && weft_ctrlr_is_blind_to(ctrlr, ns->opts.nsid))
		ns = weft_ns_after(ctrlr->subsystem, ns->opts.nsid);
	return ns;
}

void weft_access_refresh(struct weft_ctrlr *ctrlr, const struct weft_ns *ns)
{
	unsigned access = weft_reservations_access(ns->reservations, ctrlr);

	if (!weft_masking_shows(ns, ctrlr->hostnqn))
		access |= WEFT_ACCESS_HIDDEN;
	if (weft_ana_state_for(ctrlr, ns->opts.ana_group) == WEFT_NVME_ANA_INACCESSIBLE)
		access |= WEFT_ACCESS_PATH_DOWN;
	if (weft_recognition_is_due(ctrlr, ns->opts.nsid))
		access |= WEFT_ACCESS_UNRECOGNISED;
	if (ns->opts.read_only)
		access |= WEFT_ACCESS_READ_ONLY;
	if (weft_rate_limiter_is_set(ctrlr->tenant->limiter) || weft_bdev_is_limited(ns->opts.bdev))
		access |= WEFT_ACCESS_LIMITED;
	ctrlr->access[ns->opts.nsid - 1] = (uint8_t)access;
}

void weft_access_refresh_ctrlr(struct weft_ctrlr *ctrlr)
{
	for (const struct weft_ns *ns = NULL; (ns = weft_ns_after(ctrlr->subsystem, ns ? ns->opts.nsid : 0));)
		weft_access_refresh(ctrlr, ns);
}

void weft_access_refresh_ns(const struct weft_ns *ns)
{
	/* Its NSID may be another's by now. */
	if (weft_ns_is_retiring(ns))
		return;
	weft_list_for_each(ctrlr, &ns->subsystem->ctrlrs, struct weft_ctrlr, link)
		weft_access_refresh(ctrlr, ns);
}

static bool is_named(const struct weft_access_barrier *barrier, const struct weft_request *request)
{
	const struct weft_ctrlr *ctrlr = request->queue->binding.ctrlr;
	uint32_t index = request->cmd.nsid - barrier->first_nsid;

	return index < barrier->nsid_count && barrier->serials[index] == request->io.ns_serial &&
	       (!barrier->listen_address.ip.any.sa_family ||
		weft_address_equal(&barrier->listen_address, &ctrlr->listen_address)) &&
	       (!barrier->hostnqn[0] || strcmp(barrier->hostnqn, ctrlr->hostnqn) == 0);
}

static uint16_t status_after_change(struct weft_barrier *base, struct weft_request *request)
{
	const struct weft_access_barrier *barrier =
		weft_container_of(base, struct weft_access_barrier, barrier);

	if (!is_named(barrier, request))
		return WEFT_NVME_SUCCESS;

	unsigned bars = weft_access_of(request) & request->barred_by;

	/* Remembered, since another change may lift the bar while the bdev still has the command. */
	if (bars & barrier->bars)
		request->was_barred |= bars;
	return request->was_barred & barrier->bars ? weft_access_refusal(request, request->was_barred)
						   : WEFT_NVME_SUCCESS;
}

static void passed(struct weft_barrier *base)
{
	struct weft_access_barrier *barrier = weft_container_of(base, struct weft_access_barrier, barrier);

	if (barrier->done)
		barrier->done(barrier->owner);
	barrier->subsystem->access_barriers--;
	weft_subsystem_unhold(barrier->subsystem);
	weft_access_barrier_free(barrier);
}

struct weft_access_barrier *weft_access_barrier_create(struct weft_subsystem *subsystem,
						       const struct weft_ns *ns, unsigned bars)
{
	uint32_t count = ns ? 1 : subsystem->highest_nsid;
	struct weft_access_barrier *barrier =
		calloc(1, sizeof(*barrier) + count * sizeof(barrier->serials[0]));

	if (!barrier)
		return NULL;
	barrier->bars = bars;
	barrier->barrier = (struct weft_barrier){ subsystem, status_after_change, .done = passed };
	barrier->subsystem = subsystem;
	barrier->first_nsid = ns ? ns->opts.nsid : 1;
	barrier->nsid_count = count;
	if (ns)
		weft_access_barrier_name(barrier, ns);
	if (weft_barrier_prepare(&barrier->barrier))
		return barrier;
	free(barrier);
	return NULL;
}

void weft_access_barrier_name(struct weft_access_barrier *barrier, const struct weft_ns *ns)
{
	barrier->serials[ns->opts.nsid - barrier->first_nsid] = ns->serial;
}

void weft_access_barrier_free(struct weft_access_barrier *barrier)
{
	if (barrier)
		free(barrier->barrier.parts);
	free(barrier);
}

void weft_access_barrier_start(struct weft_access_barrier *barrier)
{
	weft_subsystem_hold(barrier->subsystem);
	barrier->subsystem->access_barriers++;
	weft_barrier_start(&barrier->barrier);
}

static void set_flag(void *flag)
{
	*(bool *)flag = true;
}

static bool is_set(void *flag)
{
	return *(bool *)flag;
}

int weft_access_barrier_wait(struct weft_access_barrier *barrier, uint64_t timeout_ms,
			     struct weft_error *error)
{
	bool has_passed = false;

	if (!barrier)
		return weft_fail(
			error, -ENOMEM,
			"the change is made, but there is no memory to wait for earlier I/O: call again");
	barrier->done = set_flag;
	barrier->owner = &has_passed;
	weft_access_barrier_start(barrier);
	if (weft_admin_wait(is_set, &has_passed, timeout_ms))
		return 0;
	barrier->done = NULL;
	barrier->owner = NULL;
	return weft_fail_waiting(error, "the change is made", weft_barrier_waits(&barrier->barrier));
}
