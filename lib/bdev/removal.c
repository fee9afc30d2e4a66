/*
 * A bdev's one way out: it leaves the registry, its user lets go, each reactor closes its channel, a worker
 * closes the disk, and the admin reactor frees it. The visit to each reactor also proves that none is still
 * inside the channel, delivering the completion that let the user close.
 */
#include <errno.h>
#include <inttypes.h>

#include "bdev/layer.h"
#include "util/log.h"

struct removal_wait {
	struct weft_list link;
	const struct weft_bdev *bdev; /* NULL: all that have been removed */
	bool done;
	struct weft_error failure;
};

static struct weft_list waits = WEFT_LIST_INIT(waits);
static struct weft_list leaving = WEFT_LIST_INIT(leaving); /* removed, but not yet freed */

static void end_waits(const struct weft_bdev *bdev)
{
	weft_list_for_each(wait, &waits, struct removal_wait, link) {
		if (wait->done || (wait->bdev && wait->bdev != bdev))
			continue;
		wait->done = wait->bdev || weft_list_empty(&leaving);
		if (bdev->close_error.code)
			weft_fail(&wait->failure, -EIO, "bdev %s is deleted, but %s", bdev->info.name,
				  bdev->close_error.text);
	}
}

static void disk_closed(struct weft_job *job)
{
	struct weft_bdev *bdev = weft_container_of(job, struct weft_bdev, close_job);

	if (bdev->close_error.code)
		weft_log(WEFT_LOG_ERROR, "bdev %s: %s", bdev->info.name, bdev->close_error.text);
	weft_log_debug(WEFT_LOG_FLAG_BDEV, "bdev %s: deleted", bdev->info.name);
	weft_list_remove(&bdev->leaving_link);
	end_waits(bdev);
	weft_bdev_free(bdev);
}

static void close_disk(struct weft_job *job)
{
	struct weft_bdev *bdev = weft_container_of(job, struct weft_bdev, close_job);

	bdev->close_error.code = bdev->backend->close(bdev->disk, &bdev->close_error);
}

static void channel_closed(struct weft_msg *msg)
{
	struct weft_bdev *bdev = weft_container_of(msg, struct weft_bdev_channel, teardown)->bdev;

	if (--bdev->open_channels)
		return;
	weft_work_queue_init(&bdev->close_work, 1);
	bdev->close_job = (struct weft_job){
		.work_queue = &bdev->close_work,
		.reactor = weft_admin_reactor(),
		.work = close_disk,
		.done = disk_closed,
	};
	weft_job_submit(&bdev->close_job);
}

static void close_channel(struct weft_msg *msg)
{
	struct weft_bdev_channel *channel = weft_container_of(msg, struct weft_bdev_channel, teardown);
	const struct weft_bdev_backend *backend = channel->bdev->backend;

	if (backend->close_channel)
		backend->close_channel(channel->backend_state);
	weft_reactor_post(weft_admin_reactor(), msg, channel_closed);
}

void weft_bdev_hold(struct weft_bdev *bdev)
{
	bdev->holds++;
}

void weft_bdev_release(struct weft_bdev *bdev)
{
	if (--bdev->holds)
		return;
	if (bdev->backend->unused)
		bdev->backend->unused(bdev->disk);
	bdev->open_channels = weft_reactor_count();
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		weft_reactor_post(weft_reactor_at(i), &bdev->channels[i]->teardown, close_channel);
}

void weft_bdev_remove(struct weft_bdev *bdev, enum weft_removal reason)
{
	if (!weft_bdev_unlist(bdev, reason))
		return;
	bdev->removal = reason;
	weft_list_append(&leaving, &bdev->leaving_link);
	if (bdev->user && bdev->user->removed)
		bdev->user->removed(bdev->user, reason);
	if (bdev->backend->removed)
		bdev->backend->removed(bdev->disk);
	bdev->has_told_backend = true;
	weft_bdev_check_deserted(bdev);
	weft_bdev_release(bdev);
}

