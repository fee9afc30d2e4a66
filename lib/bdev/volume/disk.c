/* A volume as a backend of the block layer. */
#include <errno.h>

#include "bdev/layer.h"
#include "bdev/stacked/stacked.h"
#include "bdev/volume/holes.h"
#include "bdev/volume/outside.h"
#include "util/log.h"

static void init_channel(void *state, void *disk, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	struct weft_volume_channel *channel = state;
	struct weft_volume *volume = disk;

	volume->bdev = weft_container_of(state, struct weft_bdev_channel, backend_state)->bdev;
	channel->volume = volume;
	channel->lane = &volume->store->lanes[weft_reactor_index(reactor)];
	weft_lane_offer_direct(channel, direct);
}

static struct weft_bdev *outside_bdev(const struct weft_volume *volume)
{
	return volume->outside ? volume->outside->bdev : NULL;
}

static bool has_limited_base(void *disk)
{
	const struct weft_volume *volume = disk;
	const struct weft_bdev *outside = outside_bdev(volume);

	return weft_bdev_is_limited(volume->store->base) || (outside && weft_bdev_is_limited(outside));
}

/* All of the range counts where its first block lies. One that lies nowhere counts at the base. */
static void visit_limiters(void *state, uint64_t lba, uint64_t blocks, weft_limiter_visitor *visit, void *arg)
{
	const struct weft_volume_channel *channel = state;
	const struct weft_store *store = channel->lane->store;
	const struct weft_geometry *geometry = &store->geometry;
	uint64_t offset = lba << geometry->sector_shift, bytes = blocks << geometry->sector_shift;
	struct weft_place place =
		weft_lookup(store, &channel->volume->layer, offset >> geometry->block_shift, 1);
	struct weft_bdev *bdev =
		(place.kind == WEFT_PLACE_OUTSIDE ? place.outside->bdev : NULL) ?: store->base;
	uint64_t size = weft_bdev_num_blocks(bdev), count = WEFT_MIN(bytes / bdev->info.block_size, size);

	if (place.kind == WEFT_PLACE_BASE)
		offset = place.block << geometry->block_shift;
	weft_bdev_visit_limiters(weft_bdev_channel(bdev, channel->lane->reactor),
				 WEFT_MIN(offset / bdev->info.block_size, size - count), count, visit, arg);
}

static void visit_bases(void *disk, void (*visit)(struct weft_bdev *base, void *arg), void *arg)
{
	visit(((struct weft_volume *)disk)->store->base, arg);
}

static void removed(void *disk)
{
	((struct weft_volume *)disk)->bdev = NULL;
}

static void unused(void *disk)
{
	struct weft_volume *volume = disk;

	volume->bdevs_in_use--;
	weft_store_release(volume->store);
}

/* The volume may have gone by now. Its store seals the log when it closes, and the base flushes. */
static int close_disk(void *disk, struct weft_error *error)
{
	return 0;
}

static const struct weft_bdev_backend volume_backend = {
	.channel_size = sizeof(struct weft_volume_channel),
	.init_channel = init_channel,
	.submit = weft_lane_submit,
	.find_hole = weft_volume_find_hole,
	.has_limited_base = has_limited_base,
	.visit_limiters = visit_limiters,
	.visit_bases = visit_bases,
	.removed = removed,
	.unused = unused,
	.close = close_disk,
};

struct weft_volume *weft_volume_of(const struct weft_bdev *bdev)
{
	return weft_bdev_disk(bdev, &volume_backend);
}

static uint64_t sectors_of(const struct weft_volume *volume)
{
	return weft_store_offset(volume->store, volume->record.size_chunks) >>
	       volume->store->geometry.sector_shift;
}

static int describe(const struct weft_volume *volume, struct weft_bdev_info *info, struct weft_error *error)
{
	const struct weft_store *store = volume->store;
	const struct weft_bdev *outside = outside_bdev(volume);

	if (weft_stacked_describe(info, &store->base, 1, error))
		return error->code;
	info->product_name = "Logical Volume";
	info->uuid = volume->record.uuid;
	info->storage = NULL;
	info->block_size = 1U << store->geometry.sector_shift;
	info->physical_block_size = WEFT_MAX(info->physical_block_size, store->geometry.block_bytes);
	info->optimal_io_boundary = info->advised_unmap_blocks = 0;
	info->ops |= WEFT_BDEV_MODIFYING_OPS | 1 << WEFT_BDEV_FLUSH;
	if (outside && !(outside->info.ops & 1 << WEFT_BDEV_COMPARE))
		info->ops &= ~(1U << WEFT_BDEV_COMPARE);
	info->read_only = store->is_read_only || volume->record.flags & WEFT_LAYER_READ_ONLY;
	info->unmap_reads_zeroes = info->may_be_empty = true;
	return weft_bdev_set_name(info, volume->uuid_text, error);
}

void weft_volume_update_bdev(struct weft_volume *volume)
{
	struct weft_alias alias = weft_volume_alias(volume);
	struct weft_error error;

	if (volume->bdev && strcmp(volume->bdev->alias, alias.text) != 0 &&
	    weft_bdev_set_alias(volume->bdev, alias.text, &error))
		weft_log_limited(WEFT_LOG_WARNING, "volume %s goes only by its uuid, %s: %s", alias.text,
				 volume->uuid_text, error.text);
	if (volume->bdev && weft_bdev_resize(volume->bdev, sectors_of(volume), &error))
		weft_log(WEFT_LOG_ERROR, "volume %s: %s", alias.text, error.text);
}

int weft_volume_register(struct weft_volume *volume, struct weft_error *error)
{
	struct weft_store *store = volume->store;
	struct weft_bdev_info info;

	if (volume->bdev || volume->is_being_deleted)
		return 0;
	if (store->is_closing)
		return weft_store_fail(store, WEFT_NVME_ABORTED_BY_REQUEST, error);
	if ((volume->outside && weft_outside_attach(volume->outside, error)) ||
	    describe(volume, &info, error))
		return error->code;
	volume->bdevs_in_use++;
	store->holds++;
	if (!weft_bdev_register(&volume_backend, volume, &info, sectors_of(volume), error))
		return error->code;
	weft_volume_update_bdev(volume);
	return 0;
}

void weft_store_review_limits(struct weft_store *store)
{
	weft_list_for_each(volume, &store->volumes, struct weft_volume, link) {
		if (volume->bdev)
			weft_bdev_review_limits(volume->bdev);
	}
}
