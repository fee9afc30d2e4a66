/* Moves a volume's data over a socket of the caller's, so that none of it passes through JSON or the heap. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bdev/backend.h"
#include "bdev/blocking.h"
#include "bdev/volume/volume.h"
#include "mgmt/generated/methods.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/trust.h"
#include "util/clock.h"
#include "util/common.h"
#include "weft/host.h"
#include "weft/spec/nvme.h"

/* doc/backup-format.md gives these. */
enum {
	STREAMS_MAX = 16,
	BATCH_RANGES_MAX = 256,
	BATCH_BYTES_MAX = 1 << 20,
	RANGE_ALIGN = 4096,
	KIND_DATA = 0,
	KIND_ZEROES = 1,
};

enum {
	CHECK_INTERVAL_MS = 200
};

/* Little-endian. */
struct range {
	uint64_t offset_bytes, length_bytes, kind;
};

struct stream {
	struct weft_rpc_call *call;
	const char *name;
	struct weft_bdev *bdev; /* held */
	bool is_writing;
	int fd;
	struct weft_region *region;

	/* The present batch: */
	uint32_t count;
	size_t data_bytes;
	struct range ranges[BATCH_RANGES_MAX];
	struct iovec vectors[BATCH_RANGES_MAX];
	struct weft_bdev_io ios[BATCH_RANGES_MAX];
};

static unsigned running; /* admin context */

static int check_wanted(const struct stream *stream)
{
	struct weft_error *error = &stream->call->error;

	if (weft_dispatch_is_stopping() || weft_rpc_call_is_abandoned(stream->call))
		return weft_fail(error, -ECANCELED, "the target is stopping, or the caller has left");
	if (weft_bdev_find(weft_bdev_get_info(stream->bdev)->name) != stream->bdev)
		return weft_fail(error, -ENODEV, "volume %s has been removed", stream->name);
	return 0;
}

