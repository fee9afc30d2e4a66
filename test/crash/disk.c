#include "disk.h"

#include <inttypes.h>

#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	PARTS_MAX = 2,
	UNPLUG_TIMEOUT_MS = 60000,
};

/* What it takes to undo a change that is not yet durable. */
struct change {
	struct weft_list link;
	uint64_t lba, blocks;
	uint64_t made_at, completed_at;
	uint8_t before[];
};

struct channel {
	struct crash_disk *disk;
	struct weft_reactor *reactor;
};

struct pending {
	struct sim_actor actor;
	struct weft_msg msg;
	struct weft_list link;
	struct channel channel;
	struct weft_bdev_io *io;
	struct weft_hole_query *query; /* `io` is then a read of nothing */
	uint64_t began_at, blocks_done;
	struct change *changes[PARTS_MAX];
	unsigned parts;
	uint16_t status;
	bool has_failed, hangs;
};

static const char *const op_names[] = { "read", "write", "compare", "flush", "unmap", "write zeroes" };

SIM_WRAP(void, weft_uuid_generate, struct weft_uuid *uuid)
{
	for (size_t i = 0; i < sizeof(uuid->bytes); i++)
		uuid->bytes[i] = (uint8_t)sim_random();
}

static bool modifies(const struct weft_bdev_io *io)
{
	return WEFT_BDEV_MODIFYING_OPS & 1U << io->op;
}

/* ---- The cache ---- */

static struct change *remember(struct crash_disk *disk, uint64_t lba, uint64_t blocks)
{
	struct change *change = __real_malloc(sizeof(*change) + blocks * disk->block_size);

	SIM_REQUIRE(change, "the simulation is out of memory");
	*change = (struct change){
		.lba = lba, .blocks = blocks, .made_at = ++disk->clock, .completed_at = SIM_NEVER
	};
	memcpy(change->before, disk->bytes + lba * disk->block_size, blocks * disk->block_size);
	weft_list_append(&disk->changes, &change->link);
	return change;
}

static void keep(struct crash_disk *disk, uint64_t lba, uint64_t blocks, uint64_t made_at)
{
	for (uint64_t i = lba; i < lba + blocks; i++)
		disk->kept[i] = WEFT_MAX(disk->kept[i], made_at);
}

static void forget(struct change *change)
{
	weft_list_remove(&change->link);
	__real_free(change);
}

static void make_durable(struct crash_disk *disk, struct change *change)
{
	keep(disk, change->lba, change->blocks, change->made_at);
	forget(change);
}

static void flush(struct crash_disk *disk, uint64_t completed_by)
{
	weft_list_for_each_safe(change, &disk->changes, struct change, link) {
		if (change->completed_at <= completed_by)
			make_durable(disk, change);
	}
}

void crash_disk_write_back(struct crash_disk *disk)
{
	flush(disk, disk->clock);
}

static void keep_some_sectors(struct crash_disk *disk, const struct change *change)
{
	uint32_t edge = sim_between(1, (uint32_t)change->blocks - 1), way = sim_below(3);

	SIM_EVENT("write torn", "%" PRIu64 "+%" PRIu64, change->lba, change->blocks);
	for (uint32_t i = 0; i < change->blocks; i++) {
		if (way == 2 ? sim_one_in(2) : (i < edge) == way)
			keep(disk, change->lba + i, 1, change->made_at);
	}
}

static void choose_survivors(struct crash_disk *disk)
{
	uint32_t harm_percent = SIM_PICK(3, 10, 30, 50, 50, 80, 100), tear_odds = SIM_PICK(0, 1, 2, 4);
	bool has_dropped = false;

	weft_list_for_each(change, &disk->changes, struct change, link) {
		if (sim_below(100) >= harm_percent) {
			if (has_dropped)
				SIM_EVENT("write outlived an earlier one", "%" PRIu64 "+%" PRIu64,
					  change->lba, change->blocks);
			keep(disk, change->lba, change->blocks, change->made_at);
		} else if (change->blocks > 1 && sim_one_in(tear_odds)) {
			keep_some_sectors(disk, change);
		} else {
			SIM_EVENT("write dropped", "%" PRIu64 "+%" PRIu64, change->lba, change->blocks);
			has_dropped = true;
		}
	}
}

