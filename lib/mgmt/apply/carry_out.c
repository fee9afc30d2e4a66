/*
 * First comes whatever can be made without letting a host in or disturbing one, as that is where the machine
 * may refuse. Then access is taken away, and only then is any given.
 */
#include "mgmt/apply/carry_out.h"

#include <errno.h>

#include "mgmt/apply/edits.h"
#include "mgmt/model/change.h"
#include "mgmt/model/record.h"
#include "mgmt/model/restore.h"
#include "mgmt/model/storage.h"
#include "mgmt/model/trail.h"
#include "target/target.h"
#include "util/common.h"
#include "util/log.h"

struct run {
	struct weft_plan *plan;
	struct weft_step **by_age; /* the order for taking down */
	struct weft_error error, *stuck;
};

struct weft_object *weft_put_waiting(const struct weft_kind *kind, const char *key,
				     const struct weft_recipe *recipe)
{
	const struct weft_object_key whole = weft_key_from_text(kind, key);
	struct weft_buffer record = { 0 };

	weft_recipe_put(&record, recipe);

	struct weft_object *object = weft_object_put(&whole, &record, true);

	/* An attempt at its old record may be under way. */
	if (object)
		object->attempt.is_void = true;
	return object;
}

void weft_drop_waiting(struct weft_object *object)
{
	(object->method->effect->action == WEFT_CREATES ? weft_object_delete : weft_object_forget)(object);
}

static void inherit(struct weft_object *object, const struct weft_step *step)
{
	weft_storage_set(object, step->inherited);
	if (weft_keeper)
		weft_keeper->changed(object, weft_object_kept_record(object));
}

void weft_plan_edit_table(const struct weft_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct weft_object *object = weft_step_object(plan->steps[i]);

		if (object && plan->steps[i]->fate >= WEFT_FATE_REPLACED)
			weft_drop_waiting(object);
	}
	for (size_t i = 0; i < plan->count; i++) {
		const struct weft_step *step = plan->steps[i];
		struct weft_object *object =
			step->wanted.method ? weft_put_waiting(step->kind, step->key, &step->wanted) : NULL;

		if (object)
			object->is_new = step->fate == WEFT_FATE_CREATED || step->fate == WEFT_FATE_REPLACED;
		if (object && step->inherited)
			inherit(object, step);
	}
}

/* ---- One step ---- */

/* Empties the buffer. With `held`, the calls take that down. */
static int make_calls(struct run *run, struct weft_step *step, struct weft_buffer *calls,
		      struct weft_object *held)
{
	const struct weft_label origin = weft_step_origin(run->plan, step);
	struct weft_record_call call;

	weft_buffer_append(calls, "", 1);
	run->error.code =
		calls->failed ? weft_fail(&run->error, -ENOMEM, "there is no memory for its calls") : 0;
	for (size_t offset = 0; !run->error.code && calls->data[offset]; offset = call.next) {
		bool is_read = weft_record_read(&call, calls->data, offset);

		if (is_read && held)
			weft_model_take_down(&call.rpc, held);
		else if (is_read)
			weft_dispatch_handle(&call.rpc);
		if (is_read && !held) {
			call.rpc.origin = origin.text;
			weft_trail_log_call(&call.rpc);
			step->is_logged = true;
		}
		if (call.rpc.code && call.rpc.error.code == -ETIMEDOUT &&
		    call.rpc.method->effect->action != WEFT_CREATES)
			*run->stuck = call.rpc.error;
		else if (!is_read || call.rpc.code)
			weft_fail(&run->error, call.rpc.error.code ?: -EINVAL, "%s: %s",
				  call.rpc.method ? call.rpc.method->name : "a call", call.rpc.error.text);
		weft_record_release(&call);
	}
	weft_buffer_clear(calls);
	return run->error.code;
}

static void let_go(struct weft_step *step)
{
	struct weft_object *object = step->held;

	if (!object)
		return;
	step->held = NULL;
	object->attempt.is_running = false;
	/* Nothing would ever try it again. */
	if (object->is_waiting && !weft_keeper)
		weft_drop_waiting(object);
	else
		weft_object_release(object);
}

