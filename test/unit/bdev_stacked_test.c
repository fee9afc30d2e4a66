/*
 * Split, passthru and RAID bdevs: what reaches their bases, and random stacks of them against a flat model.
 */

#include "bdev/malloc/malloc.h"
#include "bdev/move/move.h"
#include "bdev/stacked/children.h"
#include "bdev/stacked/delay.h"
#include "bdev/stacked/error.h"
#include "bdev/stacked/passthru.h"
#include "bdev/stacked/raid.h"
#include "bdev/stacked/split.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"
#include "weft/spec/nvme.h"

enum {
	BLOCK = 512,
	SEEDS = 60,
	LEAVES = 6,
	STEPS = 10,
	NODES_MAX = LEAVES + 3 * STEPS,
	MODEL_BLOCKS_MIN = 64,
};

static const struct weft_uuid derived;
static struct weft_error error;

static void set_up(void)
{
	storage_start(NULL);
}

static const char *new_name(void)
{
	static unsigned serial;
	static char name[16];

	snprintf(name, sizeof(name), "d%u", serial++);
	return name;
}

static struct weft_bdev *required(struct weft_bdev *bdev)
{
	if (!bdev)
		printf("%s\n", error.text);
	UNIT_REQUIRE(bdev);
	return bdev;
}

static struct weft_bdev *ram(uint64_t blocks)
{
	const struct weft_malloc_opts opts = { .num_blocks = blocks,
					       .block_size = BLOCK,
					       .numa_node = WEFT_NUMA_ANY };

	return required(weft_malloc_create(&opts, &error));
}

static struct weft_bdev *join(bool striped, uint32_t strip_kb, struct weft_bdev *first,
			      struct weft_bdev *second)
{
	const struct weft_raid_opts opts = { new_name(), derived, striped, strip_kb, 2, { first, second } };

	return required(weft_raid_create(&opts, &error));
}

static struct weft_bdev *part_of(const struct weft_bdev *base, unsigned index)
{
	char name[WEFT_BDEV_NAME_MAX + 16];

	snprintf(name, sizeof(name), "%sp%u", weft_bdev_get_info(base)->name, index);
	return required(weft_bdev_find(name));
}

/* A disk that keeps what it is sent until the test answers it. */
struct spy {
	struct weft_bdev *bdev;
	struct weft_bdev_io *ios[256];
	unsigned count, answered;
};

static void spy_init_channel(void *channel, void *disk, struct weft_reactor *reactor,
			     struct weft_bdev_direct direct[2])
{
	*(void **)channel = disk;
}

static void spy_submit(void *channel, struct weft_bdev_io *io)
{
	struct spy *spy = *(void **)channel;

	UNIT_REQUIRE(spy->count < WEFT_COUNT_OF(spy->ios));
	spy->ios[spy->count++] = io;
}

static int spy_close(void *disk, struct weft_error *unused)
{
	return 0;
}

static struct weft_bdev *spy_on(struct spy *spy, struct weft_bdev_info info)
{
	static const struct weft_bdev_backend backend = {
		.channel_size = sizeof(void *),
		.init_channel = spy_init_channel,
		.submit = spy_submit,
		.close = spy_close,
	};

	info.product_name = "spy";
	info.block_size = BLOCK;
	info.ops = info.ops ?: WEFT_BDEV_ALL_OPS;
	UNIT_REQUIRE(weft_bdev_set_name(&info, new_name(), &error) == 0);
	*spy = (struct spy){ .bdev = required(weft_bdev_register(&backend, spy, &info, 1024, &error)) };
	return spy->bdev;
}

static void answer(struct spy *spy, uint16_t status)
{
	while (spy->answered < spy->count)
		weft_bdev_complete(spy->ios[spy->answered++], status);
	storage_step();
}

static struct spy left, right;

static struct weft_bdev *spied_raid(bool striped, uint32_t strip_kb)
{
	const struct weft_bdev_info plain = { 0 };

	return join(striped, strip_kb, spy_on(&left, plain), spy_on(&right, plain));
}

