#include "mgmt/model/object.h"

#include <errno.h>

#include "mgmt/model/arrays.h"
#include "mgmt/model/change.h"
#include "mgmt/model/late.h"
#include "mgmt/model/record.h"
#include "mgmt/model/storage.h"
#include "util/common.h"
#include "util/index.h"

const struct weft_keeper *weft_keeper;

static struct {
	struct weft_index by_key;
	struct weft_list ranks[WEFT_KIND_COUNT];
	struct weft_list unused; /* by in_cascade */
	uint64_t last_serial;
	size_t waiting;
	bool is_spoilt, is_held;
	struct weft_label changed, lost; /* while it is held */
} table = { .unused = WEFT_LIST_INIT(table.unused) };

static struct weft_list *rank_at(unsigned rank)
{
	if (!table.ranks[rank].next)
		weft_list_init(&table.ranks[rank]);
	return &table.ranks[rank];
}

struct weft_object *weft_object_next(const struct weft_object *previous)
{
	unsigned rank = previous ? previous->kind->rank : 0;
	const struct weft_list *link = previous ? &previous->in_rank : rank_at(0);

	while (link->next == rank_at(rank)) {
		if (++rank == WEFT_KIND_COUNT)
			return NULL;
		link = rank_at(rank);
	}
	return weft_container_of(link->next, struct weft_object, in_rank);
}

struct weft_object *weft_object_find(const struct weft_object_key *key)
{
	char *found = key->lacks_part ? NULL : weft_index_find(&table.by_key, key->text);

	return found ? weft_container_of(found, struct weft_object, key) : NULL;
}

bool weft_object_has_record(const struct weft_object_key *key)
{
	const struct weft_object *object = weft_object_find(key);

	return object && object->record;
}

const char *weft_object_kept_record(const struct weft_object *object)
{
	return object->stripped_record ?: object->record;
}

static struct weft_object *create(const struct weft_object_key *key)
{
	size_t size = strlen(key->text) + 1;
	struct weft_object *object = calloc(1, sizeof(*object) + size);

	if (!object || weft_index_add(&table.by_key, memcpy(object->key, key->text, size))) {
		free(object);
		table.is_spoilt = true;
		return NULL;
	}
	object->kind = key->kind;
	weft_list_init(&object->links);
	weft_list_init(&object->dependants);
	weft_list_init(&object->in_rank);
	weft_list_init(&object->in_cascade);
	return object;
}

/* Where the members end. They come first, as a controller has few paths among the names of many disks. */
static struct weft_list *after_members(struct weft_object *object)
{
	weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
		if (link->relation != WEFT_JOINS)
			return &link->in_to;
	}
	return &object->dependants;
}

/* NOLINTBEGIN(misc-no-recursion): a name links only to its maker, and a maker that is a name links to
 * nothing. */

static void add_link(const struct weft_object_key *key, enum weft_relation relation, void *from)
{
	struct weft_object *to = weft_object_find(key);
	struct weft_link *link = malloc(sizeof(*link));
	struct weft_object_key maker;
	uint64_t number;

	if (link && !to && (to = create(key)) && key->kind == &weft_kind_bdev &&
	    weft_maker_key(&maker, weft_object_key_name(key->text), &number))
		add_link(&maker, WEFT_NEEDS, to);
	if (!link || !to) {
		free(link);
		table.is_spoilt = true;
		return;
	}
	*link = (struct weft_link){ from, to, relation };
	weft_list_append(&link->from->links, &link->in_from);
	weft_list_append(relation == WEFT_JOINS ? after_members(to) : &to->dependants, &link->in_to);
}

static void cut_links(struct weft_list *links)
{
	weft_list_for_each_safe(link, links, struct weft_link, in_from) {
		struct weft_object *to = link->to;

		if (link->relation == WEFT_USES)
			weft_object_note_unused(to);
		weft_list_remove(&link->in_from);
		weft_list_remove(&link->in_to);
		free(link);
		weft_object_release(to);
	}
}

void weft_object_release(struct weft_object *object)
{
	if (object->record || object->attempt.is_running)
		return;
	weft_list_remove(&object->in_rank);
	if (!weft_list_empty(&object->dependants) || weft_list_linked(&object->in_cascade))
		return;
	weft_index_remove(&table.by_key, object->key);
	cut_links(&object->links);
	free(object->storage);
	free(object);
}

