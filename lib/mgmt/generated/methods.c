/* Generated from lib/mgmt/schema by scripts/generate_rpc.py. Do not edit. */
/* clang-format off */
#include "mgmt/generated/methods.h"

#include <errno.h>
#include <signal.h>
#include "bdev/file/file.h"
#include "bdev/nvme/nvme.h"
#include "bdev/raid/array.h"
#include "bdev/stacked/crypto.h"
#include "bdev/stacked/delay.h"
#include "bdev/stacked/error.h"
#include "bdev/stacked/split.h"
#include "bdev/volume/store.h"
#include "sock/impl.h"
#include "target/target.h"
#include "util/log.h"

static const struct weft_rpc_shape no_params;

const struct weft_kind weft_kind_sock_settings = { .name = "sock_settings", .label = "the socket settings", .section = "sock", .save = weft_save_sock_settings, .rank = 0 };
const struct weft_kind weft_kind_key = { .name = "key", .label = "key {}", .section = "keyring", .save = weft_save_key, .rank = 1 };
const struct weft_kind weft_kind_crypto_key = { .name = "crypto_key", .label = "crypto key {}", .section = "keyring", .save = weft_save_crypto_key, .rank = 2 };
const struct weft_kind weft_kind_bdev_options = { .name = "bdev_options", .label = "the bdev options", .section = "bdev", .save = weft_save_bdev_options, .rank = 3 };
const struct weft_kind weft_kind_raid_options = { .name = "raid_options", .label = "the RAID options", .section = "bdev", .save = weft_save_raid_options, .rank = 4 };
const struct weft_kind weft_kind_cluster = { .name = "cluster", .label = "cluster {}", .section = "bdev", .save = weft_save_cluster, .rank = 5 };
const struct weft_kind weft_kind_nvme_options = { .name = "nvme_options", .label = "the NVMe options", .section = "bdev", .save = weft_save_nvme_options, .rank = 6 };
const struct weft_kind weft_kind_path = { .name = "path", .label = "controller {} path {} {} {} {} {}", .section = "bdev", .save = weft_save_path, .rank = 7 };
const struct weft_kind weft_kind_nvme_discovery = { .name = "nvme_discovery", .label = "discovery {}", .section = "bdev", .save = weft_save_nvme_discovery, .rank = 8 };
const struct weft_kind weft_kind_hotplug = { .name = "hotplug", .label = "hotplug", .section = "bdev", .save = weft_save_hotplug, .rank = 9 };
const struct weft_kind weft_kind_bdev = { .name = "bdev", .label = "bdev {}", .section = "bdev", .save = weft_save_bdev, .rank = 10, .keyed_by_bdev = true };
const struct weft_kind weft_kind_split = { .name = "split", .label = "split {}", .section = "bdev", .save = weft_save_split, .rank = 10, .keyed_by_bdev = true, .bdev_letter = 'p', .bdev_count = "split_count" };
const struct weft_kind weft_kind_examined = { .name = "examined", .label = "the store on bdev {}", .section = "bdev", .save = weft_save_examined, .rank = 10, .keyed_by_bdev = true };
const struct weft_kind weft_kind_bdev_limit = { .name = "bdev_limit", .label = "the limit on bdev {}", .section = "bdev", .save = weft_save_bdev_limit, .rank = 13, .keyed_by_bdev = true };
const struct weft_kind weft_kind_bdev_policy = { .name = "bdev_policy", .label = "the multipath policy of bdev {}", .section = "bdev", .save = weft_save_bdev_policy, .rank = 14, .keyed_by_bdev = true };
const struct weft_kind weft_kind_nvmf_settings = { .name = "nvmf_settings", .label = "the target's settings", .section = "nvmf", .save = weft_save_nvmf_settings, .rank = 15 };
const struct weft_kind weft_kind_transport = { .name = "transport", .label = "transport {}", .section = "nvmf", .save = weft_save_transport, .rank = 16 };
const struct weft_kind weft_kind_subsystem = { .name = "subsystem", .label = "subsystem {}", .section = "nvmf", .save = weft_save_subsystem, .rank = 17 };
const struct weft_kind weft_kind_host = { .name = "host", .label = "subsystem {} host {}", .section = "nvmf", .save = weft_save_host, .rank = 18 };
const struct weft_kind weft_kind_host_limit = { .name = "host_limit", .label = "subsystem {} limit on host {}", .section = "nvmf", .save = weft_save_host_limit, .rank = 19 };
const struct weft_kind weft_kind_namespace = { .name = "namespace", .label = "subsystem {} namespace {}", .section = "nvmf", .save = weft_save_namespace, .rank = 20 };
const struct weft_kind weft_kind_namespace_host = { .name = "namespace_host", .label = "subsystem {} namespace {} host {}", .section = "nvmf", .save = weft_save_namespace_host, .rank = 21 };
const struct weft_kind weft_kind_referral = { .name = "referral", .label = "referral to {} at {} {} {} {}", .section = "nvmf", .save = weft_save_referral, .rank = 22 };
const struct weft_kind weft_kind_listener = { .name = "listener", .label = "subsystem {} listener {} {} {}", .section = "nvmf", .save = weft_save_listener, .rank = 23 };
const struct weft_kind weft_kind_discovery = { .name = "discovery", .label = "the switch of discovery", .section = "nvmf", .save = weft_save_discovery, .rank = 24 };
const struct weft_kind weft_kind_controller = { .name = "controller", .label = "controller {}", .rank = 25, .bdev_letter = 'n' };
const struct weft_kind weft_kind_drive = { .name = "drive", .label = "drive {}", .rank = 26 };
const struct weft_kind weft_kind_bdev_uuid = { .name = "bdev_uuid", .label = "UUID {}", .rank = 27 };
const struct weft_kind weft_kind_namespace_uuid = { .name = "namespace_uuid", .label = "subsystem {} UUID {}", .rank = 28 };
const struct weft_kind weft_kind_namespace_nguid = { .name = "namespace_nguid", .label = "subsystem {} NGUID {}", .rank = 29 };
const struct weft_kind weft_kind_namespace_eui64 = { .name = "namespace_eui64", .label = "subsystem {} EUI-64 {}", .rank = 30 };
const struct weft_kind weft_kind_waiting = { .name = "waiting", .label = "{}", .rank = 31 };
const struct weft_kind weft_kind_storage = { .name = "storage", .label = "the storage of bdev {}", .rank = 32 };
const struct weft_kind weft_kind_volumes = { .name = "volumes", .label = "the volumes", .rank = 33 };
const struct weft_kind weft_kind_arrays = { .name = "arrays", .label = "the arrays", .rank = 34 };
const struct weft_kind weft_kind_applied_file = { .name = "applied_file", .label = "the applied file", .rank = 35 };
const struct weft_kind weft_kind_call = { .name = "call", .label = "call {} {}", .rank = 36 };
const struct weft_kind *const weft_kinds[] = { &weft_kind_sock_settings, &weft_kind_key, &weft_kind_crypto_key, &weft_kind_bdev_options, &weft_kind_raid_options, &weft_kind_cluster, &weft_kind_nvme_options, &weft_kind_path, &weft_kind_nvme_discovery, &weft_kind_hotplug, &weft_kind_bdev, &weft_kind_split, &weft_kind_examined, &weft_kind_bdev_limit, &weft_kind_bdev_policy, &weft_kind_nvmf_settings, &weft_kind_transport, &weft_kind_subsystem, &weft_kind_host, &weft_kind_host_limit, &weft_kind_namespace, &weft_kind_namespace_host, &weft_kind_referral, &weft_kind_listener, &weft_kind_discovery, &weft_kind_controller, &weft_kind_drive, &weft_kind_bdev_uuid, &weft_kind_namespace_uuid, &weft_kind_namespace_nguid, &weft_kind_namespace_eui64, &weft_kind_waiting, &weft_kind_storage, &weft_kind_volumes, &weft_kind_arrays, &weft_kind_applied_file, &weft_kind_call, NULL };
const char *const weft_sections[] = { "sock", "keyring", "bdev", "nvmf", NULL };

static const struct weft_rpc_field address_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_address, trtype, WEFT_RPC_STRING), .max = 4095, .required = true, .aliases = (const char *const[]){ "transport", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_address, adrfam, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_address, traddr, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_address, trsvcid, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape address_shape = { WEFT_RPC_SHAPE(struct weft_params_address, address_fields) };

static const struct weft_rpc_field namespace_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_namespace, nsid, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, nguid, WEFT_RPC_HEX) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, no_nguid, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, eui64, WEFT_RPC_HEX) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, anagrpid, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, ptpl_file, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, no_auto_visible, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, read_only, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, no_reservations, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, num_blocks, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, physical_block_size, WEFT_RPC_UINT), .max = 65536 },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, optimal_io_boundary, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, unmap_reads_zeroes, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_namespace, hide_metadata, WEFT_RPC_BOOL), .ignored = true },
};
static const struct weft_rpc_shape namespace_shape = { WEFT_RPC_SHAPE(struct weft_params_namespace, namespace_fields) };

static const struct weft_rpc_field admin_passthru_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, identify_ctrlr, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, identify_uuid_list, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, get_log_page, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, get_set_features, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, sanitize, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, security_send_recv, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, fw_update, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, nvme_mi, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_admin_passthru, vendor_specific, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
};
static const struct weft_rpc_shape admin_passthru_shape = { WEFT_RPC_SHAPE(struct weft_params_admin_passthru, admin_passthru_fields) };

static const struct weft_rpc_field multipath_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_multipath, policy, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "active_passive", WEFT_NVME_ACTIVE_PASSIVE }, { "active_active", WEFT_NVME_ACTIVE_ACTIVE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_multipath, selector, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "round_robin", WEFT_NVME_ROUND_ROBIN }, { "queue_depth", WEFT_NVME_QUEUE_DEPTH }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_multipath, min_io, WEFT_RPC_UINT), .max = UINT32_MAX },
};
static const struct weft_rpc_shape multipath_shape = { WEFT_RPC_SHAPE(struct weft_params_multipath, multipath_fields) };

static const struct weft_rpc_field bdev_malloc_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, num_blocks, WEFT_RPC_UINT), .max = UINT64_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, block_size, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, physical_block_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, optimal_io_boundary, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, numa_id, WEFT_RPC_INT), .default_number = (uint64_t)-1, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, md_size, WEFT_RPC_UINT), .max = UINT32_MAX, .unsupported = "block metadata" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, md_interleave, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, dif_type, WEFT_RPC_INT), .unsupported = "protection information (DIF)" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, dif_is_head_of_md, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_create, dif_pi_format, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
};
static const struct weft_rpc_shape bdev_malloc_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_malloc_create, bdev_malloc_create_fields) };

static int handle_bdev_malloc_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_malloc_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_malloc_create = {
	.name = "bdev_malloc_create",
	.aliases = (const char *const[]){ "construct_malloc_bdev", NULL },
	.params = &bdev_malloc_create_shape,
	.handle = handle_bdev_malloc_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_malloc_delete },
};

static const struct weft_rpc_field bdev_malloc_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_malloc_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_malloc_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_malloc_delete, bdev_malloc_delete_fields) };

static int handle_bdev_malloc_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_malloc_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_malloc_delete = {
	.name = "bdev_malloc_delete",
	.aliases = (const char *const[]){ "delete_malloc_bdev", NULL },
	.params = &bdev_malloc_delete_shape,
	.handle = handle_bdev_malloc_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_null_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, num_blocks, WEFT_RPC_UINT), .max = UINT64_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, block_size, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, physical_block_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, md_size, WEFT_RPC_UINT), .max = UINT32_MAX, .unsupported = "block metadata" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, dif_type, WEFT_RPC_INT), .unsupported = "protection information (DIF)" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, dif_is_head_of_md, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, dif_pi_format, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, preferred_write_alignment, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, preferred_write_granularity, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, optimal_write_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, preferred_unmap_alignment, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_create, preferred_unmap_granularity, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
};
static const struct weft_rpc_shape bdev_null_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_null_create, bdev_null_create_fields) };

static int handle_bdev_null_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_null_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_null_create = {
	.name = "bdev_null_create",
	.aliases = (const char *const[]){ "construct_null_bdev", NULL },
	.params = &bdev_null_create_shape,
	.handle = handle_bdev_null_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_null_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_null_resize_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_resize, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_resize, new_size, WEFT_RPC_UINT), .max = UINT64_MAX, .required = true },
};
static const struct weft_rpc_shape bdev_null_resize_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_null_resize, bdev_null_resize_fields) };

static int handle_bdev_null_resize(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_null_resize(call, params);
}

const struct weft_rpc_method weft_method_bdev_null_resize = {
	.name = "bdev_null_resize",
	.params = &bdev_null_resize_shape,
	.handle = handle_bdev_null_resize,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_null_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_null_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_null_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_null_delete, bdev_null_delete_fields) };

static int handle_bdev_null_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_null_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_null_delete = {
	.name = "bdev_null_delete",
	.aliases = (const char *const[]){ "delete_null_bdev", NULL },
	.params = &bdev_null_delete_shape,
	.handle = handle_bdev_null_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_aio_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, filename, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, block_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, readonly, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, fallocate, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, nowait, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, space, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "keep", WEFT_FILE_SPACE_KEEP }, { "release", WEFT_FILE_SPACE_RELEASE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, multipath, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_create, workers_only, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_aio_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_aio_create, bdev_aio_create_fields) };

static int handle_bdev_aio_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_aio_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_aio_create = {
	.name = "bdev_aio_create",
	.aliases = (const char *const[]){ "construct_aio_bdev", NULL },
	.params = &bdev_aio_create_shape,
	.handle = handle_bdev_aio_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_aio_delete },
};

static const struct weft_rpc_field bdev_aio_rescan_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_rescan, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_aio_rescan_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_aio_rescan, bdev_aio_rescan_fields) };

static int handle_bdev_aio_rescan(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_aio_rescan(call, params);
}

const struct weft_rpc_method weft_method_bdev_aio_rescan = {
	.name = "bdev_aio_rescan",
	.params = &bdev_aio_rescan_shape,
	.handle = handle_bdev_aio_rescan,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_aio_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_aio_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_aio_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_aio_delete, bdev_aio_delete_fields) };

static int handle_bdev_aio_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_aio_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_aio_delete = {
	.name = "bdev_aio_delete",
	.aliases = (const char *const[]){ "delete_aio_bdev", NULL },
	.params = &bdev_aio_delete_shape,
	.handle = handle_bdev_aio_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_uring_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, filename, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, block_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, fallocate, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, space, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "keep", WEFT_FILE_SPACE_KEEP }, { "release", WEFT_FILE_SPACE_RELEASE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, multipath, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_create, workers_only, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_uring_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_uring_create, bdev_uring_create_fields) };

static int handle_bdev_uring_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_uring_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_uring_create = {
	.name = "bdev_uring_create",
	.params = &bdev_uring_create_shape,
	.handle = handle_bdev_uring_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, -32603, "Unable to create URING bdev." } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_uring_delete },
};

static const struct weft_rpc_field bdev_uring_rescan_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_rescan, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_uring_rescan_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_uring_rescan, bdev_uring_rescan_fields) };

static int handle_bdev_uring_rescan(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_uring_rescan(call, params);
}

const struct weft_rpc_method weft_method_bdev_uring_rescan = {
	.name = "bdev_uring_rescan",
	.params = &bdev_uring_rescan_shape,
	.handle = handle_bdev_uring_rescan,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_uring_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_uring_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_uring_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_uring_delete, bdev_uring_delete_fields) };

static int handle_bdev_uring_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_uring_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_uring_delete = {
	.name = "bdev_uring_delete",
	.params = &bdev_uring_delete_shape,
	.handle = handle_bdev_uring_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_accept_storage_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_accept_storage, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_accept_storage_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_accept_storage, bdev_accept_storage_fields) };

static int handle_bdev_accept_storage(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_accept_storage(call, params);
}

const struct weft_rpc_method weft_method_bdev_accept_storage = {
	.name = "bdev_accept_storage",
	.params = &bdev_accept_storage_shape,
	.handle = handle_bdev_accept_storage,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_storage, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_get_bdevs_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_get_bdevs, name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_get_bdevs, timeout, WEFT_RPC_UINT), .max = UINT64_MAX },
};
static const struct weft_rpc_shape bdev_get_bdevs_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_get_bdevs, bdev_get_bdevs_fields) };

static int handle_bdev_get_bdevs(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_get_bdevs(call, params);
}

const struct weft_rpc_method weft_method_bdev_get_bdevs = {
	.name = "bdev_get_bdevs",
	.aliases = (const char *const[]){ "get_bdevs", NULL },
	.params = &bdev_get_bdevs_shape,
	.handle = handle_bdev_get_bdevs,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_bdev_get_modules(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_get_modules(call);
}

const struct weft_rpc_method weft_method_bdev_get_modules = {
	.name = "bdev_get_modules",
	.params = &no_params,
	.handle = handle_bdev_get_modules,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_test_read_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_test_read, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_test_read_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_test_read, bdev_test_read_fields) };

