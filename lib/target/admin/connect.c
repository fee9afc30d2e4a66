/*
 * Connect. Linux gives up on a controller for good after a refusal with DNR, so only a malformed command gets
 * it. What configuration could cure does not: the host may be reconnecting while a script is still running.
 */
#include <errno.h>

#include "target/admin/admin.h"
#include "target/admin/auth.h"
#include "target/io/held.h"
#include "target/subsystem/credentials.h"
#include "target/subsystem/gateways.h"
#include "util/iov.h"
#include "util/log.h"

/* A host may reuse a QID before we have seen its old connection close. */
#define QID_WAIT_NS (1 * WEFT_NS_PER_SEC)
#define OLD_QUEUES_WAIT_NS (10 * WEFT_NS_PER_SEC)

#define IN_COMMAND(field) offsetof(struct weft_nvmf_connect_cmd, field)
#define IN_DATA(field) (WEFT_NVMF_PARAMETER_IN_DATA | offsetof(struct weft_nvmf_connect_data, field))

struct connect {
	struct weft_request *request;
	struct weft_queue *queue;
	struct weft_nvmf_connect_cmd cmd;
	struct weft_nvmf_connect_data data;
};

static uint16_t refuse(const struct connect *connect, enum weft_refusal_cause cause, uint16_t status,
		       const char *reason)
{
	weft_log_limited(WEFT_LOG_WARNING, "refused host %.256s at %s, for queue %u of %.256s: %s",
			 connect->data.hostnqn, weft_address_format(&connect->queue->peer_address).full,
			 connect->cmd.qid, connect->data.subnqn, reason);
	weft_refusal_note_queue(connect->queue, connect->data.hostnqn, connect->data.subnqn, cause, reason);
	return status;
}

static uint16_t refuse_parameter(const struct connect *connect, size_t where, const char *reason)
{
	connect->request->result = where;
	return refuse(connect, WEFT_REFUSED_PROTOCOL, WEFT_NVME_CONNECT_BAD_PARAMETER, reason);
}

static uint16_t check_form(const struct connect *connect)
{
	const struct weft_transport_opts *opts = &connect->queue->transport->opts;
	const struct weft_nvmf_connect_data *data = &connect->data;
	bool is_admin = connect->cmd.qid == 0;

	if (connect->cmd.recfmt)
		return WEFT_REFUSE(refuse(connect, WEFT_REFUSED_PROTOCOL, WEFT_NVME_CONNECT_BAD_FORMAT,
					  "its record format is unknown"));
	if (strnlen(data->subnqn, sizeof(data->subnqn)) > WEFT_NQN_MAX)
		return WEFT_REFUSE(
			refuse_parameter(connect, IN_DATA(subnqn), "the subsystem NQN is too long"));
	if (strnlen(data->hostnqn, sizeof(data->hostnqn)) > WEFT_NQN_MAX || !data->hostnqn[0])
		return WEFT_REFUSE(
			refuse_parameter(connect, IN_DATA(hostnqn), "the host NQN is empty or too long"));
	if (connect->cmd.sqsize == 0 ||
	    connect->cmd.sqsize >= (is_admin ? opts->max_aq_depth : opts->max_queue_depth))
		return WEFT_REFUSE(
			refuse_parameter(connect, IN_COMMAND(sqsize),
					 is_admin ? "its queue size is below 2 or above max_aq_depth"
						  : "its queue size is below 2 or above max_queue_depth"));
	if (connect->cmd.sqsize >= connect->queue->entries_max)
		return WEFT_REFUSE(
			refuse_parameter(connect, IN_COMMAND(sqsize),
					 "its queue size is above the one that it connected with"));
	if (is_admin && data->cntlid != WEFT_NVMF_CNTLID_DYNAMIC)
		return WEFT_REFUSE(
			refuse_parameter(connect, IN_DATA(cntlid), "it asked for a static controller ID"));
	return WEFT_NVME_SUCCESS;
}

static void bind_on_reactor(struct weft_request *request)
{
	struct weft_queue *queue = request->queue;

	weft_queue_bind(queue, &queue->admin.binding);
	if (queue->binding.qid == 0)
		weft_queue_watch_keep_alive(queue, request->admin.kato_ms);
}

void weft_connect_open_queue(struct weft_request *request)
{
	struct weft_ctrlr *ctrlr = request->queue->admin.binding.ctrlr;

	if (request->queue->admin.binding.qid == 0)
		ctrlr->view.heard_ns = weft_reactor_now_ns(weft_admin_reactor());
	request->admin.kato_ms = ctrlr->kato_ms;
	request->admin.on_return = bind_on_reactor;
}

static void bind_without_ctrlr(struct weft_request *request)
{
	const struct weft_queue_binding binding = weft_binding_without_ctrlr(request->queue->admin.binding);

	weft_queue_bind(request->queue, &binding);
}