static void undo_the_rest(struct crash_disk *disk)
{
	while (!weft_list_empty(&disk->changes)) {
		struct change *newest = weft_container_of(disk->changes.prev, struct change, link);

		for (uint64_t i = 0; i < newest->blocks; i++) {
			if (newest->made_at > disk->kept[newest->lba + i])
				memcpy(disk->bytes + (newest->lba + i) * disk->block_size,
				       newest->before + i * disk->block_size, disk->block_size);
		}
		forget(newest);
	}
}

/* ---- I/O ---- */

static bool is_readable(const struct crash_disk *disk, uint64_t lba, uint64_t blocks)
{
	for (uint64_t i = lba; i < lba + blocks; i++) {
		if (disk->unreadable_until_ns[i] == SIM_NEVER)
			return false;
	}
	return true;
}

static void mend(struct crash_disk *disk, uint64_t lba, uint64_t blocks)
{
	for (uint64_t i = lba; i < lba + blocks; i++)
		disk->unreadable_until_ns[i] = WEFT_MIN(disk->unreadable_until_ns[i], sim.now_ns);
}

/* Does the next so many blocks. */
static void transfer(struct pending *pending, uint64_t blocks)
{
	struct crash_disk *disk = pending->channel.disk;
	const struct weft_bdev_io *io = pending->io;
	uint64_t lba = io->lba + pending->blocks_done;
	size_t at = pending->blocks_done * disk->block_size, size = blocks * disk->block_size;
	uint8_t *bytes = disk->bytes + lba * disk->block_size;

	if (!blocks)
		return;
	SIM_TRACE("%s: %s %" PRIu64 "+%" PRIu64 "%s", disk->name, op_names[io->op], lba, blocks,
		  io->flags & WEFT_BDEV_FUA ? " FUA" : "");
	if (modifies(io) && !disk->is_memory)
		pending->changes[pending->parts] = remember(disk, lba, blocks);
	else if (io->flags & WEFT_BDEV_FUA)
		keep(disk, lba, blocks, disk->clock);
	if (modifies(io))
		mend(disk, lba, blocks);
	pending->parts++;
	pending->blocks_done += blocks;
	if (io->op == WEFT_BDEV_READ)
		weft_iov_write(io->iov, at, bytes, size);
	else if (io->op == WEFT_BDEV_WRITE)
		weft_iov_read(io->iov, at, bytes, size);
	else if (io->op == WEFT_BDEV_UNMAP && !disk->unmap_reads_zeroes)
		crash_stamp(bytes, 0, size, CRASH_OLD_CONTENTS);
	else if (io->op != WEFT_BDEV_COMPARE)
		memset(bytes, 0, size);
	else if (!weft_bdev_io_matches(io, at, bytes, size))
		pending->status = WEFT_NVME_COMPARE_FAILURE | WEFT_NVME_DNR;
}

static uint64_t blocks_left(const struct pending *pending)
{
	return pending->io->blocks - pending->blocks_done;
}

static void transfer_none_some_or_all(struct pending *pending)
{
	uint64_t some = sim_below((uint32_t)blocks_left(pending) + 1);

	transfer(pending, SIM_PICK(0, some, blocks_left(pending)));
}

/* Nothing becomes durable sooner than it must. */
static void keep_promises(const struct pending *pending)
{
	struct crash_disk *disk = pending->channel.disk;
	bool is_durable = !disk->has_cache || (pending->io->flags & WEFT_BDEV_FUA && !pending->status);

	for (unsigned i = 0; i < PARTS_MAX && pending->changes[i]; i++) {
		pending->changes[i]->completed_at = ++disk->clock;
		if (is_durable)
			make_durable(disk, pending->changes[i]);
	}
	if (pending->io->op == WEFT_BDEV_FLUSH && !pending->status) {
		SIM_TRACE("%s: flushed", disk->name);
		flush(disk, pending->began_at);
	}
}

