/* What a trial cannot tell: whether the addresses of new listeners can be had. Admin context. */
#pragma once

#include "mgmt/apply/plan.h"

/* False if the plan's configuration has got a problem. */
bool weft_plan_check_ports(const struct weft_plan *plan);
