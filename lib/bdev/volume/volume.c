/* The calls that make, change and delete one volume. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/change.h"
#include "bdev/volume/outside.h"
#include "bdev/volume/raw.h"

enum {
	UNUSED_TIMEOUT_MS = 30000,
	MERGE_WAIT_SEC = 10,
};

static int round_size(struct weft_change *change)
{
	const struct weft_store *store = change->store;
	uint32_t step = store->geometry.cluster_chunks;
	uint64_t most = weft_store_offset(store, store->geometry.most_chunks);

	if (change->size_bytes > most)
		return weft_fail(change->error, -EINVAL,
				 "a volume of store %s may have at most %" PRIu64 " bytes", store->name,
				 most);
	change->size_chunks =
		(uint32_t)(weft_divide_up(change->size_bytes, weft_store_offset(store, step)) * step);
	return 0;
}

/* ---- Making ---- */

struct creation {
	struct weft_change change;
	enum weft_clear_method clear_method;
	struct weft_uuid outside_parent;
	struct weft_uuid *uuid;
};

static int plan_creation(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_new_layer(transaction, error);

	if (!edit)
		return error->code;
	weft_edit_assign(edit, change->made, change->set_flags);
	edit->record.size_chunks = change->size_chunks;
	if (change->other)
		weft_edit_stand_on(edit, &change->other->layer->record);
	else if (change->outside)
		weft_edit_stand_outside(edit, change->outside, change->size_chunks);
	return 0;
}

static int size_up(struct creation *creation)
{
	struct weft_change *change = &creation->change;

	if (!weft_uuid_is_zero(&creation->outside_parent))
		return weft_change_attach(change, &creation->outside_parent);
	if (!change->other)
		return round_size(change);
	change->size_chunks = change->other->record.size_chunks;
	change->outside = change->other->outside;
	creation->clear_method = change->other->record.clear_method;
	if (change->outside && weft_outside_attach(change->outside, change->error))
		return change->error->code;
	return weft_volume_check_read_only(change->other, change->error);
}

static int create(struct weft_change *change)
{
	struct creation *creation = weft_container_of(change, struct creation, change);

	if (size_up(creation) ||
	    !(change->made = weft_volume_prepare(change->store, change->name, 0, change->error)))
		return change->error->code;
	change->made->record.clear_method = creation->clear_method;

	int status = weft_change_commit(change, plan_creation);
	struct weft_error unreported;

	if (!change->has_taken_effect) {
		weft_volume_free(change->made);
		return status;
	}
	*creation->uuid = change->made->record.uuid;
	change->made->outside = change->outside;
	weft_volume_enlist(change->made);
	weft_volume_hang_from(change->made, change->other);
	return weft_volume_register(change->made, status ? &unreported : change->error) && !status
		       ? change->error->code
		       : status;
}

int weft_volume_create(struct weft_store *store, const struct weft_volume_opts *opts, struct weft_uuid *uuid,
		       struct weft_error *error)
{
	struct creation creation = { .change = { .store = store,
						 .name = opts->name,
						 .size_bytes = opts->size_bytes,
						 .set_flags = opts->is_thin ? WEFT_LAYER_THIN : 0,
						 .error = error },
				     .clear_method = opts->clear_method,
				     .uuid = uuid };

	return weft_change_run(&creation.change, create);
}

int weft_volume_clone(struct weft_volume *parent, const char *name, struct weft_uuid *uuid,
		      struct weft_error *error)
{
	struct creation creation = { .change = { .store = parent->store,
						 .other = parent,
						 .name = name,
						 .set_flags = WEFT_LAYER_THIN,
						 .error = error },
				     .uuid = uuid };

	return weft_change_run(&creation.change, create);
}

int weft_volume_clone_bdev(struct weft_store *store, struct weft_bdev *parent, const char *name,
			   struct weft_uuid *uuid, struct weft_error *error)
{
	struct creation creation = {
		.change = { .store = store, .name = name, .set_flags = WEFT_LAYER_THIN, .error = error },
		.outside_parent = weft_bdev_get_info(parent)->uuid,
		.uuid = uuid
	};

	return weft_change_run(&creation.change, create);
}

/* ---- Deleting ---- */

