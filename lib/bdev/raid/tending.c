/* An array's turn, and the thread that takes it when a base has come or a wait has ended. */
#include <errno.h>

#include "bdev/raid/assembly.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

#define RETRY_PERIOD_NS (2 * WEFT_NS_PER_SEC)

enum {
	TURN_TIMEOUT_MS = 25000,
};

struct errand {
	void (*run)(void *arg);
	void *arg;
};

static unsigned threads;
static bool are_held;

static bool is_held(const struct weft_assembly *assembly)
{
	return weft_is_taking_over() || (are_held && weft_list_linked(&assembly->link));
}

static void run_errand(void *arg)
{
	struct errand *errand = arg;

	weft_admin_lock();
	errand->run(errand->arg);
	free(errand);
	threads--;
	weft_admin_unlock();
}

int weft_assembly_start_thread(void (*run)(void *arg), void *arg)
{
	struct errand *errand = malloc(sizeof(*errand));

	if (!errand)
		return -ENOMEM;
	*errand = (struct errand){ run, arg };

	int rc = weft_thread_start(NULL, "weft_array", run_errand, errand);

	if (rc)
		free(errand);
	else
		threads++;
	return rc;
}

static bool have_ended(void *arg)
{
	return !threads;
}

void weft_arrays_await_end(uint64_t timeout_ms)
{
	weft_admin_wait(have_ended, NULL, timeout_ms);
}

static void retry(struct weft_assembly *assembly)
{
	assembly->retry_ns = 0;
	weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
		if (!candidate->is_being_surveyed && candidate->survey.failure.code)
			weft_candidate_survey(candidate);
	}
	if (weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING))
		weft_assembly_gather(assembly);
}

static void close_ledger(struct weft_assembly *assembly)
{
	struct weft_error error;

	if (weft_ledger_close(assembly->ledger, assembly->ledger_fate, &error))
		weft_log(WEFT_LOG_ERROR, "array %s: %s", assembly->array.name, error.text);
	assembly->ledger = NULL;
}

int weft_assembly_keep_waiting(struct weft_assembly *assembly, const struct weft_error *cause)
{
	if (cause->code != -EAGAIN)
		weft_assembly_retry_later(assembly);
	return weft_assembly_explain(assembly, -EAGAIN, "%s", cause->text);
}

static void settle(struct weft_assembly *assembly)
{
	struct weft_error error;

	if (assembly->retry_ns && weft_clock_ns() >= assembly->retry_ns)
		retry(assembly);
	if (weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING)) {
		if (weft_assemble(assembly, &(struct weft_demand){ 0 }, &error) &&
		    weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING))
			weft_assembly_keep_waiting(assembly, &error);
	} else if (weft_assembly_mirror(assembly)) {
		weft_assembly_tend_mirror(assembly);
	} else if (assembly->array.bdev) {
		weft_assembly_update_superblocks(assembly);
	} else if (!assembly->has_mirror) {
		close_ledger(assembly);
	}
}

static void on_time(struct weft_timer *timer)
{
	weft_assembly_wake(weft_container_of(timer, struct weft_assembly, timer));
}

static void set_timer(struct weft_assembly *assembly)
{
	uint64_t start_ns = weft_assembly_is(assembly, WEFT_ARRAY_CONFIGURING) ? assembly->start_ns : 0;
	uint64_t now_ns = weft_clock_ns(), due_ns = assembly->retry_ns ?: UINT64_MAX;

	/* A start that is overdue has been tried. */
	if (start_ns > now_ns || (start_ns && !assembly->retry_ns))
		due_ns = WEFT_MIN(due_ns, start_ns);
	if (due_ns != UINT64_MAX && weft_list_linked(&assembly->link))
		weft_timer_start(weft_admin_reactor(), &assembly->timer, due_ns - WEFT_MIN(due_ns, now_ns),
				 on_time);
}

void weft_assembly_retry_later(struct weft_assembly *assembly)
{
	assembly->retry_ns = assembly->retry_ns ?: weft_clock_ns() + RETRY_PERIOD_NS;
	set_timer(assembly);
}

