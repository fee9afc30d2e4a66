#include "bdev/nvme/path_thread.h"

#include <errno.h>

#include "bdev/nvme/disk.h"
#include "bdev/nvme/link.h"
#include "bdev/nvme/path.h"
#include "bdev/reopening.h"
#include "host/succession.h"
#include "util/log.h"
#include "util/thread.h"

#define TEND_PERIOD_NS (200 * WEFT_NS_PER_MS)
#define RETRY_DELAY_NS WEFT_NS_PER_SEC /* with no reconnect_delay_sec */
#define SCAN_RETRY_NS (2 * WEFT_NS_PER_SEC)
#define REOPEN_NS (5 * WEFT_NS_PER_SEC) /* for a target to notice that the predecessor has gone */
#define REOPEN_DELAY_NS (50 * WEFT_NS_PER_MS)
#define ANA_TIMEOUT_MIN_SEC 10
#define NEVER UINT64_MAX

struct path_thread {
	struct weft_nvme_path *path;
	const struct weft_nvme_recovery *recovery;
	const char *name;
	struct weft_host_trid_text where;
	struct weft_nvme_link *link; /* NULL while it is down */
	uint64_t connected_ns, lost_ns;
	bool is_inherited; /* as it was when it last went down */
	uint64_t scan_due_ns;
};

/* The admin lock. A process that has handed its paths over may let go of that before it exits. */
static void lock(void)
{
	weft_admin_lock();
	while (weft_nvme_is_packed())
		weft_admin_nap(TEND_PERIOD_NS / WEFT_NS_PER_US);
}

static bool is_asked(const struct path_thread *thread, unsigned requests)
{
	return thread->path->requests & requests;
}

static bool take(struct path_thread *thread, enum weft_nvme_request request)
{
	return is_asked(thread, request) && (atomic_fetch_and(&thread->path->requests, ~request) & request);
}

static void answer(struct weft_nvme_outcome *outcome, const struct weft_error *error)
{
	outcome->count++;
	outcome->error = *error;
}

/* Nobody is left waiting for a health log that cannot be read. */
static void announce_down(struct path_thread *thread, enum weft_nvme_path_state state)
{
	struct weft_error error;

	weft_fail(&error, -ENXIO, "%s is not connected", thread->where.full);
	lock();
	thread->path->link = NULL;
	thread->path->lost_ns = thread->lost_ns;
	thread->is_inherited = thread->path->transit.stage == WEFT_NVME_INHERITED;
	weft_nvme_path_set_state(thread->path, state);
	if (take(thread, WEFT_NVME_ASK_HEALTH))
		answer(&thread->path->health_read, &error);
	weft_admin_unlock();
}

static void lose_path(struct path_thread *thread)
{
	lock();
	weft_nvme_path_remove(thread->path, WEFT_REMOVAL_LOST);
	weft_admin_unlock();
}

/* ---- Connecting ---- */

/* Under the admin lock. From then on, whoever removes the path also cancels the attempt. */
static int begin_attempt(struct path_thread *thread, struct weft_error *error)
{
	struct weft_nvme_path *path = thread->path;

	if (is_asked(thread, WEFT_NVME_ASK_LEAVE) || weft_nvme_is_stopping())
		return weft_fail(error, -ECANCELED, "%s was detached meanwhile", thread->where.full);
	path->cancel = false;
	path->requests &= WEFT_NVME_ASK_HEALTH;
	weft_nvme_path_set_state(path, WEFT_NVME_PATH_CONNECTING);
	return 0;
}

/* Under the admin lock. */
static int adopt(struct path_thread *thread, const struct weft_nvme_scan *scan, struct weft_error *error)
{
	struct weft_nvme_path *path = thread->path;
	struct weft_nvme_ctrlr *ctrlr = path->ctrlr;
	bool is_inherited = path->transit.stage == WEFT_NVME_INHERITED;

	if (path->cancel || is_asked(thread, WEFT_NVME_ASK_LEAVE) ||
	    (is_inherited && path->transit.is_too_late))
		return weft_fail(error, -ECANCELED, "%s was detached meanwhile", thread->where.full);
	path->info.host = *weft_host_get_info(thread->link->host);
	path->granted_queues = weft_host_granted_queues(thread->link->host);
	if ((!path->accepted && weft_nvme_disks_check(path, scan, error)) ||
	    (is_inherited && weft_nvme_disks_recognize(path, scan, error)))
		return error->code;
	weft_nvme_path_accept(path);
	path->link = thread->link;
	ctrlr->ana_timeout_ns = WEFT_MAX(path->info.host.id.anatt, ANA_TIMEOUT_MIN_SEC) * WEFT_NS_PER_SEC;
	ctrlr->awaited_until_ns[path->slot] = NEVER;
	weft_nvme_path_set_state(path, WEFT_NVME_PATH_ENABLED);
	if (!is_inherited)
		weft_nvme_disks_update(path, scan);
	return 0;
}

