#include "mgmt/state/state.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "bdev/loss.h"
#include "mgmt/save.h"
#include "mgmt/state/directory.h"
#include "mgmt/state/waiting.h"
#include "rpc/write.h"
#include "util/log.h"
#include "weft/reactor.h"

enum {
	RETRY_PERIOD_S = 1
};

static struct {
	/* Admin context: */
	bool is_kept;
	bool is_closed;
	uint64_t snapshots;
	cJSON *before_loss;
	bool has_lost_track; /* of something that went, so that a snapshot would forget it */

	bool has_retrier;
	pthread_t retrier;
	sem_t wakeup;
} state;

bool weft_state_is_kept(void)
{
	return state.is_kept;
}

bool weft_state_reservations_path(char path[PATH_MAX], const char *nqn, const struct weft_uuid *uuid)
{
	if (state.is_kept)
		weft_directory_reservations_path(path, nqn, uuid);
	return state.is_kept;
}

bool weft_state_owns(const char *path)
{
	return state.is_kept && weft_directory_holds_reservations(path);
}

static int commit(struct weft_error *error)
{
	struct weft_buffer snapshot = { .failed = state.has_lost_track };
	uint64_t number = ++state.snapshots;

	if (state.is_closed)
		return weft_fail(error, -ECANCELED, "the target is stopping");
	weft_json_begin_object(&snapshot, NULL);
	weft_json_put_uint(&snapshot, WEFT_STATE_VERSION_KEY, WEFT_STATE_VERSION);
	weft_json_begin_array(&snapshot, "subsystems");
	weft_save_sections(&snapshot);
	weft_waiting_save(&snapshot);
	weft_json_end_array(&snapshot);
	weft_json_end_object(&snapshot);
	weft_admin_unlock();

	int rc = weft_directory_write(&snapshot, number, error);

	weft_admin_lock();
	return rc;
}

void weft_state_handle(struct weft_rpc_call *call)
{
	struct weft_error cause;
	int way = weft_waiting_make_way(call, &call->error);

	if (way < 0) {
		weft_rpc_call_refuse(call, way, strerror(-way));
		return;
	}
	/* The handler finds nothing to remove if the object was only waiting. */
	if (!weft_rpc_call_handle(call) && way > 0 && call->error.code != -ETIMEDOUT &&
	    call->error.code != -EIO)
		call->code = 0;
	/* After a failure too: a removal that timed out still holds. */
	if (commit(&cause) == 0 || call->code)
		return;
	weft_fail(&call->error, cause.code,
		  "the change is in effect, but will not outlast a restart until a later one is saved: %s",
		  cause.text);
	weft_log(WEFT_LOG_ERROR, "%s: %s", call->method->name, call->error.text);
	weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
}

static cJSON *live_sections(void)
{
	struct weft_buffer text = { 0 };

	weft_json_begin_array(&text, NULL);
	weft_save_sections(&text);
	weft_json_end_array(&text);

	cJSON *sections = text.failed ? NULL : weft_json_parse(text.data, text.size);

	weft_buffer_clear(&text);
	return sections;
}

/* Whatever a loss takes with it, through any stack of bdevs, is the difference between two snapshots. */
static void watch_loss(bool is_over)
{
	cJSON *now = live_sections();

	if (!is_over) {
		state.before_loss = now;
		return;
	}
	if (state.before_loss && now)
		weft_waiting_add_lost(state.before_loss, now);
	else
		state.has_lost_track = true;
	cJSON_Delete(state.before_loss);
	cJSON_Delete(now);
	sem_post(&state.wakeup);
}

static void *retry(void *arg)
{
	pthread_setname_np(pthread_self(), "weft_state");
	weft_admin_lock();
	while (!state.is_closed) {
		bool is_idle = weft_waiting_is_empty();
		struct timespec deadline;

		weft_admin_unlock();
		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_sec += RETRY_PERIOD_S;
		if (is_idle)
			sem_wait(&state.wakeup);
		else
			sem_clockwait(&state.wakeup, CLOCK_MONOTONIC, &deadline);
		weft_admin_lock();
		if (!is_idle)
			weft_waiting_try_all();
	}
	weft_admin_unlock();
	return NULL;
}

/* Hotplug goes last, or it would take a drive that has come back before that gets its name. */
static int defer_runtime_calls(struct weft_config *config, bool is_hotplug, struct weft_error *error)
{
	weft_list_for_each_safe(call, &config->calls, struct weft_config_call, link) {
		if ((call->method->phases & WEFT_PHASE_STARTUP) ||
		    (call->method == &weft_method_bdev_nvme_set_hotplug) != is_hotplug)
			continue;
		if (weft_waiting_add(call->method, call->params, error))
			return error->code;
		weft_config_drop(config, call);
	}
	return 0;
}

int weft_state_open(const char *directory, struct weft_config **config, struct weft_error *error)
{
	struct weft_config *saved;
	int rc = 0;

	if (weft_directory_claim(directory, error) || weft_directory_read(&saved, error))
		return error->code;
	sem_init(&state.wakeup, 0, 0);
	weft_admin_lock();
	state.is_kept = true;
	weft_loss_watch(watch_loss);
	if (saved) {
		if (*config)
			weft_log(WEFT_LOG_NOTICE, "%s is not loaded, as %s holds a state", (*config)->path,
				 directory);
		weft_config_free(*config);
		*config = saved;
		rc = defer_runtime_calls(saved, false, error) ?: defer_runtime_calls(saved, true, error);
	}
	weft_admin_unlock();
	return rc;
}

int weft_state_restore(struct weft_error *error)
{
	weft_admin_lock();
	weft_waiting_try_all();

	int rc = weft_dispatch_is_stopping()
			 ? weft_fail(error, -ECANCELED, "the target was stopped while it loaded its state")
			 : commit(error);

	if (rc == 0 && (rc = pthread_create(&state.retrier, NULL, retry, NULL)))
		rc = weft_fail(error, -rc, "cannot start a thread: %s", strerror(rc));
	state.has_retrier = rc == 0;
	weft_admin_unlock();
	return rc;
}

void weft_state_close(void)
{
	weft_admin_lock();
	state.is_closed = true;
	weft_loss_watch(NULL);

	bool has_retrier = state.has_retrier;

	weft_admin_unlock();
	if (has_retrier) {
		sem_post(&state.wakeup);
		pthread_join(state.retrier, NULL);
	}
	weft_admin_lock();
	weft_waiting_clear();
	weft_admin_unlock();
}