static void hold(struct weft_step *step, const struct weft_recipe *recipe)
{
	struct weft_object *object = weft_put_waiting(step->kind, step->key, recipe);

	if (object && !object->attempt.is_running) {
		object->attempt.is_running = true;
		step->held = object;
	}
}

/* The other kinds go with what they belong to, unseen by hosts. */
static bool needs_call_to_wait(const struct weft_kind *kind)
{
	return kind == &weft_kind_key || kind == &weft_kind_crypto_key || kind == &weft_kind_bdev ||
	       kind == &weft_kind_split || kind == &weft_kind_subsystem || kind == &weft_kind_namespace ||
	       kind == &weft_kind_listener;
}

/* Of one that is held. It may have gone with its base already. */
static void suspend(struct run *run, struct weft_step *step, const struct weft_recipe *recipe)
{
	struct weft_buffer calls = { 0 };

	if (!step->held || !step->held->record || !needs_call_to_wait(step->kind))
		return;
	weft_put_removal(&calls, recipe, step->key);
	make_calls(run, step, &calls, step->held);
}

static int resume(struct run *run, struct weft_step *step)
{
	if (step->held && weft_restore_now(step->held, &run->error))
		return run->error.code;
	let_go(step);
	return 0;
}

static void look_for_awaited(const struct weft_object_key *key, enum weft_relation relation, void *has_found)
{
	*(bool *)has_found |= weft_restore_is_awaited(key, relation);
}

static bool must_wait(const struct weft_recipe *recipe)
{
	bool has_found = false;

	weft_recipe_visit_links(recipe, look_for_awaited, &has_found);
	return has_found;
}

static int remove_object(struct run *run, struct weft_step *step, const struct weft_recipe *recipe)
{
	struct weft_object *object = weft_step_object(step);
	struct weft_buffer calls = { 0 };

	/* A limit on something that is held goes when that does. */
	if (object && object->method->effect->action != WEFT_CREATES &&
	    (object->is_waiting || must_wait(recipe)))
		weft_drop_waiting(object);
	else if (object)
		weft_put_removal(&calls, recipe, step->key);
	/* The call may fail after all, as when a disk cannot be flushed. */
	return make_calls(run, step, &calls, NULL) && weft_step_object(step) ? run->error.code : 0;
}

static int change(struct run *run, struct weft_step *step, const struct weft_recipe *from,
		  const struct weft_recipe *to)
{
	const struct weft_object *object = weft_step_object(step);
	struct weft_buffer calls = { 0 };

	if (object && object->is_waiting)
		weft_put_waiting(step->kind, step->key, to);
	else
		weft_put_change(&calls, from, to);
	return make_calls(run, step, &calls, NULL);
}

static int create(struct run *run, struct weft_step *step)
{
	struct weft_buffer calls = { 0 };

	if (step->inherited) {
		hold(step, &step->wanted);
		if (step->held)
			inherit(step->held, step);
		return resume(run, step);
	}
	if (weft_keeper && must_wait(&step->wanted))
		weft_put_waiting(step->kind, step->key, &step->wanted);
	else
		weft_recipe_put(&calls, &step->wanted);
	return make_calls(run, step, &calls, NULL);
}

static int bring_up(struct run *run, struct weft_step *step)
{
	if (step->is_up || !step->wanted.method)
		return 0;
	if (weft_dispatch_is_stopping())
		return weft_fail(&run->error, -ECANCELED, "the target is stopping");
	/* Even a failure may leave some of it in effect. */
	step->is_up = true;
	if (step->fate == WEFT_FATE_CHANGED)
		return change(run, step, &step->had, &step->wanted);
	return step->fate == WEFT_FATE_RENEWED ? resume(run, step) : create(run, step);
}

