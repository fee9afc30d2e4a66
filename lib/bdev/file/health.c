/*
 * A bdev whose file has shrunk is lost. One whose file has no name left only stops taking writes, because
 * closing that file would destroy the only copy of the data.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bdev/file/disk.h"
#include "bdev/file/usage.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "util/unicode.h"

/* Lets workers read `opts.filename`, which a rescan may change. */
static pthread_mutex_t path_mutex = PTHREAD_MUTEX_INITIALIZER;

static void bar_the_ring(struct weft_file_disk *disk)
{
	unsigned losses = disk->health.losses;

	if (losses)
		disk->ring_end[WEFT_BDEV_WRITE] = 0;
	if (losses & WEFT_FILE_SHRUNK)
		disk->ring_end[WEFT_BDEV_READ] = 0;
}

/* Only a write to the last block can give a file its whole size back, so a worker makes that one. */
static void set_size(struct weft_file_disk *disk, uint64_t size_bytes)
{
	uint64_t blocks = size_bytes / disk->block_size;

	disk->health.size_bytes = blocks * disk->block_size;
	disk->ring_end[WEFT_BDEV_READ] = blocks;
	disk->ring_end[WEFT_BDEV_WRITE] = disk->file.is_device ? blocks : blocks - 1;
	bar_the_ring(disk);
}

static bool describe_loss(const struct weft_file_disk *disk, unsigned losses, char *text, size_t size)
{
	if (losses & WEFT_FILE_SHRUNK)
		snprintf(text, size,
			 "its storage has shrunk or gone, so all I/O fails; if that was meant, rescan the "
			 "bdev "
			 "while nothing uses it");
	else if (losses)
		snprintf(text, size,
			 "its file has been deleted or replaced, so writes and flushes fail; copy the data "
			 "from "
			 "/proc/%d/fd/%d, because a rescan, a restart or deleting the bdev discards it",
			 getpid(), disk->file.fd);
	return losses;
}

bool weft_file_health_describe(const struct weft_file_disk *disk, char *text, size_t size)
{
	const struct weft_file_sight *seen = &disk->health.seen;

	if (describe_loss(disk, disk->health.losses, text, size))
		return true;
	if (seen->new_path)
		snprintf(text, size,
			 "its file is now %.300s, where a restart would not find it; move it back, or rescan "
			 "the bdev to keep the new path",
			 seen->new_path);
	else if (seen->is_misplaced)
		snprintf(text, size,
			 "its path no longer leads to its file, so a restart would not find it; put the file "
			 "back");
	return seen->is_misplaced;
}

static void note_losses(struct weft_file_disk *disk, const struct weft_file_sight *sight)
{
	unsigned losses = (sight->size_bytes < sight->expected_bytes ? WEFT_FILE_SHRUNK : 0) |
			  (sight->is_nameless ? WEFT_FILE_NAMELESS : 0);
	char text[WEFT_FILE_TROUBLE_SIZE];

	if (sight->failure || !losses)
		return;

	unsigned known = atomic_fetch_or(&disk->health.losses, losses);

	bar_the_ring(disk);
	if (describe_loss(disk, losses & ~known, text, sizeof(text)))
		weft_log(WEFT_LOG_ERROR, "bdev %s on %s: %s", disk->opts.name, disk->filename, text);
}

/* The expected size comes first, so that growing the file and rescanning meanwhile is no loss. */
static struct weft_file_sight measure(const struct weft_file_disk *disk, int statx_flags)
{
	struct weft_file_sight sight = { .expected_bytes = disk->health.size_bytes };
	struct statx status;

	if (disk->file.is_device) {
		sight.failure = weft_backing_get_size(&disk->file, &sight.size_bytes);
	} else if (statx(disk->file.fd, "", AT_EMPTY_PATH | statx_flags, STATX_SIZE | STATX_NLINK, &status)) {
		sight.failure = errno == ESTALE ? 0 : -errno;
	} else {
		sight.size_bytes = status.stx_size;
		sight.is_nameless = disk->file.had_name && status.stx_nlink == 0;
	}
	return sight;
}

