/*
 * Home's three jobs, which it does a region at a time: rebuilds come first, then the resync, then a scrub.
 * A region that fails is left, and another pass comes back to it after a while.
 */
#include <inttypes.h>

#include "bdev/mirror/round.h"
#include "bdev/mirror/spot_check.h"
#include "util/log.h"

enum {
	SCRUB_UNREADABLE_MAX = 4096 /* blocks, after which the bases must be dead */
};

#define SAMPLE_NS WEFT_NS_PER_SEC
#define CHECKPOINT_NS (5 * WEFT_NS_PER_SEC)
#define NEXT_PASS_NS (10 * WEFT_NS_PER_SEC)

/* ---- Progress ---- */

void weft_pass_begin(struct weft_mirror_pass *pass, uint64_t blocks, uint64_t now_ns)
{
	pass->next_region = 0;
	pass->has_left_some = false;
	pass->resumes_at_ns = 0;
	pass->progress.sampled_at_ns = now_ns;
	pass->progress.sampled_done = 0;
	weft_counter_set(&pass->progress.blocks, blocks);
	weft_counter_set(&pass->progress.blocks_done, 0);
	weft_counter_set(&pass->progress.blocks_per_sec, 0);
}

static void note_progress(struct weft_mirror_progress *progress, uint64_t blocks, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - progress->sampled_at_ns,
		 before = weft_counter_get(&progress->blocks_per_sec);

	weft_counter_add(&progress->blocks_done, blocks);
	progress->sampled_done += blocks;
	if (elapsed_ns < SAMPLE_NS)
		return;

	uint64_t rate = progress->sampled_done * 1000 / (elapsed_ns / WEFT_NS_PER_MS);

	weft_counter_set(&progress->blocks_per_sec, before ? (7 * before + rate) / 8 : rate);
	progress->sampled_at_ns = now_ns;
	progress->sampled_done = 0;
}

static struct weft_mirror_pass *pass_of(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;

	if (copier->job == WEFT_MIRROR_REBUILD)
		return &mirror->members[copier->slot].pass;
	return copier->job == WEFT_MIRROR_RESYNC ? &copier->resync : &copier->scrub;
}

/* False if it is too early to come back to the regions that failed. */
static bool may_go_on(struct weft_mirror *mirror, struct weft_mirror_pass *pass)
{
	return !pass->resumes_at_ns || weft_mirror_is_due(mirror, pass->resumes_at_ns);
}

static void plan_next_pass(struct weft_mirror *mirror, struct weft_mirror_pass *pass)
{
	pass->resumes_at_ns = pass->has_left_some ? weft_reactor_now_ns(mirror->home) + NEXT_PASS_NS : 0;
	pass->next_region = 0;
	pass->has_left_some = false;
}

static void enter_region(struct weft_mirror *mirror, enum weft_mirror_job job, uint32_t index,
			 enum weft_need need)
{
	struct weft_copier *copier = &mirror->copier;

	copier->job = job;
	copier->region = index;
	copier->need = need;
	copier->left = weft_region_range(&mirror->regions, index, mirror->num_blocks);
	copier->region_range = copier->left;
	copier->segment_end = 0;
	pass_of(mirror)->next_region = index + 1;
}

/* ---- Rebuilds ---- */

static bool is_being_rebuilt(struct weft_mirror *mirror, unsigned slot)
{
	struct weft_member *member = &mirror->members[slot];

	weft_mirror_lock(mirror);

	bool is = member->term == member->copies_in && weft_member_phase(member) == WEFT_PHASE_REBUILDING &&
		  !member->is_promoting;

	weft_mirror_unlock(mirror);
	return is;
}

/* Below that, it needs only regions whose bits stay set until it has them. */
static uint32_t count_copied_regions(const struct weft_mirror *mirror, const struct weft_member *member,
				     bool *needs_nothing)
{
	*needs_nothing = true;
	for (uint32_t index = 0; index < weft_mirror_region_count(mirror); index++) {
		if (!member->needs[index])
			continue;
		*needs_nothing = false;
		if (index >= member->copied_regions)
			return index;
	}
	return UINT32_MAX;
}

/* All that has been copied is durable. */
static void checkpoint_flushed(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	struct weft_copier *copier = &mirror->copier;
	struct weft_member *member = &mirror->members[copier->slot];

	weft_mirror_lock(mirror);
	if (!op->status && weft_member_holds(member, copier->term)) {
		uint32_t before = member->copied_regions;

		member->copied_regions = count_copied_regions(mirror, member, &member->is_promoting);
		member->is_promoting &= !member->places_left;
		member->is_stuck &= !member->is_promoting;
		if (member->is_promoting || member->copied_regions != before)
			weft_mirror_want_record(mirror, false);
	}
	weft_mirror_unlock(mirror);
	if (op->status)
		copier->rests_until_ns = weft_reactor_now_ns(mirror->home) + SAMPLE_NS;
	weft_op_release(op);
	copier->is_busy = false;
	weft_mirror_review(mirror);
}

