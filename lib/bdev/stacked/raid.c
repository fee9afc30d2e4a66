#include "bdev/stacked/raid.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "util/common.h"

struct raid {
	struct weft_stacked stacked;
	bool striped;
	unsigned strip_shift;
	uint64_t starts[WEFT_STACKED_BASES_MAX], offsets[WEFT_STACKED_BASES_MAX];
};

struct weft_layout weft_raid_layout(const struct weft_stacked *stacked)
{
	const struct raid *raid = (const struct raid *)stacked;

	return (struct weft_layout){ stacked->base_count, raid->striped, raid->strip_shift, 0,
				     raid->starts,        raid->offsets };
}

static uint64_t whole_strips(const struct raid *raid, uint64_t blocks)
{
	return blocks >> raid->strip_shift << raid->strip_shift;
}

static uint64_t room_in(const struct weft_bdev *base, uint64_t offset)
{
	return weft_bdev_num_blocks(base) - WEFT_MIN(offset, weft_bdev_num_blocks(base));
}

/* Stripes end with the smallest base. Otherwise only the last can give more without moving any block. */
static uint64_t capacity(const struct weft_stacked *stacked)
{
	const struct raid *raid = (const struct raid *)stacked;
	unsigned last = stacked->base_count - 1;
	uint64_t room = UINT64_MAX;

	for (unsigned i = raid->striped ? 0 : last; i <= last; i++)
		room = WEFT_MIN(room, room_in(weft_stacked_base(stacked, i), raid->offsets[i]));
	room = whole_strips(raid, room);
	return raid->striped ? room * stacked->base_count : raid->starts[last] + room;
}

static const struct weft_stacked_kind kind = {
	.size = sizeof(struct raid),
	.capacity = capacity,
	.map = weft_raid_layout,
};

const struct weft_stacked *weft_raid_of(const struct weft_bdev *bdev)
{
	return weft_stacked_of(bdev, &kind);
}

/* In blocks, or 0 on failure. */
static uint64_t measure_strip(const struct weft_raid_opts *opts, uint32_t block_size,
			      struct weft_error *error)
{
	uint64_t blocks = opts->strip_size_kb * UINT64_C(1024) / block_size;

	if (weft_is_power_of_two(opts->strip_size_kb) && blocks)
		return blocks;
	weft_fail(error, -EINVAL,
		  "strip_size_kb is %" PRIu32
		  ", but must be a power of two, such as 64, that holds a block of %" PRIu32 " bytes",
		  opts->strip_size_kb, block_size);
	return 0;
}

static int check_base(const struct weft_raid_opts *opts, unsigned index, uint64_t strip_blocks,
		      struct weft_error *error)
{
	const char *name = weft_bdev_get_info(opts->bases[index])->name;
	uint64_t available = room_in(opts->bases[index], opts->data_offsets[index]);
	uint64_t wanted = opts->data_sizes[index];

	if (available < strip_blocks)
		return weft_fail(error, -EINVAL, "bdev %s is smaller than one strip of %" PRIu32 " KiB%s",
				 name, opts->strip_size_kb,
				 opts->data_offsets[index] ? " and a superblock" : "");
	if (wanted > available || wanted % strip_blocks)
		return weft_fail(error, -EINVAL,
				 "data_sizes asks for %" PRIu64
				 " blocks of bdev %s, but must be whole strips "
				 "of %" PRIu64 " within its %" PRIu64,
				 wanted, name, strip_blocks, available);
	return 0;
}

/* Of everything that decides where a block lies, but not of the size, which may grow. */
static void derive_uuid(struct weft_uuid *uuid, const struct weft_raid_opts *opts, const uint64_t *starts)
{
	char origin[64];

	snprintf(origin, sizeof(origin), "%s with strips of %" PRIu32 " KiB",
		 opts->striped ? "raid0" : "concat", opts->strip_size_kb);
	weft_uuid_derive(uuid, origin);
	for (unsigned i = 0; i < opts->base_count; i++) {
		const struct weft_uuid so_far = *uuid;
		const struct {
			struct weft_uuid uuid;
			uint64_t start;
		} base = { weft_bdev_get_info(opts->bases[i])->uuid, htole64(starts[i]) };

		weft_uuid_derive_in(uuid, &so_far, &base, sizeof(base));
	}
}

static int describe(struct weft_bdev_info *info, const struct weft_raid_opts *opts, uint64_t strip_blocks,
		    struct weft_error *error)
{
	for (unsigned i = 0; i < opts->base_count; i++) {
		if (check_base(opts, i, strip_blocks, error))
			return error->code;
	}
	info->product_name = "Raid Volume";
	info->physical_block_size =
		(uint32_t)WEFT_MIN(info->physical_block_size, strip_blocks * info->block_size);
	if (opts->base_count > 1)
		info->optimal_io_boundary = opts->striped ? (uint32_t)strip_blocks : 0;
	info->uuid = opts->uuid;
	return weft_bdev_set_name(info, opts->name, error);
}

struct weft_bdev *weft_raid_create(const struct weft_raid_opts *opts, struct weft_error *error)
{
	struct weft_bdev_info info;

	if (weft_stacked_describe(&info, opts->bases, opts->base_count, error))
		return NULL;

	uint64_t strip_blocks = measure_strip(opts, info.block_size, error);

	if (!strip_blocks || describe(&info, opts, strip_blocks, error))
		return NULL;

	struct raid plan = { .stacked = { &kind, opts->base_count },
			     .striped = opts->striped,
			     .strip_shift = (unsigned)__builtin_ctzll(strip_blocks) };

	memcpy(plan.offsets, opts->data_offsets, sizeof(plan.offsets));
	for (unsigned i = 0; i + 1 < opts->base_count && !opts->striped; i++) {
		uint64_t available = whole_strips(&plan, room_in(opts->bases[i], plan.offsets[i]));

		plan.starts[i + 1] = plan.starts[i] + (opts->data_sizes[i] ?: available);
	}
	if (weft_uuid_is_zero(&info.uuid))
		derive_uuid(&info.uuid, opts, plan.starts);
	return weft_stacked_create(&plan.stacked, &info, opts->bases, error);
}
