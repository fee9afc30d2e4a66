/* The way of an I/O from fio to a driver and back, all on the job's thread. */
#include "driver.h"

#include "util/common.h"

static void finish(struct request *request, int code)
{
	struct job *job = request->job;

	/* After a failure, fio may have freed the unit without waiting, so only collecting it touches it. */
	request->error = code;
	job->in_flight--;
	weft_list_append(&job->done, &request->link);
}

WEFT_COLD void request_failed(struct request *request, int code, const char *reason)
{
	/* fio names the file and the offset of each, but has only an errno for the cause. */
	if (!request->job->complained)
		say("an I/O failed: %s", reason);
	request->job->complained = true;
	finish(request, code);
}

void request_done(struct request *request, uint16_t nvme_status)
{
	if (weft_unlikely(nvme_status))
		request_failed(request, EIO, weft_nvme_status_name(nvme_status & WEFT_NVME_STATUS_MASK));
	else
		finish(request, 0);
}

static WEFT_COLD void refuse_part_of_a_block(struct request *request)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "bs, ba and offset must be multiples of the block size, which is %u",
		 request->route->disk->block_size);
	request_failed(request, EINVAL, reason);
}

enum fio_q_status engine_queue(struct thread_data *td, struct io_u *io_u)
{
	struct job *job = td->io_ops_data;
	struct request *request = &job->requests[io_u->index];
	const struct route *route = FILE_ENG_DATA(io_u->file);
	bool is_flush = ddir_sync(io_u->ddir);
	uint64_t offset = is_flush ? 0 : io_u->offset, length = is_flush ? 0 : io_u->xfer_buflen;

	fio_ro_check(td, io_u);
	request->job = job;
	request->io_u = io_u;
	request->route = route;
	request->ddir = io_u->ddir;
	request->iov = (struct iovec){ io_u->xfer_buf, length };
	request->lba = offset >> route->disk->block_shift;
	request->blocks = length >> route->disk->block_shift;
	job->in_flight++;
	if (weft_unlikely((offset | length) & (route->disk->block_size - 1)))
		refuse_part_of_a_block(request);
	else
		driver_submit(request);
	return FIO_Q_QUEUED;
}

/* While fio has completions to collect it will submit more, and one doorbell or system call serves all. */
int engine_commit(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (weft_list_empty(&job->done))
		driver_flush(job);
	return 0;
}

static unsigned collect(struct job *job, unsigned count, unsigned max)
{
	while (count < max && !weft_list_empty(&job->done)) {
		struct request *request = weft_list_first(&job->done, struct request, link);

		weft_list_remove(&request->link);
		request->io_u->error = request->error;
		job->events[count++] = request->io_u;
	}
	return count;
}

int engine_get_events(struct thread_data *td, unsigned min, unsigned max, const struct timespec *timeout)
{
	struct job *job = td->io_ops_data;
	unsigned count = collect(job, 0, max);

	if (count && count >= min)
		return (int)count;

	uint64_t deadline_ns =
		timeout && min ? weft_clock_ns() + timeout->tv_sec * WEFT_NS_PER_SEC + timeout->tv_nsec : 0;

	do {
		(min ? driver_wait : driver_poll)(job);
		count = collect(job, count, max);
	} while (count < min && job->in_flight && (!deadline_ns || weft_clock_ns() < deadline_ns));
	return (int)count;
}

struct io_u *engine_event(struct thread_data *td, int index)
{
	return ((struct job *)td->io_ops_data)->events[index];
}
