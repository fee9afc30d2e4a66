/*
 * A mirror's insides. doc/architecture.md explains how the parts work together.
 *
 * Every I/O reactor serves hosts (io.c) with operations on the bases (op.c). One of them, *home*, also writes
 * the record and the bitmap (scribe.c), clears bits (cleaner.c), takes bases in (entry.c) and copies
 * (copier.c). Any thread may change a member, under the mutex (members.c).
 */
#pragma once

#include "bdev/mirror/block_lock.h"
#include "bdev/mirror/mirror.h"
#include "bdev/mirror/missed.h"
#include "bdev/mirror/regions.h"
#include "bdev/mirror/trail.h"
#include "bdev/stacked/channel.h"
#include "util/counter.h"

enum weft_phase {
	WEFT_PHASE_EMPTY,
	WEFT_PHASE_OUT,
	WEFT_PHASE_JOINING,    /* it gets the record and the bitmap */
	WEFT_PHASE_REBUILDING, /* and all writes */
	WEFT_PHASE_IN_SYNC,    /* and reads */
};

/*
 * A member's phase, with the number of its *tenure* above. That changes whenever it goes out or gets another
 * base, so that what becomes of an old I/O is not held against a new base.
 */
typedef uint32_t weft_term;

enum {
	WEFT_TERM_TENURE = 1 << 8,
	WEFT_MIRROR_WITNESSES = 64, /* see bdev/mirror/spot_check.h */
	WEFT_MIRROR_NO_SLOT = WEFT_RAID_SLOTS_MAX,
};

static inline enum weft_phase weft_term_phase(weft_term term)
{
	return term % WEFT_TERM_TENURE;
}

/* These numbers cross in a handover. */
enum weft_need {
	WEFT_NEED_NOTHING,
	WEFT_NEED_MISSED, /* only what `missed` has */
	WEFT_NEED_ALL,
	WEFT_NEED_UNFLUSHED, /* while it is out: one of the last two, depending on the trails */
};

/* How far a job has come. Home writes it. */
struct weft_mirror_progress {
	struct weft_counter blocks, blocks_done;
	struct weft_counter blocks_per_sec; /* 0 until it is known */
	uint64_t sampled_at_ns, sampled_done;
};

/* A job's way through the regions. Home's. */
struct weft_mirror_pass {
	uint32_t next_region;
	bool has_left_some;
	uint64_t resumes_at_ns; /* after a pass that left some */
	struct weft_mirror_progress progress;
};

struct weft_member {
	/* Changed under the mutex. A reactor that finds it joining or better has its base. */
	_Atomic weft_term term;
	uint64_t data_offset;
	_Atomic(struct weft_missed *) missed;

	/* Any thread's. For the last four, see bdev/mirror/trail.h. */
	_Atomic uint64_t read_errors;
	_Atomic uint64_t reach; /* in a rebuild: the copier has yet to come to all blocks from here on */
	_Atomic uint64_t last_cache_loss; /* of its base, that has been dealt with */
	atomic_bool has_cache, has_lost_track;
	_Atomic uint64_t flushed_number; /* of the latest flush that it has done */
	_Atomic uint64_t needed_number;  /* of the first that covers the writes which no trail has */

	/* Under the mutex: */
	struct weft_uuid uuid;
	char name[WEFT_BDEV_NAME_MAX + 1];
	uint64_t known_sequence, left_at;
	uint32_t copied_regions;
	bool is_seated;    /* every reactor has its base */
	bool is_expected;  /* it has not failed since it was given */
	bool is_promoting; /* the record is to say that it is in sync */
	bool has_left;     /* and home has yet to note what was dirty then */
	bool left_in_sync;
	const char *fault;
	char inherited_fault[160];
	uint64_t times_put_out, put_out_at_ns, retry_delay_ns, retry_at_ns;
	bool is_stuck;
	uint64_t stuck_lba;

	/* Home's: */
	uint8_t *needs;      /* an enum weft_need for each region */
	bool is_followed;    /* `missed` has every write to the regions that needed nothing when it left */
	weft_term copies_in; /* the term in which the copier may work for it */
	unsigned next_copy;
	unsigned places_left; /* of its spot check */
	struct weft_mirror_pass pass;
};

