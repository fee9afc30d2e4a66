/*
 * Byte streams. The NVMe/TCP code sees only this, so the kernel's plain sockets can give way to io_uring, TLS
 * or a user-space stack. No call blocks. From `start` on, a socket belongs to the waitset's thread.
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "weft/address.h"
#include "weft/waitset.h"

struct weft_sock;

enum {
	/* Below this, pinning the pages and hearing of them again costs more than copying them. */
	WEFT_SOCK_ZEROCOPY_MIN = 32 << 10,
	/* An event for `ready`, beside the waitset's: `zerocopy_done` has gone up. */
	WEFT_SOCK_ZEROCOPY_DONE = 1 << 8,
};

struct weft_sock_ops {
	/* Asks for WEFT_WATCH_READ, to begin with. */
	int (*start)(struct weft_sock *sock, struct weft_waitset *waitset);
	/* Leaves the waitset. Unless it `holds_input`, it may then be started on another. */
	void (*stop)(struct weft_sock *sock);
	/* Chooses the events that `ready` hears of. A hang-up is always one of them. */
	void (*want)(struct weft_sock *sock, unsigned events);
	/*
	 * Bytes received, 0 at the end of the stream, or a negative errno: -EAGAIN if there are none yet. TLS
	 * reports only bytes that it has checked, but may scribble on the vector beyond them, so never hand
	 * it memory whose old contents matter, such as a RAM disk's.
	 */
	ssize_t (*receive)(struct weft_sock *sock, const struct iovec *iov, unsigned count);
	/* Bytes that the stream is done with, or a negative errno. The caller offers the rest again,
	 * unchanged. */
	ssize_t (*send)(struct weft_sock *sock, const struct iovec *iov, unsigned count);
	/* Optional. Bytes that the next `receive` is sure to bring, if it has room for them. */
	size_t (*count_arrived)(struct weft_sock *sock);
	/* Optional. Whether it has, or may yet get, bytes that only this waitset's thread can receive. */
	bool (*holds_input)(struct weft_sock *sock);
	/* Frees the socket. What was sent still goes out. */
	void (*close)(struct weft_sock *sock);

	/*
	 * Optional, and then with `abandon`. As `send`, but pieces of WEFT_SOCK_ZEROCOPY_MIN bytes or more
	 * may go without a copy. If any do, `zerocopy_sent` goes up, and their memory is the stream's until
	 * `zerocopy_done` has reached that count. The socket must not be closed before then.
	 */
	ssize_t (*send_zerocopy)(struct weft_sock *sock, const struct iovec *iov, unsigned count);
	/* Stops the socket and drops what has yet to leave. Call it until it says that every zero-copy send
	 * is done. */
	bool (*abandon)(struct weft_sock *sock);
};

struct weft_sock {
	const struct weft_sock_ops *ops;
	struct weft_address local, peer;
	/* The owner's. Level-triggered. */
	void (*ready)(void *owner, unsigned events);
	void *owner;
	const char *fault; /* after a failure whose errno says too little: a clause about the peer, "it" */
	uint32_t zerocopy_sent, zerocopy_done; /* sequence numbers of zero-copy sends; they wrap round */
};

static inline bool weft_sock_zerocopy_is_done(const struct weft_sock *sock, uint32_t sequence)
{
	return (int32_t)(sock->zerocopy_done - sequence) >= 0;
}

struct weft_sock_opts {
	uint32_t priority;
	uint32_t ack_timeout_ms;
	bool for_tls; /* posix streams, whatever kind is chosen: a handshake moves between threads */
};

/* A listening descriptor, or a negative errno. */
int weft_sock_listen(const struct weft_address *address, const struct weft_sock_opts *opts,
		     struct weft_error *error);

/* -EAGAIN if nobody waits. -EMFILE when descriptors run low, leaving some for the rest of the program. */
int weft_sock_accept(int listener, const struct weft_sock_opts *opts, struct weft_sock **sock);

/* These two take a stream that was accepted `for_tls`. This is as `receive`, but leaves the byte there. */
ssize_t weft_sock_peek(struct weft_sock *sock, uint8_t *byte);

/* For a stopped one that turns out to be in the clear: makes it the chosen kind. NULL if that closed it. */
struct weft_sock *weft_sock_without_tls(struct weft_sock *sock);

/*
 * Begins to connect, from `source` if that has a family. Until it is done the socket takes no bytes, and if
 * it fails, sending says why. Closing this kind drops whatever has yet to leave, which must not arrive late.
 */
struct weft_sock *weft_sock_connect(const struct weft_address *address, const struct weft_address *source,
				    struct weft_error *error);
