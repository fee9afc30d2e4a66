/*
 * Keeps trying the objects which wait. A round goes through them in order on one thread. When an attempt
 * takes long, that thread is left behind with it, and another goes on. Admin context.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weft/error.h"

/*
 * For a control thread: the first round. What it leaves behind is only ever a disk, a key, a transport or an
 * RDMA listener.
 */
void weft_retry_first(void);

/* The later ones. A successor has no first. */
int weft_retry_start(struct weft_error *error);

/* For a control thread: gives the first attempts that are left a few seconds, and logs the outcome.
 * -ECANCELED at a stop. */
int weft_retry_settle(struct weft_error *error);

/* As the keeper's `wake`. Harmless before the start. */
void weft_retry_wake(bool remote);

/*
 * For a control thread, while the table is held. Fails for one that is stuck. An attempt on another machine
 * is not waited for, since a dead one always has one under way.
 */
int weft_retry_await_local_attempts(struct weft_error *error);

/* For a control thread, whether or not it was started. False if an attempt is stuck. */
bool weft_retry_stop(uint64_t timeout_ms);
