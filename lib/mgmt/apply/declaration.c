#include "mgmt/apply/declaration.h"

#include <errno.h>

#include "mgmt/apply/written_keys.h"
#include "mgmt/config/print.h"
#include "mgmt/model/restore.h"
#include "util/common.h"
#include "weft/spec/fabrics.h"

void weft_declaration_init(struct weft_declaration *declaration)
{
	*declaration = (struct weft_declaration){ 0 };
	weft_list_init(&declaration->objects);
}

void weft_declaration_clear(struct weft_declaration *declaration)
{
	weft_list_for_each_safe(declared, &declaration->objects, struct weft_declared, link)
		weft_declared_drop(declaration, declared);
}

struct weft_declared *weft_declared_find(const struct weft_declaration *declaration, const char *key)
{
	char *found = weft_index_find(&declaration->by_key, key);

	return found ? weft_container_of(found, struct weft_declared, key) : NULL;
}

struct weft_declared *weft_declared_add(struct weft_declaration *declaration, const struct weft_kind *kind,
					const char *key, const struct weft_recipe *recipe)
{
	size_t size = strlen(key) + 1;
	struct weft_declared *declared = calloc(1, sizeof(*declared) + size);

	if (!declared || weft_index_add(&declaration->by_key, memcpy(declared->key, key, size))) {
		free(declared);
		return NULL;
	}
	declared->kind = kind;
	declared->recipe = weft_recipe_copy(recipe);
	weft_list_append(&declaration->objects, &declared->link);
	return declared;
}

void weft_declared_drop(struct weft_declaration *declaration, struct weft_declared *declared)
{
	weft_index_remove(&declaration->by_key, declared->key);
	weft_list_remove(&declared->link);
	weft_recipe_clear(&declared->recipe);
	free(declared);
}

void weft_declaration_put(struct weft_buffer *out, const struct weft_declaration *declaration)
{
	weft_list_for_each(declared, &declaration->objects, struct weft_declared, link)
		weft_recipe_put(out, &declared->recipe);
}

bool weft_recipe_visit_links(const struct weft_recipe *recipe, weft_link_visitor *visit, void *arg)
{
	struct weft_rpc_call call;
	bool is_decoded = weft_recipe_decode(recipe, &call);

	if (is_decoded)
		weft_visit_links(&call, true, visit, arg);
	weft_rpc_call_release(&call);
	return is_decoded;
}

struct cascade {
	struct weft_index gone;
	bool follows;
};

static void look_for_gone(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	struct cascade *cascade = arg;

	cascade->follows |= relation != WEFT_USES && weft_index_find(&cascade->gone, key->text);
	cascade->follows |= weft_maker_is_among(&cascade->gone, key);
}

/* With what needs it, which was declared later. False if there is no memory. */
static bool undeclare(struct weft_declaration *declaration, const struct weft_object_key *key)
{
	struct cascade cascade = { 0 };
	bool has_worked = weft_index_add_copy(&cascade.gone, key->text) == 0;

	weft_list_for_each_safe(declared, &declaration->objects, struct weft_declared, link) {
		cascade.follows = strcmp(declared->key, key->text) == 0;
		has_worked &= weft_recipe_visit_links(&declared->recipe, look_for_gone, &cascade);
		if (!cascade.follows)
			continue;
		has_worked &= weft_index_add_copy(&cascade.gone, declared->key) == 0;
		weft_declared_drop(declaration, declared);
	}
	weft_index_free_copies(&cascade.gone);
	return has_worked;
}

/* Settings, limits and the discovery subsystem are there without being created. */
static bool has_creator(const struct weft_object_key *key)
{
	if (key->kind == &weft_kind_subsystem)
		return strcmp(weft_object_key_name(key->text), WEFT_DISCOVERY_NQN) != 0;
	for (const struct weft_rpc_method *const *method = weft_methods; *method; method++) {
		if ((*method)->effect->action == WEFT_CREATES && (*method)->effect->object.kind == key->kind)
			return true;
	}
	return false;
}

/* These calls may be repeated. */
static bool is_idempotent(const struct weft_kind *kind)
{
	return kind == &weft_kind_namespace_host || kind == &weft_kind_referral || kind == &weft_kind_call;
}

