/* Searches new bdevs for stores and arrays, as far as mgmt/model/trust.h allows. Admin context. */
#pragma once

#include "bdev/bdev.h"
#include "rpc/call.h"

void weft_examine_start(void);

/* The first begins nothing more. The second waits for what is under way, once the bdevs have been removed. */
void weft_examine_stop(void);
void weft_examine_await_end(uint64_t timeout_ms);

/* -EAGAIN while a bdev is being examined. The second, for a control thread, first waits for up to 10 s. */
int weft_examine_check_idle(struct weft_error *error);
int weft_examine_await_idle(struct weft_error *error);

/* For a successor that serves: examines the bdevs that it has found, and its predecessor had not. */
void weft_examine_put_off(void);

void weft_examine_note_registered(struct weft_bdev *bdev);
void weft_examine_note_removed(struct weft_bdev *bdev);

/*
 * For a control thread, before and after a call that may create bdevs. The second takes what the first gave,
 * and lets go of the lock until the bdevs that have come since are examined, or have had 10 s.
 */
uint64_t weft_examine_begin_call(void);
void weft_examine_end_call(const struct weft_rpc_call *call, uint64_t beginning);
