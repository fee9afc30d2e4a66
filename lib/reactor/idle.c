#include "reactor/idle.h"

#include "util/common.h"

static uint64_t spin_ns(const struct weft_idle *idle)
{
	return WEFT_MAX(idle->spin_ns, WEFT_IDLE_SPIN_MIN_NS);
}

static bool waits_for_disk(const struct weft_idle *idle)
{
	return idle->disk_busy_ns && idle->disk_busy_ns >= idle->worked_ns;
}

enum weft_idle_step weft_idle_next(struct weft_idle *idle, uint64_t now_ns, unsigned delegated)
{
	if (!idle->since_ns)
		idle->since_ns = now_ns;
	if (now_ns - idle->since_ns >= (waits_for_disk(idle) ? WEFT_IDLE_SPIN_MIN_NS : spin_ns(idle)))
		return WEFT_IDLE_SLEEP;
	if (!delegated)
		return WEFT_IDLE_POLL;
	if (delegated > WEFT_IDLE_FEW_JOBS || now_ns < idle->crowded_until_ns)
		return WEFT_IDLE_SLEEP;
	/*
	 * If it slept, the CPU would halt between the steps of so few jobs, and each would have to wake it.
	 */
	return WEFT_IDLE_YIELD;
}

/* A thread that never blocks keeps the CPU for a whole time slice. Only a sleeper gets it back sooner. */
void weft_idle_yielded(struct weft_idle *idle, uint64_t from_ns, uint64_t to_ns)
{
	if (to_ns - from_ns > WEFT_IDLE_SPIN_MAX_NS)
		idle->crowded_until_ns = to_ns + WEFT_IDLE_CROWDED_NS;
}

/*
 * A sleep that ends within the longest spin was a mistake, so spin longer next time. A long one shows that
 * hosts are quiet, and their keep-alives should not each cost a full spin.
 */
void weft_idle_slept(struct weft_idle *idle, uint64_t from_ns, uint64_t to_ns)
{
	idle->spin_ns = to_ns - from_ns < WEFT_IDLE_SPIN_MAX_NS
				? WEFT_MIN(spin_ns(idle) * 4, WEFT_IDLE_SPIN_MAX_NS)
				: spin_ns(idle) / 2;
	idle->since_ns = 0;
}
