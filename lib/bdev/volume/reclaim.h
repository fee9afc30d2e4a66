/*
 * Space and memory that a store no longer uses. Both wait for a *barrier*: a fence, so that no reactor still
 * has them, and a seal, so that no power cut brings back a map that has them. Space is then cleared, and is
 * free to take. Home only.
 */
#pragma once

#include "bdev/volume/lane.h"
#include "bdev/volume/log.h"
#include "bdev/volume/lookup.h"

enum {
	WEFT_CLEARS_AT_ONCE = 8,
	WEFT_FEW_EXTENTS = 1024, /* that can be given back when there is no memory */
};

struct weft_freed_extent {
	uint32_t first, count;
	enum weft_clear_method method;
};

struct weft_reclaim_batch {
	struct weft_freed_extent *extents; /* `few`, until there are more */
	struct weft_freed_extent few[WEFT_FEW_EXTENTS];
	size_t extent_count, extent_capacity;
	struct weft_table *tables;
	struct weft_view *views;
	struct weft_list layers;
	size_t object_count;
	struct weft_list waiters;
};

struct weft_clear {
	struct weft_bdev_io io;
	struct weft_store *store;
	uint32_t first, count; /* no chunks while it is idle */
};

struct weft_reclaim {
	struct weft_reclaim_batch batches[2], *filling, *passing;
	enum {
		WEFT_RECLAIM_IDLE,
		WEFT_RECLAIM_BARRIER,
		WEFT_RECLAIM_FREEING,
	} step;
	struct weft_fence fence;
	struct weft_waiter seal;
	bool is_fencing, is_sealing, is_sealed;
	size_t next_extent;
	struct weft_clear clears[WEFT_CLEARS_AT_ONCE];
	unsigned clearing;
	struct weft_list awaiting_space;
	bool is_due;
	bool has_failed; /* nothing is tried until the next tick or waiter */
};

void weft_reclaim_init(struct weft_store *store);
void weft_reclaim_advance(struct weft_store *store);

/* Frees what is left, once no reactor has the store. */
void weft_reclaim_finish(struct weft_store *store);

/* In the turn that logs their loss. The second takes all that the layer has in a span. */
void weft_reclaim_chunks(struct weft_store *store, const struct weft_layer *layer, uint32_t first,
			 uint32_t count);
void weft_reclaim_span(struct weft_store *store, const struct weft_layer *layer, uint32_t span);
void weft_reclaim_extent(struct weft_store *store, struct weft_freed_extent extent);

void weft_reclaim_table(struct weft_store *store, struct weft_table *table);
void weft_reclaim_view(struct weft_store *store, struct weft_view *view);

/* Its number is given out again only afterwards. */
void weft_reclaim_layer(struct weft_store *store, struct weft_layer *layer);

void weft_reclaim_await_barrier(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake);

bool weft_reclaim_has_space_coming(const struct weft_store *store);

/* Wakes when there may be a chunk to take. False, and no wait, if none is on its way back. */
bool weft_reclaim_await_space(struct weft_store *store, struct weft_waiter *waiter, weft_wake *wake);

/* Whether so much is queued that background work should add no more. */
bool weft_reclaim_is_behind(const struct weft_reclaim *reclaim);

/* Whether anything waits for space or for a barrier. */
bool weft_reclaim_is_awaited(const struct weft_reclaim *reclaim);

bool weft_reclaim_is_done(const struct weft_reclaim *reclaim);
bool weft_reclaim_is_idle(const struct weft_reclaim *reclaim);
