/* What the files behind bdev/raid/array.h share. Admin context. */
#pragma once

#include "bdev/raid/array.h"
#include "bdev/raid/ledger.h"
#include "bdev/volume/store.h"

enum {
	WEFT_SAMPLE_BYTES = 1 << 20,    /* of a base's data, in a survey */
	WEFT_FREEING_TIMEOUT_MS = 5000, /* for a base of an array that has been deleted */
};

/* How far the user has asked for a bdev to be a base, and so to be overwritten. A handover has these numbers.
 */
enum weft_intent {
	WEFT_INTENT_NONE,  /* it came by itself */
	WEFT_INTENT_SAVED, /* a saved state names it */
	WEFT_INTENT_GIVEN, /* the call that created the array named it */
	WEFT_INTENT_ADDED, /* bdev_raid_add_base_bdev */
};

/* What the start of a bdev holds. */
struct weft_survey {
	struct weft_error failure;        /* of reading it */
	struct weft_raid_record *record;  /* of a sound superblock */
	struct weft_error bad_superblock; /* of any other */
	enum weft_store_signature store;
	bool store_belongs_above;
	bool is_blank;                        /* in the first MiB of its data */
	bool has_later_data;                  /* it is blank there, but can tell that it is not all a hole */
	uint32_t first_block_crc, sample_crc; /* the second is of that MiB */
};

/* A bdev that an array has claimed, and has yet to start from, to add or to refuse. */
struct weft_candidate {
	struct weft_list link; /* until it is dropped */
	unsigned holds;
	struct weft_assembly *assembly;
	struct weft_bdev *bdev;
	struct weft_bdev_user user;
	bool is_claimed, is_being_surveyed;
	enum weft_intent intent;
	struct weft_survey survey;
	bool was_behind; /* by a ledger that is of no other use */
	char description[WEFT_BDEV_NAME_MAX + 200];
};

struct weft_assembly_slot {
	char name[WEFT_BDEV_NAME_MAX + 1];
	enum weft_intent intent; /* for a bdev of that name; NONE once the name is only a memory */
	struct weft_uuid uuid;
	struct weft_imprint imprint;
	uint64_t data_size; /* that was asked for */
	bool is_spoilt;     /* its base may have been written by others */
	char refusal[320];
};

/* An array. It is online only once: one that comes back is another. */
struct weft_assembly {
	struct weft_array array;
	struct weft_list link; /* until it is discarded */
	unsigned holds;
	bool is_found; /* by a superblock, and not created */
	bool is_starting;
	bool checks_bases; /* for what they bear; a raid0 or concat without a superblock may not */
	struct weft_assembly_slot *slots;
	struct weft_list candidates;
	unsigned surveys; /* under way */

	bool has_record;
	struct weft_raid_record record; /* the newest that is known */
	struct weft_ledger *ledger;
	struct weft_error ledger_trouble; /* of finding it */
	bool was_deleted;                 /* by its ledger, before this start */
	bool starts_clean;                /* the ledger has its bases alike in their first region */
	enum weft_ledger_fate ledger_fate;
	struct weft_mirror_owner owner;
	bool has_mirror; /* until that has closed */

	/* One thread at a time has the turn: a call's, or else one that tends the array. */
	bool is_busy, is_due, has_tender;
	struct weft_timer timer;
	uint64_t start_ns; /* when it starts degraded; 0 if it will not */
	uint64_t retry_ns; /* when it next looks at what it could not read, claim or start */
};

static inline struct weft_assembly *weft_assembly_of(const struct weft_array *array)
{
	return array ? weft_container_of(array, struct weft_assembly, array) : NULL;
}

static inline const char *weft_name_of(const struct weft_bdev *bdev)
{
	return weft_bdev_get_info(bdev)->name;
}

static inline const struct weft_uuid *weft_uuid_of(const struct weft_bdev *bdev)
{
	return &weft_bdev_get_info(bdev)->uuid;
}

/* ---- array.c ---- */

/* It is listed, and the caller holds it. NULL on failure. */
struct weft_assembly *weft_assembly_create(const struct weft_array *plan, struct weft_error *error);
struct weft_assembly *weft_assembly_list(const struct weft_array *plan,
					 struct weft_error *error); /* whatever its name */
void weft_assembly_release(struct weft_assembly *assembly);

/* As weft_array_next(). The second makes it the newest. */
struct weft_assembly *weft_assembly_next(const struct weft_assembly *previous);
void weft_assembly_list_last(struct weft_assembly *assembly);

/* Takes it off the list and drops its candidates. Its bdev is the caller's business. */
void weft_assembly_discard(struct weft_assembly *assembly);

bool weft_assembly_is(const struct weft_assembly *assembly, enum weft_array_state state); /* and is listed */
void weft_assembly_report_change(const struct weft_assembly *assembly);
const struct weft_array_watcher *weft_assembly_watcher(void); /* NULL when the target stops */

