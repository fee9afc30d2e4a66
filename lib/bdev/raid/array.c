/* The list of arrays, and what they tell about themselves. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "bdev/raid/assembly.h"
#include "bdev/stacked/raid.h"
#include "util/common.h"
#include "util/index.h"
#include "util/log.h"

static struct {
	struct weft_list list;
	struct weft_index by_name;
	unsigned count;
	const struct weft_array_watcher *watcher;
} arrays = { WEFT_LIST_INIT(arrays.list) };

struct weft_array *weft_array_find(const char *name)
{
	char *key = weft_index_find(&arrays.by_name, name);

	return key ? weft_container_of(key, struct weft_array, name) : NULL;
}

struct weft_array *weft_array_of(const struct weft_bdev *bdev)
{
	struct weft_array *array = weft_array_find(weft_name_of(bdev));

	return array && array->bdev == bdev ? array : NULL;
}

struct weft_assembly *weft_assembly_next(const struct weft_assembly *previous)
{
	return weft_list_item_after(previous ? &previous->link : &arrays.list, &arrays.list,
				    offsetof(struct weft_assembly, link));
}

void weft_assembly_list_last(struct weft_assembly *assembly)
{
	weft_list_remove(&assembly->link);
	weft_list_append(&arrays.list, &assembly->link);
}

struct weft_array *weft_array_next(const struct weft_array *previous)
{
	struct weft_assembly *next = weft_assembly_next(weft_assembly_of(previous));

	return next ? &next->array : NULL;
}

bool weft_array_reserves(const char *name)
{
	const struct weft_array *array = weft_array_find(name);

	return array && array->state == WEFT_ARRAY_CONFIGURING && !weft_assembly_of(array)->is_starting;
}

struct weft_mirror *weft_assembly_mirror(const struct weft_assembly *assembly)
{
	return assembly->array.bdev ? weft_mirror_of(assembly->array.bdev) : NULL;
}

struct weft_bdev *weft_assembly_base(const struct weft_assembly *assembly, unsigned index)
{
	struct weft_mirror *mirror = weft_assembly_mirror(assembly);

	return mirror ? weft_mirror_get_slot(mirror, index).base
		      : weft_stacked_base(weft_raid_of(assembly->array.bdev), index);
}

struct weft_array *weft_array_on(const struct weft_bdev *base)
{
	if (weft_candidate_on(base))
		return &weft_candidate_on(base)->assembly->array;
	weft_list_for_each(assembly, &arrays.list, struct weft_assembly, link) {
		for (unsigned i = 0; assembly->array.bdev && i < assembly->array.slot_count; i++) {
			if (weft_assembly_base(assembly, i) == base)
				return &assembly->array;
		}
	}
	return NULL;
}

/* ---- Their lives ---- */

struct weft_assembly *weft_assembly_create(const struct weft_array *plan, struct weft_error *error)
{
	struct weft_array *old = weft_array_find(plan->name);

	if (old && old->state != WEFT_ARRAY_OFFLINE) {
		weft_fail(error, -EEXIST,
			  "there is already a RAID bdev called %s: choose another name, or delete that one",
			  plan->name);
		return NULL;
	}
	if (weft_bdev_check_name(plan->name, error))
		return NULL;
	if (old)
		weft_assembly_discard(weft_assembly_of(old));
	return weft_assembly_list(plan, error);
}

struct weft_assembly *weft_assembly_list(const struct weft_array *plan, struct weft_error *error)
{
	if (!arrays.watcher || arrays.count == WEFT_BDEV_COUNT_MAX) {
		weft_fail(error, -ENOSPC, "%s",
			  arrays.watcher ? "there are as many arrays as there can be bdevs: delete one first"
					 : "the target is stopping");
		return NULL;
	}

	struct weft_assembly *assembly = calloc(1, sizeof(*assembly));
	struct weft_assembly_slot *slots = calloc(plan->slot_count, sizeof(*slots));

	if (assembly)
		assembly->array = *plan;
	if (!assembly || !slots || weft_index_add(&arrays.by_name, assembly->array.name)) {
		free(assembly);
		free(slots);
		weft_fail(error, -ENOMEM, "there is no memory for another array");
		return NULL;
	}
	assembly->slots = slots;
	assembly->holds = 2;
	assembly->checks_bases = true;
	weft_fail(&assembly->array.reason, 0, "it is reading its bases");
	weft_list_init(&assembly->candidates);
	weft_list_append(&arrays.list, &assembly->link);
	arrays.count++;
	return assembly;
}

void weft_assembly_release(struct weft_assembly *assembly)
{
	if (--assembly->holds)
		return;
	weft_timer_stop(weft_admin_reactor(), &assembly->timer);
	free(assembly->slots);
	free(assembly);
}

