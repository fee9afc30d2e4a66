/* The bdevs that exist: their names, sizes and users. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/layer.h"
#include "bdev/rate_limiter.h"
#include "util/index.h"
#include "util/log.h"

static struct {
	struct weft_list bdevs, unlisted;
	unsigned count;
	struct weft_index by_name, by_alias, by_uuid;
	const struct weft_bdev_observer *observer;
} registry = { .bdevs = WEFT_LIST_INIT(registry.bdevs), .unlisted = WEFT_LIST_INIT(registry.unlisted) };

void weft_bdev_observe(const struct weft_bdev_observer *observer)
{
	registry.observer = observer;
}

static bool is_observed(const struct weft_bdev_info *info)
{
	return registry.observer && !info->is_unlisted;
}

static struct weft_bdev *find_by_uuid(const struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(uuid, text);

	char *key = weft_index_find(&registry.by_uuid, text);

	return key ? weft_container_of(key, struct weft_bdev, uuid_text) : NULL;
}

struct weft_bdev *weft_bdev_find(const char *name)
{
	char *key = weft_index_find(&registry.by_name, name);
	struct weft_uuid uuid;

	if (key)
		return weft_container_of(key, struct weft_bdev, info.name);
	key = weft_index_find(&registry.by_alias, name);
	if (key)
		return weft_container_of(key, struct weft_bdev, alias);
	return weft_uuid_parse(&uuid, name) ? find_by_uuid(&uuid) : NULL;
}

struct weft_bdev *weft_bdev_next(const struct weft_bdev *previous)
{
	return weft_list_item_after(previous ? &previous->link : &registry.bdevs, &registry.bdevs,
				    offsetof(struct weft_bdev, link));
}

void weft_bdevs_visit(void (*visit)(struct weft_bdev *bdev, void *arg), void *arg)
{
	weft_list_for_each(bdev, &registry.bdevs, struct weft_bdev, link)
		visit(bdev, arg);
	weft_list_for_each(bdev, &registry.unlisted, struct weft_bdev, link)
		visit(bdev, arg);
}

struct weft_bdev *weft_bdev_newest(void)
{
	return registry.count ? weft_container_of(registry.bdevs.prev, struct weft_bdev, link) : NULL;
}

const struct weft_bdev_info *weft_bdev_get_info(const struct weft_bdev *bdev)
{
	return &bdev->info;
}

const struct weft_bdev_info *weft_bdev_channel_info(const struct weft_bdev_channel *channel)
{
	return &channel->bdev->info;
}

uint64_t weft_bdev_num_blocks(const struct weft_bdev *bdev)
{
	return weft_counter_get(&bdev->num_blocks);
}

uint64_t weft_bdev_size_bytes(const struct weft_bdev *bdev)
{
	return weft_bdev_num_blocks(bdev) * bdev->info.block_size;
}

void *weft_bdev_disk(const struct weft_bdev *bdev, const struct weft_bdev_backend *backend)
{
	return bdev->backend == backend ? bdev->disk : NULL;
}

bool weft_bdev_visit_bases(struct weft_bdev *bdev, void (*visit)(struct weft_bdev *base, void *arg),
			   void *arg)
{
	if (bdev->backend->visit_bases)
		bdev->backend->visit_bases(bdev->disk, visit, arg);
	return bdev->backend->visit_bases;
}

static int check_name(const char *name, struct weft_error *error)
{
	if (!name || !name[0] || strlen(name) > WEFT_BDEV_NAME_MAX)
		return weft_fail(error, -EINVAL, "a bdev's name must have from 1 to %d bytes",
				 WEFT_BDEV_NAME_MAX);
	if (weft_bdev_find(name))
		return weft_fail(error, -EEXIST,
				 "there is already a bdev called %s: choose another name, or delete that one",
				 name);
	return 0;
}

static int check_unreserved(const char *name, const struct weft_uuid *uuid, struct weft_error *error)
{
	return registry.observer ? registry.observer->may_register(name, uuid, error) : 0;
}

int weft_bdev_check_name(const char *name, struct weft_error *error)
{
	return check_name(name, error) ?: check_unreserved(name, &(struct weft_uuid){ 0 }, error);
}

const char *weft_bdev_alias(const struct weft_bdev *bdev)
{
	return bdev->alias[0] ? bdev->alias : NULL;
}

static void drop_alias(struct weft_bdev *bdev)
{
	if (bdev->alias[0])
		weft_index_remove(&registry.by_alias, bdev->alias);
}

int weft_bdev_set_alias(struct weft_bdev *bdev, const char *alias, struct weft_error *error)
{
	if (weft_bdev_check_listed(bdev, error))
		return error->code;
	drop_alias(bdev);
	bdev->alias[0] = 0;
	if (check_name(alias, error))
		return error->code;
	memcpy(bdev->alias, alias, strlen(alias) + 1);
	if (weft_index_add(&registry.by_alias, bdev->alias) == 0)
		return 0;
	bdev->alias[0] = 0;
	return weft_fail(error, -ENOMEM, "no memory for the name %s", alias);
}

void weft_bdev_mark_read_only(struct weft_bdev *bdev)
{
	bdev->info.read_only = true;
}

int weft_bdev_set_name(struct weft_bdev_info *info, const char *name, struct weft_error *error)
{
	int status = weft_bdev_check_name(name, error);

	if (status == 0)
		memcpy(info->name, name, strlen(name) + 1);
	return status;
}

void weft_bdev_generate_name(struct weft_bdev_info *info, const char *prefix, unsigned *number)
{
	char name[WEFT_BDEV_NAME_MAX + 1];
	struct weft_error taken;

	do
		snprintf(name, sizeof(name), "%s%u", prefix, (*number)++);
	while (weft_bdev_set_name(info, name, &taken));
}

/* Hosts know disks by the result, so the rule never changes. */
void weft_bdev_vary_uuid(struct weft_uuid *uuid, const char *name)
{
	char text[WEFT_UUID_TEXT_SIZE], origin[WEFT_UUID_TEXT_SIZE + WEFT_BDEV_NAME_MAX + 1];

	weft_uuid_format(uuid, text);
	snprintf(origin, sizeof(origin), "%s:%s", text, name);
	weft_uuid_derive(uuid, origin);
}

