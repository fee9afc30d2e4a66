#include "target/subsystem/io_stats.h"

#include <errno.h>

#include "target/subsystem/ns.h"

struct weft_ns_counters {
	_Alignas(WEFT_CACHE_LINE) struct weft_traffic_counters traffic;
	struct weft_counter latencies[WEFT_TRAFFIC_OPS][WEFT_LATENCY_BUCKETS];
};

static void count_command(struct weft_traffic_op_counters *counters, uint64_t bytes, uint64_t latency_ns)
{
	weft_counter_add(&counters->commands, 1);
	weft_counter_add(&counters->bytes, bytes);
	weft_counter_add(&counters->latency_ns, latency_ns);
}

/* Returns the namespace's counters, or NULL if the command names none. */
static inline __attribute__((always_inline)) struct weft_ns_counters *
count(const struct weft_request *request, uint64_t bytes)
{
	struct weft_queue *queue = request->queue;
	unsigned reactor_index = weft_reactor_index(queue->reactor);
	uint64_t latency_ns = weft_reactor_now_ns(queue->reactor) - request->arrived_ns;
	size_t op = WEFT_MIN(request->cmd.opcode, WEFT_TRAFFIC_OTHER);
	const struct weft_ns *ns = weft_ns_find(queue->binding.subsystem, request->cmd.nsid);

	count_command(&queue->stats.traffic.op[op], bytes, latency_ns);
	if (weft_unlikely(!ns))
		return NULL;

	struct weft_ns_counters *counters = &ns->counters[reactor_index];

	count_command(&counters->traffic.op[op], bytes, latency_ns);
	weft_counter_add(&counters->latencies[op][weft_latency_bucket_of(latency_ns)], 1);
	return counters;
}

static WEFT_COLD void count_failure(const struct weft_request *request)
{
	struct weft_queue *queue = request->queue;

	/* One whose capsule arrived damaged is answered before `is_io` is set. */
	if (!request->is_io && (queue->state != WEFT_QUEUE_IO || request->cmd.opcode == WEFT_NVME_FABRICS))
		return;

	enum weft_traffic_error error = weft_traffic_error_of(request->status);
	struct weft_ns_counters *counters = count(request, 0);

	weft_counter_add(&queue->stats.traffic.errors[error], 1);
	if (counters)
		weft_counter_add(&counters->traffic.errors[error], 1);
}

static void count_answered(const struct weft_request *request)
{
	if (weft_unlikely(request->status != WEFT_NVME_SUCCESS))
		count_failure(request);
	else if (weft_likely(request->is_io))
		count(request, request->length);
}

static int make_counters(struct weft_ns *ns, struct weft_error *error)
{
	if (!ns->counters)
		ns->counters = weft_calloc_lines(weft_reactor_count() * sizeof(*ns->counters));
	return ns->counters ? 0 : weft_fail(error, -ENOMEM, "no memory for a namespace's counters");
}

int weft_io_stats_add_ns(struct weft_ns *ns, struct weft_error *error)
{
	return weft_request_observer.count ? make_counters(ns, error) : 0;
}

int weft_io_stats_start(struct weft_error *error)
{
	if (weft_request_observer.count)
		return 0;
	for (struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));) {
		for (struct weft_ns *ns = NULL; (ns = weft_ns_after(subsystem, ns ? ns->opts.nsid : 0));) {
			if (make_counters(ns, error))
				return error->code;
		}
	}
	/* Last, so that a reactor that sees it finds no namespace without counters. */
	weft_request_observer.count = count_answered;
	return 0;
}

void weft_io_stats_stop(void)
{
	weft_request_observer.count = NULL;
}

struct weft_ns_traffic weft_io_stats_read_ns(const struct weft_subsystem *subsystem, uint32_t nsid)
{
	const struct weft_ns *ns = weft_ns_find(subsystem, nsid);
	struct weft_ns_traffic sum = { 0 };

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct weft_ns_counters *counters = &ns->counters[i];

		weft_traffic_add(&sum.traffic, &counters->traffic);
		for (unsigned op = 0; op < WEFT_TRAFFIC_OPS; op++) {
			for (unsigned bucket = 0; bucket < WEFT_LATENCY_BUCKETS; bucket++)
				sum.latencies[op][bucket] +=
					weft_counter_get(&counters->latencies[op][bucket]);
		}
		sum.pending += weft_counter_get(&ns->channels[i].in_bdev);
	}
	return sum;
}

bool weft_io_stats_are_on(void)
{
	return weft_request_observer.count;
}

bool weft_io_stats_has_counted(const struct weft_ns *ns)
{
	for (unsigned i = 0; ns->counters && i < weft_reactor_count(); i++) {
		for (unsigned op = 0; op < WEFT_TRAFFIC_OPS; op++) {
			if (weft_counter_get(&ns->counters[i].traffic.op[op].commands))
				return true;
		}
	}
	return false;
}

void weft_io_stats_set_ns(struct weft_ns *ns, const struct weft_ns_traffic *counted)
{
	struct weft_ns_counters *first = ns->counters;

	for (unsigned op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		weft_counter_set(&first->traffic.op[op].commands, counted->traffic.op[op].commands);
		weft_counter_set(&first->traffic.op[op].bytes, counted->traffic.op[op].bytes);
		weft_counter_set(&first->traffic.op[op].latency_ns, counted->traffic.op[op].latency_ns);
		for (unsigned bucket = 0; bucket < WEFT_LATENCY_BUCKETS; bucket++)
			weft_counter_set(&first->latencies[op][bucket], counted->latencies[op][bucket]);
	}
	for (unsigned error = 0; error < WEFT_TRAFFIC_ERRORS; error++)
		weft_counter_set(&first->traffic.errors[error], counted->traffic.errors[error]);
}
