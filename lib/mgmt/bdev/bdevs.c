/* Finding, describing, deleting and saving bdevs of any kind. */
#include "mgmt/bdev/bdevs.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/volume/volume.h"
#include "mgmt/bdev/ceph.h"
#include "mgmt/bdev/module.h"
#include "mgmt/bdev/qos.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/dispatch.h"
#include "rpc/write.h"
#include "util/common.h"

static const struct weft_bdev_kind *const kinds[] = {
	&weft_malloc_kind, &weft_null_kind,   &weft_aio_kind,   &weft_uring_kind,    &weft_nvme_kind,
	&weft_delay_kind,  &weft_error_kind,  &weft_split_kind, &weft_passthru_kind, &weft_raid_kind,
	&weft_rbd_kind,    &weft_volume_kind, &weft_crypto_kind
};

/* Every name that SPDK reports, since clients index by them. Those without ops are never supported. */
static const struct {
	const char *name;
	unsigned ops;
} io_types[] = {
	{ "read", 1 << WEFT_BDEV_READ },
	{ "write", 1 << WEFT_BDEV_WRITE },
	{ "unmap", 1 << WEFT_BDEV_UNMAP },
	{ "flush", 1 << WEFT_BDEV_FLUSH },
	{ "reset" },
	{ "nvme_admin" },
	{ "nvme_io" },
	{ "nvme_io_md" },
	{ "write_zeroes", 1 << WEFT_BDEV_WRITE_ZEROES },
	{ "zcopy" },
	{ "get_zone_info" },
	{ "zone_management" },
	{ "zone_append" },
	{ "compare", 1 << WEFT_BDEV_COMPARE },
	{ "compare_and_write" },
	{ "abort" },
	{ "seek_hole" },
	{ "seek_data" },
	{ "copy" },
	{ "nvme_iov_md" },
	{ "nvme_nssr" },
	{ "write_uncorrectable" },
};

/* NULL for a bdev that a program has registered for itself. */
static const struct weft_bdev_kind *kind_of(const struct weft_bdev *bdev)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(kinds); i++) {
		if (kinds[i]->owns(bdev))
			return kinds[i];
	}
	return weft_module_kind_of(bdev);
}

struct weft_bdev *weft_bdev_lookup(const char *name, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev && weft_volume_find(name))
		weft_fail(
			error, -ENODEV,
			"volume %s is degraded: create the bdev that bdev_lvol_get_lvols gives as its parent",
			name);
	else if (!bdev)
		weft_fail(error, -ENODEV, "there is no bdev '%.300s'; bdev_get_bdevs lists them%s", name,
			  weft_missing_volume_hint(name).text);
	return bdev;
}

struct weft_bdev *weft_bdev_lookup_base(const char *base, const char *name, struct weft_error *error)
{
	if (strcmp(base, name) != 0)
		return weft_bdev_lookup(base, error);
	weft_fail(error, -EINVAL, "bdev '%.300s' cannot stand on itself: give the new one a name of its own",
		  name);
	return NULL;
}

int weft_bdev_answer_created(struct weft_rpc_call *call, const struct weft_bdev *bdev)
{
	if (!bdev)
		return call->error.code;
	weft_json_put_string(&call->result, NULL, weft_bdev_get_info(bdev)->name);
	return 0;
}

int weft_bdev_answer_delete(struct weft_rpc_call *call, const char *name)
{
	struct weft_bdev *bdev = weft_bdev_lookup(name, &call->error);

	if (!bdev)
		return call->error.code;

	const struct weft_bdev_kind *kind = kind_of(bdev);

	if (!kind || kind->delete_method != call->method)
		return weft_fail(&call->error, -ENODEV, "bdev '%s' is of another kind, %s%s%s", name,
				 weft_bdev_get_info(bdev)->product_name, kind ? ": use " : "",
				 kind ? kind->delete_method->name : "");
	return weft_bdev_delete(bdev, WEFT_REMOVAL_TIMEOUT_MS, &call->error);
}

