/* What the power-cut simulation cannot show of a mirror, as its disks and its I/O are small. */
#include <stdatomic.h>

#include "bdev/null/null.h"
#include "bdev/raid/format.h"
#include "bdev/stacked/delay.h"
#include "bdev/stacked/error.h"
#include "support/mirror_rig.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"

enum {
	BLOCK = 4096,
	BLOCKS = 64,
	REGION_SHIFT = 16,
	REGION_BLOCKS = (1 << REGION_SHIFT) / BLOCK,
	READS = 1000,
};

static struct weft_error error;
static _Atomic uint64_t now_ns;

static atomic_bool memory_is_short;

struct weft_region *__real_weft_region_create(size_t size, int node, unsigned flags,
					      struct weft_error *cause);
struct weft_region *__wrap_weft_region_create(size_t size, int node, unsigned flags,
					      struct weft_error *cause);

struct weft_region *__wrap_weft_region_create(size_t size, int node, unsigned flags, struct weft_error *cause)
{
	return memory_is_short ? NULL : __real_weft_region_create(size, node, flags, cause);
}

static uint64_t clock_ns(void)
{
	return now_ns;
}

static void set_up(void)
{
	now_ns = WEFT_NS_PER_SEC;
	storage_start(clock_ns);
}

static bool pass_time(uint64_t duration_ns)
{
	now_ns += duration_ns;
	return true;
}

#define PASS_TIME_UNTIL(condition, step_ns) STORAGE_STEP_UNTIL(pass_time(step_ns) && (condition))

static bool is_idle(void)
{
	return weft_mirror_get_report(rig.mirror).job == WEFT_MIRROR_IDLE;
}

