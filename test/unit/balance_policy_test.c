/* The policy of balancing, on a model of reactors whose queues each want some share of one. */
#include "target/balance/policy.h"
#include "unit.h"
#include "util/common.h"
#include "weft/memory.h"

#define ROUND_NS (100 * WEFT_NS_PER_MS)
#define PERCENT (WEFT_LOAD_FULL / 100)

enum {
	REACTORS_MAX = 8,
	QUEUES_MAX = 4096,
	SECOND = 10, /* rounds */
	SEEDS = 200,
};

static struct {
	struct weft_balance balance;
	struct weft_balance_reactor reactors[REACTORS_MAX];
	struct weft_balance_queue queues[QUEUES_MAX];
	struct weft_queue_history histories[QUEUES_MAX];
	uint32_t demands[QUEUES_MAX];
	bool is_stuck[QUEUES_MAX];
	unsigned count, noise_percent, moves, failures;
	uint64_t now_ns, due_ns, random;
} model;

static unsigned below(unsigned limit)
{
	model.random = model.random * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (unsigned)(model.random >> 33) % limit;
}

static void begin(unsigned reactors)
{
	memset(&model, 0, sizeof(model));
	model.balance = (struct weft_balance){ .reactors = model.reactors, .reactor_count = reactors };
	model.now_ns = 1000 * WEFT_NS_PER_SEC;
}

static struct weft_balance_queue *add(unsigned reactor, uint32_t demand)
{
	unsigned i = model.count++;

	model.demands[i] = demand;
	model.queues[i] = (struct weft_balance_queue){ reactor, reactor, WEFT_NUMA_ANY, .can_travel = true,
						       .history = &model.histories[i] };
	return &model.queues[i];
}

static uint64_t demand_on(unsigned reactor)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < model.count; i++)
		sum += model.queues[i].reactor == reactor ? model.demands[i] : 0;
	return sum;
}

static unsigned queues_on(unsigned reactor)
{
	unsigned count = 0;

	for (unsigned i = 0; i < model.count; i++)
		count += model.queues[i].reactor == reactor;
	return count;
}

static uint64_t with_noise(uint64_t value)
{
	return value * (100 - model.noise_percent + below(2 * model.noise_percent + 1)) / 100;
}

static void carry_out(unsigned i)
{
	struct weft_balance_queue *queue = &model.queues[i];

	UNIT_REQUIRE(queue->can_travel && queue->destination != queue->reactor);
	UNIT_REQUIRE(queue->numa_node == WEFT_NUMA_ANY ||
		     queue->numa_node == model.reactors[queue->destination].numa_node);
	if (model.is_stuck[i]) {
		model.failures++;
		weft_balance_note_stayed(queue->history, queue->reason, model.now_ns);
	} else {
		model.moves++;
		queue->reactor = queue->destination;
		weft_balance_note_moved(queue->history, queue->reason, model.now_ns);
	}
}

/* Returns how many moves it made. */
static unsigned run(unsigned rounds)
{
	unsigned before = model.moves;

	while (rounds--) {
		model.now_ns += ROUND_NS;
		for (unsigned i = 0; i < model.balance.reactor_count; i++) {
			uint64_t load = with_noise(demand_on(i));

			model.reactors[i].load = (uint32_t)WEFT_MIN(load, WEFT_LOAD_FULL);
		}
		for (unsigned i = 0; i < model.count; i++)
			model.queues[i].work = with_noise(model.demands[i]);
		model.due_ns = weft_balance_plan(&model.balance, model.queues, model.count, model.now_ns);
		for (unsigned i = 0; i < model.count; i++) {
			if (model.queues[i].reason != WEFT_BALANCE_STAY)
				carry_out(i);
		}
	}
	return model.moves - before;
}

static void set_demands(uint32_t demand)
{
	for (unsigned i = 0; i < model.count; i++)
		model.demands[i] = demand;
}

static void two_busy_queues_part_and_stay_apart(void)
{
	for (uint32_t demand = 15 * PERCENT; demand <= 150 * PERCENT; demand += 15 * PERCENT) {
		begin(2);
		add(0, demand);
		add(0, demand);
		CU_ASSERT_EQUAL(run(2 * SECOND), 1);
		CU_ASSERT_EQUAL(run(600 * SECOND), 0);
	}
}

