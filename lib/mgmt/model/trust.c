/*
 * Doubt attaches to the disks at the bottom of a stack, and so holds for whatever is built on them later. A
 * volume counts as such a disk, and its store remembers the answer. The others are remembered until the
 * daemon stops. After that, a saved configuration has a bdev_examine for each store, so the disks that it
 * brings back are all in doubt. Hosts cannot reach an array's superblock, so such an array takes the doubt
 * in place of its bases.
 */
#include "mgmt/model/trust.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/malloc/malloc.h"
#include "bdev/null/null.h"
#include "bdev/nvme/nvme.h"
#include "bdev/raid/array.h"
#include "bdev/volume/volume.h"
#include "handover/inheritance.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "util/common.h"
#include "util/log.h"

enum {
	MARKS_MAX = 1 << 20
};

struct mark {
	char text[WEFT_BDEV_NAME_MAX + WEFT_BDEV_STORAGE_MAX];
};

static struct {
	struct weft_index marks;
	unsigned mark_count;
	uint64_t changes;
	bool doubts_all; /* a mark could not be kept */
	bool is_manual;
} trust;

static struct mark mark_of(const char *sort, const char *text)
{
	struct mark mark;

	snprintf(mark.text, sizeof(mark.text), "%s %s", sort, text);
	return mark;
}

static struct mark uuid_mark(const char *sort, const struct weft_bdev *bdev)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&weft_bdev_get_info(bdev)->uuid, text);
	return mark_of(sort, text);
}

/* A disk may come back under another UUID, and not every one can say what its storage is. */
static struct mark storage_mark(const struct weft_bdev *disk)
{
	const char *storage = weft_bdev_get_info(disk)->storage;

	return storage && storage[0] ? mark_of("storage", storage) : uuid_mark("disk", disk);
}

static bool has(struct mark mark)
{
	return weft_index_find(&trust.marks, mark.text);
}

static void add(struct mark mark)
{
	if (has(mark) || trust.doubts_all || weft_is_taking_over())
		return;
	trust.changes++;
	trust.doubts_all = trust.mark_count++ == MARKS_MAX || weft_index_add_copy(&trust.marks, mark.text);
	if (trust.doubts_all)
		weft_log(WEFT_LOG_WARNING, "too many disks have been exported to remember them all, so only "
					   "bdev_examine opens a store from now on");
}

static bool take(struct mark mark)
{
	char *found = weft_index_find(&trust.marks, mark.text);

	if (!found || weft_is_taking_over())
		return false;
	trust.changes++;
	weft_index_remove(&trust.marks, found);
	free(found);
	trust.mark_count--;
	return true;
}

void weft_trust_clear(void)
{
	weft_index_free_copies(&trust.marks);
	memset(&trust, 0, sizeof(trust));
}

/* ---- Live upgrades ---- */

static void describe_mark(const char *text, void *out)
{
	weft_note_begin(out, "mark");
	weft_note_put_text(out, "text", text);
	weft_note_end(out);
}

void weft_trust_describe(struct weft_parcel *out)
{
	weft_note_put_number(out, "doubts_all", trust.doubts_all);
	weft_index_visit(&trust.marks, describe_mark, out);
}

int weft_trust_inherit(struct weft_note description, struct weft_error *error)
{
	trust.doubts_all = weft_note_number(description, "doubts_all", 1);
	weft_note_for_each(mark, description, "mark") {
		if (trust.mark_count++ == MARKS_MAX ||
		    weft_index_add_copy(&trust.marks, weft_note_text(mark, "text")))
			return weft_fail(error, -ENOMEM,
					 "cannot remember all the disks that have been exported");
	}
	return 0;
}

uint64_t weft_trust_changes(void)
{
	return trust.changes;
}

/* ---- The disks under a bdev ---- */

struct survey {
	bool (*test)(struct weft_bdev *disk);
	bool stops_at_superblocks;
	struct weft_bdev *found;
};

static bool has_superblock(const struct weft_bdev *bdev)
{
	return weft_array_of(bdev) && weft_array_of(bdev)->has_superblock;
}

