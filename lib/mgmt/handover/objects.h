/* How the table of objects crosses, and how a successor makes what is in it. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_objects_handover;

/*
 * For a control thread under the admin lock, which these let go of: the first before the target starts, and
 * the second after. They fail unless all that the predecessor has in effect is in effect here.
 */
int weft_make_inherited_settings(struct weft_error *error);
int weft_make_inherited_objects(struct weft_error *error);
