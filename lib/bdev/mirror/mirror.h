/*
 * Mirrors: a bdev that keeps the same data on all of its bases, and outlives all but the last of them. It
 * puts out a base that fails or hangs, tries that base again by itself, and copies to it what it lacks.
 * Finding the bases, at a start or when one that was removed returns, is left to its owner.
 *
 * Admin context. A call that takes an error needs a control thread, and may let go of the admin lock unless
 * it says otherwise. So look the mirror up again afterwards.
 */
#pragma once

#include "bdev/raid/record.h"
#include "handover/note.h"

enum {
	WEFT_MIRROR_LEDGER_BYTES = 512 << 10,
	WEFT_MIRROR_WINDOW_KB_MAX = 2048, /* a larger setting counts as this */
};

struct weft_mirror;

/*
 * Keeps the record and the bitmap of a mirror that has no superblock. Both calls may block, and run one at a
 * time on any thread, without the admin lock. They give 0 or a negative errno. A write is durable when it
 * returns, and a crash may tear it only between sectors of 512 bytes. What was never written reads as zeroes.
 * The first write and each that changes the members come after a write of the whole bitmap.
 */
struct weft_mirror_ledger {
	int (*read)(struct weft_mirror_ledger *ledger, uint64_t offset, void *data, size_t length);
	int (*write)(struct weft_mirror_ledger *ledger, uint64_t offset, const void *data, size_t length);
};

struct weft_mirror_owner {
	/* Optional. A slot's role has changed, or a job has ended. Not after the bdev's removal. */
	void (*changed)(struct weft_mirror_owner *owner);
	/* The bdev's removal has begun. */
	void (*removed)(struct weft_mirror_owner *owner, enum weft_removal reason);
	/*
	 * Afterwards: it has made its last write, and is done with the ledger and the owner. Each base is
	 * free again a moment later, or when I/O that hangs in it has returned.
	 */
	void (*closed)(struct weft_mirror_owner *owner);
};

struct weft_mirror_opts {
	/*
	 * From weft_mirror_judge(). For a new mirror, fill in its uuid, name and slot_count, and each
	 * member's state, uuid and data_offset. Members that are in sync are then made to agree, and the
	 * first of them wins; one that is behind is rebuilt.
	 */
	const struct weft_raid_record *record;
	struct weft_bdev *const *bases;    /* by slot; NULL only where a member is not in sync */
	struct weft_mirror_ledger *ledger; /* NULL if it has a superblock */
	struct weft_mirror_owner *owner;
	struct weft_note description; /* in a successor */
};

/*
 * Claims the bases before it first lets go of the lock. When it returns, the record is durable. If it fails,
 * it is done with the ledger, and the owner hears nothing. Read-only and shared bases are refused.
 */
struct weft_bdev *weft_mirror_create(const struct weft_mirror_opts *opts, struct weft_error *error);

/* NULL if the bdev is of another kind. */
struct weft_mirror *weft_mirror_of(const struct weft_bdev *bdev);

/*
 * Claims the base before it first lets go of the lock, and starts a rebuild. The base goes into the slot that
 * names it, or else into the first that is empty, absent or failed, in that order of preference. With
 * `is_intact` (see bdev/mirror/judge.h) only what it has missed is copied. A base that has failed and is
 * still in its slot is tried again at once. -ENOSPC if there is no such slot, -EINVAL if the base does not
 * fit, and -EIO if it fails at once. On success the record names it, durably.
 */
int weft_mirror_add(struct weft_mirror *mirror, struct weft_bdev *base, bool is_intact,
		    struct weft_error *error);

/*
 * Empties the slot for good, durably, and waits a few seconds for the base to be free. -EBUSY if it is the
 * last that is in sync.
 */
int weft_mirror_remove(struct weft_mirror *mirror, unsigned slot, struct weft_error *error);

/*
 * Reads all bases and compares them. Blocks that one cannot read are rewritten. Blocks that differ are
 * counted and logged, and with `repairs` the first base's are written to the others. -EBUSY if a scrub is
 * running; -EINVAL unless two bases are in sync. Neither call lets go of the lock. The second is false if
 * none was running.
 */
int weft_mirror_start_scrub(struct weft_mirror *mirror, bool repairs, struct weft_error *error);
bool weft_mirror_stop_scrub(struct weft_mirror *mirror);

/* ---- Settings, for all mirrors and moves. They take effect at once. ---- */

struct weft_mirror_settings {
	uint32_t window_kb;       /* copied at once; not 0 */
	uint32_t max_mib_per_sec; /* of each copy; 0 for no limit */
	uint32_t base_timeout_ms; /* a base that takes longer over an I/O is put out; not 0 */
};

