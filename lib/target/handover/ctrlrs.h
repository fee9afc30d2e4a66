/* Controllers in a handover, without their queues. Admin context. */
#pragma once

#include "handover/part.h"
#include "target/subsystem/subsystem.h"

/* The first is for the flush of a shutdown, which may be longer than a pause. */
int weft_ctrlrs_check_ready(const struct weft_subsystem *subsystem, struct weft_error *error);
int weft_ctrlrs_check_still(const struct weft_subsystem *subsystem, struct weft_error *error);

/* Those whose queues cannot travel are left out. */
void weft_ctrlrs_pack(const struct weft_subsystem *subsystem, struct weft_parcel *out);
int weft_ctrlrs_unpack(struct weft_subsystem *subsystem, struct weft_note note, struct weft_error *error);
