/* File bdevs on real files. This program defines a few library calls, to make the kernel misbehave. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libaio.h>
#include <liburing.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bdev/file/disk.h"
#include "bdev/file/kernel.h"
#include "reactor/loop.h"
#include "reactor/runtime.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"
#include "util/log.h"
#include "weft/spec/nvme.h"

enum {
	BLOCK = 4096,
	BLOCKS = 384,
	FILE_BYTES = BLOCK * BLOCKS,
	HELD_MAX = 1024,
	AS_IT_IS = -1,
	GATE_BEFORE = 1,
	GATE_AFTER = 2,
};

static struct kernel {
	atomic_int alignment; /* for direct I/O; 0 for none */
	atomic_int submit_errno, write_errno, sync_errno, fallocate_errno;
	atomic_bool never_waits; /* drops RWF_NOWAIT, so that any file system does all I/O in the ring */
	atomic_bool short_writes, gated_syncs, gated_writes;
	atomic_uint submits, submitted, writes, syncs;
	/* For what workers submit. The gate stops a batch of writes before it starts, or after. */
	atomic_uint batches, batched, batches_at_gate;
	atomic_int batch_gate;
	atomic_uint aio_setups, aio_setups_max; /* beyond which fs.aio-max-nr is reached; 0 for no limit */
	atomic_uint refused_block;              /* fails with ENOSPC, unless it is 0 */
	atomic_bool no_inotify, gated_looks;    /* the latter only at files in memory */
	atomic_bool poses_as_device;
	atomic_int file_system;         /* its magic number; 0 for the true one */
	atomic_uint splits_above_bytes; /* so that libaio hands such an I/O back; 0 for no limit */
	const char *release, *version;
	atomic_uint looks, stuck_looks;
	atomic_uint could_block_reactor;
	/* While this is set, I/O to block 0 gets stuck. */
	atomic_bool holding;
	atomic_uint held_count;
	struct iocb held[HELD_MAX];
	io_context_t held_context;
	int release_fd;
} kernel;

static enum weft_file_engine engine;
static sem_t sync_gate, write_gate, look_gate;
static struct weft_error error;
static char path[32];
static int fd;
static char *buffer;

static int fail_with(int code)
{
	errno = code;
	return -1;
}

static void note_blocking_call(void)
{
	if (gettid() == getpid())
		kernel.could_block_reactor++;
}

int io_setup(int maxevents, io_context_t *ctxp)
{
	if (++kernel.aio_setups > kernel.aio_setups_max && kernel.aio_setups_max)
		return -EAGAIN;
	return syscall(SYS_io_setup, maxevents, ctxp) ? -errno : 0;
}

static void hold(io_context_t context, const struct iocb *iocb)
{
	kernel.held_context = context;
	kernel.held[kernel.held_count] = *iocb;
	kernel.held_count++;
}

static int submit_one(io_context_t context, struct iocb *iocb)
{
	bool is_read = iocb->aio_lio_opcode == IO_CMD_PREAD || iocb->aio_lio_opcode == IO_CMD_PREADV;

	if (!(iocb->aio_rw_flags & RWF_NOWAIT) || (!is_read && !kernel.poses_as_device))
		kernel.could_block_reactor++;
	if (kernel.never_waits)
		iocb->aio_rw_flags &= ~RWF_NOWAIT;
	if (kernel.submit_errno)
		return -kernel.submit_errno;
	if (kernel.splits_above_bytes && iocb->u.c.nbytes > kernel.splits_above_bytes)
		return -EAGAIN;
	kernel.submitted++;
	if (!kernel.holding || iocb->u.c.offset != 0)
		return syscall(SYS_io_submit, context, 1L, &iocb) == 1 ? 0 : -errno;
	hold(context, iocb);
	return 0;
}

static bool is_worker(void)
{
	char name[16];

	return prctl(PR_GET_NAME, name) == 0 && strcmp(name, "worker") == 0;
}

static void pass_batch_gate(int gate, bool writes)
{
	if (kernel.batch_gate != gate || !writes)
		return;
	kernel.batches_at_gate++;
	sem_wait(&write_gate);
}

static int submit_batch(io_context_t context, long count, struct iocb **iocbs)
{
	bool writes = iocbs[0]->aio_lio_opcode == IO_CMD_PWRITE;
	long good = 0;

	kernel.batches++;
	pass_batch_gate(GATE_BEFORE, writes);
	if (kernel.holding && iocbs[0]->u.c.offset == 0) {
		hold(context, iocbs[0]);
		return 1;
	}
	while (good < count &&
	       !(kernel.refused_block && iocbs[good]->u.c.offset == (long long)kernel.refused_block * BLOCK))
		good++;
	if (!good)
		return -ENOSPC;
	kernel.batched += (unsigned)good;

	long taken = syscall(SYS_io_submit, context, good, iocbs);
	int result = taken < 0 ? -errno : (int)taken;

	pass_batch_gate(GATE_AFTER, writes);
	return result;
}

int io_submit(io_context_t ctx, long nr, struct iocb *ios[])
{
	if (is_worker())
		return submit_batch(ctx, nr, ios);
	kernel.submits++;
	for (int i = 0; i < nr; i++) {
		int status = submit_one(ctx, ios[i]);

		if (status)
			return i ? i : status;
	}
	return (int)nr;
}

static bool is_for_a_file(const struct io_uring_sqe *sqe)
{
	struct stat status;

	return fstat(sqe->fd, &status) == 0 && S_ISREG(status.st_mode);
}

static void tamper_with(struct io_uring_sqe *sqe)
{
	uint64_t io = sqe->user_data;

	if (!(sqe->rw_flags & RWF_NOWAIT))
		kernel.could_block_reactor++;
	if (kernel.never_waits)
		sqe->rw_flags &= ~RWF_NOWAIT;
	if (kernel.submit_errno) {
		io_uring_prep_nop(sqe);
	} else {
		kernel.submitted++;
		if (kernel.holding && sqe->off == 0) {
			/* It ends as a short transfer, which a worker finishes. */
			io_uring_prep_poll_add(sqe, kernel.release_fd, POLLIN);
			kernel.held_count++;
		}
	}
	sqe->user_data = io;
}

int io_uring_submit(struct io_uring *ring)
{
	__typeof__(io_uring_submit) *real = dlsym(RTLD_NEXT, __func__);
	struct io_uring_sq *sq = &ring->sq;

	if (sq->sqe_head == sq->sqe_tail || !is_for_a_file(&sq->sqes[sq->sqe_head & sq->ring_mask]))
		return real(ring);
	kernel.submits++;
	/* Every other time, a kernel that would wait takes nothing at all. */
	if (kernel.submit_errno == EAGAIN && kernel.submits % 2) {
		*sq->ktail = sq->sqe_head = sq->sqe_tail;
		return -EAGAIN;
	}
	for (unsigned i = sq->sqe_head; i != sq->sqe_tail; i++)
		tamper_with(&sq->sqes[i & sq->ring_mask]);
	return real(ring);
}

unsigned io_uring_peek_batch_cqe(struct io_uring *ring, struct io_uring_cqe **cqes, unsigned count)
{
	__typeof__(io_uring_peek_batch_cqe) *real = dlsym(RTLD_NEXT, __func__);
	unsigned found = real(ring, cqes, count);

	for (unsigned i = 0; i < found; i++) {
		if (kernel.submit_errno)
			cqes[i]->res = -kernel.submit_errno;
	}
	return found;
}

