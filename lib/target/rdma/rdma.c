/* The transport as a whole: its start and stop, connection manager events, and statistics. */
#include "target/rdma/rdma.h"

#include <errno.h>

#include "target/rdma/connection.h"
#include "weft/spec/identify.h"

enum {
	CM_EVENTS_PER_TURN = 64
};

static void read_cm_events(struct weft_watch *watch, unsigned events)
{
	struct weft_rdma_target *target = weft_container_of(watch, struct weft_rdma_target, cm_watch);
	struct rdma_cm_event *received;

	for (int i = 0; i < CM_EVENTS_PER_TURN && rdma_get_cm_event(target->cm_channel, &received) == 0;
	     i++) {
		/* An ID cannot be destroyed until its events are acknowledged, so handlers get a copy. */
		struct weft_rdma_cm_handler *handler = received->id->context;
		struct weft_rdma_connect_request private_data = { 0 };
		struct rdma_cm_event event = *received;

		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST && event.param.conn.private_data)
			memcpy(&private_data, event.param.conn.private_data,
			       WEFT_MIN(event.param.conn.private_data_len, sizeof(private_data)));
		event.param.conn.private_data = &private_data;
		rdma_ack_cm_event(received);
		if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL)
			weft_rdma_scan(target);
		if (handler)
			handler->handle(handler, &event);
	}
}

static int open_cm_channel(struct weft_rdma_target *target, struct weft_error *error)
{
	target->cm_channel = rdma_create_event_channel();
	if (!target->cm_channel)
		return weft_fail(error, -(errno ?: EIO),
				 "cannot open /dev/infiniband/rdma_cm: %s; `modprobe rdma_ucm` makes it, and "
				 "this user must be able to write it",
				 strerror(errno));
	target->cm_watch = (struct weft_watch){ target->cm_channel->fd, read_cm_events };

	int status = weft_set_nonblocking(target->cm_watch.fd);

	if (status == 0)
		status = weft_waitset_add(weft_reactor_waitset(weft_admin_reactor()), &target->cm_watch,
					  WEFT_WATCH_READ);
	return status ? weft_fail(error, status, "cannot watch for RDMA connections: %s", strerror(-status))
		      : 0;
}

static bool is_closed(void *arg)
{
	const struct weft_rdma_target *target = arg;

	return !target->scanning && !target->waiting_calls && weft_list_empty(&target->adapters);
}

static bool rdma_destroy(struct weft_transport *transport)
{
	struct weft_rdma_target *target = transport->state;

	target->stopping = true;
	weft_timer_stop(weft_admin_reactor(), &target->scan_timer);
	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link)
		weft_rdma_adapter_retire(adapter);
	if (!weft_admin_wait(is_closed, target, WEFT_RDMA_WAIT_MS))
		return false;
	if (target->cm_channel) {
		weft_waitset_remove(weft_reactor_waitset(weft_admin_reactor()), &target->cm_watch);
		rdma_destroy_event_channel(target->cm_channel);
	}
	free(target);
	return true;
}

static int find_adapters(struct weft_rdma_target *target, struct weft_error *error)
{
	if (weft_rdma_scan_and_wait(target, error))
		return error->code;
	if (!weft_list_empty(&target->adapters))
		return 0;
	if (target->lost.code)
		return weft_fail(error, target->lost.code, "%s", target->lost.text);
	return weft_fail(
		error, -ENODEV,
		"there is no RDMA device that this user can open; `ibv_devices` should list one. Load the "
		"adapter's driver and ib_uverbs and install ibverbs-providers, or try Soft-RoCE with "
		"`rdma link add rxe0 type rxe netdev INTERFACE`");
}

static int rdma_create(struct weft_transport *transport, struct weft_error *error)
{
	const struct weft_transport_opts *opts = &transport->opts;
	const struct weft_option_range ranges[] = {
		{ "max_srq_depth", opts->rdma.max_srq_depth, !opts->rdma.no_srq, WEFT_SRQ_DEPTH_MAX },
		{ "num_cqe", opts->rdma.num_cqe, 1, INT32_MAX },
		{ "acceptor_backlog", opts->rdma.acceptor_backlog, 1, INT32_MAX },
	};

	if (weft_check_option_ranges(ranges, WEFT_COUNT_OF(ranges), error))
		return error->code;

	struct weft_rdma_target *target = transport->state = calloc(1, sizeof(*target));

	if (!target)
		return weft_fail(error, -ENOMEM, "no memory for the RDMA transport");
	target->transport = transport;
	weft_work_queue_init(&target->scan_queue, 1);
	weft_list_init(&target->ports);
	weft_list_init(&target->adapters);
	return find_adapters(target, error) ?: open_cm_channel(target, error);
}

static void rdma_visit_devices(const struct weft_transport *transport, unsigned reactor_index,
			       void (*visit)(const struct weft_device_stats *stats, void *arg), void *arg)
{
	static const struct weft_rdma_counters unused;
	const struct weft_rdma_target *target = transport->state;

	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link) {
		if (adapter->state != WEFT_RDMA_READY && adapter->state != WEFT_RDMA_IDLE)
			continue;

		const struct weft_rdma_counters *counters =
			adapter->state == WEFT_RDMA_READY ? &adapter->channels[reactor_index].counters
							  : &unused;
		const struct weft_device_stats stats = {
			.name = adapter->context->device->name,
			.polls = weft_counter_get(&counters->polls),
			.idle_polls = weft_counter_get(&counters->idle_polls),
			.completions = weft_counter_get(&counters->completions),
			.requests = weft_counter_get(&counters->requests),
			.request_latency_ns = weft_counter_get(&counters->request_latency_ns),
			.delayed_reads = weft_counter_get(&counters->delayed_reads),
			.delayed_writes = weft_counter_get(&counters->delayed_writes),
			.delayed_sends = weft_counter_get(&counters->delayed_sends),
			.send_work_requests = weft_counter_get(&counters->sends.work_requests),
			.send_doorbells = weft_counter_get(&counters->sends.doorbells),
			.receive_work_requests = weft_counter_get(&counters->receives.work_requests),
			.receive_doorbells = weft_counter_get(&counters->receives.doorbells),
		};

		visit(&stats, arg);
	}
}

const struct weft_transport_ops weft_rdma_transport_ops = {
	.request_size = sizeof(struct weft_rdma_request),
	.sgl_support = WEFT_NVME_SGLS_KEYED,
	.max_sgl_descriptors = WEFT_RDMA_DESCRIPTORS_MAX,
	.create = rdma_create,
	.destroy = rdma_destroy,
	.prepare = weft_rdma_prepare,
	.listen = weft_rdma_listen,
	.stop_listening = weft_rdma_stop_listening,
	.visit_devices = rdma_visit_devices,
	.adopt = weft_rdma_adopt,
	.stop_input = weft_rdma_stop_input,
	.disconnect = weft_rdma_disconnect,
	.free = weft_rdma_free,
	.parse_sgl = weft_rdma_parse_sgl,
	.release_capsule = weft_rdma_release_capsule,
	.fetch_data = weft_rdma_fetch_data,
	.respond = weft_rdma_respond,
	.owed = weft_rdma_owed,
	.park = weft_rdma_park,
	.unparked_waits = weft_rdma_unparked_waits,
	.resume = weft_rdma_resume,
};
