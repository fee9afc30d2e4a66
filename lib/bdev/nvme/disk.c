#include "bdev/nvme/disk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/nvme/balance.h"
#include "bdev/nvme/channel.h"
#include "bdev/nvme/path_stats.h"
#include "util/log.h"

static void removed(void *disk)
{
	weft_list_remove(&((struct weft_nvme_disk *)disk)->link);
}

static void unused(void *disk)
{
	struct weft_nvme_ctrlr *ctrlr = ((struct weft_nvme_disk *)disk)->ctrlr;

	ctrlr->open_disks--;
	weft_nvme_ctrlr_release(ctrlr);
}

/* The drive's cache is flushed by the controller's shutdown, which follows its last disk. */
static int close_disk(void *disk, struct weft_error *error)
{
	free(((struct weft_nvme_disk *)disk)->counters);
	free(disk);
	return 0;
}

static const struct weft_bdev_backend backend = {
	.channel_size = sizeof(struct weft_nvme_channel),
	.init_channel = weft_nvme_channel_init,
	.submit = weft_nvme_channel_submit,
	.removed = removed,
	.unused = unused,
	.close = close_disk,
};

struct weft_nvme_disk *weft_nvme_disk_of(const struct weft_bdev *bdev)
{
	return weft_bdev_disk(bdev, &backend);
}

bool weft_nvme_get_disk(const struct weft_bdev *bdev, struct weft_nvme_disk_info *info)
{
	const struct weft_nvme_disk *disk = weft_nvme_disk_of(bdev);

	if (!disk)
		return false;
	info->ctrlr = disk->ctrlr;
	info->ns = &disk->ns;
	info->balance = weft_nvme_disk_balance(disk);
	info->own_balance = disk->own_balance;
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++)
		info->access[slot] = disk->access[slot];
	return true;
}

struct name {
	char text[WEFT_BDEV_NAME_MAX + 1];
};

static struct name name_of(const struct weft_nvme_ctrlr *ctrlr, uint32_t nsid)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%sn%" PRIu32, ctrlr->info.name, nsid);
	return name;
}

struct weft_nvme_disk *weft_nvme_find_disk(const struct weft_nvme_ctrlr *ctrlr, uint32_t nsid)
{
	const struct weft_bdev *bdev = weft_bdev_find(name_of(ctrlr, nsid).text);
	struct weft_nvme_disk *disk = bdev ? weft_nvme_disk_of(bdev) : NULL;

	return disk && disk->ctrlr == ctrlr ? disk : NULL;
}

static bool is_same(const struct weft_nvme_disk *disk, const struct weft_nvme_scan_result *result)
{
	return !result->ns.unusable && result->ns.block_size == disk->ns.block_size &&
	       memcmp(&result->identity, &disk->identity, sizeof(disk->identity)) == 0;
}

/* Fabrics have been told apart by their NQNs already. Old drives have none. */
static int check_drive(const struct weft_nvme_path *path, struct weft_error *error)
{
	const struct weft_nvme_id_ctrlr *id = &path->info.host.id;

	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		const struct weft_nvme_path_info *other = weft_nvme_get_path(path->ctrlr, slot);

		if (other && (memcmp(other->host.id.sn, id->sn, sizeof(id->sn)) != 0 ||
			      memcmp(other->host.id.mn, id->mn, sizeof(id->mn)) != 0 ||
			      memcmp(other->host.id.subnqn, id->subnqn, sizeof(id->subnqn)) != 0))
			return weft_fail(error, -EINVAL,
					 "controller %s is another drive, %s: choose another name",
					 path->ctrlr->info.name, other->opts.trid.pci_address);
	}
	return 0;
}

static int check_result(const struct weft_nvme_ctrlr *ctrlr, const struct weft_nvme_scan_result *result,
			struct weft_error *error)
{
	const struct weft_nvme_disk *disk = weft_nvme_find_disk(ctrlr, result->ns.nsid);
	struct name name = name_of(ctrlr, result->ns.nsid);
	struct weft_bdev_info info;

