/*
 * Block devices, as their users see them. Backends also need bdev/backend.h.
 *
 * Lookup, open, close, delete and statistics need admin context (see reactor/reactor.h). I/O goes through
 * channels: a bdev has one for each I/O reactor from birth, and only that reactor may use it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "reactor/reactor.h"
#include "weft/error.h"
#include "weft/list.h"
#include "weft/memory.h"
#include "weft/uuid.h"

enum {
	WEFT_BDEV_NAME_MAX = 255,
	WEFT_BDEV_STORAGE_MAX = 255,
	WEFT_BDEV_COUNT_MAX = 65536,
	WEFT_BDEV_IOV_MAX = 16,
	WEFT_BDEV_BUFFER_ALIGN = 4096, /* of each vector's buffer, of which it has whole blocks */
	WEFT_BDEV_BLOCK_SIZE_MIN = 512,
	WEFT_BDEV_BLOCK_SIZE_MAX = 65536, /* and a power of two */
};

struct weft_bdev;
struct weft_bdev_channel;

enum weft_bdev_op {
	WEFT_BDEV_READ,
	WEFT_BDEV_WRITE,
	WEFT_BDEV_COMPARE,
	WEFT_BDEV_FLUSH, /* covers the writes completed before it on every channel; lba and blocks are 0 */
	WEFT_BDEV_UNMAP,
	WEFT_BDEV_WRITE_ZEROES,
	WEFT_BDEV_OP_COUNT,
};

enum weft_bdev_io_flags {
	WEFT_BDEV_FUA = 1 << 0,       /* a write is durable when it completes; a read returns durable data */
	WEFT_BDEV_MAY_UNMAP = 1 << 1, /* write zeroes may give the space back */
	/* If shared: writes one block, from one vector, if it holds `expected`; else Compare Failure. */
	WEFT_BDEV_IF_EXPECTED = 1 << 2,
	WEFT_BDEV_IS_CHILD = 1 << 3, /* see bdev/stacked/children.h */
	WEFT_BDEV_IS_LOAN =
		1 << 4, /* its direct access came from a struct weft_bdev_lender, which sets this */
};

enum {
	WEFT_BDEV_MODIFYING_OPS = 1 << WEFT_BDEV_WRITE | 1 << WEFT_BDEV_UNMAP | 1 << WEFT_BDEV_WRITE_ZEROES
};

/* Fixed for the bdev's life, except that it may become read-only. */
struct weft_bdev_info {
	char name[WEFT_BDEV_NAME_MAX + 1];
	const char *product_name;
	struct weft_uuid uuid; /* never zero */
	uint32_t block_size;
	uint32_t physical_block_size;
	uint32_t optimal_io_boundary;  /* in blocks; 0 for none */
	uint32_t advised_unmap_blocks; /* a larger unmap may outlast a host's timeout; 0 if none would */
	int numa_node;
	unsigned depth; /* how many bdevs it may stand on, one below the other */
	unsigned ops;   /* 1 << op for each that it supports */
	bool read_only;
	bool may_be_empty;       /* it may have no blocks at all */
	bool volatile_cache;     /* writes are durable only after a flush or with FUA */
	bool unmap_reads_zeroes; /* unmapped blocks always read as zeroes */
	bool shared;      /* other machines may change it, and WEFT_BDEV_IF_EXPECTED is atomic against them */
	bool is_unlisted; /* only its maker knows of it, so its name is only for the log */
	bool refuses_if_expected; /* though it is shared, so no fused write can be atomic */
	/*
	 * Says in printable ASCII which storage this is, whatever its name. What follows a semicolon is a
	 * detail that not every kernel tells. Empty if only its size tells; NULL if its options settle that
	 * too. States hold these, so the wording never changes.
	 */
	const char *storage;
};

/* Lives inside the caller's request, and belongs to the bdev from submit until `done`. */
struct weft_bdev_io {
	/* Set by the caller: */
	void (*done)(struct weft_bdev_io *io);
	const struct iovec *iov;    /* read, write and compare: exactly `blocks` in all */
	struct weft_region *region; /* that `iov` points into, for backends that use DMA */
	const void *expected;       /* only with WEFT_BDEV_IF_EXPECTED */
	uint64_t lba;
	uint64_t blocks;
	uint8_t iov_count;
	uint8_t op;
	uint8_t flags;
	/* The outcome: an enum weft_nvme_status, with WEFT_NVME_DNR if trying again cannot help. */
	uint16_t status;
	/* The caller may set this later. A backend that has yet to begin the I/O may then end it so. */
	uint16_t cancel_status;
	/* The block layer's and the backend's: */
	struct weft_bdev_channel *channel;
	uint64_t start_ns;
	struct weft_list link;
	uint64_t scratch[8];
};

enum weft_rate {
	WEFT_RATE_IOS,
	WEFT_RATE_MIB,
	WEFT_RATE_READ_MIB,
	WEFT_RATE_WRITE_MIB,
	WEFT_RATES,
};

struct weft_rate_limits {
	uint64_t per_second[WEFT_RATES]; /* 0 for no limit */
};

/* Why something goes. Whatever goes with it goes for the same reason. */
enum weft_removal {
	WEFT_REMOVAL_DELETED,  /* on request, and for good */
	WEFT_REMOVAL_LOST,     /* by itself, so it may come back */
	WEFT_REMOVAL_STOPPING, /* with the process, which changes no configuration */
};

