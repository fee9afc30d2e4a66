/* The methods that change arrays. */
#include <errno.h>

#include "bdev/backend.h"
#include "bdev/raid/array.h"
#include "mgmt/bdev/bdevs.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/record.h"
#include "mgmt/model/trust.h"
#include "rpc/write.h"
#include "util/common.h"

static int read_bases(struct weft_array_opts *opts, const struct weft_rpc_strings *names,
		      struct weft_error *error)
{
	if (names->count < 1 || names->count > WEFT_RAID_SLOTS_MAX)
		return weft_fail(error, -EINVAL, "base_bdevs names %zu bdevs, but must name from 1 to %d",
				 names->count, WEFT_RAID_SLOTS_MAX);
	for (const cJSON *name = names->first; opts->base_count < names->count; name = name->next)
		opts->bases[opts->base_count++] = name->valuestring;
	return 0;
}

static int read_data_sizes(struct weft_array_opts *opts, const cJSON *sizes, struct weft_error *error)
{
	bool good = opts->level == WEFT_RAID_CONCAT && cJSON_IsArray(sizes) &&
		    (unsigned)cJSON_GetArraySize(sizes) == opts->base_count - 1;
	uint64_t *size = opts->data_sizes;

	for (const cJSON *item = sizes->child; good && item; item = item->next, size++) {
		const char *number = weft_json_number(item);
		bool negative;

		good = number && weft_json_whole_number(number, size, &negative) && !negative && *size;
	}
	if (!good)
		return weft_fail(error, -EINVAL,
				 "data_sizes is only for concat, and must be an array with a positive number "
				 "of blocks for each base but the last");
	return 0;
}

static int check_unguarded(const char *name, struct weft_error *error)
{
	const struct weft_bdev *base = weft_bdev_find(name);
	const char *trouble = base ? weft_base_trouble(base) : NULL;

	return trouble ? weft_fail(error, -EEXIST, "bdev %.64s bears %s", name, trouble) : 0;
}

int weft_handle_bdev_raid_create(struct weft_rpc_call *call,
				 const struct weft_params_bdev_raid_create *params)
{
	const struct weft_object *restored = weft_model_restoring();
	struct weft_array_opts opts = { .name = params->name,
					.uuid = params->uuid,
					.level = params->raid_level,
					.strip_size_kb = params->strip_size_kb,
					.has_superblock = params->superblock,
					.is_established = params->assemble,
					.was_configuring = params->configuring,
					.is_restored = restored && !restored->is_new };

	if (read_bases(&opts, &params->base_bdevs, &call->error) ||
	    (params->data_sizes && read_data_sizes(&opts, params->data_sizes, &call->error)))
		return call->error.code;
	for (unsigned i = 0; i < opts.base_count && !restored; i++) {
		if (check_unguarded(opts.bases[i], &call->error))
			return call->error.code;
	}
	if (weft_array_create(&opts, &call->error))
		return call->error.code;

	struct weft_array *array = weft_array_find(opts.name);

	/* The saved object may have been deleted while the bases were read. */
	if (!array || array->bdev || weft_model_check_wanted(&call->error) == 0)
		return 0;
	weft_array_delete(array, false, WEFT_REMOVAL_TIMEOUT_MS, &(struct weft_error){ 0 });
	return call->error.code;
}

/* By its name, or by the UUID of its bdev. */
static struct weft_array *find(const char *name)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);

	return weft_array_find(name) ?: bdev ? weft_array_of(bdev) : NULL;
}

static struct weft_array *lookup(const char *name, struct weft_error *error)
{
	struct weft_array *array = find(name);

	if (!array)
		weft_fail(error, -ENODEV, "there is no array '%.300s'; bdev_raid_get_bdevs lists them", name);
	return array;
}

int weft_handle_bdev_raid_delete(struct weft_rpc_call *call,
				 const struct weft_params_bdev_raid_delete *params)
{
	struct weft_array *array = find(params->name);

	/* The second says what else the name is. */
	return array ? weft_array_delete(array, params->clear_sb, WEFT_REMOVAL_TIMEOUT_MS, &call->error)
		     : weft_bdev_answer_delete(call, params->name);
}

int weft_handle_bdev_raid_add_base_bdev(struct weft_rpc_call *call,
					const struct weft_params_bdev_raid_add_base_bdev *params)
{
	struct weft_array *array = lookup(params->raid_bdev, &call->error);

	/* SPDK has other words for a base that is missing. */
	if (!array)
		return call->error.code = -ENXIO;
	return check_unguarded(params->base_bdev, &call->error)
		       ?: weft_array_add(array, params->base_bdev, &call->error);
}

