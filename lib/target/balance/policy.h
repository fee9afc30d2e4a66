/*
 * Which queues should move, and where to. It is given measurements and touches nothing else.
 *
 * Queues *spread* from a reactor that is busy while another has much less to do. They *gather* from reactors
 * that have long been quiet, so that those can sleep. When gathered queues begin to spread, those that are
 * still quiet go *home*, to where they were first placed, since they are likely to wake too.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "target/queue/load.h"

/* A load is a share of a reactor's time. */
enum {
	WEFT_LOAD_FULL = 1000000,
	WEFT_LOAD_BUSY = WEFT_LOAD_FULL / 4,
	WEFT_LOAD_QUIET = WEFT_LOAD_FULL / 10,
};

enum weft_balance_reason {
	WEFT_BALANCE_STAY,
	WEFT_BALANCE_SPREAD,
	WEFT_BALANCE_GATHER,
	WEFT_BALANCE_HOME,
};

/* Starts out zeroed. */
struct weft_balance_reactor {
	/* The caller's to set for each round. */
	int numa_node;
	uint32_t load; /* since the last round */

	uint32_t average;
	unsigned uneven_rounds; /* in a row, in which it had queues to give away */
	uint64_t loud_ns;       /* when it was last not quiet, or was given a new queue */
	uint64_t gathered_ns;   /* when queues gathered on it; 0 once they have spread again */

	struct weft_balance_tally {
		uint64_t work, heaviest;
		uint32_t queues, expected_load, spare_load;
		unsigned gather_on;
		bool has_gatherable, stays_awake;
	} round;
};

struct weft_balance_queue {
	unsigned reactor, home;
	int numa_node; /* which it must not leave, or WEFT_NUMA_ANY */
	bool can_travel;
	uint64_t work; /* since the last round, in any unit */
	struct weft_queue_history *history;

	/* The result. */
	enum weft_balance_reason reason;
	unsigned destination;
};

struct weft_balance {
	struct weft_balance_reactor *reactors;
	unsigned reactor_count;
	bool never_gathers;

	uint64_t last_round_ns;
	bool has_spread;  /* in that round */
	unsigned regrets; /* gatherings in a row that did not last */
};

/* One round. Returns when another is due even if no queue does anything meanwhile, or UINT64_MAX. */
uint64_t weft_balance_plan(struct weft_balance *balance, struct weft_balance_queue *queues, size_t count,
			   uint64_t now_ns);

/* What became of a queue that was to move. The second is for one that could not, or should not. */
void weft_balance_note_moved(struct weft_queue_history *history, enum weft_balance_reason reason,
			     uint64_t now_ns);
void weft_balance_note_stayed(struct weft_queue_history *history, enum weft_balance_reason reason,
			      uint64_t now_ns);
