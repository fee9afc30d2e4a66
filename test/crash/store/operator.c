/* Control threads, which make calls beside the hosts' I/O and beside each other, and find out how they ended.
 */
#include <errno.h>

#include "call.h"

static struct operator
{
	struct sim_fiber fiber;
	struct crash_call
		call; /* it has a kind from the time that it is made until the model has its outcome */
}
operators[CRASH_OPERATORS_MAX];

static bool must_stop;

bool crash_is_first_operator(void)
{
	return sim_self == &operators[0].fiber;
}

static void unhold(struct crash_call *call)
{
	for (unsigned i = 0; i < call->held_count; i++)
		call->held[i]->is_busy = false;
	*call = (struct crash_call){ 0 };
}

static void discard_made(struct crash_call *call)
{
	while (call->made_count)
		crash_volume_free(call->made[--call->made_count]);
}

static bool is_in_model(const struct crash_volume *wanted)
{
	crash_for_each_volume(volume) {
		if (volume == wanted)
			return true;
	}
	return false;
}

static void conclude(struct crash_call *call, bool has_happened)
{
	const struct crash_call_kind *kind = call->kind;

	SIM_TRACE("%s has %s", kind->name, has_happened ? "happened" : "not happened");
	sim_mix(has_happened);
	if (has_happened)
		kind->apply(call);
	if (kind->ended)
		kind->ended(call);
	if (!has_happened)
		discard_made(call);
	for (unsigned i = 0; i < call->made_count; i++) {
		call->made[i]->is_busy = true;
		crash_volume_add(call->made[i]);
		if (story.store)
			crash_volume_serve(call->made[i]);
	}
	call->kind = NULL;
}

/* What has to wait, once the model is right. */
static void tidy_up(struct crash_call *call)
{
	for (unsigned i = 0; i < call->held_count; i++) {
		struct crash_volume *volume = call->held[i];

		if (!is_in_model(volume)) {
			crash_export_close(&volume->export);
			crash_volume_free(volume);
			continue;
		}
		if (volume->export.is_removed)
			crash_export_close(&volume->export);
		if (story.store) {
			crash_volume_serve(volume);
			crash_volume_fix(volume);
		}
	}
	for (unsigned i = 0; i < call->made_count; i++) {
		crash_volume_fix(call->made[i]);
		call->made[i]->is_busy = false;
	}
	unhold(call);
}

bool crash_calls_are_in_doubt(void)
{
	for (unsigned i = 0; i < CRASH_OPERATORS_MAX; i++) {
		if (operators[i].call.kind)
			return true;
	}
	return false;
}

uint64_t crash_calls_needed_bytes(void)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < CRASH_OPERATORS_MAX; i++)
		bytes += operators[i].call.kind ? operators[i].call.needed_bytes : 0;
	return bytes;
}

static bool resolve(struct crash_call *call)
{
	bool has_happened = call->kind->has_happened(call);

	if (!story.store)
		return false;
	if (call->has_crashed && has_happened)
		SIM_EVENT("unanswered call had happened", "%s", call->kind->name);
	else if (call->has_crashed)
		SIM_EVENT("unanswered call had not happened", "%s", call->kind->name);
	conclude(call, has_happened);
	return true;
}

/* False if it is left in doubt. */
static bool make(struct crash_call *call)
{
	uint64_t began_ns = sim.now_ns;
	struct weft_error error = { 0 };

	SIM_TRACE("%s begins: %s %s", call->kind->name, call->held_count ? call->held[0]->name : "",
		  call->made_count ? call->made[0]->name
		  : call->parent   ? call->parent->name
				   : call->name);
	crash_tempt_fate(150);
	call->began_at = crash_now();

	int status = call->kind->run(call, &error);

	SIM_TRACE("%s ends: %s", call->kind->name, status ? error.text : "done");
	if (crash_hosts.are_deaf)
		return false;
	crash_tempt_fate(20);
	if (status == 0) {
		conclude(call, true);
	} else if (crash_has_excuse(began_ns)) {
		SIM_EVENT("call failed with its disk", "%s", call->kind->name);
		return crash_settle() && resolve(call);
	} else {
		SIM_REQUIRE(status == -ENOSPC && crash_space_was_short(call->needed_bytes, began_ns),
			    "%s failed without cause: %s", call->kind->name, error.text);
		SIM_EVENT("call refused for lack of space", "%s", call->kind->name);
		conclude(call, false);
	}
	return true;
}

static void operate(struct sim_fiber *fiber)
{
	struct crash_call *call = &weft_container_of(fiber, struct operator, fiber)->call;

	weft_admin_lock();
	while (story.store && !must_stop) {
		const struct crash_call_kind *kind = crash_choose_call();

		if (kind->prepare(call) && story.store) {
			call->kind = kind;
			if (!make(call))
				break;
		} else {
			discard_made(call);
		}
		tidy_up(call);
		if (story.store && !crash_calls_are_in_doubt())
			crash_check_catalog();
		crash_nap(sim_one_in(3) ? 0 : sim_below((uint32_t)story.call_gap_ns));
	}
	weft_admin_unlock();
}

void crash_operators_start(void)
{
	static const char *const names[] = { "operator 0", "operator 1" };

	must_stop = false;
	for (unsigned i = 0; i < story.operators; i++)
		sim_fiber_start(&operators[i].fiber, names[i], operate);
}

void crash_operators_stop(void)
{
	must_stop = true;
	for (struct operator* each = operators; each < operators + story.operators; each++) {
		CRASH_AWAIT(!each->fiber.stack, "%s never ends",
			    each->call.kind ? each->call.kind->name : "a call");
		if (each->fiber.actor.run)
			sim_cancel(&each->fiber.actor);
		each->fiber = (struct sim_fiber){ 0 };
	}
}

void crash_calls_crash(enum crash_kind kind)
{
	for (struct operator* each = operators; each < operators + story.operators; each++) {
		struct crash_call *call = &each->call;

		if (call->kind && call->kind->crashed && !call->has_crashed)
			call->kind->crashed(call);
		call->has_crashed = call->kind;
		for (unsigned i = 0; i < call->made_count; i++)
			crash_content_crash(&call->made[i]->export.content, kind);
	}
}

bool crash_calls_resolve(void)
{
	for (struct operator* each = operators; each < operators + story.operators; each++) {
		if (each->call.kind && !resolve(&each->call))
			return false;
		tidy_up(&each->call);
		if (!story.store)
			return false;
	}
	return true;
}

void crash_calls_forget(void)
{
	for (struct operator* each = operators; each < operators + story.operators; each++) {
		discard_made(&each->call);
		unhold(&each->call);
	}
}
