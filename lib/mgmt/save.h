/*
 * Saving: each live object fills in the parameters of the call that would create it. A journal of requests
 * would miss generated identifiers and deletions.
 */
#pragma once

#include "rpc/call.h"

/* Writes one {method, params}. `params` is NULL for a method that takes none; `scope` is as in rpc/encode.h.
 */
void weft_save_call(struct weft_buffer *out, const struct weft_rpc_method *method, const void *params,
		    const char *scope);

/* Whether a saved configuration can have a section of this name. Any thread. */
bool weft_save_has_section(const char *name);
