/* A mirror's parts on reactors that really run at once. ThreadSanitizer sees what the assertions do not. */
#include <time.h>
#include <unistd.h>

#include "bdev/blocking.h"
#include "bdev/mirror/block_lock.h"
#include "bdev/mirror/regions.h"
#include "bdev/stacked/delay.h"
#include "reactor/runtime.h"
#include "support/mirror_rig.h"
#include "support/storage.h"
#include "unit.h"
#include "util/clock.h"
#include "util/log.h"

enum {
	REACTORS = 3,
	WORKERS = 3 * REACTORS,
	UNIT = 4096,
	UNITS = 96,
	HOLDS = 3000, /* by each worker */
	MARKS = 20000,
	REBUILDS = 8,
	IO_UNITS_MAX = 8,
	TIME_LAPSE = 200, /* so that regions are cleaned many times */
};

static struct worker {
	struct weft_msg msg;
	struct weft_reactor *reactor;
	unsigned random, left, first, count;
	struct weft_block_hold hold;
	struct weft_bdev_io io;
	struct iovec iov;
} workers[WORKERS];

static atomic_uint working, failures;
static struct weft_error error;

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return ((uint64_t)now.tv_sec * WEFT_NS_PER_SEC + (uint64_t)now.tv_nsec) * TIME_LAPSE;
}

static void set_up(void)
{
	const struct weft_runtime_opts opts = { .count = REACTORS, .clock_ns = clock_ns };

	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	weft_mirror_set_settings(&(struct weft_mirror_settings){ 16, 0, UINT32_MAX });
	UNIT_REQUIRE(weft_runtime_start(&opts, &error) == 0);
	weft_admin_lock();
}

static void pause_briefly(void)
{
	weft_admin_unlock();
	usleep(200);
	weft_admin_lock();
}

#define AWAIT(condition)                                                                                     \
	for (uint64_t began_ms = storage_now_ms(); !(condition); pause_briefly())                            \
	storage_check_patience(began_ms, #condition)

static void start_workers(void (*run)(struct weft_msg *msg), unsigned rounds)
{
	working = WORKERS;
	failures = 0;
	for (unsigned i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .reactor = weft_reactor_at(i % REACTORS),
					      .random = i,
					      .left = rounds };
		weft_reactor_post(workers[i].reactor, &workers[i].msg, run);
	}
}

static void choose_range(struct worker *worker, unsigned most)
{
	worker->count = 1 + (unsigned)rand_r(&worker->random) % most;
	worker->first = (unsigned)rand_r(&worker->random) % (UNITS - worker->count + 1);
}

/* ---- The block lock ---- */

static struct weft_block_lock lock;
static const struct worker *holders[UNITS]; /* guarded by it alone */

static void take(struct weft_msg *msg);

static void give_back(struct weft_msg *msg)
{
	struct worker *worker = weft_container_of(msg, struct worker, msg);

	for (unsigned i = worker->first; i < worker->first + worker->count; i++) {
		failures += holders[i] != worker;
		holders[i] = NULL;
	}
	weft_block_hold_release(&worker->hold);
	if (--worker->left)
		take(msg);
	else
		working--;
}

static void use(struct weft_block_hold *hold)
{
	struct worker *worker = weft_container_of(hold, struct worker, hold);

	for (unsigned i = worker->first; i < worker->first + worker->count; i++) {
		failures += holders[i] != NULL;
		holders[i] = worker;
	}
	weft_reactor_post(worker->reactor, &worker->msg, give_back);
}

/* In the second GiB, these straddle the end of the table. */
static void take(struct weft_msg *msg)
{
	struct worker *worker = weft_container_of(msg, struct worker, msg);
	const uint64_t start =
		(UINT64_C(1) << 30) + (WEFT_BLOCK_LOCK_WORDS - 5063 - 1) * (UINT64_C(128) << 10);

	choose_range(worker, worker->left % 8 ? 4 : UNITS);
	weft_block_hold_init(&worker->hold, &lock, start + (uint64_t)worker->first * UNIT + 512,
			     (uint64_t)worker->count * UNIT - 1024);
	if ((worker->left % 2 && weft_block_hold_try(&worker->hold)) ||
	    weft_block_hold_take(&worker->hold, worker->reactor, use))
		use(&worker->hold);
}

static void holds_that_overlap_take_turns_and_all_get_one(void)
{
	weft_block_lock_init(&lock);
	start_workers(take, HOLDS);
	AWAIT(!working);
	CU_ASSERT_EQUAL(failures, 0);
	CU_ASSERT(weft_is_zero((const void *)lock.words, sizeof(lock.words)));
}

/* ---- Regions ---- */

static _Atomic uint8_t states[UNITS];
static struct weft_regions regions = { states };

