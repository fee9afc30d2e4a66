/* Removals, which reach what waits as well as what is in effect. Admin context. */
#pragma once

#include "rpc/call.h"

/* In place of weft_rpc_call_handle(). For a control thread; lets go of the lock. */
void weft_state_remove(struct weft_rpc_call *call);
