/*
 * Home takes in a base that is out. Its old I/O must have returned, and it must answer a read and a flush,
 * so that hosts never wait for one that is still dead. It is then given the record, and after that all
 * writes. The copier starts behind a fence, when no write that passed it over is left.
 */
#include "bdev/cache_loss.h"
#include "bdev/layer.h"
#include "bdev/mirror/judge.h"
#include "bdev/mirror/op.h"
#include "util/log.h"

static struct weft_member *entrant(struct weft_mirror *mirror)
{
	return &mirror->members[mirror->entry.slot];
}

static void end_entry(struct weft_mirror *mirror, const char *fault)
{
	if (fault)
		weft_member_put_out(mirror, mirror->entry.slot, mirror->entry.term, fault);
	mirror->entry.generation = 0;
	mirror->has_chore = false;
	weft_mirror_review(mirror);
}

static bool allocate_needs(struct weft_member *member)
{
	if (!member->needs)
		member->needs = calloc(WEFT_RAID_REGIONS_MAX, sizeof(*member->needs));
	return member->needs;
}

static bool is_dirty(const struct weft_mirror *mirror, uint32_t index)
{
	return mirror->regions.states[index] & WEFT_REGION_DIRTY;
}

/*
 * In the regions that are clean now, each write that it misses will be noted. If it leaves a rebuild, the
 * notes are still whole for the regions that it had yet to get.
 */
static void follow(struct weft_mirror *mirror, struct weft_member *member, bool left_in_sync)
{
	member->is_followed = member->missed && allocate_needs(member);
	for (uint32_t index = 0; member->is_followed && index < weft_mirror_region_count(mirror); index++) {
		unsigned state = mirror->regions.states[index];

		if (!(state & WEFT_REGION_DIRTY))
			member->needs[index] = WEFT_NEED_NOTHING;
		else if ((left_in_sync || member->needs[index] == WEFT_NEED_MISSED) &&
			 !(state & WEFT_REGION_DOUBT))
			member->needs[index] = WEFT_NEED_UNFLUSHED;
		else
			member->needs[index] = WEFT_NEED_ALL;
	}
}

static void note_departures(struct weft_mirror *mirror)
{
	for (unsigned slot = 0; slot < mirror->slot_count && !mirror->is_move; slot++) {
		struct weft_member *member = &mirror->members[slot];

		weft_mirror_lock(mirror);

		bool has_left = member->has_left, left_in_sync = member->left_in_sync;

		member->has_left = false;
		weft_mirror_unlock(mirror);
		if (has_left)
			follow(mirror, member, left_in_sync);
	}
}

/* Returns how many blocks its needs reach. */
static uint64_t work_out_needs(struct weft_mirror *mirror, struct weft_member *member,
			       uint32_t copied_regions)
{
	bool has_kept_track = weft_trail_has_kept_track(member);
	uint64_t blocks = 0;

	for (uint32_t index = 0; index < weft_mirror_region_count(mirror); index++) {
		struct weft_range range = weft_region_range(&mirror->regions, index, mirror->num_blocks);
		enum weft_need need = WEFT_NEED_ALL;

		if (index < copied_regions && !is_dirty(mirror, index))
			need = WEFT_NEED_NOTHING;
		else if (index < copied_regions && member->is_followed &&
			 member->needs[index] != WEFT_NEED_ALL &&
			 (has_kept_track || member->needs[index] != WEFT_NEED_UNFLUSHED) &&
			 weft_missed_covers(member->missed, range))
			need = WEFT_NEED_MISSED;
		member->needs[index] = (uint8_t)need;
		blocks += need ? range.blocks : 0;
	}
	member->is_followed = false;
	member->has_lost_track = false;
	return blocks;
}

static void start_copying(struct weft_mirror *mirror)
{
	entrant(mirror)->copies_in = mirror->entry.term;
	end_entry(mirror, NULL);
}

static void send_writes(struct weft_mirror *mirror)
{
	struct weft_member *member = entrant(mirror);

	weft_mirror_lock(mirror);

	bool is_still_there = weft_member_holds(member, mirror->entry.term);
	uint32_t copied_regions = member->copied_regions;

	if (is_still_there) {
		const struct weft_bdev *base = weft_mirror_channel(mirror, mirror->home)
						       ->stacked.bases[mirror->entry.slot]
						       ->channel->bdev;

		weft_pass_begin(&member->pass, work_out_needs(mirror, member, copied_regions),
				weft_reactor_now_ns(mirror->home));
		member->reach = copied_regions < WEFT_RAID_REGIONS_MAX
					? (uint64_t)copied_regions << mirror->regions.shift
					: UINT64_MAX;
		member->places_left = mirror->ledger && copied_regions ? 2 * WEFT_MIRROR_WITNESSES : 0;
		member->has_cache = base->info.volatile_cache;
		member->last_cache_loss = weft_bdev_last_cache_loss(base);
		mirror->entry.term = weft_member_advance(member, WEFT_PHASE_REBUILDING);
		if (!mirror->is_move)
			weft_log(WEFT_LOG_NOTICE, "mirror %s: base %s is being rebuilt, %s", mirror->name,
				 member->name, copied_regions ? "where it is behind" : "in full");
		weft_mirror_report(mirror);
	}
	weft_mirror_unlock(mirror);
	mirror->entry.generation = 0;
	if (is_still_there)
		weft_mirror_fence(mirror, WEFT_MIRROR_NO_SLOT, start_copying);
	else
		end_entry(mirror, NULL);
}

static void check_record(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);

	bool is_recorded = mirror->recorded_generation >= mirror->entry.generation;
	bool has_failed = mirror->failed_generation >= mirror->entry.generation;

	weft_mirror_unlock(mirror);
	if (is_recorded)
		send_writes(mirror);
	else if (has_failed)
		end_entry(mirror, "the mirror's record could not be written");
}