/* NOLINTEND(misc-no-recursion) */

void weft_object_set_maker(struct weft_object *name, const struct weft_object_key *maker)
{
	struct weft_list old = WEFT_LIST_INIT(old);

	weft_list_splice(&old, &name->links);
	add_link(maker, WEFT_NEEDS, name);
	cut_links(&old);
}

void weft_object_note_unused(struct weft_object *object)
{
	if (object->record && !weft_list_linked(&object->in_cascade))
		weft_list_append(&table.unused, &object->in_cascade);
}

struct weft_object *weft_object_take_unused(void)
{
	if (weft_list_empty(&table.unused))
		return NULL;

	struct weft_object *object = weft_list_first(&table.unused, struct weft_object, in_cascade);

	weft_list_remove(&object->in_cascade);
	return object;
}

/* The old links go last, so that a name which is in both sets keeps what is known of it. */
static void relink(struct weft_object *object)
{
	struct weft_list old = WEFT_LIST_INIT(old);
	struct weft_record_call first;

	weft_list_splice(&old, &object->links);
	if (weft_record_read(&first, object->record, 0)) {
		const struct weft_rpc_field *count =
			weft_rpc_find_field(first.rpc.method->params, object->kind->bdev_count ?: "");

		object->method = first.rpc.method;
		object->is_redundant = weft_call_is_redundant(&first.rpc);
		if (count)
			object->bdev_count =
				weft_rpc_load_number(count, (char *)first.rpc.params + count->offset);
		weft_visit_links(&first.rpc, false, add_link, object);
	} else {
		table.is_spoilt = true;
	}
	weft_record_release(&first);
	cut_links(&old);
}

/* Itself, unless it is the name of something that another object makes, such as a part or a volume. */
static const struct weft_object *maker_of(const struct weft_object *base)
{
	return base->record || weft_list_empty(&base->links)
		       ? base
		       : weft_list_first(&base->links, struct weft_link, in_from)->to;
}

static bool stands_on_moving(const struct weft_object *object)
{
	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		if (maker_of(link->to)->is_moving)
			return true;
	}
	return false;
}

/* With what stands on it, so that a client which makes the saved calls in order finds its new bases there. */
static void move_to_end(struct weft_object *object)
{
	struct weft_list *rank = rank_at(object->kind->rank), moved = WEFT_LIST_INIT(moved);

	weft_list_for_each_safe(each, rank, struct weft_object, in_rank) {
		each->is_moving = each == object || stands_on_moving(each);
		if (each->is_moving) {
			weft_list_remove(&each->in_rank);
			weft_list_append(&moved, &each->in_rank);
		}
	}
	weft_list_for_each(each, &moved, struct weft_object, in_rank)
		each->is_moving = false;
	weft_list_splice(rank, &moved);
	/* A change in the log leaves an object in its place. */
	if (weft_keeper)
		weft_keeper->rewrite();
}

static bool has_newer_base(const struct weft_object *object)
{
	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		if (maker_of(link->to)->serial > object->serial)
			return true;
	}
	return false;
}

/*
 * An array in effect gets its UUID only when it starts. After that, a mirror may trade its RAM disks for
 * others, or the others for RAM disks.
 */
static void relink_array(struct weft_object *object, const char *old_record)
{
	bool had_uuid = strstr(old_record, "\"uuid\":"),
	     was_on_ram = weft_fleeting_of_bases(object).is_fleeting;

	relink(object);
	if (has_newer_base(object))
		move_to_end(object);
	if (!had_uuid || was_on_ram != weft_fleeting_of_bases(object).is_fleeting)
		object->fleeting = weft_fleeting_of_bases(object);
}

/* By the call that made it: the current one, or else that of `request`, the record that it waited with. */
static void judge(struct weft_object *object, const char *request)
{
	struct weft_record_call first = { 0 };
	const struct weft_rpc_call *call = weft_model_current_call();

	if (request) {
		call = weft_record_read(&first, request, 0) ? &first.rpc : NULL;
		table.is_spoilt |= !call;
	}
	if (call && call->method == object->method)
		object->fleeting = weft_fleeting_judge(object, call);
	else if (object->method == &weft_method_bdev_raid_create)
		object->fleeting = weft_fleeting_of_bases(object);
	weft_record_release(&first);
}