/* How fast one reactor finds a base. */
struct weft_mirror_pace {
	uint64_t service_ns; /* a read's latency, for each I/O that was in the base with it */
	uint64_t tried_at_ns, tried_at_ios;
};

struct weft_mirror_channel {
	struct weft_stacked_channel stacked;
	struct weft_mirror *mirror;
	struct weft_counter ios, write_weight; /* of hosts */
	struct weft_mirror_op *idle_ops;
	size_t op_count; /* with the idle ones */
	struct weft_trail trail;

	struct weft_list transfers; /* oldest first */
	struct weft_timer tick;
	bool is_ticking;
	uint64_t clock_ms; /* counts ticks, so that a pause of weft's own is not held against a base */

	unsigned epoch;
	uint64_t writes[2]; /* in flight, by the epoch in which they began */
	bool is_fenced, has_busy_base;
	struct weft_msg fence;

	struct weft_mirror_pace paces[WEFT_RAID_SLOTS_MAX];
};

struct weft_scribe {
	struct weft_list waiting, batch; /* of operations */
	bool is_busy;
	uint32_t first_changed, end_changed; /* regions */
	uint64_t retry_at_ns;
	struct weft_bounce *buffer; /* kept, as the writes that wait for it may have all the others */
	size_t buffer_bytes;

	/* What it is writing: */
	bool writes_record, repeats;
	unsigned step;
	uint64_t generation;
	size_t bitmap_offset, bitmap_bytes;
	struct weft_raid_record record;
	weft_term terms[WEFT_RAID_SLOTS_MAX];

	unsigned ledger_copy;
	struct weft_work_queue work_queue;
	struct weft_job job;
	struct weft_mirror_op *ledger_op;
	int ledger_result;
};

struct weft_cleaner {
	uint64_t due_ns; /* 0 while nothing is dirty */
	uint64_t write_weight;
	uint64_t flush_number; /* the latest when it last came by */
	uint32_t first, end;   /* the regions of its latest pass */
};

struct weft_entry {
	unsigned slot;
	weft_term term;
	uint64_t generation; /* of the record that it waits for, or 0 */
};

struct weft_copier {
	bool is_busy; /* with a round, or a flush */
	bool yields;  /* to hosts, as they were busy during the last round */
	uint64_t rests_until_ns;
	uint64_t checkpoint_at_ns; /* 0 if nothing has been rebuilt since the last */
	uint64_t host_ios;

	/* The region that it is in: */
	enum weft_mirror_job job;
	unsigned slot;
	weft_term term;
	uint32_t region;
	struct weft_range region_range, left;
	uint64_t segment_end; /* up to here, there is no short way */
	enum weft_need need;

	/* Its round: */
	unsigned pending;
	uint16_t status;
	uint64_t began_ns, end_lba, bytes;

	struct weft_mirror_pass resync, scrub;
	uint64_t scrub_number; /* changed under the mutex */
	bool scrub_repairs;
};

struct weft_scrub {
	uint64_t number; /* 0 before the first */
	bool is_running, repairs, is_complete;
	uint64_t differing_blocks, unreadable_blocks;
};

struct weft_mirror {
	/* Fixed: */
	struct weft_stacked *stacked;
	struct weft_reactor *home;
	struct weft_mirror_ledger *ledger;
	struct weft_uuid uuid;
	char name[WEFT_BDEV_NAME_MAX + 1];
	unsigned slot_count, block_shift;
	bool is_move, unmap_reads_zeroes;

	struct weft_regions regions;
	/* No member has gone out since the last record that is durable, so writes may begin and end. */
	atomic_bool is_recorded;
	atomic_bool is_bound;
	_Atomic uint64_t num_blocks;

	_Alignas(WEFT_CACHE_LINE) _Atomic uint64_t flush_number;
	atomic_bool wants_flush;
	_Alignas(WEFT_CACHE_LINE) _Atomic uint64_t witnesses[WEFT_MIRROR_WITNESSES]; /* 0 for none */

