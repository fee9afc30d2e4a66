#include "bdev/file/ring.h"

#include <errno.h>
#include <pthread.h>

#include "bdev/backend.h"
#include "bdev/file/engine.h"
#include "util/common.h"

enum {
	/* AIO's slots come out of fs.aio-max-nr, which is 65536 for the whole machine by default. */
	SLOTS_PER_PROCESS = 8192,
	RING_SLOTS_MIN = 128,
};

struct weft_file_ring {
	_Alignas(WEFT_CACHE_LINE) const struct weft_file_engine_ops *engine;
	void *context;
	struct weft_reactor *reactor;
	unsigned slots, in_flight;
	unsigned unsent_count; /* of those in flight, the ones that the kernel has yet to be given */
	struct weft_task flush;
	struct weft_poller poller;
	struct weft_watch wakeup;
	bool borrows_wakeup; /* the reactor's own, which is always watched */
	bool polling, watching;
	bool armed; /* since the last wake-up */
	struct weft_bdev_io *unsent[WEFT_FILE_RING_SLOTS_MAX];
};

WEFT_BDEV_ASSERT_FITS_SCRATCH(struct weft_file_submission);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for control threads and workers */

static struct ring_set {
	const struct weft_file_engine_ops *engine;
	/* Rings that are opened under load take no descriptor, as hosts may have used those up. */
	bool borrows_wakeup;
	unsigned references;
	struct weft_file_ring *of_reactor;
} ring_sets[] = {
	[WEFT_FILE_AIO] = { &weft_file_aio_ops },
	[WEFT_FILE_URING] = { &weft_file_uring_ops },
	[WEFT_FILE_SUBMITTER_AIO] = { &weft_file_aio_ops, .borrows_wakeup = true },
};

/* A disk never holds more slots than are left free, so a stuck one always leaves some for the others. */
static bool has_room(const struct weft_file_queue *queue)
{
	return queue->in_flight < queue->ring->slots - queue->ring->in_flight;
}

static void start_polling(struct weft_file_ring *ring)
{
	if (!ring->polling)
		weft_poller_add(ring->reactor, &ring->poller);
	ring->polling = true;
}

static void prepare(struct weft_file_queue *queue, struct weft_bdev_io *io)
{
	struct weft_file_ring *ring = queue->ring;
	int fua = queue->native_fua && (io->flags & WEFT_BDEV_FUA) ? RWF_DSYNC : 0;

	*weft_file_submission_of(io) = (struct weft_file_submission){
		.queue = queue,
		.offset = io->lba * queue->block_size,
		.fd = queue->fd,
		.rw_flags = RWF_NOWAIT | fua,
	};
	queue->in_flight++;
	ring->in_flight++;
	if (weft_unlikely(queue->hand_over)) {
		weft_file_submission_of(io)->rw_flags = fua;
		start_polling(ring);
		queue->hand_over(queue, io);
		return;
	}
	ring->unsent[ring->unsent_count++] = io;
	if (ring->unsent_count == 1)
		weft_reactor_flush_later(ring->reactor, &ring->flush);
}

/* A queue waits only for its own completions. With none to come, it sends its I/O elsewhere. */
static void admit_waiting(struct weft_file_queue *queue)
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

void weft_file_queue_submit(struct weft_file_queue *queue, struct weft_bdev_io *io)
{
	if (weft_likely(weft_list_empty(&queue->waiting) && has_room(queue))) {
		prepare(queue, io);
		return;
	}
	weft_list_append(&queue->waiting, &io->link);
	admit_waiting(queue);
}

static void finish(struct weft_bdev_io *io, long result)
{
	struct weft_file_queue *queue = weft_file_submission_of(io)->queue;

	queue->in_flight--;
	queue->ring->in_flight--;
	queue->done(io, result);
	if (weft_unlikely(!weft_list_empty(&queue->waiting)))
		admit_waiting(queue);
}

const void *weft_file_queue_context(const struct weft_file_queue *queue)
{
	return queue->ring->context;
}

void weft_file_queue_take_back(struct weft_bdev_io *io, int failure)
{
	finish(io, failure);
}

/* Of a disk that has just moved. The ring's own depth would count the I/O of a stuck one too. */
static void note_depth(const struct weft_file_queue *queue)
{
	if (queue->in_flight > WEFT_FILE_SHALLOW_IOS)
		weft_reactor_expect_disk_wait(queue->ring->reactor);
}

static void flush(struct weft_task *task)
{
	struct weft_file_ring *ring = weft_container_of(task, struct weft_file_ring, flush);
	const struct weft_file_queue *first = weft_file_submission_of(ring->unsent[0])->queue;
	struct weft_list refused = WEFT_LIST_INIT(refused);

	/* The kernel stops at an I/O that it refuses, and says why when that one comes first. */
	for (unsigned next = 0; next < ring->unsent_count;) {
		int taken =
			ring->engine->submit(ring->context, &ring->unsent[next], ring->unsent_count - next);

		if (taken > 0) {
			next += (unsigned)taken;
			continue;
		}

		struct weft_bdev_io *io = ring->unsent[next++];

		weft_file_submission_of(io)->refusal = taken;
		weft_list_append(&refused, &io->link);
	}
	ring->unsent_count = 0;
	weft_list_for_each_safe(io, &refused, struct weft_bdev_io, link) {
		weft_list_remove(&io->link);
		finish(io, weft_file_submission_of(io)->refusal);
	}
	note_depth(first);
	start_polling(ring);
}

