/* A stacked bdev's life, as a backend of the block layer. */
#include "bdev/stacked/stacked.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/layer.h"
#include "bdev/stacked/bases.h"
#include "bdev/stacked/mapped.h"

/* The channel's table of bases follows it. */
static size_t channel_size(const struct weft_stacked_kind *kind)
{
	return kind->map ? sizeof(struct weft_mapped_channel) : kind->channel_size;
}

static void init_channel(void *state, void *disk, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	struct weft_stacked_channel *channel = state;
	struct weft_stacked *stacked = disk;

	stacked->bdev = weft_container_of(state, struct weft_bdev_channel, backend_state)->bdev;
	channel->bases = (void *)((char *)state + channel_size(stacked->kind));
	channel->stacked = stacked;
	channel->reactor = reactor;
	channel->block_size = stacked->bdev->info.block_size;
	channel->kind = stacked->kind;
	weft_list_init(&channel->waiting);
	weft_bdev_children_init(&channel->children);
	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (stacked->slots[i])
			channel->bases[i] = &stacked->slots[i]->channels[weft_reactor_index(reactor)];
	}
	if (stacked->kind->map)
		weft_mapped_init_channel(state, direct);
	else if (stacked->kind->init_channel)
		stacked->kind->init_channel(channel);
	if (stacked->kind->offer_direct)
		stacked->kind->offer_direct(channel, direct);
}

static bool has_limited_base(void *disk)
{
	const struct weft_stacked *stacked = disk;

	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (stacked->slots[i] && weft_bdev_is_limited(weft_stacked_base(stacked, i)))
			return true;
	}
	return false;
}

static void visit_bases(void *disk, void (*visit)(struct weft_bdev *base, void *arg), void *arg)
{
	const struct weft_stacked *stacked = disk;

	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (stacked->slots[i])
			visit(weft_stacked_base(stacked, i), arg);
	}
}

/* A kind without a map may forward an I/O to any of its bases, so it counts at each. */
static void visit_limiters(void *state, uint64_t lba, uint64_t blocks, weft_limiter_visitor *visit, void *arg)
{
	const struct weft_stacked_channel *channel = state;

	for (unsigned i = 0; i < channel->stacked->base_count; i++) {
		struct weft_extent share = { i, lba, blocks };

		if (channel->kind->map)
			share = weft_layout_share(&((struct weft_mapped_channel *)state)->layout, i, lba,
						  blocks);
		if (channel->bases[i] && share.blocks)
			weft_bdev_visit_limiters(channel->bases[i]->channel, share.lba, share.blocks, visit,
						 arg);
	}
}

static void stop_channel(struct weft_msg *msg)
{
	struct weft_stacked_channel *channel = weft_container_of(msg, struct weft_stacked_channel, stop);

	channel->stopping = true;
	channel->kind->stop(channel);
}

/* The messages need no hold: they are ahead of those that close the channels. */
static void removed(void *disk)
{
	struct weft_stacked *stacked = disk;

	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (stacked->slots[i])
			weft_list_remove(&stacked->slots[i]->link);
	}
	for (unsigned i = 0; i < weft_reactor_count() && stacked->kind->stop; i++) {
		struct weft_reactor *reactor = weft_reactor_at(i);

		weft_reactor_post(reactor, &weft_stacked_channel(stacked, reactor)->stop, stop_channel);
	}
	if (stacked->kind->removed)
		stacked->kind->removed(stacked, stacked->bdev->removal);
}

static void deserted(void *disk)
{
	struct weft_stacked *stacked = disk;

	if (stacked->kind->deserted)
		stacked->kind->deserted(stacked);
}

static void release_bases(void *disk)
{
	struct weft_stacked *stacked = disk;

	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (stacked->slots[i])
			weft_base_release(stacked->slots[i]);
	}
}

static void close_channel(void *state)
{
	struct weft_stacked_channel *channel = state;

	if (channel->kind->close_channel)
		channel->kind->close_channel(channel);
	weft_bdev_children_free(&channel->children);
}

/* Nothing needs flushing: the bases do that when their turn comes. */
static int close_disk(void *disk, struct weft_error *error)
{
	struct weft_stacked *stacked = disk;

	if (stacked->kind->close)
		stacked->kind->close(stacked);
	for (unsigned i = 0; i < stacked->base_count; i++)
		free(stacked->slots[i]);
	free(stacked);
	return 0;
}

void *weft_stacked_of(const struct weft_bdev *bdev, const struct weft_stacked_kind *kind)
{
	struct weft_stacked *stacked = bdev->disk;

	return bdev->backend->close == close_disk && stacked->kind == kind ? stacked : NULL;
}

struct weft_bdev *weft_stacked_create_on_claims(const struct weft_stacked *plan,
						const struct weft_bdev_info *info,
						struct weft_claim *const *claims, struct weft_error *error)
{
	const struct weft_stacked_kind *kind = plan->kind;
	size_t table_size = plan->base_count * sizeof(void *);
	struct weft_stacked *stacked = weft_bdev_allocate(kind->size + table_size, error);

	if (!stacked)
		return NULL;
	memcpy(stacked, plan, kind->size);
	stacked->slots = (void *)((char *)stacked + kind->size);
	stacked->backend = (struct weft_bdev_backend){
		.channel_size = channel_size(kind) + table_size,
		.init_channel = init_channel,
		.submit = kind->map ? weft_mapped_submit : weft_stacked_submit,
		.find_hole = kind->map ? weft_mapped_find_hole : kind->find_hole,
		.has_limited_base = has_limited_base,
		.visit_limiters = visit_limiters,
		.visit_bases = visit_bases,
		.removed = removed,
		.deserted = deserted,
		.unused = release_bases,
		.close_channel = close_channel,
		.close = close_disk,
	};
	for (unsigned i = 0; i < stacked->base_count; i++) {
		if (claims[i] && weft_base_attach(stacked, i, claims[i], error)) {
			release_bases(stacked);
			close_disk(stacked, error);
			return NULL;
		}
	}
	return weft_bdev_register(&stacked->backend, stacked, info, weft_stacked_capacity(stacked), error);
}

struct weft_bdev *weft_stacked_create(const struct weft_stacked *plan, const struct weft_bdev_info *info,
				      struct weft_bdev *const *bases, struct weft_error *error)
{
	struct weft_claim *claims[WEFT_STACKED_BASES_MAX] = { 0 };

	if (weft_claims_create(claims, bases, plan->base_count, info->name, error))
		return NULL;

	struct weft_bdev *bdev = weft_stacked_create_on_claims(plan, info, claims, error);

	weft_claims_release(claims, plan->base_count);
	return bdev;
}

struct weft_bdev *weft_stacked_create_filter(const struct weft_stacked *plan, struct weft_bdev *base,
					     const char *name, const char *product_name,
					     const struct weft_uuid *uuid, struct weft_error *error)
{
	struct weft_bdev_info info;
	char origin[128];

	if (weft_stacked_describe(&info, &base, 1, error) || weft_bdev_set_name(&info, name, error))
		return NULL;
	info.product_name = product_name;
	info.uuid = *uuid;
	if (weft_uuid_is_zero(uuid)) {
		snprintf(origin, sizeof(origin), "%s on %s", product_name, base->uuid_text);
		weft_uuid_derive(&info.uuid, origin);
	}
	return weft_stacked_create(plan, &info, &base, error);
}
