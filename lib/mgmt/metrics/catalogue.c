#include "mgmt/metrics/catalogue.h"

#include "mgmt/bdev/ceph.h"
#include "mgmt/bdev/raid_names.h"
#include "weft/version.h"

static void put(struct weft_samples *out, uint64_t value)
{
	weft_samples_put(out, "", weft_decimal(value));
}

static void put_by(struct weft_samples *out, const char *label, const char *label_value, uint64_t value)
{
	weft_samples_put_with(out, "", label, label_value, weft_decimal(value));
}

/* ---- The process ---- */

static void build_info(struct weft_samples *out, const void *item)
{
	put_by(out, "version", weft_version(), 1);
}

static void state_waiting(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_process_figures *)item)->saved_calls_waiting);
}

static void state_save_failing(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_process_figures *)item)->cannot_save);
}

static void connections_accepted(struct weft_samples *out, const void *item)
{
	const struct weft_process_figures *process = item;

	put_by(out, "kind", "admin", process->admin_connects);
	put_by(out, "kind", "io", process->io_connects);
}

static void connections_refused(struct weft_samples *out, const void *item)
{
	const struct weft_process_figures *process = item;

	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		size_t mark = weft_samples_push(out, "trtype", weft_trtype_name(trtype));

		for (enum weft_refusal_cause cause = 0; cause < WEFT_REFUSAL_CAUSES; cause++)
			put_by(out, "cause", weft_refusal_cause_name(cause),
			       process->refusals[trtype][cause]);
		weft_samples_pop(out, mark);
	}
}

static void queue_moves(struct weft_samples *out, const void *item)
{
	const struct weft_process_figures *process = item;

	put_by(out, "outcome", "moved", process->queue_moves.moved);
	put_by(out, "outcome", "abandoned", process->queue_moves.abandoned);
}

static void queue_moves_held(struct weft_samples *out, const void *item)
{
	weft_samples_put(
		out, "",
		weft_decimal_seconds(((const struct weft_process_figures *)item)->queue_moves.held_ns));
}

/* ---- Reactors ---- */

static void reactor_busy(struct weft_samples *out, const void *item)
{
	const struct weft_reactor_figures *reactor = item;

	weft_samples_push_uint(out, "cpu", (unsigned)reactor->info.cpu);
	weft_samples_put(out, "", weft_decimal_seconds(reactor->info.busy_ns));
}

static void reactor_connections(struct weft_samples *out, const void *item)
{
	const struct weft_reactor_figures *reactor = item;

	put_by(out, "kind", "admin", reactor->group.current_admin_queues);
	put_by(out, "kind", "io", reactor->group.current_io_queues);
	put_by(out, "kind", "connecting", reactor->group.current_unconnected_queues);
}

static void reactor_buffers(struct weft_samples *out, const void *item)
{
	const struct weft_buf_class_use *classes = ((const struct weft_reactor_figures *)item)->buffers;

	for (unsigned i = 0; i < WEFT_BUF_CLASSES; i++)
		put_by(out, "size", weft_decimal(classes[i].size_bytes).text, classes[i].count);
}

static void reactor_buffers_in_use(struct weft_samples *out, const void *item)
{
	const struct weft_buf_class_use *classes = ((const struct weft_reactor_figures *)item)->buffers;

	for (unsigned i = 0; i < WEFT_BUF_CLASSES; i++)
		put_by(out, "size", weft_decimal(classes[i].size_bytes).text, classes[i].in_use);
}

static void reactor_waiting(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_reactor_figures *)item)->group.waiting_for_buffer);
}

static void reactor_buffer_waits(struct weft_samples *out, const void *item)
{
	const struct weft_reactor_figures *reactor = item;
	uint64_t waits = 0;

	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++)
		waits += reactor->group.buffer_waits[trtype];
	put(out, waits);
}

/* ---- What namespaces and hosts have in common ---- */

static void put_commands(struct weft_samples *out, const struct weft_traffic *traffic)
{
	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++)
		put_by(out, "op", weft_traffic_op_name(op), traffic->op[op].commands);
}

