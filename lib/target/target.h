/*
 * The NVMe over Fabrics target: transports, subsystems, and what they export to whom.
 *
 * Every call needs admin context (see reactor/reactor.h). One that fails has changed nothing. Calls that take
 * a timeout are for control threads: they make the change, then wait (see weft_admin_wait) for the I/O that
 * it affects to end. Their -ETIMEDOUT means that the change holds but some I/O is still stuck, and says
 * where.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bdev/bdev.h"
#include "weft/address.h"
#include "weft/error.h"
#include "weft/secret.h"
#include "weft/spec/admin.h"
#include "weft/spec/fabrics.h"
#include "weft/uuid.h"

enum {
	WEFT_SERIAL_NUMBER_MAX = 20,
	WEFT_MODEL_NUMBER_MAX = 40,
	WEFT_FIRMWARE_REVISION_MAX = 8,
	WEFT_SCOPE_NAME_MAX = 63,
	WEFT_CNTLID_MAX = 0xffef,
	WEFT_SUBSYSTEMS_MAX = 65536,
	WEFT_REFERRALS_MAX = 1024,
	WEFT_NAMESPACES_MAX = 65536, /* the rest of these are for each subsystem */
	WEFT_LISTENERS_MAX = 1024,
	WEFT_HOSTS_MAX = 16384,
	WEFT_ANA_NAMESPACES_MAX = 8192, /* these two keep the ANA log within 128 KiB */
	WEFT_ANA_GROUPS_MAX = 2048,
	WEFT_QUEUE_DEPTH_MAX = 4096,
	WEFT_IO_SIZE_MIN = 8192,
	WEFT_IO_SIZE_MAX = 2 << 20,
	WEFT_IN_CAPSULE_MAX = 128 << 10,
	WEFT_SRQ_DEPTH_MAX = 1 << 20,
};

/* ---- The target as a whole ---- */

/* What a listener must share with the asking host's connection to appear in its discovery log. */
enum weft_discovery_filter {
	WEFT_DISCOVERY_MATCH_TRANSPORT = 1 << 0,
	WEFT_DISCOVERY_MATCH_ADDRESS = 1 << 1,
	WEFT_DISCOVERY_MATCH_PORT = 1 << 2,
};

/* Tells the target what is late: configured and expected soon, but not in effect. Called in admin context. */
struct weft_latecomers {
	/* A late namespace's ANA group, or its NSID. 0 if it is not late, or is masked from a host that is
	 * given. */
	uint32_t (*group_of)(const char *subnqn, uint32_t nsid, const char *hostnqn);
	uint32_t (*highest_nsid)(const char *subnqn); /* that may be late */
	/* Why a host of a subsystem that exists must try its Connect again later, or NULL. */
	const char *(*obstacle)(const char *subnqn, const char *hostnqn);
};

struct weft_target_opts {
	const struct weft_latecomers *latecomers; /* NULL if nothing ever is */
	uint32_t max_subsystems;                  /* not counting discovery; 0 for WEFT_SUBSYSTEMS_MAX */
	unsigned discovery_filter;
	uint16_t crdt[3]; /* command retry delays, in 100 ms */
	struct weft_dhchap_policy dhchap;
	bool keep_reservations; /* in a namespace's file even if no host has asked for that */
	bool dry_run;           /* for checking a configuration: transports open no device and no port */
};

/* The reactors are running. Makes a poll group on each, and the discovery subsystem. */
int weft_target_start(const struct weft_target_opts *opts, struct weft_error *error);

/* Answers the I/O in flight, closes everything and frees it. On -ETIMEDOUT leave the reactors running. */
int weft_target_stop(uint64_t timeout_ms, struct weft_error *error);

/* While held, hosts wait in the listeners' backlogs, so that none sees a half-loaded configuration. */
void weft_target_hold_hosts(bool hold);

