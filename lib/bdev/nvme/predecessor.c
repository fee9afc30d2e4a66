#include "bdev/nvme/predecessor.h"

#include <errno.h>

#include "bdev/nvme/channel.h"
#include "bdev/nvme/discovery_notes.h"
#include "bdev/nvme/hotplug.h"
#include "bdev/nvme/link.h"
#include "bdev/nvme/notes.h"
#include "bdev/nvme/path_stats.h"
#include "bdev/nvme/queue.h"
#include "bdev/reopening.h"
#include "host/succession.h"
#include "util/log.h"

#define PROBE_NS (5 * WEFT_NS_PER_SEC)
#define SLOW_COMMAND_NS (500 * WEFT_NS_PER_MS)

enum {
	SETTLE_MS = 20000
};

static uint64_t probe_deadline_ns; /* 0 until the successor has prepared */

static int refuse(const struct weft_nvme_path *path, const char *reason, struct weft_error *error)
{
	return weft_fail(error, -EAGAIN, "the path %s of controller %s %s",
			 weft_host_trid_format(&path->info.opts.trid).full, path->ctrlr->info.name, reason);
}

static bool have_settled(void *error)
{
	weft_nvme_for_each_path(path) {
		if (path->transit.stage != WEFT_NVME_OWNED)
			return !refuse(path, "is still being opened after the last upgrade", error);
		if (path->info.state == WEFT_NVME_PATH_DELETING)
			return !refuse(path, "is still being detached", error);
	}
	return true;
}

int weft_nvme_hold(struct weft_error *error)
{
	weft_nvme_hotplug_hold();
	return have_settled(error) || weft_admin_wait(have_settled, error, SETTLE_MS) ? 0 : error->code;
}

static int describe_path(struct weft_parcel *out, struct weft_nvme_path *path, struct weft_error *error)
{
	path->transit.receipt = weft_receipt_create(error);
	if (path->transit.receipt < 0)
		return error->code;
	weft_note_begin(out, "path");
	weft_note_put_number(out, "slot", path->slot);
	weft_nvme_put_path(out, &path->info);
	weft_note_put_number(out, "granted_queues", path->granted_queues);
	weft_note_put_number(out, "is_up", path->link != NULL);
	weft_note_put_descriptor(out, "receipt", path->transit.receipt);
	weft_note_end(out);
	return 0;
}

static int describe_ctrlr(struct weft_parcel *out, const struct weft_nvme_ctrlr *ctrlr,
			  struct weft_error *error)
{
	int rc = 0;

	weft_note_begin(out, "controller");
	weft_note_put_text(out, "name", ctrlr->info.name);
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX && rc == 0; slot++) {
		if (weft_nvme_get_path(ctrlr, slot))
			rc = describe_path(out, ctrlr->paths[slot], error);
	}
	weft_list_for_each(disk, &ctrlr->disks, struct weft_nvme_disk, link) {
		weft_note_begin(out, "disk");
		weft_nvme_put_disk(out, disk);
		weft_note_end(out);
	}
	weft_note_end(out);
	return rc;
}

int weft_nvme_describe(struct weft_parcel *out, struct weft_error *error)
{
	const struct weft_uuid hostid = weft_host_process_id();

	if (!have_settled(error))
		return error->code;
	weft_nvme_forget_changes();
	weft_note_put_bytes(out, "hostid", &hostid, sizeof(hostid));
	for (const struct weft_nvme_ctrlr *ctrlr = NULL; (ctrlr = weft_nvme_next(ctrlr));) {
		if (describe_ctrlr(out, ctrlr, error))
			return error->code;
	}
	return 0;
}

/* ---- Coming to rest ---- */

static int survey_queue(struct weft_reactor *reactor, const struct weft_nvme_path *path,
			struct weft_error *error)
{
	const struct weft_nvme_queue *queue =
		path->ctrlr->channels[weft_reactor_index(reactor)].queues[path->slot];
	struct weft_host_overdue oldest = { 0 };

	if (path->info.state == WEFT_NVME_PATH_CLOSING || (path->link && !(queue && queue->accepting)))
		return refuse(path, "is in the middle of a reset", error);
	if (path->link && queue->load &&
	    weft_host_qpair_overdue(queue->qpair, weft_reactor_now_ns(reactor), SLOW_COMMAND_NS, &oldest))
		return refuse(path, "has not answered a command", error);
	return 0;
}

static int survey_disk(struct weft_reactor *reactor, const struct weft_nvme_disk *disk,
		       struct weft_error *error)
{
	const struct weft_list *held = &disk->channels[weft_reactor_index(reactor)]->held;

	if (weft_list_empty(held))
		return 0;

	const struct weft_bdev_io *io = weft_list_first(held, struct weft_bdev_io, link);

	return weft_fail(error, -EAGAIN, "bdev %s has %s", weft_bdev_get_info(disk->bdev)->name,
			 weft_reactor_now_ns(reactor) < io->scratch[WEFT_NVME_IO_NOT_BEFORE_NS]
				 ? "given up on a write that its target may still carry out"
				 : "I/O that waits for a path");
}

