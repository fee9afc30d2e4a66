/* A snapshot takes over its origin's layer, and the origin goes on in a new and empty one. No I/O waits for
 * it. */
#include <errno.h>

#include "bdev/volume/change.h"

struct group {
	struct weft_store *store;
	unsigned count;
	struct weft_uuid origin_uuids[WEFT_VOLUME_GROUP_MAX];
	struct weft_volume *origins[WEFT_VOLUME_GROUP_MAX], *snapshots[WEFT_VOLUME_GROUP_MAX];
	struct weft_edit edits[2 * WEFT_VOLUME_GROUP_MAX];
};

static int plan(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct group *group = transaction->arg;

	for (unsigned i = 0; i < group->count; i++) {
		struct weft_edit *old = weft_edit_layer(transaction, group->origins[i]->layer);
		struct weft_edit *new = weft_edit_new_layer(transaction, error);

		if (!new)
			return error->code;
		weft_edit_assign(new, group->origins[i], old->record.flags | WEFT_LAYER_THIN);
		new->record.order = old->record.order;
		new->record.size_chunks = old->record.size_chunks;
		weft_edit_stand_on(new, &old->record);
		weft_edit_assign(old, group->snapshots[i],
				 (old->record.flags & WEFT_LAYER_THIN) | WEFT_LAYER_SNAPSHOT |
					 WEFT_LAYER_READ_ONLY);
	}
	return 0;
}

static int check_group(const struct weft_volume_snapshot *snapshots, unsigned count, struct weft_error *error)
{
	if (count < 1 || count > WEFT_VOLUME_GROUP_MAX)
		return weft_fail(error, -EINVAL, "a group must have from 1 to %d volumes",
				 WEFT_VOLUME_GROUP_MAX);
	for (unsigned i = 0; i < count; i++) {
		if (snapshots[i].origin->store != snapshots[0].origin->store)
			return weft_fail(error, -EINVAL,
					 "the volumes of a group must be in one store, but %s is not in %s",
					 weft_volume_alias(snapshots[i].origin).text,
					 snapshots[0].origin->store->name);
		for (unsigned j = 0; j < i; j++) {
			if (snapshots[i].origin == snapshots[j].origin)
				return weft_fail(error, -EINVAL, "the group has volume %s twice",
						 weft_volume_alias(snapshots[i].origin).text);
			if (strcmp(snapshots[i].name, snapshots[j].name) == 0)
				return weft_fail(error, -EEXIST, "the group has two snapshots called %s",
						 snapshots[i].name);
		}
	}
	return 0;
}

static int prepare(struct group *group, const struct weft_volume_snapshot *snapshots,
		   struct weft_error *error)
{
	for (unsigned i = 0; i < group->count; i++) {
		if (weft_volume_find_again(group->store, &group->origin_uuids[i], &group->origins[i],
					   error) ||
		    weft_volume_check_idle(group->origins[i], error) ||
		    !(group->snapshots[i] = weft_volume_prepare(group->store, snapshots[i].name, i, error)) ||
		    weft_volume_check_writable(group->origins[i], -EINVAL, error))
			return error->code;
		group->snapshots[i]->record.clear_method = group->origins[i]->record.clear_method;
	}
	return 0;
}

/* Returns `status`, unless that is 0 and a snapshot whose origin has a bdev can get none. */
static int introduce(const struct group *group, struct weft_volume_snapshot *snapshots, int status,
		     struct weft_error *error)
{
	for (unsigned i = 0; i < group->count; i++) {
		struct weft_volume *snapshot = group->snapshots[i], *origin = group->origins[i];

		snapshots[i].uuid = snapshot->record.uuid;
		snapshot->outside = origin->outside;
		weft_volume_enlist(snapshot);
		weft_volume_hang_from(snapshot, origin->parent);
		weft_volume_hang_from(origin, snapshot);
	}
	for (unsigned i = 0; i < group->count; i++) {
		struct weft_error failure;

		if (weft_volume_register(group->snapshots[i], &failure) && group->origins[i]->bdev &&
		    status == 0) {
			*error = failure;
			status = failure.code;
		}
	}
	return status;
}

static int take(struct group *group, struct weft_volume_snapshot *snapshots, struct weft_error *error)
{
	struct weft_transaction transaction = {
		.plan = plan, .arg = group, .edits = group->edits, .capacity = 2 * group->count
	};
	int status = prepare(group, snapshots, error)
			     ?: weft_transaction_commit(group->store, &transaction, error);

	if (transaction.has_taken_effect)
		return introduce(group, snapshots, status, error);
	for (unsigned i = 0; i < group->count; i++)
		weft_volume_free(group->snapshots[i]);
	return status;
}

int weft_volumes_snapshot(struct weft_volume_snapshot *snapshots, unsigned count, struct weft_error *error)
{
	if (check_group(snapshots, count, error))
		return error->code;

	struct group *group = weft_bdev_allocate(sizeof(*group), error);

	if (!group)
		return error->code;
	group->store = snapshots[0].origin->store;
	group->count = count;
	for (unsigned i = 0; i < count; i++)
		group->origin_uuids[i] = snapshots[i].origin->record.uuid;

	int status = weft_store_begin_turn(group->store, error);

	if (status == 0) {
		status = take(group, snapshots, error);
		weft_store_end_turn(group->store);
	}
	free(group);
	return status;
}
