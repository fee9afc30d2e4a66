/* How code that makes an object learns that this process is a successor, and what it has been left. */
#pragma once

#include "handover/note.h"
#include "weft/error.h"

/* From the start of a successor until its commit, which comes before any part's `wake`. Any thread. */
bool weft_is_taking_over(void);

/*
 * Of the notes that a part has described, the one whose text "name" is this. Missing if there is none, and
 * always unless weft_is_taking_over(). Any thread.
 */
struct weft_note weft_inherited(const char *part, const char *name);

/* For mgmt/handover. The first keeps the description until the third, which follows the second. */
int weft_inheritance_begin(struct weft_note description, struct weft_error *error);
void weft_inheritance_commit(void);
void weft_inheritance_end(void);
