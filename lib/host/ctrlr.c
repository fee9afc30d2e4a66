/* Attaching to a controller and detaching from it, each from top to bottom. */
#include <errno.h>
#include <stdio.h>

#include "crypto/vault.h"
#include "host/core.h"
#include "host/succession.h"
#include "util/log.h"

enum {
	DEFAULT_CONNECT_TIMEOUT_MS = 10000,
	DEFAULT_ADMIN_TIMEOUT_MS = 30000,
	DEFAULT_KATO_MS = 10000,
	IO_QUEUES_MAX = 1024,
	PCIE_ADMIN_DEPTH = 63, /* Hyper-V's drives need the submission queue to fill whole pages */
	DEPTH_FOR_ZERO_MQES = 63,
	HEALTH_WARNINGS = 0x1f,
};

static struct weft_uuid process_hostid;

static void draw_hostid(void)
{
	weft_uuid_generate(&process_hostid);
}

struct weft_uuid weft_host_process_id(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, draw_hostid);
	return process_hostid;
}

void weft_host_set_process_id(const struct weft_uuid *id)
{
	weft_host_process_id(); /* or it would be drawn later */
	process_hostid = *id;
}

static void settle_opts(struct weft_host_ctrlr *ctrlr)
{
	struct weft_host_trid *trid = &ctrlr->info.trid;
	struct weft_host_opts *opts = &ctrlr->opts;
	char uuid[WEFT_UUID_TEXT_SIZE];

	opts->io_queues = WEFT_MIN(opts->io_queues ?: IO_QUEUES_MAX, IO_QUEUES_MAX);
	opts->connect_timeout_ms = opts->connect_timeout_ms ?: DEFAULT_CONNECT_TIMEOUT_MS;
	opts->admin_timeout_ms = opts->admin_timeout_ms ?: DEFAULT_ADMIN_TIMEOUT_MS;
	opts->kato_ms = opts->kato_ms ?: DEFAULT_KATO_MS;
	if (trid->is_pcie)
		return;
	if (weft_uuid_is_zero(&opts->hostid))
		opts->hostid = weft_host_process_id();
	weft_uuid_format(&opts->hostid, uuid);
	if (!trid->hostnqn[0])
		snprintf(trid->hostnqn, sizeof(trid->hostnqn), WEFT_NVMF_UUID_NQN_PREFIX "%s", uuid);
	if (!trid->subnqn[0])
		snprintf(trid->subnqn, sizeof(trid->subnqn), WEFT_DISCOVERY_NQN);
}

static int read_capabilities(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_host_ctrlr_info *info = &ctrlr->info;
	uint64_t version = 0;

	if (weft_host_read_register(ctrlr, WEFT_NVME_REG_CAP, &info->cap, error) ||
	    weft_host_read_register(ctrlr, WEFT_NVME_REG_VS, &version, error))
		return error->code;
	info->version = (uint32_t)version;
	info->queue_depth_max = WEFT_MIN(info->cap & WEFT_NVME_CAP_MQES_MASK, WEFT_HOST_QUEUE_DEPTH_MAX);
	if (!info->queue_depth_max && (info->quirks & WEFT_HOST_QUIRK_ZERO_MQES))
		info->queue_depth_max = DEPTH_FOR_ZERO_MQES;
	if (!info->queue_depth_max)
		return weft_fail(error, -EPROTO, "%s claims that its queues hold no commands",
				 weft_host_trid_format(&info->trid).full);
	if (info->cap & WEFT_NVME_CAP_MPSMIN_MASK)
		return weft_fail(error, -EOPNOTSUPP, "%s needs pages larger than 4 KiB",
				 weft_host_trid_format(&info->trid).full);
	return 0;
}

static int connect_admin_queue(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	const struct weft_host_qpair_opts opts = { .depth = ctrlr->info.trid.is_pcie
								    ? PCIE_ADMIN_DEPTH
								    : WEFT_HOST_ADMIN_DEPTH };
	struct weft_list dropped = WEFT_LIST_INIT(dropped);

	ctrlr->admin = weft_host_connect(ctrlr, 0, &opts, error);
	if (ctrlr->admin && weft_host_has_generated_psk(ctrlr)) {
		if (weft_host_qpair_destroy(ctrlr->admin, &dropped, error))
			return error->code;
		ctrlr->admin = NULL;
		ctrlr->admin = weft_host_connect(ctrlr, 0, &opts, error);
	}
	return ctrlr->admin ? 0 : error->code;
}

