/* From a struct to the JSON object that decodes to it. */
#pragma once

#include "rpc/buffer.h"
#include "rpc/shape.h"

/*
 * Writes `values` as the member `key` (see rpc/write.h). A field is left out if it is zero and its absence
 * means the same, or if it belongs to a scope other than `scope`, which may be NULL.
 */
void weft_rpc_encode(struct weft_buffer *out, const char *key, const struct weft_rpc_shape *shape,
		     const void *values, const char *scope);
