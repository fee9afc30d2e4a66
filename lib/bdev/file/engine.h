/* The kernel's two ways to run reads and writes asynchronously. An engine holds no policy: see ring.c. */
#pragma once

#include "bdev/file/ring.h"

struct weft_file_event {
	struct weft_bdev_io *io;
	long result; /* bytes or -errno */
};

enum {
	WEFT_FILE_EVENTS_PER_POLL = 64
};

/* `context` is the engine's own, one for each reactor. Only `open` and `close` may block. */
struct weft_file_engine_ops {
	/*
	 * For up to `slots` I/Os at a time. NULL on failure. A completion makes `*wakeup_fd` readable. The
	 * engine sets that if it is -1; libaio's can also be lent an eventfd there.
	 */
	void *(*open)(unsigned slots, int *wakeup_fd, struct weft_error *error);
	void (*close)(void *context);
	/* In one system call, starts as many of `ios` as it returns; or -errno, for the first of them. */
	int (*submit)(void *context, struct weft_bdev_io *const *ios, unsigned count);
	unsigned (*reap)(void *context, struct weft_file_event events[WEFT_FILE_EVENTS_PER_POLL]);
	/* Optional: for a descriptor that stays readable after its completions have been reaped. */
	void (*clear_wakeup)(void *context);
};

extern const struct weft_file_engine_ops weft_file_aio_ops, weft_file_uring_ops;

/* In the scratch space of an I/O that is in a ring. */
struct weft_file_submission {
	struct weft_file_queue *queue;
	uint64_t offset;
	int fd;
	int rw_flags; /* as for preadv2() */
	int refusal;
};

static inline struct weft_file_submission *weft_file_submission_of(struct weft_bdev_io *io)
{
	return (struct weft_file_submission *)io->scratch;
}