struct weft_poll_group_stats {
	uint64_t admin_queues, io_queues; /* ever */
	uint64_t current_admin_queues, current_io_queues, current_unconnected_queues;
	uint64_t completed_io;
	uint64_t pending_bdev_io;    /* in a backend now */
	uint64_t waiting_for_buffer; /* now */
	uint64_t requests_in_use, buffers_in_use;
	uint64_t buffer_waits[WEFT_TRTYPE_COUNT]; /* ever */
};

struct weft_poll_group_stats weft_poll_group_get_stats(unsigned reactor_index);

/* Of moving queues between reactors. The times cover the abandoned moves too. */
struct weft_relocation_stats {
	uint64_t moved, abandoned;
	uint64_t held_ns, longest_held_ns;
};

struct weft_relocation_stats weft_relocation_get_stats(void);

/* ---- Transports ---- */

/* Optional commands, by their bits in Identify Controller's ONCS. */
enum weft_optional_command {
	WEFT_ONCS_COMPARE = 1 << 0,
	WEFT_ONCS_DATASET_MANAGEMENT = 1 << 2,
	WEFT_ONCS_WRITE_ZEROES = 1 << 3,
	WEFT_ONCS_RESERVATIONS = 1 << 5,
	WEFT_ONCS_VERIFY = 1 << 7,
	WEFT_ONCS_COPY = 1 << 8,
};

struct weft_transport_opts {
	enum weft_trtype trtype;
	uint32_t max_queue_depth;
	uint32_t max_aq_depth;
	uint32_t max_io_qpairs_per_ctrlr;
	uint32_t in_capsule_data_size;
	uint32_t max_io_size;
	uint32_t ack_timeout_ms; /* 0: the system's own */
	uint32_t kas;            /* keep-alive granularity, in 100 ms */
	uint32_t min_kato_ms;
	unsigned masked_oncs; /* neither advertised nor served */
	bool masked_fuses;
	struct {
		bool c2h_success;
		uint32_t sock_priority;
	} tcp;
	struct {
		bool no_srq;
		bool no_wr_batching;
		uint32_t max_srq_depth;
		int32_t num_cqe; /* room for sends in a completion queue, to begin with */
		int32_t acceptor_backlog;
	} rdma;
};

/*
 * For a control thread, as it may wait for devices (see weft_admin_wait). -EEXIST if there is one of that
 * type; -EPROTONOSUPPORT if this build lacks it; -EINVAL for an option.
 */
int weft_transport_create(const struct weft_transport_opts *opts, struct weft_error *error);

/* NULL if it has not been created. */
const struct weft_transport_opts *weft_transport_get_opts(enum weft_trtype trtype);

/* One RDMA device on one reactor. */
struct weft_device_stats {
	const char *name;
	uint64_t polls, idle_polls, completions;
	uint64_t requests, request_latency_ns;
	uint64_t delayed_reads, delayed_writes,
		delayed_sends; /* requests that had to wait for the send queue */
	uint64_t send_work_requests, send_doorbells;
	uint64_t receive_work_requests, receive_doorbells;
};

void weft_transport_visit_devices(enum weft_trtype trtype, unsigned reactor_index,
				  void (*visit)(const struct weft_device_stats *stats, void *arg), void *arg);

/* ---- Subsystems ---- */

struct weft_subsystem;

struct weft_subsystem_opts {
	const char *nqn;
	const char *serial_number;
	const char *model_number;
	bool allow_any_host;
	bool ana_reporting;
	uint32_t max_namespaces; /* also the highest NSID */
	uint16_t min_cntlid, max_cntlid;
	uint32_t dmrsl;                /* advised blocks in one deallocated range; 0 for no advice */
	uint8_t wzsl;                  /* advised size of Write Zeroes, 4 KiB << wzsl; 0 for no advice */
	bool free_form_nqns;           /* its own and its hosts' need not look like NQNs */
	const char *firmware_revision; /* NULL: weft's version */
	uint32_t nvme_version;         /* as the register has it; 0 for the one that weft implements */
	uint32_t ieee_oui;
	uint16_t vendor_id, subsystem_vendor_id;
	uint16_t max_io_qpairs_per_ctrlr; /* 0: as many as the transport allows */
};

