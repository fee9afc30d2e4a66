/* The commands of a frozen queue in a handover. Admin context. */
#pragma once

#include "handover/note.h"
#include "target/queue/queue.h"

/* The data of one that waits for its host is left to the transport, which knows how much has come. */
void weft_commands_pack(const struct weft_queue *queue, struct weft_parcel *out);

/* The queue has its binding. They are as weft_queue_leave() leaves them. */
int weft_commands_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error);