static void look_under(struct weft_bdev *bdev, void *arg)
{
	struct survey *survey = arg;
	bool is_disk = weft_volume_of(bdev) || (survey->stops_at_superblocks && has_superblock(bdev));

	if (survey->found || (!is_disk && weft_bdev_visit_bases(bdev, look_under, survey)))
		return;
	if (survey->test(bdev))
		survey->found = bdev;
}

/* The first that passes the test, or NULL. */
static struct weft_bdev *find_disk(struct weft_bdev *bdev, bool (*test)(struct weft_bdev *disk))
{
	struct survey survey = { test };

	look_under(bdev, &survey);
	return survey.found;
}

/* Likewise, among those that a host of the bdev could write all over. */
static struct weft_bdev *find_exposed(struct weft_bdev *bdev, bool (*test)(struct weft_bdev *disk))
{
	struct survey survey = { test, true };

	look_under(bdev, &survey);
	return survey.found;
}

static bool is_marked_base(struct weft_bdev *disk)
{
	const struct weft_volume *volume = weft_volume_of(disk);

	return volume && weft_volume_get_info(volume).is_base;
}

static bool is_in_doubt(struct weft_bdev *disk)
{
	if (weft_volume_of(disk))
		return !is_marked_base(disk);
	return weft_bdev_get_info(disk)->shared || has(storage_mark(disk));
}

static bool may_hold_data(struct weft_bdev *disk)
{
	if (weft_malloc_get_opts(disk))
		return weft_bdev_get_totals(disk).op[WEFT_BDEV_WRITE].ops;
	return !weft_null_get_opts(disk);
}

/* Never finds one, and so comes to all. */
static bool doubt(struct weft_bdev *disk)
{
	if (!weft_volume_of(disk))
		add(storage_mark(disk));
	return false;
}

static bool outlasts_process(struct weft_bdev *disk)
{
	const struct weft_volume *volume = weft_volume_of(disk);

	if (volume)
		return !weft_bdev_is_in_memory(weft_store_get_info(weft_volume_get_info(volume).store).base);
	return !weft_malloc_get_opts(disk);
}

bool weft_bdev_is_in_memory(struct weft_bdev *bdev)
{
	return !find_disk(bdev, outlasts_process);
}

static bool is_doubted(struct weft_bdev *bdev)
{
	return find_disk(bdev, is_in_doubt) || find_exposed(bdev, is_in_doubt);
}

bool weft_trust_allows(struct weft_bdev *bdev)
{
	return !trust.is_manual && !trust.doubts_all && !is_doubted(bdev) && find_disk(bdev, may_hold_data);
}

static bool is_marked_disk(struct weft_bdev *disk)
{
	return !weft_volume_of(disk) && has(storage_mark(disk));
}

void weft_trust_explain(struct weft_bdev *bdev)
{
	const struct weft_bdev *disk = trust.is_manual ? NULL : find_disk(bdev, is_marked_disk);

	if (disk)
		weft_log_limited(
			WEFT_LOG_NOTICE,
			"bdev %s is not searched for a store, as disk %s is taken for one that was saved "
			"or exported; if it bears one, bdev_examine opens it",
			weft_bdev_get_info(bdev)->name, weft_bdev_get_info(disk)->name);
}

int weft_trust_withdraw(const char *name, struct weft_error *error)
{
	struct weft_bdev *exported = weft_bdev_find(name);

	if (weft_is_taking_over())
		return 0;
	if (exported && !weft_bdev_is_open(exported))
		weft_arrays_note_other_use(exported);
	for (struct weft_bdev *bdev;
	     (bdev = weft_bdev_find(name)) && !weft_store_on(bdev) && !weft_base_trouble(bdev);) {
		struct weft_bdev *base = find_exposed(bdev, is_marked_base);

		find_exposed(bdev, doubt);
		if (!base)
			break;
		if (weft_volume_mark_base(weft_volume_of(base), false, error))
			return error->code;
	}
	return 0;
}

/* Not for the disks under it, of which hosts may have other parts. */
int weft_trust_grant(const char *name, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_find(name);
	struct weft_volume *volume = bdev ? weft_volume_of(bdev) : NULL;

	if (weft_is_taking_over())
		return 0;
	if (volume && !is_marked_base(bdev) && !weft_bdev_get_info(bdev)->read_only)
		return weft_volume_mark_base(volume, true, error);
	if (bdev)
		take(storage_mark(bdev));
	return 0;
}

