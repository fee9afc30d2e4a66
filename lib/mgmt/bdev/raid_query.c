/* Describing and saving arrays. */
#include <stdio.h>

#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/raid_names.h"
#include "rpc/write.h"

static struct weft_mirror *mirror_of(const struct weft_array *array)
{
	return array->bdev ? weft_mirror_of(array->bdev) : NULL;
}

static void put_name(struct weft_buffer *out, const char *key, const char *name)
{
	if (name)
		weft_json_put_string(out, key, name);
	else
		weft_json_put_literal(out, key, "null");
}

static void put_health(struct weft_buffer *out, const struct weft_array *array, unsigned index,
		       const struct weft_array_slot *about)
{
	if (!mirror_of(array)) {
		bool is_known = about->is_named || !weft_uuid_is_zero(&about->uuid);

		weft_json_put_string(out, "state",
				     about->is_present ? "present"
				     : is_known        ? "absent"
						       : "empty");
		return;
	}

	const struct weft_mirror_slot slot = weft_mirror_get_slot(mirror_of(array), index);

	weft_json_put_string(out, "state", weft_mirror_role_name(slot.role));
	if (!about->is_present && !weft_uuid_is_zero(&about->uuid))
		weft_json_put_uuid(out, "last_uuid", &about->uuid);
	if (slot.fault && slot.role != WEFT_MIRROR_EMPTY)
		weft_json_put_string(out, "fault", slot.fault);
	weft_json_put_uint(out, "times_put_out", slot.times_put_out);
	weft_json_put_uint(out, "read_errors", slot.read_errors);
}

/* As in SPDK, only an array that is configuring shows the name and the UUID of a base that it lacks. */
static void put_slot(struct weft_buffer *out, const struct weft_array *array, unsigned index)
{
	const struct weft_array_slot about = weft_array_get_slot(array, index);
	bool shows_lacking = array->state == WEFT_ARRAY_CONFIGURING;
	bool shows_name = about.is_present || (shows_lacking && about.is_named);

	weft_json_begin_object(out, NULL);
	put_name(out, "name", shows_name ? about.name : NULL);
	weft_json_put_uuid(out, "uuid",
			   about.is_present || shows_lacking ? &about.uuid : &(struct weft_uuid){ 0 });
	weft_json_put_bool(out, "is_configured", about.is_present);
	weft_json_put_uint(out, "data_offset", about.data_offset);
	weft_json_put_uint(out, "data_size", about.data_size);
	if (array->level == WEFT_RAID_1)
		put_health(out, array, index, &about);
	if (!shows_name && about.name)
		weft_json_put_string(out, "last_name", about.name);
	if (!about.is_present && about.refusal)
		weft_json_put_string(out, "refusal", about.refusal);
	weft_json_end_object(out);
}

static void put_progress(struct weft_buffer *out, const struct weft_mirror_report *report)
{
	weft_json_begin_object(out, "progress");
	weft_json_put_uint(out, "blocks", report->job_blocks_done);
	weft_json_put_uint(out, "percent",
			   report->job_blocks ? (uint64_t)((double)report->job_blocks_done * 100 /
							   (double)report->job_blocks)
					      : 0);
	if (report->seconds_left >= 0)
		weft_json_put_int(out, "seconds_left", report->seconds_left);
	if (report->job == WEFT_MIRROR_REBUILD)
		weft_json_put_uint(out, "copied_bytes", report->copied_bytes);
	weft_json_end_object(out);
}

/* SPDK's scripts take any `process` for a rebuild. */
static void put_job(struct weft_buffer *out, const struct weft_array *array,
		    const struct weft_mirror_report *report)
{
	bool is_rebuild = report->job == WEFT_MIRROR_REBUILD;

	weft_json_begin_object(out, is_rebuild ? "process" : "check");
	weft_json_put_string(out, "type", weft_mirror_job_name(report->job));
	if (is_rebuild)
		put_name(out, "target", weft_array_get_slot(array, report->job_slot).name);
	put_progress(out, report);
	if (report->is_stuck)
		weft_json_put_uint(out, "stuck_at_block", report->stuck_lba);
	weft_json_end_object(out);
}

static void put_mirror(struct weft_buffer *out, const struct weft_array *array, struct weft_mirror *mirror)
{
	const struct weft_mirror_report report = weft_mirror_get_report(mirror);
	bool is_degraded = false;

	for (unsigned i = 0; i < report.slot_count; i++)
		is_degraded |= weft_mirror_get_slot(mirror, i).role != WEFT_MIRROR_IN_SYNC;
	if (report.job != WEFT_MIRROR_IDLE)
		put_job(out, array, &report);
	weft_json_begin_object(out, "mirror");
	weft_json_put_bool(out, "degraded", is_degraded);
	weft_json_put_uint(out, "dirty_bytes", report.dirty_bytes);
	weft_json_put_uint(out, "copied_bytes", report.copied_bytes);
	weft_json_put_uint(out, "repaired_blocks", report.repaired_blocks);
	if (report.has_scrubbed) {
		weft_json_begin_object(out, "last_scrub");
		weft_json_put_bool(out, "complete", report.scrub_is_complete);
		weft_json_put_uint(out, "differing_blocks", report.differing_blocks);
		weft_json_put_uint(out, "unreadable_blocks", report.unreadable_blocks);
		weft_json_end_object(out);
	}
	weft_json_end_object(out);
}

