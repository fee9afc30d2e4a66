/* Removing paths, on request or because the process is stopping, and waiting until they have gone. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/nvme/discovery.h"
#include "bdev/nvme/hotplug.h"
#include "bdev/nvme/path.h"
#include "bdev/nvme/request.h"

enum {
	ORDERLY_EXIT_MS = 5000, /* after that, a fabrics controller is dropped without its shutdown */
	CHECK_PERIOD_MS = 100,
};

static bool is_leaving(const struct weft_nvme_path *path)
{
	return path && path->info.state == WEFT_NVME_PATH_DELETING;
}

static bool is_detached(void *arg)
{
	const struct weft_nvme_ctrlr *ctrlr = arg;

	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (is_leaving(ctrlr->paths[slot]))
			return false;
	}
	return weft_list_linked(&ctrlr->link) || ctrlr->open_disks == 0;
}

/* A drive gets all the time that it asks for, as cutting its shutdown short may cost data. */
static void cancel_shutdowns(struct weft_nvme_ctrlr *ctrlr)
{
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (is_leaving(ctrlr->paths[slot]) && !ctrlr->paths[slot]->info.opts.trid.is_pcie)
			ctrlr->paths[slot]->cancel = true;
	}
}

static void remove_paths(struct weft_nvme_ctrlr *ctrlr, unsigned slots, enum weft_removal reason)
{
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (ctrlr->paths[slot] && (slots >> slot & 1))
			weft_nvme_path_remove(ctrlr->paths[slot], reason);
	}
}

static int wait_until_detached(struct weft_nvme_ctrlr *ctrlr, uint64_t began_ns, uint64_t timeout_ms,
			       struct weft_error *error)
{
	int status = 0;

	ctrlr->holds++;
	while (status == 0 && !weft_admin_wait(is_detached, ctrlr, CHECK_PERIOD_MS)) {
		uint64_t waited_ms = (weft_clock_ns() - began_ns) / WEFT_NS_PER_MS;

		if (waited_ms >= ORDERLY_EXIT_MS)
			cancel_shutdowns(ctrlr);
		if (waited_ms >= timeout_ms)
			status = weft_fail(error, -ETIMEDOUT,
					   "controller %s has not let go after %" PRIu64
					   " ms: check its device; it will be detached when it does",
					   ctrlr->info.name, timeout_ms);
	}
	weft_nvme_ctrlr_release(ctrlr);
	return status;
}

int weft_nvme_detach(struct weft_nvme_ctrlr *ctrlr, unsigned slots, struct weft_error *error)
{
	struct weft_nvme_path *leaving[WEFT_NVME_PATHS_MAX];
	unsigned count = 0;

	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		struct weft_nvme_path *path = ctrlr->paths[slot];

		if (!path || !(slots >> slot & 1))
			continue;
		weft_nvme_hotplug_skip(&path->info.opts.trid);
		path->holds++;
		leaving[count++] = path;
	}
	remove_paths(ctrlr, slots, WEFT_REMOVAL_DELETED);

	int status = wait_until_detached(ctrlr, weft_clock_ns(), WEFT_NVME_ANSWER_TIMEOUT_MS, error);

	for (unsigned i = 0; i < count; i++) {
		if (status == 0 && leaving[i]->shutdown_failure.code)
			status = weft_fail(error, -EIO,
					   "it is detached, but did not shut down, so writes that were not "
					   "flushed may be lost: %s",
					   leaving[i]->shutdown_failure.text);
		weft_nvme_path_release(leaving[i]);
	}
	return status;
}

void weft_nvme_begin_stop(void)
{
	weft_nvme_set_stopping(true);
	weft_nvme_discoveries_begin_stop();
	weft_nvme_for_each_path(path) {
		if (path->info.state == WEFT_NVME_PATH_CONNECTING)
			path->cancel = true;
	}
}

int weft_nvme_stop(uint64_t timeout_ms, struct weft_error *error)
{
	uint64_t began_ns = weft_clock_ns();

	for (struct weft_nvme_ctrlr *ctrlr = NULL; (ctrlr = weft_nvme_next(ctrlr));)
		remove_paths(ctrlr, ~0U, WEFT_REMOVAL_STOPPING);
	while (weft_nvme_next(NULL)) {
		if (wait_until_detached(weft_nvme_next(NULL), began_ns, timeout_ms, error))
			return error->code;
	}
	if (!weft_nvme_hotplug_stop(timeout_ms))
		return weft_fail(error, -ETIMEDOUT, "a scan for PCIe drives has not ended");
	if (!weft_nvme_discoveries_stop(timeout_ms))
		return weft_fail(error, -ETIMEDOUT, "a connection to a discovery service has not ended");
	weft_nvme_set_stopping(false);
	return 0;
}
