#include "mgmt/model/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/volume/volume.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "util/common.h"
#include "util/log.h"

#define VOLUME_ON "volume on "

enum {
	LEAVING_TIMEOUT_MS = 10000 /* after which other storage may be accepted all the same */
};

struct difference {
	char text[400]; /* empty if there is none */
};

static struct weft_object *find_object(const char *name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, name);

	return weft_object_find(&key);
}

static struct weft_storage storage_of(const struct weft_bdev_info *info, uint64_t num_blocks)
{
	return (struct weft_storage){
		.num_blocks = num_blocks,
		.block_size = info->block_size,
		.physical_block_size = info->physical_block_size,
		.optimal_io_boundary = info->optimal_io_boundary,
		.unmap_reads_zeroes = info->unmap_reads_zeroes,
		.id = info->storage,
	};
}

const char *weft_storage_base_of_volume(const struct weft_storage *storage)
{
	return storage && strncmp(storage->id, VOLUME_ON, strlen(VOLUME_ON)) == 0
		       ? storage->id + strlen(VOLUME_ON)
		       : NULL;
}

/*
 * Its UUID says which it is, and its store how large, so only its whereabouts are kept. The result lasts
 * until the next call.
 */
static struct weft_storage storage_of_volume(const struct weft_volume *volume)
{
	static char id[sizeof(VOLUME_ON) + WEFT_BDEV_NAME_MAX];
	const struct weft_bdev *base = weft_store_get_info(weft_volume_get_info(volume).store).base;

	snprintf(id, sizeof(id), VOLUME_ON "%s", weft_bdev_get_info(base)->name);
	return (struct weft_storage){ .id = id };
}

/* NULL if no bdev has the object's name. */
static const struct weft_bdev *examine(const struct weft_object *object, struct weft_storage *found)
{
	const struct weft_bdev *bdev =
		object->kind == &weft_kind_bdev ? weft_bdev_find(weft_object_key_name(object->key)) : NULL;

	if (bdev && weft_volume_of(bdev))
		*found = storage_of_volume(weft_volume_of(bdev));
	else if (bdev)
		*found = storage_of(weft_bdev_get_info(bdev), weft_bdev_num_blocks(bdev));
	return bdev;
}

static struct difference compare(const struct weft_storage *was, const struct weft_storage *is)
{
	uint64_t had_bytes = was->num_blocks * was->block_size, has_bytes = is->num_blocks * is->block_size;
	struct difference difference = { "" };
	const char *id = is->id ?: "";

	if (weft_storage_base_of_volume(was) && is->id && weft_storage_base_of_volume(is))
		return difference;
	if (strncmp(was->id, WEFT_STORAGE_TRUNCATED, strlen(WEFT_STORAGE_TRUNCATED)) == 0 &&
	    weft_bdev_is_same_storage(was->id + strlen(WEFT_STORAGE_TRUNCATED), id))
		snprintf(difference.text, sizeof(difference.text),
			 "was truncated while it was served, and has lost data");
	else if (!weft_bdev_is_same_storage(was->id, id))
		snprintf(difference.text, sizeof(difference.text),
			 "is now another disk (it was '%.120s', and is '%.120s')", was->id, id);
	else if (was->block_size && was->block_size != is->block_size)
		snprintf(difference.text, sizeof(difference.text),
			 "now has blocks of %" PRIu32 " bytes instead of %" PRIu32, is->block_size,
			 was->block_size);

	size_t used = strlen(difference.text);

	if (has_bytes < had_bytes)
		snprintf(difference.text + used, sizeof(difference.text) - used,
			 "%sis shorter, with %" PRIu64 " of its %" PRIu64 " bytes", used ? " and " : "",
			 has_bytes, had_bytes);
	return difference;
}

int weft_storage_refuse(const char *name, const char *difference, struct weft_error *error)
{
	return weft_fail(error, -EBUSY,
			 "%.64s %s: bring back what it was, or serve it as it is with "
			 "`weft-rpc bdev_accept_storage %s`",
			 name, difference, name);
}

static bool is_equal(const struct weft_storage *a, const struct weft_storage *b)
{
	return a->num_blocks == b->num_blocks && a->block_size == b->block_size &&
	       a->physical_block_size == b->physical_block_size &&
	       a->optimal_io_boundary == b->optimal_io_boundary &&
	       a->unmap_reads_zeroes == b->unmap_reads_zeroes && strcmp(a->id, b->id) == 0;
}