static void disconnect(struct path_thread *thread, struct weft_error *reason)
{
	weft_nvme_link_close(thread->link, reason);
	thread->link = NULL;
}

static int scan_namespaces(struct path_thread *thread, struct weft_nvme_scan *scan, struct weft_error *error)
{
	int status = weft_nvme_scan_namespaces(thread->link->host, scan, error);

	thread->scan_due_ns = scan->incomplete ? weft_clock_ns() + SCAN_RETRY_NS : NEVER;
	return status;
}

static int start_using(struct path_thread *thread, struct weft_error *error)
{
	struct weft_error no_reason = { 0 };
	struct weft_nvme_scan scan;
	int status = scan_namespaces(thread, &scan, error);

	if (status == 0) {
		lock();
		status = adopt(thread, &scan, error);
		weft_admin_unlock();
	}
	free(scan.results);
	if (status == 0)
		weft_nvme_link_install(thread->link);
	else
		disconnect(thread, &no_reason);
	return status;
}

static int try_to_connect(struct path_thread *thread, struct weft_error *error)
{
	lock();

	int status = begin_attempt(thread, error);

	weft_admin_unlock();
	if (status)
		return status;
	thread->link = weft_nvme_link_open(thread->path, error);
	if (!thread->link || start_using(thread, error))
		return error->code;
	thread->connected_ns = weft_clock_ns();
	error->code = 0;
	return 0;
}

/* An attempt that was under way when a reset was asked for serves as that reset. */
static void report_attempt(struct path_thread *thread, const struct weft_error *error)
{
	lock();
	take(thread, WEFT_NVME_ASK_RESET);
	answer(&thread->path->connected, error);
	weft_admin_unlock();
}

/* ---- While it is up ---- */

static int refresh_disks(struct path_thread *thread, struct weft_error *error)
{
	struct weft_nvme_scan scan;
	int status = scan_namespaces(thread, &scan, error);

	if (status == 0) {
		lock();
		if (thread->path->transit.stage == WEFT_NVME_INHERITED)
			status = weft_nvme_disks_recognize(thread->path, &scan, error);
		else
			weft_nvme_disks_update(thread->path, &scan);
		weft_admin_unlock();
	}
	free(scan.results);
	return status;
}

static void read_health(struct path_thread *thread)
{
	struct weft_nvme_smart_log log = { 0 };
	struct weft_error error;

	error.code = weft_host_get_log(thread->link->host, WEFT_NVME_LOG_SMART, WEFT_NVME_NSID_ALL, &log,
				       sizeof(log), &error);
	if (error.code > 0)
		error.code = -EIO;
	lock();
	thread->path->health = log;
	answer(&thread->path->health_read, &error);
	weft_admin_unlock();
}

/* Whatever the answer, the queue's watchdog sees whether the command ends. */
static void abort_command(struct path_thread *thread)
{
	const struct weft_nvme_cmd cmd = { .opcode = WEFT_NVME_ABORT, .cdw10 = thread->path->to_abort };
	struct weft_error error;
	uint64_t result;

	weft_host_admin(thread->link->host, &cmd, NULL, 0, &result, &error);
}

static void probe(struct path_thread *thread)
{
	struct weft_nvme_transit *transit = &thread->path->transit;
	const struct weft_nvme_cmd cmd = { .opcode = WEFT_NVME_KEEP_ALIVE };
	unsigned asked = transit->probes_asked;
	struct weft_error error;

	if (weft_host_admin(thread->link->host, &cmd, NULL, 0, NULL, &error) >= 0)
		transit->probes_answered = asked;
}

static int tend(struct path_thread *thread, struct weft_error *error)
{
	int events = weft_host_tend(thread->link->host, error);

	if (events < 0)
		return events;
	if (events & WEFT_HOST_REMOVAL_REQUESTED) {
		weft_log(WEFT_LOG_NOTICE, "%s: detaching %s, as the kernel wants it back", thread->name,
			 thread->where.full);
		lose_path(thread);
		return 0;
	}
	if (events & WEFT_HOST_HEALTH_CHANGED)
		weft_log_limited(WEFT_LOG_WARNING,
				 "%s: %s reports a change in its health: see "
				 "bdev_nvme_get_controller_health_info",
				 thread->name, thread->where.full);
	if (take(thread, WEFT_NVME_ASK_ABORT))
		abort_command(thread);
	if (take(thread, WEFT_NVME_ASK_PROBE))
		probe(thread);
	if (take(thread, WEFT_NVME_ASK_HEALTH))
		read_health(thread);
	if (take(thread, WEFT_NVME_ASK_SCAN) || weft_clock_ns() >= thread->scan_due_ns ||
	    (events & (WEFT_HOST_NAMESPACES_CHANGED | WEFT_HOST_ANA_CHANGED)))
		return refresh_disks(thread, error);
	return 0;
}

