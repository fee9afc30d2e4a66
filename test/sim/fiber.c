/* Stacks are entered once with setcontext() and then by longjmp(), which makes no system call. */
#undef _FORTIFY_SOURCE /* it forbids a jump to another stack */
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sim.h"

enum {
	STACK_BYTES = 512 << 10,
	GUARD_BYTES = 64 << 10,
};

struct sim_stack {
	jmp_buf context;
	const void *base;
	size_t size;
	struct sim_stack *next_free;
	bool entered;
};

struct step_sleeper {
	struct weft_list link;
	struct sim_actor *actor;
	uint64_t due_step;
};

/* Only AddressSanitizer has these. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *base, size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **base, size_t *size);

struct sim_fiber *sim_self;

static struct sim_stack engine = { .entered = true }, *free_stacks;
static struct weft_list step_sleepers = WEFT_LIST_INIT(step_sleepers);

static void arrive(void *saved)
{
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(saved, sim_self ? &engine.base : NULL,
						sim_self ? &engine.size : NULL);
}

static void run_fibers(void);

static void enter(struct sim_stack *stack)
{
	static ucontext_t context;

	stack->entered = true;
	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = (void *)stack->base, .ss_size = stack->size };
	makecontext(&context, run_fibers, 0);
	setcontext(&context);
}

static void switch_stacks(struct sim_stack *from, struct sim_stack *to)
{
	static void *saved_by_last;

	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(&saved_by_last, to->base, to->size);

	void *volatile saved = saved_by_last;

	if (_setjmp(from->context))
		arrive(saved);
	else if (to->entered)
		_longjmp(to->context, 1);
	else
		enter(to);
}

static void yield(struct sim_stack *stack)
{
	sim_self = NULL;
	switch_stacks(stack, &engine);
}

static void run_fibers(void)
{
	arrive(NULL);
	for (struct sim_stack *stack = sim_self->stack;; yield(stack)) {
		sim_self->body(sim_self);
		sim_self->stack = NULL;
		if (sim_self->joiner)
			sim_wake(&sim_self->joiner->actor);
		stack->next_free = free_stacks;
		free_stacks = stack;
	}
}

static struct sim_stack *take_stack(void)
{
	struct sim_stack *stack = free_stacks;

	if (stack) {
		free_stacks = stack->next_free;
		return stack;
	}

	char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES + sizeof(*stack), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	SIM_REQUIRE(memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0,
		    "there is no memory for a stack");
	stack = (void *)(memory + GUARD_BYTES + STACK_BYTES);
	stack->base = memory + GUARD_BYTES;
	stack->size = STACK_BYTES;
	return stack;
}

static void resume(struct sim_actor *actor)
{
	struct sim_fiber *fiber = weft_container_of(actor, struct sim_fiber, actor);

	if (!fiber->stack)
		return;
	if (sim.now_ns < fiber->frozen_until_ns) {
		sim_wake_at(actor, fiber->frozen_until_ns);
		return;
	}
	sim_self = fiber;
	switch_stacks(&engine, fiber->stack);
}

void sim_fiber_start(struct sim_fiber *fiber, const char *name, void (*body)(struct sim_fiber *))
{
	if (fiber->actor.run)
		sim_cancel(&fiber->actor);
	*fiber = (struct sim_fiber){ .body = body, .stack = take_stack() };
	sim_actor_init(&fiber->actor, name, resume);
	sim_wake(&fiber->actor);
}

void sim_park(uint64_t until_ns)
{
	SIM_REQUIRE(sim_self, "it has made a call that blocks");
	sim_wake_at(&sim_self->actor, until_ns);
	yield(sim_self->stack);
}

void sim_sleep(uint64_t duration_ns)
{
	uint64_t until_ns = sim.now_ns + duration_ns;

	do
		sim_park(until_ns);
	while (sim.now_ns < until_ns);
}

void sim_fiber_join(struct sim_fiber *fiber)
{
	fiber->joiner = sim_self;
	while (fiber->stack)
		sim_park(SIM_NEVER);
}

void sim_sleep_steps(uint32_t steps, uint64_t timeout_ns)
{
	struct step_sleeper sleeper = { .actor = &sim_self->actor, .due_step = sim.steps + steps };

	weft_list_append(&step_sleepers, &sleeper.link);
	sim_park(sim.now_ns + timeout_ns);
	weft_list_remove(&sleeper.link);
}

void sim_fibers_count_step(void)
{
	weft_list_for_each(sleeper, &step_sleepers, struct step_sleeper, link) {
		if (sleeper->due_step == sim.steps)
			sim_wake(sleeper->actor);
	}
}