static void answer_query(const struct pending *pending)
{
	const struct crash_disk *disk = pending->channel.disk;
	struct weft_hole_query *query = pending->query;
	const uint8_t *bytes = disk->bytes + query->lba * disk->block_size;

	SIM_REQUIRE(query->blocks && (query->lba + query->blocks) * disk->block_size <= disk->size_bytes,
		    "%s was asked for a hole that is not inside it", disk->name);
	query->is_hole = !pending->status && is_readable(disk, query->lba, query->blocks) && !*bytes &&
			 memcmp(bytes, bytes + 1, query->blocks * disk->block_size - 1) == 0;
	query->done(query);
}

static void complete(struct weft_msg *msg)
{
	struct pending *pending = weft_container_of(msg, struct pending, msg);
	struct crash_disk *disk = pending->channel.disk;

	if (disk->is_dead)
		pending->status = WEFT_NVME_INTERNAL_ERROR;
	else
		keep_promises(pending);
	if (!disk->is_dead && pending->has_failed)
		disk->failed_at_ns = sim.now_ns;
	weft_list_remove(&pending->link);
	if (pending->query)
		answer_query(pending);
	else
		weft_bdev_complete(pending->io, pending->status);
	__real_free(pending);
}

static void answer(struct sim_actor *actor)
{
	struct pending *pending = weft_container_of(actor, struct pending, actor);

	weft_reactor_post(pending->channel.reactor, &pending->msg, complete);
}

static void go_on_later(struct pending *pending, void (*run)(struct sim_actor *))
{
	const struct crash_disk *disk = pending->channel.disk;
	uint64_t stall_ns = sim_one_in(disk->stall_odds) ? sim_below(3000) * US : 0;

	if (pending->io->op == WEFT_BDEV_FLUSH && run != answer)
		stall_ns += sim_below(disk->flush_us) * US + disk->flush_delay_ns;
	pending->hangs = sim.now_ns < disk->hangs_until_ns && sim_one_in(disk->hang_odds);
	pending->actor.run = run;
	sim_wake_at(&pending->actor, (pending->hangs ? disk->hangs_until_ns : sim.now_ns) + stall_ns);
}

void crash_disk_end_hang(struct crash_disk *disk)
{
	disk->hangs_until_ns = WEFT_MIN(disk->hangs_until_ns, sim.now_ns);
	weft_list_for_each(pending, &disk->ios, struct pending, link) {
		if (pending->hangs && weft_list_linked(&pending->actor.link))
			sim_wake(&pending->actor);
	}
}

bool crash_disk_has_write_from_before(const struct crash_disk *disk, uint64_t clock)
{
	weft_list_for_each(pending, &disk->ios, struct pending, link) {
		if (modifies(pending->io) && pending->began_at < clock)
			return true;
	}
	return false;
}

bool crash_disk_uses(const struct crash_disk *disk, const void *memory, size_t size)
{
	weft_list_for_each(pending, &disk->ios, struct pending, link) {
		const struct weft_bdev_io *io = pending->io;

		if (io->op <= WEFT_BDEV_COMPARE && io->iov_count &&
		    (uintptr_t)io->iov->iov_base - (uintptr_t)memory < size)
			return true;
	}
	return false;
}

static void take_effect(struct sim_actor *actor)
{
	struct pending *pending = weft_container_of(actor, struct pending, actor);
	const struct crash_disk *disk = pending->channel.disk;

	if (disk->is_dead) {
		answer(actor);
	} else if (!(disk->spared_ops & 1U << pending->io->op) && sim_one_in(disk->failure_odds)) {
		SIM_EVENT("disk error", "%s %" PRIu64, op_names[pending->io->op], pending->io->lba);
		transfer_none_some_or_all(pending);
		pending->status = weft_bdev_io_reads(pending->io) ? WEFT_NVME_UNRECOVERED_READ_ERROR
								  : disk->write_failure;
		pending->has_failed = true;
		go_on_later(pending, answer);
	} else if (weft_bdev_io_reads(pending->io) &&
		   !is_readable(disk, pending->io->lba, pending->io->blocks)) {
		SIM_TRACE("%s: cannot read %" PRIu64 "+%" PRIu64, disk->name, pending->io->lba,
			  pending->io->blocks);
		pending->status = WEFT_NVME_UNRECOVERED_READ_ERROR | WEFT_NVME_DNR;
		go_on_later(pending, answer);
	} else if (!pending->parts && blocks_left(pending) > 1 && sim_one_in(6)) {
		transfer(pending, sim_between(1, (uint32_t)blocks_left(pending) - 1));
		go_on_later(pending, take_effect);
	} else {
		transfer(pending, blocks_left(pending));
		go_on_later(pending, answer);
	}
}

