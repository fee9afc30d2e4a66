#include "bdev/aio/ring.h"

#include <errno.h>
#include <libaio.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/common.h"

enum {
	/* Slots come out of fs.aio-max-nr, which is 65536 for the whole machine by default. */
	SLOTS_PER_PROCESS = 8192,
	RING_SLOTS_MIN = 128,
	RING_SLOTS_MAX = 1024,
	EVENTS_PER_POLL = 64,
};

/* What an io_context_t points to. The magic number and the features vouch for this layout. */
struct kernel_ring {
	unsigned id, size;
	_Atomic unsigned head, tail;
	unsigned magic, compatible_features, incompatible_features, header_bytes;
	struct io_event events[];
};

#define KERNEL_RING_MAGIC 0xa10a10a1U

struct weft_aio_ring {
	_Alignas(WEFT_CACHE_LINE) io_context_t context;
	struct weft_reactor *reactor;
	unsigned slots, in_flight;
	unsigned prepared; /* of those in flight, the ones that the kernel has yet to be given */
	struct weft_task flush;
	struct weft_poller poller;
	struct weft_watch wakeup;
	bool polling, watching;
	bool armed; /* since the last wake-up */
	struct iocb *iocb_list[RING_SLOTS_MAX];
	struct iocb iocbs[RING_SLOTS_MAX];
};

static struct {
	pthread_mutex_t mutex; /* for control threads and workers */
	unsigned references;
	struct weft_aio_ring *of_reactor;
} rings = { .mutex = PTHREAD_MUTEX_INITIALIZER };

/* In an I/O's scratch space. */
struct ticket {
	struct weft_aio_queue *queue;
	int refusal;
};

static struct ticket *ticket_of(struct weft_bdev_io *io)
{
	return (struct ticket *)io->scratch;
}

/* A disk never holds more slots than are left free, so a stuck one always leaves some for the others. */
static bool has_room(const struct weft_aio_queue *queue)
{
	return queue->in_flight < queue->ring->slots - queue->ring->in_flight;
}

static void prepare(struct weft_aio_queue *queue, struct weft_bdev_io *io)
{
	struct weft_aio_ring *ring = queue->ring;
	struct iocb *iocb = &ring->iocbs[ring->prepared++];
	long long offset = (long long)io->lba * queue->block_size;
	int fua = queue->native_fua && (io->flags & WEFT_BDEV_FUA) ? RWF_DSYNC : 0;

	if (io->op == WEFT_BDEV_READ)
		io_prep_preadv2(iocb, queue->fd, io->iov, io->iov_count, offset, RWF_NOWAIT);
	else
		io_prep_pwritev2(iocb, queue->fd, io->iov, io->iov_count, offset, RWF_NOWAIT | fua);
	io_set_eventfd(iocb, ring->wakeup.fd);
	iocb->data = io;
	queue->in_flight++;
	ring->in_flight++;
	weft_reactor_flush_later(ring->reactor, &ring->flush);
}

/* A queue waits only for its own completions. With none to come, it sends its I/O elsewhere. */
static void admit_waiting(struct weft_aio_queue *queue)
{
	while (!weft_list_empty(&queue->waiting) && (has_room(queue) || !queue->in_flight)) {
		struct weft_bdev_io *io = weft_list_first(&queue->waiting, struct weft_bdev_io, link);

		weft_list_remove(&io->link);
		if (has_room(queue))
			prepare(queue, io);
		else
			queue->done(io, -EAGAIN);
	}
}

void weft_aio_queue_submit(struct weft_aio_queue *queue, struct weft_bdev_io *io)
{
	ticket_of(io)->queue = queue;
	weft_list_append(&queue->waiting, &io->link);
	admit_waiting(queue);
}

static void finish(struct weft_bdev_io *io, long result)
{
	struct weft_aio_queue *queue = ticket_of(io)->queue;

	queue->in_flight--;
	queue->ring->in_flight--;
	queue->done(io, result);
	admit_waiting(queue);
}

static void flush(struct weft_task *task)
{
	struct weft_aio_ring *ring = weft_container_of(task, struct weft_aio_ring, flush);
	struct weft_list refused = WEFT_LIST_INIT(refused);

	/* io_submit() stops at an I/O that it refuses, and says why when that one comes first. */
	for (unsigned next = 0; next < ring->prepared;) {
		int taken = io_submit(ring->context, ring->prepared - next, &ring->iocb_list[next]);

		if (taken > 0) {
			next += (unsigned)taken;
			continue;
		}

		struct weft_bdev_io *io = ring->iocbs[next++].data;

		ticket_of(io)->refusal = taken ? taken : -EAGAIN;
		weft_list_append(&refused, &io->link);
	}
	ring->prepared = 0;
	weft_list_for_each_safe(io, &refused, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		finish(io, ticket_of(io)->refusal);
	}
	if (!ring->polling)
		weft_poller_add(ring->reactor, &ring->poller);
	ring->polling = true;
}

