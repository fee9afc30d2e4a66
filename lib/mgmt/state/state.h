/*
 * --state-dir: keeps the table of objects. What a call changes is appended to a log before the reply goes
 * out, and the log is folded into state.json now and then. For the thread that starts and stops the target,
 * without the admin lock.
 */
#pragma once

#include <stdint.h>

#include "handover/part.h"
#include "mgmt/config/config.h"

/*
 * Claims the directory, loads it, applies `config` to it unless that is NULL, and puts its start-up settings
 * into effect. Returns 1, or 0 if it has no state yet, and then `config` is still to be loaded.
 */
int weft_state_open(const char *directory, struct weft_config *config, struct weft_error *error);

/* Once the target has started: brings back the rest, and from then on keeps trying what has to wait. */
int weft_state_restore(struct weft_error *error);

/*
 * In place of those two, a successor names its directory or NULL before it expects anything, and follows, in
 * admin context, once it has taken over.
 */
extern const struct weft_handover_part weft_state_handover;
void weft_state_inherit_in(const char *directory);
void weft_state_follow(void);

/* Before anything is torn down. Also if it was never opened. -ETIMEDOUT if one of its threads is stuck; -EIO
 * if a change is unsaved. */
int weft_state_close(uint64_t timeout_ms, struct weft_error *error);
