/* The owner's part at a start: it makes the mirror, or asks the judge, whose verdict the model checks. */
#include <errno.h>
#include <inttypes.h>

#include "story.h"

static struct {
	struct weft_mirror_owner owner;
	bool exists, is_creating;
	bool is_open, is_removed;
	struct crash_base *trusted; /* until a start from it has been answered */

	struct weft_raid_record records[CRASH_BASES_MAX], record;
	struct weft_mirror_candidate candidates[CRASH_BASES_MAX];
	unsigned count;
	bool is_offered[CRASH_BASES_MAX];
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX];
} assembly;

/* ---- What the owner hears ---- */

static void changed(struct weft_mirror_owner *owner)
{
	SIM_REQUIRE(assembly.is_open && !assembly.is_removed, "the owner hears of a mirror that has gone");
	if (story.mirror)
		crash_watch();
	crash_for_each_base(base) base->told_role = base->role;
}

static void removed(struct weft_mirror_owner *owner, enum weft_removal reason)
{
	bool has_cause = false;

	SIM_REQUIRE(assembly.is_open && !assembly.is_removed, "the owner hears of a removal twice");
	assembly.is_removed = true;
	if (story.is_going_down)
		return;
	crash_for_each_base(base)
	{
		has_cause |= base->is_pulled;
		SIM_REQUIRE(base->role != WEFT_MIRROR_IN_SYNC || !crash_was_sound(base, crash_lately_ns()),
			    "the mirror has gone, though %s is sound and in sync", base->name);
	}
	SIM_REQUIRE(has_cause, "the mirror has gone without cause");
	SIM_EVENT("mirror goes with its last base", "reason %u", reason);
	crash_begin_going_down(CRASH_KILL);
}

static void closed(struct weft_mirror_owner *owner)
{
	SIM_REQUIRE(assembly.is_open && assembly.is_removed, "a mirror is closed that was not removed");
	assembly.is_open = crash_ledger.is_lent = false;
}

bool crash_mirror_is_closed(void)
{
	return !assembly.is_open;
}

void crash_assembly_init(void)
{
	memset(&assembly, 0, sizeof(assembly));
	assembly.owner = (struct weft_mirror_owner){ changed, removed, closed };
	crash_ledger_reset();
}

/* ---- Starting it ---- */

void crash_follow_size(void)
{
	struct crash_content *content = &story.export.content;
	uint64_t before = content->sectors, sectors = weft_bdev_num_blocks(story.bdev);

	SIM_REQUIRE(sectors >= before && sectors * story.sector_bytes <= story.data_bytes,
		    "the mirror has %" PRIu64 " sectors, and had %" PRIu64, sectors, before);
	if (sectors == before)
		return;
	if (before)
		SIM_EVENT("mirror grows", "to %" PRIu64 " sectors", sectors);
	crash_content_resize(content, sectors);
	for (uint64_t i = before; i < sectors; i++)
		crash_content_set(content, i, story.first_versions[0], story.first_versions[1]);
}

static bool is_given(const struct crash_base *base)
{
	int slot = weft_raid_record_find(&assembly.record, &base->disk.uuid);

	return slot >= 0 && assembly.bases[slot];
}

static bool is_given_in_sync(const struct crash_base *base)
{
	int slot = weft_raid_record_find(&assembly.record, &base->disk.uuid);

	return is_given(base) && assembly.record.members[slot].state == WEFT_MEMBER_IN_SYNC;
}

static void note_start(void)
{
	assembly.exists = true;
	assembly.is_creating = false;
	assembly.trusted = NULL;
	crash_for_each_base(base)
	{
		base->is_needed &= is_given(base);
		base->is_sure &= is_given(base);
	}
	crash_watch();
	crash_for_each_base(base)
	{
		base->is_sure = base->role == WEFT_MIRROR_IN_SYNC && is_given_in_sync(base);
		base->told_role = base->role;
	}
	crash_follow_size();
	crash_export_open(&story.export, story.bdev);
	story.export.is_paused = false;
}

