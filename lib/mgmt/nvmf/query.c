/* Describing subsystems, who is connected to them, and the poll groups' work. */
#include "mgmt/bdev/qos.h"
#include "mgmt/nvmf/nvmf.h"
#include "mgmt/system/keyring.h"
#include "mgmt/system/reactors.h"
#include "rpc/write.h"
#include "util/common.h"

static void write_access(struct weft_buffer *out, const struct weft_subsystem *subsystem)
{
	weft_json_begin_array(out, "listen_addresses");
	for (const struct weft_address *at = NULL; (at = weft_subsystem_next_listener(subsystem, at));)
		weft_nvmf_put_address(out, NULL, at);
	weft_json_end_array(out);
	weft_json_put_bool(out, "allow_any_host", weft_subsystem_get_opts(subsystem)->allow_any_host);
	weft_json_begin_array(out, "hosts");
	for (const char *host = NULL; (host = weft_subsystem_next_host(subsystem, host));) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "nqn", host);
		weft_put_key_names(out, weft_subsystem_host_keys(subsystem, host));
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

static void write_viewers(struct weft_buffer *out, const struct weft_subsystem *subsystem, uint32_t nsid)
{
	weft_json_put_bool(out, "no_auto_visible", true);
	weft_json_begin_array(out, "hosts");
	for (const char *host = NULL; (host = weft_ns_next_host(subsystem, nsid, host));) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "nqn", host);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

static void write_namespace(struct weft_buffer *out, const struct weft_subsystem *subsystem,
			    const struct weft_ns_opts *ns)
{
	const char *bdev_name = weft_bdev_get_info(ns->bdev)->name;

	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "nsid", ns->nsid);
	weft_json_put_string(out, "bdev_name", bdev_name);
	weft_json_put_string(out, "name", bdev_name);
	if (!ns->no_nguid)
		weft_json_put_hex(out, "nguid", ns->nguid, sizeof(ns->nguid));
	if (!weft_is_zero(ns->eui64, sizeof(ns->eui64)))
		weft_json_put_hex(out, "eui64", ns->eui64, sizeof(ns->eui64));
	weft_json_put_uuid(out, "uuid", &ns->uuid);
	if (ns->ana_group)
		weft_json_put_uint(out, "anagrpid", ns->ana_group);
	if (ns->num_blocks)
		weft_json_put_uint(out, "num_blocks", ns->num_blocks);
	if (ns->read_only)
		weft_json_put_bool(out, "read_only", true);
	if (ns->no_reservations)
		weft_json_put_bool(out, "no_reservations", true);
	if (ns->masked)
		write_viewers(out, subsystem, ns->nsid);
	if (weft_nvmf_ptpl_file(ns))
		weft_json_put_string(out, "ptpl_file", weft_nvmf_ptpl_file(ns));
	weft_json_end_object(out);
}

static void write_storage(struct weft_buffer *out, const struct weft_subsystem *subsystem)
{
	const struct weft_subsystem_opts *opts = weft_subsystem_get_opts(subsystem);

	weft_json_put_string(out, "serial_number", opts->serial_number);
	weft_json_put_string(out, "model_number", opts->model_number);
	weft_json_put_uint(out, "max_namespaces", opts->max_namespaces);
	weft_json_put_bool(out, "passthrough", false);
	weft_json_put_uint(out, "min_cntlid", opts->min_cntlid);
	weft_json_put_uint(out, "max_cntlid", opts->max_cntlid);
	weft_json_put_uint(out, "dmrsl", opts->dmrsl);
	weft_json_put_uint(out, "wzsl", opts->wzsl);
	weft_json_begin_array(out, "namespaces");
	for (const struct weft_ns_opts *ns = NULL;
	     (ns = weft_subsystem_next_ns(subsystem, ns ? ns->nsid : 0));)
		write_namespace(out, subsystem, ns);
	weft_json_end_array(out);
	weft_qos_put_hosts(out, subsystem);
}

static void write_subsystem(struct weft_buffer *out, const struct weft_subsystem *subsystem)
{
	bool is_discovery = weft_subsystem_is_discovery(subsystem);

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "nqn", weft_subsystem_get_opts(subsystem)->nqn);
	weft_json_put_string(out, "subtype", is_discovery ? "Discovery" : "NVMe");
	write_access(out, subsystem);
	if (!is_discovery)
		write_storage(out, subsystem);
	weft_json_end_object(out);
}