static uint16_t join(const struct connect *connect, struct weft_ctrlr *ctrlr)
{
	connect->queue->admin.binding = (struct weft_queue_binding){
		.ctrlr = ctrlr,
		.view = &ctrlr->view,
		.subsystem = ctrlr->subsystem,
		.access = ctrlr->access,
		.qid = connect->cmd.qid,
		.entries = connect->cmd.sqsize + 1,
		.flow_control = !(connect->cmd.cattr & WEFT_NVMF_CATTR_NO_FLOW_CONTROL),
	};
	weft_ctrlr_add_queue(connect->queue);
	connect->request->result = ctrlr->info.cntlid;
	if (weft_auth_demand(connect->queue)) {
		connect->request->result |= connect->queue->admin.auth_info.needs_tls
						    ? WEFT_NVMF_CONCATENATION_NEEDED
						    : WEFT_NVMF_TRANSACTION_NEEDED;
		connect->request->admin.on_return = bind_without_ctrlr;
	} else {
		weft_connect_open_queue(connect->request);
		weft_ctrlr_note_arrival(connect->queue);
	}
	return WEFT_NVME_SUCCESS;
}

static uint16_t connect_admin_queue(const struct connect *connect, struct weft_subsystem *subsystem)
{
	const char *obstacle = weft_held_obstacle(subsystem, connect->data.hostnqn)
				       ?: weft_gateways_obstacle(subsystem, connect->data.hostnqn);

	if (obstacle)
		return refuse(connect, WEFT_REFUSED_RESOURCES, WEFT_NVME_CONNECT_BUSY, obstacle);
	if (!weft_subsystem_allows_host(subsystem, connect->data.hostnqn))
		return refuse(connect, WEFT_REFUSED_HOST, WEFT_NVME_CONNECT_BAD_HOST,
			      "the host is not allowed; nvmf_subsystem_add_host would allow it");

	struct weft_ctrlr *ctrlr = weft_ctrlr_create(subsystem, connect->queue, &connect->data);

	if (!ctrlr)
		return refuse(connect, WEFT_REFUSED_RESOURCES, WEFT_NVME_CONNECT_BUSY,
			      "no controller ID from min_cntlid to max_cntlid is free");
	weft_ctrlr_set_kato(ctrlr, connect->cmd.kato_ms);
	return join(connect, ctrlr);
}

void weft_connect_retry(struct weft_request *request)
{
	weft_list_remove(&request->link);

	uint16_t status = weft_cmd_connect(request);

	if (status != WEFT_REQUEST_KEPT) {
		weft_timer_stop(weft_admin_reactor(), &request->queue->admin.connect_timer);
		weft_admin_finish(request, status);
	}
}

static void wait_expired(struct weft_timer *timer)
{
	struct weft_queue *queue = weft_container_of(timer, struct weft_queue, admin.connect_timer);

	queue->admin.waiting_connect->admin.waited = true;
	weft_connect_retry(queue->admin.waiting_connect);
}

static uint16_t keep_waiting(const struct connect *connect, struct weft_ctrlr *ctrlr, uint64_t limit_ns)
{
	struct weft_queue *queue = connect->queue;

	queue->admin.waiting_connect = connect->request;
	weft_list_append(&ctrlr->tenant->waiting_connects, &connect->request->link);
	if (!weft_timer_running(&queue->admin.connect_timer))
		weft_timer_start(weft_admin_reactor(), &queue->admin.connect_timer, limit_ns, wait_expired);
	return weft_admin_keep(connect->request, WEFT_WAIT_CONNECT);
}

void weft_connect_cancel(struct weft_request *request, uint16_t status)
{
	weft_list_remove(&request->link);
	weft_timer_stop(weft_admin_reactor(), &request->queue->admin.connect_timer);
	weft_admin_end_cancelled(request, status);
}

static uint16_t join_when_clear(const struct connect *connect, struct weft_ctrlr *ctrlr)
{
	bool waited = connect->request->admin.waited;

	/* Later writes wait for those of an old queue only once its reactor has closed it. */
	if (ctrlr->tenant->old_io_queues)
		return waited ? refuse(connect, WEFT_REFUSED_RESOURCES, WEFT_NVME_CONNECT_BUSY,
				       "the queues of its last connection have yet to close")
			      : keep_waiting(connect, ctrlr, OLD_QUEUES_WAIT_NS);
	if (weft_ctrlr_find_queue(ctrlr, connect->cmd.qid))
		return waited ? refuse_parameter(connect, IN_COMMAND(qid),
						 "the controller has a queue with that ID")
			      : keep_waiting(connect, ctrlr, QID_WAIT_NS);
	return join(connect, ctrlr);
}

static bool has_same_security(const struct weft_queue *a, const struct weft_queue *b)
{
	return !a->psk == !b->psk &&
	       a->admin.auth_info.has_generated_psk == b->admin.auth_info.has_generated_psk;
}

