/* Making and destroying queue pairs. */
#include <errno.h>
#include <stdio.h>

#include "host/core.h"

enum {
	DEFAULT_DEPTH = 128
};

static const char *connect_advice(const struct weft_host_io *io)
{
	uint32_t subnqn_field = WEFT_NVMF_PARAMETER_IN_DATA | offsetof(struct weft_nvmf_connect_data, subnqn);

	switch (io->status & WEFT_NVME_STATUS_MASK) {
	case WEFT_NVME_CONNECT_BAD_HOST:
		return "the host is not allowed; add its NQN to the subsystem, and check that the subsystem "
		       "listens there";
	case WEFT_NVME_CONNECT_BUSY:
		return "it has no controller to spare";
	case WEFT_NVME_CONNECT_BAD_PARAMETER:
		if ((uint32_t)io->result == subnqn_field)
			return "it has no subsystem with that NQN; nvme_identify without subnqn lists those "
			       "that it has";
		return "it does not accept one of the parameters";
	default:
		return weft_nvme_status_name(io->status);
	}
}

/* SPDK reports an internal error when it has no controller ID left. */
static bool lacks_room(const struct weft_host_io *io)
{
	uint16_t code = io->status & WEFT_NVME_STATUS_MASK;

	return code == WEFT_NVME_CONNECT_BUSY || code == WEFT_NVME_INTERNAL_ERROR;
}

static void prepare_connect(struct weft_host_ctrlr *ctrlr, const struct weft_host_qpair *qpair,
			    struct weft_host_io *io)
{
	struct weft_nvmf_connect_data *data = ctrlr->admin_region->base;
	const struct weft_nvmf_connect_cmd cmd = {
		.qid = qpair->qid,
		.sqsize = qpair->depth,
		.kato_ms = qpair->qid ? 0 : ctrlr->opts.kato_ms,
	};

	*data = (struct weft_nvmf_connect_data){ .cntlid = qpair->qid ? ctrlr->cntlid
								      : WEFT_NVMF_CNTLID_DYNAMIC };
	memcpy(data->hostid, ctrlr->opts.hostid.bytes, sizeof(data->hostid));
	snprintf(data->subnqn, sizeof(data->subnqn), "%s", ctrlr->info.trid.subnqn);
	snprintf(data->hostnqn, sizeof(data->hostnqn), "%s", ctrlr->info.trid.hostnqn);
	*io = (struct weft_host_io){ .length = sizeof(*data) };
	memcpy(&io->cmd, &cmd, sizeof(cmd));
	io->cmd.opcode = WEFT_NVME_FABRICS;
	io->cmd.fctype = WEFT_NVMF_CONNECT;
}

static int send_connect(struct weft_host_ctrlr *ctrlr, struct weft_host_qpair *qpair, struct weft_host_io *io,
			struct weft_error *error)
{
	prepare_connect(ctrlr, qpair, io);

	int status = weft_host_execute(ctrlr, qpair, io, ctrlr->opts.connect_timeout_ms, error);

	if (status > 0)
		return weft_fail(error, lacks_room(io) && !qpair->qid ? -EBUSY : -ECONNREFUSED,
				 "%s refused queue %u of host %s: %s",
				 weft_host_trid_format(&ctrlr->info.trid).full, qpair->qid,
				 ctrlr->info.trid.hostnqn, connect_advice(io));
	if (status == 0 && qpair->qid == 0)
		ctrlr->cntlid = (uint16_t)io->result;
	return status ?: weft_host_authenticate(qpair, io, error);
}

static int disconnect(struct weft_host_qpair *qpair, struct weft_list *unfinished, struct weft_error *error)
{
	if (qpair->transport->quiesce(qpair, error))
		return error->code = -EBUSY;
	weft_host_trackers_fini(qpair, unfinished);
	qpair->transport->free(qpair);
	return 0;
}

