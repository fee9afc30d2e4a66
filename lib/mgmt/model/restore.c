#include "mgmt/model/restore.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/raid/array.h"
#include "handover/inheritance.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/change.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/record.h"
#include "mgmt/model/storage.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/crc32c.h"
#include "util/log.h"

/* What has come back, until the start's summary. After that each object gets a line. */
static struct {
	size_t by_kind[WEFT_KIND_COUNT];
	bool is_logged, is_inherited;
} tally;

struct weft_object_key weft_unnamed_key(const struct weft_rpc_call *call)
{
	struct weft_object_key key = weft_object_key(&weft_kind_call, call->method->name);
	struct weft_buffer text = { 0 };

	weft_save_json_call(&text, call->method, call->json_params);
	weft_object_key_add_number(&key, text.failed ? 0 : weft_crc32c(text.data, text.size));
	weft_buffer_clear(&text);
	return key;
}

/* Only an edited state has calls that name no object. Version 1 let a split take a waiting bdev's name. */
struct weft_object_key weft_key_for_loading(const struct weft_rpc_call *call)
{
	const struct weft_object_key key = weft_key_of_call(call, false);

	if (key.lacks_part || !key.kind->save ||
	    (key.kind == &weft_kind_bdev && !weft_object_has_record(&key) &&
	     weft_split_with_part(weft_object_key_name(key.text))))
		return weft_unnamed_key(call);
	return key;
}

int weft_restore_load(const struct weft_rpc_call *call, bool may_repeat, struct weft_error *error)
{
	const struct weft_effect *effect = call->method->effect;
	const struct weft_object_key key = weft_key_for_loading(call);
	struct weft_buffer record = { 0 };

	if (effect->action == WEFT_REMOVES)
		return weft_fail(error, -EINVAL,
				 "a state cannot remove anything: take out the call that creates it");
	if (!call->method->handle || call->method == &weft_method_bdev_wait_for_examine)
		return 0;
	if (weft_object_has_record(&key) && (effect->action != WEFT_CREATES || key.kind == &weft_kind_call))
		weft_buffer_append_text(&record, weft_object_find(&key)->record);
	else if (weft_object_has_record(&key) && !may_repeat)
		return weft_fail(error, -EEXIST, "an earlier call is about %s already",
				 weft_key_label(key.kind, key.text).text);
	weft_save_json_call(&record, call->method, call->json_params);
	weft_object_put(&key, &record, true);
	return weft_objects_check(error);
}

void weft_restore_note_reason(struct weft_object *object, const char *reason)
{
	if (weft_dispatch_is_stopping() || strcmp(object->attempt.reason ?: "", reason) == 0)
		return;
	if (!weft_is_taking_over())
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_WARNING, "%s waits: %s",
				  weft_object_label(object).text, reason);
	free(object->attempt.reason);
	object->attempt.reason = strdup(reason);
}

/* Its first attempt, or that at something which it needs, may yet work. So there is nothing to report. */
static bool is_undecided(const struct weft_object *object)
{
	return object->is_waiting &&
	       (object->attempt.is_put_off || (object->attempt.is_running && !object->attempt.reason));
}

/* For the name of a bdev that a split, a controller or a store would make. */
static bool is_maker_undecided(const struct weft_object *name)
{
	weft_list_for_each(link, &name->links, struct weft_link, in_from) {
		const struct weft_object *path = weft_object_waiting_dependant(link->to, WEFT_JOINS);

		if (is_undecided(path ?: link->to))
			return true;
	}
	return false;
}

static bool is_untried(const struct weft_object *object)
{
	if (object && weft_objects_are_held())
		return object->is_inherited;
	return object && object->is_waiting && (object->attempt.is_put_off || !object->attempt.reason);
}

/* A mirror may be older than a base that it was given later, and so have its turn first. */
static bool may_come_yet(const struct weft_object *base)
{
	weft_list_for_each(link, &base->links, struct weft_link, in_from) {
		if (!base->record &&
		    is_untried(weft_object_waiting_dependant(link->to, WEFT_JOINS) ?: link->to))
			return true;
	}
	return is_untried(base);
}

