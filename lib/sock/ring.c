#include "sock/ring.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <sys/mman.h>

#include "util/common.h"
#include "util/iov.h"

enum {
	SUBMISSIONS = 256,
	COMPLETIONS = 1024,
	CHUNKS = 64,
	CHUNK_SIZE = 64 << 10,
	CHUNK_GROUP = 0,
	CHUNK_TABLE_SIZE = 4096,
	MAPPING_SIZE = CHUNK_TABLE_SIZE + CHUNKS * CHUNK_SIZE,
};

/* A completion names a reader, or one of these. */
enum {
	TAG_CANCEL,
	TAG_WATCHES,
};

struct chunk {
	struct weft_list link;
	uint32_t at, end;
};

struct weft_sock_ring {
	struct weft_waitset_driver driver;
	struct weft_waitset *waitset;
	struct io_uring uring;
	struct io_uring_buf_ring *table; /* the chunks' memory follows it */
	struct chunk chunks[CHUNKS];
	struct weft_list ready;
	struct weft_list unsettled; /* readers whose request has to be made or cancelled */
	struct weft_list leaving;   /* by their `ready_link` */
	bool watches_armed, watches_ready;
};

static struct weft_sock_ring *ring_of(struct weft_waitset_driver *driver)
{
	return weft_container_of(driver, struct weft_sock_ring, driver);
}

static uint8_t *bytes_of(const struct weft_sock_ring *ring, const struct chunk *chunk)
{
	return (uint8_t *)ring->table + CHUNK_TABLE_SIZE + (chunk - ring->chunks) * CHUNK_SIZE;
}

static void provide(struct weft_sock_ring *ring, const struct chunk *chunk)
{
	io_uring_buf_ring_add(ring->table, bytes_of(ring, chunk), CHUNK_SIZE,
			      (uint16_t)(chunk - ring->chunks), CHUNKS - 1, 0);
	io_uring_buf_ring_advance(ring->table, 1);
}

static void give_back(struct weft_sock_ring *ring, struct chunk *chunk)
{
	weft_list_remove(&chunk->link);
	provide(ring, chunk);
}

static bool should_be_armed(const struct weft_ring_reader *reader)
{
	return reader->wanted && !reader->direct && !reader->ended;
}

static void set_membership(struct weft_list *list, struct weft_list *link, bool member)
{
	if (!member)
		weft_list_remove(link);
	else if (!weft_list_linked(link))
		weft_list_append(list, link);
}

/* Follows every change to a reader. */
static void file_reader(struct weft_ring_reader *reader)
{
	struct weft_sock_ring *ring = reader->ring;
	bool has_news = !weft_list_empty(&reader->chunks) || reader->direct || reader->ended;
	bool unsettled = reader->armed ? !should_be_armed(reader) && !reader->cancelled
				       : should_be_armed(reader) || reader->leaving;

	if (!reader->leaving)
		set_membership(&ring->ready, &reader->ready_link, reader->wanted && has_news);
	set_membership(&ring->unsettled, &reader->unsettled_link, unsettled);
}

static void release(struct weft_ring_reader *reader)
{
	weft_list_remove(&reader->ready_link);
	weft_list_remove(&reader->unsettled_link);
	reader->released(reader);
}

static bool settle(struct weft_ring_reader *reader)
{
	if (reader->leaving && !reader->armed) {
		release(reader);
		return true;
	}

	struct io_uring_sqe *sqe = io_uring_get_sqe(&reader->ring->uring);

	if (!sqe)
		return false;
	if (reader->armed) {
		io_uring_prep_cancel(sqe, reader, 0);
		io_uring_sqe_set_data64(sqe, TAG_CANCEL);
		reader->cancelled = true;
	} else {
		io_uring_prep_recv_multishot(sqe, reader->fd, NULL, 0, 0);
		io_uring_sqe_set_data(sqe, reader);
		sqe->flags |= IOSQE_BUFFER_SELECT;
		sqe->buf_group = CHUNK_GROUP;
		reader->armed = true;
	}
	file_reader(reader);
	return true;
}

