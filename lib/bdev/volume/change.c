#include "bdev/volume/change.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/outside.h"

int weft_change_run(struct weft_change *change, int (*run)(struct weft_change *change))
{
	struct weft_volume **volumes[] = { &change->volume, &change->other };
	struct weft_uuid uuids[WEFT_COUNT_OF(volumes)];
	int status = 0;

	if (change->volume)
		change->store = change->volume->store;
	if (change->other && change->other->store != change->store)
		return weft_fail(change->error, -EINVAL, "volume %s is not in store %s",
				 weft_volume_alias(change->other).text, change->store->name);
	for (size_t i = 0; i < WEFT_COUNT_OF(volumes); i++)
		uuids[i] = *volumes[i] ? (*volumes[i])->record.uuid : (struct weft_uuid){ 0 };
	if (weft_store_begin_turn(change->store, change->error))
		return change->error->code;
	for (size_t i = 0; i < WEFT_COUNT_OF(volumes) && status == 0; i++) {
		if (*volumes[i])
			status = weft_volume_find_again(change->store, &uuids[i], volumes[i], change->error);
	}
	if (status == 0 && change->volume)
		status = weft_volume_check_idle(change->volume, change->error);
	status = status ?: run(change);
	weft_store_end_turn(change->store);
	return status;
}

int weft_volume_find_again(const struct weft_store *store, const struct weft_uuid *uuid,
			   struct weft_volume **volume, struct weft_error *error)
{
	*volume = weft_store_find_volume(store, uuid);
	if (!*volume || (*volume)->is_being_deleted)
		return weft_fail(error, -ENODEV, "the volume has been deleted from store %s", store->name);
	return 0;
}

int weft_change_commit(struct weft_change *change, weft_plan *plan)
{
	struct weft_transaction transaction = {
		.plan = plan, .arg = change, .edits = change->edits, .capacity = WEFT_COUNT_OF(change->edits)
	};
	int status = weft_transaction_commit(change->store, &transaction, change->error);

	change->has_taken_effect = transaction.has_taken_effect;
	return status;
}

int weft_plan_flags(struct weft_transaction *transaction, struct weft_error *error)
{
	const struct weft_change *change = transaction->arg;
	struct weft_edit *edit = weft_edit_layer(transaction, change->volume->layer);

	edit->record.flags = (edit->record.flags & ~change->cleared_flags) | change->set_flags;
	return 0;
}

struct weft_volume *weft_volume_prepare(struct weft_store *store, const char *name, unsigned others_pending,
					struct weft_error *error)
{
	if (weft_volume_check_name(store, name, error))
		return NULL;
	if (store->volume_count + others_pending >= WEFT_STORE_VOLUMES_MAX) {
		weft_fail(error, -ENOSPC,
			  "store %s may have only %d volumes and snapshots: delete some first", store->name,
			  WEFT_STORE_VOLUMES_MAX);
		return NULL;
	}

	struct weft_volume *volume = weft_volume_allocate(store);

	if (!volume) {
		weft_fail(error, -ENOMEM, "no memory for another volume");
		return NULL;
	}
	weft_uuid_generate(&volume->record.uuid);
	memcpy(volume->record.name, name, strlen(name));
	return volume;
}

void weft_edit_assign(struct weft_edit *edit, struct weft_volume *volume, uint16_t flags)
{
	edit->volume = volume;
	edit->record.uuid = volume->record.uuid;
	memcpy(edit->record.name, volume->record.name, sizeof(edit->record.name));
	edit->record.clear_method = volume->record.clear_method;
	edit->record.flags = flags;
	edit->record.order = 0;
}

static struct weft_volume *next_under(const struct weft_volume *top, struct weft_volume *previous)
{
	struct weft_volume *next = weft_volume_next_clone(previous, NULL);

	for (; !next && previous != top; previous = previous->parent)
		next = weft_volume_next_clone(previous->parent, previous);
	return next;
}

void weft_volume_set_outside(struct weft_volume *top, struct weft_outside *outside)
{
	for (struct weft_volume *volume = top; volume; volume = next_under(top, volume)) {
		volume->outside = outside;
		if (volume->bdev && outside && !outside->bdev)
			weft_bdev_remove(volume->bdev, WEFT_REMOVAL_LOST);
		else if (volume->bdev)
			weft_bdev_review_limits(volume->bdev);
	}
}

int weft_change_attach(struct weft_change *change, const struct weft_uuid *uuid)
{
	struct weft_store *store = change->store;
	uint64_t cluster_bytes = weft_store_offset(store, store->geometry.cluster_chunks);

	change->outside = weft_outside_get(store, uuid, change->error);
	if (!change->outside || weft_outside_attach(change->outside, change->error))
		return change->error->code;

	const struct weft_bdev_info *info = weft_bdev_get_info(change->outside->bdev);
	uint64_t bytes = weft_bdev_size_bytes(change->outside->bdev);

	if (bytes % cluster_bytes || bytes / store->geometry.chunk_bytes > WEFT_CHUNKS_MAX)
		return weft_fail(change->error, -EINVAL,
				 "bdev %s has %" PRIu64
				 " bytes, but a parent in store %s must have whole clusters of %" PRIu64
				 ", and be no larger than a volume may be",
				 info->name, bytes, store->name, cluster_bytes);
	change->size_chunks = (uint32_t)(bytes / store->geometry.chunk_bytes);
	return 0;
}

int weft_volume_check_writable(const struct weft_volume *volume, int code, struct weft_error *error)
{
	if (volume->record.flags & WEFT_LAYER_READ_ONLY)
		return weft_fail(error, code, "volume %s is read-only: make a clone of it instead",
				 weft_volume_alias(volume).text);
	return 0;
}

int weft_volume_check_read_only(const struct weft_volume *volume, struct weft_error *error)
{
	if (!(volume->record.flags & WEFT_LAYER_READ_ONLY))
		return weft_fail(error, -EINVAL,
				 "volume %s can still be written: take a snapshot, and use that",
				 weft_volume_alias(volume).text);
	return 0;
}
