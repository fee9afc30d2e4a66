/* How a store comes and goes, and which stores there are. */
#include <errno.h>
#include <stdio.h>

#include "bdev/stacked/stacked.h"
#include "bdev/volume/outside.h"
#include "reactor/runtime.h"
#include "util/log.h"

static struct weft_list stores = WEFT_LIST_INIT(stores); /* also those that are being opened or closed */

struct weft_store *weft_store_next(const struct weft_store *previous)
{
	const struct weft_list *link = previous ? &previous->link : &stores;
	struct weft_store *store;

	while ((store = weft_list_item_after(link, &stores, offsetof(struct weft_store, link))) &&
	       !store->is_listed)
		link = &store->link;
	return store;
}

struct weft_store *weft_store_find(const char *name)
{
	struct weft_store *store = weft_store_next(NULL);

	while (store && strcmp(store->name, name) != 0)
		store = weft_store_next(store);
	return store;
}

struct weft_store *weft_store_find_by_uuid(const struct weft_uuid *uuid)
{
	struct weft_store *store = weft_store_next(NULL);

	while (store && !weft_uuid_equal(&store->uuid, uuid))
		store = weft_store_next(store);
	return store;
}

struct weft_store *weft_store_on(const struct weft_bdev *base)
{
	struct weft_store *store = weft_store_next(NULL);

	while (store && store->base != base)
		store = weft_store_next(store);
	return store;
}

struct weft_store *weft_store_find_unlisted(void)
{
	weft_list_for_each(store, &stores, struct weft_store, link) {
		if (!store->is_listed)
			return store;
	}
	return NULL;
}

int weft_store_check_name(const struct weft_store *store, const char *name, struct weft_error *error)
{
	if (!name[0] || strlen(name) > WEFT_STORE_NAME_MAX)
		return weft_fail(error, -EINVAL, "a store's name must have from 1 to %d bytes",
				 WEFT_STORE_NAME_MAX);
	weft_list_for_each(other, &stores, struct weft_store, link) {
		if (other != store && !other->is_closing &&
		    (strcmp(other->name, name) == 0 ||
		     (other->next_name && strcmp(other->next_name, name) == 0)))
			return weft_fail(error, -EEXIST,
					 "there is already a volume store called %s, on bdev %s", name,
					 weft_bdev_get_info(other->base)->name);
	}
	return 0;
}

void weft_store_set_name(struct weft_store *store, const char *name)
{
	snprintf(store->name, sizeof(store->name), "%s", name);
	snprintf(store->description, sizeof(store->description), "volume store %s", name);
}

int weft_store_identify(struct weft_store *store, const char *name, const struct weft_uuid *uuid,
			struct weft_error *error)
{
	weft_list_for_each(other, &stores, struct weft_store, link) {
		if (!other->is_closing && weft_uuid_equal(&other->uuid, uuid))
			return weft_fail(error, -EEXIST,
					 "bdev %s has a copy of volume store %s, which is open on bdev %s",
					 weft_bdev_get_info(store->base)->name, other->name,
					 weft_bdev_get_info(other->base)->name);
	}
	if (weft_store_check_name(store, name, error))
		return error->code;
	weft_store_set_name(store, name);
	store->uuid = *uuid;
	return 0;
}

/* ---- Going ---- */

/* May block, and needs no lock. */
static void free_contents(struct weft_store *store)
{
	weft_reclaim_finish(store);
	for (uint32_t id = 1; id < store->catalog.id_end; id++) {
		if (store->catalog.layers[id])
			weft_layer_free(store->catalog.layers[id]);
	}
	for (unsigned i = 0; store->lanes && i < weft_reactor_count(); i++)
		weft_bdev_children_free(&store->lanes[i].children);
	weft_list_for_each_safe(volume, &store->volumes, struct weft_volume, link)
		free(volume);
	weft_list_for_each_safe(outside, &store->outsides, struct weft_outside, link)
		free(outside);
	weft_bitmap_free(&store->space.bitmap);
	free(store->checkpoint.records);
	free(store->checkpoint.held.pairs);
	free(store->checkpoint.taken.pairs);
	free(store->log.chunks.pairs);
	free(store->log.records);
	free(store->catalog.layers);
	free(store->lanes);
	weft_region_destroy(store->region);
}

static void free_store(struct weft_store *store)
{
	weft_list_remove(&store->link);
	weft_bdev_close(store->base);
	free(store);
}

