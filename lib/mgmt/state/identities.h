/*
 * The UUIDs of NVMe bdevs. No saved call states them, and another volume may take a namespace's ID, and so
 * its bdev's name; what stood on the old one must then go on waiting. Admin context.
 */
#pragma once

#include "mgmt/config/calls.h"

/* Each returns false if memory ran out. */
bool weft_identities_load(const cJSON *state);
bool weft_identities_note_present(void);

/* Forgets those that no waiting call needs. */
void weft_identities_prune(void);

/* -EBUSY if the call needs a bdev that is another than the one which is waited for. */
int weft_identities_check(const struct weft_rpc_call *call, struct weft_error *error);

/* As a member of the state. */
void weft_identities_save(struct weft_buffer *out);