static bool was_sent(const struct spy *spy, unsigned index, uint64_t lba, uint64_t blocks, const void *data)
{
	const struct weft_bdev_io *io = spy->ios[index];

	return index < spy->count && io->lba == lba && io->blocks == blocks &&
	       (!data || io->iov->iov_base == data);
}

static void a_write_is_cut_without_copying_and_keeps_its_flags(void)
{
	struct weft_bdev *raid = spied_raid(true, 4);
	char *data = storage_buffer(16 * BLOCK, 1);
	struct storage_io io;

	storage_prepare(&io, raid, WEFT_BDEV_WRITE, 5, 16, data);
	io.io.flags = WEFT_BDEV_FUA;
	storage_submit(&io, raid, 0);
	UNIT_REQUIRE(left.count == 2 && right.count == 1);
	CU_ASSERT(was_sent(&left, 0, 5, 3, data));
	CU_ASSERT(was_sent(&right, 0, 0, 8, data + 3 * BLOCK));
	CU_ASSERT(was_sent(&left, 1, 8, 5, data + 11 * BLOCK));
	CU_ASSERT(left.ios[0]->flags & left.ios[1]->flags & right.ios[0]->flags & WEFT_BDEV_FUA);
	answer(&left, WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(io.completions, 0);
	answer(&right, WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
	free(data);
}

static void a_flush_reaches_every_base_and_fails_with_any(void)
{
	struct weft_bdev *raid = spied_raid(false, 4);
	struct storage_io io;

	storage_prepare(&io, raid, WEFT_BDEV_FLUSH, 0, 0, NULL);
	storage_submit(&io, raid, 1);
	UNIT_REQUIRE(left.count == 1 && right.count == 1);
	CU_ASSERT(left.ios[0]->op == WEFT_BDEV_FLUSH && right.ios[0]->op == WEFT_BDEV_FLUSH);
	answer(&left, WEFT_NVME_WRITE_FAULT);
	CU_ASSERT_EQUAL(io.completions, 0);
	answer(&right, WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_WRITE_FAULT);
}

static void deallocating_many_strips_is_one_call_to_each_base(void)
{
	struct weft_bdev *raid = spied_raid(true, 4);
	struct storage_io io;

	storage_prepare(&io, raid, WEFT_BDEV_UNMAP, 10, 2000, NULL);
	storage_submit(&io, raid, 0);
	CU_ASSERT(left.count == 1 && was_sent(&left, 0, 8, 1000, NULL));
	CU_ASSERT(right.count == 1 && was_sent(&right, 0, 2, 1000, NULL));
	answer(&left, WEFT_NVME_SUCCESS);
	answer(&right, WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
}

static void a_long_transfer_goes_in_bounded_steps_and_stops_at_a_failure(void)
{
	struct weft_bdev *raid = spied_raid(true, 1);
	char *data = storage_buffer(2048 * BLOCK, 1);
	struct storage_io io;

	storage_prepare(&io, raid, WEFT_BDEV_READ, 0, 2048, data);
	storage_submit(&io, raid, 0);
	CU_ASSERT_EQUAL(left.count + right.count, 64);
	answer(&left, WEFT_NVME_UNRECOVERED_READ_ERROR);
	answer(&right, WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_UNRECOVERED_READ_ERROR);
	CU_ASSERT_EQUAL(left.count + right.count, 64);
	free(data);
}

static void direct_access_passes_through_the_layers_and_is_counted_in_each(void)
{
	struct weft_bdev *base = ram(64);

	UNIT_REQUIRE(weft_split_create(base, 2, 0, &error) == 2);

	struct weft_bdev *raid = join(true, 4, part_of(base, 1), spy_on(&left, (struct weft_bdev_info){ 0 }));
	struct storage_io io;
	char *memory = storage_access(base, &io, WEFT_BDEV_READ, 0, 1);

	CU_ASSERT_PTR_NULL(storage_access(raid, &io, WEFT_BDEV_WRITE, 8, 1));
	CU_ASSERT_PTR_NULL(storage_access(raid, &io, WEFT_BDEV_WRITE, 7, 2));
	UNIT_REQUIRE(storage_access(raid, &io, WEFT_BDEV_WRITE, 17, 2) == memory + (32 + 9) * BLOCK);
	weft_bdev_direct_done(&io.io);
	CU_ASSERT_EQUAL(weft_bdev_get_totals(raid).op[WEFT_BDEV_WRITE].bytes, 2 * BLOCK);
	CU_ASSERT_EQUAL(weft_bdev_get_totals(part_of(base, 1)).op[WEFT_BDEV_WRITE].bytes, 2 * BLOCK);
	CU_ASSERT_EQUAL(weft_bdev_get_totals(base).op[WEFT_BDEV_WRITE].bytes, 2 * BLOCK);
	CU_ASSERT_EQUAL(weft_bdev_get_totals(part_of(base, 0)).op[WEFT_BDEV_WRITE].bytes, 0);
}

static void a_raid_promises_only_what_every_base_does(void)
{
	const struct weft_bdev_info poor = { .ops = WEFT_BDEV_ALL_OPS & ~(1U << WEFT_BDEV_UNMAP),
					     .physical_block_size = 4096,
					     .read_only = true,
					     .volatile_cache = true };
	struct weft_bdev *raid = join(false, 4, ram(64), spy_on(&left, poor));
	const struct weft_bdev_info *info = weft_bdev_get_info(raid);
	struct storage_io io;

	CU_ASSERT(info->ops == poor.ops && info->read_only && info->volatile_cache &&
		  !info->unmap_reads_zeroes);
	CU_ASSERT_PTR_NULL(storage_access(raid, &io, WEFT_BDEV_WRITE, 0, 1));
	UNIT_REQUIRE(weft_split_create(raid, 2, 66, &error) == 2);
	CU_ASSERT_EQUAL(weft_bdev_get_info(part_of(raid, 0))->physical_block_size, 4096);
	CU_ASSERT_EQUAL(weft_bdev_get_info(part_of(raid, 1))->physical_block_size, 1024);
}

static void shared_bases_keep_their_conditional_writes_and_mix_with_no_others(void)
{
	const struct weft_bdev_info shared = { .shared = true };
	struct weft_bdev *raid = join(true, 4, spy_on(&left, shared), spy_on(&right, shared));
	const struct weft_raid_opts mixed = { "mixed", derived, true, 4, 2, { ram(64), raid } };
	char *data = storage_buffer(2 * BLOCK, 1);
	struct storage_io io;

	CU_ASSERT(!weft_raid_create(&mixed, &error) && strstr(error.text, "must all be shared"));
	CU_ASSERT(weft_bdev_get_info(raid)->shared);
	storage_prepare(&io, raid, WEFT_BDEV_WRITE, 9, 1, data);
	io.io.flags = WEFT_BDEV_IF_EXPECTED;
	io.io.expected = data + BLOCK;
	storage_submit(&io, raid, 0);
	UNIT_REQUIRE(was_sent(&right, 0, 1, 1, data));
	CU_ASSERT(right.ios[0]->flags == (WEFT_BDEV_IF_EXPECTED | WEFT_BDEV_IS_CHILD));
	CU_ASSERT(right.ios[0]->expected == data + BLOCK);
	CU_ASSERT_EQUAL(weft_bdev_io_cancel_status(right.ios[0]), WEFT_NVME_SUCCESS);
	io.io.cancel_status = WEFT_NVME_ANA_UNREACHABLE;
	CU_ASSERT_EQUAL(weft_bdev_io_cancel_status(right.ios[0]), WEFT_NVME_ANA_UNREACHABLE);
	answer(&right, WEFT_NVME_COMPARE_FAILURE);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_COMPARE_FAILURE);
	free(data);
}

static void a_shared_bdev_is_neither_side_of_a_move(void)
{
	struct weft_bdev *shared = spy_on(&left, (struct weft_bdev_info){ .shared = true }), *own = ram(1);

	CU_ASSERT(weft_move_check(own, shared, 1, &error) &&
		  strstr(error.text, "shared with other gateways"));
	CU_ASSERT(weft_move_check(shared, own, 1, &error) &&
		  strstr(error.text, "shared with other gateways"));
	CU_ASSERT_EQUAL(weft_move_check(own, ram(1), 1, &error), 0);
}

static void the_deepest_stack_works_and_falls_with_its_base(void)
{
	struct weft_bdev *base = ram(128), *top = base;

	for (unsigned i = 0; i < WEFT_STACKED_DEPTH_MAX; i++)
		top = required(weft_passthru_create(new_name(), top, &derived, &error));
	CU_ASSERT(!weft_passthru_create(new_name(), top, &derived, &error) &&
		  strstr(error.text, "the limit"));
	storage_check_against_model(top, true, 1);
	CU_ASSERT_EQUAL(weft_bdev_delete(base, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT_PTR_NULL(weft_bdev_next(NULL));
}

/* The model of a stack: for each block of a bdev, which block of which RAM disk it is. */
struct cell {
	struct weft_bdev *leaf;
	uint64_t lba;
};

struct node {
	struct weft_bdev *bdev;
	struct cell *cells;
	uint64_t blocks;
};

static struct {
	struct node tops[NODES_MAX]; /* those with nothing on them */
	unsigned count, random;
} forest;

static unsigned pick(unsigned choices)
{
	return (unsigned)rand_r(&forest.random) % choices;
}

static struct node *add_top(struct weft_bdev *bdev, uint64_t blocks)
{
	struct node *node = &forest.tops[forest.count++];

	*node = (struct node){ required(bdev), calloc(blocks, sizeof(struct cell)), blocks };
	UNIT_REQUIRE(node->cells && weft_bdev_num_blocks(bdev) == blocks);
	return node;
}

static struct node take_top(void)
{
	unsigned index = pick(forest.count);
	struct node node = forest.tops[index];

	forest.tops[index] = forest.tops[--forest.count];
	return node;
}

static void add_filter(void)
{
	struct node base = take_top();
	const struct weft_delay_opts delay = { .name = new_name(), .base = base.bdev };
	unsigned kind = pick(4);
	struct weft_bdev *bdev = kind == 0   ? weft_delay_create(&delay, &error)
				 : kind == 1 ? weft_error_disk_create(base.bdev, &derived, &error)
					     : weft_passthru_create(delay.name, base.bdev, &derived, &error);

	memcpy(add_top(bdev, base.blocks)->cells, base.cells, base.blocks * sizeof(struct cell));
	free(base.cells);
}

static void add_split(void)
{
	struct node base = take_top();
	unsigned count = base.blocks < 6 * MODEL_BLOCKS_MIN ? 1 : 2 + pick(2);
	uint64_t given = count > 1 && pick(2) ? base.blocks / count - pick(16) : 0;
	uint64_t blocks = given ?: base.blocks / count;

	UNIT_REQUIRE(weft_split_create(base.bdev, count, given, &error) == (int)count);
	for (unsigned i = 0; i < count; i++)
		memcpy(add_top(part_of(base.bdev, i), blocks)->cells, base.cells + i * blocks,
		       blocks * sizeof(struct cell));
	free(base.cells);
}

static void add_raid(void)
{
	struct weft_raid_opts opts = { .name = new_name(),
				       .striped = pick(2),
				       .strip_size_kb = 1U << pick(5) };
	uint64_t strip = opts.strip_size_kb * 1024 / BLOCK, rows = UINT64_MAX, strips = 0;
	struct node bases[4];

	opts.base_count = 1 + pick(WEFT_MIN(forest.count, WEFT_COUNT_OF(bases)));
	for (unsigned i = 0; i < opts.base_count; i++) {
		bases[i] = take_top();
		opts.bases[i] = bases[i].bdev;
		rows = WEFT_MIN(rows, bases[i].blocks / strip);
		strips += bases[i].blocks / strip;
	}
	if (opts.striped)
		strips = rows * opts.base_count;

	struct cell *cells = add_top(weft_raid_create(&opts, &error), strips * strip)->cells, *next = cells;

	for (unsigned i = 0; i < opts.base_count; i++) {
		for (uint64_t row = 0; row < (opts.striped ? rows : bases[i].blocks / strip);
		     row++, next += strip)
			memcpy(opts.striped ? cells + (row * opts.base_count + i) * strip : next,
			       bases[i].cells + row * strip, strip * sizeof(struct cell));
		free(bases[i].cells);
	}
}

/* Every block must be in its place below. It is wiped there, so that the caller can look for strays. */
static bool lies_where_modelled(const struct node *top)
{
	char *whole = storage_buffer(top->blocks * BLOCK, 0xee);
	bool same = storage_run(top->bdev, WEFT_BDEV_READ, 0, top->blocks, whole) == WEFT_NVME_SUCCESS;

	for (uint64_t lba = 0; lba < top->blocks; lba++) {
		struct storage_io io;
		char *below =
			storage_access(top->cells[lba].leaf, &io, WEFT_BDEV_WRITE, top->cells[lba].lba, 1);

		same &= memcmp(below, whole + lba * BLOCK, BLOCK) == 0;
		memset(below, 0, BLOCK);
	}
	free(whole);
	return same;
}

static bool run_seed(unsigned seed)
{
	static void (*const steps[])(void) = { add_filter, add_split, add_raid };
	struct weft_bdev *leaves[LEAVES];
	bool good = true;

	forest.random = seed;
	for (unsigned i = 0; i < LEAVES; i++) {
		uint64_t blocks = 256 + pick(512);
		struct node *node = add_top(leaves[i] = ram(blocks), blocks);

		for (uint64_t lba = 0; lba < blocks; lba++)
			node->cells[lba] = (struct cell){ leaves[i], lba };
	}
	for (unsigned i = 0; i < STEPS; i++)
		steps[pick(WEFT_COUNT_OF(steps))]();
	while (forest.count) {
		struct node top = take_top();

		storage_check_against_model(top.bdev, true, seed);
		good &= lies_where_modelled(&top);
		free(top.cells);
	}
	for (unsigned i = 0; i < LEAVES; i++) {
		struct storage_io io;

		good &= weft_is_zero(storage_access(leaves[i], &io, WEFT_BDEV_READ, 0, 1),
				     weft_bdev_num_blocks(leaves[i]) * BLOCK);
	}
	for (unsigned i = 0; i < LEAVES; i++)
		good &= weft_bdev_delete(leaves[i], STORAGE_PATIENCE_MS, &error) == 0;
	return good && !weft_bdev_next(NULL);
}

static void random_stacks_agree_with_a_flat_model(void)
{
	unsigned seed = 0;

	while (seed < SEEDS && run_seed(seed))
		seed++;
	if (seed < SEEDS)
		printf("the stack of seed %u is not as modelled\n", seed);
	CU_ASSERT_EQUAL(seed, SEEDS);
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(a_write_is_cut_without_copying_and_keeps_its_flags),
	       UNIT_TEST(a_flush_reaches_every_base_and_fails_with_any),
	       UNIT_TEST(deallocating_many_strips_is_one_call_to_each_base),
	       UNIT_TEST(a_long_transfer_goes_in_bounded_steps_and_stops_at_a_failure),
	       UNIT_TEST(direct_access_passes_through_the_layers_and_is_counted_in_each),
	       UNIT_TEST(a_raid_promises_only_what_every_base_does),
	       UNIT_TEST(shared_bases_keep_their_conditional_writes_and_mix_with_no_others),
	       UNIT_TEST(a_shared_bdev_is_neither_side_of_a_move),
	       UNIT_TEST(the_deepest_stack_works_and_falls_with_its_base),
	       UNIT_TEST(random_stacks_agree_with_a_flat_model))
