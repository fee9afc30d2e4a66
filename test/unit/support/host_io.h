/* For tests of the host library. */
#pragma once

#include "weft/host.h"

struct host_io {
	struct weft_host_io io;
	struct iovec iov[WEFT_HOST_IOV_MAX];
	unsigned completions;
};

/* A read or write of one piece. For more, set `iov` and `io.length` afterwards. */
void host_io_prepare(struct host_io *io, const struct weft_host_ns *ns, uint8_t opcode, uint64_t lba,
		     void *data, uint32_t length);

/* Polls until the I/O is done, and then returns true, or until the queue pair has failed. */
bool host_io_wait(struct weft_host_qpair *qpair, const struct host_io *io);

/* Returns how many I/Os it gave back. */
unsigned host_qpair_destroy(struct weft_host_qpair *qpair);

/* Tends the controller until it has an event or has failed, and returns that. */
int host_tend_until_news(struct weft_host_ctrlr *ctrlr, struct weft_error *error);

/* Bytes that differ from place to place, and from seed to seed. */
void host_fill(void *data, size_t size, unsigned seed);

/* Whether the error has that code and those words. If not, it is printed. */
bool host_error_is(const struct weft_error *error, int code, const char *words);
