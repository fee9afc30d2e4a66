/*
 * A mirror's state in a handover. It is at rest then: it has no operation, no chore and no cycle, so no
 * member is joining, and no bit is on its way to or from the bitmap.
 */
#include <errno.h>
#include <stdio.h>

#include "bdev/cache_loss.h"
#include "bdev/layer.h"
#include "bdev/mirror/life.h"

enum {
	STATES_AT_REST = WEFT_REGION_MARKED | WEFT_REGION_TOUCHED | WEFT_REGION_DOUBT | WEFT_REGION_CHECKING |
			 WEFT_REGION_EMPTY,
};

#define OF_PASS(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_mirror_pass, member)
#define OF_MEMBER(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_member, member)
#define OF_MIRROR(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct weft_mirror, member)

static const struct weft_note_member pass_fields[] = {
	OF_PASS(NUMBER, "next_region", next_region),
	OF_PASS(FLAG, "has_left_some", has_left_some),
	OF_PASS(NUMBER, "resumes_at_ns", resumes_at_ns),
	OF_PASS(NUMBER, "blocks", progress.blocks),
	OF_PASS(NUMBER, "blocks_done", progress.blocks_done),
	OF_PASS(NUMBER, "blocks_per_sec", progress.blocks_per_sec),
	OF_PASS(NUMBER, "sampled_at_ns", progress.sampled_at_ns),
	OF_PASS(NUMBER, "sampled_blocks", progress.sampled_done),
	{ 0 },
};

static const struct weft_note_member member_fields[] = {
	OF_MEMBER(BYTES, "uuid", uuid),
	OF_MEMBER(TEXT, "name", name),
	OF_MEMBER(NUMBER, "known_sequence", known_sequence),
	OF_MEMBER(NUMBER, "left_at", left_at),
	OF_MEMBER(NUMBER, "copied_regions", copied_regions),
	OF_MEMBER(NUMBER, "next_copy", next_copy),
	OF_MEMBER(FLAG, "is_seated", is_seated),
	OF_MEMBER(FLAG, "is_expected", is_expected),
	OF_MEMBER(FLAG, "is_promoting", is_promoting),
	OF_MEMBER(FLAG, "has_left", has_left),
	OF_MEMBER(FLAG, "left_in_sync", left_in_sync),
	OF_MEMBER(FLAG, "is_followed", is_followed),
	OF_MEMBER(FLAG, "has_cache", has_cache),
	OF_MEMBER(FLAG, "has_lost_track", has_lost_track),
	OF_MEMBER(NUMBER, "flushed_number", flushed_number),
	OF_MEMBER(NUMBER, "needed_number", needed_number),
	OF_MEMBER(NUMBER, "reach", reach),
	OF_MEMBER(NUMBER, "places_left", places_left),
	OF_MEMBER(FLAG, "is_stuck", is_stuck),
	OF_MEMBER(NUMBER, "stuck_lba", stuck_lba),
	OF_MEMBER(NUMBER, "read_errors", read_errors),
	OF_MEMBER(NUMBER, "times_put_out", times_put_out),
	OF_MEMBER(NUMBER, "put_out_at_ns", put_out_at_ns),
	OF_MEMBER(NUMBER, "retry_delay_ns", retry_delay_ns),
	OF_MEMBER(NUMBER, "retry_at_ns", retry_at_ns),
	{ 0 },
};

static const struct weft_note_member mirror_fields[] = {
	OF_MIRROR(NUMBER, "sequence", sequence),
	OF_MIRROR(FLAG, "is_recorded", is_recorded),
	OF_MIRROR(FLAG, "wants_repeat", wants_repeat),
	OF_MIRROR(NUMBER, "ledger_copy", scribe.ledger_copy),
	OF_MIRROR(NUMBER, "flush_number", flush_number),
	OF_MIRROR(FLAG, "wants_flush", wants_flush),
	OF_MIRROR(BYTES, "witnesses", witnesses), /* of 8 bytes each */
	OF_MIRROR(NUMBER, "copied_bytes", copied_bytes),
	OF_MIRROR(NUMBER, "repaired_blocks", repaired_blocks),
	OF_MIRROR(NUMBER, "scrub_number", scrub.number),
	OF_MIRROR(FLAG, "scrub_is_running", scrub.is_running),
	OF_MIRROR(FLAG, "scrub_repairs", scrub.repairs),
	OF_MIRROR(FLAG, "scrub_is_complete", scrub.is_complete),
	OF_MIRROR(NUMBER, "differing_blocks", scrub.differing_blocks),
	OF_MIRROR(NUMBER, "unreadable_blocks", scrub.unreadable_blocks),
	OF_MIRROR(NUMBER, "begun_scrub_number", copier.scrub_number),
	OF_MIRROR(NUMBER, "rests_until_ns", copier.rests_until_ns),
	OF_MIRROR(NUMBER, "checkpoint_at_ns", copier.checkpoint_at_ns),
	{ 0 },
};