/* The caller holds the admin lock for it. */
static void survey_reactor(struct weft_reactor *reactor, void *error)
{
	weft_nvme_for_each_path(path) {
		if (survey_queue(reactor, path, error))
			return;
	}
	for (const struct weft_nvme_ctrlr *ctrlr = NULL; (ctrlr = weft_nvme_next(ctrlr));) {
		weft_list_for_each(disk, &ctrlr->disks, struct weft_nvme_disk, link) {
			if (survey_disk(reactor, disk, error))
				return;
		}
	}
}

/*
 * Only a drive with a link is shut down before our exit. VFIO stops any other, but with no IOMMU, one that is
 * half set up could write to memory that is no longer ours.
 */
static int check_drives_at_rest(struct weft_error *error)
{
	weft_nvme_for_each_path(path) {
		if (!path->info.opts.trid.is_pcie ||
		    !weft_nvme_host_opts(&path->info.opts, NULL).allow_physical_dma)
			continue;
		if (path->info.state == WEFT_NVME_PATH_CONNECTING ||
		    path->info.state == WEFT_NVME_PATH_DELETING)
			return refuse(path, "is being opened or closed, and may have no IOMMU", error);
	}
	return 0;
}

/* The block layer waits for every I/O. This says which would take long, and that the paths are at rest. */
int weft_nvme_check_still(struct weft_error *error)
{
	if (weft_nvme_changed())
		return weft_fail(error, -EBUSY,
				 "controller %s gained or lost a path or a disk while the new process was "
				 "preparing: try again",
				 weft_nvme_changed());
	if (check_drives_at_rest(error))
		return error->code;
	error->code = 0;
	if (weft_nvme_next(NULL))
		weft_reactors_call(survey_reactor, error);
	return error->code;
}

static bool is_unproven(const struct weft_nvme_path *path)
{
	return path->link && path->transit.probes_answered != path->transit.probes_asked;
}

/*
 * A target that restarted just before the successor connected may have lost its cache, and we might not have
 * noticed yet. It has not, if our own connection still works.
 */
static int check_connections(struct weft_error *error)
{
	bool is_first = !probe_deadline_ns;
	int rc = 0;

	if (is_first)
		probe_deadline_ns = weft_clock_ns() + PROBE_NS;
	weft_nvme_for_each_path(path) {
		path->transit.probes_asked += is_first && !path->info.opts.trid.is_pcie;
		if (is_unproven(path) && weft_clock_ns() < probe_deadline_ns) {
			weft_nvme_ask(path, WEFT_NVME_ASK_PROBE);
			rc = refuse(path, "has not answered Keep Alive", error);
		}
	}
	return rc;
}

int weft_nvme_check_ready(struct weft_error *error)
{
	return weft_nvme_check_still(error) ?: check_connections(error);
}

/* ---- Handing over ---- */

static void pack_path(struct weft_parcel *out, const struct weft_nvme_path *path)
{
	weft_note_begin(out, "path");
	weft_note_put_number(out, "slot", path->slot);
	weft_note_put_number(out, "is_up", path->link != NULL);
	weft_note_put_number(out, "is_unproven", is_unproven(path));
	weft_note_put_number(out, "lost_ns", path->lost_ns);
	weft_note_put_number(out, "awaited_until_ns", path->ctrlr->awaited_until_ns[path->slot]);
	weft_note_end(out);
}

static void pack_ctrlr(struct weft_parcel *out, const struct weft_nvme_ctrlr *ctrlr)
{
	weft_note_begin(out, "controller");
	weft_note_put_text(out, "name", ctrlr->info.name);
	weft_note_put_number(out, "preferred_slot", ctrlr->preferred_slot);
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (weft_nvme_get_path(ctrlr, slot))
			pack_path(out, ctrlr->paths[slot]);
	}
	weft_list_for_each(disk, &ctrlr->disks, struct weft_nvme_disk, link) {
		weft_note_begin(out, "disk");
		weft_note_put_number(out, "nsid", disk->ns.nsid);
		weft_note_put_number(out, "preferred_slot", disk->preferred_slot);
		weft_nvme_path_stats_pack(out, disk);
		weft_note_end(out);
	}
	weft_note_end(out);
}

void weft_nvme_pack(struct weft_parcel *out)
{
	weft_nvme_set_packed(true);
	for (const struct weft_nvme_ctrlr *ctrlr = NULL; (ctrlr = weft_nvme_next(ctrlr));)
		pack_ctrlr(out, ctrlr);
	weft_nvme_discoveries_pack(out);
	weft_nvme_hotplug_pack(out);
}

void weft_nvme_resume(void)
{
	weft_nvme_set_packed(false);
	probe_deadline_ns = 0;
	weft_nvme_for_each_path(path) {
		if (path->transit.stage == WEFT_NVME_OWNED)
			weft_receipt_close(&path->transit.receipt);
	}
	weft_nvme_hotplug_resume();
}

static void give_up(void *arg)
{
	const struct weft_nvme_path *path = arg;
	struct weft_error error;

	if (weft_nvme_link_give_up(path->link, &error) == 0)
		weft_receipt_sign(path->transit.receipt);
	else
		weft_log(WEFT_LOG_WARNING, "%s: %s", path->ctrlr->info.name, error.text);
}

/* The successor has signed for the paths on which it has connections of its own. Our exit ends ours. */
void weft_nvme_release(void)
{
	weft_nvme_for_each_path(path) {
		if (path->link && !is_unproven(path) && !weft_receipt_is_signed(path->transit.receipt))
			weft_close_for_successor(give_up, path);
	}
}
