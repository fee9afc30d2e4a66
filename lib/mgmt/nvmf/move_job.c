#include "mgmt/nvmf/move_job.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/backend.h"
#include "bdev/null/null.h"
#include "bdev/raid/record.h"
#include "bdev/volume/store.h"
#include "handover/inheritance.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/trust.h"
#include "mgmt/nvmf/move_records.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	RETRY_MS = 1000,
	COMMIT_PATIENCE_MS = 5000,
	RELEASE_PATIENCE_MS = 2000, /* a destination that takes longer to be free must be hanging */
};

static bool are_held;

static const char *name_of(const struct weft_bdev *bdev)
{
	return weft_bdev_alias(bdev) ?: weft_bdev_get_info(bdev)->name;
}

static void close_destination(struct weft_move_job *job)
{
	if (job->user.description)
		weft_bdev_close(job->bdev);
	job->user.description = NULL;
}

static void end(struct weft_move_job *job, enum weft_move_outcome outcome)
{
	close_destination(job);
	job->has_ended = true;
	job->ended_ns = weft_system_clock_ns();
	job->outcome = outcome;
	job->ended(job);
}

/* ---- The checks ---- */

static void look_for_null(struct weft_bdev *bdev, void *found)
{
	if (!weft_bdev_visit_bases(bdev, look_for_null, found) && weft_null_get_opts(bdev))
		*(bool *)found = true;
}

static bool discards_data(struct weft_bdev *bdev)
{
	bool found = false;

	look_for_null(bdev, &found);
	return found;
}

static int check_signatures(struct weft_move_job *job, struct weft_error *error)
{
	enum weft_store_signature signature;
	struct weft_raid_record array;

	if (weft_store_probe(job->bdev, &signature, error))
		return error->code;

	int rc = signature == WEFT_SIGNATURE_NONE ? weft_raid_record_read(&array, job->bdev, error) : 0;

	if (rc == -EIO || rc == -ENOMEM)
		return rc;
	if (rc == -ENOENT)
		return 0;
	return weft_fail(error, -EEXIST,
			 "bdev %s bears %s, which the move would destroy: give overwrite if it may",
			 job->destination,
			 signature == WEFT_SIGNATURE_NONE ? "the superblock of an array" : "a volume store");
}

/* For after the lock has been let go. NULL if the move is off. */
static struct weft_ns *find_ns(const struct weft_move_job *job, struct weft_error *error)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(job->nqn);
	struct weft_ns *ns = subsystem ? weft_ns_find(subsystem, job->nsid) : NULL;

	if (ns && ns->serial == job->ns_serial && !job->has_ended && !weft_dispatch_is_stopping())
		return ns;
	weft_fail(error, -ENOENT, "the namespace was removed");
	return NULL;
}

static void target_ended(struct weft_ns_mover *mover, const char *failure)
{
	struct weft_move_job *job = weft_container_of(mover, struct weft_move_job, mover);

	weft_move_job_status(job);
	if (failure)
		weft_fail(&job->reason, -EIO, "%s", failure);
	else if (weft_ns_is_retiring(job->ns))
		weft_log(WEFT_LOG_WARNING, "%s was removed just as it had moved to bdev %s",
			 job->ns->description, job->destination);
	job->ns = NULL;
	job->move = NULL;
}

static int enter_target(struct weft_move_job *job, struct weft_ns *ns, struct weft_error *error)
{
	job->mover.ended = target_ended;
	job->move = weft_ns_start_move(ns, job->bdev, &job->mover, error);
	if (!job->move)
		return error->code;
	job->ns = ns;
	job->total_bytes = ns->blocks << ns->block_shift;
	job->has_begun = true;
	return 0;
}

