#include "mgmt/apply/recipe.h"

#include <inttypes.h>
#include <stdio.h>

#include "mgmt/config/print.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "util/common.h"

#define NESTED "namespace"

static const struct weft_rpc_shape *nested_shape(const struct weft_rpc_method *method)
{
	const struct weft_rpc_field *field = weft_rpc_find_field(method->params, NESTED);

	return field ? field->shape : NULL;
}

static bool is_nested(const struct weft_rpc_method *method, const char *name)
{
	return nested_shape(method) && weft_rpc_find_field(nested_shape(method), name);
}

static cJSON *holder_of(const struct weft_recipe *recipe, const char *name)
{
	return recipe->method && is_nested(recipe->method, name)
		       ? cJSON_GetObjectItemCaseSensitive(recipe->params, NESTED)
		       : recipe->params;
}

const cJSON *weft_recipe_get(const struct weft_recipe *recipe, const char *name)
{
	return cJSON_GetObjectItemCaseSensitive(holder_of(recipe, name), name);
}

const char *weft_recipe_text(const struct weft_recipe *recipe, const char *name)
{
	return weft_member_text(holder_of(recipe, name), name);
}

uint64_t weft_recipe_number(const struct weft_recipe *recipe, const char *name)
{
	const char *digits = weft_recipe_text(recipe, name);
	uint64_t number;

	return digits && weft_json_whole_number(digits, &number, &(bool){ false }) ? number : 0;
}

/* Takes the value. NULL stands for a lack of memory. */
static void attach(struct weft_recipe *recipe, const char *name, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(holder_of(recipe, name), name);
	if (cJSON_AddItemToObject(holder_of(recipe, name), name, value))
		return;
	cJSON_Delete(value);
	recipe->failed = true;
}

void weft_recipe_set(struct weft_recipe *recipe, const char *name, const cJSON *value)
{
	if (value)
		attach(recipe, name, cJSON_Duplicate(value, true));
	else
		cJSON_DeleteItemFromObjectCaseSensitive(holder_of(recipe, name), name);
}

void weft_recipe_set_text(struct weft_recipe *recipe, const char *name, const char *text)
{
	attach(recipe, name, cJSON_CreateString(text));
}

void weft_recipe_set_number(struct weft_recipe *recipe, const char *name, uint64_t number)
{
	char digits[sizeof("18446744073709551615")];

	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	attach(recipe, name, cJSON_CreateRaw(digits));
}

void weft_recipe_set_later(struct weft_recipe *recipe, const cJSON *calls)
{
	cJSON_Delete(recipe->later);
	recipe->later = calls ? cJSON_Duplicate(calls, true) : NULL;
	recipe->failed |= calls && !recipe->later;
}

bool weft_field_is_in_key(const struct weft_rpc_method *method, const char *name)
{
	const char *template = method->effect->object.template;
	size_t length = strlen(name);

	for (const char *at = template; at && (at = strpbrk(at, "{.")); at++) {
		if (strncmp(at + 1, name, length) == 0 && strchr("~?}", at[1 + length]))
			return true;
	}
	/* An address says its own family, and there is only one target. */
	return strcmp(name, "adrfam") == 0 || strcmp(name, "tgt_name") == 0;
}

const struct weft_rpc_field *weft_field_of(const struct weft_rpc_method *method, const char *name)
{
	return weft_rpc_find_field(is_nested(method, name) ? nested_shape(method) : method->params, name);
}

static bool only_sets_fields(const struct weft_recipe *recipe, const struct weft_rpc_method *method,
			     const cJSON *params)
{
	bool sets_any = false;

	for (const cJSON *member = params->child; member; member = member->next) {
		if (weft_field_is_in_key(method, member->string))
			continue;
		if (!weft_field_of(recipe->method, member->string))
			return false;
		sets_any = true;
	}
	return sets_any && !recipe->later;
}

/* An empty name removes a key. */
static void fold(struct weft_recipe *recipe, const struct weft_rpc_method *method, const cJSON *params)
{
	for (const cJSON *member = params->child; member; member = member->next) {
		if (!weft_field_is_in_key(method, member->string))
			weft_recipe_set(recipe, member->string,
					cJSON_IsString(member) && !member->valuestring[0] ? NULL : member);
	}
}

/* So that a default is the same whether it is written out, left out or filled in by the target. */
static void normalise(struct weft_recipe *recipe)
{
	if (recipe->method == &weft_method_nvmf_subsystem_add_ns &&
	    weft_recipe_number(recipe, "anagrpid") == weft_recipe_number(recipe, "nsid"))
		weft_recipe_set(recipe, "anagrpid", NULL);
	if (recipe->method != &weft_method_nvmf_subsystem_add_listener)
		return;
	if (strcasecmp(weft_recipe_text(recipe, "ana_state") ?: "", "optimized") == 0)
		weft_recipe_set(recipe, "ana_state", NULL);
	if (strcasecmp(weft_recipe_text(recipe, "sock_impl") ?: "", "ssl") == 0)
		attach(recipe, "secure_channel", cJSON_CreateTrue());
	weft_recipe_set(recipe, "sock_impl", NULL);
}

