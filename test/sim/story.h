/* What a seed makes: a target's configuration, the hosts that use it, and the trouble that they meet. */
#pragma once

#include "system.h"
#include "target/target.h"
#include "weft/host.h"

#define SIM_KEY "key"

enum {
	SIM_REACTORS_MAX = 3,
	SIM_HOSTS_MAX = 3,
	SIM_SUBSYSTEMS_MAX = 2,
	SIM_DISKS = 2, /* in each subsystem */
	SIM_QPAIRS_MAX = 3,
	SIM_COMMANDS_MAX = 24,
	SIM_RANGES_MAX = 3,
	SIM_ZEROES = 0, /* the version of a block that holds no write */
};

/* What the block's host may find in it. Versions rise with every write of the story. */
struct sim_block {
	uint32_t oldest, newest; /* SIM_ZEROES: no write */
	bool may_be_zero;
	bool busy;
	uint64_t settled_at; /* the step at which its last change was acknowledged; 0 if it was not */
	/* On a simulated disk: */
	uint32_t stored;
	uint64_t cached_at; /* the step since which only the cache has had it; 0 if it is durable */
};

/* A namespace and its disk. Each host has a share of the blocks to itself, and they count in the last. */
struct sim_disk {
	struct sim_subsystem *subsystem;
	char name[16];
	uint32_t id, nsid, block_size, share_blocks;
	uint64_t num_blocks;
	struct sim_block *blocks;
	bool is_ram, is_masked;
	uint32_t counted;
	uint64_t counts_won;
	uint32_t wipes;
	bool may_vanish, may_fail; /* it has been given cause */
	/* A simulated disk's: */
	bool open, removed;
	unsigned slowness, failures_due;
	uint64_t stuck_until_ns;
	struct weft_list ios;
};

struct sim_subsystem {
	struct sim_fiber operator;
	char nqn[40];
	struct weft_address addresses[WEFT_TRTYPE_COUNT];
	bool allows_any_host, is_crowded, was_stuck, has_timed_out;
	bool has_ana, was_down, reserves;
	struct sim_disk disks[SIM_DISKS];
};

struct sim_command {
	struct weft_host_io io;
	struct sim_host *host;
	struct sim_disk *disk; /* NULL while it is free */
	struct iovec iov[3];
	uint32_t lba, blocks, version, wipes;
	uint64_t began_at;
	const struct sim_host *victim; /* of a preemption */
	bool should_differ, is_out_of_range;
};

enum sim_whim {
	SIM_CARRY_ON,
	SIM_CRASH,
	SIM_DETACH,
	SIM_REOPEN_QUEUE,
	SIM_ADMINISTER,
	SIM_DISCOVER,
	SIM_WHIMS,
};

struct sim_host {
	struct sim_machine machine;
	unsigned index;
	struct sim_subsystem *subsystem;
	struct weft_host_trid trid;
	struct weft_host_opts opts;
	struct weft_region *region;
	struct weft_waitset *waitset;
	struct weft_host_ctrlr *ctrlr;
	struct weft_host_qpair *qpairs[SIM_QPAIRS_MAX];
	uint64_t seen_blocks[SIM_DISKS]; /* 0 for a namespace that it believes to be absent */
	struct weft_host_ns namespaces[SIM_DISKS];
	struct sim_command commands[SIM_COMMANDS_MAX];
	unsigned depth, in_flight, appetite;
	uint32_t guess; /* at the counter */
	enum sim_whim whim;
	bool has_aborted;
	bool left_writes;   /* unanswered, on an association that the target may think is alive */
	bool may_lose_path; /* it has been given cause */
};

enum sim_act {
	SIM_TROUBLE,
	SIM_CALM, /* all is mended, and hosts must come to see that */
	SIM_LEAVE,
	SIM_AUDIT, /* they come back, and nothing may go wrong */
};

