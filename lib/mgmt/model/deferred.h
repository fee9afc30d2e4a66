/*
 * A crypto bdev may be asked for before its base or its key's secret is there. It then waits as a saved
 * object does, even without a state, and comes up before the call that brings what it lacks is answered.
 * Admin context.
 */
#pragma once

#include "mgmt/model/object.h"

/* For the handler of a call that creates an object: makes that wait, with these parameters. */
int weft_defer(struct weft_rpc_call *call, const void *params, const char *reason);

/* For a control thread between calls, and lets go of the lock. Tries those whose base is there. */
void weft_deferred_try(void);
