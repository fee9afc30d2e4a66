#include "bdev/hole.h"

#include "bdev/layer.h"

bool weft_bdev_find_hole(struct weft_bdev_channel *channel, struct weft_hole_query *query)
{
	const struct weft_bdev_backend *backend = channel->bdev->backend;

	query->is_hole = false;
	return backend->find_hole && backend->find_hole(channel->backend_state, query);
}

static void deliver(struct weft_msg *msg)
{
	struct weft_hole_query *query = weft_container_of(msg, struct weft_hole_query, job.msg);

	query->done(query);
}

void weft_hole_answer(struct weft_hole_query *query, struct weft_reactor *reactor, bool is_hole)
{
	query->is_hole = is_hole;
	query->job = (struct weft_job){ 0 };
	weft_reactor_post(reactor, &query->job.msg, deliver);
}
