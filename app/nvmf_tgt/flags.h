/* The flags that the program takes, as text. options.h gives them their meaning. */
#pragma once

#include <stdbool.h>

#include "weft/error.h"

#define DEFAULT_RPC_SOCKET "/var/tmp/spdk.sock"

enum flag {
	FLAG_CPUMASK,
	FLAG_LCORES,
	FLAG_NO_SLEEP,
	FLAG_INTERRUPT_MODE,
	FLAG_RPC_SOCKET,
	FLAG_NO_RPC_SERVER,
	FLAG_RPCS_ALLOWED,
	FLAG_WAIT_FOR_RPC,
	FLAG_CONFIG,
	FLAG_JSON,
	FLAG_JSON_IGNORE_INIT_ERRORS,
	FLAG_CHECK_CONFIG,
	FLAG_PRINT_CONFIG,
	FLAG_STATE_DIR,
	FLAG_BDEV_MODULE,
	FLAG_METRICS_LISTEN,
	FLAG_MEM_SIZE,
	FLAG_NO_HUGE,
	FLAG_HUGE_DIR,
	FLAG_ENV_CONTEXT,
	FLAG_NO_PCI,
	FLAG_PCI_ALLOWED,
	FLAG_PCI_BLOCKED,
	FLAG_IOVA_MODE,
	FLAG_LOGFLAG,
	FLAG_SILENCE_NOTICELOG,
	FLAG_HELP,
	FLAG_VERSION,
	/* From here on they have no effect. */
	FLAG_MAIN_CORE,
	FLAG_DISABLE_CPUMASK_LOCKS,
	FLAG_VFIO_VF_TOKEN,
	FLAG_BASE_VIRTADDR,
	FLAG_MEM_CHANNELS,
	FLAG_SINGLE_FILE_SEGMENTS,
	FLAG_HUGE_UNLINK,
	FLAG_SHM_ID,
	FLAG_ENFORCE_NUMA,
	FLAG_MSG_MEMPOOL_SIZE,
	FLAG_TPOINT_GROUP,
	FLAG_NUM_TRACE_ENTRIES,
	FLAG_LIMIT_COREDUMP,
	FLAG_COUNT,
	FLAG_FIRST_WITHOUT_EFFECT = FLAG_MAIN_CORE,
};

/* Steps through the arguments. Returns 1 with a flag and its value ("" if it takes none), or 0 at the end. */
int flags_next(int argc, char **argv, enum flag *flag, const char **value, struct weft_error *error);

const char *flag_name(enum flag flag); /* the long one, without dashes */

/* What it does; or, if it has no effect, why not. */
const char *flag_help(enum flag flag);

void flags_print_usage(void);
