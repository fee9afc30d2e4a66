/* Gives a name or an NSID to whatever a configuration leaves without one. Admin context. */
#pragma once

#include "mgmt/apply/declaration.h"

/*
 * Declares all of its calls; what cannot be declared becomes one of its problems. A namespace without an NSID
 * keeps the one that its bdev has in `last` or in the table, and the calls about it are renumbered to match.
 */
void weft_declare_config(struct weft_declaration *declaration, struct weft_config *config,
			 const struct weft_declaration *last);

/* The name of a bdev that `user` may give by its UUID, even while that waits; or else `given`. */
const char *weft_bdev_name_for(const struct weft_recipe *user, const char *given);
