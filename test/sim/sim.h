/*
 * The simulator's engine: one source of chance, one clock, and actors that run one at a time in the order of
 * their due times. Delays are drawn from the seed, and so therefore is that order. See doc/contributing.md.
 */
#pragma once

#include "reactor/reactor.h"
#include "util/common.h"

#define US WEFT_NS_PER_US
#define MS WEFT_NS_PER_MS
#define SECONDS WEFT_NS_PER_SEC
#define SIM_NEVER UINT64_MAX

extern struct sim {
	uint64_t seed, random, now_ns, steps;
	uint64_t hash; /* of all that has happened */
	bool tracing;
	const char *running; /* the actor's name */
	uint32_t lag_odds;   /* one delay in this many is long */
	/* Requests for memory or descriptors: one in `odds` is refused, until none are `left`. */
	struct {
		uint32_t odds, left;
		uint64_t count;
	} refusals;
} sim;

/* ---- Chance. C leaves the order of a call's arguments open, so draw at most once in an expression. ---- */

static inline uint64_t sim_random(void)
{
	uint64_t bits = sim.random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline uint32_t sim_below(uint32_t limit)
{
	return (uint32_t)((sim_random() >> 32) * limit >> 32);
}

static inline uint32_t sim_between(uint32_t least, uint32_t most)
{
	return least + sim_below(most - least + 1);
}

/* Never, for 0. */
static inline bool sim_one_in(uint32_t odds)
{
	return odds && sim_below(odds) == 0;
}

#define SIM_PICK(...)                                                                                        \
	(((const uint64_t[]){ __VA_ARGS__ })[sim_below(WEFT_COUNT_OF(((const uint64_t[]){ __VA_ARGS__ })))])

/* ---- Events and failures ---- */

struct sim_tally {
	const char *name;
	uint64_t count;
};

static inline void sim_mix(uint64_t value)
{
	sim.hash = (sim.hash ^ sim.hash >> 32 ^ value) * UINT64_C(0x9e3779b97f4a7c15);
}

void sim_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define SIM_TRACE(...) (weft_unlikely(sim.tracing) ? sim_print(__VA_ARGS__) : (void)0)

/* Something that stories are meant to bring about. A long run fails if one of these never happens. */
#define SIM_EVENT(name, format, ...)                                                                         \
	do {                                                                                                 \
		static struct sim_tally tally                                                                \
			__attribute__((section("sim_tallies"), used, aligned(16))) = { name };               \
		tally.count++;                                                                               \
		SIM_TRACE(name ": " format, ##__VA_ARGS__);                                                  \
	} while (0)

#define SIM_REQUIRE(condition, ...) (weft_likely(condition) ? (void)0 : sim_fail(__VA_ARGS__))
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Each program that is built on this engine has its own. Returns only if every check held. */
void sim_story_run(uint64_t seed);

/* ---- Actors (engine.c) ---- */

struct sim_actor {
	struct weft_list link;
	uint64_t due_ns;
	const char *name;
	void (*run)(struct sim_actor *actor);
	unsigned slowness; /* its delays are doubled this many times */
};

void sim_begin(uint64_t seed);

/* Runs the next actor. False if none will ever run. */
bool sim_step(void);

void sim_actor_init(struct sim_actor *actor, const char *name, void (*run)(struct sim_actor *));

/* It runs a drawn delay after that time, unless it is already due sooner. */
void sim_wake_at(struct sim_actor *actor, uint64_t time_ns);
void sim_wake(struct sim_actor *actor);
void sim_cancel(struct sim_actor *actor);

/* Zeroed memory for the simulator's own use, which lasts until the next seed. */
void *sim_allocate(size_t size);

/* Whether this request for a resource is to fail. */
bool sim_refuses(const char *what);

/* ---- Fibers (fiber.c): actors that stand in for threads which block ---- */

struct sim_fiber {
	struct sim_actor actor;
	void (*body)(struct sim_fiber *fiber);
	struct sim_stack *stack; /* NULL once it has returned */
	uint64_t frozen_until_ns;
	struct sim_fiber *joiner;
	bool polling; /* it naps between looks at its connections, so news on one ends the nap */
};

extern struct sim_fiber *sim_self; /* NULL outside a fiber */

void sim_fiber_start(struct sim_fiber *fiber, const char *name, void (*body)(struct sim_fiber *));

/* Until it is woken, or that time has come. */
void sim_park(uint64_t until_ns);
void sim_sleep(uint64_t duration_ns);
void sim_fiber_join(struct sim_fiber *fiber);

/* Until others have taken that many steps, so that it wakes in the thick of things, or the time is up. */
void sim_sleep_steps(uint32_t steps, uint64_t timeout_ns);
void sim_fibers_count_step(void);
