#include "bdev/module/module.h"

#include <errno.h>

#include "bdev/backend.h"
#include "bdev/reopening.h"
#include "util/common.h"
#include "util/undumped.h"
#include "weft/spec/nvme.h"

enum {
	WORKERS_PER_DISK = 16
};

enum presence {
	PRESENT,
	AWAITED,
	LOST,
};

struct weft_module_channel {
	struct weft_module_bdev *disk;
	struct weft_reactor *reactor;
	uint32_t block_size;
	enum presence presence; /* of the disk */
	struct weft_list held;
};

/* In an I/O's scratch space. A module that submits uses only the job's message. */
struct progress {
	struct weft_job job;
	struct iovec *compared; /* modules have no compare, so it is a read into this */
	int result;
};
WEFT_BDEV_ASSERT_FITS_SCRATCH(struct progress);

/* The I/O that this reactor is handing to a module, which needs no message if it completes meanwhile. */
static _Thread_local struct weft_bdev_io *submitting;

static struct progress *progress_of(struct weft_bdev_io *io)
{
	return (struct progress *)io->scratch;
}

static const struct weft_module_bdev *disk_of(const struct weft_bdev_io *io)
{
	return ((struct weft_module_channel *)weft_bdev_io_channel(io))->disk;
}

static struct weft_module_request request_of(struct weft_bdev_io *io)
{
	static const enum weft_module_op ops[WEFT_BDEV_OP_COUNT] = {
		[WEFT_BDEV_READ] = WEFT_MODULE_READ,    [WEFT_BDEV_WRITE] = WEFT_MODULE_WRITE,
		[WEFT_BDEV_COMPARE] = WEFT_MODULE_READ, [WEFT_BDEV_FLUSH] = WEFT_MODULE_FLUSH,
		[WEFT_BDEV_UNMAP] = WEFT_MODULE_UNMAP,  [WEFT_BDEV_WRITE_ZEROES] = WEFT_MODULE_WRITE_ZEROES,
	};
	const struct weft_module_channel *channel = weft_bdev_io_channel(io);
	struct weft_module_request request = {
		.op = ops[io->op],
		.fua = io->flags & WEFT_BDEV_FUA,
		.may_unmap = io->flags & WEFT_BDEV_MAY_UNMAP,
		.offset_bytes = io->lba * channel->block_size,
		.length_bytes = io->blocks * channel->block_size,
	};

	if (io->op == WEFT_BDEV_COMPARE) {
		request.iov = progress_of(io)->compared;
		request.iov_count = 1;
	} else if (io->op == WEFT_BDEV_READ || io->op == WEFT_BDEV_WRITE) {
		request.iov = io->iov;
		request.iov_count = io->iov_count;
	}
	return request;
}

static void finish(struct weft_job *job)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(job);
	const struct progress *progress = progress_of(io);
	uint16_t status = progress->result
				  ? weft_bdev_status_of(io, progress->result, WEFT_BDEV_BLAME_BACKEND)
				  : WEFT_NVME_SUCCESS;

	if (io->op == WEFT_BDEV_FLUSH && !status && disk_of(io)->has_lost_writes)
		status = weft_bdev_status_of(io, -EIO, WEFT_BDEV_BLAME_BACKEND);
	if (io->op == WEFT_BDEV_COMPARE) {
		const struct iovec *read = progress->compared;

		if (!status && !weft_bdev_io_matches(io, 0, read->iov_base, read->iov_len))
			status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
		weft_undumped_free(read->iov_base);
	}
	if (progress->result == -ENODEV)
		weft_bdev_complete_lost(io, status);
	else
		weft_bdev_complete(io, status);
}

static void execute_on_worker(struct weft_job *job)
{
	struct weft_bdev_io *io = weft_bdev_io_of_scratch(job);
	const struct weft_module_bdev *disk = disk_of(io);
	const struct weft_module_request request = request_of(io);

	progress_of(io)->result = disk->module->execute(disk->state, &request);
}

static void finish_on_reactor(struct weft_msg *msg)
{
	finish(weft_container_of(msg, struct weft_job, msg));
}

void weft_module_complete(struct weft_module_io *handle, int result)
{
	struct weft_bdev_io *io = (struct weft_bdev_io *)handle;
	struct progress *progress = progress_of(io);

	progress->result = result;
	if (io == submitting)
		finish(&progress->job);
	else
		weft_reactor_post(progress->job.reactor, &progress->job.msg, finish_on_reactor);
}

/* The vector lies behind its own data. */
static WEFT_COLD struct iovec *allocate_for_compare(size_t size)
{
	void *data = weft_undumped_alloc(size + sizeof(struct iovec));

	if (!data)
		return NULL;

	struct iovec *iov = (struct iovec *)((char *)data + size);

	*iov = (struct iovec){ data, size };
	return iov;
}

static WEFT_COLD void hold_or_fail(struct weft_module_channel *channel, struct weft_bdev_io *io)
{
	if (channel->presence == AWAITED)
		weft_list_append(&channel->held, &io->link);
	else
		weft_bdev_complete(io, weft_bdev_status_of(io, -ENODEV, WEFT_BDEV_BLAME_BACKEND));
}