int weft_volume_check_deletable(const struct weft_volume *volume, struct weft_error *error)
{
	if (volume->bdev && weft_bdev_is_outside_parent(volume->bdev))
		return weft_fail(
			error, -EBUSY,
			"volume %s is the parent of clones in another store: inflate or delete those first",
			weft_volume_alias(volume).text);
	return 0;
}

static bool is_unused(void *volume)
{
	return !((struct weft_volume *)volume)->bdevs_in_use;
}

static int plan_hiding(struct weft_transaction *transaction, struct weft_error *error)
{
	struct weft_change *change = transaction->arg;
	struct weft_layer *layer = change->volume->layer;

	weft_edit_layer(transaction, layer)->volume = NULL;
	change->needs_merging = !weft_list_empty(&layer->children) ||
				(layer->parent && weft_layer_has(layer->parent, WEFT_LAYER_HIDDEN));
	return 0;
}

static int remove_bdev(struct weft_change *change)
{
	struct weft_volume *volume = change->volume;

	if (weft_volume_check_deletable(volume, change->error) ||
	    weft_volume_begin_job(volume, "its deletion", change->error))
		return change->error->code;
	volume->is_being_deleted = true;
	if (volume->bdev)
		weft_bdev_remove(volume->bdev, WEFT_REMOVAL_DELETED);
	return 0;
}

static int hide(struct weft_change *change)
{
	if (weft_store_begin_turn(change->store, change->error))
		return change->error->code;

	int status = weft_change_commit(change, plan_hiding);

	if (change->has_taken_effect)
		weft_volume_free(change->volume);
	weft_store_end_turn(change->store);
	return status;
}

static bool has_swept(struct weft_store *store, void *arg)
{
	return weft_sweep_is_done(&store->sweep);
}

int weft_volume_delete(struct weft_volume *volume, struct weft_error *error)
{
	struct weft_change change = { .volume = volume, .error = error };
	struct weft_error unreported;

	if (weft_change_run(&change, remove_bdev))
		return error->code;

	/* Without the turn, so that I/O that is stuck in one volume holds up no call about another. */
	int status = weft_admin_wait(is_unused, change.volume, UNUSED_TIMEOUT_MS)
			     ? hide(&change)
			     : weft_fail(error, -ETIMEDOUT,
					 "volume %s still has I/O outstanding after %d ms: check its store's "
					 "device, and delete it again",
					 weft_volume_alias(change.volume).text, UNUSED_TIMEOUT_MS);

	if (!change.has_taken_effect) {
		change.volume->is_being_deleted = false;
		weft_volume_register(change.volume, &unreported);
		change.volume->job = NULL;
	} else if (status == 0 && change.needs_merging) {
		/* The volume is gone whatever comes of this, and a failure has been logged. */
		weft_home_await(change.store, has_swept, NULL, MERGE_WAIT_SEC);
	}
	weft_store_release(change.store);
	return status;
}

/* ---- Its size and its content, which only a volume with no user may lose ---- */

static int without_user(struct weft_change *change, int (*run)(struct weft_change *change))
{
	struct weft_bdev_user user = weft_passing_user("a call that changes it");
	struct weft_bdev *bdev = change->volume->bdev;

	if (bdev && weft_bdev_open(bdev, &user, change->error))
		return change->error->code;
	if (!bdev && change->volume->bdevs_in_use)
		return weft_fail(change->error, -EBUSY, "volume %s still has I/O outstanding: try again",
				 weft_volume_alias(change->volume).text);

	int status = run(change);

	if (bdev)
		weft_bdev_close(bdev);
	return status;
}

static int plan_size(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	edit->record.size_chunks = change->size_chunks;
	edit->record.inherited_chunks = WEFT_MIN(edit->record.inherited_chunks, change->size_chunks);
	return 0;
}

static bool is_trimmed(struct weft_store *store, void *volume)
{
	return !weft_list_linked(&((struct weft_volume *)volume)->layer->sweep_link);
}

static int await_trim(const struct weft_change *change)
{
	return weft_store_fail(change->store, weft_home_await(change->store, is_trimmed, change->volume, 0),
			       change->error);
}

static int shrink(struct weft_change *change)
{
	return weft_change_commit(change, plan_size) ?: await_trim(change);
}

