/* The block layer's guards in a live upgrade, and what it hands over. */
#include <errno.h>

#include "bdev/backend.h"
#include "bdev/handover.h"
#include "bdev/null/null.h"
#include "bdev/stacked/error.h"
#include "handover/inheritance.h"
#include "handover/parcel.h"
#include "support/storage.h"
#include "unit.h"
#include "util/common.h"
#include "weft/spec/nvme.h"

static const struct weft_handover_part *const part = &weft_bdev_handover;
static struct weft_error error;
static _Alignas(WEFT_BDEV_BUFFER_ALIGN) char block[512];

static void set_up(void)
{
	storage_start(NULL);
}

static struct weft_bdev *create_null(const char *name, uint64_t blocks)
{
	struct weft_null_opts opts = { .name = name, .num_blocks = blocks, .block_size = sizeof(block) };
	struct weft_bdev *bdev = weft_null_create(&opts, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static bool is_refused(int rc, const char *words)
{
	return rc == -EAGAIN && strstr(error.text, words);
}

static void a_successor_can_only_read_until_its_commit(void)
{
	const enum weft_bdev_op ops[] = { WEFT_BDEV_WRITE, WEFT_BDEV_UNMAP, WEFT_BDEV_WRITE_ZEROES,
					  WEFT_BDEV_FLUSH };
	const struct weft_note none = { 0 };

	UNIT_REQUIRE(weft_inheritance_begin(none, &error) == 0);

	struct weft_bdev *bdev = create_null("early", 8);

	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_READ, 0, 1, block), WEFT_NVME_SUCCESS);
	CU_ASSERT_EQUAL(weft_early_write_handover.unpack(none, &error), 0);
	for (size_t i = 0; i < WEFT_COUNT_OF(ops); i++)
		CU_ASSERT_EQUAL(storage_run(bdev, ops[i], 0, ops[i] != WEFT_BDEV_FLUSH, i ? NULL : block),
				WEFT_NVME_WRITE_PROTECTED | WEFT_NVME_DNR);
	CU_ASSERT(weft_early_write_handover.unpack(none, &error) && strstr(error.text, "bdev early"));
	weft_inheritance_commit();
	weft_inheritance_end();
	CU_ASSERT_EQUAL(storage_run(bdev, WEFT_BDEV_WRITE, 8, 1, block),
			WEFT_NVME_LBA_OUT_OF_RANGE | WEFT_NVME_DNR);
	for (size_t i = 0; i < WEFT_COUNT_OF(ops); i++)
		CU_ASSERT_EQUAL(storage_run(bdev, ops[i], 0, ops[i] != WEFT_BDEV_FLUSH, i ? NULL : block),
				WEFT_NVME_SUCCESS);
}

static void stillness_takes_a_round_without_io_and_the_lowest_disk_is_blamed(void)
{
	const struct weft_uuid any = { 0 };
	const struct weft_fault hang = { .kind = WEFT_FAULT_PENDING, .count = 1 };
	struct weft_bdev *low = weft_error_disk_create(create_null("a", 8), &any, &error);
	struct weft_bdev *top = weft_error_disk_create(low, &any, &error);
	struct storage_io io;

	UNIT_REQUIRE(top && weft_error_disk_inject(low, 1 << WEFT_BDEV_WRITE, &hang, &error) == 0);
	part->pause();
	CU_ASSERT_EQUAL(part->check_still(&error), -EAGAIN);
	CU_ASSERT_EQUAL(part->check_still(&error), 0);
	storage_prepare(&io, top, WEFT_BDEV_WRITE, 0, 1, block);
	storage_submit(&io, top, 1);
	for (int i = 0; i < 3; i++, storage_step())
		CU_ASSERT(is_refused(part->check_still(&error), "bdev EE_a has not finished 1 "));
	UNIT_REQUIRE(weft_error_disk_resume(low, &error) == 0);
	CU_ASSERT_EQUAL(storage_wait(&io), WEFT_NVME_SUCCESS);
	CU_ASSERT(is_refused(part->check_still(&error), "still being given I/O"));
	CU_ASSERT_EQUAL(part->check_still(&error), 0);
}

static void a_bdev_that_is_closing_is_waited_for(void)
{
	struct weft_bdev *bdev = create_null("leaver", 8);

	weft_bdev_remove(bdev, WEFT_REMOVAL_DELETED);
	CU_ASSERT(is_refused(part->check_ready(&error), "bdev leaver"));
	CU_ASSERT_EQUAL(part->hold(&error), 0);
	CU_ASSERT(!weft_bdev_is_leaving("leaver") && part->check_ready(&error) == 0);
}

/* Packs, and then deletes the bdev. */
static struct weft_note leave(struct weft_parcel *parcel, struct weft_bdev *bdev)
{
	UNIT_REQUIRE(weft_parcel_create(parcel, &error) == 0);
	part->pack(parcel);
	UNIT_REQUIRE(weft_parcel_seal(parcel, &error) == 0);
	UNIT_REQUIRE(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error) == 0);
	return weft_parcel_root(parcel);
}

static void totals_outlast_both_a_reset_and_an_upgrade(void)
{
	struct weft_bdev *bdev = create_null("a", 8);
	struct weft_parcel parcel;

	storage_run(bdev, WEFT_BDEV_READ, 0, 1, block);
	storage_run(bdev, WEFT_BDEV_WRITE, 8, 1, block);
	weft_bdev_reset_stats(bdev, ~0U);
	storage_run(bdev, WEFT_BDEV_READ, 0, 1, block);

	const struct weft_bdev_stats before[] = { weft_bdev_get_totals(bdev),
						  weft_bdev_get_stats(bdev, NULL) };
	struct weft_note state = leave(&parcel, bdev);

	bdev = create_null("a", 8);
	CU_ASSERT_EQUAL(part->unpack(state, &error), 0);

	const struct weft_bdev_stats after[] = { weft_bdev_get_totals(bdev),
						 weft_bdev_get_stats(bdev, NULL) };

	CU_ASSERT(after[0].op[WEFT_BDEV_READ].ops == 2 && after[0].op[WEFT_BDEV_WRITE].errors == 1);
	CU_ASSERT_EQUAL(memcmp(before, after, sizeof(before)), 0);
	weft_parcel_close(&parcel);
}

static void growth_that_only_one_process_has_seen_reaches_the_user(void)
{
	struct weft_parcel parcel;
	struct weft_note state = leave(&parcel, create_null("a", 16));

	for (uint64_t blocks = 8; blocks <= 24; blocks += 8) {
		struct weft_bdev *bdev = create_null("a", blocks);
		struct storage_user user;

		storage_open(bdev, &user);
		CU_ASSERT_EQUAL(part->unpack(state, &error), 0);
		part->follow();
		CU_ASSERT_EQUAL(weft_bdev_num_blocks(bdev), WEFT_MAX(blocks, 16));
		CU_ASSERT_EQUAL(user.resizes, blocks != 16);
		weft_bdev_close(bdev);
		UNIT_REQUIRE(weft_bdev_delete(bdev, STORAGE_PATIENCE_MS, &error) == 0);
	}
	weft_parcel_close(&parcel);
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(a_successor_can_only_read_until_its_commit),
	       UNIT_TEST(stillness_takes_a_round_without_io_and_the_lowest_disk_is_blamed),
	       UNIT_TEST(a_bdev_that_is_closing_is_waited_for),
	       UNIT_TEST(totals_outlast_both_a_reset_and_an_upgrade),
	       UNIT_TEST(growth_that_only_one_process_has_seen_reaches_the_user))
