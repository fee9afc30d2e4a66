/* Each operation by blocking calls, for workers. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bdev/backend.h"
#include "bdev/file/backing.h"
#include "util/common.h"
#include "util/iov.h"
#include "util/undumped.h"

enum {
	COMPARE_STEP_BYTES = 2 * WEFT_BDEV_BLOCK_SIZE_MAX,
	ZERO_STEP_BYTES = 1024 * 1024,
};

static int transfer(int fd, bool write, const struct iovec *iov, uint64_t offset, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct iovec rest[WEFT_BDEV_IOV_MAX];
		int count = (int)weft_iov_slice(rest, iov, done, length - done);
		off_t at = (off_t)(offset + done);
		ssize_t moved = write ? pwritev(fd, rest, count, at) : preadv(fd, rest, count, at);

		if (moved > 0)
			done += (size_t)moved;
		else if (moved == 0)
			return -ERANGE;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

static int compare(int fd, const struct weft_bdev_io *io, uint64_t offset, size_t length)
{
	char *buffer = weft_undumped_alloc(COMPARE_STEP_BYTES);
	int status = buffer ? 0 : -ENOMEM;

	for (size_t done = 0; done < length && status == 0; done += COMPARE_STEP_BYTES) {
		struct iovec step = { buffer, WEFT_MIN(length - done, COMPARE_STEP_BYTES) };

		status = transfer(fd, false, &step, offset + done, step.iov_len);
		if (status == 0 && !weft_bdev_io_matches(io, done, buffer, step.iov_len))
			status = WEFT_BACKING_DIFFERS;
	}
	weft_undumped_free(buffer);
	return status;
}

static int change_range(int fd, int mode, uint64_t offset, uint64_t length)
{
	return fallocate(fd, mode | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)length) ? -errno : 0;
}

/* This can take long, and must not grow a file that is truncated meanwhile. */
static int write_zeroes_by_hand(int fd, uint64_t offset, uint64_t length)
{
	/* Not const, which would put it in the program file. */
	static _Alignas(WEFT_BDEV_BUFFER_ALIGN) char zeroes[ZERO_STEP_BYTES];
	int status = 0;

	for (uint64_t done = 0; done < length && status == 0; done += sizeof(zeroes)) {
		struct iovec step = { zeroes, WEFT_MIN(length - done, sizeof(zeroes)) };

		if (lseek(fd, 0, SEEK_END) < (off_t)(offset + length))
			return -ERANGE;
		status = transfer(fd, true, &step, offset + done, step.iov_len);
	}
	return status;
}

/* On a block device too, both modes either leave zeroes or fail; BLKDISCARD promises no such thing. */
static int write_zeroes(int fd, bool may_unmap, uint64_t offset, uint64_t length)
{
	int status = may_unmap ? change_range(fd, FALLOC_FL_PUNCH_HOLE, offset, length) : -EOPNOTSUPP;

	if (status == -EOPNOTSUPP)
		status = change_range(fd, FALLOC_FL_ZERO_RANGE, offset, length);
	if (status == -EOPNOTSUPP)
		status = write_zeroes_by_hand(fd, offset, length);
	return status;
}

/* What reads as zeroes already is left alone, so this neither gives space away nor takes any. */
static int zero_the_data(int fd, uint64_t offset, uint64_t length)
{
	off_t end = (off_t)(offset + length);

	for (off_t at = (off_t)offset; at < end;) {
		off_t data = lseek(fd, at, SEEK_DATA);

		if (data >= end || (data < 0 && errno == ENXIO))
			break;
		at = data < 0 ? data : lseek(fd, data, SEEK_HOLE);
		if (at < 0)
			return -errno;

		int status = write_zeroes(fd, false, (uint64_t)data, (uint64_t)(WEFT_MIN(at, end) - data));

		if (status)
			return status;
	}
	return 0;
}

bool weft_backing_is_hole(const struct weft_backing *file, uint64_t offset, uint64_t length)
{
	off_t data = lseek(file->fd, (off_t)offset, SEEK_DATA);

	return data < 0 ? errno == ENXIO : (uint64_t)data >= offset + length;
}

static int unmap(const struct weft_backing *file, uint64_t offset, uint64_t length)
{
	uint64_t range[2] = { offset, length };

	if (file->is_device)
		return ioctl(file->fd, BLKDISCARD, range) ? -errno : 0;
	if (file->keeps_space)
		return zero_the_data(file->fd, offset, length);
	return change_range(file->fd, FALLOC_FL_PUNCH_HOLE, offset, length);
}

int weft_backing_execute(const struct weft_backing *file, const struct weft_bdev_io *io, uint32_t block_size)
{
	uint64_t offset = io->lba * block_size, length = io->blocks * block_size;

	switch (io->op) {
	case WEFT_BDEV_COMPARE:
		return compare(file->fd, io, offset, length);
	case WEFT_BDEV_UNMAP:
		return unmap(file, offset, length);
	case WEFT_BDEV_WRITE_ZEROES:
		if (file->keeps_space && (io->flags & WEFT_BDEV_MAY_UNMAP))
			return zero_the_data(file->fd, offset, length);
		return write_zeroes(file->fd, io->flags & WEFT_BDEV_MAY_UNMAP, offset, length);
	default:
		return transfer(file->fd, io->op == WEFT_BDEV_WRITE, io->iov, offset, length);
	}
}