static bool start(void)
{
	const struct weft_mirror_opts opts = { &assembly.record, assembly.bases,
					       story.has_ledger ? &crash_ledger.calls : NULL,
					       &assembly.owner };
	uint64_t began_ns = sim.now_ns;
	struct weft_error error;

	if (!story.is_calm && sim_one_in(6 * story.trouble_odds))
		crash_trouble_base(crash_any_base());
	crash_for_each_base(base)
	{
		base->is_needed |= is_given(base);
		base->is_sure &= is_given_in_sync(base) && crash_was_sound(base, sim.now_ns);
	}
	assembly.is_open = crash_ledger.is_lent = true;
	assembly.is_removed = false;
	story.bdev = weft_mirror_create(&opts, &error);
	if (!story.bdev) {
		assembly.is_open = crash_ledger.is_lent = false;
		SIM_REQUIRE(crash_any_trouble(began_ns), "the mirror does not start: %s", error.text);
		SIM_REQUIRE(!assembly.is_removed, "the owner has heard of a mirror that did not start");
		SIM_EVENT("start failed", "%s", error.text);
	}
	if (story.is_going_down)
		SIM_EVENT("crash while starting", "%s", story.bdev ? "it was done" : error.text);
	if (!story.bdev || story.is_going_down)
		return false;
	story.mirror = weft_mirror_of(story.bdev);
	note_start();
	return true;
}

static void require_first_wins(void)
{
	struct crash_content first;
	bool is_equal;

	crash_content_init(&first, "the first base", story.export.content.sectors);
	for (uint64_t i = 0; i < first.sectors; i++)
		crash_content_set(&first, i, story.first_versions[0], story.first_versions[0]);
	SIM_REQUIRE(!crash_export_equals(&story.export, &first, &is_equal) || is_equal,
		    "a new mirror does not have the data of its first base");
	crash_content_free(&first);
}

static bool create(void)
{
	struct weft_raid_record *record = &assembly.record;

	*record = (struct weft_raid_record){ .name = "mirror",
					     .level = WEFT_RAID_1,
					     .region_shift = story.region_shift,
					     .slot_count = story.slot_count };
	weft_uuid_generate(&record->uuid);
	story.uuid = record->uuid;
	memset(assembly.bases, 0, sizeof(assembly.bases));
	for (unsigned i = 0; i < story.slot_count; i++) {
		if (i && sim_one_in(12))
			continue;
		assembly.bases[i] = story.bases[i].disk.bdev;
		record->members[i] = (struct weft_raid_member){ i && sim_one_in(6) ? WEFT_MEMBER_BEHIND
										   : WEFT_MEMBER_IN_SYNC,
								story.bases[i].disk.uuid,
								story.offset_bytes / story.sector_bytes };
	}
	assembly.is_creating = true;

	uint64_t began_ns = sim.now_ns;

	if (!start())
		return false;
	if (!crash_any_trouble(began_ns) && sim_one_in(3))
		require_first_wins();
	return true;
}

/* ---- Judging ---- */

static bool read_ledger(struct weft_raid_record *record)
{
	struct weft_error error;
	int status = weft_raid_record_parse(record, crash_ledger.bytes, false, &error);

	SIM_REQUIRE(!status || !assembly.exists, "the ledger bears %s", error.text);
	return !status;
}

bool crash_read_record(struct crash_base *base, struct weft_raid_record *record,
		       struct weft_mirror_candidate *candidate)
{
	struct weft_bdev *bdev = base->disk.bdev;
	uint64_t began_ns = sim.now_ns;
	struct weft_error error;

	*candidate = (struct weft_mirror_candidate){ bdev };
	if (story.has_ledger) {
		if (read_ledger(record) && !base->is_blank)
			candidate->record = record;
		return true;
	}
	weft_bdev_hold(bdev);

	int status = weft_raid_record_read(record, bdev, &error);

	weft_bdev_release(bdev);
	if (story.is_going_down || !crash_is_plugged(base))
		return false;
	if (status == -EIO) {
		SIM_REQUIRE(!crash_was_sound(base, began_ns) || crash_shared_trouble(began_ns), "%s",
			    error.text);
		return false;
	}
	SIM_REQUIRE(!status || !base->is_sure, "%s", error.text);
	if (!status)
		candidate->record = record;
	return true;
}

