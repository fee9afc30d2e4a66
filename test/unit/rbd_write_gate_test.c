/* The write gates of an image's gateways, with the roll calls between them made by hand. */
#include "bdev/rbd/write_gate.h"
#include "unit.h"
#include "util/common.h"

#define MS WEFT_NS_PER_MS

enum {
	GATEWAYS = 3
};

struct write {
	struct weft_bdev_io io;
	struct gateway *gateway;
	enum {
		IDLE,
		HELD,
		FLYING,
		REFUSED
	} state;
};

static struct gateway {
	struct weft_write_gate gate;
	uint64_t skew_ns;
	/* The roll call under way. */
	bool is_calling;
	struct weft_roll_call call;
	struct weft_roll_answer sum;
	bool has_answered[GATEWAYS];
} gateways[GATEWAYS];

static struct gateway *const a = &gateways[0], *const b = &gateways[1];
static uint64_t now_ns;

static uint64_t time_at(const struct gateway *gateway)
{
	return now_ns + gateway->skew_ns;
}

static void released(struct weft_bdev_io *io, bool may_begin)
{
	struct write *write = weft_container_of(io, struct write, io);

	CU_ASSERT_EQUAL(write->state, HELD);
	write->state = may_begin ? FLYING : REFUSED;
}

static void ignore(struct weft_write_gate *gate)
{
}

static void set_up(void)
{
	now_ns = 100 * WEFT_NS_PER_SEC;
	for (unsigned i = 0; i < GATEWAYS; i++) {
		gateways[i] = (struct gateway){ .gate = { .release = released, .wants_call = ignore } };
		weft_gate_init(&gateways[i].gate);
		weft_gate_open(&gateways[i].gate);
	}
}

static void tear_down(void)
{
	for (unsigned i = 0; i < GATEWAYS; i++)
		weft_gate_destroy(&gateways[i].gate);
}

static void submit_sent_at(struct write *write, struct gateway *gateway, uint64_t lba, uint64_t sent_ns)
{
	*write = (struct write){
		{ .op = WEFT_BDEV_WRITE, .lba = lba, .blocks = 2, .start_ns = time_at(gateway) }, gateway
	};

	enum weft_gate_verdict verdict =
		weft_gate_enter(&gateway->gate, &write->io,
				(struct weft_gate_time){ time_at(gateway), sent_ns + gateway->skew_ns });

	write->state = verdict == WEFT_GATE_PASS ? FLYING : verdict == WEFT_GATE_HOLD ? HELD : IDLE;
}

static void submit(struct write *write, struct gateway *gateway, uint64_t lba)
{
	submit_sent_at(write, gateway, lba, ++now_ns);
}

static void finish(struct write *write)
{
	weft_gate_leave(&write->gateway->gate, &write->io);
	write->state = IDLE;
}

static void begin_call(struct gateway *caller)
{
	weft_gate_begin_call(&caller->gate, &caller->call, time_at(caller));
	caller->is_calling = true;
	caller->sum = (struct weft_roll_answer){ 0 };
	for (unsigned i = 0; i < GATEWAYS; i++)
		caller->has_answered[i] = &gateways[i] == caller;
}

static void answer(struct gateway *caller, struct gateway *other)
{
	struct weft_roll_answer one = { 0 };

	weft_gate_answer(&other->gate, &caller->call, other < caller, &one, time_at(other));
	weft_roll_answer_add(&caller->sum, &one);
	caller->has_answered[other - gateways] = true;
}

static void end_call(struct gateway *caller)
{
	for (unsigned i = 0; i < GATEWAYS; i++) {
		if (!caller->has_answered[i])
			answer(caller, &gateways[i]);
	}
	weft_gate_end_call(&caller->gate, &caller->sum, time_at(caller));
	caller->is_calling = false;
}

static void call(struct gateway *caller)
{
	begin_call(caller);
	end_call(caller);
}

static void take_lease(struct gateway *gateway)
{
	struct write first;

	submit(&first, gateway, 1000);
	call(gateway);
	UNIT_REQUIRE(first.state == FLYING);
	finish(&first);
}

