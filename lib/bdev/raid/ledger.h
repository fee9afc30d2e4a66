/*
 * The file that holds the record and the bitmap of a mirror without a superblock. It also has a *roll* of the
 * bases that are or were members, by which it is found. doc/raid-format.md has the format.
 *
 * For one control thread at a time. All but the first two calls let go of the admin lock.
 */
#pragma once

#include "bdev/mirror/mirror.h"
#include "bdev/raid/imprint.h"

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

/*
 * Locks the newest ledger that knows two of the bases, or else knows one and is of a mirror of this name that
 * was not deleted. `*found` is NULL if there is none. The record of a mirror that was deleted vouches for no
 * block, as its bases may have been written since. A ledger that is damaged is found too, with -EILSEQ.
 */
int weft_ledger_find(struct weft_ledger **found, struct weft_raid_record *record, const char *name,
		     const struct weft_ledger_bases *bases, struct weft_error *error);

/* It has no file until it admits a base that lasts. NULL if there is no memory. */
struct weft_ledger *weft_ledger_create(struct weft_error *error);

/*
 * Before and after the mirror takes these bases. Only the second notes that a member's storage is another,
 * since until then the record may take that for the old one.
 */
int weft_ledger_admit(struct weft_ledger *ledger, const struct weft_ledger_bases *bases,
		      struct weft_error *error);
void weft_ledger_confirm(struct weft_ledger *ledger, const struct weft_ledger_bases *bases);

enum weft_ledger_fate {
	WEFT_LEDGER_KEPT,
	WEFT_LEDGER_RELEASED, /* its mirror has been deleted */
	WEFT_LEDGER_ERASED,
};

/* Frees it even if that fails. Takes NULL. */
int weft_ledger_close(struct weft_ledger *ledger, enum weft_ledger_fate fate, struct weft_error *error);