static int join_controller(struct weft_host_ctrlr *ctrlr, struct weft_host_qpair *qpair,
			   struct weft_error *error)
{
	struct weft_list dropped = WEFT_LIST_INIT(dropped);
	bool fabrics = !ctrlr->info.trid.is_pcie;
	struct weft_error ignored;
	struct weft_host_io io;
	int status = weft_host_trackers_init(qpair);

	if (status)
		weft_fail(error, status, "no memory for a queue pair");
	/* The mutex guards Connect's data, so it is held until the command can no longer be in flight. */
	if (fabrics)
		pthread_mutex_lock(&ctrlr->admin_mutex);
	if (fabrics && status == 0)
		status = send_connect(ctrlr, qpair, &io, error);
	if (status)
		disconnect(qpair, &dropped, &ignored);
	if (fabrics)
		pthread_mutex_unlock(&ctrlr->admin_mutex);
	return status;
}

struct weft_host_qpair *weft_host_connect(struct weft_host_ctrlr *ctrlr, uint16_t qid,
					  const struct weft_host_qpair_opts *opts, struct weft_error *error)
{
	struct weft_host_qpair *qpair = ctrlr->transport->connect(ctrlr, qid, opts, error);

	if (!qpair) {
		weft_host_blame(ctrlr, error, error);
		return NULL;
	}
	qpair->transport = ctrlr->transport;
	qpair->ctrlr = ctrlr;
	qpair->qid = qid;
	qpair->depth = (uint16_t)opts->depth;
	qpair->transfer_max_bytes = qid ? ctrlr->info.transfer_max_bytes : WEFT_HOST_ADMIN_DATA_MAX;
	return join_controller(ctrlr, qpair, error) ? NULL : qpair;
}

/* In rotation, as a target may refuse an ID whose old queue it is still taking down. */
static uint16_t take_qid(struct weft_host_ctrlr *ctrlr)
{
	uint16_t qid = 0;

	pthread_mutex_lock(&ctrlr->mutex);
	for (uint32_t tried = 0; tried < ctrlr->info.io_queues && !qid; tried++) {
		ctrlr->last_qid = ctrlr->last_qid % ctrlr->info.io_queues + 1;
		qid = ctrlr->qid_taken[ctrlr->last_qid] ? 0 : ctrlr->last_qid;
	}
	ctrlr->qid_taken[qid] = true;
	pthread_mutex_unlock(&ctrlr->mutex);
	return qid;
}

static void return_qid(struct weft_host_ctrlr *ctrlr, uint16_t qid)
{
	pthread_mutex_lock(&ctrlr->mutex);
	ctrlr->qid_taken[qid] = false;
	pthread_mutex_unlock(&ctrlr->mutex);
}

struct weft_host_qpair *weft_host_qpair_create(struct weft_host_ctrlr *ctrlr,
					       const struct weft_host_qpair_opts *opts,
					       struct weft_error *error)
{
	struct weft_host_qpair_opts settled = *opts;

	if (weft_host_check_failed(ctrlr, error))
		return NULL;

	uint16_t qid = take_qid(ctrlr);

	if (!qid) {
		weft_fail(error, -ENOSPC, "%s has only %u I/O queues: use fewer cores or queue pairs",
			  weft_host_trid_format(&ctrlr->info.trid).full, ctrlr->info.io_queues);
		return NULL;
	}
	settled.depth = WEFT_MIN(opts->depth ? opts->depth : DEFAULT_DEPTH, ctrlr->info.queue_depth_max);

	struct weft_host_qpair *qpair = weft_host_connect(ctrlr, qid, &settled, error);

	if (!qpair)
		return_qid(ctrlr, qid);
	return qpair;
}

int weft_host_qpair_destroy(struct weft_host_qpair *qpair, struct weft_list *unfinished,
			    struct weft_error *error)
{
	struct weft_host_ctrlr *ctrlr = qpair->ctrlr;
	uint16_t qid = qpair->qid;
	int status = disconnect(qpair, unfinished, error);

	if (status == 0)
		return_qid(ctrlr, qid);
	return status;
}
