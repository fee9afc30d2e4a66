/* What a successor takes on from the process itself. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_process_handover;

/*
 * Before any thread exists. Root becomes the user at the other end of the socket, so that what that user has
 * configured gains no power by the upgrade. Anybody else must be that user already.
 */
int weft_become_peer(int fd, struct weft_error *error);

/* Before any thread exists, since growing a table that threads share takes tens of milliseconds each time. */
void weft_grow_descriptor_table(struct weft_note description);
