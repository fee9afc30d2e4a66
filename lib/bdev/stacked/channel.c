#include "bdev/stacked/channel.h"

#include "bdev/layer.h"

struct weft_stacked_channel *weft_stacked_channel(const struct weft_stacked *stacked,
						  const struct weft_reactor *reactor)
{
	return (void *)weft_bdev_channel(stacked->bdev, reactor)->backend_state;
}

void weft_stacked_submit(void *state, struct weft_bdev_io *io)
{
	struct weft_stacked_channel *channel = state;

	if (weft_stacked_admit(channel, io))
		channel->kind->submit(channel, io);
}

WEFT_COLD void weft_stacked_resume_waiting(struct weft_stacked_channel *channel)
{
	while (channel->children.idle && !weft_list_empty(&channel->waiting)) {
		struct weft_bdev_io *io = weft_list_first(&channel->waiting, struct weft_bdev_io, link);

		weft_list_remove(&io->link);
		io->channel->submit(channel, io);
	}
}

static void child_done(struct weft_bdev_io *io)
{
	struct weft_bdev_child *child = weft_container_of(io, struct weft_bdev_child, io);
	struct weft_stacked_channel *channel = weft_bdev_io_channel(child->parent);
	struct weft_base_channel *base = child->base;
	unsigned index = base->index;

	weft_base_channel_end_io(base);
	weft_bdev_child_put(&channel->children, child);
	channel->kind->returned(channel, child->parent, index, io->status);
	if (weft_unlikely(!weft_list_empty(&channel->waiting)))
		weft_stacked_resume_waiting(channel);
}

bool weft_stacked_forward(struct weft_stacked_channel *channel, struct weft_bdev_io *io, unsigned index)
{
	if (!weft_bdev_children_available(&channel->children))
		return false;

	struct weft_bdev_child *child = weft_bdev_child_take(&channel->children, io, child_done);

	child->base = channel->bases[index];
	child->base->in_flight++;
	weft_bdev_submit(child->base->channel, &child->io);
	return true;
}

struct call {
	const struct weft_stacked *stacked;
	void (*run)(struct weft_stacked_channel *channel, void *arg);
	void *arg;
};

static void call_channel(struct weft_reactor *reactor, void *arg)
{
	const struct call *call = arg;

	call->run(weft_stacked_channel(call->stacked, reactor), call->arg);
}

void weft_stacked_call(struct weft_stacked *stacked,
		       void (*run)(struct weft_stacked_channel *channel, void *arg), void *arg)
{
	weft_reactors_call(call_channel, &(struct call){ stacked, run, arg });
}
