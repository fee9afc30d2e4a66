#include "mirror_rig.h"

#include "../unit.h"
#include "bdev/malloc/malloc.h"
#include "bdev/mirror/judge.h"

struct mirror_rig rig;

static int read_ledger(struct weft_mirror_ledger *ledger, uint64_t offset, void *data, size_t length)
{
	memcpy(data, rig.ledger_bytes + offset, length);
	return 0;
}

static int write_ledger(struct weft_mirror_ledger *ledger, uint64_t offset, const void *data, size_t length)
{
	memcpy(rig.ledger_bytes + offset, data, length);
	return 0;
}

static void removed(struct weft_mirror_owner *owner, enum weft_removal reason)
{
	rig.bdev = NULL;
	rig.mirror = NULL;
}

static void closed(struct weft_mirror_owner *owner)
{
}

struct weft_bdev *mirror_rig_ram(uint64_t blocks, uint32_t block_size)
{
	const struct weft_malloc_opts opts = { .num_blocks = blocks,
					       .block_size = block_size,
					       .numa_node = WEFT_NUMA_ANY };
	struct weft_error error;
	struct weft_bdev *bdev = weft_malloc_create(&opts, &error);

	UNIT_REQUIRE(bdev);
	return bdev;
}

static void start(const struct weft_raid_record *record, struct weft_bdev *const *bases)
{
	const struct weft_mirror_opts opts = { record, bases, &rig.ledger, &rig.owner };
	struct weft_error error;

	rig.owner = (struct weft_mirror_owner){ NULL, removed, closed };
	rig.ledger = (struct weft_mirror_ledger){ read_ledger, write_ledger };
	rig.bdev = weft_mirror_create(&opts, &error);
	UNIT_REQUIRE(rig.bdev);
	rig.mirror = weft_mirror_of(rig.bdev);
}

void mirror_rig_create(struct weft_bdev *first, struct weft_bdev *second, unsigned region_shift)
{
	struct weft_raid_record record = { .name = "mirror", .region_shift = region_shift, .slot_count = 2 };
	struct weft_bdev *const bases[] = { first, second };

	weft_uuid_generate(&record.uuid);
	for (unsigned slot = 0; slot < 2 && bases[slot]; slot++)
		record.members[slot] = (struct weft_raid_member){ WEFT_MEMBER_IN_SYNC,
								  weft_bdev_get_info(bases[slot])->uuid };
	memset(rig.ledger_bytes, 0, sizeof(rig.ledger_bytes));
	start(&record, bases);
}

void mirror_rig_assemble(struct weft_bdev *first, struct weft_bdev *second)
{
	struct weft_raid_record stored, record;
	const struct weft_mirror_candidate candidates[] = { { first, &stored }, { second, &stored } };
	struct weft_bdev *bases[WEFT_RAID_SLOTS_MAX];
	struct weft_error error;

	UNIT_REQUIRE(weft_raid_record_parse(&stored, rig.ledger_bytes, false, &error) == 0);
	UNIT_REQUIRE(weft_mirror_judge(&record, bases, candidates, second ? 2 : 1, NULL, &error) == 0);
	start(&record, bases);
}