static void a_write_waits_for_a_call_that_began_after_it_came(void)
{
	struct write write;

	begin_call(a);
	submit(&write, a, 0);
	end_call(a);
	CU_ASSERT_EQUAL(write.state, HELD);
	CU_ASSERT(weft_gate_get_load(&a->gate).has_news);
	call(a);
	CU_ASSERT_EQUAL(write.state, FLYING);
}

static void only_a_write_to_the_same_blocks_waits_for_another_gateways(void)
{
	struct write old, overlapping, adjacent;

	take_lease(a);
	submit(&old, a, 10);
	submit(&overlapping, b, 11);
	submit(&adjacent, b, 12);
	call(b);
	CU_ASSERT(old.state == FLYING && overlapping.state == HELD && adjacent.state == FLYING);
	CU_ASSERT(!b->sum.is_stuck);
	now_ns += 5001 * MS;
	call(b);
	CU_ASSERT(b->sum.is_stuck);
	weft_gate_note_progress(&a->gate, &old.io, now_ns);
	call(b);
	CU_ASSERT(!b->sum.is_stuck && overlapping.state == HELD);
	finish(&old);
	call(b);
	CU_ASSERT_EQUAL(overlapping.state, FLYING);
}

/* Nothing tells whether it is the original or the repeat. */
static void a_write_that_slept_in_a_socket_is_refused_only_if_it_has_a_rival(void)
{
	struct write slept, rival, apart;
	uint64_t stalled_at = now_ns;

	now_ns += 3000 * MS;
	submit(&rival, b, 0);
	submit_sent_at(&slept, a, 0, stalled_at);
	submit_sent_at(&apart, a, 2, stalled_at);
	call(a);
	CU_ASSERT(slept.state == HELD && apart.state == FLYING);
	call(b);
	CU_ASSERT_EQUAL(rival.state, FLYING);
	finish(&rival);
	call(a);
	CU_ASSERT_EQUAL(slept.state, REFUSED);
}

static void a_write_that_slept_through_anothers_lease_is_refused(void)
{
	struct write old, repeat, fresh;

	take_lease(b);

	uint64_t stalled_at = now_ns;

	now_ns += 100 * MS;
	submit(&repeat, b, 0);
	CU_ASSERT_EQUAL(repeat.state, FLYING);
	finish(&repeat);
	now_ns += 3000 * MS;
	submit_sent_at(&old, a, 0, stalled_at);
	submit(&fresh, a, 0);
	call(a);
	CU_ASSERT(old.state == REFUSED && fresh.state == FLYING);
}

static void so_is_one_that_was_cut_off_but_not_one_that_was_only_blocked(void)
{
	struct write cut_off, blocked, leased;

	take_lease(b);
	submit(&cut_off, a, 0);
	now_ns += 100 * MS;
	submit(&leased, b, 20);
	finish(&leased);
	now_ns += 2000 * MS;
	call(a);
	CU_ASSERT_EQUAL(cut_off.state, REFUSED);
	finish(&cut_off);
	now_ns += 2000 * MS;
	take_lease(b);
	submit(&blocked, a, 20);
	submit(&leased, b, 20);
	call(a);
	now_ns += 2000 * MS;
	finish(&leased);
	call(a);
	CU_ASSERT_EQUAL(blocked.state, FLYING);
}

static void a_gateway_whose_clock_is_behind_does_not_jump_the_queue(void)
{
	struct write old, repeat;

	/* While it joins, the answers set its clock. */
	b->skew_ns = 3600 * WEFT_NS_PER_SEC;
	weft_gate_shut(&a->gate);
	call(a);
	weft_gate_open(&a->gate);
	submit(&old, b, 0);
	submit(&repeat, a, 0);
	call(a);
	CU_ASSERT_EQUAL(repeat.state, HELD);

	/* After that, the others' calls do. */
	struct write later_old, later_repeat;

	b->skew_ns *= 2;
	call(b);
	now_ns += 2000 * MS;
	submit(&later_old, b, 10);
	submit(&later_repeat, a, 10);
	call(a);
	CU_ASSERT_EQUAL(later_repeat.state, HELD);
}

