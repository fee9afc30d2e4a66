/* Creating, resizing and closing file bdevs. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "bdev/file/disk.h"
#include "bdev/file/engine_choice.h"
#include "bdev/file/handover.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"

static int close_file(struct weft_file_disk *disk)
{
	if (disk->system)
		weft_file_system_put(disk->system);
	return weft_backing_close(&disk->file);
}

static int close_disk(void *context, struct weft_error *error)
{
	struct weft_file_disk *disk = context;
	int status = weft_file_disk_sync(disk);
	int close_status = close_file(disk);

	status = status ?: close_status;
	if (status)
		weft_fail(error, status, "%.300s could not be flushed (%s): recent writes may be lost",
			  disk->filename, strerror(-status));
	weft_file_health_close(disk);
	weft_file_submitters_disable(disk);
	weft_file_rings_put(disk->engine);
	free(disk);
	return status;
}

/* A device that has shrunk may only be unplugged. A file's blocks have been freed. */
static bool has_lost_data(void *context)
{
	const struct weft_file_disk *disk = context;

	return !disk->file.is_device && (disk->health.losses & WEFT_FILE_SHRUNK);
}

static void removed(void *disk)
{
	weft_file_health_stop(disk);
}

static const struct weft_bdev_backend file_backend = {
	.channel_size = sizeof(struct weft_file_channel),
	.init_channel = weft_file_channel_init,
	.submit = weft_file_channel_submit,
	.find_hole = weft_file_channel_find_hole,
	.has_lost_data = has_lost_data,
	.removed = removed,
	.close_channel = weft_file_channel_close,
	.close = close_disk,
};

struct weft_file_disk *weft_file_disk_of(const struct weft_bdev *bdev)
{
	return weft_bdev_disk(bdev, &file_backend);
}

/* Growing the file of a saved bdev would give its hosts zeroes for their data. */
static const char *cure_for_emptiness(const struct weft_file_disk *disk)
{
	if (disk->file.is_device)
		return "check that the device is set up and has a medium";
	return disk->opts.was_served ? "bring back its data, or delete the bdev and create a new one"
				     : "give it a size first, as with truncate -s 1G";
}

static int find_geometry(struct weft_file_disk *disk, uint64_t *num_blocks, struct weft_error *error)
{
	uint32_t least = disk->file.least_block_size;
	uint64_t size_bytes;
	int status = weft_backing_get_size(&disk->file, &size_bytes);

	if (status)
		return weft_fail(error, status, "cannot find the size of %.300s: %s", disk->filename,
				 strerror(-status));
	disk->block_size = disk->opts.block_size ? disk->opts.block_size : least;
	if (disk->block_size < least && !weft_backing_tolerates(&disk->file, disk->block_size))
		return weft_fail(error, -EINVAL,
				 "block_size is %" PRIu32
				 ", but the storage under %.300s has blocks of %" PRIu32
				 " bytes: give at least that, or leave block_size out",
				 disk->block_size, disk->filename, least);
	if (disk->block_size < least)
		weft_log_limited(WEFT_LOG_WARNING,
				 "bdev %s: writes of less than %" PRIu32 " bytes may be slow",
				 disk->opts.name, least);
	if (size_bytes == 0)
		return weft_fail(error, -EINVAL, "%.300s is empty: %s", disk->filename,
				 cure_for_emptiness(disk));
	if (size_bytes % disk->block_size && !(disk->opts.was_served && size_bytes > disk->block_size))
		return weft_fail(error, -EINVAL,
				 "%.300s has %" PRIu64 " bytes, which is not a whole number of %" PRIu32
				 "-byte blocks: change its size, or block_size",
				 disk->filename, size_bytes, disk->block_size);
	*num_blocks = size_bytes / disk->block_size;
	return 0;
}

static int join_file_system(struct weft_file_disk *disk, struct weft_error *error)
{
	char mountpoint[WEFT_MOUNTPOINT_MAX + 1];

	if (disk->file.is_device)
		return 0;
	weft_file_find_mountpoint(mountpoint, disk->file.device, disk->filename);
	disk->system = weft_file_system_get(disk->file.device, mountpoint, error);
	return disk->system ? 0 : error->code;
}

static int open_by_path(struct weft_file_disk *disk, uint64_t *num_blocks, struct weft_error *error)
{
	if (weft_backing_open(&disk->file, &disk->opts, error))
		return error->code;
	if (find_geometry(disk, num_blocks, error) || join_file_system(disk, error)) {
		close_file(disk);
		return error->code;
	}
	return 0;
}

static int open_file(struct weft_file_disk *disk, uint64_t *num_blocks, struct weft_error *error)
{
	if (weft_is_taking_over() ? weft_file_inherit(disk, num_blocks, error)
				  : open_by_path(disk, num_blocks, error))
		return error->code;
	if (disk->system)
		disk->io_work.group = disk->sync_work.group = &disk->system->io;
	if (weft_file_choose_engine(disk, error)) {
		close_file(disk);
		return error->code;
	}
	weft_file_health_open(disk, *num_blocks * disk->block_size);
	return 0;
}

static struct weft_file_disk *open_disk(const struct weft_file_opts *opts, uint64_t *num_blocks,
					struct weft_error *error)
{
	/* A relative path would name another file when the saved configuration is loaded from elsewhere. */
	char buffer[PATH_MAX];
	const char *directory = opts->filename[0] == '/' ? NULL : getcwd(buffer, sizeof(buffer));
	size_t filename_size = (directory ? strlen(directory) + 1 : 0) + strlen(opts->filename) + 1;
	struct weft_file_disk *disk = weft_bdev_allocate(sizeof(*disk) + filename_size, error);

