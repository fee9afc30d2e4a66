/* Making TCP connections. */
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sock/kernel.h"

static int tune(int fd)
{
	const struct linger drop_unsent = { .l_onoff = 1, .l_linger = 0 };
	const int on = 1;

	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &drop_unsent, sizeof(drop_unsent)))
		return -errno;
	return 0;
}

static int bind_source(int fd, const struct weft_address *source, struct weft_error *error)
{
	if (bind(fd, &source->ip.any, weft_address_ip_size(source)) == 0)
		return 0;

	int status = -errno;

	return weft_fail(error, status, "cannot connect from %s: %s%s", weft_address_format(source).full,
			 strerror(-status),
			 status == -EADDRNOTAVAIL ? "; no interface has that address (see `ip address`)"
						  : "");
}

static int cannot_connect(int status, struct weft_error *error)
{
	return weft_fail(error, status, "cannot connect: %s", strerror(-status));
}

static int begin(int fd, const struct weft_address *address, const struct weft_address *source,
		 struct weft_address *local, struct weft_error *error)
{
	socklen_t local_size = sizeof(local->ip);
	int status = tune(fd);

	if (status)
		return cannot_connect(status, error);
	if (source->ip.any.sa_family && bind_source(fd, source, error))
		return error->code;
	if ((connect(fd, &address->ip.any, weft_address_ip_size(address)) && errno != EINPROGRESS) ||
	    getsockname(fd, &local->ip.any, &local_size))
		return cannot_connect(-errno, error);
	return 0;
}

struct weft_sock *weft_sock_connect(const struct weft_address *address, const struct weft_address *source,
				    struct weft_error *error)
{
	struct weft_address local = { .trtype = WEFT_TRTYPE_TCP };
	int fd = socket(address->ip.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0) {
		cannot_connect(-errno, error);
		return NULL;
	}
	if (begin(fd, address, source, &local, error)) {
		close(fd);
		return NULL;
	}

	struct weft_kernel_sock *kernel = weft_sock_plain(fd);

	if (!kernel) {
		cannot_connect(-ENOMEM, error);
		return NULL;
	}
	kernel->sock.local = local;
	kernel->sock.peer = *address;
	return &kernel->sock;
}
