/* A fabric address, as a note of its own. */
#pragma once

#include "handover/note.h"
#include "weft/address.h"

/* A zeroed one is left out, and one that is missing reads as zeroed. */
void weft_note_put_address(struct weft_parcel *out, const char *name, const struct weft_address *address);
struct weft_address weft_note_address(struct weft_note note, const char *name);