extern struct sim_story {
	struct sim_fiber director, mischief, mover;
	enum sim_act act;
	struct sim_subsystem subsystems[SIM_SUBSYSTEMS_MAX];
	struct sim_host hosts[SIM_HOSTS_MAX];
	unsigned subsystem_count, host_count;
	uint32_t share_bytes, last_version;
	bool uses[WEFT_TRTYPE_COUNT];
	bool rdma_was_faulty;
	struct journey *journeys; /* of queues, newest first */
	unsigned barriers_seen[SIM_REACTORS_MAX];
	bool is_parked, has_moved_enough;
} story;

#define sim_for_each_host(host)                                                                              \
	for (struct sim_host *host = story.hosts; host < story.hosts + story.host_count; host++)
#define sim_for_each_subsystem(each)                                                                         \
	for (struct sim_subsystem *each = story.subsystems; each < story.subsystems + story.subsystem_count; \
	     each++)
#define sim_for_each_disk(disk, subsystem)                                                                   \
	for (struct sim_disk *disk = (subsystem)->disks; disk < (subsystem)->disks + SIM_DISKS; disk++)

/* Whether anything at all has cause to fail. */
static inline bool sim_resources_failed(void)
{
	return sim.refusals.count || story.rdma_was_faulty;
}

static inline uint32_t sim_counter_lba(const struct sim_disk *disk)
{
	return disk->share_blocks * story.host_count;
}

/* ---- story.c ---- */

/* Gives the hosts more to do, and waits until they are some way into it. */
void sim_stir(void);

/* ---- model.c ---- */

void sim_block_fill(const struct sim_disk *disk, uint64_t lba, uint32_t version, void *data);

/* Fails the story unless the data is zeroes, or the whole of a write to that very block. */
uint32_t sim_block_version(const struct sim_disk *disk, uint64_t lba, const void *data);

void sim_model_begin_change(const struct sim_command *command);
void sim_model_acknowledge_change(const struct sim_command *command);
void sim_model_check_read(const struct sim_command *command, const char *data);
void sim_model_check_flush(const struct sim_command *command);
void sim_model_wipe(struct sim_disk *disk);

/* Whether the block can hold only one thing, which is then its `newest`. */
static inline bool sim_block_is_certain(const struct sim_block *block)
{
	return block->newest == SIM_ZEROES || (block->oldest == block->newest && !block->may_be_zero);
}

/* ---- disk.c ---- */

struct weft_bdev *sim_disk_create(struct sim_disk *disk, struct weft_error *error);
bool sim_disk_has_io_of(const struct sim_disk *disk, const struct sim_host *host, uint64_t begun_before);

/* ---- workload.c ---- */

size_t sim_workload_memory_bytes(void);

/* Submits what the host has the appetite and the room for. */
void sim_workload_submit(struct sim_host *host);
void sim_workload_read_share(struct sim_host *host, struct sim_disk *disk);

/* For I/O that a destroyed queue pair gave back. Says whether any of it changes blocks. */
bool sim_workload_abandon(struct weft_list *unfinished);

/* ---- contest.c ---- */

/* It follows the workload's. */
size_t sim_contest_memory_bytes(void);

/* Whether the host can submit a fused pair. */
bool sim_contest_is_open(const struct sim_host *host);

void sim_prepare_fused_compare(struct sim_command *command);
void sim_prepare_fused_write(struct sim_command *command);
void sim_prepare_reservation(struct sim_command *command);

bool sim_contest_explains(const struct sim_command *command, uint16_t status);
void sim_contest_succeeded(const struct sim_command *command);

/* ---- The fibers' bodies: host.c, operator.c, mischief.c and mover.c ---- */

void sim_host_live(struct sim_fiber *fiber);
void sim_host_audit(struct sim_fiber *fiber);
void sim_operator_meddle(struct sim_fiber *fiber);
void sim_mischief_make(struct sim_fiber *fiber);
void sim_mover_shuffle(struct sim_fiber *fiber);

/* In admin context. Starts to move some queues. */
void sim_mover_move_some(void);

/* Configures whatever the subsystem lacks, trying until it works. */
void sim_operator_restore(struct sim_subsystem *subsystem);

/* Those of the host on its subsystem; with `live_admin`, only admin queues that are not closing. */
unsigned sim_count_queues(const struct sim_host *host, bool live_admin);
