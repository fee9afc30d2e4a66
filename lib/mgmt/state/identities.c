#include "mgmt/state/identities.h"

#include <errno.h>

#include "bdev/nvme/nvme.h"
#include "mgmt/state/waiting.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/index.h"

#define KEY "nvme_uuids"

struct identity {
	struct weft_list link;
	struct weft_uuid uuid;
	bool is_needed;
	char name[];
};

static struct weft_list identities = WEFT_LIST_INIT(identities);
static struct weft_index by_name;

static struct identity *find(const char *name)
{
	char *found = weft_index_find(&by_name, name);

	return found ? weft_container_of(found, struct identity, name) : NULL;
}

static bool note(const char *name, const struct weft_uuid *uuid)
{
	if (find(name))
		return true;

	struct identity *identity = calloc(1, sizeof(*identity) + strlen(name) + 1);

	if (!identity || weft_index_add(&by_name, memcpy(identity->name, name, strlen(name) + 1))) {
		free(identity);
		return false;
	}
	identity->uuid = *uuid;
	weft_list_append(&identities, &identity->link);
	return true;
}

bool weft_identities_load(const cJSON *state)
{
	const cJSON *saved = cJSON_GetObjectItemCaseSensitive(state, KEY);
	struct weft_uuid uuid;

	for (const cJSON *each = cJSON_IsObject(saved) ? saved->child : NULL; each; each = each->next) {
		/* One that is spoilt matches no disk. */
		if (!cJSON_IsString(each) || !weft_uuid_parse(&uuid, each->valuestring))
			uuid = (struct weft_uuid){ 0 };
		if (!note(each->string, &uuid))
			return false;
	}
	return true;
}

static const struct weft_bdev *next_nvme(const struct weft_bdev *bdev)
{
	struct weft_nvme_disk_info disk;

	do
		bdev = weft_bdev_next(bdev);
	while (bdev && !weft_nvme_get_disk(bdev, &disk));
	return bdev;
}

bool weft_identities_note_present(void)
{
	for (const struct weft_bdev *bdev = NULL; (bdev = next_nvme(bdev));) {
		if (!note(weft_bdev_get_info(bdev)->name, &weft_bdev_get_info(bdev)->uuid))
			return false;
	}
	return true;
}

static void mark_needed(const char *name, void *arg)
{
	struct identity *identity = find(name);

	if (identity)
		identity->is_needed = true;
}

void weft_identities_prune(void)
{
	weft_list_for_each(waiter, &weft_waiters, struct weft_waiter, link)
		weft_visit_needed_bdevs(waiter->method, waiter->params, mark_needed, NULL);
	weft_list_for_each_safe(identity, &identities, struct identity, link) {
		if (identity->is_needed) {
			identity->is_needed = false;
			continue;
		}
		weft_index_remove(&by_name, identity->name);
		weft_list_remove(&identity->link);
		free(identity);
	}
}

static void find_stranger(const char *name, void *arg)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);
	const struct identity *identity = bdev ? find(weft_bdev_get_info(bdev)->name) : NULL;

	if (identity && memcmp(&identity->uuid, &weft_bdev_get_info(bdev)->uuid, sizeof(identity->uuid)) != 0)
		*(const struct identity **)arg = identity;
}

int weft_identities_check(const struct weft_rpc_call *call, struct weft_error *error)
{
	const struct identity *missed = NULL;
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_visit_needed_bdevs(call->method, call->json_params, find_stranger, &missed);
	if (!missed)
		return 0;
	weft_uuid_format(&missed->uuid, uuid);
	return weft_fail(error, -EBUSY,
			 "%s is now another disk than %s, which the saved state waits for: bring that back, "
			 "or remove what waits for it",
			 missed->name, uuid);
}

void weft_identities_save(struct weft_buffer *out)
{
	weft_json_begin_object(out, KEY);
	weft_list_for_each(identity, &identities, struct identity, link)
		weft_json_put_uuid(out, identity->name, &identity->uuid);
	for (const struct weft_bdev *bdev = NULL; (bdev = next_nvme(bdev));) {
		const struct weft_bdev_info *info = weft_bdev_get_info(bdev);

		if (!find(info->name))
			weft_json_put_uuid(out, info->name, &info->uuid);
	}
	weft_json_end_object(out);
}
