/* One connection of a path, from attach to detach, with its queues. For its thread: every call blocks. */
#pragma once

#include "bdev/nvme/command.h"
#include "bdev/nvme/ctrlr.h"

struct weft_nvme_link {
	struct weft_nvme_path *path;
	struct weft_host_ctrlr *host;
	struct weft_nvme_resources resources;
	uint64_t quiesce_ns;
	struct weft_nvme_queue *queues[]; /* by reactor */
};

/* Without the secrets. This one does not block. */
struct weft_host_opts weft_nvme_host_opts(const struct weft_nvme_path_opts *opts, const atomic_bool *cancel);

/* Whether that many are enough for this process. */
int weft_nvme_check_queues(const struct weft_host_trid *trid, uint32_t io_queues, struct weft_error *error);

/* The reactors do not know of it yet. */
struct weft_nvme_link *weft_nvme_link_open(struct weft_nvme_path *path, struct weft_error *error);

void weft_nvme_link_install(struct weft_nvme_link *link);

/* Sends no more I/O, and gives what is out a few seconds. Fills `reason` if that was not enough. */
void weft_nvme_link_drain(struct weft_nvme_link *link, struct weft_error *reason);

/*
 * Frees it, and has its unfinished I/O retried. The controller is shut down in order if `reason` has no
 * code and no queue has failed; a queue's failure becomes the reason.
 */
void weft_nvme_link_close(struct weft_nvme_link *link, struct weft_error *reason);

/* For any control thread, before the process exits. It has no I/O. Fails as weft_host_give_up() does. */
int weft_nvme_link_give_up(struct weft_nvme_link *link, struct weft_error *error);