const struct weft_bdev *weft_bdev_choose_uuid(struct weft_bdev_info *info, const struct weft_uuid *own)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(own, text);

	const struct weft_bdev *twin = weft_bdev_find(text);

	info->uuid = *own;
	if (twin)
		weft_bdev_vary_uuid(&info->uuid, info->name);
	return twin;
}

const char *weft_bdev_saved_storage(const char *name)
{
	return registry.observer ? registry.observer->saved_storage(name) : NULL;
}

bool weft_bdev_is_same_storage(const char *a, const char *b)
{
	size_t length = strcspn(a, ";");

	if (strchr(a, ';') && strchr(b, ';'))
		return strcmp(a, b) == 0;
	return length == strcspn(b, ";") && strncmp(a, b, length) == 0;
}

static int check_uuid(const struct weft_uuid *uuid, struct weft_error *error)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(uuid, text);

	const struct weft_bdev *owner = weft_uuid_is_zero(uuid) ? NULL : weft_bdev_find(text);

	if (owner)
		return weft_fail(error, -EEXIST, "uuid %s belongs to bdev %s: give another, or none", text,
				 owner->info.name);
	return 0;
}

static int check_block_size(const char *what, uint32_t size, struct weft_error *error)
{
	if (size < WEFT_BDEV_BLOCK_SIZE_MIN || size > WEFT_BDEV_BLOCK_SIZE_MAX || !weft_is_power_of_two(size))
		return weft_fail(error, -EINVAL,
				 "%s is %" PRIu32 ", but must be a power of two from %d to %d, such as 4096",
				 what, size, WEFT_BDEV_BLOCK_SIZE_MIN, WEFT_BDEV_BLOCK_SIZE_MAX);
	return 0;
}

/* Every byte offset then fits an off_t. */
static int check_num_blocks(uint64_t num_blocks, const struct weft_bdev_info *info, struct weft_error *error)
{
	uint64_t most = INT64_MAX / info->block_size;

	if ((num_blocks < 1 && !info->may_be_empty) || num_blocks > most)
		return weft_fail(error, -EINVAL,
				 "num_blocks is %" PRIu64 ", but must be from 1 to %" PRIu64
				 " with blocks of %" PRIu32 " bytes",
				 num_blocks, most, info->block_size);
	return 0;
}

