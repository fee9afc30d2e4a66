#include "mgmt/nvmf/moves.h"

#include <errno.h>
#include <inttypes.h>

#include "mgmt/bdev/bdevs.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/nvmf/move_job.h"
#include "mgmt/nvmf/move_records.h"
#include "mgmt/nvmf/nvmf.h"
#include "rpc/write.h"
#include "util/log.h"

enum {
	RUNNING_MAX = 64,
	ENDED_MAX = 64,
	CHECK_PATIENCE_MS = 10000, /* after which a refusal comes as the move's failure */
	HOLD_TIMEOUT_MS = 20000,
	ENTRY_TIMEOUT_MS = 2000,
};

static struct moves {
	struct weft_list jobs;
	uint64_t last_id, ended[WEFT_MOVE_OUTCOMES];
} moves = { WEFT_LIST_INIT(moves.jobs) };

/* ---- The list ---- */

static bool is_in_use(const struct weft_move_job *job)
{
	return job->holds || job->has_thread;
}

/* A call that is waiting for it says why instead. */
static bool is_refused(const struct weft_move_job *job)
{
	return job->has_ended && !job->id;
}

static void forget_old_jobs(unsigned most)
{
	unsigned ended = 0;

	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link)
		ended += job->has_ended && job->id;
	weft_list_for_each_safe(job, &moves.jobs, struct weft_move_job, link) {
		if (is_in_use(job) || !(is_refused(job) || ended > most))
			continue;
		ended -= !is_refused(job);
		weft_list_remove(&job->link);
		free(job);
	}
}

static void note_end(struct weft_move_job *job)
{
	if (is_refused(job))
		return;
	moves.ended[job->outcome]++;
	if (job->outcome == WEFT_MOVE_COMPLETED)
		weft_log(WEFT_LOG_NOTICE, "namespace %" PRIu32 " of %s has moved from bdev %s to bdev %s",
			 job->nsid, job->nqn, job->source, job->destination);
	else if (!weft_dispatch_is_stopping())
		weft_log(job->outcome == WEFT_MOVE_CANCELLED ? WEFT_LOG_NOTICE : WEFT_LOG_WARNING,
			 "namespace %" PRIu32 " of %s has not moved from bdev %s to bdev %s: %s", job->nsid,
			 job->nqn, job->source, job->destination, job->reason.text);
	job->holds++;
	forget_old_jobs(ENDED_MAX);
	job->holds--;
}

static struct weft_move_job *find_running(const char *nqn, uint32_t nsid)
{
	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link) {
		if (!job->has_ended && job->nsid == nsid && strcmp(job->nqn, nqn) == 0)
			return job;
	}
	return NULL;
}

const char *weft_moves_destination(const char *nqn, uint32_t nsid)
{
	const struct weft_move_job *job = find_running(nqn, nsid);

	return job ? job->destination : NULL;
}

static unsigned count_threads(void)
{
	unsigned count = 0;

	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link)
		count += job->has_thread;
	return count;
}

void weft_moves_visit(void (*visit)(const struct weft_move_status *status, void *arg), void *arg)
{
	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link) {
		const struct weft_move_status status = weft_move_job_status(job);

		if (job->id)
			visit(&status, arg);
	}
}

uint64_t weft_moves_ended(enum weft_move_outcome outcome)
{
	return moves.ended[outcome];
}

int weft_moves_admit(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_add_ns *params)
{
	struct weft_unfinished_move found;

	if (weft_move_records_admit(call, params, &found))
		return call->error.code;

	struct weft_move_job *job = found.nqn[0] ? calloc(1, sizeof(*job)) : NULL;

	if (!job)
		return 0;
	*job = (struct weft_move_job){ .id = ++moves.last_id,
				       .nsid = found.nsid,
				       .total_bytes = found.total_bytes,
				       .done_bytes = found.has_moved ? found.total_bytes : 0,
				       .has_ended = true,
				       .outcome = found.has_moved ? WEFT_MOVE_COMPLETED
								  : WEFT_MOVE_INTERRUPTED };
	memcpy(job->nqn, found.nqn, sizeof(job->nqn));
	memcpy(job->source, found.source, sizeof(job->source));
	memcpy(job->destination, found.destination, sizeof(job->destination));
	if (!found.has_moved)
		weft_fail(&job->reason, -ECANCELED,
			  "the target stopped during the move, which nvmf_subsystem_move_ns starts again");
	weft_list_append(&moves.jobs, &job->link);
	note_end(job);
	return 0;
}

static bool have_threads_ended(void *arg)
{
	return count_threads() == 0;
}

