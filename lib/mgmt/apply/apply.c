#include "mgmt/apply/apply.h"

#include <errno.h>
#include <sys/stat.h>

#include "mgmt/apply/applied.h"
#include "mgmt/apply/carry_out.h"
#include "mgmt/apply/key_checks.h"
#include "mgmt/apply/naming.h"
#include "mgmt/apply/narrow.h"
#include "mgmt/apply/ports.h"
#include "mgmt/apply/report.h"
#include "mgmt/apply/trial.h"
#include "mgmt/apply/written_keys.h"
#include "mgmt/bdev/crypto_keys.h"
#include "mgmt/compat/read.h"
#include "mgmt/compat/upload.h"
#include "mgmt/model/change.h"
#include "mgmt/model/save.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/log.h"

static struct own_file {
	const char *path; /* of -c, or NULL */
	enum weft_config_mode mode;
	struct weft_uuid digest;   /* as it was when it was last read */
	struct weft_error problem; /* why it could not be applied then */
	char *const *check_command;
	bool is_open;
} own;

struct application {
	struct weft_declaration last, declaration;
	struct weft_plan plan;
};

void weft_apply_init(const struct weft_config *config, char *const *check_command)
{
	own = (struct own_file){ .check_command = check_command };
	weft_applied_clear();
	if (!config)
		return;
	own.path = config->path;
	own.mode = config->mode == WEFT_CONFIG_SKIP ? WEFT_CONFIG_SKIP : WEFT_CONFIG_STOP;
	own.digest = config->digest;
}

void weft_apply_open(void)
{
	own.is_open = true;
}

static int begin(struct application *application, struct weft_config *config, struct weft_error *error)
{
	weft_declaration_init(&application->last);
	weft_declaration_init(&application->declaration);
	application->plan = (struct weft_plan){ config, &application->last, &application->declaration };
	if (weft_applied_get(&application->last))
		weft_declare_config(&application->declaration, config, &application->last);
	else
		weft_config_keep(config, NULL);
	/* A declaration that lacks calls for this reason would seem to take objects away. */
	return config->lacks_memory
		       ? weft_fail(error, -ENOMEM, "there is no memory to apply %s", config->path)
		       : 0;
}

static void end(struct application *application)
{
	weft_plan_clear(&application->plan);
	weft_declaration_clear(&application->last);
	weft_declaration_clear(&application->declaration);
}

static bool make_plan(struct weft_plan *plan)
{
	return !plan->config->problem_count && weft_plan_make(plan) &&
	       (weft_plan_pass_on_key_checks(plan) || weft_config_keep(plan->config, NULL)) &&
	       (!own.check_command || weft_plan_try(plan, own.check_command)) && weft_plan_check_ports(plan);
}

static int remember(const char *name, const struct weft_declaration *declaration, struct weft_error *error)
{
	return weft_applied_set(name, declaration)
		       ? 0
		       : weft_fail(error, -ENOMEM, "%s is in effect, but there is no memory to remember it",
				   name);
}

/* What could not go yet is still the file's, so that a later plan removes it. */
static int remember_applied(struct application *application, struct weft_error *error)
{
	const struct weft_plan *plan = &application->plan;

	for (size_t i = 0; i < plan->count; i++) {
		const struct weft_step *step = plan->steps[i];

		if (step->fate == WEFT_FATE_KEPT)
			weft_declared_add(&application->declaration, step->kind, step->key,
					  &weft_declared_find(plan->last, step->key)->recipe);
	}
	weft_plan_log(plan);
	return remember(plan->config->path, &application->declaration, error);
}

int weft_apply_note_loaded(struct weft_config *config, struct weft_error *error)
{
	struct application application;

	/* It has loaded, so whatever cannot be declared is no reason to stop. */
	config->mode = WEFT_CONFIG_LIST;

	int rc =
		begin(&application, config, error) ?: remember(config->path, &application.declaration, error);

	end(&application);
	return rc;
}

/* ---- At a start ---- */

/* Such as the log's settings, which no state has. */
static void make_unsaved_calls(const struct weft_config *config)
{
	weft_list_for_each(written, &config->calls, struct weft_config_call, link) {
		struct weft_rpc_call call = { .method = written->method, .json_params = written->params };

		if (call.method->effect->action == WEFT_TRANSIENT &&
		    (call.method->phases & WEFT_PHASE_STARTUP) && weft_rpc_call_decode(&call))
			weft_dispatch_handle(&call);
		weft_rpc_call_release(&call);
	}
}

