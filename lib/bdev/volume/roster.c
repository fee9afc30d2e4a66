/* A store's volumes as admin context knows them: by name, in order, and in families. */
#include <errno.h>
#include <stdio.h>

#include "bdev/volume/engine.h"

struct weft_alias weft_alias_of(const char *store_name, const char *volume_name)
{
	struct weft_alias alias;

	snprintf(alias.text, sizeof(alias.text), "%s/%s", store_name, volume_name);
	return alias;
}

struct weft_alias weft_volume_alias(const struct weft_volume *volume)
{
	return weft_alias_of(volume->store->name, volume->record.name);
}

struct weft_volume *weft_volume_allocate(struct weft_store *store)
{
	struct weft_volume *volume = weft_calloc_lines(sizeof(*volume));

	if (!volume)
		return NULL;
	volume->store = store;
	weft_list_init(&volume->link);
	weft_list_init(&volume->clones);
	weft_list_init(&volume->clone_link);
	return volume;
}

void weft_volume_enlist(struct weft_volume *volume)
{
	weft_uuid_format(&volume->record.uuid, volume->uuid_text);
	weft_list_append(&volume->store->volumes, &volume->link);
	volume->store->volume_count++;
}

void weft_volume_hang_from(struct weft_volume *volume, struct weft_volume *parent)
{
	weft_list_remove(&volume->clone_link);
	volume->parent = parent;
	if (parent)
		weft_list_append(&parent->clones, &volume->clone_link);
}

void weft_volume_free(struct weft_volume *volume)
{
	if (!volume)
		return;
	weft_list_for_each_safe(clone, &volume->clones, struct weft_volume, clone_link)
		weft_volume_hang_from(clone, volume->parent);
	weft_volume_hang_from(volume, NULL);
	volume->store->volume_count -= weft_list_linked(&volume->link);
	weft_list_remove(&volume->link);
	free(volume);
}

/* These two are for calls, and for volumes that have no bdev. The block layer's index finds the others. */
static struct weft_volume *find_by_name(const struct weft_store *store, const char *name)
{
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (strcmp(volume->record.name, name) == 0)
			return volume;
	}
	return NULL;
}

struct weft_volume *weft_store_find_volume(const struct weft_store *store, const struct weft_uuid *uuid)
{
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (memcmp(&volume->record.uuid, uuid, sizeof(*uuid)) == 0)
			return volume;
	}
	return NULL;
}

struct weft_volume *weft_volume_find(const char *name)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);
	struct weft_volume *volume = bdev ? weft_volume_of(bdev) : NULL;
	struct weft_uuid uuid;
	bool is_uuid = weft_uuid_parse(&uuid, name);

	for (struct weft_store *store = NULL; !volume && (store = weft_store_next(store));) {
		size_t length = strlen(store->name);

		if (is_uuid)
			volume = weft_store_find_volume(store, &uuid);
		else if (strncmp(name, store->name, length) == 0 && name[length] == '/')
			volume = find_by_name(store, name + length + 1);
	}
	return volume;
}

int weft_volume_check_name(const struct weft_store *store, const char *name, struct weft_error *error)
{
	if (!name[0] || strlen(name) > WEFT_STORE_NAME_MAX)
		return weft_fail(error, -EINVAL, "a volume's name must have from 1 to %d bytes",
				 WEFT_STORE_NAME_MAX);
	if (strncmp(name, store->name, strlen(store->name)) == 0 && name[strlen(store->name)] == '/')
		return weft_fail(error, -EINVAL, "the new name %s begins with the store's: leave %s/ out",
				 name, store->name);
	if (find_by_name(store, name))
		return weft_fail(error, -EEXIST,
				 "store %s already has a volume called %s: choose another name", store->name,
				 name);
	return weft_bdev_check_name(weft_alias_of(store->name, name).text, error);
}

struct weft_volume *weft_volume_next(const struct weft_store *store, const struct weft_volume *previous)
{
	return weft_list_item_after(previous ? &previous->link : &store->volumes, &store->volumes,
				    offsetof(struct weft_volume, link));
}

struct weft_volume *weft_volume_next_clone(const struct weft_volume *parent,
					   const struct weft_volume *previous)
{
	return weft_list_item_after(previous ? &previous->clone_link : &parent->clones, &parent->clones,
				    offsetof(struct weft_volume, clone_link));
}