void weft_store_destroy(struct weft_store *store)
{
	weft_admin_unlock();
	free_contents(store);
	weft_admin_lock();
	free_store(store);
}

static void free_on_worker(struct weft_job *job)
{
	free_contents(weft_container_of(job, struct weft_store, close_job));
}

static void freed_on_worker(struct weft_job *job)
{
	free_store(weft_container_of(job, struct weft_store, close_job));
}

void weft_store_finished(struct weft_msg *msg)
{
	struct weft_store *store = weft_container_of(msg, struct weft_store, finish);

	store->is_closed = true;
	if (store->has_closer)
		return;
	weft_work_queue_init(&store->close_work, 1);
	store->close_job = (struct weft_job){
		.work_queue = &store->close_work,
		.reactor = weft_admin_reactor(),
		.work = free_on_worker,
		.done = freed_on_worker,
	};
	weft_job_submit(&store->close_job);
}

void weft_store_release(struct weft_store *store)
{
	if (--store->holds == 0)
		weft_home_finish(store);
}

static void begin_closing(struct weft_store *store, enum weft_removal reason)
{
	if (store->is_closing)
		return;
	store->is_closing = true;
	store->is_listed = false;
	weft_home_stop(store);
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (volume->bdev)
			weft_bdev_remove(volume->bdev, reason);
	}
	weft_store_detach_unneeded(store);
	weft_store_release(store);
}

static bool is_closed(void *store)
{
	return ((struct weft_store *)store)->is_closed;
}

void weft_store_close(struct weft_store *store, enum weft_removal reason)
{
	store->has_closer = true;
	begin_closing(store, reason);
	weft_store_release(store);
	weft_admin_wait_until(is_closed, store);
}

struct weft_store *weft_store_discard(struct weft_store *store)
{
	weft_store_close(store, WEFT_REMOVAL_LOST);
	weft_store_destroy(store);
	return NULL;
}

/* ---- Coming ---- */

static void base_removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	begin_closing(weft_container_of(user, struct weft_store, user), reason);
}

static void base_limited(struct weft_bdev_user *user)
{
	struct weft_store *store = weft_container_of(user, struct weft_store, user);

	if (store->is_listed)
		weft_store_review_limits(store);
}

/* The reactor that is home to the fewest stores. */
static struct weft_reactor *choose_home(void)
{
	unsigned homes[WEFT_REACTORS_MAX] = { 0 }, best = 0;

	weft_list_for_each(store, &stores, struct weft_store, link)
		homes[weft_reactor_index(store->home)]++;
	for (unsigned i = 1; i < weft_reactor_count(); i++)
		best = homes[i] < homes[best] ? i : best;
	return weft_reactor_at(best);
}

static void init_lists(struct weft_store *store)
{
	struct weft_list *lists[] = { &store->volumes,
				      &store->outsides,
				      &store->vigils,
				      &store->pieces.awaiting_bounce[0],
				      &store->pieces.awaiting_bounce[1],
				      &store->sweep.to_free,
				      &store->pieces.awaiting_stillness,
				      &store->sweep.to_fold };

	for (size_t i = 0; i < WEFT_COUNT_OF(lists); i++)
		weft_list_init(lists[i]);
	weft_reclaim_init(store);
}

static int equip(struct weft_store *store, struct weft_error *error)
{
	store->lanes = weft_calloc_lines(weft_reactor_count() * sizeof(*store->lanes));
	for (unsigned i = 0; store->lanes && i < weft_reactor_count(); i++)
		weft_lane_init(&store->lanes[i], store, weft_reactor_at(i));
	store->catalog.layers = calloc(WEFT_LAYERS_MAX + 1, sizeof(void *));
	store->log.records = calloc(WEFT_LOG_KEPT, sizeof(*store->log.records));
	if (!store->lanes || !store->catalog.layers || !store->log.records)
		return weft_fail(error, -ENOMEM, "no memory for a volume store");
	weft_admin_unlock();
	store->region = weft_region_create((size_t)WEFT_STORE_BUFFERS * WEFT_CHUNK_BYTES_MAX,
					   weft_reactor_get_info(store->home).numa_node, 0, error);
	weft_admin_lock();
	if (!store->region)
		return error->code;
	weft_log_init(store);
	return 0;
}

static int check_base(struct weft_bdev *base, struct weft_error *error)
{
	struct weft_bdev_info info;

	if (weft_stacked_describe(&info, &base, 1, error))
		return error->code;
	if (info.shared)
		return weft_fail(error, -EINVAL,
				 "bdev %s cannot hold a volume store, because other machines may write to it",
				 info.name);
	return 0;
}