/* As a drive that uses DMA would need them. */
static void check_vectors(const struct crash_disk *disk, const struct weft_bdev_io *io)
{
	for (const struct iovec *piece = io->iov; piece < io->iov + io->iov_count; piece++) {
		SIM_REQUIRE(piece->iov_len % disk->block_size == 0 &&
				    (uintptr_t)piece->iov_base % WEFT_BDEV_BLOCK_SIZE_MIN == 0,
			    "%s got a vector that is not whole, aligned blocks", disk->name);
		SIM_REQUIRE(io->region && (uintptr_t)piece->iov_base >= (uintptr_t)io->region->base &&
				    (uintptr_t)piece->iov_base + piece->iov_len <=
					    (uintptr_t)io->region->base + io->region->size_bytes,
			    "%s got a vector outside the I/O's region", disk->name);
	}
}

static void begin(const struct channel *channel, struct weft_bdev_io *io, struct weft_hole_query *query)
{
	struct crash_disk *disk = channel->disk;
	struct pending *pending = crash_allocate(sizeof(*pending));

	*pending = (struct pending){ .channel = *channel, .io = io, .query = query, .began_at = disk->clock };
	weft_list_append(&disk->ios, &pending->link);
	sim_actor_init(&pending->actor, "disk", NULL);
	pending->actor.slowness = disk->slowness;
	go_on_later(pending, take_effect);
}

static void submit(void *state, struct weft_bdev_io *io)
{
	const struct channel *channel = state;
	struct crash_disk *disk = channel->disk;

	SIM_REQUIRE(!disk->must_not_change || !modifies(io), "%s was written, and must not be", disk->name);
	if (weft_bdev_io_reads(io) || io->op == WEFT_BDEV_WRITE)
		check_vectors(disk, io);
	begin(channel, io, NULL);
	if (disk->on_submit)
		disk->on_submit(disk, io);
}

static bool find_hole(void *state, struct weft_hole_query *query)
{
	static struct weft_bdev_io nothing = { .op = WEFT_BDEV_READ };
	const struct channel *channel = state;

	if (channel->disk->finds_holes)
		begin(channel, &nothing, query);
	return channel->disk->finds_holes;
}

void crash_disk_crash(struct crash_disk *disk, enum crash_kind kind)
{
	weft_list_for_each(pending, &disk->ios, struct pending, link) {
		if (modifies(pending->io) && !pending->status && !disk->is_dead)
			transfer_none_some_or_all(pending);
	}
	if (disk->is_memory && disk->bdev && !disk->remains)
		disk->remains = memcpy(crash_allocate(disk->most_bytes), disk->bytes, disk->most_bytes);
	disk->is_dead = true;
	crash_disk_end_hang(disk);
	if (kind == CRASH_POWER_CUT) {
		choose_survivors(disk);
		undo_the_rest(disk);
	}
	weft_list_for_each(change, &disk->changes, struct change, link)
		change->completed_at = disk->clock;
	if (!disk->has_cache)
		crash_disk_write_back(disk);
}

bool crash_disk_drop_cache(struct crash_disk *disk)
{
	weft_list_for_each(pending, &disk->ios, struct pending, link) {
		if (pending->changes[0])
			return false;
	}
	choose_survivors(disk);
	undo_the_rest(disk);
	return true;
}

void crash_disk_revive(struct crash_disk *disk)
{
	disk->is_dead = false;
}

/* ---- The bdev ---- */