static void release_held(void)
{
	unsigned count = kernel.held_count;

	kernel.holding = false;
	eventfd_write(kernel.release_fd, 1);
	for (unsigned i = 0; i < count && engine == WEFT_FILE_AIO; i++) {
		struct iocb *iocb = &kernel.held[i];

		CU_ASSERT_EQUAL(syscall(SYS_io_submit, kernel.held_context, 1L, &iocb), 1);
	}
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
ssize_t pwritev(int file, const struct iovec *iov, int count, off_t offset)
{
	note_blocking_call();
	kernel.writes++;
	if (kernel.gated_writes && offset == 0)
		sem_wait(&write_gate);
	if (kernel.write_errno)
		return fail_with(kernel.write_errno);
	if (kernel.short_writes)
		return pwrite(file, iov->iov_base, WEFT_MIN(iov->iov_len, (size_t)5 * BLOCK), offset);
	return syscall(SYS_pwritev, file, iov, count, offset, 0L);
}

int fdatasync(int file)
{
	bool gated = kernel.gated_syncs;

	note_blocking_call();
	kernel.syncs++;
	if (gated)
		sem_wait(&sync_gate);
	return kernel.sync_errno ? fail_with(kernel.sync_errno) : (int)syscall(SYS_fdatasync, file);
}

int fallocate(int file, int mode, off_t offset, off_t length)
{
	if (length > 1) /* not the probe */
		note_blocking_call();
	if (kernel.fallocate_errno)
		return fail_with(kernel.fallocate_errno);
	return (int)syscall(SYS_fallocate, file, mode, offset, length);
}

/* A file system without fallocate() is none of the usual ones. */
int fstatfs(int file, struct statfs *system)
{
	if (kernel.file_system) {
		*system = (struct statfs){ .f_type = kernel.file_system };
		return 0;
	}
	if (kernel.fallocate_errno == EOPNOTSUPP)
		return fail_with(ENOSYS);

	int result = (int)syscall(SYS_fstatfs, file, system);

	/* Whatever holds the test's files, only a test that asks for submitters gets them. */
	if (result == 0 && (system->f_type == EXT4_SUPER_MAGIC || system->f_type == XFS_SUPER_MAGIC))
		system->f_type = BTRFS_SUPER_MAGIC;
	return result;
}

int uname(struct utsname *system)
{
	int result = (int)syscall(SYS_uname, system);

	snprintf(system->release, sizeof(system->release), "%s", kernel.release);
	snprintf(system->version, sizeof(system->version), "%s", kernel.version);
	return result;
}

int ioctl(int file, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);

	int *answer = va_arg(arguments, int *);

	va_end(arguments);
	if (!kernel.poses_as_device || (request != BLKSSZGET && request != BLKPBSZGET && request != BLKROGET))
		return (int)syscall(SYS_ioctl, file, request, answer);
	*answer = request == BLKROGET ? 0 : BLOCK;
	return 0;
}

int inotify_init1(int flags)
{
	return kernel.no_inotify ? fail_with(EMFILE) : (int)syscall(SYS_inotify_init1, flags);
}

int statx(int directory, const char *name, int flags, unsigned mask, struct statx *status)
{
	int result = (int)syscall(SYS_statx, directory, name, flags, mask, status);

	if (flags & AT_STATX_FORCE_SYNC) {
		kernel.looks++;
		if (kernel.gated_looks && fcntl(directory, F_GET_SEALS) >= 0) {
			kernel.stuck_looks++;
			sem_wait(&look_gate);
		}
	}
	if (kernel.poses_as_device)
		status->stx_mode = S_IFBLK;
	if (kernel.alignment != AS_IT_IS) {
		status->stx_mask |= STATX_DIOALIGN;
		status->stx_dio_offset_align = (uint32_t)kernel.alignment;
	}
	return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void set_up(void)
{
	memset(&kernel, 0, sizeof(kernel));
	kernel.alignment = AS_IT_IS;
	kernel.release_fd = eventfd(0, EFD_NONBLOCK);
	kernel.release = "6.1.0";
	kernel.version = "";
	engine = WEFT_FILE_AIO;
	sem_init(&sync_gate, 0, 0);
	sem_init(&write_gate, 0, 0);
	sem_init(&look_gate, 0, 0);
	fd = storage_file(path, FILE_BYTES);
	buffer = storage_buffer(FILE_BYTES, 0x5a);
	storage_start(NULL);
}

/* Every disk here needs libaio, whose system calls QEMU's user mode lacks. */
__attribute__((constructor)) static void skip_all_without_aio(void)
{
	const char *ci = getenv("CI");

	if (syscall(SYS_io_destroy, 0UL) == 0 || errno != ENOSYS)
		return;
	printf("%s skipped: the kernel has no asynchronous I/O\n", __FILE__);
	exit(ci && strcmp(ci, "true") == 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void tear_down(void)
{
	storage_stop();
	CU_ASSERT_EQUAL(kernel.could_block_reactor, 0);
	free(buffer);
	close(fd);
	close(kernel.release_fd);
}

static struct weft_bdev *try_create(const char *name, const char *filename, uint32_t block_size)
{
	return weft_file_create(
		&(struct weft_file_opts){ name, filename, .block_size = block_size, .engine = engine },
		&error);
}

/* The first is on `fd`, and each later one on a file of its own. */
static struct weft_bdev *create(const char *name)
{
	char other_path[32];
	int other = storage_file(other_path, FILE_BYTES);
	struct weft_bdev *bdev = try_create(name, weft_bdev_next(NULL) ? other_path : path, BLOCK);

	close(other);
	UNIT_REQUIRE(bdev);
	CU_ASSERT_EQUAL(weft_file_get_engine(bdev), engine);
	return bdev;
}

static bool refused(int code, const char *words)
{
	return error.code == code && strstr(error.text, words);
}

/* libaio gets writes only for a device. */
static bool force_the_ring(void)
{
	kernel.poses_as_device = engine == WEFT_FILE_AIO;
	kernel.alignment = BLOCK;
	kernel.never_waits = true;
	return fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

#define NEED_THE_RING()                                                                                      \
	if (!force_the_ring())                                                                               \
	UNIT_SKIP("the file system of $TMPDIR or /var/tmp has no direct I/O")

static void begin(struct storage_io *io, struct weft_bdev *bdev, unsigned reactor, enum weft_bdev_op op,
		  uint8_t flags)
{
	bool has_data = op == WEFT_BDEV_READ || op == WEFT_BDEV_WRITE;

	storage_prepare(io, bdev, op, 0, op != WEFT_BDEV_FLUSH, has_data ? buffer : NULL);
	io->io.flags = flags;
	storage_submit(io, bdev, reactor);
}

static void behaves_like_the_model(void)
{
	struct weft_bdev *bdev = try_create("detected block size", path, 0);

	UNIT_REQUIRE(bdev);
	storage_check_against_model(bdev, true, 1);
}

static void behaves_like_the_model_in_the_ring_alone(void)
{
	NEED_THE_RING();
	storage_check_against_model(create("a"), true, 2);
	CU_ASSERT(kernel.submitted > 100);
}

static void f21_behaves_like_the_model_when_writes_would_wait_and_come_short(void)
{
	NEED_THE_RING();
	kernel.submit_errno = EAGAIN;
	kernel.short_writes = true;
	storage_check_against_model(create("a"), true, 3);
}

static void behaves_like_the_model_without_direct_io_or_fallocate(void)
{
	kernel.alignment = 0;
	kernel.fallocate_errno = EOPNOTSUPP;

	struct weft_bdev *bdev = create("a");

	CU_ASSERT_FALSE(weft_bdev_get_info(bdev)->ops & 1U << WEFT_BDEV_UNMAP);
	storage_check_against_model(bdev, true, 4);
	CU_ASSERT_EQUAL(kernel.submits, 0);
}

static void stops_using_a_ring_that_cannot_promise_not_to_block(void)
{
	NEED_THE_RING();
	kernel.submit_errno = EOPNOTSUPP;

	struct weft_bdev *bdev = create("a");

	for (unsigned i = 0; i < 3; i++)
		CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, i, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.submits, 1);
}

/* Returns how many of them a worker had to do again. */
static uint64_t retries_of_writes(struct weft_bdev *bdev, unsigned count, uint64_t blocks)
{
	weft_bdev_reset_stats(bdev, WEFT_BDEV_STATS_SUMS);
	for (unsigned i = 0; i < count; i++)
		CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, blocks, buffer), WEFT_NVME_SUCCESS);
	return weft_bdev_get_stats(bdev, NULL).worker_retries;
}

static void sizes_that_always_bounce_go_straight_to_a_worker_until_they_stop(void)
{
	NEED_THE_RING();
	kernel.splits_above_bytes = BLOCK;

	struct weft_bdev *bdev = create("a");

	CU_ASSERT_EQUAL(retries_of_writes(bdev, WEFT_FILE_BOUNCES_TO_LEARN, 4), WEFT_FILE_BOUNCES_TO_LEARN);
	CU_ASSERT(retries_of_writes(bdev, 3, 1) == 0 && kernel.submitted == 3);
	CU_ASSERT_EQUAL(retries_of_writes(bdev, WEFT_FILE_BOUNCES_PER_TRIAL, 3), 1);
	kernel.splits_above_bytes = kernel.submitted = 0;
	CU_ASSERT_EQUAL(retries_of_writes(bdev, WEFT_FILE_BOUNCES_PER_TRIAL + 5, 4), 0);
	CU_ASSERT_EQUAL(kernel.submitted, 1 + 5);
}

/* As when a file's time of change is due for an update, which happens at every tick of the kernel's clock. */
static void a_burst_that_bounces_keeps_no_later_io_from_the_ring(void)
{
	static struct storage_io burst[2 * WEFT_FILE_BOUNCES_TO_LEARN];

	NEED_THE_RING();
	kernel.submit_errno = EAGAIN;

	struct weft_bdev *bdev = create("a");

	for (unsigned i = 0; i < WEFT_COUNT_OF(burst); i++) {
		storage_prepare(&burst[i], bdev, WEFT_BDEV_WRITE, i, 1, buffer);
		storage_submit(&burst[i], bdev, 0);
	}
	for (unsigned i = 0; i < WEFT_COUNT_OF(burst); i++)
		CU_ASSERT_EQUAL(storage_wait(&burst[i]), WEFT_NVME_SUCCESS);
	kernel.submit_errno = 0;
	CU_ASSERT(retries_of_writes(bdev, 3, 1) == 0 && kernel.submitted == 3);
}

static void a_small_io_is_not_judged_by_the_large_ones_that_bounce(void)
{
	NEED_THE_RING();
	kernel.splits_above_bytes = 1;

	struct weft_bdev *bdev = create("a");

	CU_ASSERT_EQUAL(retries_of_writes(bdev, 1, 1), 1);
	kernel.splits_above_bytes = BLOCK;
	retries_of_writes(bdev, WEFT_FILE_BOUNCES_TO_LEARN, 4);
	CU_ASSERT(retries_of_writes(bdev, 3, 1) == 0 && kernel.submitted == 3);
}

static void workers_only_keeps_all_io_from_the_ring(void)
{
	NEED_THE_RING();

	struct weft_bdev *bdev =
		weft_file_create(&(struct weft_file_opts){ "a", path, .workers_only = true }, &error);

	UNIT_REQUIRE(bdev);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.submits, 0);
}

