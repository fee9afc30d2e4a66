#include "bdev/limits.h"

#include "bdev/layer.h"
#include "bdev/rate_limiter.h"

int weft_bdev_set_limits(struct weft_bdev *bdev, const struct weft_rate_limits *limits,
			 struct weft_error *error)
{
	if (weft_rate_limiter_set(&bdev->limiter, limits, error))
		return error->code;
	bdev->limits = *limits;
	weft_bdev_review_limits(bdev);
	return 0;
}

const struct weft_rate_limits *weft_bdev_get_limits(const struct weft_bdev *bdev)
{
	return &bdev->limits;
}

bool weft_bdev_is_limited(const struct weft_bdev *bdev)
{
	return bdev->is_limited;
}

const struct weft_rate_limiter *weft_bdev_limiter(const struct weft_bdev *bdev)
{
	return bdev->limiter;
}

void weft_bdev_review_limits(struct weft_bdev *bdev)
{
	bool is_limited = weft_rate_limiter_is_set(bdev->limiter) ||
			  (bdev->backend->has_limited_base && bdev->backend->has_limited_base(bdev->disk));

	if (atomic_exchange(&bdev->is_limited, is_limited) != is_limited && bdev->user && bdev->user->limited)
		bdev->user->limited(bdev->user);
}

void weft_bdev_visit_limiters(struct weft_bdev_channel *channel, uint64_t lba, uint64_t blocks,
			      weft_limiter_visitor *visit, void *arg)
{
	const struct weft_bdev *bdev = channel->bdev;

	if (!bdev->is_limited)
		return;
	if (bdev->limiter)
		visit(bdev->limiter, blocks, arg);
	if (bdev->backend->visit_limiters)
		bdev->backend->visit_limiters(channel->backend_state, lba, blocks, visit, arg);
}