int weft_trust_note_joined(struct weft_bdev *array, struct weft_bdev *base, struct weft_error *error)
{
	const char *name = weft_bdev_get_info(base)->name;

	if (!has_superblock(array))
		return is_doubted(array) && !weft_store_on(array) ? weft_trust_withdraw(name, error) : 0;
	if (find_disk(base, is_in_doubt))
		add(storage_mark(array));
	return weft_trust_grant(name, error);
}

/* ---- Disks that a saved configuration brings back ---- */

/* A client may load a configuration call by call, so this goes by what only a saved call spells out. */
static bool is_saved(const struct weft_rpc_call *call)
{
	if (call->method == &weft_method_bdev_nvme_start_discovery)
		return true; /* only a saved one names controllers */
	if (call->method == &weft_method_bdev_nvme_attach_controller)
		return weft_rpc_call_gives(call, "multipath") &&
		       weft_rpc_call_gives(call, "ctrlr_loss_timeout_sec") &&
		       weft_rpc_call_gives(call, "reconnect_delay_sec") &&
		       weft_rpc_call_gives(call, "fast_io_fail_timeout_sec") &&
		       !weft_rpc_call_gives(call, "prchk_guard"); /* as SPDK's do */

	const struct weft_object *restored = weft_model_restoring();

	return weft_rpc_call_gives(call, "uuid") &&
	       ((restored && !restored->is_new) || weft_rpc_call_gives(call, "space") ||
		!weft_rpc_find_field(call->method->params, "space"));
}

static void note_controller(const struct weft_object_key *key, enum weft_relation relation, void *call)
{
	if (relation != WEFT_JOINS || key->kind != &weft_kind_controller)
		return;

	const char *name = weft_object_key_name(key->text);

	if (is_saved(call))
		add(mark_of("controller", name));
	else if (!weft_nvme_find(name))
		take(mark_of("controller", name));
}

void weft_trust_note_call(const struct weft_rpc_call *call)
{
	if (call->method->effect->is_remote)
		weft_visit_links(call, false, note_controller, (void *)call);
}

void weft_trust_note_registered(struct weft_bdev *bdev)
{
	const struct weft_rpc_call *call = weft_model_current_call();
	struct weft_nvme_disk_info disk;

	if (weft_nvme_get_disk(bdev, &disk)) {
		if (has(mark_of("controller", weft_nvme_get_info(disk.ctrlr)->name)))
			doubt(bdev);
	} else if (call && call->method->effect->object.kind == &weft_kind_bdev &&
		   weft_bdev_get_info(bdev)->depth == 0 && may_hold_data(bdev) && is_saved(call)) {
		doubt(bdev);
	}
}

void weft_trust_note_removed(struct weft_bdev *bdev)
{
	if (weft_malloc_get_opts(bdev) || weft_null_get_opts(bdev))
		take(storage_mark(bdev));
}

/* ---- What calls and files ask for ---- */

void weft_trust_pass_over(const char *name)
{
	char text[WEFT_UUID_TEXT_SIZE];
	struct weft_uuid uuid;

	add(mark_of("next", name));
	if (weft_uuid_parse(&uuid, name)) {
		weft_uuid_format(&uuid, text);
		add(mark_of("next", text));
	}
}

bool weft_trust_take_passing_over(const struct weft_bdev *bdev)
{
	bool by_name = take(mark_of("next", weft_bdev_get_info(bdev)->name));
	bool by_alias = take(mark_of("next", weft_bdev_alias(bdev) ?: ""));

	return take(uuid_mark("next", bdev)) || by_name || by_alias;
}

int weft_handle_bdev_set_options(struct weft_rpc_call *call,
				 const struct weft_params_bdev_set_options *params)
{
	if (weft_rpc_call_gives(call, "bdev_auto_examine"))
		trust.is_manual = !params->bdev_auto_examine;
	return 0;
}

void weft_save_bdev_options(struct weft_buffer *out, const char *const *key)
{
	if (trust.is_manual)
		weft_save_call(out, &weft_method_bdev_set_options,
			       &(struct weft_params_bdev_set_options){ 0 }, NULL);
}
