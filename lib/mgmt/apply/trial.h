/*
 * Finds out whether a plan can work, before it disturbs a host. Another process checks the configuration that
 * would result, as --check-config does, so that every rule of the target counts.
 */
#pragma once

#include "mgmt/apply/plan.h"

enum {
	WEFT_TRIAL_TIMEOUT_MS = 20000
};

/*
 * For a control thread that holds the admin lock, which this lets go of. `command` checks the configuration
 * on its standard input, and prints each problem. False if the plan's configuration has got one.
 */
bool weft_plan_try(const struct weft_plan *plan, char *const *command);
