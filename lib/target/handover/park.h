/*
 * Parking a queue, so that it can go on from another reactor or in another process. A parked queue reads
 * nothing, and sets aside the commands that have not begun. It waits for the bdevs and for zero-copy sends,
 * but never for its host's data. Barriers, Abort and closing still reach all that it has.
 *
 * Everything here runs on the queue's reactor.
 */
#pragma once

#include "target/queue/group.h"

/*
 * Optional, and the queue goes on serving: it begins no more zero-copy sends, which would make it slow to
 * park. Poll this. Returns the set of waits that its connection still has. weft_queue_resume() undoes it.
 */
unsigned weft_queue_warn(struct weft_queue *queue);

/* May be repeated. It does nothing to a queue that is closing. */
void weft_queue_park(struct weft_queue *queue);

/*
 * Poll this, as it also sets aside what has become ready for that. Returns what the queue still waits for, as
 * a set of 1 << enum weft_wait, in which WEFT_WAIT_COMMAND stands for input that is on its way in.
 * WEFT_WAIT_ADMIN includes the commands that the admin reactor keeps. Never 0 for a queue that is closing.
 */
unsigned weft_queue_settle_parked(struct weft_queue *queue);

/* Whether its transport can go on from another reactor or process. Any thread. */
bool weft_queue_can_travel(const struct weft_queue *queue);

/* How much data weft_queue_leave() would copy. */
uint64_t weft_queue_luggage_bytes(const struct weft_queue *queue);

/*
 * In the turn in which it was found to wait for nothing: moves its data to the heap, and takes it off its
 * reactor. It then belongs to whoever has it. False if memory ran out, which leaves it parked where it was.
 */
bool weft_queue_leave(struct weft_queue *queue);

/* On the group's reactor. Sets `group` and `reactor`, and posts nothing. It is still parked. */
void weft_queue_join(struct weft_queue *queue, struct weft_poll_group *group);

/* Starts its commands again in their order, with their access checked anew. Harmless if it is not parked. */
void weft_queue_resume(struct weft_queue *queue);

/* Both of those, for one that a predecessor has packed. */
void weft_queue_adopt_inherited(struct weft_queue *queue);
