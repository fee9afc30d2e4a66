#include "bdev/hole.h"

#include "bdev/layer.h"

bool weft_bdev_find_hole(struct weft_bdev_channel *channel, struct weft_hole_query *query)
{
	const struct weft_bdev_backend *backend = channel->bdev->backend;

	query->is_hole = false;
	return backend->find_hole && backend->find_hole(channel->backend_state, query);
}
