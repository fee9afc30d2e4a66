#include "mgmt/model/arrays.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/raid/array.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/trust.h"
#include "util/common.h"
#include "util/log.h"

static void changed(const char *name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, name);

	weft_model_refresh(&key);
}

static void joined(struct weft_array *array, struct weft_bdev *base)
{
	struct weft_error error;

	if (weft_trust_note_joined(array->bdev, base, &error))
		weft_log(WEFT_LOG_WARNING, "could not record whether bdev %s is to be examined: %s",
			 weft_bdev_get_info(base)->name, error.text);
}

void weft_model_follow_arrays(bool on)
{
	static const struct weft_array_watcher watcher = { changed, weft_trust_allows, joined };

	weft_mirror_set_settings(&WEFT_MIRROR_DEFAULT_SETTINGS);
	weft_arrays_watch(on ? &watcher : NULL);
}

bool weft_call_is_redundant(const struct weft_rpc_call *call)
{
	const struct weft_params_bdev_raid_create *params = call->params;

	return call->method == &weft_method_bdev_raid_create &&
	       (params->raid_level == WEFT_RAID_1 || params->configuring);
}

static int guard(struct weft_bdev *bdev, const char *trouble, struct weft_error *error)
{
	const char *name = weft_bdev_get_info(bdev)->name;

	if (weft_base_guard_array(bdev, trouble, error))
		return error->code;
	weft_log_limited(WEFT_LOG_WARNING, "bdev %s bears %s", name, weft_base_trouble(bdev));
	weft_base_refresh(name);
	return 0;
}

int weft_examine_for_array(struct weft_bdev *bdev, bool (*is_free)(struct weft_bdev *bdev),
			   struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	struct weft_raid_record record;
	struct weft_error trouble;
	int rc = weft_raid_record_read(&record, bdev, error);

	if (rc && rc != -EILSEQ && rc != -ENOTSUP)
		return rc;
	if (!is_free(bdev))
		return weft_fail(error, -EBUSY, "bdev %s has been put to use meanwhile", info->name);
	if (rc) {
		weft_fail(&trouble, rc, "%s", error->text + strlen("bdev  bears ") + strlen(info->name));
		return guard(bdev, trouble.text, error);
	}
	/* It shows through from a bdev on top of this one, or a host has written it. */
	if (weft_raid_record_find(&record, &info->uuid) < 0) {
		weft_log_limited(WEFT_LOG_NOTICE, "bdev %s bears %s", info->name,
				 weft_array_describe_superblock(&record, bdev).text);
		return -ENOENT;
	}
	rc = weft_arrays_offer_member(bdev, &record, &trouble);
	if (rc == -EBUSY)
		weft_log_limited(WEFT_LOG_NOTICE, "bdev %s bears %s", info->name, trouble.text);
	return rc && rc != -EBUSY ? guard(bdev, trouble.text, error) : 0;
}

struct weft_label weft_missing_array_hint(const char *name)
{
	const struct weft_array *array = weft_array_find(name);
	bool ends_start = !weft_keeper && !weft_dispatch_has_served();
	struct weft_label hint = { "" };

	if (array && !array->bdev)
		snprintf(hint.text, sizeof(hint.text), "; its array is not online%s: %.520s",
			 ends_start ? " (--json-ignore-init-errors lets the target run meanwhile)" : "",
			 array->reason.text);
	return hint;
}
