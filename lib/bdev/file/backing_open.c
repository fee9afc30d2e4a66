/* Opening a file or block device, and finding out what it can do. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bdev/file/backing.h"
#include "bdev/file/identity.h"
#include "bdev/file/lock.h"
#include "util/common.h"

enum {
	PAGE_BYTES = 4096
};

static bool find_mount_point(char point[PATH_MAX], const char *device_path)
{
	struct stat device, mounted;
	struct mntent entry;
	char strings[2 * PATH_MAX];
	bool found = false;
	FILE *mounts = stat(device_path, &device) ? NULL : setmntent("/proc/self/mounts", "re");

	if (!mounts)
		return false;
	while (!found && getmntent_r(mounts, &entry, strings, sizeof(strings))) {
		found = strncmp(entry.mnt_fsname, "/dev/", 5) == 0 && stat(entry.mnt_fsname, &mounted) == 0 &&
			mounted.st_rdev == device.st_rdev;
	}
	if (found)
		snprintf(point, PATH_MAX, "%s", entry.mnt_dir);
	endmntent(mounts);
	return found;
}

static const char *cure_for(int code)
{
	switch (code) {
	case ENOENT:
		return "check the path, or make the file first, as with truncate -s 1G";
	case EACCES:
	case EPERM:
		return "give the target's user access to it";
	case EROFS:
		return "set readonly, or make it writable";
	case EBUSY:
		return "it or one of its partitions is mounted, or held by swap, RAID, LVM or another "
		       "program; "
		       "release it there first";
	case EMFILE:
		return "raise the target's limit on open files";
	default:
		return "give the path of a regular file or a block device";
	}
}

static int refuse(const char *path, int code, struct weft_error *error)
{
	char point[PATH_MAX];

	if (code == EBUSY && find_mount_point(point, path))
		return weft_fail(error, -code, "%.300s is mounted on %.300s: unmount it first", path, point);
	return weft_fail(error, -code, "cannot open %.300s (%s): %s", path, strerror(code), cure_for(code));
}

static int probe_device(struct weft_backing *file, bool read_only)
{
	uint64_t nothing[2] = { 0, 0 };
	int logical, protected;

	if (ioctl(file->fd, BLKSSZGET, &logical) || ioctl(file->fd, BLKPBSZGET, &file->physical_block_size) ||
	    ioctl(file->fd, BLKROGET, &protected))
		return -errno;
	if (protected && !read_only)
		return -EROFS;
	file->least_block_size = (uint32_t)logical;
	/* The kernel looks at the device's abilities before it looks at the empty range. */
	file->can_unmap = !read_only && (ioctl(file->fd, BLKDISCARD, nothing) == 0 || errno == EINVAL);
	return 0;
}

/* As pread(), but leaves none of the disk's data where a core dump would find it. */
static ssize_t try_read(int fd, uint32_t size, off_t offset)
{
	_Alignas(PAGE_BYTES) char buffer[WEFT_BDEV_BLOCK_SIZE_MAX];
	ssize_t result = pread(fd, buffer, size, offset);

	explicit_bzero(buffer, size);
	return result;
}

/*
 * For kernels and file systems that do not say. Some accept any read of a hole, so it may come out too low.
 */
static uint32_t find_alignment_by_reading(int fd)
{
	for (uint32_t size = WEFT_BDEV_BLOCK_SIZE_MIN; size <= PAGE_BYTES; size *= 2) {
		if (try_read(fd, size, 0) >= 0 || errno != EINVAL)
			return size;
	}
	return 0;
}

/* What direct I/O needs offsets and lengths to be multiples of, or 0 if there is none for this file. */
static uint32_t find_alignment(int fd, const struct statx *status)
{
#ifdef STATX_DIOALIGN
	if (status->stx_mask & STATX_DIOALIGN)
		return status->stx_dio_offset_align;
#endif
	return find_alignment_by_reading(fd);
}

/* Newer kernels report what is fast and not what works: for XFS's shared extents, and for NFS. */
bool weft_backing_tolerates(const struct weft_backing *file, uint32_t block_size)
{
	struct statfs system;

	if (file->is_device)
		return false;

	/* Any read of a hole may pass, so it takes data to tell. NFS allows every size, and needs none. */
	bool is_nfs = fstatfs(file->fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
	off_t data = is_nfs ? 0 : lseek(file->fd, 0, SEEK_DATA);

	return data >= 0 && try_read(file->fd, block_size, data) == block_size;
}

/* On a frozen file system a trial blocks so that not even SIGKILL ends the process, so the usual ones get
 * none. */
static bool can_punch_holes(int fd, uint64_t size_bytes)
{
	struct statfs system;
	uint32_t kind = fstatfs(fd, &system) ? 0 : (uint32_t)system.f_type;
	int flags = 0;

	if (kind == XFS_SUPER_MAGIC || kind == BTRFS_SUPER_MAGIC || kind == F2FS_SUPER_MAGIC)
		return true;
	/* The driver of ext2 has the same number, but neither extents nor holes. */
	if (kind == EXT4_SUPER_MAGIC && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_EXTENT_FL))
		return true;
	/* Past the end there is nothing to lose. */
	return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)size_bytes, 1) == 0;
}

/*
 * These count what is still in the page cache as data, also over unwritten extents. Others pass the question
 * to a server, or have been known to call new data a hole, as ZFS has.
 */
static bool shows_holes(int fd)
{
	struct statfs system;
	uint32_t kind = fstatfs(fd, &system) ? 0 : (uint32_t)system.f_type;

	return kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC || kind == BTRFS_SUPER_MAGIC ||
	       kind == TMPFS_MAGIC;
}