static const char *const phase_names[] = {
	[WEFT_PHASE_EMPTY] = "empty",     [WEFT_PHASE_OUT] = "out",
	[WEFT_PHASE_JOINING] = "joining", [WEFT_PHASE_REBUILDING] = "rebuilding",
	[WEFT_PHASE_IN_SYNC] = "in_sync",
};

/* ---- The description ---- */

/* What a mirror took from the bases that it started with, and has kept whichever it has now. */
static const struct weft_note_member promises[] = {
	WEFT_NOTE_MEMBER(NUMBER, "physical_block_size", struct weft_bdev_info, physical_block_size),
	WEFT_NOTE_MEMBER(NUMBER, "optimal_io_boundary", struct weft_bdev_info, optimal_io_boundary),
	WEFT_NOTE_MEMBER(NUMBER, "advised_unmap_blocks", struct weft_bdev_info, advised_unmap_blocks),
	WEFT_NOTE_MEMBER(NUMBER, "depth", struct weft_bdev_info, depth),
	WEFT_NOTE_MEMBER(FLAG, "unmap_reads_zeroes", struct weft_bdev_info, unmap_reads_zeroes),
	{ 0 },
};

void weft_mirror_put_description(struct weft_parcel *out, struct weft_mirror *mirror)
{
	weft_note_put_members(out, promises, &mirror->stacked->bdev->info);
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		struct weft_missed *missed = mirror->members[slot].missed;

		if (!missed)
			continue;
		weft_note_begin(out, "missed");
		weft_note_put_number(out, "slot", slot);
		weft_missed_describe(out, missed);
		weft_note_end(out);
	}
}

void weft_mirror_inherit_promises(struct weft_bdev_info *info, struct weft_note description)
{
	weft_note_get_members(description, promises, info);
}

int weft_mirror_inherit_maps(struct weft_mirror *mirror, struct weft_note description,
			     struct weft_error *error)
{
	weft_note_for_each(note, description, "missed") {
		if (!weft_missed_unpack(
			    &mirror->members[weft_note_number(note, "slot", mirror->slot_count - 1)].missed,
			    note))
			return weft_fail(
				error, -EPROTO,
				"the map of what a base has missed is damaged, or there is no memory for it");
	}
	return 0;
}

/* ---- Packing ---- */

static void pack_pass(struct weft_parcel *out, const char *name, const struct weft_mirror_pass *pass)
{
	weft_note_begin(out, name);
	weft_note_put_members(out, pass_fields, pass);
	weft_note_end(out);
}

static void pack_member(struct weft_parcel *out, const struct weft_mirror *mirror, unsigned slot)
{
	const struct weft_member *member = &mirror->members[slot];
	const struct weft_bdev *base = weft_stacked_base(mirror->stacked, slot);

	weft_note_begin(out, "member");
	weft_note_put_members(out, member_fields, member);
	weft_note_put_text(out, "phase", phase_names[weft_member_phase(member)]);
	weft_note_put_text(out, "base", base ? base->info.name : NULL);
	weft_note_put_text(out, "fault", member->fault);
	weft_note_put_number(out, "may_have_lost_cache",
			     base && member->last_cache_loss != weft_bdev_last_cache_loss(base));
	weft_note_put_bytes(out, "needs", member->needs, weft_mirror_region_count(mirror));
	pack_pass(out, "rebuild", &member->pass);
	if (member->missed) {
		weft_note_begin(out, "missed");
		weft_missed_pack(out, member->missed);
		weft_note_end(out);
	}
	weft_note_end(out);
}

static void pack_copier(struct weft_parcel *out, const struct weft_mirror *mirror)
{
	const struct weft_copier *copier = &mirror->copier;

	weft_note_begin(out, "copier");
	weft_note_put_number(out, "job", copier->job);
	weft_note_put_number(out, "slot", copier->slot);
	weft_note_put_number(out, "has_member",
			     weft_member_holds(&mirror->members[copier->slot], copier->term));
	weft_note_put_number(out, "region", copier->region);
	weft_note_put_number(out, "blocks", copier->region_range.blocks);
	weft_note_put_number(out, "blocks_left", copier->left.blocks);
	weft_note_put_number(out, "segment_end", copier->segment_end);
	weft_note_put_number(out, "need", copier->need);
	pack_pass(out, "resync", &copier->resync);
	pack_pass(out, "scrub", &copier->scrub);
	weft_note_end(out);
}

