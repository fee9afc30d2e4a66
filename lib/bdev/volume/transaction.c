#include "bdev/volume/transaction.h"

#include <errno.h>
#include <inttypes.h>

struct weft_edit *weft_edit_layer(struct weft_transaction *transaction, struct weft_layer *layer)
{
	struct weft_edit *edit = &transaction->edits[transaction->count++];

	*edit = (struct weft_edit){
		.layer = layer, .record = layer->record, .outside = layer->outside, .volume = layer->volume
	};
	return edit;
}

static uint32_t take_id(struct weft_catalog *catalog)
{
	for (uint32_t word = 0; word < WEFT_COUNT_OF(catalog->ids_taken); word++) {
		uint64_t taken = catalog->ids_taken[word] | (word == 0);

		if (taken != UINT64_MAX) {
			catalog->ids_taken[word] |= ~taken & (taken + 1);
			return word * 64 + (uint32_t)__builtin_ctzll(~taken);
		}
	}
	return 0;
}

struct weft_edit *weft_edit_new_layer(struct weft_transaction *transaction, struct weft_error *error)
{
	struct weft_layer *layer = weft_layer_create();

	if (!layer) {
		weft_fail(error, -ENOMEM, "no memory for another volume");
		return NULL;
	}
	layer->record.id = take_id(&transaction->store->catalog);
	if (!layer->record.id) {
		weft_layer_free(layer);
		weft_fail(error, -ENOSPC,
			  "the store has %d layers, which is the limit: wait for deleted snapshots to be "
			  "merged",
			  WEFT_LAYERS_MAX);
		return NULL;
	}

	struct weft_edit *edit = weft_edit_layer(transaction, layer);

	edit->is_new = true;
	return edit;
}

void weft_edit_stand_on(struct weft_edit *edit, const struct weft_layer_record *parent)
{
	edit->record.parent = edit->record.origin = parent->id;
	edit->record.inherited_chunks = WEFT_MIN(edit->record.size_chunks, parent->size_chunks);
	edit->record.outside_parent = (struct weft_uuid){ 0 };
	edit->outside = NULL;
}

void weft_edit_stand_outside(struct weft_edit *edit, struct weft_outside *outside, uint32_t its_chunks)
{
	edit->record.parent = edit->record.origin = 0;
	edit->record.inherited_chunks = WEFT_MIN(edit->record.size_chunks, its_chunks);
	edit->record.outside_parent = outside->uuid;
	edit->outside = outside;
}

static void forget_edits(struct weft_transaction *transaction)
{
	for (unsigned i = 0; i < transaction->count; i++) {
		struct weft_edit *edit = &transaction->edits[i];

		if (edit->is_new) {
			weft_catalog_release_id(&transaction->store->catalog, edit->layer->record.id);
			weft_layer_free(edit->layer);
		}
	}
	transaction->count = 0;
}

static int check_space(const struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_store *store = transaction->store;
	int64_t before = weft_space_free(store, 0, 0), taken = 0;
	unsigned new_layers = 0;

	for (unsigned i = 0; i < transaction->count; i++) {
		const struct weft_edit *edit = &transaction->edits[i];

		new_layers += edit->is_new;
		taken += (int64_t)weft_space_reservation(edit->layer, &edit->record) -
			 edit->layer->counted_reserved;
		if (!edit->volume && weft_list_empty(&edit->layer->children))
			taken -= edit->layer->counted_chunks;
	}

	int64_t after = weft_space_free(store, new_layers, 0) - taken;

	if (after >= 0 || after >= before)
		return new_layers && weft_space_check_metadata(store, new_layers, 0) == -EAGAIN
			       ? weft_fail(error, -EAGAIN,
					   "volume store %s has no space for another volume's metadata",
					   store->catalog.store_name)
			       : 0;
	return weft_fail(error, -ENOSPC,
			 "volume store %s lacks %" PRIu64 " MiB for that: delete volumes, or grow the store",
			 store->catalog.store_name,
			 weft_divide_up(weft_store_offset(store, (uint64_t)-after), 1 << 20));
}