static void put_bytes(struct weft_samples *out, const struct weft_traffic *traffic)
{
	for (enum weft_traffic_op op = WEFT_TRAFFIC_WRITE; op <= WEFT_TRAFFIC_READ; op++)
		put_by(out, "op", weft_traffic_op_name(op), traffic->op[op].bytes);
}

static void put_errors(struct weft_samples *out, const struct weft_traffic *traffic)
{
	for (enum weft_traffic_error error = 0; error < WEFT_TRAFFIC_ERRORS; error++)
		put_by(out, "cause", weft_traffic_error_name(error), traffic->errors[error]);
}

/* ---- Subsystems and namespaces ---- */

static void subsystem_controllers(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_subsystem_figures *)item)->controllers);
}

static void ns_info(struct weft_samples *out, const void *item)
{
	const struct weft_ns_figures *ns = item;
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&ns->uuid, uuid);
	weft_samples_push(out, "bdev", ns->bdev);
	if (ns->alias[0])
		weft_samples_push(out, "alias", ns->alias);
	put_by(out, "uuid", uuid, 1);
}

static void ns_size(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_ns_figures *)item)->size_bytes);
}

static void ns_pending(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_ns_figures *)item)->io.pending);
}

static void ns_commands(struct weft_samples *out, const void *item)
{
	put_commands(out, &((const struct weft_ns_figures *)item)->io.traffic);
}

static void ns_bytes(struct weft_samples *out, const void *item)
{
	put_bytes(out, &((const struct weft_ns_figures *)item)->io.traffic);
}

static void ns_errors(struct weft_samples *out, const void *item)
{
	put_errors(out, &((const struct weft_ns_figures *)item)->io.traffic);
}

/* The count comes from the buckets, so that it agrees with them even if a command was answered meanwhile. */
static void put_histogram(struct weft_samples *out, const uint64_t buckets[WEFT_LATENCY_BUCKETS],
			  uint64_t sum_ns)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < WEFT_LATENCY_BUCKETS; i++) {
		struct weft_decimal end = weft_decimal_seconds(weft_latency_bucket_end_ns(i));

		count += buckets[i];
		weft_samples_put_with(out, "_bucket", "le", i == WEFT_LATENCY_BUCKETS - 1 ? "+Inf" : end.text,
				      weft_decimal(count));
	}
	weft_samples_put(out, "_sum", weft_decimal_seconds(sum_ns));
	weft_samples_put(out, "_count", weft_decimal(count));
}

static void ns_latency(struct weft_samples *out, const void *item)
{
	const struct weft_ns_traffic *io = &((const struct weft_ns_figures *)item)->io;

	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		if (!io->traffic.op[op].commands)
			continue;

		size_t mark = weft_samples_push(out, "op", weft_traffic_op_name(op));

		put_histogram(out, io->latencies[op], io->traffic.op[op].latency_ns);
		weft_samples_pop(out, mark);
	}
}

/* ---- Hosts ---- */

static void host_io_queues(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_host_traffic *)item)->io_queues);
}

static void host_commands(struct weft_samples *out, const void *item)
{
	put_commands(out, &((const struct weft_host_traffic *)item)->traffic);
}

static void host_bytes(struct weft_samples *out, const void *item)
{
	put_bytes(out, &((const struct weft_host_traffic *)item)->traffic);
}

static void host_errors(struct weft_samples *out, const void *item)
{
	put_errors(out, &((const struct weft_host_traffic *)item)->traffic);
}

static void host_latency(struct weft_samples *out, const void *item)
{
	const struct weft_host_traffic *host = item;

	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++)
		weft_samples_put_with(out, "", "op", weft_traffic_op_name(op),
				      weft_decimal_seconds(host->traffic.op[op].latency_ns));
}

/* ---- Files and their file systems ---- */

static void file_size(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_file_usage *)item)->size_bytes);
}

static void file_allocated(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_file_usage *)item)->allocated_bytes);
}

static void file_needed(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_file_usage *)item)->needed_bytes);
}