static void checkpoint(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;
	struct weft_mirror_op *op =
		weft_op_create(weft_mirror_channel(mirror, mirror->home), (struct weft_range){ 0 });

	copier->checkpoint_at_ns = 0;
	copier->is_busy = op;
	if (op)
		weft_op_flush(op, checkpoint_flushed);
	else
		copier->rests_until_ns = weft_reactor_now_ns(mirror->home) + SAMPLE_NS;
	weft_mirror_review(mirror);
}

static bool start_rebuilding(struct weft_mirror *mirror, unsigned slot)
{
	struct weft_copier *copier = &mirror->copier;
	struct weft_member *member = &mirror->members[slot];
	uint32_t index = member->pass.next_region, count = weft_mirror_region_count(mirror);

	if (!is_being_rebuilt(mirror, slot) || !may_go_on(mirror, &member->pass))
		return false;
	copier->slot = slot;
	copier->term = member->copies_in;
	while (index < count && !member->needs[index])
		index++;
	if (index == count && member->places_left && !member->pass.has_left_some) {
		member->pass.next_region = count;
		weft_spot_check_next(mirror);
		return true;
	}
	if (index == count)
		plan_next_pass(mirror, &member->pass);
	if (index == count ||
	    (copier->checkpoint_at_ns && copier->checkpoint_at_ns <= weft_reactor_now_ns(mirror->home))) {
		checkpoint(mirror);
		return true;
	}
	enter_region(mirror, WEFT_MIRROR_REBUILD, index, member->needs[index]);
	member->reach = WEFT_MAX(member->reach, copier->left.lba + copier->left.blocks);
	return true;
}

static void note_rebuilt(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;
	struct weft_member *member = &mirror->members[copier->slot];

	member->needs[copier->region] = WEFT_NEED_NOTHING;
	if (member->missed)
		weft_missed_forget(member->missed, copier->region_range);
	if (!copier->checkpoint_at_ns && !mirror->is_move)
		copier->checkpoint_at_ns = weft_reactor_now_ns(mirror->home) + CHECKPOINT_NS;
}

/* Under the mutex. */
static void note_stuck(struct weft_mirror *mirror, uint64_t lba)
{
	struct weft_member *member = &mirror->members[mirror->copier.slot];

	if (!weft_member_holds(member, mirror->copier.term))
		return;
	if (!member->is_stuck && !mirror->is_move)
		weft_log(WEFT_LOG_ERROR,
			 "mirror %s: base %s cannot be rebuilt to the end, because no other can read block "
			 "%" PRIu64 ": check them, or overwrite it from a host",
			 mirror->name, member->name, lba);
	member->is_stuck = true;
	member->stuck_lba = lba;
	weft_mirror_report(mirror);
}

/* ---- The resync ---- */

static bool start_resyncing(struct weft_mirror *mirror)
{
	struct weft_mirror_pass *pass = &mirror->copier.resync;
	struct weft_regions *regions = &mirror->regions;
	uint64_t doubted_blocks = WEFT_MIN((uint64_t)regions->doubts << regions->shift, mirror->num_blocks);

	if (!doubted_blocks || weft_members_count(mirror, WEFT_PHASE_REBUILDING) < 2) {
		weft_pass_begin(pass, 0, 0);
		return false;
	}
	if (!weft_counter_get(&pass->progress.blocks))
		weft_pass_begin(pass, doubted_blocks, weft_reactor_now_ns(mirror->home));
	if (!may_go_on(mirror, pass))
		return false;
	for (uint32_t index = pass->next_region; index < weft_mirror_region_count(mirror); index++) {
		if (weft_region_change(regions, index, WEFT_REGION_DOUBT, 0, WEFT_REGION_CHECKING, 0)) {
			enter_region(mirror, WEFT_MIRROR_RESYNC, index, WEFT_NEED_ALL);
			return true;
		}
	}
	plan_next_pass(mirror, pass);
	weft_mirror_review(mirror);
	return false;
}

/* ---- Scrubs ---- */

/* Under the mutex, as is the next. */
static bool is_scrubbing(const struct weft_mirror *mirror)
{
	return mirror->scrub.is_running && mirror->scrub.number == mirror->copier.scrub_number;
}

static void end_scrub(struct weft_mirror *mirror, const char *cause)
{
	if (!is_scrubbing(mirror))
		return;
	mirror->scrub.is_running = false;
	mirror->scrub.is_complete = !cause;
	weft_log(cause || mirror->scrub.differing_blocks || mirror->scrub.unreadable_blocks ? WEFT_LOG_WARNING
											    : WEFT_LOG_NOTICE,
		 "mirror %s: the scrub has %s%s; %" PRIu64
		 " blocks differed, and no base could read %" PRIu64,
		 mirror->name, cause ? "stopped, because " : "ended", cause ?: "",
		 mirror->scrub.differing_blocks, mirror->scrub.unreadable_blocks);
	weft_mirror_report(mirror);
}