/* Makes a file, or a link if `text` begins with "../", and the directories on the way. */
static void put_in_sysfs(const char *root, const char *name, const char *text)
{
	char full[PATH_MAX];

	snprintf(full, sizeof(full), "%s/sys/dev/block/%s", root, name);
	for (char *slash = strchr(full + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(full, 0700);
		*slash = '/';
	}
	if (strncmp(text, "../", 3) == 0) {
		CU_ASSERT_EQUAL(symlink(text, full), 0);
		return;
	}

	FILE *file = fopen(full, "w");

	UNIT_REQUIRE(file);
	fprintf(file, "%s\n", text);
	fclose(file);
}

static int remove_entry(const char *name, const struct stat *status, int type, struct FTW *place)
{
	return remove(name);
}

/* A `file_system` of 0 stands for the device itself. */
static bool endangers(const char *root, dev_t device, int file_system)
{
	const struct weft_backing file = { .fd = fd, .device = device, .is_device = !file_system };

	kernel.file_system = file_system;
	return weft_file_nowait_endangers_mirror(root, &file);
}

static void md_mirrors_are_spared_nowait_where_the_kernel_may_pass_it_on(void)
{
	static const struct {
		const char *release;
		bool endangers;
	} kernels[] = {
		{ "6.1.0-28-amd64", false },  { "6.14.11", false }, { "6.15.0", true },
		{ "6.15.10-200.fc42", true }, { "6.16.0", false },  { "7.0.1-1.el10.elrepo", false },
		{ "5.14.0-611.el9", true },
	};
	char root[] = "/tmp/weft-sysfs-XXXXXX";

	UNIT_REQUIRE(mkdtemp(root));
	put_in_sysfs(root, "9:0/md/level", "raid0");
	put_in_sysfs(root, "9:1/md/level", "raid1");
	put_in_sysfs(root, "9:2/md/level", "raid10");
	put_in_sysfs(root, "9:2/md2p1/partition", "1");
	put_in_sysfs(root, "253:0/slaves/md0", "../../9:0");
	put_in_sysfs(root, "253:1/slaves/md0", "../../9:0");
	put_in_sysfs(root, "253:1/slaves/md2p1", "../../9:2/md2p1");
	for (size_t i = 0; i < WEFT_COUNT_OF(kernels); i++) {
		kernel.release = kernels[i].release;
		CU_ASSERT_EQUAL(endangers(root, makedev(9, 1), 0), kernels[i].endangers);
		CU_ASSERT_EQUAL(endangers(root, makedev(253, 1), 0), kernels[i].endangers);
		CU_ASSERT_FALSE(endangers(root, makedev(253, 0), 0));
		CU_ASSERT_FALSE(endangers(root, makedev(0, 40), 0));
		CU_ASSERT_EQUAL(endangers(root, makedev(9, 1), MSDOS_SUPER_MAGIC), kernels[i].endangers);
		CU_ASSERT_FALSE(endangers(root, makedev(9, 1), XFS_SUPER_MAGIC));
		CU_ASSERT_FALSE(endangers(root, makedev(9, 1), EXT4_SUPER_MAGIC));
	}
	kernel.release = "4.18.0-553.el8";
	CU_ASSERT(endangers(root, makedev(9, 1), EXT4_SUPER_MAGIC));
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void one_system_call_serves_a_turn_of_two_disks(void)
{
	NEED_THE_RING();

	struct weft_bdev *bdevs[] = { create("a"), create("b") };
	struct storage_io ios[8];

	for (unsigned i = 0; i < 8; i++)
		begin(&ios[i], bdevs[i % 2], 0, WEFT_BDEV_WRITE, 0);
	for (unsigned i = 0; i < 8; i++)
		CU_ASSERT_EQUAL(storage_wait(&ios[i]), WEFT_NVME_SUCCESS);
	CU_ASSERT(kernel.submits == 1 && kernel.submitted == 8 && kernel.writes == 0);
}

static void f12_stuck_disks_never_stop_another(void)
{
	NEED_THE_RING();

	enum {
		STUCK_DISKS = 12,
		DEPTH = 600
	};
	static struct storage_io ios[STUCK_DISKS][DEPTH];
	struct weft_bdev *healthy = create("healthy");

	kernel.holding = true;
	for (unsigned disk = 0; disk < STUCK_DISKS; disk++) {
		char name[] = { (char)('a' + disk), '\0' };
		struct weft_bdev *bdev = create(name);

		for (unsigned i = 0; i < (unsigned)DEPTH >> disk / 2; i++)
			begin(&ios[disk][i], bdev, 0, WEFT_BDEV_WRITE, 0);
		CU_ASSERT_EQUAL(storage_run(healthy, WEFT_BDEV_WRITE, 1, 1, buffer), WEFT_NVME_SUCCESS);
		if (disk == 0)
			CU_ASSERT(kernel.held_count == HELD_MAX / 2 && kernel.writes == 0);
	}
	CU_ASSERT_EQUAL(kernel.held_count, HELD_MAX);
	release_held();
	for (unsigned disk = 0; disk < STUCK_DISKS; disk++) {
		for (unsigned i = 0; i < (unsigned)DEPTH >> disk / 2; i++)
			CU_ASSERT_EQUAL(storage_wait(&ios[disk][i]), WEFT_NVME_SUCCESS);
	}
}

static void f12_a_disk_whose_workers_are_stuck_stalls_only_itself(void)
{
	struct storage_io writes[2 * WEFT_FILE_WORKERS_PER_DISK], flush;
	struct weft_bdev *stuck = create("stuck"), *healthy = create("healthy");

	kernel.submit_errno = EAGAIN;
	kernel.gated_writes = kernel.gated_syncs = true;
	for (unsigned i = 0; i < WEFT_COUNT_OF(writes); i++)
		begin(&writes[i], stuck, 0, WEFT_BDEV_WRITE, 0);
	begin(&flush, stuck, 0, WEFT_BDEV_FLUSH, 0);
	STORAGE_STEP_UNTIL(kernel.writes >= WEFT_FILE_WORKERS_PER_DISK && kernel.syncs == 1);
	kernel.gated_syncs = false;
	CU_ASSERT_EQUAL(storage_run(healthy, WEFT_BDEV_WRITE, 1, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(healthy, WEFT_BDEV_FLUSH, 0, 0, NULL), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(weft_bdev_delete(healthy, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT(kernel.writes == WEFT_FILE_WORKERS_PER_DISK + 1 && !flush.completions);
	sem_post(&sync_gate);
	for (unsigned i = 0; i < WEFT_COUNT_OF(writes); i++)
		sem_post(&write_gate);
	for (unsigned i = 0; i < WEFT_COUNT_OF(writes); i++)
		CU_ASSERT_EQUAL(storage_wait(&writes[i]), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&flush), WEFT_NVME_SUCCESS);
}

struct threaded_io {
	struct storage_io io;
	struct weft_bdev *bdev;
	atomic_bool done;
};

static void note_done(struct weft_bdev_io *io)
{
	weft_container_of(io, struct threaded_io, io.io)->done = true;
}

static void submit_on_reactor(struct weft_reactor *reactor, void *arg)
{
	struct threaded_io *io = arg;

	weft_bdev_submit(weft_bdev_channel(io->bdev, reactor), &io->io.io);
}

#define YIELD_UNTIL(condition)                                                                               \
	for (uint64_t began_ms = storage_now_ms(); !(condition); sched_yield())                              \
	storage_check_patience(began_ms, #condition)

static void restart_with_threads(void)
{
	int cpu = sched_getcpu();

	storage_stop();
	UNIT_REQUIRE(weft_runtime_start(&(struct weft_runtime_opts){ &cpu, 1 }, &error) == 0);
	weft_admin_lock();
}

static void begin_threaded_write(struct threaded_io *io)
{
	io->done = false;
	storage_prepare(&io->io, io->bdev, WEFT_BDEV_WRITE, 0, 1, buffer);
	io->io.io.done = note_done;
	weft_reactors_call(submit_on_reactor, io);
}

static void a_completion_wakes_a_sleeping_reactor(void)
{
	NEED_THE_RING();
	restart_with_threads();

	struct threaded_io io = { .bdev = create("a") };

	for (unsigned round = 0; round < 6; round++) {
		/* Every other I/O finds the reactor awake, which makes it stop watching. */
		eventfd_read(kernel.release_fd, &(eventfd_t){ 0 });
		kernel.holding = round % 2;
		kernel.held_count = 0;
		begin_threaded_write(&io);
		if (round % 2) {
			YIELD_UNTIL(kernel.held_count && weft_reactor_get_info(weft_reactor_at(0)).sleeping);
			release_held();
		}
		YIELD_UNTIL(io.done);
		CU_ASSERT_EQUAL(io.io.io.status, WEFT_NVME_SUCCESS);
	}
}

static bool expects_disk_wait(void)
{
	const struct weft_reactor *reactor = weft_reactor_at(0);

	return reactor->idle.disk_busy_ns == reactor->now_ns;
}

static void only_a_deep_queue_lets_the_reactor_sleep_early(void)
{
	static struct storage_io ios[WEFT_FILE_SHALLOW_IOS + 1];

	NEED_THE_RING();

	struct weft_bdev *bdev = create("a");

	kernel.holding = true;
	for (unsigned i = 0; i < WEFT_COUNT_OF(ios); i++) {
		begin(&ios[i], bdev, 0, WEFT_BDEV_WRITE, 0);
		storage_step();
		CU_ASSERT_EQUAL(expects_disk_wait(), i == WEFT_FILE_SHALLOW_IOS);
	}
	storage_step();
	CU_ASSERT_FALSE(expects_disk_wait());
	release_held();
	for (unsigned i = 0; i < WEFT_COUNT_OF(ios); i++)
		CU_ASSERT_EQUAL(storage_wait(&ios[i]), WEFT_NVME_SUCCESS);
}

static void a_stuck_disks_queue_does_not_make_the_reactor_sleep_early_for_another(void)
{
	static struct storage_io ios[WEFT_FILE_SHALLOW_IOS + 1], io;

	NEED_THE_RING();

	struct weft_bdev *stuck = create("stuck"), *healthy = create("healthy");

	kernel.holding = true;
	for (unsigned i = 0; i < WEFT_COUNT_OF(ios); i++)
		begin(&ios[i], stuck, 0, WEFT_BDEV_WRITE, 0);
	storage_step();

	uint64_t disk_busy_ns = weft_reactor_at(0)->idle.disk_busy_ns;

	storage_prepare(&io, healthy, WEFT_BDEV_READ, 1, 1, buffer);
	storage_submit(&io, healthy, 0);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(weft_reactor_at(0)->idle.disk_busy_ns, disk_busy_ns);
	release_held();
	for (unsigned i = 0; i < WEFT_COUNT_OF(ios); i++)
		CU_ASSERT_EQUAL(storage_wait(&ios[i]), WEFT_NVME_SUCCESS);
}

/* A file on which every read and write bounces. Only the first is done by a worker's own call. */
static struct weft_bdev *create_with_submitters(const char *name)
{
	kernel.poses_as_device = false;
	kernel.file_system = XFS_SUPER_MAGIC;
	kernel.submit_errno = EAGAIN;

	struct weft_bdev *bdev = create(name);

	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 1, buffer), WEFT_NVME_SUCCESS);
	return bdev;
}

/* To the blocks from 1 on. */
static void begin_writes(struct storage_io *ios, unsigned count, struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < count; i++) {
		storage_prepare(&ios[i], bdev, WEFT_BDEV_WRITE, 1 + i, 1, buffer);
		storage_submit(&ios[i], bdev, 0);
	}
}

static void await_successes(struct storage_io *ios, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		CU_ASSERT_EQUAL(storage_wait(&ios[i]), WEFT_NVME_SUCCESS);
}

static void open_batch_gate(void)
{
	kernel.batch_gate = 0;
	sem_post(&write_gate);
}

static void behaves_like_the_model_through_submitters(void)
{
	NEED_THE_RING();
	storage_check_against_model(create_with_submitters("a"), true, 5);
	CU_ASSERT(kernel.batched > 100);
}

static void a_worker_starts_a_batch_with_one_system_call(void)
{
	static struct storage_io ios[WEFT_FILE_SUBMITTER_BATCH_MAX + 1];

	NEED_THE_RING();
	begin_writes(ios, WEFT_COUNT_OF(ios), create_with_submitters("a"));
	await_successes(ios, WEFT_COUNT_OF(ios));
	CU_ASSERT(kernel.batches == 2 && kernel.batched == WEFT_COUNT_OF(ios) && kernel.writes == 0);
	CU_ASSERT_EQUAL(weft_reactor_at(0)->delegated, 0);
}

static void other_file_systems_keep_a_worker_for_each_io(void)
{
	NEED_THE_RING();
	kernel.poses_as_device = false;
	kernel.file_system = BTRFS_SUPER_MAGIC;

	struct weft_bdev *bdev = create("a");

	retries_of_writes(bdev, 3, 1);
	CU_ASSERT(kernel.writes == 3 && kernel.batches == 0);
}

static void a_write_that_the_kernel_refuses_fails_alone(void)
{
	struct storage_io ios[5];

	NEED_THE_RING();
	kernel.refused_block = 3;
	begin_writes(ios, WEFT_COUNT_OF(ios), create_with_submitters("a"));
	for (unsigned i = 0; i < WEFT_COUNT_OF(ios); i++)
		CU_ASSERT_EQUAL(storage_wait(&ios[i]),
				i == 2 ? WEFT_NVME_CAPACITY_EXCEEDED : WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.batched, 4);
}

static void a_stuck_submitter_holds_up_only_its_disks_writes(void)
{
	static struct storage_io ios[BLOCKS - 2];

	NEED_THE_RING();

	struct weft_bdev *stuck = create_with_submitters("stuck"),
			 *healthy = create_with_submitters("healthy");

	kernel.batch_gate = GATE_BEFORE;
	begin_writes(ios, WEFT_COUNT_OF(ios), stuck);
	STORAGE_STEP_UNTIL(kernel.batches_at_gate);
	kernel.batch_gate = 0;
	CU_ASSERT_EQUAL(storage_run(healthy, WEFT_BDEV_WRITE, 1, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(stuck, WEFT_BDEV_READ, 0, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(weft_bdev_delete(healthy, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT(kernel.batched == 2 && kernel.writes == 0 && !ios[0].completions);
	STORAGE_STEP_UNTIL(weft_reactor_at(0)->delegated == 0);
	open_batch_gate();
	await_successes(ios, WEFT_COUNT_OF(ios));
}

/* Otherwise the bdev could be deleted while the worker still uses it. */
static void the_last_write_of_a_batch_waits_for_its_worker(void)
{
	struct storage_io ios[2];

	NEED_THE_RING();

	struct weft_bdev *bdev = create_with_submitters("a");

	kernel.batch_gate = GATE_AFTER;
	begin_writes(ios, 2, bdev);
	STORAGE_STEP_UNTIL(kernel.batches_at_gate);

	const struct weft_file_channel *channel = weft_bdev_io_channel(&ios[0].io);

	STORAGE_STEP_UNTIL(!weft_file_submitter_is_busy(channel->submitters[WEFT_BDEV_WRITE]));
	CU_ASSERT_EQUAL(ios[0].completions + ios[1].completions, 1);
	open_batch_gate();
	await_successes(ios, 2);
}

static void a_submitter_does_not_grow_a_truncated_file(void)
{
	NEED_THE_RING();
	kernel.no_inotify = true;

	struct weft_bdev *bdev = create_with_submitters("a");

	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 5, 1, buffer), WEFT_NVME_INTERNAL_PATH_ERROR);
	CU_ASSERT_EQUAL(lseek(fd, 0, SEEK_END), BLOCK);
}

static void fua_waits_for_a_sync_that_follows_a_submitters_write(void)
{
	struct storage_io io;

	NEED_THE_RING();

	struct weft_bdev *bdev = create_with_submitters("a");

	kernel.gated_syncs = true;
	begin(&io, bdev, 0, WEFT_BDEV_WRITE, WEFT_BDEV_FUA);
	STORAGE_STEP_UNTIL(kernel.syncs || io.completions);
	CU_ASSERT(kernel.batched == 1 && !io.completions);
	kernel.gated_syncs = false;
	sem_post(&sync_gate);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
}

static bool sleeps_without_a_timer(void)
{
	struct weft_reactor_info info = weft_reactor_get_info(weft_reactor_at(0));

	return info.sleeping && !info.timers;
}

static void a_submitters_completion_wakes_a_sleeping_reactor(void)
{
	NEED_THE_RING();
	restart_with_threads();
	kernel.poses_as_device = false;
	kernel.file_system = XFS_SUPER_MAGIC;

	struct threaded_io io = { .bdev = create("a") };

	begin_threaded_write(&io);
	YIELD_UNTIL(io.done);
	kernel.holding = true;
	begin_threaded_write(&io);
	YIELD_UNTIL(kernel.held_count && sleeps_without_a_timer());
	release_held();
	YIELD_UNTIL(io.done);
	CU_ASSERT(io.io.io.status == WEFT_NVME_SUCCESS && kernel.batches == 1 && kernel.writes == 1);
}

static unsigned count_aio_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[PATH_MAX];
	unsigned count = 0;

	UNIT_REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "/[aio]") != NULL;
	fclose(maps);
	return count;
}

static void a_full_aio_max_nr_leaves_the_io_to_workers_with_one_warning(void)
{
	NEED_THE_RING();

	int log_fd = memfd_create("log", MFD_CLOEXEC), saved_stderr = dup(STDERR_FILENO);
	char log[1024] = "";

	/* The disk gets its own rings, and the submitters only the first of theirs. */
	kernel.aio_setups_max = STORAGE_REACTORS + 1;
	UNIT_REQUIRE(dup2(log_fd, STDERR_FILENO) >= 0);
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	retries_of_writes(create_with_submitters("a"), 3, 1);
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	dup2(saved_stderr, STDERR_FILENO);
	CU_ASSERT(pread(log_fd, log, sizeof(log) - 1, 0) > 0);
	close(saved_stderr);
	close(log_fd);
	CU_ASSERT(strstr(log, "bdev a: first writes") && strstr(log, "raise the sysctl fs.aio-max-nr"));
	CU_ASSERT(strchr(log, '\n') == strrchr(log, '\n'));
	CU_ASSERT(kernel.writes == 3 && kernel.batches == 0);
	CU_ASSERT_EQUAL(count_aio_rings(), STORAGE_REACTORS);

	kernel.aio_setups_max = 0;
	retries_of_writes(create_with_submitters("b"), 3, 1);
	CU_ASSERT(kernel.writes == 3 && kernel.batched == 3);
}

static void flushes_share_a_sync_only_if_it_begins_after_them(void)
{
	struct weft_bdev *bdev = create("a");
	struct storage_io first, later[4];

	kernel.gated_syncs = true;
	begin(&first, bdev, 0, WEFT_BDEV_FLUSH, 0);
	STORAGE_STEP_UNTIL(kernel.syncs == 1);
	for (unsigned i = 0; i < 4; i++)
		begin(&later[i], bdev, 0, WEFT_BDEV_FLUSH, 0);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 1, 1, buffer), WEFT_NVME_SUCCESS);
	sem_post(&sync_gate);
	CU_ASSERT_EQUAL(storage_wait(&first), WEFT_NVME_SUCCESS);
	STORAGE_STEP_UNTIL(kernel.syncs == 2 || later[0].completions);
	CU_ASSERT_EQUAL(later[0].completions, 0);
	kernel.gated_syncs = false;
	sem_post(&sync_gate);
	for (unsigned i = 0; i < 4; i++)
		CU_ASSERT_EQUAL(storage_wait(&later[i]), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.syncs, 2);
}

static void a_flush_never_counts_on_another_reactors_earlier_sync(void)
{
	struct weft_bdev *bdev = create("a");
	struct storage_io first, second;

	kernel.gated_syncs = true;
	begin(&first, bdev, 0, WEFT_BDEV_FLUSH, 0);
	STORAGE_STEP_UNTIL(kernel.syncs == 1);
	begin(&second, bdev, 1, WEFT_BDEV_FLUSH, 0);
	kernel.gated_syncs = false;
	sem_post(&sync_gate);
	CU_ASSERT(storage_wait(&first) == WEFT_NVME_SUCCESS && storage_wait(&second) == WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.syncs, 2);
}

static void fua_waits_for_a_sync_that_follows_the_data(void)
{
	const enum weft_bdev_op ops[] = { WEFT_BDEV_WRITE, WEFT_BDEV_READ, WEFT_BDEV_WRITE_ZEROES };
	struct weft_bdev *bdev = create("a");

	kernel.gated_syncs = true;
	for (unsigned i = 0; i < WEFT_COUNT_OF(ops); i++) {
		struct storage_io io;
		char byte;

		begin(&io, bdev, 0, ops[i], WEFT_BDEV_FUA);
		STORAGE_STEP_UNTIL(kernel.syncs > i || io.completions);
		CU_ASSERT_EQUAL(io.completions, 0);
		CU_ASSERT(pread(fd, &byte, 1, 0) == 1 &&
			  byte == (ops[i] == WEFT_BDEV_WRITE_ZEROES ? 0 : 0x5a));
		sem_post(&sync_gate);
		CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
	}
	kernel.gated_syncs = false;
	CU_ASSERT_EQUAL(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT_EQUAL(kernel.syncs, WEFT_COUNT_OF(ops) + 1);
}

static void after_a_failed_sync_nothing_is_called_durable(void)
{
	const uint16_t lost = WEFT_NVME_WRITE_FAULT | WEFT_NVME_DNR;
	struct weft_bdev *bdev = create("a");
	struct storage_io io;

	kernel.sync_errno = EIO;
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_FLUSH, 0, 0, NULL), lost);
	kernel.sync_errno = 0;
	begin(&io, bdev, 1, WEFT_BDEV_FLUSH, 0);
	CU_ASSERT_EQUAL(storage_wait(&io), lost);
	begin(&io, bdev, 0, WEFT_BDEV_WRITE, WEFT_BDEV_FUA);
	CU_ASSERT_EQUAL(storage_wait(&io), lost);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 1, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error) &&
		  refused(-EIO, "could not be flushed"));
}

