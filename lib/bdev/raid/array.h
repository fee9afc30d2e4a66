/*
 * RAID arrays by name. An array gathers its bases, decides whether it may start from them, and then has a
 * bdev. A mirror's array also takes back the bases that return.
 *
 * Admin context. A call that takes an error needs a control thread and may let go of the admin lock, so look
 * the array up again afterwards.
 */
#pragma once

#include "bdev/mirror/mirror.h"

/* SPDK's name for a slot without a base, before the slot's number. */
#define WEFT_ARRAY_EMPTY_SLOT "removed_base_bdev_"

enum {
	WEFT_ARRAY_START_DELAY_MS = 5000, /* before a mirror with a ledger starts without one of its bases */
};

/* These numbers cross in a handover. */
enum weft_array_state {
	WEFT_ARRAY_CONFIGURING,
	WEFT_ARRAY_ONLINE,
	WEFT_ARRAY_OFFLINE, /* it has lost a base that it cannot do without, and has freed the others */
};

struct weft_array {
	char name[WEFT_BDEV_NAME_MAX + 1];
	struct weft_uuid uuid; /* zero until it starts, unless that was given or found */
	enum weft_raid_level level;
	uint32_t strip_size_kb;
	bool has_superblock;
	bool is_established; /* it has stored its record, so that it must not start anew without that */
	enum weft_array_state state;
	struct weft_bdev *bdev; /* while it is online */
	unsigned slot_count;
	struct weft_error reason; /* while it is not: what it lacks, and what to do */
};

/* NULL if there is none. The last goes in order of creation, starting from NULL. */
struct weft_array *weft_array_find(const char *name);
struct weft_array *weft_array_of(const struct weft_bdev *bdev);
struct weft_array *weft_array_next(const struct weft_array *previous);

/* Whether an array that is configuring keeps the name from other bdevs. */
bool weft_array_reserves(const char *name);

/* The array that has claimed the bdev, or NULL. */
struct weft_array *weft_array_on(const struct weft_bdev *base);

struct weft_array_slot {
	const char *name;      /* of its base, or of the last that it had; NULL if there is none */
	bool is_named;         /* a configuration gives that name, as the base is there or is expected */
	bool is_present;       /* and it has not failed */
	struct weft_uuid uuid; /* zero if that is not known */
	uint64_t data_offset, data_size;
	const char *refusal; /* why the last bdev that came for it was not taken; or NULL */
};

struct weft_array_slot weft_array_get_slot(const struct weft_array *array, unsigned index);

/* The bases that it runs on, or would start from. */
unsigned weft_array_count_operational(const struct weft_array *array);

/* ---- Calls ---- */

struct weft_array_opts {
	const char *name;
	struct weft_uuid uuid;
	enum weft_raid_level level;
	uint32_t strip_size_kb;
	bool has_superblock, is_established;
	bool was_configuring; /* when it was saved */
	bool is_restored; /* from a saved state, so a mirror does without a base that is not as it should be
			   */
	unsigned base_count;
	const char *bases[WEFT_RAID_SLOTS_MAX];
	uint64_t data_sizes[WEFT_RAID_SLOTS_MAX]; /* as in struct weft_raid_opts */
};

/* Whether the name stands for a slot without a base. Any thread. */
bool weft_array_is_empty_slot(const char *name);

/*
 * Succeeds too if the array has to wait for bases. It takes the place of one that is offline. A successor
 * needs only the name.
 */
int weft_array_create(const struct weft_array_opts *opts, struct weft_error *error);

/* `erases` is for the superblocks of the bases that are there, or for the ledger. */
int weft_array_delete(struct weft_array *array, bool erases, uint64_t timeout_ms, struct weft_error *error);

/* -EPERM during a rebuild; -EEXIST if the base bears something else; otherwise mostly -EINVAL. */
int weft_array_add(struct weft_array *array, const char *base_name, struct weft_error *error);

/* Also by the name or the UUID of a base that has gone. -ENODEV if no array has it. */
int weft_array_remove_base(const char *base_name, struct weft_error *error);

/* Starts a mirror without the bases that it waits for. The data of `trusted`, if that is given, wins. */
int weft_array_start(struct weft_array *array, struct weft_bdev *trusted, struct weft_error *error);

/* Completes "it bears ...", and says how the bdev would be made a base. */
struct weft_error weft_array_describe_superblock(const struct weft_raid_record *record,
						 const struct weft_bdev *bdev);

/* Erases any superblock from a bdev that has no user. -ENOENT if it bears none. */
int weft_array_wipe(struct weft_bdev *base, struct weft_error *error);

/* ---- Bdevs that come and go ---- */

struct weft_array_watcher {
	/* What would create the array again may have changed, or it has gone. */
	void (*changed)(const char *name);
	/* Whether an array that no call has created may read this bdev's superblock. */
	bool (*may_examine)(struct weft_bdev *bdev);
	/* The array has put data on a new base, which is held. For a control thread; may let go of the lock.
	 */
	void (*joined)(struct weft_array *array, struct weft_bdev *base);
};

/* With NULL, all arrays let go of what they have but their bdevs. The second then waits for their threads. */
void weft_arrays_watch(const struct weft_array_watcher *watcher);
void weft_arrays_await_end(uint64_t timeout_ms);

/* Whether an array expects this bdev. */
bool weft_arrays_want(struct weft_bdev *bdev);

/* For a control thread that holds such a bdev: gives it to that array, and waits a while for the outcome. */
void weft_arrays_offer(struct weft_bdev *bdev);

/*
 * Likewise for a bdev that is free, and that its superblock names. Makes the array if there is none. The text
 * completes "it bears ...". -EBUSY if a saved object is about to make the array.
 */
int weft_arrays_offer_member(struct weft_bdev *bdev, const struct weft_raid_record *record,
			     struct weft_error *error);

/* Frees a bdev that an array which was only found has claimed while it waits. False if it is no such bdev. */
bool weft_arrays_give_up(struct weft_bdev *bdev);

/* The bdev may be written by somebody else, so no mirror takes it for the base that it lacks. */
void weft_arrays_note_other_use(struct weft_bdev *bdev);

void weft_arrays_note_removed(struct weft_bdev *bdev, enum weft_removal reason);
void weft_arrays_note_resized(struct weft_bdev *bdev);
