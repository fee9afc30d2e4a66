/* Generated from lib/mgmt/schema by scripts/generate_rpc.py. Do not edit. */
/* clang-format off */
#pragma once

#include "mgmt/schema/effect.h"
#include "weft/uuid.h"

enum { WEFT_KIND_COUNT = 37 };

extern const struct weft_kind weft_kind_sock_settings;
extern const struct weft_kind weft_kind_key;
extern const struct weft_kind weft_kind_crypto_key;
extern const struct weft_kind weft_kind_bdev_options;
extern const struct weft_kind weft_kind_raid_options;
extern const struct weft_kind weft_kind_cluster;
extern const struct weft_kind weft_kind_nvme_options;
extern const struct weft_kind weft_kind_path;
extern const struct weft_kind weft_kind_nvme_discovery;
extern const struct weft_kind weft_kind_hotplug;
extern const struct weft_kind weft_kind_bdev;
extern const struct weft_kind weft_kind_split;
extern const struct weft_kind weft_kind_examined;
extern const struct weft_kind weft_kind_bdev_limit;
extern const struct weft_kind weft_kind_bdev_policy;
extern const struct weft_kind weft_kind_nvmf_settings;
extern const struct weft_kind weft_kind_transport;
extern const struct weft_kind weft_kind_subsystem;
extern const struct weft_kind weft_kind_host;
extern const struct weft_kind weft_kind_host_limit;
extern const struct weft_kind weft_kind_namespace;
extern const struct weft_kind weft_kind_namespace_host;
extern const struct weft_kind weft_kind_referral;
extern const struct weft_kind weft_kind_listener;
extern const struct weft_kind weft_kind_discovery;
extern const struct weft_kind weft_kind_controller;
extern const struct weft_kind weft_kind_drive;
extern const struct weft_kind weft_kind_bdev_uuid;
extern const struct weft_kind weft_kind_namespace_uuid;
extern const struct weft_kind weft_kind_namespace_nguid;
extern const struct weft_kind weft_kind_namespace_eui64;
extern const struct weft_kind weft_kind_waiting;
extern const struct weft_kind weft_kind_storage;
extern const struct weft_kind weft_kind_volumes;
extern const struct weft_kind weft_kind_arrays;
extern const struct weft_kind weft_kind_applied_file;
extern const struct weft_kind weft_kind_call;

void weft_save_sock_settings(struct weft_buffer *out, const char *const *key);
void weft_save_key(struct weft_buffer *out, const char *const *key);
void weft_save_crypto_key(struct weft_buffer *out, const char *const *key);
void weft_save_bdev_options(struct weft_buffer *out, const char *const *key);
void weft_save_raid_options(struct weft_buffer *out, const char *const *key);
void weft_save_cluster(struct weft_buffer *out, const char *const *key);
void weft_save_nvme_options(struct weft_buffer *out, const char *const *key);
void weft_save_path(struct weft_buffer *out, const char *const *key);
void weft_save_nvme_discovery(struct weft_buffer *out, const char *const *key);
void weft_save_hotplug(struct weft_buffer *out, const char *const *key);
void weft_save_bdev(struct weft_buffer *out, const char *const *key);
void weft_save_split(struct weft_buffer *out, const char *const *key);
void weft_save_examined(struct weft_buffer *out, const char *const *key);
void weft_save_bdev_limit(struct weft_buffer *out, const char *const *key);
void weft_save_bdev_policy(struct weft_buffer *out, const char *const *key);
void weft_save_nvmf_settings(struct weft_buffer *out, const char *const *key);
void weft_save_transport(struct weft_buffer *out, const char *const *key);
void weft_save_subsystem(struct weft_buffer *out, const char *const *key);
void weft_save_host(struct weft_buffer *out, const char *const *key);
void weft_save_host_limit(struct weft_buffer *out, const char *const *key);
void weft_save_namespace(struct weft_buffer *out, const char *const *key);
void weft_save_namespace_host(struct weft_buffer *out, const char *const *key);
void weft_save_referral(struct weft_buffer *out, const char *const *key);
void weft_save_listener(struct weft_buffer *out, const char *const *key);
void weft_save_discovery(struct weft_buffer *out, const char *const *key);

/* In the order of loading, and ending with NULL. */
extern const struct weft_kind *const weft_kinds[];
extern const char *const weft_sections[];

struct weft_params_address {
	const char *trtype;
	const char *adrfam;
	const char *traddr;
	const char *trsvcid;
};

struct weft_params_namespace {
	uint32_t nsid;
	const char *bdev_name;
	uint8_t nguid[16];
	bool no_nguid;
	uint8_t eui64[8];
	struct weft_uuid uuid;
	uint32_t anagrpid;
	const char *ptpl_file;
	bool no_auto_visible;
	bool read_only;
	bool no_reservations;
	uint64_t num_blocks;
	uint32_t physical_block_size;
	uint32_t optimal_io_boundary;
	bool unmap_reads_zeroes;
	bool hide_metadata;
};

struct weft_params_admin_passthru {
	bool identify_ctrlr;
	bool identify_uuid_list;
	bool get_log_page;
	bool get_set_features;
	bool sanitize;
	bool security_send_recv;
	bool fw_update;
	bool nvme_mi;
	bool vendor_specific;
};

struct weft_params_multipath {
	uint32_t policy;
	uint32_t selector;
	uint32_t min_io;
};

struct weft_params_bdev_malloc_create {
	const char *name;
	uint64_t num_blocks;
	uint32_t block_size;
	uint32_t physical_block_size;
	struct weft_uuid uuid;
	uint32_t optimal_io_boundary;
	int32_t numa_id;
	uint32_t md_size;
	bool md_interleave;
	int32_t dif_type;
	bool dif_is_head_of_md;
	uint32_t dif_pi_format;
};

struct weft_params_bdev_malloc_delete {
	const char *name;
};

struct weft_params_bdev_null_create {
	const char *name;
	uint64_t num_blocks;
	uint32_t block_size;
	uint32_t physical_block_size;
	struct weft_uuid uuid;
	uint32_t md_size;
	int32_t dif_type;
	bool dif_is_head_of_md;
	uint32_t dif_pi_format;
	uint32_t preferred_write_alignment;
	uint32_t preferred_write_granularity;
	uint32_t optimal_write_size;
	uint32_t preferred_unmap_alignment;
	uint32_t preferred_unmap_granularity;
};

struct weft_params_bdev_null_resize {
	const char *name;
	uint64_t new_size;
};

struct weft_params_bdev_null_delete {
	const char *name;
};

struct weft_params_bdev_aio_create {
	const char *filename;
	const char *name;
	uint32_t block_size;
	struct weft_uuid uuid;
	bool readonly;
	bool fallocate;
	bool nowait;
	uint32_t space;
	bool multipath;
	bool workers_only;
};

struct weft_params_bdev_aio_rescan {
	const char *name;
};

struct weft_params_bdev_aio_delete {
	const char *name;
};

struct weft_params_bdev_uring_create {
	const char *filename;
	const char *name;
	uint32_t block_size;
	struct weft_uuid uuid;
	bool fallocate;
	uint32_t space;
	bool multipath;
	bool workers_only;
};

struct weft_params_bdev_uring_rescan {
	const char *name;
};

struct weft_params_bdev_uring_delete {
	const char *name;
};

struct weft_params_bdev_accept_storage {
	const char *name;
};

struct weft_params_bdev_get_bdevs {
	const char *name;
	uint64_t timeout;
};

struct weft_params_bdev_test_read {
	const char *name;
};

struct weft_params_bdev_get_iostat {
	struct weft_rpc_strings names;
	bool per_channel;
	uint32_t reset_mode;
};

struct weft_params_bdev_reset_iostat {
	const char *name;
	uint32_t mode;
};

