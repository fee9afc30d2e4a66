#include "mgmt/model/dispatch.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "crypto/vault.h"
#include "mgmt/generated/methods.h"
#include "mgmt/model/change.h"
#include "mgmt/model/deferred.h"
#include "mgmt/model/trail.h"
#include "reactor/reactor.h"
#include "rpc/parse.h"
#include "rpc/write.h"
#include "util/common.h"

enum {
	ABANDONMENT_CHECK_MS = 200,
	COMMIT_TIMEOUT_MS = 25000, /* clients give up after a minute, of which a removal may take half */
};

static enum weft_phase phase;
static const char *allow_list;
static atomic_bool stopping, has_served;
static const struct weft_rpc_method **with_added; /* NULL until one has been added */

static const struct weft_rpc_method *const *all_methods(void)
{
	return with_added ?: weft_methods;
}

int weft_dispatch_add_method(const struct weft_rpc_method *method, struct weft_error *error)
{
	const size_t entry_size = sizeof(struct weft_rpc_method *);
	size_t count = 0;

	while (all_methods()[count])
		count++;

	const struct weft_rpc_method **methods = calloc(count + 2, entry_size);

	if (!methods)
		return weft_fail(error, -ENOMEM, "there is no memory for another method");
	memcpy(methods, all_methods(), count * entry_size);
	methods[count] = method;
	free(with_added);
	with_added = methods;
	return 0;
}

void weft_dispatch_init(const char *allowed_methods)
{
	phase = WEFT_PHASE_STARTUP;
	allow_list = allowed_methods;
}

void weft_dispatch_end_startup(void)
{
	phase = WEFT_PHASE_RUNTIME;
}

void weft_dispatch_set_stopping(bool value)
{
	stopping = value;
}

bool weft_dispatch_is_stopping(void)
{
	return stopping;
}

const struct weft_rpc_method *weft_dispatch_find(const char *name, struct weft_error *error)
{
	for (const struct weft_rpc_method *const *method = all_methods(); *method; method++) {
		if (weft_rpc_is_named(name, (*method)->name, (*method)->aliases))
			return *method;
	}
	weft_fail(error, -ENOENT, "weft has no method \"%.200s\"; rpc_get_methods lists those that it has",
		  name);
	return NULL;
}

static bool is_listed(const struct weft_rpc_method *method)
{
	for (const char *rest = allow_list; *rest; rest += strspn(rest, ", ")) {
		int length = (int)strcspn(rest, ", ");
		char name[128];

		snprintf(name, sizeof(name), "%.*s", length, rest);
		if (weft_rpc_is_named(name, method->name, method->aliases))
			return true;
		rest += length;
	}
	return false;
}

/* Every client's load_config asks for the sections, so a list that is meant to allow it names that query. */
static bool is_allowed(const struct weft_rpc_method *method)
{
	return !allow_list || is_listed(method) ||
	       (method == &weft_method_framework_get_config_calls &&
		(is_listed(&weft_method_framework_get_subsystems) ||
		 is_listed(&weft_method_framework_apply)));
}

static const struct weft_rpc_method *find_allowed(const char *name, struct weft_error *error)
{
	const struct weft_rpc_method *method = weft_dispatch_find(name, error);

	/* Only nvmf_tgt itself calls that, and no list is meant to keep the target from being upgraded. */
	if (!method || is_allowed(method) || method == &weft_method_framework_hand_over)
		return method;
	weft_fail(error, -EPERM, "%s is not in this target's --rpcs-allowed list", name);
	return NULL;
}

static void refuse_for_phase(struct weft_rpc_call *call)
{
	if (phase == WEFT_PHASE_STARTUP) {
		weft_fail(&call->error, -EPERM,
			  "the target is still starting up: call framework_start_init first");
		weft_rpc_call_refuse(call, WEFT_RPC_WRONG_PHASE,
				     "Method may only be called after framework is initialized");
	} else {
		weft_fail(&call->error, -EPERM,
			  "the start-up phase is over: this needs a target started with --wait-for-rpc, "
			  "before framework_start_init");
		weft_rpc_call_refuse(call, WEFT_RPC_WRONG_PHASE,
				     "Method may only be called before framework is initialized");
	}
}

void weft_dispatch_handle(struct weft_rpc_call *call)
{
	/* Only a state has a thread that notices a base which comes without a call. */
	if (!weft_keeper)
		weft_deferred_try();
	if (!(call->method->phases & phase)) {
		refuse_for_phase(call);
	} else if (call->method->effect->action == WEFT_QUERIES) {
		weft_rpc_call_handle(call);
	} else {
		weft_model_handle(call, NULL);
		weft_deferred_try();
	}
}