unsigned weft_file_health_check(struct weft_file_disk *disk)
{
	const struct weft_file_sight sight = measure(disk, AT_STATX_SYNC_AS_STAT);

	note_losses(disk, &sight);
	return disk->health.losses;
}

/* A path that cannot be followed just now, as for want of permission, gets the benefit of the doubt. */
static bool leads_elsewhere(const char *path, const struct weft_backing *file)
{
	struct stat status;

	if (stat(path, &status))
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
	return status.st_dev != file->device || status.st_ino != file->inode;
}

/* NFS and FUSE do not delete a file that is open, but rename it until it is closed. */
static bool is_doomed(const char *path)
{
	const char *name = strrchr(path, '/') ?: path;

	return strncmp(name, "/.nfs", 5) == 0 || strncmp(name, "/.fuse_hidden", 13) == 0;
}

static bool can_be_saved(const char *path)
{
	uint32_t code_point;
	size_t length = 1;

	for (; *path && length; path += length)
		length = weft_utf8_decode(path, &code_point);
	return length;
}

static void locate(const struct weft_file_disk *disk, struct weft_file_sight *sight)
{
	char path[PATH_MAX], link[32];

	pthread_mutex_lock(&path_mutex);
	snprintf(path, sizeof(path), "%s", disk->opts.filename);
	pthread_mutex_unlock(&path_mutex);
	sight->is_misplaced = leads_elsewhere(path, &disk->file);
	if (!sight->is_misplaced)
		return;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", disk->file.fd);
	if (!realpath(link, path) || leads_elsewhere(path, &disk->file))
		return;
	if (is_doomed(path))
		sight->is_nameless = true;
	else if (can_be_saved(path))
		sight->new_path = strdup(path);
}

static struct weft_file_sight survey(const struct weft_file_disk *disk)
{
	struct weft_file_sight sight = measure(disk, AT_STATX_FORCE_SYNC);

	if (disk->file.had_name)
		locate(disk, &sight);
	return sight;
}

/* False if a rescan has overtaken it. */
static bool take_in(struct weft_file_disk *disk, struct weft_file_sight *sight)
{
	struct weft_file_health *health = &disk->health;
	bool was_misplaced = health->seen.is_misplaced;
	char text[WEFT_FILE_TROUBLE_SIZE];

	if (sight->expected_bytes != health->size_bytes) {
		free(sight->new_path);
		return false;
	}
	free(health->seen.new_path);
	health->seen = *sight;
	note_losses(disk, sight);
	if (!was_misplaced && !health->losses && weft_file_health_describe(disk, text, sizeof(text)))
		weft_log(WEFT_LOG_WARNING, "bdev %s: %s", disk->opts.name, text);
	return true;
}

static void lose(const struct weft_file_disk *disk, struct weft_bdev *bdev)
{
	weft_log(WEFT_LOG_ERROR, "bdev %s: %s is no longer the whole disk, so the bdev is removed",
		 disk->opts.name, disk->opts.filename);
	weft_bdev_remove(bdev, WEFT_REMOVAL_LOST);
}

static void look(struct weft_file_watch *watch)
{
	struct weft_file_disk *disk = weft_container_of(watch, struct weft_file_disk, health.watch);

	disk->health.pending = survey(disk);
	weft_file_usage_measure(disk);
}