/* -EINPROGRESS, with no text, if it is too early to say. */
static int check_needs(const struct weft_object *object, struct weft_error *error)
{
	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		const struct weft_object *needed = link->to;

		/* A host is listed even without its key, so that it is refused. */
		if (link->relation == WEFT_USES && !object->method->effect->is_remote)
			continue;
		if (object->is_redundant && needed->kind == &weft_kind_bdev) {
			if (may_come_yet(needed))
				return -EINPROGRESS;
			continue;
		}
		if (is_undecided(needed))
			return -EINPROGRESS;
		if (needed->is_waiting)
			return weft_fail(error, -ENODEV, "it needs %s, which waits",
					 weft_object_label(needed).text);
		if (needed->kind != &weft_kind_bdev || weft_bdev_find(weft_object_key_name(needed->key)))
			continue;
		if (is_maker_undecided(needed))
			return -EINPROGRESS;
		return weft_base_explain_missing(needed, error)
			       ?: weft_fail(error, -ENODEV, "there is no %s%s",
					    weft_object_label(needed).text,
					    weft_missing_volume_hint(weft_object_key_name(needed->key)).text);
	}
	return 0;
}

static bool is_due(const struct weft_object *object)
{
	return object->is_waiting && !object->attempt.is_void;
}

static bool run_next_call(struct weft_object *object)
{
	struct weft_record_call call;
	bool worked = weft_record_read(&call, object->record, object->attempt.done);

	/* Hosts and other calls get their turn between any two. */
	weft_admin_unlock();
	weft_admin_lock();
	if (worked && is_due(object)) {
		weft_model_handle(&call.rpc, object);
		worked = !call.rpc.code;
	}
	if (is_due(object) && worked)
		object->attempt.done = call.next;
	if (!worked && object->is_waiting)
		weft_restore_note_reason(object, call.rpc.error.text);
	weft_record_release(&call);
	return worked;
}

static void count_restored(const struct weft_kind *kind)
{
	for (size_t i = 0; i < WEFT_KIND_COUNT; i++)
		tally.by_kind[i] += weft_kinds[i] == kind;
}

void weft_restore_log_summary(void)
{
	char kinds[640] = "";
	size_t total = 0, waiting = weft_objects_waiting();

	for (size_t i = 0; i < WEFT_KIND_COUNT; i++) {
		size_t used = strlen(kinds);

		if (tally.by_kind[i])
			snprintf(kinds + used, sizeof(kinds) - used, "%s%s %zu", used ? ", " : " (",
				 weft_kinds[i]->name, tally.by_kind[i]);
		total += tally.by_kind[i];
	}
	if ((total || waiting) && !tally.is_inherited)
		weft_log(waiting ? WEFT_LOG_WARNING : WEFT_LOG_NOTICE,
			 "restored %zu of %zu saved objects%s%s%s", total, total + waiting, kinds,
			 total ? ")" : "", waiting ? "; the rest wait: see framework_get_waiting" : "");
	tally.is_logged = true;
}

/* Whether it has stopped waiting. */
static bool try_object(struct weft_object *object)
{
	const struct weft_label label = weft_object_label(object);
	const struct weft_kind *kind = object->kind;
	bool has_failed_before = object->attempt.reason && !object->is_inherited;

	object->attempt.is_void = false;
	while (is_due(object) && object->record[object->attempt.done]) {
		if (!run_next_call(object))
			return false;
	}
	if (object->attempt.is_void)
		return false;

	/* Such an array has said itself what it lacks, and will say when it starts. */
	bool is_configuring =
		kind == &weft_kind_bdev && weft_array_reserves(weft_object_key_name(object->key));

	/* If nothing has its key, its calls were edited and have made their objects under other keys. */
	if (object->is_waiting && !weft_model_adopt(object))
		weft_object_forget(object);
	count_restored(kind);
	if ((has_failed_before || tally.is_logged) && !is_configuring)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_NOTICE, "%s is back", label.text);
	return true;
}

static bool waits_in(const struct weft_object *object, unsigned sets)
{
	if (!object->is_waiting ||
	    (sets & WEFT_RESTORE_INHERITED ? !object->is_inherited : weft_objects_are_held()))
		return false;
	if (object->method->phases & WEFT_PHASE_STARTUP)
		return sets & WEFT_RESTORE_SETTINGS;
	return sets & (object->method->effect->is_remote ? WEFT_RESTORE_REMOTE : WEFT_RESTORE_LOCAL);
}

