/*
 * An I/O's way through a file bdev. Reads and writes go to the ring, and on to a worker if the kernel would
 * have had to wait; all else goes straight to a worker. FUA is a sync before a read, or after a write.
 */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "bdev/file/disk.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "weft/spec/nvme.h"

enum {
	NAMELESS = -EIDRM /* a failure of our own: the file has been deleted or replaced */
};

/* In the scratch space of an I/O that is with a worker. */
struct request {
	struct weft_job job;
	int result;
	bool wants_submitter;
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct request);

static const char *const op_names[WEFT_BDEV_OP_COUNT] = {
	[WEFT_BDEV_READ] = "read",   [WEFT_BDEV_WRITE] = "write", [WEFT_BDEV_COMPARE] = "compare",
	[WEFT_BDEV_FLUSH] = "flush", [WEFT_BDEV_UNMAP] = "unmap", [WEFT_BDEV_WRITE_ZEROES] = "write zeroes",
};

static void start(struct weft_file_channel *channel, struct weft_bdev_io *io);

static struct request *request_of(struct weft_bdev_io *io)
{
	return (struct request *)io->scratch;
}

static uint16_t status_of(const struct weft_bdev_io *io, int failure)
{
	switch (failure) {
	case -EFBIG:
		return WEFT_NVME_CAPACITY_EXCEEDED;
	case -EPERM:
		return WEFT_NVME_WRITE_PROTECTED;
	case -ERANGE:
		return WEFT_NVME_LBA_OUT_OF_RANGE;
	default:
		return weft_bdev_status_of(io, failure, WEFT_BDEV_BLAME_MEDIUM);
	}
}

static WEFT_COLD void fail(struct weft_bdev_io *io, int failure, uint16_t flags)
{
	if (failure == -ENODEV)
		weft_bdev_complete_lost(io, status_of(io, failure) | flags);
	else
		weft_bdev_complete(io, status_of(io, failure) | flags);
}

static int failure_for(unsigned losses, bool changes)
{
	if (losses & WEFT_FILE_SHRUNK)
		return -ENODEV;
	return losses && changes ? NAMELESS : 0;
}

/* I/O to an unplugged disk fails in many ways, but its size always drops to 0. */
static int diagnose(struct weft_file_disk *disk, int result)
{
	if (result == -ENODEV || result == -ENXIO || result == -ESTALE)
		return -ENODEV;
	return result < 0 ? failure_for(weft_file_health_check(disk), false) ?: result : result;
}

/* Unlike a device, a file takes writes and syncs after it has lost its end or its name. */
static int check_for_change(struct weft_file_disk *disk)
{
	return failure_for(disk->file.is_device ? disk->health.losses : weft_file_health_check(disk), true);
}

int weft_file_disk_check(struct weft_file_disk *disk, bool changes)
{
	return changes ? check_for_change(disk) : failure_for(disk->health.losses, false);
}

/* The kernel reports lost writes once and then forgets them, so that a second try would seem to succeed. */
int weft_file_disk_sync(struct weft_file_disk *disk)
{
	if (disk->sync_failure || disk->opts.read_only)
		return disk->sync_failure;
	/* The predecessor shares the open file, and would not hear of an error that this call heard of. */
	if (weft_is_taking_over())
		return -EBUSY;
	atomic_fetch_add(&disk->syncs_begun, 1);
	if (fdatasync(disk->file.fd) == 0)
		return 0;
	disk->sync_failure = -errno;
	weft_log(WEFT_LOG_ERROR,
		 "cannot flush %s (%s): writes may be lost, and flushes will fail until its bdev is created "
		 "again",
		 disk->filename, strerror(-disk->sync_failure));
	return disk->sync_failure;
}

static void sync_on_worker(struct weft_job *job)
{
	struct weft_file_channel *channel = weft_container_of(job, struct weft_file_channel, sync_job);
	struct weft_file_disk *disk = channel->disk;
	/* Another channel's sync that began after we asked is over by now, and served us too. */
	bool served = atomic_load(&disk->syncs_begun) != channel->syncs_begun_before;

	channel->sync_result = diagnose(disk, served ? disk->sync_failure : weft_file_disk_sync(disk));
	if (channel->sync_result == 0 && !disk->opts.read_only)
		channel->sync_result = check_for_change(disk);
}

static void begin_sync(struct weft_file_channel *channel)
{
	if (!weft_list_empty(&channel->syncing) || weft_list_empty(&channel->awaiting_sync))
		return;
	weft_list_splice(&channel->syncing, &channel->awaiting_sync);
	channel->syncs_begun_before = atomic_load(&channel->disk->syncs_begun);
	weft_job_submit(&channel->sync_job);
}