static void a_lease_ends_within_a_second_or_when_another_writes(void)
{
	struct write writes[5];

	take_lease(a);
	submit(&writes[0], a, 0);
	CU_ASSERT(writes[0].state == FLYING && !weft_gate_get_load(&a->gate).has_news);
	now_ns += 400 * MS;
	submit(&writes[1], a, 0);
	CU_ASSERT(writes[1].state == FLYING && weft_gate_get_load(&a->gate).has_news);
	/* It counts from the question, however late the answers come. */
	begin_call(a);
	now_ns += 700 * MS;
	end_call(a);
	now_ns += 60 * MS;
	submit(&writes[2], a, 0);
	CU_ASSERT_EQUAL(writes[2].state, HELD);
	call(a);
	submit(&writes[3], b, 50);
	call(b);
	submit(&writes[4], a, 0);
	CU_ASSERT(writes[3].state == FLYING && writes[4].state == HELD);
}

static void shutting_refuses_what_is_held_and_being_alone_releases_it(void)
{
	struct write called, waiting, late;

	submit(&called, a, 0);
	begin_call(a);
	submit(&waiting, a, 0);
	weft_gate_shut(&a->gate);
	end_call(a);
	submit(&late, a, 0);
	CU_ASSERT(called.state == REFUSED && waiting.state == REFUSED && late.state == IDLE);
	finish(&called);
	finish(&waiting);
	CU_ASSERT_EQUAL(weft_gate_get_load(&a->gate).inside, 0);
	submit(&waiting, b, 0);
	weft_gate_set_alone(&b->gate, true, now_ns);
	now_ns += 3600 * WEFT_NS_PER_SEC;
	submit(&late, b, 0);
	CU_ASSERT(waiting.state == FLYING && late.state == FLYING);
}

static void call_paused(struct gateway *caller, struct gateway *paused, bool is_brief)
{
	struct weft_roll_answer one = { 0 };

	begin_call(caller);
	weft_gate_answer_paused(&paused->gate, &caller->call, paused < caller, is_brief, &one,
				time_at(paused));
	weft_roll_answer_add(&caller->sum, &one);
	caller->has_answered[paused - gateways] = true;
	end_call(caller);
}

static void a_paused_gateway_blocks_every_write_and_gives_no_lease(void)
{
	struct write first, second;

	submit(&first, b, 0);
	call_paused(b, a, true);
	submit(&second, b, 10);
	CU_ASSERT(first.state == HELD && second.state == HELD);
	now_ns += 4500 * MS;
	call_paused(b, a, false);
	CU_ASSERT(first.state == HELD && second.state == HELD && !b->sum.is_stuck);
	call(b);
	CU_ASSERT(first.state == FLYING && second.state == FLYING);
}

static void early_in_a_pause_it_lets_a_write_go_that_its_own_may_be_waiting_for(void)
{
	struct write theirs, ours;

	submit(&theirs, b, 0);
	submit(&ours, a, 0);
	call(a);
	call_paused(b, a, false);
	CU_ASSERT(theirs.state == HELD && ours.state == HELD);
	call_paused(b, a, true);
	UNIT_REQUIRE(theirs.state == FLYING);
	finish(&theirs);
	call(a);
	CU_ASSERT_EQUAL(ours.state, FLYING);
}

static void reads_that_are_held_are_released_or_refused(void)
{
	for (int is_shut = 0; is_shut < 2; is_shut++) {
		struct write read = { { .op = WEFT_BDEV_READ }, a, HELD };
		const struct weft_gate_time time = { now_ns, now_ns };

		weft_gate_hold_reads(&a->gate);
		CU_ASSERT_EQUAL(weft_gate_enter(&a->gate, &read.io, time), WEFT_GATE_HOLD);
		CU_ASSERT_EQUAL(weft_gate_enter(&a->gate, NULL, time), WEFT_GATE_SHUT);
		CU_ASSERT_EQUAL(weft_gate_get_load(&a->gate).let_in, 0);
		(is_shut ? weft_gate_shut : weft_gate_release_reads)(&a->gate);
		CU_ASSERT_EQUAL(read.state, is_shut ? REFUSED : FLYING);
		CU_ASSERT_EQUAL(weft_gate_get_load(&a->gate).let_in, 1);
		finish(&read);
	}
}