struct weft_store *weft_store_begin(struct weft_bdev *base, bool is_read_only, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(base);

	if (check_base(base, error))
		return NULL;

	struct weft_store *store = weft_calloc_lines(sizeof(*store));

	if (!store) {
		weft_fail(error, -ENOMEM, "no memory for a volume store");
		return NULL;
	}
	snprintf(store->description, sizeof(store->description), "a volume store");
	/* A store grows only when it is told to. */
	store->user = (struct weft_bdev_user){ store->description, NULL, base_removed, base_limited };
	if (weft_bdev_open(base, &store->user, error)) {
		free(store);
		return NULL;
	}
	store->base = base;
	store->home = choose_home();
	store->channel = weft_bdev_channel(base, store->home);
	store->has_cache = info->volatile_cache;
	store->durable_flag = info->volatile_cache ? WEFT_BDEV_FUA : 0;
	store->is_read_only = is_read_only || info->read_only;
	store->holds = 2;
	init_lists(store);
	weft_list_append(&stores, &store->link);
	return equip(store, error) ? weft_store_discard(store) : store;
}

unsigned weft_store_register_volumes(struct weft_store *store, bool complains)
{
	unsigned count = 0;

	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		struct weft_error error;

		if (volume->bdev)
			continue;
		if (weft_volume_register(volume, &error) && complains)
			weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_WARNING,
					  "volume %s has no bdev for now: %s", weft_volume_alias(volume).text,
					  error.text);
		count += volume->bdev != NULL;
	}
	return count;
}

struct weft_store *weft_store_publish(struct weft_store *store, struct weft_error *error)
{
	store->is_listed = !store->is_closing;
	store->is_changing = true;
	if (store->is_listed)
		weft_store_register_volumes(store, true);
	store->is_changing = false;
	if (store->is_closing) {
		weft_store_fail(store, WEFT_NVME_ABORTED_BY_REQUEST, error);
		weft_store_release(store);
		return NULL;
	}
	weft_store_release(store);
	return store;
}

/* ---- Turns ---- */

static bool is_free(void *arg)
{
	const struct weft_store *store = arg;

	return !store->is_changing || store->is_closing;
}

int weft_store_begin_reading_turn(struct weft_store *store, struct weft_error *error)
{
	store->holds++;
	if (!is_free(store))
		weft_admin_wait_until(is_free, store);
	if (store->is_closing) {
		weft_store_fail(store, WEFT_NVME_ABORTED_BY_REQUEST, error);
		weft_store_release(store);
		return -ENODEV;
	}
	store->is_changing = true;
	return 0;
}

int weft_store_begin_turn(struct weft_store *store, struct weft_error *error)
{
	if (store->is_read_only)
		return weft_fail(error, -EROFS, "volume store %s is read-only", store->name);
	return weft_store_begin_reading_turn(store, error);
}

static bool is_unchanging(void *store)
{
	return !((struct weft_store *)store)->is_changing || ((struct weft_store *)store)->has_closer;
}

void weft_store_resume_turn(struct weft_store *store)
{
	weft_admin_wait_until(is_unchanging, store);
	store->is_changing = true;
}

void weft_store_end_turn(struct weft_store *store)
{
	weft_store_detach_unneeded(store);
	store->is_changing = false;
	weft_store_await_detachments(store);
	weft_store_release(store);
}

static bool could_find_parent(const struct weft_store *store)
{
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		char uuid[WEFT_UUID_TEXT_SIZE];

		if (volume->bdev || volume->is_being_deleted || weft_bdev_find(volume->uuid_text))
			continue;
		if (!volume->outside)
			return true;
		weft_uuid_format(&volume->outside->uuid, uuid);
		if (weft_bdev_find(uuid))
			return true;
	}
	return false;
}

void weft_stores_find_parents(void)
{
	/* A volume that gets its bdev may be the parent that an earlier store lacks. */
	for (bool has_new = true; has_new;) {
		struct weft_store *store = weft_store_next(NULL);
		struct weft_error error;

		has_new = false;
		while (store) {
			store->holds++;
			if (could_find_parent(store) && weft_store_begin_reading_turn(store, &error) == 0) {
				has_new |= weft_store_register_volumes(store, false) > 0;
				weft_store_end_turn(store);
			}

			struct weft_store *next = weft_store_next(store);

			weft_store_release(store);
			store = next;
		}
	}
}