static int declare(struct weft_declaration *declaration, const struct weft_place *place,
		   const struct weft_recipe *recipe, struct weft_rpc_call *call)
{
	enum weft_action action = call->method->effect->action;
	struct weft_object_key key = weft_key_of_call(call, true);

	if (action == WEFT_REMOVES)
		return undeclare(declaration, &key) ? 0 : -ENOMEM;
	if (key.lacks_part || !key.kind->save)
		key = weft_unnamed_key(call);

	struct weft_declared *declared = weft_declared_find(declaration, key.text);

	if (declared && action != WEFT_CHANGES && !is_idempotent(key.kind))
		return weft_fail(&call->error, -EEXIST, "line %d creates %s already", declared->place.line,
				 weft_key_label(key.kind, key.text).text);
	if (!declared && action == WEFT_CHANGES && has_creator(&key))
		return weft_fail(&call->error, -ENOENT, "it changes %s, which no earlier call creates",
				 weft_key_label(key.kind, key.text).text);
	if (declared && action == WEFT_CHANGES && key.kind != &weft_kind_call) {
		weft_recipe_add(&declared->recipe, recipe->method, recipe->params);
		return declared->recipe.failed ? -ENOMEM : 0;
	}
	if (declared)
		weft_declared_drop(declaration, declared);
	if (!(declared = weft_declared_add(declaration, key.kind, key.text, recipe)))
		return -ENOMEM;
	declared->place = *place;
	return declared->recipe.failed ? -ENOMEM : 0;
}

static int declare_setting(struct weft_declaration *declaration, const struct weft_place *place,
			   const struct weft_rpc_method *method, const char *params)
{
	struct weft_recipe recipe = { method, weft_json_parse(params, strlen(params)) };
	struct weft_rpc_call call = { 0 };
	int rc = recipe.params && weft_recipe_decode(&recipe, &call)
			 ? declare(declaration, place, &recipe, &call)
			 : -ENOMEM;

	weft_rpc_call_release(&call);
	weft_recipe_clear(&recipe);
	return rc;
}

static bool switches_discovery(const struct weft_recipe *recipe)
{
	if (recipe->method == &weft_method_nvmf_create_subsystem ||
	    recipe->method == &weft_method_nvmf_delete_subsystem)
		return strcmp(weft_recipe_text(recipe, "nqn"), WEFT_DISCOVERY_NQN) == 0;
	return recipe->method == &weft_method_nvmf_set_discovery;
}

/* Whichever calls the file uses, the declaration has the records that they would leave. */
static int declare_discovery(struct weft_declaration *declaration, const struct weft_place *place,
			     const struct weft_recipe *recipe, struct weft_rpc_call *call)
{
	struct weft_declared *off =
		weft_declared_find(declaration, weft_object_key(&weft_kind_discovery, NULL).text);
	bool deletes = recipe->method == &weft_method_nvmf_delete_subsystem;
	bool creates = recipe->method == &weft_method_nvmf_create_subsystem;

	if (creates && !off)
		return weft_fail(&call->error, -EEXIST, "the discovery subsystem exists already");
	if (off)
		weft_declared_drop(declaration, off);
	if (deletes && declare(declaration, place, recipe, call))
		return -ENOMEM;
	if (deletes || cJSON_IsTrue(weft_recipe_get(recipe, "disabled")))
		return declare_setting(declaration, place, &weft_method_nvmf_set_discovery,
				       "{\"disabled\":true}");
	if (creates && !cJSON_IsTrue(weft_recipe_get(recipe, "allow_any_host")))
		return declare_setting(declaration, place, &weft_method_nvmf_subsystem_allow_any_host,
				       "{\"nqn\":\"" WEFT_DISCOVERY_NQN "\",\"allow_any_host\":false}");
	return 0;
}

static int declare_without_secret(struct weft_declaration *declaration, const struct weft_place *place,
				  struct weft_rpc_call *call)
{
	struct weft_recipe recipes[2] = { 0 };
	int rc = weft_written_key_withhold(call, recipes);

	for (size_t i = 0; i < WEFT_COUNT_OF(recipes); i++) {
		struct weft_rpc_call each = { 0 };

		if (rc == 0 && recipes[i].method) {
			rc = weft_recipe_decode(&recipes[i], &each)
				     ? declare(declaration, place, &recipes[i], &each)
				     : -ENOMEM;
			call->error = each.error;
		}
		weft_rpc_call_release(&each);
		weft_recipe_clear(&recipes[i]);
	}
	return rc;
}

void weft_declare_call(struct weft_declaration *declaration, struct weft_config *config,
		       const struct weft_place *place, const struct weft_recipe *call)
{
	struct weft_rpc_call decoded;
	int rc = weft_recipe_decode(call, &decoded) ? 0 : decoded.error.code ?: -ENOMEM;

	if (rc == 0 && weft_keeper && weft_config_holds_secret(call->params))
		rc = weft_fail(&decoded.error, -EINVAL,
			       "this holds a Ceph key, and the state never does: give the path of a file");
	else if (rc == 0 && weft_call_has_written_key(&decoded))
		rc = declare_without_secret(declaration, place, &decoded);
	else if (rc == 0 && call->method->handle && call->method->effect->action != WEFT_QUERIES)
		rc = (switches_discovery(call) ? declare_discovery : declare)(declaration, place, call,
									      &decoded);
	if (rc == -ENOMEM)
		weft_config_keep(config, NULL);
	else if (rc)
		weft_config_fail_call(config, place, call->method, decoded.error.text);
	weft_rpc_call_release(&decoded);
}
