/*
 * The hosts that have I/O queues, or lately had, and what those queues have counted. In admin context.
 *
 * Hosts choose their own names, and each name becomes a series in somebody's database. So only so many are
 * kept, and a place is not given away until it has stood empty for a while. The rest are summed without a
 * name.
 */
#pragma once

#include "target/stats/traffic.h"
#include "weft/list.h"
#include "weft/spec/fabrics.h"

enum {
	WEFT_HOST_STATS_NAMES_MAX = 1024
};

#define WEFT_HOST_STATS_MEMORY_NS (3600 * WEFT_NS_PER_SEC)

struct weft_host_traffic {
	char nqn[WEFT_NQN_MAX + 1]; /* empty for the rest */
	uint32_t io_queues;
	uint64_t absent_ns; /* since its last one went */
	struct weft_traffic traffic;
};

/* One I/O queue's part. */
struct weft_queue_stats {
	struct weft_traffic_counters traffic; /* its reactor's to write */
	struct weft_list link;
	struct weft_host_stats *host;
};

void weft_host_stats_add_queue(struct weft_queue_stats *queue, const char *hostnqn);

/* Its reactor has drained it. */
void weft_host_stats_remove_queue(struct weft_queue_stats *queue);

void weft_host_stats_visit(void (*visit)(const struct weft_host_traffic *host, void *arg), void *arg);

/* One that an earlier process has counted, until its queues are added. False if there is no room. */
bool weft_host_stats_add_former(const struct weft_host_traffic *host);

/* Once there is no queue. */
void weft_host_stats_clear(void);