void weft_assembly_discard(struct weft_assembly *assembly)
{
	if (!weft_list_linked(&assembly->link))
		return;
	weft_list_remove(&assembly->link);
	weft_index_remove(&arrays.by_name, assembly->array.name);
	arrays.count--;
	assembly->array.bdev = NULL;
	weft_list_for_each_safe(candidate, &assembly->candidates, struct weft_candidate, link)
		weft_candidate_drop(candidate);
	if (assembly->ledger)
		weft_assembly_wake(assembly);
	weft_assembly_report_change(assembly);
	weft_assembly_release(assembly);
}

bool weft_assembly_is(const struct weft_assembly *assembly, enum weft_array_state state)
{
	return weft_list_linked(&assembly->link) && assembly->array.state == state;
}

void weft_assembly_report_change(const struct weft_assembly *assembly)
{
	if (arrays.watcher)
		arrays.watcher->changed(assembly->array.name);
}

const struct weft_array_watcher *weft_assembly_watcher(void)
{
	return arrays.watcher;
}

void weft_arrays_watch(const struct weft_array_watcher *watcher)
{
	arrays.watcher = watcher;
	while (!watcher && !weft_list_empty(&arrays.list))
		weft_assembly_discard(weft_list_first(&arrays.list, struct weft_assembly, link));
}

int weft_assembly_explain(struct weft_assembly *assembly, int code, const char *format, ...)
{
	struct weft_error reason = { code };
	va_list args;

	va_start(args, format);
	vsnprintf(reason.text, sizeof(reason.text), format, args);
	va_end(args);
	if (strcmp(reason.text, assembly->array.reason.text) != 0)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_WARNING, "array %s %s: %s", assembly->array.name,
				  assembly->array.state == WEFT_ARRAY_OFFLINE ? "is offline" : "waits",
				  reason.text);
	assembly->array.reason = reason;
	return code;
}

/* ---- Their slots ---- */

struct weft_assembly_slot *weft_assembly_slot_of(const struct weft_assembly *assembly,
						 const struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (weft_uuid_equal(&assembly->slots[i].uuid, weft_uuid_of(bdev)))
			return &assembly->slots[i];
	}
	return NULL;
}

struct weft_assembly_slot *weft_assembly_slot_naming(const struct weft_assembly *assembly,
						     const struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < assembly->array.slot_count; i++) {
		if (assembly->slots[i].name[0] && weft_bdev_find(assembly->slots[i].name) == bdev)
			return &assembly->slots[i];
	}
	return NULL;
}

struct weft_bdev *weft_slot_find_bdev(const struct weft_assembly_slot *slot)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&slot->uuid, text);

	struct weft_bdev *bdev = weft_bdev_find(text);

	return bdev && weft_uuid_equal(weft_uuid_of(bdev), &slot->uuid) ? bdev : NULL;
}

static void describe_online(struct weft_array_slot *about, const struct weft_assembly *assembly,
			    unsigned index)
{
	struct weft_mirror *mirror = weft_mirror_of(assembly->array.bdev);
	uint64_t blocks = weft_bdev_num_blocks(assembly->array.bdev);

	if (mirror) {
		const struct weft_mirror_slot slot = weft_mirror_get_slot(mirror, index);

		about->is_present = slot.role == WEFT_MIRROR_REBUILDING || slot.role == WEFT_MIRROR_IN_SYNC;
		about->data_offset = slot.data_offset;
		about->data_size = blocks;
	} else {
		const struct weft_layout layout = weft_raid_layout(weft_raid_of(assembly->array.bdev));
		const struct weft_extent share = weft_layout_share(&layout, index, 0, blocks);

		about->is_present = true;
		about->data_offset = share.lba;
		about->data_size = share.blocks;
	}
}

struct weft_array_slot weft_array_get_slot(const struct weft_array *array, unsigned index)
{
	const struct weft_assembly *assembly = weft_assembly_of(array);
	const struct weft_assembly_slot *slot = &assembly->slots[index];
	struct weft_array_slot about = { .name = slot->name[0] ? slot->name : NULL,
					 .is_named = slot->intent != WEFT_INTENT_NONE,
					 .uuid = slot->uuid,
					 .data_size = slot->data_size,
					 .refusal = slot->refusal[0] ? slot->refusal : NULL };

	if (array->bdev) {
		describe_online(&about, assembly, index);
		return about;
	}
	about.is_present = array->state == WEFT_ARRAY_OFFLINE ? about.is_named
							      : !!weft_candidate_find(assembly, &slot->uuid);
	if (assembly->has_record && index < assembly->record.slot_count) {
		about.data_offset = assembly->record.members[index].data_offset;
		about.data_size = assembly->record.members[index].data_size;
	}
	return about;
}

unsigned weft_array_count_operational(const struct weft_array *array)
{
	const struct weft_assembly *assembly = weft_assembly_of(array);
	unsigned count = 0;

	if (array->state == WEFT_ARRAY_CONFIGURING && !assembly->has_record)
		return array->slot_count;
	for (unsigned i = 0; i < array->slot_count; i++) {
		count += array->state == WEFT_ARRAY_CONFIGURING
				 ? assembly->record.members[i].state == WEFT_MEMBER_IN_SYNC
				 : weft_array_get_slot(array, i).is_present;
	}
	return count;
}