/* Twice, so that no record of an earlier life is left on it. */
static void join(struct weft_mirror *mirror)
{
	struct weft_member *member = entrant(mirror);

	weft_mirror_lock(mirror);
	if (weft_member_holds(member, mirror->entry.term)) {
		weft_member_advance(member, WEFT_PHASE_JOINING);
		mirror->wants_repeat = true;
		mirror->entry.generation = weft_mirror_want_record(mirror, false);
	}
	weft_mirror_unlock(mirror);
	if (!mirror->entry.generation)
		end_entry(mirror, NULL);
}

/* False if that has ended the entry. */
static bool probe_goes_on(struct weft_mirror_op *op, const char *fault)
{
	struct weft_mirror *mirror = op->mirror;

	if (!fault && weft_member_holds(entrant(mirror), mirror->entry.term))
		return true;
	weft_op_release(op);
	end_entry(mirror, fault);
	return false;
}

static void probe_flushed(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;

	if (probe_goes_on(op, op->transfers[mirror->entry.slot].status ? "a flush failed" : NULL)) {
		weft_op_release(op);
		join(mirror);
	}
}

/* Its storage may have been replaced or used elsewhere behind its bdev, as can happen on another machine. */
static enum weft_standing judge_head(const struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	const struct weft_transfer *transfer = &op->transfers[mirror->entry.slot];
	struct weft_mirror_candidate candidate = {
		op->channel->stacked.bases[mirror->entry.slot]->channel->bdev
	};
	struct weft_raid_record array, own;
	struct weft_error finding;

	weft_mirror_get_record(mirror, &array);
	if (!transfer->status && weft_raid_record_parse(&own, op->data->data, true, &finding) == 0)
		candidate.record = &own;
	return weft_mirror_standing(&array, &candidate);
}

/* The fault that keeps it out, or NULL. A user who gives it to the mirror lets it be overwritten. */
static const char *check_head(const struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	struct weft_member *member = entrant(mirror);
	enum weft_standing standing = judge_head(op);
	const char *fault = NULL;

	weft_mirror_lock(mirror);
	if (standing != WEFT_STANDING_INTACT && weft_member_holds(member, mirror->entry.term)) {
		/* A base that is still dead gives the same status as a bad block, and is not blank for that.
		 */
		if (op->transfers[mirror->entry.slot].status && !member->is_expected)
			fault = "a read failed";
		else if (standing == WEFT_STANDING_DIVERGED && !member->is_expected)
			fault = member->fault =
				"it has served without the others since it failed: add it again "
				"to have it overwritten";
		else
			weft_member_lose_all(mirror, member);
	}
	weft_mirror_unlock(mirror);
	return fault;
}

/* A bad block is no reason to keep it out, since the rebuild may cure that. */
static void probe_read(struct weft_mirror_op *op)
{
	const struct weft_entry *entry = &op->mirror->entry;
	unsigned status = op->transfers[entry->slot].status & WEFT_NVME_STATUS_MASK;

	if (!probe_goes_on(op,
			   status && status != WEFT_NVME_UNRECOVERED_READ_ERROR ? "a read failed" : NULL) ||
	    (weft_mirror_has_superblock(op->mirror) && !probe_goes_on(op, check_head(op))))
		return;
	weft_op_send(op, entry->slot, entry->term, WEFT_BDEV_FLUSH, 0, (struct weft_range){ 0 }, NULL);
	weft_op_wait(op, probe_flushed);
}

static void probe(struct weft_mirror_op *op)
{
	const struct weft_entry *entry = &op->mirror->entry;

	if (!probe_goes_on(op, NULL))
		return;
	weft_op_send(op, entry->slot, entry->term, WEFT_BDEV_READ, 0, op->range, op->data->data);
	weft_op_wait(op, probe_read);
}

static void checked_for_strays(struct weft_mirror *mirror)
{
	const struct weft_range head = { 0, weft_mirror_has_superblock(mirror)
						    ? WEFT_RAID_HEAD_BYTES >> mirror->block_shift
						    : 1 };
	struct weft_mirror_op *op = NULL;

	if (mirror->fence_found_busy) {
		end_entry(mirror, "it has yet to answer earlier I/O");
		return;
	}
	if (allocate_needs(entrant(mirror)))
		op = weft_op_create(weft_mirror_channel(mirror, mirror->home), head);
	if (op)
		weft_op_take_buffer(op, weft_op_bytes(op), probe);
	else
		end_entry(mirror, "there was no memory to rebuild it");
}

static bool find_entrant(struct weft_mirror *mirror)
{
	bool is_found = false;

	weft_mirror_lock(mirror);
	for (unsigned slot = 0; slot < mirror->slot_count && !is_found; slot++) {
		const struct weft_member *member = &mirror->members[slot];

		is_found = weft_member_phase(member) == WEFT_PHASE_OUT && member->is_seated &&
			   !member->has_left &&
			   (member->is_expected ||
			    (!mirror->is_move && weft_mirror_is_due(mirror, member->retry_at_ns)));
		mirror->entry = (struct weft_entry){ slot, member->term };
	}
	weft_mirror_unlock(mirror);
	return is_found;
}

void weft_entry_advance(struct weft_mirror *mirror, bool may_begin)
{
	note_departures(mirror);
	if (mirror->entry.generation) {
		check_record(mirror);
	} else if (!mirror->has_chore && may_begin && mirror->has_started && find_entrant(mirror)) {
		mirror->has_chore = true;
		weft_mirror_fence(mirror, mirror->entry.slot, checked_for_strays);
	}
}
