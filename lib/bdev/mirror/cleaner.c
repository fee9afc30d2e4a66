/*
 * Home clears the bits of regions that have been left alone: it chooses some, waits behind a fence for any
 * write that is still in them, and flushes. Setting a bit again costs a write, so under load it clears only
 * one for each hundred writes.
 */
#include "bdev/mirror/op.h"

enum {
	WRITES_PER_CLEARED_BIT = 100,
	QUIET_WRITES_MAX = 64,      /* between two passes */
	BUSY_REGIONS_MAX = 1 << 15, /* looked at in a pass that hosts would notice */
};

#define PERIOD_NS (2 * WEFT_NS_PER_SEC)

/* Whether a base that is out counts on the bitmap to say what it lacks. */
static bool all_bits_are_needed(struct weft_mirror *mirror)
{
	bool are_needed = false;

	weft_mirror_lock(mirror);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_member *member = &mirror->members[slot];
		enum weft_phase phase = weft_member_phase(member);

		are_needed |=
			(phase == WEFT_PHASE_OUT || phase == WEFT_PHASE_JOINING) && member->copied_regions;
	}
	weft_mirror_unlock(mirror);
	return are_needed;
}

static bool is_owed(const struct weft_mirror *mirror, uint32_t index)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_member *member = &mirror->members[slot];

		if (weft_member_phase(member) == WEFT_PHASE_REBUILDING && member->needs[index])
			return true;
	}
	return false;
}

static void end_chore(struct weft_mirror *mirror)
{
	mirror->has_chore = false;
	weft_mirror_review(mirror);
}

static void end_pass(struct weft_mirror *mirror, bool is_flushed)
{
	const struct weft_cleaner *cleaner = &mirror->cleaner;
	bool may_clear = is_flushed && mirror->is_recorded && !all_bits_are_needed(mirror);

	for (uint32_t index = cleaner->first; index < cleaner->end; index++) {
		if (may_clear && weft_region_change(&mirror->regions, index, WEFT_REGION_CLEARING,
						    WEFT_REGION_DOUBT, 0, WEFT_REGION_CLEARING)) {
			weft_counter_sub(&mirror->dirty_regions, 1);
			weft_scribe_note_region(mirror, index);
		} else {
			weft_region_change(&mirror->regions, index, WEFT_REGION_CLEARING, 0,
					   WEFT_REGION_MARKED, WEFT_REGION_CLEARING);
		}
	}
	end_chore(mirror);
}

static void flushed(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	bool is_flushed = !op->status;

	weft_op_release(op);
	end_pass(mirror, is_flushed);
}

static void flush(struct weft_mirror *mirror)
{
	struct weft_mirror_op *op =
		weft_op_create(weft_mirror_channel(mirror, mirror->home), (struct weft_range){ 0 });

	if (op)
		weft_op_flush(op, flushed);
	else
		end_pass(mirror, false);
}

static uint64_t take_write_weight(struct weft_mirror *mirror)
{
	uint64_t before = mirror->cleaner.write_weight;

	mirror->cleaner.write_weight = 0;
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		mirror->cleaner.write_weight +=
			weft_counter_get(&weft_mirror_channel(mirror, weft_reactor_at(i))->write_weight);
	return mirror->cleaner.write_weight - before;
}

static bool choose(struct weft_mirror *mirror, uint32_t index, bool is_last)
{
	struct weft_regions *regions = &mirror->regions;

	if (!(regions->states[index] & WEFT_REGION_MARKED) || is_owed(mirror, index))
		return false;
	if (weft_region_change(regions, index, WEFT_REGION_TOUCHED, 0, 0, WEFT_REGION_TOUCHED) && !is_last)
		return false;
	return weft_region_change(regions, index, WEFT_REGION_MARKED, WEFT_REGION_TOUCHED | WEFT_REGION_DOUBT,
				  WEFT_REGION_CLEARING, WEFT_REGION_MARKED);
}

/* So that the trails stay short, if hosts do not flush. */
static bool is_flush_overdue(struct weft_mirror *mirror, uint64_t write_weight)
{
	uint64_t before = mirror->cleaner.flush_number;
	bool any_caches = false;

	mirror->cleaner.flush_number = mirror->flush_number;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		any_caches |= mirror->members[slot].has_cache;
	if (!any_caches || !write_weight || mirror->cleaner.flush_number != before)
		return false;
	mirror->cleaner.flush_number++;
	return true;
}

static void start_pass(struct weft_mirror *mirror, bool is_last)
{
	struct weft_cleaner *cleaner = &mirror->cleaner;
	uint64_t weight = take_write_weight(mirror), chosen = 0;
	bool is_quiet = is_last || weight <= QUIET_WRITES_MAX;
	uint64_t most = is_quiet ? UINT64_MAX : 1 + weight / WRITES_PER_CLEARED_BIT;
	uint32_t count = weft_mirror_region_count(mirror);

	cleaner->first = is_quiet || cleaner->end >= count ? 0 : cleaner->end;

	uint32_t limit = is_quiet ? count : WEFT_MIN(count, cleaner->first + BUSY_REGIONS_MAX);

	for (cleaner->end = cleaner->first; cleaner->end < limit && chosen < most; cleaner->end++)
		chosen += choose(mirror, cleaner->end, is_last);
	if (is_flush_overdue(mirror, weight) || chosen) {
		mirror->has_chore = true;
		weft_mirror_fence(mirror, WEFT_MIRROR_NO_SLOT, flush);
	}
}

static void drop_doubts(struct weft_mirror *mirror)
{
	/* If a rewrite has failed meanwhile, reads must go on waiting for the record and its flush. */
	for (uint32_t index = 0; mirror->is_recorded && index < weft_mirror_region_count(mirror); index++)
		weft_region_settle(&mirror->regions, index, 0);
	end_chore(mirror);
}

/* A base that is alone agrees with itself. The fence is for a rewrite from one that has just left. */
void weft_cleaner_drop_doubts(struct weft_mirror *mirror)
{
	if (!mirror->has_chore && mirror->regions.doubts &&
	    weft_members_count(mirror, WEFT_PHASE_REBUILDING) == 1 && mirror->is_recorded) {
		mirror->has_chore = true;
		weft_mirror_fence(mirror, WEFT_MIRROR_NO_SLOT, drop_doubts);
	}
}

void weft_cleaner_advance(struct weft_mirror *mirror, bool is_stopping)
{
	struct weft_cleaner *cleaner = &mirror->cleaner;

	if (mirror->has_chore || mirror->has_cleaned_up)
		return;
	if (mirror->wants_flush) {
		mirror->has_chore = true;
		cleaner->first = cleaner->end;
		flush(mirror);
		mirror->wants_flush = false;
		return;
	}
	mirror->has_cleaned_up = is_stopping;
	if (mirror->is_move || !weft_counter_get(&mirror->dirty_regions) || all_bits_are_needed(mirror)) {
		cleaner->due_ns = 0;
		return;
	}
	if (is_stopping || (cleaner->due_ns && cleaner->due_ns <= weft_reactor_now_ns(mirror->home))) {
		cleaner->due_ns = 0;
		start_pass(mirror, is_stopping);
	}
	cleaner->due_ns = cleaner->due_ns ?: weft_reactor_now_ns(mirror->home) + PERIOD_NS;
	weft_mirror_is_due(mirror, cleaner->due_ns);
}
