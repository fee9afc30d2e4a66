/*
 * Which of the objects that wait are only late: hosts are asked to wait for those, for a limited time, and
 * are not told that they are gone. Admin context.
 */
#pragma once

#include "mgmt/model/object.h"
#include "target/target.h"

extern const struct weft_latecomers weft_latecomers;

/* Before hosts are let in: the time begins for all that waits now. Stop before the table is emptied. */
void weft_late_start(uint64_t timeout_ns);
void weft_late_stop(void);

/* Until this call nothing runs out of time, as a healthy disk may still be in its first attempt. */
void weft_late_settle(void);

/* For a handover: nothing runs out of time between these. */
void weft_late_hold(void);
void weft_late_resume(void);

/* No deadline up to this time stands any longer. */
uint64_t weft_late_given_up_until_ns(void);

/* For a successor, in place of starting: inherited deadlines stand. Nothing runs out until it is settled. */
void weft_late_inherit(uint64_t timeout_ns);

/* For the table: it has just begun or ceased to wait; and, it is about to be deleted. */
void weft_late_follow(struct weft_object *object);
void weft_late_give_up(struct weft_object *object);