	_Alignas(WEFT_CACHE_LINE) pthread_mutex_t mutex;
	uint64_t sequence;                        /* of the latest record that may have been written */
	uint64_t generation, recorded_generation; /* the first counts the reasons to write another */
	uint64_t failed_generation;               /* the latest that could not be written */
	uint64_t urgent_generation;               /* the latest that writes wait for */
	uint64_t flush_generation;                /* its record must follow a flush of the bases */
	bool wants_repeat;                        /* the next record is written twice */
	uint64_t wanted_blocks, recorded_blocks;
	bool is_paused; /* for a handover: home does only what writes wait for */
	bool is_stopping, is_closed;
	bool is_nudged, is_reporting;
	struct weft_msg nudge, report;
	struct weft_scrub scrub;

	/* Home's: */
	struct weft_counter dirty_regions, copied_bytes;
	_Atomic uint64_t repaired_blocks; /* any reactor's */
	struct weft_timer alarm;
	uint64_t alarm_ns;
	struct weft_task review;
	bool has_chore; /* the cleaner and entries take turns, and have the one fence meanwhile */
	unsigned fence_left, fence_slot;
	bool fence_found_busy;
	void (*fence_passed)(struct weft_mirror *mirror);
	struct weft_scribe scribe;
	struct weft_cleaner cleaner;
	struct weft_entry entry;
	struct weft_copier copier;
	bool has_started, has_cleaned_up;
	uint64_t last_generation;
	struct weft_msg closing;

	/* Admin context: */
	struct weft_list link; /* among all mirrors, until it has closed */
	struct weft_mirror_owner *owner;
	bool is_removed, has_closed;

	_Alignas(WEFT_CACHE_LINE) struct weft_block_lock lock;
	struct weft_member members[];
};

static inline enum weft_phase weft_member_phase(const struct weft_member *member)
{
	return weft_term_phase(member->term);
}

static inline bool weft_terms_share_tenure(weft_term a, weft_term b)
{
	return (a ^ b) < WEFT_TERM_TENURE;
}

/* Whether its tenure is still that of `term`. */
static inline bool weft_member_holds(const struct weft_member *member, weft_term term)
{
	return weft_terms_share_tenure(member->term, term);
}

static inline struct weft_mirror_channel *weft_mirror_channel(const struct weft_mirror *mirror,
							      const struct weft_reactor *reactor)
{
	return (struct weft_mirror_channel *)weft_stacked_channel(mirror->stacked, reactor);
}

static inline bool weft_mirror_has_superblock(const struct weft_mirror *mirror)
{
	return !mirror->ledger && !mirror->is_move;
}

static inline uint32_t weft_mirror_region_count(const struct weft_mirror *mirror)
{
	return weft_region_at(&mirror->regions, mirror->num_blocks - 1) + 1;
}

/* Whether a member that is in that term may be read. */
static inline bool weft_mirror_is_source(const struct weft_mirror *mirror, unsigned slot, weft_term term)
{
	return weft_term_phase(term) == WEFT_PHASE_IN_SYNC && (!mirror->is_move || slot == mirror->is_bound);
}

/* How much of a range one hold can take. */
static inline uint64_t weft_mirror_lockable_blocks(const struct weft_mirror *mirror, struct weft_range range)
{
	uint64_t most = (uint64_t)WEFT_BLOCK_HOLD_BYTES_MAX >> mirror->block_shift;

	return WEFT_MIN(range.blocks, most - (range.lba & (most - 1)));
}

/* Under the block lock: whether a write goes to it. Otherwise it is out, or the copier will bring that. */
static inline bool weft_member_takes(const struct weft_member *member, weft_term term,
				     struct weft_range range)
{
	return weft_likely(weft_term_phase(term) == WEFT_PHASE_IN_SYNC) ||
	       (weft_term_phase(term) == WEFT_PHASE_REBUILDING && range.lba < member->reach);
}

/* For a write that it may lack, and whose regions are marked. */
static inline void weft_member_miss(struct weft_member *member, weft_term term, struct weft_range range)
{
	struct weft_missed *missed = member->missed;

	if (missed && weft_term_phase(term) != WEFT_PHASE_EMPTY)
		weft_missed_note(missed, range);
}

static inline void weft_mirror_lock(struct weft_mirror *mirror)
{
	pthread_mutex_lock(&mirror->mutex);
}

static inline void weft_mirror_unlock(struct weft_mirror *mirror)
{
	pthread_mutex_unlock(&mirror->mutex);
}

