#include "bdev/blocking.h"

#include <errno.h>

#include "bdev/layer.h"
#include "weft/spec/nvme.h"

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

static uint16_t transfer(struct weft_bdev *bdev, enum weft_bdev_op op, struct weft_region *region,
			 uint64_t offset_bytes, size_t length_bytes)
{
	struct iovec data = { region->base, length_bytes };
	struct weft_bdev_io io = { .op = op,
				   .flags = op == WEFT_BDEV_WRITE && bdev->info.volatile_cache ? WEFT_BDEV_FUA
											       : 0,
				   .iov = &data,
				   .iov_count = 1,
				   .region = region,
				   .lba = offset_bytes / bdev->info.block_size,
				   .blocks = length_bytes / bdev->info.block_size };

	return weft_bdev_submit_and_wait(bdev, &io, 1);
}

uint16_t weft_bdev_read_and_wait(struct weft_bdev *bdev, struct weft_region *region, uint64_t offset_bytes,
				 size_t length_bytes)
{
	return transfer(bdev, WEFT_BDEV_READ, region, offset_bytes, length_bytes);
}

uint16_t weft_bdev_write_and_wait(struct weft_bdev *bdev, struct weft_region *region, uint64_t offset_bytes,
				  size_t length_bytes)
{
	return transfer(bdev, WEFT_BDEV_WRITE, region, offset_bytes, length_bytes);
}

int weft_bdev_check_status(const struct weft_bdev *bdev, const char *step, uint16_t status,
			   struct weft_error *error)
{
	if (status == WEFT_NVME_SUCCESS)
		return 0;
	return weft_fail(error, -EIO, "cannot %s bdev %s (status 0x%x): check its device", step,
			 weft_bdev_get_info(bdev)->name, status & WEFT_NVME_STATUS_MASK);
}

struct weft_region *weft_bdev_buffer_create(size_t size_bytes, struct weft_error *error)
{
	weft_admin_unlock();

	struct weft_region *region = weft_region_create(size_bytes, WEFT_NUMA_ANY, 0, error);

	weft_admin_lock();
	return region;
}

void weft_bdev_buffer_destroy(struct weft_region *region)
{
	weft_admin_unlock();
	weft_region_destroy(region);
	weft_admin_lock();
}
