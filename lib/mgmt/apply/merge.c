#include "mgmt/apply/merge.h"

#include "mgmt/apply/edits.h"
#include "mgmt/apply/naming.h"
#include "mgmt/model/storage.h"
#include "util/common.h"

/* What the target chooses if the file does not, and hosts rely on from then on. */
static const char *const generated[] = { "uuid", "nguid", "block_size", "image_id", "serial_number", NULL };

/* These leave a bdev or a namespace the same disk. Any other field may make it another. */
static const char *const superficial[] = { "readonly",
					   "read_only",
					   "fallocate",
					   "space",
					   "multipath",
					   "timeout_sec",
					   "avg_read_latency",
					   "p99_read_latency",
					   "avg_write_latency",
					   "p99_write_latency",
					   "no_auto_visible",
					   "anagrpid",
					   "ptpl_file",
					   "no_reservations",
					   "nowait",
					   "workers_only",
					   "key_name", /* so that another secret is refused */
					   NULL };

/* And these a namespace, whose data they do not touch. */
static const char *const presentation[] = { "num_blocks", "physical_block_size", "optimal_io_boundary",
					    "unmap_reads_zeroes", NULL };

bool weft_recipes_agree(const struct weft_recipe *a, const struct weft_recipe *b)
{
	struct weft_fields differing;

	return a->method == b->method && weft_recipe_compare(a, b, &differing) && !differing.count;
}

static bool is_disk(const struct weft_kind *kind)
{
	return kind == &weft_kind_bdev || kind == &weft_kind_namespace;
}

/*
 * An applied file's alias that leads nowhere now, as at a start or after a rename, is taken to have led to
 * this volume. One that has never been applied may mean any.
 */
static bool is_former_alias(const char *given, const char *recorded)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, recorded);
	const struct weft_object *name = weft_object_find(&key);

	return strchr(given, '/') && !weft_bdev_find(given) && name &&
	       weft_storage_base_of_volume(name->storage);
}

/* A record has absolute paths, and the names of bdevs where a file may have their UUIDs. */
static bool is_same_name(const struct weft_recipe *file, const cJSON *given, const cJSON *recorded,
			 bool was_applied)
{
	if (!cJSON_IsString(given) || !cJSON_IsString(recorded))
		return false;

	const char *text = given->valuestring, *whole = recorded->valuestring;
	const char *end = strlen(whole) > strlen(text) ? strchr(whole, '\0') - strlen(text) : NULL;

	return strcmp(weft_bdev_name_for(file, text), whole) == 0 ||
	       (was_applied && is_former_alias(text, whole)) ||
	       (end && text[0] != '/' && whole[0] == '/' && end[-1] == '/' && strcmp(end, text) == 0);
}

static bool is_only_spelt_otherwise(const struct weft_recipe *had, const struct weft_recipe *file,
				    const char *field, bool was_applied)
{
	const cJSON *given = weft_recipe_get(file, field), *recorded = weft_recipe_get(had, field);

	if (!is_disk(file->method->effect->object.kind))
		return false;
	if (!cJSON_IsArray(given) || !cJSON_IsArray(recorded))
		return is_same_name(file, given, recorded, was_applied);
	for (given = given->child, recorded = recorded->child;
	     is_same_name(file, given, recorded, was_applied); given = given->next)
		recorded = recorded->next;
	return !given && !recorded;
}

/* Calls may replace them all, and it is still the same disk. */
static bool are_bases_of_mirror(const struct weft_recipe *recipe, const char *field)
{
	return recipe->method == &weft_method_bdev_raid_create && strcmp(field, "base_bdevs") == 0 &&
	       strcmp(weft_recipe_text(recipe, "raid_level") ?: "", "raid1") == 0;
}

bool weft_is_another_object(const struct weft_recipe *had, const struct weft_recipe *last)
{
	struct weft_fields differing;

	if (!is_disk(last->method->effect->object.kind))
		return false;
	if (had->method != last->method || !weft_recipe_compare(had, last, &differing))
		return true;
	for (size_t i = 0; i < differing.count; i++) {
		const char *name = differing.names[i];
		const cJSON *given = weft_recipe_get(last, name);

		if ((cJSON_IsString(given) || cJSON_IsArray(given)) &&
		    !weft_rpc_is_named(name, "", superficial) && !are_bases_of_mirror(had, name) &&
		    !is_only_spelt_otherwise(had, last, name, true))
			return true;
	}
	return false;
}

/*
 * The file takes over an object that calls made. What it leaves out stays, so that no key or mask is lost;
 * but a subsystem is open only if the file says so.
 */
static bool is_asked_for(const struct weft_recipe *declared, const char *name)
{
	const struct weft_rpc_field *field = weft_field_of(declared->method, name);

	if (!field)
		return declared->later;
	return !field->unsaved && (weft_recipe_get(declared, name) || strcmp(name, "allow_any_host") == 0);
}

/* A discovery has named more controllers since the file was written, and no name may pass to another disk. */
static void keep_controllers(struct weft_step *step, const struct weft_fields *edited)
{
	if (weft_recipe_get(&step->wanted, "controllers") &&
	    (weft_fields_have(edited, "controllers") || weft_fields_have(edited, "subnqns")))
		return;
	weft_recipe_set(&step->wanted, "controllers", weft_recipe_get(&step->had, "controllers"));
	weft_recipe_set(&step->wanted, "subnqns", weft_recipe_get(&step->had, "subnqns"));
}

/* As when the file catches up with the renaming of a volume. */
static bool names_same_bdev(const struct weft_recipe *had, const struct weft_recipe *file, const char *field)
{
	const char *given = weft_recipe_text(file, field), *recorded = weft_recipe_text(had, field);
	const struct weft_bdev *bdev = given && recorded && strchr(given, '/') ? weft_bdev_find(given) : NULL;

	return bdev && strcmp(weft_bdev_get_info(bdev)->name, recorded) == 0;
}