static void strip_identifiers(struct weft_object *object)
{
	bool omits = object->fleeting.omits_uuid || object->fleeting.omits_nguid;

	object->stripped_record = omits ? weft_fleeting_strip(object->record, object->fleeting) : NULL;
	table.is_spoilt |= omits && !object->stripped_record;
}

void weft_object_set_serial(struct weft_object *object, uint64_t serial)
{
	object->serial = serial;
	table.last_serial = WEFT_MAX(table.last_serial, serial);
}

void weft_object_set_fleeting(struct weft_object *object, struct weft_fleeting fleeting)
{
	if (memcmp(&object->fleeting, &fleeting, sizeof(fleeting)) == 0)
		return;
	object->fleeting = fleeting;
	free(object->stripped_record);
	strip_identifiers(object);
}

static void note_change(const struct weft_object *object)
{
	if (table.is_held && !table.changed.text[0])
		table.changed = weft_object_label(object);
}

static void note_loss(const struct weft_object *object)
{
	if (table.is_held && !table.lost.text[0] && object->record && !object->is_waiting)
		table.lost = weft_object_label(object);
}

static void set_waiting(struct weft_object *object, bool is_waiting)
{
	bool has_changed = is_waiting != object->is_waiting;

	table.waiting += (size_t)is_waiting - (size_t)object->is_waiting;
	object->is_waiting = is_waiting;
	object->is_inherited &= is_waiting;
	object->attempt.done = 0;
	free(object->attempt.reason);
	object->attempt.reason = NULL;
	if (has_changed) {
		note_change(object);
		weft_late_follow(object);
	}
}

struct weft_object *weft_object_put(const struct weft_object_key *key, struct weft_buffer *record,
				    bool is_waiting)
{
	char *text = record->failed ? NULL : strndup(record->data, record->size);
	struct weft_object *object = text ? weft_object_find(key) ?: create(key) : NULL;

	weft_buffer_clear(record);
	if (!object) {
		free(text);
		table.is_spoilt = true;
		return NULL;
	}

	char *old = object->record, *old_stripped = object->stripped_record;
	bool comes_into_effect = !is_waiting && (!old || object->is_waiting);

	if (!old) {
		object->serial = ++table.last_serial;
		weft_storage_set(object, NULL);
		if (!weft_list_linked(&object->in_rank))
			weft_list_append(rank_at(key->kind->rank), &object->in_rank);
	}
	object->record = text;
	object->is_new = false;
	if (!old || strcmp(old, text) != 0)
		note_change(object);
	set_waiting(object, is_waiting);
	if (old && strcmp(old, text) != 0 && object->method == &weft_method_bdev_raid_create && !is_waiting &&
	    !comes_into_effect)
		relink_array(object, old);
	else if (!old || strcmp(old, text) != 0)
		relink(object);
	if (weft_keeper && comes_into_effect && !object->fleeting.is_fleeting)
		judge(object, old);
	strip_identifiers(object);
	if (weft_keeper && (!old || strcmp(old_stripped ?: old, weft_object_kept_record(object)) != 0))
		weft_keeper->changed(object, old_stripped ?: old);
	if (!is_waiting)
		weft_storage_note(object);
	free(old);
	free(old_stripped);
	return object;
}

/* Leaves it to the caller to release it. */
static void strip(struct weft_object *object)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that loops empty a list */
	char *old = object->record, *old_stripped = object->stripped_record;

	if (!old)
		return;
	note_change(object);
	note_loss(object);
	weft_late_give_up(object);
	cut_links(&object->links); /* while the record still keeps it from being freed by a link to itself */
	object->record = object->stripped_record = NULL;
	object->fleeting = (struct weft_fleeting){ 0 };
	object->accepts_storage = 0;
	object->is_redundant = false;
	weft_storage_set(object, NULL);
	object->attempt.is_void = true;
	set_waiting(object, false);
	if (weft_keeper)
		weft_keeper->changed(object, old_stripped ?: old);
	free(old);
	free(old_stripped);
}

void weft_object_forget(struct weft_object *object)
{
	strip(object);
	weft_list_remove(&object->in_cascade);
	weft_object_release(object);
}

static bool follows(const struct weft_link *link)
{
	const struct weft_object *from = link->from;
	bool makes_bdevs = from->kind == &weft_kind_bdev || from->kind->bdev_letter;

	return link->relation != WEFT_USES && !from->is_redundant &&
	       !(makes_bdevs && from->record && !from->is_waiting);
}