void weft_moves_stop(uint64_t timeout_ms)
{
	if (!weft_admin_wait(have_threads_ended, NULL, timeout_ms))
		return;
	forget_old_jobs(0);
	weft_move_records_clear();
}

/* ---- A handover. A move is all in the state, since it may fail while the successor prepares. ---- */

static const struct weft_note_member totals[] = {
	WEFT_NOTE_MEMBER(NUMBER, "last_id", struct moves, last_id),
	WEFT_NOTE_MEMBER(NUMBER, "completed", struct moves, ended[WEFT_MOVE_COMPLETED]),
	WEFT_NOTE_MEMBER(NUMBER, "cancelled", struct moves, ended[WEFT_MOVE_CANCELLED]),
	WEFT_NOTE_MEMBER(NUMBER, "failed", struct moves, ended[WEFT_MOVE_FAILED]),
	WEFT_NOTE_MEMBER(NUMBER, "interrupted", struct moves, ended[WEFT_MOVE_INTERRUPTED]),
	{ 0 },
};

static int check_steady(struct weft_error *error)
{
	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link) {
		if (weft_move_job_check_steady(job, error))
			return error->code;
	}
	return 0;
}

static bool are_steady(void *error)
{
	return check_steady(error) == 0;
}

static int await_steady(uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_error obstacle;

	return are_steady(&obstacle) || weft_admin_wait(are_steady, &obstacle, timeout_ms)
		       ? 0
		       : (*error = obstacle).code;
}

/* A switch changes the configuration, so it must be over before that is described. */
static int hold(struct weft_error *error)
{
	weft_move_jobs_hold(true);
	return await_steady(HOLD_TIMEOUT_MS, error);
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_move_records_describe(out);
	return 0;
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_members(out, totals, &moves);
	weft_move_records_pack(out);
	weft_list_for_each(job, &moves.jobs, struct weft_move_job, link) {
		if (is_refused(job))
			continue;
		weft_note_begin(out, "move");
		weft_move_job_pack(out, job);
		weft_note_end(out);
	}
}

static void resume(void)
{
	weft_move_jobs_hold(false);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_get_members(state, totals, &moves);
	if (weft_move_records_inherit(state, error))
		return error->code;
	weft_note_for_each(note, state, "move") {
		struct weft_move_job *job = calloc(1, sizeof(*job));

		if (!job)
			return weft_fail(error, -ENOMEM, "no memory for a move");
		job->ended = note_end;
		weft_list_append(&moves.jobs, &job->link);
		if (weft_move_job_unpack(job, note, error))
			return error->code;
	}
	return await_steady(ENTRY_TIMEOUT_MS, error);
}

const struct weft_handover_part weft_moves_handover = {
	.name = "moves",
	.hold = hold,
	.describe = describe,
	.check_ready = check_steady,
	.check_still = check_steady,
	.pack = pack,
	.resume = resume,
	.expect = weft_move_records_inherit,
	.unpack = unpack,
};

/* ---- The methods ---- */

/* NULL if there is none, or if it is moving. */
static struct weft_ns *find_resting_ns(const char *nqn, uint32_t nsid, struct weft_error *error)
{
	const struct weft_subsystem *subsystem = weft_subsystem_lookup(nqn, error);
	struct weft_ns *ns = subsystem ? weft_ns_lookup(subsystem, nsid, error) : NULL;
	const struct weft_move_job *job = ns ? find_running(subsystem->nqn, nsid) : NULL;

	if (!job)
		return ns;
	weft_fail(error, -EBUSY,
		  "%s is moving to bdev %s: wait for that, or use nvmf_subsystem_cancel_move_ns",
		  ns->description, job->destination);
	return NULL;
}

static bool has_ended(void *job)
{
	return ((struct weft_move_job *)job)->has_ended;
}

static bool is_checked(void *job)
{
	return ((struct weft_move_job *)job)->has_begun || has_ended(job);
}

static int answer_when_checked(struct weft_rpc_call *call, struct weft_move_job *job)
{
	job->holds++;
	weft_dispatch_wait(call, is_checked, job, CHECK_PATIENCE_MS);
	job->holds--;
	if (job->has_ended && !job->has_begun) {
		call->error = job->reason;
		return call->error.code;
	}
	job->id = ++moves.last_id;
	if (job->has_ended)
		note_end(job);
	weft_json_put_uint(&call->result, NULL, job->id);
	return 0;
}

