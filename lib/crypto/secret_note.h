/* A secret as a note in a handover. Any thread. */
#pragma once

#include "handover/note.h"
#include "weft/secret.h"

/* One that is none is left out, and one that is missing reads as none. */
void weft_note_put_secret(struct weft_parcel *out, const char *name, const struct weft_secret *secret);
void weft_note_get_secret(struct weft_note note, const char *name, struct weft_secret *secret);
