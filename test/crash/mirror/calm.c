/* With no trouble and no crash to come to its rescue, a mirror must recover, and can then be measured. */
#include <inttypes.h>

#include "bdev/cache_loss.h"
#include "story.h"
#include "weft/spec/nvme.h"

enum {
	GRAIN_BYTES = 4096,
	ABSENCE_WRITES = 4,
};

#define IDLE_NS (120 * SECONDS)
#define RESYNC_NS (60 * SECONDS)
#define SLOW_FLUSH_NS (3 * SECONDS)

static struct weft_mirror_report report(void)
{
	SIM_REQUIRE(story.mirror, "the mirror has gone");
	return weft_mirror_get_report(story.mirror);
}

static uint32_t sectors(void)
{
	return (uint32_t)story.export.content.sectors;
}

static unsigned count_in_sync(void)
{
	unsigned count = 0;

	crash_for_each_base(base) count += base->role == WEFT_MIRROR_IN_SYNC;
	return count;
}

static struct crash_base *base_in_sync(unsigned first_slot)
{
	for (unsigned i = first_slot;; i++) {
		struct weft_mirror_slot slot = weft_mirror_get_slot(story.mirror, i % story.slot_count);

		if (slot.role == WEFT_MIRROR_IN_SYNC)
			return crash_base_of(&slot.uuid);
	}
}

static bool is_lost(uint64_t sector)
{
	crash_for_each_base(base)
	{
		if (base->role == WEFT_MIRROR_IN_SYNC && crash_was_readable(base, sector, sim.now_ns))
			return false;
	}
	return true;
}

static void heal_all(void)
{
	crash_for_each_base(base) crash_heal(base);
}

/* A host mends a block that no base can read by writing it. */
static void unstick(uint64_t sector)
{
	SIM_EVENT("copy stuck on a block that no base can read", "%" PRIu64, sector);
	SIM_REQUIRE(crash_export_run(&story.export, WEFT_BDEV_WRITE, sector, 1), "a write has failed");
	if (sim_one_in(2))
		heal_all();
}

/* It gives its block only in the log. */
static void unstick_resync(void)
{
	for (uint32_t sector = 0; sector < sectors(); sector++) {
		if (is_lost(sector))
			unstick(sector);
	}
}

static bool has_recovered(uint64_t since_ns)
{
	if (sim_one_in(40))
		crash_upgrade();

	struct weft_mirror_report now = report();

	if (now.is_stuck && is_lost(now.stuck_lba))
		unstick(now.stuck_lba);
	if (now.job == WEFT_MIRROR_RESYNC && sim.now_ns > since_ns + RESYNC_NS)
		unstick_resync();
	crash_for_each_base(base)
	{
		/* Each attempt to overwrite one that has diverged has to be asked for. */
		if (base->role == WEFT_MIRROR_FAILED && base->is_rival)
			crash_add(base, WEFT_STANDING_DIVERGED);
		if (base->role == WEFT_MIRROR_FAILED || base->role == WEFT_MIRROR_REBUILDING)
			return false;
	}
	return now.job == WEFT_MIRROR_IDLE;
}

static void await_recovery(void)
{
	uint64_t since_ns = sim.now_ns;

	CRASH_AWAIT_FOR(CRASH_LONG_PATIENCE_NS, has_recovered(since_ns), "the mirror never recovers");
}

static void await_rest(void)
{
	await_recovery();
	CRASH_AWAIT_FOR(CRASH_LONG_PATIENCE_NS, !report().dirty_bytes, "regions stay dirty for ever");
}

static void bring_back(struct crash_base *base)
{
	CRASH_AWAIT(!base->is_pulled || crash_disk_is_gone(&base->disk), "%s is never let go of", base->name);
	crash_plug(base, false);
	CRASH_AWAIT(base->role >= WEFT_MIRROR_FAILED || !weft_bdev_is_open(base->disk.bdev),
		    "%s is in no slot, but stays claimed", base->name);
	crash_give(base);
}

static void require_equal(void)
{
	const struct crash_base *first = base_in_sync(0);

	crash_for_each_base(base)
	{
		if (base->role != WEFT_MIRROR_IN_SYNC)
			continue;
		for (uint64_t i = 0, at = 0; i < sectors(); i++, at += story.sector_bytes)
			SIM_REQUIRE(!memcmp(crash_data_of(first) + at, crash_data_of(base) + at,
					    story.sector_bytes) ||
					    !crash_was_readable(first, i, sim.now_ns) ||
					    !crash_was_readable(base, i, sim.now_ns),
				    "%s and %s are in sync, but differ at sector %" PRIu64, first->name,
				    base->name, i);
	}
}