/* Returns false if some must wait for room. */
static bool prepare_requests(struct weft_sock_ring *ring)
{
	if (!ring->watches_armed && !ring->watches_ready) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring);

		if (!sqe)
			return false;
		io_uring_prep_poll_add(sqe, weft_waitset_fd(ring->waitset), POLLIN);
		io_uring_sqe_set_data64(sqe, TAG_WATCHES);
		ring->watches_armed = true;
	}
	weft_list_for_each_safe(reader, &ring->unsettled, struct weft_ring_reader, unsettled_link) {
		if (!settle(reader))
			return false;
	}
	return true;
}

static void take_completion(struct weft_ring_reader *reader, const struct io_uring_cqe *cqe)
{
	if (cqe->flags & IORING_CQE_F_BUFFER) {
		struct chunk *chunk = &reader->ring->chunks[cqe->flags >> IORING_CQE_BUFFER_SHIFT];

		chunk->at = 0;
		chunk->end = (uint32_t)cqe->res;
		if (cqe->res > 0 && !reader->leaving)
			weft_list_append(&reader->chunks, &chunk->link);
		else
			provide(reader->ring, chunk);
	}
	if (!(cqe->flags & IORING_CQE_F_MORE))
		reader->armed = reader->cancelled = false;
	if (cqe->res == -ENOBUFS) {
		reader->direct = true;
	} else if (cqe->res <= 0 && cqe->res != -ECANCELED) {
		reader->ended = true;
		reader->status = cqe->res;
	}
	file_reader(reader);
}

static void reap(struct weft_sock_ring *ring)
{
	struct io_uring_cqe *cqe;
	unsigned head, count = 0;

	io_uring_for_each_cqe(&ring->uring, head, cqe)
	{
		if (cqe->user_data == TAG_WATCHES) {
			ring->watches_armed = false;
			ring->watches_ready = true;
		} else if (cqe->user_data != TAG_CANCEL) {
			take_completion(io_uring_cqe_get_data(cqe), cqe);
		}
		count++;
	}
	io_uring_cq_advance(&ring->uring, count);
}

/* Each goes to the back of the line first, since its `ready` may take any of them out of it. */
static bool run_readers(struct weft_sock_ring *ring)
{
	struct weft_list batch = WEFT_LIST_INIT(batch);

	if (weft_list_empty(&ring->ready))
		return false;
	weft_list_splice(&batch, &ring->ready);
	while (!weft_list_empty(&batch)) {
		struct weft_ring_reader *reader =
			weft_list_first(&batch, struct weft_ring_reader, ready_link);

		weft_list_remove(&reader->ready_link);
		weft_list_append(&ring->ready, &reader->ready_link);
		reader->ready(reader);
	}
	return true;
}

static bool poll_ring(struct weft_waitset_driver *driver)
{
	struct weft_sock_ring *ring = ring_of(driver);
	unsigned kernel_flags = IO_URING_READ_ONCE(*ring->uring.sq.kflags);

	prepare_requests(ring);
	if (io_uring_sq_ready(&ring->uring) || (kernel_flags & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)))
		io_uring_submit_and_get_events(&ring->uring);
	reap(ring);
	/* While they are busy, asking them directly costs less than asking the ring to watch them again. */
	if (ring->watches_ready)
		ring->watches_ready = weft_waitset_poll_watches(ring->waitset);
	return run_readers(ring) || ring->watches_ready;
}

static void sleep_in_ring(struct weft_waitset_driver *driver, uint64_t timeout_ns)
{
	const uint64_t ns_per_sec = 1000000000;
	struct weft_sock_ring *ring = ring_of(driver);
	struct __kernel_timespec timeout = { (int64_t)(timeout_ns / ns_per_sec),
					     (int64_t)(timeout_ns % ns_per_sec) };
	struct io_uring_cqe *cqe;

	if (!ring->watches_ready && weft_list_empty(&ring->ready) && prepare_requests(ring))
		io_uring_submit_and_wait_timeout(&ring->uring, &cqe, 1,
						 timeout_ns == UINT64_MAX ? NULL : &timeout, NULL);
}

static void destroy_ring(struct weft_waitset_driver *driver)
{
	struct weft_sock_ring *ring = ring_of(driver);

	io_uring_queue_exit(&ring->uring);
	weft_list_for_each_safe(reader, &ring->leaving, struct weft_ring_reader, ready_link)
		release(reader);
	if (ring->table != MAP_FAILED)
		munmap(ring->table, MAPPING_SIZE);
	free(ring);
}