/* Until the link must end. `reason` gets a code if it has failed, unless only a queue knows that. */
static void serve(struct path_thread *thread, struct weft_error *reason)
{
	uint64_t period_ns =
		WEFT_MIN(TEND_PERIOD_NS, weft_nvme_get_options()->keep_alive_timeout_ms * WEFT_NS_PER_MS / 4);

	while (!is_asked(thread, WEFT_NVME_ASK_LEAVE | WEFT_NVME_ASK_RESET | WEFT_NVME_ASK_RECOVER)) {
		if (tend(thread, reason))
			return;
		weft_sem_wait_until(&thread->path->wakeup, weft_clock_ns() + period_ns);
	}
	reason->code = 0;
	if (!is_asked(thread, WEFT_NVME_ASK_RECOVER))
		weft_nvme_link_drain(thread->link, reason);
}

/* ---- While it is down ---- */

/* `seconds` after `since_ns`, where 0 and -1 mean never. */
static uint64_t deadline_after(uint64_t since_ns, int64_t seconds)
{
	return seconds > 0 ? since_ns + (uint64_t)seconds * WEFT_NS_PER_SEC : NEVER;
}

static bool is_gone(const struct path_thread *thread, const struct weft_error *error)
{
	return thread->path->info.opts.trid.is_pcie && (error->code == -ENODEV || error->code == -ENOENT);
}

static void pause_until(struct path_thread *thread, uint64_t until_ns)
{
	bool has_delay = thread->recovery->reconnect_delay_sec;

	announce_down(thread, has_delay ? WEFT_NVME_PATH_DELAYED : WEFT_NVME_PATH_FAILED);
	while (weft_clock_ns() < until_ns && !is_asked(thread, WEFT_NVME_ASK_LEAVE | WEFT_NVME_ASK_RESET))
		weft_sem_wait_until(&thread->path->wakeup, until_ns);
}

/* False if the path is to go, with `error` saying why unless that was asked for. */
static bool reconnect(struct path_thread *thread, struct weft_error *error)
{
	const struct weft_nvme_recovery *recovery = thread->recovery;
	uint64_t give_up_ns = deadline_after(thread->lost_ns, recovery->ctrlr_loss_timeout_sec);
	uint64_t delay_ns = WEFT_MAX(recovery->reconnect_delay_sec * WEFT_NS_PER_SEC, RETRY_DELAY_NS);

	/* A target that drops every connection at once must not keep us spinning. */
	pause_until(thread, thread->connected_ns + TEND_PERIOD_NS);
	while (!is_asked(thread, WEFT_NVME_ASK_LEAVE)) {
		int status = try_to_connect(thread, error);

		if (status && !recovery->ctrlr_loss_timeout_sec)
			thread->path->ctrlr->awaited_until_ns[thread->path->slot] = 0;
		report_attempt(thread, error);
		if (status == 0)
			return true;
		if (is_gone(thread, error) || weft_clock_ns() >= give_up_ns)
			return false;
		if (status != -ECANCELED)
			weft_log_limited(WEFT_LOG_INFO, "%s: cannot reconnect yet: %s", thread->name,
					 error->text);
		pause_until(thread, WEFT_MIN(weft_clock_ns() + delay_ns, give_up_ns));
	}
	return false;
}

/* Nothing tells a controller that has lost its power from one that has only lost its connection. */
static void report_loss(struct path_thread *thread, const struct weft_error *reason)
{
	weft_log_limited(WEFT_LOG_WARNING, "%s: lost %s: %s", thread->name, thread->where.full, reason->text);
	lock();
	weft_nvme_path_note_cache_loss(thread->path);
	weft_admin_unlock();
}

/* Past the loss timeout, I/O waits for the path's removal, or a host would use up its tries before that. */
static void begin_outage(struct path_thread *thread)
{
	thread->lost_ns = weft_clock_ns();
	thread->path->ctrlr->awaited_until_ns[thread->path->slot] =
		deadline_after(thread->lost_ns, thread->recovery->fast_io_fail_timeout_sec);
}