bool weft_storage_is_possible(const struct weft_storage *storage)
{
	return !storage->block_size || (weft_is_power_of_two(storage->physical_block_size) &&
					storage->num_blocks <= INT64_MAX / storage->block_size);
}

void weft_storage_visit(void (*visit)(const struct weft_object *object, void *arg), void *arg)
{
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->storage)
			visit(object, arg);
		/* One that is only a name comes with its first dependant. */
		weft_list_for_each(link, &object->links, struct weft_link, in_from) {
			if (!link->to->record && link->to->storage &&
			    link->to->dependants.next == &link->in_to)
				visit(link->to, arg);
		}
	}
}

struct weft_storage *weft_storage_copy(const struct weft_storage *storage)
{
	size_t id_size = storage ? strlen(storage->id) + 1 : 0;
	struct weft_storage *copy = storage ? malloc(sizeof(*copy) + id_size) : NULL;

	if (copy) {
		*copy = *storage;
		copy->id = memcpy(copy + 1, storage->id, id_size);
	}
	return copy;
}

void weft_storage_set(struct weft_object *object, const struct weft_storage *storage)
{
	struct weft_storage *copy = weft_storage_copy(storage);

	if (storage && !copy) {
		weft_objects_spoil();
		return;
	}
	free(object->storage);
	object->storage = copy;
	if (!object->record && weft_storage_base_of_volume(copy)) {
		const struct weft_object_key store =
			weft_object_key(&weft_kind_examined, weft_storage_base_of_volume(copy));

		weft_object_set_maker(object, &store);
	}
}

static void remember(struct weft_object *object, const struct weft_storage *found)
{
	if (!found->id) {
		weft_storage_set(object, NULL); /* an edit has made it a bdev of another kind */
	} else if ((weft_keeper || object->record || weft_storage_base_of_volume(found)) &&
		   !(object->storage && is_equal(object->storage, found))) {
		weft_storage_set(object, found);
		if (weft_keeper)
			weft_keeper->changed(object, weft_object_kept_record(object));
	}
}

static void remember_as_truncated(struct weft_object *object, const struct weft_bdev *bdev)
{
	struct weft_storage truncated = storage_of(weft_bdev_get_info(bdev), weft_bdev_num_blocks(bdev));
	char id[sizeof(WEFT_STORAGE_TRUNCATED) + WEFT_BDEV_STORAGE_MAX];

	snprintf(id, sizeof(id), WEFT_STORAGE_TRUNCATED "%s", truncated.id);
	truncated.id = id;
	remember(object, &truncated);
}

/* A bdev that has a record was checked when it was registered, and shrinks only while nothing is on it. */
static void note(struct weft_object *object)
{
	struct weft_storage found;
	const struct weft_bdev *bdev = examine(object, &found);

	if (bdev && !weft_volume_of(bdev) && weft_bdev_has_lost_data(bdev))
		remember_as_truncated(object, bdev);
	else if (bdev && (object->record || !object->storage || !compare(object->storage, &found).text[0]))
		remember(object, &found);
}

void weft_storage_note(struct weft_object *object)
{
	note(object);
	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		if (!link->to->record)
			note(link->to);
	}
}

void weft_storage_changed(struct weft_bdev *bdev)
{
	struct weft_object *object = find_object(weft_bdev_get_info(bdev)->name);

	if (object && object->storage && !object->is_waiting)
		note(object);
}

void weft_storage_lost(const struct weft_bdev *bdev)
{
	struct weft_object *object = find_object(weft_bdev_get_info(bdev)->name);

	if (object && object->storage && !weft_storage_base_of_volume(object->storage) &&
	    weft_bdev_has_lost_data(bdev))
		remember_as_truncated(object, bdev);
}

bool weft_storage_is_being_accepted(void)
{
	const struct weft_object *restored = weft_model_restoring();

	return restored && restored->accepts_storage;
}

/* Only advice can be kept as it was. A promise that the storage no longer makes must go. */
static void keep_appearance(struct weft_bdev_info *info, const struct weft_storage *was)
{
	info->physical_block_size = was->physical_block_size;
	info->optimal_io_boundary = was->optimal_io_boundary;
	info->unmap_reads_zeroes &= was->unmap_reads_zeroes;
}