static void file_system_size(struct weft_samples *out, const void *item)
{
	const struct weft_file_system_usage *system = item;

	if (system->size_bytes)
		put(out, system->size_bytes);
}

static void file_system_available(struct weft_samples *out, const void *item)
{
	const struct weft_file_system_usage *system = item;

	if (system->size_bytes)
		put(out, system->available_bytes);
}

static void file_system_needed(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_file_system_usage *)item)->needed_bytes);
}

static void file_system_age(struct weft_samples *out, const void *item)
{
	weft_samples_put(out, "",
			 weft_decimal_seconds(((const struct weft_file_system_usage *)item)->age_ns));
}

/* ---- Stores and volumes ---- */

static void store_info(struct weft_samples *out, const void *item)
{
	const struct weft_store_figures *store = item;

	weft_samples_push(out, "bdev", store->base);
	put_by(out, "uuid", store->uuid, 1);
}

static void store_size(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->size_bytes);
}

static void store_free(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->free_bytes);
}

static void store_written(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->written_bytes);
}

static void store_reserved(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->reserved_bytes);
}

static void store_provisioned(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->provisioned_bytes);
}

static void store_refused(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->refused_writes);
}

static void store_degraded(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->degraded_volumes);
}

static void store_damaged(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_store_figures *)item)->damaged_volumes);
}

static void store_volumes(struct weft_samples *out, const void *item)
{
	const struct weft_store_figures *store = item;

	put_by(out, "kind", "thin", store->thin_volumes);
	put_by(out, "kind", "thick", store->thick_volumes);
	put_by(out, "kind", "read_only", store->read_only_volumes);
}

static void volume_info(struct weft_samples *out, const void *item)
{
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&((const struct weft_volume_figures *)item)->uuid, uuid);
	put_by(out, "bdev", uuid, 1);
}

static void volume_size(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_volume_figures *)item)->size_bytes);
}

static void volume_written(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_volume_figures *)item)->written_bytes);
}

static void volume_damaged(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_volume_figures *)item)->is_damaged);
}

/* ---- Arrays and mirrors ---- */

static void array_state(struct weft_samples *out, const void *item)
{
	const struct weft_array_figures *array = item;

	weft_samples_push(out, "level", weft_raid_level_name(array->level));
	for (enum weft_array_state state = 0; state <= WEFT_ARRAY_OFFLINE; state++)
		put_by(out, "state", weft_array_state_name(state), array->state == state);
}

static const struct weft_mirror_report *report_of(const void *item)
{
	return &((const struct weft_mirror_figures *)item)->report;
}

static void mirror_wanted(struct weft_samples *out, const void *item)
{
	put(out, report_of(item)->slot_count);
}

static void mirror_in_sync(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_mirror_figures *)item)->bases_in_sync);
}

static void mirror_dirty(struct weft_samples *out, const void *item)
{
	put(out, report_of(item)->dirty_bytes);
}

static void mirror_copied(struct weft_samples *out, const void *item)
{
	put(out, report_of(item)->copied_bytes);
}

static void mirror_repaired(struct weft_samples *out, const void *item)
{
	put(out, report_of(item)->repaired_blocks);
}

static void mirror_progress(struct weft_samples *out, const void *item)
{
	const struct weft_mirror_report *report = report_of(item);

	if (report->job != WEFT_MIRROR_IDLE)
		weft_samples_put_with(out, "", "kind", weft_mirror_job_name(report->job),
				      weft_decimal_ratio(report->job_blocks_done, report->job_blocks));
}

static void mirror_time_left(struct weft_samples *out, const void *item)
{
	const struct weft_mirror_report *report = report_of(item);

	if (report->job != WEFT_MIRROR_IDLE && report->seconds_left >= 0)
		put_by(out, "kind", weft_mirror_job_name(report->job), (uint64_t)report->seconds_left);
}

static void mirror_stuck(struct weft_samples *out, const void *item)
{
	put(out, report_of(item)->is_stuck);
}

static void mirror_findings(struct weft_samples *out, const void *item)
{
	put_by(out, "finding", "differing", report_of(item)->differing_blocks);
	put_by(out, "finding", "unreadable", report_of(item)->unreadable_blocks);
}

