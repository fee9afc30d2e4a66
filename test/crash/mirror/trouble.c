/* What befalls the bases, the ledger and memory, and since when each has been sound. */
#include <inttypes.h>

#include "story.h"
#include "weft/spec/nvme.h"

/* Work that has failed says so only when its other I/O has ended, and the news must go round. */
#define TROUBLE_LINGERS_NS (100 * MS)

static struct sim_actor shared_recovery;

/* ---- The past ---- */

static bool is_over(uint64_t until_ns, uint64_t since_ns)
{
	return until_ns < since_ns - TROUBLE_LINGERS_NS;
}

bool crash_was_sound(const struct crash_base *base, uint64_t since_ns)
{
	const struct crash_disk *disk = &base->disk;

	return crash_is_plugged(base) && is_over(base->troubled_until_ns, since_ns) &&
	       is_over(disk->failed_at_ns, since_ns) && is_over(disk->hangs_until_ns, since_ns);
}

bool crash_was_readable(const struct crash_base *base, uint64_t sector, uint64_t since_ns)
{
	return is_over(base->disk.unreadable_until_ns[story.offset_bytes / story.sector_bytes + sector],
		       since_ns);
}

bool crash_shared_trouble(uint64_t since_ns)
{
	return story.is_going_down || !is_over(story.shared_trouble_until_ns, since_ns);
}

bool crash_any_trouble(uint64_t since_ns)
{
	crash_for_each_base(base)
	{
		if (!is_over(WEFT_MAX(base->troubled_until_ns, base->disk.hangs_until_ns), since_ns))
			return true;
	}
	return crash_shared_trouble(since_ns);
}

/* ---- Trouble that passes ---- */

static uint64_t choose_duration_ns(void)
{
	return sim_one_in(2) ? US << sim_between(4, 14) : story.timeout_ns / 4 * sim_between(1, 120);
}

static void recover(struct sim_actor *actor)
{
	struct crash_base *base = weft_container_of(actor, struct crash_base, recovery);

	if (base->disk.is_dead && !base->is_pulled && !weft_list_empty(&base->disk.ios)) {
		sim_wake_at(actor, sim.now_ns + 100 * US);
		return;
	}
	SIM_TRACE("%s recovers", base->name);
	if (!base->is_pulled && !crash_hosts.are_deaf)
		crash_disk_revive(&base->disk);
	base->disk.failure_odds = 0;
	base->troubled_until_ns = WEFT_MIN(base->troubled_until_ns, sim.now_ns);
}

static void recover_later(struct crash_base *base)
{
	base->troubled_until_ns = SIM_NEVER;
	sim_wake_at(&base->recovery, sim.now_ns + choose_duration_ns());
}

static void make_fail(struct crash_base *base)
{
	struct crash_disk *disk = &base->disk;

	disk->failure_odds = SIM_PICK(1, 1, 2, 5, 30);
	disk->spared_ops =
		SIM_PICK(0, 0, 0, ~(1U << WEFT_BDEV_FLUSH), ~(1U << WEFT_BDEV_READ), 1U << WEFT_BDEV_READ);
	disk->write_failure = SIM_PICK(WEFT_NVME_WRITE_FAULT, WEFT_NVME_CAPACITY_EXCEEDED | WEFT_NVME_DNR);
	SIM_EVENT("base fails", "%s, one in %u, sparing %#x", base->name, disk->failure_odds,
		  disk->spared_ops & WEFT_BDEV_ALL_OPS);
	recover_later(base);
}

static void make_all_fail(void)
{
	crash_for_each_base(base)
	{
		if (crash_is_plugged(base) && !base->disk.is_memory)
			make_fail(base);
	}
}

static void make_hang(struct crash_base *base)
{
	uint64_t until_ns = sim.now_ns + choose_duration_ns();

	base->disk.hang_odds = SIM_PICK(1, 1, 3, 20);
	base->disk.hangs_until_ns = WEFT_MAX(base->disk.hangs_until_ns, until_ns);
	SIM_EVENT("base hangs", "%s, one in %u, until %" PRIu64 " ms", base->name, base->disk.hang_odds,
		  base->disk.hangs_until_ns / MS);
}