static uint16_t connect_io_queue(const struct connect *connect, const struct weft_subsystem *subsystem)
{
	const struct weft_nvmf_connect_data *data = &connect->data;
	struct weft_ctrlr *ctrlr = weft_ctrlr_find(subsystem, data->cntlid);

	if (weft_subsystem_is_discovery(subsystem))
		return WEFT_REFUSE(refuse_parameter(connect, IN_COMMAND(qid), "discovery has no I/O queues"));
	if (!ctrlr || ctrlr->ending || ctrlr->transport != connect->queue->transport)
		return refuse_parameter(connect, IN_DATA(cntlid),
					"there is no controller with that ID on this transport");
	if (strcmp(ctrlr->hostnqn, data->hostnqn) != 0)
		return refuse_parameter(connect, IN_DATA(hostnqn), "that controller belongs to another host");
	if (memcmp(ctrlr->info.hostid.bytes, data->hostid, sizeof(data->hostid)) != 0)
		return refuse_parameter(connect, IN_DATA(hostid),
					"that controller belongs to another host ID");
	if (!has_same_security(weft_ctrlr_find_queue(ctrlr, 0), connect->queue))
		return refuse(connect, WEFT_REFUSED_TLS, WEFT_NVME_CONNECT_BAD_HOST,
			      "either all of a controller's queues have TLS with one kind of key, or none");
	if (!weft_ctrlr_takes_io_queues(ctrlr))
		return refuse(connect, WEFT_REFUSED_PROTOCOL, WEFT_NVME_COMMAND_SEQUENCE_ERROR,
			      "the controller is not enabled");
	if (connect->cmd.qid > weft_ctrlr_io_queues_max(ctrlr))
		return WEFT_REFUSE(refuse_parameter(connect, IN_COMMAND(qid),
						    "the queue ID is above max_io_qpairs_per_ctrlr"));
	return join_when_clear(connect, ctrlr);
}

static uint16_t check_secure_channel(const struct connect *connect, const struct weft_subsystem *subsystem)
{
	const char *hostnqn = connect->data.hostnqn;

	if (!connect->queue->psk)
		return weft_credentials_need_tls(subsystem, hostnqn)
			       ? refuse(connect, WEFT_REFUSED_TLS, WEFT_NVME_CONNECT_BAD_HOST,
					"the host has a key but no dhchap_key, so it can prove nothing "
					"without TLS; connect to a listener with secure_channel, or give it "
					"a dhchap_key with nvmf_subsystem_set_keys")
			       : WEFT_NVME_SUCCESS;

	struct weft_error error;

	if (weft_secure_channel_admit(connect->queue, connect->cmd.qid, subsystem, hostnqn, &error) == 0)
		return WEFT_NVME_SUCCESS;
	return error.code == -ENOMEM
		       ? refuse(connect, WEFT_REFUSED_RESOURCES, WEFT_NVME_CONNECT_BUSY, error.text)
		       : refuse(connect, WEFT_REFUSED_TLS, WEFT_NVME_CONNECT_BAD_HOST, error.text);
}

static uint16_t check_clear_on_secure_port(const struct connect *connect,
					   const struct weft_subsystem *subsystem)
{
	struct weft_queue *queue = connect->queue;

	queue->admin.auth_info.needs_tls = !queue->psk && weft_listener_is_secure(&queue->listen_address);
	if (!queue->admin.auth_info.needs_tls)
		return WEFT_NVME_SUCCESS;

	const char *fault =
		weft_secure_channel_check_clear(queue, connect->cmd.qid, subsystem, connect->data.hostnqn);

	return fault ? refuse(connect, WEFT_REFUSED_TLS, WEFT_NVME_CONNECT_BAD_HOST, fault)
		     : WEFT_NVME_SUCCESS;
}

uint16_t weft_cmd_connect(struct weft_request *request)
{
	struct connect connect = { .request = request, .queue = request->queue };

	memcpy(&connect.cmd, &request->cmd, sizeof(connect.cmd));
	weft_iov_read(request->iov, 0, &connect.data, sizeof(connect.data));

	uint16_t status = check_form(&connect);

	if (status != WEFT_NVME_SUCCESS)
		return status;

	struct weft_subsystem *subsystem = weft_subsystem_find_for_host(connect.data.subnqn);

	status = check_clear_on_secure_port(&connect, subsystem);
	if (status != WEFT_NVME_SUCCESS)
		return status;
	if (!subsystem) {
		request->result = IN_DATA(subnqn);
		return refuse(&connect, WEFT_REFUSED_SUBSYSTEM, WEFT_NVME_CONNECT_BAD_PARAMETER,
			      "there is no such subsystem");
	}
	if (!weft_subsystem_listens_on(subsystem, &connect.queue->listen_address))
		return refuse(&connect, WEFT_REFUSED_SUBSYSTEM, WEFT_NVME_CONNECT_BAD_HOST,
			      "the subsystem does not listen on that address; nvmf_subsystem_add_listener "
			      "would make it");
	status = check_secure_channel(&connect, subsystem);
	if (status != WEFT_NVME_SUCCESS)
		return status;
	return connect.cmd.qid ? connect_io_queue(&connect, subsystem)
			       : connect_admin_queue(&connect, subsystem);
}
