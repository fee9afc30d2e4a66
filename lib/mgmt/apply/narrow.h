/* For a start with a file that cannot be applied: takes away the access that the file has, and gives none. */
#pragma once

#include "mgmt/apply/declaration.h"

/* Admin context, while every object waits. `last` is brought into step. Returns how many objects it changed.
 */
size_t weft_narrow_access(struct weft_declaration *last, const struct weft_declaration *declaration);
