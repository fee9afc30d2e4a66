/* The methods behind `rpc.py top` and the figures of `rpc.py status`. */
#include "mgmt/bdev/qos.h"
#include "mgmt/metrics/snapshot.h"
#include "mgmt/nvmf/nvmf.h"
#include "mgmt/system/reactors.h"
#include "rpc/write.h"

static void put_traffic(struct weft_buffer *out, const struct weft_traffic *traffic)
{
	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		weft_json_begin_object(out, weft_traffic_op_name(op));
		weft_json_put_uint(out, "commands", traffic->op[op].commands);
		if (op == WEFT_TRAFFIC_READ || op == WEFT_TRAFFIC_WRITE)
			weft_json_put_uint(out, "bytes", traffic->op[op].bytes);
		weft_json_put_uint(out, "latency_ns", traffic->op[op].latency_ns);
		weft_json_end_object(out);
	}
	weft_json_begin_object(out, "errors");
	for (enum weft_traffic_error error = 0; error < WEFT_TRAFFIC_ERRORS; error++)
		weft_json_put_uint(out, weft_traffic_error_name(error), traffic->errors[error]);
	weft_json_end_object(out);
}

static void put_reactor(struct weft_buffer *out, const void *item)
{
	const struct weft_reactor_figures *reactor = item;

	weft_put_thread_name(out, "thread", reactor->index);
	weft_json_put_int(out, "cpu", reactor->info.cpu);
	weft_json_put_uint(out, "busy_ns", reactor->info.busy_ns);
	weft_json_put_uint(out, "commands", reactor->group.completed_io);
	weft_json_put_uint(out, "io_queues", reactor->group.current_io_queues);
	weft_json_put_uint(out, "buffers_in_use", reactor->group.buffers_in_use);
	weft_json_put_uint(out, "waiting_for_buffer", reactor->group.waiting_for_buffer);
}

static void put_queue(struct weft_buffer *out, const void *item)
{
	const struct weft_queue_figures *queue = item;

	weft_json_put_string(out, "subnqn", queue->subnqn);
	weft_json_put_string(out, "hostnqn", queue->hostnqn);
	weft_json_put_uint(out, "cntlid", queue->cntlid);
	weft_json_put_uint(out, "qid", queue->qid);
	weft_put_thread_name(out, "thread", queue->reactor_index);
	weft_json_put_uint(out, "commands", queue->commands);
	weft_json_put_uint(out, "bytes", queue->bytes);
}

static void put_host(struct weft_buffer *out, const void *item)
{
	const struct weft_host_traffic *host = item;

	weft_json_put_string(out, "hostnqn", host->nqn);
	weft_json_put_uint(out, "io_queues", host->io_queues);
	put_traffic(out, &host->traffic);
}

static void put_namespace(struct weft_buffer *out, const void *item)
{
	const struct weft_ns_figures *ns = item;

	weft_json_put_string(out, "subnqn", ns->subnqn);
	weft_json_put_uint(out, "nsid", ns->nsid);
	weft_json_put_string(out, "bdev_name", ns->bdev);
	if (ns->alias[0])
		weft_json_put_string(out, "bdev_alias", ns->alias);
	weft_json_put_uint(out, "pending", ns->io.pending);
	put_traffic(out, &ns->io.traffic);
}

static void put_store(struct weft_buffer *out, const void *item)
{
	const struct weft_store_figures *store = item;

	weft_json_put_string(out, "name", store->name);
	weft_json_put_string(out, "uuid", store->uuid);
	weft_json_put_uint(out, "size_bytes", store->size_bytes);
	weft_json_put_uint(out, "free_bytes", store->free_bytes);
	weft_json_put_uint(out, "written_bytes", store->written_bytes);
	weft_json_put_uint(out, "reserved_bytes", store->reserved_bytes);
	weft_json_put_uint(out, "provisioned_bytes", store->provisioned_bytes);
	weft_json_put_uint(out, "refused_writes", store->refused_writes);
	weft_json_put_uint(out, "damaged_volumes", store->damaged_volumes);
}

