/* The successor's side: it builds each store in memory, and follows its journal until the pause. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "bdev/volume/crossing.h"
#include "bdev/volume/load.h"
#include "handover/inheritance.h"

/* A store that has yet to wake, and is held meanwhile. */
struct legacy {
	struct weft_list link;
	struct weft_store *store;
	int journal;
	uint64_t applied; /* entries */
};

static struct weft_list legacies = WEFT_LIST_INIT(legacies);

/* Old damage was logged when the store was opened, and any new refuses the upgrade. */
static void ignore_report(void *arg, bool is_lost, const char *text)
{
}

static struct weft_loader loader_for(struct weft_store *store, struct weft_error *error)
{
	static const struct weft_store_open_opts opts = { .report = ignore_report };

	return (struct weft_loader){ .store = store, .opts = &opts, .error = error };
}

static struct legacy *find_legacy(const char *base_name)
{
	weft_list_for_each(legacy, &legacies, struct legacy, link) {
		if (strcmp(weft_bdev_get_info(legacy->store->base)->name, base_name) == 0)
			return legacy;
	}
	return NULL;
}

/* ---- The journal ---- */

/* Whatever must not be reused yet is taken again at the end, when the predecessor says what that is. */
static void give_places(struct weft_store *store, const struct weft_layer *layer, uint32_t chunk,
			bool is_span)
{
	uintptr_t slot = weft_map_get(&layer->map, chunk >> WEFT_SPAN_SHIFT);
	uint32_t first = is_span ? chunk - chunk % WEFT_SPAN_CHUNKS : chunk;

	for (unsigned i = 0; slot && i < (is_span ? WEFT_SPAN_CHUNKS : 1); i++) {
		uint32_t place = weft_layer_get(store, layer, first + i).place;

		if (place)
			weft_bitmap_give(&store->space.bitmap, place, 1);
	}
}

static int replace_item(struct weft_loader *loader, struct weft_layer *layer, struct weft_map_item item,
			bool is_span)
{
	struct weft_store *store = loader->store;

	give_places(store, layer, item.chunk, is_span);
	if (weft_load_item(loader, layer, item, is_span))
		return loader->error->code;

	int status = item.place ? weft_bitmap_take(&store->space.bitmap, item.place,
						   is_span ? WEFT_SPAN_CHUNKS : 1)
				: 0;

	if (status == -ENOMEM)
		return weft_fail(loader->error, status, "no memory for the free space of volume store %s",
				 store->name);
	return status || loader->has_loss ? weft_store_refuse_note(store, "map", loader->error) : 0;
}

static int drop_layer(struct weft_loader *loader, struct weft_layer *layer)
{
	struct weft_store *store = loader->store;

	if (layer->items || !weft_layer_has(layer, WEFT_LAYER_HIDDEN))
		return weft_store_refuse_note(store, "end of a layer", loader->error);
	weft_list_remove(&layer->sweep_link);
	weft_catalog_drop(store, layer);
	if (layer->parent)
		weft_sweep_review(store, layer->parent);
	weft_catalog_release_id(&store->catalog, layer->record.id);
	weft_layer_free(layer);
	return 0;
}

static int apply(struct weft_loader *loader, const struct weft_journal_entry *entry)
{
	struct weft_layer *layer = loader->store->catalog.layers[entry->layer];
	bool is_span = entry->kind == WEFT_JOURNAL_SPAN;

	if (!layer || entry->kind < WEFT_JOURNAL_CHUNK || entry->kind > WEFT_JOURNAL_DROP)
		return weft_store_refuse_note(loader->store, "journal", loader->error);
	if (entry->kind == WEFT_JOURNAL_DROP)
		return drop_layer(loader, layer);
	if (entry->flags & WEFT_RECORD_FROM_PARENT && layer->parent &&
	    replace_item(loader, layer->parent, (struct weft_map_item){ .chunk = entry->item.chunk },
			 is_span))
		return loader->error->code;
	return replace_item(loader, layer, entry->item, is_span);
}

