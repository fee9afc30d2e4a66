/*
 * RADOS's notify, with an end. Ceph's library sends any other request again until it has the reply, but a
 * notify's outcome is a second message. Only the OSD times that, so if it is lost, the library waits for
 * ever.
 */
#pragma once

#include "bdev/rbd/cluster.h"

struct weft_rbd_notice {
	int64_t pool_id;
	const char *object;
	const void *bytes;
	size_t size;
	uint64_t timeout_sec; /* for the watchers to answer */
};

/* For rados_decode_notify_response(), and then rados_buffer_free(). */
struct weft_rbd_reply {
	char *bytes;
	size_t size;
};

enum {
	WEFT_RBD_NOTIFY_LOST = 1
};

/*
 * As rados_notify2(), and likewise waits for a cluster that does not answer. Returns WEFT_RBD_NOTIFY_LOST if
 * the cluster answers other requests but not this one, which says nothing about any watcher.
 */
int weft_rbd_notify(struct weft_rbd_connection *connection, const struct weft_rbd_notice *notice,
		    struct weft_rbd_reply *reply);

/* After rados_shutdown(), when no lost outcome can turn up any more. */
void weft_rbd_notify_forget_lost(struct weft_rbd_connection *connection);
