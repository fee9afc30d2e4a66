#include "mgmt/apply/plan.h"

#include <stdarg.h>
#include <stdio.h>

#include "bdev/malloc/malloc.h"
#include "bdev/volume/volume.h"
#include "mgmt/apply/merge.h"
#include "mgmt/nvmf/move_records.h"
#include "mgmt/nvmf/moves.h"
#include "mgmt/nvmf/reservation_files.h"
#include "target/admin/reservation_operator.h"
#include "util/common.h"

static struct weft_object *find_object(const struct weft_kind *kind, const char *text)
{
	const struct weft_object_key key = weft_key_from_text(kind, text);

	return weft_object_find(&key);
}

struct weft_object *weft_find_recorded(const struct weft_kind *kind, const char *text)
{
	struct weft_object *object = find_object(kind, text);

	return object && object->record ? object : NULL;
}

struct weft_object *weft_step_object(const struct weft_step *step)
{
	return weft_find_recorded(step->kind, step->key);
}

struct weft_label weft_step_label(const struct weft_step *step)
{
	return weft_key_label(step->kind, step->key);
}

struct weft_label weft_step_origin(const struct weft_plan *plan, const struct weft_step *step)
{
	struct weft_label origin;
	char line[sizeof(":-2147483648")] = "";

	if (step->place.line)
		snprintf(line, sizeof(line), ":%d", step->place.line);
	snprintf(origin.text, sizeof(origin.text), "%.300s%s%s%.100s", plan->config->path, line,
		 plan->caller ? " for " : "", plan->caller ?: "");
	return origin;
}

bool weft_step_needs_start(const struct weft_step *step)
{
	const struct weft_rpc_method *method = step->wanted.method ?: step->had.method;

	return step->kind == &weft_kind_transport ||
	       (method && step->kind != &weft_kind_call && (method->phases & WEFT_PHASE_STARTUP));
}

bool weft_step_destroys_data(const struct weft_step *step)
{
	return step->had.method == &weft_method_bdev_malloc_create &&
	       weft_malloc_holds_data(weft_object_key_name(step->key));
}

struct weft_step *weft_plan_find(const struct weft_plan *plan, const char *key)
{
	char *found = weft_index_find(&plan->by_key, key);

	return found ? weft_container_of(found, struct weft_step, key) : NULL;
}

struct weft_step *weft_plan_find_for(const struct weft_plan *plan, const struct weft_object_key *key)
{
	struct weft_step *step = weft_plan_find(plan, key->text);
	struct weft_object_key maker;
	uint64_t number;

	if (step || key->kind != &weft_kind_bdev || weft_object_has_record(key) ||
	    !weft_maker_key(&maker, weft_object_key_name(key->text), &number))
		return step;
	return weft_plan_find(plan, maker.text);
}

void weft_plan_refuse(const struct weft_plan *plan, const struct weft_step *step, const char *format, ...)
{
	struct weft_error problem;
	va_list args;

	va_start(args, format);
	vsnprintf(problem.text, sizeof(problem.text), format, args);
	va_end(args);
	if (step->place.line)
		weft_config_problem(plan->config, &step->place, "%s", problem.text);
	else
		weft_config_problem(plan->config, NULL, "cannot be applied: %s", problem.text);
}

static void free_step(struct weft_plan *plan, struct weft_step *step)
{
	weft_index_remove(&plan->by_key, step->key);
	weft_recipe_clear(&step->had);
	weft_recipe_clear(&step->wanted);
	free(step->fields);
	free(step->inherited);
	free(step->storage);
	free(step);
}

void weft_plan_clear(struct weft_plan *plan)
{
	while (plan->count)
		free_step(plan, plan->steps[--plan->count]);
	free(plan->steps);
	plan->steps = NULL;
	plan->capacity = 0;
}