static int handle_bdev_test_read(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_test_read(call, params);
}

const struct weft_rpc_method weft_method_bdev_test_read = {
	.name = "bdev_test_read",
	.params = &bdev_test_read_shape,
	.handle = handle_bdev_test_read,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_get_iostat_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_get_iostat, names, WEFT_RPC_STRINGS), .aliases = (const char *const[]){ "name", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_get_iostat, per_channel, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_get_iostat, reset_mode, WEFT_RPC_ENUM), .default_number = 0, .has_default = true, .choices = (const struct weft_rpc_choice[]){ { "all", WEFT_BDEV_STATS_SUMS | WEFT_BDEV_STATS_EXTREMES | WEFT_BDEV_STATS_ERRORS }, { "maxmin", WEFT_BDEV_STATS_EXTREMES }, { "error", WEFT_BDEV_STATS_ERRORS }, { "none", 0 }, { NULL, 0 } } },
};
static const struct weft_rpc_shape bdev_get_iostat_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_get_iostat, bdev_get_iostat_fields) };

static int handle_bdev_get_iostat(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_get_iostat(call, params);
}

const struct weft_rpc_method weft_method_bdev_get_iostat = {
	.name = "bdev_get_iostat",
	.aliases = (const char *const[]){ "get_bdevs_iostat", NULL },
	.params = &bdev_get_iostat_shape,
	.handle = handle_bdev_get_iostat,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_reset_iostat_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_reset_iostat, name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_reset_iostat, mode, WEFT_RPC_ENUM), .default_number = WEFT_BDEV_STATS_SUMS | WEFT_BDEV_STATS_EXTREMES | WEFT_BDEV_STATS_ERRORS, .has_default = true, .choices = (const struct weft_rpc_choice[]){ { "all", WEFT_BDEV_STATS_SUMS | WEFT_BDEV_STATS_EXTREMES | WEFT_BDEV_STATS_ERRORS }, { "maxmin", WEFT_BDEV_STATS_EXTREMES }, { "error", WEFT_BDEV_STATS_ERRORS }, { "none", 0 }, { NULL, 0 } } },
};
static const struct weft_rpc_shape bdev_reset_iostat_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_reset_iostat, bdev_reset_iostat_fields) };

static int handle_bdev_reset_iostat(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_reset_iostat(call, params);
}

const struct weft_rpc_method weft_method_bdev_reset_iostat = {
	.name = "bdev_reset_iostat",
	.params = &bdev_reset_iostat_shape,
	.handle = handle_bdev_reset_iostat,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_nvme_attach_controller_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, trtype, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, traddr, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, adrfam, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, trsvcid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, subnqn, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, hostnqn, WEFT_RPC_STRING), .max = 4095, .new_nqn = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, hostaddr, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, hostsvcid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, hdgst, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, ddgst, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, multipath, WEFT_RPC_ENUM), .default_number = WEFT_NVME_MULTIPATH, .has_default = true, .choices = (const struct weft_rpc_choice[]){ { "multipath", WEFT_NVME_MULTIPATH }, { "failover", WEFT_NVME_FAILOVER }, { "disable", WEFT_NVME_SINGLE_PATH }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, multipath_opts, WEFT_RPC_OBJECT), .shape = &multipath_shape },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, ctrlr_loss_timeout_sec, WEFT_RPC_INT), .default_number = (uint64_t)0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, reconnect_delay_sec, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, fast_io_fail_timeout_sec, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, fabrics_connect_timeout_us, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, num_io_queues, WEFT_RPC_UINT), .max = 65536 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, priority, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, max_bdevs, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, allow_unrecognized_csi, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, disable_sq_flow_control, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, prchk_reftag, WEFT_RPC_BOOL), .unsupported = "protection information (DIF)" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, prchk_guard, WEFT_RPC_BOOL), .unsupported = "protection information (DIF)" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_attach_controller, dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_nvme_attach_controller_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_attach_controller, bdev_nvme_attach_controller_fields) };

static int handle_bdev_nvme_attach_controller(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_attach_controller(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_attach_controller = {
	.name = "bdev_nvme_attach_controller",
	.aliases = (const char *const[]){ "construct_nvme_bdev", NULL },
	.params = &bdev_nvme_attach_controller_shape,
	.handle = handle_bdev_nvme_attach_controller,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EALREADY, -114, "A controller named {name} already exists" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_path, "{name} {trtype~} {traddr~} {trsvcid?} {hostaddr~?} {hostsvcid?}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_drive, "{traddr~}", WEFT_CLAIMS }, { &weft_kind_controller, "{name}", WEFT_JOINS }, { &weft_kind_key, "{psk}", WEFT_USES }, { &weft_kind_key, "{dhchap_key}", WEFT_USES }, { &weft_kind_key, "{dhchap_ctrlr_key}", WEFT_USES }, { 0 } }, .is_remote = true },
};

static const struct weft_rpc_field bdev_nvme_detach_controller_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, trtype, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, traddr, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, adrfam, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, trsvcid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, subnqn, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, hostaddr, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_detach_controller, hostsvcid, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_nvme_detach_controller_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_detach_controller, bdev_nvme_detach_controller_fields) };

static int handle_bdev_nvme_detach_controller(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_detach_controller(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_detach_controller = {
	.name = "bdev_nvme_detach_controller",
	.aliases = (const char *const[]){ "delete_nvme_controller", NULL },
	.params = &bdev_nvme_detach_controller_shape,
	.handle = handle_bdev_nvme_detach_controller,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_controller, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_nvme_get_controllers_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_get_controllers, name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_nvme_get_controllers_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_get_controllers, bdev_nvme_get_controllers_fields) };

static int handle_bdev_nvme_get_controllers(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_get_controllers(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_get_controllers = {
	.name = "bdev_nvme_get_controllers",
	.aliases = (const char *const[]){ "get_nvme_controllers", NULL },
	.params = &bdev_nvme_get_controllers_shape,
	.handle = handle_bdev_nvme_get_controllers,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -22, "Controller {name} does not exist" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_nvme_reset_controller_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_reset_controller, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_reset_controller, cntlid, WEFT_RPC_UINT), .max = UINT16_MAX },
};
static const struct weft_rpc_shape bdev_nvme_reset_controller_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_reset_controller, bdev_nvme_reset_controller_fields) };

static int handle_bdev_nvme_reset_controller(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_reset_controller(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_reset_controller = {
	.name = "bdev_nvme_reset_controller",
	.params = &bdev_nvme_reset_controller_shape,
	.handle = handle_bdev_nvme_reset_controller,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_nvme_set_multipath_policy_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_multipath_policy, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_multipath_policy, policy, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "active_passive", WEFT_NVME_ACTIVE_PASSIVE }, { "active_active", WEFT_NVME_ACTIVE_ACTIVE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_multipath_policy, selector, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "round_robin", WEFT_NVME_ROUND_ROBIN }, { "queue_depth", WEFT_NVME_QUEUE_DEPTH }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_multipath_policy, rr_min_io, WEFT_RPC_UINT), .max = UINT32_MAX },
};
static const struct weft_rpc_shape bdev_nvme_set_multipath_policy_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_set_multipath_policy, bdev_nvme_set_multipath_policy_fields) };

static int handle_bdev_nvme_set_multipath_policy(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_set_multipath_policy(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_set_multipath_policy = {
	.name = "bdev_nvme_set_multipath_policy",
	.params = &bdev_nvme_set_multipath_policy_shape,
	.handle = handle_bdev_nvme_set_multipath_policy,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev_policy, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{name}", WEFT_NEEDS }, { 0 } } },
};

static const struct weft_rpc_field bdev_nvme_set_preferred_path_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_preferred_path, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_preferred_path, cntlid, WEFT_RPC_UINT), .max = UINT16_MAX, .required = true },
};
static const struct weft_rpc_shape bdev_nvme_set_preferred_path_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_set_preferred_path, bdev_nvme_set_preferred_path_fields) };

static int handle_bdev_nvme_set_preferred_path(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_set_preferred_path(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_set_preferred_path = {
	.name = "bdev_nvme_set_preferred_path",
	.params = &bdev_nvme_set_preferred_path_shape,
	.handle = handle_bdev_nvme_set_preferred_path,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_nvme_get_io_paths_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_get_io_paths, name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_nvme_get_io_paths_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_get_io_paths, bdev_nvme_get_io_paths_fields) };

static int handle_bdev_nvme_get_io_paths(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_get_io_paths(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_get_io_paths = {
	.name = "bdev_nvme_get_io_paths",
	.params = &bdev_nvme_get_io_paths_shape,
	.handle = handle_bdev_nvme_get_io_paths,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_nvme_get_path_iostat_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_get_path_iostat, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_nvme_get_path_iostat_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_get_path_iostat, bdev_nvme_get_path_iostat_fields) };

static int handle_bdev_nvme_get_path_iostat(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_get_path_iostat(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_get_path_iostat = {
	.name = "bdev_nvme_get_path_iostat",
	.params = &bdev_nvme_get_path_iostat_shape,
	.handle = handle_bdev_nvme_get_path_iostat,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_nvme_start_discovery_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, trtype, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, traddr, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, adrfam, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, trsvcid, WEFT_RPC_STRING), .max = 4095, .default_text = "8009" },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, hostnqn, WEFT_RPC_STRING), .max = 4095, .new_nqn = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, wait_for_attach, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, attach_timeout_ms, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, ctrlr_loss_timeout_sec, WEFT_RPC_INT), .default_number = (uint64_t)0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, reconnect_delay_sec, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, fast_io_fail_timeout_sec, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, controllers, WEFT_RPC_STRINGS) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_start_discovery, subnqns, WEFT_RPC_STRINGS) },
};
static const struct weft_rpc_shape bdev_nvme_start_discovery_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_start_discovery, bdev_nvme_start_discovery_fields) };

static int handle_bdev_nvme_start_discovery(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_start_discovery(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_start_discovery = {
	.name = "bdev_nvme_start_discovery",
	.params = &bdev_nvme_start_discovery_shape,
	.handle = handle_bdev_nvme_start_discovery,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_nvme_discovery, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_controller, "{controllers}", WEFT_JOINS }, { 0 } }, .is_remote = true },
};

static const struct weft_rpc_field bdev_nvme_stop_discovery_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_stop_discovery, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_nvme_stop_discovery_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_stop_discovery, bdev_nvme_stop_discovery_fields) };

static int handle_bdev_nvme_stop_discovery(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_stop_discovery(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_stop_discovery = {
	.name = "bdev_nvme_stop_discovery",
	.params = &bdev_nvme_stop_discovery_shape,
	.handle = handle_bdev_nvme_stop_discovery,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_nvme_discovery, "{name}", WEFT_NEEDS } },
};

static int handle_bdev_nvme_get_discovery_info(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_get_discovery_info(call);
}

const struct weft_rpc_method weft_method_bdev_nvme_get_discovery_info = {
	.name = "bdev_nvme_get_discovery_info",
	.params = &no_params,
	.handle = handle_bdev_nvme_get_discovery_info,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_nvme_set_keys_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_keys, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_keys, psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_keys, dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_keys, dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_nvme_set_keys_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_set_keys, bdev_nvme_set_keys_fields) };

static int handle_bdev_nvme_set_keys(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_set_keys(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_set_keys = {
	.name = "bdev_nvme_set_keys",
	.params = &bdev_nvme_set_keys_shape,
	.handle = handle_bdev_nvme_set_keys,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_controller, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_nvme_get_controller_health_info_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_get_controller_health_info, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_nvme_get_controller_health_info_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_get_controller_health_info, bdev_nvme_get_controller_health_info_fields) };

static int handle_bdev_nvme_get_controller_health_info(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_get_controller_health_info(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_get_controller_health_info = {
	.name = "bdev_nvme_get_controller_health_info",
	.params = &bdev_nvme_get_controller_health_info_shape,
	.handle = handle_bdev_nvme_get_controller_health_info,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -32603, "Device not found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_nvme_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, action_on_timeout, WEFT_RPC_ENUM), .default_number = WEFT_NVME_ON_TIMEOUT_NONE, .has_default = true, .choices = (const struct weft_rpc_choice[]){ { "none", WEFT_NVME_ON_TIMEOUT_NONE }, { "reset", WEFT_NVME_ON_TIMEOUT_RESET }, { "abort", WEFT_NVME_ON_TIMEOUT_ABORT }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, timeout_us, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, pci_timeout_us, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, timeout_admin_us, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, keep_alive_timeout_ms, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 10000, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, io_queue_requests, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, bdev_retry_count, WEFT_RPC_INT), .default_number = (uint64_t)3, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, ctrlr_loss_timeout_sec, WEFT_RPC_INT) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, reconnect_delay_sec, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, fast_io_fail_timeout_sec, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, disable_auto_failback, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, multipath_opts, WEFT_RPC_OBJECT), .shape = &multipath_shape },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, tcp_connect_timeout_ms, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, rdma_srq_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, arbitration_burst, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, low_priority_weight, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, medium_priority_weight, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, high_priority_weight, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, nvme_adminq_poll_period_us, WEFT_RPC_UINT), .max = UINT64_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, nvme_ioq_poll_period_us, WEFT_RPC_UINT), .max = UINT64_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, delay_cmd_submit, WEFT_RPC_BOOL), .default_number = 1, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, transport_retry_count, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true, .aliases = (const char *const[]){ "retry_count", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, transport_ack_timeout, WEFT_RPC_UINT), .max = UINT8_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, generate_uuids, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, transport_tos, WEFT_RPC_UINT), .max = UINT8_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, nvme_error_stat, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, io_path_stat, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, allow_accel_sequence, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, rdma_max_cq_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, rdma_cm_event_timeout_ms, WEFT_RPC_UINT), .max = UINT16_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, dhchap_digests, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "sha256", 1 }, { "sha384", 2 }, { "sha512", 4 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, dhchap_dhgroups, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "null", 1 }, { "ffdhe2048", 2 }, { "ffdhe3072", 4 }, { "ffdhe4096", 8 }, { "ffdhe6144", 16 }, { "ffdhe8192", 32 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, rdma_umr_per_io, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_options, enable_flush, WEFT_RPC_BOOL), .ignored = true },
};
static const struct weft_rpc_shape bdev_nvme_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_set_options, bdev_nvme_set_options_fields) };

static int handle_bdev_nvme_set_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_set_options(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_set_options = {
	.name = "bdev_nvme_set_options",
	.aliases = (const char *const[]){ "set_bdev_nvme_options", NULL },
	.params = &bdev_nvme_set_options_shape,
	.handle = handle_bdev_nvme_set_options,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_nvme_options, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_nvme_set_hotplug_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_hotplug, enable, WEFT_RPC_BOOL), .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_nvme_set_hotplug, period_us, WEFT_RPC_UINT), .max = UINT64_MAX, .default_number = 100000, .has_default = true, .zero_is_default = true },
};
static const struct weft_rpc_shape bdev_nvme_set_hotplug_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_nvme_set_hotplug, bdev_nvme_set_hotplug_fields) };

static int handle_bdev_nvme_set_hotplug(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_nvme_set_hotplug(call, params);
}

const struct weft_rpc_method weft_method_bdev_nvme_set_hotplug = {
	.name = "bdev_nvme_set_hotplug",
	.aliases = (const char *const[]){ "set_bdev_nvme_hotplug", NULL },
	.params = &bdev_nvme_set_hotplug_shape,
	.handle = handle_bdev_nvme_set_hotplug,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_hotplug, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_split_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_split_create, base_bdev, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_split_create, split_count, WEFT_RPC_UINT), .min = 1, .max = 4096, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_split_create, split_size_mb, WEFT_RPC_UINT), .max = 8796093022207 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_split_create, split_size_blocks, WEFT_RPC_UINT), .max = UINT64_MAX },
};
static const struct weft_rpc_shape bdev_split_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_split_create, bdev_split_create_fields) };

static int handle_bdev_split_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_split_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_split_create = {
	.name = "bdev_split_create",
	.aliases = (const char *const[]){ "construct_split_vbdev", NULL },
	.params = &bdev_split_create_shape,
	.handle = handle_bdev_split_create,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, -32602, "Failed to create {split_count} split bdevs from '{base_bdev}'" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_split, "{base_bdev}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{base_bdev}", WEFT_CLAIMS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_split_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_split_delete, base_bdev, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_split_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_split_delete, bdev_split_delete_fields) };

