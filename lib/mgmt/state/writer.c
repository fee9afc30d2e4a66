#include "mgmt/state/writer.h"

#include <errno.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "mgmt/config/config.h"
#include "mgmt/model/change.h"
#include "mgmt/state/format.h"
#include "mgmt/state/known_nsids.h"
#include "mgmt/state/log.h"
#include "reactor/reactor.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/log.h"
#include "util/replace.h"
#include "util/thread.h"

#define RETRY_PERIOD_NS WEFT_NS_PER_SEC
#define STUCK_AFTER_NS (5 * WEFT_NS_PER_SEC)

enum {
	LOG_SIZE_BEFORE_ANY_FOLD = 256 << 10,
	LINE_OVERHEAD = 128, /* at most, with the header */
	SLICE_MS = 100,
	PATIENCE_AT_A_STOP_MS = 2000,
};

static const struct weft_directory *directory;

static struct {
	uint64_t generation;
	size_t state_size, log_size;
} files; /* the thread's own */

static struct {
	pthread_t thread;
	sem_t wakeup;
	bool is_running, is_stopping, is_paused;
	bool is_enabled; /* by the first commit: a configuration that fails to load must leave no state */
	struct weft_buffer changes; /* that no write has taken yet, as elements of an array */
	bool needs_fold;            /* the files lack more than those */
	bool has_changes_to_lose;   /* at a stop, unless they are written */
	uint64_t begun, ended;      /* writes */
	uint64_t began_ns;
	struct weft_error failure; /* of the last one */
} writer;

/* A call wakes the thread when it commits. Some changes have none, as when hotplug finds a drive. */
static void wake_unless_a_call_will(void)
{
	if (!weft_model_is_handling() || weft_model_restoring())
		sem_post(&writer.wakeup);
}

void weft_writer_note_change(const struct weft_object *object, const char *old_record)
{
	if (!writer.needs_fold)
		weft_state_put_change(&writer.changes, object, old_record);
	if (!writer.is_enabled)
		return;
	writer.has_changes_to_lose = true;
	wake_unless_a_call_will();
}

void weft_writer_rewrite(void)
{
	writer.needs_fold = true;
	writer.has_changes_to_lose |= writer.is_enabled;
}

void weft_writer_pause(bool is_paused)
{
	writer.is_paused = is_paused;
	if (!is_paused)
		sem_post(&writer.wakeup);
}

/* Hosts cause these too, and are not kept waiting for them. */
static void note_nsid_fact(const struct weft_nsid_fact *fact, void *arg)
{
	if (!writer.needs_fold)
		weft_known_nsids_put_change(&writer.changes, fact);
	wake_unless_a_call_will();
}

/* A fold costs no more than the appends before it did, and its result is never too large to be read. */
static bool fits_in_log(size_t size)
{
	size_t most = WEFT_MIN(WEFT_MAX(files.state_size, LOG_SIZE_BEFORE_ANY_FOLD),
			       WEFT_CONFIG_BYTES_MAX - files.state_size);

	return files.log_size + size + LINE_OVERHEAD <= most;
}

/* This and the next let go of the admin lock while they write. */
static bool append_changes(void)
{
	struct weft_buffer line = { 0 };

	weft_json_begin_array(&line, NULL);
	weft_buffer_move(&line, &writer.changes);
	weft_json_end_array(&line);
	weft_admin_unlock();

	bool has_worked =
		!line.failed && fits_in_log(line.size) &&
		weft_state_log_append(directory->log_path, files.generation, &files.log_size, &line) == 0;

	weft_buffer_clear(&line);
	weft_admin_lock();
	return has_worked;
}

static bool can_fold(void *arg)
{
	return !writer.is_paused || !weft_keeper;
}

static int fold(struct weft_error *error)
{
	struct weft_buffer whole = { 0 };
	int rc = 0;

	/* A pause may have begun while an append failed. */
	while (!weft_admin_wait(can_fold, NULL, SLICE_MS))
		;
	/* The process has given up on this thread, and has emptied the table. */
	if (!weft_keeper)
		return weft_fail(error, -ECANCELED, "the target is stopping");
	weft_buffer_clear(&writer.changes);
	writer.needs_fold = false;
	weft_state_put_all(&whole, ++files.generation);
	weft_admin_unlock();
	if (whole.failed || whole.size > WEFT_CONFIG_BYTES_MAX) {
		rc = weft_fail(error, -ENOMEM, "the state does not fit in memory, or in %d MiB",
			       WEFT_CONFIG_BYTES_MAX >> 20);
	} else if (weft_replace_file(directory->state_path, whole.data, whole.size)) {
		rc = weft_directory_fail_to("write in", directory->path, error);
	} else {
		unlink(directory->log_path); /* should it stay, its generation shows that it is stale */
		files.state_size = whole.size;
		files.log_size = 0;
	}
	weft_buffer_clear(&whole);
	weft_admin_lock();
	return rc;
}

