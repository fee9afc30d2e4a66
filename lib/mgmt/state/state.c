#include "mgmt/state/state.h"

#include <errno.h>

#include "mgmt/apply/apply.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/restore.h"
#include "mgmt/nvmf/reservation_files.h"
#include "mgmt/state/format.h"
#include "mgmt/state/retry.h"
#include "mgmt/state/writer.h"
#include "reactor/reactor.h"
#include "util/replace.h"

enum {
	PATIENCE_AT_THE_START_MS = 5000
};

static struct weft_directory directory;
static const char *inherited_path;
static bool had_state;

static int keep(uint64_t generation, struct weft_error *error)
{
	static const struct weft_keeper keeper = { weft_writer_note_change, weft_writer_commit,
						   weft_writer_rewrite,     weft_writer_pause,
						   weft_writer_check,       weft_retry_wake };

	if (weft_writer_start(&directory, generation, error))
		return error->code;
	weft_keeper = &keeper;
	weft_reservation_files_keep_in(directory.path);
	return 0;
}

static int load(struct weft_config *config, struct weft_error *error)
{
	const struct weft_object *failed;
	uint64_t generation;
	int exists = weft_state_load(&directory, &generation, error);

	if (exists < 0 || keep(generation, error))
		return error->code;
	had_state = exists;
	if (exists && config && weft_apply_at_start(config, error))
		return error->code;
	if ((failed = weft_restore_settings()))
		return weft_fail(error, -EINVAL, "%s: %s: %s", directory.state_path, failed->method->name,
				 weft_object_reason(failed));
	return exists;
}

int weft_state_open(const char *path, struct weft_config *config, struct weft_error *error)
{
	if (weft_directory_claim(&directory, path, error))
		return error->code;
	weft_keep_descriptor_for_saving();
	weft_admin_lock();

	int rc = load(config, error);

	weft_admin_unlock();
	return rc;
}

static int restore(struct weft_error *error)
{
	weft_retry_first();
	if (weft_dispatch_is_stopping())
		return weft_fail(error, -ECANCELED, "the target was stopped while it loaded its state");
	/* A state that is intact is served even if it cannot be written. A new one has identities to keep. */
	if (weft_writer_commit(NULL, had_state ? PATIENCE_AT_THE_START_MS : UINT64_MAX, error) && !had_state)
		return error->code;
	return weft_retry_start(error);
}

int weft_state_restore(struct weft_error *error)
{
	weft_admin_lock();

	int rc = restore(error);

	weft_admin_unlock();
	return rc;
}

int weft_state_close(uint64_t timeout_ms, struct weft_error *error)
{
	weft_admin_lock();

	bool have_attempts_ended = weft_retry_stop(timeout_ms);
	int rc = weft_writer_stop(timeout_ms, error);

	weft_keeper = NULL;
	weft_admin_unlock();
	return have_attempts_ended
		       ? rc
		       : weft_fail(error, -ETIMEDOUT, "a disk that the saved state names does not answer");
}

/* ---- For a handover ---- */

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	if (weft_keeper) {
		weft_note_put_text(out, "path", directory.path);
		weft_note_put_descriptor(out, "lock", directory.fd);
	}
	return 0;
}

static int check_idle(struct weft_error *error)
{
	return weft_keeper ? weft_writer_check_idle(error) : 0;
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "generation", weft_writer_generation());
}

void weft_state_inherit_in(const char *path)
{
	inherited_path = path;
}

/* Only a target with a state knows which identifiers it may save, or lets a lost disk wait. */
static int expect(struct weft_note description, struct weft_error *error)
{
	const char *path = weft_note_text(description, "path");

	if (!*path && !inherited_path)
		return 0;
	if (!*path)
		return weft_fail(error, -EINVAL,
				 "the running target has no --state-dir, and only a restart can give it one");
	if (!inherited_path || weft_directory_inherit(&directory, inherited_path,
						      weft_note_take_descriptor(description, "lock"), error))
		return weft_fail(error, -EINVAL,
				 "the running target has --state-dir %.400s: give the same, as only a "
				 "restart can change it",
				 path);
	weft_keep_descriptor_for_saving();
	return keep(0, error) ?: weft_retry_start(error);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_writer_set_generation(weft_note_number(state, "generation", INT64_MAX));
	return 0;
}

/* All is written anew, since this release may word a record otherwise. Nobody needs to wait for that. */
void weft_state_follow(void)
{
	if (!weft_keeper)
		return;
	weft_writer_enable();
	weft_retry_wake(true);
}

const struct weft_handover_part weft_state_handover = {
	.name = "state",
	.describe = describe,
	.check_ready = check_idle,
	.check_still = check_idle,
	.pack = pack,
	.expect = expect,
	.unpack = unpack,
};
