/* The table of objects as a saved configuration. Admin context, unless said otherwise. */
#pragma once

#include "mgmt/schema/effect.h"

/* The calls of a section go between these. Any thread, as are the next two. */
void weft_save_begin_section(struct weft_buffer *out, const char *name);
void weft_save_end_section(struct weft_buffer *out);

/* Where a call belongs. */
const char *weft_save_section_of(const struct weft_rpc_method *method);

bool weft_save_has_section(const char *name);

/* As elements of an array: each section with what is in effect, and then one for each object that waits. */
void weft_save_all(struct weft_buffer *out);

/* The result of a method that reports a failure, which may be NULL: [{reason}], or []. */
void weft_put_failure(struct weft_buffer *out, const struct weft_error *failure);