static int probe_regular_file(struct weft_backing *file, const struct statx *status, bool read_only)
{
	uint32_t alignment = file->direct ? find_alignment(file->fd, status) : 0;

	file->had_name = status->stx_nlink > 0;
	file->direct = alignment != 0;
	file->least_block_size = WEFT_MAX(alignment, WEFT_BDEV_BLOCK_SIZE_MIN);
	file->physical_block_size = WEFT_MIN(status->stx_blksize, PAGE_BYTES);
	file->can_unmap = !read_only && can_punch_holes(file->fd, status->stx_size);
	file->shows_holes = shows_holes(file->fd);
	return !file->direct && fcntl(file->fd, F_SETFL, 0) ? -errno : 0;
}

/* A sparse file that has been filled looks the same as one that was preallocated, and keeping is safe. */
static bool keeps_space(const struct statx *status, enum weft_file_space space)
{
	if (space == WEFT_FILE_SPACE_UNDECIDED)
		return status->stx_blocks * S_BLKSIZE >= status->stx_size;
	return space == WEFT_FILE_SPACE_KEEP;
}

static void identify(struct weft_backing *file, const char *path, const struct statx *status)
{
	char real_path[PATH_MAX];
	struct utsname system;

	uname(&system);

	struct weft_file_origin origin = {
		.root = "",
		.host_name = system.nodename,
		.given_path = path,
		.real_path = realpath(path, real_path) ? real_path : path,
		.status = *status,
		.fd = file->fd,
	};

	file->uuid_is_steady = weft_file_derive_uuid(&file->uuid, &origin);
	weft_file_name_storage(file->storage, &origin);
}

/* A device that is `taken` may be had only beside the target that has taken it, if the locks allow that. */
static int claim(struct weft_backing *file, const struct weft_file_opts *opts, bool taken,
		 struct weft_error *error)
{
	const struct weft_uuid *uuid = weft_uuid_is_zero(&opts->uuid) ? &file->uuid : &opts->uuid;

	file->claim.layers[0] =
		(struct weft_file_layer){ .fd = file->fd, .device = file->device, .inode = file->inode };
	if (weft_file_claim_take(&file->claim, opts, uuid, error))
		return error->code;
	if (taken && !((opts->read_only || opts->multipath) && weft_file_find_target(file->fd)))
		return refuse(opts->filename, EBUSY, error);
	return 0;
}

static int probe(struct weft_backing *file, const struct weft_file_opts *opts, bool taken,
		 struct weft_error *error)
{
	const char *path = opts->filename;
	bool read_only = opts->read_only;
	unsigned wanted = STATX_BASIC_STATS | STATX_BTIME;
	struct statx status;

#ifdef STATX_DIOALIGN
	wanted |= STATX_DIOALIGN;
#endif
	if (statx(file->fd, "", AT_EMPTY_PATH, wanted, &status))
		return refuse(path, errno, error);
	if (!S_ISREG(status.stx_mode) && !S_ISBLK(status.stx_mode))
		return weft_fail(error, -EINVAL, "%.300s is neither a regular file nor a block device", path);
	file->is_device = S_ISBLK(status.stx_mode);
	file->device = file->is_device ? makedev(status.stx_rdev_major, status.stx_rdev_minor)
				       : makedev(status.stx_dev_major, status.stx_dev_minor);
	file->inode = file->is_device ? 0 : status.stx_ino;
	identify(file, path, &status);
	/* First, because the probes are not for a file that somebody else is writing. */
	if (claim(file, opts, taken, error))
		return error->code;
	file->keeps_space = !file->is_device && !read_only && keeps_space(&status, opts->space);
	file->direct = fcntl(file->fd, F_SETFL, O_DIRECT) == 0;

	int failure = file->is_device ? probe_device(file, read_only)
				      : probe_regular_file(file, &status, read_only);

	if (failure)
		return refuse(path, -failure, error);
	/* It is only a hint, so an odd one is no reason to refuse the disk. */
	if (!weft_is_power_of_two(file->physical_block_size) ||
	    file->physical_block_size < file->least_block_size)
		file->physical_block_size = file->least_block_size;
	file->physical_block_size = WEFT_MIN(file->physical_block_size, WEFT_BDEV_BLOCK_SIZE_MAX);
	return 0;
}

int weft_backing_open(struct weft_backing *file, const struct weft_file_opts *opts, struct weft_error *error)
{
	/*
	 * O_NONBLOCK keeps a FIFO from hanging us. O_EXCL claims a block device and means nothing to a file.
	 */
	const int flags = O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int access = opts->read_only ? O_RDONLY : O_RDWR;

	*file = (struct weft_backing){ .fd = open(opts->filename, access | flags | O_EXCL) };

	bool taken = file->fd < 0 && errno == EBUSY;

	/* To share it, or only to learn who has it. */
	if (taken)
		file->fd = open(opts->filename, (opts->multipath ? access : O_RDONLY) | flags);
	if (file->fd < 0)
		return refuse(opts->filename, errno, error);

	int status = probe(file, opts, taken, error);

	if (status)
		weft_backing_close(file);
	return status;
}

int weft_backing_close(struct weft_backing *file)
{
	weft_file_claim_drop(&file->claim);
	return close(file->fd) ? -errno : 0;
}

int weft_backing_get_size(const struct weft_backing *file, uint64_t *size_bytes)
{
	off_t end = lseek(file->fd, 0, SEEK_END);

	*size_bytes = end < 0 ? 0 : (uint64_t)end;
	return end < 0 ? -errno : 0;
}
