/* A controller, with a thread that keeps it alive however long its user is busy. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "weft/host.h"

struct attachment {
	struct weft_host_ctrlr *ctrlr;
	const struct weft_host_ctrlr_info *info;
	struct weft_list link; /* the user's */
	pthread_t thread;
	sem_t closing;
	atomic_bool failed;
	struct weft_error failure;
};

struct attachment *attachment_open(const struct weft_host_trid *trid, const struct weft_host_opts *opts,
				   struct weft_error *error);

/* It has no queue pairs left. */
void attachment_close(struct attachment *attachment);

/* Why I/O on one of its queue pairs cannot go on, or NULL. For the queue pair's owner. */
static inline const struct weft_error *attachment_failure(const struct attachment *attachment,
							  const struct weft_host_qpair *qpair)
{
	return atomic_load(&attachment->failed) ? &attachment->failure : weft_host_qpair_failure(qpair);
}
