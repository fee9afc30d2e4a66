#include "mgmt/metrics/snapshot.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/limits.h"
#include "mgmt/model/object.h"
#include "target/queue/group.h"
#include "target/subsystem/tenant.h"

static const size_t item_sizes[WEFT_SNAPSHOT_PARTS] = {
	[WEFT_SNAPSHOT_PROCESS] = sizeof(struct weft_process_figures),
	[WEFT_SNAPSHOT_REACTORS] = sizeof(struct weft_reactor_figures),
	[WEFT_SNAPSHOT_QUEUES] = sizeof(struct weft_queue_figures),
	[WEFT_SNAPSHOT_SUBSYSTEMS] = sizeof(struct weft_subsystem_figures),
	[WEFT_SNAPSHOT_NAMESPACES] = sizeof(struct weft_ns_figures),
	[WEFT_SNAPSHOT_HOSTS] = sizeof(struct weft_host_traffic),
	[WEFT_SNAPSHOT_FILES] = sizeof(struct weft_file_usage),
	[WEFT_SNAPSHOT_FILE_SYSTEMS] = sizeof(struct weft_file_system_usage),
	[WEFT_SNAPSHOT_STORES] = sizeof(struct weft_store_figures),
	[WEFT_SNAPSHOT_VOLUMES] = sizeof(struct weft_volume_figures),
	[WEFT_SNAPSHOT_ARRAYS] = sizeof(struct weft_array_figures),
	[WEFT_SNAPSHOT_MIRRORS] = sizeof(struct weft_mirror_figures),
	[WEFT_SNAPSHOT_SLOTS] = sizeof(struct weft_slot_figures),
	[WEFT_SNAPSHOT_MOVES] = sizeof(struct weft_move_figures),
	[WEFT_SNAPSHOT_LIMITS] = sizeof(struct weft_limit_figures),
	[WEFT_SNAPSHOT_IMAGES] = sizeof(struct weft_image_figures),
	[WEFT_SNAPSHOT_GATEWAYS] = sizeof(struct weft_gateway_figures),
};

static void add(struct weft_snapshot *snapshot, enum weft_snapshot_part part, const void *item)
{
	weft_buffer_append(&snapshot->parts[part], item, item_sizes[part]);
}

static void add_reactor(struct weft_snapshot *snapshot, unsigned index, struct weft_process_figures *process)
{
	struct weft_reactor_figures figures = { .index = index,
						.info = weft_reactor_get_info(weft_reactor_at(index)),
						.group = weft_poll_group_get_stats(index) };

	for (unsigned i = 0; i < WEFT_BUF_CLASSES; i++)
		figures.buffers[i] = weft_bufpool_class_use(weft_poll_group_at(index)->io_pool, i);
	process->admin_connects += figures.group.admin_queues;
	process->io_connects += figures.group.io_queues;
	add(snapshot, WEFT_SNAPSHOT_REACTORS, &figures);
}

static void add_namespace(struct weft_snapshot *snapshot, const struct weft_subsystem *subsystem,
			  const struct weft_ns_opts *ns)
{
	const struct weft_bdev_info *bdev = weft_bdev_get_info(ns->bdev);
	struct weft_ns_figures figures = { .nsid = ns->nsid,
					   .uuid = ns->uuid,
					   .size_bytes = (ns->num_blocks ?: weft_bdev_num_blocks(ns->bdev)) *
							 bdev->block_size,
					   .io = weft_io_stats_read_ns(subsystem, ns->nsid) };

	memcpy(figures.subnqn, subsystem->nqn, sizeof(figures.subnqn));
	memcpy(figures.bdev, bdev->name, sizeof(figures.bdev));
	snprintf(figures.alias, sizeof(figures.alias), "%s", weft_bdev_alias(ns->bdev) ?: "");
	add(snapshot, WEFT_SNAPSHOT_NAMESPACES, &figures);
}

