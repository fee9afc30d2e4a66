/*
 * Queue pairs and listeners cannot pass to another process, so hosts must connect again. Linux waits for its
 * reconnect_delay after a lost connection, but not after a reset, and since 6.0 it resets a controller that
 * reports a persistent internal error. So after the commit the predecessor gives up its ports, waits until
 * the successor listens, reports that error, and stays for the hosts' last commands.
 *
 * It keeps the admin lock meanwhile, so that no timer can touch what is the successor's by now.
 */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "handover/channel.h"
#include "target/queue/admin_request.h"
#include "target/rdma/connection.h"
#include "target/rdma/rdma.h"
#include "target/subsystem/ctrlr.h"
#include "util/log.h"

#define RETRY_NS WEFT_NS_PER_MS
#define LISTEN_NS (2 * WEFT_NS_PER_SEC)
#define SILENCE_NS (2 * WEFT_NS_PER_SEC) /* by the hosts, who then have ignored the error */
#define FAREWELL_NS (6 * WEFT_NS_PER_SEC)

/* The result of an Asynchronous Event Request: its type, which is 0 for an error, its kind and its log. */
enum {
	PERSISTENT_INTERNAL_ERROR = 0x03 << 8 | WEFT_NVME_LOG_ERROR << 16
};

static struct {
	int listening; /* an eventfd, which the successor writes once it has the ports */
	struct weft_timer retry;
	unsigned resetting; /* controllers whose admin queues are still connected */
} farewell = { -1 };

static struct weft_rdma_target *find_target(void)
{
	const struct weft_transport *transport = weft_transport_get(WEFT_TRTYPE_RDMA);

	return transport ? transport->state : NULL;
}

static void close_signal(void)
{
	if (farewell.listening >= 0)
		close(farewell.listening);
	farewell.listening = -1;
}

/* ---- The devices' counters, which go to the reactors that there are ---- */

#define COUNTER(name, member) WEFT_NOTE_MEMBER(NUMBER, name, struct weft_device_stats, member)

static const struct weft_note_member counter_members[] = {
	COUNTER("polls", polls),
	COUNTER("idle_polls", idle_polls),
	COUNTER("completions", completions),
	COUNTER("requests", requests),
	COUNTER("request_latency_ns", request_latency_ns),
	COUNTER("delayed_reads", delayed_reads),
	COUNTER("delayed_writes", delayed_writes),
	COUNTER("delayed_sends", delayed_sends),
	COUNTER("send_work_requests", send_work_requests),
	COUNTER("send_doorbells", send_doorbells),
	COUNTER("receive_work_requests", receive_work_requests),
	COUNTER("receive_doorbells", receive_doorbells),
	{ 0 },
};

static void pack_device(const struct weft_device_stats *stats, void *out)
{
	weft_note_begin(out, "device");
	weft_note_put_text(out, "name", stats->name);
	weft_note_put_members(out, counter_members, stats);
	weft_note_end(out);
}

static void pack(struct weft_parcel *out)
{
	for (unsigned i = 0; i < weft_reactor_count() && find_target(); i++) {
		weft_note_begin(out, "poll_group");
		weft_transport_visit_devices(WEFT_TRTYPE_RDMA, i, pack_device, out);
		weft_note_end(out);
	}
}

static void add_counts(struct weft_rdma_counters *counters, struct weft_note note)
{
	struct weft_device_stats stats;

	weft_note_get_members(note, counter_members, &stats);
	weft_counter_add(&counters->polls, stats.polls);
	weft_counter_add(&counters->idle_polls, stats.idle_polls);
	weft_counter_add(&counters->completions, stats.completions);
	weft_counter_add(&counters->requests, stats.requests);
	weft_counter_add(&counters->request_latency_ns, stats.request_latency_ns);
	weft_counter_add(&counters->delayed_reads, stats.delayed_reads);
	weft_counter_add(&counters->delayed_writes, stats.delayed_writes);
	weft_counter_add(&counters->delayed_sends, stats.delayed_sends);
	weft_counter_add(&counters->sends.work_requests, stats.send_work_requests);
	weft_counter_add(&counters->sends.doorbells, stats.send_doorbells);
	weft_counter_add(&counters->receives.work_requests, stats.receive_work_requests);
	weft_counter_add(&counters->receives.doorbells, stats.receive_doorbells);
}

static struct weft_rdma_adapter *find_adapter(const char *name)
{
	const struct weft_rdma_target *target = find_target();

	if (!target)
		return NULL;
	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link) {
		if (strcmp(adapter->context->device->name, name) == 0)
			return adapter;
	}
	return NULL;
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	unsigned index = 0;

	weft_note_for_each(group, state, "poll_group") {
		weft_note_for_each(device, group, "device") {
			struct weft_rdma_adapter *adapter = find_adapter(weft_note_text(device, "name"));

			if (adapter && adapter->state == WEFT_RDMA_READY)
				add_counts(&adapter->channels[index % weft_reactor_count()].counters, device);
		}
		index++;
	}
	return 0;
}

/* ---- In the predecessor ---- */

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	const struct weft_rdma_target *target = find_target();

	if (!target)
		return 0;
	close_signal();
	farewell.listening = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (farewell.listening < 0)
		return weft_fail(error, -errno, "cannot make a descriptor for the handover: %s",
				 strerror(errno));
	weft_note_put_descriptor(out, "listening", farewell.listening);
	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link) {
		if (adapter->state != WEFT_RDMA_READY)
			continue;
		weft_note_begin(out, "open_device");
		weft_note_put_text(out, "name", adapter->context->device->name);
		weft_note_end(out);
	}
	return 0;
}

