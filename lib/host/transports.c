/* The transports that this build has. */
#include "host/core.h"

static const struct weft_host_transport *const fabrics[WEFT_TRTYPE_COUNT] = {
	[WEFT_TRTYPE_TCP] = &weft_host_tcp_transport,
#ifdef WEFT_WITH_RDMA
	[WEFT_TRTYPE_RDMA] = &weft_host_rdma_transport,
#endif
};

const struct weft_host_transport *weft_host_transport_for(const struct weft_host_trid *trid)
{
	return trid->is_pcie ? &weft_host_pcie_transport : fabrics[trid->address.trtype];
}