static int resize(struct weft_change *change)
{
	if (weft_volume_check_writable(change->volume, -EPERM, change->error) || round_size(change))
		return change->error->code;

	/* A crash may have cut the last shrinking short, and what that left must not show again. */
	int status = change->size_chunks < change->volume->record.size_chunks
			     ? without_user(change, shrink)
			     : await_trim(change) ?: weft_change_commit(change, plan_size);

	weft_volume_update_bdev(change->volume);
	return status;
}

int weft_volume_resize(struct weft_volume *volume, uint64_t size_bytes, struct weft_error *error)
{
	return weft_change_run(
		&(struct weft_change){ .volume = volume, .size_bytes = size_bytes, .error = error }, resize);
}

static int plan_roll_back(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	const struct weft_layer_record *snapshot = &change->other->layer->record;
	struct weft_edit *old = weft_edit_layer(transaction, change->volume->layer);
	struct weft_edit *edit = weft_edit_new_layer(transaction, error);

	if (!edit)
		return error->code;
	old->volume = NULL;
	weft_edit_assign(edit, change->volume, old->record.flags);
	edit->record.order = old->record.order;
	edit->record.size_chunks = snapshot->size_chunks;
	weft_edit_stand_on(edit, snapshot);
	if (!change->shows_parent)
		edit->record.origin = 0;
	return 0;
}

static int commit_roll_back(struct weft_change *change)
{
	return weft_change_commit(change, plan_roll_back);
}

static int roll_back(struct weft_change *change)
{
	struct weft_volume *volume = change->volume;
	struct weft_outside *outside = change->other->outside;
	struct weft_error unreported;

	if (weft_volume_check_writable(volume, -EPERM, change->error) ||
	    weft_volume_check_read_only(change->other, change->error) ||
	    (outside && weft_outside_attach(outside, change->error)))
		return change->error->code;
	/* A thick volume stays so, and has no parent to show, as after inflating. */
	change->shows_parent = volume->record.flags & WEFT_LAYER_THIN || outside;

	int status = without_user(change, commit_roll_back);

	if (change->has_taken_effect) {
		weft_volume_hang_from(volume, change->shows_parent ? change->other : NULL);
		weft_volume_set_outside(volume, outside);
		weft_volume_update_bdev(volume);
		weft_volume_register(volume, &unreported);
	}
	return status;
}

int weft_volume_roll_back(struct weft_volume *volume, struct weft_volume *snapshot, struct weft_error *error)
{
	return weft_change_run(&(struct weft_change){ .volume = volume, .other = snapshot, .error = error },
			       roll_back);
}

/* ---- Its name and flags ---- */

static int plan_name(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	memset(edit->record.name, 0, sizeof(edit->record.name));
	memcpy(edit->record.name, change->name, strlen(change->name));
	return 0;
}

static int rename_volume(struct weft_change *change)
{
	struct weft_volume *volume = change->volume;

	if (strcmp(volume->record.name, change->name) == 0)
		return 0;

	int status = weft_volume_check_name(change->store, change->name, change->error)
			     ?: weft_change_commit(change, plan_name);

	if (change->has_taken_effect) {
		memcpy(volume->record.name, change->edits[0].record.name, sizeof(volume->record.name));
		weft_volume_update_bdev(volume);
	}
	return status;
}

int weft_volume_rename(struct weft_volume *volume, const char *name, struct weft_error *error)
{
	return weft_change_run(&(struct weft_change){ .volume = volume, .name = name, .error = error },
			       rename_volume);
}

static int change_flags(struct weft_change *change)
{
	int status = weft_change_commit(change, weft_plan_flags);

	if (change->volume->bdev && change->volume->record.flags & WEFT_LAYER_READ_ONLY)
		weft_bdev_mark_read_only(change->volume->bdev);
	return status;
}

int weft_volume_set_read_only(struct weft_volume *volume, struct weft_error *error)
{
	return weft_change_run(
		&(struct weft_change){ .volume = volume, .set_flags = WEFT_LAYER_READ_ONLY, .error = error },
		change_flags);
}

int weft_volume_mark_base(struct weft_volume *volume, bool is_base, struct weft_error *error)
{
	struct weft_change change = { .volume = volume,
				      .set_flags = is_base ? WEFT_LAYER_BASE : 0,
				      .cleared_flags = WEFT_LAYER_BASE,
				      .error = error };

	return weft_change_run(&change, change_flags);
}
