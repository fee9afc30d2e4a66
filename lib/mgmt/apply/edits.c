#include "mgmt/apply/edits.h"

#include "mgmt/model/key.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "target/target.h"
#include "util/common.h"

/* NULL if there is none, or if it is not as simple as setting fields. */
static const struct weft_rpc_method *changer_of(const struct weft_recipe *recipe)
{
	const struct weft_effect *effect = recipe->method->effect;

	if (effect->object.kind == &weft_kind_subsystem)
		return &weft_method_nvmf_subsystem_allow_any_host;
	if (effect->object.kind == &weft_kind_host)
		return &weft_method_nvmf_subsystem_set_keys;
	if (effect->object.kind == &weft_kind_namespace)
		return &weft_method_nvmf_subsystem_set_ns_ana_group;
	if (effect->object.kind == &weft_kind_referral || effect->action == WEFT_CHANGES)
		return recipe->method;
	return NULL;
}

static bool is_listener(const struct weft_recipe *recipe)
{
	return recipe->method == &weft_method_nvmf_subsystem_add_listener;
}

static bool is_ana_field(const char *name)
{
	return strcmp(name, "ana_state") == 0 || strcmp(name, WEFT_LATER_CALLS) == 0;
}

bool weft_can_change_in_place(const struct weft_recipe *recipe, const char *field)
{
	const struct weft_rpc_method *changer = changer_of(recipe);
	const struct weft_rpc_field *own = weft_field_of(recipe->method, field);

	if (is_listener(recipe))
		return is_ana_field(field);
	return changer && own && !own->ignored && !own->unsupported && weft_field_of(changer, field) &&
	       !weft_field_is_in_key(changer, field);
}

void weft_keep_changes_in_place(struct weft_recipe *to, const struct weft_recipe *from,
				const struct weft_fields *edited)
{
	const struct weft_rpc_method *changer = changer_of(to);

	if (is_listener(to) && !weft_fields_have(edited, "ana_state") &&
	    !weft_fields_have(edited, WEFT_LATER_CALLS)) {
		weft_recipe_set(to, "ana_state", weft_recipe_get(from, "ana_state"));
		weft_recipe_set_later(to, from->later);
	}
	for (size_t i = 0; changer && i < changer->params->count; i++) {
		const char *name = changer->params->fields[i].name;

		if (weft_can_change_in_place(to, name) && !weft_fields_have(edited, name))
			weft_recipe_set(to, name, weft_recipe_get(from, name));
	}
}

static void begin_call(struct weft_buffer *out, const struct weft_rpc_method *method)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", method->name);
	weft_json_begin_object(out, "params");
}

static void end_call(struct weft_buffer *out)
{
	weft_json_end_object(out);
	weft_json_end_object(out);
}

/* Those methods keep what a call leaves out, so a default has to be written out. */
static void put_default(struct weft_buffer *out, const struct weft_recipe *recipe,
			const struct weft_rpc_field *field)
{
	/* Choices have no spelling for their absence, so their methods must keep nothing. */
	if (field->type == WEFT_RPC_ENUM || field->type == WEFT_RPC_FLAGS)
		return;
	if (field->type == WEFT_RPC_STRING)
		weft_json_put_string(out, field->name, "");
	else if (field->type == WEFT_RPC_BOOL)
		weft_json_put_bool(out, field->name, false);
	else if (strcmp(field->name, "anagrpid") == 0)
		weft_json_put_uint(out, field->name, weft_recipe_number(recipe, "nsid"));
	else
		weft_json_put_uint(out, field->name, 0);
}

static void put_fields(struct weft_buffer *out, const struct weft_recipe *recipe, bool as_defaults)
{
	const struct weft_rpc_method *changer = changer_of(recipe);

	begin_call(out, changer);
	for (size_t i = 0; i < changer->params->count; i++) {
		const struct weft_rpc_field *field = &changer->params->fields[i];
		const cJSON *value = weft_recipe_get(recipe, field->name);

		if (!weft_can_change_in_place(recipe, field->name) || (value && !as_defaults))
			weft_put_json(out, field->name, value);
		else
			put_default(out, recipe, field);
	}
	end_call(out);
}

/* By group; [0] is the default, and 0 elsewhere follows it. */
typedef uint8_t ana_states[WEFT_ANA_NAMESPACES_MAX + 1];