int weft_bdev_check(const struct weft_bdev_info *info, uint64_t num_blocks, struct weft_error *error)
{
	if (info->is_unlisted)
		return 0;
	if (check_name(info->name, error) || check_uuid(&info->uuid, error) ||
	    check_unreserved(info->name, &info->uuid, error) ||
	    check_block_size("block_size", info->block_size, error) ||
	    check_num_blocks(num_blocks, info, error))
		return error->code;
	if (info->physical_block_size &&
	    check_block_size("physical_block_size", info->physical_block_size, error))
		return error->code;
	if (registry.count == WEFT_BDEV_COUNT_MAX)
		return weft_fail(error, -ENOSPC, "there are %d bdevs, which is the limit: delete one first",
				 WEFT_BDEV_COUNT_MAX);
	return 0;
}

void *weft_bdev_allocate(size_t size, struct weft_error *error)
{
	void *memory = calloc(1, size);

	if (!memory)
		weft_fail(error, -ENOMEM, "no memory for another bdev");
	return memory;
}

void weft_bdev_free(struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		free(bdev->channels[i]);
	weft_rate_limiter_release(bdev->limiter);
	free(bdev);
}

static bool create_channels(struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		bdev->channels[i] = weft_bdev_channel_create(bdev, weft_reactor_at(i));
		if (!bdev->channels[i])
			return false;
	}
	return true;
}

static bool enlist(struct weft_bdev *bdev)
{
	if (bdev->info.is_unlisted) {
		weft_list_append(&registry.unlisted, &bdev->link);
		return true;
	}
	if (weft_index_add(&registry.by_name, bdev->info.name))
		return false;
	if (weft_index_add(&registry.by_uuid, bdev->uuid_text)) {
		weft_index_remove(&registry.by_name, bdev->info.name);
		return false;
	}
	weft_list_append(&registry.bdevs, &bdev->link);
	registry.count++;
	return true;
}

bool weft_bdev_unlist(struct weft_bdev *bdev, enum weft_removal reason)
{
	if (!weft_list_linked(&bdev->link))
		return false;
	weft_list_remove(&bdev->link);
	if (bdev->info.is_unlisted)
		return true;
	weft_index_remove(&registry.by_name, bdev->info.name);
	weft_index_remove(&registry.by_uuid, bdev->uuid_text);
	drop_alias(bdev);
	registry.count--;
	if (registry.observer)
		registry.observer->removed(bdev, reason);
	return true;
}

static void adopt_info(struct weft_bdev *bdev, const struct weft_bdev_info *info)
{
	bdev->info = *info;
	bdev->info.physical_block_size = WEFT_MAX(info->physical_block_size, info->block_size);
	if (weft_uuid_is_zero(&info->uuid))
		weft_uuid_generate(&bdev->info.uuid);
	weft_uuid_format(&bdev->info.uuid, bdev->uuid_text);
}

static struct weft_bdev *create(const struct weft_bdev_backend *backend, void *disk,
				const struct weft_bdev_info *info, uint64_t num_blocks,
				struct weft_error *error)
{
	struct weft_bdev_info admitted = *info;

	if (weft_bdev_check(info, num_blocks, error) ||
	    (is_observed(info) && registry.observer->admit(&admitted, num_blocks, error)))
		return NULL;

	struct weft_bdev *bdev = weft_bdev_allocate(
		sizeof(*bdev) + weft_reactor_count() * sizeof(struct weft_bdev_channel *), error);

	if (!bdev)
		return NULL;
	adopt_info(bdev, &admitted);
	weft_counter_set(&bdev->num_blocks, num_blocks);
	bdev->backend = backend;
	bdev->disk = disk;
	bdev->holds = 1;
	if (!create_channels(bdev) || !enlist(bdev)) {
		weft_bdev_free(bdev);
		weft_fail(error, -ENOMEM, "no memory for bdev %s", info->name);
		return NULL;
	}
	return bdev;
}