static struct weft_bdev *delayed(const char *name, uint64_t read_us)
{
	const struct weft_delay_opts opts = { name, mirror_rig_ram(BLOCKS, BLOCK),
					      .latency_us = { read_us, read_us } };
	struct weft_bdev *bdev = weft_delay_create(&opts, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static void set_latency(struct weft_bdev *bdev, uint64_t read_us)
{
	UNIT_REQUIRE(weft_delay_update(bdev, WEFT_DELAY_AVG_READ, read_us, &error) == 0);
	UNIT_REQUIRE(weft_delay_update(bdev, WEFT_DELAY_P99_READ, read_us, &error) == 0);
}

/* How many of READS, sent so many at a time, go to that base. */
static uint64_t share_of(struct weft_bdev *base, unsigned depth)
{
	uint64_t before = weft_bdev_get_totals(base).op[WEFT_BDEV_READ].ops;
	char *data = storage_buffer((size_t)depth * BLOCK, 0);
	struct storage_io ios[8];

	for (unsigned done = 0; done < READS; done += depth) {
		for (unsigned i = 0; i < depth; i++) {
			storage_prepare(&ios[i], rig.bdev, WEFT_BDEV_READ, i, 1, data + (size_t)i * BLOCK);
			storage_submit(&ios[i], rig.bdev, 0);
		}
		for (unsigned i = 0; i < depth; i++) {
			PASS_TIME_UNTIL(ios[i].completions, 100 * WEFT_NS_PER_US);
			CU_ASSERT_EQUAL(ios[i].io.status, 0);
		}
	}
	free(data);
	return weft_bdev_get_totals(base).op[WEFT_BDEV_READ].ops - before;
}

static void reads_go_to_the_base_that_is_faster_at_the_time(void)
{
	struct weft_bdev *far = delayed("far", 20000), *near = delayed("near", 500);

	mirror_rig_create(far, near, 0);
	PASS_TIME_UNTIL(is_idle(), WEFT_NS_PER_MS);
	CU_ASSERT(share_of(far, 1) < READS / 50);
	CU_ASSERT(share_of(far, 4) < READS / 50);
	set_latency(far, 500);
	set_latency(near, 5000);
	CU_ASSERT(share_of(far, 1) > READS * 8 / 10);
}

static void bases_of_one_speed_share_the_reads(void)
{
	struct weft_bdev *first = delayed("first", 1000);

	mirror_rig_create(first, delayed("second", 1000), 0);
	PASS_TIME_UNTIL(is_idle(), WEFT_NS_PER_MS);

	uint64_t share = share_of(first, 8);

	CU_ASSERT(share > READS / 4 && share < READS * 3 / 4);
}

static bool holds(struct weft_bdev *bdev, uint64_t lba, uint64_t blocks, const void *expected)
{
	char *data = storage_buffer(blocks * BLOCK, 0xee);
	bool is_same = storage_run(bdev, WEFT_BDEV_READ, lba, blocks, data) == 0 &&
		       memcmp(data, expected, blocks * BLOCK) == 0;

	free(data);
	return is_same;
}

static void io_that_is_larger_than_any_buffer_goes_in_pieces(void)
{
	const uint64_t blocks = 1300;
	const struct weft_delay_opts opts[] = { { "first", mirror_rig_ram(blocks + 3, BLOCK) },
						{ "second", mirror_rig_ram(blocks + 3, BLOCK) } };
	uint32_t *data = storage_buffer(blocks * BLOCK, 0);

	for (uint32_t i = 0; i < blocks * BLOCK / sizeof(*data); i++)
		data[i] = i;
	mirror_rig_create(weft_delay_create(&opts[0], &error), weft_delay_create(&opts[1], &error), 0);
	CU_ASSERT_EQUAL(storage_run(rig.bdev, WEFT_BDEV_WRITE, 3, blocks, data), 0);
	CU_ASSERT(holds(opts[0].base, 3, blocks, data) && holds(opts[1].base, 3, blocks, data));
	CU_ASSERT(holds(rig.bdev, 3, blocks, data));
	CU_ASSERT_EQUAL(storage_run(rig.bdev, WEFT_BDEV_COMPARE, 3, blocks, data), 0);
	data[blocks * BLOCK / sizeof(*data) - 1] = 0;
	CU_ASSERT_NOT_EQUAL(storage_run(rig.bdev, WEFT_BDEV_COMPARE, 3, blocks, data), 0);
	free(data);
}

/* They take every buffer, and then wait for a mark, which needs one too. */
static void writes_go_on_when_the_buffers_cannot_grow(void)
{
	static struct storage_io ios[STORAGE_REACTORS * 600];
	char *data = storage_buffer(BLOCK, 1);

	mirror_rig_create(delayed("first", 0), delayed("second", 0), REGION_SHIFT);
	for (unsigned round = 0; round < 2; round++) {
		unsigned count = round ? WEFT_COUNT_OF(ios) : STORAGE_REACTORS;

		PASS_TIME_UNTIL(!weft_mirror_get_report(rig.mirror).dirty_bytes, WEFT_NS_PER_MS);
		memory_is_short = round;
		for (unsigned i = 0; i < count; i++) {
			storage_prepare(&ios[i], rig.bdev, WEFT_BDEV_WRITE, i % BLOCKS, 1, data);
			storage_submit(&ios[i], rig.bdev, i % STORAGE_REACTORS);
		}
		for (unsigned i = 0; i < count; i++)
			CU_ASSERT_EQUAL(storage_wait(&ios[i]), 0);
	}
	memory_is_short = false;
	free(data);
}

static unsigned count_stored_marks(void)
{
	unsigned count = 0;

	for (size_t i = 0; i < WEFT_RAID_BITMAP_BYTES_MAX; i++)
		count += (unsigned)__builtin_popcount(rig.ledger_bytes[WEFT_RAID_BITMAP_OFFSET_BYTES + i]);
	return count;
}

static bool is_marked(uint32_t region)
{
	return rig.ledger_bytes[WEFT_RAID_BITMAP_OFFSET_BYTES + region / 8] & 1U << region % 8;
}

static void each_region_of_a_large_mirror_has_its_own_bit_and_the_last_takes_the_rest(void)
{
	static const uint32_t regions[] = { 0, 32767, 32768, 500001, WEFT_RAID_REGIONS_MAX + 7 };
	const struct weft_null_opts opts = { "null",
					     .num_blocks = (WEFT_RAID_REGIONS_MAX + 9) * REGION_BLOCKS,
					     .block_size = BLOCK };
	struct weft_bdev *base = weft_null_create(&opts, &error);
	char *data = storage_buffer(BLOCK, 1);

	mirror_rig_create(base, NULL, REGION_SHIFT);
	CU_ASSERT_EQUAL(weft_bdev_num_blocks(rig.bdev), opts.num_blocks);
	PASS_TIME_UNTIL(!weft_mirror_get_report(rig.mirror).dirty_bytes, WEFT_NS_PER_SEC);
	CU_ASSERT_EQUAL(weft_bdev_delete(rig.bdev, STORAGE_PATIENCE_MS, &error), 0);
	CU_ASSERT_EQUAL(count_stored_marks(), 0);
	STORAGE_STEP_UNTIL(!weft_bdev_is_open(base));

	mirror_rig_assemble(base, NULL);
	for (unsigned i = 0; i < WEFT_COUNT_OF(regions); i++) {
		CU_ASSERT_EQUAL(
			storage_run(rig.bdev, WEFT_BDEV_WRITE, regions[i] * REGION_BLOCKS + i, 1, data), 0);
		CU_ASSERT(is_marked(WEFT_MIN(regions[i], WEFT_RAID_REGIONS_MAX - 1U)));
		CU_ASSERT_EQUAL(count_stored_marks(), i + 1);
	}
	free(data);
}

static uint16_t run_filled(struct weft_bdev *bdev, enum weft_bdev_op op, uint64_t lba, int byte)
{
	void *data = storage_buffer(BLOCK, byte);
	uint16_t status = storage_run(bdev, op, lba, 1, data);

	free(data);
	return status;
}

static void a_base_that_was_erased_while_it_was_out_is_rebuilt_in_full(void)
{
	const uint64_t blocks = 8192, kept = 5000 + REGION_BLOCKS; /* at none of the even steps */

	for (unsigned erases = 0; erases < 2; erases++) {
		struct weft_bdev *far = weft_error_disk_create(mirror_rig_ram(blocks, BLOCK),
							       &(struct weft_uuid){ 0 }, &error);

		UNIT_REQUIRE(far);
		mirror_rig_create(far, mirror_rig_ram(blocks, BLOCK), REGION_SHIFT);
		PASS_TIME_UNTIL(is_idle(), WEFT_NS_PER_MS);
		CU_ASSERT_EQUAL(run_filled(rig.bdev, WEFT_BDEV_WRITE, kept, 1), 0);
		UNIT_REQUIRE(weft_error_disk_inject(far, 1U << WEFT_BDEV_WRITE,
						    &(struct weft_fault){ .count = 1 }, &error) == 0);
		CU_ASSERT_EQUAL(run_filled(rig.bdev, WEFT_BDEV_WRITE, 3000, 2), 0);
		if (erases)
			CU_ASSERT_EQUAL(storage_run(far, WEFT_BDEV_WRITE_ZEROES, 0, blocks, NULL), 0);
		PASS_TIME_UNTIL(weft_mirror_get_slot(rig.mirror, 0).role == WEFT_MIRROR_IN_SYNC,
				WEFT_NS_PER_MS);
		CU_ASSERT_EQUAL(run_filled(far, WEFT_BDEV_COMPARE, kept, 1), 0);
		CU_ASSERT_EQUAL(weft_mirror_get_report(rig.mirror).copied_bytes > BLOCK, erases);
		UNIT_REQUIRE(weft_bdev_delete(rig.bdev, STORAGE_PATIENCE_MS, &error) == 0);
	}
}

static void writes_ahead_of_a_rebuild_are_left_to_it(void)
{
	struct weft_bdev *target = mirror_rig_ram(BLOCKS, BLOCK);

	mirror_rig_create(mirror_rig_ram(BLOCKS, BLOCK), NULL, REGION_SHIFT);
	/* The clock stands still, so the copier rests after its first window. */
	weft_mirror_set_settings(&(struct weft_mirror_settings){ 4, 1, 10000 });
	UNIT_REQUIRE(weft_mirror_add(rig.mirror, target, false, &error) == 0);
	STORAGE_STEP_UNTIL(weft_mirror_get_report(rig.mirror).job_blocks_done);
	CU_ASSERT_EQUAL(run_filled(rig.bdev, WEFT_BDEV_WRITE, 0, 1), 0);
	CU_ASSERT_EQUAL(run_filled(rig.bdev, WEFT_BDEV_WRITE, BLOCKS - 1, 2), 0);
	CU_ASSERT_EQUAL(run_filled(target, WEFT_BDEV_COMPARE, 0, 1), 0);
	CU_ASSERT_EQUAL(run_filled(target, WEFT_BDEV_COMPARE, BLOCKS - 1, 0), 0);
	weft_mirror_set_settings(&WEFT_MIRROR_DEFAULT_SETTINGS);
	PASS_TIME_UNTIL(is_idle(), WEFT_NS_PER_MS);
	CU_ASSERT_EQUAL(run_filled(target, WEFT_BDEV_COMPARE, BLOCKS - 1, 2), 0);
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(a_base_that_was_erased_while_it_was_out_is_rebuilt_in_full),
	       UNIT_TEST(writes_ahead_of_a_rebuild_are_left_to_it),
	       UNIT_TEST(reads_go_to_the_base_that_is_faster_at_the_time),
	       UNIT_TEST(bases_of_one_speed_share_the_reads),
	       UNIT_TEST(io_that_is_larger_than_any_buffer_goes_in_pieces),
	       UNIT_TEST(writes_go_on_when_the_buffers_cannot_grow),
	       UNIT_TEST(each_region_of_a_large_mirror_has_its_own_bit_and_the_last_takes_the_rest))