/* Logs the reason if it is new, and returns `code`. */
int weft_assembly_explain(struct weft_assembly *assembly, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* NULL if it is not online, or of another level. */
struct weft_mirror *weft_assembly_mirror(const struct weft_assembly *assembly);

/* Of one that is online. NULL if the slot has none. */
struct weft_bdev *weft_assembly_base(const struct weft_assembly *assembly, unsigned index);

/* The slot with the bdev's UUID, and the one with a name that finds it; or NULL. */
struct weft_assembly_slot *weft_assembly_slot_of(const struct weft_assembly *assembly,
						 const struct weft_bdev *bdev);
struct weft_assembly_slot *weft_assembly_slot_naming(const struct weft_assembly *assembly,
						     const struct weft_bdev *bdev);

/* The bdev with the slot's UUID, or NULL. */
struct weft_bdev *weft_slot_find_bdev(const struct weft_assembly_slot *slot);

/* ---- create.c ---- */

int weft_assembly_check_base_name(const char *name, const char *array_name, struct weft_error *error);

/* ---- handover.c ---- */

/* For a successor's control thread: makes it as the predecessor has described it. */
int weft_assembly_inherit(const char *name, struct weft_error *error);

/* ---- tending.c ---- */

/* While they are held, as they are in a successor, those that are listed only become due. */
void weft_assemblies_hold(bool is_on);

/* -EAGAIN while any has a thread. */
int weft_assemblies_check_rest(struct weft_error *error);

/* Has a thread bring it into step: now, or when it is time to try again. */
void weft_assembly_wake(struct weft_assembly *assembly);
void weft_assembly_retry_later(struct weft_assembly *assembly);

/* After a start has failed: makes that its reason, tries again if that may help, and returns -EAGAIN. */
int weft_assembly_keep_waiting(struct weft_assembly *assembly, const struct weft_error *cause);

/* For a control thread: runs a step that has the array's turn. */
int weft_assembly_work(struct weft_assembly *assembly,
		       int (*step)(struct weft_assembly *assembly, const void *arg, struct weft_error *error),
		       const void *arg, struct weft_error *error);

/* For a control thread that holds it. Both give up when a base would be put out for its slowness. */
void weft_assembly_await_surveys(struct weft_assembly *assembly);
void weft_assembly_await_rest(struct weft_assembly *assembly);

/* Runs `run` in admin context, on a thread for which weft_arrays_await_end() waits. */
int weft_assembly_start_thread(void (*run)(void *arg), void *arg);

/* ---- candidate.c ---- */

/* Claims the bdev, unless it is a candidate already, and begins to survey it. NULL on failure. */
struct weft_candidate *weft_candidate_enlist(struct weft_assembly *assembly, struct weft_bdev *bdev,
					     enum weft_intent intent, struct weft_error *error);
struct weft_candidate *weft_candidate_find(const struct weft_assembly *assembly,
					   const struct weft_uuid *uuid);
struct weft_candidate *weft_candidate_on(const struct weft_bdev *bdev);
void weft_candidate_survey(struct weft_candidate *candidate);
bool weft_candidate_is_ready(const struct weft_candidate *candidate);

/* For handing the bdev to another user, and taking it back if that fails. */
void weft_candidate_unclaim(struct weft_candidate *candidate);
int weft_candidate_claim(struct weft_candidate *candidate, struct weft_error *error);

/* The first does nothing the second time. The bdev is held for as long as the candidate is. */
void weft_candidate_drop(struct weft_candidate *candidate);
void weft_candidate_release(struct weft_candidate *candidate);

/* Drops it, and tells the log and its slot why. */
void weft_candidate_refuse(struct weft_candidate *candidate, const struct weft_error *cause);

void weft_candidate_put(struct weft_ledger_bases *bases, const struct weft_candidate *candidate);

/* For a control thread that holds the bdev: fills in `is_blank` and the sums, or `failure`. */
void weft_survey_data(struct weft_survey *survey, struct weft_bdev *bdev, uint64_t first_lba);

/* ---- weigh.c ---- */

/* Whether the superblock that it bears is this array's. */
bool weft_candidate_bears_own(const struct weft_candidate *candidate);

/* The record that says what it holds, or NULL if it has kept nothing for this array. */
const struct weft_raid_record *weft_candidate_record(const struct weft_candidate *candidate);

/* Fails unless it has kept something, or may be overwritten. */
int weft_candidate_weigh(const struct weft_candidate *candidate, struct weft_error *error);

/* ---- doubts.c ---- */

bool weft_assembly_has_lasting_base(const struct weft_assembly *assembly);

/* Fails if the user has to choose a base. The text says why. */
int weft_assembly_find_doubt(const struct weft_assembly *assembly, struct weft_error *doubt);

/* ---- The rest are for a control thread that has the turn ---- */

struct weft_demand {
	bool is_strict; /* it fails for a candidate that it would refuse */
	bool is_forced; /* it waits for no base */
	struct weft_bdev *trusted;
};

/* Starts the array if it can. -EAGAIN if it waits, and the text is then its reason. */
int weft_assemble(struct weft_assembly *assembly, const struct weft_demand *demand, struct weft_error *error);

/* The same for a call, which first waits for the surveys. */
int weft_assemble_at_once(struct weft_assembly *assembly, const struct weft_demand *demand,
			  struct weft_error *error);

/* Enlists the bdevs that its slots name, as far as they can be claimed. */
void weft_assembly_gather(struct weft_assembly *assembly);

/* From one candidate or NULL for each of the record's slots. `is_new` means that no base has the record. */
int weft_assembly_start(struct weft_assembly *assembly, struct weft_raid_record *record,
			struct weft_candidate *const *chosen, bool is_new, struct weft_error *error);

/* In a successor: gives it its bdev, from its record and one base or NULL for each slot. */
int weft_assembly_go_on(struct weft_assembly *assembly, struct weft_bdev *const *bases,
			struct weft_note mirror_note, struct weft_error *error);

/* For a raid0 or concat that is online, and has grown. */
void weft_assembly_update_superblocks(struct weft_assembly *assembly);

/* For a mirror that is online. The first needs no turn. The second drops the candidate, which the caller
 * holds. */
void weft_assembly_follow_mirror(struct weft_assembly *assembly);
int weft_assembly_take(struct weft_assembly *assembly, struct weft_candidate *candidate,
		       struct weft_error *error);
int weft_assembly_empty_slot(struct weft_assembly *assembly, unsigned index, struct weft_error *error);
void weft_assembly_tend_mirror(struct weft_assembly *assembly);
