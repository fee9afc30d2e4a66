/*
 * The background work on a store's layers. Deleting a volume only hides its layer. The sweep then frees what
 * no other layer reads, and *folds* what only one child reads into that child, until the layer is empty and
 * can go. It also trims a volume that has shrunk, and copies for one that is to leave its parent. Home only.
 */
#pragma once

#include "bdev/volume/layer.h"
#include "bdev/volume/waiter.h"

/* Gives a layer its own copy of all that it reads from above `stop`. */
struct weft_absorption {
	struct weft_layer *layer;
	const struct weft_layer *stop;
	bool copies_outside;
	void (*done)(struct weft_absorption *absorption, uint16_t status);
	/* The sweep's own: */
	uint32_t span;
};

struct weft_sweep {
	struct weft_list to_free; /* layers that are doomed, or have chunks beyond their end */
	struct weft_list to_fold;
	struct weft_layer *current; /* whose pass is under way */
	struct weft_layer *folding; /* the same, once the pass has changed anything */
	struct weft_absorption *absorption;
	unsigned pieces;
	uint16_t status; /* of the first of them to fail */
	uint16_t failure;
	uint64_t next_chunk;
	struct weft_waiter waiter;
	bool is_waiting;
	bool needs_barrier;
	bool is_held;     /* no layer is folded, as a call counts on the chain staying as it is */
	bool has_covered; /* some hidden layer's children have changed */
	bool needs_another_pass;
	bool has_failed; /* nothing is tried until the next tick */
};

void weft_sweep_advance(struct weft_store *store);
void weft_sweep_tick(struct weft_store *store);

/* Queues whatever the layer needs. */
void weft_sweep_review(struct weft_store *store, struct weft_layer *layer);
void weft_sweep_review_all(struct weft_store *store);

/* A transaction has hidden, shrunk or moved the layer, so less is read of it or of what it stood on. */
void weft_sweep_note_loss(struct weft_store *store, struct weft_layer *layer, struct weft_layer *old_parent);

/* The layer has covered more of its parent. Hidden ancestors are swept when enough has, or at the second
 * call. */
void weft_sweep_note_cover(struct weft_store *store, const struct weft_layer *layer, unsigned chunks);
void weft_sweep_all_covered(struct weft_store *store);

/* Stops all folding, and is true once none is under way. The second lets it go on. */
bool weft_sweep_hold(struct weft_store *store);
void weft_sweep_release(struct weft_store *store);

/* While the sweep is held. */
void weft_sweep_absorb(struct weft_store *store, struct weft_absorption *absorption);

/* Whether chunks that count as free have yet to be given back. */
bool weft_sweep_has_space_coming(const struct weft_store *store);

bool weft_sweep_is_idle(const struct weft_sweep *sweep);
bool weft_sweep_is_done(const struct weft_sweep *sweep);