/* Calls may have undone any of it on purpose since it was loaded, and may have added any host that it lacks.
 */
static int take_as_applied(struct application *application, struct weft_error *error)
{
	weft_log(WEFT_LOG_NOTICE,
		 "%s is taken to be applied already, as the state does not say; edits count from now on",
		 own.path);
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->kind == &weft_kind_host &&
		    !weft_declared_find(&application->declaration, object->key))
			weft_log_limited(WEFT_LOG_WARNING,
					 "%s is in the state but not in %s: if that is a mistake, use "
					 "nvmf_subsystem_remove_host",
					 weft_object_label(object).text, own.path);
	}
	own.problem = application->plan.config->first_problem;
	if (own.problem.code)
		weft_log(WEFT_LOG_ERROR, "%s", own.problem.text);
	return remember(own.path, &application->declaration, error);
}

static int apply_to_records(struct application *application, struct weft_error *error)
{
	struct weft_plan *plan = &application->plan;

	plan->is_at_start = true;
	weft_applied.superseded = (struct weft_uuid){ 0 };
	if (make_plan(plan)) {
		weft_plan_edit_table(plan);
		return remember_applied(application, error);
	}
	if (weft_dispatch_is_stopping())
		return weft_fail(error, -ECANCELED, "the target was stopped while it applied %s", own.path);
	own.problem = plan->config->first_problem;
	weft_log(WEFT_LOG_ERROR,
		 "%s; the state is served as it was, less any access that the file takes away",
		 own.problem.text);
	if (weft_narrow_access(&application->last, &application->declaration))
		return remember(weft_applied.name, &application->last, error);
	return 0;
}

int weft_apply_at_start(struct weft_config *config, struct weft_error *error)
{
	struct application application;

	make_unsaved_calls(config);
	weft_written_keys_offer(config);
	if (memcmp(&config->digest, &weft_applied.superseded, sizeof(config->digest)) == 0) {
		weft_log(WEFT_LOG_NOTICE, "%s has not changed since %s was applied in its place", own.path,
			 weft_applied.name);
		return 0;
	}

	int rc = begin(&application, config, error)
			 ?: (weft_applied.is_unknown ? take_as_applied : apply_to_records)(&application,
											   error);

	end(&application);
	return rc ?: weft_objects_check(error);
}

/* ---- While the target runs ---- */

/* A dry run can only say what the RAM disks hold now. */
static void foresee_what_is_kept(const struct weft_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (plan->steps[i]->fate == WEFT_FATE_REMOVED && weft_step_destroys_data(plan->steps[i]))
			plan->steps[i]->fate = WEFT_FATE_KEPT;
	}
}

static bool carry_out(struct weft_plan *plan, struct weft_error *stuck)
{
	weft_crypto_keys_begin_plan();
	weft_written_keys_offer(plan->config);

	bool has_worked = weft_plan_carry_out(plan, stuck);

	weft_crypto_keys_end_plan();
	return has_worked;
}

static int apply_now(struct application *application, struct weft_rpc_call *call, bool is_dry_run,
		     bool is_own)
{
	struct weft_plan *plan = &application->plan;
	struct weft_error stuck = { 0 };

	plan->caller = call->origin;
	if (!make_plan(plan))
		return weft_fail(&call->error, -EINVAL, "%s; nothing was changed",
				 plan->config->first_problem.text);
	if (!is_dry_run && !carry_out(plan, &stuck))
		return weft_fail(&call->error, -EINVAL, "%s; %s", plan->config->first_problem.text,
				 plan->is_half_undone
					 ? "not everything could be put back as it was: see the log"
					 : "any earlier steps were undone");
	if (is_dry_run) {
		foresee_what_is_kept(plan);
	} else {
		own.problem.code = 0;
		own.digest = is_own ? plan->config->digest : own.digest;
		weft_applied.superseded = is_own ? (struct weft_uuid){ 0 } : own.digest;
		if (remember_applied(application, &call->error))
			return call->error.code;
	}
	weft_plan_describe(&call->result, plan);
	return stuck.code ? weft_fail(&call->error, -ETIMEDOUT, "%s is applied, and %s", plan->config->path,
				      stuck.text)
			  : 0;
}