	if (!disk)
		return NULL;
	disk->opts = *opts;
	snprintf(disk->filename, filename_size, "%s%s%s", directory ?: "",
		 directory && directory[1] ? "/" : "", opts->filename);
	disk->opts.filename = disk->filename;
	weft_work_queue_init(&disk->io_work, WEFT_FILE_WORKERS_PER_DISK);
	weft_work_queue_init(&disk->sync_work, 1);
	if (open_file(disk, num_blocks, error)) {
		free(disk);
		return NULL;
	}
	return disk;
}

static void choose_uuid(struct weft_bdev_info *info, const struct weft_file_disk *disk)
{
	const struct weft_bdev *twin = weft_bdev_choose_uuid(info, &disk->file.uuid);

	if (twin)
		weft_log(WEFT_LOG_WARNING,
			 "bdev %s: %s seems to be under bdev %s too, so its UUID is derived from its name as "
			 "well",
			 info->name, disk->filename, weft_bdev_get_info(twin)->name);
	if (!disk->file.uuid_is_steady)
		weft_log(WEFT_LOG_NOTICE,
			 "bdev %s: %s has no serial number, so its UUID follows that path; if a reboot may "
			 "renumber it, use a link under /dev/disk or give a uuid",
			 info->name, disk->filename);
}

static void describe(struct weft_bdev_info *info, const struct weft_file_disk *disk)
{
	info->storage = disk->file.storage;
	info->block_size = disk->block_size;
	info->physical_block_size = disk->file.physical_block_size;
	info->ops = disk->file.can_unmap ? WEFT_BDEV_ALL_OPS : WEFT_BDEV_ALL_OPS & ~(1 << WEFT_BDEV_UNMAP);
	info->unmap_reads_zeroes = disk->file.can_unmap && !disk->file.is_device;
	if (weft_uuid_is_zero(&info->uuid))
		choose_uuid(info, disk);
}

static int check_opts(struct weft_bdev_info *info, const struct weft_file_opts *opts,
		      struct weft_error *error)
{
	if (!opts->filename || !opts->filename[0])
		return weft_fail(error, -EINVAL,
				 "filename is empty: give the path of a file or a block device");
	if (weft_bdev_set_name(info, opts->name, error))
		return error->code;
	return weft_bdev_check(info, 1, error);
}

struct weft_bdev *weft_file_create(const struct weft_file_opts *opts, struct weft_error *error)
{
	uint64_t num_blocks = 0;
	struct weft_bdev_info info = {
		.product_name = opts->engine == WEFT_FILE_URING ? "URING bdev" : "AIO disk",
		.uuid = opts->uuid,
		.block_size = opts->block_size ? opts->block_size : WEFT_BDEV_BLOCK_SIZE_MIN,
		.numa_node = WEFT_NUMA_ANY,
		.read_only = opts->read_only,
		.volatile_cache = !opts->read_only,
	};

	if (check_opts(&info, opts, error))
		return NULL;

	weft_admin_unlock();
	struct weft_file_disk *disk = open_disk(opts, &num_blocks, error);
	weft_admin_lock();
	if (!disk)
		return NULL;
	describe(&info, disk);

	struct weft_bdev *bdev = weft_bdev_register(&file_backend, disk, &info, num_blocks, error);

	if (!bdev)
		return NULL;
	disk->bdev = bdev;
	disk->opts.name = weft_bdev_get_info(bdev)->name;
	disk->opts.uuid = info.uuid;
	if (!disk->file.is_device && !opts->read_only)
		disk->opts.space = disk->file.keeps_space ? WEFT_FILE_SPACE_KEEP : WEFT_FILE_SPACE_RELEASE;
	weft_file_health_start(disk, bdev);
	if (!disk->file.direct)
		weft_log(WEFT_LOG_NOTICE,
			 "bdev %s: the file system of %s has no direct I/O, so worker threads use the page "
			 "cache",
			 info.name, disk->filename);
	return bdev;
}

int weft_file_rescan(struct weft_bdev *bdev, struct weft_error *error)
{
	weft_bdev_hold(bdev);

	int status = weft_file_health_rescan(weft_bdev_disk(bdev, &file_backend), bdev, error);

	weft_bdev_release(bdev);
	return status;
}

bool weft_file_get_trouble(const struct weft_bdev *bdev, char text[WEFT_FILE_TROUBLE_SIZE])
{
	return weft_file_health_describe(weft_bdev_disk(bdev, &file_backend), text, WEFT_FILE_TROUBLE_SIZE);
}

const struct weft_file_opts *weft_file_get_opts(const struct weft_bdev *bdev)
{
	const struct weft_file_disk *disk = weft_bdev_disk(bdev, &file_backend);

	return disk ? &disk->opts : NULL;
}

enum weft_file_engine weft_file_get_engine(const struct weft_bdev *bdev)
{
	const struct weft_file_disk *disk = weft_bdev_disk(bdev, &file_backend);

	return disk->engine;
}

void weft_file_get_inode(const struct weft_bdev *bdev, uint64_t *device, uint64_t *inode)
{
	const struct weft_file_disk *disk = weft_bdev_disk(bdev, &file_backend);

	*device = disk->file.device;
	*inode = disk->file.inode;
}
