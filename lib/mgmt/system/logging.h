/* What calls have set in the log crosses a handover. The rest follows the successor's command line. */
#pragma once

#include "handover/note.h"

/* Admin context. */
void weft_logging_describe(struct weft_parcel *out);
void weft_logging_inherit(struct weft_note note);
