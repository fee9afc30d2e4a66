#include "bdev/blocking.h"

#include "bdev/layer.h"

struct batch {
	struct weft_msg msg;
	struct weft_bdev_channel *channel;
	struct weft_bdev_io *ios;
	size_t count, left;
	struct weft_list link;
	bool is_done;
};

/* The first reactor's. An I/O has no room to point to its batch, so that is found by address. */
static struct weft_list batches = WEFT_LIST_INIT(batches);

static void report(struct weft_msg *msg)
{
	weft_container_of(msg, struct batch, msg)->is_done = true;
}

static void io_done(struct weft_bdev_io *io)
{
	weft_list_for_each(batch, &batches, struct batch, link) {
		if ((uintptr_t)io - (uintptr_t)batch->ios >= batch->count * sizeof(*io))
			continue;
		if (--batch->left == 0) {
			weft_list_remove(&batch->link);
			weft_reactor_post(weft_admin_reactor(), &batch->msg, report);
		}
		return;
	}
}

static void submit(struct weft_msg *msg)
{
	struct batch *batch = weft_container_of(msg, struct batch, msg);

	weft_list_append(&batches, &batch->link);
	for (size_t i = 0; i < batch->count; i++) {
		batch->ios[i].done = io_done;
		weft_bdev_submit(batch->channel, &batch->ios[i]);
	}
}

static bool is_done(void *batch)
{
	return ((struct batch *)batch)->is_done;
}

uint16_t weft_bdev_submit_and_wait(struct weft_bdev *bdev, struct weft_bdev_io *ios, size_t count)
{
	struct batch batch = { .channel = bdev->channels[0], .ios = ios, .count = count, .left = count };

	if (count == 0)
		return 0;
	weft_reactor_post(weft_reactor_at(0), &batch.msg, submit);
	weft_admin_wait_until(is_done, &batch);
	for (size_t i = 0; i < count; i++) {
		if (ios[i].status)
			return ios[i].status;
	}
	return 0;
}
