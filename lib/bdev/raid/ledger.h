/*
 * The file that holds the record and the bitmap of a mirror without a superblock. It also has a *roll* of the
 * bases that are or were members, by which it is found. doc/raid-format.md has the format.
 *
 * For one control thread at a time. The calls from weft_ledger_find() on may let go of the admin lock.
 */
#pragma once

#include "bdev/mirror/mirror.h"
#include "bdev/raid/imprint.h"

#define WEFT_LEDGER_DIRECTORY "mirrors"

enum {
	WEFT_LEDGERS_MAX =
		1024, /* in a directory; beyond that the oldest idle one goes, deleted ones first */
};

struct weft_ledger;

struct weft_ledger_entry {
	struct weft_uuid uuid;
	struct weft_imprint imprint;
};

struct weft_ledger_bases {
	unsigned count;
	bool lasts; /* one of them outlasts the process */
	struct weft_ledger_entry entries[WEFT_RAID_SLOTS_MAX];
};

struct weft_mirror_ledger *weft_ledger_for_mirror(struct weft_ledger *ledger);

/* NULL if it has never been a member. */
const struct weft_ledger_entry *weft_ledger_entry_of(const struct weft_ledger *ledger,
						     const struct weft_uuid *uuid);

/* Whether its mirror was deleted, and has not started since; and whether it has a file. The second takes
 * NULL. */
bool weft_ledger_is_released(const struct weft_ledger *ledger);
bool weft_ledger_has_file(const struct weft_ledger *ledger);

/*
 * Locks the ledger that fits best. One applies if it knows a base and has the mirror's UUID, or its name and
 * was not deleted; or else if it knows two bases, of which one is still a member. `*found` is NULL if there
 * is none, with -ESTALE if one of this name may be about these disks all the same. One that is damaged is
 * found too, with -EILSEQ. The record of a mirror that was deleted vouches for no block.
 */
int weft_ledger_find(struct weft_ledger **found, struct weft_raid_record *record, const char *name,
		     const struct weft_uuid *uuid, const struct weft_ledger_bases *bases,
		     struct weft_error *error);

/* Whether a mirror that has not been deleted has this bdev as a base. False too if that cannot be read. */
bool weft_ledgers_have_member(struct weft_bdev *bdev);

/* The first region from `from` on that its bitmap does not mark, or else `end`. */
uint32_t weft_ledger_find_clean(struct weft_ledger *ledger, uint32_t from, uint32_t end);

/* It has no file until it admits a base that lasts. NULL if there is no memory. */
struct weft_ledger *weft_ledger_create(struct weft_error *error);

/*
 * Before and after the mirror takes these bases. Only the second notes that a member's storage is another,
 * since until then the record may take that for the old one.
 */
int weft_ledger_admit(struct weft_ledger *ledger, const struct weft_ledger_bases *bases,
		      struct weft_error *error);
void weft_ledger_confirm(struct weft_ledger *ledger, const struct weft_ledger_bases *bases);

/* For a handover, in which the lock crosses with the descriptor. Neither lets go of the admin lock. */
void weft_ledger_describe(struct weft_parcel *out, const struct weft_ledger *ledger);
struct weft_ledger *weft_ledger_inherit(struct weft_note note, struct weft_error *error);

/* These numbers cross in a handover. */
enum weft_ledger_fate {
	WEFT_LEDGER_KEPT,
	WEFT_LEDGER_RELEASED, /* its mirror has been deleted */
	WEFT_LEDGER_ERASED,
};

/* Frees it even if that fails. Takes NULL. */
int weft_ledger_close(struct weft_ledger *ledger, enum weft_ledger_fate fate, struct weft_error *error);