/* ---- Taking effect ---- */

static void fenced(struct weft_fence *fence)
{
	fence->store->catalog.transaction->fences--;
	weft_store_wake(fence->store);
}

/* What lookups see. */
static void apply(struct weft_store *store, struct weft_edit *edit)
{
	struct weft_layer *layer = edit->layer;
	bool is_writable = edit->volume && !(edit->record.flags & WEFT_LAYER_READ_ONLY);

	edit->falls_still = !edit->is_new && !layer->is_still && edit->volume && !is_writable;
	if (!edit->volume)
		edit->record.flags |= WEFT_LAYER_HIDDEN;
	if (!edit->record.order)
		edit->record.order = ++store->catalog.last_order;
	layer->record = edit->record;
	layer->volume = edit->volume;
	layer->is_still = !is_writable && !edit->falls_still;
	if (edit->is_new)
		weft_catalog_add(&store->catalog, layer);
	weft_catalog_link(store, layer, edit->outside);
	if (edit->volume) {
		edit->volume->layer = layer;
		edit->volume->writable_layer = is_writable ? layer : NULL;
	}
}

/* What the layer was, as far as that matters to views and sweeps. */
struct footing {
	struct weft_layer *parent;
	const struct weft_outside *outside;
	uint32_t inherited_chunks, size_chunks;
};

static void follow_up(struct weft_transaction *transaction, struct weft_edit *edit, struct footing old)
{
	struct weft_store *store = transaction->store;
	struct weft_layer *layer = edit->layer;
	bool has_moved = layer->parent != old.parent || layer->outside != old.outside ||
			 layer->inherited_chunks != old.inherited_chunks;

	weft_space_recount(store, layer);
	edit->is_damaged = weft_layer_chain_is_damaged(layer);
	if (has_moved || edit->is_new)
		weft_views_reset(store, layer);
	if (!edit->is_new && (has_moved || !edit->volume || layer->record.size_chunks < old.size_chunks))
		weft_sweep_note_loss(store, layer, old.parent);
	if (edit->falls_still) {
		transaction->fences++;
		weft_fence_writes(&edit->fence, store, layer, fenced);
	}
}

static void take_effect(struct weft_transaction *transaction)
{
	struct weft_store *store = transaction->store;
	struct weft_layer_record records[2 * WEFT_VOLUME_GROUP_MAX];
	struct footing footings[2 * WEFT_VOLUME_GROUP_MAX];
	unsigned count = transaction->count;

	weft_store_begin_change(store);
	for (unsigned i = 0; i < count; i++) {
		struct weft_layer *layer = transaction->edits[i].layer;

		footings[i] = (struct footing){ layer->parent, layer->outside, layer->inherited_chunks,
						layer->record.size_chunks };
		apply(store, &transaction->edits[i]);
		records[i] = layer->record;
	}
	weft_store_end_change(store);
	for (unsigned i = 0; i < count; i++)
		follow_up(transaction, &transaction->edits[i], footings[i]);
	if (transaction->new_store_name) {
		records[count] = (struct weft_layer_record){ .flags = WEFT_LAYER_STORE_NAME };
		memcpy(records[count].name, transaction->new_store_name, strlen(transaction->new_store_name));
		memcpy(store->catalog.store_name, records[count++].name, sizeof(records[0].name));
	}
	weft_log_catalog(store, records, count);
	if (store->journal)
		store->journal->failure = -ESTALE;
	transaction->has_taken_effect = true;
}

/* ---- The steps ---- */

static struct weft_transaction *transaction_of(struct weft_waiter *waiter)
{
	return weft_container_of(waiter, struct weft_transaction, waiter);
}

static void end(struct weft_waiter *waiter, uint16_t status)
{
	weft_home_return(&transaction_of(waiter)->call, status);
}

