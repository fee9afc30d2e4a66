#include "mgmt/model/change.h"

#include <errno.h>
#include <stdio.h>

#include "crypto/keyring.h"
#include "mgmt/model/arrays.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/examine.h"
#include "mgmt/model/record.h"
#include "mgmt/model/storage.h"
#include "mgmt/model/trust.h"
#include "reactor/reactor.h"
#include "util/common.h"

struct change {
	struct weft_object_key key;
	struct weft_object *restored;
	struct change *outer;  /* a handler may make calls of its own */
	struct weft_list link; /* among those that restore */
	const struct weft_rpc_call *call;
};

static _Thread_local struct change *current;
static struct weft_list restoring = WEFT_LIST_INIT(restoring);
static bool is_reserved;
static _Thread_local bool has_reservation;

bool weft_model_is_handling(void)
{
	return current;
}

struct weft_object *weft_model_restoring(void)
{
	const struct change *change = current;

	while (change && !change->restored)
		change = change->outer;
	return change ? change->restored : NULL;
}

const struct weft_rpc_call *weft_model_current_call(void)
{
	return current ? current->call : NULL;
}

int weft_model_check_wanted(struct weft_error *error)
{
	const struct weft_object *restored = weft_model_restoring();

	if (restored && restored->attempt.is_void)
		return weft_fail(error, -ENODEV, "it, or something that it needs, went away meanwhile");
	return 0;
}

static bool adopt(const struct weft_object_key *key)
{
	struct weft_object_key cut = *key;
	struct weft_buffer record = { 0 };
	const char *parts[WEFT_KEY_PARTS_MAX];

	weft_object_key_split(&cut, parts);
	if (key->kind->save)
		key->kind->save(&record, parts);
	if (!record.size && !record.failed)
		return false;
	weft_object_put(key, &record, false);
	return true;
}

bool weft_model_adopt(const struct weft_object *object)
{
	const struct weft_object_key key = weft_key_from_text(object->kind, object->key);

	return adopt(&key);
}

static void refresh_object(struct weft_object *object)
{
	if (!object->record || object->is_waiting || weft_model_adopt(object))
		return;
	/* One that no call creates, such as the discovery subsystem, is only back at its defaults. */
	if (object->method->effect->action == WEFT_CREATES)
		weft_object_delete(object);
	else
		weft_object_forget(object);
}

/* The record comes from what is in effect and not from the request, which lacks generated values. */
void weft_model_refresh(const struct weft_object_key *key)
{
	struct weft_object *object = weft_object_find(key);

	if (key->is_unresolved)
		return;
	if (object && object->record) {
		refresh_object(object);
	} else if (object && !key->kind->save) {
		weft_list_for_each_safe(link, &object->dependants, struct weft_link, in_to) {
			if (link->relation == WEFT_JOINS && !link->from->is_waiting)
				weft_model_adopt(link->from);
		}
	} else if (!key->lacks_part) {
		adopt(key);
	}
}

/* A handler may wait for I/O long after its change, and no other thread may find the table behind. */
static void refresh_current(void)
{
	if (current)
		weft_model_refresh(&current->key);
}

void weft_model_start(void)
{
	weft_admin_before_unlock(refresh_current);
	weft_claims_observe(true);
	weft_model_follow_arrays(true);
	weft_examine_start();
}

void weft_model_stop(void)
{
	weft_examine_stop();
	weft_model_follow_arrays(false);
	weft_claims_observe(false);
	weft_objects_clear();
}

static void check_link(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	struct weft_rpc_call *call = arg;
	const struct weft_object *object = weft_object_find(key);

	if (call->restores && key->kind == &weft_kind_bdev && weft_call_is_redundant(call))
		return;
	if (!object || call->error.code || relation == WEFT_USES ||
	    weft_check_same_disk(object, &call->error))
		return;
	if (object->is_waiting && !call->restores)
		weft_object_refuse_for(object, -EBUSY, &call->error);
}

static bool is_unreserved(void *arg)
{
	return !is_reserved || has_reservation;
}

static int await_turn(const struct weft_rpc_call *call, struct weft_error *error)
{
	return weft_dispatch_wait(call, is_unreserved, NULL, WEFT_REMOVAL_TIMEOUT_MS)
		       ? 0
		       : weft_fail(error, -EBUSY, "a configuration file is still being applied: try again");
}

int weft_model_reserve(const struct weft_rpc_call *call, struct weft_error *error)
{
	if (await_turn(call, error))
		return error->code;
	is_reserved = has_reservation = true;
	return 0;
}

void weft_model_end_reservation(void)
{
	is_reserved = has_reservation = false;
}

static int check(struct weft_rpc_call *call, const struct weft_object_key *key)
{
	if (!call->restores && key->kind && await_turn(call, &call->error))
		return call->error.code;

	const struct weft_object *object = call->restores ? NULL : weft_object_find(key);

	/* A member that waits would come back without the change. */
	if (object && !object->record)
		object = weft_object_waiting_dependant(object, WEFT_JOINS);
	if (object && object->is_waiting)
		return weft_object_refuse_for(object, -EBUSY, &call->error);
	call->error.code = 0;
	weft_visit_links(call, true, check_link, call);
	return call->error.code;
}

/* Such an attempt may never return. It makes nothing once its object is void, so a removal need not wait. */
static bool heeds_removal(const struct weft_object *restored)
{
	return restored->kind == &weft_kind_bdev || restored->kind == &weft_kind_key ||
	       restored->kind == &weft_kind_namespace || restored->kind == &weft_kind_examined;
}

