/*
 * The insides of NVMe bdevs. Each path has a thread, which does everything that may block, and a queue on
 * each reactor. Each disk has a channel on each reactor, which picks a queue for every I/O.
 */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "bdev/backend.h"
#include "bdev/nvme/nvme.h"
#include "util/common.h"

struct weft_nvme_channel;
struct weft_nvme_link;
struct weft_nvme_queue;

/* A controller's queues on one reactor, which owns this. */
struct weft_nvme_ctrlr_channel {
	_Alignas(WEFT_CACHE_LINE) unsigned slots; /* no queue has ever been beyond these */
	struct weft_nvme_queue *queues[WEFT_NVME_PATHS_MAX];
};

struct weft_nvme_ctrlr {
	struct weft_nvme_ctrlr_info info; /* fixed */

	/* Admin context: */
	struct weft_list link; /* in the registry, while it has a path */
	unsigned holds;        /* each path and disk has one, and each call that waits */
	unsigned open_disks;
	struct weft_list disks; /* that have not been removed */
	struct weft_nvme_path *paths[WEFT_NVME_PATHS_MAX];
	unsigned preferred_slot;

	/* For the reactors to read: */
	_Atomic uint64_t awaited_until_ns[WEFT_NVME_PATHS_MAX]; /* for how long I/O may wait for that path */
	_Atomic uint64_t ana_timeout_ns;

	struct weft_nvme_ctrlr_channel channels[];
};

/* What others may ask of a path's thread. */
enum weft_nvme_request {
	WEFT_NVME_ASK_LEAVE = 1 << 0,
	WEFT_NVME_ASK_RESET = 1 << 1,
	WEFT_NVME_ASK_RECOVER = 1 << 2, /* a queue has failed */
	WEFT_NVME_ASK_ABORT = 1 << 3,
	WEFT_NVME_ASK_SCAN = 1 << 4,
	WEFT_NVME_ASK_HEALTH = 1 << 5,
	WEFT_NVME_ASK_PROBE = 1 << 6, /* whether the connection still works */
};

/* How the latest try at something went. A call that waits watches the count. */
struct weft_nvme_outcome {
	uint64_t count;
	struct weft_error error;
};

enum weft_nvme_stage {
	WEFT_NVME_OWNED,
	WEFT_NVME_INHERITED, /* until the commit if it has connected by then, or else until the other's exit
			      */
	WEFT_NVME_REOPENING, /* after that, if the predecessor had it, for the first few tries */
};

/* A path in a live upgrade: see handover.h. Admin context, but for the atomics. */
struct weft_nvme_transit {
	int receipt; /* see bdev/reopening.h */

	/* In the predecessor: */
	atomic_uint probes_asked, probes_answered;

	/* In the successor: */
	enum weft_nvme_stage stage;
	bool is_too_late; /* to connect while it is inherited */
	/* The rest are the predecessor's word. */
	bool was_up, is_unproven;
	uint64_t lost_ns, awaited_until_ns;
};

struct weft_nvme_path {
	/* Fixed, like `info.opts`: */
	struct weft_nvme_ctrlr *ctrlr;
	unsigned slot;

	/* Admin context: */
	struct weft_nvme_path_info info;
	unsigned holds; /* its thread, and each call that waits */
	bool accepted, ended;
	struct weft_nvme_outcome connected, health_read;
	struct weft_nvme_smart_log health;
	struct weft_nvme_link *link; /* from when it is enabled until it begins to close */
	uint32_t granted_queues;     /* as of the latest connection */
	uint64_t lost_ns;            /* when that ended */
	struct weft_nvme_transit transit;

	/* Its thread's, until the path has ended: */
	struct weft_error shutdown_failure; /* as it left */

	/* Any thread: */
	atomic_uint requests;
	_Atomic uint32_t to_abort; /* as in Abort's dword 10 */
	atomic_bool cancel;        /* ends whatever its thread is waiting for in the host library */
	sem_t wakeup;
};

struct weft_nvme_disk {
	/* Fixed: */
	struct weft_nvme_ctrlr *ctrlr;
	struct weft_host_ns ns;
	struct weft_uuid identity; /* the namespace's, which the bdev's UUID is unless that was taken */
	char storage[sizeof("UUID ;") + 2 * WEFT_UUID_TEXT_SIZE];
	struct weft_bdev *bdev;
	struct weft_nvme_path_counters *counters; /* see path_stats.h; NULL without `count_by_path` */

	/* Admin context: */
	struct weft_list link;
	bool seen; /* by the scan that is being applied */
	struct weft_nvme_balance own_balance;

	/* The balance, as the reactors read it. Any mixture of old and new values picks a usable path. */
	_Atomic uint32_t ios_per_turn; /* 0 for active_passive */
	atomic_uint preferred_slot;
	atomic_bool by_load;

	/* As in weft_nvme_disk_info. A reactor may lower it, on a controller's word. */
	_Atomic uint8_t access[WEFT_NVME_PATHS_MAX];

	struct weft_nvme_channel *channels[]; /* by reactor; fixed */
};

/* Any thread. */
bool weft_nvme_is_stopping(void);
void weft_nvme_set_stopping(bool value);

/* Any thread; never blocks. */
static inline void weft_nvme_ask(struct weft_nvme_path *path, enum weft_nvme_request request)
{
	if (!(atomic_fetch_or(&path->requests, request) & request))
		sem_post(&path->wakeup);
}

/* The rest need admin context. */

/* NULL if there is no memory, as for a path. The caller holds it. */
struct weft_nvme_ctrlr *weft_nvme_ctrlr_create(const struct weft_nvme_ctrlr_info *info);
void weft_nvme_ctrlr_release(struct weft_nvme_ctrlr *ctrlr);

struct weft_nvme_path *weft_nvme_path_create(struct weft_nvme_ctrlr *ctrlr, unsigned slot,
					     const struct weft_nvme_path_opts *opts);
void weft_nvme_path_release(struct weft_nvme_path *path);

/* Frees its slot, and releases the hold that it began with. */
void weft_nvme_path_end(struct weft_nvme_path *path);

/* Of every controller, accepted or not, starting from NULL. */
struct weft_nvme_path *weft_nvme_next_path(const struct weft_nvme_path *previous);

#define weft_nvme_for_each_path(path)                                                                        \
	for (struct weft_nvme_path *path = NULL; ((path) = weft_nvme_next_path(path));)

/* For what would outdate a handover's description. The last names a controller that has had such a change. */
void weft_nvme_note_change(const struct weft_nvme_ctrlr *ctrlr);
void weft_nvme_forget_changes(void);
const char *weft_nvme_changed(void);

/* While the paths' state is with a successor, their threads leave them as they are. */
bool weft_nvme_is_packed(void);
void weft_nvme_set_packed(bool value);

/* One that has such a path, accepted or not; NULL if there is none. */
const struct weft_nvme_ctrlr *weft_nvme_find_by_route(const struct weft_host_trid *trid);
