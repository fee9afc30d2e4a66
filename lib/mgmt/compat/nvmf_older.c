/* The calls of 2018, when they come from the socket. */
#include <errno.h>
#include <string.h>

#include "mgmt/compat/older.h"
#include "mgmt/nvmf/nvmf.h"
#include "reactor/reactor.h"

static cJSON *target_options; /* NULL unless set_nvmf_target_options was called */

void weft_nvmf_forget_older_options(void)
{
	cJSON_Delete(target_options);
	target_options = NULL;
	weft_nvmf_imply_transport = NULL;
}

void weft_note_present_transports(struct weft_implied_transports *transports)
{
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++)
		transports->exists[trtype] = weft_transport_get_opts(trtype);
}

static struct weft_implied_transports present_transports(void)
{
	struct weft_implied_transports transports = { .wanted = target_options, .options = target_options };

	weft_note_present_transports(&transports);
	return transports;
}

static int run(struct weft_config *parts, struct weft_error *error)
{
	if (parts->problem_count) {
		*error = parts->first_problem;
		return error->code;
	}
	weft_admin_unlock();

	int rc = weft_config_run(parts, WEFT_PHASE_RUNTIME, error);

	weft_admin_lock();
	return rc;
}

static int imply_transport(const cJSON *address, struct weft_error *error)
{
	struct weft_implied_transports transports = present_transports();
	struct weft_config *parts = weft_config_create(NULL, WEFT_CONFIG_STOP, error);

	if (!parts)
		return error->code;
	weft_config_imply_transport(parts, &(struct weft_place){ 0 }, &transports, address);

	int rc = run(parts, error);

	weft_config_free(parts);
	return rc;
}

const cJSON *weft_nvmf_older_options(void)
{
	return target_options;
}

void weft_nvmf_set_older_options(cJSON *options)
{
	weft_nvmf_forget_older_options();
	target_options = options;
	weft_nvmf_imply_transport = imply_transport;
}

int weft_handle_set_nvmf_target_options(struct weft_rpc_call *call,
					const struct weft_params_set_nvmf_target_options *params)
{
	cJSON *copy = call->json_params ? cJSON_Duplicate(call->json_params, true) : cJSON_CreateObject();

	if (!copy)
		return weft_fail(&call->error, -ENOMEM, "there is no memory for the options");
	weft_nvmf_set_older_options(copy);
	if (params->max_subsystems)
		weft_nvmf_settings()->max_subsystems = params->max_subsystems;
	return 0;
}

/*
 * The first of its parts runs apart, so that a failure never deletes a subsystem that another call has made.
 */
static int construct(struct weft_config *parts, const char *nqn, struct weft_error *error)
{
	struct weft_list rest = WEFT_LIST_INIT(rest);
	struct weft_error ignored;

	if (parts->problem_count)
		return run(parts, error);

	struct weft_config_call *creation = weft_list_first(&parts->calls, struct weft_config_call, link);

	weft_list_remove(&creation->link);
	weft_list_splice(&rest, &parts->calls);
	weft_list_append(&parts->calls, &creation->link);

	int rc = run(parts, error);

	weft_config_drop(parts, creation);
	weft_list_splice(&parts->calls, &rest);
	if (rc < 0)
		return rc;
	rc = run(parts, error);
	if (rc < 0 && strcmp(nqn, WEFT_DISCOVERY_NQN) == 0)
		weft_nvmf_delete_discovery();
	else if (rc < 0 && weft_subsystem_find(nqn))
		weft_subsystem_delete(weft_subsystem_find(nqn), WEFT_REMOVAL_TIMEOUT_MS, &ignored);
	return rc;
}

int weft_handle_construct_nvmf_subsystem(struct weft_rpc_call *call,
					 const struct weft_params_construct_nvmf_subsystem *params)
{
	struct weft_implied_transports transports = present_transports();
	struct weft_config *parts = weft_config_create(NULL, WEFT_CONFIG_STOP, &call->error);

	if (!parts)
		return call->error.code;
	weft_config_add(parts, &(struct weft_place){ 0 }, call->method, call->json_params);
	weft_config_modernise(parts, &transports);

	int rc = construct(parts, params->nqn, &call->error);

	weft_config_free(parts);
	return rc;
}