static bool has_all_needed(void)
{
	crash_for_each_base(base)
	{
		if (base->is_needed && !assembly.is_offered[base - story.bases])
			return false;
	}
	return true;
}

/* With a base missing that knows better, nobody could see through an impostor. */
static void choose_offers(uint32_t missing_odds)
{
	crash_for_each_base(base) assembly.is_offered[base - story.bases] =
		base == assembly.trusted || !sim_one_in(missing_odds);

	bool is_whole = has_all_needed();

	crash_for_each_base(base)
	{
		if (!is_whole && base->is_impostor && base != assembly.trusted)
			assembly.is_offered[base - story.bases] = false;
	}
}

/* How many bear a record, or -1 after a crash. */
static int gather(uint32_t missing_odds)
{
	unsigned first = sim_below(story.base_count);
	int bearers = 0;

	choose_offers(missing_odds);
	assembly.count = 0;
	for (unsigned i = 0; i < story.base_count; i++) {
		unsigned index = (first + i) % story.base_count;
		struct weft_mirror_candidate *candidate = &assembly.candidates[assembly.count];

		if (!assembly.is_offered[index])
			continue;
		if (!crash_read_record(&story.bases[index], &assembly.records[index], candidate))
			return -1;
		SIM_TRACE("%s is offered, and bears %" PRIu64, story.bases[index].name,
			  candidate->record ? candidate->record->sequence : 0);
		assembly.count++;
		bearers += candidate->record != NULL;
	}
	return bearers;
}

static int judge(const struct crash_base *trusted, struct weft_error *error)
{
	int status = weft_mirror_judge(&assembly.record, assembly.bases, assembly.candidates, assembly.count,
				       trusted ? trusted->disk.bdev : NULL, error);

	SIM_TRACE("the judge, trusting %s: %s", trusted ? trusted->name : "nobody",
		  status ? error->text : "start");
	sim_mix((uint64_t)status);
	return status;
}

static bool has_rival(void)
{
	crash_for_each_base(base)
	{
		/* A retired base that is a copy from a time when it was alone looks just the same. */
		if ((base->is_rival || (base->is_impostor && !base->is_blank)) &&
		    assembly.is_offered[base - story.bases])
			return true;
	}
	return false;
}

static bool has_lost_a_needed_base(void)
{
	crash_for_each_base(base)
	{
		if (base->is_needed && (base->is_blank || base->is_impostor))
			return true;
	}
	return false;
}

static void check_verdict(int status, const struct weft_error *error)
{
	if (status == -EAGAIN) {
		SIM_REQUIRE(!has_all_needed() || has_lost_a_needed_base() || has_rival(),
			    "the judge waits without need: %s", error->text);
		SIM_EVENT("judge waits for a base", "%s", error->text);
	} else if (status) {
		SIM_REQUIRE(status == -EEXIST && has_rival(), "the judge refuses: %s", error->text);
		SIM_EVENT("judge finds that bases have diverged", "%s", error->text);
	}
	crash_for_each_base(base)
	{
		SIM_REQUIRE(status || !is_given_in_sync(base) || !base->is_stale,
			    "the judge lets %s serve, which is stale", base->name);
		if (!status && !assembly.is_offered[base - story.bases] &&
		    weft_raid_record_find(&assembly.record, &base->disk.uuid) >= 0)
			SIM_EVENT("start without a base that is behind", "%s", base->name);
	}
}

static uint32_t version_on(const struct crash_base *base, uint64_t sector)
{
	uint64_t at = sector * story.sector_bytes;

	return crash_version_of(crash_data_of(base) + at, at, story.sector_bytes);
}

/* Where bases in sync differ, either may win. */
static void admit_to_history(struct crash_base *base)
{
	for (uint64_t i = 0; i < story.export.content.sectors; i++)
		crash_content_allow(&story.export.content, i, version_on(base, i));
	base->is_rival = base->is_impostor = base->is_stale = false;
}

/* A forced start that is made again may find a base that was missing the first time. */
static void admit_latecomers(void)
{
	crash_for_each_base(base)
	{
		if (base->is_stale && is_given_in_sync(base))
			admit_to_history(base);
	}
}