void weft_mirror_pack(struct weft_parcel *out, struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);
	weft_note_put_members(out, mirror_fields, mirror);
	weft_note_put_number(out, "blocks", mirror->num_blocks);
	weft_note_put_number(out, "region_shift", mirror->regions.shift + mirror->block_shift);
	weft_note_put_number(out, "wants_record", mirror->recorded_generation < mirror->generation);
	pack_copier(out, mirror);
	weft_note_put_bytes(out, "regions", (const void *)mirror->regions.states,
			    weft_mirror_region_count(mirror));
	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		pack_member(out, mirror, slot);
	weft_trails_pack(out, mirror);
	weft_mirror_unlock(mirror);
}

/* ---- Unpacking. Each step is false if its fields cannot be right. ---- */

static bool unpack_pass(struct weft_mirror *mirror, struct weft_mirror_pass *pass, struct weft_note note)
{
	weft_note_get_members(note, pass_fields, pass);
	return pass->next_region <= weft_mirror_region_count(mirror);
}

static bool unpack_regions(struct weft_mirror *mirror, struct weft_note state)
{
	size_t count;
	const uint8_t *states = weft_note_bytes(state, "regions", &count);
	unsigned dirty = 0, doubts = 0;

	if (count != weft_mirror_region_count(mirror))
		return false;
	for (size_t index = 0; index < count; index++) {
		if (states[index] & ~STATES_AT_REST)
			return false;
		dirty += (states[index] & WEFT_REGION_DIRTY) != 0;
		doubts += (states[index] & WEFT_REGION_DOUBT) != 0;
	}
	memcpy((void *)mirror->regions.states, states, count);
	weft_counter_set(&mirror->dirty_regions, dirty);
	mirror->regions.doubts = doubts;
	return true;
}

static bool can_meet(const struct weft_member *member, enum weft_need need, struct weft_range range)
{
	return need != WEFT_NEED_MISSED || (member->missed && weft_missed_covers(member->missed, range));
}

static bool unpack_needs(struct weft_mirror *mirror, struct weft_member *member, struct weft_note note)
{
	bool is_rebuilding = weft_member_phase(member) == WEFT_PHASE_REBUILDING;
	size_t count;
	const uint8_t *needs = weft_note_bytes(note, "needs", &count);

	if (!needs)
		return !is_rebuilding && !member->is_followed;
	member->needs = calloc(WEFT_RAID_REGIONS_MAX, sizeof(*member->needs));
	if (!member->needs || count != weft_mirror_region_count(mirror))
		return false;
	memcpy(member->needs, needs, count);
	for (uint32_t index = 0; index < count && is_rebuilding; index++) {
		if (needs[index] && !can_meet(member, needs[index],
					      weft_region_range(&mirror->regions, index, mirror->num_blocks)))
			return false;
	}
	return true;
}

static bool unpack_member(struct weft_mirror *mirror, unsigned slot, struct weft_note note)
{
	struct weft_member *member = &mirror->members[slot];
	const struct weft_bdev *base = weft_stacked_base(mirror->stacked, slot);
	enum weft_phase phase = WEFT_PHASE_EMPTY;

	while (strcmp(phase_names[phase], weft_note_text(note, "phase")) != 0) {
		if (phase++ == WEFT_PHASE_IN_SYNC)
			return false;
	}
	weft_member_begin_tenure(member, phase);
	member->copies_in = member->term;
	weft_note_get_members(note, member_fields, member);
	snprintf(member->inherited_fault, sizeof(member->inherited_fault), "%s",
		 weft_note_text(note, "fault"));
	member->fault = member->inherited_fault[0] ? member->inherited_fault : NULL;
	if (base)
		member->last_cache_loss = weft_note_number(note, "may_have_lost_cache", 1)
						  ? UINT64_MAX
						  : weft_bdev_last_cache_loss(base);
	return phase != WEFT_PHASE_JOINING && (base || (phase <= WEFT_PHASE_OUT && !member->is_seated)) &&
	       member->next_copy < WEFT_RAID_RECORD_COPIES &&
	       member->places_left <= 2 * WEFT_MIRROR_WITNESSES &&
	       unpack_pass(mirror, &member->pass, weft_note_child(note, "rebuild")) &&
	       weft_missed_unpack(&member->missed, weft_note_child(note, "missed")) &&
	       (member->missed || !member->is_followed) && unpack_needs(mirror, member, note);
}

