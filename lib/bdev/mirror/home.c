/* Home's course: a *review* lets each part start what is due, and the last ones wind the mirror down. */
#include "bdev/mirror/engine.h"
#include "handover/inheritance.h"

static void ring(struct weft_timer *timer)
{
	weft_mirror_review(weft_container_of(timer, struct weft_mirror, alarm));
}

bool weft_mirror_is_due(struct weft_mirror *mirror, uint64_t due_ns)
{
	uint64_t now_ns = weft_reactor_now_ns(mirror->home);

	if (due_ns <= now_ns)
		return true;
	if (!weft_timer_running(&mirror->alarm) || due_ns < mirror->alarm_ns) {
		mirror->alarm_ns = due_ns;
		weft_timer_start(mirror->home, &mirror->alarm, due_ns - now_ns, ring);
	}
	return false;
}

/* Under the mutex. Hosts are told of the new blocks once the record has them. */
static void grow(struct weft_mirror *mirror)
{
	uint64_t before = mirror->num_blocks;

	weft_mirror_want_record(mirror, true);
	mirror->num_blocks = mirror->wanted_blocks;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		mirror->members[slot].missed = weft_missed_renew(
			mirror->members[slot].missed, mirror->num_blocks, 1U << mirror->block_shift);
	weft_scribe_mark_unknown(mirror, (struct weft_range){ before, mirror->wanted_blocks - before });
}

static void tell_closed(struct weft_msg *msg)
{
	weft_mirror_closed(weft_container_of(msg, struct weft_mirror, closing));
}

/* Under the mutex. The last records are two, so that a copy of a base from before them shows as older. */
static void wind_down(struct weft_mirror *mirror)
{
	if (!mirror->last_generation) {
		mirror->wants_repeat = true;
		mirror->last_generation = weft_mirror_want_record(mirror, false);
		return;
	}
	if (WEFT_MAX(mirror->recorded_generation, mirror->failed_generation) < mirror->generation)
		return;
	mirror->is_closed = true;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		weft_member_begin_tenure(&mirror->members[slot], WEFT_PHASE_EMPTY);
	weft_scribe_drop_buffer(&mirror->scribe);
	weft_timer_stop(mirror->home, &mirror->alarm);
	weft_reactor_post(weft_admin_reactor(), &mirror->closing, tell_closed);
}

static void review(struct weft_task *task)
{
	struct weft_mirror *mirror = weft_container_of(task, struct weft_mirror, review);

	weft_timer_stop(mirror->home, &mirror->alarm);
	weft_mirror_lock(mirror);

	bool is_stopping = mirror->is_stopping, is_closed = mirror->is_closed;
	bool is_paused = mirror->is_paused && !is_stopping;

	mirror->has_started = mirror->recorded_generation;
	if (mirror->wanted_blocks > mirror->num_blocks && !is_stopping && !is_paused)
		grow(mirror);
	weft_mirror_unlock(mirror);
	if (is_closed || weft_is_taking_over())
		return;
	if (is_paused) {
		weft_entry_advance(mirror, false);
		weft_scribe_advance(mirror);
		return;
	}

	bool is_done_copying = weft_copier_advance(mirror, is_stopping);

	/* The cleaner comes last of the chores, since under load it may always have something to do. */
	weft_cleaner_drop_doubts(mirror);
	weft_entry_advance(mirror, !is_stopping);
	if (!is_stopping || is_done_copying)
		weft_cleaner_advance(mirror, is_stopping);
	weft_scribe_advance(mirror);
	if (mirror->has_cleaned_up && !mirror->has_chore && !mirror->scribe.is_busy) {
		weft_mirror_lock(mirror);
		wind_down(mirror);
		weft_mirror_unlock(mirror);
	}
}

void weft_mirror_review(struct weft_mirror *mirror)
{
	weft_reactor_defer(mirror->home, &mirror->review);
}

static void nudged(struct weft_msg *msg)
{
	struct weft_mirror *mirror = weft_container_of(msg, struct weft_mirror, nudge);

	weft_mirror_lock(mirror);
	mirror->is_nudged = false;
	weft_mirror_unlock(mirror);
	weft_mirror_review(mirror);
}

void weft_mirror_nudge(struct weft_mirror *mirror)
{
	if (!mirror->is_nudged && !mirror->is_closed) {
		mirror->is_nudged = true;
		weft_reactor_post(mirror->home, &mirror->nudge, nudged);
	}
}

static void reported(struct weft_msg *msg)
{
	struct weft_mirror *mirror = weft_container_of(msg, struct weft_mirror, report);

	weft_mirror_lock(mirror);
	mirror->is_reporting = false;
	weft_mirror_unlock(mirror);
	weft_mirror_changed(mirror);
}

void weft_mirror_report(struct weft_mirror *mirror)
{
	if (!mirror->is_reporting && !mirror->is_closed) {
		mirror->is_reporting = true;
		weft_reactor_post(weft_admin_reactor(), &mirror->report, reported);
	}
}

void weft_mirror_home_init(struct weft_mirror *mirror)
{
	static unsigned next_home;

	mirror->home = weft_reactor_at(next_home++ % weft_reactor_count());
	weft_task_init(&mirror->review, review);
	weft_scribe_init(&mirror->scribe);
}