static void add_subsystem(struct weft_snapshot *snapshot, const struct weft_subsystem *subsystem)
{
	struct weft_subsystem_figures figures = { .controllers = subsystem->ctrlr_count };

	memcpy(figures.nqn, subsystem->nqn, sizeof(figures.nqn));
	add(snapshot, WEFT_SNAPSHOT_SUBSYSTEMS, &figures);
	for (const struct weft_ns_opts *ns = NULL;
	     (ns = weft_subsystem_next_ns(subsystem, ns ? ns->nsid : 0));)
		add_namespace(snapshot, subsystem, ns);
}

static void add_host(const struct weft_host_traffic *host, void *snapshot)
{
	add(snapshot, WEFT_SNAPSHOT_HOSTS, host);
}

static void add_file(const struct weft_file_usage *file, void *snapshot)
{
	add(snapshot, WEFT_SNAPSHOT_FILES, file);
}

static void add_file_system(const struct weft_file_system_usage *system, void *snapshot)
{
	add(snapshot, WEFT_SNAPSHOT_FILE_SYSTEMS, system);
}

static void add_space(struct weft_snapshot *snapshot)
{
	weft_file_usage_visit(&(struct weft_file_usage_visitor){ add_file, add_file_system }, snapshot);
}

static void add_volume(struct weft_snapshot *snapshot, const struct weft_volume *volume,
		       struct weft_store_figures *store)
{
	struct weft_volume_info info = weft_volume_get_info(volume);
	struct weft_volume_figures figures = { .uuid = info.uuid,
					       .size_bytes = info.size_bytes,
					       .written_bytes = info.written_bytes,
					       .is_damaged = info.is_damaged };

	memcpy(figures.store, store->name, sizeof(figures.store));
	memcpy(figures.name, info.name, sizeof(figures.name));
	add(snapshot, WEFT_SNAPSHOT_VOLUMES, &figures);
	store->degraded_volumes += !info.bdev;
	store->read_only_volumes += info.is_read_only;
	store->thin_volumes += !info.is_read_only && info.is_thin;
	store->thick_volumes += !info.is_read_only && !info.is_thin;
}

static void add_store(struct weft_snapshot *snapshot, const struct weft_store *store)
{
	struct weft_store_info info = weft_store_get_info(store);
	struct weft_store_figures figures = { .size_bytes = info.total_clusters * info.cluster_bytes,
					      .free_bytes = info.free_clusters * info.cluster_bytes,
					      .written_bytes = info.written_bytes,
					      .reserved_bytes = info.reserved_bytes,
					      .provisioned_bytes = info.provisioned_bytes,
					      .refused_writes = info.refused_writes,
					      .damaged_volumes = info.damaged_volumes };

	memcpy(figures.name, info.name, sizeof(figures.name));
	memcpy(figures.base, weft_bdev_get_info(info.base)->name, sizeof(figures.base));
	weft_uuid_format(&info.uuid, figures.uuid);
	for (const struct weft_volume *volume = NULL; (volume = weft_volume_next(store, volume));)
		add_volume(snapshot, volume, &figures);
	add(snapshot, WEFT_SNAPSHOT_STORES, &figures);
}

static void add_mirror(struct weft_snapshot *snapshot, const char *name, struct weft_mirror *mirror)
{
	struct weft_mirror_figures whole = { .report = weft_mirror_get_report(mirror) };

	snprintf(whole.name, sizeof(whole.name), "%s", name);
	for (unsigned i = 0; i < whole.report.slot_count; i++) {
		struct weft_mirror_slot slot = weft_mirror_get_slot(mirror, i);
		struct weft_slot_figures figures = { .index = i,
						     .role = slot.role,
						     .times_put_out = slot.times_put_out,
						     .read_errors = slot.read_errors };

		memcpy(figures.array, whole.name, sizeof(figures.array));
		if (slot.base)
			memcpy(figures.bdev, weft_bdev_get_info(slot.base)->name, sizeof(figures.bdev));
		add(snapshot, WEFT_SNAPSHOT_SLOTS, &figures);
		whole.bases_in_sync += slot.role == WEFT_MIRROR_IN_SYNC;
	}
	add(snapshot, WEFT_SNAPSHOT_MIRRORS, &whole);
}

