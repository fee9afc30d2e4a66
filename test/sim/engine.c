/* The clock, and the order in which actors run. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim.h"

#define DELAY_MAX_NS (2 * MS)

struct sim sim;

static struct weft_list agenda; /* soonest first */

static struct {
	_Alignas(WEFT_CACHE_LINE) char bytes[64 << 20];
	size_t used;
} arena;

void sim_begin(uint64_t seed)
{
	sim = (struct sim){ .seed = seed, .random = seed, .now_ns = SECONDS, .tracing = sim.tracing };
	sim.random = sim_random();
	sim.running = "engine";
	sim.lag_odds = SIM_PICK(0, 8, 32, 256);
	weft_list_init(&agenda);
	arena.used = 0;
}

void sim_print(const char *format, ...)
{
	va_list args;

	printf("%4" PRIu64 ".%09" PRIu64 " %-10s ", sim.now_ns / SECONDS, sim.now_ns % SECONDS, sim.running);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void *sim_allocate(size_t size)
{
	char *memory = arena.bytes + arena.used;

	arena.used += weft_round_up(size, WEFT_CACHE_LINE);
	SIM_REQUIRE(arena.used <= sizeof(arena.bytes), "the story has outgrown the simulator's memory");
	return memset(memory, 0, size);
}

bool sim_refuses(const char *what)
{
	if (!sim.refusals.left || !sim_one_in(sim.refusals.odds))
		return false;
	sim.refusals.left--;
	sim.refusals.count++;
	SIM_EVENT("resource refused", "%s", what);
	return true;
}

void sim_actor_init(struct sim_actor *actor, const char *name, void (*run)(struct sim_actor *))
{
	*actor = (struct sim_actor){ .name = name, .run = run };
	weft_list_init(&actor->link);
}

static uint64_t draw_delay_ns(const struct sim_actor *actor)
{
	uint64_t delay_ns = (uint64_t)sim_between(100, 4000) << actor->slowness;

	if (sim_one_in(sim.lag_odds))
		delay_ns <<= sim_below(9);
	return WEFT_MIN(delay_ns, DELAY_MAX_NS);
}

void sim_wake_at(struct sim_actor *actor, uint64_t time_ns)
{
	time_ns = WEFT_MAX(time_ns, sim.now_ns);
	if (time_ns == SIM_NEVER ||
	    (weft_list_linked(&actor->link) && actor->due_ns <= time_ns + DELAY_MAX_NS))
		return;
	weft_list_remove(&actor->link);
	actor->due_ns = time_ns + draw_delay_ns(actor);

	struct weft_list *later = agenda.next;

	while (later != &agenda && weft_container_of(later, struct sim_actor, link)->due_ns <= actor->due_ns)
		later = later->next;
	weft_list_append(later, &actor->link);
}

void sim_wake(struct sim_actor *actor)
{
	sim_wake_at(actor, sim.now_ns);
}

void sim_cancel(struct sim_actor *actor)
{
	weft_list_remove(&actor->link);
}

bool sim_step(void)
{
	if (weft_list_empty(&agenda))
		return false;

	struct sim_actor *actor = weft_list_first(&agenda, struct sim_actor, link);

	weft_list_remove(&actor->link);
	sim.now_ns = actor->due_ns;
	sim.running = actor->name;
	sim.steps++;
	actor->run(actor);
	sim_mix(sim.now_ns ^ sim.random);
	return true;
}