/*
 * -EILSEQ for a malformed NQN, -EEXIST for a duplicate, -ENOSPC at the limit, -ERANGE for the controller
 * IDs, -EINVAL for anything else.
 */
int weft_subsystem_create(const struct weft_subsystem_opts *opts, struct weft_error *error);
int weft_subsystem_delete(struct weft_subsystem *subsystem, uint64_t timeout_ms, struct weft_error *error);

/* The target starts with it. Hosts that are connected to it go when it is deleted, without a wait. */
int weft_discovery_create(bool allow_any_host, struct weft_error *error);
void weft_discovery_delete(void);

struct weft_subsystem *weft_subsystem_find(const char *nqn);

/* From NULL: discovery first if it exists, then in order of creation. */
struct weft_subsystem *weft_subsystem_next(const struct weft_subsystem *previous);

const struct weft_subsystem_opts *weft_subsystem_get_opts(const struct weft_subsystem *subsystem);
bool weft_subsystem_is_discovery(const struct weft_subsystem *subsystem);

/* ---- Namespaces ---- */

struct weft_reservations;

enum weft_reservations_use {
	WEFT_RESERVATIONS_ADOPT,   /* those in the file, if there is one yet */
	WEFT_RESERVATIONS_AFRESH,  /* the file is deleted */
	WEFT_RESERVATIONS_RESTORE, /* as the first, even if the file cannot be written for now */
	WEFT_RESERVATIONS_RENEW,   /* as the second, but a file that cannot be deleted is ignored */
};

/* For a control thread: reads the file in which a namespace's reservations persist. */
struct weft_reservations *weft_reservations_open(const char *path, enum weft_reservations_use use,
						 struct weft_error *error);
void weft_reservations_close(struct weft_reservations *reservations); /* or NULL */

/* What Identify says of a namespace's storage. The members are as in struct weft_bdev_info. */
struct weft_ns_appearance {
	uint32_t physical_block_size, optimal_io_boundary;
	bool unmap_reads_zeroes; /* the target keeps this promise if the bdev does not */
};

struct weft_ns_opts {
	struct weft_bdev *bdev;
	uint64_t num_blocks; /* 0: all of the bdev's; it becomes 0 when the bdev is resized */
	struct weft_ns_appearance appearance; /* zero: the bdev's */
	uint32_t nsid;         /* 0: the lowest that is free, and that no host may know as another disk */
	struct weft_uuid uuid; /* zero: the bdev's */
	uint8_t nguid[16];     /* zero: the bdev's UUID */
	uint8_t eui64[8];      /* zero: none */
	uint32_t ana_group;    /* 0: the NSID; always 0 without ANA */
	bool masked;           /* only the hosts that are added to it see it */
	bool read_only;
	bool no_nguid;
	bool no_reservations; /* only without `persistent`, and on a bdev that is not shared */
	struct weft_reservations *persistent; /* NULL: they do not; the namespace's, once it is added */
	bool (*is_reserved)(const char *nqn, uint32_t nsid); /* optional: such an NSID is never the default */
	void (*grown)(const char *nqn, uint32_t nsid);       /* optional: `num_blocks` has become 0 */
};

const char *weft_reservations_path(const struct weft_reservations *reservations); /* NULL for none */

/* Returns the NSID, or a negative errno. Deleting the bdev removes the namespace. */
int weft_subsystem_add_ns(struct weft_subsystem *subsystem, const struct weft_ns_opts *opts,
			  struct weft_error *error);
int weft_subsystem_remove_ns(struct weft_subsystem *subsystem, uint32_t nsid, uint64_t timeout_ms,
			     struct weft_error *error);

/* The namespace with the lowest NSID above `nsid`, with its defaults filled in; NULL after the last. */
const struct weft_ns_opts *weft_subsystem_next_ns(const struct weft_subsystem *subsystem, uint32_t nsid);
const struct weft_ns_opts *weft_subsystem_get_ns(const struct weft_subsystem *subsystem,
						 uint32_t nsid); /* or NULL */

