/*
 * An open image. Apart from weft_rbd_image_init(), these calls block, and are for weft_rbd_call_blocking().
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "bdev/rbd/cluster.h"

struct weft_rbd_image {
	/* Fixed once it has first been opened: */
	bool is_known;
	int64_t pool_id;
	char id[128]; /* before that, the one that it must have, if any */
	char storage[WEFT_BDEV_STORAGE_MAX + 1];
	struct weft_uuid uuid;
	void (*resized)(struct weft_rbd_image *image);

	/* While it is open: */
	rados_ioctx_t pool;
	rbd_image_t handle;
	uint64_t watch;
	bool is_watched;

	/* Ceph tells a user who may only read of no change, so a thread looks for one. */
	bool needs_polling, is_polled;
	pthread_t poller;
	sem_t stop_polling;

	pthread_mutex_t measuring;   /* so that an older size cannot overwrite a newer */
	atomic_bool has_lost_data;   /* it has shrunk under a bdev that could not follow */
	_Atomic uint64_t size_bytes; /* 0 once it has been deleted */
};

/* `resized` runs on another thread whenever the size may have changed, until the image is closed. */
void weft_rbd_image_init(struct weft_rbd_image *image, void (*resized)(struct weft_rbd_image *image));

/*
 * After the first time, it finds the same image whatever has been renamed. So it does in a successor, which
 * has filled in `pool_id`, `id` and `needs_polling`, and can only read the image until it opens it again.
 */
int weft_rbd_image_open(struct weft_rbd_image *image, const struct weft_rbd_cluster *cluster,
			const struct weft_rbd_connection *connection, const struct weft_rbd_opts *opts,
			struct weft_error *error);

int weft_rbd_image_grow(struct weft_rbd_image *image, uint64_t size_bytes, struct weft_error *error);

/* However far opening it got. */
void weft_rbd_image_close(struct weft_rbd_image *image);
void weft_rbd_image_destroy(struct weft_rbd_image *image);