static void f21_failures_get_their_own_status(void)
{
	struct weft_bdev *bdev = create("a");

	kernel.submit_errno = EAGAIN;
	kernel.write_errno = kernel.fallocate_errno = ENOSPC;
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, 1, buffer), WEFT_NVME_CAPACITY_EXCEEDED);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE_ZEROES, 0, 1, NULL), WEFT_NVME_CAPACITY_EXCEEDED);
	kernel.submit_errno = kernel.write_errno = EIO;
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, 1, buffer), WEFT_NVME_WRITE_FAULT);
	CU_ASSERT_EQUAL(weft_bdev_get_totals(bdev).media_errors, 1);
	CU_ASSERT_PTR_EQUAL(weft_bdev_find("a"), bdev);
}

static void a_read_past_a_shortened_end_removes_the_bdev(void)
{
	struct weft_bdev *bdev = create("a");
	struct storage_user user;

	storage_open(bdev, &user);
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 2, buffer), WEFT_NVME_INTERNAL_PATH_ERROR);
	STORAGE_STEP_UNTIL(user.removals);
	weft_bdev_close(bdev);
}

/* Some kernels let a write in the ring grow the file. */
static void no_write_gives_a_truncated_file_its_size_back(void)
{
	NEED_THE_RING();
	kernel.poses_as_device = false;
	kernel.no_inotify = true;

	struct weft_bdev *bdev = create("a");
	struct storage_user user;

	storage_open(bdev, &user);
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, BLOCKS - 1, 1, buffer),
			WEFT_NVME_INTERNAL_PATH_ERROR);
	CU_ASSERT_EQUAL(lseek(fd, 0, SEEK_END), BLOCK);
	STORAGE_STEP_UNTIL(user.removals);
	CU_ASSERT_EQUAL(user.reason, WEFT_REMOVAL_LOST);
	weft_bdev_close(bdev);
}