/* A bdev has at most one user at a time, who must close it some time after `removed`. Admin context. */
struct weft_bdev_user {
	const char *description; /* completes "it is in use by ..." */
	/* These two are optional. One with no `removed` closes the bdev before long in any case. */
	void (*resized)(struct weft_bdev_user *user);
	void (*removed)(struct weft_bdev_user *user, enum weft_removal reason);
	/* weft_bdev_is_limited() has changed. NULL if it does not keep to limits: see bdev/limits.h. */
	void (*limited)(struct weft_bdev_user *user);
};

struct weft_bdev_op_stats {
	uint64_t ops; /* that succeeded, as for the next four */
	uint64_t bytes;
	uint64_t latency_ns;
	uint64_t min_latency_ns; /* 0 if there were none */
	uint64_t max_latency_ns;
	uint64_t errors;
};

struct weft_bdev_stats {
	struct weft_bdev_op_stats op[WEFT_BDEV_OP_COUNT];
	uint64_t media_errors;   /* failures that were the medium's fault, not the command's */
	uint64_t worker_retries; /* I/Os that the kernel handed back, and a worker did again */
};

enum weft_bdev_stats_part {
	WEFT_BDEV_STATS_SUMS = 1 << 0,
	WEFT_BDEV_STATS_EXTREMES = 1 << 1,
	WEFT_BDEV_STATS_ERRORS = 1 << 2,
};

/* By name, alias or UUID; NULL if there is none. */
struct weft_bdev *weft_bdev_find(const char *name);

/* In order of creation, starting from NULL. */
struct weft_bdev *weft_bdev_next(const struct weft_bdev *previous);

/* These three are for any thread while the bdev is open. */
const struct weft_bdev_info *weft_bdev_get_info(const struct weft_bdev *bdev);
uint64_t weft_bdev_num_blocks(const struct weft_bdev *bdev);
uint64_t weft_bdev_size_bytes(const struct weft_bdev *bdev);

/* Each that it stands on directly. False if it is not of a kind that has bases. */
bool weft_bdev_visit_bases(struct weft_bdev *bdev, void (*visit)(struct weft_bdev *base, void *arg),
			   void *arg);

/* Its second name, or NULL. */
const char *weft_bdev_alias(const struct weft_bdev *bdev);

int weft_bdev_open(struct weft_bdev *bdev, struct weft_bdev_user *user, struct weft_error *error);
bool weft_bdev_is_open(const struct weft_bdev *bdev);

/* -EBUSY if it is, naming the user. */
int weft_bdev_check_unused(const struct weft_bdev *bdev, struct weft_error *error);

/* Whether a bdev of this name has been removed, and has yet to close its storage. */
bool weft_bdev_is_leaving(const char *name);

/* Compares two values of `storage`. Their details count only if both have one. Any thread. */
bool weft_bdev_is_same_storage(const char *a, const char *b);

/* Its storage is then not the disk, even if it looks whole again. */
bool weft_bdev_has_lost_data(const struct weft_bdev *bdev);

/* From then on, a user that does not keep to limits can open neither it nor a bdev that stands on it. */
int weft_bdev_set_limits(struct weft_bdev *bdev, const struct weft_rate_limits *limits,
			 struct weft_error *error);
const struct weft_rate_limits *weft_bdev_get_limits(const struct weft_bdev *bdev);

/* The user has no I/O and no direct access outstanding. */
void weft_bdev_close(struct weft_bdev *bdev);

/*
 * Frees the name, tells the user, and waits (see weft_admin_wait) until the backend has flushed and let go.
 * -ETIMEDOUT: I/O is stuck, and the deletion will finish by itself. -EIO: deleted, but the flush failed.
 */
int weft_bdev_delete(struct weft_bdev *bdev, uint64_t timeout_ms, struct weft_error *error);

/* Deletes every bdev in that way. On -ETIMEDOUT the reactors must be left running. */
int weft_bdevs_stop(uint64_t timeout_ms, struct weft_error *error);

/* Since the last reset. `reactor` picks one channel; NULL sums them. */
struct weft_bdev_stats weft_bdev_get_stats(const struct weft_bdev *bdev, const struct weft_reactor *reactor);
void weft_bdev_reset_stats(struct weft_bdev *bdev, unsigned parts);

/* The sums and error counts since the bdev was created, whatever has been reset. */
struct weft_bdev_stats weft_bdev_get_totals(const struct weft_bdev *bdev);

struct weft_bdev_channel *weft_bdev_channel(struct weft_bdev *bdev, const struct weft_reactor *reactor);

/* That of its bdev. */
const struct weft_bdev_info *weft_bdev_channel_info(const struct weft_bdev_channel *channel);

/* Cannot fail: a full backend queues. `done` runs exactly once, on this reactor, never inside this call. */
void weft_bdev_submit(struct weft_bdev_channel *channel, struct weft_bdev_io *io);

/*
 * A backend that is memory gives direct access to it, so that data needs no buffer on its way. `io` has op
 * (read or write), flags, lba and blocks set. Returns the data's address and its region, or NULL if the
 * caller must submit instead. The memory is valid for this turn, and a concurrent write changes it. Once the
 * data has moved, weft_bdev_direct_done() counts the operation; if it never does, no call is needed.
 */
void *weft_bdev_direct_access(struct weft_bdev_channel *channel, struct weft_bdev_io *io,
			      struct weft_region **region);
void weft_bdev_direct_done(struct weft_bdev_io *io);

/* The first, in the same turn, keeps that memory valid until the second. */
void weft_bdev_direct_keep(struct weft_bdev_io *io);
void weft_bdev_direct_release(struct weft_bdev_io *io);

/* Whether the bdev is waiting for that. */
bool weft_bdev_direct_is_awaited(const struct weft_bdev_io *io);