/* For one that is late: after it has come for some hosts, and before it is given up for one, or for all
 * (NULL). */
void weft_subsystem_ns_has_come(struct weft_subsystem *subsystem, uint32_t nsid);
void weft_subsystem_give_up_ns(struct weft_subsystem *subsystem, uint32_t nsid, const char *hostnqn);

/* For a masked namespace. Either may be repeated. */
int weft_ns_add_host(struct weft_subsystem *subsystem, uint32_t nsid, const char *hostnqn,
		     struct weft_error *error);
int weft_ns_remove_host(struct weft_subsystem *subsystem, uint32_t nsid, const char *hostnqn,
			uint64_t timeout_ms, struct weft_error *error);

/* The namespace exists. The second is otherwise as weft_subsystem_next_host(). */
bool weft_ns_has_host(const struct weft_subsystem *subsystem, uint32_t nsid, const char *hostnqn);
const char *weft_ns_next_host(const struct weft_subsystem *subsystem, uint32_t nsid, const char *previous);

/* ---- Listeners and allowed hosts. Removing either disconnects the hosts that depended on it. ---- */

/*
 * Opens the RDMA device that has the address, and says why that fails. It may wait (see weft_admin_wait), so
 * look the subsystem up afterwards. A listener that is added without this opens its device in the background.
 */
int weft_listener_prepare(const struct weft_address *address, struct weft_error *error);

int weft_subsystem_add_listener(struct weft_subsystem *subsystem, const struct weft_address *address,
				struct weft_error *error);

/*
 * A listener of the discovery subsystem that has a scope gives its address a log of its own, as a port of
 * nvmet has. A referral that has one appears only in the logs with the same name.
 */
struct weft_discovery_scope {
	const char *name;       /* NULL for none, and then the rest is zero */
	const char *unique_nqn; /* for a listener: a second name of the discovery subsystem, or NULL */
	uint16_t port_id;       /* these two are for the entries */
	uint8_t treq;
};

struct weft_listener_opts {
	struct weft_discovery_scope scope;
	enum weft_nvme_ana_state ana_state; /* of every group; 0 for optimized */
	/* The first listener on an address settles the rest for all: a later one gives the same. */
	int numa_node; /* whose reactors get its queues; WEFT_NUMA_ANY: the NIC's, or as already settled */
	bool secure;   /* TLS only, with the PSK of a host on the subsystem's list */
};

int weft_subsystem_add_listener_with(struct weft_subsystem *subsystem, const struct weft_address *address,
				     const struct weft_listener_opts *opts, struct weft_error *error);
int weft_listener_numa_node(const struct weft_address *address);
bool weft_listener_is_secure(const struct weft_address *address);

/* `listener` is from weft_subsystem_next_listener(). */
const struct weft_discovery_scope *weft_listener_scope(const struct weft_address *listener);

int weft_subsystem_remove_listener(struct weft_subsystem *subsystem, const struct weft_address *address,
				   uint64_t timeout_ms, struct weft_error *error);

/* -EEXIST for a duplicate, -EINVAL for a malformed NQN. */
int weft_subsystem_add_host(struct weft_subsystem *subsystem, const char *hostnqn, struct weft_error *error);

struct weft_keys;

/* NULL if the host is not on the list. */
const struct weft_keys *weft_subsystem_host_keys(const struct weft_subsystem *subsystem, const char *hostnqn);

/* The host is on the list. If it has a key now, its queues that proved none are closed. The others stay. */
void weft_subsystem_set_host_keys(struct weft_subsystem *subsystem, const char *hostnqn,
				  const struct weft_keys *keys);

/* -ENOENT if it is not on the list. */
int weft_subsystem_remove_host(struct weft_subsystem *subsystem, const char *hostnqn, uint64_t timeout_ms,
			       struct weft_error *error);

/* Turning it off refuses new controllers; hosts that are connected stay. */
void weft_subsystem_allow_any_host(struct weft_subsystem *subsystem, bool allow);

