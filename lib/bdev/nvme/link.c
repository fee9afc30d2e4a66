#include "bdev/nvme/link.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "bdev/nvme/queue.h"
#include "crypto/vault.h"
#include "host/succession.h"
#include "util/log.h"

enum {
	DEPTH_DEFAULT = 256,
	DRAIN_MS = 3000,
	DRAIN_STEP_US = 1000,
	WZSL_MAX = 20, /* more than any command can ask for */
};

static bool allow_physical_dma;

/* Few controllers before NVMe 2.0 know this structure, so a refusal only means that they set no limits. */
static int read_limits(struct weft_nvme_link *link, struct weft_error *error)
{
	const struct weft_host_ctrlr_info *info = weft_host_get_info(link->host);
	const struct weft_nvme_cmd cmd = { .opcode = WEFT_NVME_IDENTIFY,
					   .cdw10 = WEFT_NVME_CNS_COMMAND_SET_CTRLR };
	struct weft_nvme_id_nvm_ctrlr limits;
	uint64_t result;
	int status = WEFT_NVME_INVALID_FIELD;

	/* Older ones look only at the low bits of CNS, and would answer another question. */
	if (info->version >= WEFT_NVME_VERSION_1_3)
		status = weft_host_admin(link->host, &cmd, &limits, sizeof(limits), &result, error);
	if (status < 0)
		return status;
	if (status != WEFT_NVME_SUCCESS)
		memset(&limits, 0, sizeof(limits));
	link->resources.unmap_max_blocks = limits.dmrsl ? limits.dmrsl : UINT32_MAX;
	if (limits.dmsl && limits.dmsl < link->resources.unmap_max_blocks)
		link->resources.unmap_max_blocks = (uint32_t)limits.dmsl;
	/* Some drives hold Write Zeroes to their transfer limit, though it moves no data. */
	if ((info->id.oncs & WEFT_NVME_ONCS_WRITE_ZEROES) &&
	    !(info->quirks & WEFT_HOST_QUIRK_NO_WRITE_ZEROES))
		link->resources.zeroes_max_bytes = limits.wzsl ? (uint64_t)WEFT_NVME_PAGE_SIZE
									 << WEFT_MIN(limits.wzsl, WZSL_MAX)
							       : info->transfer_max_bytes;
	return 0;
}

int weft_nvme_check_queues(const struct weft_host_trid *trid, uint32_t io_queues, struct weft_error *error)
{
	if (io_queues < weft_reactor_count())
		return weft_fail(error, -ENOSPC,
				 "%s offers %" PRIu32 " I/O queues, but each of the %u reactors needs one: "
				 "allow it more, or start with fewer cores in -m",
				 weft_host_trid_format(trid).full, io_queues, weft_reactor_count());
	return 0;
}

static int check_host(const struct weft_host_ctrlr_info *info, struct weft_error *error)
{
	if (info->is_discovery)
		return weft_fail(error, -EINVAL, "%s is a discovery service, which has no namespaces",
				 weft_host_trid_format(&info->trid).full);
	return weft_nvme_check_queues(&info->trid, info->io_queues, error);
}

/* The region holds the ranges and then the zeroes, so a drive that fetches too many ranges stays inside. */
static int create_queues(struct weft_nvme_link *link, struct weft_error *error)
{
	const struct weft_host_ctrlr_info *info = weft_host_get_info(link->host);
	uint32_t wanted = weft_nvme_get_options()->io_queue_requests;
	uint32_t depth = WEFT_MIN(wanted ? wanted : DEPTH_DEFAULT, info->queue_depth_max);
	size_t range_bytes = weft_round_up(sizeof(struct weft_nvme_dsm_range) * depth * weft_reactor_count(),
					   WEFT_NVME_PAGE_SIZE);

	link->resources.region = weft_region_create(range_bytes + WEFT_NVME_ZEROES_BYTES, info->numa_node,
						    WEFT_REGION_POPULATE, error);
	if (!link->resources.region)
		return error->code;
	link->resources.zeroes = (char *)link->resources.region->base + range_bytes;

	struct weft_nvme_dsm_range *ranges = link->resources.region->base;

	for (unsigned i = 0; i < weft_reactor_count(); i++, ranges += depth) {
		const struct weft_host_qpair_opts opts = { .depth = depth, .thread = i };

		link->queues[i] = weft_nvme_queue_create(link->path, weft_reactor_at(i), &link->resources,
							 ranges, depth);
		if (!link->queues[i])
			return weft_fail(error, -ENOMEM, "no memory for a queue");
		link->queues[i]->qpair = weft_host_qpair_create(link->host, &opts, error);
		if (!link->queues[i]->qpair)
			return error->code;
	}
	return 0;
}

