#include "mgmt/apply/naming.h"

#include <stdio.h>

#include "bdev/bdev.h"
#include "mgmt/model/object.h"
#include "target/subsystem/nsid_history.h"
#include "util/common.h"

/* A map from keys to NSIDs. */
struct number {
	struct weft_list link;
	uint32_t nsid;
	char key[];
};

struct numbers {
	struct weft_list all;
	struct weft_index index;
};

static struct naming {
	struct weft_declaration *declaration;
	struct weft_config *config;
	struct numbers given;           /* the namespaces whose NSIDs the file states */
	struct numbers as_if_new;       /* from the NSID that a first load would give to the one in use */
	struct numbers next;            /* of each subsystem: no lower one is free in a first load */
	struct numbers by_bdev;         /* from a subsystem and a bdev to the NSID that was last declared */
	struct numbers chosen;          /* of each subsystem: the latest, where the next search begins */
	unsigned ram_disks, ceph_disks; /* the numbers for their next names */
} naming;

static uint32_t look_up(const struct numbers *numbers, const struct weft_object_key *key)
{
	char *found = weft_index_find(&numbers->index, key->text);

	return found ? weft_container_of(found, struct number, key)->nsid : 0;
}

static void note(struct numbers *numbers, const struct weft_object_key *key, uint32_t nsid)
{
	char *found = weft_index_find(&numbers->index, key->text);
	size_t size = strlen(key->text) + 1;
	struct number *number =
		found ? weft_container_of(found, struct number, key) : malloc(sizeof(*number) + size);

	if (!number || (!found && weft_index_add(&numbers->index, memcpy(number->key, key->text, size)))) {
		free(number);
		weft_config_keep(naming.config, NULL);
		return;
	}
	number->nsid = nsid;
	if (!found)
		weft_list_append(&numbers->all, &number->link);
}

static struct weft_object_key export_key(const struct weft_recipe *namespace)
{
	struct weft_object_key key =
		weft_object_key(&weft_kind_subsystem, weft_recipe_text(namespace, "nqn"));

	weft_object_key_add(&key, weft_recipe_text(namespace, "bdev_name"));
	return key;
}

static bool is_declared(const char *nqn, uint32_t nsid)
{
	const struct weft_object_key key = weft_namespace_key(nqn, nsid);

	return look_up(&naming.given, &key) || weft_declared_find(naming.declaration, key.text);
}

static bool is_taken(const char *nqn, uint32_t nsid)
{
	const struct weft_object_key key = weft_namespace_key(nqn, nsid);

	return is_declared(nqn, nsid) || weft_object_has_record(&key);
}

static uint32_t nsid_in_table(const char *nqn, const char *bdev_name)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, bdev_name);
	const struct weft_object *bdev = weft_object_find(&key);
	const char *parts[WEFT_KEY_PARTS_MAX];

	if (!bdev)
		return 0;
	weft_list_for_each(link, &bdev->dependants, struct weft_link, in_to) {
		struct weft_object_key cut = weft_key_from_text(link->from->kind, link->from->key);

		weft_object_key_split(&cut, parts);
		if (link->from->kind == &weft_kind_namespace && strcmp(parts[0], nqn) == 0)
			return (uint32_t)strtoul(parts[1], NULL, 10);
	}
	return 0;
}

static uint32_t highest_nsid(const char *nqn)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_subsystem, nqn);
	const struct weft_declared *subsystem = weft_declared_find(naming.declaration, key.text);
	struct weft_rpc_call call = { 0 };
	uint32_t highest = WEFT_NAMESPACES_MAX;

	if (subsystem && subsystem->recipe.method == &weft_method_nvmf_create_subsystem &&
	    weft_recipe_decode(&subsystem->recipe, &call))
		highest = ((const struct weft_params_nvmf_create_subsystem *)call.params)->max_namespaces;
	weft_rpc_call_release(&call);
	return WEFT_MIN(highest, WEFT_NAMESPACES_MAX);
}

/* One that is still in use is the last resort, as its hosts would meet another disk there. */
static uint32_t choose_nsid(const struct weft_recipe *namespace, const char *nqn)
{
	const struct weft_object_key key = export_key(namespace);
	uint32_t nsid =
		nsid_in_table(nqn, weft_bdev_name_for(namespace, weft_recipe_text(namespace, "bdev_name")))
			?: look_up(&naming.by_bdev, &key);

	if (nsid && nsid <= highest_nsid(nqn) && !is_declared(nqn, nsid))
		return nsid;

	const struct weft_object_key subsystem = weft_object_key(&weft_kind_subsystem, nqn);
	const struct weft_disk_id unknown = { 0 };

	nsid = weft_nsid_choose(nqn, look_up(&naming.chosen, &subsystem) + 1, highest_nsid(nqn), &unknown,
				is_taken)
		       ?: weft_nsid_choose(nqn, 1, highest_nsid(nqn), &unknown, is_taken);
	note(&naming.chosen, &subsystem, nsid);
	for (uint32_t lowest = 1; !nsid; lowest++)
		nsid = is_declared(nqn, lowest) ? 0 : lowest;
	return nsid;
}

static void number_namespace(struct weft_recipe *namespace, const char *nqn)
{
	const struct weft_object_key subsystem = weft_object_key(&weft_kind_subsystem, nqn);
	uint32_t nsid = (uint32_t)weft_recipe_number(namespace, "nsid");
	struct weft_object_key key = weft_namespace_key(nqn, nsid);

	if (!nsid) {
		uint32_t if_new = look_up(&naming.next, &subsystem);

		do
			key = weft_namespace_key(nqn, ++if_new);
		while (look_up(&naming.as_if_new, &key));
		note(&naming.next, &subsystem, if_new);
		nsid = choose_nsid(namespace, nqn);
		weft_recipe_set_number(namespace, "nsid", nsid);
	}
	note(&naming.as_if_new, &key, nsid);
}

