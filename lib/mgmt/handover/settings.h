/* How the settings cross that no record holds: the log's, those of 2018, and the record directory. */
#pragma once

#include "handover/part.h"

extern const struct weft_handover_part weft_settings_handover;

/*
 * For a successor, in place of choosing. The default depends on the environment, which sudo changes, so it
 * takes the predecessor's. Fails if `named`, which may be NULL, is another.
 */
int weft_record_directory_inherit(const char *named, struct weft_error *error);