int weft_handle_nvmf_get_subsystems(struct weft_rpc_call *call,
				    const struct weft_params_nvmf_get_subsystems *params)
{
	const struct weft_subsystem *subsystem = NULL;

	weft_json_begin_array(&call->result, NULL);
	if (params->nqn) {
		subsystem = weft_subsystem_lookup(params->nqn, &call->error);
		if (!subsystem)
			return call->error.code;
		write_subsystem(&call->result, subsystem);
	} else {
		while ((subsystem = weft_subsystem_next(subsystem)))
			write_subsystem(&call->result, subsystem);
	}
	weft_json_end_array(&call->result);
	return 0;
}

int weft_handle_nvmf_subsystem_get_listeners(struct weft_rpc_call *call,
					     const struct weft_params_nvmf_subsystem_get_listeners *params)
{
	const struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);
	struct weft_buffer *out = &call->result;

	if (!subsystem)
		return call->error.code;
	weft_json_begin_array(out, NULL);
	for (const struct weft_address *at = NULL; (at = weft_subsystem_next_listener(subsystem, at));) {
		weft_json_begin_object(out, NULL);
		weft_nvmf_put_address(out, "address", at);
		if (weft_listener_is_secure(at))
			weft_json_put_bool(out, "secure_channel", true);
		weft_nvmf_put_scope(out, weft_listener_scope(at));
		weft_nvmf_put_ana_states(out, subsystem, at);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	return 0;
}

struct ctrlr_list {
	struct weft_buffer *out;
	const char *type;
};

static void write_ctrlr(const struct weft_ctrlr_info *ctrlr, void *arg)
{
	const struct ctrlr_list *list = arg;
	struct weft_buffer *out = list->out;

	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "cntlid", ctrlr->cntlid);
	weft_json_put_string(out, "cntrltype", list->type);
	weft_json_put_string(out, "hostnqn", ctrlr->hostnqn);
	weft_json_put_uuid(out, "hostid", &ctrlr->hostid);
	weft_json_put_uint(out, "num_io_qpairs", ctrlr->io_queues);
	weft_json_end_object(out);
}

int weft_handle_nvmf_subsystem_get_controllers(
	struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_get_controllers *params)
{
	const struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;

	struct ctrlr_list list = { .out = &call->result,
				   .type = weft_subsystem_is_discovery(subsystem) ? "discovery" : "io" };

	weft_json_begin_array(list.out, NULL);
	weft_subsystem_visit_ctrlrs(subsystem, write_ctrlr, &list);
	weft_json_end_array(list.out);
	return 0;
}

static void write_auth(struct weft_buffer *out, const struct weft_auth_info *auth)
{
	weft_json_begin_object(out, "auth");
	weft_json_put_string(out, "state", "completed");
	weft_json_put_string(out, "digest", weft_hash_name(auth->hash));
	weft_json_put_string(out, "dhgroup", weft_dh_group_name(auth->group));
	weft_json_end_object(out);
}

static void write_queue(const struct weft_queue_info *queue, void *out)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "cntlid", queue->ctrlr->cntlid);
	weft_json_put_uint(out, "qid", queue->qid);
	weft_json_put_string(out, "state",
			     queue->closing        ? "deactivating"
			     : queue->auth.awaited ? "authenticating"
						   : "enabled");
	weft_put_thread_name(out, "thread", queue->reactor_index);
	weft_json_put_string(out, "hostnqn", queue->ctrlr->hostnqn);
	weft_nvmf_put_address(out, "listen_address", queue->listen_address);
	weft_nvmf_put_address(out, "peer_address", queue->peer_address);
	if (queue->auth.hash)
		write_auth(out, &queue->auth);
	if (queue->auth.has_generated_psk)
		weft_json_put_bool(out, "generated_psk", true);
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++) {
		if (queue->auth.key_names[role])
			weft_json_put_string(out, weft_secret_role_name(role), queue->auth.key_names[role]);
	}
	weft_json_end_object(out);
}