static void nothing_moves_if_that_gains_nothing(void)
{
	begin(2);
	add(1, 100 * PERCENT);
	add(1, 1 * PERCENT);
	add(1, 0);
	CU_ASSERT_EQUAL(run(60 * SECOND), 0);

	begin(2);
	for (unsigned i = 0; i < 3; i++)
		add(i % 2, 40 * PERCENT);
	CU_ASSERT_EQUAL(run(60 * SECOND), 0);
}

static void a_short_burst_moves_nothing(void)
{
	begin(2);
	add(0, 0);
	add(0, 0);
	for (unsigned i = 0; i < 50; i++) {
		set_demands(50 * PERCENT);
		run(2);
		set_demands(0);
		run(3);
	}
	CU_ASSERT_EQUAL(model.moves, 0);
}

static void queues_keep_to_their_node(void)
{
	begin(3);
	model.reactors[1].numa_node = 1;
	for (unsigned i = 0; i < 6; i++)
		add(0, 30 * PERCENT)->numa_node = 0;
	add(1, 0)->numa_node = 1;
	run(5 * SECOND);
	CU_ASSERT(queues_on(0) == 3 && queues_on(2) == 3);
	set_demands(0);
	run(10 * SECOND);
	CU_ASSERT(queues_on(0) == 6 && queues_on(1) == 1);
}

static void others_make_way_for_a_queue_that_cannot_move(void)
{
	for (int is_rdma = 0; is_rdma < 2; is_rdma++) {
		begin(2);
		add(0, 50 * PERCENT)->can_travel = !is_rdma;
		model.is_stuck[0] = true;
		add(0, 50 * PERCENT);
		run(3 * SECOND);
		CU_ASSERT(model.queues[0].reactor == 0 && model.queues[1].reactor == 1);
	}
}

static void queues_that_fail_to_move_are_tried_ever_more_seldom(void)
{
	begin(2);
	add(0, 50 * PERCENT);
	add(0, 50 * PERCENT);
	model.is_stuck[0] = model.is_stuck[1] = true;
	run(60 * SECOND);
	CU_ASSERT(model.failures > 10 && model.failures < 60);
	model.is_stuck[1] = false;
	CU_ASSERT_EQUAL(run(5 * SECOND), 1);
}

static void quiet_queues_gather_only_as_far_as_they_stay_quiet(void)
{
	begin(4);
	for (unsigned i = 0; i < 8; i++)
		add(i % 4, 2 * PERCENT);
	CU_ASSERT_EQUAL(run(4 * SECOND), 0);
	CU_ASSERT_EQUAL(run(2 * SECOND), 4);
	CU_ASSERT(queues_on(0) == 4 && queues_on(2) == 4);
	CU_ASSERT_EQUAL(run(600 * SECOND), 0);
}

static void a_reactor_that_could_not_sleep_keeps_its_queues(void)
{
	begin(2);
	add(0, PERCENT);
	add(1, PERCENT);
	add(1, PERCENT)->can_travel = false;
	CU_ASSERT_EQUAL(run(60 * SECOND), 0);
}

static void reactors_that_never_sleep_keep_their_queues(void)
{
	begin(2);
	model.balance.never_gathers = true;
	add(0, 0);
	add(1, 0);
	CU_ASSERT_EQUAL(run(60 * SECOND), 0);
}

static void an_idle_target_needs_one_more_round_and_then_none(void)
{
	begin(2);
	add(0, 90 * PERCENT);
	add(1, 90 * PERCENT);
	add(1, 0)->can_travel = false;
	run(3 * SECOND);
	set_demands(0);
	run(1);
	UNIT_REQUIRE(model.due_ns == model.now_ns + 5 * WEFT_NS_PER_SEC);
	model.now_ns = model.due_ns - ROUND_NS;
	CU_ASSERT_EQUAL(run(1), 1);
	CU_ASSERT_EQUAL(model.due_ns, UINT64_MAX);
}

static void gather_thousands(void)
{
	begin(REACTORS_MAX);
	for (unsigned i = 0; i < QUEUES_MAX; i++)
		add(i % REACTORS_MAX, 0);
	run(6 * SECOND);
	UNIT_REQUIRE(queues_on(0) == QUEUES_MAX);
}

static void require_even(void)
{
	for (unsigned i = 0; i < REACTORS_MAX; i++)
		CU_ASSERT(abs((int)queues_on(i) - QUEUES_MAX / REACTORS_MAX) < 8);
}

static void thousands_that_wake_at_once_spread_in_one_round(void)
{
	gather_thousands();
	set_demands(PERCENT);
	run(1);
	require_even();
}

