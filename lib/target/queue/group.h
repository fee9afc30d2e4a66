/* A poll group: what the target keeps on one I/O reactor, for all of its transports. */
#pragma once

#include "target/queue/backlog.h"
#include "target/target.h"
#include "util/counter.h"

struct weft_poll_group {
	/* The reactor's. */
	struct weft_counter requests_in_use, completed_io, pending_bdev_io;
	struct weft_counter buffer_waits[WEFT_TRTYPE_COUNT];
	struct weft_list queues;
	struct weft_reactor *reactor;
	struct weft_bufpool *io_pool;
	struct weft_bufpool *admin_pool; /* apart, so that Connect never waits behind I/O */
	struct weft_backlog backlog;
	struct weft_list barriers;
	struct weft_list watched_queues; /* for stalls */
	struct weft_timer stall_timer;

	/* The admin reactor's. */
	_Alignas(WEFT_CACHE_LINE) struct {
		uint64_t admin_queues, io_queues;
		uint64_t current_admin_queues, current_io_queues, current_unconnected_queues;
		int64_t queues_away;   /* those that were placed here and have left, less those that have come
					*/
		unsigned busy_percent; /* of late; 0 unless it is busy */
	} admin;
};

/* In admin context, from a control thread. */
int weft_poll_groups_create(struct weft_error *error);
void weft_poll_groups_destroy(void);

struct weft_poll_group *weft_poll_group_at(unsigned reactor_index);