/* ---- members.c: any thread ---- */

unsigned weft_members_count(const struct weft_mirror *mirror, enum weft_phase least);

/* Until then, some member is always in sync. */
bool weft_mirror_is_closed(struct weft_mirror *mirror);

/* True if that tenure is over afterwards. False if the mirror cannot do without it. */
bool weft_member_put_out(struct weft_mirror *mirror, unsigned slot, weft_term term, const char *fault);

/* The rest need the mutex. */
bool weft_member_put_out_locked(struct weft_mirror *mirror, unsigned slot, weft_term term, const char *fault);
void weft_member_begin_tenure(struct weft_member *member, enum weft_phase phase);
weft_term weft_member_advance(struct weft_member *member, enum weft_phase phase);

/* One that is out will need everything. */
void weft_member_lose_all(struct weft_mirror *mirror, struct weft_member *member);

/* If `is_urgent`, writes wait for it. Returns the generation that will then have been recorded. */
uint64_t weft_mirror_want_record(struct weft_mirror *mirror, bool is_urgent);
void weft_mirror_describe(const struct weft_mirror *mirror, struct weft_raid_record *record);

/* ---- home.c ---- */

void weft_mirror_home_init(struct weft_mirror *mirror);

/* Any thread, with the mutex. Home then looks for work; admin context hears of a change. */
void weft_mirror_nudge(struct weft_mirror *mirror);
void weft_mirror_report(struct weft_mirror *mirror);

/* The rest are home's. It looks for work later in this turn. */
void weft_mirror_review(struct weft_mirror *mirror);

/* During a review: whether that time has come. If not, there is another review when it does. */
bool weft_mirror_is_due(struct weft_mirror *mirror, uint64_t due_ns);

/* ---- life.c: admin context ---- */

void weft_mirror_changed(struct weft_mirror *mirror);
void weft_mirror_closed(struct weft_mirror *mirror);

/* Of those that have yet to close, starting from NULL. A reactor may ask for a thread that has the lock. */
struct weft_mirror *weft_mirror_next(const struct weft_mirror *previous);

/* ---- io.c: the channel's reactor ---- */

void weft_mirror_submit(struct weft_stacked_channel *stacked, struct weft_bdev_io *io);

/* ---- memory.c: likewise, for bases that are memory ---- */

/* False if it cannot be done at once, and then nothing has been. */
bool weft_mirror_read_memory(struct weft_mirror_channel *channel, struct weft_bdev_io *io);
bool weft_mirror_write_memory(struct weft_mirror_channel *channel, struct weft_bdev_io *io);

extern const struct weft_bdev_lender weft_mirror_lender;

/* ---- fence.c ---- */

/*
 * Home, for the chore. Waits for the writes that have begun. Unless `slot` is WEFT_MIRROR_NO_SLOT, its member
 * is out: that is told of the trails, and the fence finds whether its base still has I/O.
 */
void weft_mirror_fence(struct weft_mirror *mirror, unsigned slot, void (*passed)(struct weft_mirror *mirror));

/* On the channel's reactor, when an epoch has no write left. */
void weft_mirror_fence_recheck(struct weft_mirror_channel *channel);

/* ---- The parts of home. Each `advance` starts what is due, during a review. ---- */

void weft_scribe_init(struct weft_scribe *scribe);
void weft_scribe_drop_buffer(struct weft_scribe *scribe);
void weft_scribe_advance(struct weft_mirror *mirror);
void weft_scribe_note_region(struct weft_mirror *mirror, uint32_t index);

/* These become dirty and in doubt, before the mirror starts or as it grows. Writes must wait for a record. */
void weft_scribe_mark_unknown(struct weft_mirror *mirror, struct weft_range range);

void weft_cleaner_drop_doubts(struct weft_mirror *mirror);
void weft_cleaner_advance(struct weft_mirror *mirror, bool is_stopping);
void weft_entry_advance(struct weft_mirror *mirror, bool may_begin);

/* False while it has something to finish. */
bool weft_copier_advance(struct weft_mirror *mirror, bool is_stopping);
void weft_pass_begin(struct weft_mirror_pass *pass, uint64_t blocks, uint64_t now_ns);
