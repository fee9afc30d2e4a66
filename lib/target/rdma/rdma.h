/* The NVMe/RDMA transport, for RoCE, InfiniBand and iWARP. */
#pragma once

#include "handover/part.h"
#include "target/queue/transport.h"

extern const struct weft_transport_ops weft_rdma_transport_ops;
extern const struct weft_handover_part weft_rdma_handover;
