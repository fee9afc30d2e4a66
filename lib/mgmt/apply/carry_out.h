/* Carries out a plan, or else leaves everything as it was. */
#pragma once

#include "mgmt/apply/plan.h"

/*
 * For a control thread that holds the admin lock, which this lets go of, and the model's reservation. False
 * if the plan's configuration has got a problem. `stuck` gets the error of a removal that holds although I/O
 * is stuck. None of it is saved until the caller next lets go of the lock.
 */
bool weft_plan_carry_out(struct weft_plan *plan, struct weft_error *stuck);

/* At a start, where that is only a matter of editing the records. */
void weft_plan_edit_table(const struct weft_plan *plan);

/* Makes it the record of an object that waits. */
struct weft_object *weft_put_waiting(const struct weft_kind *kind, const char *key,
				     const struct weft_recipe *recipe);

/* Takes one that waits out of the table. */
void weft_drop_waiting(struct weft_object *object);