static bool is_in_trouble(const struct weft_bdev *bdev)
{
	char text[WEFT_FILE_TROUBLE_SIZE];

	return weft_file_get_trouble(bdev, text);
}

static void a_hung_file_system_delays_no_check_on_another(void)
{
	enum {
		HUNG_DISKS = 20
	};
	int hung[HUNG_DISKS];
	struct weft_bdev *healthy = create("healthy");

	kernel.gated_looks = true;
	for (unsigned i = 0; i < HUNG_DISKS; i++) {
		char name[32];

		hung[i] = memfd_create("hung", 0);
		snprintf(name, sizeof(name), "/proc/self/fd/%d", hung[i]);
		UNIT_REQUIRE(ftruncate(hung[i], BLOCK) == 0 && try_create(name, name, 0));
	}
	STORAGE_STEP_UNTIL(kernel.stuck_looks >= WEFT_FILE_LOOKS_PER_SYSTEM);
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	STORAGE_STEP_UNTIL(is_in_trouble(healthy));
	CU_ASSERT_EQUAL(kernel.stuck_looks, WEFT_FILE_LOOKS_PER_SYSTEM);
	kernel.gated_looks = false;
	for (unsigned i = 0; i < HUNG_DISKS; i++) {
		sem_post(&look_gate);
		close(hung[i]);
	}
}