static void put_state(struct weft_buffer *out, const struct weft_array *array)
{
	unsigned present = 0;

	for (unsigned i = 0; i < array->slot_count; i++)
		present += weft_array_get_slot(array, i).is_present;
	weft_json_put_uuid(out, "uuid", &array->uuid);
	weft_json_put_uint(out, "strip_size_kb", array->strip_size_kb);
	weft_json_put_string(out, "raid_level", weft_raid_level_name(array->level));
	weft_json_put_string(out, "state", weft_array_state_name(array->state));
	if (array->state != WEFT_ARRAY_ONLINE)
		weft_json_put_string(out, "reason", array->reason.text);
	weft_json_put_bool(out, "superblock", array->has_superblock);
	weft_json_put_uint(out, "num_base_bdevs", array->slot_count);
	weft_json_put_uint(out, "num_base_bdevs_discovered", present);
	weft_json_put_uint(out, "num_base_bdevs_operational", weft_array_count_operational(array));
	if (mirror_of(array))
		put_mirror(out, array, mirror_of(array));
	weft_json_begin_array(out, "base_bdevs_list");
	for (unsigned i = 0; i < array->slot_count; i++)
		put_slot(out, array, i);
	weft_json_end_array(out);
}

int weft_handle_bdev_raid_get_bdevs(struct weft_rpc_call *call,
				    const struct weft_params_bdev_raid_get_bdevs *params)
{
	weft_json_begin_array(&call->result, NULL);
	for (const struct weft_array *array = NULL; (array = weft_array_next(array));) {
		if (!(params->category & 1U << array->state))
			continue;
		weft_json_begin_object(&call->result, NULL);
		weft_json_put_string(&call->result, "name", array->name);
		put_state(&call->result, array);
		weft_json_end_object(&call->result);
	}
	weft_json_end_array(&call->result);
	return 0;
}

static void save_bases(struct weft_buffer *out, const struct weft_array *array)
{
	weft_json_begin_array(out, "base_bdevs");
	for (unsigned i = 0; i < array->slot_count; i++) {
		const struct weft_array_slot slot = weft_array_get_slot(array, i);
		char empty[sizeof(WEFT_ARRAY_EMPTY_SLOT "4294967295")];

		snprintf(empty, sizeof(empty), WEFT_ARRAY_EMPTY_SLOT "%u", i);
		weft_json_put_string(out, NULL, slot.is_named ? slot.name : empty);
	}
	weft_json_end_array(out);
	/* Without these, a base that has grown would push the data of the later ones along. */
	if (array->level != WEFT_RAID_CONCAT || array->slot_count < 2 || array->is_established ||
	    !weft_array_get_slot(array, 0).data_size)
		return;
	weft_json_begin_array(out, "data_sizes");
	for (unsigned i = 0; i + 1 < array->slot_count; i++)
		weft_json_put_uint(out, NULL, weft_array_get_slot(array, i).data_size);
	weft_json_end_array(out);
}

/* Written by hand, because the encoder takes arrays only from JSON. */
bool weft_raid_save(struct weft_buffer *out, const char *name)
{
	const struct weft_array *array = weft_array_find(name);

	if (!array || array->state == WEFT_ARRAY_OFFLINE)
		return false;
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", weft_method_bdev_raid_create.name);
	weft_json_begin_object(out, "params");
	weft_json_put_string(out, "name", array->name);
	if (!weft_uuid_is_zero(&array->uuid))
		weft_json_put_uuid(out, "uuid", &array->uuid);
	if (array->strip_size_kb)
		weft_json_put_uint(out, "strip_size_kb", array->strip_size_kb);
	weft_json_put_string(out, "raid_level", weft_raid_level_name(array->level));
	save_bases(out, array);
	if (array->has_superblock)
		weft_json_put_bool(out, "superblock", true);
	if (array->is_established)
		weft_json_put_bool(out, "assemble", true);
	if (!array->bdev)
		weft_json_put_bool(out, "configuring", true);
	weft_json_end_object(out);
	weft_json_end_object(out);
	return true;
}

static bool owns(const struct weft_bdev *bdev)
{
	return weft_array_of(bdev);
}

static void describe(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	weft_json_begin_object(out, "raid");
	put_state(out, weft_array_of(bdev));
	weft_json_end_object(out);
}

const struct weft_bdev_kind weft_raid_kind = {
	.owns = owns,
	.delete_method = &weft_method_bdev_raid_delete,
	.describe = describe,
};