/* The first one on a device waits until that has registered all memory. */
static bool is_rdma_listener(const struct weft_object *object)
{
	return object->kind == &weft_kind_listener &&
	       strstr(object->key, WEFT_KEY_SEPARATOR "RDMA" WEFT_KEY_SEPARATOR);
}

/* These reach files, devices or other machines. The rest say who may do what, and are never left behind. */
static bool may_block(const struct weft_object *object)
{
	const struct weft_kind *kind = object->method->effect->object.kind;

	return object->method->effect->is_remote || kind == &weft_kind_key || kind == &weft_kind_hotplug ||
	       kind == &weft_kind_bdev || kind == &weft_kind_transport || kind == &weft_kind_namespace ||
	       kind == &weft_kind_examined || is_rdma_listener(object);
}

static bool has_needs(struct weft_object *object)
{
	struct weft_error error;
	int rc = check_needs(object, &error);

	object->attempt.is_put_off = rc == -EINPROGRESS;
	if (rc && !object->attempt.is_put_off)
		weft_restore_note_reason(object, error.text);
	return rc == 0;
}

/* Whether any object stopped waiting. */
static bool make_pass(struct weft_restore_run *run)
{
	bool has_gained = false;

	for (struct weft_object *object = weft_object_next(NULL), *next;
	     object && !run->is_left_behind && !weft_dispatch_is_stopping(); object = next) {
		next = weft_object_next(object);
		if (!waits_in(object, run->sets) || object->attempt.round == run->round ||
		    object->attempt.is_running || !has_needs(object))
			continue;
		object->attempt.round = run->round;
		object->attempt.is_running = true;
		run->blocking = may_block(object) ? object : NULL;
		run->began_ns = weft_system_clock_ns();
		run->is_first_attempt = !object->attempt.reason;
		run->has_worked = try_object(object);
		run->blocking = NULL;
		object->attempt.is_running = false;
		has_gained |= run->has_worked;
		next = weft_object_next(object);
		weft_object_release(object);
	}
	return has_gained;
}

bool weft_restore_is_awaited(const struct weft_object_key *needed, enum weft_relation relation)
{
	const struct weft_object *object = weft_object_find(needed);
	const char *name = needed->kind == &weft_kind_bdev ? weft_object_key_name(needed->text) : NULL;
	struct weft_object_key key;
	uint64_t number;

	if (relation == WEFT_USES && needed->kind == &weft_kind_key)
		return false;
	if (object && object->record)
		return object->is_waiting;
	if (!name || weft_bdev_find(name))
		return false;
	if (object && weft_storage_base_of_volume(object->storage))
		return true;
	if (!weft_maker_key(&key, name, &number))
		return false;

	const struct weft_object *maker = weft_object_find(&key);

	return maker && (maker->is_waiting || weft_object_waiting_dependant(maker, WEFT_JOINS));
}

int weft_restore_now(struct weft_object *object, struct weft_error *error)
{
	if (!object->is_waiting || (weft_keeper && !has_needs(object)) || try_object(object) ||
	    !object->record)
		return 0;
	return weft_fail(error, -EINVAL, "%s", weft_object_reason(object));
}

int weft_restore_part(struct weft_object *object, size_t size, struct weft_error *error)
{
	object->attempt.is_void = false;
	while (object->attempt.done < size && object->record[object->attempt.done]) {
		if (!run_next_call(object) || !is_due(object))
			return weft_fail(error, -EINVAL, "%s", weft_object_reason(object));
	}
	return 0;
}

void weft_restore_try(struct weft_restore_run *run)
{
	tally.is_inherited |= run->sets & WEFT_RESTORE_INHERITED;
	while (weft_objects_waiting() && make_pass(run))
		;
}

const struct weft_object *weft_restore_settings(void)
{
	struct weft_restore_run run = { .sets = WEFT_RESTORE_SETTINGS, .round = UINT64_MAX };
	const struct weft_object *object = NULL;

	weft_restore_try(&run);
	while ((object = weft_object_next(object)) && !waits_in(object, run.sets))
		;
	return object;
}
