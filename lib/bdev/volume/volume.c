/* A volume's life as a bdev: what it promises, its size and its end. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/stack.h"
#include "bdev/volume/channel.h"
#include "bdev/volume/claim.h"
#include "util/log.h"

static void removed(void *disk)
{
	weft_list_remove(&((struct weft_volume *)disk)->link);
}

static void unused(void *disk)
{
	weft_claim_release(((struct weft_volume *)disk)->claim);
}

static const struct weft_bdev_backend volume_backend = {
	.channel_size = sizeof(struct weft_volume_channel),
	.init_channel = weft_volume_init_channel,
	.submit = weft_volume_submit,
	.removed = removed,
	.unused = unused,
	.close_channel = weft_volume_close_channel,
	.close = weft_stack_close,
};

const struct weft_volume *weft_volume_of(const struct weft_bdev *bdev, enum weft_volume_kind kind)
{
	const struct weft_volume *volume = weft_bdev_disk(bdev, &volume_backend);

	return volume && volume->kind == kind ? volume : NULL;
}

static void narrow_to(struct weft_bdev_info *info, const struct weft_bdev_info *base)
{
	info->physical_block_size = WEFT_MAX(info->physical_block_size, base->physical_block_size);
	info->depth = WEFT_MAX(info->depth, base->depth + 1);
	info->ops &= base->ops;
	info->read_only |= base->read_only;
	info->volatile_cache |= base->volatile_cache;
	info->unmap_reads_zeroes &= base->unmap_reads_zeroes;
	if (info->numa_node != base->numa_node)
		info->numa_node = WEFT_NUMA_ANY;
}

int weft_volume_describe(struct weft_bdev_info *info, struct weft_bdev *const *bases, unsigned count,
			 struct weft_error *error)
{
	*info = *weft_bdev_get_info(bases[0]);
	for (unsigned i = 0; i < count; i++) {
		const struct weft_bdev_info *base = weft_bdev_get_info(bases[i]);

		if (base->block_size != info->block_size)
			return weft_fail(error, -EINVAL,
					 "the bases must have one block size, but %s has %" PRIu32
					 " and %s has %" PRIu32,
					 info->name, info->block_size, base->name, base->block_size);
		/* A fused write would be atomic in one way on some strips, and in another on the rest. */
		if (base->shared != info->shared)
			return weft_fail(error, -EINVAL,
					 "the bases must all be shared with other machines, or none, but %s "
					 "is and %s is not",
					 base->shared ? base->name : info->name,
					 base->shared ? info->name : base->name);
		if (weft_stack_check_base(bases[i], error))
			return error->code;
		narrow_to(info, base);
	}
	return 0;
}

/* Stripes end with the smallest base. Otherwise only the last can give more without moving any block. */
static uint64_t capacity_blocks(const struct weft_volume *volume)
{
	const struct weft_layout *layout = &volume->layout;
	unsigned last = layout->bases - 1;
	uint64_t blocks = weft_bdev_num_blocks(volume->bases[last]);

	for (unsigned i = 0; i < last && layout->striped; i++)
		blocks = WEFT_MIN(blocks, weft_bdev_num_blocks(volume->bases[i]));
	blocks = blocks >> layout->strip_shift << layout->strip_shift;
	return layout->striped ? blocks * layout->bases : volume->starts[last] + blocks;
}

void weft_volume_follow_bases(struct weft_volume *volume)
{
	struct weft_error error;

	if (volume->kind != WEFT_VOLUME_SPLIT &&
	    weft_bdev_resize(volume->bdev, capacity_blocks(volume), &error))
		weft_log(WEFT_LOG_WARNING, "bdev %s cannot grow with its bases: %s",
			 weft_bdev_get_info(volume->bdev)->name, error.text);
}

struct weft_bdev *weft_volume_register(struct weft_claim *claim, const struct weft_volume *plan,
				       const struct weft_bdev_info *info, uint64_t num_blocks,
				       struct weft_error *error)
{
	size_t starts_size = claim->base_count * sizeof(uint64_t);
	struct weft_volume *volume = calloc(1, sizeof(*volume) + starts_size);

	if (!volume) {
		weft_fail(error, -ENOMEM, "no memory for another bdev");
		return NULL;
	}
	*volume = *plan;
	if (plan->layout.starts)
		memcpy(volume->starts, plan->layout.starts, starts_size);
	volume->layout.starts = volume->starts;
	volume->bases = claim->bases;
	volume->claim = claim;
	claim->holds++;

	struct weft_bdev *bdev = weft_bdev_register(&volume_backend, volume, info,
						    num_blocks ?: capacity_blocks(volume), error);

	if (bdev) {
		volume->bdev = bdev;
		weft_list_append(&claim->volumes, &volume->link);
	}
	return bdev;
}
