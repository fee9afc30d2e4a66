#include "mgmt/apply/narrow.h"

#include "mgmt/apply/carry_out.h"
#include "mgmt/apply/merge.h"
#include "util/common.h"
#include "util/log.h"

#define PREVIOUS "previous_"

static const char *const protections[] = { "readonly", "read_only", "no_auto_visible", "secure_channel",
					   NULL };

static struct weft_object *object_for(const struct weft_declared *declared)
{
	return weft_find_recorded(declared->kind, declared->key);
}

static bool gives_access(const struct weft_kind *kind)
{
	return kind == &weft_kind_key || kind == &weft_kind_namespace || kind == &weft_kind_namespace_host ||
	       kind == &weft_kind_listener;
}

static bool is_withdrawn(const struct weft_declared *last, const struct weft_declared *now)
{
	if (now && now->kind == &weft_kind_namespace)
		return weft_is_another_object(&now->recipe, &last->recipe);
	return !now && gives_access(last->kind);
}

/* Takes it out of `last` too, with what went with it, so that the mended file makes those again. */
static size_t withdraw(struct weft_declaration *last, struct weft_declared *declared)
{
	struct weft_object *object = object_for(declared);
	struct weft_recipe had = weft_recipe_of_record(object ? object->record : NULL);
	bool is_dropped = object && (had.failed || !weft_is_another_object(&had, &declared->recipe));

	if (is_dropped) {
		weft_log(WEFT_LOG_WARNING, "%s is removed all the same", weft_object_label(object).text);
		weft_drop_waiting(object);
	}
	weft_recipe_clear(&had);
	weft_declared_drop(last, declared);
	return is_dropped;
}

/*
 * A key that is only taken out leaves the host with less to prove, unless it was an earlier one. An earlier
 * one is not added, unless it is the one that works now.
 */
static bool narrows_keys(const struct weft_recipe *had, const struct weft_recipe *now, const char *field)
{
	const char *key = weft_recipe_text(now, field);

	if (strncmp(field, PREVIOUS, strlen(PREVIOUS)) != 0)
		return key;
	return !key || weft_recipe_get(had, field) ||
	       strcmp(key, weft_recipe_text(had, field + strlen(PREVIOUS)) ?: "") == 0;
}

static bool narrows(const struct weft_recipe *had, const struct weft_declared *now, const char *field)
{
	const cJSON *value = weft_recipe_get(&now->recipe, field);

	if (now->kind == &weft_kind_host)
		return narrows_keys(had, &now->recipe, field);
	if (now->kind == &weft_kind_key)
		return weft_field_of(now->recipe.method, field);
	if (strcmp(field, "allow_any_host") == 0)
		return !cJSON_IsTrue(value);
	return cJSON_IsTrue(value) && weft_rpc_is_named(field, "", protections);
}

static size_t tighten(struct weft_declared *last, const struct weft_declared *now)
{
	const struct weft_object *object = object_for(now);
	struct weft_recipe record = weft_recipe_of_record(object ? object->record : NULL);
	const struct weft_recipe *before = last ? &last->recipe : &record;
	struct weft_fields edited = { .count = 0 }, narrowed = { .count = 0 };

	if (record.method == now->recipe.method && before->method == record.method)
		record.failed |= !weft_recipe_compare(before, &now->recipe, &edited);
	for (size_t i = 0; i < edited.count; i++) {
		if (narrows(&record, now, edited.names[i]))
			weft_fields_add(&narrowed, edited.names[i]);
	}
	for (size_t i = 0; i < narrowed.count; i++) {
		const char *field = narrowed.names[i];

		weft_log(WEFT_LOG_WARNING, "%s gets the file's %s all the same",
			 weft_object_label(object).text, field);
		weft_recipe_set(&record, field, weft_recipe_get(&now->recipe, field));
		if (last)
			weft_recipe_set(&last->recipe, field, weft_recipe_get(&now->recipe, field));
	}
	if (narrowed.count)
		weft_put_waiting(now->kind, now->key, &record);
	weft_recipe_clear(&record);
	return narrowed.count > 0;
}