static int handle_bdev_split_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_split_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_split_delete = {
	.name = "bdev_split_delete",
	.aliases = (const char *const[]){ "destruct_split_vbdev", NULL },
	.params = &bdev_split_delete_shape,
	.handle = handle_bdev_split_delete,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOENT, -32602, "No such file or directory" }, { -ENODEV, -32602, "No such file or directory" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_split, "{base_bdev}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_passthru_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_passthru_create, base_bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_passthru_create, name, WEFT_RPC_STRING), .max = 4095, .required = true, .aliases = (const char *const[]){ "passthru_bdev_name", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_passthru_create, uuid, WEFT_RPC_UUID) },
};
static const struct weft_rpc_shape bdev_passthru_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_passthru_create, bdev_passthru_create_fields) };

static int handle_bdev_passthru_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_passthru_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_passthru_create = {
	.name = "bdev_passthru_create",
	.aliases = (const char *const[]){ "construct_passthru_bdev", NULL },
	.params = &bdev_passthru_create_shape,
	.handle = handle_bdev_passthru_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{base_bdev_name}", WEFT_CLAIMS }, { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_passthru_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_passthru_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_passthru_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_passthru_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_passthru_delete, bdev_passthru_delete_fields) };

static int handle_bdev_passthru_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_passthru_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_passthru_delete = {
	.name = "bdev_passthru_delete",
	.aliases = (const char *const[]){ "delete_passthru_bdev", NULL },
	.params = &bdev_passthru_delete_shape,
	.handle = handle_bdev_passthru_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_raid_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, raid_level, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "raid0", WEFT_RAID_0 }, { "0", WEFT_RAID_0 }, { "concat", WEFT_RAID_CONCAT }, { "raid1", WEFT_RAID_1 }, { "1", WEFT_RAID_1 }, { "raid5f", WEFT_RAID_5F }, { "5f", WEFT_RAID_5F }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, base_bdevs, WEFT_RPC_STRINGS), .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, strip_size_kb, WEFT_RPC_UINT), .max = UINT32_MAX, .aliases = (const char *const[]){ "strip_size", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, data_sizes, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, superblock, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, assemble, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_create, configuring, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_raid_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_create, bdev_raid_create_fields) };

static int handle_bdev_raid_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_create = {
	.name = "bdev_raid_create",
	.aliases = (const char *const[]){ "construct_raid_bdev", NULL },
	.params = &bdev_raid_create_shape,
	.handle = handle_bdev_raid_create,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EEXIST, -17, "Failed to create RAID bdev {name}: File exists" }, { -EINVAL, -22, "Failed to create RAID bdev {name}: Invalid argument" }, { -ENODEV, -19, "Failed to create RAID bdev {name}: No such device" }, { -EBUSY, -16, "Failed to create RAID bdev {name}: Device or resource busy" }, { -ENOTSUP, -95, "Failed to create RAID bdev {name}: Operation not supported" }, { -EIO, -5, "Failed to create RAID bdev {name}: Input/output error" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{base_bdevs}", WEFT_CLAIMS }, { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_raid_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_raid_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_delete, clear_sb, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_raid_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_delete, bdev_raid_delete_fields) };

static int handle_bdev_raid_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_delete = {
	.name = "bdev_raid_delete",
	.aliases = (const char *const[]){ "destroy_raid_bdev", NULL },
	.params = &bdev_raid_delete_shape,
	.handle = handle_bdev_raid_delete,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -19, "raid bdev {name} not found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_raid_get_bdevs_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_get_bdevs, category, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "all", 7 }, { "online", 1 << WEFT_ARRAY_ONLINE }, { "configuring", 1 << WEFT_ARRAY_CONFIGURING }, { "offline", 1 << WEFT_ARRAY_OFFLINE }, { NULL, 0 } } },
};
static const struct weft_rpc_shape bdev_raid_get_bdevs_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_get_bdevs, bdev_raid_get_bdevs_fields) };

static int handle_bdev_raid_get_bdevs(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_get_bdevs(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_get_bdevs = {
	.name = "bdev_raid_get_bdevs",
	.aliases = (const char *const[]){ "get_raid_bdevs", NULL },
	.params = &bdev_raid_get_bdevs_shape,
	.handle = handle_bdev_raid_get_bdevs,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_raid_add_base_bdev_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_add_base_bdev, raid_bdev, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_add_base_bdev, base_bdev, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_raid_add_base_bdev_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_add_base_bdev, bdev_raid_add_base_bdev_fields) };

static int handle_bdev_raid_add_base_bdev(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_add_base_bdev(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_add_base_bdev = {
	.name = "bdev_raid_add_base_bdev",
	.params = &bdev_raid_add_base_bdev_shape,
	.handle = handle_bdev_raid_add_base_bdev,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENXIO, -19, "raid bdev {raid_bdev} is not found in config" }, { -EEXIST, -17, "Failed to add base bdev to RAID bdev: File exists" }, { -EINVAL, -22, "Failed to add base bdev {base_bdev} to RAID bdev {raid_bdev}: Invalid argument" }, { -EPERM, -1, "Failed to add base bdev {base_bdev} to RAID bdev {raid_bdev}: Operation not permitted" }, { -ENODEV, -19, "Failed to add base bdev {base_bdev} to RAID bdev {raid_bdev}: No such device" }, { -EBUSY, -16, "Failed to add base bdev {base_bdev} to RAID bdev {raid_bdev}: Device or resource busy" }, { -EIO, -5, "Failed to add base bdev {base_bdev} to RAID bdev {raid_bdev}: Input/output error" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_arrays, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_raid_remove_base_bdev_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_remove_base_bdev, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_raid_remove_base_bdev_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_remove_base_bdev, bdev_raid_remove_base_bdev_fields) };

static int handle_bdev_raid_remove_base_bdev(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_remove_base_bdev(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_remove_base_bdev = {
	.name = "bdev_raid_remove_base_bdev",
	.params = &bdev_raid_remove_base_bdev_shape,
	.handle = handle_bdev_raid_remove_base_bdev,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -19, "Failed to remove base bdev from raid bdev" }, { -EBUSY, -16, "Failed to remove base bdev from raid bdev" }, { -EIO, -5, "Failed to remove base bdev from raid bdev" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_arrays, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_raid_start_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_start, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_start, base_bdev, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_raid_start_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_start, bdev_raid_start_fields) };

static int handle_bdev_raid_start(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_start(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_start = {
	.name = "bdev_raid_start",
	.params = &bdev_raid_start_shape,
	.handle = handle_bdev_raid_start,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_arrays, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_raid_start_scrub_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_start_scrub, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_start_scrub, repair, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_raid_start_scrub_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_start_scrub, bdev_raid_start_scrub_fields) };

static int handle_bdev_raid_start_scrub(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_start_scrub(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_start_scrub = {
	.name = "bdev_raid_start_scrub",
	.params = &bdev_raid_start_scrub_shape,
	.handle = handle_bdev_raid_start_scrub,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_raid_stop_scrub_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_stop_scrub, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_raid_stop_scrub_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_stop_scrub, bdev_raid_stop_scrub_fields) };

static int handle_bdev_raid_stop_scrub(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_stop_scrub(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_stop_scrub = {
	.name = "bdev_raid_stop_scrub",
	.params = &bdev_raid_stop_scrub_shape,
	.handle = handle_bdev_raid_stop_scrub,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_raid_wipe_superblock_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_wipe_superblock, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_raid_wipe_superblock_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_wipe_superblock, bdev_raid_wipe_superblock_fields) };

static int handle_bdev_raid_wipe_superblock(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_wipe_superblock(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_wipe_superblock = {
	.name = "bdev_raid_wipe_superblock",
	.params = &bdev_raid_wipe_superblock_shape,
	.handle = handle_bdev_raid_wipe_superblock,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_arrays, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_raid_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_set_options, process_window_size_kb, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_set_options, process_max_bandwidth_mb_sec, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_raid_set_options, base_timeout_ms, WEFT_RPC_UINT), .max = UINT32_MAX },
};
static const struct weft_rpc_shape bdev_raid_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_raid_set_options, bdev_raid_set_options_fields) };

static int handle_bdev_raid_set_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_raid_set_options(call, params);
}

const struct weft_rpc_method weft_method_bdev_raid_set_options = {
	.name = "bdev_raid_set_options",
	.params = &bdev_raid_set_options_shape,
	.handle = handle_bdev_raid_set_options,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_raid_options, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field accel_crypto_key_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, cipher, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, key, WEFT_RPC_STRING), .max = 4095, .secret = true },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, key2, WEFT_RPC_STRING), .max = 4095, .secret = true },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, keyring_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, tweak_mode, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, tweak_layout, WEFT_RPC_ENUM), .default_number = WEFT_TWEAK_SOFTWARE, .has_default = true, .choices = (const struct weft_rpc_choice[]){ { "software", WEFT_TWEAK_SOFTWARE }, { "dpdk", WEFT_TWEAK_DPDK }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, withheld, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_create, implied, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape accel_crypto_key_create_shape = { WEFT_RPC_SHAPE(struct weft_params_accel_crypto_key_create, accel_crypto_key_create_fields) };

static int handle_accel_crypto_key_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_accel_crypto_key_create(call, params);
}

const struct weft_rpc_method weft_method_accel_crypto_key_create = {
	.name = "accel_crypto_key_create",
	.params = &accel_crypto_key_create_shape,
	.handle = handle_accel_crypto_key_create,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EEXIST, -32602, "failed to create DEK, rc -17" }, { 0, -32602, "failed to create DEK, rc -22" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_crypto_key, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_key, "{keyring_key}", WEFT_USES }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field accel_crypto_key_destroy_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_key_destroy, key_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape accel_crypto_key_destroy_shape = { WEFT_RPC_SHAPE(struct weft_params_accel_crypto_key_destroy, accel_crypto_key_destroy_fields) };

static int handle_accel_crypto_key_destroy(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_accel_crypto_key_destroy(call, params);
}

const struct weft_rpc_method weft_method_accel_crypto_key_destroy = {
	.name = "accel_crypto_key_destroy",
	.params = &accel_crypto_key_destroy_shape,
	.handle = handle_accel_crypto_key_destroy,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOKEY, -32602, "No key object found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_crypto_key, "{key_name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field accel_crypto_keys_get_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_accel_crypto_keys_get, key_name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape accel_crypto_keys_get_shape = { WEFT_RPC_SHAPE(struct weft_params_accel_crypto_keys_get, accel_crypto_keys_get_fields) };

static int handle_accel_crypto_keys_get(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_accel_crypto_keys_get(call, params);
}

const struct weft_rpc_method weft_method_accel_crypto_keys_get = {
	.name = "accel_crypto_keys_get",
	.params = &accel_crypto_keys_get_shape,
	.handle = handle_accel_crypto_keys_get,
	.bad_params = { 0, -32700, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOKEY, -32602, "key was not found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_crypto_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, base_bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, key_name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, key, WEFT_RPC_STRING), .max = 4095, .secret = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, key2, WEFT_RPC_STRING), .max = 4095, .secret = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, cipher, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_create, crypto_pmd, WEFT_RPC_STRING), .max = 4095, .ignored = true, .unsaved = true },
};
static const struct weft_rpc_shape bdev_crypto_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_crypto_create, bdev_crypto_create_fields) };

static int handle_bdev_crypto_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_crypto_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_crypto_create = {
	.name = "bdev_crypto_create",
	.aliases = (const char *const[]){ "construct_crypto_bdev", NULL },
	.params = &bdev_crypto_create_shape,
	.handle = handle_bdev_crypto_create,
	.bad_params = { 0, -32700, "Failed to decode crypto disk create parameters." },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOKEY, -32602, "Key was not found" }, { -EBUSY, -1, "Operation not permitted" }, { -EPROTO, -32603, "No key was found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_crypto_key, "{key_name}", WEFT_NEEDS }, { &weft_kind_bdev, "{base_bdev_name}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_crypto_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_crypto_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_crypto_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_crypto_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_crypto_delete, bdev_crypto_delete_fields) };

static int handle_bdev_crypto_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_crypto_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_crypto_delete = {
	.name = "bdev_crypto_delete",
	.aliases = (const char *const[]){ "delete_crypto_bdev", NULL },
	.params = &bdev_crypto_delete_shape,
	.handle = handle_bdev_crypto_delete,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_lvol_create_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, lvs_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, cluster_sz, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4194304, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, clear_method, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "none", WEFT_CLEAR_NONE }, { "unmap", WEFT_CLEAR_UNMAP }, { "write_zeroes", WEFT_CLEAR_WRITE_ZEROES }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, num_md_pages_per_cluster_ratio, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create_lvstore, md_page_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
};
static const struct weft_rpc_shape bdev_lvol_create_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_create_lvstore, bdev_lvol_create_lvstore_fields) };

static int handle_bdev_lvol_create_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_create_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_create_lvstore = {
	.name = "bdev_lvol_create_lvstore",
	.aliases = (const char *const[]){ "construct_lvol_store", NULL },
	.params = &bdev_lvol_create_lvstore_shape,
	.handle = handle_bdev_lvol_create_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EBUSY, -1, "Operation not permitted" }, { -ENOSPC, -32602, "No space left on device" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_import_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_import_lvstore, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_import_lvstore, dry_run, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape bdev_lvol_import_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_import_lvstore, bdev_lvol_import_lvstore_fields) };

static int handle_bdev_lvol_import_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_import_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_import_lvstore = {
	.name = "bdev_lvol_import_lvstore",
	.params = &bdev_lvol_import_lvstore_shape,
	.handle = handle_bdev_lvol_import_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_wipe_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_wipe_lvstore, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_wipe_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_wipe_lvstore, bdev_lvol_wipe_lvstore_fields) };

static int handle_bdev_lvol_wipe_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_wipe_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_wipe_lvstore = {
	.name = "bdev_lvol_wipe_lvstore",
	.params = &bdev_lvol_wipe_lvstore_shape,
	.handle = handle_bdev_lvol_wipe_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_get_lvstores_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_lvstores, uuid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_lvstores, lvs_name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_lvol_get_lvstores_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_get_lvstores, bdev_lvol_get_lvstores_fields) };

static int handle_bdev_lvol_get_lvstores(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_get_lvstores(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_get_lvstores = {
	.name = "bdev_lvol_get_lvstores",
	.aliases = (const char *const[]){ "get_lvol_stores", NULL },
	.params = &bdev_lvol_get_lvstores_shape,
	.handle = handle_bdev_lvol_get_lvstores,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_lvol_rename_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rename_lvstore, old_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rename_lvstore, new_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_rename_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_rename_lvstore, bdev_lvol_rename_lvstore_fields) };

static int handle_bdev_lvol_rename_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_rename_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_rename_lvstore = {
	.name = "bdev_lvol_rename_lvstore",
	.aliases = (const char *const[]){ "rename_lvol_store", NULL },
	.params = &bdev_lvol_rename_lvstore_shape,
	.handle = handle_bdev_lvol_rename_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOENT, -2, "Lvol store {old_name} not found" }, { -EEXIST, -32602, "File exists" }, { -EINVAL, -32602, "Invalid argument" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_grow_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_grow_lvstore, uuid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_grow_lvstore, lvs_name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_lvol_grow_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_grow_lvstore, bdev_lvol_grow_lvstore_fields) };

static int handle_bdev_lvol_grow_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_grow_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_grow_lvstore = {
	.name = "bdev_lvol_grow_lvstore",
	.params = &bdev_lvol_grow_lvstore_shape,
	.handle = handle_bdev_lvol_grow_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_delete_lvstore_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_delete_lvstore, uuid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_delete_lvstore, lvs_name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_lvol_delete_lvstore_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_delete_lvstore, bdev_lvol_delete_lvstore_fields) };

static int handle_bdev_lvol_delete_lvstore(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_delete_lvstore(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_delete_lvstore = {
	.name = "bdev_lvol_delete_lvstore",
	.aliases = (const char *const[]){ "destroy_lvol_store", NULL },
	.params = &bdev_lvol_delete_lvstore_shape,
	.handle = handle_bdev_lvol_delete_lvstore,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, size_in_mib, WEFT_RPC_UINT), .max = 8796093022207 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, size, WEFT_RPC_UINT), .max = 9223372036854775807 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, uuid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, lvs_name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, thin_provision, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_create, clear_method, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "none", WEFT_CLEAR_NONE }, { "unmap", WEFT_CLEAR_UNMAP }, { "write_zeroes", WEFT_CLEAR_WRITE_ZEROES }, { NULL, 0 } } },
};
static const struct weft_rpc_shape bdev_lvol_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_create, bdev_lvol_create_fields) };

static int handle_bdev_lvol_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_create = {
	.name = "bdev_lvol_create",
	.aliases = (const char *const[]){ "construct_lvol_bdev", NULL },
	.params = &bdev_lvol_create_shape,
	.handle = handle_bdev_lvol_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOSPC, -32602, "No space left on device" }, { -ENOTUNIQ, -32603, "size is deprecated. Specify only size_in_mib instead." }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_get_lvols_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_lvols, lvs_uuid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_lvols, lvs_name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_lvol_get_lvols_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_get_lvols, bdev_lvol_get_lvols_fields) };

