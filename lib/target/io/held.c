#include "target/io/held.h"

#include "target/io/io.h"
#include "target/io/memory.h"
#include "target/queue/admin_request.h"
#include "target/subsystem/ana.h"
#include "target/subsystem/late.h"
#include "util/log.h"

/* Linux resets a controller if a command takes 30 s, and without multipath sends it only six times. */
#define HOLD_NS (27 * WEFT_NS_PER_SEC)

struct absentee {
	struct weft_list link;
	struct weft_absence absence;
};

static struct {
	struct weft_list requests; /* oldest first */
	struct weft_timer timer;
	struct weft_list absentees;
	unsigned absentee_count;
} held = { .requests = WEFT_LIST_INIT(held.requests), .absentees = WEFT_LIST_INIT(held.absentees) };

static struct weft_ctrlr *ctrlr_of(const struct weft_request *request)
{
	return request->queue->admin.binding.ctrlr;
}

/* ---- Hosts that are better off without a controller ---- */

static void forget_absentees(bool all)
{
	weft_list_for_each_safe(each, &held.absentees, struct absentee, link) {
		const struct weft_absence *absence = &each->absence;

		if (!all &&
		    weft_context.opts.latecomers->group_of(absence->subnqn, absence->nsid, absence->hostnqn))
			continue;
		weft_list_remove(&each->link);
		held.absentee_count--;
		free(each);
	}
}

static bool is_absentee(const struct weft_subsystem *subsystem, const char *hostnqn)
{
	weft_list_for_each(each, &held.absentees, struct absentee, link) {
		if (strcmp(each->absence.hostnqn, hostnqn) == 0 &&
		    strcmp(each->absence.subnqn, subsystem->nqn) == 0)
			return true;
	}
	return false;
}

const char *weft_held_obstacle(const struct weft_subsystem *subsystem, const char *hostnqn)
{
	if (!weft_context.opts.latecomers)
		return NULL;
	forget_absentees(false);
	if (is_absentee(subsystem, hostnqn))
		return "it has I/O for a namespace that is late; see framework_get_waiting";
	return weft_context.opts.latecomers->obstacle(subsystem->nqn, hostnqn);
}

bool weft_held_add_absentee(const struct weft_absence *absence)
{
	struct absentee *absentee = held.absentee_count < WEFT_HOSTS_MAX ? malloc(sizeof(*absentee)) : NULL;

	if (!absentee)
		return false;
	absentee->absence = *absence;
	weft_list_append(&held.absentees, &absentee->link);
	held.absentee_count++;
	return true;
}

void weft_held_visit_absentees(void (*visit)(const struct weft_absence *absence, void *arg), void *arg)
{
	weft_list_for_each(each, &held.absentees, struct absentee, link)
		visit(&each->absence, arg);
}

/* Ends the controller, which cancels what is held for it. False if there is no room to remember the host. */
static bool send_away(struct weft_ctrlr *ctrlr, uint32_t nsid)
{
	struct weft_absence absence = { nsid };

	memcpy(absence.subnqn, ctrlr->subsystem->nqn, sizeof(absence.subnqn));
	memcpy(absence.hostnqn, ctrlr->hostnqn, sizeof(absence.hostnqn));
	if (!weft_held_add_absentee(&absence))
		return false;
	weft_log_limited(WEFT_LOG_WARNING, "host %s is disconnected from %s while namespace %u is late",
			 ctrlr->hostnqn, ctrlr->subsystem->nqn, nsid);
	weft_ctrlr_end(ctrlr, "it has I/O for a namespace that is late");
	return true;
}

/* Targets that share an NQN need ranges of their own, so the host may have a path that has the namespace. */
static bool may_have_other_targets(const struct weft_subsystem *subsystem)
{
	return subsystem->opts.min_cntlid > 1 || subsystem->opts.max_cntlid < WEFT_CNTLID_MAX;
}

/* ---- Holding ---- */

static void let_go(struct weft_request *request)
{
	weft_list_remove(&request->link);
	if (weft_list_empty(&held.requests))
		weft_timer_stop(weft_admin_reactor(), &held.timer);
}

void weft_held_cancel(struct weft_request *request, uint16_t status)
{
	let_go(request);
	weft_admin_end_cancelled(request, status);
}

static void expire(struct weft_timer *timer)
{
	uint64_t now_ns = weft_reactor_now_ns(weft_admin_reactor());

	while (!weft_list_empty(&held.requests)) {
		struct weft_request *request = weft_list_first(&held.requests, struct weft_request, link);
		uint64_t due_ns = request->arrived_ns + HOLD_NS;

		if (due_ns > now_ns) {
			weft_timer_start(weft_admin_reactor(), timer, due_ns - now_ns, expire);
			return;
		}
		/* Linux without multipath asks for events only once it has seen such a command end. */
		if (ctrlr_of(request)->events.enabled || !send_away(ctrlr_of(request), request->cmd.nsid))
			weft_held_cancel(request, WEFT_NVME_INTERNAL_PATH_ERROR);
	}
}

