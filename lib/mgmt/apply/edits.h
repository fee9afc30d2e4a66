/* The calls that change an object in place, and those that remove it, each written as a record is. */
#pragma once

#include "mgmt/apply/recipe.h"

/* Whether some method changes this field of the recipe's object while it stays in use. */
bool weft_can_change_in_place(const struct weft_recipe *recipe, const char *field);

/* Gives `to` those of `from`'s fields that can change in place, but for the `edited` ones. */
void weft_keep_changes_in_place(struct weft_recipe *to, const struct weft_recipe *from,
				const struct weft_fields *edited);

/* The two differ only in such fields. */
void weft_put_change(struct weft_buffer *out, const struct weft_recipe *had,
		     const struct weft_recipe *wanted);

/* For an object that no call creates, such as a limit, this restores the defaults. */
void weft_put_removal(struct weft_buffer *out, const struct weft_recipe *had, const char *key);
