/* A copy of every figure that monitoring shows, so that it can be written out without the admin lock. */
#pragma once

#include "bdev/file/usage.h"
#include "bdev/mirror/mirror.h"
#include "bdev/raid/array.h"
#include "bdev/rate_limiter.h"
#include "bdev/volume/volume.h"
#include "mgmt/metrics/gateway_tally.h"
#include "mgmt/nvmf/moves.h"
#include "reactor/bufpool.h"
#include "rpc/buffer.h"
#include "target/stats/host_stats.h"
#include "target/stats/refusals.h"
#include "target/subsystem/io_stats.h"

enum weft_snapshot_part {
	WEFT_SNAPSHOT_PROCESS,
	WEFT_SNAPSHOT_REACTORS,
	WEFT_SNAPSHOT_SUBSYSTEMS,
	WEFT_SNAPSHOT_NAMESPACES,
	WEFT_SNAPSHOT_HOSTS,        /* of struct weft_host_traffic */
	WEFT_SNAPSHOT_FILES,        /* of struct weft_file_usage */
	WEFT_SNAPSHOT_FILE_SYSTEMS, /* of struct weft_file_system_usage */
	WEFT_SNAPSHOT_STORES,
	WEFT_SNAPSHOT_VOLUMES,
	WEFT_SNAPSHOT_ARRAYS,
	WEFT_SNAPSHOT_MIRRORS,
	WEFT_SNAPSHOT_SLOTS,
	WEFT_SNAPSHOT_MOVES,
	WEFT_SNAPSHOT_LIMITS,
	WEFT_SNAPSHOT_IMAGES,
	WEFT_SNAPSHOT_GATEWAYS,
	WEFT_SNAPSHOT_QUEUES,
	WEFT_SNAPSHOT_PARTS,
};

struct weft_process_figures {
	uint64_t admin_connects, io_connects;
	uint64_t saved_calls_waiting;
	bool cannot_save;
	struct weft_relocation_stats queue_moves;
	uint64_t moves_ended[WEFT_MOVE_OUTCOMES];
	uint64_t refusals[WEFT_TRTYPE_COUNT][WEFT_REFUSAL_CAUSES];
};

struct weft_queue_figures {
	char subnqn[WEFT_NQN_MAX + 1], hostnqn[WEFT_NQN_MAX + 1];
	uint16_t cntlid, qid;
	unsigned reactor_index;
	uint64_t commands, bytes;
};

struct weft_reactor_figures {
	unsigned index;
	struct weft_reactor_info info;
	struct weft_poll_group_stats group;
	struct weft_buf_class_use buffers[WEFT_BUF_CLASSES];
};

struct weft_subsystem_figures {
	char nqn[WEFT_NQN_MAX + 1];
	uint32_t controllers;
};

struct weft_ns_figures {
	char subnqn[WEFT_NQN_MAX + 1];
	uint32_t nsid;
	char bdev[WEFT_BDEV_NAME_MAX + 1];
	char alias[WEFT_BDEV_NAME_MAX + 1]; /* the bdev's; empty if it has none */
	struct weft_uuid uuid;
	uint64_t size_bytes;
	struct weft_ns_traffic io;
};

struct weft_store_figures {
	char name[WEFT_STORE_NAME_MAX + 1];
	char uuid[WEFT_UUID_TEXT_SIZE];
	char base[WEFT_BDEV_NAME_MAX + 1];
	uint64_t size_bytes, free_bytes, written_bytes, reserved_bytes, provisioned_bytes;
	uint64_t refused_writes;
	unsigned damaged_volumes, degraded_volumes;
	unsigned thin_volumes, thick_volumes, read_only_volumes; /* each volume is one of these */
};

struct weft_volume_figures {
	char store[WEFT_STORE_NAME_MAX + 1], name[WEFT_STORE_NAME_MAX + 1];
	struct weft_uuid uuid;
	uint64_t size_bytes, written_bytes;
	bool is_damaged;
};

struct weft_array_figures {
	char name[WEFT_BDEV_NAME_MAX + 1];
	enum weft_raid_level level;
	enum weft_array_state state;
};

/* Of one that is online. */
struct weft_mirror_figures {
	char name[WEFT_BDEV_NAME_MAX + 1];
	struct weft_mirror_report report;
	unsigned bases_in_sync;
};

struct weft_slot_figures {
	char array[WEFT_BDEV_NAME_MAX + 1], bdev[WEFT_BDEV_NAME_MAX + 1];
	unsigned index;
	enum weft_mirror_role role;
	uint64_t times_put_out, read_errors;
};

/* Of one that is running. */
struct weft_move_figures {
	char subnqn[WEFT_NQN_MAX + 1];
	uint32_t nsid;
	char source[WEFT_BDEV_NAME_MAX + 1], destination[WEFT_BDEV_NAME_MAX + 1];
	uint64_t total_bytes, done_bytes;
	int64_t seconds_left;
};

/* Of a bdev, or of a host on a subsystem. The other names are empty. */
struct weft_limit_figures {
	char bdev[WEFT_BDEV_NAME_MAX + 1];
	char subnqn[WEFT_NQN_MAX + 1], hostnqn[WEFT_NQN_MAX + 1];
	struct weft_rate_stats stats;
};

/* Of a Ceph bdev. */
struct weft_image_figures {
	char bdev[WEFT_BDEV_NAME_MAX + 1];
	char pool[WEFT_LABEL_VALUE_MAX + 1], image[WEFT_LABEL_VALUE_MAX + 1];
	struct weft_fencing_stats fencing;
};

struct weft_gateway_figures {
	char bdev[WEFT_BDEV_NAME_MAX + 1];
	struct weft_gateway_count count;
};

struct weft_snapshot {
	uint64_t taken_ns;
	struct weft_buffer parts[WEFT_SNAPSHOT_PARTS];
};

/*
 * In admin context. It starts metering, and waits for no reactor. Until the target has started, there is only
 * the process. Clear the snapshot afterwards, even if this fails.
 */
int weft_snapshot_take(struct weft_snapshot *snapshot, struct weft_error *error);

/* The same, with the I/O queues. */
int weft_snapshot_take_with_queues(struct weft_snapshot *snapshot, struct weft_error *error);

/* Likewise, but only some parts, and without starting to meter. */
int weft_snapshot_take_space(struct weft_snapshot *snapshot, struct weft_error *error);
int weft_snapshot_take_limits(struct weft_snapshot *snapshot, struct weft_error *error);

void weft_snapshot_clear(struct weft_snapshot *snapshot);

/* NULL after the last. */
const void *weft_snapshot_item(const struct weft_snapshot *snapshot, enum weft_snapshot_part part,
			       size_t index);
