/*
 * The reservation commands. Those that change a namespace's reservations take turns on the admin reactor,
 * with the operator's revocations. Each makes a new state, which goes to the ptpl_file or to the other
 * gateways before it takes effect.
 */
#include "target/subsystem/reservation/reservation.h"

#include <errno.h>

#include "target/admin/admin.h"
#include "target/subsystem/access.h"
#include "target/subsystem/reservation/record.h"
#include "util/iov.h"
#include "util/log.h"

static struct weft_request *current_command(const struct weft_reservations *reservations)
{
	return weft_list_first(&reservations->commands, struct weft_request, link);
}

static const struct weft_host_identity *sender_of(const struct weft_request *request)
{
	return &request->queue->admin.binding.ctrlr->identity;
}

/* NULL for the operator. */
static const struct weft_host_identity *current_sender(const struct weft_reservations *reservations)
{
	return reservations->revocation ? NULL : sender_of(current_command(reservations));
}

/* A revocation has its own error in place of the status. */
static void answer(struct weft_reservations *reservations, uint16_t status)
{
	struct weft_revocation *revocation = reservations->revocation;

	free(reservations->proposed);
	reservations->proposed = NULL;
	weft_access_barrier_free(reservations->barrier);
	reservations->barrier = NULL;
	reservations->revocation = NULL;
	if (revocation) {
		weft_list_remove(&revocation->link);
		if (revocation->is_abandoned && revocation->error.code)
			weft_log(WEFT_LOG_ERROR, "revoking reservations on %s: %s",
				 reservations->ns->description, revocation->error.text);
		if (revocation->is_abandoned)
			free(revocation);
		return;
	}

	struct weft_request *request = current_command(reservations);

	weft_list_remove(&request->link);
	weft_admin_finish(request, status);
}

static void run_changes(struct weft_reservations *reservations);

static void aborted(struct weft_reservations *reservations)
{
	answer(reservations, WEFT_NVME_SUCCESS);
	run_changes(reservations);
}

static uint16_t take_effect(struct weft_reservations *reservations)
{
	weft_reservations_replace(reservations, reservations->proposed, &reservations->effects,
				  current_sender(reservations), reservations->barrier, aborted);
	reservations->proposed = NULL;
	reservations->barrier = NULL;
	return reservations->effects.aborts
		       ? weft_admin_keep(current_command(reservations), WEFT_WAIT_BARRIER)
		       : WEFT_NVME_SUCCESS;
}

static void write_on_worker(struct weft_job *job)
{
	struct weft_reservations *reservations = weft_container_of(job, struct weft_reservations, job);

	reservations->write_error.code = weft_reservation_file_write(
		reservations->path,
		weft_reservation_is_kept(reservations->proposed) ? reservations->proposed
								 : weft_reservations_state(NULL),
		&reservations->owner, &reservations->write_error);
}

static void written(struct weft_job *job)
{
	struct weft_reservations *reservations = weft_container_of(job, struct weft_reservations, job);
	uint16_t status = WEFT_NVME_INTERNAL_ERROR;

	if (!reservations->write_error.code)
		status = take_effect(reservations);
	else if (reservations->revocation)
		weft_fail(&reservations->revocation->error, -EIO, "nothing was changed: %s",
			  reservations->write_error.text);
	else
		weft_log_limited(WEFT_LOG_ERROR, "failing a reservation command on %s: %s",
				 reservations->ns->description, reservations->write_error.text);
	if (status == WEFT_REQUEST_KEPT)
		return;
	answer(reservations, status);
	run_changes(reservations);
}

static bool copy_state(struct weft_reservations *reservations)
{
	free(reservations->proposed);
	reservations->proposed = weft_reservation_state_copy(weft_reservations_state(reservations));
	return reservations->proposed;
}

static bool must_be_written(const struct weft_reservations *reservations)
{
	return weft_reservation_is_kept(reservations->proposed) ||
	       weft_reservation_is_kept(weft_reservations_state(reservations));
}

static void start_writing(struct weft_reservations *reservations)
{
	reservations->owner = reservations->ns->opts.uuid;
	reservations->job = (struct weft_job){ .work_queue = &reservations->work_queue,
					       .reactor = weft_admin_reactor(),
					       .work = write_on_worker,
					       .done = written };
	weft_job_submit(&reservations->job);
}

