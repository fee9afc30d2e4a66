/* The PCIe transport. */
#include "host/pcie/controller.h"
#include "host/pcie/queue.h"

const struct weft_host_transport weft_host_pcie_transport = {
	.open = weft_pcie_ctrlr_open,
	.close = weft_pcie_ctrlr_close,
	.connect = weft_pcie_connect,
	.quiesce = weft_pcie_quiesce,
	.free = weft_pcie_free,
	.read_register = weft_pcie_read_register,
	.write_register = weft_pcie_write_register,
	.check = weft_pcie_check,
	.span = weft_pcie_span,
	.submit = weft_pcie_submit,
	.flush = weft_pcie_flush,
	.poll = weft_pcie_poll,
	.arm = weft_pcie_arm,
};
