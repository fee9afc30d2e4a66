/*
 * Taking over from a running target: see handover/part.h. After any failure here, call
 * weft_take_over_give_up(), since a stop would flush and unlink what is still the other process's.
 */
#pragma once

#include "weft/error.h"

/* Before any thread exists. Asks the target at that RPC socket for its description. */
int weft_take_over_begin(const char *socket_path, struct weft_error *error);

/* For a control thread under the admin lock, before it makes any object. */
int weft_take_over_expect(struct weft_error *error);

/* Likewise, once they are made. If it succeeds, this process serves and the other has gone. */
int weft_take_over_finish(struct weft_error *error);

/* Any thread. Tells both the user and the other process why, and exits. Returns if it is too late for that.
 */
void weft_take_over_give_up(const char *reason);
