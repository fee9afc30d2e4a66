/* The successor's half, and the part. */
#include "bdev/nvme/handover.h"

#include <errno.h>

#include "bdev/nvme/discovery_notes.h"
#include "bdev/nvme/disk.h"
#include "bdev/nvme/hotplug.h"
#include "bdev/nvme/link.h"
#include "bdev/nvme/notes.h"
#include "bdev/nvme/path.h"
#include "bdev/nvme/path_stats.h"
#include "bdev/nvme/predecessor.h"
#include "bdev/reopening.h"
#include "host/pcie/scan.h"
#include "host/succession.h"
#include "util/log.h"

enum {
	SPARE_PATHS_MS = 2000, /* for those that no disk needs */
	CONNECT_MS = 40000,
};

/* Targets know us by this ID, in their reservations and in the host NQN that is made from it. */
static int expect(struct weft_note description, struct weft_error *error)
{
	struct weft_uuid hostid;

	weft_note_copy_bytes(description, "hostid", &hostid, sizeof(hostid));
	if (!weft_uuid_is_zero(&hostid))
		weft_host_set_process_id(&hostid);
	weft_nvme_hotplug_hold();
	return 0;
}

static int check_made(struct weft_note described, struct weft_error *error)
{
	const char *name = weft_note_text(described, "name");
	const struct weft_nvme_ctrlr *ctrlr = weft_nvme_find(name);

	weft_note_for_each(path, described, "path") {
		if (!ctrlr || !ctrlr->paths[weft_note_number(path, "slot", WEFT_NVME_PATHS_MAX - 1)])
			return weft_fail(error, -ENODEV,
					 "a path of controller %.300s has not been made again", name);
	}
	return 0;
}

/* Whatever would keep us from a drive must be found now, while the predecessor can still go on. */
static int check_drives(struct weft_error *error)
{
	weft_nvme_for_each_path(path) {
		const struct weft_nvme_path_opts *opts = &path->info.opts;
		struct weft_error cause;

		if (opts->trid.is_pcie && path->transit.was_up &&
		    weft_pcie_check_usable(opts->trid.pci_address,
					   weft_nvme_host_opts(opts, NULL).allow_physical_dma, &cause))
			return weft_fail(error, cause.code,
					 "the new process cannot use the drive of controller %s: %s",
					 path->ctrlr->info.name, cause.text);
	}
	return 0;
}

static bool has_been_tried(const struct weft_nvme_path *path)
{
	return path->connected.count || !weft_nvme_path_connects_early(path);
}

/* 0 if the path works, or is likely to once the predecessor has let go. */
static int check_prospect(const struct weft_nvme_path *path, struct weft_error *error)
{
	const struct weft_error *failure = &path->connected.error;

	if (path->link)
		return 0;
	if (!has_been_tried(path))
		return weft_fail(error, -ETIMEDOUT, "%s has not answered",
				 weft_host_trid_format(&path->info.opts.trid).full);
	if (!weft_nvme_path_connects_early(path) || failure->code == -EBUSY)
		return weft_nvme_check_queues(&path->info.opts.trid, path->granted_queues, error);
	if (!failure->code)
		return weft_fail(error, -ECONNRESET, "%s has dropped the new connection",
				 weft_host_trid_format(&path->info.opts.trid).full);
	*error = *failure;
	return error->code;
}

/* Of the paths that the predecessor can use for it, we need one. */
static int check_reachable(const struct weft_nvme_disk *disk, struct weft_error *error)
{
	struct weft_error cause = { 0 };

	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		const struct weft_nvme_path *path = disk->ctrlr->paths[slot];

		if (path && path->transit.was_up && weft_nvme_is_accessible(disk->access[slot]) &&
		    check_prospect(path, &cause) == 0)
			return 0;
	}
	return cause.code ? weft_fail(error, cause.code, "the new process cannot reach bdev %s: %s",
				      weft_bdev_get_info(disk->bdev)->name, cause.text)
			  : 0;
}

static bool are_disks_reachable(void *error)
{
	for (const struct weft_nvme_ctrlr *ctrlr = NULL; (ctrlr = weft_nvme_next(ctrlr));) {
		weft_list_for_each(disk, &ctrlr->disks, struct weft_nvme_disk, link) {
			if (check_reachable(disk, error))
				return false;
		}
	}
	return true;
}

static bool are_paths_tried(void *arg)
{
	weft_nvme_for_each_path(path) {
		if (!has_been_tried(path))
			return false;
	}
	return true;
}

static bool is_decided(void *error)
{
	return are_paths_tried(NULL) || are_disks_reachable(error);
}

