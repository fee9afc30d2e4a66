#include "bdev/cache_loss.h"

#include "bdev/layer.h"

static uint64_t latest;

static void look_at_base(struct weft_bdev *base, void *is_touched)
{
	*(bool *)is_touched |= base->last_cache_loss == latest;
}

void weft_bdevs_note_cache_loss(bool (*is_affected)(const struct weft_bdev *bdev, void *arg), void *arg)
{
	latest++;
	/* A base is usually older than what stands on it, so the second round is the last. */
	for (bool has_spread = true; has_spread;) {
		has_spread = false;
		for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
			if (!bdev->info.volatile_cache || bdev->last_cache_loss == latest)
				continue;

			bool is_touched = is_affected(bdev, arg);

			weft_bdev_visit_bases(bdev, look_at_base, &is_touched);
			if (is_touched)
				bdev->last_cache_loss = latest;
			has_spread |= is_touched;
		}
	}
}

uint64_t weft_bdev_last_cache_loss(const struct weft_bdev *bdev)
{
	return bdev->last_cache_loss;
}
