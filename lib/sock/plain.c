/* The kernel's sockets, through readiness and plain system calls. */
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "sock/kernel.h"
#include "util/common.h"

static void plain_ready(struct weft_watch *watch, unsigned events)
{
	struct weft_kernel_sock *kernel = weft_container_of(watch, struct weft_kernel_sock, watch);

	/* If there is a true hang-up as well, the next poll reports it again. */
	if (weft_unlikely(events & WEFT_WATCH_HANGUP) && weft_zerocopy_collect(kernel))
		events = (events & ~(unsigned)WEFT_WATCH_HANGUP) | WEFT_SOCK_ZEROCOPY_DONE;
	kernel->sock.ready(kernel->sock.owner, events);
}

static int plain_start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	struct weft_kernel_sock *kernel = weft_kernel_sock_of(sock);
	int status = weft_waitset_add(waitset, &kernel->watch, WEFT_WATCH_READ);

	if (status == 0)
		kernel->waitset = waitset;
	return status;
}

void weft_plain_stop(struct weft_sock *sock)
{
	struct weft_kernel_sock *kernel = weft_kernel_sock_of(sock);

	if (kernel->waitset)
		weft_waitset_remove(kernel->waitset, &kernel->watch);
	kernel->waitset = NULL;
}

static void plain_want(struct weft_sock *sock, unsigned events)
{
	struct weft_kernel_sock *kernel = weft_kernel_sock_of(sock);

	if (kernel->waitset)
		weft_waitset_change(kernel->waitset, &kernel->watch, events);
}

/* recv and send spare the kernel the copying and checking of a header and a vector. */
ssize_t weft_plain_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	int fd = weft_kernel_sock_of(sock)->watch.fd;
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };
	ssize_t received = count == 1 ? recv(fd, iov->iov_base, iov->iov_len, MSG_DONTWAIT)
				      : recvmsg(fd, &message, MSG_DONTWAIT);

	return received < 0 ? -errno : received;
}

/* They can be read even if the connection is reset meanwhile. */
static size_t plain_count_arrived(struct weft_sock *sock)
{
	int bytes = 0;

	ioctl(weft_kernel_sock_of(sock)->watch.fd, FIONREAD, &bytes);
	return (size_t)bytes;
}

ssize_t weft_plain_send_with(struct weft_sock *sock, const struct iovec *iov, unsigned count, int flags)
{
	int fd = weft_kernel_sock_of(sock)->watch.fd;
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };

	/* The kernel copies piece by piece, and waits out each one's miss in the TLB. These overlap the
	 * waits. */
	for (unsigned i = 1; i < count; i++)
		__builtin_prefetch(iov[i].iov_base);
	flags |= MSG_DONTWAIT | MSG_NOSIGNAL;

	ssize_t sent =
		count == 1 ? send(fd, iov->iov_base, iov->iov_len, flags) : sendmsg(fd, &message, flags);

	if (sent >= 0)
		return sent;
	/* Without room to account for a zero-copy send, the kernel can still take a copy. */
	if (errno == ENOBUFS && (flags & MSG_ZEROCOPY))
		return -ENOBUFS;
	return errno == EAGAIN || errno == ENOBUFS ? 0 : -errno;
}

ssize_t weft_plain_send(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	return weft_plain_send_with(sock, iov, count, 0);
}

void weft_plain_close_descriptor(struct weft_kernel_sock *kernel)
{
	/* Closing over unread bytes sends a reset, which would drop our last words. This discards them. */
	if (!weft_is_taking_over())
		recv(kernel->watch.fd, NULL, INT32_MAX, MSG_DONTWAIT | MSG_TRUNC);
	close(kernel->watch.fd);
}

static void plain_close(struct weft_sock *sock)
{
	weft_plain_stop(sock);
	weft_plain_close_descriptor(weft_kernel_sock_of(sock));
	free(weft_kernel_sock_of(sock));
}

const struct weft_sock_ops weft_plain_ops = {
	.start = plain_start,
	.stop = weft_plain_stop,
	.want = plain_want,
	.receive = weft_plain_receive,
	.send = weft_plain_send,
	.count_arrived = plain_count_arrived,
	.close = plain_close,
	.send_zerocopy = weft_zerocopy_send,
	.abandon = weft_zerocopy_abandon,
};

struct weft_kernel_sock *weft_plain_create(int fd, size_t size)
{
	struct weft_kernel_sock *kernel = weft_calloc_lines(size);

	if (!kernel) {
		close(fd);
		return NULL;
	}
	kernel->sock.ops = &weft_plain_ops;
	kernel->watch = (struct weft_watch){ fd, plain_ready };
	kernel->zerocopy.piece_min = SIZE_MAX;
	return kernel;
}

struct weft_kernel_sock *weft_sock_plain(int fd)
{
	return weft_plain_create(fd, sizeof(struct weft_kernel_sock));
}