/* False if the number is that of a namespace which the file knows by another. */
static bool renumber(struct weft_recipe *call, const char *nqn)
{
	const struct weft_object_key key =
		weft_namespace_key(nqn, (uint32_t)weft_recipe_number(call, "nsid"));
	uint32_t nsid = look_up(&naming.as_if_new, &key);

	if (nsid)
		weft_recipe_set_number(call, "nsid", nsid);
	return nsid || !weft_declared_find(naming.declaration, key.text);
}

/* As a first load would. */
static void name_bdev(struct weft_recipe *bdev, const char *prefix, unsigned *number)
{
	char name[WEFT_BDEV_NAME_MAX + 1];
	struct weft_object_key key;

	do {
		snprintf(name, sizeof(name), "%s%u", prefix, (*number)++);
		key = weft_object_key(&weft_kind_bdev, name);
	} while (weft_declared_find(naming.declaration, key.text));
	weft_recipe_set_text(bdev, "name", name);
}

/* `nqn` is NULL for the UUID of a bdev. */
static const struct weft_object *claimant_of(const char *nqn, const struct weft_uuid *uuid)
{
	struct weft_object_key key =
		weft_object_key(nqn ? &weft_kind_namespace_uuid : &weft_kind_bdev_uuid, nqn);

	weft_object_key_add_bytes(&key, uuid, sizeof(*uuid));

	const struct weft_object *claim = weft_object_find(&key);

	return claim && !weft_list_empty(&claim->dependants)
		       ? weft_list_first(&claim->dependants, struct weft_link, in_to)->from
		       : NULL;
}

const char *weft_bdev_name_for(const struct weft_recipe *user, const char *given)
{
	const struct weft_bdev *bdev = weft_bdev_find(given);
	const struct weft_object *claimant;
	struct weft_uuid uuid;

	if (bdev || !weft_uuid_parse(&uuid, given))
		return bdev ? weft_bdev_get_info(bdev)->name : given;
	if ((claimant = claimant_of(NULL, &uuid)))
		return weft_object_key_name(claimant->key);
	/* A part of a split or a remote disk has no record, but lends its UUID to its namespace. */
	if (!(claimant = claimant_of(weft_recipe_text(user, "nqn"), &uuid)))
		return given;
	weft_list_for_each(link, &claimant->links, struct weft_link, in_from) {
		if (link->to->kind == &weft_kind_bdev)
			return weft_object_key_name(link->to->key);
	}
	return given;
}

static bool complete(struct weft_recipe *call)
{
	const char *nqn = weft_recipe_text(call, "nqn"), *bdev_name = weft_recipe_text(call, "bdev_name");

	/* A volume's alias stays, as it cannot be looked up at a start, or after a rename. */
	if (bdev_name && !strchr(bdev_name, '/'))
		weft_recipe_set_text(call, "bdev_name", weft_bdev_name_for(call, bdev_name));
	if (call->method == &weft_method_nvmf_subsystem_add_ns)
		number_namespace(call, nqn);
	else if (nqn && weft_recipe_get(call, "nsid"))
		return renumber(call, nqn);
	else if (call->method == &weft_method_bdev_malloc_create && !weft_recipe_get(call, "name"))
		name_bdev(call, "Malloc", &naming.ram_disks);
	else if (call->method == &weft_method_bdev_rbd_create && !weft_recipe_get(call, "name"))
		name_bdev(call, "Ceph", &naming.ceph_disks);
	return true;
}

static void note_given(const struct weft_config_call *written)
{
	struct weft_rpc_call call = { .method = written->method, .json_params = written->params };

	if (written->method == &weft_method_nvmf_subsystem_add_ns && weft_rpc_call_decode(&call)) {
		const struct weft_object_key key = weft_key_of_call(&call, false);

		if (!key.lacks_part)
			note(&naming.given, &key, 1);
	}
	weft_rpc_call_release(&call);
}

void weft_declare_config(struct weft_declaration *declaration, struct weft_config *config,
			 const struct weft_declaration *last)
{
	struct numbers *const maps[] = { &naming.given, &naming.as_if_new, &naming.next, &naming.by_bdev,
					 &naming.chosen };

	naming = (struct naming){ .declaration = declaration, .config = config };
	for (size_t i = 0; i < WEFT_COUNT_OF(maps); i++)
		weft_list_init(&maps[i]->all);
	weft_list_for_each(declared, &last->objects, struct weft_declared, link) {
		if (declared->kind == &weft_kind_namespace) {
			const struct weft_object_key key = export_key(&declared->recipe);

			note(&naming.by_bdev, &key, (uint32_t)weft_recipe_number(&declared->recipe, "nsid"));
		}
	}
	weft_list_for_each(written, &config->calls, struct weft_config_call, link)
		note_given(written);
	weft_list_for_each(written, &config->calls, struct weft_config_call, link) {
		struct weft_recipe call = { 0 };

		weft_recipe_add(&call, written->method, written->params);
		if (call.failed || complete(&call))
			weft_declare_call(declaration, config, &written->place, &call);
		else
			weft_config_fail_call(config, &written->place, written->method,
					      "no earlier call creates a namespace with this nsid");
		weft_recipe_clear(&call);
	}
	for (size_t i = 0; i < WEFT_COUNT_OF(maps); i++) {
		weft_list_for_each_safe(number, &maps[i]->all, struct number, link) {
			weft_index_remove(&maps[i]->index, number->key);
			free(number);
		}
	}
}