	if (!disk)
		return result->ns.unusable ? 0 : weft_bdev_set_name(&info, name.text, error);
	if (!is_same(disk, result) || result->ns.blocks != weft_bdev_num_blocks(disk->bdev))
		return weft_fail(error, -EINVAL,
				 "namespace %" PRIu32 " on this path is not %s, as its identifier, block "
				 "size or capacity differs: attach it under another name",
				 result->ns.nsid, name.text);
	if (!(result->ns.id.nmic & WEFT_NVME_NMIC_SHARED) && ctrlr->info.mode == WEFT_NVME_MULTIPATH)
		return weft_fail(error, -EINVAL,
				 "%s is private to one controller, so it can have no other path", name.text);
	return 0;
}

int weft_nvme_disks_check(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan,
			  struct weft_error *error)
{
	if (path->info.opts.trid.is_pcie && check_drive(path, error))
		return error->code;
	for (unsigned i = 0; i < scan->count; i++) {
		if (check_result(path->ctrlr, &scan->results[i], error))
			return error->code;
	}
	return 0;
}

static uint32_t physical_block_size(const struct weft_host_ns *ns)
{
	uint64_t preferred = (ns->id.npwg + UINT64_C(1)) * ns->block_size;
	bool is_usable = (ns->id.nsfeat & WEFT_NVME_NSFEAT_PREFERRED_SIZES) &&
			 weft_is_power_of_two(preferred) && preferred <= WEFT_NVME_PAGE_SIZE;

	return is_usable ? (uint32_t)preferred : ns->block_size;
}

static int describe(struct weft_bdev_info *info, const struct weft_nvme_path *path,
		    const struct weft_nvme_scan_result *result, struct weft_error *error)
{
	const struct weft_host_ctrlr_info *host = &path->info.host;
	const struct weft_host_ns *ns = &result->ns;
	struct name name = name_of(path->ctrlr, ns->nsid);

	*info = (struct weft_bdev_info){
		.block_size = ns->block_size,
		.physical_block_size = physical_block_size(ns),
		.optimal_io_boundary = ns->stripe_blocks,
		.numa_node = host->numa_node,
		.ops = WEFT_BDEV_ALL_OPS,
		.read_only = ns->id.nsattr & WEFT_NVME_NSATTR_WRITE_PROTECTED,
		.volatile_cache = host->id.vwc & WEFT_NVME_VWC_PRESENT,
	};
	if (!(host->id.oncs & WEFT_NVME_ONCS_COMPARE))
		info->ops &= ~(1U << WEFT_BDEV_COMPARE);
	if (!(host->id.oncs & WEFT_NVME_ONCS_DATASET_MANAGEMENT))
		info->ops &= ~(1U << WEFT_BDEV_UNMAP);
	if (ns->unusable)
		return weft_fail(error, -ENOTSUP, "it %s", ns->unusable);
	if (weft_bdev_set_name(info, name.text, error))
		return error->code;
	/* It may be one of our own bdevs, seen through our own listener, or be attached under two names. */
	weft_bdev_choose_uuid(info, &result->identity);
	return weft_bdev_check(info, ns->blocks, error);
}

static void name_storage(struct weft_nvme_disk *disk, const struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(uuid, text);
	snprintf(disk->storage, sizeof(disk->storage), "UUID %s", text);
}

/*
 * A drive whose identifiers are not unique may have been saved under one of them, or under the variant that
 * a twin gets. Hosts know it so, and it keeps that UUID. Its true identity is then saved as a detail, so that
 * no twin can pass for it later.
 */
static void keep_saved_uuid(struct weft_bdev_info *info, struct weft_nvme_disk *disk,
			    struct weft_uuid claimed)
{
	const char *saved = weft_bdev_saved_storage(info->name);
	char uuid[WEFT_UUID_TEXT_SIZE], identity[WEFT_UUID_TEXT_SIZE], storage[sizeof(disk->storage)];

	if (!saved || weft_uuid_equal(&claimed, &disk->identity))
		return;
	weft_uuid_format(&disk->identity, identity);
	for (int variant = 0; variant < 2; variant++, weft_bdev_vary_uuid(&claimed, info->name)) {
		weft_uuid_format(&claimed, uuid);
		snprintf(storage, sizeof(storage), "UUID %s;%s", uuid, identity);
		if (weft_bdev_is_same_storage(saved, storage) && !weft_bdev_find(uuid)) {
			info->uuid = claimed;
			memcpy(disk->storage, storage, sizeof(storage));
			return;
		}
	}
}