/* Disconnects those hosts. */
int weft_subsystem_evict_unlisted(struct weft_subsystem *subsystem, uint64_t timeout_ms,
				  struct weft_error *error);

/* Both start from NULL, go in order of addition, and take back the very pointer that they returned. */
const struct weft_address *weft_subsystem_next_listener(const struct weft_subsystem *subsystem,
							const struct weft_address *previous);
const char *weft_subsystem_next_host(const struct weft_subsystem *subsystem, const char *previous);

/* For all of one host's I/O to the subsystem, whether or not it is on the list or connected. */
int weft_subsystem_set_host_limits(struct weft_subsystem *subsystem, const char *hostnqn,
				   const struct weft_rate_limits *limits, struct weft_error *error);
struct weft_rate_limits weft_subsystem_get_host_limits(const struct weft_subsystem *subsystem,
						       const char *hostnqn);
const char *weft_subsystem_next_limited_host(const struct weft_subsystem *subsystem, const char *previous);

/* ---- Asymmetric namespace access. A listener has a default state, and groups that override it. ---- */

struct weft_ana_change {
	enum weft_nvme_ana_state state;
	uint32_t group;    /* 0 for the default */
	bool default_only; /* or else a new default ends the overrides */
};

int weft_subsystem_set_ana_state(struct weft_subsystem *subsystem, const struct weft_address *address,
				 const struct weft_ana_change *change, uint64_t timeout_ms,
				 struct weft_error *error);
int weft_subsystem_set_ns_ana_group(struct weft_subsystem *subsystem, uint32_t nsid, uint32_t group,
				    uint64_t timeout_ms, struct weft_error *error);

/* `listener` is from weft_subsystem_next_listener(). Group 0 gives the default. */
enum weft_nvme_ana_state weft_listener_ana_state(const struct weft_address *listener, uint32_t group);

/* ---- Referrals: entries that the discovery log lists for other targets ---- */

struct weft_referral {
	struct weft_address address;
	const char *subnqn; /* the discovery NQN, or a subsystem's */
	bool secure;
	struct weft_discovery_scope scope;
};

/* One is known by its address, its NQN and its scope's name. Adding it again changes the rest. */
int weft_referral_add(const struct weft_referral *referral, struct weft_error *error);
int weft_referral_remove(const struct weft_referral *referral, struct weft_error *error);
const struct weft_referral *weft_referral_next(const struct weft_referral *previous);

/* After a key has left the keyring: forgets the keys for TLS that hosts have generated with it. */
void weft_generated_psks_prune_all(void);

/* ---- Who is connected ---- */

struct weft_ctrlr_info {
	uint16_t cntlid;
	const char *hostnqn;
	struct weft_uuid hostid;
	uint32_t io_queues;
};

struct weft_auth_info {
	bool needs_tls;         /* it is in the clear on a secure port, so it can only generate a key */
	bool has_generated_psk; /* its TLS key came of the DH-HMAC-CHAP below, on an earlier queue */
	bool awaited;           /* nothing else is served yet */
	enum weft_hash hash;    /* of the last DH-HMAC-CHAP that succeeded; WEFT_HASH_NONE if none has */
	enum weft_dh_group group;
	char *key_names[WEFT_SECRET_ROLES]; /* that it used, or NULL; all NULL once it is closing */
};

struct weft_queue_info {
	const struct weft_ctrlr_info *ctrlr;
	uint16_t qid;
	bool closing;
	struct weft_auth_info auth;
	unsigned reactor_index;
	const struct weft_traffic_counters *traffic; /* see target/stats/traffic.h */
	const struct weft_address *listen_address, *peer_address;
};

void weft_subsystem_visit_ctrlrs(const struct weft_subsystem *subsystem,
				 void (*visit)(const struct weft_ctrlr_info *info, void *arg), void *arg);
void weft_subsystem_visit_queues(const struct weft_subsystem *subsystem,
				 void (*visit)(const struct weft_queue_info *info, void *arg), void *arg);
