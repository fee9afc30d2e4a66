/* From a JSON object to a struct, by its shape. */
#pragma once

#include "rpc/parse.h"
#include "rpc/shape.h"
#include "weft/error.h"

/* What else a decoding found out. Starts out zeroed. */
struct weft_rpc_remarks {
	const struct weft_rpc_field *refused; /* the field behind -ENOTSUP or a bad NQN */
	char ignored[256];                    /* lists members that asked for something to no effect */
};

/*
 * Fills `out`, which then points into `object`. NULL stands for an empty object, and a null member for an
 * absent one. Fails with -EINVAL, or with -ENOTSUP for a value that needs a missing feature.
 */
int weft_rpc_decode(const struct weft_rpc_shape *shape, const cJSON *object, void *out,
		    struct weft_rpc_remarks *remarks, struct weft_error *error);

/*
 * The same for what a release has stored, which must open although today's rules would refuse it. This takes
 * any NQN, and leaves the unknown members of `object` itself to the caller.
 */
int weft_rpc_decode_stored(const struct weft_rpc_shape *shape, const cJSON *object, void *out,
			   struct weft_rpc_remarks *remarks, struct weft_error *error);
