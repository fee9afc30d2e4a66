/* The engine on Linux's AIO contexts. */
#include "bdev/file/engine_aio.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/common.h"

/* What an io_context_t points to. The magic number and the features vouch for this layout. */
struct kernel_ring {
	unsigned id, size;
	_Atomic unsigned head, tail;
	unsigned magic, compatible_features, incompatible_features, header_bytes;
	struct io_event events[];
};

#define KERNEL_RING_MAGIC 0xa10a10a1U

struct aio {
	io_context_t context;
	int wakeup_fd;
	bool owns_wakeup;
	struct iocb *iocb_list[WEFT_FILE_RING_SLOTS_MAX];
	struct iocb iocbs[WEFT_FILE_RING_SLOTS_MAX];
};

void weft_file_aio_prepare(const void *context, struct iocb *iocb, struct weft_bdev_io *io)
{
	const struct aio *aio = context;
	const struct weft_file_submission *submission = weft_file_submission_of(io);
	long long offset = (long long)submission->offset;
	bool is_read = io->op == WEFT_BDEV_READ;

	/* Without a vector, the kernel has one thing less to copy and check. */
	if (io->iov_count > 1)
		(is_read ? io_prep_preadv : io_prep_pwritev)(iocb, submission->fd, io->iov, io->iov_count,
							     offset);
	else if (is_read)
		io_prep_pread(iocb, submission->fd, io->iov->iov_base, io->iov->iov_len, offset);
	else
		io_prep_pwrite(iocb, submission->fd, io->iov->iov_base, io->iov->iov_len, offset);
	iocb->aio_rw_flags = submission->rw_flags;
	iocb->data = io;
	io_set_eventfd(iocb, aio->wakeup_fd);
}

int weft_file_aio_start(const void *context, struct iocb **iocbs, unsigned count)
{
	const struct aio *aio = context;

	return io_submit(aio->context, count, iocbs) ?: -EAGAIN;
}

static int submit(void *context, struct weft_bdev_io *const *ios, unsigned count)
{
	struct aio *aio = context;

	for (unsigned i = 0; i < count; i++)
		weft_file_aio_prepare(aio, &aio->iocbs[i], ios[i]);
	return weft_file_aio_start(aio, aio->iocb_list, count);
}

static struct weft_file_event event_of(const struct io_event *event)
{
	return (struct weft_file_event){ event->data, (long)event->res };
}

static WEFT_COLD unsigned reap_by_asking(io_context_t context, struct weft_file_event *events)
{
	struct io_event taken[WEFT_FILE_EVENTS_PER_POLL];
	int count = io_getevents(context, 0, WEFT_FILE_EVENTS_PER_POLL, taken, &(struct timespec){ 0 });

	for (int i = 0; i < count; i++)
		events[i] = event_of(&taken[i]);
	return (unsigned)WEFT_MAX(count, 0);
}

static unsigned reap(void *context, struct weft_file_event events[WEFT_FILE_EVENTS_PER_POLL])
{
	const struct aio *aio = context;
	struct kernel_ring *shared = (struct kernel_ring *)aio->context;

	if (shared->magic != KERNEL_RING_MAGIC || shared->incompatible_features)
		return reap_by_asking(aio->context, events);

	unsigned head = atomic_load_explicit(&shared->head, memory_order_relaxed);
	unsigned tail = atomic_load_explicit(&shared->tail, memory_order_acquire);
	unsigned count = 0;

	for (; head != tail && count < WEFT_FILE_EVENTS_PER_POLL;
	     head = head + 1 < shared->size ? head + 1 : 0)
		events[count++] = event_of(&shared->events[head]);
	if (count)
		atomic_store_explicit(&shared->head, head, memory_order_release);
	return count;
}

static void clear_wakeup(void *context)
{
	const struct aio *aio = context;
	eventfd_t count;

	eventfd_read(aio->wakeup_fd, &count);
}

static int set_up(struct aio *aio, unsigned slots, int lent_fd)
{
	for (unsigned i = 0; i < slots; i++)
		aio->iocb_list[i] = &aio->iocbs[i];
	aio->owns_wakeup = lent_fd < 0;
	aio->wakeup_fd = aio->owns_wakeup ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : lent_fd;
	if (aio->wakeup_fd < 0)
		return -errno;

	int status = io_setup((int)slots, &aio->context);

	if (status && aio->owns_wakeup)
		close(aio->wakeup_fd);
	return status;
}

static void *open_aio(unsigned slots, int *wakeup_fd, struct weft_error *error)
{
	struct aio *aio = weft_calloc_lines(sizeof(*aio));
	int status = aio ? set_up(aio, slots, *wakeup_fd) : -ENOMEM;

	if (!aio || status) {
		weft_fail(error, status, "cannot set up asynchronous I/O (%s): %s", strerror(-status),
			  status == -EAGAIN ? "raise the sysctl fs.aio-max-nr"
					    : "the target needs eventfd() and io_setup()");
		free(aio);
		return NULL;
	}
	*wakeup_fd = aio->wakeup_fd;
	return aio;
}

static void close_aio(void *context)
{
	struct aio *aio = context;

	io_destroy(aio->context);
	if (aio->owns_wakeup)
		close(aio->wakeup_fd);
	free(aio);
}

const struct weft_file_engine_ops weft_file_aio_ops = {
	.open = open_aio,
	.close = close_aio,
	.submit = submit,
	.reap = reap,
	.clear_wakeup = clear_wakeup,
};