static void doubt_and_settle(struct weft_msg *msg)
{
	struct worker *worker = weft_container_of(msg, struct worker, msg);

	for (; worker->left; worker->left--) {
		const struct weft_range range = { (unsigned)rand_r(&worker->random) % 3, 2 };
		uint32_t index = (uint32_t)range.lba;

		failures += !weft_regions_touch(&regions, range);
		weft_region_change(&regions, index, WEFT_REGION_TOUCHED, 0, 0, WEFT_REGION_TOUCHED);
		weft_region_change(&regions, index, WEFT_REGION_MARKED, WEFT_REGION_TOUCHED,
				   WEFT_REGION_CLEARING, WEFT_REGION_MARKED);
		weft_regions_doubt(&regions, range);
		if (weft_region_change(&regions, index, WEFT_REGION_DOUBT, 0, WEFT_REGION_CHECKING, 0))
			weft_region_settle(&regions, index, WEFT_REGION_CHECKING);
	}
	working--;
}

static void no_mark_is_lost_and_doubts_stay_counted(void)
{
	unsigned doubts = 0;

	for (unsigned i = 0; i < UNITS; i++)
		states[i] = WEFT_REGION_MARKED;
	start_workers(doubt_and_settle, MARKS);
	AWAIT(!working);
	for (unsigned i = 0; i < UNITS; i++)
		doubts += (states[i] & WEFT_REGION_DOUBT) != 0;
	CU_ASSERT_EQUAL(failures, 0);
	CU_ASSERT(doubts > 0 && regions.doubts == doubts);
}

/* ---- The whole ---- */

static atomic_bool must_stop;
static struct weft_bdev *bdev;
static struct weft_region *buffers;

static void write_somewhere(struct weft_msg *msg);

static void written(struct weft_bdev_io *io)
{
	struct worker *worker = weft_container_of(io, struct worker, io);

	failures += io->status != 0;
	if (must_stop)
		working--;
	else
		weft_reactor_post(worker->reactor, &worker->msg, write_somewhere);
}

static void write_somewhere(struct weft_msg *msg)
{
	struct worker *worker = weft_container_of(msg, struct worker, msg);
	char *data = (char *)buffers->base + (worker - workers) * IO_UNITS_MAX * UNIT;

	choose_range(worker, IO_UNITS_MAX);
	worker->iov = (struct iovec){ data, (size_t)worker->count * UNIT };
	memset(data, rand_r(&worker->random), worker->iov.iov_len);
	worker->io = (struct weft_bdev_io){ written,       &worker->iov,  buffers, NULL,
					    worker->first, worker->count, 1,       WEFT_BDEV_WRITE };
	weft_bdev_submit(weft_bdev_channel(bdev, worker->reactor), &worker->io);
}

static void require_equal(struct weft_bdev *const bases[2])
{
	static char first[UNITS * UNIT];

	UNIT_REQUIRE(weft_bdev_read_and_wait(bases[0], buffers, 0, sizeof(first)) == 0);
	memcpy(first, buffers->base, sizeof(first));
	UNIT_REQUIRE(weft_bdev_read_and_wait(bases[1], buffers, 0, sizeof(first)) == 0);
	CU_ASSERT(memcmp(first, buffers->base, sizeof(first)) == 0 && !weft_is_zero(first, sizeof(first)));
}

static void rebuild_under_load(struct weft_bdev *const bases[2])
{
	mirror_rig_create(bases[0], bases[1], 16);
	bdev = rig.bdev;
	buffers = weft_bdev_buffer_create(UNITS * UNIT, &error);
	for (unsigned round = 0; round < REBUILDS; round++) {
		unsigned slot = round % 2;

		must_stop = false;
		start_workers(write_somewhere, 0);
		UNIT_REQUIRE(weft_mirror_remove(rig.mirror, slot, &error) == 0);
		AWAIT(!weft_bdev_is_open(bases[slot]));
		UNIT_REQUIRE(weft_mirror_add(rig.mirror, bases[slot], false, &error) == 0);
		AWAIT(weft_mirror_get_report(rig.mirror).job == WEFT_MIRROR_IDLE);
		must_stop = true;
		AWAIT(!working);
		CU_ASSERT_EQUAL(failures, 0);
		CU_ASSERT_EQUAL(weft_mirror_get_slot(rig.mirror, slot).role, WEFT_MIRROR_IN_SYNC);
		require_equal(bases);
	}
	weft_bdev_buffer_destroy(buffers);
}

static void ram_disks_end_up_equal(void)
{
	rebuild_under_load(
		(struct weft_bdev *[]){ mirror_rig_ram(UNITS, UNIT), mirror_rig_ram(UNITS, UNIT) });
}

static void other_disks_end_up_equal(void)
{
	const struct weft_delay_opts opts = { "slow", mirror_rig_ram(UNITS, UNIT) };
	struct weft_bdev *const bases[] = { weft_delay_create(&opts, &error), mirror_rig_ram(UNITS, UNIT) };

	rebuild_under_load(bases);
}

UNIT_MAIN_WITH(set_up, storage_stop, UNIT_TEST(holds_that_overlap_take_turns_and_all_get_one),
	       UNIT_TEST(no_mark_is_lost_and_doubts_stay_counted), UNIT_TEST(ram_disks_end_up_equal),
	       UNIT_TEST(other_disks_end_up_equal))