int weft_storage_admit(struct weft_bdev_info *info, uint64_t num_blocks, struct weft_error *error)
{
	const struct weft_object *object = find_object(info->name);

	if (!object || !object->storage || !info->storage)
		return 0;

	const struct weft_storage found = storage_of(info, num_blocks);
	const struct difference difference = compare(object->storage, &found);

	if (object->storage->block_size == found.block_size &&
	    weft_bdev_is_same_storage(object->storage->id, found.id))
		keep_appearance(info, object->storage);
	/* What storage makes by itself is let in, and its dependants are refused instead. */
	if (!difference.text[0] || !object->record)
		return 0;
	if (!weft_storage_is_being_accepted())
		return weft_storage_refuse(info->name, difference.text, error);
	weft_log(WEFT_LOG_NOTICE, "accepted that bdev %s %s", info->name, difference.text);
	return 0;
}

const char *weft_storage_saved(const char *name)
{
	const struct weft_object *object = find_object(name);

	return object && object->storage ? object->storage->id : NULL;
}

int weft_check_same_disk(const struct weft_object *object, struct weft_error *error)
{
	struct weft_storage found;

	if (object->record || !object->storage || !examine(object, &found))
		return 0;

	const struct difference difference = compare(object->storage, &found);

	return difference.text[0]
		       ? weft_storage_refuse(weft_object_key_name(object->key), difference.text, error)
		       : 0;
}

/* ---- Accepting. The lock is let go meanwhile, so the object is looked up anew at each step. ---- */

struct acceptance {
	const char *name;
	uint64_t round; /* of the last attempt that began before it */
};

static bool has_been_tried(void *arg)
{
	const struct acceptance *acceptance = arg;
	const struct weft_object *object = find_object(acceptance->name);

	return !object || !object->is_waiting ||
	       (!object->attempt.is_running && object->attempt.round != acceptance->round);
}

/* For one attempt only, so that it does not cover whatever turns up later. */
static int accept_at_next_attempt(struct weft_rpc_call *call, struct weft_object *object, const char *name)
{
	struct acceptance acceptance = { name, object->attempt.round };

	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		if (link->relation != WEFT_USES && link->to->kind == &weft_kind_bdev &&
		    !weft_bdev_find(weft_object_key_name(link->to->key)))
			return weft_fail(&call->error, -EBUSY,
					 "bdev %s stands on %s, which must come back first", name,
					 weft_object_label(link->to).text);
	}
	object->accepts_storage++;
	weft_keeper->wake(object->method->effect->is_remote);

	uint64_t serial = object->serial;
	bool was_tried = weft_dispatch_wait(call, has_been_tried, &acceptance, WEFT_REMOVAL_TIMEOUT_MS);

	object = find_object(name);
	if (!object || !object->record || object->serial != serial)
		return weft_fail(&call->error, -ENODEV, "bdev %s has been deleted", name);
	object->accepts_storage--;
	if (!object->is_waiting)
		return 0;
	if (!was_tried)
		return weft_fail(&call->error, -ETIMEDOUT,
				 "nothing was accepted, as the storage of bdev %s does not answer", name);
	return weft_fail(&call->error, -EBUSY, "nothing was accepted, as bdev %s still waits: %s", name,
			 weft_object_reason(object));
}

static bool has_left(void *name)
{
	return !weft_bdev_is_leaving(name);
}

int weft_handle_bdev_accept_storage(struct weft_rpc_call *call,
				    const struct weft_params_bdev_accept_storage *params)
{
	/* A bdev that has just been lost may still have the storage locked. */
	if (!weft_bdev_find(params->name))
		weft_dispatch_wait(call, has_left, (void *)params->name, LEAVING_TIMEOUT_MS);

	struct weft_object *object = find_object(params->name);
	struct weft_storage found;
	struct weft_error refusal;

	if (weft_keeper && object && object->is_waiting)
		return accept_at_next_attempt(call, object, params->name);
	if (!weft_keeper || !object || !weft_check_same_disk(object, &refusal) || !examine(object, &found))
		return weft_fail(&call->error, -ENODEV,
				 "no bdev '%.300s' has other or shorter storage than the saved state "
				 "records; framework_get_waiting says why each object waits",
				 params->name);
	weft_log(WEFT_LOG_NOTICE, "accepted that bdev %s %s", params->name,
		 compare(object->storage, &found).text);
	remember(object, &found);
	weft_keeper->wake(false);
	return 0;
}
