/* What hosts have done to namespaces and know of them, in a handover. Admin context. */
#pragma once

#include "handover/part.h"
#include "target/subsystem/subsystem.h"

int weft_namespaces_check_still(const struct weft_subsystem *subsystem, struct weft_error *error);

void weft_namespaces_pack(const struct weft_subsystem *subsystem, struct weft_parcel *out);

/* After the controllers, which are told of any that is not as they knew it. Both processes have the same. */
int weft_namespaces_unpack(struct weft_subsystem *subsystem, struct weft_note note, struct weft_error *error);

/* They replace those that this process has, and nobody who observes them is told. */
void weft_nsid_histories_pack(struct weft_parcel *out);
int weft_nsid_histories_unpack(struct weft_note state, struct weft_error *error);