/* From now on the disk is what that base holds, or one in sync with it, and the others may know better. */
static void begin_new_history(struct crash_base *trusted)
{
	struct crash_content *content = &story.export.content;

	SIM_EVENT("start forced from a base that may be stale", "%s", trusted->name);
	crash_content_resize(content, assembly.record.num_blocks);
	for (uint64_t i = 0; i < content->sectors; i++)
		crash_content_set(content, i, version_on(trusted, i), version_on(trusted, i));
	crash_for_each_base(base)
	{
		uint64_t end = content->sectors * story.sector_bytes;

		crash_disk_write_back(&base->disk);
		base->is_rival = base->is_impostor = base->is_stale = true;
		if (is_given_in_sync(base))
			admit_to_history(base);
		/* What it may grow into again has been written meanwhile. */
		crash_stamp(crash_data_of(base) + end, end, story.most_data_bytes - end, base->first_version);
		crash_drop_copy(base);
		base->is_needed = base->is_sure = false;
	}
}

static bool ledger_has_in_sync(const struct crash_base *base)
{
	struct weft_raid_record record;

	if (!story.has_ledger || !read_ledger(&record) || base->is_blank)
		return false;

	int slot = weft_raid_record_find(&record, &base->disk.uuid);

	return slot >= 0 && record.members[slot].state == WEFT_MEMBER_IN_SYNC;
}

/* False if that base cannot be trusted. */
static bool force(struct crash_base *base)
{
	bool is_current = base->is_sure || ledger_has_in_sync(base);
	struct weft_error error;

	if (!assembly.is_offered[base - story.bases] || base->is_blank)
		return false;
	if (judge(base, &error)) {
		SIM_REQUIRE(error.code == -EINVAL && !is_current && !assembly.trusted,
			    "the judge does not trust %s: %s", base->name, error.text);
		SIM_EVENT("judge refuses to trust a base", "%s", error.text);
		return false;
	}
	SIM_REQUIRE(is_given_in_sync(base), "the judge has not let the trusted base serve");
	if (is_current)
		SIM_EVENT("start forced from a base that is in sync", "%s", base->name);
	else if (!assembly.trusted)
		begin_new_history(base);
	else
		admit_latecomers();
	crash_for_each_base(other) other->is_rival |= other->is_needed && !is_given(other);
	/* An operator whose call is not answered makes it again. */
	assembly.trusted = is_current && !assembly.trusted ? NULL : base;
	return true;
}

static bool assemble(void)
{
	struct weft_error error;

	for (;;) {
		uint32_t missing_odds = story.is_calm       ? 0
					: story.is_reckless ? SIM_PICK(0, 2, 2)
							    : SIM_PICK(0, 0, 3);
		int bearers = gather(missing_odds);

		if (bearers < 0)
			return false;
		SIM_REQUIRE(bearers || !has_all_needed(), "no base bears a record");
		if (!bearers)
			continue;
		if (assembly.trusted)
			return force(assembly.trusted) && start();

		int status = judge(NULL, &error);

		check_verdict(status, &error);
		if (!status || ((status == -EEXIST || !missing_odds || story.is_reckless || sim_one_in(3)) &&
				force(crash_any_base())))
			return start();
	}
}

/* Hosts have seen nothing of it, so it may as well be made again. */
static bool finish_creation(void)
{
	struct weft_error error;
	int bearers = gather(0);

	if (bearers < 0)
		return false;
	if (bearers && judge(NULL, &error) == 0) {
		SIM_EVENT("unanswered creation had happened", "%d bear it", bearers);
		return start();
	}
	SIM_EVENT("unanswered creation had not happened", "%d bear it", bearers);
	crash_ledger_reset();
	crash_for_each_base(base)
	{
		crash_disk_write_back(&base->disk);
		crash_stamp(base->disk.bytes, 0, story.offset_bytes, CRASH_OLD_CONTENTS);
		base->is_needed = false;
	}
	return create();
}

bool crash_come_up(void)
{
	crash_for_each_base(base)
	{
		if (assembly.exists && !assembly.trusted && sim_one_in(3))
			crash_take_copy(base);
		crash_plug(base, assembly.exists && !assembly.trusted && !story.is_calm && sim_one_in(2));
	}
	if (assembly.exists)
		return assemble();
	return assembly.is_creating ? finish_creation() : create();
}
