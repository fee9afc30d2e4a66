/*
 * A store on one reactor. Reads, and writes to blocks that the volume has to itself, go from here straight to
 * the base. The lane lists them while they are in flight, so that a *fence* can wait for those that may have
 * seen an older map.
 */
#pragma once

#include "bdev/backend.h"
#include "bdev/stacked/children.h"
#include "bdev/volume/layer.h"

struct weft_lane {
	_Alignas(WEFT_CACHE_LINE) struct weft_store *store;
	struct weft_bdev_channel *base;
	struct weft_list in_flight;
	struct weft_list fences;
	struct weft_reactor *reactor;
	struct weft_bdev_children children;
};

/* What the block layer keeps for a volume on each reactor. */
struct weft_volume_channel {
	struct weft_lane *lane;
	struct weft_volume *volume;
};

static inline struct weft_volume *weft_bdev_io_volume(const struct weft_bdev_io *io)
{
	return ((const struct weft_volume_channel *)weft_bdev_io_channel(io))->volume;
}

struct weft_fence {
	struct weft_msg msg;
	struct weft_list link;
	struct weft_store *store;
	const struct weft_layer *written;
	bool covers_outside;
	uint64_t version;
	unsigned lane, awaited;
	void (*passed)(struct weft_fence *fence);
};

void weft_lane_init(struct weft_lane *lane, struct weft_store *store, struct weft_reactor *reactor);

/* A backend's calls, for a struct weft_volume_channel. */
void weft_lane_submit(void *channel, struct weft_bdev_io *io);
void weft_lane_offer_direct(const struct weft_volume_channel *channel, struct weft_bdev_direct direct[2]);

/* For a read of a host's, on its own reactor, once what it must see is durable. */
void weft_lane_read_on(struct weft_bdev_io *io);

/*
 * These surround any other use of an outside parent, which begins in the turn that found it. Fences wait for
 * that as for a read. `version` is the store's from before the lookup. Only the scratch space of `io` is
 * used.
 */
void weft_lane_enter_outside(struct weft_lane *lane, struct weft_bdev_io *io, uint64_t version);
void weft_lane_leave_outside(struct weft_bdev_io *io);

/*
 * Home. Reads whole sectors as they show through a layer. `io` has its vector, region and `done`. False if it
 * is over already, with its status set, and `done` does not run.
 */
bool weft_lane_read_layer(struct weft_store *store, struct weft_layer *layer, struct weft_bdev_io *io,
			  uint64_t offset_bytes);

/*
 * Home. `passed` runs there later, when every reactor has begun a new turn, and I/O that began before the
 * call has ended: the writes to one layer, all I/O in the base, or that in outside parents too.
 */
void weft_fence_writes(struct weft_fence *fence, struct weft_store *store, const struct weft_layer *layer,
		       void (*passed)(struct weft_fence *fence));
void weft_fence_base(struct weft_fence *fence, struct weft_store *store,
		     void (*passed)(struct weft_fence *fence));
void weft_fence_all(struct weft_fence *fence, struct weft_store *store,
		    void (*passed)(struct weft_fence *fence));