struct weft_bdev *weft_bdev_register(const struct weft_bdev_backend *backend, void *disk,
				     const struct weft_bdev_info *info, uint64_t num_blocks,
				     struct weft_error *error)
{
	struct weft_bdev *bdev = create(backend, disk, info, num_blocks, error);

	if (!bdev) {
		struct weft_error harmless; /* nothing has been written yet */

		if (backend->unused)
			backend->unused(disk);
		weft_admin_unlock();
		backend->close(disk, &harmless);
		weft_admin_lock();
		return NULL;
	}
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		struct weft_bdev_channel *channel = bdev->channels[i];

		backend->init_channel(channel->backend_state, disk, channel->reactor, channel->direct);
	}
	weft_bdev_review_limits(bdev);
	weft_log_debug(WEFT_LOG_FLAG_BDEV, "bdev %s: %s of %" PRIu64 " blocks of %" PRIu32 " bytes, uuid %s",
		       info->name, info->product_name, num_blocks, info->block_size, bdev->uuid_text);
	if (is_observed(info))
		registry.observer->registered(bdev);
	return bdev;
}

int weft_bdev_check_listed(const struct weft_bdev *bdev, struct weft_error *error)
{
	if (!weft_list_linked(&bdev->link))
		return weft_fail(error, -ENODEV, "bdev %s has been removed", bdev->info.name);
	return 0;
}

int weft_bdev_check_unused(const struct weft_bdev *bdev, struct weft_error *error)
{
	if (bdev->user)
		return weft_fail(error, -EBUSY, "bdev %s is in use by %s: remove it from there first",
				 weft_bdev_alias(bdev) ?: bdev->info.name, bdev->user->description);
	return 0;
}

int weft_bdev_open(struct weft_bdev *bdev, struct weft_bdev_user *user, struct weft_error *error)
{
	if (weft_bdev_check_listed(bdev, error) || weft_bdev_check_unused(bdev, error))
		return error->code;
	if (bdev->is_limited && !user->limited)
		return weft_fail(error, -ENOTSUP,
				 "%s would not keep to the limits on bdev %s or under it: lift them",
				 user->description, bdev->info.name);
	if (registry.observer && registry.observer->may_open(bdev, error))
		return error->code;
	bdev->user = user;
	weft_bdev_hold(bdev);
	return 0;
}

bool weft_bdev_is_open(const struct weft_bdev *bdev)
{
	return bdev->user;
}

void weft_bdev_close(struct weft_bdev *bdev)
{
	bdev->user = NULL;
	weft_bdev_check_deserted(bdev);
	weft_bdev_release(bdev);
}

void weft_bdev_report_storage(struct weft_bdev *bdev)
{
	if (is_observed(&bdev->info) && weft_list_linked(&bdev->link))
		registry.observer->storage_changed(bdev);
}

bool weft_bdev_is_awaited_or_open(const struct weft_bdev *bdev)
{
	struct weft_error refusal;

	return bdev->user || (registry.observer && registry.observer->may_open(bdev, &refusal));
}

int weft_bdev_resize(struct weft_bdev *bdev, uint64_t num_blocks, struct weft_error *error)
{
	uint64_t before = weft_bdev_num_blocks(bdev);

	if (weft_bdev_check_listed(bdev, error) || check_num_blocks(num_blocks, &bdev->info, error))
		return error->code;
	if (num_blocks == before)
		return 0;
	if (num_blocks < before && bdev->user)
		return weft_fail(error, -EBUSY,
				 "bdev %s cannot shrink from %" PRIu64 " to %" PRIu64
				 " blocks while it is in use by %s: remove it from there first",
				 weft_bdev_alias(bdev) ?: bdev->info.name, before, num_blocks,
				 bdev->user->description);
	if (num_blocks < before && registry.observer && registry.observer->may_open(bdev, error))
		return error->code;
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		weft_counter_set(&bdev->channels[i]->num_blocks, num_blocks);
	weft_counter_set(&bdev->num_blocks, num_blocks);
	weft_log_limited(WEFT_LOG_NOTICE, "bdev %s: resized from %" PRIu64 " to %" PRIu64 " blocks",
			 bdev->info.name, before, num_blocks);
	weft_bdev_report_storage(bdev);
	if (bdev->user && bdev->user->resized)
		bdev->user->resized(bdev->user);
	return 0;
}
