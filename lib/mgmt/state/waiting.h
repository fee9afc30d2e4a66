/*
 * The calls of a saved state that are not in effect: a missing disk, an address that is not there yet, and
 * whatever needs those. They are saved with the rest, and tried again until they work or their object is
 * removed. All in admin context.
 */
#pragma once

#include "mgmt/config/calls.h"
#include "weft/target.h"

/* A copy goes at the end, unless one with its subject is there. */
int weft_waiting_add(const struct weft_rpc_method *method, const cJSON *params, struct weft_error *error);

/* Keeps the calls that the first of two saved configurations has and the second lacks. */
void weft_waiting_add_lost(const cJSON *before, const cJSON *after);

bool weft_waiting_is_empty(void);

/* For a control thread. Lets go of the lock while it runs each once. */
void weft_waiting_try_all(void);

/*
 * For a control thread, before a call is handled. A removal takes those that it covers off the list, and
 * returns 1 if its very object was among them. Any other call on an object that waits fails with -EBUSY.
 */
int weft_waiting_make_way(const struct weft_rpc_call *call, struct weft_error *error);

/* The lowest that is neither in use nor waited for; 0 if none is waited for. */
uint32_t weft_waiting_free_nsid(const struct weft_subsystem *subsystem);

/* As sections of a configuration. */
void weft_waiting_save(struct weft_buffer *out);

void weft_waiting_clear(void);
