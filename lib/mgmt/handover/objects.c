#include "mgmt/handover/objects.h"

#include <errno.h>

#include "mgmt/model/late.h"
#include "mgmt/model/record.h"
#include "mgmt/model/restore.h"
#include "mgmt/model/storage.h"
#include "mgmt/state/retry.h"
#include "reactor/reactor.h"
#include "util/common.h"

/* For a bdev that a thread of some backend's brings, after the call that asked for it. */
#define ARRIVAL_NS (5 * WEFT_NS_PER_SEC)

enum {
	ARRIVAL_POLL_US = 2000,
};

static const struct weft_note_member storage_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "num_blocks", struct weft_storage, num_blocks),
	WEFT_NOTE_MEMBER(NUMBER, "block_size", struct weft_storage, block_size),
	WEFT_NOTE_MEMBER(NUMBER, "physical_block_size", struct weft_storage, physical_block_size),
	WEFT_NOTE_MEMBER(NUMBER, "optimal_io_boundary", struct weft_storage, optimal_io_boundary),
	WEFT_NOTE_MEMBER(FLAG, "unmap_reads_zeroes", struct weft_storage, unmap_reads_zeroes),
	{ NULL },
};

static const struct weft_note_member fleeting_members[] = {
	WEFT_NOTE_MEMBER(FLAG, "is_fleeting", struct weft_fleeting, is_fleeting),
	WEFT_NOTE_MEMBER(FLAG, "omits_uuid", struct weft_fleeting, omits_uuid),
	WEFT_NOTE_MEMBER(FLAG, "omits_nguid", struct weft_fleeting, omits_nguid),
	{ NULL },
};

/* ---- In the predecessor ---- */

static int hold(struct weft_error *error)
{
	weft_objects_hold(true);
	return weft_retry_await_local_attempts(error);
}

static void describe_object(struct weft_parcel *out, const struct weft_object *object)
{
	weft_note_begin(out, "object");
	weft_note_put_text(out, "record", object->record);
	weft_note_put_number(out, "serial", object->serial);
	weft_note_put_members(out, fleeting_members, &object->fleeting);
	if (object->is_waiting) {
		weft_note_put_number(out, "is_waiting", true);
		weft_note_put_number(out, "is_new", object->is_new);
		weft_note_put_number(out, "done", object->attempt.done);
		weft_note_put_text(out, "reason", object->attempt.reason);
		weft_note_put_number(out, "late_until_ns", object->late_until_ns);
	}
	weft_note_end(out);
}

static void describe_storage(const struct weft_object *object, void *out)
{
	weft_note_begin(out, "storage");
	weft_note_put_text(out, "bdev", weft_object_key_name(object->key));
	weft_note_put_text(out, "id", object->storage->id);
	weft_note_put_members(out, storage_members, object->storage);
	weft_note_end(out);
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	/* What has changed so far is in the description. */
	weft_objects_hold(true);
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->record)
			describe_object(out, object);
	}
	weft_storage_visit(describe_storage, out);
	return weft_objects_check(error);
}

static int check_unchanged(struct weft_error *error)
{
	if (weft_objects_changed_while_held())
		return weft_fail(error, -EBUSY, "%s changed while the new process was preparing: try again",
				 weft_objects_changed_while_held());
	return weft_objects_check(error);
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "given_up_until_ns", weft_late_given_up_until_ns());
}

static void resume(void)
{
	weft_objects_hold(false);
	weft_late_resume();
	weft_retry_wake(true);
}

/* ---- In the successor ---- */

static struct weft_note inherited;

static bool find_key(struct weft_object_key *key, const char *record, struct weft_error *error)
{
	struct weft_record_call call;
	bool is_read = weft_record_read(&call, record, 0);

	if (is_read)
		*key = weft_key_for_loading(&call.rpc);
	else
		weft_fail(error, -EPROTO,
			  "this release cannot make one of the running target's calls%s%s: %s",
			  call.rpc.method ? ", to " : "", call.rpc.method ? call.rpc.method->name : "",
			  call.rpc.error.text);
	weft_record_release(&call);
	return is_read;
}

static void load_marks(struct weft_object *object, struct weft_note note)
{
	struct weft_fleeting fleeting;

	weft_note_get_members(note, fleeting_members, &fleeting);
	weft_object_set_fleeting(object, fleeting);
	weft_object_set_serial(object, weft_note_number(note, "serial", INT64_MAX));
	object->is_inherited = !weft_note_number(note, "is_waiting", 1);
	if (object->is_inherited)
		return;
	object->is_new = weft_note_number(note, "is_new", 1);
	object->late_until_ns = weft_note_number(note, "late_until_ns", INT64_MAX);
	if (*weft_note_text(note, "reason"))
		weft_restore_note_reason(object, weft_note_text(note, "reason"));
}

static int load_object(struct weft_note note, struct weft_error *error)
{
	const char *text = weft_note_text(note, "record");
	struct weft_buffer record = { 0 };
	struct weft_object_key key;

	if (!find_key(&key, text, error))
		return error->code;
	if (weft_object_has_record(&key))
		return weft_fail(error, -EPROTO, "the handover has %s twice",
				 weft_key_label(key.kind, key.text).text);
	weft_buffer_append_text(&record, text);

	struct weft_object *object = weft_object_put(&key, &record, true);

	if (weft_objects_check(error))
		return error->code;
	load_marks(object, note);
	return 0;
}

