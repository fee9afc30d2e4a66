#include "bdev/malloc/malloc.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "bdev/backend.h"
#include "env/lasting.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	ZEROED_BYTES_PER_TURN = 256 * 1024, /* some tens of microseconds */
	SCANNED_BYTES_PER_TURN = 8 << 20,
};

struct malloc_disk {
	struct weft_malloc_opts opts;
	struct weft_lasting memory;
};

struct malloc_channel {
	char *base;
	uint32_t block_size;
	struct weft_reactor *reactor;
	struct weft_list zeroing; /* scratch[0] of each is the bytes that are done */
	struct weft_task zero_task;
};

static char *address_of(const struct malloc_channel *channel, const struct weft_bdev_io *io)
{
	return channel->base + io->lba * channel->block_size;
}

/* They take turns, so a small range does not wait for a whole disk. */
static void zero_some(struct weft_task *task)
{
	struct malloc_channel *channel = weft_container_of(task, struct malloc_channel, zero_task);
	uint64_t budget = ZEROED_BYTES_PER_TURN;

	while (budget && !weft_list_empty(&channel->zeroing)) {
		struct weft_bdev_io *io = weft_list_first(&channel->zeroing, struct weft_bdev_io, link);
		uint64_t left = io->blocks * channel->block_size - io->scratch[0];
		uint64_t step = WEFT_MIN(left, budget);

		memset(address_of(channel, io) + io->scratch[0], 0, step);
		io->scratch[0] += step;
		budget -= step;
		weft_list_remove(&io->link);
		if (step == left)
			weft_bdev_complete(io, WEFT_NVME_SUCCESS);
		else
			weft_list_append(&channel->zeroing, &io->link);
	}
	if (!weft_list_empty(&channel->zeroing))
		weft_reactor_defer(channel->reactor, task);
}

static void submit(void *state, struct weft_bdev_io *io)
{
	struct malloc_channel *channel = state;
	size_t bytes = io->blocks * channel->block_size;
	uint16_t status = WEFT_NVME_SUCCESS;

	switch (io->op) {
	case WEFT_BDEV_READ:
		weft_iov_write(io->iov, 0, address_of(channel, io), bytes);
		break;
	case WEFT_BDEV_WRITE:
		weft_iov_read(io->iov, 0, address_of(channel, io), bytes);
		break;
	case WEFT_BDEV_COMPARE:
		if (!weft_bdev_io_matches(io, 0, address_of(channel, io), bytes))
			status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
		break;
	case WEFT_BDEV_UNMAP:
	case WEFT_BDEV_WRITE_ZEROES:
		io->scratch[0] = 0;
		weft_list_append(&channel->zeroing, &io->link);
		weft_reactor_defer(channel->reactor, &channel->zero_task);
		return;
	default: /* There is nothing to flush. */
		break;
	}
	weft_bdev_complete(io, status);
}

static void init_channel(void *state, void *context, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	const struct malloc_disk *disk = context;
	struct malloc_channel *channel = state;

	channel->base = disk->memory.region->base;
	channel->block_size = disk->opts.block_size;
	channel->reactor = reactor;
	weft_list_init(&channel->zeroing);
	weft_task_init(&channel->zero_task, zero_some);
	direct[WEFT_BDEV_READ] = direct[WEFT_BDEV_WRITE] = (struct weft_bdev_direct){
		.base = channel->base,
		.stride_bytes = channel->block_size,
		.max_blocks = disk->opts.num_blocks,
		.region = disk->memory.region,
	};
}

static int close_disk(void *context, struct weft_error *error)
{
	struct malloc_disk *disk = context;

	weft_lasting_destroy(&disk->memory);
	free(disk);
	return 0;
}

static const struct weft_bdev_backend malloc_backend = {
	.channel_size = sizeof(struct malloc_channel),
	.init_channel = init_channel,
	.submit = submit,
	.close = close_disk,
};

static unsigned next_number;

static int take_memory(struct malloc_disk *disk, struct weft_error *error)
{
	const struct weft_malloc_opts *opts = &disk->opts;
	size_t size_bytes = opts->num_blocks * opts->block_size;

	if (!weft_is_taking_over())
		return weft_lasting_create(&disk->memory, size_bytes, opts->numa_node, error);
	return weft_lasting_inherit(&disk->memory,
				    weft_inherited(weft_malloc_handover.name, opts->name ?: ""), size_bytes,
				    error);
}

