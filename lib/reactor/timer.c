/* Timers, in a pairing heap: it needs no memory of its own, and starting a timer takes constant time. */
#include "reactor/loop.h"

static void attach(struct weft_timer **slot, struct weft_timer *timer)
{
	*slot = timer;
	if (timer)
		timer->slot = slot;
}

/* Makes one heap of two, either of which may be empty. */
static struct weft_timer *meld(struct weft_timer *a, struct weft_timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct weft_timer *parent = b->due_ns < a->due_ns ? b : a;
	struct weft_timer *child = parent == a ? b : a;

	attach(&child->sibling, parent->child);
	attach(&parent->child, child);
	return parent;
}

static struct weft_timer *take_first(struct weft_timer **siblings)
{
	struct weft_timer *first = *siblings;

	if (first) {
		*siblings = first->sibling;
		first->sibling = NULL;
	}
	return first;
}

/* In pairs, and then backwards: that order is what keeps the heap shallow. */
static struct weft_timer *meld_siblings(struct weft_timer *siblings)
{
	struct weft_timer *pairs = NULL, *heap = NULL;

	while (siblings) {
		struct weft_timer *first = take_first(&siblings);
		struct weft_timer *pair = meld(first, take_first(&siblings));

		pair->sibling = pairs;
		pairs = pair;
	}
	while (pairs)
		heap = meld(heap, take_first(&pairs));
	return heap;
}

bool weft_timer_running(const struct weft_timer *timer)
{
	return timer->slot;
}

void weft_timer_stop(struct weft_reactor *reactor, struct weft_timer *timer)
{
	if (!timer->slot)
		return;
	attach(timer->slot, timer->sibling);
	attach(&reactor->timers, meld(reactor->timers, meld_siblings(timer->child)));
	timer->child = timer->sibling = NULL;
	timer->slot = NULL;
	weft_counter_sub(&reactor->timer_count, 1);
}

void weft_timer_start(struct weft_reactor *reactor, struct weft_timer *timer, uint64_t delay_ns,
		      void (*run)(struct weft_timer *))
{
	weft_timer_stop(reactor, timer);
	/* Never due in this turn, or a timer that restarts itself would keep the turn from ending. */
	timer->due_ns = reactor->now_ns + WEFT_MAX(delay_ns, 1);
	timer->run = run;
	attach(&reactor->timers, meld(reactor->timers, timer));
	weft_counter_add(&reactor->timer_count, 1);
}

bool weft_timers_run(struct weft_reactor *reactor)
{
	bool any = false;

	while (reactor->timers && reactor->timers->due_ns <= reactor->now_ns) {
		struct weft_timer *timer = reactor->timers;

		weft_timer_stop(reactor, timer);
		timer->run(timer);
		any = true;
	}
	return any;
}