static void more_writes_than_a_call_holds_take_several(void)
{
	static struct write writes[WEFT_ROLL_WRITES_MAX + 1];
	struct write rival;

	submit(&rival, b, 5000);
	for (size_t i = 0; i < WEFT_COUNT_OF(writes); i++)
		submit(&writes[i], a, 2 * i);
	call(a);
	CU_ASSERT(writes[WEFT_ROLL_WRITES_MAX - 1].state == FLYING &&
		  writes[WEFT_ROLL_WRITES_MAX].state == HELD);
	call(a);
	CU_ASSERT_EQUAL(weft_gate_get_load(&a->gate).held, 0);
}

static bool do_collide(const struct write *writes, size_t count)
{
	for (const struct write *one = writes; one < writes + count; one++) {
		for (const struct write *other = writes; other < one; other++) {
			if (one->state == FLYING && other->state == FLYING &&
			    one->gateway != other->gateway && one->io.lba < other->io.lba + 2 &&
			    other->io.lba < one->io.lba + 2)
				return true;
		}
	}
	return false;
}

static void take_random_step(struct write *write, unsigned *seed)
{
	struct gateway *gateway = &gateways[rand_r(seed) % GATEWAYS],
		       *other = &gateways[rand_r(seed) % GATEWAYS];
	int choice = rand_r(seed) % 100;

	if (choice < 3)
		now_ns += (uint64_t)(rand_r(seed) % 1500) * MS;
	else if (choice < 15 && write->state == IDLE)
		submit_sent_at(write, gateway, rand_r(seed) % 4, choice < 6 ? now_ns - 700 * MS : ++now_ns);
	else if (choice < 50 && write->state >= FLYING)
		finish(write);
	else if (!gateway->is_calling)
		begin_call(gateway);
	else if (!gateway->has_answered[other - gateways])
		answer(gateway, other);
	else if (choice > 80)
		end_call(gateway);
}

static void drain(struct write *writes, size_t count)
{
	for (size_t round = 0; round <= count; round++) {
		for (unsigned i = 0; i < GATEWAYS; i++) {
			if (gateways[i].is_calling)
				end_call(&gateways[i]);
			call(&gateways[i]);
		}
		for (size_t i = 0; i < count; i++) {
			if (writes[i].state >= FLYING)
				finish(&writes[i]);
		}
	}
}

static void two_gateways_never_write_one_block_at_once_and_none_starves_whatever_the_clocks(void)
{
	for (unsigned run = 1; run <= 300; run++) {
		struct write writes[6] = { 0 };
		unsigned seed = run;

		for (unsigned i = 0; i < GATEWAYS; i++)
			gateways[i].skew_ns += (uint64_t)(rand_r(&seed) % 3) * 60 * WEFT_NS_PER_SEC;
		for (unsigned step = 0; step < 2000; step++) {
			take_random_step(&writes[rand_r(&seed) % (1 + run % WEFT_COUNT_OF(writes))], &seed);
			UNIT_REQUIRE(!do_collide(writes, WEFT_COUNT_OF(writes)));
		}
		drain(writes, WEFT_COUNT_OF(writes));
		for (unsigned i = 0; i < GATEWAYS; i++)
			UNIT_REQUIRE(weft_gate_get_load(&gateways[i].gate).inside == 0);
	}
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(a_write_waits_for_a_call_that_began_after_it_came),
	       UNIT_TEST(only_a_write_to_the_same_blocks_waits_for_another_gateways),
	       UNIT_TEST(a_write_that_slept_in_a_socket_is_refused_only_if_it_has_a_rival),
	       UNIT_TEST(a_write_that_slept_through_anothers_lease_is_refused),
	       UNIT_TEST(so_is_one_that_was_cut_off_but_not_one_that_was_only_blocked),
	       UNIT_TEST(a_gateway_whose_clock_is_behind_does_not_jump_the_queue),
	       UNIT_TEST(a_lease_ends_within_a_second_or_when_another_writes),
	       UNIT_TEST(shutting_refuses_what_is_held_and_being_alone_releases_it),
	       UNIT_TEST(a_paused_gateway_blocks_every_write_and_gives_no_lease),
	       UNIT_TEST(early_in_a_pause_it_lets_a_write_go_that_its_own_may_be_waiting_for),
	       UNIT_TEST(reads_that_are_held_are_released_or_refused),
	       UNIT_TEST(more_writes_than_a_call_holds_take_several),
	       UNIT_TEST(two_gateways_never_write_one_block_at_once_and_none_starves_whatever_the_clocks))