struct weft_params_bdev_nvme_attach_controller {
	const char *name;
	const char *trtype;
	const char *traddr;
	const char *adrfam;
	const char *trsvcid;
	const char *subnqn;
	const char *hostnqn;
	const char *hostaddr;
	const char *hostsvcid;
	bool hdgst;
	bool ddgst;
	uint32_t multipath;
	struct weft_params_multipath multipath_opts;
	int32_t ctrlr_loss_timeout_sec;
	uint32_t reconnect_delay_sec;
	uint32_t fast_io_fail_timeout_sec;
	uint64_t fabrics_connect_timeout_us;
	uint32_t num_io_queues;
	const char *priority;
	uint32_t max_bdevs;
	bool allow_unrecognized_csi;
	bool disable_sq_flow_control;
	bool prchk_reftag;
	bool prchk_guard;
	const char *psk;
	const char *dhchap_key;
	const char *dhchap_ctrlr_key;
};

struct weft_params_bdev_nvme_detach_controller {
	const char *name;
	const char *trtype;
	const char *traddr;
	const char *adrfam;
	const char *trsvcid;
	const char *subnqn;
	const char *hostaddr;
	const char *hostsvcid;
};

struct weft_params_bdev_nvme_get_controllers {
	const char *name;
};

struct weft_params_bdev_nvme_reset_controller {
	const char *name;
	uint16_t cntlid;
};

struct weft_params_bdev_nvme_set_multipath_policy {
	const char *name;
	uint32_t policy;
	uint32_t selector;
	uint32_t rr_min_io;
};

struct weft_params_bdev_nvme_set_preferred_path {
	const char *name;
	uint16_t cntlid;
};

struct weft_params_bdev_nvme_get_io_paths {
	const char *name;
};

struct weft_params_bdev_nvme_get_path_iostat {
	const char *name;
};

struct weft_params_bdev_nvme_start_discovery {
	const char *name;
	const char *trtype;
	const char *traddr;
	const char *adrfam;
	const char *trsvcid;
	const char *hostnqn;
	bool wait_for_attach;
	uint64_t attach_timeout_ms;
	int32_t ctrlr_loss_timeout_sec;
	uint32_t reconnect_delay_sec;
	uint32_t fast_io_fail_timeout_sec;
	struct weft_rpc_strings controllers;
	struct weft_rpc_strings subnqns;
};

struct weft_params_bdev_nvme_stop_discovery {
	const char *name;
};

struct weft_params_bdev_nvme_set_keys {
	const char *name;
	const char *psk;
	const char *dhchap_key;
	const char *dhchap_ctrlr_key;
};

struct weft_params_bdev_nvme_get_controller_health_info {
	const char *name;
};

struct weft_params_bdev_nvme_set_options {
	uint32_t action_on_timeout;
	uint64_t timeout_us;
	uint64_t pci_timeout_us;
	uint64_t timeout_admin_us;
	uint32_t keep_alive_timeout_ms;
	uint32_t io_queue_requests;
	int32_t bdev_retry_count;
	int32_t ctrlr_loss_timeout_sec;
	uint32_t reconnect_delay_sec;
	uint32_t fast_io_fail_timeout_sec;
	bool disable_auto_failback;
	struct weft_params_multipath multipath_opts;
	uint32_t tcp_connect_timeout_ms;
	uint32_t rdma_srq_size;
	uint32_t arbitration_burst;
	uint32_t low_priority_weight;
	uint32_t medium_priority_weight;
	uint32_t high_priority_weight;
	uint64_t nvme_adminq_poll_period_us;
	uint64_t nvme_ioq_poll_period_us;
	bool delay_cmd_submit;
	uint32_t transport_retry_count;
	uint8_t transport_ack_timeout;
	bool generate_uuids;
	uint8_t transport_tos;
	bool nvme_error_stat;
	bool io_path_stat;
	bool allow_accel_sequence;
	uint32_t rdma_max_cq_size;
	uint16_t rdma_cm_event_timeout_ms;
	uint32_t dhchap_digests;
	uint32_t dhchap_dhgroups;
	bool rdma_umr_per_io;
	bool enable_flush;
};

struct weft_params_bdev_nvme_set_hotplug {
	bool enable;
	uint64_t period_us;
};

struct weft_params_bdev_split_create {
	const char *base_bdev;
	uint32_t split_count;
	uint64_t split_size_mb;
	uint64_t split_size_blocks;
};

struct weft_params_bdev_split_delete {
	const char *base_bdev;
};

struct weft_params_bdev_passthru_create {
	const char *base_bdev_name;
	const char *name;
	struct weft_uuid uuid;
};

struct weft_params_bdev_passthru_delete {
	const char *name;
};

struct weft_params_bdev_raid_create {
	const char *name;
	uint32_t raid_level;
	struct weft_rpc_strings base_bdevs;
	uint32_t strip_size_kb;
	struct weft_uuid uuid;
	const struct cJSON *data_sizes;
	bool superblock;
	bool assemble;
	bool configuring;
};

struct weft_params_bdev_raid_delete {
	const char *name;
	bool clear_sb;
};

struct weft_params_bdev_raid_get_bdevs {
	uint32_t category;
};

struct weft_params_bdev_raid_add_base_bdev {
	const char *raid_bdev;
	const char *base_bdev;
};

struct weft_params_bdev_raid_remove_base_bdev {
	const char *name;
};

struct weft_params_bdev_raid_start {
	const char *name;
	const char *base_bdev;
};

struct weft_params_bdev_raid_start_scrub {
	const char *name;
	bool repair;
};

struct weft_params_bdev_raid_stop_scrub {
	const char *name;
};

struct weft_params_bdev_raid_wipe_superblock {
	const char *name;
};

struct weft_params_bdev_raid_set_options {
	uint32_t process_window_size_kb;
	uint32_t process_max_bandwidth_mb_sec;
	uint32_t base_timeout_ms;
};

struct weft_params_accel_crypto_key_create {
	const char *name;
	const char *cipher;
	const char *key;
	const char *key2;
	const char *keyring_key;
	const char *tweak_mode;
	uint32_t tweak_layout;
	bool withheld;
	bool implied;
};

struct weft_params_accel_crypto_key_destroy {
	const char *key_name;
};

struct weft_params_accel_crypto_keys_get {
	const char *key_name;
};

struct weft_params_bdev_crypto_create {
	const char *base_bdev_name;
	const char *name;
	const char *key_name;
	const char *key;
	const char *key2;
	const char *cipher;
	const char *crypto_pmd;
};

struct weft_params_bdev_crypto_delete {
	const char *name;
};

struct weft_params_bdev_lvol_create_lvstore {
	const char *bdev_name;
	const char *lvs_name;
	uint32_t cluster_sz;
	uint32_t clear_method;
	uint32_t num_md_pages_per_cluster_ratio;
	uint32_t md_page_size;
};

struct weft_params_bdev_lvol_import_lvstore {
	const char *bdev_name;
	bool dry_run;
};

struct weft_params_bdev_lvol_wipe_lvstore {
	const char *bdev_name;
};

struct weft_params_bdev_lvol_get_lvstores {
	const char *uuid;
	const char *lvs_name;
};

struct weft_params_bdev_lvol_rename_lvstore {
	const char *old_name;
	const char *new_name;
};

struct weft_params_bdev_lvol_grow_lvstore {
	const char *uuid;
	const char *lvs_name;
};

struct weft_params_bdev_lvol_delete_lvstore {
	const char *uuid;
	const char *lvs_name;
};

struct weft_params_bdev_lvol_create {
	const char *lvol_name;
	uint64_t size_in_mib;
	uint64_t size;
	const char *uuid;
	const char *lvs_name;
	bool thin_provision;
	uint32_t clear_method;
};

