#include "mgmt/apply/narrow.h"

#include "mgmt/apply/carry_out.h"
#include "mgmt/apply/merge.h"
#include "util/common.h"
#include "util/log.h"

static const char *const protections[] = { "readonly", "read_only", "no_auto_visible", "secure_channel",
					   NULL };

static struct weft_object *object_for(const struct weft_declared *declared)
{
	const struct weft_object_key key = weft_key_from_text(declared->kind, declared->key);

	return weft_object_has_record(&key) ? weft_object_find(&key) : NULL;
}

static bool gives_access(const struct weft_kind *kind)
{
	return kind == &weft_kind_key || kind == &weft_kind_host || kind == &weft_kind_namespace ||
	       kind == &weft_kind_namespace_host || kind == &weft_kind_listener;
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

/* A host's key that is only taken out leaves it with less to prove, unless it was an earlier one. */
static bool narrows(const struct weft_declared *now, const char *field)
{
	const cJSON *value = weft_recipe_get(&now->recipe, field);

	if (now->kind == &weft_kind_host)
		return strstr(field, "previous") ? !value : value != NULL;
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
	struct weft_fields edited = { .count = 0 };
	bool is_changed = false;

	if (record.method == now->recipe.method && before->method == record.method)
		record.failed |= !weft_recipe_compare(before, &now->recipe, &edited);
	for (size_t i = 0; i < edited.count; i++) {
		const char *field = edited.names[i];

		if (!narrows(now, field))
			continue;
		is_changed = true;
		weft_log(WEFT_LOG_WARNING, "%s gets the file's %s all the same",
			 weft_object_label(object).text, field);
		weft_recipe_set(&record, field, weft_recipe_get(&now->recipe, field));
		if (last)
			weft_recipe_set(&last->recipe, field, weft_recipe_get(&now->recipe, field));
	}
	if (is_changed)
		weft_put_waiting(now->kind, now->key, &record);
	weft_recipe_clear(&record);
	return is_changed;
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
		narrows(now, "allow_any_host"));
}

static void look_for_withdrawn(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	*(bool *)arg |= key->kind == &weft_kind_namespace && !weft_object_has_record(key);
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
	return count;
}