/* As reconnect(), and logs how that ended. */
static bool recover(struct path_thread *thread, struct weft_error *reason)
{
	if (!is_gone(thread, reason) && reconnect(thread, reason)) {
		weft_log_limited(WEFT_LOG_NOTICE, "%s: reconnected to %s", thread->name, thread->where.full);
		return true;
	}
	if (!is_asked(thread, WEFT_NVME_ASK_LEAVE))
		weft_log(WEFT_LOG_ERROR, "%s: gave up %s: %s", thread->name, thread->where.full,
			 reason->text);
	return false;
}

/* ---- After a predecessor ---- */

/* Its I/O waits meanwhile, whatever the options say. */
static bool reopen(struct path_thread *thread, struct weft_error *error)
{
	uint64_t began_ns = weft_clock_ns();

	while (try_to_connect(thread, error) && error->code != -ECANCELED && !is_gone(thread, error) &&
	       weft_clock_ns() < began_ns + REOPEN_NS)
		weft_sem_wait_until(&thread->path->wakeup, weft_clock_ns() + REOPEN_DELAY_NS);
	lock();
	weft_nvme_path_own(thread->path);
	weft_reopening_end();
	weft_admin_unlock();
	report_attempt(thread, error);
	if (thread->link) {
		weft_log_limited(WEFT_LOG_NOTICE, "%s: opened %s again in %.0f ms", thread->name,
				 thread->where.full, (double)(weft_clock_ns() - began_ns) / WEFT_NS_PER_MS);
		return true;
	}
	begin_outage(thread);
	report_loss(thread, error);
	return recover(thread, error);
}

/* For an inherited path that has no link. Says whether it has one, as the next two do. */
static bool follow_predecessor(struct path_thread *thread, struct weft_error *error)
{
	struct weft_nvme_path *path = thread->path;

	lock();
	while (path->transit.stage == WEFT_NVME_INHERITED)
		weft_admin_sleep(&path->wakeup, UINT64_MAX);

	bool was_up = path->transit.was_up;

	thread->lost_ns = path->transit.lost_ns;
	weft_admin_unlock();
	weft_fail(error, -ENOTCONN, "it was down before the upgrade");
	return was_up ? reopen(thread, error) : recover(thread, error);
}

/* ---- From first to last ---- */

static bool connect_first(struct path_thread *thread, struct weft_error *error)
{
	lock();

	const struct weft_nvme_path *path = thread->path;
	bool is_inherited = path->accepted;
	bool tries_now = !is_inherited || (!path->transit.is_too_late && weft_nvme_path_connects_early(path));

	weft_admin_unlock();
	if (tries_now && try_to_connect(thread, error) == 0) {
		weft_log(WEFT_LOG_NOTICE, "%s: attached %s", thread->name, thread->where.full);
		report_attempt(thread, error);
		return true;
	}
	if (is_inherited) {
		if (tries_now)
			report_attempt(thread, error);
		return follow_predecessor(thread, error);
	}
	if (thread->path->ctrlr->info.is_discovered && error->code != -ECANCELED)
		weft_log_limited(WEFT_LOG_WARNING, "%s: cannot attach %s yet: %s", thread->name,
				 thread->where.full, error->text);
	return false;
}

/* Ends the link first. */
static bool renew(struct path_thread *thread, struct weft_error *reason)
{
	begin_outage(thread);
	announce_down(thread, WEFT_NVME_PATH_CLOSING);
	/* Closing a dead drive can keep the kernel busy for a minute, and its I/O must not wait for that. */
	if (is_gone(thread, reason))
		lose_path(thread);
	disconnect(thread, reason);
	if (thread->is_inherited)
		return follow_predecessor(thread, reason);
	if (reason->code)
		report_loss(thread, reason);
	return recover(thread, reason);
}

static void run(void *arg)
{
	struct weft_nvme_path *path = arg;
	struct path_thread thread = { .path = path,
				      .recovery = &path->info.opts.recovery,
				      .name = path->ctrlr->info.name,
				      .where = weft_host_trid_format(&path->info.opts.trid) };
	struct weft_error error, reason;

	for (bool is_up = connect_first(&thread, &error); is_up; is_up = renew(&thread, &reason))
		serve(&thread, &reason);
	/* A failed attach is answered only now, so that the caller may try again at once. */
	lock();
	if (!path->accepted)
		answer(&path->connected, &error);
	weft_nvme_path_remove(path, WEFT_REMOVAL_LOST);
	weft_nvme_path_end(path);
	weft_admin_unlock();
}

int weft_nvme_path_thread_start(struct weft_nvme_path *path, struct weft_error *error)
{
	int status = weft_thread_start(NULL, "nvme_path", run, path);

	return status ? weft_fail(error, status, "cannot start a thread: %s", strerror(-status)) : 0;
}
