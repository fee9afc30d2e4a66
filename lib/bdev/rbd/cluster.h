/* A way to a cluster, whether registered or a bdev's own, and the connection that it has now. */
#pragma once

#include <pthread.h>

#include "bdev/rbd/blocking_call.h"
#include "bdev/rbd/library.h"
#include "bdev/rbd/rbd.h"
#include "handover/note.h"

/* One client, as the cluster sees it. Once on the blocklist, it is of no more use. */
struct weft_rbd_connection {
	struct weft_rbd_object object;
	rados_t rados;
	struct weft_rbd_address address;
	atomic_bool may_fence;          /* is known to be true */
	struct weft_list lost_notifies; /* see notify.h */
};

struct weft_rbd_cluster {
	struct weft_rbd_object object;
	struct weft_rbd_cluster_opts opts;
	struct weft_rbd_options secrets; /* the options that `opts` leaves out */
	struct weft_list link;           /* while it is registered */
	char fsid[WEFT_UUID_TEXT_SIZE];  /* fixed once it has connected */
	pthread_mutex_t connecting;
	struct weft_rbd_connection
		*connection; /* changes under that and a lock that is never held for long */
	/* What the strings of the options point into: */
	size_t text_size;
	char text[];
};

/* Copies `opts`, and has one hold. NULL on failure. `inherited` is from the next call, or missing. */
struct weft_rbd_cluster *weft_rbd_cluster_create(const struct weft_rbd_cluster_opts *opts,
						 struct weft_note inherited, struct weft_error *error);

/* What a successor needs besides `opts`: which cluster it is, and the keys that were given as options. */
void weft_rbd_cluster_describe(const struct weft_rbd_cluster *cluster, struct weft_parcel *out);

/* Blocks. Returns its connection with a hold, after making one if it has none, or has only `blocklisted`. */
struct weft_rbd_connection *weft_rbd_cluster_connect(struct weft_rbd_cluster *cluster,
						     const struct weft_rbd_connection *blocklisted,
						     struct weft_error *error);
