#include "bdev/rbd/image.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/rbd/caches.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

#define POLL_NS (3 * WEFT_NS_PER_SEC)

void weft_rbd_image_init(struct weft_rbd_image *image, void (*resized)(struct weft_rbd_image *image))
{
	image->resized = resized;
	pthread_mutex_init(&image->measuring, NULL);
	sem_init(&image->stop_polling, 0, 0);
}

static int measure(struct weft_rbd_image *image)
{
	uint64_t size_bytes;

	pthread_mutex_lock(&image->measuring);

	int status = weft_ceph.rbd_get_size(image->handle, &size_bytes);

	if (status == 0)
		image->size_bytes = size_bytes;
	pthread_mutex_unlock(&image->measuring);
	return status;
}

static void header_changed(void *arg)
{
	struct weft_rbd_image *image = arg;

	if (measure(image) == 0)
		image->resized(image);
}

/* -ENOENT if it has been deleted. A deletion begins with a move to the trash, and frees the header last. */
static int measure_afresh(const struct weft_rbd_image *image, uint64_t *size_bytes)
{
	rbd_trash_image_info_t in_trash;
	rbd_image_t handle;

	if (weft_ceph.rbd_trash_get(image->pool, image->id, &in_trash) == 0) {
		weft_ceph.rbd_trash_get_cleanup(&in_trash);
		return -ENOENT;
	}

	int status = weft_ceph.rbd_open_by_id_read_only(image->pool, image->id, &handle, NULL);

	if (status)
		return status;
	status = weft_ceph.rbd_get_size(handle, size_bytes);
	weft_ceph.rbd_close(handle);
	return status;
}

/* Growth is not followed, because the handle that serves the reads keeps the size that it was opened with. */
static void poll_size(void *arg)
{
	struct weft_rbd_image *image = arg;

	while (!weft_sem_wait_until(&image->stop_polling, weft_system_clock_ns() + POLL_NS)) {
		uint64_t size_bytes = 0;
		int status = measure_afresh(image, &size_bytes);

		if ((status == 0 || status == -ENOENT) && size_bytes < image->size_bytes) {
			image->size_bytes = size_bytes;
			image->resized(image);
		}
	}
}

static int watch(struct weft_rbd_image *image)
{
	int status;

	if (image->needs_polling) {
		status = weft_thread_start(&image->poller, "ceph-poll", poll_size, image);
		image->is_polled = status == 0;
	} else {
		status = weft_ceph.rbd_update_watch(image->handle, &image->watch, header_changed, image);
		image->is_watched = status == 0;
	}
	return status;
}

/* A successor that failed would leave its watch behind, and every user of the image would wait for that. */
static int reopen_handle(struct weft_rbd_image *image, rados_t rados, struct weft_error *error)
{
	int status = weft_ceph.rados_ioctx_create2(rados, image->pool_id, &image->pool);

	if (status == 0)
		status = (image->needs_polling || weft_is_taking_over()
				  ? weft_ceph.rbd_open_by_id_read_only
				  : weft_ceph.rbd_open_by_id)(image->pool, image->id, &image->handle, NULL);
	image->has_lost_data |= status == -ENOENT;
	if (status == -ENOENT)
		return weft_fail(error, status, "the image has been deleted");
	return status < 0 ? weft_fail(error, status, "cannot open the image: %s", weft_ceph_strerror(status))
			  : 0;
}

static int open_handle(struct weft_rbd_image *image, const struct weft_rbd_cluster *cluster, rados_t rados,
		       const struct weft_rbd_opts *opts, struct weft_error *error)
{
	int status = weft_ceph.rados_ioctx_create(rados, opts->pool_name, &image->pool);

	if (status == -ENOENT)
		return weft_fail(error, status, "the cluster has no pool '%s'; `ceph osd pool ls` lists them",
				 opts->pool_name);
	if (status == 0)
		status = weft_ceph.rbd_open(image->pool, opts->image_name, &image->handle, NULL);
	/*
	 * Only as a last resort, since it sets no watch, and so does not keep the image from being deleted.
	 */
	image->needs_polling = status == -EPERM && image->pool && opts->read_only;
	if (image->needs_polling)
		status = weft_ceph.rbd_open_read_only(image->pool, opts->image_name, &image->handle, NULL);
	if (status == -ENOENT)
		return weft_fail(error, status, "pool %s has no image '%s'; `rbd ls` lists them",
				 opts->pool_name, opts->image_name);
	if (status == -EPERM)
		return weft_fail(error, status, "client.%.100s may not %s %s/%s: check its capabilities",
				 cluster->opts.user_id ?: "admin", opts->read_only ? "read" : "write to",
				 opts->pool_name, opts->image_name);
	if (status < 0)
		return weft_fail(error, status, "cannot open %s/%s: %s", opts->pool_name, opts->image_name,
				 weft_ceph_strerror(status));
	return 0;
}