static bool has_work(void)
{
	return writer.needs_fold || writer.changes.size || writer.changes.failed;
}

static void write_once(void)
{
	struct weft_error error = { 0 };

	writer.begun++;
	writer.began_ns = weft_system_clock_ns();
	if (weft_objects_check(&error) == 0 && (writer.needs_fold || !append_changes()))
		fold(&error);
	if (error.code && !writer.failure.code)
		weft_log(WEFT_LOG_ERROR, "%s; changes are refused until the state can be saved", error.text);
	else if (!error.code && writer.failure.code)
		weft_log(WEFT_LOG_NOTICE, "the state has been saved");
	writer.needs_fold |= error.code != 0;
	writer.has_changes_to_lose &= has_work();
	writer.failure = error;
	writer.ended++;
}

static void run(void *arg)
{
	weft_admin_lock();
	while (!writer.is_stopping) {
		uint64_t deadline_ns =
			writer.failure.code ? weft_system_clock_ns() + RETRY_PERIOD_NS : UINT64_MAX;

		weft_admin_sleep(&writer.wakeup, deadline_ns);
		if (writer.is_enabled && !writer.is_paused && has_work())
			write_once();
	}
	writer.is_enabled &= !writer.is_paused;
	if (writer.is_enabled && has_work())
		write_once();
	/* A log that cannot be folded now loses nothing. */
	if (writer.is_enabled && !writer.failure.code && files.log_size)
		fold(&(struct weft_error){ 0 });
	writer.is_running = false;
	weft_admin_unlock();
}

int weft_writer_start(const struct weft_directory *where, uint64_t generation, struct weft_error *error)
{
	directory = where;
	files.generation = generation;
	writer.needs_fold = true;
	sem_init(&writer.wakeup, 0, 0);
	weft_nsid_facts_observe(note_nsid_fact);

	int rc = weft_thread_start(&writer.thread, "weft_state", run, NULL);

	writer.is_running = rc == 0;
	return rc ? weft_fail(error, rc, "cannot start a thread: %s", strerror(-rc)) : 0;
}

static int fail_for_silence(struct weft_error *error)
{
	return weft_fail(error, -ETIMEDOUT, "the state directory %.400s does not answer", directory->path);
}

int weft_writer_check(struct weft_error *error)
{
	if (writer.begun > writer.ended && weft_system_clock_ns() - writer.began_ns > STUCK_AFTER_NS)
		return fail_for_silence(error);
	*error = writer.failure;
	return error->code ?: weft_objects_check(error);
}

void weft_writer_enable(void)
{
	writer.is_enabled = true;
	sem_post(&writer.wakeup);
}

static bool has_written(void *number)
{
	return writer.ended >= *(uint64_t *)number;
}

int weft_writer_commit(const struct weft_rpc_call *call, uint64_t timeout_ms, struct weft_error *error)
{
	/* All that a successor makes before its commit, the predecessor has saved. */
	if (weft_is_taking_over())
		return 0;

	/* Calls that come during one write share the next. */
	uint64_t number = writer.begun + has_work();

	weft_writer_enable();
	for (uint64_t waited_ms = 0; !weft_admin_wait(has_written, &number, SLICE_MS);) {
		waited_ms += SLICE_MS;
		if (waited_ms >= (weft_dispatch_is_stopping() ? PATIENCE_AT_A_STOP_MS : timeout_ms) ||
		    (call && weft_rpc_call_is_abandoned(call)))
			return writer.is_paused ? weft_fail(error, -EBUSY,
							    "a configuration file is still being applied")
						: fail_for_silence(error);
	}
	*error = writer.failure;
	return error->code ?: weft_objects_check(error);
}

int weft_writer_check_idle(struct weft_error *error)
{
	struct weft_error cause;

	if (weft_writer_check(&cause))
		return weft_fail(error, -EIO, "the state cannot be saved: %s", cause.text);
	if (writer.begun == writer.ended && !has_work())
		return 0;
	sem_post(&writer.wakeup);
	return weft_fail(error, -EAGAIN, "the state is still being written to %.400s", directory->path);
}

uint64_t weft_writer_generation(void)
{
	return files.generation;
}

void weft_writer_set_generation(uint64_t generation)
{
	files.generation = generation;
}

static bool has_ended(void *arg)
{
	return !writer.is_running;
}

int weft_writer_stop(uint64_t timeout_ms, struct weft_error *error)
{
	weft_nsid_facts_observe(NULL);
	if (!writer.is_running)
		return 0;
	writer.is_stopping = true;
	sem_post(&writer.wakeup);
	if (!weft_admin_wait(has_ended, NULL, timeout_ms))
		return fail_for_silence(error);
	pthread_join(writer.thread, NULL);
	weft_buffer_clear(&writer.changes);
	if (writer.failure.code && writer.has_changes_to_lose)
		return weft_fail(error, -EIO, "a change was never saved, and the next start will lack it: %s",
				 writer.failure.text);
	return 0;
}