int weft_handle_nvmf_subsystem_get_qpairs(struct weft_rpc_call *call,
					  const struct weft_params_nvmf_subsystem_get_qpairs *params)
{
	const struct weft_subsystem *subsystem = weft_subsystem_lookup(params->nqn, &call->error);

	if (!subsystem)
		return call->error.code;
	weft_json_begin_array(&call->result, NULL);
	weft_subsystem_visit_queues(subsystem, write_queue, &call->result);
	weft_json_end_array(&call->result);
	return 0;
}

static void write_device(const struct weft_device_stats *stats, void *out)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", stats->name);
	weft_json_put_uint(out, "polls", stats->polls);
	weft_json_put_uint(out, "idle_polls", stats->idle_polls);
	weft_json_put_uint(out, "completions", stats->completions);
	weft_json_put_uint(out, "requests", stats->requests);
	weft_json_put_uint(out, "request_latency", stats->request_latency_ns);
	weft_json_put_uint(out, "pending_free_request",
			   0); /* a queue has a request for each of its entries */
	weft_json_put_uint(out, "pending_rdma_read", stats->delayed_reads);
	weft_json_put_uint(out, "pending_rdma_write", stats->delayed_writes);
	weft_json_put_uint(out, "pending_rdma_send", stats->delayed_sends);
	weft_json_put_uint(out, "total_send_wrs", stats->send_work_requests);
	weft_json_put_uint(out, "send_doorbell_updates", stats->send_doorbells);
	weft_json_put_uint(out, "total_recv_wrs", stats->receive_work_requests);
	weft_json_put_uint(out, "recv_doorbell_updates", stats->receive_doorbells);
	weft_json_end_object(out);
}

static void write_group_transports(struct weft_buffer *out, unsigned index,
				   const struct weft_poll_group_stats *stats)
{
	weft_json_begin_array(out, "transports");
	for (enum weft_trtype trtype = 0; trtype < WEFT_TRTYPE_COUNT; trtype++) {
		if (!weft_transport_get_opts(trtype))
			continue;
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "trtype", weft_trtype_name(trtype));
		if (trtype == WEFT_TRTYPE_RDMA) {
			weft_json_put_uint(out, "pending_data_buffer", stats->buffer_waits[trtype]);
			weft_json_begin_array(out, "devices");
			weft_transport_visit_devices(trtype, index, write_device, out);
			weft_json_end_array(out);
		}
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

static void write_poll_group(struct weft_buffer *out, unsigned index)
{
	const struct weft_poll_group_stats stats = weft_poll_group_get_stats(index);

	weft_json_begin_object(out, NULL);
	weft_put_thread_name(out, "name", index);
	weft_json_put_uint(out, "admin_qpairs", stats.admin_queues);
	weft_json_put_uint(out, "io_qpairs", stats.io_queues);
	weft_json_put_uint(out, "current_admin_qpairs", stats.current_admin_queues);
	weft_json_put_uint(out, "current_io_qpairs", stats.current_io_queues);
	weft_json_put_uint(out, "current_unassociated_qpairs", stats.current_unconnected_queues);
	weft_json_put_uint(out, "pending_bdev_io", stats.pending_bdev_io);
	weft_json_put_uint(out, "completed_nvme_io", stats.completed_io);
	weft_json_put_uint(out, "waiting_for_buffer", stats.waiting_for_buffer);
	weft_json_put_uint(out, "requests_in_use", stats.requests_in_use);
	weft_json_put_uint(out, "buffers_in_use", stats.buffers_in_use);
	write_group_transports(out, index, &stats);
	weft_json_end_object(out);
}

static void write_moves(struct weft_buffer *out)
{
	const struct weft_relocation_stats stats = weft_relocation_get_stats();

	weft_json_begin_object(out, "qpair_moves");
	weft_json_put_uint(out, "moved", stats.moved);
	weft_json_put_uint(out, "abandoned", stats.abandoned);
	weft_json_put_uint(out, "held_ns", stats.held_ns);
	weft_json_put_uint(out, "longest_held_ns", stats.longest_held_ns);
	weft_json_end_object(out);
}

int weft_handle_nvmf_get_stats(struct weft_rpc_call *call, const struct weft_params_nvmf_get_stats *params)
{
	struct weft_buffer *out = &call->result;

	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "tick_rate", WEFT_TICK_RATE);
	weft_json_begin_array(out, "poll_groups");
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		write_poll_group(out, i);
	weft_json_end_array(out);
	write_moves(out);
	weft_json_end_object(out);
	return 0;
}