static bool make_room(struct weft_plan *plan)
{
	if (plan->count < plan->capacity)
		return true;

	size_t capacity = 2 * plan->capacity + 16;
	struct weft_step **steps = reallocarray(plan->steps, capacity, sizeof(struct weft_step *));

	if (steps) {
		plan->steps = steps;
		plan->capacity = capacity;
	}
	return steps;
}

/* With `had`, if the table has the object. NULL, as a problem, if there is no memory. */
static struct weft_step *add_step(struct weft_plan *plan, const struct weft_kind *kind, const char *key,
				  enum weft_fate fate)
{
	const struct weft_declared *declared = weft_declared_find(plan->declaration, key);
	const struct weft_object *object = weft_find_recorded(kind, key);
	size_t size = strlen(key) + 1;
	struct weft_step *step = make_room(plan) ? calloc(1, sizeof(*step) + size) : NULL;

	if (!step || weft_index_add(&plan->by_key, memcpy(step->key, key, size))) {
		free(step);
		weft_config_keep(plan->config, NULL);
		return NULL;
	}
	step->kind = kind;
	step->fate = fate;
	step->had = weft_recipe_of_record(object ? object->record : NULL);
	step->serial = object ? object->serial : 0;
	step->order = WEFT_CONFIG_CALLS_MAX + step->serial;
	step->place = declared ? declared->place : step->place;
	weft_list_init(&step->in_work);
	plan->steps[plan->count++] = step;
	return step;
}

static const struct weft_recipe *last_recipe(const struct weft_plan *plan, const char *key)
{
	const struct weft_declared *last = weft_declared_find(plan->last, key);

	return last ? &last->recipe : NULL;
}

/* ---- What the file itself asks for ---- */

static void plan_creation(struct weft_plan *plan, const struct weft_declared *declared)
{
	struct weft_step *step = add_step(plan, declared->kind, declared->key, WEFT_FATE_CREATED);

	if (step)
		step->wanted = weft_recipe_copy(&declared->recipe);
}

static void look_for_unknown_alias(const struct weft_object_key *key, enum weft_relation relation,
				   void *alias)
{
	const char *name = key->kind == &weft_kind_bdev ? weft_object_key_name(key->text) : "";

	if (strchr(name, '/') && !weft_bdev_find(name))
		*(struct weft_label *)alias = weft_key_label(key->kind, key->text);
}

static bool has_moved(const struct weft_step *step)
{
	struct weft_uuid uuid;

	return step->kind == &weft_kind_namespace &&
	       weft_uuid_parse(&uuid, weft_recipe_text(&step->had, "uuid") ?: "") &&
	       weft_move_records_have(weft_recipe_text(&step->had, "nqn"), &uuid);
}

static void refuse_taking_over(const struct weft_plan *plan, const struct weft_step *step)
{
	struct weft_label alias = { "" };

	weft_recipe_visit_links(&step->wanted, look_for_unknown_alias, &alias);
	if (alias.text[0])
		weft_plan_refuse(plan, step,
				 "calls have made %s, and no open store has %s to compare it with: apply the "
				 "file while that volume is there, or give its UUID",
				 weft_step_label(step).text, alias.text);
	else if (has_moved(step))
		weft_plan_refuse(plan, step, "%s has moved to bdev %s: give that as its bdev_name",
				 weft_step_label(step).text, weft_recipe_text(&step->had, "bdev_name"));
	else
		weft_plan_refuse(plan, step,
				 "calls have made another %s: remove that first, or describe it as it is",
				 weft_step_label(step).text);
}

static void plan_edit(struct weft_plan *plan, const struct weft_declared *declared)
{
	const struct weft_recipe *last = last_recipe(plan, declared->key);

	if (last && weft_recipes_agree(last, &declared->recipe))
		return;
	if (declared->kind == &weft_kind_call || !weft_find_recorded(declared->kind, declared->key)) {
		plan_creation(plan, declared);
		return;
	}

	struct weft_step *step = add_step(plan, declared->kind, declared->key, WEFT_FATE_CHANGED);

	if (!step || step->had.failed) {
		weft_config_keep(plan->config, NULL);
		return;
	}
	if (last && weft_is_another_object(&step->had, last))
		last = NULL;
	if (!weft_merge(step, last, &declared->recipe))
		free_step(plan, plan->steps[--plan->count]);
	else if (!last && step->fate == WEFT_FATE_REPLACED)
		refuse_taking_over(plan, step);
}