static void synced(struct weft_job *job)
{
	struct weft_file_channel *channel = weft_container_of(job, struct weft_file_channel, sync_job);

	weft_list_for_each_safe(io, &channel->syncing, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		if (channel->sync_result)
			fail(io, channel->sync_result, channel->sync_result == -ENODEV ? 0 : WEFT_NVME_DNR);
		else if (weft_bdev_io_reads(io))
			start(channel, io);
		else
			weft_bdev_complete(io, WEFT_NVME_SUCCESS);
	}
	begin_sync(channel);
}

static void await_sync(struct weft_file_channel *channel, struct weft_bdev_io *io)
{
	weft_list_append(&channel->awaiting_sync, &io->link);
	begin_sync(channel);
}

static void succeed(struct weft_file_channel *channel, struct weft_bdev_io *io)
{
	if ((io->flags & WEFT_BDEV_FUA) && !weft_bdev_io_reads(io))
		await_sync(channel, io);
	else
		weft_bdev_complete(io, WEFT_NVME_SUCCESS);
}

static WEFT_COLD void log_failure(const struct weft_file_disk *disk, const struct weft_bdev_io *io,
				  int failure)
{
	const char *cause = failure == NAMELESS ? "it has been deleted or replaced" : strerror(-failure);

	weft_log_limited(WEFT_LOG_ERROR, "bdev %s: %s of %" PRIu64 " blocks at %" PRIu64 " failed on %s: %s",
			 disk->opts.name, op_names[io->op], io->blocks, io->lba, disk->filename,
			 failure == -ERANGE ? "it has shrunk" : cause);
}

static void worker_done(struct weft_job *job)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(job);
	struct weft_file_channel *channel = weft_bdev_io_channel(io);
	int result = request_of(io)->result;

	if (channel->counted_bounce == io)
		channel->counted_bounce = NULL;
	if (result == 0) {
		succeed(channel, io);
	} else if (result == WEFT_BACKING_DIFFERS) {
		weft_bdev_complete(io, WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR);
	} else {
		log_failure(channel->disk, io, result);
		fail(io, result, result == NAMELESS ? WEFT_NVME_DNR : 0);
	}
}

/* Carries the I/O out, unless it has failed already and only the cause is in question. */
static void work(struct weft_job *job)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(job);
	const struct weft_file_channel *channel = weft_bdev_io_channel(io);
	struct weft_file_disk *disk = channel->disk;
	struct request *request = request_of(io);

	if (request->result == 0)
		request->result = weft_file_disk_check(disk, !weft_bdev_io_reads(io));
	if (request->result == 0)
		request->result = weft_backing_execute(&disk->file, io, disk->block_size);
	request->result = diagnose(disk, request->result);
	if (request->wants_submitter)
		weft_file_submitters_enable(disk);
}

static void send_to_worker(struct weft_file_channel *channel, struct weft_bdev_io *io, int failure,
			   bool wants_submitter)
{
	struct request *request = request_of(io);

	*request = (struct request){
		.job = { .work_queue = &channel->disk->io_work,
			 .reactor = channel->reactor,
			 .work = work,
			 .done = worker_done },
		.result = failure,
		.wants_submitter = wants_submitter,
	};
	weft_job_submit(&request->job);
}

static bool is_whole(const struct weft_file_channel *channel, const struct weft_bdev_io *io, long result)
{
	return result == (long)(io->blocks * channel->queue.block_size);
}

/* A short transfer is done again from the start, to finish it or to learn why it stopped. */
static bool is_worth_repeating(long result)
{
	return result >= 0 || result == -EAGAIN || result == -EINTR || result == -EOPNOTSUPP;
}

static void submitter_done(struct weft_bdev_io *io, long result)
{
	struct weft_file_channel *channel = weft_bdev_io_channel(io);

	if (channel->counted_bounce == io)
		channel->counted_bounce = NULL;
	if (is_whole(channel, io, result))
		succeed(channel, io);
	else
		send_to_worker(channel, io, is_worth_repeating(result) ? 0 : (int)result, false);
}

/* For a read or a write that only a thread which may block can start. */
static void start_blocking(struct weft_file_channel *channel, struct weft_bdev_io *io)
{
	struct weft_file_submitter **submitter = &channel->submitters[io->op];

	if (!*submitter)
		*submitter =
			weft_file_submitter_create(channel->disk, channel->reactor, io->op, submitter_done);
	if (*submitter)
		weft_file_submitter_submit(*submitter, io);
	else
		send_to_worker(channel, io, 0, true);
}

static WEFT_COLD void give_up_ring(struct weft_file_channel *channel)
{
	if (channel->use_ring)
		weft_log_limited(WEFT_LOG_NOTICE,
				 "bdev %s: the kernel cannot start I/O to %s without blocking, so worker "
				 "threads do it",
				 channel->disk->opts.name, channel->disk->filename);
	channel->use_ring = false;
}

