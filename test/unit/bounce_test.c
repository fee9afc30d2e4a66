#include "bdev/bounce.h"

#include <stdatomic.h>

#include "support/storage.h"
#include "unit.h"

enum {
	LARGE = WEFT_BOUNCE_BYTES_MAX,
	WAITERS = 5,
};

static struct waiter {
	struct weft_bounce_wait wait;
	struct weft_bounce *bounce;
	unsigned turn;
} waiters[WAITERS];

static unsigned turns;
static atomic_bool memory_is_short;
static atomic_uint requests;
static _Atomic uint64_t now_ns;

struct weft_region *__real_weft_region_create(size_t size, int node, unsigned flags,
					      struct weft_error *error);
struct weft_region *__wrap_weft_region_create(size_t size, int node, unsigned flags,
					      struct weft_error *error);

struct weft_region *__wrap_weft_region_create(size_t size, int node, unsigned flags, struct weft_error *error)
{
	bool is_refused = memory_is_short;

	requests++;
	return is_refused ? NULL : __real_weft_region_create(size, node, flags, error);
}

static uint64_t clock_ns(void)
{
	return now_ns;
}

static void set_up(void)
{
	memset(waiters, 0, sizeof(waiters));
	turns = 0;
	requests = 0;
	now_ns = WEFT_NS_PER_SEC;
	storage_start(clock_ns);
	weft_bounces_open();
}

static void tear_down(void)
{
	for (struct waiter *waiter = waiters; waiter < waiters + WAITERS; waiter++) {
		if (waiter->bounce)
			weft_bounce_put(waiter->bounce);
	}
	weft_bounces_close();
	storage_stop();
}

static void granted(struct weft_bounce_wait *wait, struct weft_bounce *bounce)
{
	struct waiter *waiter = weft_container_of(wait, struct waiter, wait);

	waiter->bounce = bounce;
	waiter->turn = turns++;
}

static void ask(struct waiter *waiter, unsigned reactor, size_t bytes)
{
	waiter->bounce = weft_bounce_try(weft_reactor_at(reactor), bytes);
	if (!waiter->bounce)
		weft_bounce_wait(weft_reactor_at(reactor), bytes, &waiter->wait, granted);
}

static void buffers_are_aligned_apart_and_as_large_as_was_asked(void)
{
	static const size_t sizes[WAITERS] = { 1, 4097, 4097, 100000, LARGE };

	for (unsigned i = 0; i < WAITERS; i++) {
		ask(&waiters[i], 0, sizes[i]);
		STORAGE_STEP_UNTIL(waiters[i].bounce);
		memset(waiters[i].bounce->data, (int)i, sizes[i]);
	}
	for (unsigned i = 0; i < WAITERS; i++) {
		const struct weft_region *region = waiters[i].bounce->region;
		const uint8_t *data = waiters[i].bounce->data, *base = region->base;

		CU_ASSERT(data[0] == i && memcmp(data, data + 1, sizes[i] - 1) == 0);
		CU_ASSERT((uintptr_t)data % WEFT_BDEV_BUFFER_ALIGN == 0);
		CU_ASSERT(data >= base && data + sizes[i] <= base + region->size_bytes);
	}
}

static void the_pool_grows_until_all_are_served_in_order(void)
{
	for (unsigned i = 0; i < WAITERS; i++)
		ask(&waiters[i], 1, LARGE);
	CU_ASSERT_EQUAL(turns, 0);
	STORAGE_STEP_UNTIL(turns == WAITERS);
	for (unsigned i = 0; i < WAITERS; i++)
		CU_ASSERT_EQUAL(waiters[i].turn, i);
	CU_ASSERT_PTR_NULL(weft_bounce_try(weft_reactor_at(0), LARGE));
}

static void without_memory_a_waiter_gets_what_is_given_back_or_tries_again(void)
{
	ask(&waiters[0], 0, LARGE);
	STORAGE_STEP_UNTIL(waiters[0].bounce);

	struct weft_bounce *only = waiters[0].bounce;

	memory_is_short = true;
	ask(&waiters[1], 0, LARGE);
	ask(&waiters[2], 0, LARGE);
	STORAGE_STEP_UNTIL(requests == 2);
	weft_bounce_put(only);
	ask(&waiters[0], 0, LARGE);
	CU_ASSERT_PTR_NULL(waiters[0].bounce);
	STORAGE_STEP_UNTIL(waiters[1].bounce);
	CU_ASSERT(waiters[1].bounce == only && !waiters[2].bounce);
	memory_is_short = false;
	STORAGE_STEP_UNTIL(atomic_fetch_add(&now_ns, WEFT_NS_PER_MS) && waiters[0].bounce);
	CU_ASSERT(waiters[2].bounce && waiters[2].turn < waiters[0].turn);
}

static void memory_stays_until_the_last_user_has_gone(void)
{
	ask(&waiters[0], 0, 1);
	STORAGE_STEP_UNTIL(waiters[0].bounce);
	weft_bounce_put(waiters[0].bounce);
	weft_bounces_open();
	weft_bounces_close();
	ask(&waiters[0], 0, 1);
	UNIT_REQUIRE(waiters[0].bounce);
	weft_bounce_put(waiters[0].bounce);
	weft_bounces_close();
	weft_bounces_open();
	waiters[0].bounce = weft_bounce_try(weft_reactor_at(0), 1);
	CU_ASSERT_PTR_NULL(waiters[0].bounce);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(buffers_are_aligned_apart_and_as_large_as_was_asked),
	       UNIT_TEST(the_pool_grows_until_all_are_served_in_order),
	       UNIT_TEST(without_memory_a_waiter_gets_what_is_given_back_or_tries_again),
	       UNIT_TEST(memory_stays_until_the_last_user_has_gone))