void weft_nvme_allow_physical_dma(bool allow)
{
	allow_physical_dma = allow;
}

static uint32_t whole_ms(uint64_t us)
{
	return (uint32_t)WEFT_MIN(us / 1000 + (us % 1000 != 0), UINT32_MAX);
}

struct weft_host_opts weft_nvme_host_opts(const struct weft_nvme_path_opts *opts, const atomic_bool *cancel)
{
	const struct weft_nvme_options *options = weft_nvme_get_options();
	bool is_tcp = !opts->trid.is_pcie && opts->trid.address.trtype == WEFT_TRTYPE_TCP;
	uint32_t usual_connect_ms = is_tcp ? options->tcp_connect_timeout_ms : 0;

	return (struct weft_host_opts){
		.io_queues = opts->io_queues ? opts->io_queues : weft_reactor_count(),
		.connect_timeout_ms =
			opts->connect_timeout_us ? whole_ms(opts->connect_timeout_us) : usual_connect_ms,
		.admin_timeout_ms = whole_ms(options->timeout_admin_us),
		.kato_ms = options->keep_alive_timeout_ms,
		.header_digest = opts->header_digest,
		.data_digest = opts->data_digest,
		.allow_physical_dma = allow_physical_dma,
		.dhchap = options->dhchap,
		.cancel = cancel,
	};
}

/* Each connection gets the secrets that the path's keys have at that moment. */
static struct weft_host_ctrlr *attach(const struct weft_nvme_path *path, struct weft_error *error)
{
	struct weft_host_opts *opts = weft_vault_alloc(sizeof(*opts));
	int status = 0;

	if (!opts) {
		weft_fail(error, -ENOMEM, "no memory for a controller");
		return NULL;
	}
	*opts = weft_nvme_host_opts(&path->info.opts, &path->cancel);
	weft_admin_lock();
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES && status == 0; role++)
		status = weft_key_get_secret(path->info.opts.keys.in_slot[role], role, &opts->secrets[role],
					     error);
	weft_admin_unlock();

	struct weft_host_ctrlr *host = status ? NULL : weft_host_attach(&path->info.opts.trid, opts, error);

	weft_vault_free(opts);
	return host;
}

struct weft_nvme_link *weft_nvme_link_open(struct weft_nvme_path *path, struct weft_error *error)
{
	struct weft_nvme_link *link =
		calloc(1, sizeof(*link) + weft_reactor_count() * sizeof(struct weft_nvme_queue *));
	struct weft_error no_reason = { 0 };

	if (!link) {
		weft_fail(error, -ENOMEM, "no memory for a connection");
		return NULL;
	}
	link->path = path;
	link->host = attach(path, error);
	if (!link->host) {
		free(link);
		return NULL;
	}
	if (check_host(weft_host_get_info(link->host), error) || read_limits(link, error) ||
	    create_queues(link, error)) {
		weft_nvme_link_close(link, &no_reason);
		return NULL;
	}
	return link;
}

/* NULL only if the link did not get as far as to open. */
static struct weft_nvme_queue *queue_on(const struct weft_reactor *reactor, const struct weft_nvme_link *link)
{
	return link->queues[weft_reactor_index(reactor)];
}

static void install(struct weft_reactor *reactor, void *link)
{
	weft_nvme_queue_install(queue_on(reactor, link));
}

void weft_nvme_link_install(struct weft_nvme_link *link)
{
	weft_reactors_call(install, link);
}

static void stop_accepting(struct weft_reactor *reactor, void *link)
{
	queue_on(reactor, link)->accepting = false;
}

