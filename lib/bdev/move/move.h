/*
 * Moves the user of a bdev to another, under I/O. The user's I/O goes through an unlisted mirror while that
 * copies. Once the copy is ready, the owner binds the move, makes its choice of the destination durable, and
 * only then finishes it. So after a crash, the side that the owner has stored has all that was answered.
 *
 * Admin context. A move has no thread, and stores nothing.
 */
#pragma once

#include "bdev/bdev.h"
#include "handover/note.h"

struct weft_move;

enum weft_move_stage {
	WEFT_MOVE_ENTERING, /* I/O that was sent straight to the source has yet to end */
	WEFT_MOVE_COPYING,
	WEFT_MOVE_READY,   /* for weft_move_bind(), however long that takes to come */
	WEFT_MOVE_BOUND,   /* both sides get every change, and there is no way back */
	WEFT_MOVE_LEAVING, /* I/O that was sent to the mirror, or by it, has yet to end */
};

struct weft_move_owner {
	/*
	 * The user is to send its I/O to this bdev. When it has no I/O and no direct access in any other, the
	 * admin reactor calls weft_move_switched(), but never inside this call.
	 */
	void (*switch_to)(struct weft_move_owner *owner, struct weft_bdev *bdev);
	/* Optional. The mirror is about to do I/O of its own. */
	void (*copying)(struct weft_move_owner *owner);
	/*
	 * The move is gone, and the user may close the bdev that it has. `failure` is NULL if that is the
	 * destination, and otherwise completes "because ...".
	 */
	void (*ended)(struct weft_move_owner *owner, const char *failure);
};

struct weft_move_report {
	enum weft_move_stage stage;
	uint64_t blocks_done;
	int64_t seconds_left; /* -1 if that is not known */
};

/* Whether the first `num_blocks` of the source could move there, if it were free. */
int weft_move_check(struct weft_bdev *source, struct weft_bdev *destination, uint64_t num_blocks,
		    struct weft_error *error);

/*
 * For a control thread, which lets go of the lock only if this fails. The source has a user, and the
 * destination none. Until `ended` the user must not close its bdev, though it still hears what happens to it.
 * The owner's first `switch_to` comes inside this call.
 */
struct weft_move *weft_move_start(struct weft_bdev *source, struct weft_bdev *destination,
				  uint64_t num_blocks, struct weft_move_owner *owner,
				  struct weft_error *error);

void weft_move_switched(struct weft_move *move);

/* Leaves the user with the source. False if it is too late. `reason` is as `failure` above, and is copied. */
bool weft_move_abort(struct weft_move *move, const char *reason);

/* False unless it is ready. The destination is then the bdev that the user has open, and hears about. */
bool weft_move_bind(struct weft_move *move);

/* Once the choice is durable, or the user will never submit again. Does nothing unless it is bound. */
void weft_move_finish(struct weft_move *move);

struct weft_move_report weft_move_get_report(const struct weft_move *move);

/*
 * For a handover of one that is copying or ready, once mirrors are still. A successor starts the move again,
 * and unpacks it without letting go of the lock in between.
 */
void weft_move_pack(struct weft_parcel *out, const struct weft_move *move);
int weft_move_unpack(struct weft_move *move, struct weft_note state, struct weft_error *error);