static void await_durable(struct weft_transaction *transaction)
{
	if (!weft_log_await_durable(transaction->store, &transaction->waiter, end))
		end(&transaction->waiter, WEFT_NVME_SUCCESS);
}

/* An empty transaction makes sure of a seal whose flush comes after the last write into a snapshot. */
static void seal_still_layers(struct weft_waiter *waiter, uint16_t status)
{
	struct weft_transaction *transaction = transaction_of(waiter);

	if (status) {
		end(waiter, status);
	} else if (!weft_log_has_room(transaction->store, 1)) {
		weft_log_await_room(transaction->store, waiter, seal_still_layers);
	} else {
		weft_log_catalog(transaction->store, NULL, 0);
		await_durable(transaction);
	}
}

static void fall_still(struct weft_store *store, struct weft_layer *layer)
{
	struct weft_layer *parent = layer->parent;

	layer->is_still = true;
	weft_view_drop(store, layer);
	/* Only a reader of the new snapshot would use that one again. */
	if (parent && parent->children.next == parent->children.prev)
		weft_view_drop(store, parent);
}

void weft_transaction_advance(struct weft_store *store)
{
	struct weft_transaction *transaction = store->catalog.transaction;

	if (!transaction || transaction->fences)
		return;
	for (unsigned i = 0; i < transaction->count; i++) {
		if (transaction->edits[i].falls_still && transaction->edits[i].layer->trips)
			return;
	}
	for (unsigned i = 0; i < transaction->count; i++) {
		if (transaction->edits[i].falls_still)
			fall_still(store, transaction->edits[i].layer);
	}
	store->catalog.transaction = NULL;
	weft_waiters_wake(&store->pieces.awaiting_stillness, WEFT_NVME_SUCCESS);
	seal_still_layers(&transaction->waiter, WEFT_NVME_SUCCESS);
}

static void try_to_begin(struct weft_waiter *waiter, uint16_t status)
{
	struct weft_transaction *transaction = transaction_of(waiter);
	struct weft_store *store = transaction->store;

	if (status) {
		end(waiter, status);
		return;
	}
	if (!weft_log_has_room(store, weft_log_records_for(transaction->capacity + 1))) {
		weft_log_await_room(store, waiter, try_to_begin);
		return;
	}
	transaction->refusal = transaction->plan(transaction, transaction->error)
				       ?: check_space(transaction, transaction->error);
	if (transaction->refusal) {
		forget_edits(transaction);
		if (transaction->refusal != -EAGAIN || !weft_reclaim_await_space(store, waiter, try_to_begin))
			end(waiter, WEFT_NVME_SUCCESS);
		return;
	}
	take_effect(transaction);
	if (transaction->fences)
		store->catalog.transaction = transaction;
	else
		await_durable(transaction);
}

static void arrive(struct weft_home_call *call)
{
	try_to_begin(&weft_container_of(call, struct weft_transaction, call)->waiter, WEFT_NVME_SUCCESS);
}

int weft_transaction_commit(struct weft_store *store, struct weft_transaction *transaction,
			    struct weft_error *error)
{
	transaction->store = store;
	transaction->error = error;

	uint16_t status = weft_home_call(store, &transaction->call, arrive);

	for (unsigned i = 0; transaction->has_taken_effect && i < transaction->count; i++) {
		const struct weft_edit *edit = &transaction->edits[i];

		if (edit->volume) {
			edit->volume->record.flags = edit->record.flags;
			edit->volume->record.size_chunks = edit->record.size_chunks;
			edit->volume->is_damaged = edit->is_damaged;
		}
	}
	if (status && transaction->has_taken_effect && !store->is_closing) {
		struct weft_error cause;

		weft_store_fail(store, status, &cause);
		return weft_fail(error, -EIO, "the change is in effect, but may not survive a crash: %s",
				 cause.text);
	}
	if (transaction->refusal == -EAGAIN)
		transaction->refusal = error->code = -ENOSPC;
	return weft_store_fail(store, status, error) ?: transaction->refusal;
}
