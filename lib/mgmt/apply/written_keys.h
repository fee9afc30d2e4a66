/*
 * A file, such as one that SPDK saved, may have a crypto key written out in it. Declarations and records
 * never do, so the secret takes another way to its key. Admin context.
 */
#pragma once

#include "mgmt/apply/recipe.h"
#include "mgmt/config/calls.h"

/* The call has been decoded. */
bool weft_call_has_written_key(const struct weft_rpc_call *call);

/* For such a call: checks the key, and gives the calls that stand for it. The second may be none. */
int weft_written_key_withhold(struct weft_rpc_call *call, struct weft_recipe calls[2]);

/* Hands over the file's secrets, before its records are made to take effect. */
void weft_written_keys_offer(const struct weft_config *config);