static void init_channel(void *state, void *owner, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	struct crash_disk *disk = owner;

	*(struct channel *)state = (struct channel){ disk, reactor };
	if (disk->is_memory)
		direct[WEFT_BDEV_READ] = direct[WEFT_BDEV_WRITE] =
			(struct weft_bdev_direct){ .base = (char *)disk->bytes,
						   .stride_bytes = disk->block_size,
						   .max_blocks = UINT32_MAX,
						   .region = &disk->region };
}

static int close_disk(void *owner, struct weft_error *error)
{
	struct crash_disk *disk = owner;

	SIM_REQUIRE(weft_list_empty(&disk->ios), "%s was closed with I/O under way", disk->name);
	if (disk->on_close)
		disk->on_close(disk);
	if (disk->remains)
		memcpy(disk->bytes, disk->remains, disk->most_bytes);
	__real_free(disk->remains);
	disk->remains = NULL;
	disk->bdev = NULL;
	return 0;
}

static const struct weft_bdev_backend backend = {
	.channel_size = sizeof(struct channel),
	.init_channel = init_channel,
	.submit = submit,
	.find_hole = find_hole,
	.close = close_disk,
};

void crash_disk_plug(struct crash_disk *disk)
{
	struct weft_bdev_info info = { .product_name = "Simulated disk",
				       .uuid = disk->uuid,
				       .block_size = disk->block_size,
				       .numa_node = WEFT_NUMA_ANY,
				       .ops = WEFT_BDEV_ALL_OPS &
					      ~(disk->has_unmap ? 0 : 1U << WEFT_BDEV_UNMAP),
				       .volatile_cache = disk->has_cache,
				       .unmap_reads_zeroes = disk->has_unmap && disk->unmap_reads_zeroes };
	struct weft_error error;

	crash_disk_revive(disk);
	if (weft_bdev_set_name(&info, disk->name, &error) == 0)
		disk->bdev = weft_bdev_register(&backend, disk, &info, disk->size_bytes / disk->block_size,
						&error);
	SIM_REQUIRE(disk->bdev, "%s", error.text);
}

bool crash_disk_is_gone(const struct crash_disk *disk)
{
	return !disk->bdev && !weft_bdev_is_leaving(disk->name);
}

static bool is_gone(void *disk)
{
	return crash_disk_is_gone(disk);
}

void crash_disk_unplug(struct crash_disk *disk, enum weft_removal reason)
{
	if (disk->bdev)
		weft_bdev_remove(disk->bdev, reason);
	SIM_REQUIRE(weft_admin_wait(is_gone, disk, UNPLUG_TIMEOUT_MS),
		    "%s was removed, but is never let go of", disk->name);
}

void crash_disk_grow(struct crash_disk *disk, uint64_t size_bytes)
{
	struct weft_error error;

	disk->size_bytes = size_bytes;
	SIM_REQUIRE(weft_bdev_resize(disk->bdev, size_bytes / disk->block_size, &error) == 0, "%s",
		    error.text);
}

void crash_disk_init(struct crash_disk *disk)
{
	disk->bytes = __real_aligned_alloc(WEFT_BDEV_BUFFER_ALIGN,
					   weft_round_up(disk->most_bytes, WEFT_BDEV_BUFFER_ALIGN));
	SIM_REQUIRE(disk->bytes, "the simulation is out of memory");
	crash_stamp(disk->bytes, 0, disk->most_bytes, CRASH_OLD_CONTENTS);
	disk->kept = crash_allocate(disk->most_bytes / disk->block_size * sizeof(*disk->kept));
	disk->unreadable_until_ns = crash_allocate(disk->most_bytes / disk->block_size * sizeof(uint64_t));
	disk->region = (struct weft_region){ .base = disk->bytes, .size_bytes = disk->most_bytes };
	weft_uuid_generate(&disk->uuid);
	weft_list_init(&disk->ios);
	weft_list_init(&disk->changes);
}

void crash_disk_free(struct crash_disk *disk)
{
	crash_disk_write_back(disk);
	__real_free(disk->kept);
	__real_free(disk->unreadable_until_ns);
	__real_free(disk->bytes);
}
