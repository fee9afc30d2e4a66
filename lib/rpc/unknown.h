/* Refuses the members that a shape has no field for, and says which field was probably meant. */
#pragma once

#include "rpc/parse.h"
#include "rpc/shape.h"
#include "weft/error.h"

/*
 * Looks at the members of `object` itself, and not into them. It has the shape `root`, or with `within` that
 * of one of the objects in `root`. Fails with -EINVAL.
 */
int weft_rpc_refuse_unknown(const struct weft_rpc_shape *root, const struct weft_rpc_field *within,
			    const cJSON *object, struct weft_error *error);