static int take_down(struct run *run, struct weft_step *step)
{
	if (step->fate == WEFT_FATE_RENEWED) {
		suspend(run, step, &step->had);
		return 0;
	}
	/* Only now can no host write to it any more. */
	if (weft_step_destroys_data(step)) {
		if (step->fate == WEFT_FATE_REPLACED)
			return weft_fail(&run->error, -EBUSY,
					 "%s has just been written to, and this change would destroy that",
					 weft_step_label(step).text);
		step->fate = WEFT_FATE_KEPT;
		return 0;
	}
	step->is_down = true;
	return remove_object(run, step, &step->had);
}

/* ---- The stages. Each returns the step that has failed, or NULL. ---- */

struct obstacles {
	const struct weft_plan *plan;
	bool has_found;
};

static bool is_claimed_by_leaver(const struct weft_plan *plan, const struct weft_object *object)
{
	if (!object)
		return false;
	weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
		const struct weft_step *step = weft_plan_find(plan, link->from->key);

		if (link->relation == WEFT_CLAIMS && step && weft_step_goes_down(step))
			return true;
	}
	return false;
}

static void look_for_obstacle(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	struct obstacles *obstacles = arg;
	const struct weft_step *step = weft_plan_find_for(obstacles->plan, key);

	obstacles->has_found |= step && (weft_step_goes_down(step) || (step->fate == WEFT_FATE_CREATED &&
								       step->wanted.method && !step->is_up));
	obstacles->has_found |=
		relation == WEFT_CLAIMS && is_claimed_by_leaver(obstacles->plan, weft_object_find(key));
}

static bool is_open(const char *nqn)
{
	const struct weft_subsystem *subsystem = weft_subsystem_find(nqn);

	return subsystem && weft_subsystem_get_opts(subsystem)->allow_any_host;
}

/* A host is listed before its subsystem closes, so that it is not refused in between. */
static bool can_come_early(const struct weft_plan *plan, const struct weft_step *step)
{
	const struct weft_kind *kind = step->kind;
	struct obstacles obstacles = { plan };

	if (step->fate != WEFT_FATE_CREATED || !step->wanted.method ||
	    step->wanted.method->effect->action != WEFT_CREATES)
		return false;
	if (kind == &weft_kind_host ? !is_open(weft_recipe_text(&step->wanted, "nqn"))
				    : kind->rank > weft_kind_subsystem.rank || kind == &weft_kind_transport)
		return false;
	return weft_recipe_visit_links(&step->wanted, look_for_obstacle, &obstacles) && !obstacles.has_found;
}

/* Such as a file, a name or memory, which one of the same rank may be about to give up. */
static bool may_lack_room(const struct run *run, const struct weft_step *step)
{
	int code = run->error.code;
	bool is_disk = step->kind->rank <= weft_kind_bdev.rank;

	if ((code != -EBUSY && code != -EEXIST && code != -ENOSPC && code != -ENOMEM) ||
	    weft_step_object(step))
		return false;
	for (size_t i = 0; i < run->plan->count; i++) {
		const struct weft_step *other = run->plan->steps[i];

		if (weft_step_goes_down(other) &&
		    (other->kind == step->kind ||
		     (is_disk && (other->kind == &weft_kind_split || weft_step_attaches_controllers(other)))))
			return true;
	}
	return false;
}

static struct weft_step *prepare(struct run *run)
{
	struct weft_plan *plan = run->plan;

	weft_config_spare_claimed_bdevs(plan->config);
	for (size_t i = 0; i < plan->count; i++) {
		struct weft_step *step = plan->steps[i];

		if (!can_come_early(plan, step) || bring_up(run, step) == 0)
			continue;
		if (!may_lack_room(run, step))
			return step;
		step->is_up = false;
		/* Its disks have no steps by which the later ones could tell that they are missing. */
		if (weft_step_attaches_controllers(step))
			break;
	}
	/* These cannot be taken back. */
	for (size_t i = 0; i < plan->count; i++) {
		if (plan->steps[i]->kind == &weft_kind_transport && bring_up(run, plan->steps[i]))
			return plan->steps[i];
	}
	return NULL;
}