static void pause_ports(void)
{
	if (find_target())
		find_target()->is_paused = true;
}

static void resume(void)
{
	struct weft_rdma_target *target = find_target();

	close_signal();
	if (target && target->is_paused) {
		target->is_paused = false;
		weft_rdma_ports_retry(target);
	}
}

static void note_departure(struct weft_rdma_cm_handler *handler, const struct rdma_cm_event *event)
{
	struct weft_rdma_connection *connection = weft_container_of(handler, struct weft_rdma_connection, cm);

	if (event->event == RDMA_CM_EVENT_ESTABLISHED || connection->loss_reported)
		return;
	connection->loss_reported = true;
	farewell.resetting -= connection->is_told_to_reset;
}

static void dismiss(struct weft_queue *queue)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);
	const struct weft_queue_binding *binding = &queue->admin.binding;

	if (!binding->ctrlr)
		return;
	if (!binding->ctrlr->events.request_count) {
		rdma_disconnect(connection->offer.id);
	} else if (binding->qid == 0) {
		struct weft_request *request = binding->ctrlr->events.requests[0];

		connection->is_told_to_reset = true;
		farewell.resetting++;
		weft_reactor_post(queue->reactor, &connection->reset_msg, weft_rdma_await_reset);
		request->result = PERSISTENT_INTERNAL_ERROR;
		weft_admin_finish(request, WEFT_NVME_SUCCESS);
	}
}

static void await_resets(struct weft_rdma_target *target)
{
	uint64_t end_ns = weft_system_clock_ns() + FAREWELL_NS;

	while (farewell.resetting && weft_system_clock_ns() < end_ns &&
	       weft_await_descriptor(target->cm_watch.fd, POLLIN,
				     WEFT_MIN(weft_system_clock_ns() + SILENCE_NS, end_ns)))
		target->cm_watch.ready(&target->cm_watch, WEFT_WATCH_READ);
}

static void release(void)
{
	struct weft_rdma_target *target = find_target();
	unsigned queues = 0;

	if (!target)
		return;
	weft_rdma_ports_give_up(target);
	for (struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));)
		queues += queue->transport == target->transport;
	if (!queues)
		return;
	weft_await_descriptor(farewell.listening, POLLIN, weft_system_clock_ns() + LISTEN_NS);
	for (struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));) {
		if (queue->transport != target->transport)
			continue;
		weft_rdma_connection_of(queue)->cm.handle = note_departure;
		dismiss(queue);
	}

	unsigned told = farewell.resetting;

	await_resets(target);
	weft_log(WEFT_LOG_NOTICE,
		 "closed %u RDMA queues, whose hosts must connect again; of %u controllers that were told to "
		 "reset, %u did",
		 queues, told, told - farewell.resetting);
}

/* ---- In the successor ---- */

static bool are_all_opened(void *arg)
{
	const struct weft_rdma_target *target = arg;

	weft_list_for_each(adapter, &target->adapters, struct weft_rdma_adapter, link) {
		if (adapter->state == WEFT_RDMA_OPENING)
			return false;
	}
	return true;
}

/* A wildcard's hosts may use any device, and should not have to wait for it to be opened. */
static int prepare(struct weft_note description, struct weft_error *error)
{
	if (!find_target())
		return 0;
	farewell.listening = weft_note_take_descriptor(description, "listening");
	weft_note_for_each(device, description, "open_device") {
		struct weft_rdma_adapter *adapter = find_adapter(weft_note_text(device, "name"));

		if (adapter && adapter->state == WEFT_RDMA_IDLE)
			weft_rdma_adapter_open(adapter);
	}
	weft_admin_wait(are_all_opened, find_target(), WEFT_RDMA_WAIT_MS);
	weft_note_for_each(device, description, "open_device") {
		const char *name = weft_note_text(device, "name");
		const struct weft_rdma_adapter *adapter = find_adapter(name);

		if (!adapter || adapter->state != WEFT_RDMA_READY)
			return weft_fail(error, -ENODEV, "RDMA device %.64s cannot be opened again: %s", name,
					 adapter && adapter->state == WEFT_RDMA_UNUSABLE
						 ? adapter->error.text
						 : "it does not answer");
	}
	return 0;
}

static void stop_retrying(void)
{
	weft_timer_stop(weft_admin_reactor(), &farewell.retry);
	if (farewell.listening >= 0)
		eventfd_write(farewell.listening, 1);
	close_signal();
}

/* A port that is down for another reason is left to the scans. */
static void retry(struct weft_timer *timer)
{
	if (weft_rdma_ports_take_over(find_target()))
		stop_retrying();
	else
		weft_timer_start(weft_admin_reactor(), timer, RETRY_NS, retry);
}

static void wake(void)
{
	if (find_target())
		weft_timer_start(weft_admin_reactor(), &farewell.retry, 0, retry);
}

static void follow(void)
{
	if (!find_target())
		return;
	weft_rdma_ports_take_over(find_target());
	stop_retrying();
}

const struct weft_handover_part weft_rdma_handover = {
	.name = "rdma",
	.describe = describe,
	.pause = pause_ports,
	.pack = pack,
	.resume = resume,
	.release = release,
	.prepare = prepare,
	.unpack = unpack,
	.wake = wake,
	.follow = follow,
};