static void one_file_system_cannot_take_every_worker(void)
{
	enum {
		DISKS = WEFT_WORKERS_MAX / WEFT_FILE_WORKERS_PER_DISK
	};
	static struct storage_io writes[DISKS][WEFT_FILE_WORKERS_PER_DISK];
	int other = memfd_create("other", 0);
	char name[32];

	kernel.gated_writes = true;
	for (unsigned disk = 0; disk < DISKS; disk++) {
		snprintf(name, sizeof(name), "%u", disk);

		struct weft_bdev *bdev = create(name);

		for (unsigned i = 0; i < WEFT_FILE_WORKERS_PER_DISK; i++)
			begin(&writes[disk][i], bdev, 0, WEFT_BDEV_WRITE, 0);
	}
	STORAGE_STEP_UNTIL(kernel.writes >= WEFT_FILE_WORKERS_PER_SYSTEM);
	snprintf(name, sizeof(name), "/proc/self/fd/%d", other);
	UNIT_REQUIRE(ftruncate(other, FILE_BYTES) == 0 && try_create("other", name, BLOCK));
	CU_ASSERT_EQUAL(storage_run(weft_bdev_find("other"), WEFT_BDEV_FLUSH, 0, 0, NULL), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.writes, WEFT_FILE_WORKERS_PER_SYSTEM);
	for (unsigned i = 0; i < WEFT_WORKERS_MAX; i++)
		sem_post(&write_gate);
	for (unsigned i = 0; i < WEFT_WORKERS_MAX; i++)
		CU_ASSERT_EQUAL(storage_wait(&writes[i % DISKS][i / DISKS]), WEFT_NVME_SUCCESS);
	close(other);
}