static bool closes_subsystem(const struct weft_step *step)
{
	bool is_setting = step->wanted.method == &weft_method_nvmf_subsystem_allow_any_host;

	return step->kind == &weft_kind_subsystem && (step->fate == WEFT_FATE_CHANGED || is_setting) &&
	       !cJSON_IsTrue(weft_recipe_get(&step->wanted, "allow_any_host"));
}

static bool opens_subsystem(const struct weft_step *step)
{
	return step->kind == &weft_kind_subsystem && (step->is_up || step->is_down) && step->had.method &&
	       !closes_subsystem(step) && !cJSON_IsTrue(weft_recipe_get(&step->had, "allow_any_host"));
}

static void remember(struct weft_step *step, const struct weft_object *object)
{
	step->was_there = true;
	step->was_waiting = object->is_waiting;
	step->fleeting = object->fleeting;
	step->storage = weft_storage_copy(object->storage);
}

/* All at once, so that none is deleted along with its base. Hosts then wait for them as for a late disk. */
static void hold_the_renewed(const struct weft_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct weft_step *step = plan->steps[i];
		const struct weft_object *object = weft_step_goes_down(step) ? weft_step_object(step) : NULL;

		if (object)
			remember(step, object);
		if (object && step->fate == WEFT_FATE_RENEWED) {
			step->is_down = true;
			if (step->was_waiting)
				weft_put_waiting(step->kind, step->key, &step->wanted);
			else
				hold(step, &step->wanted);
		}
	}
}

/* Hosts that are to have another key must not meet the lack of their old one first. */
static bool goes_last(const struct weft_step *step)
{
	return step->kind == &weft_kind_key && step->fate == WEFT_FATE_REMOVED;
}

static bool is_discovery_off(const struct weft_step *step)
{
	return strcmp(weft_object_key_name(step->key), WEFT_DISCOVERY_NQN) == 0 &&
	       !weft_subsystem_find(WEFT_DISCOVERY_NQN);
}

static struct weft_step *take_away(struct run *run)
{
	const struct weft_plan *plan = run->plan;

	for (size_t i = 0; i < plan->count; i++) {
		/* Discovery may have to be turned on first. */
		if (closes_subsystem(plan->steps[i]) && !is_discovery_off(plan->steps[i]) &&
		    bring_up(run, plan->steps[i]))
			return plan->steps[i];
	}
	hold_the_renewed(plan);
	for (size_t i = 0; i < plan->count; i++) {
		struct weft_step *step = run->by_age[i];

		if (weft_step_goes_down(step) && step->had.method && !goes_last(step) && take_down(run, step))
			return step;
	}
	return NULL;
}

static void evict_unlisted(struct run *run, const struct weft_step *step)
{
	const char *nqn = step->kind == &weft_kind_subsystem ? weft_object_key_name(step->key) : NULL;
	struct weft_subsystem *closed = nqn && !is_open(nqn) ? weft_subsystem_find(nqn) : NULL;

	if (closed && weft_subsystem_evict_unlisted(closed, WEFT_REMOVAL_TIMEOUT_MS, &run->error))
		*run->stuck = run->error;
}

/* Once the lists of hosts are complete, and before a subsystem gets a disk, the others are shut out. */
static struct weft_step *give(struct run *run)
{
	const struct weft_plan *plan = run->plan;
	size_t next = 0;

	weft_config_spare_claimed_bdevs(plan->config); /* now also those that are replaced */
	for (; next < plan->count && plan->steps[next]->kind->rank <= weft_kind_host.rank; next++) {
		if (bring_up(run, plan->steps[next]))
			return plan->steps[next];
	}
	for (size_t i = 0; i < next; i++) {
		if (closes_subsystem(plan->steps[i]))
			evict_unlisted(run, plan->steps[i]);
	}
	for (; next < plan->count; next++) {
		if (bring_up(run, plan->steps[next]))
			return plan->steps[next];
	}
	return NULL;
}

static void finish(struct run *run)
{
	for (size_t i = 0; i < run->plan->count; i++) {
		if (goes_last(run->plan->steps[i]))
			take_down(run, run->plan->steps[i]);
	}
}

/* ---- Undoing ---- */

