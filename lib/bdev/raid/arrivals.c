/* What arrays do when bdevs come and go without a call about them. */
#include <errno.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "util/unicode.h"

static bool is_vacant(const struct weft_assembly *assembly, const struct weft_assembly_slot *slot)
{
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);

	if (mirror)
		return !weft_mirror_get_slot(mirror, (unsigned)(slot - assembly->slots)).base;
	return assembly->array.state == WEFT_ARRAY_CONFIGURING && !weft_candidate_find(assembly, &slot->uuid);
}

/* ---- Coming ---- */

/* False if it is not wanted. A base that returns to a mirror which is online has not been asked for. */
static bool wants(const struct weft_assembly *assembly, struct weft_bdev *bdev, enum weft_intent *intent)
{
	const struct weft_assembly_slot *own = weft_assembly_slot_of(assembly, bdev);
	const struct weft_assembly_slot *named = weft_assembly_slot_naming(assembly, bdev);
	bool is_online = assembly->array.state == WEFT_ARRAY_ONLINE;

	*intent = named && is_vacant(assembly, named) ? named->intent : WEFT_INTENT_NONE;
	if (is_online && *intent == WEFT_INTENT_SAVED) {
		*intent = WEFT_INTENT_NONE;
		if (weft_base_is_untouched(bdev))
			return true;
	}
	if (*intent)
		return true;
	return own && is_vacant(assembly, own) &&
	       (is_online || !assembly->is_found || weft_assembly_watcher()->may_examine(bdev));
}

static struct weft_assembly *find_wanting(struct weft_bdev *bdev, enum weft_intent *intent)
{
	struct weft_assembly *assembly = NULL;

	while ((assembly = weft_assembly_next(assembly)) && !wants(assembly, bdev, intent))
		;
	return assembly;
}

bool weft_arrays_want(struct weft_bdev *bdev)
{
	return find_wanting(bdev, &(enum weft_intent){ 0 });
}

static int enlist_and_wait(struct weft_assembly *assembly, struct weft_bdev *bdev, enum weft_intent intent,
			   struct weft_error *error)
{
	if (!weft_candidate_enlist(assembly, bdev, intent, error))
		return error->code;
	weft_assembly_report_change(assembly);
	assembly->holds++;
	weft_assembly_await_rest(assembly);
	weft_assembly_release(assembly);
	return 0;
}

void weft_arrays_offer(struct weft_bdev *bdev)
{
	enum weft_intent intent;
	struct weft_assembly *assembly = find_wanting(bdev, &intent);
	struct weft_error error;

	if (!assembly || enlist_and_wait(assembly, bdev, intent, &error) == 0)
		return;
	weft_log_limited(WEFT_LOG_WARNING, "array %s cannot take bdev %s: %s", assembly->array.name,
			 weft_name_of(bdev), error.text);
	weft_assembly_retry_later(assembly);
	if (weft_bdev_is_open(bdev))
		weft_arrays_note_other_use(bdev);
}

static struct weft_assembly *find_by_uuid(const struct weft_uuid *uuid)
{
	struct weft_assembly *assembly = NULL;

	while ((assembly = weft_assembly_next(assembly)) &&
	       (assembly->array.state == WEFT_ARRAY_OFFLINE || !weft_uuid_equal(&assembly->array.uuid, uuid)))
		;
	return assembly;
}

static int found(struct weft_bdev *bdev, const struct weft_raid_record *record, struct weft_error *error)
{
	struct weft_array plan = { .uuid = record->uuid,
				   .level = record->level,
				   .strip_size_kb = (uint32_t)((uint64_t)record->strip_blocks *
							       record->block_size / 1024),
				   .has_superblock = true,
				   .is_established = true,
				   .slot_count = record->slot_count };

	snprintf(plan.name, sizeof(plan.name), "%s", record->name);

	struct weft_assembly *assembly = weft_assembly_create(&plan, error);

	if (!assembly)
		return weft_array_find(plan.name) || weft_bdev_find(plan.name) || error->code != -EEXIST
			       ? error->code
			       : (error->code = -EBUSY);
	assembly->is_found = true;
	assembly->slots[weft_raid_record_find(record, weft_uuid_of(bdev))].uuid = *weft_uuid_of(bdev);

	int rc = enlist_and_wait(assembly, bdev, WEFT_INTENT_NONE, error);

	if (rc)
		weft_assembly_discard(assembly);
	weft_assembly_release(assembly);
	return rc;
}

static bool is_text(const char *name)
{
	size_t length = 1;

	for (uint32_t code_point; *name && length; name += length)
		length = weft_utf8_decode(name, &code_point);
	return length;
}

int weft_arrays_offer_member(struct weft_bdev *bdev, const struct weft_raid_record *record,
			     struct weft_error *error)
{
	struct weft_assembly *assembly = find_by_uuid(&record->uuid);
	struct weft_error cause;
	int rc;

	if (record->level == WEFT_RAID_5F)
		rc = weft_fail(&cause, -ENOTSUP, "weft has no raid5f");
	else if (!is_text(record->name))
		rc = weft_fail(&cause, -EINVAL, "its name is not UTF-8");
	else if (!assembly)
		rc = found(bdev, record, &cause);
	else if (!assembly->array.has_superblock || (assembly->array.bdev && !weft_assembly_mirror(assembly)))
		rc = weft_fail(&cause, -EEXIST, "array %s has its UUID", assembly->array.name);
	else
		rc = enlist_and_wait(assembly, bdev, WEFT_INTENT_NONE, &cause);
	return rc ? weft_fail(error, rc, "the superblock of array %s, which cannot be assembled (%.250s)",
			      record->name, cause.text)
		  : 0;
}

