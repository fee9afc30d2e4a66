/* What a transport gives the host library's core, and what it may use of the core. */
#pragma once

#include <pthread.h>

#include "weft/host.h"

enum {
	WEFT_HOST_ADMIN_DEPTH = 31,
	WEFT_HOST_TRACKER_BITS = 12, /* of a command ID; the rest is a generation */
};

/* One command on the wire: all of an I/O, or a part of it. */
struct weft_host_tracker {
	struct weft_host_io *io; /* NULL while it is free */
	uint32_t offset, length; /* within the I/O's data */
	uint16_t cid;
	uint16_t next_free;
	uint64_t seen_ns;
};

/* A transport embeds it in its own queue pair. */
struct weft_host_qpair {
	const struct weft_host_transport *transport;
	struct weft_host_tracker *trackers;
	uint16_t depth; /* trackers; the queue has one entry more */
	uint16_t in_flight;
	uint16_t first_free;
	uint16_t qid;
	bool failed, watched;
	struct weft_list waiting; /* I/Os with commands still to issue */
	struct weft_list refused; /* I/Os that are done without having been issued */
	uint32_t transfer_max_bytes;
	struct weft_host_ctrlr *ctrlr;
	void (*ready)(void *arg); /* the transport calls it from its watch */
	void *ready_arg;
	struct weft_error failure;
};

struct weft_host_transport {
	/* These may block, and heed weft_host_keep_waiting(). The first two are optional. */
	int (*open)(struct weft_host_ctrlr *ctrlr,
		    struct weft_error *error); /* may set `state` and `numa_node` */
	void (*close)(struct weft_host_ctrlr *ctrlr);

	/*
	 * Makes a queue pair, zeroed but for the transport's part, that is ready for commands. The core fills
	 * in the rest, and on fabrics then sends Connect. On PCIe, the admin queue is made while the
	 * controller is disabled, and the others through weft_host_admin().
	 */
	struct weft_host_qpair *(*connect)(struct weft_host_ctrlr *ctrlr, uint16_t qid,
					   const struct weft_host_qpair_opts *opts, struct weft_error *error);
	/*
	 * Ends the device's access to the memory of its commands, whether or not the controller has failed.
	 */
	int (*quiesce)(struct weft_host_qpair *qpair, struct weft_error *error);
	void (*free)(struct weft_host_qpair *qpair);

	/* PCIe only: fabrics leave these NULL, and the core uses property commands. `size` is 4 or 8. */
	int (*read_register)(struct weft_host_ctrlr *ctrlr, uint32_t offset, unsigned size, uint64_t *value,
			     struct weft_error *error);
	int (*write_register)(struct weft_host_ctrlr *ctrlr, uint32_t offset, uint32_t value,
			      struct weft_error *error);
	/* Optional, at each weft_host_tend(): events that do not come as completions, or a negative errno. */
	int (*check)(struct weft_host_ctrlr *ctrlr, struct weft_error *error);

	/* The rest are the owner's, and are not called once the queue pair has failed, but for unwatch. */

	/*
	 * Optional: how many of these bytes one command can carry. 0 if none, as when the device cannot reach
	 * the region, which fails the I/O.
	 */
	uint32_t (*span)(const struct weft_host_qpair *qpair, const struct weft_host_io *io, uint32_t offset,
			 uint32_t length);
	/* Queues the command, describing the tracker's data in it. Use weft_host_tracker_command() to fill
	 * it. */
	void (*submit)(struct weft_host_qpair *qpair, const struct weft_host_tracker *tracker);
	void (*flush)(struct weft_host_qpair *qpair);
	bool (*poll)(struct weft_host_qpair *qpair); /* a bounded amount; calls weft_host_complete() */
	bool (*arm)(struct weft_host_qpair *qpair);
	int (*watch)(struct weft_host_qpair *qpair, struct weft_waitset *waitset);
	void (*unwatch)(struct weft_host_qpair *qpair);
};