static void plan_removal(struct weft_plan *plan, const struct weft_declared *last)
{
	/* A store stays open for as long as its base is there. */
	if (weft_declared_find(plan->declaration, last->key) || !weft_find_recorded(last->kind, last->key) ||
	    last->kind == &weft_kind_examined)
		return;

	struct weft_step *step = add_step(plan, last->kind, last->key, WEFT_FATE_REMOVED);

	if (step && !step->had.failed && weft_is_another_object(&step->had, &last->recipe))
		free_step(plan, plan->steps[--plan->count]);
}

/* Without listeners it does no harm, and calls may have added some. */
static void keep_transport_if_needed(const struct weft_plan *plan, struct weft_step *step)
{
	bool is_needed = !plan->is_at_start;

	weft_list_for_each(link, &weft_step_object(step)->dependants, struct weft_link, in_to) {
		const struct weft_step *listener = weft_plan_find(plan, link->from->key);

		is_needed |= !listener || listener->fate != WEFT_FATE_REMOVED;
	}
	if (is_needed)
		step->fate = WEFT_FATE_KEPT;
}

struct member {
	struct weft_plan *plan;
	const struct weft_step *step; /* a path or a discovery */
};

/* Its disks go with its last member. */
static void plan_controller(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	if (relation != WEFT_JOINS)
		return;

	struct weft_plan *plan = ((struct member *)arg)->plan;
	const struct weft_step *member = ((struct member *)arg)->step;
	const struct weft_object *controller = weft_object_find(key);
	struct weft_step *step = weft_plan_find(plan, key->text);
	bool had_paths = false;

	if (controller) {
		weft_list_for_each(link, &controller->dependants, struct weft_link, in_to) {
			if (link->relation == WEFT_JOINS && !weft_plan_find(plan, link->from->key))
				return;
			had_paths |= link->relation == WEFT_JOINS;
		}
	}
	step = step ?: add_step(plan, key->kind, key->text, WEFT_FATE_REMOVED);
	if (step && member->fate != WEFT_FATE_REMOVED) {
		step->fate = had_paths ? WEFT_FATE_REPLACED : WEFT_FATE_CREATED;
		step->place = member->place;
	}
}

static void plan_controllers(struct weft_plan *plan, const struct weft_step *step)
{
	const struct weft_recipe *recipes[] = { &step->had, &step->wanted };

	for (size_t i = 0; i < WEFT_COUNT_OF(recipes); i++) {
		if (recipes[i]->method &&
		    !weft_recipe_visit_links(recipes[i], plan_controller, &(struct member){ plan, step }))
			weft_config_keep(plan->config, NULL);
	}
}

/* ---- What follows from that ---- */

/* Calls may have put another disk under the key that the file has. */
static bool is_the_files(const struct weft_object *object, const struct weft_declared *declared,
			 const struct weft_recipe *last)
{
	struct weft_recipe had = weft_recipe_of_record(declared ? object->record : NULL);
	bool is_same = had.method && (!weft_is_another_object(&had, last ?: &declared->recipe) ||
				      !weft_is_another_object(&had, &declared->recipe));

	weft_recipe_clear(&had);
	return is_same;
}