/* Without the admin lock. Returns how much moved, which may be none if the caller is slow. */
static ssize_t move_some(int fd, char *bytes, size_t size, short direction)
{
	uint64_t deadline_ns = weft_system_clock_ns() + CHECK_INTERVAL_MS * WEFT_NS_PER_MS;
	size_t moved = 0;

	while (moved < size && weft_system_clock_ns() < deadline_ns) {
		ssize_t count = direction == POLLIN
					? recv(fd, bytes + moved, size - moved, MSG_DONTWAIT)
					: send(fd, bytes + moved, size - moved, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (count > 0)
			moved += count;
		else if (count == 0 || errno != EAGAIN)
			return count == 0 ? -EPIPE : -errno;
		else
			poll(&(struct pollfd){ .fd = fd, .events = direction }, 1, CHECK_INTERVAL_MS);
	}
	return (ssize_t)moved;
}

static int move(const struct stream *stream, void *bytes, size_t size, short direction)
{
	for (size_t moved = 0; moved < size;) {
		weft_admin_unlock();

		ssize_t count = move_some(stream->fd, (char *)bytes + moved, size - moved, direction);

		weft_admin_lock();
		if (check_wanted(stream))
			return stream->call->error.code;
		if (count < 0)
			return weft_fail(&stream->call->error, (int)count,
					 "the stream of volume %s broke off before its end: %s", stream->name,
					 strerror((int)-count));
		moved += count;
	}
	return 0;
}

/* What is wrong with a range that must not begin before `start`, or NULL. */
static const char *find_fault(const struct stream *stream, struct range range, uint64_t start)
{
	uint32_t block_size = weft_bdev_get_info(stream->bdev)->block_size;
	uint64_t size = weft_bdev_size_bytes(stream->bdev);

	if (range.kind != KIND_DATA && !(range.kind == KIND_ZEROES && stream->is_writing))
		return "is of a kind that this stream does not take";
	if (!range.length_bytes ||
	    (range.offset_bytes | range.length_bytes) % WEFT_MAX(block_size, RANGE_ALIGN))
		return "is not made of whole blocks, of at least 4 KiB";
	if (range.offset_bytes > size || range.length_bytes > size - range.offset_bytes)
		return "passes the volume's end";
	if (range.offset_bytes < start)
		return "begins before the end of the one before it";
	if (range.kind == KIND_DATA && range.length_bytes > BATCH_BYTES_MAX - stream->data_bytes)
		return "gives its batch more than 1 MiB of data";
	return NULL;
}

static void prepare_io(struct stream *stream, unsigned index, struct range range)
{
	uint32_t block_size = weft_bdev_get_info(stream->bdev)->block_size;
	struct weft_bdev_io *io = &stream->ios[index];

	*io = (struct weft_bdev_io){ .lba = range.offset_bytes / block_size,
				     .blocks = range.length_bytes / block_size };
	if (range.kind == KIND_ZEROES) {
		io->op = WEFT_BDEV_WRITE_ZEROES;
		io->flags = WEFT_BDEV_MAY_UNMAP;
		return;
	}
	stream->vectors[index] =
		(struct iovec){ (char *)stream->region->base + stream->data_bytes, range.length_bytes };
	stream->data_bytes += range.length_bytes;
	io->op = stream->is_writing ? WEFT_BDEV_WRITE : WEFT_BDEV_READ;
	io->iov = &stream->vectors[index];
	io->iov_count = 1;
	io->region = stream->region;
}

static int receive_ranges(struct stream *stream)
{
	struct weft_error *error = &stream->call->error;
	uint64_t start = 0;

	if (move(stream, &stream->count, sizeof(stream->count), POLLIN))
		return error->code;
	stream->count = le32toh(stream->count);
	stream->data_bytes = 0;
	if (stream->count > BATCH_RANGES_MAX)
		return weft_fail(error, -EINVAL, "a batch has at most %d ranges, not %" PRIu32,
				 BATCH_RANGES_MAX, stream->count);
	if (move(stream, stream->ranges, stream->count * sizeof(struct range), POLLIN))
		return error->code;
	for (unsigned i = 0; i < stream->count; i++) {
		const struct range *sent = &stream->ranges[i];
		struct range range = { le64toh(sent->offset_bytes), le64toh(sent->length_bytes),
				       le64toh(sent->kind) };
		const char *fault = find_fault(stream, range, start);

		if (fault)
			return weft_fail(error, -EINVAL, "the range of %" PRIu64 " bytes at %" PRIu64 " %s",
					 range.length_bytes, range.offset_bytes, fault);
		prepare_io(stream, i, range);
		start = range.offset_bytes + range.length_bytes;
	}
	return 0;
}

static int run_ios(struct stream *stream, size_t count, const char *verb)
{
	uint16_t status = weft_bdev_submit_and_wait(stream->bdev, stream->ios, count) & WEFT_NVME_STATUS_MASK;
	struct weft_error *error = &stream->call->error;

	if (check_wanted(stream))
		return error->code;
	if (status == WEFT_NVME_CAPACITY_EXCEEDED)
		return weft_fail(error, -ENOSPC, "cannot %s volume %s: its store is full", verb,
				 stream->name);
	if (status)
		return weft_fail(error, -EIO, "cannot %s volume %s: %s (status %#x)", verb, stream->name,
				 weft_nvme_status_name(status), status);
	return 0;
}

static int serve_batch(struct stream *stream)
{
	void *data = stream->region->base;

	if (stream->is_writing)
		return move(stream, data, stream->data_bytes, POLLIN)
			       ?: run_ios(stream, stream->count, "write");
	return run_ios(stream, stream->count, "read") ?: move(stream, data, stream->data_bytes, POLLOUT);
}

static int serve_batches(struct stream *stream)
{
	int rc;

	while ((rc = receive_ranges(stream)) == 0 && stream->count && (rc = serve_batch(stream)) == 0)
		;
	if (rc < 0 || !stream->is_writing)
		return rc;
	stream->ios[0] = (struct weft_bdev_io){ .op = WEFT_BDEV_FLUSH };
	return run_ios(stream, 1, "flush");
}

static int serve(struct stream *stream)
{
	struct weft_error *error = &stream->call->error;

	running++;
	weft_bdev_hold(stream->bdev);
	weft_admin_unlock();
	stream->region = weft_region_create(BATCH_BYTES_MAX, WEFT_NUMA_ANY, WEFT_REGION_POPULATE, error);
	weft_admin_lock();

	int rc = stream->region ? serve_batches(stream) : error->code;

	weft_admin_unlock();
	weft_region_destroy(stream->region);
	weft_admin_lock();
	weft_bdev_release(stream->bdev);
	running--;
	return rc;
}

/* Each batch is checked against the size of the moment, and check_wanted() notices a removal. */
static int serve_as_only_user(struct stream *stream)
{
	struct weft_bdev_user user = { .description = "a restore" };
	int rc = weft_bdev_open(stream->bdev, &user, &stream->call->error);

	if (rc < 0)
		return rc;
	rc = serve(stream);
	weft_bdev_close(stream->bdev);
	return rc;
}

/* What is restored is hosts' data, so the volume must never again be examined. This may let go of the lock.
 */
static int withdraw_trust(const char *name, struct weft_error *error)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev || !weft_volume_of(bdev) || weft_bdev_is_open(bdev) || weft_bdev_get_info(bdev)->read_only)
		return 0;
	return weft_trust_withdraw(name, error);
}