/* ---- Going ---- */

static void forget_name(struct weft_assembly_slot *slot)
{
	if (slot)
		slot->intent = WEFT_INTENT_NONE;
}

static bool has_named_slot(const struct weft_assembly *assembly)
{
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (assembly->slots[i].intent)
			return true;
	}
	return false;
}

static void lose_candidate(struct weft_candidate *candidate, bool is_expected_back)
{
	struct weft_assembly *assembly = candidate->assembly;

	if (!is_expected_back)
		forget_name(weft_assembly_slot_of(assembly, candidate->bdev));
	assembly->holds++;
	weft_candidate_drop(candidate);
	if (assembly->is_found && !assembly->array.bdev && !assembly->is_starting &&
	    !has_named_slot(assembly)) {
		weft_assembly_discard(assembly);
	} else {
		weft_assembly_wake(assembly);
		weft_assembly_report_change(assembly);
	}
	weft_assembly_release(assembly);
}

bool weft_arrays_give_up(struct weft_bdev *bdev)
{
	struct weft_candidate *candidate = weft_candidate_on(bdev);

	if (!candidate || !candidate->assembly->is_found || !candidate->is_claimed)
		return false;
	lose_candidate(candidate, false);
	return true;
}

void weft_arrays_note_other_use(struct weft_bdev *bdev)
{
	/* The predecessor has seen that use begin. */
	if (weft_is_taking_over())
		return;

	/* The disk under a base that was deleted may be used by itself. A split's parts share an imprint. */
	const struct weft_imprint imprint =
		weft_bdev_get_info(bdev)->depth ? (struct weft_imprint){ 0 } : weft_imprint_of(bdev);

	for (struct weft_assembly *assembly = NULL; (assembly = weft_assembly_next(assembly));) {
		for (unsigned i = 0; i < assembly->array.slot_count && assembly->array.level == WEFT_RAID_1;
		     i++) {
			struct weft_assembly_slot *slot = &assembly->slots[i];

			if (!is_vacant(assembly, slot) || !assembly->has_record ||
			    weft_uuid_is_zero(&slot->uuid) ||
			    !(weft_uuid_equal(&slot->uuid, weft_uuid_of(bdev)) ||
			      (imprint.storage && weft_imprints_match(imprint, slot->imprint))))
				continue;
			slot->is_spoilt = true;
			weft_assembly_wake(assembly);
		}
	}
}

/* It stays listed for as long as one of its bases is there, as in SPDK. */
static void go_offline(struct weft_assembly *assembly, enum weft_removal reason)
{
	struct weft_array *array = &assembly->array;

	array->bdev = NULL;
	array->state = WEFT_ARRAY_OFFLINE;
	if (reason == WEFT_REMOVAL_DELETED && assembly->ledger_fate == WEFT_LEDGER_KEPT)
		assembly->ledger_fate = WEFT_LEDGER_RELEASED;
	weft_fail(&array->reason, -ENODEV,
		  "it has lost a base that it cannot do without: when that is back, create the array again");
	weft_list_for_each_safe(candidate, &assembly->candidates, struct weft_candidate, link)
		weft_candidate_drop(candidate);
	for (unsigned i = 0; i < array->slot_count; i++) {
		if (!weft_slot_find_bdev(&assembly->slots[i]))
			forget_name(&assembly->slots[i]);
	}
	if (!has_named_slot(assembly))
		weft_assembly_discard(assembly);
}

static void note_base_removed(struct weft_assembly *assembly, struct weft_bdev *bdev,
			      enum weft_removal reason)
{
	struct weft_candidate *candidate = weft_candidate_find(assembly, weft_uuid_of(bdev));
	struct weft_assembly_slot *slot = weft_assembly_slot_of(assembly, bdev);

	if (candidate) {
		lose_candidate(candidate, reason == WEFT_REMOVAL_LOST);
	} else if (slot && assembly->array.state == WEFT_ARRAY_OFFLINE) {
		forget_name(slot);
		if (!has_named_slot(assembly))
			weft_assembly_discard(assembly);
	} else if (slot && assembly->array.level == WEFT_RAID_1 && reason == WEFT_REMOVAL_DELETED) {
		forget_name(slot);
		weft_assembly_report_change(assembly);
	}
}

void weft_arrays_note_removed(struct weft_bdev *bdev, enum weft_removal reason)
{
	for (struct weft_assembly *assembly = weft_assembly_next(NULL), *after; assembly; assembly = after) {
		after = weft_assembly_next(assembly);
		if (assembly->array.bdev == bdev)
			go_offline(assembly, reason);
		else
			note_base_removed(assembly, bdev, reason);
	}
}

void weft_arrays_note_resized(struct weft_bdev *bdev)
{
	struct weft_array *array = weft_array_of(bdev);

	if (array && array->has_superblock && array->level != WEFT_RAID_1)
		weft_assembly_wake(weft_assembly_of(array));
}
