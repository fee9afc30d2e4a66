/*
 * A base that goes out may lose its cache. So each reactor keeps a *trail* of the writes that it has finished
 * and that some base has yet to flush, and adds them to what that base has missed if it goes. Under scattered
 * writes nearly every region is dirty, and without this such a base would need them all.
 *
 * Flushes are numbered as they begin. A write that ends while the latest is n is covered by any later one.
 */
#pragma once

#include "bdev/range_lock.h"
#include "handover/note.h"

struct weft_mirror;
struct weft_mirror_channel;
struct weft_mirror_op;
struct weft_member;

/* A ring. It starts out zeroed. */
struct weft_trail {
	struct weft_trail_entry *entries;
	uint32_t capacity, first, count;
};

/* These four are for the channel's reactor. The first two follow a step that went to all bases. */
void weft_trail_note_change(struct weft_mirror_op *op);
void weft_trail_note_flush(struct weft_mirror_op *op);

/* Forgets what is no longer needed. `entrant`, unless it is NULL, is out and is told of all that is left. */
void weft_trail_settle(struct weft_mirror_channel *channel, struct weft_member *entrant);
void weft_trail_free(struct weft_trail *trail);

/* Once every reactor has told it: whether `missed` has all that it may lack in the regions that were dirty.
 */
bool weft_trail_has_kept_track(const struct weft_member *member);

/* For a handover, while the mirror has no I/O. The second follows its members and its flush number. */
void weft_trails_pack(struct weft_parcel *out, const struct weft_mirror *mirror);
void weft_trails_unpack(struct weft_mirror *mirror, struct weft_note state);
