/* The target as a whole: joining its folders, starting and stopping. */
#include <errno.h>

#include "env/nic.h"
#include "target/admin/admin.h"
#include "target/admin/auth.h"
#include "target/balance/balancer.h"
#include "target/balance/relocation.h"
#include "target/dry_run.h"
#include "target/handover/park.h"
#include "target/io/fused.h"
#include "target/io/held.h"
#include "target/io/memory.h"
#include "target/io/ordering.h"
#include "target/io/rate_limit.h"
#include "target/queue/placement.h"
#include "target/rdma/rdma.h"
#include "target/subsystem/discovery.h"
#include "target/subsystem/io_stats.h"
#include "target/subsystem/nsid_history.h"
#include "target/subsystem/queues.h"
#include "target/tcp/tcp.h"

static const struct weft_upcalls upcalls = {
	.waits = {
		[WEFT_WAIT_RATE_LIMIT] = { "a rate limit", weft_rate_limit_cancel },
		[WEFT_WAIT_BUFFER] = { "a buffer", weft_backlog_cancel },
		[WEFT_WAIT_RESERVE] = { "a reserve buffer", weft_backlog_cancel },
		[WEFT_WAIT_HOST_DATA] = { "the host's data", NULL },
		[WEFT_WAIT_PARTNER] = { "a fused partner", weft_fused_cancel },
		[WEFT_WAIT_RANGE_LOCK] = { "an overlapping write", weft_ordering_cancel },
		[WEFT_WAIT_BDEV] = { "a bdev", weft_ordering_abandon },
		[WEFT_WAIT_RESUME] = { "its queue to resume", weft_request_end_cancelled },
		[WEFT_WAIT_ADMIN] = { "the admin reactor", NULL },
		[WEFT_WAIT_SEND] = { "the host to take a response", weft_request_recall_direct },
		[WEFT_WAIT_EVENT] = { "an event", weft_events_cancel },
		[WEFT_WAIT_CONNECT] = { "an old queue to close", weft_connect_cancel },
		[WEFT_WAIT_RESERVATION] = { "another reservation command", weft_reservation_cancel },
		[WEFT_WAIT_NAMESPACE] = { "a namespace that is late", weft_held_cancel },
		[WEFT_WAIT_WORKER] = { "a worker", NULL },
		[WEFT_WAIT_BARRIER] = { "preempted commands", NULL },
		[WEFT_WAIT_GATEWAYS] = { "the Ceph cluster or another gateway", NULL },
	},
	.take_buffers = weft_request_take_buffers,
	.execute_admin = weft_admin_execute,
	.note_failure_in_pair = weft_fused_note_failure,
	.abandon_open_pair = weft_fused_abandon,
	.adopt_inherited = weft_queue_adopt_inherited,
	.on_closing = weft_queue_on_closing,
	.on_drained = weft_queue_on_drained,
	.retry_connect = weft_connect_retry,
	.end_authentication = weft_auth_end,
	.on_load = weft_balancer_wake,
	.pin_queue = weft_relocation_pin,
	.pin_queues = weft_relocations_pin,
	.forget_queue = weft_relocation_forget,
};

static void set_context(const struct weft_target_opts *opts)
{
	weft_context = (struct weft_context){ .opts = *opts, .upcalls = &upcalls };
	if (!opts->max_subsystems || opts->max_subsystems > WEFT_SUBSYSTEMS_MAX)
		weft_context.opts.max_subsystems = WEFT_SUBSYSTEMS_MAX;
	weft_context.transports[WEFT_TRTYPE_TCP] =
		opts->dry_run ? &weft_dry_run_transport_ops : &weft_tcp_transport_ops;
#ifdef WEFT_WITH_RDMA
	weft_context.transports[WEFT_TRTYPE_RDMA] =
		opts->dry_run ? &weft_dry_run_transport_ops : &weft_rdma_transport_ops;
#endif
}

int weft_target_start(const struct weft_target_opts *opts, struct weft_error *error)
{
	int status = weft_poll_groups_create(error);

	if (status)
		return status;
	set_context(opts);
	status = weft_discovery_create(true, error);
	if (status) {
		weft_poll_groups_destroy();
		return status;
	}
	weft_placement_start(WEFT_NIC_DIRECTORY);
	weft_balancer_start();
	return 0;
}

static bool all_gone(void *arg)
{
	return weft_subsystems_all_gone() && weft_queues_all_gone() && !weft_placement_is_busy() &&
	       weft_relocations_are_over();
}

int weft_target_stop(uint64_t timeout_ms, struct weft_error *error)
{
	weft_balancer_stop();
	/* Every queue came through a listener, so this evicts them all. */
	while (weft_subsystem_next(NULL))
		weft_subsystem_retire(weft_subsystem_next(NULL), "the target is stopping");
	weft_referrals_clear();
	if (!weft_admin_wait(all_gone, NULL, timeout_ms))
		return weft_fail(error, -ETIMEDOUT,
				 "a bdev has not finished its I/O; check the storage under it");
	weft_reactors_sync();
	if (!weft_transports_destroy())
		return weft_fail(error, -ETIMEDOUT,
				 "an RDMA device does not answer; look in the kernel's log");
	weft_held_stop();
	weft_io_stats_stop();
	weft_host_stats_clear();
	weft_refusals_clear();
	weft_nsid_histories_clear();
	weft_placement_stop();
	weft_poll_groups_destroy();
	return 0;
}