static bool is_left_alone(void *key)
{
	const struct weft_object *object = weft_object_find(key);

	weft_list_for_each(change, &restoring, struct change, link) {
		/* The detach of a path cancels the attempt at it. */
		if (heeds_removal(change->restored) || change->restored->kind == &weft_kind_path)
			continue;
		if (change->restored == object)
			return false;
		weft_list_for_each(link, &change->restored->links, struct weft_link, in_from) {
			if (link->to == object && link->relation != WEFT_USES)
				return false;
		}
	}
	return true;
}

/* Returns 0 if the call has been answered. */
static int handle_removal(struct weft_rpc_call *call, struct weft_object_key *key)
{
	if (!weft_dispatch_wait(call, is_left_alone, key, WEFT_REMOVAL_TIMEOUT_MS))
		return weft_fail(&call->error, -EBUSY,
				 "an attempt to bring back a disk has not ended: try again");

	struct weft_object *object = weft_object_find(key);
	bool was_waiting = object && object->is_waiting;

	if (was_waiting && (object->method->effect->deleted_by ?: call->method) != call->method)
		return weft_fail(&call->error, -EBUSY, "%s is of another kind, made by %s",
				 weft_object_label(object).text, object->method->name);
	if (was_waiting)
		weft_object_delete(object);
	/* Some of one that waits may be in effect, but usually the handler finds nothing to remove. */
	if (!weft_rpc_call_handle(call) && was_waiting && call->error.code != -ETIMEDOUT &&
	    call->error.code != -EIO)
		call->code = 0;
	return 0;
}

/* A method that lets the caller leave out a name or a number answers with the one that it chose. */
static void complete_key(struct weft_object_key *key, const struct weft_buffer *result)
{
	cJSON *chosen = result->size ? weft_json_parse(result->data, result->size) : NULL;

	if (chosen && (cJSON_IsString(chosen) || weft_json_number(chosen))) {
		weft_object_key_add(key, chosen->valuestring);
		key->lacks_part = false;
	}
	cJSON_Delete(chosen);
}

/* A key that was given by its path lasts only as long as something names it, even something that waits. */
static void refresh_unused(struct weft_object *object)
{
	const struct weft_key *key =
		object->kind == &weft_kind_key ? weft_keyring_find(weft_object_key_name(object->key)) : NULL;

	if (key && key->is_implied && !key->users && weft_list_empty(&object->dependants))
		weft_keyring_remove(key->name, &(struct weft_error){ 0 });
	refresh_object(object);
}

void weft_model_handle(struct weft_rpc_call *call, struct weft_object *restored)
{
	struct change change = { weft_key_of_call(call, true), restored, current, WEFT_LIST_INIT(change.link),
				 call };
	enum weft_action action = call->method->effect->action;
	uint64_t beginning = weft_examine_begin_call();
	int refusal;

	call->restores = restored;
	weft_trust_note_call(call);
	if (restored)
		weft_list_append(&restoring, &change.link);
	current = &change;
	if (action == WEFT_REMOVES)
		refusal = handle_removal(call, &change.key);
	else if (!(refusal = check(call, &change.key)) && weft_rpc_call_handle(call) &&
		 action == WEFT_CREATES && change.key.lacks_part)
		complete_key(&change.key, &call->result);
	if (refusal)
		weft_rpc_call_refuse(call, refusal, strerror(-refusal));
	/* After a failure too: a removal that timed out still holds. */
	weft_model_refresh(&change.key);
	for (struct weft_object *unused; (unused = weft_object_take_unused());)
		refresh_unused(unused);
	current = change.outer;
	weft_list_remove(&change.link);
	weft_examine_end_call(call, beginning);
}

void weft_model_take_down(struct weft_rpc_call *call, struct weft_object *object)
{
	struct change change = { weft_key_of_call(call, false), object, current, .call = call };

	current = &change;
	weft_rpc_call_handle(call);
	current = change.outer;
}

int weft_handle_framework_delete_waiting(struct weft_rpc_call *call,
					 const struct weft_params_framework_delete_waiting *params)
{
	struct weft_object *object = NULL;

	do
		object = weft_object_next(object);
	while (object &&
	       !(object->is_waiting && strcmp(weft_object_label(object).text, params->object) == 0));
	if (!object)
		return weft_fail(&call->error, -ENOENT,
				 "no object called '%.300s' waits; framework_get_waiting lists them",
				 params->object);
	if ((object->attempt.is_running && !heeds_removal(object)) || object->attempt.done)
		return weft_fail(&call->error, -EBUSY,
				 "%s is being brought back: try again, or remove it with its usual method",
				 params->object);
	weft_object_delete(object);
	return 0;
}

static struct weft_object_key key_of_record(struct weft_buffer *record)
{
	struct weft_object_key key = { .lacks_part = true };
	struct weft_record_call first = { 0 };

	weft_buffer_append(record, "", 1);
	if (!record->failed && weft_record_read(&first, record->data, 0))
		key = weft_key_of_call(&first.rpc, false);
	record->failed = key.lacks_part;
	weft_record_release(&first);
	return key;
}

void weft_model_found(struct weft_buffer *record)
{
	const struct weft_object_key key = key_of_record(record);

	weft_object_put(&key, record, false);
}

void weft_model_removed(struct weft_buffer *record, enum weft_removal reason)
{
	const struct weft_object_key key = key_of_record(record);

	weft_buffer_clear(record);
	weft_model_remove(weft_object_find(&key), reason);
}

void weft_model_remove(struct weft_object *object, enum weft_removal reason)
{
	if (!object || reason == WEFT_REMOVAL_STOPPING)
		return;
	/* An attempt that fails halfway deletes what it has made, and that must not end the wait. */
	if (reason == WEFT_REMOVAL_DELETED && !weft_model_restoring())
		weft_object_delete(object);
	else if (reason == WEFT_REMOVAL_LOST || (object->record && !object->is_waiting))
		weft_object_lose(object);
}
