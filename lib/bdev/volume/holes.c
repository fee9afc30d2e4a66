/* Looks a range up place by place, and asks an outside parent about those that are read from there. */
#include "bdev/volume/holes.h"

#include "bdev/volume/engine.h"

enum {
	LOOKUPS_PER_TURN = 1024
};

struct inquiry {
	struct weft_hole_query *query;
	const struct weft_volume_channel *channel;
	uint64_t block, end; /* what is left, in the store's blocks */
	uint64_t version;    /* the store's, from before this turn's lookups */
	struct weft_msg msg;
	struct weft_hole_query outside;
	struct weft_bdev_io flight; /* keeps the outside parent from being given back while it is asked */
};

static void look_further(struct inquiry *inquiry);

static void finish(struct inquiry *inquiry, bool is_hole)
{
	weft_hole_answer(inquiry->query, inquiry->channel->lane->reactor, is_hole);
	free(inquiry);
}

static void resume(struct weft_msg *msg)
{
	look_further(weft_container_of(msg, struct inquiry, msg));
}

static void outside_answered(struct weft_hole_query *outside)
{
	struct inquiry *inquiry = weft_container_of(outside, struct inquiry, outside);

	weft_lane_leave_outside(&inquiry->flight);
	if (outside->is_hole)
		look_further(inquiry);
	else
		finish(inquiry, false);
}

/* What lies beyond the parent's end reads as zeroes. False if all of the place does, and nothing was asked.
 */
static bool ask_outside(struct inquiry *inquiry, struct weft_bdev *bdev, uint64_t block, uint64_t count)
{
	struct weft_lane *lane = inquiry->channel->lane;
	unsigned shift = lane->store->geometry.block_shift -
			 (unsigned)__builtin_ctz(weft_bdev_get_info(bdev)->block_size);
	uint64_t lba = block << shift, end = WEFT_MIN((block + count) << shift, weft_bdev_num_blocks(bdev));

	if (lba >= end)
		return false;
	inquiry->outside = (struct weft_hole_query){ outside_answered, lba, end - lba };
	if (weft_bdev_find_hole(weft_bdev_channel(bdev, lane->reactor), &inquiry->outside))
		weft_lane_enter_outside(lane, &inquiry->flight, inquiry->version);
	else
		finish(inquiry, false);
	return true;
}

static void look_further(struct inquiry *inquiry)
{
	const struct weft_volume_channel *channel = inquiry->channel;

	inquiry->version = weft_store_version(channel->lane->store);
	for (unsigned i = 0; i < LOOKUPS_PER_TURN && inquiry->block < inquiry->end; i++) {
		uint64_t block = inquiry->block;
		struct weft_place place = weft_lookup(channel->lane->store, &channel->volume->layer, block,
						      inquiry->end - block);
		struct weft_bdev *outside = place.kind == WEFT_PLACE_OUTSIDE ? place.outside->bdev : NULL;

		inquiry->block += place.count;
		if (!outside && !weft_place_is_zero(place)) {
			finish(inquiry, false);
			return;
		}
		if (outside && ask_outside(inquiry, outside, block, place.count))
			return;
	}
	if (inquiry->block < inquiry->end)
		weft_reactor_post(channel->lane->reactor, &inquiry->msg, resume);
	else
		finish(inquiry, true);
}

bool weft_volume_find_hole(void *state, struct weft_hole_query *query)
{
	const struct weft_volume_channel *channel = state;
	const struct weft_geometry *geometry = &channel->lane->store->geometry;
	unsigned shift = geometry->block_shift - geometry->sector_shift;
	struct inquiry *inquiry = calloc(1, sizeof(*inquiry));

	if (!inquiry) {
		weft_hole_answer(query, channel->lane->reactor, false);
		return true;
	}
	inquiry->query = query;
	inquiry->channel = channel;
	inquiry->block = query->lba >> shift;
	inquiry->end = ((query->lba + query->blocks - 1) >> shift) + 1;
	look_further(inquiry);
	return true;
}
