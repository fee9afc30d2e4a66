/* The JSON that save_config writes, here and in SPDK. */
#pragma once

#include "mgmt/config/calls.h"

/* The member that marks a saved state. */
#define WEFT_STATE_VERSION_KEY "weft_state_version"

void weft_config_add_saved(struct weft_config *config, const cJSON *json);

/* One element of its "subsystems", as save_subsystem_config writes it. */
void weft_config_add_section(struct weft_config *config, const cJSON *json);
