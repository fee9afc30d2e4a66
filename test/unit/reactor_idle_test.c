#include "reactor/idle.h"
#include "unit.h"

#define START_NS WEFT_NS_PER_SEC

/* How long a reactor with no delegated job polls, to the microsecond. */
static uint64_t spin_of(struct weft_idle idle)
{
	uint64_t now_ns = START_NS;
	enum weft_idle_step step;

	weft_idle_worked(&idle, now_ns);
	while ((step = weft_idle_next(&idle, now_ns, 0)) == WEFT_IDLE_POLL) {
		now_ns += WEFT_NS_PER_US;
		UNIT_REQUIRE(now_ns < 2 * START_NS);
	}
	CU_ASSERT_EQUAL(step, WEFT_IDLE_SLEEP);
	return now_ns - START_NS;
}

static void sleep_for(struct weft_idle *idle, uint64_t ns, int times)
{
	while (times--)
		weft_idle_slept(idle, START_NS, START_NS + ns);
}

static void short_sleeps_lengthen_the_spin_and_long_ones_shorten_it(void)
{
	struct weft_idle idle = { 0 };

	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MIN_NS);
	sleep_for(&idle, WEFT_IDLE_SPIN_MAX_NS - 1, 1);
	CU_ASSERT_EQUAL(spin_of(idle), 4 * WEFT_IDLE_SPIN_MIN_NS);
	sleep_for(&idle, 0, 100);
	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MAX_NS);
	sleep_for(&idle, WEFT_IDLE_SPIN_MAX_NS, 1);
	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MAX_NS / 2);
	sleep_for(&idle, WEFT_NS_PER_SEC, 100);
	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MIN_NS);
}

static void work_and_sleep_each_start_the_spin_again(void)
{
	struct weft_idle idle = { 0 };

	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, 0), WEFT_IDLE_POLL);
	weft_idle_worked(&idle, START_NS);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, 2 * START_NS, 0), WEFT_IDLE_POLL);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, 3 * START_NS, 0), WEFT_IDLE_SLEEP);
	weft_idle_slept(&idle, 3 * START_NS, 4 * START_NS);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, 4 * START_NS, 0), WEFT_IDLE_POLL);
}

static void it_yields_to_few_delegated_jobs_and_sleeps_at_once_for_many(void)
{
	struct weft_idle idle = { 0 };

	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, WEFT_IDLE_FEW_JOBS + 1), WEFT_IDLE_SLEEP);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, WEFT_IDLE_FEW_JOBS), WEFT_IDLE_YIELD);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, 1), WEFT_IDLE_YIELD);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, 0), WEFT_IDLE_POLL);
}

static void a_job_that_never_ends_does_not_keep_it_awake(void)
{
	struct weft_idle idle = { 0 };

	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS, 1), WEFT_IDLE_YIELD);
	CU_ASSERT_EQUAL(weft_idle_next(&idle, START_NS + WEFT_IDLE_SPIN_MIN_NS, 1), WEFT_IDLE_SLEEP);
}

static void it_polls_only_briefly_for_a_busy_disk_until_other_work_comes(void)
{
	struct weft_idle idle = { .spin_ns = WEFT_IDLE_SPIN_MAX_NS };

	weft_idle_expect_disk_wait(&idle, START_NS);
	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MIN_NS);
	weft_idle_expect_disk_wait(&idle, START_NS - 1);
	CU_ASSERT_EQUAL(spin_of(idle), WEFT_IDLE_SPIN_MAX_NS);
}

static enum weft_idle_step first_step(struct weft_idle *idle, uint64_t now_ns, unsigned delegated)
{
	weft_idle_worked(idle, now_ns);
	return weft_idle_next(idle, now_ns, delegated);
}

static void after_a_long_yield_it_sleeps_instead_for_a_while(void)
{
	struct weft_idle idle = { 0 };

	weft_idle_yielded(&idle, START_NS - WEFT_IDLE_SPIN_MAX_NS, START_NS);
	CU_ASSERT_EQUAL(first_step(&idle, START_NS, 1), WEFT_IDLE_YIELD);
	weft_idle_yielded(&idle, START_NS - WEFT_IDLE_SPIN_MAX_NS - 1, START_NS);
	CU_ASSERT_EQUAL(first_step(&idle, START_NS, 1), WEFT_IDLE_SLEEP);
	CU_ASSERT_EQUAL(first_step(&idle, START_NS, 0), WEFT_IDLE_POLL);
	CU_ASSERT_EQUAL(first_step(&idle, START_NS + WEFT_IDLE_CROWDED_NS - 1, 1), WEFT_IDLE_SLEEP);
	CU_ASSERT_EQUAL(first_step(&idle, START_NS + WEFT_IDLE_CROWDED_NS, 1), WEFT_IDLE_YIELD);
}

UNIT_MAIN(UNIT_TEST(short_sleeps_lengthen_the_spin_and_long_ones_shorten_it),
	  UNIT_TEST(work_and_sleep_each_start_the_spin_again),
	  UNIT_TEST(it_yields_to_few_delegated_jobs_and_sleeps_at_once_for_many),
	  UNIT_TEST(a_job_that_never_ends_does_not_keep_it_awake),
	  UNIT_TEST(it_polls_only_briefly_for_a_busy_disk_until_other_work_comes),
	  UNIT_TEST(after_a_long_yield_it_sleeps_instead_for_a_while))
