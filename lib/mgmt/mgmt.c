/* The order in which things start and stop, and the methods that take part in it. */
#include "mgmt/mgmt.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "bdev/nvme/nvme.h"
#include "bdev/raid/array.h"
#include "bdev/rbd/rbd.h"
#include "bdev/volume/shallow_copy.h"
#include "crypto/keyring.h"
#include "handover/inheritance.h"
#include "mgmt/apply/applied.h"
#include "mgmt/apply/apply.h"
#include "mgmt/bdev/crypto_keys.h"
#include "mgmt/bdev/nvme.h"
#include "mgmt/compat/older.h"
#include "mgmt/handover/objects.h"
#include "mgmt/handover/rpc.h"
#include "mgmt/handover/settings.h"
#include "mgmt/handover/successor.h"
#include "mgmt/metrics/server.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/examine.h"
#include "mgmt/model/late.h"
#include "mgmt/model/restore.h"
#include "mgmt/nvmf/move_records.h"
#include "mgmt/nvmf/moves.h"
#include "mgmt/nvmf/nvmf.h"
#include "mgmt/state/retry.h"
#include "mgmt/state/state.h"
#include "util/log.h"
#include "util/record_directory.h"

enum {
	STOP_TIMEOUT_MS = 10000 /* for each of the server, the state, the target, the bdevs and the drives */
};

static struct state {
	struct weft_rpc_server *server;
	struct weft_config *config; /* until all of it has run */
	bool is_saved;
	uint64_t late_timeout_ns;
	/* Admin context: */
	bool target_started;
	bool ready;
	struct weft_error init_failure; /* of framework_start_init */
} state;

static int load_the_rest(struct weft_error *error)
{
	struct weft_config *config = state.config;

	state.config = NULL;
	weft_target_hold_hosts(true);
	if (config)
		weft_config_spare_claimed_bdevs(config);
	weft_admin_unlock();

	int rc = config ? weft_config_run(config, WEFT_PHASE_RUNTIME, error) : 0;

	if (rc == 0 && config) {
		weft_admin_lock();
		rc = weft_apply_note_loaded(config, error);
		weft_admin_unlock();
	}
	weft_config_free(config);
	if (rc == 0 && state.is_saved)
		rc = weft_state_restore(error);
	weft_admin_lock();
	/* After a failure they stay held until the exit. */
	if (rc < 0)
		return rc;
	weft_late_start(state.late_timeout_ns);
	weft_target_hold_hosts(false);
	if (weft_retry_settle(error))
		return error->code;
	weft_late_settle();
	weft_apply_open();
	return 0;
}

static int start_target(struct weft_error *error)
{
	int rc = weft_target_start(weft_nvmf_settings(), error);

	if (rc < 0)
		return rc;
	state.target_started = true;
	weft_dispatch_end_startup();
	return 0;
}

/* Under the admin lock, which this lets go of while it loads the configuration. */
static int end_startup(struct weft_error *error)
{
	int rc = start_target(error) ?: load_the_rest(error);

	state.ready = rc == 0;
	if (state.ready)
		weft_rpc_handover_allow(state.server);
	return rc;
}

int weft_handle_framework_start_init(struct weft_rpc_call *call)
{
	int rc = end_startup(&call->error);

	/* As it would have without --wait-for-rpc, the process ends. */
	if (rc < 0 && rc != -ECANCELED) {
		state.init_failure = call->error;
		kill(getpid(), SIGTERM);
	}
	return rc;
}

static bool is_ready(void *arg)
{
	return state.ready;
}

int weft_handle_framework_wait_init(struct weft_rpc_call *call)
{
	if (!weft_dispatch_wait(call, is_ready, NULL, UINT64_MAX))
		return weft_fail(&call->error, -ECANCELED, "the target stopped before it had started up");
	return 0;
}

int weft_handle_spdk_kill_instance(struct weft_rpc_call *call,
				   const struct weft_params_spdk_kill_instance *params)
{
	kill(getpid(), (int)params->sig_name);
	return 0;
}

static int configure(const struct weft_mgmt_opts *opts, struct weft_error *error)
{
	int rc = state.is_saved ? weft_state_open(opts->state_directory, state.config, error) : 0;

	if (rc > 0) {
		weft_config_free(state.config);
		state.config = NULL;
	}
	if (rc >= 0)
		rc = state.config ? weft_config_insist(state.config, error)
					    ?: weft_config_run(state.config, WEFT_PHASE_STARTUP, error)
				  : 0;
	if (rc < 0 || opts->wait_for_rpc)
		return rc;
	weft_admin_lock();
	rc = end_startup(error);
	weft_admin_unlock();
	return rc;
}

static void begin(const char *allowed_methods)
{
	weft_admin_lock();
	weft_dispatch_init(allowed_methods);
	weft_nvmf_reset_settings();
	weft_nvmf_forget_older_options();
	weft_model_start();
	weft_nvme_follow_paths(true);
	weft_admin_unlock();
}

static int inherit(struct weft_error *error)
{
	if (weft_take_over_expect(error) || weft_make_inherited_settings(error) || start_target(error) ||
	    weft_make_inherited_objects(error))
		return error->code;
	weft_late_inherit(state.late_timeout_ns);
	return weft_take_over_finish(error);
}