static int handle_bdev_lvol_get_lvols(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_get_lvols(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_get_lvols = {
	.name = "bdev_lvol_get_lvols",
	.params = &bdev_lvol_get_lvols_shape,
	.handle = handle_bdev_lvol_get_lvols,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_lvol_snapshot_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_snapshot, lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_snapshot, snapshot_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_snapshot_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_snapshot, bdev_lvol_snapshot_fields) };

static int handle_bdev_lvol_snapshot(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_snapshot(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_snapshot = {
	.name = "bdev_lvol_snapshot",
	.aliases = (const char *const[]){ "snapshot_lvol_bdev", NULL },
	.params = &bdev_lvol_snapshot_shape,
	.handle = handle_bdev_lvol_snapshot,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_snapshot_group_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_snapshot_group, lvol_names, WEFT_RPC_STRINGS), .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_snapshot_group, snapshot_names, WEFT_RPC_STRINGS), .required = true },
};
static const struct weft_rpc_shape bdev_lvol_snapshot_group_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_snapshot_group, bdev_lvol_snapshot_group_fields) };

static int handle_bdev_lvol_snapshot_group(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_snapshot_group(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_snapshot_group = {
	.name = "bdev_lvol_snapshot_group",
	.params = &bdev_lvol_snapshot_group_shape,
	.handle = handle_bdev_lvol_snapshot_group,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_clone_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_clone, snapshot_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_clone, clone_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_clone_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_clone, bdev_lvol_clone_fields) };

static int handle_bdev_lvol_clone(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_clone(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_clone = {
	.name = "bdev_lvol_clone",
	.aliases = (const char *const[]){ "clone_lvol_bdev", NULL },
	.params = &bdev_lvol_clone_shape,
	.handle = handle_bdev_lvol_clone,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_clone_bdev_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_clone_bdev, bdev, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_clone_bdev, lvs_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_clone_bdev, clone_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_clone_bdev_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_clone_bdev, bdev_lvol_clone_bdev_fields) };

static int handle_bdev_lvol_clone_bdev(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_clone_bdev(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_clone_bdev = {
	.name = "bdev_lvol_clone_bdev",
	.params = &bdev_lvol_clone_bdev_shape,
	.handle = handle_bdev_lvol_clone_bdev,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -32602, "bdev does not exist" }, { -ENOENT, -32602, "lvs does not exist" }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_rollback_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rollback, lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rollback, snapshot_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_rollback_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_rollback, bdev_lvol_rollback_fields) };

static int handle_bdev_lvol_rollback(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_rollback(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_rollback = {
	.name = "bdev_lvol_rollback",
	.params = &bdev_lvol_rollback_shape,
	.handle = handle_bdev_lvol_rollback,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_get_changes_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_changes, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_changes, since, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_changes, offset, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_get_changes, limit, WEFT_RPC_UINT), .min = 1, .max = 65536, .default_number = 1024, .has_default = true },
};
static const struct weft_rpc_shape bdev_lvol_get_changes_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_get_changes, bdev_lvol_get_changes_fields) };

static int handle_bdev_lvol_get_changes(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_get_changes(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_get_changes = {
	.name = "bdev_lvol_get_changes",
	.params = &bdev_lvol_get_changes_shape,
	.handle = handle_bdev_lvol_get_changes,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_lvol_resize_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_resize, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_resize, size_in_mib, WEFT_RPC_UINT), .max = 8796093022207 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_resize, size, WEFT_RPC_UINT), .max = 9223372036854775807 },
};
static const struct weft_rpc_shape bdev_lvol_resize_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_resize, bdev_lvol_resize_fields) };

static int handle_bdev_lvol_resize(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_resize(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_resize = {
	.name = "bdev_lvol_resize",
	.aliases = (const char *const[]){ "resize_lvol_bdev", NULL },
	.params = &bdev_lvol_resize_shape,
	.handle = handle_bdev_lvol_resize,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { -ENOTUNIQ, -32603, "size is deprecated. Specify only size_in_mib instead." }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_rename_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rename, old_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_rename, new_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_rename_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_rename, bdev_lvol_rename_fields) };

static int handle_bdev_lvol_rename(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_rename(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_rename = {
	.name = "bdev_lvol_rename",
	.aliases = (const char *const[]){ "rename_lvol_bdev", NULL },
	.params = &bdev_lvol_rename_shape,
	.handle = handle_bdev_lvol_rename,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_set_read_only_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_set_read_only, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_set_read_only_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_set_read_only, bdev_lvol_set_read_only_fields) };

static int handle_bdev_lvol_set_read_only(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_set_read_only(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_set_read_only = {
	.name = "bdev_lvol_set_read_only",
	.aliases = (const char *const[]){ "set_read_only_lvol_bdev", NULL },
	.params = &bdev_lvol_set_read_only_shape,
	.handle = handle_bdev_lvol_set_read_only,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_inflate_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_inflate, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_inflate_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_inflate, bdev_lvol_inflate_fields) };

static int handle_bdev_lvol_inflate(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_inflate(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_inflate = {
	.name = "bdev_lvol_inflate",
	.aliases = (const char *const[]){ "inflate_lvol_bdev", NULL },
	.params = &bdev_lvol_inflate_shape,
	.handle = handle_bdev_lvol_inflate,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_decouple_parent_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_decouple_parent, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_decouple_parent_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_decouple_parent, bdev_lvol_decouple_parent_fields) };

static int handle_bdev_lvol_decouple_parent(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_decouple_parent(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_decouple_parent = {
	.name = "bdev_lvol_decouple_parent",
	.aliases = (const char *const[]){ "decouple_parent_lvol_bdev", NULL },
	.params = &bdev_lvol_decouple_parent_shape,
	.handle = handle_bdev_lvol_decouple_parent,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_set_parent_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_set_parent, lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_set_parent, parent_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_set_parent_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_set_parent, bdev_lvol_set_parent_fields) };

static int handle_bdev_lvol_set_parent(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_set_parent(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_set_parent = {
	.name = "bdev_lvol_set_parent",
	.params = &bdev_lvol_set_parent_shape,
	.handle = handle_bdev_lvol_set_parent,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_set_parent_bdev_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_set_parent_bdev, lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_set_parent_bdev, parent_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_set_parent_bdev_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_set_parent_bdev, bdev_lvol_set_parent_bdev_fields) };

static int handle_bdev_lvol_set_parent_bdev(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_set_parent_bdev(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_set_parent_bdev = {
	.name = "bdev_lvol_set_parent_bdev",
	.params = &bdev_lvol_set_parent_bdev_shape,
	.handle = handle_bdev_lvol_set_parent_bdev,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_delete, bdev_lvol_delete_fields) };

static int handle_bdev_lvol_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_delete = {
	.name = "bdev_lvol_delete",
	.aliases = (const char *const[]){ "destroy_lvol_bdev", NULL },
	.params = &bdev_lvol_delete_shape,
	.handle = handle_bdev_lvol_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32603, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_lvol_start_shallow_copy_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_start_shallow_copy, src_lvol_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_start_shallow_copy, dst_bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_start_shallow_copy_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_start_shallow_copy, bdev_lvol_start_shallow_copy_fields) };

static int handle_bdev_lvol_start_shallow_copy(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_start_shallow_copy(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_start_shallow_copy = {
	.name = "bdev_lvol_start_shallow_copy",
	.params = &bdev_lvol_start_shallow_copy_shape,
	.handle = handle_bdev_lvol_start_shallow_copy,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, 0, NULL }, { 0, -32602, "" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_lvol_check_shallow_copy_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_check_shallow_copy, operation_id, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_check_shallow_copy_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_check_shallow_copy, bdev_lvol_check_shallow_copy_fields) };

static int handle_bdev_lvol_check_shallow_copy(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_check_shallow_copy(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_check_shallow_copy = {
	.name = "bdev_lvol_check_shallow_copy",
	.params = &bdev_lvol_check_shallow_copy_shape,
	.handle = handle_bdev_lvol_check_shallow_copy,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_examine_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_examine, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_examine_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_examine, bdev_examine_fields) };

static int handle_bdev_examine(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_examine(call, params);
}

const struct weft_rpc_method weft_method_bdev_examine = {
	.name = "bdev_examine",
	.params = &bdev_examine_shape,
	.handle = handle_bdev_examine,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_examined, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{name}", WEFT_CLAIMS }, { 0 } } },
};

static const struct weft_rpc_field bdev_skip_examine_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_skip_examine, name, WEFT_RPC_STRING), .max = 255, .required = true },
};
static const struct weft_rpc_shape bdev_skip_examine_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_skip_examine, bdev_skip_examine_fields) };

static int handle_bdev_skip_examine(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_skip_examine(call, params);
}

const struct weft_rpc_method weft_method_bdev_skip_examine = {
	.name = "bdev_skip_examine",
	.params = &bdev_skip_examine_shape,
	.handle = handle_bdev_skip_examine,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_volumes, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, bdev_auto_examine, WEFT_RPC_BOOL), .default_number = 1, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, bdev_io_pool_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, bdev_io_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, small_buf_pool_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, large_buf_pool_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, iobuf_small_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_options, iobuf_large_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
};
static const struct weft_rpc_shape bdev_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_set_options, bdev_set_options_fields) };

static int handle_bdev_set_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_set_options(call, params);
}

const struct weft_rpc_method weft_method_bdev_set_options = {
	.name = "bdev_set_options",
	.aliases = (const char *const[]){ "set_bdev_options", NULL },
	.params = &bdev_set_options_shape,
	.handle = handle_bdev_set_options,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev_options, "", WEFT_NEEDS }, .runs_dry = true },
};

static int handle_bdev_wait_for_examine(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_wait_for_examine(call);
}

const struct weft_rpc_method weft_method_bdev_wait_for_examine = {
	.name = "bdev_wait_for_examine",
	.params = &no_params,
	.handle = handle_bdev_wait_for_examine,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_lvol_read_stream_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_read_stream, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_read_stream_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_read_stream, bdev_lvol_read_stream_fields) };

static int handle_bdev_lvol_read_stream(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_read_stream(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_read_stream = {
	.name = "bdev_lvol_read_stream",
	.params = &bdev_lvol_read_stream_shape,
	.handle = handle_bdev_lvol_read_stream,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_lvol_write_stream_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_lvol_write_stream, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_lvol_write_stream_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_lvol_write_stream, bdev_lvol_write_stream_fields) };

static int handle_bdev_lvol_write_stream(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_lvol_write_stream(call, params);
}

const struct weft_rpc_method weft_method_bdev_lvol_write_stream = {
	.name = "bdev_lvol_write_stream",
	.params = &bdev_lvol_write_stream_shape,
	.handle = handle_bdev_lvol_write_stream,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_rbd_register_cluster_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, name, WEFT_RPC_STRING), .max = 255, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, user_id, WEFT_RPC_STRING), .max = 255 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, config_param, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, config_file, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, key_file, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, core_mask, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_register_cluster, timeout_sec, WEFT_RPC_UINT), .min = 1, .max = 3600, .default_number = 20, .has_default = true },
};
static const struct weft_rpc_shape bdev_rbd_register_cluster_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_register_cluster, bdev_rbd_register_cluster_fields) };

static int handle_bdev_rbd_register_cluster(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_register_cluster(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_register_cluster = {
	.name = "bdev_rbd_register_cluster",
	.params = &bdev_rbd_register_cluster_shape,
	.handle = handle_bdev_rbd_register_cluster,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_cluster, "{name}", WEFT_NEEDS }, .is_remote = true },
};

static const struct weft_rpc_field bdev_rbd_unregister_cluster_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_unregister_cluster, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_rbd_unregister_cluster_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_unregister_cluster, bdev_rbd_unregister_cluster_fields) };

static int handle_bdev_rbd_unregister_cluster(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_unregister_cluster(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_unregister_cluster = {
	.name = "bdev_rbd_unregister_cluster",
	.params = &bdev_rbd_unregister_cluster_shape,
	.handle = handle_bdev_rbd_unregister_cluster,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_cluster, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_rbd_get_clusters_info_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_get_clusters_info, name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_rbd_get_clusters_info_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_get_clusters_info, bdev_rbd_get_clusters_info_fields) };

static int handle_bdev_rbd_get_clusters_info(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_get_clusters_info(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_get_clusters_info = {
	.name = "bdev_rbd_get_clusters_info",
	.params = &bdev_rbd_get_clusters_info_shape,
	.handle = handle_bdev_rbd_get_clusters_info,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_rbd_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, pool_name, WEFT_RPC_STRING), .max = 255, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, rbd_name, WEFT_RPC_STRING), .max = 255, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, block_size, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, cluster_name, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, user_id, WEFT_RPC_STRING), .max = 255 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, config, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, timeout_sec, WEFT_RPC_UINT), .min = 1, .max = 3600, .default_number = 20, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, image_id, WEFT_RPC_STRING), .max = 127 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_create, read_only, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
};
static const struct weft_rpc_shape bdev_rbd_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_create, bdev_rbd_create_fields) };

static int handle_bdev_rbd_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_create = {
	.name = "bdev_rbd_create",
	.aliases = (const char *const[]){ "construct_rbd_bdev", NULL },
	.params = &bdev_rbd_create_shape,
	.handle = handle_bdev_rbd_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { &weft_kind_cluster, "{cluster_name}", WEFT_USES }, { 0 } }, .deleted_by = &weft_method_bdev_rbd_delete, .is_remote = true },
};

static const struct weft_rpc_field bdev_rbd_get_gateways_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_get_gateways, name, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape bdev_rbd_get_gateways_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_get_gateways, bdev_rbd_get_gateways_fields) };

static int handle_bdev_rbd_get_gateways(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_get_gateways(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_get_gateways = {
	.name = "bdev_rbd_get_gateways",
	.params = &bdev_rbd_get_gateways_shape,
	.handle = handle_bdev_rbd_get_gateways,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field bdev_rbd_resize_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_resize, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_resize, new_size, WEFT_RPC_UINT), .max = 8796093022207, .required = true },
};
static const struct weft_rpc_shape bdev_rbd_resize_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_resize, bdev_rbd_resize_fields) };

static int handle_bdev_rbd_resize(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_resize(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_resize = {
	.name = "bdev_rbd_resize",
	.params = &bdev_rbd_resize_shape,
	.handle = handle_bdev_rbd_resize,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_rbd_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_rbd_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_rbd_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_rbd_delete, bdev_rbd_delete_fields) };

static int handle_bdev_rbd_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_rbd_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_rbd_delete = {
	.name = "bdev_rbd_delete",
	.aliases = (const char *const[]){ "delete_rbd_bdev", NULL },
	.params = &bdev_rbd_delete_shape,
	.handle = handle_bdev_rbd_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS } },
};

static const struct weft_rpc_field bdev_delay_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, base_bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, avg_read_latency, WEFT_RPC_UINT), .max = 86400000000, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, p99_read_latency, WEFT_RPC_UINT), .max = 86400000000, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, avg_write_latency, WEFT_RPC_UINT), .max = 86400000000, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_create, p99_write_latency, WEFT_RPC_UINT), .max = 86400000000, .required = true },
};
static const struct weft_rpc_shape bdev_delay_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_delay_create, bdev_delay_create_fields) };

static int handle_bdev_delay_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_delay_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_delay_create = {
	.name = "bdev_delay_create",
	.params = &bdev_delay_create_shape,
	.handle = handle_bdev_delay_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{base_bdev_name}", WEFT_CLAIMS }, { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_delay_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_delay_update_latency_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_update_latency, delay_bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_update_latency, latency_type, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "avg_read", WEFT_DELAY_AVG_READ }, { "p99_read", WEFT_DELAY_P99_READ }, { "avg_write", WEFT_DELAY_AVG_WRITE }, { "p99_write", WEFT_DELAY_P99_WRITE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_update_latency, latency_us, WEFT_RPC_UINT), .max = 86400000000, .required = true },
};
static const struct weft_rpc_shape bdev_delay_update_latency_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_delay_update_latency, bdev_delay_update_latency_fields) };

static int handle_bdev_delay_update_latency(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_delay_update_latency(call, params);
}

const struct weft_rpc_method weft_method_bdev_delay_update_latency = {
	.name = "bdev_delay_update_latency",
	.params = &bdev_delay_update_latency_shape,
	.handle = handle_bdev_delay_update_latency,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENODEV, -32602, "The requested bdev does not exist." }, { -EINVAL, -32600, "The requested bdev is not a delay bdev." }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev, "{delay_bdev_name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_delay_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_delay_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_delay_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_delay_delete, bdev_delay_delete_fields) };