/* A subsystem that the file has lost may still have listeners that calls made. */
static size_t close_subsystem(struct weft_declared *last)
{
	struct weft_declared *closed = malloc(sizeof(*closed) + strlen(last->key) + 1);

	if (!closed) {
		weft_objects_spoil();
		return 0;
	}
	*closed = (struct weft_declared){ .kind = last->kind, .recipe = weft_recipe_copy(&last->recipe) };
	memcpy(closed->key, last->key, strlen(last->key) + 1);
	weft_recipe_set(&closed->recipe, "allow_any_host", NULL);

	size_t count = tighten(last, closed);

	weft_recipe_clear(&closed->recipe);
	free(closed);
	return count;
}

/* A new key is for hosts that are to prove it. */
static bool is_new_protection(const struct weft_declared *now)
{
	return now->kind == &weft_kind_key ||
	       (now->recipe.method == &weft_method_nvmf_subsystem_allow_any_host &&
		!cJSON_IsTrue(weft_recipe_get(&now->recipe, "allow_any_host")));
}

static void look_for_withdrawn(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	*(bool *)arg |= key->kind == &weft_kind_namespace && !weft_object_has_record(key);
}

static void look_for_key(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	*(bool *)arg |= key->kind == &weft_kind_key;
}

/* Unlisted, it would get into an open subsystem without its key. */
static bool must_stay_listed(const struct weft_declared *host)
{
	const struct weft_object_key key =
		weft_object_key(&weft_kind_subsystem, weft_recipe_text(&host->recipe, "nqn"));
	const struct weft_object *subsystem = weft_object_find(&key), *object = object_for(host);
	struct weft_recipe settings = weft_recipe_of_record(subsystem ? subsystem->record : NULL);
	struct weft_recipe entry = weft_recipe_of_record(object ? object->record : NULL);
	/* The discovery subsystem has no record while it is open. */
	bool is_open = !settings.method || cJSON_IsTrue(weft_recipe_get(&settings, "allow_any_host"));
	bool has_key = false;

	weft_recipe_visit_links(&entry, look_for_key, &has_key);
	weft_recipe_clear(&settings);
	weft_recipe_clear(&entry);
	return is_open && has_key;
}

size_t weft_narrow_access(struct weft_declaration *last, const struct weft_declaration *declaration)
{
	size_t count = 0;

	weft_list_for_each_safe(declared, &last->objects, struct weft_declared, link) {
		const struct weft_declared *now = weft_declared_find(declaration, declared->key);
		bool follows = false;

		weft_recipe_visit_links(&declared->recipe, look_for_withdrawn, &follows);
		if (follows || is_withdrawn(declared, now))
			count += withdraw(last, declared);
		else if (!now && declared->recipe.method == &weft_method_nvmf_create_subsystem)
			count += close_subsystem(declared);
	}
	weft_list_for_each(now, &declaration->objects, struct weft_declared, link) {
		struct weft_declared *declared = weft_declared_find(last, now->key);

		if (object_for(now) || !is_new_protection(now) ||
		    (declared && weft_recipes_agree(&declared->recipe, &now->recipe))) {
			count += tighten(declared, now);
			continue;
		}
		if (declared)
			weft_declared_drop(last, declared);
		weft_put_waiting(now->kind, now->key, &now->recipe);
		if (!weft_declared_add(last, now->kind, now->key, &now->recipe))
			weft_objects_spoil();
		count++;
	}
	/* Only now is it known which subsystems are open. */
	weft_list_for_each_safe(declared, &last->objects, struct weft_declared, link) {
		if (declared->kind == &weft_kind_host && !weft_declared_find(declaration, declared->key) &&
		    !must_stay_listed(declared))
			count += withdraw(last, declared);
	}
	return count;
}