static void find_edits(struct weft_step *step, const struct weft_recipe *last,
		       const struct weft_recipe *declared, struct weft_fields *edited)
{
	struct weft_fields differing;
	bool takes_over = !last || last->method != declared->method;

	step->wanted = weft_recipe_copy(takes_over ? &step->had : declared);
	step->wanted.failed |= !weft_recipe_compare(takes_over ? &step->had : last, declared, &differing);
	edited->count = 0;
	for (size_t i = 0; i < differing.count; i++) {
		const char *name = differing.names[i];

		if (takes_over && (!is_asked_for(declared, name) ||
				   is_only_spelt_otherwise(&step->had, declared, name, false)))
			continue;
		if (is_disk(step->kind) && names_same_bdev(&step->had, declared, name))
			continue;
		weft_fields_add(edited, name);
		if (takes_over && weft_field_of(declared->method, name))
			weft_recipe_set(&step->wanted, name, weft_recipe_get(declared, name));
		else if (takes_over)
			weft_recipe_set_later(&step->wanted, declared->later);
	}
	/* A listener's record may divide the same ANA states between the two in another way. */
	if (step->kind == &weft_kind_listener && step->had.later &&
	    (weft_fields_have(edited, "ana_state") || weft_fields_have(edited, WEFT_LATER_CALLS))) {
		weft_fields_add(edited, "ana_state");
		weft_fields_add(edited, WEFT_LATER_CALLS);
	}
	if (!weft_step_needs_start(step))
		weft_keep_changes_in_place(&step->wanted, &step->had, edited);
	if (step->kind == &weft_kind_nvme_discovery)
		keep_controllers(step, edited);
}

void weft_merge_anew(struct weft_step *step, const struct weft_recipe *last,
		     const struct weft_recipe *declared)
{
	struct weft_fields edited;

	weft_recipe_clear(&step->wanted);
	if (declared->method == step->had.method)
		find_edits(step, last, declared, &edited);
	else
		step->wanted = weft_recipe_copy(declared);
	for (const char *const *name = generated; *name; name++)
		weft_recipe_set(&step->wanted, *name, weft_recipe_get(declared, *name));
	step->fate = WEFT_FATE_REPLACED;
}

static enum weft_fate fate_for(const struct weft_step *step, const char *field)
{
	const struct weft_kind *kind = step->kind;

	if (weft_step_needs_start(step) || weft_can_change_in_place(&step->wanted, field))
		return WEFT_FATE_CHANGED;
	if (kind == &weft_kind_namespace && weft_rpc_is_named(field, "", presentation))
		return WEFT_FATE_RENEWED;
	if (weft_step_attaches_controllers(step) || kind == &weft_kind_split || kind == &weft_kind_cluster ||
	    (is_disk(kind) && !weft_rpc_is_named(field, "", superficial)))
		return WEFT_FATE_REPLACED;
	return WEFT_FATE_RENEWED;
}

/* The target keeps these in other terms, so the record cannot tell whether they are in effect. */
static bool is_unsaved(const struct weft_recipe *recipe, const char *name)
{
	const struct weft_rpc_field *field = weft_field_of(recipe->method, name);

	return field && field->unsaved;
}

/* Calls may have masked or resized it. What becomes of a file's space follows from the other fields. */
static void keep_what_is_not_edited(struct weft_step *step, const struct weft_fields *differing,
				    const struct weft_fields *edited)
{
	for (size_t i = 0; i < differing->count; i++) {
		const char *name = differing->names[i];

		if (!weft_fields_have(edited, name) && strcmp(name, "space") != 0 &&
		    strcmp(name, "fallocate") != 0)
			weft_recipe_set(&step->wanted, name, weft_recipe_get(&step->had, name));
	}
}

bool weft_merge(struct weft_step *step, const struct weft_recipe *last, const struct weft_recipe *declared)
{
	struct weft_fields edited, differing;
	struct weft_buffer names = { 0 };

	if (declared->method != step->had.method) {
		weft_merge_anew(step, last, declared);
		step->fate = weft_step_needs_start(step) ? WEFT_FATE_CHANGED : step->fate;
		return true;
	}
	find_edits(step, last, declared, &edited);
	for (const char *const *name = generated; *name; name++) {
		bool is_reset = weft_fields_have(&edited, *name) && !is_disk(step->kind);

		if (!weft_recipe_get(declared, *name) && !is_reset &&
		    !(strcmp(*name, "nguid") == 0 && cJSON_IsTrue(weft_recipe_get(declared, "no_nguid"))))
			weft_recipe_set(&step->wanted, *name, weft_recipe_get(&step->had, *name));
	}
	step->wanted.failed |= !weft_recipe_compare(&step->had, &step->wanted, &differing);
	step->fate = WEFT_FATE_CHANGED;
	for (size_t i = 0; i < edited.count; i++) {
		const char *name = edited.names[i];

		if (!weft_fields_have(&differing, name) && !is_unsaved(declared, name))
			continue;
		step->fate = WEFT_MAX(step->fate, fate_for(step, name));
		weft_buffer_append_text(&names, names.size ? ", " : "");
		weft_buffer_append_text(&names, name);
	}

	bool differs = names.size || names.failed || step->wanted.failed;

	step->fields = names.size ? strndup(names.data, names.size) : NULL;
	weft_buffer_clear(&names);
	if (step->fate == WEFT_FATE_REPLACED)
		weft_merge_anew(step, last, declared);
	else if (is_disk(step->kind))
		keep_what_is_not_edited(step, &differing, &edited);
	return differs;
}