static void report_unless(int rc, const struct run *run, const struct weft_step *step)
{
	run->plan->is_half_undone |= rc != 0;
	if (rc)
		weft_log(WEFT_LOG_ERROR, "%s could not be put back as it was: %s", weft_step_label(step).text,
			 run->error.text);
}

static void undo_what_came_up(struct run *run)
{
	const struct weft_plan *plan = run->plan;

	for (size_t i = 0; i < plan->count; i++) {
		struct weft_step *step = plan->steps[i];

		if (step->fate != WEFT_FATE_RENEWED || !step->is_down || !weft_step_object(step))
			continue;
		if (step->held || step->was_waiting)
			weft_put_waiting(step->kind, step->key, &step->had);
		else
			hold(step, &step->had);
	}
	for (size_t i = plan->count; i-- > 0;) {
		struct weft_step *step = plan->steps[i];

		/* Not only those that came up: a failure may have come before its turn to go down. */
		if (step->fate == WEFT_FATE_RENEWED)
			suspend(run, step, &step->had);
		else if (step->is_up && step->fate == WEFT_FATE_CHANGED && !closes_subsystem(step))
			report_unless(change(run, step, &step->wanted, &step->had), run, step);
		else if (step->is_up && step->fate != WEFT_FATE_CHANGED)
			report_unless(remove_object(run, step, &step->wanted), run, step);
	}
}

/* Before its turn to go down, only a call can have removed one of these. */
static bool admits_host(const struct weft_kind *kind)
{
	return kind == &weft_kind_host || kind == &weft_kind_namespace_host || kind == &weft_kind_listener;
}

static void undo_what_went_down(struct run *run)
{
	const struct weft_plan *plan = run->plan;

	for (size_t i = plan->count; i-- > 0;) {
		struct weft_step *step = run->by_age[i];
		/* It may have gone with its base. */
		bool is_gone = step->fate > WEFT_FATE_RENEWED && step->was_there && !weft_step_object(step) &&
			       (step->is_down || !admits_host(step->kind));

		if (step->is_up && step->fate == WEFT_FATE_CHANGED && closes_subsystem(step))
			report_unless(change(run, step, &step->wanted, &step->had), run, step);
		if (is_gone)
			hold(step, &step->had);
		if (is_gone && step->held)
			step->held->fleeting = step->fleeting;
		if (is_gone && step->held && step->storage)
			weft_storage_set(step->held, step->storage);
		if (!step->was_waiting)
			report_unless(resume(run, step), run, step);
		let_go(step);
	}
	/* Hosts may have come while the plan had it open. */
	for (size_t i = 0; i < plan->count; i++) {
		if (opens_subsystem(plan->steps[i]))
			evict_unlisted(run, plan->steps[i]);
	}
}

static int compare_ages(const void *left, const void *right)
{
	const struct weft_step *a = *(struct weft_step *const *)left, *b = *(struct weft_step *const *)right;

	if (a->kind->rank != b->kind->rank)
		return (int)b->kind->rank - (int)a->kind->rank;
	return (a->serial < b->serial) - (a->serial > b->serial);
}

bool weft_plan_carry_out(struct weft_plan *plan, struct weft_error *stuck)
{
	struct run run = { plan, calloc(plan->count + 1, sizeof(struct weft_step *)), .stuck = stuck };

	if (!run.by_age)
		return weft_config_keep(plan->config, NULL);
	for (size_t i = 0; i < plan->count; i++)
		run.by_age[i] = plan->steps[i];
	qsort(run.by_age, plan->count, sizeof(struct weft_step *), compare_ages);
	if (weft_keeper)
		weft_keeper->pause(true);

	const struct weft_step *failed = prepare(&run) ?: take_away(&run) ?: give(&run);

	if (failed) {
		weft_plan_refuse(plan, failed, "%s", run.error.text);
		undo_what_came_up(&run);
		undo_what_went_down(&run);
	} else {
		finish(&run);
	}
	free(run.by_age);
	if (weft_keeper) {
		weft_keeper->pause(false);
		weft_keeper->wake(true);
	}
	return !failed;
}
