/* What admin context sees of a mirror, and its switch for scrubs. */
#include <errno.h>

#include "bdev/mirror/engine.h"
#include "util/log.h"

/* Under the mutex, as are the next two. */
static enum weft_mirror_role role_of(const struct weft_mirror *mirror, unsigned slot)
{
	const struct weft_member *member = &mirror->members[slot];
	enum weft_phase phase = weft_member_phase(member);

	if (phase == WEFT_PHASE_EMPTY)
		return WEFT_MIRROR_EMPTY;
	if (phase == WEFT_PHASE_IN_SYNC)
		return WEFT_MIRROR_IN_SYNC;
	if (!weft_stacked_base(mirror->stacked, slot))
		return WEFT_MIRROR_ABSENT;
	return phase == WEFT_PHASE_REBUILDING || member->is_expected ? WEFT_MIRROR_REBUILDING
								     : WEFT_MIRROR_FAILED;
}

static void report_progress(struct weft_mirror_report *report, enum weft_mirror_job job,
			    const struct weft_mirror_progress *progress, uint64_t num_blocks)
{
	uint64_t blocks = progress ? weft_counter_get(&progress->blocks) : 0;
	uint64_t rate = blocks ? weft_counter_get(&progress->blocks_per_sec) : 0;

	report->job = job;
	report->job_blocks = blocks ?: num_blocks;
	report->job_blocks_done = blocks ? WEFT_MIN(weft_counter_get(&progress->blocks_done), blocks) : 0;
	if (rate && !report->is_stuck)
		report->seconds_left = (int64_t)((blocks - report->job_blocks_done + rate - 1) / rate);
}

static void report_job(const struct weft_mirror *mirror, struct weft_mirror_report *report)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		const struct weft_member *member = &mirror->members[slot];

		if (role_of(mirror, slot) != WEFT_MIRROR_REBUILDING)
			continue;
		report->job_slot = slot;
		report->is_stuck = member->is_stuck;
		report->stuck_lba = member->stuck_lba;
		report_progress(report, WEFT_MIRROR_REBUILD,
				weft_member_phase(member) == WEFT_PHASE_REBUILDING ? &member->pass.progress
										   : NULL,
				mirror->num_blocks);
		return;
	}
	if (mirror->regions.doubts && weft_members_count(mirror, WEFT_PHASE_IN_SYNC) > 1)
		report_progress(report, WEFT_MIRROR_RESYNC, &mirror->copier.resync.progress,
				mirror->num_blocks);
	else if (mirror->scrub.is_running)
		report_progress(report, WEFT_MIRROR_SCRUB,
				mirror->copier.scrub_number == mirror->scrub.number
					? &mirror->copier.scrub.progress
					: NULL,
				mirror->num_blocks);
}

struct weft_mirror_slot weft_mirror_get_slot(struct weft_mirror *mirror, unsigned slot)
{
	const struct weft_member *member = &mirror->members[slot];

	weft_mirror_lock(mirror);

	struct weft_mirror_slot seen = { .role = role_of(mirror, slot) };

	if (seen.role != WEFT_MIRROR_EMPTY)
		seen = (struct weft_mirror_slot){
			.role = seen.role,
			.base = seen.role == WEFT_MIRROR_ABSENT ? NULL
								: weft_stacked_base(mirror->stacked, slot),
			.uuid = member->uuid,
			.data_offset = member->data_offset,
			.fault = member->fault,
			.times_put_out = member->times_put_out,
			.read_errors = member->read_errors,
		};
	weft_mirror_unlock(mirror);
	return seen;
}

struct weft_mirror_report weft_mirror_get_report(struct weft_mirror *mirror)
{
	uint64_t dirty_blocks = weft_counter_get(&mirror->dirty_regions) << mirror->regions.shift;

	weft_mirror_lock(mirror);

	struct weft_mirror_report report = {
		.slot_count = mirror->slot_count,
		.has_superblock = weft_mirror_has_superblock(mirror),
		.dirty_bytes = WEFT_MIN(dirty_blocks, mirror->num_blocks) << mirror->block_shift,
		.seconds_left = -1,
		.copied_bytes = weft_counter_get(&mirror->copied_bytes),
		.repaired_blocks = mirror->repaired_blocks,
		.has_scrubbed = mirror->scrub.number,
		.scrub_is_complete = mirror->scrub.is_complete,
		.differing_blocks = mirror->scrub.differing_blocks,
		.unreadable_blocks = mirror->scrub.unreadable_blocks,
	};

	report_job(mirror, &report);
	weft_mirror_unlock(mirror);
	return report;
}

void weft_mirror_get_record(struct weft_mirror *mirror, struct weft_raid_record *record)
{
	weft_mirror_lock(mirror);
	weft_mirror_describe(mirror, record);
	weft_mirror_unlock(mirror);
}

int weft_mirror_start_scrub(struct weft_mirror *mirror, bool repairs, struct weft_error *error)
{
	int status = 0;

	weft_mirror_lock(mirror);
	if (mirror->scrub.is_running) {
		status = weft_fail(error, -EBUSY, "mirror %s is being scrubbed already", mirror->name);
	} else if (weft_members_count(mirror, WEFT_PHASE_IN_SYNC) < 2) {
		status = weft_fail(error, -EINVAL,
				   "mirror %s has only one base in sync, so there is nothing to compare",
				   mirror->name);
	} else {
		mirror->scrub = (struct weft_scrub){ mirror->scrub.number + 1, .is_running = true,
						     .repairs = repairs };
		weft_mirror_nudge(mirror);
	}
	weft_mirror_unlock(mirror);
	return status;
}

bool weft_mirror_stop_scrub(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);

	bool was_running = mirror->scrub.is_running;

	mirror->scrub.is_running = false;
	weft_mirror_unlock(mirror);
	return was_running;
}
