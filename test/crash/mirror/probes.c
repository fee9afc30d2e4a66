/* The only file that looks inside the engine, or between it and the layers below. */
#include <errno.h>

#include "bdev/bounce.h"
#include "bdev/mirror/life.h"
#include "story.h"

static long bounces;

/* The engine's own choice depends on how many mirrors the process has had. */
SIM_WRAP(void, weft_mirror_home_init, struct weft_mirror *mirror)
{
	__real_weft_mirror_home_init(mirror);
	mirror->home = weft_reactor_at(sim_below(weft_reactor_count()));
}

SIM_WRAP(struct weft_region *, weft_region_create, size_t size_bytes, int numa_node, unsigned flags,
	 struct weft_error *error)
{
	if (!sim_self && sim_one_in(sim.refusals.odds)) {
		SIM_EVENT("buffers refused", "%zu bytes", size_bytes);
		weft_fail(error, -ENOMEM, "no memory");
		return NULL;
	}
	/* Clearing and poisoning whole slabs would take most of a story's time. */
	if (size_bytes >= WEFT_BOUNCE_BYTES_MAX)
		flags &= ~(unsigned)WEFT_REGION_POPULATE;
	return __real_weft_region_create(size_bytes, numa_node, flags, error);
}

SIM_WRAP(struct weft_bounce *, weft_bounce_try, struct weft_reactor *reactor, size_t bytes)
{
	struct weft_bounce *bounce = __real_weft_bounce_try(reactor, bytes);

	bounces += bounce != NULL;
	return bounce;
}

SIM_WRAP(void, weft_bounce_wait, struct weft_reactor *reactor, size_t bytes, struct weft_bounce_wait *wait,
	 void (*granted)(struct weft_bounce_wait *wait, struct weft_bounce *bounce))
{
	bounces++;
	__real_weft_bounce_wait(reactor, bytes, wait, granted);
}

SIM_WRAP(void, weft_bounce_put, struct weft_bounce *bounce)
{
	bounces--;
	__real_weft_bounce_put(bounce);
}

void crash_check_bounces(void)
{
	SIM_REQUIRE(!bounces, "%ld of the mirror's buffers were never given back", bounces);
}

void crash_count_circumstances(void)
{
	struct weft_mirror_report report = weft_mirror_get_report(story.mirror);

	if (report.job == WEFT_MIRROR_REBUILD)
		SIM_EVENT("crash in a rebuild", "of slot %u", report.job_slot);
	else if (report.job == WEFT_MIRROR_RESYNC)
		SIM_EVENT("crash in a resync", "now");
	else if (report.job == WEFT_MIRROR_SCRUB)
		SIM_EVENT("crash in a scrub", "now");
	if (report.dirty_bytes && report.dirty_bytes < story.data_bytes / 2)
		SIM_EVENT("crash with most regions clean", "now");
}

struct weft_mirror *crash_find_paused_mirror(void)
{
	struct weft_mirror *mirror = weft_mirror_next(NULL);

	return mirror && mirror->is_paused && !mirror->is_bound ? mirror : NULL;
}

/* From the first of these members up to the second. */
#define WIPE(object, first, end)                                                                             \
	memset((void *)&(object)->first, 0, (size_t)((char *)&(object)->end - (char *)&(object)->first))

void crash_make_again(struct weft_mirror *mirror, struct weft_note description)
{
	struct weft_error error;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		struct weft_member *member = &mirror->members[slot];

		weft_missed_free(member->missed);
		free(member->needs);
		*member = (struct weft_member){ .data_offset = member->data_offset };
	}
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		weft_trail_free(&weft_mirror_channel(mirror, weft_reactor_at(i))->trail);
	memset((void *)mirror->regions.states, 0, weft_mirror_region_count(mirror));
	mirror->regions.doubts = 0;
	mirror->is_recorded = false;
	WIPE(mirror, flush_number, mutex);
	WIPE(mirror, sequence, is_paused);
	WIPE(mirror, scrub, alarm);
	WIPE(mirror, cleaner, closing);
	WIPE(&mirror->scribe, is_busy, buffer);
	WIPE(&mirror->scribe, writes_record, work_queue);
	SIM_REQUIRE(weft_mirror_inherit_maps(mirror, description, &error) == 0, "%s", error.text);
}
