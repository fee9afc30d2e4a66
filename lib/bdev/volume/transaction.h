/* A change to the catalog, which takes effect at one instant and survives a crash whole or not at all. */
#pragma once

#include "bdev/volume/engine.h"

struct weft_edit {
	struct weft_layer *layer;
	struct weft_layer_record record;
	struct weft_outside *outside;
	struct weft_volume *volume; /* whose layer it is to be; NULL hides it */
	bool is_new;
	bool is_damaged; /* afterwards */
	/* The transaction's own: */
	bool falls_still;
	struct weft_fence fence;
};

struct weft_transaction {
	/* On home: makes the edits, and changes nothing else. A failure ends the transaction. */
	int (*plan)(struct weft_transaction *transaction, struct weft_error *error);
	void *arg;
	struct weft_edit *edits;
	unsigned capacity, count;
	const char *new_store_name;
	bool has_taken_effect; /* in memory, even if the commit then failed */
	/* Its own: */
	struct weft_store *store;
	struct weft_home_call call;
	struct weft_waiter waiter;
	struct weft_error *error;
	int refusal;
	unsigned fences;
};

/* For `plan`. The first begins with the layer as it is. The second may fail: -ENOSPC or -ENOMEM. */
struct weft_edit *weft_edit_layer(struct weft_transaction *transaction, struct weft_layer *layer);
struct weft_edit *weft_edit_new_layer(struct weft_transaction *transaction, struct weft_error *error);

/* For `plan`: it is to stand on that layer, and to be known as its clone. */
void weft_edit_stand_on(struct weft_edit *edit, const struct weft_layer_record *parent);
void weft_edit_stand_outside(struct weft_edit *edit, struct weft_outside *outside, uint32_t its_chunks);

/* For a control thread that has the store's turn. Returns when the change is durable. -ENOSPC for a promise
 * too many. */
int weft_transaction_commit(struct weft_store *store, struct weft_transaction *transaction,
			    struct weft_error *error);

/* Home. */
void weft_transaction_advance(struct weft_store *store);