/* Once every reactor is saturated, their loads no longer show which has too many. */
static void those_that_wake_late_have_gone_home(void)
{
	gather_thousands();
	for (unsigned i = 0; i < REACTORS_MAX; i++)
		model.demands[i] = 100 * PERCENT;
	run(1);
	require_even();
}

static void queues_that_keep_waking_are_gathered_no_more(void)
{
	unsigned moves = 0;

	begin(2);
	add(0, 0);
	add(1, 0);
	for (unsigned bursts = 0; bursts < 20; bursts++) {
		set_demands(0);
		moves = run(30 * SECOND);
		set_demands(60 * PERCENT);
		moves += run(2 * SECOND);
		CU_ASSERT(bursts < 3 ? moves == 2 : moves == 0);
	}
}

static void cast(uint64_t seed)
{
	static const unsigned scales[] = { 1, PERCENT, 10 * PERCENT, 30 * PERCENT, 100 * PERCENT };

	begin(2 + seed % (REACTORS_MAX - 1));
	model.random = seed;

	unsigned crowded = 1 + below(model.balance.reactor_count),
		 scale = scales[below(WEFT_COUNT_OF(scales))];

	for (unsigned count = 1 + below(40); count; count--) {
		unsigned reactor = below(crowded);

		add(reactor, below(3) ? below(scale) : 0);
	}
}

static void any_steady_load_comes_to_rest_with_no_reactor_needlessly_overloaded(void)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		uint64_t least = UINT64_MAX, most = 0, largest = 0;

		cast(seed);
		run(200 * SECOND);
		CU_ASSERT_EQUAL(run(200 * SECOND), 0);
		for (unsigned i = 0; i < model.count; i++)
			largest = WEFT_MAX(largest, model.demands[i]);
		for (unsigned i = 0; i < model.balance.reactor_count; i++) {
			least = WEFT_MIN(least, demand_on(i));
			most = WEFT_MAX(most, demand_on(i));
		}
		CU_ASSERT(most <= WEFT_LOAD_BUSY || least >= 50 * PERCENT ||
			  most - least <= WEFT_MAX(2 * largest, 15 * PERCENT));
	}
}

static void noise_does_not_keep_queues_moving(void)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		cast(seed);
		model.noise_percent = 20;
		run(200 * SECOND);
		CU_ASSERT(run(200 * SECOND) <= model.count / 2);
	}
}

/* Here each move is wrong a moment later. */
static void a_load_that_chases_its_queues_moves_each_once_a_minute(void)
{
	unsigned moves = 0;

	begin(2);
	for (unsigned i = 0; i < 8; i++)
		add(i % 2, 0);
	for (unsigned second = 0; second < 1200; second++) {
		for (unsigned i = 0; i < model.count; i++)
			model.demands[i] = model.queues[i].reactor == second % 2 ? 40 * PERCENT : 0;

		unsigned more = run(SECOND);

		moves += second >= 600 ? more : 0;
	}
	CU_ASSERT(moves > 0 && moves <= 10 * model.count);
}

UNIT_MAIN(UNIT_TEST(two_busy_queues_part_and_stay_apart), UNIT_TEST(nothing_moves_if_that_gains_nothing),
	  UNIT_TEST(a_short_burst_moves_nothing), UNIT_TEST(queues_keep_to_their_node),
	  UNIT_TEST(others_make_way_for_a_queue_that_cannot_move),
	  UNIT_TEST(queues_that_fail_to_move_are_tried_ever_more_seldom),
	  UNIT_TEST(quiet_queues_gather_only_as_far_as_they_stay_quiet),
	  UNIT_TEST(a_reactor_that_could_not_sleep_keeps_its_queues),
	  UNIT_TEST(reactors_that_never_sleep_keep_their_queues),
	  UNIT_TEST(an_idle_target_needs_one_more_round_and_then_none),
	  UNIT_TEST(thousands_that_wake_at_once_spread_in_one_round),
	  UNIT_TEST(those_that_wake_late_have_gone_home),
	  UNIT_TEST(queues_that_keep_waking_are_gathered_no_more),
	  UNIT_TEST(any_steady_load_comes_to_rest_with_no_reactor_needlessly_overloaded),
	  UNIT_TEST(noise_does_not_keep_queues_moving),
	  UNIT_TEST(a_load_that_chases_its_queues_moves_each_once_a_minute))