struct weft_params_bdev_lvol_get_lvols {
	const char *lvs_uuid;
	const char *lvs_name;
};

struct weft_params_bdev_lvol_snapshot {
	const char *lvol_name;
	const char *snapshot_name;
};

struct weft_params_bdev_lvol_snapshot_group {
	struct weft_rpc_strings lvol_names;
	struct weft_rpc_strings snapshot_names;
};

struct weft_params_bdev_lvol_clone {
	const char *snapshot_name;
	const char *clone_name;
};

struct weft_params_bdev_lvol_clone_bdev {
	const char *bdev;
	const char *lvs_name;
	const char *clone_name;
};

struct weft_params_bdev_lvol_rollback {
	const char *lvol_name;
	const char *snapshot_name;
};

struct weft_params_bdev_lvol_get_changes {
	const char *name;
	const char *since;
	uint64_t offset;
	uint32_t limit;
};

struct weft_params_bdev_lvol_resize {
	const char *name;
	uint64_t size_in_mib;
	uint64_t size;
};

struct weft_params_bdev_lvol_rename {
	const char *old_name;
	const char *new_name;
};

struct weft_params_bdev_lvol_set_read_only {
	const char *name;
};

struct weft_params_bdev_lvol_inflate {
	const char *name;
};

struct weft_params_bdev_lvol_decouple_parent {
	const char *name;
};

struct weft_params_bdev_lvol_set_parent {
	const char *lvol_name;
	const char *parent_name;
};

struct weft_params_bdev_lvol_set_parent_bdev {
	const char *lvol_name;
	const char *parent_name;
};

struct weft_params_bdev_lvol_delete {
	const char *name;
};

struct weft_params_bdev_lvol_start_shallow_copy {
	const char *src_lvol_name;
	const char *dst_bdev_name;
};

struct weft_params_bdev_lvol_check_shallow_copy {
	uint32_t operation_id;
};

struct weft_params_bdev_examine {
	const char *name;
};

struct weft_params_bdev_skip_examine {
	const char *name;
};

struct weft_params_bdev_set_options {
	bool bdev_auto_examine;
	uint32_t bdev_io_pool_size;
	uint32_t bdev_io_cache_size;
	uint32_t small_buf_pool_size;
	uint32_t large_buf_pool_size;
	uint32_t iobuf_small_cache_size;
	uint32_t iobuf_large_cache_size;
};

struct weft_params_bdev_lvol_read_stream {
	const char *name;
};

struct weft_params_bdev_lvol_write_stream {
	const char *name;
};

struct weft_params_bdev_rbd_register_cluster {
	const char *name;
	const char *user_id;
	const struct cJSON *config_param;
	const char *config_file;
	const char *key_file;
	const char *core_mask;
	uint32_t timeout_sec;
};

struct weft_params_bdev_rbd_unregister_cluster {
	const char *name;
};

struct weft_params_bdev_rbd_get_clusters_info {
	const char *name;
};

struct weft_params_bdev_rbd_create {
	const char *name;
	const char *pool_name;
	const char *rbd_name;
	uint32_t block_size;
	const char *cluster_name;
	const char *user_id;
	const struct cJSON *config;
	uint32_t timeout_sec;
	struct weft_uuid uuid;
	const char *image_id;
	bool read_only;
};

struct weft_params_bdev_rbd_get_gateways {
	const char *name;
};

struct weft_params_bdev_rbd_resize {
	const char *name;
	uint64_t new_size;
};

struct weft_params_bdev_rbd_delete {
	const char *name;
};

struct weft_params_bdev_delay_create {
	const char *name;
	const char *base_bdev_name;
	struct weft_uuid uuid;
	uint64_t avg_read_latency;
	uint64_t p99_read_latency;
	uint64_t avg_write_latency;
	uint64_t p99_write_latency;
};

struct weft_params_bdev_delay_update_latency {
	const char *delay_bdev_name;
	uint32_t latency_type;
	uint64_t latency_us;
};

struct weft_params_bdev_delay_delete {
	const char *name;
};

struct weft_params_bdev_error_create {
	const char *base_name;
	struct weft_uuid uuid;
};

struct weft_params_bdev_error_inject_error {
	const char *name;
	uint32_t io_type;
	uint32_t error_type;
	uint32_t nvme_sct;
	uint32_t nvme_sc;
	uint32_t num;
	uint64_t queue_depth;
	uint64_t corrupt_offset;
	uint8_t corrupt_value;
};

struct weft_params_bdev_error_resume_pending {
	const char *name;
};

struct weft_params_bdev_error_delete {
	const char *name;
};

struct weft_params_nvmf_create_transport {
	const char *trtype;
	uint16_t max_queue_depth;
	uint16_t max_io_qpairs_per_ctrlr;
	uint16_t max_qpairs_per_ctrlr;
	uint32_t in_capsule_data_size;
	uint32_t max_io_size;
	uint32_t max_aq_depth;
	uint32_t ack_timeout;
	uint16_t kas;
	uint32_t min_kato;
	uint32_t masked_oncs;
	uint32_t masked_fuses;
	bool c2h_success;
	uint32_t sock_priority;
	bool no_srq;
	uint32_t max_srq_depth;
	int32_t num_cqe;
	int32_t acceptor_backlog;
	bool no_wr_batching;
	uint32_t data_wr_pool_size;
	bool dif_insert_or_strip;
	const char *tgt_name;
	uint32_t iobuf_small_cache_size;
	uint32_t iobuf_large_cache_size;
	bool zcopy;
	uint32_t abort_timeout_sec;
	bool disable_command_passthru;
	uint32_t acceptor_poll_rate;
	uint16_t control_msg_num;
	uint32_t io_unit_size;
	uint32_t num_shared_buffers;
	bool disable_mappable_bar0;
	bool disable_adaptive_irq;
	bool disable_shadow_doorbells;
	bool go_client;
};

struct weft_params_nvmf_get_transports {
	const char *trtype;
	const char *tgt_name;
};

struct weft_params_nvmf_create_subsystem {
	const char *nqn;
	const char *serial_number;
	const char *model_number;
	bool allow_any_host;
	uint32_t max_namespaces;
	uint16_t min_cntlid;
	uint16_t max_cntlid;
	uint32_t dmrsl;
	uint8_t wzsl;
	uint64_t max_discard_size_kib;
	uint64_t max_write_zeroes_size_kib;
	bool ana_reporting;
	bool free_form_nqns;
	const char *firmware_revision;
	uint32_t nvme_version;
	uint32_t ieee_oui;
	uint16_t vendor_id;
	uint16_t subsystem_vendor_id;
	uint16_t max_io_qpairs_per_ctrlr;
	bool passthrough;
	bool enable_nssr;
	const char *admin_label;
	const char *tgt_name;
};

struct weft_params_nvmf_delete_subsystem {
	const char *nqn;
	const char *tgt_name;
};