static void add_array(struct weft_snapshot *snapshot, const struct weft_array *array)
{
	struct weft_array_figures figures = { .level = array->level, .state = array->state };
	struct weft_mirror *mirror = array->bdev ? weft_mirror_of(array->bdev) : NULL;

	snprintf(figures.name, sizeof(figures.name), "%s", array->name);
	add(snapshot, WEFT_SNAPSHOT_ARRAYS, &figures);
	if (mirror)
		add_mirror(snapshot, array->name, mirror);
}

static void add_move(const struct weft_move_status *move, void *snapshot)
{
	struct weft_move_figures figures = { .nsid = move->nsid,
					     .total_bytes = move->total_bytes,
					     .done_bytes = move->done_bytes,
					     .seconds_left = move->seconds_left };

	if (!move->is_running)
		return;
	snprintf(figures.subnqn, sizeof(figures.subnqn), "%s", move->nqn);
	snprintf(figures.source, sizeof(figures.source), "%s", move->source);
	snprintf(figures.destination, sizeof(figures.destination), "%s", move->destination);
	add(snapshot, WEFT_SNAPSHOT_MOVES, &figures);
}

static void add_host_limits(struct weft_snapshot *snapshot, const struct weft_subsystem *subsystem)
{
	weft_list_for_each(tenant, &subsystem->limited_tenants, struct weft_tenant, link) {
		struct weft_limit_figures figures = { .stats = weft_rate_limiter_get_stats(tenant->limiter) };

		memcpy(figures.subnqn, subsystem->nqn, sizeof(figures.subnqn));
		snprintf(figures.hostnqn, sizeof(figures.hostnqn), "%s", tenant->nqn);
		add(snapshot, WEFT_SNAPSHOT_LIMITS, &figures);
	}
}

static void add_limits(struct weft_snapshot *snapshot)
{
	for (const struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct weft_rate_limiter *limiter = weft_bdev_limiter(bdev);

		if (!weft_rate_limiter_is_set(limiter))
			continue;

		struct weft_limit_figures figures = { .stats = weft_rate_limiter_get_stats(limiter) };

		memcpy(figures.bdev, weft_bdev_get_info(bdev)->name, sizeof(figures.bdev));
		add(snapshot, WEFT_SNAPSHOT_LIMITS, &figures);
	}
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));)
		add_host_limits(snapshot, subsystem);
}

static void add_gateways(struct weft_snapshot *snapshot, const struct weft_bdev *bdev)
{
	struct weft_gateway_tally tally = { 0 };

	weft_rbd_visit_gateways(bdev, weft_gateway_tally_add, &tally);
	for (unsigned i = 0; i < tally.size; i++) {
		struct weft_gateway_figures figures = { .count = tally.counts[i] };

		memcpy(figures.bdev, weft_bdev_get_info(bdev)->name, sizeof(figures.bdev));
		add(snapshot, WEFT_SNAPSHOT_GATEWAYS, &figures);
	}
}

static void add_images(struct weft_snapshot *snapshot)
{
	for (const struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct weft_rbd_opts *opts = weft_rbd_get_opts(bdev);

		if (!opts)
			continue;

		struct weft_image_figures figures = { .fencing = weft_rbd_get_fencing_stats(bdev) };

		memcpy(figures.bdev, weft_bdev_get_info(bdev)->name, sizeof(figures.bdev));
		snprintf(figures.pool, sizeof(figures.pool), "%s", opts->pool_name);
		snprintf(figures.image, sizeof(figures.image), "%s", opts->image_name);
		add(snapshot, WEFT_SNAPSHOT_IMAGES, &figures);
		add_gateways(snapshot, bdev);
	}
}

static int check_memory(const struct weft_snapshot *snapshot, struct weft_error *error)
{
	for (unsigned part = 0; part < WEFT_SNAPSHOT_PARTS; part++) {
		if (snapshot->parts[part].failed)
			return weft_fail(error, -ENOMEM, "no memory for a copy of the counters");
	}
	return 0;
}

