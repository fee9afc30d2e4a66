#include "bdev/nvme/inherit.h"

#include <errno.h>

#include "bdev/nvme/disk.h"
#include "bdev/nvme/notes.h"
#include "bdev/nvme/path.h"
#include "bdev/nvme/path_thread.h"
#include "handover/inheritance.h"

static int inherit_disks(const struct weft_nvme_path *path, struct weft_note ctrlr, struct weft_error *error)
{
	struct weft_nvme_disk_note disk;

	weft_note_for_each(note, ctrlr, "disk") {
		weft_nvme_get_disk_note(note, &disk);
		disk.found.access = disk.access[path->slot];
		if (disk.found.access && weft_nvme_disk_inherit(path, &disk.found, &disk.info, error))
			return error->code;
	}
	return 0;
}

/* A failure ends the process, so nothing is undone. */
static int inherit(struct weft_nvme_ctrlr *ctrlr, struct weft_note note,
		   const struct weft_nvme_path_info *info, struct weft_error *error)
{
	unsigned slot = weft_note_number(note, "slot", WEFT_NVME_PATHS_MAX - 1);

	if (ctrlr->paths[slot])
		return weft_fail(error, -EPROTO, "the handover gives two paths of controller %s one slot",
				 ctrlr->info.name);

	struct weft_nvme_path *path = weft_nvme_path_create(ctrlr, slot, &info->opts);

	if (!path)
		return weft_fail(error, -ENOMEM, "no memory for a path");
	path->info.host = info->host;
	path->granted_queues = weft_note_number(note, "granted_queues", UINT32_MAX);
	path->transit.stage = WEFT_NVME_INHERITED;
	path->transit.was_up = weft_note_number(note, "is_up", 1);
	path->transit.receipt = weft_note_take_descriptor(note, "receipt");
	weft_nvme_path_accept(path);
	return inherit_disks(path, weft_inherited(WEFT_NVME_PART, ctrlr->info.name), error)
		       ?: weft_nvme_path_thread_start(path, error);
}

int weft_nvme_inherit_path(struct weft_nvme_ctrlr *ctrlr, const struct weft_nvme_path_opts *opts,
			   struct weft_error *error)
{
	const struct weft_note described = weft_inherited(WEFT_NVME_PART, ctrlr->info.name);

	weft_note_for_each(note, described, "path") {
		struct weft_nvme_path_info info = { 0 };

		if (weft_nvme_get_path_note(note, &info, error))
			return error->code;
		if (weft_nvme_same_route(&info.opts.trid, &opts->trid)) {
			info.opts = *opts;
			return inherit(ctrlr, note, &info, error);
		}
	}
	return weft_fail(error, -ENODEV, "the running target has not described the path %s of controller %s",
			 weft_host_trid_format(&opts->trid).full, ctrlr->info.name);
}

int weft_nvme_inherit_discovered(struct weft_nvme_ctrlr *ctrlr, struct weft_error *error)
{
	const struct weft_note described = weft_inherited(WEFT_NVME_PART, ctrlr->info.name);

	weft_note_for_each(note, described, "path") {
		struct weft_nvme_path_info info = { 0 };

		if (weft_nvme_get_path_note(note, &info, error) || inherit(ctrlr, note, &info, error))
			return error->code;
	}
	return 0;
}