static int begin(struct weft_move_job *job, struct weft_error *error)
{
	struct weft_ns *ns;

	if ((!job->overwrites && check_signatures(job, error)) || !find_ns(job, error) ||
	    weft_trust_withdraw(weft_bdev_get_info(job->bdev)->name, error) || !(ns = find_ns(job, error)))
		return error->code;
	if (!(job->record = weft_move_record_begin(ns, job->bdev)))
		return weft_fail(error, -ENOMEM, "no memory for a move");
	if (weft_move_record_save(job->record, error) || !(ns = find_ns(job, error)))
		return error->code;
	close_destination(job);
	if (enter_target(job, ns, error))
		return error->code;
	weft_log(WEFT_LOG_NOTICE, "%s is moving from bdev %s to bdev %s", ns->description, job->source,
		 job->destination);
	return 0;
}

/* ---- The switch ---- */

static bool is_out_of_target(void *job)
{
	return !((struct weft_move_job *)job)->move;
}

static bool is_ready(const struct weft_move_job *job)
{
	return job->move && weft_move_get_report(job->move).stage == WEFT_MOVE_READY &&
	       !weft_dispatch_is_stopping() && !are_held;
}

static bool is_ready_or_out(void *job)
{
	return is_out_of_target(job) || is_ready(job);
}

static bool is_stopping(void *arg)
{
	return weft_dispatch_is_stopping();
}

static void note_obstacle(struct weft_move_job *job, const struct weft_error *obstacle)
{
	if (job->is_going_back || (!job->move && !job->is_bound))
		return;
	if (strcmp(job->reason.text, obstacle->text) != 0)
		weft_log(WEFT_LOG_WARNING, "%s waits: %s", job->description, obstacle->text);
	job->reason = *obstacle;
}

static void refresh_limit(const struct weft_bdev *bdev)
{
	const struct weft_object_key key =
		weft_object_key(&weft_kind_bdev_limit, weft_bdev_get_info(bdev)->name);

	weft_model_refresh(&key);
}

static void refresh_namespace(const struct weft_move_job *job)
{
	const struct weft_object_key key = weft_namespace_key(job->nqn, job->nsid);

	weft_model_refresh(&key);
	if (weft_object_has_record(&key) && weft_fleeting_follow_move(weft_object_find(&key)))
		weft_model_refresh(&key);
}

/* Without letting go of the lock, so that the state takes all of it or none. */
static int bind_with_limits(struct weft_move_job *job, struct weft_error *error)
{
	struct weft_bdev *source = job->ns->opts.bdev;
	const struct weft_rate_limits own = *weft_bdev_get_limits(job->bdev);
	struct weft_rate_limits both = *weft_bdev_get_limits(source);

	for (enum weft_rate rate = 0; rate < WEFT_RATES; rate++) {
		if (own.per_second[rate])
			both.per_second[rate] =
				WEFT_MIN(both.per_second[rate] ?: UINT64_MAX, own.per_second[rate]);
	}
	if (weft_bdev_set_limits(job->bdev, &both, error))
		return error->code;
	job->is_bound = weft_ns_bind_move(job->ns);
	if (!job->is_bound)
		return weft_bdev_set_limits(job->bdev, &own, error);
	weft_bdev_set_limits(source, &(struct weft_rate_limits){ 0 }, error);
	refresh_limit(source);
	refresh_limit(job->bdev);
	refresh_namespace(job);
	return 0;
}

/* There is no way back afterwards, so it first makes sure that the choice can be stored. */
static int try_to_bind(struct weft_move_job *job, struct weft_move_record *record, struct weft_error *error)
{
	if (weft_keeper)
		weft_move_record_leave_to_state(record);
	if (weft_move_records_forget(job->bdev, record, error) || weft_move_record_save(record, error) ||
	    (weft_keeper && weft_keeper->check(error)) ||
	    weft_model_reserve(&(struct weft_rpc_call){ 0 }, error))
		return error->code;

	int rc = 0;

	if (is_ready(job) && weft_move_check(job->ns->opts.bdev, job->bdev, job->ns->blocks, error))
		weft_move_abort(job->move, error->text);
	else if (is_ready(job))
		rc = bind_with_limits(job, error);
	weft_model_end_reservation();
	return rc;
}

