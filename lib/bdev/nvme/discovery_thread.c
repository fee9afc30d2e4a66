#include "bdev/nvme/discovery_thread.h"

#include <errno.h>

#include "bdev/nvme/link.h"
#include "handover/inheritance.h"
#include "util/log.h"
#include "util/thread.h"

#define TEND_PERIOD_NS (200 * WEFT_NS_PER_MS) /* also the least time between two readings of the log */
#define ATTACHING_PERIOD_NS (20 * WEFT_NS_PER_MS)
#define REREAD_PERIOD_NS (60 * WEFT_NS_PER_SEC) /* in case a notice was lost */
#define POLL_PERIOD_NS (5 * WEFT_NS_PER_SEC)    /* for a service that sends none */

struct discovery_thread {
	struct weft_nvme_discovery *discovery;
	const struct weft_nvme_discovery_opts *opts;
	struct weft_host_ctrlr *host; /* NULL while it is down */
	uint64_t period_ns;           /* short enough for the keep-alives */
	uint64_t connect_due_ns, read_due_ns, read_ns;
	bool gets_notices, has_log;
	unsigned left_out;
};

static unsigned thread_count;

unsigned weft_nvme_discovery_thread_count(void)
{
	return thread_count;
}

static void report_failure(const struct discovery_thread *thread, const struct weft_error *error)
{
	struct weft_nvme_discovery *discovery = thread->discovery;

	weft_admin_lock();
	if (!discovery->is_stopped && error->code != discovery->info.failure.code)
		weft_log_limited(WEFT_LOG_WARNING,
				 "discovery %s keeps the paths that it has, and will try again: %s",
				 thread->opts->name, error->text);
	discovery->info.failure = *error;
	weft_admin_unlock();
}

static int connect_to_service(struct discovery_thread *thread, struct weft_error *error)
{
	const struct weft_nvme_path_opts route = { .trid = thread->opts->trid };

	weft_admin_lock();

	const struct weft_host_opts opts = weft_nvme_host_opts(&route, &thread->discovery->is_stopped);

	weft_admin_unlock();
	thread->period_ns = WEFT_MIN(TEND_PERIOD_NS, opts.kato_ms * WEFT_NS_PER_MS / 4);
	thread->host = weft_host_attach(&route.trid, &opts, error);
	if (!thread->host)
		return error->code;

	int status = weft_host_follow_discovery(thread->host, error);

	thread->gets_notices = status == 0;
	thread->read_due_ns = 0;
	return status == -ENOTSUP ? 0 : status;
}

static void adopt(struct discovery_thread *thread, const struct weft_nvme_listing *listing)
{
	struct weft_nvme_discovery *discovery = thread->discovery;

	if (listing->left_out && listing->left_out != thread->left_out)
		weft_log_limited(WEFT_LOG_WARNING,
				 "discovery %s leaves out %u of the log's entries, the first because %s",
				 thread->opts->name, listing->left_out, listing->first_left_out.text);
	thread->left_out = listing->left_out;
	weft_admin_lock();
	if (!thread->has_log || discovery->info.failure.code)
		weft_log_limited(WEFT_LOG_NOTICE, "discovery %s follows the log of %s", thread->opts->name,
				 weft_address_format(&thread->opts->trid.address).full);
	discovery->info.failure.code = 0;
	if (!discovery->is_stopped)
		weft_nvme_discovered_update(discovery, listing);
	weft_admin_unlock();
	thread->has_log = true;
}

/* A log that came whole but cannot be used leaves the connection up, so that its next change is heard of. */
static int read_log(struct discovery_thread *thread, struct weft_error *error)
{
	struct weft_nvmf_discovery_entry *entries;
	int count = weft_host_discover(thread->host, &entries, error);

	if (count < 0)
		return count;

	struct weft_nvme_listing *listing = malloc(sizeof(*listing));
	int status = listing ? 0 : weft_fail(error, -ENOMEM, "no memory for the discovery log");

	if (listing && weft_nvme_listing_fill(listing, &thread->opts->trid.address, entries, count, error))
		report_failure(thread, error);
	else if (listing)
		adopt(thread, listing);
	free(listing);
	free(entries);
	thread->read_ns = weft_clock_ns();
	thread->read_due_ns = thread->read_ns + (thread->gets_notices ? REREAD_PERIOD_NS : POLL_PERIOD_NS);
	return status;
}

static int follow_service(struct discovery_thread *thread, struct weft_error *error)
{
	if (!thread->host && weft_clock_ns() < thread->connect_due_ns)
		return 0;
	if (!thread->host && connect_to_service(thread, error))
		return error->code;

	int events = weft_host_tend(thread->host, error);

	if (events < 0)
		return events;
	if (events & WEFT_HOST_DISCOVERY_CHANGED)
		thread->read_due_ns = WEFT_MIN(thread->read_due_ns, thread->read_ns + TEND_PERIOD_NS);
	return weft_clock_ns() >= thread->read_due_ns ? read_log(thread, error) : 0;
}

static void give_up_connection(struct discovery_thread *thread, const struct weft_error *reason)
{
	report_failure(thread, reason);
	if (thread->host) {
		weft_host_fail(thread->host, reason);
		weft_host_detach(thread->host);
	}
	thread->host = NULL;
	thread->connect_due_ns = weft_clock_ns() + weft_nvme_discovery_delay_ns(thread->discovery);
}

/* Also while the service is away, by its last log. Says whether each path has been tried. */
static bool tend_paths(const struct discovery_thread *thread)
{
	struct weft_nvme_discovery *discovery = thread->discovery;

	weft_admin_lock();

	bool has_tried_all = discovery->is_stopped || weft_nvme_discovered_tend(discovery);

	discovery->info.has_attached |= thread->has_log && has_tried_all;
	weft_admin_unlock();
	return has_tried_all;
}

static void run(void *arg)
{
	struct weft_nvme_discovery *discovery = arg;
	struct discovery_thread thread = { .discovery = discovery, .opts = &discovery->info.opts };
	struct weft_error error;

	while (weft_is_taking_over())
		weft_sem_wait_until(&discovery->wakeup, UINT64_MAX);
	while (!discovery->is_stopped) {
		if (follow_service(&thread, &error))
			give_up_connection(&thread, &error);

		uint64_t period_ns = tend_paths(&thread) ? thread.period_ns
							 : WEFT_MIN(thread.period_ns, ATTACHING_PERIOD_NS);

		weft_sem_wait_until(&discovery->wakeup, weft_clock_ns() + period_ns);
	}
	if (thread.host)
		weft_host_detach(thread.host);
	weft_admin_lock();
	while (weft_list_linked(&discovery->link))
		weft_admin_sleep(&discovery->wakeup, UINT64_MAX);
	sem_destroy(&discovery->wakeup);
	free(discovery);
	thread_count--;
	weft_admin_unlock();
}

int weft_nvme_discovery_thread_start(struct weft_nvme_discovery *discovery, struct weft_error *error)
{
	int status = weft_thread_start(NULL, "nvme_discovery", run, discovery);

	if (status)
		return weft_fail(error, status, "cannot start a thread: %s", strerror(-status));
	thread_count++;
	return 0;
}
