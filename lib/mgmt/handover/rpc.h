/* How the RPC socket and its clients cross. */
#pragma once

#include "handover/part.h"
#include "rpc/server.h"

extern const struct weft_handover_part weft_rpc_handover;

/* Admin context. The target has started up, and may be handed over with this server. */
void weft_rpc_handover_allow(struct weft_rpc_server *server);

/* For a successor that has taken over. The server is paused. */
struct weft_rpc_server *weft_rpc_handover_server(void);