/* Frees the configuration. */
static int apply(struct weft_rpc_call *call, struct weft_config *config, bool is_dry_run, bool is_own)
{
	struct application application;
	int rc = own.is_open ? weft_model_reserve(call, &call->error)
			     : weft_fail(&call->error, -EBUSY,
					 "the target is still starting: wait with framework_wait_init");

	if (rc == 0) {
		rc = begin(&application, config, &call->error)
			     ?: apply_now(&application, call, is_dry_run, is_own);
		end(&application);
		weft_model_end_reservation();
	}
	weft_config_free(config);
	return rc;
}

static void keep_out_of_trail_if(bool is_dry_run, struct weft_rpc_call *call)
{
	if (is_dry_run)
		call->origin = NULL;
}

static bool can_be_read_again(const char *path)
{
	struct stat about;

	return stat(path, &about) || S_ISREG(about.st_mode);
}

int weft_handle_framework_apply(struct weft_rpc_call *call, const struct weft_params_framework_apply *params)
{
	struct weft_uuid digest = { 0 };
	char name[WEFT_UPLOAD_NAME_SIZE];

	keep_out_of_trail_if(params->dry_run, call);
	weft_admin_unlock();

	struct weft_config *config = weft_upload_take(call->session, name, &call->error);

	if (config && own.path && can_be_read_again(own.path))
		weft_config_digest_file(own.path, &digest);
	weft_admin_lock();
	if (!config)
		return call->error.code;
	return apply(call, config, params->dry_run, memcmp(&digest, &config->digest, sizeof(digest)) == 0);
}

int weft_handle_framework_reload(struct weft_rpc_call *call,
				 const struct weft_params_framework_reload *params)
{
	struct weft_config *config = NULL;

	keep_out_of_trail_if(params->dry_run, call);
	if (!own.path)
		return weft_fail(&call->error, -ENOENT,
				 "the target was started without -c, so it has no file to reload");
	weft_admin_unlock();
	if (can_be_read_again(own.path))
		config = weft_config_read(own.path, own.mode, &call->error);
	else
		weft_fail(&call->error, -EINVAL, "%s is not a regular file, so it cannot be read again",
			  own.path);
	weft_admin_lock();

	int rc = config ? apply(call, config, params->dry_run, true) : call->error.code;

	if (rc && rc != -ETIMEDOUT && rc != -EBUSY && !params->dry_run)
		own.problem = call->error;
	return rc;
}

int weft_handle_framework_get_reload_failure(struct weft_rpc_call *call)
{
	weft_put_failure(&call->result, own.problem.code ? &own.problem : NULL);
	return 0;
}

/* ---- For a handover ---- */

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_note_put_text(out, "file", weft_applied.name);
	weft_note_put_bytes(out, "calls", weft_applied.calls.data, weft_applied.calls.size);
	weft_note_put_bytes(out, "superseded", &weft_applied.superseded, sizeof(weft_applied.superseded));
	weft_note_put_number(out, "is_unknown", weft_applied.is_unknown);
	weft_note_put_bytes(out, "digest", &own.digest, sizeof(own.digest));
	weft_note_put_text(out, "problem", own.problem.code ? own.problem.text : NULL);
	return 0;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	const struct weft_uuid digest = own.digest;
	const char *problem = weft_note_text(description, "problem");
	size_t size;
	const char *calls = weft_note_bytes(description, "calls", &size);

	weft_note_copy_bytes(description, "superseded", &weft_applied.superseded,
			     sizeof(weft_applied.superseded));
	weft_applied.is_unknown = weft_note_number(description, "is_unknown", 1);
	weft_note_copy_bytes(description, "digest", &own.digest, sizeof(own.digest));
	if (own.path && *problem)
		weft_fail(&own.problem, -EINVAL, "%s", problem);
	else if (own.path && memcmp(&digest, &own.digest, sizeof(digest)) != 0)
		weft_log(WEFT_LOG_NOTICE, "%s has edits, which only a reload will apply", own.path);
	return calls ? weft_applied_inherit(weft_note_text(description, "file"), calls, size, error) : 0;
}

const struct weft_handover_part weft_apply_handover = {
	.name = "applied",
	.describe = describe,
	.expect = expect,
};