static struct weft_mirror_report scrub(bool repairs)
{
	struct weft_error error;

	SIM_REQUIRE(weft_mirror_start_scrub(story.mirror, repairs, &error) == 0, "%s", error.text);
	await_recovery();
	SIM_REQUIRE(report().has_scrubbed && report().scrub_is_complete, "a scrub has not come to its end");
	return report();
}

static void check_scrub(void)
{
	uint64_t differing = scrub(false).differing_blocks;

	SIM_REQUIRE(!differing, "a scrub has found %" PRIu64 " blocks that differ", differing);
	crash_nap(SECONDS);
	for (uint64_t i = 0; i < sectors(); i++) {
		crash_for_each_base(base)
			SIM_REQUIRE(base->role != WEFT_MIRROR_IN_SYNC ||
					    crash_was_readable(base, i, sim.now_ns) || is_lost(i),
				    "a scrub has left sector %" PRIu64 " of %s unreadable", i, base->name);
	}
	if (report().repaired_blocks)
		SIM_EVENT("unreadable blocks repaired", "%" PRIu64, report().repaired_blocks);
}

static void check_scrub_of_damage(void)
{
	struct crash_base *victim = base_in_sync(sim_below(story.slot_count));
	uint32_t first = sim_below(sectors()), count = sim_between(1, WEFT_MIN(sectors() - first, 20U));

	if (victim == base_in_sync(0))
		return;
	SIM_EVENT("scrub of blocks that differ", "%u+%u of %s", first, count, victim->name);
	crash_disk_write_back(&victim->disk);
	for (uint64_t i = first; i < first + count; i++)
		crash_data_of(victim)[i * story.sector_bytes + sim_below(story.sector_bytes)] ^= 1;
	SIM_REQUIRE(scrub(false).differing_blocks == count && scrub(true).differing_blocks == count,
		    "a scrub has found %" PRIu64 " blocks that differ, and not %u", report().differing_blocks,
		    count);
	require_equal();
	SIM_REQUIRE(!scrub(false).differing_blocks, "a scrub has repaired nothing");
}

static void write_sectors(const uint32_t *list, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		SIM_REQUIRE(crash_export_run(&story.export, WEFT_BDEV_WRITE, list[i], 1),
			    "a write has failed");
}

static void break_down(struct crash_base *base, unsigned spared_ops)
{
	base->troubled_until_ns = SIM_NEVER;
	base->disk.failure_odds = 1;
	base->disk.spared_ops = spared_ops;
	base->disk.write_failure = WEFT_NVME_WRITE_FAULT;
}

/* The first writes are only in its cache as it goes. Returns how many bytes it is given afterwards. */
static uint64_t stay_away(struct crash_base *base, const uint32_t list[ABSENCE_WRITES])
{
	unsigned before = sim_below(ABSENCE_WRITES);
	bool is_pulled = base->disk.is_memory || sim_one_in(2);

	await_rest();
	write_sectors(list, before);
	if (sim_one_in(3))
		crash_upgrade();
	if (is_pulled)
		crash_pull(base, !base->disk.is_memory);
	/* With a ledger, only the flush can show that it is still dead before a rebuild has begun. */
	break_down(base, !story.has_ledger && sim_one_in(2) ? 1U << WEFT_BDEV_FLUSH : 0);
	write_sectors(list + before, ABSENCE_WRITES - before);
	if (sim_one_in(3))
		crash_upgrade();
	crash_nap(sim_below(30) * SECONDS);
	base->changed_bytes = base->disk.failure_odds = 0;
	base->troubled_until_ns = sim.now_ns;
	bring_back(base);
	await_recovery();
	SIM_REQUIRE(base->role == WEFT_MIRROR_IN_SYNC, "%s has not been taken back", base->name);
	require_equal();
	return base->changed_bytes;
}

