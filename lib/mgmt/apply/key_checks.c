#include "mgmt/apply/key_checks.h"

#include <sys/stat.h>

#include "mgmt/apply/merge.h"
#include "mgmt/model/storage.h"
#include "util/common.h"

static bool is_crypto(const struct weft_recipe *recipe)
{
	return recipe->method == &weft_method_bdev_crypto_create;
}

static const struct weft_step *step_of_bdev(const struct weft_plan *plan, const char *name)
{
	return weft_plan_find(plan, weft_object_key(&weft_kind_bdev, name).text);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	if (strcmp(a, b) == 0)
		return true;
	weft_admin_unlock();

	bool are_there = stat(a, &first) == 0 && stat(b, &second) == 0;

	weft_admin_lock();
	return are_there && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* Two bases of different names. */
static bool is_renamed(const struct weft_recipe *had, const struct weft_recipe *wanted)
{
	if (weft_recipe_text(had, "filename") && weft_recipe_text(wanted, "filename"))
		return is_same_file(weft_recipe_text(had, "filename"), weft_recipe_text(wanted, "filename"));
	if (had->method != wanted->method || had->method == &weft_method_bdev_malloc_create)
		return false;

	struct weft_recipe renamed = weft_recipe_copy(wanted);

	weft_recipe_set(&renamed, "name", weft_recipe_get(had, "name"));

	bool is_same = !weft_is_another_object(had, &renamed);

	weft_recipe_clear(&renamed);
	return is_same;
}

static bool has_same_base(const struct weft_plan *plan, const struct weft_step *old,
			  const struct weft_step *new)
{
	const char *had = weft_recipe_text(&old->had, "base_bdev_name") ?: "";
	const char *wanted = weft_recipe_text(&new->wanted, "base_bdev_name") ?: "";
	const struct weft_step *went = step_of_bdev(plan, had), *comes = step_of_bdev(plan, wanted);

	return strcmp(had, wanted) == 0 ||
	       (weft_bdev_find(had) && weft_bdev_find(had) == weft_bdev_find(wanted)) ||
	       (went && comes && went->had.method && comes->wanted.method &&
		is_renamed(&went->had, &comes->wanted));
}

/* The storage counts before the name, as two disks may swap names. */
static const struct weft_step *forebear_of(const struct weft_plan *plan, const struct weft_step *step)
{
	for (size_t i = 0; i < plan->count; i++) {
		const struct weft_step *old = plan->steps[i];

		if (is_crypto(&old->had) && old->fate >= WEFT_FATE_REPLACED && has_same_base(plan, old, step))
			return old;
	}
	return is_crypto(&step->had) ? step : NULL;
}

bool weft_plan_pass_on_key_checks(const struct weft_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct weft_step *step = plan->steps[i];
		bool is_new = step->fate == WEFT_FATE_CREATED || step->fate == WEFT_FATE_REPLACED;
		const struct weft_step *forebear =
			is_new && is_crypto(&step->wanted) ? forebear_of(plan, step) : NULL;
		const struct weft_object *object = forebear ? weft_step_object(forebear) : NULL;

		if (!object || !object->storage)
			continue;
		step->inherited = weft_storage_copy(object->storage);
		if (!step->inherited)
			return false;
		step->inherited->num_blocks = 0; /* the base answers for its size */
	}
	return true;
}