#define WEFT_MIRROR_DEFAULT_SETTINGS ((struct weft_mirror_settings){ 1024, 0, 10000 })

/* Any thread. */
struct weft_mirror_settings weft_mirror_get_settings(void);
void weft_mirror_set_settings(const struct weft_mirror_settings *settings);

/* ---- Reports ---- */

enum weft_mirror_role {
	WEFT_MIRROR_EMPTY,
	WEFT_MIRROR_ABSENT, /* its base has gone, and what it misses is being noted */
	WEFT_MIRROR_FAILED, /* likewise, but the base is still claimed, and will be tried again */
	WEFT_MIRROR_REBUILDING,
	WEFT_MIRROR_IN_SYNC,
};

struct weft_mirror_slot {
	enum weft_mirror_role role;
	struct weft_bdev *base; /* NULL if it is empty or absent */
	struct weft_uuid uuid;
	uint64_t data_offset;
	const char
		*fault; /* why it was last put out, completing "because ..."; NULL if it is in sync or new */
	uint64_t times_put_out, read_errors;
};

/* These numbers cross in a handover. */
enum weft_mirror_job {
	WEFT_MIRROR_IDLE,
	WEFT_MIRROR_REBUILD, /* of one slot at a time */
	WEFT_MIRROR_RESYNC,  /* makes the bases agree where they are in doubt: when new, or after a crash */
	WEFT_MIRROR_SCRUB,
};

struct weft_mirror_report {
	unsigned slot_count;
	bool has_superblock;
	uint64_t dirty_bytes; /* in the regions that the bitmap marks */

	enum weft_mirror_job job; /* a rebuild is reported from when its base is taken */
	unsigned job_slot;
	uint64_t job_blocks, job_blocks_done;
	int64_t seconds_left; /* -1 if that is not known yet */
	/* The rebuild cannot end, as no base can read this block. It is tried again now and then. */
	bool is_stuck;
	uint64_t stuck_lba;

	/* Since the bdev was made: */
	uint64_t copied_bytes;    /* of data, by rebuilds; zeroes that were only deallocated do not count */
	uint64_t repaired_blocks; /* rewritten because a base could not read them */
	/* Of the latest scrub, whether or not it has ended: */
	bool has_scrubbed, scrub_is_complete;
	uint64_t differing_blocks, unreadable_blocks;
};

struct weft_mirror_slot weft_mirror_get_slot(struct weft_mirror *mirror, unsigned slot);
struct weft_mirror_report weft_mirror_get_report(struct weft_mirror *mirror);

/* As it would be written now. */
void weft_mirror_get_record(struct weft_mirror *mirror, struct weft_raid_record *record);

/* ---- Moves ---- */

/*
 * A mirror that stores nothing, and lasts only while a disk is copied from slot 0 to slot 1. Its
 * size is fixed. Reads come from the source, which is never put out, and with whose loss the mirror goes. A
 * destination that fails, hangs or goes is not tried again. As weft_stacked_create_on_claims().
 */
struct weft_bdev *weft_mirror_create_for_move(const struct weft_bdev_info *info, uint64_t num_blocks,
					      struct weft_claim *const claims[2],
					      struct weft_mirror_owner *owner, struct weft_error *error);

/*
 * Once nothing can change the source except through the mirror. Slot 1 is then rebuilding until it is in
 * sync, which means that it has been flushed too, or until it is failed or absent, or the report is stuck.
 */
void weft_mirror_begin_move(struct weft_mirror *mirror);

/*
 * False unless slot 1 is in sync. From now on either side may turn out to be the disk, so neither is put
 * out: a change or a flush succeeds only if it does on both, and the mirror goes with either. Reads
 * come from slot 1, so reactors may then change over to that bdev one at a time.
 */
bool weft_mirror_bind(struct weft_mirror *mirror);

/* ---- Live upgrades. A mirror that is made in a successor does no I/O, and starts out paused. ---- */

/* For all mirrors. One that is paused serves I/O, but copies nothing, clears no bit and takes no base in. */
void weft_mirrors_pause(void);
void weft_mirrors_go_on(void);

/* As in handover/part.h, once they are paused. For a control thread, which keeps the lock. */
int weft_mirrors_check_ready(struct weft_error *error);
int weft_mirrors_check_still(struct weft_error *error);

/* The three use the fields of a note that the caller has begun or found. */
void weft_mirror_put_description(struct weft_parcel *out, struct weft_mirror *mirror); /* not of a move's */
void weft_mirror_pack(struct weft_parcel *out, struct weft_mirror *mirror);
int weft_mirror_unpack(struct weft_mirror *mirror, struct weft_note state, struct weft_error *error);