static bool unpack_members(struct weft_mirror *mirror, struct weft_note state)
{
	unsigned slot = 0;

	weft_note_for_each(note, state, "member") {
		if (slot == mirror->slot_count || !unpack_member(mirror, slot++, note))
			return false;
	}
	return slot == mirror->slot_count && weft_members_count(mirror, WEFT_PHASE_IN_SYNC) &&
	       (!mirror->is_move || weft_member_phase(&mirror->members[0]) == WEFT_PHASE_IN_SYNC);
}

static bool unpack_copier(struct weft_mirror *mirror, struct weft_note note)
{
	struct weft_copier *copier = &mirror->copier;

	copier->job = (enum weft_mirror_job)weft_note_number(note, "job", WEFT_MIRROR_SCRUB);
	copier->slot = (unsigned)weft_note_number(note, "slot", mirror->slot_count - 1);
	copier->region = (uint32_t)weft_note_number(note, "region", weft_mirror_region_count(mirror) - 1);
	copier->need = (enum weft_need)weft_note_number(note, "need", WEFT_NEED_ALL);
	copier->scrub_repairs = mirror->scrub.repairs;

	const struct weft_member *member = &mirror->members[copier->slot];
	struct weft_range range = weft_region_range(&mirror->regions, copier->region, mirror->num_blocks);

	/* The mirror may have grown since it came to the region. */
	range.blocks = weft_note_number(note, "blocks", range.blocks);
	copier->region_range = range;
	copier->left.blocks = weft_note_number(note, "blocks_left", range.blocks);
	copier->left.lba = range.lba + range.blocks - copier->left.blocks;
	copier->segment_end =
		WEFT_MIN(weft_note_number(note, "segment_end", UINT64_MAX), range.lba + range.blocks);
	if (weft_note_number(note, "has_member", 1)) {
		if (weft_member_phase(member) < WEFT_PHASE_REBUILDING || !member->needs)
			return false;
		copier->term = member->term;
	}
	/* A job that was no longer wanted has not been put away. */
	if (!copier->left.blocks || (copier->job == WEFT_MIRROR_REBUILD && !copier->term))
		copier->job = WEFT_MIRROR_IDLE;
	return (copier->job == WEFT_MIRROR_IDLE || can_meet(member, copier->need, range)) &&
	       unpack_pass(mirror, &copier->resync, weft_note_child(note, "resync")) &&
	       unpack_pass(mirror, &copier->scrub, weft_note_child(note, "scrub"));
}

static bool unpack_own(struct weft_mirror *mirror, struct weft_note state)
{
	weft_note_get_members(state, mirror_fields, mirror);
	mirror->recorded_blocks = mirror->num_blocks;
	mirror->generation = mirror->recorded_generation = 1;
	if (weft_note_number(state, "wants_record", 1) || !mirror->is_recorded)
		weft_mirror_want_record(mirror, !mirror->is_recorded);
	/* The record that hosts wait for may have owed one. */
	mirror->flush_generation = mirror->is_recorded || mirror->is_move ? 0 : mirror->generation;
	for (unsigned i = 0; i < WEFT_MIRROR_WITNESSES; i++) {
		if (mirror->witnesses[i] >= mirror->num_blocks)
			return false;
	}
	return mirror->scribe.ledger_copy < WEFT_RAID_RECORD_COPIES &&
	       weft_note_number(state, "region_shift", WEFT_RAID_REGION_SHIFT_MAX) ==
		       mirror->regions.shift + mirror->block_shift;
}

static bool has_same_bases(const struct weft_mirror *mirror, struct weft_note state)
{
	struct weft_note note = weft_note_child(state, "member");

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_bdev *base = weft_stacked_base(mirror->stacked, slot);

		if (!weft_note_exists(note) ||
		    strcmp(weft_note_text(note, "base"), base ? base->info.name : "") != 0)
			return false;
		note = weft_note_next(state, "member", note);
	}
	return true;
}

int weft_mirror_unpack(struct weft_mirror *mirror, struct weft_note state, struct weft_error *error)
{
	if (weft_note_number(state, "blocks", UINT64_MAX) != mirror->num_blocks ||
	    !has_same_bases(mirror, state))
		return weft_fail(error, -ESTALE,
				 "mirror \"%s\" has grown or lost a base meanwhile: try again", mirror->name);
	weft_mirror_lock(mirror);

	bool is_sound = unpack_own(mirror, state) && unpack_regions(mirror, state) &&
			unpack_members(mirror, state) &&
			unpack_copier(mirror, weft_note_child(state, "copier"));

	if (is_sound)
		weft_trails_unpack(mirror, state);
	weft_mirror_unlock(mirror);
	return is_sound ? 0
			: weft_fail(error, -EPROTO,
				    "the state of mirror \"%s\" is damaged, or there is no memory for it",
				    mirror->name);
}