/* NULL if it need not be followed any further. */
static struct weft_step *follow(struct weft_plan *plan, const struct weft_step *base,
				const struct weft_object *object)
{
	const struct weft_declared *declared = weft_declared_find(plan->declaration, object->key);
	struct weft_step *step = weft_plan_find(plan, object->key);
	/* No file need mention a store, which goes with its base as a name does, and keeps its data. */
	bool is_found = !object->record || (object->kind == &weft_kind_examined && !declared);
	enum weft_fate fate = !is_found ? WEFT_MIN(base->fate, WEFT_FATE_REPLACED) : base->fate;
	const struct weft_step *cause = base->cause ?: base;

	/* The file may create a bdev under the name that a part of a split had. */
	if (step && (step->fate >= fate || step->fate == WEFT_FATE_CREATED))
		return NULL;
	if (!is_found && fate != WEFT_FATE_RENEWED &&
	    !is_the_files(object, declared, last_recipe(plan, object->key))) {
		weft_plan_refuse(
			plan, cause,
			"it would %s %s, but %s needs that, and is not in the file: remove that first",
			cause->fate == WEFT_FATE_REMOVED ? "remove" : "replace", weft_step_label(cause).text,
			weft_object_label(object).text);
		return NULL;
	}
	if (!step && !(step = add_step(plan, object->kind, object->key, fate)))
		return NULL;
	step->fate = fate;
	step->cause = cause;
	step->place = declared ? declared->place : cause->place;
	if (declared && step->had.method && fate == WEFT_FATE_REPLACED)
		weft_merge_anew(step, last_recipe(plan, step->key), &declared->recipe);
	else if (is_found && fate != WEFT_FATE_RENEWED)
		weft_recipe_clear(&step->wanted);
	else if (!step->wanted.method)
		step->wanted = weft_recipe_copy(&step->had);
	return step;
}

/* Hosts outlast a key, and the discovery subsystem outlasts its record. */
static bool takes_dependants(const struct weft_step *step)
{
	return weft_step_goes_down(step) && step->kind != &weft_kind_key &&
	       !(step->had.method && step->had.method->effect->action == WEFT_CHANGES);
}

static void plan_dependants(struct weft_plan *plan)
{
	struct weft_list work = WEFT_LIST_INIT(work);

	for (size_t i = 0; i < plan->count; i++)
		weft_list_append(&work, &plan->steps[i]->in_work);
	while (!weft_list_empty(&work)) {
		struct weft_step *base = weft_list_first(&work, struct weft_step, in_work);
		const struct weft_object *object =
			takes_dependants(base) ? find_object(base->kind, base->key) : NULL;

		weft_list_remove(&base->in_work);
		if (!object)
			continue;
		weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
			struct weft_step *step =
				link->relation == WEFT_JOINS ? NULL : follow(plan, base, link->from);

			if (step && !weft_list_linked(&step->in_work))
				weft_list_append(&work, &step->in_work);
		}
	}
}

struct search {
	const struct weft_plan *plan;
	const struct weft_step *made, *removed;
};

static void look_at_link(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	struct search *search = arg;
	const struct weft_step *step = relation == WEFT_JOINS ? NULL : weft_plan_find_for(search->plan, key);

	if (step && step->fate == WEFT_FATE_REMOVED && (takes_dependants(step) || relation == WEFT_USES))
		search->removed = step->cause ?: step;
	else if (step && relation != WEFT_USES &&
		 (step->fate == WEFT_FATE_CREATED || step->fate == WEFT_FATE_REPLACED) &&
		 !(step->wanted.method && step->wanted.method->effect->action == WEFT_CHANGES))
		search->made = step;
}

static struct search search_links(const struct weft_plan *plan, const struct weft_recipe *recipe)
{
	struct search search = { plan };

	if (!weft_recipe_visit_links(recipe, look_at_link, &search))
		weft_config_keep(plan->config, NULL);
	return search;
}

/* What a call has removed stays away, unless that went with something which the plan makes again. */
static void plan_missing(struct weft_plan *plan)
{
	uint64_t order = 0;

	weft_list_for_each(declared, &plan->declaration->objects, struct weft_declared, link) {
		if (!weft_plan_find(plan, declared->key) &&
		    !weft_find_recorded(declared->kind, declared->key) &&
		    search_links(plan, &declared->recipe).made)
			plan_creation(plan, declared);

		struct weft_step *step = weft_plan_find(plan, declared->key);

		if (step)
			step->order = order++;
	}
}

