/*
 * The kernel's sockets, received from through io_uring. Sends are plain system calls: each already carries a
 * whole batch, and one that the ring finished later would need a batch's memory for every connection.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sock/kernel.h"
#include "sock/ring.h"
#include "util/iov.h"
#include "util/log.h"

struct uring_sock {
	struct weft_kernel_sock kernel;
	struct weft_ring_reader reader;
};

static struct uring_sock *uring_of(struct weft_sock *sock)
{
	return weft_container_of(sock, struct uring_sock, kernel.sock);
}

static void reader_ready(struct weft_ring_reader *reader)
{
	struct weft_sock *sock = &weft_container_of(reader, struct uring_sock, reader)->kernel.sock;

	sock->ready(sock->owner, WEFT_WATCH_READ);
}

static void reader_released(struct weft_ring_reader *reader)
{
	struct uring_sock *uring = weft_container_of(reader, struct uring_sock, reader);

	weft_plain_close_descriptor(&uring->kernel);
	free(uring);
}

static void uring_want(struct weft_sock *sock, unsigned events)
{
	if (!uring_of(sock)->kernel.waitset)
		return;
	weft_ring_reader_want(&uring_of(sock)->reader, events & WEFT_WATCH_READ);
	weft_plain_ops.want(sock, events & ~(unsigned)WEFT_WATCH_READ);
}

/* The descriptor is watched as well, for room to send, for hang-ups and for zero-copy reports. */
static int uring_start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	int status = weft_ring_reader_start(&uring_of(sock)->reader, waitset);

	if (status) {
		weft_log_limited(WEFT_LOG_WARNING, "using a posix socket, since no io_uring can be made: %s",
				 strerror(-status));
		sock->ops = &weft_plain_ops;
		return sock->ops->start(sock, waitset);
	}
	status = weft_plain_ops.start(sock, waitset);
	uring_want(sock, WEFT_WATCH_READ);
	return status;
}

static bool uring_holds_input(struct weft_sock *sock)
{
	const struct weft_ring_reader *reader = &uring_of(sock)->reader;

	return reader->ring && (reader->armed || !weft_list_empty(&reader->chunks));
}

static void uring_stop(struct weft_sock *sock)
{
	uring_want(sock, 0);
	if (!uring_holds_input(sock))
		uring_of(sock)->reader.ring = NULL;
	weft_plain_stop(sock);
}

static ssize_t uring_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct weft_ring_reader *reader = &uring_of(sock)->reader;
	ssize_t received = weft_ring_reader_read(reader, iov, count);

	if (received != -ENOBUFS)
		return received;
	received = weft_plain_receive(sock, iov, count);
	if (received < (ssize_t)weft_iov_length(iov, count))
		weft_ring_reader_caught_up(reader);
	return received;
}

static void uring_close(struct weft_sock *sock)
{
	struct weft_ring_reader *reader = &uring_of(sock)->reader;

	weft_plain_stop(sock);
	if (reader->ring)
		weft_ring_reader_leave(reader);
	else
		reader_released(reader);
}

static const struct weft_sock_ops uring_ops = {
	.start = uring_start,
	.stop = uring_stop,
	.want = uring_want,
	.receive = uring_receive,
	.send = weft_plain_send,
	.holds_input = uring_holds_input,
	.close = uring_close,
	.send_zerocopy = weft_zerocopy_send,
	.abandon = weft_zerocopy_abandon,
};

struct weft_kernel_sock *weft_sock_uring(int fd)
{
	struct weft_kernel_sock *kernel = weft_plain_create(fd, sizeof(struct uring_sock));

	if (!kernel)
		return NULL;
	kernel->sock.ops = &uring_ops;
	uring_of(&kernel->sock)->reader =
		(struct weft_ring_reader){ .fd = fd, .ready = reader_ready, .released = reader_released };
	return kernel;
}