/* A drive's admin queue is set up through its registers, and a target's are read through that queue. */
static int bring_up(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	int status = ctrlr->info.trid.is_pcie
			     ? read_capabilities(ctrlr, error) ?: weft_host_disable(ctrlr, error) ?: connect_admin_queue(ctrlr, error)
			     : connect_admin_queue(ctrlr, error) ?: read_capabilities(ctrlr, error);

	status = status ?: weft_host_enable(ctrlr, error);
	ctrlr->enabled = status == 0;
	ctrlr->keep_alive_sent_ns = weft_system_clock_ns();
	return status;
}

static int identify(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	const unsigned mdts_max = __builtin_ctz(WEFT_HOST_TRANSFER_MAX / WEFT_NVME_PAGE_SIZE);
	struct weft_host_ctrlr_info *info = &ctrlr->info;
	const struct weft_nvme_id_ctrlr *id = &info->id;

	if (weft_host_identify(ctrlr, WEFT_NVME_CNS_CTRLR, 0, &info->id, error))
		return error->code;
	info->transfer_max_bytes = WEFT_NVME_PAGE_SIZE
				   << (id->mdts ? WEFT_MIN(id->mdts, mdts_max) : mdts_max);
	info->is_discovery = id->cntrltype == WEFT_NVME_CNTRLTYPE_DISCOVERY ||
			     strcmp(info->trid.subnqn, WEFT_DISCOVERY_NQN) == 0;
	info->has_ana = id->cmic & WEFT_NVME_CMIC_ANA;
	if (!info->trid.is_pcie && id->maxcmd)
		info->queue_depth_max = WEFT_MIN(info->queue_depth_max, id->maxcmd);
	return 0;
}

static int set_feature(struct weft_host_ctrlr *ctrlr, enum weft_nvme_feature_id id, uint32_t value,
		       uint64_t *result, struct weft_error *error)
{
	const struct weft_nvme_cmd cmd = { .opcode = WEFT_NVME_SET_FEATURES, .cdw10 = id, .cdw11 = value };

	return weft_host_admin(ctrlr, &cmd, NULL, 0, result, error);
}

static int prepare_for_io(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	uint32_t notices = ctrlr->info.id.oaes & (WEFT_NVME_NOTICE_NS_BIT | WEFT_NVME_NOTICE_ANA_BIT);
	uint32_t last = ctrlr->opts.io_queues - 1;
	uint64_t granted = 0;

	if (set_feature(ctrlr, WEFT_NVME_FEATURE_QUEUE_COUNT, last | last << 16, &granted, error))
		return error->code;
	ctrlr->granted_queues = WEFT_MIN((uint16_t)granted, (uint16_t)(granted >> 16)) + 1U;
	ctrlr->info.io_queues = WEFT_MIN(ctrlr->granted_queues, last + 1);

	/* Some targets refuse the health bits, and one that refuses it all merely has no events for us. */
	int status = set_feature(ctrlr, WEFT_NVME_FEATURE_EVENTS, notices | HEALTH_WARNINGS, NULL, error);

	if (status > 0)
		status = set_feature(ctrlr, WEFT_NVME_FEATURE_EVENTS, notices, NULL, error);
	if (status < 0)
		return status;
	pthread_mutex_lock(&ctrlr->admin_mutex);
	weft_host_request_event(ctrlr);
	pthread_mutex_unlock(&ctrlr->admin_mutex);
	return 0;
}

static int check_secrets(const struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	const struct weft_host_trid *trid = &ctrlr->info.trid;

	if (ctrlr->secrets[WEFT_PSK].kind && !trid->is_pcie && trid->address.trtype != WEFT_TRTYPE_TCP)
		return weft_fail(error, -EINVAL, "a psk is for TLS, which only TCP has");
	return weft_secrets_check(ctrlr->secrets, error);
}

