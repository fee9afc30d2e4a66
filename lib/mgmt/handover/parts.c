#include "mgmt/handover/parts.h"

#include "bdev/file/handover.h"
#include "bdev/handover.h"
#include "bdev/malloc/malloc.h"
#include "bdev/nvme/handover.h"
#include "bdev/raid/handover.h"
#include "bdev/rbd/rbd.h"
#include "bdev/reopening.h"
#include "bdev/stacked/error.h"
#include "bdev/volume/handover.h"
#include "bdev/volume/shallow_copy.h"
#include "mgmt/apply/apply.h"
#include "mgmt/bdev/module_handover.h"
#include "mgmt/handover/keys.h"
#include "mgmt/handover/memory.h"
#include "mgmt/handover/objects.h"
#include "mgmt/handover/process.h"
#include "mgmt/handover/rpc.h"
#include "mgmt/handover/settings.h"
#include "mgmt/metrics/server.h"
#include "mgmt/model/examine_handover.h"
#include "mgmt/nvmf/moves.h"
#include "mgmt/state/state.h"
#include "target/balance/balancer.h"
#include "target/handover/admission.h"
#include "target/handover/queues.h"
#include "target/handover/subsystems.h"
#include "target/rdma/rdma.h"
#include "target/tcp/tcp.h"
#include "util/common.h"

/* clang-format off */
const struct weft_handover_part *const weft_handover_parts[] = {
	&weft_process_handover,

	&weft_module_handover, /* before the objects, so that one which is missing is named */

	&weft_settings_handover,
	&weft_keys_handover,
	&weft_objects_handover,
	&weft_apply_handover,

	&weft_memory_handover, /* the files that RAM disks lie in */
	&weft_malloc_handover, /* RAM disks */
	&weft_file_handover,   /* files and block devices */

	&weft_nvme_handover, /* drives and remote targets */

	&weft_rbd_clusters_handover,
	&weft_rbd_images_handover,

	&weft_stores_handover,         /* with their volumes */
	&weft_shallow_copies_handover, /* of volumes */
	&weft_examination_handover,    /* which bdevs were searched for a store, and which must not be */

	&weft_arrays_handover,

	&weft_fault_handover, /* injected ones */
	&weft_bdev_handover,  /* what all bdevs have in common */

	&weft_subsystems_handover, /* with their controllers */
	&weft_statistics_handover, /* of hosts */
	&weft_tcp_ports_handover,  /* the listening sockets */
#ifdef WEFT_WITH_RDMA
	&weft_rdma_handover,
#endif

	&weft_moves_handover,

	&weft_queues_handover,

	&weft_admission_handover, /* checks them against the controllers */

	&weft_balance_handover,

	&weft_state_handover,
	&weft_metrics_handover,
	&weft_rpc_handover,

	&weft_early_write_handover,

	&weft_closing_handover, /* waits for modules, drives and Ceph images */
};
/* clang-format on */

const size_t weft_handover_part_count = WEFT_COUNT_OF(weft_handover_parts);