/*
 * Names are left out, as they can be changed and used again. Hosts know disks by this, so it never changes.
 */
static int derive_uuid(struct weft_rbd_image *image, const struct weft_rbd_cluster *cluster,
		       uint32_t block_size, struct weft_error *error)
{
	char id[sizeof(image->id)], origin[256];
	int status = weft_ceph.rbd_get_id(image->handle, id, sizeof(id));

	if (status < 0)
		return weft_fail(error, status, "the image has no ID (%s): if it is of format 1, convert it",
				 strerror(-status));
	if (image->id[0] && strcmp(id, image->id) != 0)
		return weft_fail(error, -ESTALE,
				 "the image of that name has the ID %s, not %s: it is another disk, so leave "
				 "out image_id and every uuid if you mean it",
				 id, image->id);
	memcpy(image->id, id, strlen(id) + 1);
	image->pool_id = weft_ceph.rados_ioctx_get_id(image->pool);
	snprintf(image->storage, sizeof(image->storage), "image %s in pool %" PRId64 " of cluster %.36s", id,
		 image->pool_id, cluster->fsid);
	snprintf(origin, sizeof(origin), "rbd:%s:%" PRId64 ":%s:%" PRIu32, cluster->fsid, image->pool_id, id,
		 block_size);
	weft_uuid_derive(&image->uuid, origin);
	return 0;
}

static int examine(struct weft_rbd_image *image, const struct weft_rbd_opts *opts, struct weft_error *error)
{
	uint64_t stripe_bytes = 0, features = 0;
	int status = watch(image);

	status = status ?: measure(image);
	status = status ?: weft_ceph.rbd_get_stripe_unit(image->handle, &stripe_bytes);
	status = status ?: weft_ceph.rbd_get_features(image->handle, &features);
	if (status)
		return weft_fail(error, status, "cannot examine the image: %s", strerror(-status));
	if (image->is_known)
		return 0;
	if (image->size_bytes < opts->block_size)
		return weft_fail(error, -EINVAL,
				 "the image is smaller than one block: grow it with `rbd resize`");
	/* Only what lies in one object is written atomically. */
	if (stripe_bytes % opts->block_size)
		return weft_fail(error, -EINVAL,
				 "block_size must divide the image's stripe unit, %" PRIu64 " bytes",
				 stripe_bytes);
	if ((features & RBD_FEATURE_EXCLUSIVE_LOCK) && !opts->read_only)
		weft_log(WEFT_LOG_NOTICE,
			 "%s/%s has the feature exclusive-lock, so gateways take turns at writing: see `rbd "
			 "feature disable`",
			 opts->pool_name, opts->image_name);
	return 0;
}

int weft_rbd_image_open(struct weft_rbd_image *image, const struct weft_rbd_cluster *cluster,
			const struct weft_rbd_connection *connection, const struct weft_rbd_opts *opts,
			struct weft_error *error)
{
	int status = image->is_known || weft_is_taking_over()
			     ? reopen_handle(image, connection->rados, error)
			     : open_handle(image, cluster, connection->rados, opts, error);

	if (status || (!image->is_known && derive_uuid(image, cluster, opts->block_size, error)))
		return error->code;
	if (weft_rbd_check_caches(image->handle, error) || examine(image, opts, error))
		return error->code;
	image->is_known = true;
	return 0;
}

static int ignore_progress(uint64_t done, uint64_t total, void *arg)
{
	return 0;
}

int weft_rbd_image_grow(struct weft_rbd_image *image, uint64_t size_bytes, struct weft_error *error)
{
	int status = weft_ceph.rbd_resize2(image->handle, size_bytes, false, ignore_progress, NULL);
	int measured = measure(image);

	if (status == -EINVAL && size_bytes < image->size_bytes)
		return weft_fail(error, status,
				 "new_size must be at least %" PRIu64 " MiB, as the image can only grow",
				 weft_round_up(image->size_bytes, 1 << 20) >> 20);
	status = status ?: measured;
	return status ? weft_fail(error, status, "cannot resize the image: %s", strerror(-status)) : 0;
}

void weft_rbd_image_close(struct weft_rbd_image *image)
{
	if (image->is_polled) {
		sem_post(&image->stop_polling);
		pthread_join(image->poller, NULL);
	}
	if (image->is_watched)
		weft_ceph.rbd_update_unwatch(image->handle, image->watch);
	if (image->handle)
		weft_ceph.rbd_close(image->handle);
	if (image->pool)
		weft_ceph.rados_ioctx_destroy(image->pool);
	image->is_polled = image->is_watched = false;
	image->handle = image->pool = NULL;
}

void weft_rbd_image_destroy(struct weft_rbd_image *image)
{
	sem_destroy(&image->stop_polling);
	pthread_mutex_destroy(&image->measuring);
}
