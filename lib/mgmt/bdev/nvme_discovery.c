/* The methods that follow discovery services, and their records. */
#include <cjson/cJSON.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "handover/inheritance.h"
#include "mgmt/bdev/nvme.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "util/common.h"

enum {
	UNATTENDED_WAIT_MS = 25000 /* for a call that nobody can give up on; a removal outlasts it */
};

_Static_assert(WEFT_NVME_DISCOVERED_MAX <= UINT8_MAX, "the model links to no more elements of a list");

static int copy_name(char *name, size_t size, const char *what, const char *text, struct weft_error *error)
{
	if (!text[0] || (size_t)snprintf(name, size, "%s", text) >= size)
		return weft_fail(error, -EINVAL, "%s must have from 1 to %zu bytes", what, size - 1);
	return 0;
}

static int read_known(struct weft_nvme_discovery_opts *opts,
		      const struct weft_params_bdev_nvme_start_discovery *params, struct weft_error *error)
{
	const cJSON *name = params->controllers.first, *subnqn = params->subnqns.first;

	if (params->controllers.count != params->subnqns.count ||
	    params->controllers.count > WEFT_NVME_DISCOVERED_MAX)
		return weft_fail(error, -EINVAL,
				 "controllers and subnqns must be equally long, with at most %d elements",
				 WEFT_NVME_DISCOVERED_MAX);
	for (; opts->known_count < params->controllers.count; name = name->next, subnqn = subnqn->next) {
		struct weft_nvme_discovered *known = &opts->known[opts->known_count++];

		if (copy_name(known->name, sizeof(known->name), "a controller's name", name->valuestring,
			      error) ||
		    copy_name(known->subnqn, sizeof(known->subnqn), "an NQN", subnqn->valuestring, error))
			return error->code;
	}
	return 0;
}

/* To be freed. NULL after a failure. */
static struct weft_nvme_discovery_opts *opts_from(struct weft_rpc_call *call)
{
	const struct weft_params_bdev_nvme_start_discovery *params = call->params;
	const struct weft_host_trid_fields fields = {
		.trtype = params->trtype,
		.traddr = params->traddr,
		.adrfam = params->adrfam,
		.trsvcid = params->trsvcid,
		.subnqn = WEFT_DISCOVERY_NQN,
		.hostnqn = params->hostnqn,
	};
	const struct weft_nvme_recovery given = { params->ctrlr_loss_timeout_sec, params->reconnect_delay_sec,
						  params->fast_io_fail_timeout_sec };
	struct weft_nvme_discovery_opts *opts = calloc(1, sizeof(*opts));

	if (!opts) {
		weft_fail(&call->error, -ENOMEM, "no memory for a discovery");
		return NULL;
	}
	opts->recovery = weft_nvme_recovery_from(call, given);
	opts->wait_for_attach = params->wait_for_attach;
	opts->attach_timeout_ms = params->attach_timeout_ms;
	if (copy_name(opts->name, sizeof(opts->name), "a discovery's name", params->name, &call->error) ||
	    weft_trid_read(&opts->trid, fields, &call->error) || read_known(opts, params, &call->error)) {
		free(opts);
		return NULL;
	}
	return opts;
}

int weft_nvme_try_discovery(struct weft_rpc_call *call)
{
	struct weft_nvme_discovery_opts *opts = opts_from(call);
	int status = opts ? weft_nvme_check_discovery(opts, &call->error) : call->error.code;

	free(opts);
	return status;
}

/* The lock is let go while a call waits, so the discovery is looked up anew each time. */
struct start {
	const char *name;
	uint64_t serial;
	bool outlasts_failures;
};

static const struct weft_nvme_discovery_info *find_started(const struct start *start)
{
	const struct weft_nvme_discovery_info *info = weft_nvme_find_discovery(start->name);

	return info && info->serial == start->serial ? info : NULL;
}

static bool has_settled(void *arg)
{
	const struct start *start = arg;
	const struct weft_nvme_discovery_info *info = find_started(start);

	return !info || info->has_attached || (info->failure.code && !start->outlasts_failures);
}

static int await_attach(struct weft_rpc_call *call, struct start *start, uint64_t timeout_ms)
{
	bool is_in_time = weft_dispatch_wait(call, has_settled, start, timeout_ms);
	const struct weft_nvme_discovery_info *info = find_started(start);
	struct weft_error ignored;

	if (!info)
		return weft_fail(&call->error, -ECANCELED, "discovery %s was stopped meanwhile", start->name);
	if (is_in_time || weft_rpc_call_is_abandoned(call))
		return 0;
	if (weft_dispatch_is_stopping())
		return weft_fail(&call->error, -ECANCELED, "the target is stopping");
	weft_fail(&call->error, -ETIMEDOUT, "discovery %s is stopped again after %" PRIu64 " ms: %s",
		  start->name, timeout_ms,
		  info->failure.code ? info->failure.text : "the service or a subsystem has not answered");
	weft_nvme_stop_discovery(start->name, &ignored);
	return call->error.code;
}

