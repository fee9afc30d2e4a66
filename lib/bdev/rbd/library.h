/* librbd and librados. They bring dozens of other libraries, so they are loaded only when first needed. */
#pragma once

#include <rbd/librbd.h>
#include <stdbool.h>

#include "weft/error.h"

#define WEFT_CEPH_FUNCTIONS(X)                                                                               \
	X(rados_aio_create_completion2)                                                                      \
	X(rados_aio_get_return_value)                                                                        \
	X(rados_aio_notify)                                                                                  \
	X(rados_aio_release)                                                                                 \
	X(rados_blocklist_add)                                                                               \
	X(rados_buffer_free)                                                                                 \
	X(rados_cluster_fsid)                                                                                \
	X(rados_conf_read_file)                                                                              \
	X(rados_conf_set)                                                                                    \
	X(rados_connect)                                                                                     \
	X(rados_create)                                                                                      \
	X(rados_create_read_op)                                                                              \
	X(rados_create_write_op)                                                                             \
	X(rados_decode_notify_response)                                                                      \
	X(rados_free_notify_response)                                                                        \
	X(rados_get_last_version)                                                                            \
	X(rados_getaddrs)                                                                                    \
	X(rados_ioctx_create)                                                                                \
	X(rados_ioctx_create2)                                                                               \
	X(rados_ioctx_destroy)                                                                               \
	X(rados_ioctx_get_id)                                                                                \
	X(rados_mon_command)                                                                                 \
	X(rados_notify_ack)                                                                                  \
	X(rados_omap_get_end)                                                                                \
	X(rados_omap_get_next2)                                                                              \
	X(rados_read_op_omap_get_vals2)                                                                      \
	X(rados_read_op_operate)                                                                             \
	X(rados_release_read_op)                                                                             \
	X(rados_release_write_op)                                                                            \
	X(rados_set_pool_full_try)                                                                           \
	X(rados_shutdown)                                                                                    \
	X(rados_stat)                                                                                        \
	X(rados_unwatch2)                                                                                    \
	X(rados_wait_for_latest_osdmap)                                                                      \
	X(rados_watch3)                                                                                      \
	X(rados_watch_check)                                                                                 \
	X(rados_watch_flush)                                                                                 \
	X(rados_write_op_assert_version)                                                                     \
	X(rados_write_op_create)                                                                             \
	X(rados_write_op_omap_rm_keys2)                                                                      \
	X(rados_write_op_omap_set2)                                                                          \
	X(rados_write_op_operate)                                                                            \
	X(rados_write_op_remove)                                                                             \
	X(rbd_aio_compare_and_write)                                                                         \
	X(rbd_aio_create_completion)                                                                         \
	X(rbd_aio_flush)                                                                                     \
	X(rbd_aio_get_return_value)                                                                          \
	X(rbd_aio_read)                                                                                      \
	X(rbd_aio_readv)                                                                                     \
	X(rbd_aio_release)                                                                                   \
	X(rbd_aio_write_zeroes)                                                                              \
	X(rbd_aio_writev)                                                                                    \
	X(rbd_close)                                                                                         \
	X(rbd_config_image_list)                                                                             \
	X(rbd_config_image_list_cleanup)                                                                     \
	X(rbd_get_features)                                                                                  \
	X(rbd_get_id)                                                                                        \
	X(rbd_get_size)                                                                                      \
	X(rbd_get_stripe_unit)                                                                               \
	X(rbd_open)                                                                                          \
	X(rbd_open_by_id)                                                                                    \
	X(rbd_open_by_id_read_only)                                                                          \
	X(rbd_open_read_only)                                                                                \
	X(rbd_resize2)                                                                                       \
	X(rbd_trash_get)                                                                                     \
	X(rbd_trash_get_cleanup)                                                                             \
	X(rbd_update_unwatch)                                                                                \
	X(rbd_update_watch)

#define WEFT_CEPH_MEMBER(function) __typeof__(function) *(function);

extern struct weft_ceph {
	bool compares_only_sectors; /* in a compare-and-write: 512 bytes */
	WEFT_CEPH_FUNCTIONS(WEFT_CEPH_MEMBER)
} weft_ceph;

/* Fills in `weft_ceph`, for good. Any thread; blocks. */
int weft_ceph_load(struct weft_error *error);

/* As strerror(), for a negative errno that Ceph has given. */
const char *weft_ceph_strerror(int status);
