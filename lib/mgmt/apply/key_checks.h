/* An edit that makes a crypto bdev anew must not get round the check of its key. Admin context. */
#pragma once

#include "mgmt/apply/plan.h"

/*
 * Sets `inherited` of each step that makes a crypto bdev in place of one with the same name or on the same
 * storage. False if there is no memory.
 */
bool weft_plan_pass_on_key_checks(const struct weft_plan *plan);
