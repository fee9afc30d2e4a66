/* The framework's part in a stacked bdev that outlives its bases, as a mirror does. */

#include <errno.h>

#include "bdev/stacked/delay.h"
#include "bdev/stacked/passthru.h"
#include "bdev/stacked/raid.h"
#include "support/mirror_rig.h"
#include "support/storage.h"
#include "unit.h"

enum {
	BLOCK = 512,
	BLOCKS = 256,
};

static const struct weft_uuid derived;
static struct weft_error error;
static bool memory_is_short;

void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	return memory_is_short ? NULL : __real_aligned_alloc(alignment, size);
}

static void set_up(void)
{
	storage_start(NULL);
}

static struct weft_bdev *ram(void)
{
	return mirror_rig_ram(BLOCKS, BLOCK);
}

static void the_reason_for_losing_the_last_base_goes_up_the_stack(void)
{
	struct weft_bdev *only = ram();
	struct storage_user user;

	mirror_rig_create(only, NULL, 0);

	struct weft_bdev *top = weft_passthru_create("top", rig.bdev, &derived, &error);

	UNIT_REQUIRE(top);
	storage_check_against_model(top, true, 1);
	storage_open(top, &user);
	weft_bdev_remove(only, WEFT_REMOVAL_LOST);
	CU_ASSERT(user.removals == 1 && user.reason == WEFT_REMOVAL_LOST);
	CU_ASSERT_PTR_NULL(weft_bdev_next(NULL));
	weft_bdev_close(top);
}

static void a_stop_is_no_loss_to_carry_on_from(void)
{
	struct weft_bdev *second = ram();

	mirror_rig_create(ram(), second, 0);
	weft_bdev_remove(second, WEFT_REMOVAL_STOPPING);
	CU_ASSERT_PTR_NULL(weft_bdev_find("mirror"));
}

static bool is_refused(struct weft_bdev *base, const char *why)
{
	return base && weft_mirror_add(rig.mirror, base, false, &error) == -EINVAL &&
	       strstr(error.text, why) && !weft_bdev_is_open(base) &&
	       weft_mirror_get_slot(rig.mirror, 1).role == WEFT_MIRROR_EMPTY;
}

static void a_base_that_does_not_fit_is_refused(void)
{
	struct weft_bdev *used = ram();

	mirror_rig_create(ram(), NULL, 0);
	UNIT_REQUIRE(weft_passthru_create("user", used, &derived, &error));
	CU_ASSERT_EQUAL(weft_mirror_add(rig.mirror, used, false, &error), -EBUSY);
	CU_ASSERT(is_refused(mirror_rig_ram(BLOCKS - 1, BLOCK), "too small"));
	CU_ASSERT(is_refused(mirror_rig_ram(BLOCKS, 4096), "one block size"));
	CU_ASSERT(is_refused(rig.bdev, "too many"));
	CU_ASSERT(is_refused(weft_passthru_create("top", rig.bdev, &derived, &error), "too many"));
}

static void io_goes_on_when_there_is_no_memory_for_children(void)
{
	const struct weft_delay_opts delay = { "delay", ram() };
	const struct weft_raid_opts opts = { .name = "raid",
					     .striped = true,
					     .strip_size_kb = 1,
					     .base_count = 2,
					     .bases = { weft_delay_create(&delay, &error), ram() } };
	struct weft_bdev *raid = weft_raid_create(&opts, &error);

	UNIT_REQUIRE(raid);
	memory_is_short = true;
	storage_check_against_model(raid, true, 1);
	memory_is_short = false;
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(the_reason_for_losing_the_last_base_goes_up_the_stack),
	       UNIT_TEST(a_stop_is_no_loss_to_carry_on_from), UNIT_TEST(a_base_that_does_not_fit_is_refused),
	       UNIT_TEST(io_goes_on_when_there_is_no_memory_for_children))