extern const struct weft_host_transport weft_host_pcie_transport, weft_host_tcp_transport,
	weft_host_rdma_transport;

struct weft_host_ctrlr {
	/*
	 * For transports. `info.id` is zero until the controller has been identified, before any I/O queue.
	 */
	const struct weft_host_transport *transport;
	void *state;
	struct weft_host_opts opts;  /* with the defaults filled in, and without the secrets */
	struct weft_secret *secrets; /* by role, in the vault */
	struct weft_host_ctrlr_info info;
	atomic_bool failed;
	uint8_t psk_form; /* the enum weft_psk_form that the target took */
	bool shutdown_begun;

	/* The core's. */
	pthread_mutex_t admin_mutex; /* the admin queue and what follows; held for a whole admin command */
	struct weft_host_qpair *admin;
	struct weft_region *admin_region;
	struct weft_host_io admin_io, event_io, keep_alive_io;
	struct iovec admin_iov;
	bool event_busy, keep_alive_busy, opened, enabled, follows_discovery;
	uint64_t keep_alive_sent_ns;
	unsigned events;
	uint16_t cntlid, last_transaction;
	uint32_t granted_queues;

	pthread_mutex_t mutex; /* what follows; never held while waiting */
	struct weft_error failure;
	uint8_t *qid_taken;
	uint16_t last_qid;
};

/* As weft_host_attach(), with `state` preset: the seam through which tests supply a software controller. */
struct weft_host_ctrlr *weft_host_attach_with(const struct weft_host_transport *transport, void *state,
					      const struct weft_host_trid *trid,
					      const struct weft_host_opts *opts, struct weft_error *error);

/* The tracker's command, with its ID and its share of the blocks, and a zeroed data pointer. */
static inline void weft_host_tracker_command(const struct weft_host_tracker *tracker,
					     struct weft_nvme_cmd *cmd)
{
	const struct weft_host_io *io = tracker->io;

	*cmd = io->cmd;
	cmd->cid = tracker->cid;
	cmd->sgl = (struct weft_nvme_sgl){ 0 };
	if (io->ns) {
		uint64_t lba =
			(cmd->cdw10 | (uint64_t)cmd->cdw11 << 32) + (tracker->offset >> io->ns->block_shift);

		cmd->cdw10 = (uint32_t)lba;
		cmd->cdw11 = (uint32_t)(lba >> 32);
		cmd->cdw12 = (cmd->cdw12 & ~(uint32_t)WEFT_NVME_RW_NLB_MASK) |
			     ((tracker->length >> io->ns->block_shift) - 1);
	}
}

static inline uint16_t weft_host_tracker_index(uint16_t cid)
{
	return cid & ((1 << WEFT_HOST_TRACKER_BITS) - 1);
}

/* NULL if no command with that ID is in flight. */
static inline struct weft_host_tracker *weft_host_find_tracker(const struct weft_host_qpair *qpair,
							       uint16_t cid)
{
	uint16_t index = weft_host_tracker_index(cid);

	return index < qpair->depth && qpair->trackers[index].io && qpair->trackers[index].cid == cid
		       ? &qpair->trackers[index]
		       : NULL;
}

/* The transport is done with the tracker, which may be submitted again before this returns. */
void weft_host_complete(struct weft_host_qpair *qpair, struct weft_host_tracker *tracker, uint16_t status,
			uint64_t result);

/* For a broken connection, or a controller that answers nonsense. The first reason is kept. */
void weft_host_qpair_fail(struct weft_host_qpair *qpair, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

uint64_t weft_host_deadline_ns(uint32_t timeout_ms);

/* 0, or else -ETIMEDOUT or -ECANCELED, with an `error` that says that we gave up waiting for `what`. */
int weft_host_keep_waiting(const struct weft_host_ctrlr *ctrlr, uint64_t deadline_ns, const char *what,
			   struct weft_error *error);