/* False if there is no memory. */
static bool find_ana_states(ana_states states, const struct weft_recipe *listener)
{
	struct weft_rpc_call call;
	bool has_worked = weft_recipe_decode(listener, &call);

	memset(states, 0, sizeof(ana_states));
	if (has_worked)
		states[0] = ((const struct weft_params_nvmf_subsystem_add_listener *)call.params)->ana_state
				    ?: WEFT_NVME_ANA_OPTIMIZED;
	weft_rpc_call_release(&call);
	for (const cJSON *each = listener->later ? listener->later->child : NULL; each && has_worked;
	     each = each->next) {
		call = (struct weft_rpc_call){ .method = &weft_method_nvmf_subsystem_listener_set_ana_state,
					       .json_params =
						       cJSON_GetObjectItemCaseSensitive(each, "params"),
					       .restores = true };
		has_worked = weft_rpc_call_decode(&call);

		const struct weft_params_nvmf_subsystem_listener_set_ana_state *change = call.params;

		if (has_worked && !change->anagrpid && !change->default_only)
			memset(states, 0, sizeof(ana_states));
		if (has_worked && change->anagrpid < sizeof(ana_states))
			states[change->anagrpid] = change->ana_state;
		weft_rpc_call_release(&call);
	}
	return has_worked;
}

/* No group passes through a state that is better than both of its own. */
static void put_ana_calls(struct weft_buffer *out,
			  struct weft_params_nvmf_subsystem_listener_set_ana_state *call,
			  const ana_states had, const ana_states wanted)
{
	const struct weft_rpc_method *method = &weft_method_nvmf_subsystem_listener_set_ana_state;
	uint8_t worst = 0;
	/* Only a call for all groups ends their exceptions, which a new default must not be left with. */
	bool starts_over = had[0] != wanted[0];

	for (size_t group = 0; group < sizeof(ana_states); group++)
		worst = WEFT_MAX(worst, wanted[group]);
	call->ana_state = worst;
	if (starts_over)
		weft_save_call(out, method, call, NULL);
	for (call->anagrpid = 1; call->anagrpid < sizeof(ana_states); call->anagrpid++) {
		call->ana_state = wanted[call->anagrpid] ?: wanted[0];

		const uint32_t otherwise = starts_over ? wanted[0] : had[call->anagrpid] ?: had[0];

		if (call->ana_state != otherwise)
			weft_save_call(out, method, call, NULL);
	}
	call->anagrpid = 0;
	call->ana_state = wanted[0];
	call->default_only = true;
	if (starts_over && worst != wanted[0])
		weft_save_call(out, method, call, NULL);
}

static void put_ana_change(struct weft_buffer *out, const struct weft_recipe *had,
			   const struct weft_recipe *wanted)
{
	ana_states before, after;
	struct weft_rpc_call listener;

	if (weft_recipe_decode(wanted, &listener) && find_ana_states(before, had) &&
	    find_ana_states(after, wanted)) {
		const struct weft_params_nvmf_subsystem_add_listener *params = listener.params;

		put_ana_calls(out,
			      &(struct weft_params_nvmf_subsystem_listener_set_ana_state){
				      .nqn = params->nqn, .listen_address = params->listen_address },
			      before, after);
	} else {
		out->failed = true;
	}
	weft_rpc_call_release(&listener);
}

void weft_put_change(struct weft_buffer *out, const struct weft_recipe *had, const struct weft_recipe *wanted)
{
	out->failed |= had->failed || wanted->failed;
	if (is_listener(wanted))
		put_ana_change(out, had, wanted);
	else
		put_fields(out, wanted, false);
}

static const struct weft_rpc_method *remover_of(const struct weft_effect *creation)
{
	const struct weft_kind *kind =
		creation->object.kind == &weft_kind_path ? &weft_kind_controller : creation->object.kind;

	if (creation->deleted_by || creation->action != WEFT_CREATES || kind == &weft_kind_bdev)
		return creation->deleted_by;
	for (const struct weft_rpc_method *const *method = weft_methods; *method; method++) {
		if ((*method)->effect->action == WEFT_REMOVES && (*method)->effect->object.kind == kind)
			return *method;
	}
	return NULL;
}

void weft_put_removal(struct weft_buffer *out, const struct weft_recipe *had, const char *key)
{
	const struct weft_rpc_method *remover = remover_of(had->method->effect);

	out->failed |= had->failed;
	if (had->method == &weft_method_nvmf_subsystem_allow_any_host) {
		weft_save_call(out, had->method,
			       &(struct weft_params_nvmf_subsystem_allow_any_host){
				       .nqn = weft_object_key_name(key), .allow_any_host = true },
			       NULL);
	} else if (had->method->effect->action == WEFT_CHANGES) {
		put_fields(out, had, true);
	} else if (remover) {
		begin_call(out, remover);
		for (size_t i = 0; i < remover->params->count; i++) {
			const char *name = remover->params->fields[i].name;

			/* A bdev's first call need not hold its name, and a crypto key's calls it otherwise.
			 */
			if ((remover->effect->object.kind == &weft_kind_bdev && strcmp(name, "name") == 0) ||
			    remover->effect->object.kind == &weft_kind_crypto_key)
				weft_json_put_string(out, name, weft_object_key_name(key));
			else
				weft_put_json(out, name, weft_recipe_get(had, name));
		}
		end_call(out);
	}
}