/* A discovery's controllers go with it, and what waits for their disks, unless another has them too. */
static void gather_controllers(struct weft_list *cascade, const struct weft_object *discovery)
{
	weft_list_for_each(joined, &discovery->links, struct weft_link, in_from) {
		struct weft_object *controller = joined->to;
		bool is_only_member = controller->dependants.next == &joined->in_to &&
				      joined->in_to.next == after_members(controller);

		if (is_only_member && !weft_list_linked(&controller->in_cascade))
			weft_list_append(cascade, &controller->in_cascade);
	}
}

/* Not by recursion, as an edited state may hold a chain of any length, or a circle. */
static void gather(struct weft_list *cascade, struct weft_object *root, bool with_names)
{
	weft_list_remove(&root->in_cascade);
	weft_list_append(cascade, &root->in_cascade);
	weft_list_for_each(object, cascade, struct weft_object, in_cascade) {
		if (with_names && object->kind == &weft_kind_nvme_discovery)
			gather_controllers(cascade, object);
		weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
			if (follows(link) && !weft_list_linked(&link->from->in_cascade) &&
			    (with_names || link->from->record))
				weft_list_append(cascade, &link->from->in_cascade);
		}
	}
}

void weft_object_delete(struct weft_object *object)
{
	struct weft_list cascade = WEFT_LIST_INIT(cascade);

	gather(&cascade, object, true);
	while (!weft_list_empty(&cascade))
		weft_object_forget(weft_container_of(cascade.prev, struct weft_object, in_cascade));
}

void weft_object_lose(struct weft_object *object)
{
	struct weft_list cascade = WEFT_LIST_INIT(cascade);

	if (!weft_keeper) {
		weft_object_delete(object);
		return;
	}
	gather(&cascade, object, false);
	weft_list_for_each_safe(each, &cascade, struct weft_object, in_cascade) {
		weft_list_remove(&each->in_cascade);
		each->attempt.is_void = true;
		each->attempt.done = 0;
		note_loss(each);
		if (each->record && !each->is_waiting)
			set_waiting(each, true);
	}
	weft_keeper->wake(object->record && object->method->effect->is_remote);
}

struct weft_object *weft_object_waiting_dependant(const struct weft_object *object,
						  enum weft_relation relation)
{
	struct weft_object *oldest = NULL;

	if (!object || !table.waiting)
		return NULL;
	weft_list_for_each(link, &object->dependants, struct weft_link, in_to) {
		if (relation == WEFT_JOINS && link->relation != WEFT_JOINS)
			break;
		if (link->relation == relation && link->from->is_waiting &&
		    (!oldest || link->from->serial < oldest->serial))
			oldest = link->from;
	}
	return oldest;
}

struct weft_label weft_object_label(const struct weft_object *object)
{
	return weft_key_label(object->kind, object->key);
}

const char *weft_object_reason(const struct weft_object *object)
{
	return object->attempt.reason ?: "it has not been tried yet";
}

int weft_object_refuse_for(const struct weft_object *object, int code, struct weft_error *error)
{
	return weft_fail(error, code, "%s %swaits (%.300s): mend that, or remove it first",
			 weft_object_label(object).text, weft_keeper ? "is in the saved state, and " : "",
			 weft_object_reason(object));
}

size_t weft_objects_waiting(void)
{
	return table.waiting;
}

int weft_objects_check(struct weft_error *error)
{
	return table.is_spoilt ? weft_fail(error, -ENOMEM, "memory ran out while a change was being recorded")
			       : 0;
}

void weft_objects_spoil(void)
{
	table.is_spoilt = true;
}

void weft_objects_hold(bool is_held)
{
	table.is_held = is_held;
	table.changed.text[0] = table.lost.text[0] = '\0';
}

bool weft_objects_are_held(void)
{
	return table.is_held;
}

const char *weft_objects_changed_while_held(void)
{
	return table.changed.text[0] ? table.changed.text : NULL;
}

const char *weft_objects_lost_while_held(void)
{
	return table.lost.text[0] ? table.lost.text : NULL;
}

void weft_objects_clear(void)
{
	weft_keeper = NULL;
	for (struct weft_object *object = weft_object_next(NULL), *next; object; object = next) {
		next = weft_object_next(object);
		weft_object_forget(object);
	}
	table.is_spoilt = false;
}
