/*
 * The calls that change a volume's parent. Inflating and decoupling change only which ancestor users are told
 * of, its *origin*: the layer goes on standing on its parent, which the sweep folds into it once that is
 * deleted. So before a layer really moves, whatever merely seems independent of it must be made so, by
 * copying.
 */
#include <errno.h>

#include "bdev/volume/change.h"
#include "bdev/volume/outside.h"

struct move {
	struct weft_change change;
	struct weft_home_call call;
	struct weft_absorption absorption;
	struct weft_uuid outside_parent;
	bool may_copy;
};

static struct move *move_of(struct weft_change *change)
{
	return weft_container_of(change, struct move, change);
}

static struct move *move_of_call(struct weft_home_call *call)
{
	return weft_container_of(call, struct move, call);
}

static int call_home(struct move *move, void (*run)(struct weft_home_call *call))
{
	return weft_store_fail(move->change.store, weft_home_call(move->change.store, &move->call, run),
			       move->change.error);
}

/* ---- Copying, of which a store does one at a time ---- */

static bool may_copy(void *arg)
{
	const struct weft_store *store = arg;

	return !store->is_copying || store->is_closing;
}

static bool hold_sweep(struct weft_store *store, void *arg)
{
	return weft_sweep_hold(store);
}

static void release_sweep(struct weft_home_call *call)
{
	weft_sweep_release(call->store);
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

/* Runs with the turn, like any change, and with no other copy or fold under way. */
static int run_with_copying(struct move *move, int (*run)(struct weft_change *change))
{
	struct weft_change *change = &move->change;
	struct weft_store *store = change->volume->store;
	struct weft_uuid volume = change->volume->record.uuid,
			 other = change->other ? change->other->record.uuid : volume;
	struct weft_home_call call;

	store->holds++;
	if (!may_copy(store))
		weft_admin_wait_until(may_copy, store);
	if (store->is_closing) {
		weft_store_fail(store, WEFT_NVME_ABORTED_BY_REQUEST, change->error);
		weft_store_release(store);
		return -ENODEV;
	}
	store->is_copying = true;

	int status = weft_store_fail(store, weft_home_await(store, hold_sweep, NULL, 0), change->error)
			     ?: weft_volume_find_again(store, &volume, &change->volume, change->error);

	if (status == 0 && change->other)
		status = weft_volume_find_again(store, &other, &change->other, change->error);
	status = status ?: weft_change_run(change, run);
	weft_home_call(store, &call, release_sweep);
	store->is_copying = false;
	weft_store_release(store);
	return status;
}

static void absorbed(struct weft_absorption *absorption, uint16_t status)
{
	weft_home_return(&weft_container_of(absorption, struct move, absorption)->call, status);
}

static void absorb(struct move *move, struct weft_layer *layer, const struct weft_layer *stop,
		   bool copies_outside)
{
	move->absorption = (struct weft_absorption){ layer, stop, copies_outside, absorbed };
	weft_sweep_absorb(move->change.store, &move->absorption);
}

/* ---- Making a layer stand on its origin ---- */

static bool passes_over(const struct weft_layer *layer, const struct weft_layer *top)
{
	const struct weft_layer *origin = weft_layer_origin(layer);

	while (layer != top && layer != origin)
		layer = layer->parent;
	return layer != origin;
}

/* A volume's layer that stands on `top` but is not known to, and on which no such other stands; or `top`. */
static struct weft_layer *find_pretender(struct weft_layer *top)
{
	for (struct weft_layer *layer = top; (layer = weft_layer_next_under(top, layer));) {
		if (layer->volume && passes_over(layer, top))
			top = layer;
	}
	return top;
}

static void absorb_for_pretender(struct weft_home_call *call)
{
	struct move *move = move_of_call(call);
	struct weft_layer *top = move->change.volume->layer, *layer = find_pretender(top);

	move->absorption.layer = NULL;
	if (layer == top)
		weft_home_return(call, WEFT_NVME_SUCCESS);
	else
		absorb(move, layer, weft_layer_origin(layer), false);
}

static int plan_standing_on_origin(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_absorption *absorption = &move_of(transaction->arg)->absorption;
	struct weft_edit *edit = weft_edit_layer(transaction, absorption->layer);
	struct weft_layer_record *record = &edit->record;

	for (const struct weft_layer *passed = edit->layer->parent; passed != absorption->stop;
	     passed = passed->parent) {
		record->inherited_chunks =
			WEFT_MIN(record->inherited_chunks, passed->record.inherited_chunks);
		record->outside_parent = passed->record.outside_parent;
		edit->outside = passed->outside;
	}
	record->parent = record->origin = absorption->stop ? absorption->stop->record.id : 0;
	return 0;
}

static int part_pretenders(struct move *move)
{
	for (;;) {
		int status = call_home(move, absorb_for_pretender);

		if (status || !move->absorption.layer)
			return status;
		if (weft_change_commit(&move->change, plan_standing_on_origin))
			return move->change.error->code;
	}
}

/* Its clones that had no bdev may have one now. */
static void follow_move(struct weft_change *change, struct weft_volume *parent, struct weft_outside *outside)
{
	weft_volume_hang_from(change->volume, parent);
	weft_volume_set_outside(change->volume, outside);
	weft_store_register_volumes(change->store, false);
}

/* ---- Inflating ---- */

static int plan_inflation(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	edit->record.flags &= ~WEFT_LAYER_THIN;
	edit->record.origin = 0;
	if (change->outside) {
		edit->record.parent = edit->record.inherited_chunks = 0;
		edit->record.outside_parent = (struct weft_uuid){ 0 };
		edit->outside = NULL;
	}
	return 0;
}

static void set_inflating(struct weft_store *store, struct weft_layer *layer, bool is_inflating)
{
	layer->is_inflating = is_inflating;
	weft_space_recount(store, layer);
}

static void absorb_all(struct weft_home_call *call)
{
	struct weft_layer *layer = move_of_call(call)->change.volume->layer;
	int64_t before = weft_space_free(call->store, 0, 0);

	set_inflating(call->store, layer, true);
	if (weft_space_free(call->store, 0, 0) < WEFT_MIN(before, 0)) {
		set_inflating(call->store, layer, false);
		weft_home_return(call, WEFT_NVME_CAPACITY_EXCEEDED);
	} else {
		absorb(move_of_call(call), layer, NULL, true);
	}
}

static void end_inflating(struct weft_home_call *call)
{
	set_inflating(call->store, move_of_call(call)->change.volume->layer, false);
	weft_home_return(call, WEFT_NVME_SUCCESS);
}

/* The copy may take hours, so other calls have the turn meanwhile. */
static int copy_outside_parent(struct move *move)
{
	struct weft_change *change = &move->change;

	if (weft_outside_attach(change->outside, change->error))
		return change->error->code;
	change->volume->job = "copying its outside parent";
	change->store->is_changing = false;

	int status = call_home(move, absorb_all);

	weft_store_resume_turn(change->store);
	change->volume->job = NULL;
	return status;
}

static int inflate(struct weft_change *change)
{
	struct move *move = move_of(change);
	int status = 0;

	change->outside = change->volume->outside;
	if (change->outside && !move->may_copy)
		return -EAGAIN;
	/* Before the copy, which they must not take for their own, and again for any that arise meanwhile. */
	if (change->outside)
		status = part_pretenders(move) ?: copy_outside_parent(move) ?: part_pretenders(move);
	change->has_taken_effect = false;
	status = status ?: weft_change_commit(change, plan_inflation);
	if (change->has_taken_effect)
		follow_move(change, NULL, NULL);
	if (change->outside)
		weft_home_call(change->store, &move->call, end_inflating);
	return status;
}

/* `run` answers -EAGAIN, before it has changed anything, if it needs to copy. */
static int run_or_copy(struct weft_volume *volume, int (*run)(struct weft_change *change),
		       struct weft_error *error)
{
	struct move move = { .change = { .volume = volume, .error = error } };
	struct weft_store *store = volume->store;
	struct weft_uuid uuid = volume->record.uuid;

	store->holds++;

	int status = weft_change_run(&move.change, run);

	if (status == -EAGAIN) {
		move.may_copy = true;
		status = weft_volume_find_again(store, &uuid, &move.change.volume, error)
				 ?: run_with_copying(&move, run);
	}
	weft_store_release(store);
	return status;
}

int weft_volume_inflate(struct weft_volume *volume, struct weft_error *error)
{
	return run_or_copy(volume, inflate, error);
}

/* ---- Decoupling ---- */

static int plan_decoupling(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	edit->record.origin = change->other ? change->other->layer->record.id : 0;
	return 0;
}

static int decouple(struct weft_change *change)
{
	struct weft_volume *volume = change->volume;

	if (!volume->parent && volume->outside)
		return inflate(change);
	if (!volume->parent)
		return weft_fail(change->error, -EINVAL, "volume %s has no parent",
				 weft_volume_alias(volume).text);
	change->other = volume->parent->parent;

	int status = weft_change_commit(change, plan_decoupling);

	if (change->has_taken_effect)
		weft_volume_hang_from(volume, change->other);
	return status;
}

int weft_volume_decouple(struct weft_volume *volume, struct weft_error *error)
{
	return run_or_copy(volume, decouple, error);
}

/* ---- Another parent ---- */

static void absorb_to_origin(struct weft_home_call *call)
{
	struct weft_layer *layer = move_of_call(call)->change.volume->layer;

	absorb(move_of_call(call), layer, weft_layer_origin(layer), false);
}

static int plan_parent(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	if (change->other)
		weft_edit_stand_on(edit, &change->other->layer->record);
	else
		weft_edit_stand_outside(edit, change->outside, change->size_chunks);
	return 0;
}

static int check_parent(struct weft_change *change)
{
	const struct weft_volume *volume = change->volume, *parent = change->other;

	if (!(parent->record.flags & WEFT_LAYER_SNAPSHOT) ||
	    parent->record.size_chunks != volume->record.size_chunks)
		return weft_fail(change->error, -EINVAL,
				 "the parent of %s must be a snapshot of its size, which %s is not",
				 weft_volume_alias(volume).text, parent->record.name);
	for (const struct weft_volume *above = parent; above; above = above->parent) {
		if (above == volume)
			return weft_fail(change->error, -EINVAL, "volume %s cannot be its own ancestor",
					 weft_volume_alias(volume).text);
	}
	change->outside = parent->outside;
	return change->outside ? weft_outside_attach(change->outside, change->error) : 0;
}

static int check_move(struct move *move)
{
	struct weft_change *change = &move->change;
	const struct weft_volume *volume = change->volume;

	if (change->other ? check_parent(change) : weft_change_attach(change, &move->outside_parent))
		return change->error->code;
	if (volume->parent == change->other && volume->outside == change->outside)
		return weft_fail(change->error, -EEXIST, "volume %s has that parent already",
				 weft_volume_alias(volume).text);
	if (!(volume->record.flags & WEFT_LAYER_THIN))
		return weft_fail(change->error, -EINVAL, "volume %s is thick, so it can have no parent",
				 weft_volume_alias(volume).text);
	if (change->outside && volume->bdev &&
	    weft_bdev_get_info(volume->bdev)->ops & ~weft_bdev_get_info(change->outside->bdev)->ops &
		    1 << WEFT_BDEV_COMPARE)
		return weft_fail(change->error, -EINVAL, "volume %s offers Compare, which bdev %s lacks",
				 weft_volume_alias(volume).text,
				 weft_bdev_get_info(change->outside->bdev)->name);
	return 0;
}

static int set_parent(struct weft_change *change)
{
	struct move *move = move_of(change);

	if (check_move(move) || part_pretenders(move) || call_home(move, absorb_to_origin))
		return change->error->code;

	int status = weft_change_commit(change, plan_parent);

	if (change->has_taken_effect)
		follow_move(change, change->other, change->outside);
	return status;
}

int weft_volume_set_parent(struct weft_volume *volume, struct weft_volume *parent, struct weft_error *error)
{
	if (parent->store != volume->store)
		return weft_fail(error, -EINVAL, "volume %s is not in store %s",
				 weft_volume_alias(parent).text, volume->store->name);
	return run_with_copying(
		&(struct move){ .change = { .volume = volume, .other = parent, .error = error } },
		set_parent);
}

int weft_volume_set_parent_bdev(struct weft_volume *volume, struct weft_bdev *parent,
				struct weft_error *error)
{
	struct move move = { .change = { .volume = volume, .error = error },
			     .outside_parent = weft_bdev_get_info(parent)->uuid };

	return run_with_copying(&move, set_parent);
}