static void slot_info(struct weft_samples *out, const void *item)
{
	const struct weft_slot_figures *slot = item;

	if (slot->bdev[0])
		weft_samples_push(out, "bdev", slot->bdev);
	put_by(out, "state", weft_mirror_role_name(slot->role), 1);
}

static void slot_put_outs(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_slot_figures *)item)->times_put_out);
}

static void slot_read_errors(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_slot_figures *)item)->read_errors);
}

/* ---- Moves ---- */

static void moves_ended(struct weft_samples *out, const void *item)
{
	const uint64_t *ended = ((const struct weft_process_figures *)item)->moves_ended;

	put_by(out, "outcome", "completed", ended[WEFT_MOVE_COMPLETED]);
	put_by(out, "outcome", "cancelled", ended[WEFT_MOVE_CANCELLED]);
	put_by(out, "outcome", "failed", ended[WEFT_MOVE_FAILED]);
	put_by(out, "outcome", "interrupted", ended[WEFT_MOVE_INTERRUPTED]);
}

static void move_progress(struct weft_samples *out, const void *item)
{
	const struct weft_move_figures *move = item;

	weft_samples_put(out, "", weft_decimal_ratio(move->done_bytes, move->total_bytes));
}

static void move_time_left(struct weft_samples *out, const void *item)
{
	const struct weft_move_figures *move = item;

	if (move->seconds_left >= 0)
		put(out, (uint64_t)move->seconds_left);
}

/* ---- Rate limits ---- */

static void limit_commands(struct weft_samples *out, const void *item)
{
	const uint64_t *rates = ((const struct weft_limit_figures *)item)->stats.limits.per_second;

	if (rates[WEFT_RATE_IOS])
		put(out, rates[WEFT_RATE_IOS]);
}

static void limit_bytes(struct weft_samples *out, const void *item)
{
	static const char *const ops[WEFT_RATES] = {
		[WEFT_RATE_MIB] = "both", [WEFT_RATE_READ_MIB] = "read", [WEFT_RATE_WRITE_MIB] = "write"
	};
	const uint64_t *rates = ((const struct weft_limit_figures *)item)->stats.limits.per_second;

	for (enum weft_rate rate = WEFT_RATE_MIB; rate < WEFT_RATES; rate++) {
		if (rates[rate])
			put_by(out, "op", ops[rate], WEFT_MIN(rates[rate], UINT64_MAX >> 20) << 20);
	}
}

static void limit_waiting(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_limit_figures *)item)->stats.waiting);
}

static void limit_held(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_limit_figures *)item)->stats.held);
}

static void limit_held_time(struct weft_samples *out, const void *item)
{
	weft_samples_put(out, "",
			 weft_decimal_seconds(((const struct weft_limit_figures *)item)->stats.held_ns));
}

/* ---- Ceph images and their gateways ---- */

static void image_info(struct weft_samples *out, const void *item)
{
	const struct weft_image_figures *image = item;

	weft_samples_push(out, "pool", image->pool);
	put_by(out, "image", image->image, 1);
}

static void image_gateways(struct weft_samples *out, const void *item)
{
	const struct weft_gateway_count *count = &((const struct weft_gateway_figures *)item)->count;

	weft_samples_push(out, "hostname", count->hostname);
	weft_samples_push(out, "self", count->is_self ? "true" : "false");
	for (enum weft_gateway_health health = 0; health <= WEFT_GATEWAY_SHUT_OUT; health++) {
		if (count->is_self || health != WEFT_GATEWAY_SHUT_OUT)
			put_by(out, "health", weft_gateway_health_name(health), count->by_health[health]);
	}
}

static void image_writes_held(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_image_figures *)item)->fencing.held_writes);
}

static void image_roll_calls(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_image_figures *)item)->fencing.roll_calls);
}

static void image_gateways_fenced(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_image_figures *)item)->fencing.gateways_fenced);
}