void weft_save_bdev(struct weft_buffer *out, const char *const *key)
{
	const struct weft_bdev *bdev = weft_bdev_find(key[0]);
	const struct weft_bdev_kind *kind = bdev ? kind_of(bdev) : NULL;

	if (!weft_raid_save(out, key[0]) && kind && kind->save &&
	    strcmp(weft_bdev_get_info(bdev)->name, key[0]) == 0)
		kind->save(out, bdev);
}

/* Features that weft lacks, in the form that tells a client that they are off. */
static void write_absent_features(struct weft_buffer *out)
{
	weft_json_put_uint(out, "preferred_write_alignment", 0);
	weft_json_put_uint(out, "preferred_write_granularity", 0);
	weft_json_put_uint(out, "optimal_write_size", 0);
	weft_json_put_uint(out, "preferred_unmap_alignment", 0);
	weft_json_put_uint(out, "preferred_unmap_granularity", 0);
	weft_json_put_bool(out, "zoned", false);
}

/* The other names by which calls find it. */
static void write_aliases(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&info->uuid, uuid);
	weft_json_begin_array(out, "aliases");
	if (strcmp(info->name, uuid) != 0)
		weft_json_put_string(out, NULL, uuid);
	if (weft_bdev_alias(bdev))
		weft_json_put_string(out, NULL, weft_bdev_alias(bdev));
	weft_json_end_array(out);
}

static void write_trouble(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	struct weft_label sentence;

	snprintf(sentence.text, sizeof(sentence.text), "it bears %s", weft_base_trouble(bdev));
	weft_json_begin_object(out, weft_base_bears_array(bdev) ? "raid_superblock" : "lvol_store");
	weft_json_put_string(out, "trouble", sentence.text);
	weft_json_end_object(out);
}

static void write_bdev(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	const struct weft_bdev_kind *kind = kind_of(bdev);
	unsigned ops = info->ops & ~(info->read_only ? WEFT_BDEV_MODIFYING_OPS : 0);
	bool is_claimed = weft_bdev_is_open(bdev) || weft_bdev_is_awaited(info->name);

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "name", info->name);
	write_aliases(out, bdev);
	weft_json_put_string(out, "product_name", info->product_name);
	weft_json_put_uint(out, "block_size", info->block_size);
	weft_json_put_uint(out, "num_blocks", weft_bdev_num_blocks(bdev));
	weft_json_put_uuid(out, "uuid", &info->uuid);
	if (info->numa_node != WEFT_NUMA_ANY)
		weft_json_put_int(out, "numa_id", info->numa_node);
	weft_json_put_bool(out, "claimed", is_claimed);
	if (is_claimed)
		weft_json_put_string(out, "claim_type", "exclusive_write");
	write_absent_features(out);
	weft_json_begin_object(out, "assigned_rate_limits");
	weft_qos_put(out, weft_bdev_get_limits(bdev));
	weft_json_end_object(out);
	weft_json_begin_object(out, "supported_io_types");
	for (size_t i = 0; i < WEFT_COUNT_OF(io_types); i++)
		weft_json_put_bool(out, io_types[i].name, ops & io_types[i].ops);
	weft_json_end_object(out);
	weft_json_begin_object(out, "driver_specific");
	if (kind && kind->describe)
		kind->describe(out, bdev);
	if (weft_base_trouble(bdev))
		write_trouble(out, bdev);
	weft_json_end_object(out);
	weft_json_end_object(out);
}

static bool exists(void *name)
{
	return weft_bdev_find(name);
}

int weft_handle_bdev_get_bdevs(struct weft_rpc_call *call, const struct weft_params_bdev_get_bdevs *params)
{
	const struct weft_bdev *bdev = NULL;

	weft_json_begin_array(&call->result, NULL);
	if (params->name) {
		weft_dispatch_wait(call, exists, (void *)params->name, params->timeout);
		bdev = weft_bdev_lookup(params->name, &call->error);
		if (!bdev)
			return call->error.code;
		write_bdev(&call->result, bdev);
	} else {
		while ((bdev = weft_bdev_next(bdev)))
			write_bdev(&call->result, bdev);
	}
	weft_json_end_array(&call->result);
	return 0;
}