static int check_and_serve(struct stream *stream)
{
	struct weft_error *error = &stream->call->error;
	const struct weft_volume *volume = weft_volume_find(stream->name);

	if (stream->fd < 0)
		return weft_fail(error, -EBADF,
				 "the request brought no socket; use weft-rpc backup or weft-rpc restore");
	if (running == STREAMS_MAX)
		return weft_fail(error, -EAGAIN, "%d backups and restores are running, which is the most",
				 STREAMS_MAX);
	if (!volume)
		return weft_fail(error, -ENODEV, "there is no volume %s", stream->name);

	struct weft_volume_info info = weft_volume_get_info(volume);

	stream->bdev = info.bdev;
	if (!info.bdev)
		return weft_fail(error, -ENODEV, "volume %s is degraded, and has no bdev", stream->name);
	if (!stream->is_writing && !info.is_read_only)
		return weft_fail(error, -EINVAL,
				 "volume %s can change while it is read; take a snapshot of it",
				 stream->name);
	if (stream->is_writing && weft_bdev_get_info(info.bdev)->read_only)
		return weft_fail(error, -EPERM, "volume %s is read-only", stream->name);
	return stream->is_writing ? serve_as_only_user(stream) : serve(stream);
}

static int answer(struct weft_rpc_call *call, const char *name, bool is_writing)
{
	int fd = weft_rpc_call_take_descriptor(call);
	struct stream *stream = calloc(1, sizeof(*stream));
	int rc;

	if (stream) {
		stream->call = call;
		stream->name = name;
		stream->is_writing = is_writing;
		stream->fd = fd;
		rc = (is_writing && fd >= 0 ? withdraw_trust(name, &call->error) : 0)
			     ?: check_and_serve(stream);
	} else {
		rc = weft_fail(&call->error, -ENOMEM, "there is no memory for the stream");
	}
	free(stream);
	if (fd >= 0) {
		weft_admin_unlock(); /* it may be any file, and so may block */
		close(fd);
		weft_admin_lock();
	}
	return rc;
}

int weft_handle_bdev_lvol_read_stream(struct weft_rpc_call *call,
				      const struct weft_params_bdev_lvol_read_stream *params)
{
	return answer(call, params->name, false);
}

int weft_handle_bdev_lvol_write_stream(struct weft_rpc_call *call,
				       const struct weft_params_bdev_lvol_write_stream *params)
{
	return answer(call, params->name, true);
}