/* The first time, it may also be given what it was once thought to have missed in those regions. */
static void check_short_absence(void)
{
	struct crash_base *base = base_in_sync(sim_below(story.slot_count));
	uint64_t grain_bytes = WEFT_MAX(story.sector_bytes, (uint32_t)GRAIN_BYTES);
	uint32_t list[ABSENCE_WRITES];

	/* There may have been no memory for the finer notes. */
	if (sim.refusals.count)
		grain_bytes = UINT64_C(1) << story.region_shift;
	for (unsigned i = 0; i < ABSENCE_WRITES; i++)
		list[i] = sim_below(sectors());

	uint64_t first_bytes = stay_away(base, list), second_bytes = stay_away(base, list);

	SIM_REQUIRE(first_bytes <= (uint64_t)ABSENCE_WRITES << story.region_shift &&
			    second_bytes <= ABSENCE_WRITES * grain_bytes,
		    "%s missed %d sectors twice, and was given %" PRIu64 " bytes and %" PRIu64, base->name,
		    ABSENCE_WRITES, first_bytes, second_bytes);
	SIM_EVENT("short absence measured", "%" PRIu64 " bytes", second_bytes);
}

static bool has_rival(void)
{
	crash_for_each_base(base)
	{
		if (base->is_rival)
			return true;
	}
	return false;
}

static void restart(void)
{
	crash_go_down();
	SIM_REQUIRE(crash_come_up(), "the mirror does not come up");
	await_recovery();
	require_equal();
}

/* The finer notes are lost, but not the bitmap. Both the resync and the rebuild may write that region. */
static void check_absence_over_a_crash(void)
{
	struct crash_base *base = base_in_sync(sim_below(story.slot_count));
	uint32_t sector = sim_below(sectors());

	await_rest();
	crash_pull(base, !base->disk.is_memory);
	write_sectors(&sector, 1);
	base->changed_bytes = 0;
	crash_now_and_here();
	restart();
	SIM_REQUIRE(base->role == WEFT_MIRROR_IN_SYNC && base->changed_bytes <= UINT64_C(2)
											<< story.region_shift,
		    "%s missed one sector before a crash, and was given %" PRIu64 " bytes", base->name,
		    base->changed_bytes);
	SIM_EVENT("absence over a crash measured", "%" PRIu64 " bytes", base->changed_bytes);
}

/* Its record cannot be read, so it will need everything, and the bitmap no longer says what it lacks. */
static void check_failed_entry_before_a_crash(void)
{
	struct crash_base *base = base_in_sync(sim_below(story.slot_count));
	uint32_t sector = sim_below(sectors());

	if (base->disk.is_memory)
		return;
	SIM_EVENT("dead base added before a crash", "%s", base->name);
	break_down(base, 0);
	write_sectors(&sector, 1);
	crash_add(base, WEFT_STANDING_INTACT);
	crash_nap(20 * SECONDS);
	crash_now_and_here();
	base->troubled_until_ns = sim.now_ns;
	restart();
}

/* Only the region that it was in is begun again. */
static void check_rebuild_over_a_stop(void)
{
	struct crash_base *base = base_in_sync(sim_below(story.slot_count));
	uint64_t size_bytes = weft_bdev_size_bytes(story.bdev);
	struct weft_raid_record record;
	struct weft_error error;

	await_rest();
	weft_mirror_set_settings(&(struct weft_mirror_settings){ 16, 1, (uint32_t)(story.timeout_ns / MS) });
	weft_mirror_get_record(story.mirror, &record);
	SIM_REQUIRE(!weft_mirror_remove(story.mirror,
					(unsigned)weft_raid_record_find(&record, &base->disk.uuid), &error),
		    "%s", error.text);
	base->changed_bytes = 0;
	crash_add(base, WEFT_STANDING_STRANGER);
	CRASH_AWAIT(base->changed_bytes >= size_bytes / 2, "%s is never rebuilt", base->name);
	crash_begin_going_down(CRASH_KILL);
	weft_bdev_remove(story.bdev, WEFT_REMOVAL_STOPPING);
	CRASH_AWAIT(crash_mirror_is_closed(), "the mirror never closes");
	restart();
	SIM_REQUIRE(base->role == WEFT_MIRROR_IN_SYNC &&
			    base->changed_bytes <= size_bytes + (UINT64_C(1) << story.region_shift),
		    "a rebuild that was stopped has copied %" PRIu64 " bytes of %" PRIu64,
		    base->changed_bytes, size_bytes);
	SIM_EVENT("rebuild over a stop measured", "%" PRIu64 " bytes", base->changed_bytes);
}

static void check_restart(void)
{
	/* Either would give the next start more to do. */
	if (has_rival() || weft_bdev_size_bytes(story.bdev) < story.data_bytes)
		return;
	if (sim_one_in(3))
		check_absence_over_a_crash();
	else if (sim_one_in(2))
		check_failed_entry_before_a_crash();
	else
		check_rebuild_over_a_stop();
}

