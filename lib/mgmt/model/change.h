/* Runs calls so that the table of objects follows them. Admin context. */
#pragma once

#include "bdev/bdev.h"
#include "mgmt/model/object.h"

/* From the first until the second, the table follows the bdevs too. The second empties it. */
void weft_model_start(void);
void weft_model_stop(void);

/*
 * In place of weft_rpc_call_handle(), for a control thread. It refuses a call that is about an object which
 * waits, unless the call removes that. `restored` is the object whose record the call is from, or NULL.
 */
void weft_model_handle(struct weft_rpc_call *call, struct weft_object *restored);

/* Likewise for a call that removes the object, which waits. That, and whatever waits with it, stays in the
 * table. */
void weft_model_take_down(struct weft_rpc_call *call, struct weft_object *object);

/*
 * For a control thread that makes a series of changes. Until it ends the reservation, other threads can only
 * remove and restore objects, and their other calls wait. -EBUSY if another thread has it for too long.
 */
int weft_model_reserve(const struct weft_rpc_call *call, struct weft_error *error);
void weft_model_end_reservation(void);

/* Whether this thread is inside weft_model_handle(), and the `restored` that it gave. */
bool weft_model_is_handling(void);
struct weft_object *weft_model_restoring(void);

/* Brings the object into step with what is in effect, unless it waits. That is done for a call's own object.
 */
void weft_model_refresh(const struct weft_object_key *key);

/* The innermost call that this thread is handling, or NULL. */
const struct weft_rpc_call *weft_model_current_call(void);

/* For a handler that has let go of the lock: fails if what it restores was deleted or lost meanwhile. */
int weft_model_check_wanted(struct weft_error *error);

/* Takes the record anew from what is in effect. False if nothing is, and then the object is as it was. */
bool weft_model_adopt(const struct weft_object *object);

/* For what comes and goes without a call. The buffer is emptied. */
void weft_model_found(struct weft_buffer *record);
void weft_model_removed(struct weft_buffer *record, enum weft_removal reason);
void weft_model_remove(struct weft_object *object, enum weft_removal reason);