/* NULL if there is no memory. */
static struct weft_nvme_disk *allocate_disk(const struct weft_nvme_path *path,
					    const struct weft_nvme_scan_result *result,
					    struct weft_error *error)
{
	struct weft_nvme_disk *disk =
		calloc(1, sizeof(*disk) + weft_reactor_count() * sizeof(struct weft_nvme_channel *));

	if (!disk || !weft_nvme_path_stats_init(disk)) {
		free(disk);
		weft_fail(error, -ENOMEM, "there is no memory for it");
		return NULL;
	}
	disk->ctrlr = path->ctrlr;
	disk->preferred_slot = path->ctrlr->preferred_slot;
	weft_nvme_publish_balance(disk);
	disk->ns = result->ns;
	disk->identity = result->identity;
	disk->access[path->slot] = result->access;
	disk->seen = true;
	return disk;
}

static int register_disk(struct weft_nvme_disk *disk, struct weft_bdev_info *info, struct weft_error *error)
{
	struct weft_nvme_ctrlr *ctrlr = disk->ctrlr;

	info->product_name = "NVMe disk";
	info->storage = disk->storage;
	ctrlr->holds++;
	ctrlr->open_disks++;

	struct weft_bdev *bdev = weft_bdev_register(&backend, disk, info, disk->ns.blocks, error);

	if (!bdev)
		return error->code;
	disk->bdev = bdev;
	weft_list_append(&ctrlr->disks, &disk->link);
	weft_nvme_note_change(ctrlr);
	return 0;
}

static int create_disk(const struct weft_nvme_path *path, const struct weft_nvme_scan_result *result,
		       struct weft_error *error)
{
	struct weft_bdev_info info;
	struct weft_nvme_disk *disk =
		describe(&info, path, result, error) ? NULL : allocate_disk(path, result, error);

	if (!disk)
		return error->code;
	name_storage(disk, &info.uuid);
	keep_saved_uuid(&info, disk, result->claimed_identity);
	return register_disk(disk, &info, error);
}

int weft_nvme_disk_inherit(const struct weft_nvme_path *path, const struct weft_nvme_scan_result *result,
			   struct weft_bdev_info *info, struct weft_error *error)
{
	struct weft_nvme_disk *disk = weft_nvme_find_disk(path->ctrlr, result->ns.nsid);

	if (disk) {
		disk->access[path->slot] = result->access;
		return 0;
	}
	if (weft_bdev_set_name(info, name_of(path->ctrlr, result->ns.nsid).text, error) ||
	    !(disk = allocate_disk(path, result, error)))
		return error->code;
	snprintf(disk->storage, sizeof(disk->storage), "%s", info->storage);
	return register_disk(disk, info, error);
}

unsigned weft_nvme_disk_slots(const struct weft_nvme_disk *disk)
{
	unsigned slots = 0;

	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (disk->access[slot])
			slots |= 1U << slot;
	}
	return slots;
}

/* The bdev goes before the I/O that waits for this path fails, so that a host's next try finds it gone. */
static void drop_access(struct weft_nvme_disk *disk, unsigned slot, enum weft_removal reason)
{
	if (!(weft_nvme_disk_slots(disk) & ~(1U << slot))) {
		if (!weft_nvme_is_stopping())
			weft_log_limited(WEFT_LOG_NOTICE,
					 "bdev %s: removed, as no path leads to its namespace",
					 weft_bdev_get_info(disk->bdev)->name);
		weft_bdev_remove(disk->bdev, reason);
	}
	weft_nvme_note_change(disk->ctrlr);
	disk->access[slot] = 0;
	if (disk->preferred_slot == slot)
		disk->preferred_slot = disk->ctrlr->preferred_slot;
}

static void confirm(struct weft_nvme_disk *disk, unsigned slot, const struct weft_nvme_scan_result *result)
{
	struct weft_error error;

	disk->seen = weft_bdev_resize(disk->bdev, result->ns.blocks, &error) == 0;
	if (disk->seen && !disk->access[slot])
		weft_nvme_note_change(disk->ctrlr);
	if (disk->seen)
		disk->access[slot] = result->access;
	else
		weft_log_limited(WEFT_LOG_WARNING, "a path no longer leads to all of a disk: %s", error.text);
}