static int commit(const struct weft_rpc_call *call, struct weft_error *error)
{
	return weft_keeper ? weft_keeper->commit(call, COMMIT_TIMEOUT_MS, error)
			   : weft_fail(error, -ECANCELED, "the target is stopping");
}

static void refuse_as_unsaved(struct weft_rpc_call *call, const char *outcome, const struct weft_error *cause)
{
	weft_fail(&call->error, cause->code, "%s: %s", outcome, cause->text);
	weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
}

static void handle_and_save(struct weft_rpc_call *call)
{
	struct weft_error cause;
	int fault = weft_keeper->check(&cause);

	/* A directory that failed may have been mended since, but one that hangs would only hold up the
	 * answer. */
	if (fault == -ETIMEDOUT || (fault && commit(call, &cause))) {
		refuse_as_unsaved(call, "nothing was changed, because the state cannot be saved", &cause);
		return;
	}
	weft_dispatch_handle(call);
	/* After a failure too: a removal that timed out still holds. */
	call->holds = commit(call, &cause) && !call->code;
	if (call->holds)
		refuse_as_unsaved(
			call, "the change is in effect, but will not outlast a restart until it can be saved",
			&cause);
}

static void decode_and_handle(struct weft_rpc_call *call, bool is_from_socket)
{
	const struct weft_effect *effect = call->method->effect;

	if (effect->action == WEFT_QUERIES && weft_rpc_call_is_abandoned(call)) {
		weft_fail(&call->error, -ECANCELED, "the caller has left");
		weft_rpc_call_refuse(call, WEFT_RPC_INTERNAL_ERROR, "Internal error");
		return;
	}
	if (!weft_rpc_call_decode(call))
		return;
	weft_admin_lock();
	if (is_from_socket && weft_keeper && effect->object.kind)
		handle_and_save(call);
	else
		weft_dispatch_handle(call);
	weft_admin_unlock();
}

static void execute(struct weft_rpc_call *call, bool is_from_socket)
{
	/* The calls that a handler makes are its caller's. */
	static _Thread_local const char *current_origin;
	const char *outer_origin = current_origin;

	current_origin = call->origin = call->origin ?: outer_origin;
	decode_and_handle(call, is_from_socket);
	current_origin = outer_origin;
	weft_trail_log_call(call);
}

void weft_dispatch_execute(struct weft_rpc_call *call)
{
	execute(call, false);
}

bool weft_dispatch_has_served(void)
{
	return has_served;
}

static void serve(struct weft_rpc_call *call)
{
	has_served = true;
	execute(call, true);
}

/* Some queries use up something of their connection's, read a disk, or reset what they report. */
static enum weft_rpc_crossing crossing_of(const struct weft_rpc_method *method, const cJSON *params)
{
	if (method == &weft_method_framework_hand_over)
		return WEFT_RPC_HANDS_OVER;
	if (method == &weft_method_bdev_lvol_read_stream ||
	    method == &weft_method_framework_get_config_calls || method == &weft_method_bdev_test_read)
		return WEFT_RPC_ALTERS;
	if (method == &weft_method_bdev_get_iostat &&
	    strcasecmp(weft_member_text(params, "reset_mode") ?: "none", "none") != 0)
		return WEFT_RPC_ALTERS;
	return method->effect->action == WEFT_QUERIES ? WEFT_RPC_REPEATABLE : WEFT_RPC_ALTERS;
}

const struct weft_rpc_service weft_dispatch_service = { find_allowed, serve, weft_vault_sweep, crossing_of };

bool weft_dispatch_wait(const struct weft_rpc_call *call, bool (*done)(void *arg), void *arg,
			uint64_t timeout_ms)
{
	while (!done(arg)) {
		uint64_t slice_ms = WEFT_MIN(timeout_ms, ABANDONMENT_CHECK_MS);

		if (slice_ms == 0 || stopping || weft_rpc_call_is_abandoned(call))
			return false;
		weft_admin_wait(done, arg, slice_ms);
		timeout_ms -= slice_ms;
	}
	return true;
}

int weft_handle_rpc_get_methods(struct weft_rpc_call *call, const struct weft_params_rpc_get_methods *params)
{
	weft_json_begin_array(&call->result, NULL);
	for (const struct weft_rpc_method *const *each = all_methods(); *each; each++) {
		const struct weft_rpc_method *method = *each;

		if (!is_allowed(method) || (params->current && !(method->phases & phase)))
			continue;
		weft_json_put_string(&call->result, NULL, method->name);
		for (const char *const *alias = method->aliases; params->include_aliases && alias && *alias;
		     alias++)
			weft_json_put_string(&call->result, NULL, *alias);
	}
	weft_json_end_array(&call->result);
	return 0;
}
