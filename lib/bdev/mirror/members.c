#include "bdev/mirror/engine.h"
#include "util/log.h"

#define FIRST_RETRY_NS (5 * WEFT_NS_PER_SEC)
#define LAST_RETRY_NS (640 * WEFT_NS_PER_SEC)
#define FORGIVEN_AFTER_NS (2 * LAST_RETRY_NS)

unsigned weft_members_count(const struct weft_mirror *mirror, enum weft_phase least)
{
	unsigned count = 0;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++)
		count += weft_member_phase(&mirror->members[slot]) >= least;
	return count;
}

bool weft_mirror_is_closed(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);

	bool is_closed = mirror->is_closed;

	weft_mirror_unlock(mirror);
	return is_closed;
}

void weft_member_begin_tenure(struct weft_member *member, enum weft_phase phase)
{
	member->is_promoting = member->is_stuck = false;
	member->term = member->term - weft_member_phase(member) + WEFT_TERM_TENURE + phase;
}

weft_term weft_member_advance(struct weft_member *member, enum weft_phase phase)
{
	member->term = member->term - weft_member_phase(member) + phase;
	return member->term;
}

uint64_t weft_mirror_want_record(struct weft_mirror *mirror, bool is_urgent)
{
	mirror->generation++;
	if (is_urgent) {
		mirror->urgent_generation = mirror->generation;
		mirror->is_recorded = false;
	}
	weft_mirror_nudge(mirror);
	return mirror->generation;
}

void weft_member_lose_all(struct weft_mirror *mirror, struct weft_member *member)
{
	/* No bit may be cleared while the record says that the bitmap tells what it lacks. */
	if (member->copied_regions)
		weft_mirror_want_record(mirror, true);
	member->copied_regions = 0;
}

static bool can_do_without(const struct weft_mirror *mirror, unsigned slot)
{
	if (weft_member_phase(&mirror->members[slot]) != WEFT_PHASE_IN_SYNC)
		return true;
	if (mirror->is_move)
		return slot != 0 && !mirror->is_bound;
	return weft_members_count(mirror, WEFT_PHASE_IN_SYNC) > 1;
}

/* A base that fails in service may hold up hosts each time, so it is tried ever more rarely. */
static void plan_retry(struct weft_member *member, bool was_in_service)
{
	uint64_t now_ns = weft_clock_ns();

	if (was_in_service) {
		bool is_forgiven =
			!member->retry_delay_ns || now_ns - member->put_out_at_ns > FORGIVEN_AFTER_NS;

		member->retry_delay_ns =
			is_forgiven ? FIRST_RETRY_NS : WEFT_MIN(2 * member->retry_delay_ns, LAST_RETRY_NS);
		member->put_out_at_ns = now_ns;
	}
	member->retry_at_ns = now_ns + (was_in_service ? member->retry_delay_ns : FIRST_RETRY_NS);
}

bool weft_member_put_out_locked(struct weft_mirror *mirror, unsigned slot, weft_term term, const char *fault)
{
	struct weft_member *member = &mirror->members[slot];
	enum weft_phase phase = weft_member_phase(member);

	if (!weft_member_holds(member, term) || phase == WEFT_PHASE_EMPTY)
		return true;
	if (!can_do_without(mirror, slot))
		return false;
	/* First, so that a write which passes it over cannot fail to see that. */
	if (phase >= WEFT_PHASE_JOINING)
		weft_mirror_want_record(mirror, true);
	weft_member_begin_tenure(member, WEFT_PHASE_OUT);
	if (phase == WEFT_PHASE_IN_SYNC)
		member->copied_regions = UINT32_MAX;
	if (phase >= WEFT_PHASE_REBUILDING) {
		member->has_left = true;
		member->left_in_sync = phase == WEFT_PHASE_IN_SYNC;
		member->left_at = mirror->sequence;
	}
	if (phase >= WEFT_PHASE_JOINING || member->is_expected) {
		member->times_put_out++;
		member->fault = fault;
		if (!mirror->is_move)
			weft_log(WEFT_LOG_WARNING,
				 "mirror %s: base %s is put out, because %s; %u of %u are in sync",
				 mirror->name, member->name, fault,
				 weft_members_count(mirror, WEFT_PHASE_IN_SYNC), mirror->slot_count);
		weft_mirror_report(mirror);
	}
	member->is_expected = false;
	mirror->wanted_blocks = 0;
	plan_retry(member, phase >= WEFT_PHASE_JOINING);
	weft_mirror_nudge(mirror);
	return true;
}

bool weft_member_put_out(struct weft_mirror *mirror, unsigned slot, weft_term term, const char *fault)
{
	weft_mirror_lock(mirror);

	bool is_out = weft_member_put_out_locked(mirror, slot, term, fault);

	weft_mirror_unlock(mirror);
	return is_out;
}

static enum weft_member_state state_of(const struct weft_member *member)
{
	if (weft_member_phase(member) == WEFT_PHASE_EMPTY)
		return WEFT_MEMBER_NONE;
	return weft_member_phase(member) == WEFT_PHASE_IN_SYNC || member->is_promoting ? WEFT_MEMBER_IN_SYNC
										       : WEFT_MEMBER_BEHIND;
}

void weft_mirror_describe(const struct weft_mirror *mirror, struct weft_raid_record *record)
{
	memset(record, 0, sizeof(*record));
	memcpy(record->name, mirror->name, strnlen(mirror->name, WEFT_RAID_NAME_MAX));
	record->uuid = mirror->uuid;
	record->level = WEFT_RAID_1;
	record->block_size = 1U << mirror->block_shift;
	record->num_blocks = mirror->num_blocks;
	record->sequence = mirror->sequence;
	record->has_bitmap = true;
	record->region_shift = mirror->regions.shift + mirror->block_shift;
	record->slot_count = mirror->slot_count;
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_member *member = &mirror->members[slot];

		record->members[slot] = (struct weft_raid_member){ .state = state_of(member),
								   .data_offset = member->data_offset,
								   .data_size = record->num_blocks };
		if (record->members[slot].state == WEFT_MEMBER_NONE)
			continue;
		record->members[slot].uuid = member->uuid;
		record->members[slot].known_sequence = member->known_sequence;
		record->members[slot].left_at = member->left_at;
		record->members[slot].copied_regions = member->copied_regions;
	}
}
