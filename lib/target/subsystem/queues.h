/* The admin reactor's view of queues: where each goes, which must close, and when they are gone. */
#pragma once

#include "target/queue/queue.h"

/* Places a zeroed queue, with its addresses and `entries_max` set, on a reactor. On failure it is still the
 * caller's. */
int weft_queue_admit(struct weft_queue *queue, const struct weft_transport *transport);

/* It counts from now on as having been placed there. */
void weft_queue_set_home(struct weft_queue *queue, struct weft_poll_group *home);

/* To the reactor that has it when the message runs, even if it is moving now. */
void weft_queue_post(struct weft_queue *queue, struct weft_msg *msg, void (*run)(struct weft_msg *));

/* With an admin queue its controller ends, for that reason: see weft_ctrlr_end(). */
void weft_queue_evict(struct weft_queue *queue, const char *reason);

typedef bool weft_queue_test(const struct weft_queue *queue, const void *arg);

void weft_queues_evict(weft_queue_test *affected, const void *arg, const char *reason);

/* Waits (see weft_admin_wait) until no queue that is closing passes the test. */
bool weft_queues_wait(weft_queue_test *affected, const void *arg, uint64_t timeout_ms);

/* What the requests of such queues still wait for, as a set. */
unsigned weft_queues_waits(weft_queue_test *affected, const void *arg);

/* From NULL, oldest first. */
struct weft_queue *weft_queue_next(const struct weft_queue *previous);

bool weft_queues_all_gone(void);

/* The reactor's two messages. */
void weft_queue_on_closing(struct weft_msg *msg);
void weft_queue_on_drained(struct weft_msg *msg);