static void drop_unseen(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan)
{
	weft_list_for_each(disk, &path->ctrlr->disks, struct weft_nvme_disk, link)
		disk->seen = false;
	for (unsigned i = 0; i < scan->count; i++) {
		const struct weft_nvme_scan_result *result = &scan->results[i];
		struct weft_nvme_disk *disk = weft_nvme_find_disk(path->ctrlr, result->ns.nsid);

		if (disk && result->unanswered)
			disk->seen = true;
		else if (disk && is_same(disk, result))
			confirm(disk, path->slot, result);
	}
	weft_list_for_each_safe(disk, &path->ctrlr->disks, struct weft_nvme_disk, link) {
		if (!disk->seen && disk->access[path->slot])
			drop_access(disk, path->slot, WEFT_REMOVAL_LOST);
	}
}

/* The other paths may have seen a namespace's successor already, and had to leave it out. */
static void ask_other_paths_to_scan(const struct weft_nvme_path *path)
{
	for (unsigned slot = 0; slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (slot != path->slot && path->ctrlr->paths[slot])
			weft_nvme_ask(path->ctrlr->paths[slot], WEFT_NVME_ASK_SCAN);
	}
}

static bool may_add_disks(const struct weft_nvme_path *path)
{
	return path->info.state != WEFT_NVME_PATH_DELETING && !weft_nvme_is_stopping();
}

void weft_nvme_disks_update(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan)
{
	if (path->info.state == WEFT_NVME_PATH_DELETING)
		return;
	drop_unseen(path, scan);
	for (unsigned i = 0; i < scan->count && may_add_disks(path); i++) {
		const struct weft_nvme_scan_result *result = &scan->results[i];
		const struct weft_nvme_disk *disk = weft_nvme_find_disk(path->ctrlr, result->ns.nsid);
		struct weft_error error = { 0 };

		if (disk && !result->unanswered && !is_same(disk, result))
			weft_fail(&error, -EINVAL, "it is not the one that the other paths lead to");
		else if (!disk && create_disk(path, result, &error) == 0)
			ask_other_paths_to_scan(path);
		if (error.code)
			weft_log_limited(WEFT_LOG_WARNING, "%s: namespace %" PRIu32 " at %s is left out: %s",
					 path->ctrlr->info.name, result->ns.nsid,
					 weft_host_trid_format(&path->info.opts.trid).full, error.text);
	}
}

int weft_nvme_disks_recognize(const struct weft_nvme_path *path, const struct weft_nvme_scan *scan,
			      struct weft_error *error)
{
	weft_list_for_each(disk, &path->ctrlr->disks, struct weft_nvme_disk, link)
		disk->seen = false;
	for (unsigned i = 0; i < scan->count; i++) {
		const struct weft_nvme_scan_result *result = &scan->results[i];
		struct weft_nvme_disk *disk = weft_nvme_find_disk(path->ctrlr, result->ns.nsid);

		if (!disk || !disk->access[path->slot])
			continue;
		disk->seen = result->unanswered ||
			     (is_same(disk, result) && result->ns.blocks >= weft_bdev_num_blocks(disk->bdev));
		if (disk->seen && !result->unanswered)
			disk->access[path->slot] = result->access;
	}
	weft_list_for_each(disk, &path->ctrlr->disks, struct weft_nvme_disk, link) {
		if (!disk->seen && disk->access[path->slot])
			return weft_fail(error, -ENXIO, "%s no longer leads to the namespace of bdev %s",
					 weft_host_trid_format(&path->info.opts.trid).full,
					 weft_bdev_get_info(disk->bdev)->name);
	}
	return 0;
}

void weft_nvme_disks_forget(const struct weft_nvme_path *path, enum weft_removal reason)
{
	weft_list_for_each_safe(disk, &path->ctrlr->disks, struct weft_nvme_disk, link)
		drop_access(disk, path->slot, reason);
	ask_other_paths_to_scan(path);
}