static void lose_cache(struct crash_base *base)
{
	base->has_lost_cache |= base->is_needed && base->disk.has_cache;
	crash_disk_crash(&base->disk, CRASH_POWER_CUT);
}

/* As a drive may that is reset after its failure. */
static void reset(struct crash_base *base)
{
	SIM_EVENT("base loses its cache while it is out", "%s", base->name);
	lose_cache(base);
	recover_later(base);
}

static void rot(struct crash_base *base, uint64_t first, uint64_t count)
{
	SIM_EVENT("sectors become unreadable", "%" PRIu64 "+%" PRIu64 " of the data of %s", first, count,
		  base->name);
	for (uint64_t i = first; i < first + count; i++)
		base->disk.unreadable_until_ns[story.offset_bytes / story.sector_bytes + i] = SIM_NEVER;
}

void crash_heal(struct crash_base *base)
{
	uint64_t *until_ns = base->disk.unreadable_until_ns;

	for (uint64_t i = 0; i < base->disk.most_bytes / story.sector_bytes; i++)
		until_ns[i] = WEFT_MIN(until_ns[i], sim.now_ns);
}

static void rot_somewhere(struct crash_base *base)
{
	uint32_t sectors = (uint32_t)(story.data_bytes / story.sector_bytes);
	uint64_t first = sim_one_in(2) ? sim_below(sectors) : story.export.last_sector % sectors;
	uint64_t count = SIM_PICK(1, 1, 2, 9);

	rot(base, first, WEFT_MIN(count, sectors - first));
}

/* Only the reactors' requests: a call that lacks memory merely fails. */
static void refuse_memory(bool is_on_reactor)
{
	sim.refusals.left = is_on_reactor;
}

static void recover_shared(struct sim_actor *actor)
{
	SIM_TRACE("memory and the ledger are sound");
	sim.refusals.odds = crash_ledger.failure_odds = 0;
	story.shared_trouble_until_ns = WEFT_MIN(story.shared_trouble_until_ns, sim.now_ns);
}

static void trouble_all(void)
{
	if (story.has_ledger && sim_one_in(2))
		crash_ledger.failure_odds = SIM_PICK(1, 2, 5);
	else
		sim.refusals.odds = SIM_PICK(1, 2, 10);
	story.shared_trouble_until_ns = SIM_NEVER;
	sim_wake_at(&shared_recovery, sim.now_ns + (US << sim_between(5, 21)));
}

/* ---- Coming and going ---- */

void crash_pull(struct crash_base *base, bool loses_cache)
{
	SIM_EVENT("base unplugged", "%s%s", base->name, loses_cache ? ", without power" : "");
	base->is_pulled = true;
	base->troubled_until_ns = SIM_NEVER;
	if (loses_cache)
		lose_cache(base);
	weft_bdev_remove(base->disk.bdev, loses_cache ? WEFT_REMOVAL_LOST : WEFT_REMOVAL_DELETED);
}

void crash_drop_copy(struct crash_base *base)
{
	__real_free(base->copy);
	base->copy = NULL;
}

static bool parse(const struct crash_base *base, struct weft_raid_record *record)
{
	struct weft_error error;

	return story.offset_bytes && weft_raid_record_parse(record, base->disk.bytes, true, &error) == 0;
}

void crash_take_copy(struct crash_base *base)
{
	struct weft_raid_record record;

	if (base->copy || base->is_impostor || !parse(base, &record))
		return;
	base->copy = memcpy(crash_allocate(base->disk.most_bytes), base->disk.bytes, base->disk.most_bytes);
	base->copy_sequence = record.sequence;
}

static void make_impostor(struct crash_base *base)
{
	crash_disk_write_back(&base->disk);
	crash_heal(base);
	base->is_impostor = base->is_stale = true;
	base->is_sure = false;
}