static int handle_bdev_delay_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_delay_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_delay_delete = {
	.name = "bdev_delay_delete",
	.params = &bdev_delay_delete_shape,
	.handle = handle_bdev_delay_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_error_create_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_create, base_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_create, uuid, WEFT_RPC_UUID) },
};
static const struct weft_rpc_shape bdev_error_create_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_error_create, bdev_error_create_fields) };

static int handle_bdev_error_create(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_error_create(call, params);
}

const struct weft_rpc_method weft_method_bdev_error_create = {
	.name = "bdev_error_create",
	.aliases = (const char *const[]){ "construct_error_bdev", NULL },
	.params = &bdev_error_create_shape,
	.handle = handle_bdev_error_create,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_bdev, "EE_{base_name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{base_name}", WEFT_CLAIMS }, { &weft_kind_bdev_uuid, "{uuid}", WEFT_CLAIMS }, { 0 } }, .deleted_by = &weft_method_bdev_error_delete, .runs_dry = true },
};

static const struct weft_rpc_field bdev_error_inject_error_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, io_type, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "clear", 0 }, { "read", 1 << WEFT_BDEV_READ }, { "write", 1 << WEFT_BDEV_WRITE }, { "unmap", 1 << WEFT_BDEV_UNMAP }, { "flush", 1 << WEFT_BDEV_FLUSH }, { "all", WEFT_FAULT_OPS }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, error_type, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "failure", WEFT_FAULT_FAILURE }, { "nvme_failure", WEFT_FAULT_NVME_FAILURE }, { "pending", WEFT_FAULT_PENDING }, { "corrupt_data", WEFT_FAULT_CORRUPT_DATA }, { "nomem", WEFT_FAULT_NOMEM }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, nvme_sct, WEFT_RPC_UINT), .max = 7 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, nvme_sc, WEFT_RPC_UINT), .max = 255 },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, num, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 1, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, queue_depth, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, corrupt_offset, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_inject_error, corrupt_value, WEFT_RPC_UINT), .max = UINT8_MAX },
};
static const struct weft_rpc_shape bdev_error_inject_error_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_error_inject_error, bdev_error_inject_error_fields) };

static int handle_bdev_error_inject_error(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_error_inject_error(call, params);
}

const struct weft_rpc_method weft_method_bdev_error_inject_error = {
	.name = "bdev_error_inject_error",
	.aliases = (const char *const[]){ "bdev_inject_error", NULL },
	.params = &bdev_error_inject_error_shape,
	.handle = handle_bdev_error_inject_error,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{name}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_error_resume_pending_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_resume_pending, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_error_resume_pending_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_error_resume_pending, bdev_error_resume_pending_fields) };

static int handle_bdev_error_resume_pending(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_error_resume_pending(call, params);
}

const struct weft_rpc_method weft_method_bdev_error_resume_pending = {
	.name = "bdev_error_resume_pending",
	.params = &bdev_error_resume_pending_shape,
	.handle = handle_bdev_error_resume_pending,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{name}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_error_delete_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_error_delete, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape bdev_error_delete_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_error_delete, bdev_error_delete_fields) };

static int handle_bdev_error_delete(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_error_delete(call, params);
}

const struct weft_rpc_method weft_method_bdev_error_delete = {
	.name = "bdev_error_delete",
	.aliases = (const char *const[]){ "delete_error_bdev", NULL },
	.params = &bdev_error_delete_shape,
	.handle = handle_bdev_error_delete,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_bdev, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_create_transport_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, trtype, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_queue_depth, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 128, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_io_qpairs_per_ctrlr, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 127, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_qpairs_per_ctrlr, WEFT_RPC_UINT), .min = 2, .max = UINT16_MAX, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, in_capsule_data_size, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4096, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_io_size, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 1048576, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_aq_depth, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 128, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, ack_timeout, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, kas, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 100, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, min_kato, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 10000, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, masked_oncs, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "nvmcmps", WEFT_ONCS_COMPARE }, { "nvmdsmsv", WEFT_ONCS_DATASET_MANAGEMENT }, { "nvmwzsv", WEFT_ONCS_WRITE_ZEROES }, { "reservs", WEFT_ONCS_RESERVATIONS }, { "nvmcpys", WEFT_ONCS_COPY }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, masked_fuses, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "fcws", 1 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, c2h_success, WEFT_RPC_BOOL), .default_number = 1, .has_default = true, .scope = "TCP" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, sock_priority, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 0, .has_default = true, .scope = "TCP" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, no_srq, WEFT_RPC_BOOL), .default_number = 0, .has_default = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, max_srq_depth, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4096, .has_default = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, num_cqe, WEFT_RPC_INT), .default_number = (uint64_t)4096, .has_default = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, acceptor_backlog, WEFT_RPC_INT), .default_number = (uint64_t)100, .has_default = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, no_wr_batching, WEFT_RPC_BOOL), .default_number = 0, .has_default = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, data_wr_pool_size, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4095, .has_default = true, .ignored = true, .scope = "RDMA" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, dif_insert_or_strip, WEFT_RPC_BOOL), .default_number = 0, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, iobuf_small_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4294967295, .has_default = true, .ignored = true, .aliases = (const char *const[]){ "buf_cache_size", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, iobuf_large_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 4294967295, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, zcopy, WEFT_RPC_BOOL), .default_number = 0, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, abort_timeout_sec, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 1, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, disable_command_passthru, WEFT_RPC_BOOL), .default_number = 0, .has_default = true, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, acceptor_poll_rate, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, control_msg_num, WEFT_RPC_UINT), .max = UINT16_MAX, .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, io_unit_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, num_shared_buffers, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, disable_mappable_bar0, WEFT_RPC_BOOL), .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, disable_adaptive_irq, WEFT_RPC_BOOL), .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, disable_shadow_doorbells, WEFT_RPC_BOOL), .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_transport, go_client, WEFT_RPC_BOOL), .ignored = true, .unsaved = true },
};
static const struct weft_rpc_shape nvmf_create_transport_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_create_transport, nvmf_create_transport_fields) };

static int handle_nvmf_create_transport(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_create_transport(call, params);
}

const struct weft_rpc_method weft_method_nvmf_create_transport = {
	.name = "nvmf_create_transport",
	.params = &nvmf_create_transport_shape,
	.handle = handle_nvmf_create_transport,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -EPROTOTYPE, -32602, "Invalid transport type '{trtype}'" }, { -EEXIST, -32603, "Transport type '{trtype}' already exists" }, { 0, -32603, "Transport type '{trtype}' create failed" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_transport, "{trtype~}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_get_transports_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_transports, trtype, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_transports, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_get_transports_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_get_transports, nvmf_get_transports_fields) };

static int handle_nvmf_get_transports(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_transports(call, params);
}

const struct weft_rpc_method weft_method_nvmf_get_transports = {
	.name = "nvmf_get_transports",
	.aliases = (const char *const[]){ "get_nvmf_transports", NULL },
	.params = &nvmf_get_transports_shape,
	.handle = handle_nvmf_get_transports,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -19, "No such device" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_create_subsystem_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, nqn, WEFT_RPC_STRING), .max = 4095, .required = true, .new_nqn = true, .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to create subsystem {nqn}" } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, serial_number, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, model_number, WEFT_RPC_STRING), .max = 4095, .default_text = "SPDK bdev Controller" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, allow_any_host, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, max_namespaces, WEFT_RPC_UINT), .max = UINT32_MAX, .default_number = 1024, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, min_cntlid, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 1, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, max_cntlid, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 65519, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, dmrsl, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, wzsl, WEFT_RPC_UINT), .max = UINT8_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, max_discard_size_kib, WEFT_RPC_UINT), .max = 2147483647 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, max_write_zeroes_size_kib, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, ana_reporting, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, free_form_nqns, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, firmware_revision, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, nvme_version, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "1.0", 0x10000 }, { "1.1", 0x10100 }, { "1.2", 0x10200 }, { "1.2.1", 0x10201 }, { "1.3", 0x10300 }, { "1.4", 0x10400 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, ieee_oui, WEFT_RPC_UINT), .max = 16777215 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, vendor_id, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, subsystem_vendor_id, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, max_io_qpairs_per_ctrlr, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, passthrough, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, enable_nssr, WEFT_RPC_BOOL), .unsupported = "NVM subsystem reset" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, admin_label, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_create_subsystem, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_create_subsystem_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_create_subsystem, nvmf_create_subsystem_fields) };

static int handle_nvmf_create_subsystem(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_create_subsystem(call, params);
}

const struct weft_rpc_method weft_method_nvmf_create_subsystem = {
	.name = "nvmf_create_subsystem",
	.aliases = (const char *const[]){ "nvmf_subsystem_create", NULL },
	.params = &nvmf_create_subsystem_shape,
	.handle = handle_nvmf_create_subsystem,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -EINVAL, -32602, "Invalid parameters" }, { -ERANGE, -32602, "Invalid cntlid range [{min_cntlid}-{max_cntlid}]" }, { 0, -32603, "Unable to create subsystem {nqn}" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_delete_subsystem_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_delete_subsystem, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_delete_subsystem, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_delete_subsystem_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_delete_subsystem, nvmf_delete_subsystem_fields) };

static int handle_nvmf_delete_subsystem(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_delete_subsystem(call, params);
}

const struct weft_rpc_method weft_method_nvmf_delete_subsystem = {
	.name = "nvmf_delete_subsystem",
	.aliases = (const char *const[]){ "delete_nvmf_subsystem", NULL },
	.params = &nvmf_delete_subsystem_shape,
	.handle = handle_nvmf_delete_subsystem,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_get_subsystems_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_subsystems, nqn, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_subsystems, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_get_subsystems_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_get_subsystems, nvmf_get_subsystems_fields) };

static int handle_nvmf_get_subsystems(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_subsystems(call, params);
}

const struct weft_rpc_method weft_method_nvmf_get_subsystems = {
	.name = "nvmf_get_subsystems",
	.aliases = (const char *const[]){ "get_nvmf_subsystems", NULL },
	.params = &nvmf_get_subsystems_shape,
	.handle = handle_nvmf_get_subsystems,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -19, "No such device" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_subsystem_add_ns_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_ns, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_ns, namespace, WEFT_RPC_OBJECT), .required = true, .shape = &namespace_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_ns, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_add_ns_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_add_ns, nvmf_subsystem_add_ns_fields) };

static int handle_nvmf_subsystem_add_ns(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_add_ns(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_add_ns = {
	.name = "nvmf_subsystem_add_ns",
	.params = &nvmf_subsystem_add_ns_shape,
	.handle = handle_nvmf_subsystem_add_ns,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_namespace, "{nqn} {namespace.nsid}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, { &weft_kind_bdev, "{namespace.bdev_name}", WEFT_CLAIMS }, { &weft_kind_namespace_uuid, "{nqn} {namespace.uuid}", WEFT_CLAIMS }, { &weft_kind_namespace_nguid, "{nqn} {namespace.nguid}", WEFT_CLAIMS }, { &weft_kind_namespace_eui64, "{nqn} {namespace.eui64}", WEFT_CLAIMS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_remove_ns_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_ns, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_ns, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_ns, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_remove_ns_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_remove_ns, nvmf_subsystem_remove_ns_fields) };

static int handle_nvmf_subsystem_remove_ns(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_remove_ns(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_remove_ns = {
	.name = "nvmf_subsystem_remove_ns",
	.params = &nvmf_subsystem_remove_ns_shape,
	.handle = handle_nvmf_subsystem_remove_ns,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_namespace, "{nqn} {nsid}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_add_listener_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, listen_address, WEFT_RPC_OBJECT), .required = true, .shape = &address_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, secure_channel, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, ana_state, WEFT_RPC_ENUM), .choices = (const struct weft_rpc_choice[]){ { "optimized", WEFT_NVME_ANA_OPTIMIZED }, { "non_optimized", WEFT_NVME_ANA_NON_OPTIMIZED }, { "inaccessible", WEFT_NVME_ANA_INACCESSIBLE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, sock_impl, WEFT_RPC_ENUM), .unsaved = true, .choices = (const struct weft_rpc_choice[]){ { "posix", WEFT_SOCK_POSIX }, { "uring", WEFT_SOCK_URING }, { "ssl", WEFT_SOCK_SSL }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, numa_id, WEFT_RPC_INT), .default_number = (uint64_t)-1, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, discovery_scope, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, port_id, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, treq, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "not_required", WEFT_NVMF_TREQ_SECURITY_NOT_REQUIRED }, { "disable_sqflow", WEFT_NVMF_TREQ_NO_FLOW_CONTROL }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, discovery_nqn, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_listener, go_client, WEFT_RPC_BOOL), .ignored = true, .unsaved = true },
};
static const struct weft_rpc_shape nvmf_subsystem_add_listener_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_add_listener, nvmf_subsystem_add_listener_fields) };

static int handle_nvmf_subsystem_add_listener(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_add_listener(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_add_listener = {
	.name = "nvmf_subsystem_add_listener",
	.params = &nvmf_subsystem_add_listener_shape,
	.handle = handle_nvmf_subsystem_add_listener,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -EPERM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_listener, "{nqn} {listen_address}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, { &weft_kind_transport, "{listen_address.trtype~}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_remove_listener_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, listen_address, WEFT_RPC_OBJECT), .required = true, .shape = &address_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, secure_channel, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, ana_state, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, sock_impl, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_listener, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_remove_listener_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_remove_listener, nvmf_subsystem_remove_listener_fields) };

static int handle_nvmf_subsystem_remove_listener(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_remove_listener(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_remove_listener = {
	.name = "nvmf_subsystem_remove_listener",
	.params = &nvmf_subsystem_remove_listener_shape,
	.handle = handle_nvmf_subsystem_remove_listener,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_listener, "{nqn} {listen_address}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_get_listeners_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_listeners, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_listeners, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_get_listeners_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_get_listeners, nvmf_subsystem_get_listeners_fields) };

static int handle_nvmf_subsystem_get_listeners(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_get_listeners(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_get_listeners = {
	.name = "nvmf_subsystem_get_listeners",
	.params = &nvmf_subsystem_get_listeners_shape,
	.handle = handle_nvmf_subsystem_get_listeners,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_set_discovery_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_discovery, disabled, WEFT_RPC_BOOL), .default_number = 0, .has_default = true },
};
static const struct weft_rpc_shape nvmf_set_discovery_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_set_discovery, nvmf_set_discovery_fields) };

static int handle_nvmf_set_discovery(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_set_discovery(call, params);
}

const struct weft_rpc_method weft_method_nvmf_set_discovery = {
	.name = "nvmf_set_discovery",
	.params = &nvmf_set_discovery_shape,
	.handle = handle_nvmf_set_discovery,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_discovery, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_get_stats_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_stats, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_get_stats_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_get_stats, nvmf_get_stats_fields) };

static int handle_nvmf_get_stats(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_stats(call, params);
}

const struct weft_rpc_method weft_method_nvmf_get_stats = {
	.name = "nvmf_get_stats",
	.params = &nvmf_get_stats_shape,
	.handle = handle_nvmf_get_stats,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_set_config_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, discovery_filters, WEFT_RPC_FLAGS), .aliases = (const char *const[]){ "discovery_filter", NULL }, .choices = (const struct weft_rpc_choice[]){ { "match_any", 0 }, { "transport", WEFT_DISCOVERY_MATCH_TRANSPORT }, { "address", WEFT_DISCOVERY_MATCH_ADDRESS }, { "svcid", WEFT_DISCOVERY_MATCH_PORT }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, dup_host_policy, WEFT_RPC_ENUM), .default_number = 0, .has_default = true, .unsaved = true, .choices = (const struct weft_rpc_choice[]){ { "allow", 0 }, { "restrict_per_listener", 1 }, { NULL, 0 } }, .unsupported = "limiting a host to one controller for each listener" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, admin_cmd_passthru, WEFT_RPC_OBJECT), .shape = &admin_passthru_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, passthru_identify_ctrlr, WEFT_RPC_BOOL), .unsupported = "command passthrough" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, acceptor_poll_rate, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, conn_sched, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, poll_groups_mask, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, dhchap_digests, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "sha256", 1 }, { "sha384", 2 }, { "sha512", 4 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_config, dhchap_dhgroups, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "null", 1 }, { "ffdhe2048", 2 }, { "ffdhe3072", 4 }, { "ffdhe4096", 8 }, { "ffdhe6144", 16 }, { "ffdhe8192", 32 }, { NULL, 0 } } },
};
static const struct weft_rpc_shape nvmf_set_config_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_set_config, nvmf_set_config_fields) };

static int handle_nvmf_set_config(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_set_config(call, params);
}

const struct weft_rpc_method weft_method_nvmf_set_config = {
	.name = "nvmf_set_config",
	.aliases = (const char *const[]){ "set_nvmf_target_config", NULL },
	.params = &nvmf_set_config_shape,
	.handle = handle_nvmf_set_config,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_nvmf_settings, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_set_max_subsystems_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_max_subsystems, max_subsystems, WEFT_RPC_UINT), .max = 65536, .required = true },
};
static const struct weft_rpc_shape nvmf_set_max_subsystems_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_set_max_subsystems, nvmf_set_max_subsystems_fields) };

