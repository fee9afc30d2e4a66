#include "mgmt/state/older_rules.h"

#include "rpc/unknown.h"

static bool ignored_unknown_fields(const struct weft_rpc_method *method)
{
	return method == &weft_method_keyring_file_add_key || method == &weft_method_nvmf_create_transport ||
	       method == &weft_method_nvmf_subsystem_add_host ||
	       method == &weft_method_nvmf_subsystem_add_ns ||
	       method == &weft_method_nvmf_subsystem_add_listener ||
	       method == &weft_method_nvmf_discovery_add_referral;
}

/* The configuration owns `params`. */
static void drop_unknown_fields(const struct weft_rpc_shape *shape, cJSON *params)
{
	for (cJSON *member = params->child, *next; member; member = next) {
		next = member->next;
		if (!weft_rpc_find_field(shape, member->string))
			cJSON_Delete(cJSON_DetachItemViaPointer(params, member));
	}
}

int weft_state_vet_call(const struct weft_config *config, const struct weft_config_call *call,
			bool is_version_1, struct weft_error *error)
{
	struct weft_rpc_call as_new = { .method = call->method, .json_params = call->params };
	bool is_good = weft_rpc_call_decode(&as_new);

	weft_rpc_call_release(&as_new);
	if (is_good)
		return 0;
	if (is_version_1 && call->params && ignored_unknown_fields(call->method))
		drop_unknown_fields(call->method->params, (cJSON *)call->params);
	if (weft_rpc_refuse_unknown(call->method->params, NULL, call->params, error))
		return error->code;
	weft_config_remark(config, &call->place, "%s has the effect that it always had, but %s",
			   call->method->name, as_new.error.text);
	return 0;
}
