/* The NVMe/TCP transport. */
#pragma once

#include "handover/part.h"
#include "target/queue/transport.h"

extern const struct weft_transport_ops weft_tcp_transport_ops;
extern const struct weft_handover_part weft_tcp_ports_handover;