static int handle_nvmf_set_max_subsystems(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_set_max_subsystems(call, params);
}

const struct weft_rpc_method weft_method_nvmf_set_max_subsystems = {
	.name = "nvmf_set_max_subsystems",
	.aliases = (const char *const[]){ "set_nvmf_target_max_subsystems", NULL },
	.params = &nvmf_set_max_subsystems_shape,
	.handle = handle_nvmf_set_max_subsystems,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_nvmf_settings, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_set_crdt_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_crdt, crdt1, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_crdt, crdt2, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 0, .has_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_set_crdt, crdt3, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 0, .has_default = true },
};
static const struct weft_rpc_shape nvmf_set_crdt_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_set_crdt, nvmf_set_crdt_fields) };

static int handle_nvmf_set_crdt(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_set_crdt(call, params);
}

const struct weft_rpc_method weft_method_nvmf_set_crdt = {
	.name = "nvmf_set_crdt",
	.params = &nvmf_set_crdt_shape,
	.handle = handle_nvmf_set_crdt,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_nvmf_settings, "", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_add_host_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, host, WEFT_RPC_STRING), .max = 4095, .required = true, .new_nqn = true, .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Internal error" } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, previous_psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, previous_dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, previous_dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_add_host, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_add_host_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_add_host, nvmf_subsystem_add_host_fields) };

static int handle_nvmf_subsystem_add_host(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_add_host(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_add_host = {
	.name = "nvmf_subsystem_add_host",
	.params = &nvmf_subsystem_add_host_shape,
	.handle = handle_nvmf_subsystem_add_host,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -32602, "Invalid parameters" }, { 0, -32603, "Internal error" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_host, "{nqn} {host}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, { &weft_kind_key, "{psk}", WEFT_USES }, { &weft_kind_key, "{dhchap_key}", WEFT_USES }, { &weft_kind_key, "{dhchap_ctrlr_key}", WEFT_USES }, { &weft_kind_key, "{previous_psk}", WEFT_USES }, { &weft_kind_key, "{previous_dhchap_key}", WEFT_USES }, { &weft_kind_key, "{previous_dhchap_ctrlr_key}", WEFT_USES }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_set_keys_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, host, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, previous_psk, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, previous_dhchap_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, previous_dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_keys, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_set_keys_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_set_keys, nvmf_subsystem_set_keys_fields) };

static int handle_nvmf_subsystem_set_keys(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_set_keys(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_set_keys = {
	.name = "nvmf_subsystem_set_keys",
	.params = &nvmf_subsystem_set_keys_shape,
	.handle = handle_nvmf_subsystem_set_keys,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_host, "{nqn} {host}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_remove_host_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, host, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, timeout_ms, WEFT_RPC_UINT), .max = UINT64_MAX, .default_number = 30000, .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, psk, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, dhchap_key, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, dhchap_ctrlr_key, WEFT_RPC_STRING), .max = 4095, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_remove_host, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_remove_host_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_remove_host, nvmf_subsystem_remove_host_fields) };

static int handle_nvmf_subsystem_remove_host(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_remove_host(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_remove_host = {
	.name = "nvmf_subsystem_remove_host",
	.params = &nvmf_subsystem_remove_host_shape,
	.handle = handle_nvmf_subsystem_remove_host,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, -32603, "Timeout reached during host removal" }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -32602, "Invalid parameters" }, { 0, -32603, "Internal error" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_host, "{nqn} {host}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_allow_any_host_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_allow_any_host, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_allow_any_host, allow_any_host, WEFT_RPC_BOOL), .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_allow_any_host, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_allow_any_host_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_allow_any_host, nvmf_subsystem_allow_any_host_fields) };

static int handle_nvmf_subsystem_allow_any_host(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_allow_any_host(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_allow_any_host = {
	.name = "nvmf_subsystem_allow_any_host",
	.params = &nvmf_subsystem_allow_any_host_shape,
	.handle = handle_nvmf_subsystem_allow_any_host,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_get_controllers_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_controllers, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_controllers, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_get_controllers_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_get_controllers, nvmf_subsystem_get_controllers_fields) };

static int handle_nvmf_subsystem_get_controllers(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_get_controllers(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_get_controllers = {
	.name = "nvmf_subsystem_get_controllers",
	.params = &nvmf_subsystem_get_controllers_shape,
	.handle = handle_nvmf_subsystem_get_controllers,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_subsystem_get_qpairs_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_qpairs, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_qpairs, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_get_qpairs_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_get_qpairs, nvmf_subsystem_get_qpairs_fields) };

static int handle_nvmf_subsystem_get_qpairs(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_get_qpairs(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_get_qpairs = {
	.name = "nvmf_subsystem_get_qpairs",
	.params = &nvmf_subsystem_get_qpairs_shape,
	.handle = handle_nvmf_subsystem_get_qpairs,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_subsystem_listener_set_ana_state_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, listen_address, WEFT_RPC_OBJECT), .shape = &address_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, ana_state, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "optimized", WEFT_NVME_ANA_OPTIMIZED }, { "non_optimized", WEFT_NVME_ANA_NON_OPTIMIZED }, { "inaccessible", WEFT_NVME_ANA_INACCESSIBLE }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, anagrpid, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, default_only, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, trtype, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, adrfam, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, traddr, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, trsvcid, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_listener_set_ana_state, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_listener_set_ana_state_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_listener_set_ana_state, nvmf_subsystem_listener_set_ana_state_fields) };

static int handle_nvmf_subsystem_listener_set_ana_state(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_listener_set_ana_state(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_listener_set_ana_state = {
	.name = "nvmf_subsystem_listener_set_ana_state",
	.params = &nvmf_subsystem_listener_set_ana_state_shape,
	.handle = handle_nvmf_subsystem_listener_set_ana_state,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENODEV, -32602, "Unable to find subsystem with NQN {nqn}" }, { -EDOM, -32603, "error setting ANA state: -22" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_listener, "{nqn} {listen_address}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_set_ns_ana_group_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_ns_ana_group, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_ns_ana_group, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_ns_ana_group, anagrpid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_ns_ana_group, transit_anagrpid, WEFT_RPC_UINT), .max = UINT32_MAX, .unsupported = "moving a namespace by way of a third group" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_ns_ana_group, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_set_ns_ana_group_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_set_ns_ana_group, nvmf_subsystem_set_ns_ana_group_fields) };

static int handle_nvmf_subsystem_set_ns_ana_group(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_set_ns_ana_group(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_set_ns_ana_group = {
	.name = "nvmf_subsystem_set_ns_ana_group",
	.params = &nvmf_subsystem_set_ns_ana_group_shape,
	.handle = handle_nvmf_subsystem_set_ns_ana_group,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_namespace, "{nqn} {nsid}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_discovery_add_referral_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, address, WEFT_RPC_OBJECT), .required = true, .shape = &address_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, secure_channel, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, subnqn, WEFT_RPC_STRING), .max = 4095, .default_text = "nqn.2014-08.org.nvmexpress.discovery", .new_nqn = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, discovery_scope, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, port_id, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, treq, WEFT_RPC_FLAGS), .choices = (const struct weft_rpc_choice[]){ { "not_required", WEFT_NVMF_TREQ_SECURITY_NOT_REQUIRED }, { "disable_sqflow", WEFT_NVMF_TREQ_NO_FLOW_CONTROL }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_add_referral, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_discovery_add_referral_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_discovery_add_referral, nvmf_discovery_add_referral_fields) };

static int handle_nvmf_discovery_add_referral(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_discovery_add_referral(call, params);
}

const struct weft_rpc_method weft_method_nvmf_discovery_add_referral = {
	.name = "nvmf_discovery_add_referral",
	.params = &nvmf_discovery_add_referral_shape,
	.handle = handle_nvmf_discovery_add_referral,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_referral, "{subnqn} {address} {discovery_scope?}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_discovery_remove_referral_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, address, WEFT_RPC_OBJECT), .required = true, .shape = &address_shape },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, subnqn, WEFT_RPC_STRING), .max = 4095, .default_text = "nqn.2014-08.org.nvmexpress.discovery" },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, secure_channel, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, discovery_scope, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, port_id, WEFT_RPC_UINT), .max = UINT16_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_remove_referral, treq, WEFT_RPC_FLAGS), .ignored = true, .choices = (const struct weft_rpc_choice[]){ { "not_required", WEFT_NVMF_TREQ_SECURITY_NOT_REQUIRED }, { "disable_sqflow", WEFT_NVMF_TREQ_NO_FLOW_CONTROL }, { NULL, 0 } } },
};
static const struct weft_rpc_shape nvmf_discovery_remove_referral_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_discovery_remove_referral, nvmf_discovery_remove_referral_fields) };

static int handle_nvmf_discovery_remove_referral(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_discovery_remove_referral(call, params);
}

const struct weft_rpc_method weft_method_nvmf_discovery_remove_referral = {
	.name = "nvmf_discovery_remove_referral",
	.params = &nvmf_discovery_remove_referral_shape,
	.handle = handle_nvmf_discovery_remove_referral,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -ENOENT, -32603, "Unable to remove a referral." }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_referral, "{subnqn} {address} {discovery_scope?}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_discovery_get_referrals_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_discovery_get_referrals, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_discovery_get_referrals_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_discovery_get_referrals, nvmf_discovery_get_referrals_fields) };

static int handle_nvmf_discovery_get_referrals(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_discovery_get_referrals(call, params);
}

const struct weft_rpc_method weft_method_nvmf_discovery_get_referrals = {
	.name = "nvmf_discovery_get_referrals",
	.params = &nvmf_discovery_get_referrals_shape,
	.handle = handle_nvmf_discovery_get_referrals,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_ns_add_host_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_add_host, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_add_host, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_add_host, host, WEFT_RPC_STRING), .max = 4095, .required = true, .new_nqn = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_add_host, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_ns_add_host_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_ns_add_host, nvmf_ns_add_host_fields) };

static int handle_nvmf_ns_add_host(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_ns_add_host(call, params);
}

const struct weft_rpc_method weft_method_nvmf_ns_add_host = {
	.name = "nvmf_ns_add_host",
	.params = &nvmf_ns_add_host_shape,
	.handle = handle_nvmf_ns_add_host,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_namespace_host, "{nqn} {nsid} {host}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_namespace, "{nqn} {nsid}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_ns_remove_host_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_host, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_host, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_host, host, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_host, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_ns_remove_host_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_ns_remove_host, nvmf_ns_remove_host_fields) };

static int handle_nvmf_ns_remove_host(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_ns_remove_host(call, params);
}

const struct weft_rpc_method weft_method_nvmf_ns_remove_host = {
	.name = "nvmf_ns_remove_host",
	.params = &nvmf_ns_remove_host_shape,
	.handle = handle_nvmf_ns_remove_host,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_namespace_host, "{nqn} {nsid} {host}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field bdev_set_qos_limit_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_qos_limit, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_qos_limit, rw_ios_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_qos_limit, rw_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_qos_limit, r_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_bdev_set_qos_limit, w_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
};
static const struct weft_rpc_shape bdev_set_qos_limit_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_set_qos_limit, bdev_set_qos_limit_fields) };

static int handle_bdev_set_qos_limit(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_set_qos_limit(call, params);
}

const struct weft_rpc_method weft_method_bdev_set_qos_limit = {
	.name = "bdev_set_qos_limit",
	.aliases = (const char *const[]){ "set_bdev_qos_limit", NULL },
	.params = &bdev_set_qos_limit_shape,
	.handle = handle_bdev_set_qos_limit,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { -EINVAL, -22, "No rate limits specified" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_bdev_limit, "{name}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_bdev, "{name}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_subsystem_set_host_qos_limit_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, host, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, rw_ios_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, rw_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, r_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, w_mbytes_per_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_set_host_qos_limit, tgt_name, WEFT_RPC_STRING), .max = 4095, .default_text = "nvmf_tgt", .unsaved = true, .unsupported = "more than one target", .refusal = &(const struct weft_rpc_refusal){ 0, -32603, "Unable to find target {tgt_name}" } },
};
static const struct weft_rpc_shape nvmf_subsystem_set_host_qos_limit_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_set_host_qos_limit, nvmf_subsystem_set_host_qos_limit_fields) };

static int handle_nvmf_subsystem_set_host_qos_limit(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_set_host_qos_limit(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_set_host_qos_limit = {
	.name = "nvmf_subsystem_set_host_qos_limit",
	.params = &nvmf_subsystem_set_host_qos_limit_shape,
	.handle = handle_nvmf_subsystem_set_host_qos_limit,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ETIMEDOUT, 0, NULL }, { -ENOMEM, -32603, "Internal error" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_host_limit, "{nqn} {host}", WEFT_NEEDS }, .links = (const struct weft_reference[]){ { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS }, { 0 } }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_get_reservations_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_get_reservations, nqn, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape nvmf_get_reservations_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_get_reservations, nvmf_get_reservations_fields) };

static int handle_nvmf_get_reservations(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_reservations(call, params);
}

const struct weft_rpc_method weft_method_nvmf_get_reservations = {
	.name = "nvmf_get_reservations",
	.params = &nvmf_get_reservations_shape,
	.handle = handle_nvmf_get_reservations,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_ns_clear_reservations_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_clear_reservations, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_clear_reservations, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_clear_reservations, timeout_ms, WEFT_RPC_UINT), .min = 1, .max = UINT32_MAX, .default_number = 30000, .has_default = true },
};
static const struct weft_rpc_shape nvmf_ns_clear_reservations_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_ns_clear_reservations, nvmf_ns_clear_reservations_fields) };

static int handle_nvmf_ns_clear_reservations(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_ns_clear_reservations(call, params);
}

const struct weft_rpc_method weft_method_nvmf_ns_clear_reservations = {
	.name = "nvmf_ns_clear_reservations",
	.params = &nvmf_ns_clear_reservations_shape,
	.handle = handle_nvmf_ns_clear_reservations,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field nvmf_ns_remove_registrant_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_registrant, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_registrant, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_registrant, host, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_registrant, hostid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_ns_remove_registrant, timeout_ms, WEFT_RPC_UINT), .min = 1, .max = UINT32_MAX, .default_number = 30000, .has_default = true },
};
static const struct weft_rpc_shape nvmf_ns_remove_registrant_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_ns_remove_registrant, nvmf_ns_remove_registrant_fields) };

static int handle_nvmf_ns_remove_registrant(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_ns_remove_registrant(call, params);
}

const struct weft_rpc_method weft_method_nvmf_ns_remove_registrant = {
	.name = "nvmf_ns_remove_registrant",
	.params = &nvmf_ns_remove_registrant_shape,
	.handle = handle_nvmf_ns_remove_registrant,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field nvmf_subsystem_move_ns_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_move_ns, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_move_ns, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_move_ns, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_move_ns, overwrite, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape nvmf_subsystem_move_ns_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_move_ns, nvmf_subsystem_move_ns_fields) };

static int handle_nvmf_subsystem_move_ns(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_move_ns(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_move_ns = {
	.name = "nvmf_subsystem_move_ns",
	.params = &nvmf_subsystem_move_ns_shape,
	.handle = handle_nvmf_subsystem_move_ns,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field nvmf_subsystem_cancel_move_ns_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_cancel_move_ns, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_cancel_move_ns, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_cancel_move_ns, timeout_ms, WEFT_RPC_UINT), .min = 1, .max = UINT32_MAX, .default_number = 30000, .has_default = true },
};
static const struct weft_rpc_shape nvmf_subsystem_cancel_move_ns_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_cancel_move_ns, nvmf_subsystem_cancel_move_ns_fields) };

static int handle_nvmf_subsystem_cancel_move_ns(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_cancel_move_ns(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_cancel_move_ns = {
	.name = "nvmf_subsystem_cancel_move_ns",
	.params = &nvmf_subsystem_cancel_move_ns_shape,
	.handle = handle_nvmf_subsystem_cancel_move_ns,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field nvmf_subsystem_get_moves_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_moves, nqn, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_get_moves, nsid, WEFT_RPC_UINT), .max = UINT32_MAX },
};
static const struct weft_rpc_shape nvmf_subsystem_get_moves_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_get_moves, nvmf_subsystem_get_moves_fields) };

static int handle_nvmf_subsystem_get_moves(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_get_moves(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_get_moves = {
	.name = "nvmf_subsystem_get_moves",
	.params = &nvmf_subsystem_get_moves_shape,
	.handle = handle_nvmf_subsystem_get_moves,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field nvmf_subsystem_grow_ns_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_grow_ns, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_subsystem_grow_ns, nsid, WEFT_RPC_UINT), .max = UINT32_MAX, .required = true },
};
static const struct weft_rpc_shape nvmf_subsystem_grow_ns_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_subsystem_grow_ns, nvmf_subsystem_grow_ns_fields) };

