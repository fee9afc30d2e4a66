/* Saved calls enter the table as objects that wait, and are then tried until they work. Admin context. */
#pragma once

#include "mgmt/model/object.h"

/* The key of a saved call, which has been decoded, if it names no object. */
struct weft_object_key weft_unnamed_key(const struct weft_rpc_call *call);

/* The key under which such a call is loaded. */
struct weft_object_key weft_key_for_loading(const struct weft_rpc_call *call);

/* Adds the call to its object's record. With `may_repeat`, a second call that creates it replaces the first.
 */
int weft_restore_load(const struct weft_rpc_call *call, bool may_repeat, struct weft_error *error);

enum weft_restore_set {
	WEFT_RESTORE_SETTINGS = 1 << 0, /* of the start-up phase */
	WEFT_RESTORE_LOCAL = 1 << 1,
	WEFT_RESTORE_REMOTE = 1 << 2, /* these cost another machine something, so they are tried less often */
	WEFT_RESTORE_INHERITED = 1 << 3, /* of those, only what a predecessor has in effect */
};

/* One thread's way through the table. Whoever watches it may leave it behind in an attempt that blocks. */
struct weft_restore_run {
	unsigned sets;
	uint64_t round;      /* not 0; an object is tried once in each, by whichever run comes to it first */
	bool is_left_behind; /* it ends with the attempt that it is in */

	/* Its latest attempt: */
	struct weft_object *blocking; /* NULL once that has ended, or if it cannot block */
	uint64_t began_ns;
	bool is_first_attempt, has_worked;
};

/* For a control thread, and lets go of the lock. Tries each object as soon as it has what it needs. */
void weft_restore_try(struct weft_restore_run *run);

/* Likewise, for the settings. Returns one that still waits, or NULL. */
const struct weft_object *weft_restore_settings(void);

/* For a control thread: runs the first `size` bytes of the record of one that goes on waiting. */
int weft_restore_part(struct weft_object *object, size_t size, struct weft_error *error);

/* Once, when the start has waited for all that it will. Says nothing of an empty state, or an inherited one.
 */
void weft_restore_log_summary(void);

/* Whether something that a record with this link needs is waiting. */
bool weft_restore_is_awaited(const struct weft_object_key *needed, enum weft_relation relation);

/*
 * For a control thread that has set `attempt.is_running` to keep the object to itself, and lets go of the
 * lock. Tries it at once, unless it needs something that waits.
 */
int weft_restore_now(struct weft_object *object, struct weft_error *error);

/* Also logs it, if it is new. */
void weft_restore_note_reason(struct weft_object *object, const char *reason);
