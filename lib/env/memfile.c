#include "env/memfile.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "env/numa.h"
#include "env/pages.h"
#include "util/common.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

static int map(struct weft_memfile *file)
{
	file->base = file->hugepage_bytes
			     ? mmap(NULL, file->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0)
			     : weft_pages_map(file->size_bytes, file->fd);
	if (file->base == MAP_FAILED)
		return -errno;
	madvise(file->base, file->size_bytes, MADV_DONTDUMP);
	return 0;
}

int weft_memfile_create(struct weft_memfile *file, size_t size_bytes, int numa_node)
{
	struct rlimit limit;

	/* Trying would raise SIGXFSZ, which a host program such as fio does not ignore. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_bytes > limit.rlim_cur)
		return -EFBIG;
	*file = (struct weft_memfile){ .fd = memfd_create("weft", MFD_CLOEXEC), .size_bytes = size_bytes };
	if (file->fd < 0)
		return -errno;

	int rc = ftruncate(file->fd, (off_t)size_bytes) ? -errno : map(file);

	if (rc)
		close(file->fd);
	else
		weft_numa_place(file->base, size_bytes, MPOL_PREFERRED, numa_node);
	return rc;
}

static int measure(struct weft_memfile *file)
{
	struct statfs system;
	struct stat status;

	if (fstatfs(file->fd, &system) || fstat(file->fd, &status))
		return -errno;
	if (system.f_type == HUGETLBFS_MAGIC)
		file->hugepage_bytes = (size_t)system.f_bsize;
	else if (system.f_type != TMPFS_MAGIC)
		return -EINVAL;
	file->size_bytes = (size_t)status.st_size;
	return 0;
}

int weft_memfile_adopt(struct weft_memfile *file, int fd)
{
	*file = (struct weft_memfile){ .fd = fd };

	int rc = measure(file) ?: map(file);

	if (rc)
		close(fd);
	return rc;
}

void weft_memfile_close(const struct weft_memfile *file)
{
	munmap(file->base, file->size_bytes);
	close(file->fd);
}

void weft_memfile_prefault(const struct weft_memfile *file, size_t offset, size_t size_bytes)
{
	const volatile char *bytes = file->base + offset;
	size_t page_bytes = file->hugepage_bytes ?: weft_page_bytes();

	if (madvise(file->base + offset, size_bytes, MADV_POPULATE_WRITE) == 0)
		return;
	for (size_t at = 0; at < size_bytes; at += page_bytes)
		(void)bytes[at];
}

/* A store would raise SIGBUS where the kernel has promised all of its memory. This only fails. */
static int allocate(const struct weft_memfile *file, size_t offset, size_t size_bytes)
{
	while (fallocate(file->fd, 0, (off_t)offset, (off_t)size_bytes)) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

/* By default shared memory gets huge pages in no other way. Each must have one small page to begin from. */
static void collapse(const struct weft_memfile *file, size_t offset, size_t size_bytes)
{
	size_t start = weft_round_up(offset, WEFT_THP_BYTES), end = start;

	while (end + WEFT_THP_BYTES <= offset + size_bytes && allocate(file, end, 1) == 0)
		end += WEFT_THP_BYTES;
	if (end > start)
		madvise(file->base + start, end - start, MADV_COLLAPSE);
}

int weft_memfile_populate(const struct weft_memfile *file, size_t offset, size_t size_bytes,
			  struct weft_error *error)
{
	for (size_t at = 0; at < size_bytes; at += WEFT_POPULATE_STEP_BYTES) {
		size_t step = WEFT_MIN(size_bytes - at, WEFT_POPULATE_STEP_BYTES);

		if (at && weft_pages_check_headroom(size_bytes, at, error))
			return error->code;
		collapse(file, offset + at, step);

		int rc = allocate(file, offset + at, step);

		if (rc)
			return weft_fail(error, -ENOMEM, "cannot take %zu MiB of memory: %s",
					 weft_whole_mib(size_bytes), strerror(-rc));
		weft_memfile_prefault(file, offset + at, step);
	}
	return 0;
}

void weft_memfile_discard(const struct weft_memfile *file, size_t offset, size_t size_bytes)
{
	if (!file->hugepage_bytes)
		fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
			  (off_t)weft_round_up(size_bytes, weft_page_bytes()));
}