/* ---- What cannot work ---- */

static void check_key_is_unused(const struct weft_plan *plan, const struct weft_step *key)
{
	const struct weft_object *object = weft_step_object(key);

	if (!object)
		return;
	weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
		const struct weft_declared *user = weft_declared_find(plan->declaration, link->from->key);

		if (weft_plan_find(plan, link->from->key))
			continue;
		weft_config_problem(plan->config, user ? &user->place : NULL,
				    "%s%s uses %s, which the file no longer has",
				    user ? "" : "cannot be applied: ", weft_object_label(link->from).text,
				    weft_step_label(key).text);
	}
}

static bool is_possible_now(const struct weft_step *step)
{
	if (step->fate == WEFT_FATE_CREATED)
		return !step->wanted.method || (step->wanted.method->phases & WEFT_PHASE_RUNTIME);
	return step->fate == WEFT_FATE_KEPT || !weft_step_needs_start(step);
}

static bool turns_reservations_off(const struct weft_step *step)
{
	return cJSON_IsTrue(weft_recipe_get(&step->wanted, "no_reservations")) &&
	       !cJSON_IsTrue(weft_recipe_get(&step->had, "no_reservations"));
}

/* For a namespace that waits, as they all do at a start. */
static bool has_saved_reservations(const struct weft_recipe *ns)
{
	const char *own_file = weft_recipe_text(ns, "ptpl_file");
	char path[PATH_MAX];
	struct weft_uuid uuid;

	if (own_file)
		return weft_reservation_file_has_registrants(own_file);
	return weft_uuid_parse(&uuid, weft_recipe_text(ns, "uuid") ?: "") &&
	       weft_reservation_file_path(path, weft_recipe_text(ns, "nqn"), &uuid) &&
	       weft_reservation_file_has_registrants(path);
}

/*
 * A renewed namespace gets them back from their file. A replaced one may well be the same disk to its hosts.
 * On shared storage they stay whatever this target does, and clearing them would unfence every gateway.
 */
static bool would_lose_reservations(const struct weft_step *step)
{
	if (step->kind != &weft_kind_namespace || !weft_step_goes_down(step) || !step->wanted.method)
		return false;

	const struct weft_subsystem *subsystem = weft_subsystem_find(weft_recipe_text(&step->had, "nqn"));
	uint32_t nsid = (uint32_t)weft_recipe_number(&step->had, "nsid");
	const struct weft_ns_opts *ns = subsystem ? weft_subsystem_get_ns(subsystem, nsid) : NULL;

	if (!ns)
		return turns_reservations_off(step) && has_saved_reservations(&step->had);
	if (weft_bdev_get_info(ns->bdev)->shared)
		return false;

	const struct weft_reservation_info info = weft_ns_get_reservation(subsystem, nsid);

	return info.registrant_count &&
	       (step->fate == WEFT_FATE_REPLACED || !info.outlasts_restart || turns_reservations_off(step) ||
		strcmp(weft_recipe_text(&step->had, "ptpl_file") ?: "",
		       weft_recipe_text(&step->wanted, "ptpl_file") ?: "") != 0);
}

/* The file may be naming its destination too early. */
static void check_not_moving(const struct weft_plan *plan, const struct weft_step *step)
{
	if (step->kind != &weft_kind_namespace || !weft_step_goes_down(step) || !step->wanted.method)
		return;

	const char *destination = weft_moves_destination(weft_recipe_text(&step->had, "nqn") ?: "",
							 (uint32_t)weft_recipe_number(&step->had, "nsid"));

	if (destination)
		weft_plan_refuse(plan, step, "%s is moving to bdev %s: wait for that, or cancel the move",
				 weft_step_label(step).text, destination);
}

