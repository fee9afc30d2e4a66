/* A plan, for people. Admin context. */
#pragma once

#include "mgmt/apply/plan.h"

/* The result of framework_apply. */
void weft_plan_describe(struct weft_buffer *out, const struct weft_plan *plan);

/* For one that has been carried out: the steps that made no call, which would have logged itself. */
void weft_plan_log(const struct weft_plan *plan);