void weft_nvme_link_drain(struct weft_nvme_link *link, struct weft_error *reason)
{
	uint64_t deadline_ns = weft_clock_ns() + DRAIN_MS * WEFT_NS_PER_MS;

	weft_reactors_call(stop_accepting, link);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		while (link->queues[i]->polling) {
			if (weft_clock_ns() >= deadline_ns) {
				weft_fail(reason, -ETIMEDOUT, "its I/O had not finished after %d ms",
					  DRAIN_MS);
				return;
			}
			usleep(DRAIN_STEP_US);
		}
	}
}

static void uninstall(struct weft_reactor *reactor, void *link)
{
	if (queue_on(reactor, link))
		weft_nvme_queue_uninstall(queue_on(reactor, link));
}

static void retry_unfinished(struct weft_reactor *reactor, void *arg)
{
	const struct weft_nvme_link *link = arg;

	if (queue_on(reactor, link))
		weft_nvme_queue_retry_unfinished(queue_on(reactor, link), link->quiesce_ns);
}

/* However long it takes: until then the device may write to the I/Os' memory. */
static void destroy_qpair(struct weft_nvme_queue *queue)
{
	struct weft_error error;

	while (weft_host_qpair_destroy(queue->qpair, &queue->unfinished, &error)) {
		weft_log_limited(WEFT_LOG_ERROR, "%s: its I/O is stuck, because %s",
				 queue->path->ctrlr->info.name, error.text);
		sleep(1);
	}
}

/* A cancelled wait only follows from some other failure. */
static bool may_leave_target_running(int code)
{
	return code && code != -ECONNRESET && code != -ECANCELED;
}

/*
 * Unless it was the target that hung up, it may still carry out a write after we have sent that elsewhere,
 * and newer ones too. If it runs at all, it ends the controller's commands once it has missed the
 * keep-alives.
 */
static uint64_t quiesce_time_ns(const struct weft_nvme_link *link, const struct weft_error *reason)
{
	bool needed = may_leave_target_running(reason->code);

	for (unsigned i = 0; i < weft_reactor_count() && link->queues[i]; i++)
		needed |= may_leave_target_running(link->queues[i]->failure.code);
	if (link->path->info.opts.trid.is_pcie || !needed)
		return 0;
	return weft_nvme_get_options()->keep_alive_timeout_ms * WEFT_NS_PER_MS;
}

/* A target that has hung up is no worse than one that was down already, and detaching that succeeds. */
static void shut_down(const struct weft_nvme_link *link)
{
	struct weft_error error;

	if (!weft_host_shut_down(link->host, &error) || error.code == -ECONNRESET)
		return;
	/* One that was never accepted has carried no writes. Only this thread changes that flag. */
	if (link->path->accepted && (link->path->requests & WEFT_NVME_ASK_LEAVE))
		link->path->shutdown_failure = error;
	if (error.code != -ECANCELED)
		weft_log(WEFT_LOG_WARNING, "%s", error.text);
}

void weft_nvme_link_close(struct weft_nvme_link *link, struct weft_error *reason)
{
	unsigned count = weft_reactor_count();

	weft_reactors_call(uninstall, link);
	link->quiesce_ns = quiesce_time_ns(link, reason);
	for (unsigned i = 0; i < count && link->queues[i]; i++) {
		if (link->queues[i]->failure.code && reason->code != -ENODEV)
			*reason = link->queues[i]->failure;
	}
	if (reason->code) {
		weft_host_fail(link->host, reason);
		link->path->cancel = false; /* stopping a drive's DMA must not be cut short */
	}
	for (unsigned i = 0; i < count && link->queues[i] && link->queues[i]->qpair; i++)
		destroy_qpair(link->queues[i]);
	weft_reactors_call(retry_unfinished, link);
	shut_down(link);
	weft_host_detach(link->host);
	for (unsigned i = 0; i < count; i++)
		free(link->queues[i]);
	weft_region_destroy(link->resources.region);
	free(link);
}

int weft_nvme_link_give_up(struct weft_nvme_link *link, struct weft_error *error)
{
	weft_reactors_call(uninstall, link);
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		destroy_qpair(link->queues[i]);
	return weft_host_give_up(link->host, error);
}
