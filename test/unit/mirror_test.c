/* A mirror's life on RAM disks, with error disks between where a base must fail. test/crash goes further. */
#include "bdev/mirror/mirror.h"

#include <errno.h>

#include "bdev/malloc/malloc.h"
#include "bdev/mirror/judge.h"
#include "bdev/stacked/error.h"
#include "support/storage.h"
#include "unit.h"
#include "weft/spec/nvme.h"

enum {
	BLOCK = 512,
	OFFSET = WEFT_RAID_DATA_OFFSET_BYTES / BLOCK,
	BLOCKS = 2048,
	REGION_SHIFT = 16,
};

static struct weft_error error;
static struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX], *disk;
static struct weft_mirror *mirror;
static struct weft_raid_record record;

static void note_removed(struct weft_mirror_owner *owner, enum weft_removal reason)
{
	mirror = NULL;
}

static void note_closed(struct weft_mirror_owner *owner)
{
	disk = NULL;
}

static struct weft_mirror_owner owner = { .removed = note_removed, .closed = note_closed };

static void set_up(void)
{
	storage_start(NULL);
	weft_mirror_set_settings(&WEFT_MIRROR_DEFAULT_SETTINGS);
}

static struct weft_bdev *ram(void)
{
	const struct weft_malloc_opts opts = { .num_blocks = OFFSET + BLOCKS,
					       .block_size = BLOCK,
					       .numa_node = WEFT_NUMA_ANY };
	struct weft_bdev *bdev = weft_malloc_create(&opts, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static struct weft_bdev *fallible(void)
{
	struct weft_bdev *bdev = weft_error_disk_create(ram(), &(struct weft_uuid){ 0 }, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static void inject(unsigned slot, enum weft_bdev_op op, enum weft_fault_kind kind, uint32_t count)
{
	UNIT_REQUIRE(weft_error_disk_inject(bases[slot], 1U << op, &(struct weft_fault){ kind, count },
					    &error) == 0);
}

static void start(void)
{
	disk = weft_mirror_create(&(struct weft_mirror_opts){ &record, bases, NULL, &owner }, &error);
	UNIT_REQUIRE(disk);
	mirror = weft_mirror_of(disk);
}

static void await_idle(void)
{
	STORAGE_STEP_UNTIL(weft_mirror_get_report(mirror).job == WEFT_MIRROR_IDLE);
}

static void create(struct weft_bdev *first, struct weft_bdev *second)
{
	record = (struct weft_raid_record){ .name = "m", .slot_count = 2, .region_shift = REGION_SHIFT };
	weft_uuid_generate(&record.uuid);
	bases[0] = first;
	bases[1] = second;
	for (unsigned slot = 0; slot < 2; slot++)
		record.members[slot] =
			(struct weft_raid_member){ WEFT_MEMBER_IN_SYNC, weft_bdev_get_info(bases[slot])->uuid,
						   OFFSET };
	start();
	await_idle();
}

static int judge(unsigned first, unsigned count, const struct weft_bdev *trusted)
{
	static struct weft_raid_record own[2];
	struct weft_mirror_candidate candidates[2];

	for (unsigned i = 0; i < count; i++) {
		candidates[i] = (struct weft_mirror_candidate){ bases[first + i], &own[i] };
		UNIT_REQUIRE(weft_raid_record_read(&own[i], bases[first + i], &error) == 0);
	}

	struct weft_bdev *chosen[WEFT_RAID_SLOTS_MAX];

	return weft_mirror_judge(&record, chosen, candidates, count, trusted, &error);
}

static void stop(void)
{
	UNIT_REQUIRE(weft_bdev_delete(disk, STORAGE_PATIENCE_MS, &error) == 0);
}

static uint16_t write_block(uint64_t lba, int byte)
{
	void *data = storage_buffer(BLOCK, byte);
	uint16_t status = storage_run(disk, WEFT_BDEV_WRITE, lba, 1, data);

	free(data);
	return status;
}

static bool holds(struct weft_bdev *bdev, uint64_t lba, int byte)
{
	void *data = storage_buffer(BLOCK, byte);
	uint16_t status = storage_run(bdev, WEFT_BDEV_COMPARE, lba, 1, data);

	free(data);
	return status == WEFT_NVME_SUCCESS;
}

static uint64_t scrub(bool repairs)
{
	UNIT_REQUIRE(weft_mirror_start_scrub(mirror, repairs, &error) == 0);
	await_idle();
	CU_ASSERT(weft_mirror_get_report(mirror).scrub_is_complete);
	return weft_mirror_get_report(mirror).differing_blocks;
}

static enum weft_mirror_role role(unsigned slot)
{
	return weft_mirror_get_slot(mirror, slot).role;
}

static void it_is_a_disk_whose_bases_agree(void)
{
	for (unsigned kinds = 0; kinds < 3; kinds++) {
		create(kinds > 0 ? fallible() : ram(), kinds > 1 ? fallible() : ram());
		storage_check_against_model(disk, true, kinds);
		CU_ASSERT_EQUAL(scrub(false), 0);
		stop();
	}
}

static void a_stale_base_cannot_start_alone_and_gets_only_what_it_missed(void)
{
	create(fallible(), fallible());
	stop();
	UNIT_REQUIRE(judge(0, 2, NULL) == 0);
	start();
	CU_ASSERT_EQUAL(weft_mirror_get_report(mirror).dirty_bytes, 0);
	CU_ASSERT_EQUAL(write_block(0, 6), WEFT_NVME_SUCCESS);
	inject(0, WEFT_BDEV_FLUSH, WEFT_FAULT_FAILURE, 1);
	CU_ASSERT_EQUAL(storage_run(disk, WEFT_BDEV_FLUSH, 0, 0, NULL), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(role(0), WEFT_MIRROR_FAILED);
	CU_ASSERT_EQUAL(write_block(1000, 7), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(judge(0, 1, NULL), -EAGAIN);
	CU_ASSERT_EQUAL(judge(1, 1, NULL), 0);
	UNIT_REQUIRE(weft_mirror_add(mirror, bases[0], true, &error) == 0);
	await_idle();
	CU_ASSERT_EQUAL(role(0), WEFT_MIRROR_IN_SYNC);
	CU_ASSERT_EQUAL(weft_mirror_get_report(mirror).copied_bytes, 4096);
	CU_ASSERT(holds(bases[0], OFFSET + 1000, 7));
}

static uint64_t count_ops(unsigned slot, enum weft_bdev_op op)
{
	return weft_bdev_get_stats(bases[slot], NULL).op[op].ops;
}

static void fail_next_flushes(void)
{
	for (unsigned slot = 0; slot < 2; slot++)
		inject(slot, WEFT_BDEV_FLUSH, WEFT_FAULT_FAILURE, 1);
}

static void a_start_with_dirty_regions_serves_only_from_flushed_bases(void)
{
	create(fallible(), fallible());
	fail_next_flushes(); /* so that the stop leaves its bits set */
	CU_ASSERT_EQUAL(write_block(0, 6), WEFT_NVME_SUCCESS);
	stop();
	UNIT_REQUIRE(judge(0, 2, NULL) == 0);
	fail_next_flushes();
	UNIT_REQUIRE(!weft_mirror_create(&(struct weft_mirror_opts){ &record, bases, NULL, &owner }, &error));
	UNIT_REQUIRE(judge(0, 2, NULL) == 0);
	inject(1, WEFT_BDEV_FLUSH, WEFT_FAULT_FAILURE, 1);
	start();
	CU_ASSERT_EQUAL(role(1), WEFT_MIRROR_FAILED);
	CU_ASSERT(holds(disk, 0, 6));
}

static void a_rewrite_that_fails_on_the_last_base_is_flushed(void)
{
	void *other = storage_buffer(BLOCK, 9);

	create(fallible(), fallible());
	CU_ASSERT_EQUAL(write_block(0, 6), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(storage_run(bases[1], WEFT_BDEV_WRITE, OFFSET, 1, other), WEFT_NVME_SUCCESS);
	free(other);

	uint64_t reads = count_ops(1, WEFT_BDEV_READ);

	inject(1, WEFT_BDEV_WRITE, WEFT_FAULT_PENDING, 1);
	UNIT_REQUIRE(weft_mirror_start_scrub(mirror, true, &error) == 0);
	STORAGE_STEP_UNTIL(count_ops(1, WEFT_BDEV_READ) > reads);
	UNIT_REQUIRE(weft_mirror_remove(mirror, 0, &error) == 0);

	uint64_t flushes = count_ops(1, WEFT_BDEV_FLUSH);

	inject(1, WEFT_BDEV_WRITE, WEFT_FAULT_FAILURE, 1);
	UNIT_REQUIRE(weft_error_disk_resume(bases[1], &error) == 0);
	STORAGE_STEP_UNTIL(weft_bdev_get_stats(bases[1], NULL).op[WEFT_BDEV_WRITE].errors);
	CU_ASSERT_EQUAL(write_block(1, 7), WEFT_NVME_SUCCESS);
	CU_ASSERT(count_ops(1, WEFT_BDEV_FLUSH) > flushes);
}

static void a_base_that_hangs_is_left_behind(void)
{
	create(fallible(), fallible());
	weft_mirror_set_settings(&(struct weft_mirror_settings){ 1024, 0, 50 });
	inject(1, WEFT_BDEV_WRITE, WEFT_FAULT_PENDING, UINT32_MAX);
	CU_ASSERT_EQUAL(write_block(5, 1), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(write_block(5, 2), WEFT_NVME_SUCCESS);
	weft_mirror_set_settings(&WEFT_MIRROR_DEFAULT_SETTINGS);
	CU_ASSERT_EQUAL(weft_mirror_add(mirror, bases[1], true, &error), -EIO);
	UNIT_REQUIRE(weft_error_disk_resume(bases[1], &error) == 0);
	CU_ASSERT(holds(disk, 5, 2));
	UNIT_REQUIRE(weft_mirror_add(mirror, bases[1], true, &error) == 0);
	await_idle();
	CU_ASSERT(holds(bases[1], OFFSET + 5, 2));
}

static void a_failed_read_is_served_and_repaired(void)
{
	create(fallible(), fallible());
	CU_ASSERT_EQUAL(write_block(9, 3), WEFT_NVME_SUCCESS);
	inject(0, WEFT_BDEV_READ, WEFT_FAULT_FAILURE, 1);
	CU_ASSERT(holds(disk, 9, 3));
	CU_ASSERT_EQUAL(weft_mirror_get_slot(mirror, 0).read_errors, 1);
	CU_ASSERT_EQUAL(weft_mirror_get_report(mirror).repaired_blocks, 1);
	CU_ASSERT_EQUAL(role(0), WEFT_MIRROR_IN_SYNC);
}

static void a_replacement_gets_the_data_and_then_serves_alone(void)
{
	create(ram(), ram());
	CU_ASSERT_EQUAL(write_block(300, 4), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(weft_mirror_add(mirror, ram(), false, &error), -ENOSPC);
	UNIT_REQUIRE(weft_mirror_remove(mirror, 0, &error) == 0);
	CU_ASSERT_FALSE(weft_bdev_is_open(bases[0]));
	CU_ASSERT_EQUAL(weft_mirror_remove(mirror, 1, &error), -EBUSY);
	bases[0] = fallible();
	UNIT_REQUIRE(weft_mirror_add(mirror, bases[0], false, &error) == 0);
	await_idle();
	CU_ASSERT_EQUAL(weft_mirror_get_report(mirror).copied_bytes, 1 << REGION_SHIFT);
	UNIT_REQUIRE(weft_bdev_delete(bases[1], STORAGE_PATIENCE_MS, &error) == 0);
	CU_ASSERT_EQUAL(role(1), WEFT_MIRROR_ABSENT);
	CU_ASSERT(holds(disk, 300, 4));
	UNIT_REQUIRE(weft_bdev_delete(bases[0], STORAGE_PATIENCE_MS, &error) == 0);
	CU_ASSERT_PTR_NULL(disk);
}

static void a_scrub_changes_what_differs_only_if_asked(void)
{
	void *data = storage_buffer(BLOCK, 9);

	create(ram(), ram());
	CU_ASSERT_EQUAL(storage_run(bases[1], WEFT_BDEV_WRITE, OFFSET + 77, 1, data), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(scrub(false), 1);
	CU_ASSERT_EQUAL(scrub(true), 1);
	CU_ASSERT_EQUAL(scrub(false), 0);
	CU_ASSERT(holds(bases[1], OFFSET + 77, 0));
	free(data);
}

/* Of the first three bases. Each is known to have had the record before this one. */
static struct weft_raid_record record_of(uint64_t sequence, const enum weft_member_state states[3])
{
	struct weft_raid_record made = { .sequence = sequence, .has_bitmap = true, .slot_count = 3 };

	for (unsigned slot = 0; slot < 3; slot++)
		made.members[slot] =
			(struct weft_raid_member){ states[slot], weft_bdev_get_info(bases[slot])->uuid,
						   .known_sequence = sequence - 1 };
	return made;
}

static void those_that_a_forced_start_did_without_cannot_undo_it(void)
{
	enum weft_member_state in = WEFT_MEMBER_IN_SYNC, behind = WEFT_MEMBER_BEHIND, none = WEFT_MEMBER_NONE;
	struct weft_bdev *chosen[WEFT_RAID_SLOTS_MAX];

	for (unsigned slot = 0; slot < 3; slot++)
		bases[slot] = ram();

	/* The second has gone on without the first, and has begun to rebuild the third. */
	const struct weft_raid_record old = record_of(7, (enum weft_member_state[]){ in, in, behind });
	const struct weft_raid_record later = record_of(24, (enum weft_member_state[]){ none, in, behind });
	struct weft_raid_record forced;
	const struct weft_mirror_candidate stale = { bases[0], &old };
	const struct weft_mirror_candidate all[] = { { bases[0], &forced },
						     { bases[1], &later },
						     { bases[2], &later } };

	UNIT_REQUIRE(weft_mirror_judge(&forced, chosen, &stale, 1, bases[0], &error) == 0);
	CU_ASSERT_EQUAL(weft_mirror_judge(&record, chosen, all, 3, NULL, &error), -EEXIST);
	CU_ASSERT_EQUAL(weft_mirror_standing(&forced, &all[2]), WEFT_STANDING_OUTDATED);
	CU_ASSERT_EQUAL(weft_mirror_standing(&later, &all[2]), WEFT_STANDING_INTACT);
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(it_is_a_disk_whose_bases_agree),
	       UNIT_TEST(a_stale_base_cannot_start_alone_and_gets_only_what_it_missed),
	       UNIT_TEST(a_start_with_dirty_regions_serves_only_from_flushed_bases),
	       UNIT_TEST(a_rewrite_that_fails_on_the_last_base_is_flushed),
	       UNIT_TEST(a_base_that_hangs_is_left_behind), UNIT_TEST(a_failed_read_is_served_and_repaired),
	       UNIT_TEST(a_replacement_gets_the_data_and_then_serves_alone),
	       UNIT_TEST(those_that_a_forced_start_did_without_cannot_undo_it),
	       UNIT_TEST(a_scrub_changes_what_differs_only_if_asked))
