/* A stacked bdev on one reactor, which alone makes these calls. */
#pragma once

#include "bdev/stacked/children.h"
#include "bdev/stacked/stacked.h"

/* One base, as one reactor uses it. */
struct weft_base_channel {
	_Alignas(WEFT_CACHE_LINE) struct weft_bdev_channel *channel;
	uint64_t in_flight; /* of the I/Os that a kind has sent */
	unsigned index;
	void (*drained)(struct weft_base_channel *base); /* set once it has left its slot */
	struct weft_base *base;
	struct weft_msg leave;
};

struct weft_stacked_channel {
	struct weft_base_channel **bases; /* by slot; NULL where that is empty */
	struct weft_stacked *stacked;
	struct weft_reactor *reactor;
	uint32_t block_size;
	bool stopping;
	/* The rest is the framework's. */
	const struct weft_stacked_kind *kind;
	struct weft_list waiting; /* for a child, before the kind has seen them */
	struct weft_msg stop;
	struct weft_bdev_children children;
};

/* For each I/O that was counted in `in_flight`. */
static inline void weft_base_channel_end_io(struct weft_base_channel *base)
{
	if (--base->in_flight == 0 && weft_unlikely(base->drained))
		base->drained(base);
}

/* Any thread. */
struct weft_stacked_channel *weft_stacked_channel(const struct weft_stacked *stacked,
						  const struct weft_reactor *reactor);

/* Gives `io` to the kind's `submit`, once a child is free. A kind that has held one back starts again here.
 */
void weft_stacked_submit(void *channel, struct weft_bdev_io *io);

/*
 * From the kind's `submit` or `returned`: sends a copy of `io` to the base in a slot that is not empty. The
 * first in each call always succeeds. A further one is false if memory is short: try again from `returned`.
 */
bool weft_stacked_forward(struct weft_stacked_channel *channel, struct weft_bdev_io *io, unsigned index);

/* The framework's. False if no child is free, and `io` will be submitted again when one is. */
static inline bool weft_stacked_admit(struct weft_stacked_channel *channel, struct weft_bdev_io *io)
{
	if (weft_bdev_children_available(&channel->children))
		return true;
	weft_list_append(&channel->waiting, &io->link);
	return false;
}

void weft_stacked_resume_waiting(struct weft_stacked_channel *channel);
