/*
 * With version 1, some methods ignored the fields that they did not know, and a waiting call was saved with
 * them. A state of any version may also hold an NQN that a new call cannot give.
 */
#pragma once

#include "mgmt/config/calls.h"

/* For a decoded call of state.json. Refuses what no release saved, warns of the rest, and drops those fields.
 */
int weft_state_vet_call(const struct weft_config *config, const struct weft_config_call *call,
			bool is_version_1, struct weft_error *error);