struct weft_params_nvmf_get_subsystems {
	const char *nqn;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_add_ns {
	const char *nqn;
	struct weft_params_namespace namespace;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_remove_ns {
	const char *nqn;
	uint32_t nsid;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_add_listener {
	const char *nqn;
	struct weft_params_address listen_address;
	bool secure_channel;
	uint32_t ana_state;
	uint32_t sock_impl;
	int32_t numa_id;
	const char *discovery_scope;
	uint16_t port_id;
	uint32_t treq;
	const char *discovery_nqn;
	const char *tgt_name;
	bool go_client;
};

struct weft_params_nvmf_subsystem_remove_listener {
	const char *nqn;
	struct weft_params_address listen_address;
	bool secure_channel;
	const char *ana_state;
	const char *sock_impl;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_get_listeners {
	const char *nqn;
	const char *tgt_name;
};

struct weft_params_nvmf_set_discovery {
	bool disabled;
};

struct weft_params_nvmf_get_stats {
	const char *tgt_name;
};

struct weft_params_nvmf_set_config {
	uint32_t discovery_filters;
	uint32_t dup_host_policy;
	struct weft_params_admin_passthru admin_cmd_passthru;
	bool passthru_identify_ctrlr;
	uint32_t acceptor_poll_rate;
	const char *conn_sched;
	const char *poll_groups_mask;
	uint32_t dhchap_digests;
	uint32_t dhchap_dhgroups;
};

struct weft_params_nvmf_set_max_subsystems {
	uint32_t max_subsystems;
};

struct weft_params_nvmf_set_crdt {
	uint16_t crdt1;
	uint16_t crdt2;
	uint16_t crdt3;
};

struct weft_params_nvmf_subsystem_add_host {
	const char *nqn;
	const char *host;
	const char *psk;
	const char *dhchap_key;
	const char *dhchap_ctrlr_key;
	const char *previous_psk;
	const char *previous_dhchap_key;
	const char *previous_dhchap_ctrlr_key;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_set_keys {
	const char *nqn;
	const char *host;
	const char *psk;
	const char *dhchap_key;
	const char *dhchap_ctrlr_key;
	const char *previous_psk;
	const char *previous_dhchap_key;
	const char *previous_dhchap_ctrlr_key;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_remove_host {
	const char *nqn;
	const char *host;
	uint64_t timeout_ms;
	const char *psk;
	const char *dhchap_key;
	const char *dhchap_ctrlr_key;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_allow_any_host {
	const char *nqn;
	bool allow_any_host;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_get_controllers {
	const char *nqn;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_get_qpairs {
	const char *nqn;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_listener_set_ana_state {
	const char *nqn;
	struct weft_params_address listen_address;
	uint32_t ana_state;
	uint32_t anagrpid;
	bool default_only;
	const char *trtype;
	const char *adrfam;
	const char *traddr;
	const char *trsvcid;
	const char *tgt_name;
};

struct weft_params_nvmf_subsystem_set_ns_ana_group {
	const char *nqn;
	uint32_t nsid;
	uint32_t anagrpid;
	uint32_t transit_anagrpid;
	const char *tgt_name;
};

struct weft_params_nvmf_discovery_add_referral {
	struct weft_params_address address;
	bool secure_channel;
	const char *subnqn;
	const char *discovery_scope;
	uint16_t port_id;
	uint32_t treq;
	const char *tgt_name;
};

struct weft_params_nvmf_discovery_remove_referral {
	struct weft_params_address address;
	const char *subnqn;
	const char *tgt_name;
	bool secure_channel;
	const char *discovery_scope;
	uint16_t port_id;
	uint32_t treq;
};

struct weft_params_nvmf_discovery_get_referrals {
	const char *tgt_name;
};

struct weft_params_nvmf_ns_add_host {
	const char *nqn;
	uint32_t nsid;
	const char *host;
	const char *tgt_name;
};

struct weft_params_nvmf_ns_remove_host {
	const char *nqn;
	uint32_t nsid;
	const char *host;
	const char *tgt_name;
};

struct weft_params_bdev_set_qos_limit {
	const char *name;
	uint64_t rw_ios_per_sec;
	uint64_t rw_mbytes_per_sec;
	uint64_t r_mbytes_per_sec;
	uint64_t w_mbytes_per_sec;
};

struct weft_params_nvmf_subsystem_set_host_qos_limit {
	const char *nqn;
	const char *host;
	uint64_t rw_ios_per_sec;
	uint64_t rw_mbytes_per_sec;
	uint64_t r_mbytes_per_sec;
	uint64_t w_mbytes_per_sec;
	const char *tgt_name;
};

struct weft_params_nvmf_get_reservations {
	const char *nqn;
};

struct weft_params_nvmf_ns_clear_reservations {
	const char *nqn;
	uint32_t nsid;
	uint32_t timeout_ms;
};

struct weft_params_nvmf_ns_remove_registrant {
	const char *nqn;
	uint32_t nsid;
	const char *host;
	struct weft_uuid hostid;
	uint32_t timeout_ms;
};

struct weft_params_nvmf_subsystem_move_ns {
	const char *nqn;
	uint32_t nsid;
	const char *bdev_name;
	bool overwrite;
};

struct weft_params_nvmf_subsystem_cancel_move_ns {
	const char *nqn;
	uint32_t nsid;
	uint32_t timeout_ms;
};

struct weft_params_nvmf_subsystem_get_moves {
	const char *nqn;
	uint32_t nsid;
};

struct weft_params_nvmf_subsystem_grow_ns {
	const char *nqn;
	uint32_t nsid;
};

struct weft_params_nvmf_forget_move {
	const char *bdev_name;
};

struct weft_params_keyring_file_add_key {
	const char *name;
	const char *path;
	bool removed;
	bool implied;
};

struct weft_params_keyring_file_remove_key {
	const char *name;
};

struct weft_params_sock_set_default_impl {
	uint32_t impl_name;
};

struct weft_params_sock_impl_set_options {
	uint32_t impl_name;
	bool enable_zerocopy_send_server;
	uint32_t zerocopy_threshold;
	uint32_t recv_buf_size;
	uint32_t send_buf_size;
	uint32_t enable_placement_id;
	bool enable_recv_pipe;
	bool enable_quickack;
	bool enable_zerocopy_send_client;
	const char *psk_key;
	const char *psk_identity;
	uint32_t tls_version;
	bool enable_ktls;
};

struct weft_params_sock_impl_get_options {
	uint32_t impl_name;
};

struct weft_params_rpc_get_methods {
	bool current;
	bool include_aliases;
};

struct weft_params_spdk_kill_instance {
	uint32_t sig_name;
};

struct weft_params_framework_hand_over {
	uint32_t timeout_ms;
};

struct weft_params_framework_get_config {
	const char *name;
	bool with_batches;
};

struct weft_params_framework_get_config_calls {
	const char *data;
	uint64_t offset;
	const char *name;
	bool section;
};

struct weft_params_framework_apply {
	bool dry_run;
};

struct weft_params_framework_reload {
	bool dry_run;
};

struct weft_params_framework_delete_waiting {
	const char *object;
};

struct weft_params_thread_set_cpumask {
	uint64_t id;
	const char *cpumask;
};

struct weft_params_log_set_print_level {
	uint32_t level;
};

struct weft_params_log_set_level {
	uint32_t level;
};

struct weft_params_log_set_flag {
	const char *flag;
};

struct weft_params_log_clear_flag {
	const char *flag;
};

struct weft_params_set_nvmf_target_options {
	uint16_t max_queue_depth;
	uint16_t max_qpairs_per_ctrlr;
	uint32_t in_capsule_data_size;
	uint32_t max_io_size;
	uint32_t max_subsystems;
	uint32_t io_unit_size;
};

struct weft_params_construct_nvmf_subsystem {
	const char *nqn;
	const struct cJSON *listen_addresses;
	const struct cJSON *hosts;
	const struct cJSON *namespaces;
	bool allow_any_host;
	const char *serial_number;
	uint32_t max_namespaces;
	int32_t core;
	const char *mode;
};

struct weft_params_iobuf_set_options {
	uint64_t small_pool_count;
	uint64_t large_pool_count;
	uint32_t small_bufsize;
	uint32_t large_bufsize;
	bool enable_numa;
};

struct weft_params_accel_set_options {
	uint32_t small_cache_size;
	uint32_t large_cache_size;
	uint32_t task_count;
	uint32_t sequence_count;
	uint32_t buf_count;
};

struct weft_params_framework_set_scheduler {
	uint32_t name;
	uint64_t period;
	uint8_t load_limit;
	uint8_t core_limit;
	uint8_t core_busy;
	const char *mappings;
};

struct weft_params_keyring_linux_set_options {
	bool enable;
};

struct weft_params_bdev_iscsi_set_options {
	uint64_t timeout_sec;
};

int weft_handle_bdev_malloc_create(struct weft_rpc_call *call, const struct weft_params_bdev_malloc_create *params);
int weft_handle_bdev_malloc_delete(struct weft_rpc_call *call, const struct weft_params_bdev_malloc_delete *params);
int weft_handle_bdev_null_create(struct weft_rpc_call *call, const struct weft_params_bdev_null_create *params);
int weft_handle_bdev_null_resize(struct weft_rpc_call *call, const struct weft_params_bdev_null_resize *params);
int weft_handle_bdev_null_delete(struct weft_rpc_call *call, const struct weft_params_bdev_null_delete *params);
int weft_handle_bdev_aio_create(struct weft_rpc_call *call, const struct weft_params_bdev_aio_create *params);
int weft_handle_bdev_aio_rescan(struct weft_rpc_call *call, const struct weft_params_bdev_aio_rescan *params);
int weft_handle_bdev_aio_delete(struct weft_rpc_call *call, const struct weft_params_bdev_aio_delete *params);
int weft_handle_bdev_uring_create(struct weft_rpc_call *call, const struct weft_params_bdev_uring_create *params);
int weft_handle_bdev_uring_rescan(struct weft_rpc_call *call, const struct weft_params_bdev_uring_rescan *params);
int weft_handle_bdev_uring_delete(struct weft_rpc_call *call, const struct weft_params_bdev_uring_delete *params);
int weft_handle_bdev_accept_storage(struct weft_rpc_call *call, const struct weft_params_bdev_accept_storage *params);
int weft_handle_bdev_get_bdevs(struct weft_rpc_call *call, const struct weft_params_bdev_get_bdevs *params);
int weft_handle_bdev_get_modules(struct weft_rpc_call *call);
int weft_handle_bdev_test_read(struct weft_rpc_call *call, const struct weft_params_bdev_test_read *params);
int weft_handle_bdev_get_iostat(struct weft_rpc_call *call, const struct weft_params_bdev_get_iostat *params);
int weft_handle_bdev_reset_iostat(struct weft_rpc_call *call, const struct weft_params_bdev_reset_iostat *params);
int weft_handle_bdev_nvme_attach_controller(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_attach_controller *params);
int weft_handle_bdev_nvme_detach_controller(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_detach_controller *params);
int weft_handle_bdev_nvme_get_controllers(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_get_controllers *params);
int weft_handle_bdev_nvme_reset_controller(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_reset_controller *params);
int weft_handle_bdev_nvme_set_multipath_policy(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_set_multipath_policy *params);
int weft_handle_bdev_nvme_set_preferred_path(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_set_preferred_path *params);
int weft_handle_bdev_nvme_get_io_paths(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_get_io_paths *params);
int weft_handle_bdev_nvme_get_path_iostat(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_get_path_iostat *params);
int weft_handle_bdev_nvme_start_discovery(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_start_discovery *params);
int weft_handle_bdev_nvme_stop_discovery(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_stop_discovery *params);
int weft_handle_bdev_nvme_get_discovery_info(struct weft_rpc_call *call);
int weft_handle_bdev_nvme_set_keys(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_set_keys *params);
int weft_handle_bdev_nvme_get_controller_health_info(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_get_controller_health_info *params);
int weft_handle_bdev_nvme_set_options(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_set_options *params);
int weft_handle_bdev_nvme_set_hotplug(struct weft_rpc_call *call, const struct weft_params_bdev_nvme_set_hotplug *params);
int weft_handle_bdev_split_create(struct weft_rpc_call *call, const struct weft_params_bdev_split_create *params);
int weft_handle_bdev_split_delete(struct weft_rpc_call *call, const struct weft_params_bdev_split_delete *params);
int weft_handle_bdev_passthru_create(struct weft_rpc_call *call, const struct weft_params_bdev_passthru_create *params);
int weft_handle_bdev_passthru_delete(struct weft_rpc_call *call, const struct weft_params_bdev_passthru_delete *params);
int weft_handle_bdev_raid_create(struct weft_rpc_call *call, const struct weft_params_bdev_raid_create *params);
int weft_handle_bdev_raid_delete(struct weft_rpc_call *call, const struct weft_params_bdev_raid_delete *params);
int weft_handle_bdev_raid_get_bdevs(struct weft_rpc_call *call, const struct weft_params_bdev_raid_get_bdevs *params);
int weft_handle_bdev_raid_add_base_bdev(struct weft_rpc_call *call, const struct weft_params_bdev_raid_add_base_bdev *params);
int weft_handle_bdev_raid_remove_base_bdev(struct weft_rpc_call *call, const struct weft_params_bdev_raid_remove_base_bdev *params);
int weft_handle_bdev_raid_start(struct weft_rpc_call *call, const struct weft_params_bdev_raid_start *params);
int weft_handle_bdev_raid_start_scrub(struct weft_rpc_call *call, const struct weft_params_bdev_raid_start_scrub *params);
int weft_handle_bdev_raid_stop_scrub(struct weft_rpc_call *call, const struct weft_params_bdev_raid_stop_scrub *params);
int weft_handle_bdev_raid_wipe_superblock(struct weft_rpc_call *call, const struct weft_params_bdev_raid_wipe_superblock *params);
int weft_handle_bdev_raid_set_options(struct weft_rpc_call *call, const struct weft_params_bdev_raid_set_options *params);
int weft_handle_accel_crypto_key_create(struct weft_rpc_call *call, const struct weft_params_accel_crypto_key_create *params);
int weft_handle_accel_crypto_key_destroy(struct weft_rpc_call *call, const struct weft_params_accel_crypto_key_destroy *params);
int weft_handle_accel_crypto_keys_get(struct weft_rpc_call *call, const struct weft_params_accel_crypto_keys_get *params);
int weft_handle_bdev_crypto_create(struct weft_rpc_call *call, const struct weft_params_bdev_crypto_create *params);
int weft_handle_bdev_crypto_delete(struct weft_rpc_call *call, const struct weft_params_bdev_crypto_delete *params);
int weft_handle_bdev_lvol_create_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_create_lvstore *params);
int weft_handle_bdev_lvol_import_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_import_lvstore *params);
int weft_handle_bdev_lvol_wipe_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_wipe_lvstore *params);
int weft_handle_bdev_lvol_get_lvstores(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_get_lvstores *params);
int weft_handle_bdev_lvol_rename_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_rename_lvstore *params);
int weft_handle_bdev_lvol_grow_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_grow_lvstore *params);
int weft_handle_bdev_lvol_delete_lvstore(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_delete_lvstore *params);
int weft_handle_bdev_lvol_create(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_create *params);
int weft_handle_bdev_lvol_get_lvols(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_get_lvols *params);
int weft_handle_bdev_lvol_snapshot(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_snapshot *params);
int weft_handle_bdev_lvol_snapshot_group(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_snapshot_group *params);
int weft_handle_bdev_lvol_clone(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_clone *params);
int weft_handle_bdev_lvol_clone_bdev(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_clone_bdev *params);
int weft_handle_bdev_lvol_rollback(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_rollback *params);
int weft_handle_bdev_lvol_get_changes(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_get_changes *params);
int weft_handle_bdev_lvol_resize(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_resize *params);
int weft_handle_bdev_lvol_rename(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_rename *params);
int weft_handle_bdev_lvol_set_read_only(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_set_read_only *params);
int weft_handle_bdev_lvol_inflate(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_inflate *params);
int weft_handle_bdev_lvol_decouple_parent(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_decouple_parent *params);
int weft_handle_bdev_lvol_set_parent(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_set_parent *params);
int weft_handle_bdev_lvol_set_parent_bdev(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_set_parent_bdev *params);
int weft_handle_bdev_lvol_delete(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_delete *params);
int weft_handle_bdev_lvol_start_shallow_copy(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_start_shallow_copy *params);
int weft_handle_bdev_lvol_check_shallow_copy(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_check_shallow_copy *params);
int weft_handle_bdev_examine(struct weft_rpc_call *call, const struct weft_params_bdev_examine *params);
int weft_handle_bdev_skip_examine(struct weft_rpc_call *call, const struct weft_params_bdev_skip_examine *params);
int weft_handle_bdev_set_options(struct weft_rpc_call *call, const struct weft_params_bdev_set_options *params);
int weft_handle_bdev_wait_for_examine(struct weft_rpc_call *call);
int weft_handle_bdev_lvol_read_stream(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_read_stream *params);
int weft_handle_bdev_lvol_write_stream(struct weft_rpc_call *call, const struct weft_params_bdev_lvol_write_stream *params);
int weft_handle_bdev_rbd_register_cluster(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_register_cluster *params);
int weft_handle_bdev_rbd_unregister_cluster(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_unregister_cluster *params);
int weft_handle_bdev_rbd_get_clusters_info(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_get_clusters_info *params);
int weft_handle_bdev_rbd_create(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_create *params);
int weft_handle_bdev_rbd_get_gateways(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_get_gateways *params);
int weft_handle_bdev_rbd_resize(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_resize *params);
int weft_handle_bdev_rbd_delete(struct weft_rpc_call *call, const struct weft_params_bdev_rbd_delete *params);
int weft_handle_bdev_delay_create(struct weft_rpc_call *call, const struct weft_params_bdev_delay_create *params);
int weft_handle_bdev_delay_update_latency(struct weft_rpc_call *call, const struct weft_params_bdev_delay_update_latency *params);
int weft_handle_bdev_delay_delete(struct weft_rpc_call *call, const struct weft_params_bdev_delay_delete *params);
int weft_handle_bdev_error_create(struct weft_rpc_call *call, const struct weft_params_bdev_error_create *params);
int weft_handle_bdev_error_inject_error(struct weft_rpc_call *call, const struct weft_params_bdev_error_inject_error *params);
int weft_handle_bdev_error_resume_pending(struct weft_rpc_call *call, const struct weft_params_bdev_error_resume_pending *params);
int weft_handle_bdev_error_delete(struct weft_rpc_call *call, const struct weft_params_bdev_error_delete *params);
int weft_handle_nvmf_create_transport(struct weft_rpc_call *call, const struct weft_params_nvmf_create_transport *params);
int weft_handle_nvmf_get_transports(struct weft_rpc_call *call, const struct weft_params_nvmf_get_transports *params);
int weft_handle_nvmf_create_subsystem(struct weft_rpc_call *call, const struct weft_params_nvmf_create_subsystem *params);
int weft_handle_nvmf_delete_subsystem(struct weft_rpc_call *call, const struct weft_params_nvmf_delete_subsystem *params);
int weft_handle_nvmf_get_subsystems(struct weft_rpc_call *call, const struct weft_params_nvmf_get_subsystems *params);
int weft_handle_nvmf_subsystem_add_ns(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_add_ns *params);
int weft_handle_nvmf_subsystem_remove_ns(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_remove_ns *params);
int weft_handle_nvmf_subsystem_add_listener(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_add_listener *params);
int weft_handle_nvmf_subsystem_remove_listener(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_remove_listener *params);
int weft_handle_nvmf_subsystem_get_listeners(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_get_listeners *params);
int weft_handle_nvmf_set_discovery(struct weft_rpc_call *call, const struct weft_params_nvmf_set_discovery *params);
int weft_handle_nvmf_get_stats(struct weft_rpc_call *call, const struct weft_params_nvmf_get_stats *params);
int weft_handle_nvmf_set_config(struct weft_rpc_call *call, const struct weft_params_nvmf_set_config *params);
int weft_handle_nvmf_set_max_subsystems(struct weft_rpc_call *call, const struct weft_params_nvmf_set_max_subsystems *params);
int weft_handle_nvmf_set_crdt(struct weft_rpc_call *call, const struct weft_params_nvmf_set_crdt *params);
int weft_handle_nvmf_subsystem_add_host(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_add_host *params);
int weft_handle_nvmf_subsystem_set_keys(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_set_keys *params);
int weft_handle_nvmf_subsystem_remove_host(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_remove_host *params);
int weft_handle_nvmf_subsystem_allow_any_host(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_allow_any_host *params);
int weft_handle_nvmf_subsystem_get_controllers(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_get_controllers *params);
int weft_handle_nvmf_subsystem_get_qpairs(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_get_qpairs *params);
int weft_handle_nvmf_subsystem_listener_set_ana_state(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_listener_set_ana_state *params);
int weft_handle_nvmf_subsystem_set_ns_ana_group(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_set_ns_ana_group *params);
int weft_handle_nvmf_discovery_add_referral(struct weft_rpc_call *call, const struct weft_params_nvmf_discovery_add_referral *params);
int weft_handle_nvmf_discovery_remove_referral(struct weft_rpc_call *call, const struct weft_params_nvmf_discovery_remove_referral *params);
int weft_handle_nvmf_discovery_get_referrals(struct weft_rpc_call *call, const struct weft_params_nvmf_discovery_get_referrals *params);
int weft_handle_nvmf_ns_add_host(struct weft_rpc_call *call, const struct weft_params_nvmf_ns_add_host *params);
int weft_handle_nvmf_ns_remove_host(struct weft_rpc_call *call, const struct weft_params_nvmf_ns_remove_host *params);
int weft_handle_bdev_set_qos_limit(struct weft_rpc_call *call, const struct weft_params_bdev_set_qos_limit *params);
int weft_handle_nvmf_subsystem_set_host_qos_limit(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_set_host_qos_limit *params);
int weft_handle_nvmf_get_reservations(struct weft_rpc_call *call, const struct weft_params_nvmf_get_reservations *params);
int weft_handle_nvmf_ns_clear_reservations(struct weft_rpc_call *call, const struct weft_params_nvmf_ns_clear_reservations *params);
int weft_handle_nvmf_ns_remove_registrant(struct weft_rpc_call *call, const struct weft_params_nvmf_ns_remove_registrant *params);
int weft_handle_nvmf_subsystem_move_ns(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_move_ns *params);
int weft_handle_nvmf_subsystem_cancel_move_ns(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_cancel_move_ns *params);
int weft_handle_nvmf_subsystem_get_moves(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_get_moves *params);
int weft_handle_nvmf_subsystem_grow_ns(struct weft_rpc_call *call, const struct weft_params_nvmf_subsystem_grow_ns *params);
int weft_handle_nvmf_forget_move(struct weft_rpc_call *call, const struct weft_params_nvmf_forget_move *params);
int weft_handle_keyring_file_add_key(struct weft_rpc_call *call, const struct weft_params_keyring_file_add_key *params);
int weft_handle_keyring_file_remove_key(struct weft_rpc_call *call, const struct weft_params_keyring_file_remove_key *params);
int weft_handle_keyring_get_keys(struct weft_rpc_call *call);
int weft_handle_sock_set_default_impl(struct weft_rpc_call *call, const struct weft_params_sock_set_default_impl *params);
int weft_handle_sock_get_default_impl(struct weft_rpc_call *call);
int weft_handle_sock_impl_set_options(struct weft_rpc_call *call, const struct weft_params_sock_impl_set_options *params);
int weft_handle_sock_impl_get_options(struct weft_rpc_call *call, const struct weft_params_sock_impl_get_options *params);
int weft_handle_rpc_get_methods(struct weft_rpc_call *call, const struct weft_params_rpc_get_methods *params);
int weft_handle_spdk_get_version(struct weft_rpc_call *call);
int weft_handle_spdk_kill_instance(struct weft_rpc_call *call, const struct weft_params_spdk_kill_instance *params);
int weft_handle_framework_start_init(struct weft_rpc_call *call);
int weft_handle_framework_wait_init(struct weft_rpc_call *call);
int weft_handle_framework_hand_over(struct weft_rpc_call *call, const struct weft_params_framework_hand_over *params);
int weft_handle_framework_get_subsystems(struct weft_rpc_call *call);
int weft_handle_framework_get_config(struct weft_rpc_call *call, const struct weft_params_framework_get_config *params);
int weft_handle_framework_get_config_calls(struct weft_rpc_call *call, const struct weft_params_framework_get_config_calls *params);
int weft_handle_framework_apply(struct weft_rpc_call *call, const struct weft_params_framework_apply *params);
int weft_handle_framework_reload(struct weft_rpc_call *call, const struct weft_params_framework_reload *params);
int weft_handle_framework_get_reload_failure(struct weft_rpc_call *call);
int weft_handle_framework_get_waiting(struct weft_rpc_call *call);
int weft_handle_framework_delete_waiting(struct weft_rpc_call *call, const struct weft_params_framework_delete_waiting *params);
int weft_handle_framework_get_save_failure(struct weft_rpc_call *call);
int weft_handle_framework_get_reactors(struct weft_rpc_call *call);
int weft_handle_thread_get_stats(struct weft_rpc_call *call);
int weft_handle_thread_set_cpumask(struct weft_rpc_call *call, const struct weft_params_thread_set_cpumask *params);
int weft_handle_nvmf_get_traffic(struct weft_rpc_call *call);
int weft_handle_bdev_get_file_space(struct weft_rpc_call *call);
int weft_handle_nvmf_get_qos_stats(struct weft_rpc_call *call);
int weft_handle_nvmf_get_refusals(struct weft_rpc_call *call);
int weft_handle_log_set_print_level(struct weft_rpc_call *call, const struct weft_params_log_set_print_level *params);
int weft_handle_log_get_print_level(struct weft_rpc_call *call);
int weft_handle_log_set_level(struct weft_rpc_call *call, const struct weft_params_log_set_level *params);
int weft_handle_log_get_level(struct weft_rpc_call *call);
int weft_handle_log_set_flag(struct weft_rpc_call *call, const struct weft_params_log_set_flag *params);
int weft_handle_log_clear_flag(struct weft_rpc_call *call, const struct weft_params_log_clear_flag *params);
int weft_handle_log_get_flags(struct weft_rpc_call *call);
int weft_handle_set_nvmf_target_options(struct weft_rpc_call *call, const struct weft_params_set_nvmf_target_options *params);
int weft_handle_construct_nvmf_subsystem(struct weft_rpc_call *call, const struct weft_params_construct_nvmf_subsystem *params);

extern const struct weft_rpc_method weft_method_bdev_malloc_create;
extern const struct weft_rpc_method weft_method_bdev_malloc_delete;
extern const struct weft_rpc_method weft_method_bdev_null_create;
extern const struct weft_rpc_method weft_method_bdev_null_resize;
extern const struct weft_rpc_method weft_method_bdev_null_delete;
extern const struct weft_rpc_method weft_method_bdev_aio_create;
extern const struct weft_rpc_method weft_method_bdev_aio_rescan;
extern const struct weft_rpc_method weft_method_bdev_aio_delete;
extern const struct weft_rpc_method weft_method_bdev_uring_create;
extern const struct weft_rpc_method weft_method_bdev_uring_rescan;
extern const struct weft_rpc_method weft_method_bdev_uring_delete;
extern const struct weft_rpc_method weft_method_bdev_accept_storage;
extern const struct weft_rpc_method weft_method_bdev_get_bdevs;
extern const struct weft_rpc_method weft_method_bdev_get_modules;
extern const struct weft_rpc_method weft_method_bdev_test_read;
extern const struct weft_rpc_method weft_method_bdev_get_iostat;
extern const struct weft_rpc_method weft_method_bdev_reset_iostat;
extern const struct weft_rpc_method weft_method_bdev_nvme_attach_controller;
extern const struct weft_rpc_method weft_method_bdev_nvme_detach_controller;
extern const struct weft_rpc_method weft_method_bdev_nvme_get_controllers;
extern const struct weft_rpc_method weft_method_bdev_nvme_reset_controller;
extern const struct weft_rpc_method weft_method_bdev_nvme_set_multipath_policy;
extern const struct weft_rpc_method weft_method_bdev_nvme_set_preferred_path;
extern const struct weft_rpc_method weft_method_bdev_nvme_get_io_paths;
extern const struct weft_rpc_method weft_method_bdev_nvme_get_path_iostat;
extern const struct weft_rpc_method weft_method_bdev_nvme_start_discovery;
extern const struct weft_rpc_method weft_method_bdev_nvme_stop_discovery;
extern const struct weft_rpc_method weft_method_bdev_nvme_get_discovery_info;
extern const struct weft_rpc_method weft_method_bdev_nvme_set_keys;
extern const struct weft_rpc_method weft_method_bdev_nvme_get_controller_health_info;
extern const struct weft_rpc_method weft_method_bdev_nvme_set_options;
extern const struct weft_rpc_method weft_method_bdev_nvme_set_hotplug;
extern const struct weft_rpc_method weft_method_bdev_split_create;
extern const struct weft_rpc_method weft_method_bdev_split_delete;
extern const struct weft_rpc_method weft_method_bdev_passthru_create;
extern const struct weft_rpc_method weft_method_bdev_passthru_delete;
extern const struct weft_rpc_method weft_method_bdev_raid_create;
extern const struct weft_rpc_method weft_method_bdev_raid_delete;
extern const struct weft_rpc_method weft_method_bdev_raid_get_bdevs;
extern const struct weft_rpc_method weft_method_bdev_raid_add_base_bdev;
extern const struct weft_rpc_method weft_method_bdev_raid_remove_base_bdev;
extern const struct weft_rpc_method weft_method_bdev_raid_start;
extern const struct weft_rpc_method weft_method_bdev_raid_start_scrub;
extern const struct weft_rpc_method weft_method_bdev_raid_stop_scrub;
extern const struct weft_rpc_method weft_method_bdev_raid_wipe_superblock;
extern const struct weft_rpc_method weft_method_bdev_raid_set_options;
extern const struct weft_rpc_method weft_method_accel_crypto_key_create;
extern const struct weft_rpc_method weft_method_accel_crypto_key_destroy;
extern const struct weft_rpc_method weft_method_accel_crypto_keys_get;
extern const struct weft_rpc_method weft_method_bdev_crypto_create;
extern const struct weft_rpc_method weft_method_bdev_crypto_delete;
extern const struct weft_rpc_method weft_method_bdev_lvol_create_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_import_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_wipe_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_get_lvstores;
extern const struct weft_rpc_method weft_method_bdev_lvol_rename_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_grow_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_delete_lvstore;
extern const struct weft_rpc_method weft_method_bdev_lvol_create;
extern const struct weft_rpc_method weft_method_bdev_lvol_get_lvols;
extern const struct weft_rpc_method weft_method_bdev_lvol_snapshot;
extern const struct weft_rpc_method weft_method_bdev_lvol_snapshot_group;
extern const struct weft_rpc_method weft_method_bdev_lvol_clone;
extern const struct weft_rpc_method weft_method_bdev_lvol_clone_bdev;
extern const struct weft_rpc_method weft_method_bdev_lvol_rollback;
extern const struct weft_rpc_method weft_method_bdev_lvol_get_changes;
extern const struct weft_rpc_method weft_method_bdev_lvol_resize;
extern const struct weft_rpc_method weft_method_bdev_lvol_rename;
extern const struct weft_rpc_method weft_method_bdev_lvol_set_read_only;
extern const struct weft_rpc_method weft_method_bdev_lvol_inflate;
extern const struct weft_rpc_method weft_method_bdev_lvol_decouple_parent;
extern const struct weft_rpc_method weft_method_bdev_lvol_set_parent;
extern const struct weft_rpc_method weft_method_bdev_lvol_set_parent_bdev;
extern const struct weft_rpc_method weft_method_bdev_lvol_delete;
extern const struct weft_rpc_method weft_method_bdev_lvol_start_shallow_copy;
extern const struct weft_rpc_method weft_method_bdev_lvol_check_shallow_copy;
extern const struct weft_rpc_method weft_method_bdev_examine;
extern const struct weft_rpc_method weft_method_bdev_skip_examine;
extern const struct weft_rpc_method weft_method_bdev_set_options;
extern const struct weft_rpc_method weft_method_bdev_wait_for_examine;
extern const struct weft_rpc_method weft_method_bdev_lvol_read_stream;
extern const struct weft_rpc_method weft_method_bdev_lvol_write_stream;
extern const struct weft_rpc_method weft_method_bdev_rbd_register_cluster;
extern const struct weft_rpc_method weft_method_bdev_rbd_unregister_cluster;
extern const struct weft_rpc_method weft_method_bdev_rbd_get_clusters_info;
extern const struct weft_rpc_method weft_method_bdev_rbd_create;
extern const struct weft_rpc_method weft_method_bdev_rbd_get_gateways;
extern const struct weft_rpc_method weft_method_bdev_rbd_resize;
extern const struct weft_rpc_method weft_method_bdev_rbd_delete;
extern const struct weft_rpc_method weft_method_bdev_delay_create;
extern const struct weft_rpc_method weft_method_bdev_delay_update_latency;
extern const struct weft_rpc_method weft_method_bdev_delay_delete;
extern const struct weft_rpc_method weft_method_bdev_error_create;
extern const struct weft_rpc_method weft_method_bdev_error_inject_error;
extern const struct weft_rpc_method weft_method_bdev_error_resume_pending;
extern const struct weft_rpc_method weft_method_bdev_error_delete;
extern const struct weft_rpc_method weft_method_nvmf_create_transport;
extern const struct weft_rpc_method weft_method_nvmf_get_transports;
extern const struct weft_rpc_method weft_method_nvmf_create_subsystem;
extern const struct weft_rpc_method weft_method_nvmf_delete_subsystem;
extern const struct weft_rpc_method weft_method_nvmf_get_subsystems;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_add_ns;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_remove_ns;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_add_listener;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_remove_listener;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_get_listeners;
extern const struct weft_rpc_method weft_method_nvmf_set_discovery;
extern const struct weft_rpc_method weft_method_nvmf_get_stats;
extern const struct weft_rpc_method weft_method_nvmf_set_config;
extern const struct weft_rpc_method weft_method_nvmf_set_max_subsystems;
extern const struct weft_rpc_method weft_method_nvmf_set_crdt;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_add_host;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_set_keys;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_remove_host;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_allow_any_host;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_get_controllers;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_get_qpairs;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_listener_set_ana_state;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_set_ns_ana_group;
extern const struct weft_rpc_method weft_method_nvmf_discovery_add_referral;
extern const struct weft_rpc_method weft_method_nvmf_discovery_remove_referral;
extern const struct weft_rpc_method weft_method_nvmf_discovery_get_referrals;
extern const struct weft_rpc_method weft_method_nvmf_ns_add_host;
extern const struct weft_rpc_method weft_method_nvmf_ns_remove_host;
extern const struct weft_rpc_method weft_method_bdev_set_qos_limit;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_set_host_qos_limit;
extern const struct weft_rpc_method weft_method_nvmf_get_reservations;
extern const struct weft_rpc_method weft_method_nvmf_ns_clear_reservations;
extern const struct weft_rpc_method weft_method_nvmf_ns_remove_registrant;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_move_ns;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_cancel_move_ns;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_get_moves;
extern const struct weft_rpc_method weft_method_nvmf_subsystem_grow_ns;
extern const struct weft_rpc_method weft_method_nvmf_forget_move;
extern const struct weft_rpc_method weft_method_keyring_file_add_key;
extern const struct weft_rpc_method weft_method_keyring_file_remove_key;
extern const struct weft_rpc_method weft_method_keyring_get_keys;
extern const struct weft_rpc_method weft_method_sock_set_default_impl;
extern const struct weft_rpc_method weft_method_sock_get_default_impl;
extern const struct weft_rpc_method weft_method_sock_impl_set_options;
extern const struct weft_rpc_method weft_method_sock_impl_get_options;
extern const struct weft_rpc_method weft_method_rpc_get_methods;
extern const struct weft_rpc_method weft_method_spdk_get_version;
extern const struct weft_rpc_method weft_method_spdk_kill_instance;
extern const struct weft_rpc_method weft_method_framework_start_init;
extern const struct weft_rpc_method weft_method_framework_wait_init;
extern const struct weft_rpc_method weft_method_framework_hand_over;
extern const struct weft_rpc_method weft_method_framework_get_subsystems;
extern const struct weft_rpc_method weft_method_framework_get_config;
extern const struct weft_rpc_method weft_method_framework_get_config_calls;
extern const struct weft_rpc_method weft_method_framework_apply;
extern const struct weft_rpc_method weft_method_framework_reload;
extern const struct weft_rpc_method weft_method_framework_get_reload_failure;
extern const struct weft_rpc_method weft_method_framework_get_waiting;
extern const struct weft_rpc_method weft_method_framework_delete_waiting;
extern const struct weft_rpc_method weft_method_framework_get_save_failure;
extern const struct weft_rpc_method weft_method_framework_get_reactors;
extern const struct weft_rpc_method weft_method_thread_get_stats;
extern const struct weft_rpc_method weft_method_thread_set_cpumask;
extern const struct weft_rpc_method weft_method_nvmf_get_traffic;
extern const struct weft_rpc_method weft_method_bdev_get_file_space;
extern const struct weft_rpc_method weft_method_nvmf_get_qos_stats;
extern const struct weft_rpc_method weft_method_nvmf_get_refusals;
extern const struct weft_rpc_method weft_method_log_set_print_level;
extern const struct weft_rpc_method weft_method_log_get_print_level;
extern const struct weft_rpc_method weft_method_log_set_level;
extern const struct weft_rpc_method weft_method_log_get_level;
extern const struct weft_rpc_method weft_method_log_set_flag;
extern const struct weft_rpc_method weft_method_log_clear_flag;
extern const struct weft_rpc_method weft_method_log_get_flags;
extern const struct weft_rpc_method weft_method_set_nvmf_target_options;
extern const struct weft_rpc_method weft_method_construct_nvmf_subsystem;
extern const struct weft_rpc_method weft_method_iobuf_set_options;
extern const struct weft_rpc_method weft_method_accel_set_options;
extern const struct weft_rpc_method weft_method_framework_set_scheduler;
extern const struct weft_rpc_method weft_method_keyring_linux_set_options;
extern const struct weft_rpc_method weft_method_bdev_iscsi_set_options;

/* Each ends with NULL. */
extern const struct weft_rpc_method *const weft_methods[];
extern const char *const *const weft_methods_skipped_in_files;
extern const char *const *const weft_other_sections;