static void bind_when_ready(struct weft_move_job *job, struct weft_move_record *record)
{
	struct weft_error obstacle;

	while (job->move && !job->is_bound) {
		weft_admin_wait_until(is_ready_or_out, job);
		job->is_binding = is_ready(job);

		bool is_hindered = job->is_binding && try_to_bind(job, record, &obstacle);

		job->is_binding = false;
		if (is_hindered) {
			note_obstacle(job, &obstacle);
			weft_admin_wait(is_out_of_target, job, RETRY_MS);
		}
	}
}

static int commit_state(struct weft_move_record *record, struct weft_error *error)
{
	return weft_keeper ? weft_keeper->commit(NULL, COMMIT_PATIENCE_MS, error)
			   : weft_fail(error, -ECANCELED, "the target is stopping");
}

/* False if the target stops first. */
static bool insist(struct weft_move_job *job, struct weft_move_record *record,
		   int (*store)(struct weft_move_record *record, struct weft_error *error))
{
	struct weft_error obstacle;

	while (store(record, &obstacle)) {
		note_obstacle(job, &obstacle);
		if (weft_admin_wait(is_stopping, NULL, RETRY_MS))
			return false;
	}
	return true;
}

static enum weft_move_outcome complete(struct weft_move_job *job, struct weft_move_record *record)
{
	if (weft_keeper && !insist(job, record, commit_state))
		return WEFT_MOVE_INTERRUPTED;
	weft_move_record_end(record, WEFT_MOVED_ALL);
	if (!insist(job, record, weft_move_record_save))
		return WEFT_MOVE_INTERRUPTED;
	job->reason = (struct weft_error){ 0 };
	if (job->move)
		weft_move_finish(job->move);
	return WEFT_MOVE_COMPLETED;
}

static bool is_destination_free(void *job)
{
	const struct weft_bdev *bdev = weft_bdev_find(((struct weft_move_job *)job)->destination);

	return !bdev || !weft_bdev_is_open(bdev);
}

/* At a stop the record stays as it is, for the next start to report. */
static enum weft_move_outcome give_up(struct weft_move_job *job, struct weft_move_record *record)
{
	struct weft_error error;

	if (weft_dispatch_is_stopping())
		return WEFT_MOVE_INTERRUPTED;
	if (record) {
		weft_move_record_end(record, job->has_begun ? WEFT_MOVED_PART : WEFT_MOVED_NOTHING);
		if (weft_move_record_save(record, &error))
			weft_log(WEFT_LOG_WARNING, "%s", error.text);
	}
	if (job->has_begun)
		weft_admin_wait(is_destination_free, job, RELEASE_PATIENCE_MS);
	return job->is_going_back ? WEFT_MOVE_CANCELLED : WEFT_MOVE_FAILED;
}

static void see_through(struct weft_move_job *job)
{
	struct weft_move_record *record = job->record;

	bind_when_ready(job, record);

	enum weft_move_outcome outcome = job->is_bound ? complete(job, record) : give_up(job, record);

	if (record)
		weft_move_record_release(record);
	job->record = NULL;
	weft_admin_wait_until(is_out_of_target, job);
	if (!job->has_ended)
		end(job, outcome);
	job->has_thread = false;
}

static void run(void *arg)
{
	struct weft_move_job *job = arg;
	struct weft_error refusal;

	weft_admin_lock();
	if (begin(job, &refusal) && !job->has_ended)
		job->reason = refusal;
	close_destination(job);
	weft_bdev_release(job->bdev);
	see_through(job);
	weft_admin_unlock();
}

static int start_thread(struct weft_move_job *job, void (*body)(void *job), struct weft_error *error)
{
	int rc = weft_thread_start(NULL, "weft_move", body, job);

	job->has_thread = rc == 0;
	return rc ? weft_fail(error, -ENOMEM, "cannot start a thread: %s", strerror(-rc)) : 0;
}