int weft_handle_nvmf_subsystem_move_ns(struct weft_rpc_call *call,
				       const struct weft_params_nvmf_subsystem_move_ns *params)
{
	struct weft_ns *ns = find_resting_ns(params->nqn, params->nsid, &call->error);
	struct weft_bdev *destination = ns ? weft_bdev_lookup(params->bdev_name, &call->error) : NULL;

	if (!destination)
		return call->error.code;
	if (count_threads() == RUNNING_MAX)
		return weft_fail(&call->error, -EBUSY,
				 "%d moves are running, which is the limit: wait for one to end",
				 RUNNING_MAX);

	struct weft_move_job *job = calloc(1, sizeof(*job));

	if (!job)
		return weft_fail(&call->error, -ENOMEM, "no memory for a move");
	job->overwrites = params->overwrite;
	job->ended = note_end;
	if (weft_move_job_start(job, ns, destination, &call->error)) {
		free(job);
		return call->error.code;
	}
	weft_list_append(&moves.jobs, &job->link);

	int rc = answer_when_checked(call, job);

	forget_old_jobs(ENDED_MAX);
	return rc;
}

int weft_handle_nvmf_subsystem_cancel_move_ns(struct weft_rpc_call *call,
					      const struct weft_params_nvmf_subsystem_cancel_move_ns *params)
{
	struct weft_move_job *job = find_running(params->nqn, params->nsid);

	if (!job)
		return weft_fail(
			&call->error, -ENOENT,
			"namespace %" PRIu32
			" of %.223s is not moving; nvmf_subsystem_get_moves says how recent moves ended",
			params->nsid, params->nqn);
	if (!weft_move_job_cancel(job))
		return weft_fail(
			&call->error, -EBUSY,
			"it is too late, as the namespace is switching to bdev %s: move it back afterwards",
			job->destination);
	job->holds++;

	bool is_over = weft_dispatch_wait(call, has_ended, job, params->timeout_ms);

	job->holds--;
	return is_over ? 0
		       : weft_fail(
				 &call->error, -ETIMEDOUT,
				 "the move is cancelled, but I/O that began earlier has not ended; check the "
				 "storage under bdev %s",
				 job->source);
}

struct listing {
	struct weft_buffer *out;
	const struct weft_params_nvmf_subsystem_get_moves *params;
};

static void put_move(const struct weft_move_status *status, void *arg)
{
	const struct listing *listing = arg;
	struct weft_buffer *out = listing->out;

	if ((listing->params->nqn && strcmp(listing->params->nqn, status->nqn) != 0) ||
	    (listing->params->nsid && listing->params->nsid != status->nsid))
		return;
	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "id", status->id);
	weft_json_put_string(out, "nqn", status->nqn);
	weft_json_put_uint(out, "nsid", status->nsid);
	weft_json_put_string(out, "source", status->source);
	weft_json_put_string(out, "destination", status->destination);
	weft_json_put_string(out, "state", status->state);
	weft_json_put_uint(out, "total_bytes", status->total_bytes);
	weft_json_put_uint(out, "done_bytes", status->done_bytes);
	weft_json_put_uint(
		out, "percent",
		(uint64_t)((unsigned __int128)status->done_bytes * 100 / (status->total_bytes ?: 1)));
	weft_json_put_uint(out, "seconds", status->seconds);
	if (status->seconds_left >= 0)
		weft_json_put_int(out, "seconds_left", status->seconds_left);
	if (status->reason)
		weft_json_put_string(out, "reason", status->reason);
	weft_json_end_object(out);
}

int weft_handle_nvmf_subsystem_get_moves(struct weft_rpc_call *call,
					 const struct weft_params_nvmf_subsystem_get_moves *params)
{
	weft_json_begin_array(&call->result, NULL);
	weft_moves_visit(put_move, &(struct listing){ &call->result, params });
	weft_json_end_array(&call->result);
	return 0;
}

int weft_handle_nvmf_subsystem_grow_ns(struct weft_rpc_call *call,
				       const struct weft_params_nvmf_subsystem_grow_ns *params)
{
	struct weft_ns *ns = find_resting_ns(params->nqn, params->nsid, &call->error);

	if (!ns)
		return call->error.code;
	if (ns->opts.num_blocks)
		weft_ns_grow(ns);
	return 0;
}

int weft_handle_nvmf_forget_move(struct weft_rpc_call *call,
				 const struct weft_params_nvmf_forget_move *params)
{
	struct weft_bdev *bdev = weft_bdev_lookup(params->bdev_name, &call->error);

	return bdev ? weft_move_records_forget(bdev, NULL, &call->error) : call->error.code;
}