static int handle_nvmf_subsystem_grow_ns(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_subsystem_grow_ns(call, params);
}

const struct weft_rpc_method weft_method_nvmf_subsystem_grow_ns = {
	.name = "nvmf_subsystem_grow_ns",
	.params = &nvmf_subsystem_grow_ns_shape,
	.handle = handle_nvmf_subsystem_grow_ns,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_namespace, "{nqn} {nsid}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field nvmf_forget_move_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_nvmf_forget_move, bdev_name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape nvmf_forget_move_shape = { WEFT_RPC_SHAPE(struct weft_params_nvmf_forget_move, nvmf_forget_move_fields) };

static int handle_nvmf_forget_move(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_forget_move(call, params);
}

const struct weft_rpc_method weft_method_nvmf_forget_move = {
	.name = "nvmf_forget_move",
	.params = &nvmf_forget_move_shape,
	.handle = handle_nvmf_forget_move,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field keyring_file_add_key_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_keyring_file_add_key, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_keyring_file_add_key, path, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_keyring_file_add_key, removed, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_keyring_file_add_key, implied, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape keyring_file_add_key_shape = { WEFT_RPC_SHAPE(struct weft_params_keyring_file_add_key, keyring_file_add_key_fields) };

static int handle_keyring_file_add_key(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_keyring_file_add_key(call, params);
}

const struct weft_rpc_method weft_method_keyring_file_add_key = {
	.name = "keyring_file_add_key",
	.params = &keyring_file_add_key_shape,
	.handle = handle_keyring_file_add_key,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_key, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static const struct weft_rpc_field keyring_file_remove_key_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_keyring_file_remove_key, name, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape keyring_file_remove_key_shape = { WEFT_RPC_SHAPE(struct weft_params_keyring_file_remove_key, keyring_file_remove_key_fields) };

static int handle_keyring_file_remove_key(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_keyring_file_remove_key(call, params);
}

const struct weft_rpc_method weft_method_keyring_file_remove_key = {
	.name = "keyring_file_remove_key",
	.params = &keyring_file_remove_key_shape,
	.handle = handle_keyring_file_remove_key,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_key, "{name}", WEFT_NEEDS }, .runs_dry = true },
};

static int handle_keyring_get_keys(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_keyring_get_keys(call);
}

const struct weft_rpc_method weft_method_keyring_get_keys = {
	.name = "keyring_get_keys",
	.params = &no_params,
	.handle = handle_keyring_get_keys,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field sock_set_default_impl_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_sock_set_default_impl, impl_name, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "posix", WEFT_SOCK_POSIX }, { "uring", WEFT_SOCK_URING }, { NULL, 0 } } },
};
static const struct weft_rpc_shape sock_set_default_impl_shape = { WEFT_RPC_SHAPE(struct weft_params_sock_set_default_impl, sock_set_default_impl_fields) };

static int handle_sock_set_default_impl(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_sock_set_default_impl(call, params);
}

const struct weft_rpc_method weft_method_sock_set_default_impl = {
	.name = "sock_set_default_impl",
	.params = &sock_set_default_impl_shape,
	.handle = handle_sock_set_default_impl,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_sock_settings, "", WEFT_NEEDS } },
};

static int handle_sock_get_default_impl(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_sock_get_default_impl(call);
}

const struct weft_rpc_method weft_method_sock_get_default_impl = {
	.name = "sock_get_default_impl",
	.params = &no_params,
	.handle = handle_sock_get_default_impl,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field sock_impl_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, impl_name, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "posix", WEFT_SOCK_POSIX }, { "uring", WEFT_SOCK_URING }, { "ssl", WEFT_SOCK_SSL }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_zerocopy_send_server, WEFT_RPC_BOOL), .default_number = 1, .has_default = true, .aliases = (const char *const[]){ "enable_zerocopy_send", NULL } },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, zerocopy_threshold, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, recv_buf_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, send_buf_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_placement_id, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_recv_pipe, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_quickack, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_zerocopy_send_client, WEFT_RPC_BOOL), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, psk_key, WEFT_RPC_STRING), .max = 4095, .unsupported = "one key for all hosts (see keyring_file_add_key)" },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, psk_identity, WEFT_RPC_STRING), .max = 4095, .unsupported = "one key for all hosts (see keyring_file_add_key)" },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, tls_version, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_set_options, enable_ktls, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape sock_impl_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_sock_impl_set_options, sock_impl_set_options_fields) };

static int handle_sock_impl_set_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_sock_impl_set_options(call, params);
}

const struct weft_rpc_method weft_method_sock_impl_set_options = {
	.name = "sock_impl_set_options",
	.params = &sock_impl_set_options_shape,
	.handle = handle_sock_impl_set_options,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_sock_settings, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field sock_impl_get_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_sock_impl_get_options, impl_name, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "posix", WEFT_SOCK_POSIX }, { "uring", WEFT_SOCK_URING }, { "ssl", WEFT_SOCK_SSL }, { NULL, 0 } } },
};
static const struct weft_rpc_shape sock_impl_get_options_shape = { WEFT_RPC_SHAPE(struct weft_params_sock_impl_get_options, sock_impl_get_options_fields) };

static int handle_sock_impl_get_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_sock_impl_get_options(call, params);
}

const struct weft_rpc_method weft_method_sock_impl_get_options = {
	.name = "sock_impl_get_options",
	.params = &sock_impl_get_options_shape,
	.handle = handle_sock_impl_get_options,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field rpc_get_methods_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_rpc_get_methods, current, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_rpc_get_methods, include_aliases, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape rpc_get_methods_shape = { WEFT_RPC_SHAPE(struct weft_params_rpc_get_methods, rpc_get_methods_fields) };

static int handle_rpc_get_methods(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_rpc_get_methods(call, params);
}

const struct weft_rpc_method weft_method_rpc_get_methods = {
	.name = "rpc_get_methods",
	.aliases = (const char *const[]){ "get_rpc_methods", NULL },
	.params = &rpc_get_methods_shape,
	.handle = handle_rpc_get_methods,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_spdk_get_version(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_spdk_get_version(call);
}

const struct weft_rpc_method weft_method_spdk_get_version = {
	.name = "spdk_get_version",
	.aliases = (const char *const[]){ "get_spdk_version", NULL },
	.params = &no_params,
	.handle = handle_spdk_get_version,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field spdk_kill_instance_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_spdk_kill_instance, sig_name, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "SIGINT", SIGINT }, { "SIGTERM", SIGTERM }, { "SIGQUIT", SIGQUIT }, { "SIGHUP", SIGHUP }, { "SIGKILL", SIGKILL }, { "SIGUSR1", SIGUSR1 }, { NULL, 0 } } },
};
static const struct weft_rpc_shape spdk_kill_instance_shape = { WEFT_RPC_SHAPE(struct weft_params_spdk_kill_instance, spdk_kill_instance_fields) };

static int handle_spdk_kill_instance(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_spdk_kill_instance(call, params);
}

const struct weft_rpc_method weft_method_spdk_kill_instance = {
	.name = "spdk_kill_instance",
	.aliases = (const char *const[]){ "kill_instance", NULL },
	.params = &spdk_kill_instance_shape,
	.handle = handle_spdk_kill_instance,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static int handle_framework_start_init(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_start_init(call);
}

const struct weft_rpc_method weft_method_framework_start_init = {
	.name = "framework_start_init",
	.aliases = (const char *const[]){ "start_subsystem_init", NULL },
	.params = &no_params,
	.handle = handle_framework_start_init,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32603, "Internal error" }, { 0, -32603, "Internal error" } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static int handle_framework_wait_init(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_wait_init(call);
}

const struct weft_rpc_method weft_method_framework_wait_init = {
	.name = "framework_wait_init",
	.aliases = (const char *const[]){ "wait_subsystem_init", NULL },
	.params = &no_params,
	.handle = handle_framework_wait_init,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field framework_hand_over_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_hand_over, timeout_ms, WEFT_RPC_UINT), .min = 1, .max = UINT32_MAX, .default_number = 120000, .has_default = true },
};
static const struct weft_rpc_shape framework_hand_over_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_hand_over, framework_hand_over_fields) };

static int handle_framework_hand_over(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_hand_over(call, params);
}

const struct weft_rpc_method weft_method_framework_hand_over = {
	.name = "framework_hand_over",
	.params = &framework_hand_over_shape,
	.handle = handle_framework_hand_over,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_framework_get_subsystems(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_subsystems(call);
}

const struct weft_rpc_method weft_method_framework_get_subsystems = {
	.name = "framework_get_subsystems",
	.aliases = (const char *const[]){ "get_subsystems", NULL },
	.params = &no_params,
	.handle = handle_framework_get_subsystems,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field framework_get_config_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config, name, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config, with_batches, WEFT_RPC_BOOL), .ignored = true },
};
static const struct weft_rpc_shape framework_get_config_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_get_config, framework_get_config_fields) };

static int handle_framework_get_config(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_config(call, params);
}

const struct weft_rpc_method weft_method_framework_get_config = {
	.name = "framework_get_config",
	.aliases = (const char *const[]){ "get_subsystem_config", NULL },
	.params = &framework_get_config_shape,
	.handle = handle_framework_get_config,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { -ENOENT, -32602, "Subsystem '{name}' not found" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field framework_get_config_calls_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config_calls, data, WEFT_RPC_STRING), .max = 1048576 },
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config_calls, offset, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config_calls, name, WEFT_RPC_STRING), .max = 255, .default_text = "configuration" },
	{ WEFT_RPC_FIELD(struct weft_params_framework_get_config_calls, section, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape framework_get_config_calls_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_get_config_calls, framework_get_config_calls_fields) };

static int handle_framework_get_config_calls(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_config_calls(call, params);
}

const struct weft_rpc_method weft_method_framework_get_config_calls = {
	.name = "framework_get_config_calls",
	.params = &framework_get_config_calls_shape,
	.handle = handle_framework_get_config_calls,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field framework_apply_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_apply, dry_run, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape framework_apply_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_apply, framework_apply_fields) };

static int handle_framework_apply(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_apply(call, params);
}

const struct weft_rpc_method weft_method_framework_apply = {
	.name = "framework_apply",
	.params = &framework_apply_shape,
	.handle = handle_framework_apply,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { -ETIMEDOUT, -110, "Connection timed out" }, { -EBUSY, 0, NULL }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_applied_file, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field framework_reload_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_reload, dry_run, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape framework_reload_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_reload, framework_reload_fields) };

static int handle_framework_reload(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_reload(call, params);
}

const struct weft_rpc_method weft_method_framework_reload = {
	.name = "framework_reload",
	.params = &framework_reload_shape,
	.handle = handle_framework_reload,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { -ETIMEDOUT, 0, NULL }, { -EBUSY, 0, NULL }, { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.waits = true,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_applied_file, "", WEFT_NEEDS } },
};

static int handle_framework_get_reload_failure(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_reload_failure(call);
}

const struct weft_rpc_method weft_method_framework_get_reload_failure = {
	.name = "framework_get_reload_failure",
	.params = &no_params,
	.handle = handle_framework_get_reload_failure,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_framework_get_waiting(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_waiting(call);
}

const struct weft_rpc_method weft_method_framework_get_waiting = {
	.name = "framework_get_waiting",
	.params = &no_params,
	.handle = handle_framework_get_waiting,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field framework_delete_waiting_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_delete_waiting, object, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape framework_delete_waiting_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_delete_waiting, framework_delete_waiting_fields) };

static int handle_framework_delete_waiting(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_delete_waiting(call, params);
}

const struct weft_rpc_method weft_method_framework_delete_waiting = {
	.name = "framework_delete_waiting",
	.params = &framework_delete_waiting_shape,
	.handle = handle_framework_delete_waiting,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_REMOVES, .object = { &weft_kind_waiting, "{object}", WEFT_NEEDS } },
};

static int handle_framework_get_save_failure(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_save_failure(call);
}

const struct weft_rpc_method weft_method_framework_get_save_failure = {
	.name = "framework_get_save_failure",
	.params = &no_params,
	.handle = handle_framework_get_save_failure,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_framework_get_reactors(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_framework_get_reactors(call);
}

const struct weft_rpc_method weft_method_framework_get_reactors = {
	.name = "framework_get_reactors",
	.params = &no_params,
	.handle = handle_framework_get_reactors,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_thread_get_stats(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_thread_get_stats(call);
}

const struct weft_rpc_method weft_method_thread_get_stats = {
	.name = "thread_get_stats",
	.params = &no_params,
	.handle = handle_thread_get_stats,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field thread_set_cpumask_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_thread_set_cpumask, id, WEFT_RPC_UINT), .max = UINT64_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_thread_set_cpumask, cpumask, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape thread_set_cpumask_shape = { WEFT_RPC_SHAPE(struct weft_params_thread_set_cpumask, thread_set_cpumask_fields) };

static int handle_thread_set_cpumask(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_thread_set_cpumask(call, params);
}

const struct weft_rpc_method weft_method_thread_set_cpumask = {
	.name = "thread_set_cpumask",
	.params = &thread_set_cpumask_shape,
	.handle = handle_thread_set_cpumask,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { -EINVAL, -32602, "Invalid parameters" }, { -ENOENT, -32602, "Thread {id} does not exist" }, { 0, -32603, "Invalid cpumask {cpumask}" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static int handle_nvmf_get_traffic(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_traffic(call);
}

const struct weft_rpc_method weft_method_nvmf_get_traffic = {
	.name = "nvmf_get_traffic",
	.params = &no_params,
	.handle = handle_nvmf_get_traffic,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_bdev_get_file_space(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_bdev_get_file_space(call);
}

const struct weft_rpc_method weft_method_bdev_get_file_space = {
	.name = "bdev_get_file_space",
	.params = &no_params,
	.handle = handle_bdev_get_file_space,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_nvmf_get_qos_stats(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_qos_stats(call);
}

const struct weft_rpc_method weft_method_nvmf_get_qos_stats = {
	.name = "nvmf_get_qos_stats",
	.params = &no_params,
	.handle = handle_nvmf_get_qos_stats,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static int handle_nvmf_get_refusals(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_nvmf_get_refusals(call);
}

const struct weft_rpc_method weft_method_nvmf_get_refusals = {
	.name = "nvmf_get_refusals",
	.params = &no_params,
	.handle = handle_nvmf_get_refusals,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field log_set_print_level_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_log_set_print_level, level, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "ERROR", WEFT_LOG_ERROR }, { "WARNING", WEFT_LOG_WARNING }, { "NOTICE", WEFT_LOG_NOTICE }, { "INFO", WEFT_LOG_INFO }, { "DEBUG", WEFT_LOG_DEBUG }, { NULL, 0 } } },
};
static const struct weft_rpc_shape log_set_print_level_shape = { WEFT_RPC_SHAPE(struct weft_params_log_set_print_level, log_set_print_level_fields) };

static int handle_log_set_print_level(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_set_print_level(call, params);
}

const struct weft_rpc_method weft_method_log_set_print_level = {
	.name = "log_set_print_level",
	.aliases = (const char *const[]){ "set_log_print_level", NULL },
	.params = &log_set_print_level_shape,
	.handle = handle_log_set_print_level,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static int handle_log_get_print_level(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_get_print_level(call);
}

const struct weft_rpc_method weft_method_log_get_print_level = {
	.name = "log_get_print_level",
	.aliases = (const char *const[]){ "get_log_print_level", NULL },
	.params = &no_params,
	.handle = handle_log_get_print_level,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field log_set_level_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_log_set_level, level, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "ERROR", WEFT_LOG_ERROR }, { "WARNING", WEFT_LOG_WARNING }, { "NOTICE", WEFT_LOG_NOTICE }, { "INFO", WEFT_LOG_INFO }, { "DEBUG", WEFT_LOG_DEBUG }, { NULL, 0 } } },
};
static const struct weft_rpc_shape log_set_level_shape = { WEFT_RPC_SHAPE(struct weft_params_log_set_level, log_set_level_fields) };

static int handle_log_set_level(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_set_level(call, params);
}

const struct weft_rpc_method weft_method_log_set_level = {
	.name = "log_set_level",
	.aliases = (const char *const[]){ "set_log_level", NULL },
	.params = &log_set_level_shape,
	.handle = handle_log_set_level,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static int handle_log_get_level(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_get_level(call);
}

const struct weft_rpc_method weft_method_log_get_level = {
	.name = "log_get_level",
	.aliases = (const char *const[]){ "get_log_level", NULL },
	.params = &no_params,
	.handle = handle_log_get_level,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field log_set_flag_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_log_set_flag, flag, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape log_set_flag_shape = { WEFT_RPC_SHAPE(struct weft_params_log_set_flag, log_set_flag_fields) };

static int handle_log_set_flag(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_set_flag(call, params);
}

const struct weft_rpc_method weft_method_log_set_flag = {
	.name = "log_set_flag",
	.aliases = (const char *const[]){ "set_log_flag", NULL },
	.params = &log_set_flag_shape,
	.handle = handle_log_set_flag,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOENT, -32602, "invalid log flag" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT, .runs_dry = true },
};

static const struct weft_rpc_field log_clear_flag_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_log_clear_flag, flag, WEFT_RPC_STRING), .max = 4095, .required = true },
};
static const struct weft_rpc_shape log_clear_flag_shape = { WEFT_RPC_SHAPE(struct weft_params_log_clear_flag, log_clear_flag_fields) };

