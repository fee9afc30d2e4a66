#include "bdev/mirror/engine.h"

static struct weft_mirror_channel *channel_of(struct weft_msg *msg)
{
	return weft_container_of(msg, struct weft_mirror_channel, fence);
}

static void count_passed(struct weft_msg *msg)
{
	struct weft_mirror *mirror = channel_of(msg)->mirror;

	mirror->fence_found_busy |= channel_of(msg)->has_busy_base;
	if (--mirror->fence_left == 0)
		mirror->fence_passed(mirror);
}

void weft_mirror_fence_recheck(struct weft_mirror_channel *channel)
{
	if (channel->writes[!channel->epoch])
		return;

	unsigned slot = channel->mirror->fence_slot;
	const struct weft_base_channel *base =
		slot == WEFT_MIRROR_NO_SLOT ? NULL : channel->stacked.bases[slot];

	channel->is_fenced = false;
	channel->has_busy_base = base && base->in_flight;
	weft_trail_settle(channel, base ? &channel->mirror->members[slot] : NULL);
	weft_reactor_post(channel->mirror->home, &channel->fence, count_passed);
}

static void visit(struct weft_msg *msg)
{
	struct weft_mirror_channel *channel = channel_of(msg);

	channel->epoch = !channel->epoch;
	channel->is_fenced = true;
	weft_mirror_fence_recheck(channel);
}

void weft_mirror_fence(struct weft_mirror *mirror, unsigned slot, void (*passed)(struct weft_mirror *mirror))
{
	mirror->fence_left = weft_reactor_count();
	mirror->fence_slot = slot;
	mirror->fence_found_busy = false;
	mirror->fence_passed = passed;
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		struct weft_reactor *reactor = weft_reactor_at(i);

		weft_reactor_post(reactor, &weft_mirror_channel(mirror, reactor)->fence, visit);
	}
}
