#include "mgmt/model/deferred.h"

#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "mgmt/model/restore.h"
#include "util/common.h"

int weft_defer(struct weft_rpc_call *call, const void *params, const char *reason)
{
	const struct weft_object_key key = weft_key_of_call(call, false);
	struct weft_buffer record = { 0 };

	weft_save_call(&record, call->method, params, NULL);

	struct weft_object *object = weft_object_put(&key, &record, true);

	if (!object)
		return weft_objects_check(&call->error);
	weft_restore_note_reason(object, reason);
	if (weft_keeper)
		weft_keeper->wake(false);
	return 0;
}

static bool has_all_it_needs(const struct weft_object *object)
{
	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		const struct weft_object *needed = link->to;

		if (needed->is_waiting ||
		    (needed->kind == &weft_kind_bdev && !weft_bdev_find(weft_object_key_name(needed->key))))
			return false;
	}
	return true;
}

/* The oldest that is newer than `serial`, or NULL. Keys load early, so this passes over few objects. */
static struct weft_object *find_due(uint64_t serial)
{
	struct weft_object *oldest = NULL;

	for (struct weft_object *key = NULL; weft_objects_waiting() && (key = weft_object_next(key)) &&
					     key->kind->rank <= weft_kind_crypto_key.rank;) {
		if (key->kind != &weft_kind_crypto_key)
			continue;
		weft_list_for_each(link, &key->dependants, struct weft_link, in_to) {
			struct weft_object *bdev = link->from;

			if (bdev->is_waiting && !bdev->attempt.is_running && bdev->serial > serial &&
			    (!oldest || bdev->serial < oldest->serial) && has_all_it_needs(bdev))
				oldest = bdev;
		}
	}
	return oldest;
}

void weft_deferred_try(void)
{
	uint64_t serial = 0;

	for (struct weft_object *bdev;
	     !weft_model_is_handling() && !weft_objects_are_held() && (bdev = find_due(serial));) {
		serial = bdev->serial;
		bdev->attempt.is_running = true;
		weft_restore_now(bdev, &(struct weft_error){ 0 });
		bdev->attempt.is_running = false;
		/* An older one may stand on it, and so may what the state brings back. */
		if (!bdev->is_waiting) {
			serial = 0;
			if (weft_keeper)
				weft_keeper->wake(false);
		}
		weft_object_release(bdev);
	}
}
