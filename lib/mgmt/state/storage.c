#include "mgmt/state/storage.h"

#include <errno.h>
#include <stdio.h>

#include "mgmt/model/storage.h"
#include "rpc/decode.h"
#include "rpc/write.h"
#include "util/common.h"

#define STORAGE_KEY "storage"
#define VERSION_1_KEY "nvme_uuids"

static const struct weft_rpc_field fields[] = {
	{ WEFT_RPC_FIELD(struct weft_storage, id, WEFT_RPC_STRING),
	  .max = sizeof(WEFT_STORAGE_TRUNCATED) + WEFT_BDEV_STORAGE_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_storage, num_blocks, WEFT_RPC_UINT), .max = INT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_storage, block_size, WEFT_RPC_UINT), .max = WEFT_BDEV_BLOCK_SIZE_MAX },
	{ WEFT_RPC_FIELD(struct weft_storage, physical_block_size, WEFT_RPC_UINT),
	  .max = WEFT_BDEV_BLOCK_SIZE_MAX },
	{ WEFT_RPC_FIELD(struct weft_storage, optimal_io_boundary, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_storage, unmap_reads_zeroes, WEFT_RPC_BOOL) },
};

static const struct weft_rpc_shape shape = { WEFT_RPC_SHAPE(struct weft_storage, fields) };

static void put_entry(const struct weft_object *object, void *out)
{
	const struct weft_storage *storage = object->storage;

	if (!storage)
		return;
	weft_json_begin_object(out, weft_object_key_name(object->key));
	weft_json_put_string(out, "id", storage->id);
	if (storage->block_size) {
		weft_json_put_uint(out, "num_blocks", storage->num_blocks);
		weft_json_put_uint(out, "block_size", storage->block_size);
		weft_json_put_uint(out, "physical_block_size", storage->physical_block_size);
		weft_json_put_uint(out, "optimal_io_boundary", storage->optimal_io_boundary);
		weft_json_put_bool(out, "unmap_reads_zeroes", storage->unmap_reads_zeroes);
	}
	weft_json_end_object(out);
}

void weft_state_put_storage(struct weft_buffer *out, const struct weft_object *object)
{
	weft_json_begin_object(out, STORAGE_KEY);
	put_entry(object, out);
	weft_json_end_object(out);
}

void weft_state_put_all_storage(struct weft_buffer *out)
{
	weft_json_begin_object(out, STORAGE_KEY);
	weft_storage_visit(put_entry, out);
	weft_json_end_object(out);
}

static void set(const char *name, const struct weft_storage *storage)
{
	const struct weft_object_key key = weft_object_key(&weft_kind_bdev, name);
	struct weft_object *object = weft_object_find(&key);

	if (object)
		weft_storage_set(object, storage);
}

static void load_version_1(const cJSON *uuids)
{
	for (const cJSON *each = cJSON_IsObject(uuids) ? uuids->child : NULL; each; each = each->next) {
		char id[WEFT_BDEV_STORAGE_MAX + 1];

		/* One that is spoilt matches no disk. */
		snprintf(id, sizeof(id), "UUID %.36s", cJSON_IsString(each) ? each->valuestring : "");
		set(each->string, &(struct weft_storage){ .id = id });
	}
}

static int decode(const cJSON *entry, struct weft_storage *storage, struct weft_error *error)
{
	if (weft_rpc_decode(&shape, entry, storage, &(struct weft_rpc_remarks){ 0 }, error))
		return error->code;
	if (!weft_storage_is_possible(storage))
		return weft_fail(error, -EINVAL, "no disk has these sizes");
	return 0;
}

int weft_state_load_storage(const cJSON *holder, struct weft_error *error)
{
	const cJSON *entries = cJSON_GetObjectItemCaseSensitive(holder, STORAGE_KEY);

	load_version_1(cJSON_GetObjectItemCaseSensitive(holder, VERSION_1_KEY));
	if (entries && !cJSON_IsObject(entries))
		return weft_fail(error, -EILSEQ, "the state's " STORAGE_KEY " must be an object");
	for (const cJSON *each = entries ? entries->child : NULL; each; each = each->next) {
		struct weft_storage storage;
		struct weft_error cause;

		if (decode(each, &storage, &cause))
			return weft_fail(error, -EILSEQ, "in the state's " STORAGE_KEY " of bdev %.255s: %s",
					 each->string, cause.text);
		set(each->string, &storage);
	}
	return weft_objects_check(error);
}
