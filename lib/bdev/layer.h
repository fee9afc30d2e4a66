/* The block layer's insides. Backends do not see this. */
#pragma once

#include <stdatomic.h>

#include "bdev/backend.h"
#include "bdev/observer.h"
#include "reactor/worker.h"
#include "util/common.h"
#include "util/counter.h"

/* Only the channel's reactor writes these, except that a reset overwrites the extremes. */
struct weft_bdev_op_counters {
	struct weft_counter ops, bytes, latency_ns, errors;
	struct weft_counter min_latency_ns; /* UINT64_MAX if there were none */
	struct weft_counter max_latency_ns;
};

struct weft_bdev_channel {
	/* Copies of the bdev's, so that an I/O touches nothing but its channel. */
	struct weft_counter num_blocks;
	uint32_t block_size;
	unsigned allowed_ops;
	void (*submit)(void *channel, struct weft_bdev_io *io);

	struct weft_reactor *reactor;
	struct weft_bdev_direct direct[2];
	struct weft_bdev_op_counters counters[WEFT_BDEV_OP_COUNT];
	struct weft_counter media_errors, worker_retries;
	struct weft_counter begun, ended; /* of what was submitted */
	struct weft_list completed;
	struct weft_task deliver;

	struct weft_bdev *bdev;
	unsigned withheld_ops; /* see early_write.c */
	struct weft_msg teardown;
	struct weft_bdev_stats at_reset; /* admin context */

	_Alignas(WEFT_CACHE_LINE) char backend_state[];
};

struct weft_bdev {
	struct weft_bdev_info info;
	char uuid_text[WEFT_UUID_TEXT_SIZE];
	char alias[WEFT_BDEV_NAME_MAX + 1]; /* empty for none */
	struct weft_counter num_blocks;
	const struct weft_bdev_backend *backend;
	void *disk;

	struct weft_list link; /* in the registry, until it is removed */
	struct weft_bdev_user *user;
	struct weft_rate_limits limits;
	_Atomic(struct weft_rate_limiter *) limiter; /* I/O reactors read these two */
	atomic_bool is_limited;
	_Atomic uint64_t last_cache_loss;
	unsigned holds;                                /* the registry has one, and so has the user */
	uint64_t ended_at_last_look, inherited_blocks; /* for handover.c */

	struct weft_list leaving_link; /* from its removal until it is freed */
	enum weft_removal removal;
	bool has_told_backend; /* of that */
	unsigned open_channels;
	struct weft_work_queue close_work;
	struct weft_job close_job;
	struct weft_error close_error;

	struct weft_bdev_channel *channels[];
};

/* NULL if there is no memory. Release it with free(). */
struct weft_bdev_channel *weft_bdev_channel_create(struct weft_bdev *bdev, struct weft_reactor *reactor);

void weft_bdev_reset_extremes(struct weft_bdev_channel *channel);

/* For a new channel; and on its reactor, for an op that was withheld: false if it must still fail. */
void weft_bdev_withhold_writes(struct weft_bdev_channel *channel);
bool weft_bdev_allow_writes(struct weft_bdev_channel *channel);

/* Each that has not been removed, unlisted ones too. */
void weft_bdevs_visit(void (*visit)(struct weft_bdev *bdev, void *arg), void *arg);

/* Of those that have been removed and not yet freed, or NULL. */
const struct weft_bdev *weft_bdev_first_leaving(void);

/* Takes it out of the registry. False if that has been done already. */
bool weft_bdev_unlist(struct weft_bdev *bdev, enum weft_removal reason);

/* -ENODEV if it has been taken out. */
int weft_bdev_check_listed(const struct weft_bdev *bdev, struct weft_error *error);

/* When its user has let go. */
void weft_bdev_check_deserted(struct weft_bdev *bdev);

/* The most recently created, or NULL. */
struct weft_bdev *weft_bdev_newest(void);

/* Leaves `disk` alone. */
void weft_bdev_free(struct weft_bdev *bdev);
