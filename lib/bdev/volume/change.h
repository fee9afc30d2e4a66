/* What the calls that change volumes share. For a control thread. */
#pragma once

#include "bdev/volume/transaction.h"

/* One such call. `other` is a second volume that it names, in the same store. */
struct weft_change {
	struct weft_store *store;
	struct weft_volume *volume, *other;
	struct weft_volume *made;
	const char *name;
	uint64_t size_bytes;
	uint32_t size_chunks;
	uint16_t set_flags, cleared_flags;
	struct weft_outside *outside;
	struct weft_error *error;
	bool needs_merging, shows_parent;
	/* Of its last transaction: */
	struct weft_edit edits[2];
	bool has_taken_effect;
};

typedef int weft_plan(struct weft_transaction *transaction, struct weft_error *error);

/* Waits for the store's turn, finds the volumes again, runs `run` and ends the turn. */
int weft_change_run(struct weft_change *change, int (*run)(struct weft_change *change));

/* A transaction of at most two edits, whose `arg` is the change. */
int weft_change_commit(struct weft_change *change, weft_plan *plan);

/* A plan that only sets and clears flags of the volume. */
weft_plan weft_plan_flags;

/* A volume that is not listed yet, with a new UUID. NULL if the name is taken, or the store has too many. */
struct weft_volume *weft_volume_prepare(struct weft_store *store, const char *name, unsigned others_pending,
					struct weft_error *error);

/* For a plan: the edit's layer is to be that volume's. */
void weft_edit_assign(struct weft_edit *edit, struct weft_volume *volume, uint16_t flags);

/* Sets the outside parent that the volume and all its clones read. */
void weft_volume_set_outside(struct weft_volume *top, struct weft_outside *outside);

/* Claims a bdev of whole clusters as `change->outside`, and gives its size in `change->size_chunks`. */
int weft_change_attach(struct weft_change *change, const struct weft_uuid *uuid);

/* After waiting for the turn. -ENODEV if it has gone, or is going. */
int weft_volume_find_again(const struct weft_store *store, const struct weft_uuid *uuid,
			   struct weft_volume **volume, struct weft_error *error);

int weft_volume_check_writable(const struct weft_volume *volume, int code, struct weft_error *error);
int weft_volume_check_read_only(const struct weft_volume *volume, struct weft_error *error);