static void image_shut_outs(struct weft_samples *out, const void *item)
{
	put(out, ((const struct weft_image_figures *)item)->fencing.times_shut_out);
}

const struct weft_metric weft_metrics[] = {
	{ "weft_build_info", "gauge", WEFT_SNAPSHOT_PROCESS, build_info, "The version, as a label." },
	{ "weft_state_calls_waiting", "gauge", WEFT_SNAPSHOT_PROCESS, state_waiting,
	  "Calls of the saved state that are not in effect, as for a missing disk." },
	{ "weft_state_save_failing", "gauge", WEFT_SNAPSHOT_PROCESS, state_save_failing,
	  "1 while the state directory cannot be written, and changes are refused." },
	{ "weft_connections_accepted_total", "counter", WEFT_SNAPSHOT_PROCESS, connections_accepted,
	  "Connect commands that succeeded." },
	{ "weft_connections_refused_total", "counter", WEFT_SNAPSHOT_PROCESS, connections_refused,
	  "Attempts to connect that were turned away." },
	{ "weft_queue_moves_total", "counter", WEFT_SNAPSHOT_PROCESS, queue_moves,
	  "Attempts to move a queue to another reactor." },
	{ "weft_queue_move_held_seconds_total", "counter", WEFT_SNAPSHOT_PROCESS, queue_moves_held,
	  "Time for which those attempts kept queues from starting commands." },

	{ "weft_reactor_busy_seconds_total", "counter", WEFT_SNAPSHOT_REACTORS, reactor_busy,
	  "Time in turns that found work." },
	{ "weft_reactor_connections", "gauge", WEFT_SNAPSHOT_REACTORS, reactor_connections,
	  "Open TCP connections and RDMA queue pairs." },
	{ "weft_reactor_buffers", "gauge", WEFT_SNAPSHOT_REACTORS, reactor_buffers,
	  "I/O buffers, free or not, by their size in bytes." },
	{ "weft_reactor_buffers_in_use", "gauge", WEFT_SNAPSHOT_REACTORS, reactor_buffers_in_use,
	  "I/O buffers that commands hold." },
	{ "weft_reactor_commands_waiting", "gauge", WEFT_SNAPSHOT_REACTORS, reactor_waiting,
	  "Commands that are waiting for a buffer." },
	{ "weft_reactor_buffer_waits_total", "counter", WEFT_SNAPSHOT_REACTORS, reactor_buffer_waits,
	  "Commands that had to wait for a buffer." },

	{ "weft_subsystem_controllers", "gauge", WEFT_SNAPSHOT_SUBSYSTEMS, subsystem_controllers,
	  "Controllers: one for each path of each connected host." },

	{ "weft_namespace_info", "gauge", WEFT_SNAPSHOT_NAMESPACES, ns_info,
	  "The bdev, its alias and the UUID, as labels." },
	{ "weft_namespace_size_bytes", "gauge", WEFT_SNAPSHOT_NAMESPACES, ns_size, "The capacity." },
	{ "weft_namespace_commands_pending", "gauge", WEFT_SNAPSHOT_NAMESPACES, ns_pending,
	  "Commands that the bdev has now." },
	{ "weft_namespace_commands_total", "counter", WEFT_SNAPSHOT_NAMESPACES, ns_commands,
	  "I/O commands answered, with any status." },
	{ "weft_namespace_bytes_total", "counter", WEFT_SNAPSHOT_NAMESPACES, ns_bytes,
	  "Data of the reads and writes that succeeded." },
	{ "weft_namespace_errors_total", "counter", WEFT_SNAPSHOT_NAMESPACES, ns_errors,
	  "I/O commands that failed." },
	{ "weft_namespace_latency_seconds", "histogram", WEFT_SNAPSHOT_NAMESPACES, ns_latency,
	  "Time from the arrival of a command until its response is ready." },

	{ "weft_host_io_queues", "gauge", WEFT_SNAPSHOT_HOSTS, host_io_queues,
	  "I/O queues, on all subsystems." },
	{ "weft_host_commands_total", "counter", WEFT_SNAPSHOT_HOSTS, host_commands,
	  "I/O commands answered, with any status." },
	{ "weft_host_bytes_total", "counter", WEFT_SNAPSHOT_HOSTS, host_bytes,
	  "Data of the reads and writes that succeeded." },
	{ "weft_host_errors_total", "counter", WEFT_SNAPSHOT_HOSTS, host_errors,
	  "I/O commands that failed." },
	{ "weft_host_latency_seconds_total", "counter", WEFT_SNAPSHOT_HOSTS, host_latency,
	  "The sum of the latencies of the commands answered." },

	{ "weft_file_size_bytes", "gauge", WEFT_SNAPSHOT_FILES, file_size, "The size that is served." },
	{ "weft_file_allocated_bytes", "gauge", WEFT_SNAPSHOT_FILES, file_allocated,
	  "The space that the file takes." },
	{ "weft_file_needed_bytes", "gauge", WEFT_SNAPSHOT_FILES, file_needed,
	  "The further space that writes to its holes would take." },

	{ "weft_file_system_size_bytes", "gauge", WEFT_SNAPSHOT_FILE_SYSTEMS, file_system_size,
	  "The capacity." },
	{ "weft_file_system_available_bytes", "gauge", WEFT_SNAPSHOT_FILE_SYSTEMS, file_system_available,
	  "Free space, less what the file system reserves." },
	{ "weft_file_system_needed_bytes", "gauge", WEFT_SNAPSHOT_FILE_SYSTEMS, file_system_needed,
	  "The further space that writes to the holes of all served files would take." },
	{ "weft_file_system_age_seconds", "gauge", WEFT_SNAPSHOT_FILE_SYSTEMS, file_system_age,
	  "Time since the file system last told its free space." },

	{ "weft_store_info", "gauge", WEFT_SNAPSHOT_STORES, store_info,
	  "The base bdev and the UUID, as labels." },
	{ "weft_store_size_bytes", "gauge", WEFT_SNAPSHOT_STORES, store_size, "The space for data." },
	{ "weft_store_free_bytes", "gauge", WEFT_SNAPSHOT_STORES, store_free,
	  "The space that is neither written nor reserved, in whole clusters." },
	{ "weft_store_written_bytes", "gauge", WEFT_SNAPSHOT_STORES, store_written,
	  "The space that holds data." },
	{ "weft_store_reserved_bytes", "gauge", WEFT_SNAPSHOT_STORES, store_reserved,
	  "The space that thick volumes have yet to write." },
	{ "weft_store_provisioned_bytes", "gauge", WEFT_SNAPSHOT_STORES, store_provisioned,
	  "The sizes of the writable volumes together." },
	{ "weft_store_refused_writes_total", "counter", WEFT_SNAPSHOT_STORES, store_refused,
	  "Writes that failed because the store was full." },
	{ "weft_store_volumes", "gauge", WEFT_SNAPSHOT_STORES, store_volumes,
	  "Volumes, of which snapshots are read-only." },
	{ "weft_store_damaged_volumes", "gauge", WEFT_SNAPSHOT_STORES, store_damaged,
	  "Volumes that have lost part of their map." },
	{ "weft_store_degraded_volumes", "gauge", WEFT_SNAPSHOT_STORES, store_degraded,
	  "Volumes that have no bdev, as for a missing outside parent." },

	{ "weft_volume_info", "gauge", WEFT_SNAPSHOT_VOLUMES, volume_info,
	  "The bdev, whose name is the UUID, as a label." },
	{ "weft_volume_size_bytes", "gauge", WEFT_SNAPSHOT_VOLUMES, volume_size, "The capacity." },
	{ "weft_volume_written_bytes", "gauge", WEFT_SNAPSHOT_VOLUMES, volume_written,
	  "The space that is the volume's own, and not inherited." },
	{ "weft_volume_damaged", "gauge", WEFT_SNAPSHOT_VOLUMES, volume_damaged,
	  "1 if it has lost part of its map." },

	{ "weft_array_state", "gauge", WEFT_SNAPSHOT_ARRAYS, array_state,
	  "1 for the state that the RAID is in." },
	{ "weft_mirror_bases_wanted", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_wanted,
	  "Slots, whether or not they have a base." },
	{ "weft_mirror_bases_in_sync", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_in_sync,
	  "Bases that have all of the data." },
	{ "weft_mirror_dirty_bytes", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_dirty,
	  "The size of the regions that the bitmap marks." },
	{ "weft_mirror_copied_bytes_total", "counter", WEFT_SNAPSHOT_MIRRORS, mirror_copied,
	  "Data that rebuilds have copied." },
	{ "weft_mirror_repaired_blocks_total", "counter", WEFT_SNAPSHOT_MIRRORS, mirror_repaired,
	  "Blocks that were rewritten because a base could not read them." },
	{ "weft_mirror_progress_ratio", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_progress,
	  "How far the rebuild, resync or scrub has come." },
	{ "weft_mirror_remaining_seconds", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_time_left,
	  "The time that the rebuild, resync or scrub is expected to go on for." },
	{ "weft_mirror_rebuild_stuck", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_stuck,
	  "1 while a rebuild needs a block that no base can read." },
	{ "weft_mirror_scrub_blocks", "gauge", WEFT_SNAPSHOT_MIRRORS, mirror_findings,
	  "Blocks that the latest scrub found to differ or to be unreadable." },
	{ "weft_mirror_slot_info", "gauge", WEFT_SNAPSHOT_SLOTS, slot_info,
	  "The base and its state, as labels." },
	{ "weft_mirror_put_outs_total", "counter", WEFT_SNAPSHOT_SLOTS, slot_put_outs,
	  "Times that the slot's base was put out." },
	{ "weft_mirror_read_errors_total", "counter", WEFT_SNAPSHOT_SLOTS, slot_read_errors,
	  "Reads that the slot's base failed." },

	{ "weft_moves_ended_total", "counter", WEFT_SNAPSHOT_PROCESS, moves_ended,
	  "Moves of namespaces that have ended." },
	{ "weft_move_progress_ratio", "gauge", WEFT_SNAPSHOT_MOVES, move_progress,
	  "How far the move has come." },
	{ "weft_move_remaining_seconds", "gauge", WEFT_SNAPSHOT_MOVES, move_time_left,
	  "The time that the move is expected to go on for." },

	{ "weft_limit_commands_per_second", "gauge", WEFT_SNAPSHOT_LIMITS, limit_commands,
	  "The configured limit on commands." },
	{ "weft_limit_bytes_per_second", "gauge", WEFT_SNAPSHOT_LIMITS, limit_bytes,
	  "The configured limits on data." },
	{ "weft_limit_commands_waiting", "gauge", WEFT_SNAPSHOT_LIMITS, limit_waiting,
	  "Commands that the limits hold now." },
	{ "weft_limit_held_commands_total", "counter", WEFT_SNAPSHOT_LIMITS, limit_held,
	  "Commands that have had to wait for the limits." },
	{ "weft_limit_held_seconds_total", "counter", WEFT_SNAPSHOT_LIMITS, limit_held_time,
	  "The sum of their waits." },

	{ "weft_ceph_image_info", "gauge", WEFT_SNAPSHOT_IMAGES, image_info,
	  "The pool and the image, as labels." },
	{ "weft_ceph_gateways", "gauge", WEFT_SNAPSHOT_GATEWAYS, image_gateways,
	  "Gateways of the image, by their machine and their health." },
	{ "weft_ceph_writes_held", "gauge", WEFT_SNAPSHOT_IMAGES, image_writes_held,
	  "Writes that wait until the other gateways have answered or are fenced." },
	{ "weft_ceph_roll_calls_total", "counter", WEFT_SNAPSHOT_IMAGES, image_roll_calls,
	  "Times that this gateway has asked the others to answer." },
	{ "weft_ceph_gateways_fenced_total", "counter", WEFT_SNAPSHOT_IMAGES, image_gateways_fenced,
	  "Gateways that this one has put on the blocklist." },
	{ "weft_ceph_shut_outs_total", "counter", WEFT_SNAPSHOT_IMAGES, image_shut_outs,
	  "Times that this gateway has found itself on the blocklist." },
	{ NULL },
};

