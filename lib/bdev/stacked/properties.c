/* What a stacked bdev can promise, given its bases. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/stacked/stacked.h"
#include "util/common.h"

static int narrow_to(struct weft_bdev_info *info, const struct weft_bdev_info *base, struct weft_error *error)
{
	if (base->block_size != info->block_size)
		return weft_fail(error, -EINVAL,
				 "the bases must have one block size, but %s has %" PRIu32
				 " and %s has %" PRIu32,
				 info->name, info->block_size, base->name, base->block_size);
	/* A fused write would be atomic in one way on some strips, and in another on the rest. */
	if (base->shared != info->shared)
		return weft_fail(error, -EINVAL,
				 "the bases must all be shared with other machines, or none, but %s is and "
				 "%s is not",
				 base->shared ? base->name : info->name,
				 base->shared ? info->name : base->name);
	if (base->depth >= WEFT_STACKED_DEPTH_MAX)
		return weft_fail(error, -EINVAL, "bdev %s already stands on %d others, which is the limit",
				 base->name, WEFT_STACKED_DEPTH_MAX);
	info->physical_block_size = WEFT_MAX(info->physical_block_size, base->physical_block_size);
	info->advised_unmap_blocks =
		weft_tighter_limit(info->advised_unmap_blocks, base->advised_unmap_blocks);
	info->depth = WEFT_MAX(info->depth, base->depth + 1);
	info->ops &= base->ops;
	info->read_only |= base->read_only;
	info->volatile_cache |= base->volatile_cache;
	info->unmap_reads_zeroes &= base->unmap_reads_zeroes;
	info->refuses_if_expected |= base->refuses_if_expected;
	if (info->numa_node != base->numa_node)
		info->numa_node = WEFT_NUMA_ANY;
	return 0;
}

int weft_stacked_describe(struct weft_bdev_info *info, struct weft_bdev *const *bases, unsigned count,
			  struct weft_error *error)
{
	unsigned first = 0;

	while (!bases[first])
		first++;
	*info = *weft_bdev_get_info(bases[first]);
	info->storage = "";
	info->may_be_empty = false;
	for (unsigned i = first; i < count; i++) {
		if (bases[i] && narrow_to(info, weft_bdev_get_info(bases[i]), error))
			return error->code;
	}
	return 0;
}

/* NULL if none is. The depth also keeps a bdev from standing on itself. */
static const char *broken_promise(const struct weft_bdev_info *before, const struct weft_bdev_info *after)
{
	if (after->depth != before->depth)
		return "stands on too many others";
	if (after->ops != before->ops || after->refuses_if_expected != before->refuses_if_expected)
		return "lacks a command";
	if (after->read_only != before->read_only)
		return "is read-only";
	if (after->volatile_cache != before->volatile_cache)
		return "has a volatile cache";
	if (after->unmap_reads_zeroes != before->unmap_reads_zeroes)
		return "does not read deallocated blocks as zeroes";
	return NULL;
}

int weft_stacked_check_base(const struct weft_stacked *stacked, const struct weft_bdev *bdev,
			    struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(stacked->bdev),
				    *base = weft_bdev_get_info(bdev);
	struct weft_bdev_info narrowed = *info;

	if (narrow_to(&narrowed, base, error))
		return error->code;
	if (stacked->kind->makes_up_for_commands) {
		narrowed.ops = info->ops;
		narrowed.unmap_reads_zeroes = info->unmap_reads_zeroes;
	}

	const char *flaw = broken_promise(info, &narrowed);

	if (flaw)
		return weft_fail(error, -EINVAL, "bdev %s cannot be a base of %s, because it %s", base->name,
				 info->name, flaw);
	return weft_bdev_check_unused(bdev, error);
}