static int prepare(struct weft_note description, struct weft_error *error)
{
	weft_note_for_each(described, description, "controller") {
		if (check_made(described, error))
			return error->code;
	}
	if (check_drives(error))
		return error->code;
	if (!weft_admin_wait(are_paths_tried, NULL, SPARE_PATHS_MS))
		weft_admin_wait(is_decided, error, CONNECT_MS);
	/* The predecessor can vouch only for connections that are older than its own last answer. */
	weft_nvme_for_each_path(path) {
		path->transit.is_too_late = true;
		if (!path->link)
			path->cancel = true;
	}
	return are_disks_reachable(error) ? 0 : error->code;
}

static int unpack_path(struct weft_nvme_ctrlr *ctrlr, struct weft_note note, struct weft_error *error)
{
	struct weft_nvme_path *path = ctrlr->paths[weft_note_number(note, "slot", WEFT_NVME_PATHS_MAX - 1)];

	if (!path)
		return weft_fail(error, -EPROTO, "controller %s has a path that was not described",
				 ctrlr->info.name);
	path->transit.was_up = weft_note_number(note, "is_up", 1);
	path->transit.is_unproven = weft_note_number(note, "is_unproven", 1);
	path->transit.awaited_until_ns = weft_note_number(note, "awaited_until_ns", UINT64_MAX);
	path->transit.lost_ns = weft_note_number(note, "lost_ns", INT64_MAX);
	return 0;
}

static int unpack_ctrlr(struct weft_nvme_ctrlr *ctrlr, struct weft_note state, struct weft_error *error)
{
	ctrlr->preferred_slot = weft_note_number(state, "preferred_slot", WEFT_NVME_PATHS_MAX - 1);
	weft_note_for_each(note, state, "path") {
		if (unpack_path(ctrlr, note, error))
			return error->code;
	}
	weft_note_for_each(note, state, "disk") {
		struct weft_nvme_disk *disk =
			weft_nvme_find_disk(ctrlr, weft_note_number(note, "nsid", UINT32_MAX));

		if (!disk)
			return weft_fail(error, -EPROTO, "controller %s has a disk that was not described",
					 ctrlr->info.name);
		disk->preferred_slot = weft_note_number(note, "preferred_slot", WEFT_NVME_PATHS_MAX - 1);
		weft_nvme_path_stats_unpack(note, disk);
	}
	return 0;
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "controller") {
		struct weft_nvme_ctrlr *ctrlr = weft_nvme_find(weft_note_text(note, "name"));

		/* There is none for one whose first path has yet to connect, and that has nothing to tell. */
		if (ctrlr && unpack_ctrlr(ctrlr, note, error))
			return error->code;
	}
	return weft_nvme_discoveries_unpack(state, error) ?: weft_nvme_hotplug_unpack(state, error);
}

static void doubt_cache(const struct weft_nvme_path *path)
{
	weft_log_limited(WEFT_LOG_WARNING,
			 "%s: %s was out of reach in the upgrade, and may have lost its cache",
			 path->ctrlr->info.name, weft_host_trid_format(&path->info.opts.trid).full);
	weft_nvme_path_note_cache_loss(path);
}

static void wake_path(struct weft_nvme_path *path)
{
	if (!path->link) {
		path->ctrlr->awaited_until_ns[path->slot] = path->transit.awaited_until_ns;
		if (path->transit.was_up)
			weft_reopening_begin();
		return;
	}
	if (path->transit.is_unproven)
		doubt_cache(path);
	weft_receipt_sign(path->transit.receipt);
	weft_receipt_close(&path->transit.receipt);
	weft_nvme_path_own(path);
	weft_nvme_ask(path, WEFT_NVME_ASK_SCAN); /* for what it has had to leave out */
}

static void wake(void)
{
	weft_nvme_for_each_path(path)
		wake_path(path);
	weft_nvme_discoveries_wake();
}

static void follow_path(struct weft_nvme_path *path)
{
	if (path->transit.was_up) {
		if (!weft_receipt_is_signed(path->transit.receipt))
			doubt_cache(path);
		path->transit.stage = WEFT_NVME_REOPENING;
	} else {
		path->lost_ns = path->transit.lost_ns;
		weft_nvme_path_own(path);
	}
	weft_receipt_close(&path->transit.receipt);
	sem_post(&path->wakeup);
}

static void follow(void)
{
	weft_nvme_for_each_path(path) {
		if (path->transit.stage == WEFT_NVME_INHERITED)
			follow_path(path);
	}
	weft_nvme_hotplug_resume();
}

const struct weft_handover_part weft_nvme_handover = {
	.name = WEFT_NVME_PART,
	.hold = weft_nvme_hold,
	.describe = weft_nvme_describe,
	.check_ready = weft_nvme_check_ready,
	.check_still = weft_nvme_check_still,
	.pack = weft_nvme_pack,
	.resume = weft_nvme_resume,
	.release = weft_nvme_release,
	.expect = expect,
	.prepare = prepare,
	.unpack = unpack,
	.wake = wake,
	.follow = follow,
};
