/* Which reactor a new queue goes to. All in admin context. */
#pragma once

#include "target/queue/group.h"

/* `nic_directory` is as in env/nic.h, and must last until the stop. */
void weft_placement_start(const char *nic_directory);

/* Not while it is busy. */
void weft_placement_stop(void);
bool weft_placement_is_busy(void);

/* Has a worker find the addresses' NUMA nodes anew, unless the reactors all share one. */
void weft_placement_scan(void);

/* That of the NIC which held the address at the last scan, or WEFT_NUMA_ANY. */
int weft_placement_node_of(const struct weft_address *local);

bool weft_placement_has_reactor_on(int numa_node);

/*
 * The group that has been given the fewest I/O queues, on that node or, if it has none, anywhere. A queue
 * that is not yet connected counts as an I/O queue, as most become one. One that has moved counts where it
 * was placed. For a queue that will never move, a busy reactor counts as having several more.
 */
struct weft_poll_group *weft_placement_choose(int numa_node, bool is_for_life);
