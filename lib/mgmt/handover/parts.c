#include "mgmt/handover/parts.h"

#include "mgmt/handover/process.h"
#include "util/common.h"

const struct weft_handover_part *const weft_handover_parts[] = {
	&weft_process_handover,

	/* Keys, and the table of objects. */

	/* RAM disks and files. */

	/* NVMe drives and modules. */

	/* Ceph. */

	/* Volume stores. */

	/* Arrays and mirrors. */

	/* What all bdevs have in common. */

	/* Subsystems, controllers and ports. */

	/* Moves. */

	/* Queues. */

	/* The saved state, metrics and the RPC socket. */
};

const size_t weft_handover_part_count = WEFT_COUNT_OF(weft_handover_parts);