static void a_truncation_is_noticed_without_inotify(void)
{
	kernel.no_inotify = true;

	struct weft_bdev *bdev = create("a");

	STORAGE_STEP_UNTIL(kernel.looks);
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	STORAGE_STEP_UNTIL(is_in_trouble(bdev));
}

static void unmap_gives_the_space_back(void)
{
	struct weft_bdev *bdev = create("a");
	struct stat status;

	if (!(weft_bdev_get_info(bdev)->ops & 1U << WEFT_BDEV_UNMAP))
		UNIT_SKIP("the file system of $TMPDIR or /var/tmp cannot punch holes");
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, BLOCKS, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_UNMAP, 0, BLOCKS, NULL), WEFT_NVME_SUCCESS);
	CU_ASSERT(fstat(fd, &status) == 0 && status.st_size == FILE_BYTES &&
		  status.st_blocks * 512 < FILE_BYTES / 2);
}

static void reaches_past_two_to_the_32_blocks(void)
{
	const uint64_t lba = (UINT64_C(1) << 32) + 8;
	char byte;

	kernel.alignment = 0;
	if (ftruncate(fd, (off_t)(lba + 8) * 512))
		UNIT_SKIP("the file system of $TMPDIR or /var/tmp cannot hold a sparse file of 2 TiB");

	struct weft_bdev *bdev = try_create("a", path, 512);

	UNIT_REQUIRE(bdev);
	CU_ASSERT_EQUAL(weft_bdev_num_blocks(bdev), lba + 8);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, lba, 8, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT(pread(fd, &byte, 1, (off_t)lba * 512) == 1 && byte == 0x5a);
}

static void rescan_follows_the_file(void)
{
	struct weft_bdev *bdev = create("a");
	struct storage_user user;

	storage_open(bdev, &user);
	UNIT_REQUIRE(ftruncate(fd, FILE_BYTES + BLOCK + 1) == 0);
	CU_ASSERT(weft_file_rescan(bdev, &error) == 0 && user.resizes == 1);
	CU_ASSERT_EQUAL(weft_bdev_num_blocks(bdev), BLOCKS + 1);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, BLOCKS, 1, buffer), WEFT_NVME_SUCCESS);
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	CU_ASSERT(weft_file_rescan(bdev, &error) == 0 && user.removals == 1 && user.resizes == 1);
	weft_bdev_close(bdev);
	CU_ASSERT_EQUAL(weft_bdevs_stop(STORAGE_PATIENCE_MS, &error), 0);

	UNIT_REQUIRE(ftruncate(fd, FILE_BYTES) == 0);
	bdev = create("a");
	UNIT_REQUIRE(ftruncate(fd, BLOCK) == 0);
	STORAGE_STEP_UNTIL(is_in_trouble(bdev));
	CU_ASSERT(weft_file_rescan(bdev, &error) == 0 && weft_bdev_num_blocks(bdev) == 1);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, 1, buffer), WEFT_NVME_SUCCESS);
	UNIT_REQUIRE(ftruncate(fd, 0) == 0);
	CU_ASSERT(weft_file_rescan(bdev, &error) == 0 && !weft_bdev_find("a"));
}

static void refuses_what_cannot_be_a_disk(void)
{
	CU_ASSERT(!try_create("a", "", 0) && refused(-EINVAL, "filename"));
	CU_ASSERT(!try_create("a", "/nonexistent/disk", 0) && refused(-ENOENT, "/nonexistent/disk"));
	CU_ASSERT(!try_create("a", "/", 0) && refused(-EISDIR, "regular file"));
	CU_ASSERT(!try_create("a", "/dev/null", 0) && refused(-EINVAL, "neither"));
	CU_ASSERT(!try_create("a", path, 1536) && refused(-EINVAL, "power of two"));
	UNIT_REQUIRE(ftruncate(fd, BLOCK + 512) == 0);
	CU_ASSERT(!try_create("a", path, BLOCK) && refused(-EINVAL, "whole number"));
	UNIT_REQUIRE(ftruncate(fd, 0) == 0);
	CU_ASSERT(!try_create("a", path, 0) && refused(-EINVAL, "empty"));
	CU_ASSERT_PTR_NULL(weft_bdev_next(NULL));
}

static void f21_detects_the_block_size_and_refuses_a_smaller_one(void)
{
	NEED_THE_RING();
	CU_ASSERT(!try_create("a", path, 512) && refused(-EINVAL, "blocks of 4096 bytes"));

	struct weft_bdev *bdev = try_create("a", path, 0);

	UNIT_REQUIRE(bdev);
	CU_ASSERT(weft_bdev_get_info(bdev)->block_size == BLOCK && weft_file_get_opts(bdev)->block_size == 0);
}

/* A newer kernel reports more than the bdev was saved with. */
static void a_saved_block_size_is_kept_while_direct_io_allows_it(void)
{
	NEED_THE_RING();
	UNIT_REQUIRE(pwrite(fd, buffer, BLOCK, BLOCK) == BLOCK);
	kernel.alignment = 2 * BLOCK;

	struct weft_bdev *bdev = try_create("a", path, BLOCK);

	CU_ASSERT(bdev && weft_bdev_get_info(bdev)->block_size == BLOCK);
}

static void a_saved_block_size_is_kept_on_nfs_before_any_host_has_written(void)
{
	NEED_THE_RING();
	kernel.poses_as_device = false;
	kernel.alignment = 2 * BLOCK;
	CU_ASSERT(!try_create("a", path, BLOCK) && refused(-EINVAL, "blocks of 8192 bytes"));
	kernel.file_system = NFS_SUPER_MAGIC;
	CU_ASSERT_PTR_NOT_NULL(try_create("a", path, BLOCK));
}

static void a_read_only_disk_has_no_cache_to_flush(void)
{
	struct weft_bdev *bdev =
		weft_file_create(&(struct weft_file_opts){ "a", path, .read_only = true }, &error);

	UNIT_REQUIRE(bdev);
	CU_ASSERT(weft_bdev_get_info(bdev)->read_only && !weft_bdev_get_info(bdev)->volatile_cache);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 8, buffer), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_FLUSH, 0, 0, NULL), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(kernel.syncs, 0);
}

static bool has_uuid(const struct weft_bdev *bdev, const struct weft_uuid *uuid)
{
	return memcmp(&weft_bdev_get_info(bdev)->uuid, uuid, sizeof(*uuid)) == 0;
}