void crash_wipe(struct crash_base *base)
{
	make_impostor(base);
	crash_stamp(base->disk.bytes, 0, story.offset_bytes, SIM_PICK(CRASH_ZEROES, CRASH_OLD_CONTENTS));
	crash_stamp(crash_data_of(base), 0, story.most_data_bytes, base->first_version);
	base->is_blank = true;
	base->is_rival = base->is_impostor = false;
}

/* Nothing can tell a copy from its original until the original is known to have gone further. */
static bool would_know_the_copy(struct crash_base *witness, const struct crash_base *base)
{
	struct weft_raid_record record;

	if (!base->copy || !parse(witness, &record))
		return false;

	int slot = weft_raid_record_find(&record, &base->disk.uuid);

	return slot >= 0 && record.members[slot].known_sequence > base->copy_sequence;
}

/* Only while another base has all the data. */
static void tamper(struct crash_base *base)
{
	bool is_safe = false, is_known = true;

	crash_for_each_base(other)
	{
		is_safe |= other != base && other->is_sure && !other->has_lost_cache;
		if (other != base && other->is_needed)
			is_known &= would_know_the_copy(other, base);
	}
	if (is_safe && is_known && !sim_one_in(4)) {
		SIM_EVENT("base is an older copy", "%s, of sequence %" PRIu64, base->name,
			  base->copy_sequence);
		crash_for_each_base(other) crash_disk_write_back(&other->disk);
		make_impostor(base);
		memcpy(base->disk.bytes, base->copy, base->disk.most_bytes);
		crash_drop_copy(base);
	} else if (is_safe && sim_one_in(3)) {
		SIM_EVENT("base is blank", "%s", base->name);
		crash_wipe(base);
	}
}

void crash_plug(struct crash_base *base, bool may_tamper)
{
	if (story.is_going_down || !crash_disk_is_gone(&base->disk))
		return;
	if (may_tamper && sim_one_in(3))
		tamper(base);
	SIM_TRACE("%s is plugged in", base->name);
	if (base->is_pulled)
		base->troubled_until_ns = sim.now_ns;
	sim_cancel(&base->recovery);
	base->is_pulled = false;
	base->disk.failure_odds = 0;
	base->disk.size_bytes = story.offset_bytes + story.data_bytes;
	crash_disk_end_hang(&base->disk);
	crash_disk_plug(&base->disk);
}

void crash_trouble_base(struct crash_base *base)
{
	if (!crash_is_plugged(base) || base->disk.is_memory)
		return;
	if (sim_one_in(2))
		make_fail(base);
	else
		make_hang(base);
}

void crash_make_trouble(void)
{
	struct crash_base *base = crash_any_base();
	unsigned percent = sim_below(100);

	if (percent < 8)
		trouble_all();
	else if (percent < 14)
		make_all_fail();
	else if (!crash_is_plugged(base))
		return;
	else if (percent < 32)
		crash_pull(base, !base->disk.is_memory && !sim_one_in(3));
	else if (base->role == WEFT_MIRROR_FAILED && !base->disk.is_memory && percent < 70)
		reset(base);
	else if (percent < 48 && !base->disk.is_memory)
		rot_somewhere(base);
	else
		crash_trouble_base(base);
	crash_tempt_fate(200);
}

void crash_end_troubles(void)
{
	sim_cancel(&shared_recovery);
	recover_shared(&shared_recovery);
	crash_for_each_base(base)
	{
		crash_disk_end_hang(&base->disk);
		if (weft_list_linked(&base->recovery.link)) {
			sim_cancel(&base->recovery);
			recover(&base->recovery);
		}
	}
}

void crash_troubles_init(void)
{
	sim_on_reactor = refuse_memory;
	sim_actor_init(&shared_recovery, "recovery", recover_shared);
	crash_for_each_base(base) sim_actor_init(&base->recovery, "recovery", recover);
}
