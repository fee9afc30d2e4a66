/* One story of a mirror or of moves: what the seed has chosen, and the model. See doc/contributing.md. */
#pragma once

#include "../hosts.h"
#include "bdev/mirror/judge.h"
#include "bdev/mirror/mirror.h"

enum {
	CRASH_SLOTS_MAX = 5, /* the fewest with which a record can be torn */
	CRASH_BASES_MAX = CRASH_SLOTS_MAX + 1,
	CRASH_OPERATORS_MAX = 2,
};

/* A mirror waits longer and longer before it tries a base again. */
#define CRASH_LONG_PATIENCE_NS (3600 * SECONDS)

/* A disk, which may be in a slot. */
struct crash_base {
	struct crash_disk disk;
	char name[2];
	uint32_t first_version; /* of all of its data, before anything is written */
	bool is_pulled;         /* its bdev has been removed */
	bool is_busy;           /* an operator has to do with it */
	uint64_t troubled_until_ns;
	uint64_t put_out_at; /* by its disk's clock */
	struct sim_actor recovery;
	uint64_t changed_bytes; /* of data, as sent to it */
	uint8_t *copy;          /* of all of it, as it once was */
	uint64_t copy_sequence;

	/* The model. It follows what the mirror reports, and what hosts are answered. */
	enum weft_mirror_role role, told_role;
	uint64_t role_since_ns, role_since;
	bool is_needed;      /* a record may have it in sync, so a start may wait for it */
	bool is_sure;        /* all records have it in sync, and it has all the data */
	bool is_stale;       /* it has missed a write that was answered */
	bool is_impostor;    /* it is an older copy or a rival, and nothing on it says so */
	bool is_rival;       /* a start has been forced without it, so it may have diverged */
	bool is_blank;       /* which the owner of a ledger knows */
	bool has_lost_cache; /* while it was needed */
};

extern struct crash_story {
	bool is_move, has_ledger;
	bool is_reckless; /* bases are often missing, and the operator does not wait for them */
	unsigned slot_count, base_count, operators, region_shift;
	uint32_t sector_bytes, trouble_odds;
	uint64_t offset_bytes, data_bytes, most_data_bytes, timeout_ns;
	uint32_t first_versions[2];
	struct crash_base bases[CRASH_BASES_MAX];
	struct crash_export export;

	struct weft_uuid uuid;
	struct weft_mirror *mirror; /* NULL unless it serves, and is not going down */
	struct weft_bdev *bdev;
	bool is_going_down, is_calm, operators_must_stop;
	enum crash_kind kind; /* of the crash that has come */
	uint32_t cut_odds;    /* at a moment of interest */
	uint64_t cut_step;
	uint64_t shared_trouble_until_ns; /* with memory or the ledger */
} story;

#define crash_for_each_base(base)                                                                            \
	for (struct crash_base *base = story.bases; base < story.bases + story.base_count; base++)

static inline struct crash_base *crash_any_base(void)
{
	return &story.bases[sim_below(story.base_count)];
}

static inline uint8_t *crash_data_of(const struct crash_base *base)
{
	return base->disk.bytes + story.offset_bytes;
}

static inline bool crash_is_plugged(const struct crash_base *base)
{
	return base->disk.bdev && !base->is_pulled;
}

/* Trouble since then may still have consequences. */
static inline uint64_t crash_lately_ns(void)
{
	return sim.now_ns - WEFT_MIN(2 * story.timeout_ns, sim.now_ns - SECONDS);
}

/* ---- plan.c ---- */

/* Makes all the choices that hold for a whole story, and its disks. */
void crash_plan(void);
void crash_choose_settings(void);

/* ---- story.c. What may wait, here and below, is for a fiber that has the admin lock. ---- */

/* A crash may come within so many steps. */
void crash_tempt_fate(uint32_t steps);
void crash_now_and_here(void);