static int handle_log_clear_flag(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_clear_flag(call, params);
}

const struct weft_rpc_method weft_method_log_clear_flag = {
	.name = "log_clear_flag",
	.aliases = (const char *const[]){ "clear_log_flag", NULL },
	.params = &log_clear_flag_shape,
	.handle = handle_log_clear_flag,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { -ENOENT, -32602, "invalid log flag" }, { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT, .runs_dry = true },
};

static int handle_log_get_flags(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_log_get_flags(call);
}

const struct weft_rpc_method weft_method_log_get_flags = {
	.name = "log_get_flags",
	.aliases = (const char *const[]){ "get_log_flags", NULL },
	.params = &no_params,
	.handle = handle_log_get_flags,
	.bad_params = { 0, -32603, "spdk_json_decode_object failed" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_QUERIES },
};

static const struct weft_rpc_field set_nvmf_target_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, max_queue_depth, WEFT_RPC_UINT), .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, max_qpairs_per_ctrlr, WEFT_RPC_UINT), .min = 2, .max = UINT16_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, in_capsule_data_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, max_io_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, max_subsystems, WEFT_RPC_UINT), .max = 65536 },
	{ WEFT_RPC_FIELD(struct weft_params_set_nvmf_target_options, io_unit_size, WEFT_RPC_UINT), .max = UINT32_MAX, .ignored = true },
};
static const struct weft_rpc_shape set_nvmf_target_options_shape = { WEFT_RPC_SHAPE(struct weft_params_set_nvmf_target_options, set_nvmf_target_options_fields) };

static int handle_set_nvmf_target_options(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_set_nvmf_target_options(call, params);
}

const struct weft_rpc_method weft_method_set_nvmf_target_options = {
	.name = "set_nvmf_target_options",
	.params = &set_nvmf_target_options_shape,
	.handle = handle_set_nvmf_target_options,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_CHANGES, .object = { &weft_kind_nvmf_settings, "", WEFT_NEEDS } },
};

static const struct weft_rpc_field construct_nvmf_subsystem_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, nqn, WEFT_RPC_STRING), .max = 4095, .required = true },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, listen_addresses, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, hosts, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, namespaces, WEFT_RPC_ANY) },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, allow_any_host, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, serial_number, WEFT_RPC_STRING), .max = 4095 },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, max_namespaces, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, core, WEFT_RPC_INT), .ignored = true },
	{ WEFT_RPC_FIELD(struct weft_params_construct_nvmf_subsystem, mode, WEFT_RPC_STRING), .max = 4095, .ignored = true },
};
static const struct weft_rpc_shape construct_nvmf_subsystem_shape = { WEFT_RPC_SHAPE(struct weft_params_construct_nvmf_subsystem, construct_nvmf_subsystem_fields) };

static int handle_construct_nvmf_subsystem(struct weft_rpc_call *call, const void *params)
{
	return weft_handle_construct_nvmf_subsystem(call, params);
}

const struct weft_rpc_method weft_method_construct_nvmf_subsystem = {
	.name = "construct_nvmf_subsystem",
	.params = &construct_nvmf_subsystem_shape,
	.handle = handle_construct_nvmf_subsystem,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, -32602, "Invalid parameters" } },
	.phases = WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_CREATES, .object = { &weft_kind_subsystem, "{nqn}", WEFT_NEEDS } },
};

static const struct weft_rpc_field iobuf_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_iobuf_set_options, small_pool_count, WEFT_RPC_UINT), .min = 64, .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_iobuf_set_options, large_pool_count, WEFT_RPC_UINT), .min = 8, .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_iobuf_set_options, small_bufsize, WEFT_RPC_UINT), .min = 4096, .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_iobuf_set_options, large_bufsize, WEFT_RPC_UINT), .min = 8192, .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_iobuf_set_options, enable_numa, WEFT_RPC_BOOL) },
};
static const struct weft_rpc_shape iobuf_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_iobuf_set_options, iobuf_set_options_fields) };

const struct weft_rpc_method weft_method_iobuf_set_options = {
	.name = "iobuf_set_options",
	.params = &iobuf_set_options_shape,
	.bad_params = { 0, 0, NULL },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field accel_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_accel_set_options, small_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_accel_set_options, large_cache_size, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_accel_set_options, task_count, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_accel_set_options, sequence_count, WEFT_RPC_UINT), .max = UINT32_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_accel_set_options, buf_count, WEFT_RPC_UINT), .max = UINT32_MAX },
};
static const struct weft_rpc_shape accel_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_accel_set_options, accel_set_options_fields) };

const struct weft_rpc_method weft_method_accel_set_options = {
	.name = "accel_set_options",
	.params = &accel_set_options_shape,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field framework_set_scheduler_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, name, WEFT_RPC_ENUM), .required = true, .choices = (const struct weft_rpc_choice[]){ { "static", 0 }, { "dynamic", 1 }, { "gscheduler", 2 }, { NULL, 0 } } },
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, period, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, load_limit, WEFT_RPC_UINT), .max = UINT8_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, core_limit, WEFT_RPC_UINT), .max = UINT8_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, core_busy, WEFT_RPC_UINT), .max = UINT8_MAX },
	{ WEFT_RPC_FIELD(struct weft_params_framework_set_scheduler, mappings, WEFT_RPC_STRING), .max = 4095 },
};
static const struct weft_rpc_shape framework_set_scheduler_shape = { WEFT_RPC_SHAPE(struct weft_params_framework_set_scheduler, framework_set_scheduler_fields) };

const struct weft_rpc_method weft_method_framework_set_scheduler = {
	.name = "framework_set_scheduler",
	.params = &framework_set_scheduler_shape,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field keyring_linux_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_keyring_linux_set_options, enable, WEFT_RPC_BOOL), .unsupported = "the kernel's keyring" },
};
static const struct weft_rpc_shape keyring_linux_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_keyring_linux_set_options, keyring_linux_set_options_fields) };

const struct weft_rpc_method weft_method_keyring_linux_set_options = {
	.name = "keyring_linux_set_options",
	.params = &keyring_linux_set_options_shape,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

static const struct weft_rpc_field bdev_iscsi_set_options_fields[] = {
	{ WEFT_RPC_FIELD(struct weft_params_bdev_iscsi_set_options, timeout_sec, WEFT_RPC_UINT), .max = UINT64_MAX },
};
static const struct weft_rpc_shape bdev_iscsi_set_options_shape = { WEFT_RPC_SHAPE(struct weft_params_bdev_iscsi_set_options, bdev_iscsi_set_options_fields) };

const struct weft_rpc_method weft_method_bdev_iscsi_set_options = {
	.name = "bdev_iscsi_set_options",
	.params = &bdev_iscsi_set_options_shape,
	.bad_params = { 0, -32602, "Invalid parameters" },
	.refusals = (const struct weft_rpc_refusal[]){ { 0, 0, NULL } },
	.phases = WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME,
	.effect = &(const struct weft_effect){ .action = WEFT_TRANSIENT },
};

const struct weft_rpc_method *const weft_methods[] = {
	&weft_method_bdev_malloc_create,
	&weft_method_bdev_malloc_delete,
	&weft_method_bdev_null_create,
	&weft_method_bdev_null_resize,
	&weft_method_bdev_null_delete,
	&weft_method_bdev_aio_create,
	&weft_method_bdev_aio_rescan,
	&weft_method_bdev_aio_delete,
	&weft_method_bdev_uring_create,
	&weft_method_bdev_uring_rescan,
	&weft_method_bdev_uring_delete,
	&weft_method_bdev_accept_storage,
	&weft_method_bdev_get_bdevs,
	&weft_method_bdev_get_modules,
	&weft_method_bdev_test_read,
	&weft_method_bdev_get_iostat,
	&weft_method_bdev_reset_iostat,
	&weft_method_bdev_nvme_attach_controller,
	&weft_method_bdev_nvme_detach_controller,
	&weft_method_bdev_nvme_get_controllers,
	&weft_method_bdev_nvme_reset_controller,
	&weft_method_bdev_nvme_set_multipath_policy,
	&weft_method_bdev_nvme_set_preferred_path,
	&weft_method_bdev_nvme_get_io_paths,
	&weft_method_bdev_nvme_get_path_iostat,
	&weft_method_bdev_nvme_start_discovery,
	&weft_method_bdev_nvme_stop_discovery,
	&weft_method_bdev_nvme_get_discovery_info,
	&weft_method_bdev_nvme_set_keys,
	&weft_method_bdev_nvme_get_controller_health_info,
	&weft_method_bdev_nvme_set_options,
	&weft_method_bdev_nvme_set_hotplug,
	&weft_method_bdev_split_create,
	&weft_method_bdev_split_delete,
	&weft_method_bdev_passthru_create,
	&weft_method_bdev_passthru_delete,
	&weft_method_bdev_raid_create,
	&weft_method_bdev_raid_delete,
	&weft_method_bdev_raid_get_bdevs,
	&weft_method_bdev_raid_add_base_bdev,
	&weft_method_bdev_raid_remove_base_bdev,
	&weft_method_bdev_raid_start,
	&weft_method_bdev_raid_start_scrub,
	&weft_method_bdev_raid_stop_scrub,
	&weft_method_bdev_raid_wipe_superblock,
	&weft_method_bdev_raid_set_options,
	&weft_method_accel_crypto_key_create,
	&weft_method_accel_crypto_key_destroy,
	&weft_method_accel_crypto_keys_get,
	&weft_method_bdev_crypto_create,
	&weft_method_bdev_crypto_delete,
	&weft_method_bdev_lvol_create_lvstore,
	&weft_method_bdev_lvol_import_lvstore,
	&weft_method_bdev_lvol_wipe_lvstore,
	&weft_method_bdev_lvol_get_lvstores,
	&weft_method_bdev_lvol_rename_lvstore,
	&weft_method_bdev_lvol_grow_lvstore,
	&weft_method_bdev_lvol_delete_lvstore,
	&weft_method_bdev_lvol_create,
	&weft_method_bdev_lvol_get_lvols,
	&weft_method_bdev_lvol_snapshot,
	&weft_method_bdev_lvol_snapshot_group,
	&weft_method_bdev_lvol_clone,
	&weft_method_bdev_lvol_clone_bdev,
	&weft_method_bdev_lvol_rollback,
	&weft_method_bdev_lvol_get_changes,
	&weft_method_bdev_lvol_resize,
	&weft_method_bdev_lvol_rename,
	&weft_method_bdev_lvol_set_read_only,
	&weft_method_bdev_lvol_inflate,
	&weft_method_bdev_lvol_decouple_parent,
	&weft_method_bdev_lvol_set_parent,
	&weft_method_bdev_lvol_set_parent_bdev,
	&weft_method_bdev_lvol_delete,
	&weft_method_bdev_lvol_start_shallow_copy,
	&weft_method_bdev_lvol_check_shallow_copy,
	&weft_method_bdev_examine,
	&weft_method_bdev_skip_examine,
	&weft_method_bdev_set_options,
	&weft_method_bdev_wait_for_examine,
	&weft_method_bdev_lvol_read_stream,
	&weft_method_bdev_lvol_write_stream,
	&weft_method_bdev_rbd_register_cluster,
	&weft_method_bdev_rbd_unregister_cluster,
	&weft_method_bdev_rbd_get_clusters_info,
	&weft_method_bdev_rbd_create,
	&weft_method_bdev_rbd_get_gateways,
	&weft_method_bdev_rbd_resize,
	&weft_method_bdev_rbd_delete,
	&weft_method_bdev_delay_create,
	&weft_method_bdev_delay_update_latency,
	&weft_method_bdev_delay_delete,
	&weft_method_bdev_error_create,
	&weft_method_bdev_error_inject_error,
	&weft_method_bdev_error_resume_pending,
	&weft_method_bdev_error_delete,
	&weft_method_nvmf_create_transport,
	&weft_method_nvmf_get_transports,
	&weft_method_nvmf_create_subsystem,
	&weft_method_nvmf_delete_subsystem,
	&weft_method_nvmf_get_subsystems,
	&weft_method_nvmf_subsystem_add_ns,
	&weft_method_nvmf_subsystem_remove_ns,
	&weft_method_nvmf_subsystem_add_listener,
	&weft_method_nvmf_subsystem_remove_listener,
	&weft_method_nvmf_subsystem_get_listeners,
	&weft_method_nvmf_set_discovery,
	&weft_method_nvmf_get_stats,
	&weft_method_nvmf_set_config,
	&weft_method_nvmf_set_max_subsystems,
	&weft_method_nvmf_set_crdt,
	&weft_method_nvmf_subsystem_add_host,
	&weft_method_nvmf_subsystem_set_keys,
	&weft_method_nvmf_subsystem_remove_host,
	&weft_method_nvmf_subsystem_allow_any_host,
	&weft_method_nvmf_subsystem_get_controllers,
	&weft_method_nvmf_subsystem_get_qpairs,
	&weft_method_nvmf_subsystem_listener_set_ana_state,
	&weft_method_nvmf_subsystem_set_ns_ana_group,
	&weft_method_nvmf_discovery_add_referral,
	&weft_method_nvmf_discovery_remove_referral,
	&weft_method_nvmf_discovery_get_referrals,
	&weft_method_nvmf_ns_add_host,
	&weft_method_nvmf_ns_remove_host,
	&weft_method_bdev_set_qos_limit,
	&weft_method_nvmf_subsystem_set_host_qos_limit,
	&weft_method_nvmf_get_reservations,
	&weft_method_nvmf_ns_clear_reservations,
	&weft_method_nvmf_ns_remove_registrant,
	&weft_method_nvmf_subsystem_move_ns,
	&weft_method_nvmf_subsystem_cancel_move_ns,
	&weft_method_nvmf_subsystem_get_moves,
	&weft_method_nvmf_subsystem_grow_ns,
	&weft_method_nvmf_forget_move,
	&weft_method_keyring_file_add_key,
	&weft_method_keyring_file_remove_key,
	&weft_method_keyring_get_keys,
	&weft_method_sock_set_default_impl,
	&weft_method_sock_get_default_impl,
	&weft_method_sock_impl_set_options,
	&weft_method_sock_impl_get_options,
	&weft_method_rpc_get_methods,
	&weft_method_spdk_get_version,
	&weft_method_spdk_kill_instance,
	&weft_method_framework_start_init,
	&weft_method_framework_wait_init,
	&weft_method_framework_hand_over,
	&weft_method_framework_get_subsystems,
	&weft_method_framework_get_config,
	&weft_method_framework_get_config_calls,
	&weft_method_framework_apply,
	&weft_method_framework_reload,
	&weft_method_framework_get_reload_failure,
	&weft_method_framework_get_waiting,
	&weft_method_framework_delete_waiting,
	&weft_method_framework_get_save_failure,
	&weft_method_framework_get_reactors,
	&weft_method_thread_get_stats,
	&weft_method_thread_set_cpumask,
	&weft_method_nvmf_get_traffic,
	&weft_method_bdev_get_file_space,
	&weft_method_nvmf_get_qos_stats,
	&weft_method_nvmf_get_refusals,
	&weft_method_log_set_print_level,
	&weft_method_log_get_print_level,
	&weft_method_log_set_level,
	&weft_method_log_get_level,
	&weft_method_log_set_flag,
	&weft_method_log_clear_flag,
	&weft_method_log_get_flags,
	&weft_method_set_nvmf_target_options,
	&weft_method_construct_nvmf_subsystem,
	&weft_method_iobuf_set_options,
	&weft_method_accel_set_options,
	&weft_method_framework_set_scheduler,
	&weft_method_keyring_linux_set_options,
	&weft_method_bdev_iscsi_set_options,
	NULL,
};

const char *const *const weft_methods_skipped_in_files = (const char *const[]){ "bdev_enable_histogram", "bdev_nvme_cuse_register", NULL };
const char *const *const weft_other_sections = (const char *const[]){ "accel", "copy", "fsdev", "interface", "iobuf", "iscsi", "nbd", "net_framework", "scheduler", "scsi", "ublk", "vfio_user_target", "vhost", "vhost_blk", "vhost_scsi", "vmd", NULL };