static uint16_t make_new_state(struct weft_reservations *reservations, const struct weft_request *request)
{
	struct weft_reservation_command command = { request->cmd.opcode, request->cmd.cdw10,
						    .host = sender_of(request) };
	const struct weft_ns *ns = reservations->ns;

	if (weft_ctrlr_find_ns(request->queue->admin.binding.ctrlr, ns->opts.nsid) != ns)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	if (!copy_state(reservations))
		return WEFT_NVME_INTERNAL_ERROR;
	if (request->queue->admin.binding.qid == 0) {
		reservations->proposed->persists = request->cmd.cdw11 & 1;
		reservations->effects = (struct weft_reservation_effects){ 0 };
		return WEFT_NVME_SUCCESS;
	}
	weft_iov_read(request->iov, 0, &command.keys, WEFT_MIN(request->length, sizeof(command.keys)));
	return weft_reservation_apply(reservations->proposed, &command, &reservations->effects);
}

static uint16_t run_command(struct weft_reservations *reservations, struct weft_request *request)
{
	const struct weft_ns *ns = reservations->ns;
	uint16_t status = make_new_state(reservations, request);

	if (status != WEFT_NVME_SUCCESS)
		return status;
	if (reservations->effects.aborts &&
	    !(reservations->barrier = weft_access_barrier_create(ns->subsystem, ns, WEFT_ACCESS_PREEMPTED)))
		return WEFT_NVME_INTERNAL_ERROR;
	if (!must_be_written(reservations))
		return take_effect(reservations);
	if (!reservations->path[0]) {
		weft_log_limited(
			WEFT_LOG_WARNING,
			"host %s asked for reservations that outlast a restart on %s, which has no ptpl_file",
			sender_of(request)->nqn, ns->description);
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	}
	start_writing(reservations);
	return weft_admin_keep(request, WEFT_WAIT_WORKER);
}

/* Whether there is anything to do. If not, the revocation's error says whether that is a failure. */
static bool make_revoked_state(struct weft_reservations *reservations, struct weft_revocation *revocation)
{
	const struct weft_registrant_choice *choice = &revocation->choice;
	const struct weft_ns *ns = reservations->ns;

	if (weft_ns_find(ns->subsystem, ns->opts.nsid) != ns)
		weft_fail(&revocation->error, -ENOENT, "%s was removed meanwhile", ns->description);
	else if (!copy_state(reservations))
		weft_fail(&revocation->error, -ENOMEM, "no memory for the reservations");
	else if (weft_reservation_revoke(reservations->proposed, choice, &reservations->effects))
		return true;
	else if (choice->hostnqn[0])
		weft_fail(&revocation->error, -ENOENT,
			  "host %s is not registered on %s%s; nvmf_get_reservations lists those that are",
			  choice->hostnqn, ns->description, choice->by_id ? " with that hostid" : "");
	return false;
}

static uint16_t run_revocation(struct weft_reservations *reservations)
{
	if (!make_revoked_state(reservations, reservations->revocation))
		return WEFT_NVME_SUCCESS;
	if (!must_be_written(reservations))
		return take_effect(reservations);
	start_writing(reservations);
	return WEFT_REQUEST_KEPT;
}

/* ---- Turns among gateways ---- */

static bool is_report(const struct weft_request *request)
{
	return request->queue->admin.binding.qid && request->cmd.opcode == WEFT_NVME_RESERVATION_REPORT;
}

/* Whether there is a new state. */
static bool run_in_turn(struct weft_reservations *reservations)
{
	const struct weft_reservation_state *state = weft_reservations_state(reservations);

	reservations->turn_status = WEFT_NVME_SUCCESS;
	if (reservations->revocation)
		return make_revoked_state(reservations, reservations->revocation);

	struct weft_request *request = current_command(reservations);

	/* Its host may have sent it again through another gateway by now, and other commands after it. */
	if (request->queue->admin.closing)
		reservations->turn_status = WEFT_NVME_INTERNAL_PATH_ERROR;
	else if (is_report(request))
		reservations->turn_status = weft_reservation_report(reservations->ns, state, request);
	else if ((reservations->turn_status = make_new_state(reservations, request)) == WEFT_NVME_SUCCESS)
		return memcmp(state, reservations->proposed, sizeof(*state)) != 0 ||
		       memcmp(state, reservations->proposed, weft_reservation_state_size(state->count)) != 0;
	return false;
}

static void fail_turn(struct weft_reservations *reservations, uint16_t status, const char *reason)
{
	reservations->turn_status = status;
	if (reservations->revocation)
		weft_fail(&reservations->revocation->error, -EIO, "the change may not have been made: %s",
			  reason);
	else
		weft_log_limited(WEFT_LOG_ERROR, "failing a reservation command on %s: %s",
				 reservations->ns->description, reason);
}

