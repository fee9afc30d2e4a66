/* The owner's part while the mirror serves: control threads that give it bases, take them away and scrub. */
#include <errno.h>

#include "story.h"

static struct sim_fiber fibers[CRASH_OPERATORS_MAX];

static unsigned count_role(enum weft_mirror_role role)
{
	unsigned count = 0;

	for (unsigned i = 0; i < story.slot_count; i++)
		count += weft_mirror_get_slot(story.mirror, i).role == role;
	return count;
}

static bool keeps_promises(const struct crash_base *base)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(story.bdev);
	const struct crash_disk *disk = &base->disk;

	return !info->unmap_reads_zeroes || (disk->has_unmap && disk->unmap_reads_zeroes);
}

static bool may_refuse(const struct crash_base *base, bool fits, uint64_t began_ns, int status)
{
	switch (status) {
	case -EINVAL:
		return !fits;
	case -ENOSPC:
		return base->role == WEFT_MIRROR_EMPTY;
	default:
		return crash_any_trouble(began_ns);
	}
}

void crash_add(struct crash_base *base, enum weft_standing standing)
{
	bool fits = keeps_promises(base) && base->disk.size_bytes == story.offset_bytes + story.data_bytes;
	uint64_t began_ns = sim.now_ns;
	struct weft_error error;

	SIM_TRACE("%s is added, with standing %u", base->name, standing);
	crash_tempt_fate(100);
	if (standing == WEFT_STANDING_STRANGER && !count_role(WEFT_MIRROR_EMPTY) &&
	    count_role(WEFT_MIRROR_ABSENT) + count_role(WEFT_MIRROR_FAILED))
		SIM_EVENT("base offered in place of another", "%s", base->name);

	int status = weft_mirror_add(story.mirror, base->disk.bdev, standing == WEFT_STANDING_INTACT, &error);

	if (!story.mirror)
		return;
	crash_watch();
	SIM_TRACE("adding %s ends: %s", base->name, status ? error.text : "done");
	SIM_REQUIRE(!status || may_refuse(base, fits, began_ns, status), "%s is not added: %s", base->name,
		    error.text);
	if (!status && standing == WEFT_STANDING_INTACT)
		SIM_EVENT("base returns intact", "%s", base->name);
	else if (!status && standing == WEFT_STANDING_OUTDATED)
		SIM_EVENT("base returns outdated", "%s", base->name);
}

void crash_give(struct crash_base *base)
{
	struct weft_raid_record own, array;
	struct weft_mirror_candidate candidate;

	if (!crash_is_plugged(base) || weft_bdev_is_open(base->disk.bdev) ||
	    !crash_read_record(base, &own, &candidate) || !story.mirror)
		return;
	weft_mirror_get_record(story.mirror, &array);
	if (story.has_ledger && candidate.record)
		candidate.record = &array;

	enum weft_standing standing = weft_mirror_standing(&array, &candidate);

	SIM_REQUIRE(standing != WEFT_STANDING_DIVERGED || base->is_rival, "%s is said to have diverged",
		    base->name);
	if (standing != WEFT_STANDING_STRANGER || story.is_calm || sim_one_in(3))
		crash_add(base, standing);
}

static void take_away(struct crash_base *base)
{
	struct weft_raid_record record;
	uint64_t began_ns = sim.now_ns;
	struct weft_error error;

	weft_mirror_get_record(story.mirror, &record);

	int slot = weft_raid_record_find(&record, &base->disk.uuid);

	if (slot < 0)
		return;
	SIM_TRACE("%s is taken away", base->name);
	crash_tempt_fate(100);

	int status = weft_mirror_remove(story.mirror, (unsigned)slot, &error);

	if (!story.mirror)
		return;
	crash_watch();
	if (status == -EBUSY) {
		SIM_EVENT("last base not removed", "%s", base->name);
	} else if (status) {
		SIM_REQUIRE(crash_any_trouble(began_ns), "%s is not removed: %s", base->name, error.text);
	} else {
		SIM_EVENT("base removed", "%s", base->name);
		SIM_REQUIRE(base->role == WEFT_MIRROR_EMPTY, "%s is still in its slot", base->name);
		base->is_needed = false;
	}
}

static void look_after(struct crash_base *base)
{
	if (base->is_busy)
		return;
	base->is_busy = true;
	crash_plug(base, true);
	if (base->role == WEFT_MIRROR_FAILED && crash_is_plugged(base) && sim_one_in(4))
		crash_add(base, WEFT_STANDING_INTACT);
	else if (base->role != WEFT_MIRROR_EMPTY && sim_one_in(30))
		take_away(base);
	else
		crash_give(base);
	base->is_busy = false;
}

static void grow(void)
{
	uint32_t left = (uint32_t)((story.most_data_bytes - story.data_bytes) / story.sector_bytes);

	if (!left)
		return;
	story.data_bytes += (uint64_t)sim_between(1, left) * story.sector_bytes;
	crash_for_each_base(base)
	{
		if (story.mirror && crash_is_plugged(base))
			crash_disk_grow(&base->disk, story.offset_bytes + story.data_bytes);
		crash_tempt_fate(100);
		crash_nap(sim_below(100) * US);
	}
}

static void scrub(void)
{
	struct weft_error error;

	if (sim_one_in(4)) {
		if (weft_mirror_stop_scrub(story.mirror))
			SIM_EVENT("scrub stopped", "now");
	} else if (weft_mirror_start_scrub(story.mirror, sim_one_in(2), &error) == 0) {
		SIM_EVENT("scrub under load", "begins");
	}
}

static void operate(struct sim_fiber *fiber)
{
	weft_admin_lock();
	if (story.is_move)
		crash_keep_moving();
	while (story.mirror && !story.operators_must_stop) {
		unsigned percent = sim_below(100);

		SIM_REQUIRE(!weft_mirror_get_report(story.mirror).differing_blocks,
			    "a scrub has found blocks that differ");
		if (percent < 6)
			scrub();
		else if (percent < 10)
			grow();
		else if (percent < 14)
			crash_choose_settings();
		else
			look_after(crash_any_base());
		weft_admin_unlock();
		if (!story.operators_must_stop)
			sim_sleep_steps(sim_between(1, 600), story.timeout_ns * 10);
		weft_admin_lock();
	}
	weft_admin_unlock();
}

void crash_operators_start(void)
{
	static const char *const names[] = { "operator 0", "operator 1" };

	story.operators_must_stop = false;
	for (unsigned i = 0; i < story.operators; i++)
		sim_fiber_start(&fibers[i], names[i], operate);
}

void crash_operators_stop(void)
{
	story.operators_must_stop = true;
	for (struct sim_fiber *fiber = fibers; fiber < fibers + story.operators; fiber++) {
		if (fiber->stack)
			sim_wake(&fiber->actor);
		CRASH_AWAIT_FOR(CRASH_LONG_PATIENCE_NS, !fiber->stack, "a call never ends");
		if (fiber->actor.run)
			sim_cancel(&fiber->actor);
		*fiber = (struct sim_fiber){ 0 };
	}
}