int weft_handle_bdev_raid_remove_base_bdev(struct weft_rpc_call *call,
					   const struct weft_params_bdev_raid_remove_base_bdev *params)
{
	return weft_array_remove_base(params->name, &call->error);
}

int weft_handle_bdev_raid_start(struct weft_rpc_call *call, const struct weft_params_bdev_raid_start *params)
{
	struct weft_array *array = lookup(params->name, &call->error);
	struct weft_bdev *trusted =
		array && params->base_bdev ? weft_bdev_lookup(params->base_bdev, &call->error) : NULL;

	if (!array || (params->base_bdev && !trusted))
		return call->error.code;
	return weft_array_start(array, trusted, &call->error);
}

int weft_handle_bdev_raid_wipe_superblock(struct weft_rpc_call *call,
					  const struct weft_params_bdev_raid_wipe_superblock *params)
{
	struct weft_bdev *base = weft_bdev_lookup(params->name, &call->error);

	if (!base)
		return call->error.code;
	weft_bdev_hold(base);
	weft_arrays_give_up(base);

	const char *name = weft_bdev_get_info(base)->name;
	const struct weft_label trouble =
		weft_base_bears_array(base) ? weft_base_unguard(base) : (struct weft_label){ "" };
	int rc = weft_array_wipe(base, &call->error);

	if (rc && trouble.text[0])
		weft_base_guard_array(base, trouble.text, &(struct weft_error){ 0 });
	weft_base_refresh(name);
	/* It is left with hosts' data all over it. */
	rc = rc ?: weft_trust_withdraw(name, &call->error);
	weft_bdev_release(base);
	return rc;
}

static struct weft_mirror *lookup_mirror(const char *name, struct weft_error *error)
{
	const struct weft_array *array = lookup(name, error);
	struct weft_mirror *mirror = array && array->bdev ? weft_mirror_of(array->bdev) : NULL;

	if (array && !mirror)
		weft_fail(error, -EINVAL, "array %s is not a mirror that is online", array->name);
	return mirror;
}

int weft_handle_bdev_raid_start_scrub(struct weft_rpc_call *call,
				      const struct weft_params_bdev_raid_start_scrub *params)
{
	struct weft_mirror *mirror = lookup_mirror(params->name, &call->error);

	return mirror ? weft_mirror_start_scrub(mirror, params->repair, &call->error) : call->error.code;
}

int weft_handle_bdev_raid_stop_scrub(struct weft_rpc_call *call,
				     const struct weft_params_bdev_raid_stop_scrub *params)
{
	struct weft_mirror *mirror = lookup_mirror(params->name, &call->error);

	if (!mirror)
		return call->error.code;
	return weft_mirror_stop_scrub(mirror)
		       ? 0
		       : weft_fail(&call->error, -ENOENT, "array %s is not being scrubbed", params->name);
}

static int take_setting(struct weft_rpc_call *call, const char *name, uint32_t given, uint32_t *setting)
{
	if (!weft_rpc_call_gives(call, name))
		return 0;
	*setting = given;
	return given ? 0 : weft_fail(&call->error, -EINVAL, "%s cannot be 0", name);
}

int weft_handle_bdev_raid_set_options(struct weft_rpc_call *call,
				      const struct weft_params_bdev_raid_set_options *params)
{
	struct weft_mirror_settings settings = weft_mirror_get_settings();

	if (take_setting(call, "process_window_size_kb", params->process_window_size_kb,
			 &settings.window_kb) ||
	    take_setting(call, "base_timeout_ms", params->base_timeout_ms, &settings.base_timeout_ms))
		return call->error.code;
	if (weft_rpc_call_gives(call, "process_max_bandwidth_mb_sec"))
		settings.max_mib_per_sec = params->process_max_bandwidth_mb_sec;
	weft_mirror_set_settings(&settings);
	return 0;
}

/* SPDK can load it, unless it has what SPDK lacks. */
void weft_save_raid_options(struct weft_buffer *out, const char *const *key)
{
	const struct weft_mirror_settings now = weft_mirror_get_settings(),
					  usual = WEFT_MIRROR_DEFAULT_SETTINGS;
	const struct weft_params_bdev_raid_set_options params = {
		.process_window_size_kb = now.window_kb,
		.process_max_bandwidth_mb_sec = now.max_mib_per_sec,
		.base_timeout_ms = now.base_timeout_ms == usual.base_timeout_ms ? 0 : now.base_timeout_ms,
	};

	if (memcmp(&now, &usual, sizeof(now)) != 0)
		weft_save_call(out, &weft_method_bdev_raid_set_options, &params, NULL);
}