static struct weft_bdev *create_reader(const char *name)
{
	struct weft_bdev *bdev =
		weft_file_create(&(struct weft_file_opts){ name, path, .read_only = true }, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static void uuids_come_back_the_same_and_never_collide(void)
{
	struct weft_uuid first = weft_file_get_opts(create_reader("a"))->uuid;
	struct weft_uuid second = weft_file_get_opts(create_reader("b"))->uuid;

	CU_ASSERT_FALSE(has_uuid(weft_bdev_find("a"), &second));
	CU_ASSERT_EQUAL(weft_bdevs_stop(STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT(has_uuid(create_reader("renamed"), &first));
	CU_ASSERT(has_uuid(create_reader("b"), &second));
}

static bool choose_uring(void)
{
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0))
		return false;
	io_uring_queue_exit(&ring);
	engine = WEFT_FILE_URING;
	kernel.release = "6.12.0";
	return true;
}

static void writes_join_a_busy_submitter_until_the_ring_takes_one(void)
{
	struct storage_io ios[WEFT_FILE_BOUNCES_PER_TRIAL_IN_RUN - 1], first;

	if (!choose_uring() || !force_the_ring())
		UNIT_SKIP("this needs io_uring, and direct I/O in $TMPDIR or /var/tmp");

	struct weft_bdev *bdev = create_with_submitters("a");

	kernel.batch_gate = GATE_BEFORE;
	begin(&first, bdev, 0, WEFT_BDEV_WRITE, 0);
	STORAGE_STEP_UNTIL(kernel.batches_at_gate);
	kernel.submit_errno = 0;
	begin_writes(ios, WEFT_COUNT_OF(ios), bdev);
	CU_ASSERT(retries_of_writes(bdev, 3, 1) == 0 && kernel.submitted == 3);
	open_batch_gate();
	await_successes(&first, 1);
	await_successes(ios, WEFT_COUNT_OF(ios));
	CU_ASSERT_EQUAL(kernel.batched, 1 + WEFT_COUNT_OF(ios));
}

static void a_files_writes_go_only_to_a_ring_that_minds_a_freeze(void)
{
	static const struct {
		const char *release, *version;
		bool minds;
	} kernels[] = {
		{ "6.12.0", "#1", true },
		{ "7.0.1", "#1", true },
		{ "6.6.60", "#1", true },
		{ "6.1.0-28-amd64", "#1 SMP Debian 6.1.119-1 (2024-11-22)", true },
		{ "6.1.0-26-amd64", "#1 SMP Debian 6.1.112-1 (2024-09-30)", false },
		{ "6.8.0-51-generic", "#52-Ubuntu", false },
		{ "5.14.0-503.6.1.120.el9", "#1", false },
	};

	if (!choose_uring() || !force_the_ring())
		UNIT_SKIP("this needs io_uring, and direct I/O in $TMPDIR or /var/tmp");
	for (size_t i = 0; i < 2 * WEFT_COUNT_OF(kernels); i++) {
		kernel.release = kernels[i / 2].release;
		kernel.version = kernels[i / 2].version;
		kernel.submitted = 0;
		engine = i % 2 ? WEFT_FILE_URING : WEFT_FILE_AIO;

		struct weft_bdev *bdev = try_create("a", path, BLOCK);

		UNIT_REQUIRE(bdev);
		CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 0, 1, buffer), WEFT_NVME_SUCCESS);
		CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 1, buffer), WEFT_NVME_SUCCESS);
		CU_ASSERT_EQUAL(kernel.submitted, kernels[i / 2].minds ? 2 : 1);
		CU_ASSERT_EQUAL(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error), 0);
	}
}

#define FOR_URING_TOO(test)                                                                                  \
	static void test##_on_uring(void)                                                                    \
	{                                                                                                    \
		if (!choose_uring())                                                                         \
			UNIT_SKIP("io_uring is forbidden here");                                             \
		test();                                                                                      \
	}
#define ON_BOTH_ENGINES(test) UNIT_TEST(test), UNIT_TEST(test##_on_uring)

FOR_URING_TOO(behaves_like_the_model)
FOR_URING_TOO(behaves_like_the_model_in_the_ring_alone)
FOR_URING_TOO(f21_behaves_like_the_model_when_writes_would_wait_and_come_short)
FOR_URING_TOO(behaves_like_the_model_through_submitters)
FOR_URING_TOO(stops_using_a_ring_that_cannot_promise_not_to_block)
FOR_URING_TOO(one_system_call_serves_a_turn_of_two_disks)
FOR_URING_TOO(f12_stuck_disks_never_stop_another)
FOR_URING_TOO(a_completion_wakes_a_sleeping_reactor)
FOR_URING_TOO(fua_waits_for_a_sync_that_follows_the_data)
FOR_URING_TOO(f21_failures_get_their_own_status)
FOR_URING_TOO(no_write_gives_a_truncated_file_its_size_back)
FOR_URING_TOO(a_read_past_a_shortened_end_removes_the_bdev)

UNIT_MAIN_WITH(set_up, tear_down, ON_BOTH_ENGINES(behaves_like_the_model),
	       ON_BOTH_ENGINES(behaves_like_the_model_in_the_ring_alone),
	       ON_BOTH_ENGINES(f21_behaves_like_the_model_when_writes_would_wait_and_come_short),
	       UNIT_TEST(behaves_like_the_model_without_direct_io_or_fallocate),
	       ON_BOTH_ENGINES(stops_using_a_ring_that_cannot_promise_not_to_block),
	       ON_BOTH_ENGINES(one_system_call_serves_a_turn_of_two_disks),
	       ON_BOTH_ENGINES(f12_stuck_disks_never_stop_another),
	       ON_BOTH_ENGINES(a_completion_wakes_a_sleeping_reactor),
	       UNIT_TEST(f12_a_disk_whose_workers_are_stuck_stalls_only_itself),
	       UNIT_TEST(only_a_deep_queue_lets_the_reactor_sleep_early),
	       UNIT_TEST(a_stuck_disks_queue_does_not_make_the_reactor_sleep_early_for_another),
	       ON_BOTH_ENGINES(behaves_like_the_model_through_submitters),
	       UNIT_TEST(a_worker_starts_a_batch_with_one_system_call),
	       UNIT_TEST(other_file_systems_keep_a_worker_for_each_io),
	       UNIT_TEST(a_write_that_the_kernel_refuses_fails_alone),
	       UNIT_TEST(a_stuck_submitter_holds_up_only_its_disks_writes),
	       UNIT_TEST(the_last_write_of_a_batch_waits_for_its_worker),
	       UNIT_TEST(a_submitter_does_not_grow_a_truncated_file),
	       UNIT_TEST(fua_waits_for_a_sync_that_follows_a_submitters_write),
	       UNIT_TEST(a_submitters_completion_wakes_a_sleeping_reactor),
	       UNIT_TEST(a_full_aio_max_nr_leaves_the_io_to_workers_with_one_warning),
	       UNIT_TEST(writes_join_a_busy_submitter_until_the_ring_takes_one),
	       UNIT_TEST(flushes_share_a_sync_only_if_it_begins_after_them),
	       UNIT_TEST(a_flush_never_counts_on_another_reactors_earlier_sync),
	       ON_BOTH_ENGINES(fua_waits_for_a_sync_that_follows_the_data),
	       UNIT_TEST(after_a_failed_sync_nothing_is_called_durable),
	       ON_BOTH_ENGINES(f21_failures_get_their_own_status),
	       ON_BOTH_ENGINES(a_read_past_a_shortened_end_removes_the_bdev),
	       ON_BOTH_ENGINES(no_write_gives_a_truncated_file_its_size_back),
	       UNIT_TEST(a_files_writes_go_only_to_a_ring_that_minds_a_freeze),
	       UNIT_TEST(a_hung_file_system_delays_no_check_on_another),
	       UNIT_TEST(one_file_system_cannot_take_every_worker),
	       UNIT_TEST(a_truncation_is_noticed_without_inotify), UNIT_TEST(unmap_gives_the_space_back),
	       UNIT_TEST(reaches_past_two_to_the_32_blocks), UNIT_TEST(rescan_follows_the_file),
	       UNIT_TEST(refuses_what_cannot_be_a_disk),
	       UNIT_TEST(f21_detects_the_block_size_and_refuses_a_smaller_one),
	       UNIT_TEST(a_saved_block_size_is_kept_while_direct_io_allows_it),
	       UNIT_TEST(a_saved_block_size_is_kept_on_nfs_before_any_host_has_written),
	       UNIT_TEST(sizes_that_always_bounce_go_straight_to_a_worker_until_they_stop),
	       UNIT_TEST(a_burst_that_bounces_keeps_no_later_io_from_the_ring),
	       UNIT_TEST(a_small_io_is_not_judged_by_the_large_ones_that_bounce),
	       UNIT_TEST(workers_only_keeps_all_io_from_the_ring),
	       UNIT_TEST(md_mirrors_are_spared_nowait_where_the_kernel_may_pass_it_on),
	       UNIT_TEST(a_read_only_disk_has_no_cache_to_flush),
	       UNIT_TEST(uuids_come_back_the_same_and_never_collide))