static void push_limit_owner(struct weft_samples *out, const struct weft_limit_figures *limit)
{
	if (limit->bdev[0]) {
		weft_samples_push(out, "bdev", limit->bdev);
	} else {
		weft_samples_push(out, "subnqn", limit->subnqn);
		weft_samples_push(out, "hostnqn", limit->hostnqn);
	}
}

static void push_move(struct weft_samples *out, const struct weft_move_figures *move)
{
	weft_samples_push(out, "subnqn", move->subnqn);
	weft_samples_push_uint(out, "nsid", move->nsid);
	weft_samples_push(out, "source", move->source);
	weft_samples_push(out, "destination", move->destination);
}

static void push_identity(struct weft_samples *out, enum weft_snapshot_part part, const void *item)
{
	if (part == WEFT_SNAPSHOT_REACTORS) {
		weft_samples_push_uint(out, "reactor", ((const struct weft_reactor_figures *)item)->index);
	} else if (part == WEFT_SNAPSHOT_SUBSYSTEMS) {
		weft_samples_push(out, "subnqn", ((const struct weft_subsystem_figures *)item)->nqn);
	} else if (part == WEFT_SNAPSHOT_NAMESPACES) {
		weft_samples_push(out, "subnqn", ((const struct weft_ns_figures *)item)->subnqn);
		weft_samples_push_uint(out, "nsid", ((const struct weft_ns_figures *)item)->nsid);
	} else if (part == WEFT_SNAPSHOT_HOSTS) {
		weft_samples_push(out, "hostnqn", ((const struct weft_host_traffic *)item)->nqn);
	} else if (part == WEFT_SNAPSHOT_FILES) {
		weft_samples_push(out, "bdev", ((const struct weft_file_usage *)item)->bdev);
		weft_samples_push(out, "mountpoint", ((const struct weft_file_usage *)item)->mountpoint);
	} else if (part == WEFT_SNAPSHOT_FILE_SYSTEMS) {
		weft_samples_push(out, "mountpoint",
				  ((const struct weft_file_system_usage *)item)->mountpoint);
		weft_samples_push(out, "device", ((const struct weft_file_system_usage *)item)->device);
	} else if (part == WEFT_SNAPSHOT_STORES) {
		weft_samples_push(out, "store", ((const struct weft_store_figures *)item)->name);
	} else if (part == WEFT_SNAPSHOT_VOLUMES) {
		weft_samples_push(out, "store", ((const struct weft_volume_figures *)item)->store);
		weft_samples_push(out, "volume", ((const struct weft_volume_figures *)item)->name);
	} else if (part == WEFT_SNAPSHOT_ARRAYS) {
		weft_samples_push(out, "array", ((const struct weft_array_figures *)item)->name);
	} else if (part == WEFT_SNAPSHOT_MIRRORS) {
		weft_samples_push(out, "array", ((const struct weft_mirror_figures *)item)->name);
	} else if (part == WEFT_SNAPSHOT_SLOTS) {
		weft_samples_push(out, "array", ((const struct weft_slot_figures *)item)->array);
		weft_samples_push_uint(out, "slot", ((const struct weft_slot_figures *)item)->index);
	} else if (part == WEFT_SNAPSHOT_MOVES) {
		push_move(out, item);
	} else if (part == WEFT_SNAPSHOT_LIMITS) {
		push_limit_owner(out, item);
	} else if (part == WEFT_SNAPSHOT_IMAGES) {
		weft_samples_push(out, "bdev", ((const struct weft_image_figures *)item)->bdev);
	} else if (part == WEFT_SNAPSHOT_GATEWAYS) {
		weft_samples_push(out, "bdev", ((const struct weft_gateway_figures *)item)->bdev);
	}
}

void weft_metric_write(const struct weft_metric *metric, struct weft_samples *out, const void *item)
{
	push_identity(out, metric->part, item);
	metric->write(out, item);
	weft_samples_pop(out, 0);
}