static int start(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	if (check_secrets(ctrlr, error))
		return error->code;
	if (ctrlr->transport->open && ctrlr->transport->open(ctrlr, error))
		return error->code;
	ctrlr->opened = true;
	ctrlr->qid_taken = calloc(ctrlr->opts.io_queues + 1, 1);
	if (!ctrlr->qid_taken)
		return weft_fail(error, -ENOMEM, "no memory for a controller");
	ctrlr->admin_region = weft_region_create(WEFT_HOST_ADMIN_DATA_MAX, ctrlr->info.numa_node, 0, error);
	if (!ctrlr->admin_region || bring_up(ctrlr, error) || identify(ctrlr, error))
		return error->code;
	return ctrlr->info.is_discovery ? 0 : prepare_for_io(ctrlr, error);
}

struct weft_host_ctrlr *weft_host_attach_with(const struct weft_host_transport *transport, void *state,
					      const struct weft_host_trid *trid,
					      const struct weft_host_opts *opts, struct weft_error *error)
{
	struct weft_host_ctrlr *ctrlr = calloc(1, sizeof(*ctrlr));
	struct weft_secret *secrets = ctrlr ? weft_vault_alloc(sizeof(opts->secrets)) : NULL;

	if (!secrets) {
		free(ctrlr);
		weft_fail(error, -ENOMEM, "no memory for a controller");
		return NULL;
	}
	ctrlr->transport = transport;
	ctrlr->state = state;
	ctrlr->opts = *opts;
	ctrlr->secrets = memcpy(secrets, opts->secrets, sizeof(opts->secrets));
	explicit_bzero(ctrlr->opts.secrets, sizeof(ctrlr->opts.secrets));
	weft_vault_sweep();
	ctrlr->info.trid = *trid;
	ctrlr->info.numa_node = WEFT_NUMA_ANY;
	ctrlr->info.transfer_max_bytes = WEFT_NVME_PAGE_SIZE;
	pthread_mutex_init(&ctrlr->admin_mutex, NULL);
	pthread_mutex_init(&ctrlr->mutex, NULL);
	settle_opts(ctrlr);
	if (start(ctrlr, error) == 0)
		return ctrlr;
	weft_host_fail(ctrlr, error);
	weft_host_detach(ctrlr);
	return NULL;
}

struct weft_host_ctrlr *weft_host_attach(const struct weft_host_trid *trid, const struct weft_host_opts *opts,
					 struct weft_error *error)
{
	const struct weft_host_transport *transport = weft_host_transport_for(trid);

	if (transport)
		return weft_host_attach_with(transport, NULL, trid, opts, error);
	weft_fail(error, -EPROTONOSUPPORT,
		  "cannot reach %s: this build was configured without that transport",
		  weft_host_trid_format(trid).full);
	return NULL;
}

void weft_host_detach(struct weft_host_ctrlr *ctrlr)
{
	struct weft_list dropped = WEFT_LIST_INIT(dropped);
	struct weft_error error;

	if (weft_host_shut_down(ctrlr, &error) && error.code != -ECANCELED)
		weft_log_limited(WEFT_LOG_WARNING, "%s", error.text);
	if (ctrlr->admin && weft_host_qpair_destroy(ctrlr->admin, &dropped, &error)) {
		weft_log(WEFT_LOG_ERROR, "%s; its memory will never be freed", error.text);
		return;
	}
	if (ctrlr->opened && ctrlr->transport->close)
		ctrlr->transport->close(ctrlr);
	weft_region_destroy(ctrlr->admin_region);
	pthread_mutex_destroy(&ctrlr->admin_mutex);
	pthread_mutex_destroy(&ctrlr->mutex);
	weft_vault_free(ctrlr->secrets);
	free(ctrlr->qid_taken);
	free(ctrlr);
}

int weft_host_give_up(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	int status = weft_host_shut_down(ctrlr, error);
	struct weft_error failure;

	if (!ctrlr->shutdown_begun)
		status = weft_host_check_failed(ctrlr, error);
	/* An exit may free our memory before it stops the drive. */
	if (ctrlr->info.trid.is_pcie && ctrlr->transport->quiesce(ctrlr->admin, &failure))
		weft_log(WEFT_LOG_ERROR, "%s", failure.text);
	return status;
}

uint32_t weft_host_granted_queues(const struct weft_host_ctrlr *ctrlr)
{
	return ctrlr->granted_queues;
}

const struct weft_host_ctrlr_info *weft_host_get_info(const struct weft_host_ctrlr *ctrlr)
{
	return &ctrlr->info;
}
