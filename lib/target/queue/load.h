/* How much an I/O queue does. Its reactor estimates that now and then, so no command pays for it. */
#pragma once

#include "reactor/reactor.h"
#include "util/counter.h"

struct weft_queue;

struct weft_queue_load {
	uint32_t lapped;  /* the commands before `sqhd` last came round */
	uint32_t counted; /* those that `work` covers */
	struct weft_counter work;
};

/* What target/balance/policy.h remembers of a queue. Starts out zeroed. */
struct weft_queue_history {
	uint64_t spread_after_ns, gather_after_ns;
	uint8_t spreads, failures; /* of late */
	bool is_known;
};

/* On its reactor, as a command arrives. Those since the last call are taken to have had `sample_bytes`. */
void weft_load_count(struct weft_queue *queue, uint32_t sample_bytes);

/* Any thread: there is something to measure. */
void weft_load_announce(void);

/* In admin context: whether the next announcement is to call the upcall `on_load`, once. */
void weft_load_listen(bool listens);
