#include "bdev/file/submitter.h"

#include "bdev/file/disk.h"
#include "bdev/file/engine_aio.h"
#include "reactor/delegation.h"
#include "util/common.h"
#include "util/log.h"

struct weft_file_submitter {
	struct weft_file_queue queue;
	struct weft_file_disk *disk;
	enum weft_bdev_op op;
	void (*done)(struct weft_bdev_io *io, long result);
	struct weft_list unsent;
	struct weft_task flush;
	struct weft_delegation delegation;
	/* An I/O can end before its job does. The last is held back, or the channel could close under the
	 * job. */
	struct weft_bdev_io *held;
	long held_result;

	/* The worker sees only these, never an I/O, which may end at any time once the kernel has it. */
	struct weft_job job;
	const void *context;
	unsigned count; /* 0 between jobs */
	int refusals[WEFT_FILE_SUBMITTER_BATCH_MAX];
	struct iocb iocbs[WEFT_FILE_SUBMITTER_BATCH_MAX];
};

void weft_file_submitters_enable(struct weft_file_disk *disk)
{
	struct weft_error cause;

	if (!disk->may_use_submitters || !atomic_exchange(&disk->may_use_submitters, false))
		return;
	if (weft_file_rings_get(WEFT_FILE_SUBMITTER_AIO, &cause) == 0)
		disk->has_submitters = true;
	else
		weft_log_limited(WEFT_LOG_WARNING,
				 "bdev %s: first writes to its file's blocks will be slow: %s",
				 disk->opts.name, cause.text);
}

void weft_file_submitters_disable(struct weft_file_disk *disk)
{
	if (disk->has_submitters)
		weft_file_rings_put(WEFT_FILE_SUBMITTER_AIO);
}

static void submit_on_worker(struct weft_job *job)
{
	struct weft_file_submitter *submitter = weft_container_of(job, struct weft_file_submitter, job);
	int loss = weft_file_disk_check(submitter->disk, submitter->op == WEFT_BDEV_WRITE);
	struct iocb *list[WEFT_FILE_SUBMITTER_BATCH_MAX];

	for (unsigned i = 0; i < submitter->count; i++) {
		list[i] = &submitter->iocbs[i];
		submitter->refusals[i] = loss;
	}
	for (unsigned next = 0; next < submitter->count && !loss;) {
		int taken = weft_file_aio_start(submitter->context, &list[next], submitter->count - next);

		if (taken > 0)
			next += (unsigned)taken;
		else
			submitter->refusals[next++] = taken;
	}
}

static void flush(struct weft_task *task)
{
	struct weft_file_submitter *submitter = weft_container_of(task, struct weft_file_submitter, flush);

	if (submitter->count || weft_list_empty(&submitter->unsent))
		return;
	while (submitter->count < WEFT_FILE_SUBMITTER_BATCH_MAX && !weft_list_empty(&submitter->unsent)) {
		struct weft_bdev_io *io = weft_list_first(&submitter->unsent, struct weft_bdev_io, link);

		weft_list_remove(&io->link);
		weft_file_aio_prepare(submitter->context, &submitter->iocbs[submitter->count++], io);
	}
	weft_delegation_begin(&submitter->delegation, submitter->job.reactor, submitter->count);
	weft_job_submit(&submitter->job);
}

static void submitted(struct weft_job *job)
{
	struct weft_file_submitter *submitter = weft_container_of(job, struct weft_file_submitter, job);

	weft_delegation_end(&submitter->delegation);
	for (unsigned i = 0; i < submitter->count; i++) {
		if (submitter->refusals[i])
			weft_file_queue_take_back(submitter->iocbs[i].data, submitter->refusals[i]);
	}
	submitter->count = 0;
	flush(&submitter->flush);

	struct weft_bdev_io *held = submitter->held;

	submitter->held = NULL;
	if (held)
		submitter->done(held, submitter->held_result);
}

static void take(struct weft_file_queue *queue, struct weft_bdev_io *io)
{
	struct weft_file_submitter *submitter = weft_container_of(queue, struct weft_file_submitter, queue);

	weft_list_append(&submitter->unsent, &io->link);
	weft_reactor_flush_later(submitter->job.reactor, &submitter->flush);
}

static void ring_done(struct weft_bdev_io *io, long result)
{
	const struct weft_file_channel *channel = weft_bdev_io_channel(io);
	struct weft_file_submitter *submitter = channel->submitters[io->op];

	if (submitter->count && !submitter->queue.in_flight && !submitter->held) {
		submitter->held = io;
		submitter->held_result = result;
	} else {
		submitter->done(io, result);
	}
}

struct weft_file_submitter *weft_file_submitter_create(struct weft_file_disk *disk,
						       struct weft_reactor *reactor, enum weft_bdev_op op,
						       void (*done)(struct weft_bdev_io *io, long result))
{
	struct weft_file_submitter *submitter = disk->has_submitters ? calloc(1, sizeof(*submitter)) : NULL;

	if (!submitter)
		return NULL;
	submitter->queue = (struct weft_file_queue){
		.fd = disk->file.fd,
		.block_size = disk->block_size,
		.done = ring_done,
		.hand_over = take,
	};
	weft_file_queue_init(&submitter->queue, WEFT_FILE_SUBMITTER_AIO, reactor);
	submitter->disk = disk;
	submitter->op = op;
	submitter->done = done;
	weft_list_init(&submitter->unsent);
	weft_task_init(&submitter->flush, flush);
	submitter->job = (struct weft_job){
		.work_queue = &disk->io_work,
		.reactor = reactor,
		.work = submit_on_worker,
		.done = submitted,
	};
	submitter->context = weft_file_queue_context(&submitter->queue);
	return submitter;
}

void weft_file_submitter_submit(struct weft_file_submitter *submitter, struct weft_bdev_io *io)
{
	weft_file_queue_submit(&submitter->queue, io);
}

bool weft_file_submitter_is_busy(const struct weft_file_submitter *submitter)
{
	return submitter->queue.in_flight;
}

void weft_file_submitter_destroy(struct weft_file_submitter *submitter)
{
	if (!submitter)
		return;
	weft_task_cancel(&submitter->flush);
	weft_file_queue_close(&submitter->queue);
	free(submitter);
}