/* Applies all that has been written so far. */
static int catch_up(struct legacy *legacy, struct weft_error *error)
{
	struct weft_loader loader = loader_for(legacy->store, error);
	struct weft_journal_entry entries[WEFT_JOURNAL_BUFFERED];
	ssize_t size;

	do {
		size = pread(legacy->journal, entries, sizeof(entries),
			     (off_t)(legacy->applied * sizeof(entries[0])));
		if (size < 0)
			return weft_fail(error, -errno, "cannot read the maps of volume store %s: %s",
					 legacy->store->name, strerror(errno));
		for (size_t i = 0; i < (size_t)size / sizeof(entries[0]); i++, legacy->applied++) {
			if (apply(&loader, &entries[i]))
				return error->code;
		}
	} while (size == sizeof(entries));
	return 0;
}

/* What has been read is freed now, so that neither process has to do that while hosts wait. */
static int catch_up_early(struct legacy *legacy, struct weft_error *error)
{
	weft_admin_unlock();

	int status = catch_up(legacy, error);

	fallocate(legacy->journal, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
		  (off_t)(legacy->applied * sizeof(struct weft_journal_entry)));
	weft_admin_lock();
	return status;
}

/* ---- From the description ---- */

static int adopt_outline(struct weft_store *store, const struct weft_store_outline *outline,
			 struct weft_error *error)
{
	const struct weft_bdev_info *base = weft_bdev_get_info(store->base);

	if (weft_store_identify(store, outline->name, &outline->uuid, error) ||
	    weft_geometry_init(&store->geometry, outline->sector_bytes, outline->cluster_bytes, base, error))
		return error->code;
	if (outline->metadata_chunks >= outline->total_chunks ||
	    outline->clear_method > WEFT_CLEAR_WRITE_ZEROES ||
	    weft_store_offset(store, outline->total_chunks) <= WEFT_SUPERS_BYTES)
		return weft_store_refuse_note(store, "layout", error);
	/* Sums that are not sealed yet count, whatever the base says now. */
	store->has_cache |= outline->has_cache;
	if (weft_store_offset(store, outline->total_chunks) > weft_bdev_size_bytes(store->base) ||
	    store->is_read_only != outline->is_read_only ||
	    (store->has_cache && !store->is_read_only && !(base->ops & 1 << WEFT_BDEV_FLUSH)))
		return weft_fail(error, -EINVAL,
				 "bdev %s has shrunk, become read-only or lost its cache since volume store "
				 "%s was opened: "
				 "restart the target instead",
				 base->name, store->name);
	store->clear_method = outline->clear_method;
	memcpy(store->catalog.store_name, store->name, sizeof(store->name));
	if (!weft_space_resize(store, outline->total_chunks, outline->metadata_chunks))
		return weft_fail(error, -ENOMEM, "no memory for volume store %s", store->name);
	return 0;
}

static int adopt_layers(struct weft_store *store, struct weft_note note, struct weft_error *error)
{
	struct weft_loader loader = loader_for(store, error);
	struct weft_layer_record record;
	size_t size;
	const char *bytes = weft_note_bytes(note, "layers", &size);
	int status = size % sizeof(record) ? weft_store_refuse_note(store, "catalog", error) : 0;

	weft_admin_unlock();
	for (size_t at = 0; at < size && status == 0; at += sizeof(record)) {
		memcpy(&record, bytes + at, sizeof(record));
		status = weft_load_layer_record(&loader, &record);
	}
	status = status ?: weft_load_finish(&loader);
	weft_admin_lock();
	return status == 0 && loader.has_loss ? weft_store_refuse_note(store, "catalog", error) : status;
}

static int build(struct legacy *legacy, struct weft_note note, struct weft_error *error)
{
	struct weft_store_outline outline;

	weft_note_get_members(note, weft_store_outline_members, &outline);

	struct weft_store *store = legacy->store;

	if (adopt_outline(store, &outline, error) || adopt_layers(store, note, error) ||
	    catch_up_early(legacy, error) || weft_store_make_volumes(store, error))
		return error->code;
	weft_sweep_review_all(store);
	return 0;
}

