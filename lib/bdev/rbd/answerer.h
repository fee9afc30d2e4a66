/*
 * The one thread that answers roll calls, for all images. It never waits for the cluster, and it answers only
 * after every reactor has read its sockets. It also notices when the process has stalled.
 */
#pragma once

#include "bdev/rbd/gateway.h"

/* These three block. The first is for the keeper, and does nothing while the watch is sound. */
int weft_answerer_watch(struct weft_gateway *gateway, struct weft_error *error);
void weft_answerer_unwatch(struct weft_gateway *gateway);

/* Until it has finished the answers that it has begun. */
void weft_answerer_wait(void);

/* It looks out for stalls only while some gateway has peers. Any thread, as is the next. */
void weft_answerer_count_gateway_with_peers(int change);

/* During a stall and just after it, `sent_ns` is from before: the write may have been in a socket since. */
struct weft_gate_time weft_answerer_time(void);

/*
 * A live upgrade's pause, in which no socket is read. It counts as a stall if it lasts as long, but roll
 * calls are answered. Any thread.
 */
void weft_answerer_pause(void);
void weft_answerer_resume(void);

/* A successor goes on from the last time at which its predecessor was reading sockets. */
uint64_t weft_answerer_last_tick_ns(void);
void weft_answerer_set_last_tick(uint64_t tick_ns);
