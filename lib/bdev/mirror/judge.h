/* Which of a mirror's bases have its newest data, going by their records. Any thread; does no I/O. */
#pragma once

#include "bdev/raid/record.h"

struct weft_mirror_candidate {
	struct weft_bdev *base;
	/*
	 * What it bears. With a ledger, that is the ledger's record. NULL if it has kept nothing, as when it
	 * is blank, or is a RAM disk that was made again.
	 */
	const struct weft_raid_record *record;
};

enum weft_standing {
	WEFT_STANDING_STRANGER, /* no slot names it */
	WEFT_STANDING_INTACT,   /* it has what the array last gave it, which may or may not be all */
	WEFT_STANDING_OUTDATED, /* it is blank or an older copy, so it needs everything */
	WEFT_STANDING_DIVERGED, /* it has served without the others, and they without it */
};

enum weft_standing weft_mirror_standing(const struct weft_raid_record *array,
					const struct weft_mirror_candidate *candidate);

/*
 * Decides whether the mirror may start from these bases, which bear one array's UUID or nothing; at least
 * one has a record. `record` and `bases`, which is by slot and leaves out strangers, are then what
 * weft_mirror_create() needs. Otherwise `record` is only the newest one, and the text says what is lacking:
 * -EAGAIN if a base that may be newer is missing, and -EEXIST if two have diverged.
 *
 * With `trusted`, which is one of them, it starts whatever is missing, and the data of that base wins.
 * -EINVAL if that base holds only part of the data. A ledger knows the truth about bases that are missing,
 * so any base that it has in sync may be trusted without asking anybody.
 */
int weft_mirror_judge(struct weft_raid_record *record, struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX],
		      const struct weft_mirror_candidate *candidates, unsigned count,
		      const struct weft_bdev *trusted, struct weft_error *error);
