/*
 * All locks are shared, and belong to the open file description. They protect no bytes: each is a statement
 * that others can test for. A newcomer makes its own first and then looks for any that contradict them, so
 * that of two rivals at least one sees the other.
 *
 * QEMU has a byte for each thing that it does to an image, and one for each that it forbids others to do.
 * Ours lie far beyond those. Other releases read them, so they never move.
 */
#include "bdev/file/lock.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "util/common.h"

enum {
	QEMU_DOES = 100,
	QEMU_FORBIDS = 200,
	/* Added to those two: */
	QEMU_READ = 0,
	QEMU_WRITE = 1,
	QEMU_RESIZE = 3,

	SECTOR_BYTES = 512,
	ATTEMPTS_AGAINST_A_RIVAL = 3,
	ATTEMPTS_AGAINST_THE_DEAD = 100,
	BACKOFF_MAX_US = 4000,
};

#define AREA_BYTES (INT64_C(1) << 60)
#define SECTORS_USED (1 * AREA_BYTES)    /* a byte for each sector */
#define SECTORS_WRITTEN (2 * AREA_BYTES) /* likewise */
#define TARGETS (3 * AREA_BYTES)         /* a byte for the process ID of each that has been let in */
#define DISKS (4 * AREA_BYTES)           /* a byte for the UUID, from such a one that is a path to a disk */

static int set(int fd, short type, int64_t start, int64_t length)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length };

	if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
		return 0;
	return errno == EAGAIN || errno == EACCES ? -EBUSY : -errno;
}

static int declare(int fd, int64_t start, int64_t length)
{
	return set(fd, F_RDLCK, start, length);
}

static bool find(int fd, int64_t start, int64_t length, struct flock *lock)
{
	*lock = (struct flock){ .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length };
	return fcntl(fd, F_OFD_GETLK, lock) == 0 && lock->l_type != F_UNLCK;
}

static bool is_declared(int fd, int64_t start, int64_t length)
{
	return find(fd, start, length, &(struct flock){ 0 });
}

/* A longer lock is another program's, on the whole file. */
static int64_t find_mark(int fd, int64_t start, int64_t length)
{
	struct flock lock;

	return find(fd, start, length, &lock) && lock.l_len == 1 ? lock.l_start : 0;
}

pid_t weft_file_find_target(int fd)
{
	int64_t mark = find_mark(fd, TARGETS, INT32_MAX);

	return mark ? (pid_t)(mark - TARGETS) : 0;
}

void weft_file_sign_lock(int fd)
{
	int64_t own = TARGETS + getpid();

	if (declare(fd, own, 1))
		return;
	set(fd, F_UNLCK, TARGETS, own - TARGETS);
	set(fd, F_UNLCK, own + 1, INT32_MAX);
}

/* All of the UUID counts, as those that people choose often differ in one digit. */
static int64_t mark_of(const struct weft_uuid *disk)
{
	char text[WEFT_UUID_TEXT_SIZE];
	struct weft_uuid digest;
	uint64_t number;

	weft_uuid_format(disk, text);
	weft_uuid_derive(&digest, text);
	memcpy(&number, &digest, sizeof(number));
	return DISKS + (int64_t)(le64toh(number) % AREA_BYTES);
}

static int declare_to_qemu(int fd, bool writes)
{
	return declare(fd, QEMU_DOES + QEMU_READ, 1) ?:
	       (writes ? declare(fd, QEMU_DOES + QEMU_WRITE, 1) : 0) ?:
	       declare(fd, QEMU_FORBIDS + QEMU_WRITE, 1) ?: declare(fd, QEMU_FORBIDS + QEMU_RESIZE, 1);
}

static bool would_qemu_refuse(int fd, bool writes)
{
	return is_declared(fd, QEMU_FORBIDS + QEMU_READ, 1) ||
	       (writes && is_declared(fd, QEMU_FORBIDS + QEMU_WRITE, 1)) ||
	       is_declared(fd, QEMU_DOES + QEMU_WRITE, 1) || is_declared(fd, QEMU_DOES + QEMU_RESIZE, 1);
}

/* A target that is in has QEMU's bytes too, and has seen to it that no QEMU does. Then the sectors decide. */
static int attempt(const struct weft_file_layer *layer, bool writes, int64_t disk_mark)
{
	int fd = layer->fd;
	int64_t first = (int64_t)(layer->start / SECTOR_BYTES);
	int64_t count = (int64_t)((layer->end - 1) / SECTOR_BYTES) + 1 - first;
	int status = declare_to_qemu(fd, writes) ?: declare(fd, SECTORS_USED + first, count);

	if (status == 0 && writes)
		status = declare(fd, SECTORS_WRITTEN + first, count);
	if (status)
		return status;
	if (would_qemu_refuse(fd, writes) && !weft_file_find_target(fd))
		return -EBUSY;
	if (is_declared(fd, (writes ? SECTORS_USED : SECTORS_WRITTEN) + first, count) &&
	    !(disk_mark && find_mark(fd, disk_mark, 1)))
		return -EBUSY;
	return (disk_mark ? declare(fd, disk_mark, 1) : 0) ?: declare(fd, TARGETS + getpid(), 1);
}

/*
 * Two that come at the same moment may both have stepped back. And the locks of a target that was killed
 * last until the kernel has finished its I/O.
 */
static unsigned attempts_against(const struct weft_file_holder *holder)
{
	bool seems_dead = holder->is_target && kill(holder->pid, 0) && errno == ESRCH;

	return seems_dead ? ATTEMPTS_AGAINST_THE_DEAD : ATTEMPTS_AGAINST_A_RIVAL;
}

int weft_file_lock(const struct weft_file_layer *layer, bool writes, const struct weft_uuid *disk,
		   struct weft_file_holder *holder)
{
	int64_t disk_mark = disk && writes ? mark_of(disk) : 0;
	struct flock other;

	for (unsigned attempts = 1;; attempts++) {
		int status = attempt(layer, writes, disk_mark);

		if (status != -EBUSY)
			return status;
		set(layer->fd, F_UNLCK, 0, 0);
		holder->pid = weft_file_find_target(layer->fd);
		holder->is_target = holder->pid;
		if (attempts >= attempts_against(holder))
			break;
		usleep((unsigned)(getpid() + gettid()) * attempts * 997 % BACKOFF_MAX_US);
	}
	if (!holder->is_target && find(layer->fd, 0, 0, &other))
		holder->pid = WEFT_MAX(other.l_pid, 0);
	return -EBUSY;
}
