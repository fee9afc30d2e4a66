/*
 * Disks on the images of a Ceph cluster. Calls that can fail are for a control thread that holds the admin
 * lock, which they let go of while they wait for the cluster. The rest need admin context.
 *
 * Those that wait may fail with -ETIMEDOUT, with -EAGAIN if too many have, or with -ECANCELED at exit.
 */
#pragma once

#include "bdev/bdev.h"

enum {
	WEFT_RBD_CLUSTERS_MAX = 1024,
	WEFT_RBD_OPTIONS_MAX = 64,
	WEFT_RBD_ADDRESS_SIZE = 128,
};

/* As in ceph.conf. */
struct weft_rbd_options {
	unsigned count;
	struct weft_rbd_option {
		const char *name, *value;
	} items[WEFT_RBD_OPTIONS_MAX];
};

/* Any of the strings may be NULL. */
struct weft_rbd_cluster_opts {
	const char *name; /* NULL for a connection that is one bdev's own */
	const char *user_id;
	const char *config_file;
	const char *key_file;
	const char *core_mask;
	struct weft_rbd_options options;
	uint32_t timeout_sec;
};

struct weft_rbd_opts {
	const char *name;      /* NULL: the next free Ceph<n> */
	struct weft_uuid uuid; /* zero: the image's */
	const char *pool_name;
	const char *image_name;
	const char *image_id; /* that it must have; NULL for any */
	uint32_t block_size;
	bool read_only;
};

/* A connection to a cluster. */
struct weft_rbd_cluster;

int weft_rbd_register_cluster(const struct weft_rbd_cluster_opts *opts, struct weft_error *error);

/* -EBUSY while a bdev uses it. */
int weft_rbd_unregister_cluster(struct weft_rbd_cluster *cluster, struct weft_error *error);

/* Among those that are registered. NULL, with -ENOENT, if there is none. */
struct weft_rbd_cluster *weft_rbd_lookup_cluster(const char *name, struct weft_error *error);

/* In order of registration, starting from NULL. */
const struct weft_rbd_cluster *weft_rbd_next_cluster(const struct weft_rbd_cluster *previous);

/* Without the options that hold keys. */
const struct weft_rbd_cluster_opts *weft_rbd_cluster_get_opts(const struct weft_rbd_cluster *cluster);

struct weft_rbd_address {
	char text[WEFT_RBD_ADDRESS_SIZE];
};

/* What the cluster knows this client by. It changes after the client has been fenced. */
struct weft_rbd_address weft_rbd_cluster_client_address(const struct weft_rbd_cluster *cluster);

/* Uses the registered cluster that `route` names, or if it names none, connects as it says. */
struct weft_bdev *weft_rbd_create(const struct weft_rbd_opts *opts, const struct weft_rbd_cluster_opts *route,
				  struct weft_error *error);

/* Grows the image. -EINVAL if the bdev is of another kind, or the image is larger already. */
int weft_rbd_resize(struct weft_bdev *bdev, uint64_t size_mib, struct weft_error *error);

/* Both are NULL if the bdev is of another kind. */
const struct weft_rbd_opts *weft_rbd_get_opts(const struct weft_bdev *bdev);
const struct weft_rbd_cluster *weft_rbd_get_cluster(const struct weft_bdev *bdev);

enum weft_gateway_health {
	WEFT_GATEWAY_SERVING,
	WEFT_GATEWAY_SILENT,   /* it has missed a roll call; this one, if the cluster does not answer */
	WEFT_GATEWAY_SHUT_OUT, /* only this one, until it has rejoined. The others leave the list. */
};

/* The strings are printable ASCII, but they come from other machines. */
struct weft_gateway_info {
	const char *hostname;
	uint32_t pid;
	const char *client_address;
	bool is_self;
	bool read_only;
	enum weft_gateway_health health;
};

struct weft_fencing_stats {
	uint64_t held_writes; /* now */
	/* Since the bdev was created: */
	uint64_t roll_calls;
	uint64_t gateways_fenced; /* by this one */
	uint64_t times_shut_out;
};

/*
 * For a Ceph bdev. Neither asks the cluster. This gateway comes first, and there is none at all for a user
 * who may only read. `visit` calls nothing in this file.
 */
void weft_rbd_visit_gateways(const struct weft_bdev *bdev,
			     void (*visit)(const struct weft_gateway_info *gateway, void *arg), void *arg);
struct weft_fencing_stats weft_rbd_get_fencing_stats(const struct weft_bdev *bdev);

#define WEFT_RBD_CLUSTERS_PART "ceph_clusters"
#define WEFT_RBD_IMAGES_PART "ceph_images"

extern const struct weft_handover_part weft_rbd_clusters_handover, weft_rbd_images_handover;

/* The first ends the calls that are waiting. The second, for a control thread, follows the last bdev. */
void weft_rbd_begin_stop(void);
void weft_rbd_stop(void);
