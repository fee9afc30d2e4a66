/*
 * A waitset's io_uring, which receives for its sockets into buffers that they share. It drives the waitset,
 * so a turn that finds nothing makes no system call. Every call belongs to the waitset's thread.
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "weft/list.h"
#include "weft/waitset.h"

struct weft_sock_ring;

/* One socket's receiving. */
struct weft_ring_reader {
	/* Set by the owner: */
	int fd;
	void (*ready)(struct weft_ring_reader *reader); /* level-triggered */
	void (*released)(struct weft_ring_reader *reader);

	struct weft_sock_ring *ring;
	struct weft_list chunks; /* received and not yet read */
	struct weft_list ready_link, unsettled_link;
	bool wanted, leaving;
	bool armed, cancelled; /* its request in the kernel */
	bool direct;           /* the buffers ran out, so the owner reads for itself until it has caught up */
	bool ended;
	int status; /* with `ended`: 0, or a negative errno */
};

/* 0 if this process can have such a ring, and otherwise a negative errno. Any thread. */
int weft_sock_ring_probe(void);

/* Makes the waitset's ring if it has none, and begins to receive. */
int weft_ring_reader_start(struct weft_ring_reader *reader, struct weft_waitset *waitset);
void weft_ring_reader_want(struct weft_ring_reader *reader, bool wanted);

/* As a socket's `receive`, or -ENOBUFS: then receive from the descriptor, and say when it is empty. */
ssize_t weft_ring_reader_read(struct weft_ring_reader *reader, const struct iovec *iov, unsigned count);
void weft_ring_reader_caught_up(struct weft_ring_reader *reader);

/* `released` runs later, once the kernel has let go. Until then the descriptor must stay open. */
void weft_ring_reader_leave(struct weft_ring_reader *reader);