static size_t propose(struct weft_export_turn *turn, void **record)
{
	struct weft_reservations *reservations = weft_container_of(turn, struct weft_reservations, turn);

	if (!run_in_turn(reservations))
		return 0;

	size_t size = weft_reservation_record_make(record, reservations->proposed, &reservations->effects,
						   current_sender(reservations));

	if (!size)
		fail_turn(reservations, WEFT_NVME_INTERNAL_ERROR, "there is no memory for it");
	return size;
}

static void turn_ended(struct weft_export_turn *turn, const struct weft_error *failure)
{
	struct weft_reservations *reservations = weft_container_of(turn, struct weft_reservations, turn);

	if (failure)
		fail_turn(reservations, WEFT_NVME_INTERNAL_PATH_ERROR, failure->text);
	answer(reservations, reservations->turn_status);
	run_changes(reservations);
}

static uint16_t ask_for_turn(struct weft_reservations *reservations)
{
	if (!reservations->revocation)
		weft_admin_keep(current_command(reservations), WEFT_WAIT_GATEWAYS);
	reservations->turn = (struct weft_export_turn){ propose, turn_ended };
	weft_export_take_turn(reservations->export, &reservations->turn);
	return WEFT_REQUEST_KEPT;
}

/* ---- The queue ---- */

static uint16_t run_next(struct weft_reservations *reservations)
{
	if (!weft_list_empty(&reservations->revocations)) {
		reservations->revocation =
			weft_list_first(&reservations->revocations, struct weft_revocation, link);
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that has been freed had left the list */
		reservations->revocation->has_begun = true;
	}
	if (reservations->export)
		return ask_for_turn(reservations);
	return reservations->revocation ? run_revocation(reservations)
					: run_command(reservations, current_command(reservations));
}

static bool is_idle(const struct weft_reservations *reservations)
{
	return weft_list_empty(&reservations->commands) && weft_list_empty(&reservations->revocations);
}

/* The namespace is held until none is left. */
static void run_changes(struct weft_reservations *reservations)
{
	while (!is_idle(reservations)) {
		uint16_t status = run_next(reservations);

		if (status == WEFT_REQUEST_KEPT)
			return;
		answer(reservations, status);
	}
	reservations->ns->subsystem->changing_reservations--;
	weft_ns_unhold(reservations->ns);
}

static struct weft_reservations *reservations_of(struct weft_ns *ns)
{
	return ns->reservations = ns->reservations ?: weft_reservations_create("");
}

static void take_turn(struct weft_ns *ns, struct weft_list *list, struct weft_list *link)
{
	bool was_idle = is_idle(ns->reservations);

	weft_list_append(list, link);
	if (was_idle) {
		ns->reservations->ns = ns;
		ns->holds++;
		ns->subsystem->changing_reservations++;
		run_changes(ns->reservations);
	}
}

static uint16_t enqueue(struct weft_ns *ns, struct weft_request *request)
{
	if (!reservations_of(ns))
		return WEFT_NVME_INTERNAL_ERROR;
	weft_admin_keep(request, WEFT_WAIT_RESERVATION);
	take_turn(ns, &ns->reservations->commands, &request->link);
	return WEFT_REQUEST_KEPT;
}

bool weft_revocation_submit(struct weft_ns *ns, struct weft_revocation *revocation)
{
	if (!reservations_of(ns))
		return false;
	take_turn(ns, &ns->reservations->revocations, &revocation->link);
	return true;
}

void weft_reservation_cancel(struct weft_request *request, uint16_t status)
{
	weft_list_remove(&request->link);
	weft_admin_end_cancelled(request, status);
}

uint16_t weft_cmd_reservation(struct weft_ctrlr *ctrlr, struct weft_request *request)
{
	struct weft_ns *ns = weft_ctrlr_find_ns(ctrlr, request->cmd.nsid);

	if (!ns)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	if (!weft_ns_has_reservations(ns))
		return WEFT_REFUSE(WEFT_NVME_INVALID_OPCODE);
	/* A gateway's own copy may show a preemption whose victim can still write through another. */
	if (is_report(request) && !weft_ns_is_shared(ns))
		return weft_reservation_report(ns, weft_reservations_state(ns->reservations), request);
	return enqueue(ns, request);
}

uint16_t weft_reservation_persistence_feature(struct weft_ctrlr *ctrlr, struct weft_request *request,
					      bool set)
{
	struct weft_ns *ns = weft_ctrlr_find_ns(ctrlr, request->cmd.nsid);

	if (!ns)
		return WEFT_REFUSE(WEFT_NVME_INVALID_NAMESPACE);
	if (!weft_ns_has_reservations(ns))
		return WEFT_REFUSE(WEFT_NVME_INVALID_FIELD);
	if (set)
		return enqueue(ns, request);
	request->result = weft_reservations_state(ns->reservations)->persists;
	return WEFT_NVME_SUCCESS;
}