/* Nothing new begins, but hosts still hear their answers. */
void crash_begin_going_down(enum crash_kind kind);

/* It ends early if the mirror goes down. */
void crash_let_steps_pass(uint32_t steps);

/* At leisure, they pause for long enough that the mirror's timers come round. */
void crash_start_hosts(bool are_leisurely);

/* Hosts and trouble take turns for a while. */
void crash_serve(void);

/* Unplugs all bases, waits for all that stood on them, and tells the model of the crash. */
void crash_go_down(void);

/* ---- trouble.c ---- */

void crash_troubles_init(void);
void crash_make_trouble(void);
void crash_trouble_base(struct crash_base *base);
void crash_end_troubles(void);
void crash_heal(struct crash_base *base);
void crash_pull(struct crash_base *base, bool loses_cache);

/* Unless it is plugged in, or still leaving. It may come back blank, or as an older copy. */
void crash_plug(struct crash_base *base, bool may_tamper);
void crash_wipe(struct crash_base *base);

/* While nothing is running. */
void crash_take_copy(struct crash_base *base);
void crash_drop_copy(struct crash_base *base);

bool crash_was_sound(const struct crash_base *base, uint64_t since_ns);
bool crash_was_readable(const struct crash_base *base, uint64_t sector, uint64_t since_ns);
bool crash_shared_trouble(uint64_t since_ns);
bool crash_any_trouble(uint64_t since_ns);

/* ---- ledger.c ---- */

extern struct crash_ledger {
	struct weft_mirror_ledger calls;
	bool is_lent;
	uint32_t failure_odds;
	uint8_t bytes[WEFT_MIRROR_LEDGER_BYTES];
} crash_ledger;

void crash_ledger_reset(void);

/* ---- watch.c ---- */

struct crash_base *crash_base_of(const struct weft_uuid *uuid);

/* After each step, while a mirror serves. */
void crash_watch(void);
void crash_forget_roles(void);

void crash_io_ended(struct crash_io *io);
void crash_disk_used(struct crash_disk *disk, const struct weft_bdev_io *io);
void crash_disk_closed(struct crash_disk *disk);

/* ---- assembly.c: the owner's part at a start ---- */

void crash_assembly_init(void);

/* False if the mirror has not come up. */
bool crash_come_up(void);
bool crash_mirror_is_closed(void);

/* NULL if it bears none. False if it cannot be read. */
bool crash_read_record(struct crash_base *base, struct weft_raid_record *record,
		       struct weft_mirror_candidate *candidate);

/* Lets hosts use what the mirror has grown by. */
void crash_follow_size(void);

/* ---- operator.c: the owner's part while it serves ---- */

void crash_operators_start(void);
void crash_operators_stop(void);

void crash_add(struct crash_base *base, enum weft_standing standing);

/* Judges a base that the mirror does not have, and mostly adds it. */
void crash_give(struct crash_base *base);

/* ---- calm.c ---- */

/* Ends all trouble, lets the mirror recover, and checks all that can then be checked. */
void crash_calm_down(void);

/* ---- move.c ---- */

/* The whole story, and its operator's part. */
void crash_moves(void);
void crash_keep_moving(void);

void crash_move_io_ended(void);

/* Whether hosts' I/O has had no cause to fail or wait since then. `sector` may be NULL. */
bool crash_move_could_serve(uint64_t since_ns, const uint64_t *sector);

/* ---- upgrade.c ---- */

/* It leaves the hosts stopped. */
void crash_upgrade(void);

/* ---- probes.c ---- */

/* NULL if there is none, or if its move has been bound. */
struct weft_mirror *crash_find_paused_mirror(void);

/* Leaves it knowing no more than a successor's that has just been made. */
void crash_make_again(struct weft_mirror *mirror, struct weft_note description);

/* At a crash. */
void crash_count_circumstances(void);

/* Requires that all of the mirror's own buffers have been given back. */
void crash_check_bounces(void);
