#include "bdev/file/usage.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "bdev/file/disk.h"
#include "util/common.h"

#define REFRESH_NS (4 * WEFT_NS_PER_SEC)

static struct weft_list in_use = WEFT_LIST_INIT(in_use);

/* Not f_bfree even for root: that includes blocks which ext4 and btrfs give to nobody's data. */
void weft_file_usage_measure(struct weft_file_disk *disk)
{
	struct weft_file_system *system = disk->system;
	struct stat file;
	struct statvfs space;

	if (fstat(disk->file.fd, &file) == 0)
		disk->allocated_bytes = (uint64_t)file.st_blocks * S_BLKSIZE;
	if (fstatvfs(disk->file.fd, &space))
		return;
	system->available_bytes = (uint64_t)space.f_bavail * space.f_frsize;
	system->size_bytes = (uint64_t)space.f_blocks * space.f_frsize;
	system->measured_ns = weft_clock_ns();
}

/* Others may fill it while its files are idle. They take turns, as one of them may be stuck. */
static void refresh(struct weft_timer *timer)
{
	struct weft_file_system *system = weft_container_of(timer, struct weft_file_system, refresh_timer);
	struct weft_file_disk *disk = weft_list_first(&system->disks, struct weft_file_disk, in_system);

	weft_list_remove(&disk->in_system);
	weft_list_append(&system->disks, &disk->in_system);
	weft_file_watch_repeat(&disk->health.watch);
	weft_timer_start(weft_admin_reactor(), timer, REFRESH_NS, refresh);
}

void weft_file_usage_start(struct weft_file_disk *disk)
{
	struct weft_file_system *system = disk->system;

	if (weft_list_empty(&system->disks)) {
		weft_list_append(&in_use, &system->in_use);
		weft_timer_start(weft_admin_reactor(), &system->refresh_timer, REFRESH_NS, refresh);
	}
	weft_list_append(&system->disks, &disk->in_system);
}

void weft_file_usage_stop(struct weft_file_disk *disk)
{
	struct weft_file_system *system = disk->system;

	weft_list_remove(&disk->in_system);
	if (!weft_list_empty(&system->disks))
		return;
	weft_list_remove(&system->in_use);
	weft_timer_stop(weft_admin_reactor(), &system->refresh_timer);
}

static struct weft_file_usage usage_of_file(const struct weft_file_disk *disk)
{
	struct weft_file_usage file = { .size_bytes = disk->health.size_bytes,
					.allocated_bytes = disk->allocated_bytes };

	snprintf(file.bdev, sizeof(file.bdev), "%s", disk->opts.name);
	memcpy(file.mountpoint, disk->system->mountpoint, sizeof(file.mountpoint));
	if (!disk->opts.read_only && file.size_bytes > file.allocated_bytes)
		file.needed_bytes = file.size_bytes - file.allocated_bytes;
	return file;
}

static struct weft_file_system_usage usage_of_system(const struct weft_file_system *system)
{
	uint64_t measured_ns = system->measured_ns; /* before the clock is read */
	struct weft_file_system_usage usage = { .age_ns = weft_clock_ns() - measured_ns };

	usage.size_bytes = system->size_bytes;
	usage.available_bytes = system->available_bytes;
	memcpy(usage.mountpoint, system->mountpoint, sizeof(usage.mountpoint));
	snprintf(usage.device, sizeof(usage.device), "%u:%u", major(system->device), minor(system->device));
	return usage;
}

void weft_file_usage_visit(const struct weft_file_usage_visitor *visitor, void *arg)
{
	weft_list_for_each(system, &in_use, struct weft_file_system, in_use) {
		struct weft_file_system_usage whole = usage_of_system(system);

		weft_list_for_each(disk, &system->disks, struct weft_file_disk, in_system) {
			const struct weft_file_usage file = usage_of_file(disk);

			whole.needed_bytes += WEFT_MIN(file.needed_bytes, UINT64_MAX - whole.needed_bytes);
			visitor->file(&file, arg);
		}
		visitor->system(&whole, arg);
	}
}