/* ---- For other threads ---- */

static void destination_removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	struct weft_move_job *job = weft_container_of(user, struct weft_move_job, user);

	weft_fail(&job->reason, -ENODEV, "bdev %s was deleted or lost", job->destination);
	end(job, WEFT_MOVE_FAILED);
}

/* Its limits are for the namespace to keep. */
static void destination_limited(struct weft_bdev_user *user)
{
}

int weft_move_job_start(struct weft_move_job *job, struct weft_ns *ns, struct weft_bdev *destination,
			struct weft_error *error)
{
	if (destination == ns->opts.bdev)
		return weft_fail(error, -EINVAL, "%s is on bdev %s already", ns->description,
				 name_of(destination));
	if (weft_move_check(ns->opts.bdev, destination, ns->blocks, error))
		return error->code;
	if (discards_data(destination) && !discards_data(ns->opts.bdev))
		return weft_fail(error, -EINVAL,
				 "bdev %s would lose the data, as it is or stands on a null bdev",
				 name_of(destination));
	snprintf(job->nqn, sizeof(job->nqn), "%s", ns->subsystem->nqn);
	snprintf(job->source, sizeof(job->source), "%s", name_of(ns->opts.bdev));
	snprintf(job->destination, sizeof(job->destination), "%s", name_of(destination));
	snprintf(job->description, sizeof(job->description), "the move of %s", ns->description);
	job->nsid = ns->opts.nsid;
	job->ns_serial = ns->serial;
	job->total_bytes = ns->blocks << ns->block_shift;
	job->began_ns = weft_system_clock_ns();
	job->bdev = destination;
	job->user =
		(struct weft_bdev_user){ job->description, NULL, destination_removed, destination_limited };
	if (weft_bdev_open(destination, &job->user, error))
		return error->code;
	if (start_thread(job, run, error)) {
		close_destination(job);
		return error->code;
	}
	weft_bdev_hold(destination);
	return 0;
}

bool weft_move_job_cancel(struct weft_move_job *job)
{
	if (job->is_bound)
		return false;
	if (job->move) {
		job->is_going_back =
			weft_move_get_report(job->move).stage != WEFT_MOVE_LEAVING || job->is_going_back;
		weft_move_abort(job->move, "it was cancelled");
	} else if (!job->has_begun) {
		weft_fail(&job->reason, -ECANCELED, "it was cancelled");
		end(job, WEFT_MOVE_CANCELLED);
	}
	return true;
}

static const char *state_of(const struct weft_move_job *job, enum weft_move_stage stage)
{
	static const char *const outcomes[WEFT_MOVE_OUTCOMES] = { "completed", "cancelled", "failed",
								  "interrupted" };

	if (job->has_ended)
		return outcomes[job->outcome];
	if (job->is_bound)
		return "switching";
	if (job->is_going_back || (job->has_begun && stage == WEFT_MOVE_LEAVING))
		return "cancelling";
	return job->has_begun && stage != WEFT_MOVE_ENTERING ? "copying" : "preparing";
}

struct weft_move_status weft_move_job_status(struct weft_move_job *job)
{
	struct weft_move_report report = { .stage = WEFT_MOVE_LEAVING, .seconds_left = -1 };

	if (job->move) {
		report = weft_move_get_report(job->move);
		job->done_bytes = report.blocks_done << job->ns->block_shift;
	}
	return (struct weft_move_status){
		.id = job->id,
		.nqn = job->nqn,
		.nsid = job->nsid,
		.source = job->source,
		.destination = job->destination,
		.state = state_of(job, report.stage),
		.reason = job->reason.code ? job->reason.text : NULL,
		.is_running = !job->has_ended,
		.total_bytes = job->total_bytes,
		.done_bytes = job->done_bytes,
		.seconds = ((job->has_ended ? job->ended_ns : weft_system_clock_ns()) - job->began_ns) /
			   WEFT_NS_PER_SEC,
		.seconds_left = report.seconds_left,
	};
}