static bool start_scrubbing(struct weft_mirror *mirror)
{
	struct weft_copier *copier = &mirror->copier;

	weft_mirror_lock(mirror);
	if (mirror->scrub.number != copier->scrub_number) {
		copier->scrub_number = mirror->scrub.number;
		copier->scrub_repairs = mirror->scrub.repairs;
		weft_pass_begin(&copier->scrub, mirror->num_blocks, weft_reactor_now_ns(mirror->home));
	}
	if (weft_members_count(mirror, WEFT_PHASE_IN_SYNC) < 2)
		end_scrub(mirror, "only one base is in sync");
	else if (copier->scrub.has_left_some)
		end_scrub(mirror, "an I/O failed");
	else if (copier->scrub.next_region == weft_mirror_region_count(mirror))
		end_scrub(mirror, NULL);

	bool goes_on = is_scrubbing(mirror);

	weft_mirror_unlock(mirror);
	if (goes_on)
		enter_region(mirror, WEFT_MIRROR_SCRUB, copier->scrub.next_region, WEFT_NEED_ALL);
	return goes_on;
}

/* Under the mutex. */
static void note_scrubbed(struct weft_mirror *mirror, const struct weft_reconciliation *findings)
{
	mirror->scrub.differing_blocks += findings->differing_blocks;
	mirror->scrub.unreadable_blocks += findings->unreadable_blocks;
	if (findings->differing_blocks)
		weft_log_limited(WEFT_LOG_WARNING,
				 "mirror %s: the bases differ in %" PRIu64 " blocks from block %" PRIu64
				 " on",
				 mirror->name, findings->differing_blocks, findings->first_differing_lba);
	if (mirror->scrub.unreadable_blocks > SCRUB_UNREADABLE_MAX)
		end_scrub(mirror, "too many blocks cannot be read");
}

/* ---- All three ---- */

void weft_copier_note_findings(struct weft_mirror *mirror, const struct weft_reconciliation *findings)
{
	enum weft_mirror_job job = mirror->copier.job;

	weft_counter_add(&mirror->copied_bytes, findings->written_bytes);
	if (!findings->unreadable_blocks && !findings->differing_blocks)
		return;
	weft_mirror_lock(mirror);
	if (job == WEFT_MIRROR_REBUILD)
		note_stuck(mirror, findings->first_unreadable_lba);
	else if (findings->unreadable_blocks)
		weft_log_limited(WEFT_LOG_ERROR, "mirror %s: no base can read block %" PRIu64, mirror->name,
				 findings->first_unreadable_lba);
	if (job == WEFT_MIRROR_SCRUB && is_scrubbing(mirror))
		note_scrubbed(mirror, findings);
	weft_mirror_unlock(mirror);
}

static bool is_still_wanted(struct weft_mirror *mirror)
{
	const struct weft_copier *copier = &mirror->copier;

	if (copier->job == WEFT_MIRROR_REBUILD)
		return weft_member_holds(&mirror->members[copier->slot], copier->term);
	if (copier->job == WEFT_MIRROR_RESYNC)
		return mirror->regions.states[copier->region] & WEFT_REGION_CHECKING;
	weft_mirror_lock(mirror);

	bool is_wanted = is_scrubbing(mirror);

	weft_mirror_unlock(mirror);
	return is_wanted;
}

void weft_copier_round_ended(struct weft_mirror *mirror, uint64_t blocks_done)
{
	struct weft_copier *copier = &mirror->copier;
	struct weft_mirror_pass *pass = pass_of(mirror);

	copier->is_busy = false;
	weft_mirror_review(mirror);
	if (!is_still_wanted(mirror))
		return;
	note_progress(&pass->progress, blocks_done, weft_reactor_now_ns(mirror->home));
	if (copier->status && copier->status != WEFT_MIRROR_AGAIN) {
		weft_counter_sub(&pass->progress.blocks_done, copier->left.lba - copier->region_range.lba);
		pass->has_left_some = true;
	} else if (copier->left.blocks) {
		return;
	} else if (copier->job == WEFT_MIRROR_REBUILD) {
		note_rebuilt(mirror);
	} else if (copier->job == WEFT_MIRROR_RESYNC) {
		weft_region_settle(&mirror->regions, copier->region, WEFT_REGION_CHECKING);
	}
	copier->job = WEFT_MIRROR_IDLE;
}

static void choose_region(struct weft_mirror *mirror)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		if (start_rebuilding(mirror, slot))
			return;
	}
	if (!start_resyncing(mirror))
		start_scrubbing(mirror);
}

bool weft_copier_advance(struct weft_mirror *mirror, bool is_stopping)
{
	struct weft_copier *copier = &mirror->copier;

	if (copier->is_busy)
		return false;
	if (is_stopping) {
		if (copier->checkpoint_at_ns)
			checkpoint(mirror);
		return !copier->is_busy;
	}
	if (!mirror->has_started || !weft_mirror_is_due(mirror, copier->rests_until_ns))
		return true;
	if (copier->job != WEFT_MIRROR_IDLE && !is_still_wanted(mirror))
		copier->job = WEFT_MIRROR_IDLE;
	if (copier->job == WEFT_MIRROR_IDLE)
		choose_region(mirror);
	if (copier->job != WEFT_MIRROR_IDLE)
		weft_round_start(mirror);
	return !copier->is_busy;
}