/* The removal waits for the next look, so that a rescan which follows the truncation still finds the bdev. */
static void looked(struct weft_file_watch *watch)
{
	struct weft_file_disk *disk = weft_container_of(watch, struct weft_file_disk, health.watch);
	bool had_shrunk = disk->health.losses & WEFT_FILE_SHRUNK;
	bool is_current = take_in(disk, &disk->health.pending);

	disk->health.pending.new_path = NULL;
	/* Until the commit, it is for the predecessor to remove the bdev. */
	if (weft_is_taking_over() && (disk->health.losses & WEFT_FILE_SHRUNK)) {
		weft_file_watch_repeat(watch);
		return;
	}
	if (disk->health.losses & WEFT_FILE_SHRUNK)
		weft_bdev_report_storage(watch->bdev);
	if (had_shrunk && weft_bdev_is_open(watch->bdev))
		lose(disk, watch->bdev);
	else if (!is_current || (!had_shrunk && (disk->health.losses & WEFT_FILE_SHRUNK)))
		weft_file_watch_repeat(watch);
}

static void adopt_new_path(struct weft_file_disk *disk)
{
	struct weft_file_health *health = &disk->health;

	weft_log(WEFT_LOG_NOTICE, "bdev %s: its filename is now %s", disk->opts.name, health->seen.new_path);
	pthread_mutex_lock(&path_mutex);
	free(health->adopted_path);
	disk->opts.filename = health->adopted_path = health->seen.new_path;
	pthread_mutex_unlock(&path_mutex);
	health->seen.new_path = NULL;
	health->seen.is_misplaced = false;
}

int weft_file_health_rescan(struct weft_file_disk *disk, struct weft_bdev *bdev, struct weft_error *error)
{
	struct weft_file_health *health = &disk->health;
	struct weft_file_sight sight;

	do {
		weft_admin_unlock();
		sight = survey(disk);
		weft_admin_lock();
	} while (!take_in(disk, &sight));
	if (sight.failure)
		return weft_fail(error, sight.failure, "cannot find the size of %.300s: %s",
				 disk->opts.filename, strerror(-sight.failure));
	if (sight.size_bytes == 0 || (health->losses & WEFT_FILE_NAMELESS) ||
	    (health->losses && weft_bdev_is_open(bdev))) {
		lose(disk, bdev);
		return 0;
	}
	weft_bdev_report_storage(bdev);
	if (weft_bdev_resize(bdev, sight.size_bytes / disk->block_size, error))
		return error->code;
	if (health->losses && weft_bdev_is_awaited_or_open(bdev)) {
		lose(disk, bdev);
		return 0;
	}
	if (!weft_bdev_is_open(bdev))
		health->losses = 0;
	weft_bdev_report_storage(bdev);
	set_size(disk, sight.size_bytes);
	if (sight.new_path)
		adopt_new_path(disk);
	return 0;
}

void weft_file_health_open(struct weft_file_disk *disk, uint64_t size_bytes)
{
	set_size(disk, size_bytes);
	if (disk->file.is_device)
		return;
	disk->health.watch = (struct weft_file_watch){
		.fd = disk->file.fd,
		.work_queue = &disk->system->looks,
		.look = look,
		.looked = looked,
	};
	weft_file_watch_open();
	weft_file_usage_measure(disk);
}

void weft_file_health_close(struct weft_file_disk *disk)
{
	if (!disk->file.is_device)
		weft_file_watch_close();
	free(disk->health.pending.new_path);
	free(disk->health.seen.new_path);
	free(disk->health.adopted_path);
}

void weft_file_health_start(struct weft_file_disk *disk, struct weft_bdev *bdev)
{
	if (disk->file.is_device)
		return;
	weft_file_watch_start(&disk->health.watch, bdev);
	weft_file_usage_start(disk);
}

void weft_file_health_inherit(struct weft_file_disk *disk, unsigned losses)
{
	disk->health.losses |= losses;
	bar_the_ring(disk);
	if (losses && !disk->file.is_device)
		weft_file_watch_repeat(&disk->health.watch);
}

void weft_file_health_stop(struct weft_file_disk *disk)
{
	if (disk->file.is_device)
		return;
	weft_file_usage_stop(disk);
	weft_file_watch_stop(&disk->health.watch);
}