int weft_snapshot_take(struct weft_snapshot *snapshot, struct weft_error *error)
{
	struct weft_process_figures process = { 0 };

	*snapshot = (struct weft_snapshot){ .taken_ns = weft_clock_ns() };
	if (weft_io_stats_start(error))
		return error->code;
	for (unsigned i = 0; i < weft_reactor_count() && weft_poll_group_at(i); i++)
		add_reactor(snapshot, i, &process);
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));)
		add_subsystem(snapshot, subsystem);
	weft_host_stats_visit(add_host, snapshot);
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		for (enum weft_refusal_cause cause = 0; cause < WEFT_REFUSAL_CAUSES; cause++)
			process.refusals[trtype][cause] = weft_refusal_count(trtype, cause);
	}
	process.queue_moves = weft_relocation_get_stats();
	process.saved_calls_waiting = weft_objects_waiting();
	process.cannot_save = weft_keeper && weft_keeper->check(&(struct weft_error){ 0 });
	for (enum weft_move_outcome outcome = 0; outcome < WEFT_MOVE_OUTCOMES; outcome++)
		process.moves_ended[outcome] = weft_moves_ended(outcome);
	add(snapshot, WEFT_SNAPSHOT_PROCESS, &process);
	add_space(snapshot);
	for (const struct weft_store *store = NULL; (store = weft_store_next(store));)
		add_store(snapshot, store);
	for (const struct weft_array *array = NULL; (array = weft_array_next(array));)
		add_array(snapshot, array);
	weft_moves_visit(add_move, snapshot);
	add_limits(snapshot);
	add_images(snapshot);
	return check_memory(snapshot, error);
}

struct queue_visit {
	struct weft_snapshot *snapshot;
	const char *subnqn;
};

static void add_queue(const struct weft_queue_info *queue, void *arg)
{
	const struct queue_visit *visit = arg;
	struct weft_queue_figures figures = { .cntlid = queue->ctrlr->cntlid,
					      .qid = queue->qid,
					      .reactor_index = queue->reactor_index };

	if (!queue->qid)
		return;
	snprintf(figures.subnqn, sizeof(figures.subnqn), "%s", visit->subnqn);
	snprintf(figures.hostnqn, sizeof(figures.hostnqn), "%s", queue->ctrlr->hostnqn);
	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		figures.commands += weft_counter_get(&queue->traffic->op[op].commands);
		if (op == WEFT_TRAFFIC_READ || op == WEFT_TRAFFIC_WRITE)
			figures.bytes += weft_counter_get(&queue->traffic->op[op].bytes);
	}
	add(visit->snapshot, WEFT_SNAPSHOT_QUEUES, &figures);
}

int weft_snapshot_take_with_queues(struct weft_snapshot *snapshot, struct weft_error *error)
{
	if (weft_snapshot_take(snapshot, error))
		return error->code;
	for (const struct weft_subsystem *subsystem = NULL; (subsystem = weft_subsystem_next(subsystem));)
		weft_subsystem_visit_queues(
			subsystem, add_queue,
			&(struct queue_visit){ snapshot, weft_subsystem_get_opts(subsystem)->nqn });
	return check_memory(snapshot, error);
}

int weft_snapshot_take_space(struct weft_snapshot *snapshot, struct weft_error *error)
{
	*snapshot = (struct weft_snapshot){ 0 };
	add_space(snapshot);
	return check_memory(snapshot, error);
}

int weft_snapshot_take_limits(struct weft_snapshot *snapshot, struct weft_error *error)
{
	*snapshot = (struct weft_snapshot){ 0 };
	add_limits(snapshot);
	return check_memory(snapshot, error);
}

void weft_snapshot_clear(struct weft_snapshot *snapshot)
{
	for (unsigned part = 0; part < WEFT_SNAPSHOT_PARTS; part++)
		weft_buffer_clear(&snapshot->parts[part]);
}

const void *weft_snapshot_item(const struct weft_snapshot *snapshot, enum weft_snapshot_part part,
			       size_t index)
{
	const struct weft_buffer *items = &snapshot->parts[part];

	return index < items->size / item_sizes[part] ? items->data + index * item_sizes[part] : NULL;
}