static void tend(void *arg)
{
	struct weft_assembly *assembly = arg;

	while (assembly->is_due && !assembly->is_busy && !is_held(assembly)) {
		assembly->is_due = false;
		assembly->is_busy = true;
		settle(assembly);
		assembly->is_busy = false;
	}
	assembly->has_tender = false;
	set_timer(assembly);
	weft_assembly_release(assembly);
}

void weft_assembly_wake(struct weft_assembly *assembly)
{
	assembly->is_due = true;
	if (assembly->has_tender || assembly->is_busy || is_held(assembly))
		return;
	assembly->has_tender = weft_assembly_start_thread(tend, assembly) == 0;
	if (assembly->has_tender)
		assembly->holds++;
	else
		weft_timer_start(weft_admin_reactor(), &assembly->timer, RETRY_PERIOD_NS, on_time);
}

void weft_assemblies_hold(bool is_on)
{
	are_held = is_on;
	for (struct weft_assembly *assembly = NULL; !is_on && (assembly = weft_assembly_next(assembly));) {
		if (assembly->is_due)
			weft_assembly_wake(assembly);
	}
}

int weft_assemblies_check_rest(struct weft_error *error)
{
	for (struct weft_assembly *assembly = NULL; (assembly = weft_assembly_next(assembly));) {
		weft_list_for_each(candidate, &assembly->candidates, struct weft_candidate, link) {
			if (candidate->is_being_surveyed)
				return weft_fail(error, -EAGAIN, "bdev %s has yet to answer array %s",
						 weft_name_of(candidate->bdev), assembly->array.name);
		}
		if (assembly->is_busy)
			return weft_fail(error, -EAGAIN, "array %s is still busy with a base",
					 assembly->array.name);
	}
	return threads ? weft_fail(error, -EAGAIN,
				   "an array is still busy with a base or a ledger that it had")
		       : 0;
}

static bool is_idle(void *assembly)
{
	return !((struct weft_assembly *)assembly)->is_busy;
}

static int take_turn(struct weft_assembly *assembly, struct weft_error *error)
{
	if (!is_idle(assembly) && !weft_admin_wait(is_idle, assembly, TURN_TIMEOUT_MS))
		return weft_fail(error, -EBUSY, "array %s is still busy with a base: check its devices",
				 assembly->array.name);
	if (!weft_list_linked(&assembly->link))
		return weft_fail(error, -ENODEV, "array %s has been deleted", assembly->array.name);
	assembly->is_busy = true;
	return 0;
}

static void end_turn(struct weft_assembly *assembly)
{
	assembly->is_busy = false;
	set_timer(assembly);
	if (assembly->is_due)
		weft_assembly_wake(assembly);
}

int weft_assembly_work(struct weft_assembly *assembly,
		       int (*step)(struct weft_assembly *assembly, const void *arg, struct weft_error *error),
		       const void *arg, struct weft_error *error)
{
	assembly->holds++;

	int rc = take_turn(assembly, error);

	if (rc == 0) {
		rc = step(assembly, arg, error);
		end_turn(assembly);
	}
	weft_assembly_release(assembly);
	return rc;
}

static bool has_surveyed(void *arg)
{
	const struct weft_assembly *assembly = arg;

	return !assembly->surveys || !weft_list_linked(&assembly->link);
}

void weft_assembly_await_surveys(struct weft_assembly *assembly)
{
	if (!has_surveyed(assembly))
		weft_admin_wait(has_surveyed, assembly, weft_mirror_get_settings().base_timeout_ms);
}

static bool is_at_rest(void *arg)
{
	const struct weft_assembly *assembly = arg;

	return has_surveyed(arg) && !assembly->is_busy && (!assembly->is_due || is_held(assembly));
}

void weft_assembly_await_rest(struct weft_assembly *assembly)
{
	if (!is_at_rest(assembly))
		weft_admin_wait(is_at_rest, assembly, weft_mirror_get_settings().base_timeout_ms);
}
