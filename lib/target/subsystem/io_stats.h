/*
 * Counting I/O commands as they are answered, once somebody has asked for it. A reactor writes only counters
 * of its own: the queue's, and its share of the namespace's. A reader adds them up and waits for nobody.
 * These calls are for admin context.
 */
#pragma once

#include "target/stats/traffic.h"
#include "target/target.h"
#include "util/common.h"

struct weft_ns;

/* May be repeated, and may come before the target starts. */
int weft_io_stats_start(struct weft_error *error);

/* Once there is no queue. */
void weft_io_stats_stop(void);

/* Before a namespace is published. */
int weft_io_stats_add_ns(struct weft_ns *ns, struct weft_error *error);

struct weft_ns_traffic {
	struct weft_traffic traffic;
	uint64_t latencies[WEFT_TRAFFIC_OPS][WEFT_LATENCY_BUCKETS];
	uint64_t pending; /* commands that the bdev has now */
};

/* Counting has started, and the namespace exists. */
struct weft_ns_traffic weft_io_stats_read_ns(const struct weft_subsystem *subsystem, uint32_t nsid);

bool weft_io_stats_are_on(void);
bool weft_io_stats_has_counted(const struct weft_ns *ns);

/* Counting has started, and no reactor has a queue yet. */
void weft_io_stats_set_ns(struct weft_ns *ns, const struct weft_ns_traffic *counted);
