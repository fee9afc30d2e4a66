#include "disk.h"

#include "bdev/backend.h"
#include "bdev/blocking.h"
#include "fuzz.h"
#include "reactor/runtime.h"
#include "util/clock.h"

enum {
	IO_BYTES_MAX = 64 << 10,
	DETACH_TIMEOUT_MS = 60000,
};

static struct weft_region *buffer;

/* Time passes only as it is looked at, so timers fire without a wait. */
static uint64_t read_clock(void)
{
	static uint64_t now_ns;

	return now_ns += WEFT_NS_PER_MS;
}

void disks_start(void)
{
	const struct weft_runtime_opts runtime = { .count = 1, .stepped = true, .clock_ns = read_clock };
	struct weft_error error;

	REQUIRE(weft_runtime_start(&runtime, &error) == 0, "%s", error.text);
	buffer = weft_region_create(IO_BYTES_MAX, WEFT_NUMA_ANY, 0, &error);
	REQUIRE(buffer, "%s", error.text);
	weft_admin_lock();
}

void disk_fill(struct disk *disk)
{
	for (uint64_t offset = 0; offset < DISK_BYTES; offset += sizeof(offset))
		memcpy(disk->bytes + offset, &offset, sizeof(offset));
	disk_keep(disk);
}

void disk_keep(struct disk *disk)
{
	memcpy(disk->kept, disk->bytes, DISK_BYTES);
}

void disk_restore(struct disk *disk)
{
	for (size_t page = 0; page < WEFT_COUNT_OF(disk->is_changed); page++) {
		if (disk->is_changed[page])
			memcpy(disk->bytes + page * DISK_PAGE_BYTES, disk->kept + page * DISK_PAGE_BYTES,
			       DISK_PAGE_BYTES);
		disk->is_changed[page] = false;
	}
	disk->writes = 0;
}

void *disk_change(struct disk *disk, uint64_t offset, size_t size)
{
	REQUIRE(offset + size <= DISK_BYTES, "a change lies outside the disk");
	for (uint64_t page = offset / DISK_PAGE_BYTES; page * DISK_PAGE_BYTES < offset + size; page++)
		disk->is_changed[page] = true;
	return disk->bytes + offset;
}

static void init_channel(void *channel, void *disk, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	*(void **)channel = disk;
}

static void submit(void *channel, struct weft_bdev_io *io)
{
	struct disk *disk = *(void **)channel;
	uint64_t offset = io->lba * DISK_BLOCK_SIZE;

	for (unsigned i = 0; io->op != WEFT_BDEV_FLUSH && i < io->iov_count; offset += io->iov[i++].iov_len) {
		const struct iovec *part = &io->iov[i];

		if (io->op == WEFT_BDEV_READ)
			memcpy(part->iov_base, disk->bytes + offset, part->iov_len);
		else
			memcpy(disk_change(disk, offset, part->iov_len), part->iov_base, part->iov_len);
	}
	disk->writes += io->op == WEFT_BDEV_WRITE;
	weft_bdev_complete(io, 0);
}

static int close_disk(void *disk, struct weft_error *error)
{
	return 0;
}

struct weft_bdev *disk_attach(struct disk *disk)
{
	static const struct weft_bdev_backend backend = { .channel_size = sizeof(void *),
							  .init_channel = init_channel,
							  .submit = submit,
							  .close = close_disk };
	static const struct weft_bdev_info info = {
		.name = "disk",
		.product_name = "Fuzzer's disk",
		.block_size = DISK_BLOCK_SIZE,
		.numa_node = WEFT_NUMA_ANY,
		.ops = 1 << WEFT_BDEV_READ | 1 << WEFT_BDEV_WRITE | 1 << WEFT_BDEV_FLUSH,
		.volatile_cache = true,
	};
	struct weft_error error;
	struct weft_bdev *bdev =
		weft_bdev_register(&backend, disk, &info, DISK_BYTES / DISK_BLOCK_SIZE, &error);

	REQUIRE(bdev, "%s", error.text);
	return bdev;
}

void disk_detach(struct weft_bdev *bdev)
{
	struct weft_error error;

	REQUIRE(weft_bdev_delete(bdev, DETACH_TIMEOUT_MS, &error) == 0, "%s", error.text);
	REQUIRE(!weft_bdev_next(NULL), "a volume has outlived its disk");
}

uint16_t disk_io(struct weft_bdev *bdev, enum weft_bdev_op op, uint64_t offset, size_t size, void *data)
{
	uint32_t block_size = weft_bdev_get_info(bdev)->block_size;
	struct iovec iov = { buffer->base, size };
	struct weft_bdev_io io = { .op = op, .lba = offset / block_size, .blocks = size / block_size };

	if (data) {
		io.iov = &iov;
		io.iov_count = 1;
		io.region = buffer;
		memcpy(buffer->base, data, size);
	}

	uint16_t status = weft_bdev_submit_and_wait(bdev, &io, 1);

	if (data)
		memcpy(data, buffer->base, size);
	return status;
}
