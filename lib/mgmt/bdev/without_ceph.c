/* What stands in for rbd.c and lib/bdev/rbd after ./configure --without-rbd. */
#include <errno.h>

#include "bdev/rbd/rbd.h"
#include "handover/part.h"
#include "mgmt/bdev/ceph.h"

#ifndef WEFT_WITH_RBD

#define REFUSE(method)                                                                                       \
	int weft_handle_##method(struct weft_rpc_call *call, const struct weft_params_##method *params)      \
	{                                                                                                    \
		return weft_fail(&call->error, -ENOTSUP,                                                     \
				 "this weft was built without Ceph: install librbd-dev, and configure it "   \
				 "without --without-rbd");                                                   \
	}

REFUSE(bdev_rbd_create)
REFUSE(bdev_rbd_delete)
REFUSE(bdev_rbd_resize)
REFUSE(bdev_rbd_register_cluster)
REFUSE(bdev_rbd_unregister_cluster)
REFUSE(bdev_rbd_get_clusters_info)
REFUSE(bdev_rbd_get_gateways)

static bool owns(const struct weft_bdev *bdev)
{
	return false;
}

const struct weft_bdev_kind weft_rbd_kind = { .owns = owns };

const struct weft_handover_part weft_rbd_clusters_handover = { .name = WEFT_RBD_CLUSTERS_PART };
const struct weft_handover_part weft_rbd_images_handover = { .name = WEFT_RBD_IMAGES_PART };

void weft_save_cluster(struct weft_buffer *out, const char *const *key)
{
}

const struct weft_rbd_opts *weft_rbd_get_opts(const struct weft_bdev *bdev)
{
	return NULL;
}

void weft_rbd_visit_gateways(const struct weft_bdev *bdev,
			     void (*visit)(const struct weft_gateway_info *gateway, void *arg), void *arg)
{
}

struct weft_fencing_stats weft_rbd_get_fencing_stats(const struct weft_bdev *bdev)
{
	return (struct weft_fencing_stats){ 0 };
}

void weft_rbd_begin_stop(void)
{
}

void weft_rbd_stop(void)
{
}

#endif