static void put_part(struct weft_buffer *out, const char *key, const struct weft_snapshot *snapshot,
		     enum weft_snapshot_part part,
		     void (*put_item)(struct weft_buffer *out, const void *item))
{
	const void *item;

	weft_json_begin_array(out, key);
	for (size_t i = 0; (item = weft_snapshot_item(snapshot, part, i)); i++) {
		weft_json_begin_object(out, NULL);
		put_item(out, item);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

/* The answer is written without the admin lock. */
static int answer(struct weft_rpc_call *call,
		  int (*take)(struct weft_snapshot *snapshot, struct weft_error *error),
		  void (*put)(struct weft_buffer *out, const struct weft_snapshot *snapshot))
{
	struct weft_snapshot snapshot;
	int status = take(&snapshot, &call->error);

	weft_admin_unlock();
	if (status == 0)
		put(&call->result, &snapshot);
	weft_snapshot_clear(&snapshot);
	weft_admin_lock();
	return status;
}

static void put_all_traffic(struct weft_buffer *out, const struct weft_snapshot *snapshot)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "now_ns", snapshot->taken_ns);
	put_part(out, "reactors", snapshot, WEFT_SNAPSHOT_REACTORS, put_reactor);
	put_part(out, "hosts", snapshot, WEFT_SNAPSHOT_HOSTS, put_host);
	put_part(out, "queues", snapshot, WEFT_SNAPSHOT_QUEUES, put_queue);
	put_part(out, "namespaces", snapshot, WEFT_SNAPSHOT_NAMESPACES, put_namespace);
	put_part(out, "stores", snapshot, WEFT_SNAPSHOT_STORES, put_store);
	weft_json_end_object(out);
}

int weft_handle_nvmf_get_traffic(struct weft_rpc_call *call)
{
	return answer(call, weft_snapshot_take_with_queues, put_all_traffic);
}

static void put_file(struct weft_buffer *out, const void *item)
{
	const struct weft_file_usage *file = item;

	weft_json_put_string(out, "bdev_name", file->bdev);
	weft_json_put_string(out, "mountpoint", file->mountpoint);
	weft_json_put_uint(out, "size_bytes", file->size_bytes);
	weft_json_put_uint(out, "allocated_bytes", file->allocated_bytes);
	weft_json_put_uint(out, "needed_bytes", file->needed_bytes);
}

static void put_file_system(struct weft_buffer *out, const void *item)
{
	const struct weft_file_system_usage *system = item;

	weft_json_put_string(out, "mountpoint", system->mountpoint);
	weft_json_put_string(out, "device", system->device);
	if (system->size_bytes) {
		weft_json_put_uint(out, "size_bytes", system->size_bytes);
		weft_json_put_uint(out, "available_bytes", system->available_bytes);
	}
	weft_json_put_uint(out, "needed_bytes", system->needed_bytes);
	weft_json_put_uint(out, "age_ns", system->age_ns);
}

static void put_space(struct weft_buffer *out, const struct weft_snapshot *snapshot)
{
	weft_json_begin_object(out, NULL);
	put_part(out, "files", snapshot, WEFT_SNAPSHOT_FILES, put_file);
	put_part(out, "file_systems", snapshot, WEFT_SNAPSHOT_FILE_SYSTEMS, put_file_system);
	weft_json_end_object(out);
}

int weft_handle_bdev_get_file_space(struct weft_rpc_call *call)
{
	return answer(call, weft_snapshot_take_space, put_space);
}

static void put_limit(struct weft_buffer *out, const void *item)
{
	const struct weft_limit_figures *limit = item;

	if (limit->bdev[0]) {
		weft_json_put_string(out, "bdev_name", limit->bdev);
	} else {
		weft_json_put_string(out, "subnqn", limit->subnqn);
		weft_json_put_string(out, "hostnqn", limit->hostnqn);
	}
	weft_qos_put(out, &limit->stats.limits);
	weft_json_put_uint(out, "waiting", limit->stats.waiting);
	weft_json_put_uint(out, "held", limit->stats.held);
	weft_json_put_uint(out, "held_ns", limit->stats.held_ns);
}

static void put_limits(struct weft_buffer *out, const struct weft_snapshot *snapshot)
{
	put_part(out, NULL, snapshot, WEFT_SNAPSHOT_LIMITS, put_limit);
}

int weft_handle_nvmf_get_qos_stats(struct weft_rpc_call *call)
{
	return answer(call, weft_snapshot_take_limits, put_limits);
}

static void put_refusal(struct weft_buffer *out, const struct weft_refusal *refusal)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "cause", weft_refusal_cause_name(refusal->cause));
	weft_json_put_string(out, "reason", refusal->reason);
	weft_nvmf_put_address(out, "listen_address", &refusal->listen_address);
	if (refusal->peer_address.ip.any.sa_family != AF_UNSPEC)
		weft_nvmf_put_address(out, "peer_address", &refusal->peer_address);
	if (refusal->hostnqn[0])
		weft_json_put_string(out, "hostnqn", refusal->hostnqn);
	if (refusal->subnqn[0])
		weft_json_put_string(out, "subnqn", refusal->subnqn);
	weft_json_put_uint(out, "count", refusal->count);
	weft_json_put_int(out, "first_time", refusal->first_time);
	weft_json_put_int(out, "last_time", refusal->last_time);
	weft_json_end_object(out);
}

int weft_handle_nvmf_get_refusals(struct weft_rpc_call *call)
{
	weft_json_begin_array(&call->result, NULL);
	for (unsigned i = 0; weft_refusal_at(i); i++)
		put_refusal(&call->result, weft_refusal_at(i));
	weft_json_end_array(&call->result);
	return 0;
}