void weft_recipe_add(struct weft_recipe *recipe, const struct weft_rpc_method *method, const cJSON *params)
{
	struct weft_buffer text = { 0 };

	weft_config_put_call(&text, method, params);

	cJSON *call = text.failed ? NULL : weft_json_parse(text.data, text.size);
	cJSON *own = cJSON_GetObjectItemCaseSensitive(call, "params");

	weft_buffer_clear(&text);
	if (!call) {
		recipe->failed = true;
	} else if (!recipe->method) {
		recipe->method = method;
		recipe->params = cJSON_DetachItemViaPointer(call, own);
	} else if (only_sets_fields(recipe, method, own)) {
		fold(recipe, method, own);
	} else {
		recipe->later = recipe->later ?: cJSON_CreateArray();
		if (cJSON_AddItemToArray(recipe->later, call))
			return;
		recipe->failed = true;
	}
	cJSON_Delete(call);
	normalise(recipe);
}

struct weft_recipe weft_recipe_of_record(const char *record)
{
	struct weft_recipe recipe = { 0 };
	struct weft_record_call call;

	for (size_t offset = 0; record && record[offset] && !recipe.failed; offset = call.next) {
		if (weft_record_read(&call, record, offset))
			weft_recipe_add(&recipe, call.rpc.method, call.rpc.json_params);
		else
			recipe.failed = true;
		weft_record_release(&call);
	}
	return recipe;
}

struct weft_recipe weft_recipe_copy(const struct weft_recipe *recipe)
{
	struct weft_recipe copy = { .method = recipe->method,
				    .params = cJSON_Duplicate(recipe->params, true) };

	copy.failed = recipe->failed || (recipe->params && !copy.params);
	weft_recipe_set_later(&copy, recipe->later);
	return copy;
}

void weft_recipe_clear(struct weft_recipe *recipe)
{
	cJSON_Delete(recipe->params);
	cJSON_Delete(recipe->later);
	*recipe = (struct weft_recipe){ 0 };
}

void weft_recipe_put(struct weft_buffer *out, const struct weft_recipe *recipe)
{
	out->failed |= recipe->failed;
	if (recipe->method)
		weft_save_json_call(out, recipe->method, recipe->params);
	for (const cJSON *call = recipe->later ? recipe->later->child : NULL; call; call = call->next)
		weft_put_json(out, NULL, call);
}

bool weft_recipe_decode(const struct weft_recipe *recipe, struct weft_rpc_call *call)
{
	*call = (struct weft_rpc_call){ .method = recipe->method,
					.json_params = recipe->params,
					.restores = true };
	return recipe->method && !recipe->failed && weft_rpc_call_decode(call);
}

bool weft_fields_have(const struct weft_fields *fields, const char *name)
{
	for (size_t i = 0; i < fields->count; i++) {
		if (strcmp(fields->names[i], name) == 0)
			return true;
	}
	return false;
}

void weft_fields_add(struct weft_fields *fields, const char *name)
{
	if (!weft_fields_have(fields, name))
		fields->names[fields->count++] = name;
}

static bool is_same_json(const cJSON *a, const cJSON *b)
{
	return a == b || cJSON_Compare(a, b, true);
}

struct side {
	const struct weft_recipe *recipe;
	const char *values;
};

static bool is_same_field(const struct weft_rpc_field *field, struct side a, struct side b)
{
	const void *left = a.values + field->offset, *right = b.values + field->offset;

	if (field->type == WEFT_RPC_STRING)
		return strcmp(*(const char *const *)left ?: "", *(const char *const *)right ?: "") == 0;
	if (field->type == WEFT_RPC_STRINGS || field->type == WEFT_RPC_OBJECT || field->type == WEFT_RPC_ANY)
		return is_same_json(weft_recipe_get(a.recipe, field->name),
				    weft_recipe_get(b.recipe, field->name));
	return memcmp(left, right, field->size) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): only a namespace nests. */
static void compare(const struct weft_rpc_shape *shape, struct side a, struct side b,
		    struct weft_fields *differing)
{
	for (size_t i = 0; i < shape->count; i++) {
		const struct weft_rpc_field *field = &shape->fields[i];

		if (strcmp(field->name, NESTED) == 0)
			compare(field->shape, (struct side){ a.recipe, a.values + field->offset },
				(struct side){ b.recipe, b.values + field->offset }, differing);
		else if (!weft_field_is_in_key(a.recipe->method, field->name) && !is_same_field(field, a, b))
			weft_fields_add(differing, field->name);
	}
}

bool weft_recipe_compare(const struct weft_recipe *a, const struct weft_recipe *b,
			 struct weft_fields *differing)
{
	struct weft_rpc_call left = { 0 }, right = { 0 };
	bool has_worked = !a->failed && !b->failed;

	differing->count = 0;
	if (!is_same_json(a->params, b->params)) {
		has_worked = weft_recipe_decode(a, &left) && weft_recipe_decode(b, &right);
		if (has_worked)
			compare(a->method->params, (struct side){ a, left.params },
				(struct side){ b, right.params }, differing);
	}
	if (!is_same_json(a->later, b->later))
		weft_fields_add(differing, WEFT_LATER_CALLS);
	weft_rpc_call_release(&left);
	weft_rpc_call_release(&right);
	return has_worked;
}
