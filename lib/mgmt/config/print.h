/* A configuration as today's JSON. */
#pragma once

#include "rpc/call.h"

/* A {method, params} in today's names, without what has no effect. The parameters decode. */
void weft_config_put_call(struct weft_buffer *out, const struct weft_rpc_method *method, const cJSON *params);

bool weft_config_holds_secret(const cJSON *params);
