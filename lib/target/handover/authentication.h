/* What hosts have proved, or are proving, in a handover. Admin context. */
#pragma once

#include "handover/part.h"
#include "target/queue/queue.h"

/* For a queue that has a controller. The host gets its 10 s anew. */
void weft_authentication_pack(const struct weft_queue *queue, struct weft_parcel *out);
int weft_authentication_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error);

void weft_generated_psks_pack(struct weft_parcel *out);
int weft_generated_psks_unpack(struct weft_note state, struct weft_error *error);