int weft_handle_bdev_nvme_start_discovery(struct weft_rpc_call *call,
					  const struct weft_params_bdev_nvme_start_discovery *params)
{
	struct weft_nvme_discovery_opts *opts = opts_from(call);
	int status = opts ? weft_nvme_start_discovery(opts, &call->error) : call->error.code;

	free(opts);
	if (status || weft_is_taking_over())
		return status;

	bool is_attended = call->caller_gone && !call->restores;
	struct start start = {
		.name = params->name,
		.serial = weft_nvme_find_discovery(params->name)->serial,
		/* One that was saved has worked before, and what stands on its disks can wait by itself. */
		.outlasts_failures =
			(params->wait_for_attach || params->attach_timeout_ms) && !weft_model_restoring(),
	};

	if (start.outlasts_failures)
		return await_attach(call, &start,
				    params->attach_timeout_ms
					    ?: is_attended ? UINT64_MAX
							   : UNATTENDED_WAIT_MS);
	/* The next calls of a configuration expect its disks. */
	if (!is_attended || params->controllers.count)
		weft_dispatch_wait(call, has_settled, &start, UNATTENDED_WAIT_MS);
	return 0;
}

int weft_handle_bdev_nvme_stop_discovery(struct weft_rpc_call *call,
					 const struct weft_params_bdev_nvme_stop_discovery *params)
{
	return weft_nvme_stop_discovery(params->name, &call->error);
}

static void write_discovery(struct weft_buffer *out, const struct weft_nvme_discovery_info *info)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", info->opts.name);
	weft_trid_write(out, "trid", &info->opts.trid);
	weft_json_begin_array(out, "referrals");
	for (unsigned i = 0; i < info->referrals.count; i++) {
		weft_json_begin_object(out, NULL);
		weft_trid_write(out, "trid", &info->referrals.trids[i]);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	weft_json_begin_array(out, "controllers");
	for (unsigned i = 0; i < info->opts.known_count; i++) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "name", info->opts.known[i].name);
		weft_json_put_string(out, "subnqn", info->opts.known[i].subnqn);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	if (info->failure.code)
		weft_json_put_string(out, "failure", info->failure.text);
	weft_json_end_object(out);
}

int weft_handle_bdev_nvme_get_discovery_info(struct weft_rpc_call *call)
{
	weft_json_begin_array(&call->result, NULL);
	for (const struct weft_nvme_discovery_info *info = NULL; (info = weft_nvme_next_discovery(info));)
		write_discovery(&call->result, info);
	weft_json_end_array(&call->result);
	return 0;
}

static struct weft_rpc_strings strings_of(const cJSON *array)
{
	return (struct weft_rpc_strings){ .first = array ? array->child : NULL,
					  .count = cJSON_GetArraySize(array) };
}

static void save(struct weft_buffer *out, const struct weft_nvme_discovery_opts *opts, const cJSON *names,
		 const cJSON *subnqns)
{
	struct weft_trid_words words;

	weft_trid_spell(&words, &opts->trid);

	const struct weft_params_bdev_nvme_start_discovery params = {
		.name = opts->name,
		.trtype = words.fields.trtype,
		.traddr = words.fields.traddr,
		.adrfam = words.fields.adrfam,
		.trsvcid = words.fields.trsvcid,
		.hostnqn = words.fields.hostnqn,
		.wait_for_attach = opts->wait_for_attach,
		.attach_timeout_ms = opts->attach_timeout_ms,
		.ctrlr_loss_timeout_sec = opts->recovery.ctrlr_loss_timeout_sec,
		.reconnect_delay_sec = opts->recovery.reconnect_delay_sec,
		.fast_io_fail_timeout_sec = opts->recovery.fast_io_fail_timeout_sec,
		.controllers = strings_of(names),
		.subnqns = strings_of(subnqns),
	};

	weft_save_call(out, &weft_method_bdev_nvme_start_discovery, &params, NULL);
}

static bool add_text(cJSON *array, const char *text)
{
	return array && cJSON_AddItemToArray(array, cJSON_CreateStringReference(text));
}

void weft_save_nvme_discovery(struct weft_buffer *out, const char *const *key)
{
	const struct weft_nvme_discovery_info *info = weft_nvme_find_discovery(key[0]);

	if (!info)
		return;

	cJSON *names = cJSON_CreateArray(), *subnqns = cJSON_CreateArray();

	for (unsigned i = 0; i < info->opts.known_count; i++)
		out->failed |= !add_text(names, info->opts.known[i].name) ||
			       !add_text(subnqns, info->opts.known[i].subnqn);
	save(out, &info->opts, names, subnqns);
	cJSON_Delete(names);
	cJSON_Delete(subnqns);
}