static void hold(struct weft_request *request)
{
	weft_list_append(&held.requests, &request->link);
	weft_admin_keep(request, WEFT_WAIT_NAMESPACE);
	if (!weft_timer_running(&held.timer))
		weft_timer_start(weft_admin_reactor(), &held.timer, 0, expire);
}

static void start_again(struct weft_msg *msg)
{
	struct weft_request *request = weft_container_of(msg, struct weft_request, admin.msg);
	uint32_t serial = request->admin.ns_serial;
	struct weft_ns *ns = NULL;

	if (request->cancel_status) {
		weft_request_end_cancelled(request, request->cancel_status);
		return;
	}

	uint16_t status = weft_io_parse_again(request, &ns);

	/* It has gone again on the way here, and the host's next try finds out whether for good. */
	if (!ns || ns->serial != serial)
		status = WEFT_NVME_INTERNAL_PATH_ERROR;
	if (status)
		weft_request_complete(request, status);
	else
		weft_request_go_on(request, ns);
}

static void send_back(struct weft_request *request, const struct weft_ns *ns)
{
	request->admin.ns_serial = ns->serial;
	weft_admin_send_home(request, WEFT_NVME_SUCCESS, start_again);
}

static void decide(struct weft_msg *msg)
{
	struct weft_request *request = weft_container_of(msg, struct weft_request, admin.msg);

	if (request->queue->admin.closing) {
		weft_admin_end_cancelled(request, WEFT_NVME_ABORTED_QUEUE_DELETED);
		return;
	}

	struct weft_ctrlr *ctrlr = ctrlr_of(request);
	const struct weft_ns *ns = weft_ctrlr_find_ns(ctrlr, request->cmd.nsid);
	uint32_t nsid = request->cmd.nsid, group = weft_late_group(ctrlr, nsid);

	if (ns) {
		send_back(request, ns);
	} else if (!group) {
		weft_admin_finish(request, WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE));
	} else if (ctrlr->has_read_ana_log && weft_ana_group_is_empty(ctrlr->subsystem, group)) {
		weft_admin_finish(request, WEFT_NVME_ANA_UNREACHABLE);
	} else {
		hold(request);
		if (may_have_other_targets(ctrlr->subsystem))
			send_away(ctrlr, nsid);
	}
}

WEFT_COLD void weft_held_submit(struct weft_request *request, const void *data)
{
	/* Its partner cannot wait with it, so the host is left to send both again. */
	if (request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK) {
		weft_request_complete(request, WEFT_NVME_INVALID_NAMESPACE);
		return;
	}
	if (data && !weft_request_use_heap(request, data)) {
		weft_request_complete(request, WEFT_NVME_INTERNAL_ERROR);
		return;
	}
	request->is_io = false;
	request->waiting_for = WEFT_WAIT_ADMIN;
	memset(&request->admin, 0, sizeof(request->admin));
	weft_reactor_post(weft_admin_reactor(), &request->admin.msg, decide);
}

/* ---- The end of the wait ---- */

static bool is_for(const struct weft_request *request, const struct weft_subsystem *subsystem, uint32_t nsid)
{
	return request->cmd.nsid == nsid && ctrlr_of(request)->subsystem == subsystem;
}

void weft_subsystem_ns_has_come(struct weft_subsystem *subsystem, uint32_t nsid)
{
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (subsystem->opts.ana_reporting && weft_ctrlr_find_ns(ctrlr, nsid))
			weft_events_raise(&ctrlr->events, WEFT_NVME_NOTICE_ANA_BIT);
	}
	weft_list_for_each_safe(request, &held.requests, struct weft_request, link) {
		const struct weft_ns *ns =
			is_for(request, subsystem, nsid) ? weft_ctrlr_find_ns(ctrlr_of(request), nsid) : NULL;

		if (ns) {
			let_go(request);
			send_back(request, ns);
		}
	}
	forget_absentees(false);
}

static bool is_of_host(const struct weft_ctrlr *ctrlr, const char *hostnqn)
{
	return !hostnqn || strcmp(ctrlr->hostnqn, hostnqn) == 0;
}

void weft_subsystem_give_up_ns(struct weft_subsystem *subsystem, uint32_t nsid, const char *hostnqn)
{
	subsystem->ana_changes++;
	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		if (is_of_host(ctrlr, hostnqn) && weft_late_group(ctrlr, nsid))
			weft_events_note_ns(&ctrlr->events, nsid);
	}
	weft_list_for_each_safe(request, &held.requests, struct weft_request, link) {
		if (is_for(request, subsystem, nsid) && is_of_host(ctrlr_of(request), hostnqn))
			weft_held_cancel(request, WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE));
	}
}

void weft_held_stop(void)
{
	forget_absentees(true);
}
