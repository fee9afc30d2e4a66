/* Limits on all of one host's I/O to a subsystem. */
#include <errno.h>

#include "mgmt/bdev/qos.h"
#include "mgmt/model/record.h"
#include "mgmt/nvmf/nvmf.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/nqn.h"

int weft_handle_nvmf_subsystem_set_host_qos_limit(
	struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_set_host_qos_limit *params)
{
	struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;

	struct weft_rate_limits limits = weft_subsystem_get_host_limits(subsystem, params->host);
	/* Not left to the schema, as this call is also the one that removes a saved limit. */
	const char *slip =
		!call->restores && weft_is_zero(&limits, sizeof(limits)) ? weft_nqn_slip(params->host) : NULL;

	if (slip)
		return weft_fail(&call->error, -EINVAL, "host '%.256s' is not a valid NQN: it %s",
				 params->host, slip);
	return weft_qos_merge(&limits, call, WEFT_LIMITS_OF(params))
		       ?: weft_subsystem_set_host_limits(subsystem, params->host, &limits, &call->error);
}

void weft_qos_put_hosts(struct weft_buffer *out, const struct weft_subsystem *subsystem)
{
	if (!weft_subsystem_next_limited_host(subsystem, NULL))
		return;
	weft_json_begin_array(out, "host_rate_limits");
	for (const char *host = NULL; (host = weft_subsystem_next_limited_host(subsystem, host));) {
		const struct weft_rate_limits limits = weft_subsystem_get_host_limits(subsystem, host);

		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "nqn", host);
		weft_qos_put(out, &limits);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

void weft_save_host_limit(struct weft_buffer *out, const char *const *key)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(key[0]);
	const struct weft_rate_limits limits = subsystem ? weft_subsystem_get_host_limits(subsystem, key[1])
							 : (struct weft_rate_limits){ 0 };
	const struct weft_params_nvmf_subsystem_set_host_qos_limit params = { .nqn = key[0],
									      .host = key[1],
									      WEFT_LIMIT_MEMBERS(limits) };

	if (!weft_is_zero(&limits, sizeof(limits)))
		weft_save_call(out, &weft_method_nvmf_subsystem_set_host_qos_limit, &params, NULL);
}