static int provide_chunks(struct weft_sock_ring *ring)
{
	ring->table = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (ring->table == MAP_FAILED || madvise(ring->table, MAPPING_SIZE, MADV_DONTDUMP))
		return -errno;
	for (int i = 0; i < CHUNKS; i++)
		provide(ring, &ring->chunks[i]);

	struct io_uring_buf_reg table = { .ring_addr = (uintptr_t)ring->table,
					  .ring_entries = CHUNKS,
					  .bgid = CHUNK_GROUP };

	return io_uring_register_buf_ring(&ring->uring, &table, 0);
}

static int create_ring(struct weft_waitset *waitset, struct weft_sock_ring **created)
{
	/* The kernel receives only when we enter it, never by interrupting us, and raises a flag to ask. */
	struct io_uring_params params = {
		.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG |
			 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
		.cq_entries = COMPLETIONS,
	};
	struct weft_sock_ring *ring = weft_calloc_lines(sizeof(*ring));
	int status = ring ? io_uring_queue_init_params(SUBMISSIONS, &ring->uring, &params) : -ENOMEM;

	if (status) {
		free(ring);
		return status;
	}
	ring->driver = (struct weft_waitset_driver){ poll_ring, sleep_in_ring, destroy_ring };
	ring->waitset = waitset;
	weft_list_init(&ring->ready);
	weft_list_init(&ring->unsettled);
	weft_list_init(&ring->leaving);
	status = provide_chunks(ring);
	/* A filter may allow a ring to be made, yet not used. */
	if (status == 0)
		status = io_uring_get_events(&ring->uring);
	if (status)
		destroy_ring(&ring->driver);
	else
		*created = ring;
	return status;
}

int weft_sock_ring_probe(void)
{
	struct weft_sock_ring *ring = NULL;
	int status = create_ring(NULL, &ring);

	if (status == 0)
		destroy_ring(&ring->driver);
	return status;
}

int weft_ring_reader_start(struct weft_ring_reader *reader, struct weft_waitset *waitset)
{
	if (!weft_waitset_get_driver(waitset)) {
		struct weft_sock_ring *ring = NULL;
		int status = create_ring(waitset, &ring);

		if (status)
			return status;
		weft_waitset_set_driver(waitset, &ring->driver);
	}
	reader->ring = ring_of(weft_waitset_get_driver(waitset));
	weft_list_init(&reader->chunks);
	weft_list_init(&reader->ready_link);
	weft_list_init(&reader->unsettled_link);
	weft_ring_reader_want(reader, true);
	return 0;
}

void weft_ring_reader_want(struct weft_ring_reader *reader, bool wanted)
{
	reader->wanted = wanted;
	file_reader(reader);
}

ssize_t weft_ring_reader_read(struct weft_ring_reader *reader, const struct iovec *iov, unsigned count)
{
	size_t room = weft_iov_length(iov, count), done = 0;

	if (weft_list_empty(&reader->chunks))
		return reader->ended ? reader->status : reader->direct ? -ENOBUFS : -EAGAIN;
	while (done < room && !weft_list_empty(&reader->chunks)) {
		struct chunk *chunk = weft_list_first(&reader->chunks, struct chunk, link);
		size_t bytes = WEFT_MIN(room - done, chunk->end - chunk->at);

		weft_iov_write(iov, done, bytes_of(reader->ring, chunk) + chunk->at, bytes);
		done += bytes;
		chunk->at += (uint32_t)bytes;
		if (chunk->at == chunk->end)
			give_back(reader->ring, chunk);
	}
	file_reader(reader);
	return (ssize_t)done;
}

void weft_ring_reader_caught_up(struct weft_ring_reader *reader)
{
	reader->direct = false;
	file_reader(reader);
}

void weft_ring_reader_leave(struct weft_ring_reader *reader)
{
	struct weft_sock_ring *ring = reader->ring;

	weft_list_for_each_safe(chunk, &reader->chunks, struct chunk, link)
		give_back(ring, chunk);
	weft_ring_reader_want(reader, false);
	reader->leaving = true;
	weft_list_append(&ring->leaving, &reader->ready_link);
	file_reader(reader);
}
