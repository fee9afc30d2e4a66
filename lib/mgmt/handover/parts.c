#include "mgmt/handover/parts.h"

#include "mgmt/handover/objects.h"
#include "mgmt/handover/process.h"
#include "mgmt/handover/rpc.h"
#include "mgmt/state/state.h"
#include "util/common.h"

const struct weft_handover_part *const weft_handover_parts[] = {
	&weft_process_handover,

	&weft_objects_handover,

	/* RAM disks and files. */

	/* NVMe drives and modules. */

	/* Ceph. */

	/* Volume stores. */

	/* Arrays and mirrors. */

	/* What all bdevs have in common. */

	/* Subsystems, controllers and ports. */

	/* Moves. */

	/* Queues. */

	&weft_state_handover,
	&weft_rpc_handover,
};

const size_t weft_handover_part_count = WEFT_COUNT_OF(weft_handover_parts);