static void ring_done(struct weft_bdev_io *io, long result)
{
	struct weft_file_channel *channel = weft_bdev_io_channel(io);

	if (weft_likely(is_whole(channel, io, result))) {
		weft_file_bounces_note_success(&channel->bounces[io->op], io->blocks);
		if (channel->queue.native_fua)
			weft_bdev_complete(io, WEFT_NVME_SUCCESS);
		else
			succeed(channel, io);
		return;
	}
	if (result == -EOPNOTSUPP)
		give_up_ring(channel);
	channel->bounces[io->op].in_run = result == -EAGAIN;
	if (result == -EAGAIN && !channel->counted_bounce) {
		channel->counted_bounce = io;
		weft_file_bounces_add(&channel->bounces[io->op], io->blocks);
	}

	bool again = is_worth_repeating(result);

	weft_log_debug(WEFT_LOG_FLAG_AIO, "bdev %s: %s at %" PRIu64 " gave %ld, and goes to a worker",
		       channel->disk->opts.name, op_names[io->op], io->lba, result);
	if (again)
		weft_bdev_count_worker_retry(io);
	if (result == -EAGAIN)
		start_blocking(channel, io);
	else
		send_to_worker(channel, io, again ? 0 : (int)result, false);
}

static bool would_block(struct weft_file_channel *channel, const struct weft_bdev_io *io)
{
	const struct weft_file_submitter *submitter = channel->submitters[io->op];
	struct weft_file_bounces *bounces = &channel->bounces[io->op];

	if (io->op == WEFT_BDEV_WRITE && !channel->disk->ring_takes_writes)
		return true;
	if (submitter && weft_file_submitter_is_busy(submitter) && weft_file_bounces_expect_in_run(bounces))
		return true;
	return weft_file_bounces_expect(bounces, io->blocks);
}

static void start(struct weft_file_channel *channel, struct weft_bdev_io *io)
{
	const struct weft_file_disk *disk = channel->disk;

	if (!channel->use_ring || (io->op != WEFT_BDEV_READ && io->op != WEFT_BDEV_WRITE) ||
	    io->lba + io->blocks > atomic_load_explicit(&disk->ring_end[io->op], memory_order_relaxed))
		send_to_worker(channel, io, 0, false);
	else if (would_block(channel, io))
		start_blocking(channel, io);
	else
		weft_file_queue_submit(&channel->queue, io);
}

void weft_file_channel_submit(void *state, struct weft_bdev_io *io)
{
	if (io->op == WEFT_BDEV_FLUSH || ((io->flags & WEFT_BDEV_FUA) && weft_bdev_io_reads(io)))
		await_sync(state, io);
	else
		start(state, io);
}

/* The file is looked at afterwards, as what has been cut off it seems to be a hole too. */
static void seek_data(struct weft_job *job)
{
	struct weft_hole_query *query = weft_container_of(job, struct weft_hole_query, job);
	struct weft_file_disk *disk = weft_container_of(job->work_queue, struct weft_file_disk, io_work);

	query->is_hole = weft_backing_is_hole(&disk->file, query->lba * disk->block_size,
					      query->blocks * disk->block_size) &&
			 !(weft_file_health_check(disk) & WEFT_FILE_SHRUNK);
}

static void sought(struct weft_job *job)
{
	struct weft_hole_query *query = weft_container_of(job, struct weft_hole_query, job);

	query->done(query);
}

bool weft_file_channel_find_hole(void *state, struct weft_hole_query *query)
{
	struct weft_file_channel *channel = state;

	if (!channel->disk->file.shows_holes)
		return false;
	query->job = (struct weft_job){
		.work_queue = &channel->disk->io_work,
		.reactor = channel->reactor,
		.work = seek_data,
		.done = sought,
	};
	weft_job_submit(&query->job);
	return true;
}

void weft_file_channel_init(void *state, void *context, struct weft_reactor *reactor,
			    struct weft_bdev_direct direct[2])
{
	struct weft_file_channel *channel = state;
	struct weft_file_disk *disk = context;

	channel->disk = disk;
	channel->reactor = reactor;
	channel->use_ring = disk->uses_ring;
	channel->queue = (struct weft_file_queue){
		.fd = disk->file.fd,
		.block_size = disk->block_size,
		/* A file system may sync inside the submission, whatever RWF_NOWAIT says. */
		.native_fua = disk->file.is_device,
		.done = ring_done,
	};
	weft_file_queue_init(&channel->queue, disk->engine, reactor);
	weft_list_init(&channel->syncing);
	weft_list_init(&channel->awaiting_sync);
	channel->sync_job = (struct weft_job){
		.work_queue = &disk->sync_work,
		.reactor = reactor,
		.work = sync_on_worker,
		.done = synced,
	};
}

void weft_file_channel_close(void *state)
{
	struct weft_file_channel *channel = state;

	weft_file_queue_close(&channel->queue);
	weft_file_submitter_destroy(channel->submitters[WEFT_BDEV_READ]);
	weft_file_submitter_destroy(channel->submitters[WEFT_BDEV_WRITE]);
}
