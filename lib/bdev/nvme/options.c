/* The settings that all controllers share. */
#include <errno.h>

#include "bdev/nvme/ctrlr.h"

static struct weft_nvme_options current = { .keep_alive_timeout_ms = 10000, .retry_count = 3 };
static bool allow_physical_dma;

const struct weft_nvme_options *weft_nvme_get_options(void)
{
	return &current;
}

int weft_nvme_check_recovery(const struct weft_nvme_recovery *recovery, struct weft_error *error)
{
	int64_t loss = recovery->ctrlr_loss_timeout_sec;
	uint32_t delay = recovery->reconnect_delay_sec, fast_fail = recovery->fast_io_fail_timeout_sec;

	if (loss < -1)
		return weft_fail(error, -EINVAL, "ctrlr_loss_timeout_sec must be -1, for never, or more");
	if (loss == 0 && (delay || fast_fail))
		return weft_fail(error, -EINVAL,
				 "reconnect_delay_sec and fast_io_fail_timeout_sec need a "
				 "ctrlr_loss_timeout_sec: give one, or -1 for never");
	if (loss != 0 && delay == 0)
		return weft_fail(error, -EINVAL, "ctrlr_loss_timeout_sec needs a reconnect_delay_sec");
	if (fast_fail && fast_fail < delay)
		return weft_fail(error, -EINVAL,
				 "fast_io_fail_timeout_sec cannot be less than reconnect_delay_sec");
	if (loss > 0 && WEFT_MAX(delay, fast_fail) > loss)
		return weft_fail(error, -EINVAL,
				 "neither reconnect_delay_sec nor fast_io_fail_timeout_sec can be more than "
				 "ctrlr_loss_timeout_sec");
	return 0;
}

int weft_nvme_set_options(const struct weft_nvme_options *options, struct weft_error *error)
{
	if (weft_nvme_check_recovery(&options->recovery, error))
		return error->code;
	if (options->retry_count < -1)
		return weft_fail(error, -EINVAL, "bdev_retry_count must be -1, for no limit, or more");
	if (weft_nvme_next(NULL))
		return weft_fail(error, -EPERM,
				 "controller %s is attached: set the options first, or detach it",
				 weft_nvme_next(NULL)->info.name);
	current = *options;
	return 0;
}

struct weft_nvme_balance weft_nvme_inherit_balance(const struct weft_nvme_balance *own,
						   const struct weft_nvme_balance *parent)
{
	struct weft_nvme_balance balance = {
		.policy = own->policy ? own->policy : parent->policy,
		.selector = own->selector ? own->selector : parent->selector,
		.min_io = own->min_io ? own->min_io : parent->min_io,
	};

	/* That is how SPDK's files say that it was not set. */
	if (balance.min_io == UINT32_MAX)
		balance.min_io = 1;
	return balance;
}

void weft_nvme_allow_physical_dma(bool allow)
{
	allow_physical_dma = allow;
}

static uint32_t whole_ms(uint64_t us)
{
	return (uint32_t)WEFT_MIN(us / 1000 + (us % 1000 != 0), UINT32_MAX);
}

struct weft_host_opts weft_nvme_host_opts(const struct weft_nvme_path *path)
{
	const struct weft_nvme_path_opts *opts = &path->info.opts;
	bool is_tcp = !opts->trid.is_pcie && opts->trid.address.trtype == WEFT_TRTYPE_TCP;
	uint32_t usual_connect_ms = is_tcp ? current.tcp_connect_timeout_ms : 0;

	return (struct weft_host_opts){
		.io_queues = opts->io_queues ? opts->io_queues : weft_reactor_count(),
		.connect_timeout_ms =
			opts->connect_timeout_us ? whole_ms(opts->connect_timeout_us) : usual_connect_ms,
		.admin_timeout_ms = whole_ms(current.timeout_admin_us),
		.kato_ms = current.keep_alive_timeout_ms,
		.header_digest = opts->header_digest,
		.data_digest = opts->data_digest,
		.rdma_srq_size = current.rdma_srq_size,
		.allow_physical_dma = allow_physical_dma,
		.dhchap = current.dhchap,
		.cancel = &path->cancel,
	};
}
