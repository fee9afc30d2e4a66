#include "bdev/nvme/path.h"

#include "bdev/cache_loss.h"
#include "bdev/nvme/disk.h"
#include "bdev/nvme/path_stats.h"

static const struct weft_nvme_observer *observer;

void weft_nvme_observe(const struct weft_nvme_observer *value)
{
	observer = value;
}

bool weft_nvme_is_reserved(const char *name, const struct weft_host_trid *trid)
{
	return observer && observer->is_reserved(name, trid);
}

bool weft_nvme_is_needed(const char *name)
{
	return observer && observer->is_needed(name);
}

void weft_nvme_announce_discovery(const char *name)
{
	if (observer)
		observer->discovery_changed(name);
}

static struct weft_nvme_path *working_path_from(const struct weft_nvme_ctrlr *ctrlr, unsigned first_slot)
{
	for (unsigned i = 0; i < WEFT_NVME_PATHS_MAX; i++) {
		struct weft_nvme_path *path = ctrlr->paths[(first_slot + i) % WEFT_NVME_PATHS_MAX];

		if (path && path->info.state == WEFT_NVME_PATH_ENABLED)
			return path;
	}
	return NULL;
}

struct weft_nvme_path *weft_nvme_working_path(const struct weft_nvme_ctrlr *ctrlr)
{
	return working_path_from(ctrlr, ctrlr->preferred_slot);
}

/* The order in which its paths then connect says nothing about which of them work. */
static bool is_in_transit(const struct weft_nvme_ctrlr *ctrlr)
{
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (ctrlr->paths[slot] && ctrlr->paths[slot]->transit.stage != WEFT_NVME_OWNED)
			return true;
	}
	return false;
}

void weft_nvme_path_set_state(struct weft_nvme_path *path, enum weft_nvme_path_state state)
{
	struct weft_nvme_ctrlr *ctrlr = path->ctrlr;
	bool stays = ctrlr->info.mode == WEFT_NVME_FAILOVER || weft_nvme_get_options()->disable_auto_failback;

	if (path->info.state != WEFT_NVME_PATH_DELETING)
		path->info.state = state;

	const struct weft_nvme_path *working = weft_nvme_working_path(ctrlr);

	if (!stays || !working || is_in_transit(ctrlr))
		return;
	ctrlr->preferred_slot = working->slot;
	weft_list_for_each(disk, &ctrlr->disks, struct weft_nvme_disk, link)
		disk->preferred_slot = (working_path_from(ctrlr, disk->preferred_slot) ?: working)->slot;
}

void weft_nvme_path_own(struct weft_nvme_path *path)
{
	path->transit.stage = WEFT_NVME_OWNED;
	weft_nvme_path_set_state(path, path->info.state);
}

bool weft_nvme_path_connects_early(const struct weft_nvme_path *path)
{
	const struct weft_host_trid *trid = &path->info.opts.trid;
	bool has_fixed_port = trid->source.ip.any.sa_family && weft_address_port(&trid->source);

	return path->transit.was_up && !trid->is_pcie && !has_fixed_port;
}

static bool is_behind(const struct weft_bdev *bdev, void *arg)
{
	const struct weft_nvme_path *path = arg;
	const struct weft_nvme_disk *disk = weft_nvme_disk_of(bdev);

	return disk && disk->ctrlr == path->ctrlr && disk->access[path->slot];
}

void weft_nvme_path_note_cache_loss(const struct weft_nvme_path *path)
{
	weft_bdevs_note_cache_loss(is_behind, (void *)path);
}

void weft_nvme_path_accept(struct weft_nvme_path *path)
{
	if (path->accepted)
		return;
	path->accepted = true;
	weft_nvme_note_change(path->ctrlr);
	weft_nvme_path_stats_clear(path);
	if (observer && !path->ctrlr->info.is_discovered)
		observer->path_added(path->ctrlr, path->slot);
}

void weft_nvme_path_remove(struct weft_nvme_path *path, enum weft_removal reason)
{
	if (observer && path->accepted && !path->ctrlr->info.is_discovered &&
	    path->info.state != WEFT_NVME_PATH_DELETING)
		observer->path_removed(path->ctrlr, path->slot, reason);
	if (path->accepted)
		weft_nvme_note_change(path->ctrlr);
	if (path->info.state == WEFT_NVME_PATH_CONNECTING)
		path->cancel = true;
	weft_nvme_path_set_state(path, WEFT_NVME_PATH_DELETING);
	weft_nvme_disks_forget(path, reason);
	weft_nvme_ask(path, WEFT_NVME_ASK_LEAVE);
}