static void forget(struct legacy *legacy)
{
	weft_list_remove(&legacy->link);
	if (legacy->journal >= 0)
		close(legacy->journal);
	free(legacy);
}

static int inherit(struct weft_bdev *base, struct weft_error *error)
{
	const char *name = weft_bdev_get_info(base)->name;
	struct weft_note note = weft_inherited(weft_stores_handover.name, name);

	if (!weft_note_exists(note))
		return weft_fail(error, -ENOENT, "the running target has no volume store on bdev %s", name);

	struct legacy *legacy = weft_bdev_allocate(sizeof(*legacy), error);

	if (!legacy)
		return error->code;
	weft_list_init(&legacy->link);
	legacy->journal = weft_note_take_descriptor(note, "journal");
	legacy->store = weft_store_begin(base, weft_note_number(note, "read_only", 1), error);
	if (legacy->store && build(legacy, note, error))
		legacy->store = weft_store_discard(legacy->store);
	if (!legacy->store || !weft_store_publish(legacy->store, error)) {
		forget(legacy);
		return error->code;
	}
	legacy->store->holds++;
	weft_list_append(&legacies, &legacy->link);
	return 0;
}

/* A journal can be taken only once, so a second attempt would hide the cause. */
int weft_store_inherit(struct weft_bdev *base, struct weft_error *error)
{
	static struct weft_error failure;

	if (!failure.code && inherit(base, error))
		failure = *error;
	return failure.code ? (*error = failure).code : 0;
}

/* ---- The hooks ---- */

int weft_stores_prepare(struct weft_note description, struct weft_error *error)
{
	weft_note_for_each(note, description, "store") {
		struct legacy *legacy = find_legacy(weft_note_text(note, "name"));

		if (!legacy)
			return weft_fail(error, -ENODEV,
					 "volume store %.64s has not been found on bdev %.300s",
					 weft_note_text(note, "store_name"), weft_note_text(note, "name"));
		if (catch_up_early(legacy, error))
			return error->code;
	}
	return 0;
}

static int unpack(struct legacy *legacy, struct weft_note note, struct weft_error *error)
{
	struct weft_store *store = legacy->store;

	if (catch_up(legacy, error))
		return error->code;
	if (legacy->applied != weft_note_number(note, "journal_entries", WEFT_JOURNAL_ENTRIES_MAX))
		return weft_store_refuse_note(store, "journal", error);
	if (weft_store_unpack_progress(store, note, error))
		return error->code;
	/* Any that a lookup has filled so far shows older maps. */
	for (uint32_t id = 1; id < store->catalog.id_end; id++) {
		if (store->catalog.layers[id])
			weft_view_drop(store, store->catalog.layers[id]);
	}
	weft_home_start_paused(store);
	return 0;
}

int weft_stores_unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "store") {
		struct legacy *legacy = find_legacy(weft_note_text(note, "name"));

		if (legacy && !legacy->store->is_closing && !legacy->store->is_running &&
		    unpack(legacy, note, error))
			return error->code;
	}
	weft_list_for_each(legacy, &legacies, struct legacy, link) {
		if (!legacy->store->is_running)
			return weft_fail(error, -ENODEV, "volume store %s has been closed meanwhile",
					 legacy->store->name);
	}
	return 0;
}

static void wake_home(struct weft_reactor *reactor, void *arg)
{
	weft_list_for_each(legacy, &legacies, struct legacy, link) {
		if (legacy->store->home == reactor)
			weft_store_set_pace(legacy->store, WEFT_PACE_FULL);
	}
}

void weft_stores_wake(void)
{
	if (!weft_list_empty(&legacies))
		weft_reactors_call(wake_home, NULL);
	weft_list_for_each_safe(legacy, &legacies, struct legacy, link) {
		weft_store_release(legacy->store);
		forget(legacy);
	}
}
