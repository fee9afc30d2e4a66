/* What a configuration asks for: one recipe for each object, in place of a series of calls. Admin context. */
#pragma once

#include "mgmt/apply/recipe.h"
#include "mgmt/config/calls.h"
#include "mgmt/model/key.h"
#include "util/index.h"

struct weft_declared {
	struct weft_list link;
	const struct weft_kind *kind;
	struct weft_place place;
	struct weft_recipe recipe;
	char key[];
};

struct weft_declaration {
	struct weft_list objects; /* in the order of their first calls */
	struct weft_index by_key;
};

void weft_declaration_init(struct weft_declaration *declaration);
void weft_declaration_clear(struct weft_declaration *declaration);

struct weft_declared *weft_declared_find(const struct weft_declaration *declaration, const char *key);

/* With a copy of the recipe. NULL if there is no memory. */
struct weft_declared *weft_declared_add(struct weft_declaration *declaration, const struct weft_kind *kind,
					const char *key, const struct weft_recipe *recipe);
void weft_declared_drop(struct weft_declaration *declaration, struct weft_declared *declared);

/*
 * Adds a call that decodes, and that names what it creates. One that cannot be declared becomes a problem of
 * `config`.
 */
void weft_declare_call(struct weft_declaration *declaration, struct weft_config *config,
		       const struct weft_place *place, const struct weft_recipe *call);

/* The calls of all its objects, as elements of an array. */
void weft_declaration_put(struct weft_buffer *out, const struct weft_declaration *declaration);

/* Of the recipe's first call. False if there is no memory. */
bool weft_recipe_visit_links(const struct weft_recipe *recipe, weft_link_visitor *visit, void *arg);