/* Nothing can fail once the predecessor has gone. */
static int take_over(const struct weft_mgmt_opts *opts, struct weft_error *error)
{
	weft_config_free(state.config);
	state.config = NULL;
	weft_state_inherit_in(opts->state_directory);
	weft_metrics_inherit_at(opts->metrics_address);
	weft_admin_lock();

	int rc = inherit(error);

	if (rc == 0) {
		weft_restore_log_summary();
		weft_objects_hold(false);
		weft_state_follow();
		weft_late_settle();
		weft_apply_open();
		state.ready = true;
		state.server = weft_rpc_handover_server();
		weft_rpc_server_set_flow(state.server, WEFT_RPC_FLOWING);
	}
	weft_admin_unlock();
	return rc;
}

int weft_mgmt_start(const struct weft_mgmt_opts *opts, struct weft_error *error)
{
	state = (struct state){ .config = opts->config,
				.is_saved = opts->state_directory,
				.late_timeout_ns = opts->late_timeout_ns };
	weft_record_directory_choose(opts->record_directory ?: opts->state_directory);
	if (weft_is_taking_over() && weft_record_directory_inherit(opts->record_directory, error))
		return error->code;
	if (weft_move_records_load(error))
		return error->code;
	begin(opts->allowed_methods);
	weft_apply_init(opts->config, opts->check_command);
	weft_nvmf_settings()->keep_reservations = state.is_saved;
	weft_nvmf_settings()->latecomers = state.is_saved ? &weft_latecomers : NULL;
	if (weft_is_taking_over())
		return take_over(opts, error);
	if (opts->socket_path) {
		state.server = weft_rpc_server_create(opts->socket_path, &weft_dispatch_service, error);
		if (!state.server)
			return error->code;
	}
	if (opts->metrics_address && weft_metrics_start(opts->metrics_address, error) < 0)
		return error->code;

	int rc = configure(opts, error);

	if (rc < 0 || !state.server)
		return rc;
	rc = weft_rpc_server_start(state.server, error);
	if (rc == 0)
		weft_log(WEFT_LOG_NOTICE, "answering RPCs on %s", opts->socket_path);
	return rc;
}

int weft_mgmt_check(struct weft_config *config, FILE *out, struct weft_error *error)
{
	state = (struct state){ 0 };
	begin(NULL);
	weft_nvmf_settings()->dry_run = true;
	weft_crypto_keys_begin_dry_run();
	weft_config_begin_dry_run(config);
	if (weft_config_run(config, WEFT_PHASE_STARTUP, error) ||
	    configure(&(struct weft_mgmt_opts){ 0 }, error) ||
	    weft_config_run(config, WEFT_PHASE_RUNTIME, error))
		return error->code;
	weft_config_end_dry_run(config);
	return (int)weft_config_list_problems(config, out);
}

void weft_mgmt_begin_stop(void)
{
	/* A handover may keep the lock until the process exits. */
	weft_dispatch_set_stopping(true);
	weft_admin_lock();
	weft_nvme_begin_stop();
	weft_rbd_begin_stop();
	weft_admin_unlock();
}

/* The caller hears of one failure, a timeout if there is any; the log gets the others. */
static void keep_worst(struct weft_error *worst, const struct weft_error *failure)
{
	bool replaces = worst->code == 0 || (failure->code == -ETIMEDOUT && worst->code != -ETIMEDOUT);

	if (worst->code)
		weft_log(WEFT_LOG_ERROR, "%s", replaces ? worst->text : failure->text);
	if (replaces)
		*worst = *failure;
}

/* Each step is taken whatever became of the last, so that one stuck disk leaves no other unflushed. */
int weft_mgmt_stop(struct weft_error *error)
{
	struct weft_error failure;

	error->code = 0;
	weft_mgmt_begin_stop();
	weft_metrics_stop();
	if (state.server && weft_rpc_server_destroy(state.server, STOP_TIMEOUT_MS, &failure) < 0)
		keep_worst(error, &failure);
	if (state.is_saved && weft_state_close(STOP_TIMEOUT_MS, &failure) < 0)
		keep_worst(error, &failure);
	weft_admin_lock();
	weft_nvme_follow_paths(false);
	weft_late_stop();
	weft_model_stop();
	weft_applied_clear();
	weft_config_free(state.config);
	state.config = NULL;
	if (state.init_failure.code)
		keep_worst(error, &state.init_failure);
	if (state.target_started && weft_target_stop(STOP_TIMEOUT_MS, &failure) < 0)
		keep_worst(error, &failure);
	if (weft_bdevs_stop(STOP_TIMEOUT_MS, &failure) < 0)
		keep_worst(error, &failure);
	if (error->code != -ETIMEDOUT) {
		weft_examine_await_end(STOP_TIMEOUT_MS);
		weft_arrays_await_end(STOP_TIMEOUT_MS);
		weft_shallow_copies_stop(STOP_TIMEOUT_MS);
		weft_moves_stop(STOP_TIMEOUT_MS);
	}
	if (weft_nvme_stop(STOP_TIMEOUT_MS, &failure) < 0)
		keep_worst(error, &failure);
	weft_rbd_stop();
	weft_crypto_keys_clear();
	weft_keyring_clear();
	weft_dispatch_set_stopping(false);
	weft_admin_unlock();
	return error->code;
}
