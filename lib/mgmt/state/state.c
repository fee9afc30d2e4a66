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
static bool had_state;

static int load(struct weft_config *config, struct weft_error *error)
{
	static const struct weft_keeper keeper = { weft_writer_note_change, weft_writer_commit,
						   weft_writer_rewrite,     weft_writer_pause,
						   weft_writer_check,       weft_retry_wake };
	const struct weft_object *failed;
	uint64_t generation;
	int exists = weft_state_load(&directory, &generation, error);

	if (exists < 0 || weft_writer_start(&directory, generation, error))
		return error->code;
	had_state = exists;
	weft_keeper = &keeper;
	weft_reservation_files_keep_in(directory.path);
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
