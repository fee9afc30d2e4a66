/* What an edit of its calls in a file means for one object. */
#pragma once

#include "mgmt/apply/plan.h"

/* False too if there is no memory. */
bool weft_recipes_agree(const struct weft_recipe *a, const struct weft_recipe *b);

/*
 * For a step that has only `had`: sets its `wanted`, `fate` and `fields`. `last` is NULL if the file did not
 * have the object before. False if it is already as the file wants it.
 */
bool weft_merge(struct weft_step *step, const struct weft_recipe *last, const struct weft_recipe *declared);

/* Makes it a step that replaces the object, which then has none of the identifiers that were generated. */
void weft_merge_anew(struct weft_step *step, const struct weft_recipe *last,
		     const struct weft_recipe *declared);

/* Whether calls have since put another disk under the key that the file's object had. */
bool weft_is_another_object(const struct weft_recipe *had, const struct weft_recipe *last);