static bool poll_ring(struct weft_poller *poller)
{
	struct weft_file_ring *ring = weft_container_of(poller, struct weft_file_ring, poller);
	struct weft_file_event events[WEFT_FILE_EVENTS_PER_POLL];
	unsigned count = ring->in_flight ? ring->engine->reap(ring->context, events) : 0;

	if (!count)
		return false;

	const struct weft_file_queue *first = weft_file_submission_of(events[0].io)->queue;

	for (unsigned i = 0; i < count; i++)
		finish(events[i].io, events[i].result);
	note_depth(first);
	return true;
}

static void stop_watching(struct weft_file_ring *ring)
{
	if (ring->watching)
		weft_waitset_remove(weft_reactor_waitset(ring->reactor), &ring->wakeup);
	ring->watching = false;
}

static void clear_wakeup(const struct weft_file_ring *ring)
{
	if (ring->engine->clear_wakeup)
		ring->engine->clear_wakeup(ring->context);
}

/* A reactor that has not slept since the last event is busy: it finds completions without system calls. */
static void woken(struct weft_watch *watch, unsigned events)
{
	struct weft_file_ring *ring = weft_container_of(watch, struct weft_file_ring, wakeup);

	if (ring->armed)
		clear_wakeup(ring);
	else
		stop_watching(ring);
	ring->armed = false;
}

static bool arm(struct weft_poller *poller)
{
	struct weft_file_ring *ring = weft_container_of(poller, struct weft_file_ring, poller);

	if (!ring->in_flight || ring->borrows_wakeup)
		return true;
	if (!ring->watching) {
		clear_wakeup(ring);
		ring->watching = weft_waitset_add(weft_reactor_waitset(ring->reactor), &ring->wakeup,
						  WEFT_WATCH_READ) == 0;
	}
	ring->armed = true;
	return ring->watching;
}

void weft_file_queue_init(struct weft_file_queue *queue, enum weft_file_engine engine,
			  const struct weft_reactor *reactor)
{
	queue->ring = &ring_sets[engine].of_reactor[weft_reactor_index(reactor)];
	queue->in_flight = 0;
	weft_list_init(&queue->waiting);
}

/* The last queue to close always finds the ring idle, and any other's next I/O sets it going again. */
void weft_file_queue_close(struct weft_file_queue *queue)
{
	struct weft_file_ring *ring = queue->ring;

	if (ring->in_flight || !ring->polling)
		return;
	stop_watching(ring);
	weft_poller_remove(ring->reactor, &ring->poller);
	ring->polling = false;
}

static bool open_ring(struct ring_set *set, unsigned index, struct weft_error *error)
{
	struct weft_file_ring *ring = &set->of_reactor[index];
	unsigned share = WEFT_MAX(SLOTS_PER_PROCESS / weft_reactor_count(), RING_SLOTS_MIN);

	ring->engine = set->engine;
	ring->reactor = weft_reactor_at(index);
	ring->slots = WEFT_MIN(share, WEFT_FILE_RING_SLOTS_MAX);
	ring->poller = (struct weft_poller){ .poll = poll_ring, .arm = arm };
	ring->borrows_wakeup = set->borrows_wakeup;
	ring->wakeup = (struct weft_watch){ set->borrows_wakeup ? weft_reactor_wakeup_fd(ring->reactor) : -1,
					    woken };
	weft_task_init(&ring->flush, flush);
	ring->context = ring->engine->open(ring->slots, &ring->wakeup.fd, error);
	return ring->context;
}

static void close_rings(struct ring_set *set, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		set->engine->close(set->of_reactor[i].context);
	free(set->of_reactor);
}

static int open_rings(struct ring_set *set, struct weft_error *error)
{
	set->of_reactor = weft_calloc_lines(weft_reactor_count() * sizeof(*set->of_reactor));
	if (!set->of_reactor)
		return weft_fail(error, -ENOMEM, "no memory for asynchronous I/O");
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		if (!open_ring(set, i, error)) {
			close_rings(set, i);
			return error->code;
		}
	}
	return 0;
}

int weft_file_rings_get(enum weft_file_engine engine, struct weft_error *error)
{
	struct ring_set *set = &ring_sets[engine];

	pthread_mutex_lock(&mutex);

	int status = set->references ? 0 : open_rings(set, error);

	if (status == 0)
		set->references++;
	pthread_mutex_unlock(&mutex);
	return status;
}

void weft_file_rings_put(enum weft_file_engine engine)
{
	struct ring_set *set = &ring_sets[engine];

	pthread_mutex_lock(&mutex);
	if (--set->references == 0)
		close_rings(set, weft_reactor_count());
	pthread_mutex_unlock(&mutex);
}
