/* The log's record of who changed what. doc/log.md shows its lines. Any thread. */
#pragma once

#include "rpc/call.h"

/*
 * For a call that has ended, however it did, and has not been released. Says nothing of one that has no
 * `origin`, or whose method changes nothing.
 */
void weft_trail_log_call(const struct weft_rpc_call *call);