static int load_storage(struct weft_note note, struct weft_error *error)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, weft_note_text(note, "bdev"));
	struct weft_object *object = weft_object_find(&key);
	struct weft_storage storage = { .id = weft_note_text(note, "id") };

	weft_note_get_members(note, storage_members, &storage);
	if (!weft_storage_is_possible(&storage))
		return weft_fail(error, -EPROTO, "the handover gives bdev %.255s sizes that no disk has",
				 weft_note_text(note, "bdev"));
	if (object)
		weft_storage_set(object, &storage);
	return 0;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	inherited = description;
	weft_objects_hold(true);
	weft_note_for_each(note, description, "object") {
		if (load_object(note, error))
			return error->code;
	}
	weft_note_for_each(note, description, "storage") {
		if (load_storage(note, error))
			return error->code;
	}
	return weft_objects_check(error);
}

/* Of those that are still to be made, one that has been tried, or else the first. NULL if there is none. */
static const struct weft_object *find_unmade(bool only_settings)
{
	const struct weft_object *first = NULL;

	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (!object->is_inherited ||
		    (only_settings && !(object->method->phases & WEFT_PHASE_STARTUP)))
			continue;
		if (object->attempt.round)
			return object;
		first = first ?: object;
	}
	return first;
}

static int refuse_for(const struct weft_object *object, struct weft_error *error)
{
	return weft_fail(error, -EINVAL, "%s cannot be made again: %s", weft_object_label(object).text,
			 weft_object_reason(object));
}

/* Whether anything was made. */
static bool make_round(unsigned sets)
{
	static uint64_t round = UINT64_MAX; /* apart from those of the retries */
	struct weft_restore_run run = { .sets = sets | WEFT_RESTORE_INHERITED, .round = round-- };
	size_t waiting = weft_objects_waiting();

	weft_restore_try(&run);
	return weft_objects_waiting() < waiting;
}

int weft_make_inherited_settings(struct weft_error *error)
{
	make_round(WEFT_RESTORE_SETTINGS);
	return find_unmade(true) ? refuse_for(find_unmade(true), error) : 0;
}

static int make_all(struct weft_error *error)
{
	for (uint64_t deadline_ns = weft_system_clock_ns() + ARRIVAL_NS;;) {
		bool has_gained = make_round(WEFT_RESTORE_LOCAL | WEFT_RESTORE_REMOTE);
		const struct weft_object *unmade = find_unmade(false);

		if (!unmade)
			return 0;
		if (has_gained) {
			deadline_ns = weft_system_clock_ns() + ARRIVAL_NS;
			continue;
		}
		/* A mirror has its turn even if a base is still to come. */
		if ((unmade->attempt.round && !unmade->is_redundant) || weft_system_clock_ns() >= deadline_ns)
			return refuse_for(unmade, error);
		weft_admin_nap(ARRIVAL_POLL_US);
	}
}

/* It may have gone again since it was made, or have been made under another key. */
static int finish_object(struct weft_note note, struct weft_error *error)
{
	struct weft_fleeting fleeting;
	struct weft_object_key key;
	struct weft_error cause;

	if (!find_key(&key, weft_note_text(note, "record"), error))
		return error->code;

	struct weft_object *object = weft_object_find(&key);

	if (!object || !object->record || (object->is_waiting && !weft_note_number(note, "is_waiting", 1)))
		return weft_fail(error, -ENODEV, "%s was made again, but has not stayed",
				 weft_key_label(key.kind, key.text).text);
	weft_note_get_members(note, fleeting_members, &fleeting);
	weft_object_set_fleeting(object, fleeting);
	if (object->is_waiting && weft_restore_part(object, weft_note_number(note, "done", SIZE_MAX), &cause))
		return weft_fail(error, cause.code, "%s cannot be made again: %s",
				 weft_key_label(key.kind, key.text).text, cause.text);
	return 0;
}

int weft_make_inherited_objects(struct weft_error *error)
{
	if (make_all(error))
		return error->code;
	weft_note_for_each(note, inherited, "object") {
		if (finish_object(note, error))
			return error->code;
	}
	/* From here on, what goes is missed. */
	weft_objects_hold(true);
	return weft_objects_check(error);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	uint64_t until_ns = weft_note_number(state, "given_up_until_ns", INT64_MAX);

	if (weft_objects_lost_while_held())
		return weft_fail(error, -ENODEV, "%s was made again, but has not stayed",
				 weft_objects_lost_while_held());
	/* Hosts have been told of these. */
	for (struct weft_object *object = NULL;
	     weft_objects_waiting() && (object = weft_object_next(object));) {
		if (object->late_until_ns <= until_ns)
			object->late_until_ns = 0;
	}
	return 0;
}

const struct weft_handover_part weft_objects_handover = {
	.name = "objects",
	.hold = hold,
	.describe = describe,
	.check_ready = check_unchanged,
	.pause = weft_late_hold,
	.check_still = check_unchanged,
	.pack = pack,
	.resume = resume,
	.expect = expect,
	.unpack = unpack,
};
