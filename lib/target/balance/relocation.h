/*
 * Moving a queue to another reactor. The source waits for a good moment and for the destination to be awake,
 * then parks it, and once it waits for nothing posts it straight to the destination, which resumes it. A
 * queue that is not ready within a fraction of a millisecond stays, unless that has kept it on a busy reactor
 * twice already.
 *
 * Nothing waits for a move to succeed. Before the admin reactor sends anything that must find a queue, it
 * *pins* that queue: either the move is called off, or the queue is already in its destination's inbox, ahead
 * of whatever is posted there next. `admin.group` then says which.
 *
 * All in admin context.
 */
#pragma once

#include "target/balance/policy.h"
#include "target/queue/group.h"

/* Whether it is an open I/O queue that can travel, and has not been asked to already. */
bool weft_relocation_is_possible(const struct weft_queue *queue);

/* It waits for its turn, which weft_relocations_start() begins to give. The outcome goes to its history. */
void weft_relocation_ask(struct weft_queue *queue, struct weft_poll_group *destination,
			 enum weft_balance_reason reason);
void weft_relocations_start(void);

/* For one that has yet to get its turn. Harmless otherwise. */
void weft_relocation_withdraw(struct weft_queue *queue);
void weft_relocations_withdraw(void);

bool weft_relocations_are_over(void);

/* The upcalls. The last is for a queue that has drained. */
void weft_relocation_pin(struct weft_queue *queue);
void weft_relocations_pin(void);
void weft_relocation_forget(struct weft_queue *queue);

extern struct weft_relocation_stats weft_relocation_stats;