static int take_events(io_context_t context, struct io_event events[EVENTS_PER_POLL])
{
	struct kernel_ring *shared = (struct kernel_ring *)context;
	int count = 0;

	if (shared->magic != KERNEL_RING_MAGIC || shared->incompatible_features)
		return io_getevents(context, 0, EVENTS_PER_POLL, events, &(struct timespec){ 0 });

	unsigned head = atomic_load_explicit(&shared->head, memory_order_relaxed);
	unsigned tail = atomic_load_explicit(&shared->tail, memory_order_acquire);

	for (; head != tail && count < EVENTS_PER_POLL; head = head + 1 < shared->size ? head + 1 : 0)
		events[count++] = shared->events[head];
	if (count)
		atomic_store_explicit(&shared->head, head, memory_order_release);
	return count;
}

static bool poll_ring(struct weft_poller *poller)
{
	struct weft_aio_ring *ring = weft_container_of(poller, struct weft_aio_ring, poller);
	struct io_event events[EVENTS_PER_POLL];
	int count = ring->in_flight ? take_events(ring->context, events) : 0;

	for (int i = 0; i < count; i++)
		finish(events[i].data, (long)events[i].res);
	return count > 0;
}

static void stop_watching(struct weft_aio_ring *ring)
{
	if (ring->watching)
		weft_waitset_remove(weft_reactor_waitset(ring->reactor), &ring->wakeup);
	ring->watching = false;
}

static void clear_wakeup(const struct weft_aio_ring *ring)
{
	eventfd_t count;

	eventfd_read(ring->wakeup.fd, &count);
}

/* A reactor that has not slept since the last event is busy: it finds completions without system calls. */
static void woken(struct weft_watch *watch, unsigned events)
{
	struct weft_aio_ring *ring = weft_container_of(watch, struct weft_aio_ring, wakeup);

	if (ring->armed)
		clear_wakeup(ring);
	else
		stop_watching(ring);
	ring->armed = false;
}

static bool arm(struct weft_poller *poller)
{
	struct weft_aio_ring *ring = weft_container_of(poller, struct weft_aio_ring, poller);

	if (!ring->in_flight)
		return true;
	if (!ring->watching) {
		clear_wakeup(ring);
		ring->watching = weft_waitset_add(weft_reactor_waitset(ring->reactor), &ring->wakeup,
						  WEFT_WATCH_READ) == 0;
	}
	ring->armed = true;
	return ring->watching;
}

void weft_aio_queue_init(struct weft_aio_queue *queue, const struct weft_reactor *reactor)
{
	queue->ring = &rings.of_reactor[weft_reactor_index(reactor)];
	queue->in_flight = 0;
	weft_list_init(&queue->waiting);
}

/* The last queue to close always finds the ring idle, and any other's next I/O sets it going again. */
void weft_aio_queue_close(struct weft_aio_queue *queue)
{
	struct weft_aio_ring *ring = queue->ring;

	if (ring->in_flight || !ring->polling)
		return;
	stop_watching(ring);
	weft_poller_remove(ring->reactor, &ring->poller);
	ring->polling = false;
}

static int open_ring(struct weft_aio_ring *ring, struct weft_reactor *reactor)
{
	unsigned share = WEFT_MAX(SLOTS_PER_PROCESS / weft_reactor_count(), RING_SLOTS_MIN);

	ring->reactor = reactor;
	ring->slots = WEFT_MIN(share, RING_SLOTS_MAX);
	ring->poller = (struct weft_poller){ .poll = poll_ring, .arm = arm };
	weft_task_init(&ring->flush, flush);
	for (unsigned i = 0; i < ring->slots; i++)
		ring->iocb_list[i] = &ring->iocbs[i];
	ring->wakeup = (struct weft_watch){ eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), woken };
	if (ring->wakeup.fd < 0)
		return -errno;

	int status = io_setup((int)ring->slots, &ring->context);

	if (status)
		close(ring->wakeup.fd);
	return status;
}

static void close_rings(unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		io_destroy(rings.of_reactor[i].context);
		close(rings.of_reactor[i].wakeup.fd);
	}
	free(rings.of_reactor);
}

static int open_rings(struct weft_error *error)
{
	rings.of_reactor = weft_calloc_lines(weft_reactor_count() * sizeof(*rings.of_reactor));
	if (!rings.of_reactor)
		return weft_fail(error, -ENOMEM, "no memory for asynchronous I/O");
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		int status = open_ring(&rings.of_reactor[i], weft_reactor_at(i));

		if (status) {
			close_rings(i);
			return weft_fail(error, status, "cannot set up asynchronous I/O (%s): %s",
					 strerror(-status),
					 status == -EAGAIN ? "raise the sysctl fs.aio-max-nr"
							   : "the target needs eventfd() and io_setup()");
		}
	}
	return 0;
}

int weft_aio_rings_get(struct weft_error *error)
{
	pthread_mutex_lock(&rings.mutex);

	int status = rings.references ? 0 : open_rings(error);

	if (status == 0)
		rings.references++;
	pthread_mutex_unlock(&rings.mutex);
	return status;
}

void weft_aio_rings_put(void)
{
	pthread_mutex_lock(&rings.mutex);
	if (--rings.references == 0)
		close_rings(weft_reactor_count());
	pthread_mutex_unlock(&rings.mutex);
}
