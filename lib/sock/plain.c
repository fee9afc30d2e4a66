/* The kernel's sockets, through readiness and plain system calls. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sock/sock.h"
#include "weft/list.h"

struct plain_sock {
	struct weft_sock sock;
	struct weft_watch watch;
	struct weft_waitset *waitset;
};

static struct plain_sock *plain_of(struct weft_sock *sock)
{
	return weft_container_of(sock, struct plain_sock, sock);
}

static void plain_ready(struct weft_watch *watch, unsigned events)
{
	struct weft_sock *sock = &weft_container_of(watch, struct plain_sock, watch)->sock;

	sock->ready(sock->owner, events);
}

static int plain_start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	struct plain_sock *plain = plain_of(sock);
	int status = weft_waitset_add(waitset, &plain->watch, WEFT_WATCH_READ);

	if (status == 0)
		plain->waitset = waitset;
	return status;
}

static void plain_stop(struct weft_sock *sock)
{
	struct plain_sock *plain = plain_of(sock);

	if (plain->waitset)
		weft_waitset_remove(plain->waitset, &plain->watch);
	plain->waitset = NULL;
}

static void plain_want(struct weft_sock *sock, unsigned events)
{
	struct plain_sock *plain = plain_of(sock);

	if (plain->waitset)
		weft_waitset_change(plain->waitset, &plain->watch, events);
}

static ssize_t plain_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };
	ssize_t received = recvmsg(plain_of(sock)->watch.fd, &message, MSG_DONTWAIT);

	return received < 0 ? -errno : received;
}

static ssize_t plain_send(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };
	ssize_t sent = sendmsg(plain_of(sock)->watch.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	return errno == EAGAIN || errno == ENOBUFS ? 0 : -errno;
}

static void plain_close(struct weft_sock *sock)
{
	struct plain_sock *plain = plain_of(sock);

	plain_stop(sock);
	/* Closing over unread bytes sends a reset, which would drop our last words. This discards them. */
	recv(plain->watch.fd, NULL, INT32_MAX, MSG_DONTWAIT | MSG_TRUNC);
	close(plain->watch.fd);
	free(plain);
}

static const struct weft_sock_ops plain_ops = {
	.start = plain_start,
	.stop = plain_stop,
	.want = plain_want,
	.receive = plain_receive,
	.send = plain_send,
	.close = plain_close,
};

struct weft_sock *weft_sock_plain(int fd)
{
	struct plain_sock *plain = calloc(1, sizeof(*plain));

	if (!plain) {
		close(fd);
		return NULL;
	}
	plain->sock.ops = &plain_ops;
	plain->watch = (struct weft_watch){ fd, plain_ready };
	return &plain->sock;
}
