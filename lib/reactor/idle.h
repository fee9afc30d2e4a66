/* What an I/O reactor does after a turn that found no work. It only decides, and reads no clock. */
#pragma once

#include <stdint.h>

#include "util/clock.h"

/* How long a reactor polls after its last work. It adapts between these two. */
#define WEFT_IDLE_SPIN_MIN_NS (20 * WEFT_NS_PER_US)
#define WEFT_IDLE_SPIN_MAX_NS (1 * WEFT_NS_PER_MS)

/* How long it does without yielding, once a yield has cost it more than the longest spin. */
#define WEFT_IDLE_CROWDED_NS (20 * WEFT_NS_PER_MS)

/* More delegated jobs than this keep their threads busy, so polling could only take CPU time from them. */
#define WEFT_IDLE_FEW_JOBS 8

enum weft_idle_step {
	WEFT_IDLE_POLL,
	WEFT_IDLE_YIELD, /* poll, but first let any other thread have the CPU */
	WEFT_IDLE_SLEEP,
};

/* Starts out zeroed. */
struct weft_idle {
	uint64_t since_ns; /* 0 while there is work */
	uint64_t spin_ns;
	uint64_t crowded_until_ns;
	uint64_t worked_ns, disk_busy_ns; /* the last turns that called the two functions below */
};

static inline void weft_idle_worked(struct weft_idle *idle, uint64_t now_ns)
{
	idle->since_ns = 0;
	idle->worked_ns = now_ns;
}

/* See weft_reactor_expect_disk_wait(). */
static inline void weft_idle_expect_disk_wait(struct weft_idle *idle, uint64_t now_ns)
{
	idle->disk_busy_ns = now_ns;
}

/* `delegated` counts the jobs of weft_reactor_delegate() that have not ended. */
enum weft_idle_step weft_idle_next(struct weft_idle *idle, uint64_t now_ns, unsigned delegated);

void weft_idle_yielded(struct weft_idle *idle, uint64_t from_ns, uint64_t to_ns);
void weft_idle_slept(struct weft_idle *idle, uint64_t from_ns, uint64_t to_ns);