static void submit(void *state, struct weft_bdev_io *io)
{
	struct weft_module_channel *channel = state;
	struct weft_module_bdev *disk = channel->disk;
	struct progress *progress = progress_of(io);

	if (weft_unlikely(channel->presence != PRESENT)) {
		hold_or_fail(channel, io);
		return;
	}
	progress->job = (struct weft_job){
		.work_queue = &disk->work_queue,
		.reactor = channel->reactor,
		.work = execute_on_worker,
		.done = finish,
	};
	if (io->op == WEFT_BDEV_COMPARE &&
	    !(progress->compared = allocate_for_compare(io->blocks * channel->block_size))) {
		weft_bdev_complete(io, WEFT_NVME_INTERNAL_ERROR);
	} else if (disk->module->execute) {
		weft_job_submit(&progress->job);
	} else {
		const struct weft_module_request request = request_of(io);

		submitting = io;
		disk->module->submit(disk->state, &request, (struct weft_module_io *)io);
		submitting = NULL;
	}
}

struct wait_end {
	const struct weft_module_bdev *disk;
	enum presence presence;
};

static void end_wait(struct weft_reactor *reactor, void *arg)
{
	const struct wait_end *end = arg;
	struct weft_module_channel *channel = end->disk->channels[weft_reactor_index(reactor)];

	channel->presence = end->presence;
	weft_list_for_each_safe(io, &channel->held, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		submit(channel, io);
	}
}

void weft_module_bdev_end_wait(struct weft_module_bdev *disk, bool serves)
{
	weft_reactors_call(end_wait, &(struct wait_end){ disk, serves ? PRESENT : LOST });
}

static void init_channel(void *state, void *context, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	struct weft_module_channel *channel = state;
	struct weft_module_bdev *disk = context;

	*channel = (struct weft_module_channel){ disk, reactor, disk->block_size,
						 disk->is_open ? PRESENT : AWAITED };
	weft_list_init(&channel->held);
	disk->channels[weft_reactor_index(reactor)] = channel;
}

int weft_module_bdev_close(const struct weft_module_bdev *disk, struct weft_error *error)
{
	int result = disk->is_open ? disk->module->close(disk->state) : 0;

	if (result)
		return weft_fail(error, -EIO, "module %s failed to close it (%s), so writes may be lost",
				 disk->module->kind, strerror(-result));
	return 0;
}

static int close_disk(void *disk, struct weft_error *error)
{
	int result = weft_module_bdev_close(disk, error);

	weft_module_bdev_free(disk);
	return result;
}

static const struct weft_bdev_backend module_backend = {
	.channel_size = sizeof(struct weft_module_channel),
	.init_channel = init_channel,
	.submit = submit,
	.close = close_disk,
};

struct weft_module_bdev *weft_module_bdev_allocate(const struct weft_module *module,
						   const union weft_module_value *settings)
{
	struct weft_module_bdev *disk =
		calloc(1, sizeof(*disk) + weft_reactor_count() * sizeof(struct weft_module_channel *));

	if (!disk || !weft_module_copy_values(disk->settings, settings, module->params)) {
		free(disk);
		return NULL;
	}
	disk->module = module;
	disk->receipt = -1;
	weft_work_queue_init(&disk->work_queue, WORKERS_PER_DISK);
	return disk;
}

void weft_module_bdev_free(struct weft_module_bdev *disk)
{
	weft_receipt_close(&disk->receipt);
	weft_module_free_values(disk->settings, disk->module->params);
	free(disk);
}

struct weft_bdev *weft_module_bdev_register(struct weft_module_bdev *disk,
					    const struct weft_module_disk *opened,
					    struct weft_bdev_info *info, struct weft_error *error)
{
	disk->state = opened->state;
	disk->block_size = opened->block_size;
	info->product_name = disk->module->kind;
	info->storage = "";
	info->block_size = opened->block_size;
	info->numa_node = WEFT_NUMA_ANY;
	info->ops = 1U << WEFT_BDEV_READ | 1U << WEFT_BDEV_WRITE | 1U << WEFT_BDEV_COMPARE |
		    1U << WEFT_BDEV_FLUSH | 1U << WEFT_BDEV_WRITE_ZEROES |
		    (unsigned)opened->can_unmap << WEFT_BDEV_UNMAP;
	info->read_only = opened->read_only;
	info->volatile_cache = opened->volatile_cache;
	info->unmap_reads_zeroes = opened->can_unmap && opened->unmap_reads_zeroes;

	struct weft_bdev *bdev = weft_bdev_register(&module_backend, disk, info, opened->num_blocks, error);

	if (bdev)
		disk->bdev = bdev;
	return bdev;
}

struct weft_module_bdev *weft_module_bdev_of(const struct weft_bdev *bdev)
{
	return weft_bdev_disk(bdev, &module_backend);
}