static struct malloc_disk *open_disk(const struct weft_malloc_opts *opts, struct weft_error *error)
{
	struct malloc_disk *disk = weft_bdev_allocate(sizeof(*disk), error);

	if (!disk)
		return NULL;
	disk->opts = *opts;
	if (take_memory(disk, error)) {
		free(disk);
		return NULL;
	}
	return disk;
}

static int check_numa_node(int node, struct weft_error *error)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d", node);
	/* A kernel without NUMA lists no nodes, and is all node 0. */
	if (node == WEFT_NUMA_ANY || node == 0 || access(path, F_OK) == 0)
		return 0;
	return weft_fail(error, -EINVAL,
			 "this machine has no NUMA node %d: give one that lscpu lists, or none", node);
}

struct weft_bdev *weft_malloc_create(const struct weft_malloc_opts *opts, struct weft_error *error)
{
	unsigned number = next_number;
	struct weft_bdev_info info = {
		.product_name = "Malloc disk",
		.uuid = opts->uuid,
		.block_size = opts->block_size,
		.physical_block_size = opts->physical_block_size,
		.optimal_io_boundary = opts->optimal_io_boundary,
		.numa_node = opts->numa_node,
		.ops = WEFT_BDEV_ALL_OPS,
		.unmap_reads_zeroes = true,
	};

	if (!opts->name)
		weft_bdev_generate_name(&info, "Malloc", &number);
	else if (weft_bdev_set_name(&info, opts->name, error))
		return NULL;
	if (weft_bdev_check(&info, opts->num_blocks, error) || check_numa_node(opts->numa_node, error))
		return NULL;

	weft_admin_unlock();
	struct malloc_disk *disk = open_disk(opts, error);
	weft_admin_lock();
	if (!disk)
		return NULL;
	/* Another call may have taken the name meanwhile. */
	if (!opts->name && weft_bdev_find(info.name))
		weft_bdev_generate_name(&info, "Malloc", &number);

	struct weft_bdev *bdev = weft_bdev_register(&malloc_backend, disk, &info, opts->num_blocks, error);

	if (!bdev)
		return NULL;
	next_number = number;
	disk->opts.name = weft_bdev_get_info(bdev)->name;
	disk->opts.uuid = weft_bdev_get_info(bdev)->uuid;
	return bdev;
}

bool weft_malloc_holds_data(const char *name)
{
	for (uint64_t offset = 0;; offset += SCANNED_BYTES_PER_TURN) {
		const struct weft_bdev *bdev = weft_bdev_find(name);
		const struct malloc_disk *disk = bdev ? weft_bdev_disk(bdev, &malloc_backend) : NULL;
		uint64_t size = disk ? disk->opts.num_blocks * disk->opts.block_size : 0;

		if (offset >= size)
			return false;
		if (!weft_is_zero((const char *)disk->memory.region->base + offset,
				  WEFT_MIN(size - offset, SCANNED_BYTES_PER_TURN)))
			return true;
		weft_admin_unlock();
		weft_admin_lock();
	}
}

const struct weft_malloc_opts *weft_malloc_get_opts(const struct weft_bdev *bdev)
{
	const struct malloc_disk *disk = weft_bdev_disk(bdev, &malloc_backend);

	return disk ? &disk->opts : NULL;
}

static int refuse_private(const struct malloc_disk *disk, struct weft_error *error)
{
	int cause = -disk->memory.refusal;

	return weft_fail(error, -ENOTSUP,
			 "RAM disk %s cannot be handed over, as no memory file could be made for it (%s): "
			 "%sdelete it or create it again",
			 disk->opts.name, strerror(cause),
			 cause == EFBIG    ? "raise the target's limit on the size of files, and "
			 : cause == EMFILE ? "raise the target's limit on open files, and "
					   : "");
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_note_put_number(out, "next_number", next_number);
	for (struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		const struct malloc_disk *disk = weft_bdev_disk(bdev, &malloc_backend);

		if (!disk)
			continue;
		if (!disk->memory.file)
			return refuse_private(disk, error);
		weft_note_begin(out, "disk");
		weft_note_put_text(out, "name", disk->opts.name);
		weft_lasting_describe(&disk->memory, out);
		weft_note_end(out);
	}
	return 0;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	next_number = (unsigned)weft_note_number(description, "next_number", UINT32_MAX);
	return 0;
}

const struct weft_handover_part weft_malloc_handover = {
	.name = "ram_disks",
	.describe = describe,
	.expect = expect,
};
