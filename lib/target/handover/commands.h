/* The commands of a frozen queue in a handover. Admin context. */
#pragma once

#include "handover/note.h"
#include "target/queue/queue.h"

/*
 * Whether it is a read whose response has not begun. The successor reads again, since a host on a slow link
 * may have gigabytes waiting, which would take seconds to copy.
 */
bool weft_command_is_repeated(const struct weft_request *request);

/* About how much data would cross with a queue's commands. This alone is for its reactor, at any time. */
uint64_t weft_commands_data_bytes(const struct weft_queue *queue);

/* The data of one that waits for its host is left to the transport, which knows how much has come. */
void weft_commands_pack(const struct weft_queue *queue, struct weft_parcel *out);

/* The queue has its binding. They are as weft_queue_leave() leaves them. */
int weft_commands_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error);