void weft_bdev_check_deserted(struct weft_bdev *bdev)
{
	if (bdev->has_told_backend && !bdev->user && bdev->backend->deserted)
		bdev->backend->deserted(bdev->disk);
}

bool weft_bdev_is_leaving(const char *name)
{
	weft_list_for_each(bdev, &leaving, struct weft_bdev, leaving_link) {
		if (strcmp(bdev->info.name, name) == 0)
			return true;
	}
	return false;
}

const struct weft_bdev *weft_bdev_first_leaving(void)
{
	return weft_list_empty(&leaving) ? NULL : weft_list_first(&leaving, struct weft_bdev, leaving_link);
}

bool weft_bdev_has_lost_data(const struct weft_bdev *bdev)
{
	return bdev->backend->has_lost_data && bdev->backend->has_lost_data(bdev->disk);
}

/* In the scratch space of an I/O that has found its bdev lost. */
struct __attribute__((may_alias)) loss_report {
	struct weft_msg msg;
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct loss_report);

static void complete_after_removal(struct weft_msg *msg)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(msg);

	weft_bdev_complete(io, io->status);
}

static void remove_lost(struct weft_msg *msg)
{
	const struct weft_bdev_channel *channel = weft_bdev_io_of_scratch(msg)->channel;
	struct weft_bdev *bdev = channel->bdev;

	if (weft_list_linked(&bdev->link))
		weft_log(WEFT_LOG_ERROR, "bdev %s: %s", bdev->info.name,
			 weft_bdev_has_lost_data(bdev)
				 ? "its storage is no longer the whole disk, so the bdev is removed"
				 : "its device has gone, so it is removed; without --state-dir, create it "
				   "again when that is back");
	weft_bdev_remove(bdev, WEFT_REMOVAL_LOST);
	weft_reactor_post(channel->reactor, msg, complete_after_removal);
}

void weft_bdev_complete_lost(struct weft_bdev_io *io, uint16_t status)
{
	struct loss_report *report = memset(io->scratch, 0, sizeof(*report));

	io->status = status;
	weft_reactor_post(weft_admin_reactor(), &report->msg, remove_lost);
}

static bool is_done(void *wait)
{
	return ((struct removal_wait *)wait)->done;
}

static int wait_until_freed(const struct weft_bdev *bdev, uint64_t timeout_ms, struct weft_error *error)
{
	struct removal_wait wait = { .bdev = bdev, .done = weft_list_empty(&leaving) };

	weft_list_append(&waits, &wait.link);
	weft_admin_wait(is_done, &wait, timeout_ms);
	weft_list_remove(&wait.link);
	if (!wait.done)
		return -ETIMEDOUT;
	if (wait.failure.code)
		*error = wait.failure;
	return wait.failure.code;
}

int weft_bdev_delete(struct weft_bdev *bdev, uint64_t timeout_ms, struct weft_error *error)
{
	struct weft_bdev_info info = bdev->info;

	weft_bdev_remove(bdev, WEFT_REMOVAL_DELETED);

	int status = wait_until_freed(bdev, timeout_ms, error);

	if (status == -ETIMEDOUT)
		weft_fail(error, status,
			  "bdev %s still has I/O outstanding after %" PRIu64
			  " ms: check its device; the deletion will finish when the I/O does",
			  info.name, timeout_ms);
	return status;
}

static unsigned count_leaving(void)
{
	unsigned count = 0;

	weft_list_for_each(bdev, &leaving, struct weft_bdev, leaving_link)
		count++;
	return count;
}

int weft_bdevs_stop(uint64_t timeout_ms, struct weft_error *error)
{
	/* Newest first, so that a bdev usually goes before any that it stands on. */
	while (weft_bdev_newest())
		weft_bdev_remove(weft_bdev_newest(), WEFT_REMOVAL_STOPPING);

	int status = wait_until_freed(NULL, timeout_ms, error);

	if (status == -ETIMEDOUT)
		weft_fail(error, status,
			  "I/O is still outstanding on %u of the bdevs after %" PRIu64
			  " ms, so their caches may not have been flushed: check their devices",
			  count_leaving(), timeout_ms);
	return status;
}