static void check_step(const struct weft_plan *plan, struct weft_step *step)
{
	check_not_moving(plan, step);

	const struct weft_step *removed =
		step->wanted.method ? search_links(plan, &step->wanted).removed : NULL;

	if (step->had.failed || step->wanted.failed)
		weft_config_keep(plan->config, NULL);
	else if (removed)
		weft_plan_refuse(plan, step, "%s needs %s, which the file no longer has",
				 weft_step_label(step).text, weft_step_label(removed).text);
	else if (!plan->is_at_start && !is_possible_now(step))
		weft_plan_refuse(plan, step,
				 "%s cannot change while the target runs: restart it with this file as -c",
				 weft_step_label(step).text);
	else if (step->fate == WEFT_FATE_REMOVED && step->kind == &weft_kind_key)
		check_key_is_unused(plan, step);
	else if (would_lose_reservations(step))
		weft_plan_refuse(plan, step,
				 "%s would lose its reservations: have its hosts unregister, or use "
				 "nvmf_ns_clear_reservations first",
				 weft_step_label(step).text);
	else if (step->fate == WEFT_FATE_REPLACED && weft_step_destroys_data(step))
		weft_plan_refuse(plan, step,
				 "%s holds data, which this change would destroy: delete it with "
				 "bdev_malloc_delete first",
				 weft_step_label(step).text);
}

/* The step that would take the bdev down, or NULL. */
static const struct weft_step *find_downfall(const struct weft_plan *plan, const char *name)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev)
		return NULL;

	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, weft_bdev_get_info(bdev)->name);
	const struct weft_step *step = weft_plan_find_for(plan, &key);

	return step && weft_step_goes_down(step) ? step : NULL;
}

/* Only its store knows of a clone's outside parent, so no link leads the plan to what stands on the clone. */
static void check_outside_parents(const struct weft_plan *plan, const struct weft_store *store)
{
	const struct weft_store_info about = weft_store_get_info(store);
	char uuid[WEFT_UUID_TEXT_SIZE];

	if (find_downfall(plan, weft_bdev_get_info(about.base)->name))
		return;
	for (const struct weft_volume *volume = NULL; (volume = weft_volume_next(store, volume));) {
		const struct weft_volume_info info = weft_volume_get_info(volume);

		weft_uuid_format(&info.outside_parent, uuid);

		const struct weft_step *step = info.bdev ? find_downfall(plan, uuid) : NULL;

		if (step)
			weft_plan_refuse(plan, step->cause ?: step,
					 "volume %s/%s is a clone of %s: inflate or delete the volume first, "
					 "or restart "
					 "the target with this file as -c",
					 about.name, info.name, weft_step_label(step).text);
	}
}

static int compare_steps(const void *left, const void *right)
{
	const struct weft_step *a = *(struct weft_step *const *)left, *b = *(struct weft_step *const *)right;

	if (a->kind->rank != b->kind->rank)
		return (int)a->kind->rank - (int)b->kind->rank;
	return (a->order > b->order) - (a->order < b->order);
}

bool weft_plan_make(struct weft_plan *plan)
{
	weft_list_for_each(declared, &plan->declaration->objects, struct weft_declared, link)
		plan_edit(plan, declared);
	weft_list_for_each(last, &plan->last->objects, struct weft_declared, link)
		plan_removal(plan, last);
	for (size_t i = 0; i < plan->count && !plan->config->problem_count; i++) {
		if (plan->steps[i]->kind == &weft_kind_transport && plan->steps[i]->fate == WEFT_FATE_REMOVED)
			keep_transport_if_needed(plan, plan->steps[i]);
		if (weft_step_attaches_controllers(plan->steps[i]))
			plan_controllers(plan, plan->steps[i]);
	}
	plan_dependants(plan);
	plan_missing(plan);
	if (plan->count)
		qsort(plan->steps, plan->count, sizeof(struct weft_step *), compare_steps);
	for (size_t i = 0; i < plan->count && !plan->config->problem_count; i++)
		check_step(plan, plan->steps[i]);
	for (const struct weft_store *store = NULL; plan->count && (store = weft_store_next(store));)
		check_outside_parents(plan, store);
	return !plan->config->problem_count;
}
