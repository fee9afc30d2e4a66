/*
 * A record taken apart, so that it can be compared and edited field by field. Its fields are the parameters
 * of its first call, under today's names. Those within a namespace count as the call's own.
 */
#pragma once

#include "mgmt/generated/methods.h"
#include "rpc/parse.h"

/* Zeroed, it stands for no object. */
struct weft_recipe {
	const struct weft_rpc_method *method;
	cJSON *params;
	cJSON *later; /* the other calls, each a {method, params} */
	bool failed;  /* memory ran out, so a field may be missing */
};

/* Adds a call that decodes. One that only sets fields of the first is folded into that. */
void weft_recipe_add(struct weft_recipe *recipe, const struct weft_rpc_method *method, const cJSON *params);

struct weft_recipe weft_recipe_of_record(const char *record);
struct weft_recipe weft_recipe_copy(const struct weft_recipe *recipe);
void weft_recipe_clear(struct weft_recipe *recipe);

/* As a record. */
void weft_recipe_put(struct weft_buffer *out, const struct weft_recipe *recipe);

/* Its first call. Release it either way. */
bool weft_recipe_decode(const struct weft_recipe *recipe, struct weft_rpc_call *call);

/* NULL if it is left out; setting NULL leaves it out. The value is copied. */
const cJSON *weft_recipe_get(const struct weft_recipe *recipe, const char *name);
void weft_recipe_set(struct weft_recipe *recipe, const char *name, const cJSON *value);
void weft_recipe_set_text(struct weft_recipe *recipe, const char *name, const char *text);
void weft_recipe_set_number(struct weft_recipe *recipe, const char *name, uint64_t number);
void weft_recipe_set_later(struct weft_recipe *recipe, const cJSON *calls);

/* NULL, or 0, if it is left out. */
const char *weft_recipe_text(const struct weft_recipe *recipe, const char *name);
uint64_t weft_recipe_number(const struct weft_recipe *recipe, const char *name);

/* Names from the schema, or WEFT_LATER_CALLS. */
struct weft_fields {
	const char *names[2 * WEFT_RPC_FIELDS_MAX + 1];
	size_t count;
};

#define WEFT_LATER_CALLS "its later calls"

bool weft_fields_have(const struct weft_fields *fields, const char *name);
void weft_fields_add(struct weft_fields *fields, const char *name);

/* NULL if the method has none of that name. */
const struct weft_rpc_field *weft_field_of(const struct weft_rpc_method *method, const char *name);

/* Whether the field is a part of the key of what the method is about. */
bool weft_field_is_in_key(const struct weft_rpc_method *method, const char *name);

/* Of two recipes with one method and one key: the fields that mean something else. False without memory. */
bool weft_recipe_compare(const struct weft_recipe *a, const struct weft_recipe *b,
			 struct weft_fields *differing);