static void stop_hosts(void)
{
	crash_hosts_stop();
	CRASH_AWAIT(!crash_hosts.requests, "an I/O never ends");
}

static bool is_that(const struct weft_bdev *bdev, void *that)
{
	return bdev == that;
}

/* As a remote base may, whose connection comes back before any I/O has failed. */
static void check_silent_cache_loss(void)
{
	struct crash_base *base = base_in_sync(sim_below(story.slot_count));

	crash_start_hosts(false);
	crash_let_steps_pass(sim_between(1, 400));
	if (base->disk.has_cache && crash_disk_drop_cache(&base->disk)) {
		SIM_EVENT("base loses its cache and fails no I/O", "%s", base->name);
		weft_bdevs_note_cache_loss(is_that, base->disk.bdev);
		base->troubled_until_ns = SIM_NEVER;
		crash_let_steps_pass(sim_between(1, 400));
	}
	stop_hosts();
	SIM_REQUIRE(crash_export_cover(&story.export, WEFT_BDEV_FLUSH), "a flush has failed");
	await_recovery();
	base->troubled_until_ns = sim.now_ns;
	require_equal();
}

static void delay_flushes(uint64_t delay_ns)
{
	crash_for_each_base(base) base->disk.flush_delay_ns = delay_ns;
}

static void check_entry_under_slow_flushes(void)
{
	unsigned slot = sim_below(story.slot_count);
	struct weft_mirror_slot seen = weft_mirror_get_slot(story.mirror, slot);
	struct weft_error error;

	if (seen.role != WEFT_MIRROR_IN_SYNC || story.timeout_ns < 3 * SLOW_FLUSH_NS)
		return;
	SIM_EVENT("base added while flushes are slow", "to slot %u", slot);
	SIM_REQUIRE(weft_mirror_remove(story.mirror, slot, &error) == 0, "%s", error.text);
	delay_flushes(SLOW_FLUSH_NS);
	crash_start_hosts(true);
	crash_nap(2 * SLOW_FLUSH_NS);

	uint64_t began_ns = sim.now_ns;

	SIM_REQUIRE(weft_mirror_add(story.mirror, seen.base, false, &error) == 0, "%s", error.text);
	SIM_REQUIRE(sim.now_ns - began_ns < 3 * SLOW_FLUSH_NS, "adding a base has taken %" PRIu64 " ms",
		    (sim.now_ns - began_ns) / MS);
	stop_hosts();
	delay_flushes(0);
	await_recovery();
	crash_nap(2 * SLOW_FLUSH_NS);
}

static void check_quiet(void)
{
	await_rest();
	crash_nap(IDLE_NS);

	uint64_t steps = sim.steps;

	crash_nap(IDLE_NS);
	SIM_REQUIRE(sim.steps - steps < 10, "an idle mirror takes %" PRIu64 " steps in two minutes",
		    sim.steps - steps);
	crash_for_each_base(base)
	{
		SIM_REQUIRE(base->told_role == base->role, "the owner was not told what became of %s",
			    base->name);
		base->is_sure = base->role == WEFT_MIRROR_IN_SYNC;
	}
}

static void recover(void)
{
	crash_for_each_base(base)
	{
		if (base->role != WEFT_MIRROR_EMPTY)
			bring_back(base);
	}
	await_recovery();
	crash_for_each_base(base) bring_back(base);
	await_recovery();
	CRASH_AWAIT(count_in_sync() < story.slot_count ||
			    weft_bdev_size_bytes(story.bdev) == story.data_bytes,
		    "the mirror does not grow with its bases");
	await_recovery();
	crash_follow_size();
}

void crash_calm_down(void)
{
	static void (*const trials[])(void) = { check_scrub_of_damage, check_short_absence,
						check_silent_cache_loss, check_entry_under_slow_flushes,
						check_restart };

	story.cut_odds = 0;
	story.cut_step = SIM_NEVER;
	crash_end_troubles();
	stop_hosts();
	crash_operators_stop();
	crash_nap(SECONDS);
	if (!story.mirror)
		return;
	story.is_calm = true;
	recover();
	require_equal();
	if (count_in_sync() > 1 && sim_one_in(2))
		check_scrub();
	heal_all();
	crash_nap(SECONDS);
	await_recovery();
	if (count_in_sync() > 1)
		trials[sim_below(WEFT_COUNT_OF(trials))]();
	SIM_REQUIRE(crash_export_cover(&story.export, WEFT_BDEV_READ), "a read has failed");
	check_quiet();
	require_equal();
	story.is_calm = false;
}