/* ---- A handover ---- */

#define OF_JOB(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_move_job, member)

static const struct weft_note_member fields[] = {
	OF_JOB(NUMBER, "id", id),
	OF_JOB(TEXT, "nqn", nqn),
	OF_JOB(NUMBER, "nsid", nsid),
	OF_JOB(TEXT, "source", source),
	OF_JOB(TEXT, "destination", destination),
	OF_JOB(TEXT, "description", description),
	OF_JOB(NUMBER, "total_bytes", total_bytes),
	OF_JOB(NUMBER, "done_bytes", done_bytes),
	OF_JOB(NUMBER, "began_ns", began_ns),
	OF_JOB(NUMBER, "ended_ns", ended_ns),
	OF_JOB(FLAG, "has_ended", has_ended),
	OF_JOB(NUMBER, "outcome", outcome),
	OF_JOB(NUMBER, "reason_code", reason.code),
	OF_JOB(TEXT, "reason", reason.text),
	{ 0 },
};

void weft_move_jobs_hold(bool is_on)
{
	are_held = is_on;
}

int weft_move_job_check_steady(struct weft_move_job *job, struct weft_error *error)
{
	enum weft_move_stage stage = job->move ? weft_move_get_report(job->move).stage : WEFT_MOVE_LEAVING;

	if (!job->has_thread ||
	    ((stage == WEFT_MOVE_COPYING || stage == WEFT_MOVE_READY) && !job->is_binding))
		return 0;
	return weft_fail(error, -EAGAIN, "%.280s from bdev %.100s to bdev %.100s is still %s%s%.200s",
			 job->description, job->source, job->destination,
			 job->has_ended    ? "waiting for a disk"
			 : job->is_binding ? "switching"
					   : state_of(job, stage),
			 job->reason.code ? ": " : "", job->reason.text);
}

void weft_move_job_pack(struct weft_parcel *out, const struct weft_move_job *job)
{
	weft_note_put_members(out, fields, job);
	if (job->has_ended)
		return;
	weft_note_put_text(out, "bdev", weft_bdev_get_info(job->bdev)->name);
	weft_move_record_pack(out, job->record);
	weft_note_begin(out, "mirror");
	weft_move_pack(out, job->move);
	weft_note_end(out);
}

static bool has_committed(void *arg)
{
	return !weft_is_taking_over();
}

static void run_inherited(void *job)
{
	weft_admin_lock();
	weft_admin_wait_until(has_committed, NULL);
	see_through(job);
	weft_admin_unlock();
}

int weft_move_job_unpack(struct weft_move_job *job, struct weft_note note, struct weft_error *error)
{
	weft_note_get_members(note, fields, job);
	if (job->outcome >= WEFT_MOVE_OUTCOMES || !job->id)
		return weft_fail(error, -EPROTO, "the state of a move is damaged");
	if (job->has_ended)
		return 0;

	const struct weft_subsystem *subsystem = weft_subsystem_find(job->nqn);
	struct weft_ns *ns = subsystem ? weft_ns_find(subsystem, job->nsid) : NULL;

	job->bdev = weft_bdev_find(weft_note_text(note, "bdev"));
	if (!ns || ns->move || !job->bdev)
		return weft_fail(error, -ENODEV, "%s lacks its namespace or bdev %s", job->description,
				 job->destination);
	job->ns_serial = ns->serial;
	job->record = weft_move_record_unpack(weft_note_child(note, "record"), error);
	if (!job->record || enter_target(job, ns, error) ||
	    weft_move_unpack(job->move, weft_note_child(note, "mirror"), error))
		return error->code;
	return start_thread(job, run_inherited, error);
}
