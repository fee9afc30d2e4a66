/* A ledger that keeps no more than its promise: a write that fails, or that a crash meets, is torn. */
#include <errno.h>
#include <inttypes.h>

#include "story.h"

enum {
	SECTOR_BYTES = 512,
};

struct crash_ledger crash_ledger;

static bool fails(uint64_t offset, size_t length)
{
	SIM_REQUIRE(crash_ledger.is_lent, "the ledger is used by a mirror that is done with it");
	SIM_REQUIRE(offset + length <= sizeof(crash_ledger.bytes), "the ledger is used beyond its end");
	if (!sim_one_in(crash_ledger.failure_odds))
		return false;
	SIM_EVENT("ledger error", "%" PRIu64 "+%zu", offset, length);
	return true;
}

static int read_ledger(struct weft_mirror_ledger *ledger, uint64_t offset, void *data, size_t length)
{
	if (fails(offset, length) || crash_hosts.are_deaf)
		return -EIO;
	memcpy(data, crash_ledger.bytes + offset, length);
	return 0;
}

/* The owner need no longer say that a base is blank once the record has it needing everything. */
static void forget_known_blanks(void)
{
	struct weft_raid_record record;
	struct weft_error error;

	crash_for_each_base(base)
	{
		if (!base->is_blank || weft_raid_record_parse(&record, crash_ledger.bytes, false, &error))
			continue;

		int slot = weft_raid_record_find(&record, &base->disk.uuid);

		base->is_blank = slot >= 0 && (record.members[slot].state == WEFT_MEMBER_IN_SYNC ||
					       record.members[slot].copied_regions);
	}
}

static int write_ledger(struct weft_mirror_ledger *ledger, uint64_t offset, const void *data, size_t length)
{
	bool is_torn = fails(offset, length);

	if (crash_hosts.are_deaf)
		return -EIO;
	if (sim_one_in(4 * story.cut_odds)) {
		SIM_EVENT("crash in a write to the ledger", "%" PRIu64 "+%zu", offset, length);
		crash_now_and_here();
		is_torn = true;
	}
	SIM_TRACE("ledger: write %" PRIu64 "+%zu%s", offset, length, is_torn ? ", torn" : "");
	for (size_t at = 0, size; at < length; at += size) {
		size = WEFT_MIN(length - at, SECTOR_BYTES - (offset + at) % SECTOR_BYTES);
		if (!is_torn || sim_one_in(2))
			memcpy(crash_ledger.bytes + offset + at, (const char *)data + at, size);
	}
	forget_known_blanks();
	crash_tempt_fate(40);
	return is_torn ? -EIO : 0;
}

void crash_ledger_reset(void)
{
	memset(&crash_ledger, 0, sizeof(crash_ledger));
	crash_ledger.calls = (struct weft_mirror_ledger){ read_ledger, write_ledger };
}
