/*
 * The writes that a base misses while it is out, at a much finer grain than the bitmap's, and only in memory.
 * A bit stands for 4 KiB, or for more if the map would otherwise take over 64 MiB.
 */
#pragma once

#include "bdev/range_lock.h"
#include "handover/note.h"

struct weft_missed;

/* NULL if there is no memory. Its pages are taken as they are needed. */
struct weft_missed *weft_missed_create(uint64_t num_blocks, uint32_t block_size);
void weft_missed_free(struct weft_missed *missed);

/*
 * For a mirror that has grown while nothing was missed: the same one, or a blank one that covers more. The
 * old one is then freed with it, since a reactor may still have it. Both calls take NULL.
 */
struct weft_missed *weft_missed_renew(struct weft_missed *missed, uint64_t num_blocks, uint32_t block_size);

/* Any thread. It knows nothing of blocks that the mirror has gained since. */
bool weft_missed_covers(const struct weft_missed *missed, struct weft_range range);
void weft_missed_note(struct weft_missed *missed, struct weft_range range);

/* These two are for a range that it covers. The first run in it; empty and at its end if there is none. */
struct weft_range weft_missed_find(const struct weft_missed *missed, struct weft_range within,
				   uint64_t most_blocks);
void weft_missed_forget(struct weft_missed *missed, struct weft_range range);

/*
 * For a handover, in admin context. The first gives all of it while it is in use, and the second what has
 * changed since. The third takes either: false for a bad note, and without memory. No note leaves no map.
 */
void weft_missed_describe(struct weft_parcel *out, struct weft_missed *missed);
void weft_missed_pack(struct weft_parcel *out, const struct weft_missed *missed);
bool weft_missed_unpack(_Atomic(struct weft_missed *) *place, struct weft_note note);