struct weft_volume_info weft_volume_get_info(const struct weft_volume *volume)
{
	const struct weft_layer_record *record = &volume->record;
	uint64_t chunks = WEFT_MIN(weft_counter_get(&volume->chunks), record->size_chunks);
	bool is_reserved = !(record->flags & (WEFT_LAYER_THIN | WEFT_LAYER_SNAPSHOT));
	struct weft_volume_info info = {
		.uuid = record->uuid,
		.store = volume->store,
		.bdev = volume->bdev,
		.parent = volume->parent,
		.size_bytes = weft_store_offset(volume->store, record->size_chunks),
		.written_bytes = weft_store_offset(volume->store, chunks),
		.allocated_clusters = weft_divide_up(is_reserved ? record->size_chunks : chunks,
						     volume->store->geometry.cluster_chunks),
		.clear_method = record->clear_method,
		.is_thin = record->flags & WEFT_LAYER_THIN,
		.is_read_only = record->flags & WEFT_LAYER_READ_ONLY,
		.is_snapshot = record->flags & WEFT_LAYER_SNAPSHOT,
		.is_damaged = volume->is_damaged,
		.is_base = record->flags & WEFT_LAYER_BASE,
	};

	memcpy(info.name, record->name, sizeof(info.name));
	if (volume->outside && !volume->parent)
		info.outside_parent = volume->outside->uuid;
	return info;
}

int weft_volume_begin_job(struct weft_volume *volume, const char *job, struct weft_error *error)
{
	if (weft_volume_check_idle(volume, error))
		return error->code;
	volume->job = job;
	volume->store->holds++;
	return 0;
}

int weft_volume_check_idle(const struct weft_volume *volume, struct weft_error *error)
{
	if (volume->job)
		return weft_fail(error, -EBUSY, "volume %s is busy with %s: try again when that has ended",
				 weft_volume_alias(volume).text, volume->job);
	return 0;
}

void weft_volume_end_job(struct weft_volume *volume)
{
	volume->job = NULL;
	weft_store_release(volume->store);
}

/* ---- From the layers, when the store is opened ---- */

static int compare_order(const void *a, const void *b)
{
	const struct weft_layer *one = *(struct weft_layer *const *)a,
				*other = *(struct weft_layer *const *)b;

	return (one->record.order > other->record.order) - (one->record.order < other->record.order);
}

static void describe_families(const struct weft_catalog *catalog)
{
	for (uint32_t id = 1; id < catalog->id_end; id++) {
		struct weft_layer *root = catalog->layers[id];

		if (!root || root->parent)
			continue;
		for (struct weft_layer *layer = root; layer; layer = weft_layer_next_under(root, layer)) {
			layer->has_damaged_chain =
				layer->damage_count || (layer->parent && layer->parent->has_damaged_chain);
			if (!layer->volume)
				continue;
			layer->volume->outside = root->outside;
			layer->volume->is_damaged = layer->has_damaged_chain;
		}
	}
}

static bool make_volume(struct weft_store *store, struct weft_layer *layer)
{
	struct weft_volume *volume = layer->volume = weft_volume_allocate(store);

	if (!volume)
		return false;
	volume->record = layer->record;
	volume->layer = layer;
	volume->writable_layer = layer->is_still || store->is_read_only ? NULL : layer;
	weft_volume_enlist(volume);
	weft_space_recount(store, layer);
	return true;
}

int weft_store_make_volumes(struct weft_store *store, struct weft_error *error)
{
	const struct weft_catalog *catalog = &store->catalog;
	struct weft_layer **layers = calloc(catalog->count + 1, sizeof(void *));
	size_t count = 0, made = 0;

	for (uint32_t id = 1; layers && id < catalog->id_end; id++) {
		if (catalog->layers[id] && !weft_layer_has(catalog->layers[id], WEFT_LAYER_HIDDEN))
			layers[count++] = catalog->layers[id];
	}
	if (count)
		qsort(layers, count, sizeof(void *), compare_order);
	while (made < count && make_volume(store, layers[made]))
		made++;
	for (size_t i = 0; made == count && i < count; i++) {
		const struct weft_layer *origin = weft_layer_origin(layers[i]);

		weft_volume_hang_from(layers[i]->volume, origin ? origin->volume : NULL);
	}
	describe_families(catalog);

	int status = layers && made == count
			     ? 0
			     : weft_fail(error, -ENOMEM, "no memory for the volumes of a store");

	free(layers);
	return status;
}
